"""FITS binary tables, written a batch at a time. astropy makes the header."""

from typing import IO, Any

import numpy as np
import pyarrow as pa

from photozdb.formats import flat, metadata
from photozdb.formats.fits_reader import BLOCK, NOTE_KEYS

_MOST_COLUMNS = 999
_CODES = {"b1": "L", "i2": "I", "i4": "J", "i8": "K", "u8": "K", "f4": "E", "f8": "D"}


def write(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    from astropy.io import fits

    with flat.spooled(reader, most_columns=_MOST_COLUMNS) as (schema, shapes, n_rows, batches):
        hdu = fits.BinTableHDU.from_columns([_column(shape) for shape in shapes], nrows=0)
        header = hdu.header
        header["NAXIS2"] = n_rows
        for number, field in enumerate(schema, 1):
            for key, note in metadata.notes(field).items():
                header[f"{NOTE_KEYS[key]}{number}"] = " ".join(note.split()).encode("ascii", "replace").decode()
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
        sink.write(bytes(-n_rows * dtype.itemsize % BLOCK))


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
