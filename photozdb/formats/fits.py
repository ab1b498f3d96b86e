"""FITS binary tables, read and written a few megabytes at a time. astropy does the headers."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from photozdb.formats import flat, metadata, tables

_BLOCK = 2880
# Small enough that picking each column out of the rows stays in the processor's cache.
_CHUNK_BYTES = 4 * 2**20
_CODES = {"b1": "L", "i2": "I", "i4": "J", "i8": "K", "u8": "K", "f4": "E", "f8": "D"}


def read(path: Path, open_binary: Callable[[Path], IO[bytes]]) -> tuple[pa.RecordBatchReader, int]:
    """The file's first table, and its number of rows."""
    from astropy.io import fits
    from astropy.table import Table

    with fits.open(path, memmap=False) as hdus:
        hdu = next((hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)), None)
        if hdu is None:
            raise ValueError("it holds no table, or is cut short")
        header, columns, start = hdu.header, hdu.columns, hdu.fileinfo()["datLoc"]
        if isinstance(hdu, fits.TableHDU) or any(column.format.format in "PQX" for column in columns):
            # Text tables, bit fields and arrays of varying length are left to astropy, in memory.
            whole = tables.from_astropy(Table.read(hdu, unit_parse_strict="silent"))
            return whole.to_reader(), len(whole)

    dtype, n_rows = columns.dtype.newbyteorder(">"), header["NAXIS2"]
    if dtype.itemsize != header["NAXIS1"]:
        raise ValueError("its columns do not add up to the width of a row")
    rules = [(column.name, column.format.format, column.null, column.bscale, column.bzero) for column in columns]

    def decode(content: bytes) -> list[pa.Array]:
        records = np.frombuffer(content, dtype)
        return [_decode(records[name], *rule) for name, *rule in rules]

    fields = [
        metadata.noted(
            pa.field(column.name, values.type),
            unit=column.unit if column.unit != "-" else None,
            description=header.get(f"TCOMM{number}"),
            ucd=header.get(f"TUCD{number}"),
        )
        for number, (column, values) in enumerate(zip(columns, decode(b""), strict=True), 1)
    ]
    schema = metadata.attach(pa.schema(fields), header.get(metadata.KEY))

    def batches() -> Iterator[pa.RecordBatch]:
        step = max(2048, _CHUNK_BYTES // dtype.itemsize // 2048 * 2048)
        with open_binary(path) as file:
            file.seek(start)
            for first in range(0, n_rows, step):
                wanted = min(step, n_rows - first) * dtype.itemsize
                content = file.read(wanted)
                if len(content) < wanted:
                    raise ValueError(f"it ends after {first + len(content) // dtype.itemsize:,} of {n_rows:,} rows")
                yield pa.RecordBatch.from_arrays(decode(content), schema=schema)
            file.seek(0, 2)  # gzip checks its checksum at the end

    return pa.RecordBatchReader.from_batches(schema, batches()), n_rows


def _decode(stored: np.ndarray, code: str, null: int | None, scale: float | None, zero: float | None) -> pa.Array:
    if code == "A":
        if stored.ndim > 1:
            return tables.array(np.strings.rstrip(stored))
        text = pc.ascii_rtrim_whitespace(tables.array(stored))
        return pc.if_else(pc.equal(text, ""), None, text)
    values = stored.astype(stored.dtype.newbyteorder("="))
    if code == "L":
        return tables.array(values == ord("T"), values == 0)
    mask = values == null if null not in (None, "") and values.dtype.kind in "iu" else None
    scale, zero = scale or 1, zero or 0
    if values.dtype.kind == "i" and (scale, zero) == (1, -int(np.iinfo(values.dtype).min)):
        unsigned = values.view(f"u{values.itemsize}")
        values = unsigned ^ unsigned.dtype.type(int(zero))
    elif (scale, zero) != (1, 0):
        values = values * np.float64(scale) + zero
    return tables.array(values, mask)


def write(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    from astropy.io import fits

    with flat.spooled(reader) as (schema, shapes, n_rows, batches):
        hdu = fits.BinTableHDU.from_columns([_column(shape) for shape in shapes], nrows=0)
        header = hdu.header
        header["NAXIS2"] = n_rows
        for number, field in enumerate(schema, 1):
            for key, note in zip(
                ("TUNIT", "TCOMM", "TUCD"), map(metadata.notes(field).get, metadata.NOTES), strict=True
            ):
                if note:
                    header[f"{key}{number}"] = " ".join(note.split()).encode("ascii", "replace").decode()
        if metadata.read(schema):
            header[metadata.KEY] = schema.metadata[metadata.KEY.encode()].decode()
        sink.write((fits.PrimaryHDU().header.tostring() + header.tostring()).encode())

        dtype = hdu.columns.dtype.newbyteorder(">")
        for batch in batches:
            records = np.empty(len(batch), dtype)
            for shape, column in zip(shapes, batch.columns, strict=True):
                values, absent = shape.values(column)
                if shape.dtype == bool:
                    values = np.where(absent, 0, np.where(values, ord("T"), ord("F")))
                records[shape.name] = _stored(values).reshape(records[shape.name].shape)
            sink.write(records.tobytes())
        sink.write(bytes(-n_rows * dtype.itemsize % _BLOCK))


def _stored(values: np.ndarray) -> np.ndarray:
    """FITS keeps an unsigned integer as a signed one, less 2^63."""
    return (values ^ np.uint64(2**63)).view(np.int64) if values.dtype == np.uint64 else values


def _column(shape: flat.Shape) -> Any:
    from astropy.io import fits

    if not (shape.name.isascii() and shape.name.isprintable() and len(shape.name.replace("'", "''")) <= 68):
        raise ValueError(f"FITS cannot hold the column name {shape.name!r}. Give it a short ASCII name with AS")
    if shape.dtype.kind == "S":
        return fits.Column(shape.name, f"{shape.dtype.itemsize}A")
    null = (
        int(_stored(np.array([shape.filler], shape.dtype))[0]) if shape.nullable and shape.dtype.kind in "iu" else None
    )
    code = f"{shape.length or ''}{_CODES[shape.dtype.str[1:]]}"
    return fits.Column(shape.name, code, null=null, bzero=2**63 if shape.dtype == np.uint64 else None)
