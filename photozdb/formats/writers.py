"""Writing Arrow batches to a file, a batch at a time, in the format that its name asks for."""

import csv
import functools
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
from photozdb.formats import ecsv, fits, flat, hdf5, metadata, votable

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
    schema, entry = reader.schema, metadata.read(reader.schema)
    if entry.get("bands"):
        # pandas keeps this entry alone, as a frame's `attrs`.
        attrs = json.loads(schema.metadata.get(b"PANDAS_ATTRS", b"{}")) | {metadata.KEY: entry}
        schema = schema.with_metadata(schema.metadata | {b"PANDAS_ATTRS": json.dumps(attrs).encode()})
    with pq.ParquetWriter(sink, schema, use_dictionary=repeating) as writer:
        for batch in reader:
            writer.write_batch(batch)


def _csv_rows(batch: pa.RecordBatch, *, capitalise: bool) -> pa.Buffer:
    import pyarrow.csv

    columns = batch.columns
    for place, column in enumerate(columns):
        if flat.is_list(column.type):
            items = pc.replace_substring(flat.joined(column, ",", "null"), "inf", "Infinity")
            columns[place] = pc.binary_join_element_wise("[", items, "]", "")
        elif column.type == pa.bool_() and capitalise:
            columns[place] = pc.if_else(column, "True", "False")
    # A row of NULLs would look blank, so one of its numbers is written as "". Empty text is written that way.
    numbers = [place for place, kind in enumerate(batch.schema.types) if kind != pa.string() or len(columns) == 1]
    is_empty = functools.reduce(pc.and_, (column.is_null() for column in columns))
    if numbers and pc.any(is_empty).as_py():
        columns[numbers[0]] = pc.if_else(is_empty, "", columns[numbers[0]].cast(pa.string()))
    buffer = pa.BufferOutputStream()
    pyarrow.csv.write_csv(
        pa.record_batch(columns, batch.schema.names), buffer, pyarrow.csv.WriteOptions(include_header=False)
    )
    return buffer.getvalue()


def _write_rows(reader: pa.RecordBatchReader, sink: IO[bytes], *, capitalise: bool) -> None:
    names, header = reader.schema.names, io.StringIO()
    # A reader would take a bare # for a comment, and a lone name for several.
    is_plain = not names[0].lstrip().startswith("#") and (len(names) > 1 or names[0].isidentifier())
    csv.writer(header, lineterminator="\n", quoting=csv.QUOTE_MINIMAL if is_plain else csv.QUOTE_ALL).writerow(names)
    sink.write(header.getvalue().encode())
    flat.write_text(reader, sink, functools.partial(_csv_rows, capitalise=capitalise))


def write_csv(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    _write_rows(flat.plain(reader), sink, capitalise=False)


def write_ecsv(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    reader = flat.plain(reader)
    sink.write(ecsv.header(reader.schema).encode())
    _write_rows(reader, sink, capitalise=True)


WRITERS: dict[str, Writer] = {
    "parquet": write_parquet,
    "fits": fits.write,
    "csv": write_csv,
    "ecsv": write_ecsv,
    "vot": votable.write,
    "hdf5": hdf5.write,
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
