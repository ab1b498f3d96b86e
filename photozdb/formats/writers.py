"""Writing Arrow batches to a file, a batch at a time, in the format that its name asks for."""

import csv
import io
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb.sqltypes import DuckDBPyType

from photozdb import files
from photozdb.errors import PhotozError, one_line
from photozdb.formats import fits, flat, metadata, votable

Writer = Callable[[pa.RecordBatchReader, IO[bytes]], None]


def values_in(kind: DuckDBPyType) -> int:
    """Roughly how many numbers one cell is worth. A list is taken to be as long as a p(z)."""
    if kind.id not in ("list", "array", "struct"):
        return 16 if kind.id == "varchar" else 1
    parts: dict[str, Any] = dict(kind.children)
    if kind.id == "struct":
        return sum(map(values_in, parts.values()))
    return int(parts.get("size", 501)) * values_in(parts["child"])


def batch_rows(row_values: float) -> int:
    """How many rows to move at a time: a Parquet row group's worth, or fewer if each holds many values."""
    return int(np.clip(2_500_000 / max(row_values, 1), 64, 122_880))


def write_parquet(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    # Measurements seldom repeat, and trying a dictionary on them doubles the time.
    repeating = [field.name for field in reader.schema if not pa.types.is_floating(field.type)]
    schema, stamp = reader.schema, metadata.read(reader.schema)
    if stamp.get("bands"):
        # pandas keeps this entry alone, as a frame's `attrs`.
        attrs = json.loads(schema.metadata.get(b"PANDAS_ATTRS", b"{}")) | {metadata.KEY: stamp}
        schema = schema.with_metadata(schema.metadata | {b"PANDAS_ATTRS": json.dumps(attrs).encode()})
    with pq.ParquetWriter(sink, schema, use_dictionary=repeating) as writer:
        for batch in reader:
            writer.write_batch(batch)


def _write_rows(reader: pa.RecordBatchReader, sink: IO[bytes], *, capitalise: bool) -> None:
    import pyarrow.csv

    def cells(column: pa.Array) -> pa.Array:
        if flat.is_list(column.type):
            return pc.binary_join_element_wise("[", flat.joined(column, ",", "null"), "]", "")
        if column.type == pa.bool_() and capitalise:
            column = pc.if_else(column, "True", "False")
        # A lone NULL would be a blank line, which readers skip.
        return column.cast(pa.string()).fill_null("") if len(reader.schema) == 1 and column.null_count else column

    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(reader.schema.names)
    sink.write(header.getvalue().encode())
    for batch in reader:
        rows = pa.RecordBatch.from_arrays([cells(column) for column in batch.columns], reader.schema.names)
        # pyarrow writes a thousand rows at a time, each a call into Python's file unless it is given its own.
        buffer = pa.BufferOutputStream()
        pyarrow.csv.write_csv(rows, buffer, pyarrow.csv.WriteOptions(include_header=False))
        sink.write(buffer.getvalue())


def write_csv(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    _write_rows(flat.plain(reader), sink, capitalise=False)


def write_ecsv(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    def describe(field: pa.Field) -> dict[str, object]:
        shape, notes = flat.Shape.of(field), metadata.notes(field)
        datatype = "string" if shape.length or shape.dtype.kind == "S" else shape.dtype.name
        subtype = {"subtype": f"{shape.dtype.name}[null]"} if shape.length else {}
        meta = {"meta": {"ucd": notes.pop("ucd")}} if "ucd" in notes else {}
        return {"name": field.name, "datatype": datatype, **subtype, **notes, **meta}

    reader = flat.plain(reader)
    # The header is YAML, of which JSON is a subset.
    lines = ["%ECSV 1.0", "---", "delimiter: ','", "datatype:"]
    lines += [f"- {json.dumps(describe(field))}" for field in reader.schema]
    if entry := metadata.read(reader.schema):
        lines.append(f"meta: {json.dumps({metadata.KEY: entry})}")
    sink.write("".join(f"# {line}\n" for line in lines).encode())
    _write_rows(reader, sink, capitalise=True)


def write_hdf5(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    """astropy's layout: it writes one row with the units and masks, and the real rows then replace it."""
    import h5py
    from astropy.table import MaskedColumn, Table

    with flat.spooled(reader) as (schema, shapes, n_rows, batches), h5py.File(sink, "w") as file:
        template = Table(meta={metadata.KEY: json.dumps(metadata.read(schema))})
        for shape, field in zip(shapes, schema, strict=True):
            notes = metadata.notes(field)
            template[shape.name] = MaskedColumn(
                np.zeros((1, shape.length) if shape.length else 1, shape.dtype),
                mask=shape.nullable,
                unit=notes.pop("unit", None),
                description=notes.pop("description", None),
                meta=notes,
            )
        template.write(file, path="data", format="hdf5", serialize_meta=True, maxshape=(None,), chunks=(4096,))
        dataset, written = file["data"], 0
        dataset.attrs.update(template.meta)
        dataset.resize((n_rows,))
        for batch in batches:
            records = np.zeros(len(batch), dataset.dtype)
            for shape, column in zip(shapes, batch.columns, strict=True):
                records[shape.name], absent = shape.values(column)
                if shape.nullable:
                    records[f"{shape.name}.mask"] = absent
            dataset[written : written + len(batch)] = records
            written += len(batch)


WRITERS: dict[str, Writer] = {
    "parquet": write_parquet,
    "fits": fits.write,
    "csv": write_csv,
    "ecsv": write_ecsv,
    "vot": votable.write,
    "hdf5": write_hdf5,
}
_SYNONYMS = {"pq": "parquet", "parq": "parquet", "fit": "fits", "votable": "vot", "xml": "vot", "h5": "hdf5"}


def _suffix(path: files.PathLike) -> str:
    suffix = Path(path).suffix.lower().lstrip(".")
    return _SYNONYMS.get(suffix, suffix)


def knows(path: files.PathLike) -> bool:
    return _suffix(path) in WRITERS


def writer_for(path: files.PathLike) -> Writer:
    if not knows(path):
        raise PhotozError(f"cannot tell a format from the name {path}. End it in .{', .'.join(WRITERS)}")
    return WRITERS[_suffix(path)]


def write(reader: pa.RecordBatchReader, path: files.PathLike, *, overwrite: bool) -> None:
    writer = writer_for(path)
    with (
        files.atomic(path, overwrite=overwrite) as partial,
        partial.open("w+b") as sink,
        warnings.catch_warnings(),
    ):
        # astropy's advice on column names and units that it then writes as they are.
        warnings.filterwarnings("ignore", module="astropy")
        try:
            writer(reader, sink)
        except (ValueError, NotImplementedError) as error:
            raise PhotozError(f"cannot write {path}: {one_line(error)}") from error
