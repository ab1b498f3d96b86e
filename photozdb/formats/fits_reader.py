"""FITS tables, read a few megabytes at a time. astropy reads the headers; its own tables are whole, and miss TNULL."""

import itertools
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from photozdb.console import notice
from photozdb.formats import locations, metadata, tables

BLOCK = 2880
NOTE_KEYS = {"unit": "TUNIT", "description": "TCOMM", "ucd": "TUCD"}
# Small enough that picking each column out of the rows stays in the processor's cache.
_CHUNK_BYTES = 4 * 2**20
# What each code of TFORM stores. A complex number is read as a pair, and P and Q point into the heap.
_DTYPES = dict(zip("LXABIJKEDCMPQ", ["u1"] * 4 + ["i2", "i4", "i8", "f4", "f8", "f4", "f8", "u4", "u8"], strict=True))
_SUM_MODULUS = 2**32 - 1
_DAMAGED = "It is damaged: fetch it again"


@dataclass(frozen=True)
class _Column:
    field: pa.Field
    code: str
    # Of values in a cell, or for text, characters.
    repeat: int
    # Where it lies in a row.
    start: int
    size: int
    # The code of the items of an array in the heap.
    item_code: str
    # Of the strings in a cell.
    string_length: int
    # The decimals that a number in an ASCII table has if it shows no point. None in a binary table.
    decimals: int | None
    null: Any
    scale: float
    zero: float


def read(file: IO[bytes], label: str, choice: str = "") -> tuple[pa.RecordBatchReader, int]:
    """A table's rows, and their number. `choice` is `[2]` or `[NAME]`, or empty for the table of objects."""
    from astropy.io.fits import VerifyError

    try:
        hdu = _chosen(file, label, choice)
        header, location, columns = hdu.header, hdu.fileinfo(), list(_columns(hdu.header))
    except VerifyError as error:
        raise ValueError(f"its header is not valid: {str(error).partition(',')[0]}. Mend that card") from error
    width, n_rows, start = header["NAXIS1"], header["NAXIS2"], location["datLoc"]
    if header.get("ZTABLE"):
        raise ValueError("its table is compressed in tiles. Unpack it with funpack")
    if "XT_ICOL" in header:
        raise ValueError("it has more than FITS's 999 columns. Save fewer, or save it as Parquet")
    if not width or not columns or max(column.start + column.size for column in columns) > width:
        raise ValueError(f"its columns do not fit the width of its rows. {_DAMAGED}")
    _check_data(file, header, location)
    file.seek(start + header.get("THEAP", width * n_rows))
    heap = file.read(header.get("PCOUNT", 0)) if any(column.item_code for column in columns) else b""

    def decode(content: bytes) -> list[pa.Array]:
        rows = np.frombuffer(content, np.uint8).reshape(-1, width)
        return [_cells(rows[:, column.start : column.start + column.size], column, heap) for column in columns]

    fields = [column.field.with_type(empty.type) for column, empty in zip(columns, decode(b""), strict=True)]
    schema = metadata.attach(pa.schema(fields), header.get(metadata.KEY))

    def batches() -> Iterator[pa.RecordBatch]:
        step = _CHUNK_BYTES // width // 2048 * 2048 or min(2048, 16 * _CHUNK_BYTES // width + 1)
        file.seek(start)
        for first in range(0, n_rows, step):
            yield pa.RecordBatch.from_arrays(decode(file.read(min(step, n_rows - first) * width)), schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches()), n_rows


def _chosen(file: IO[bytes], label: str, choice: str) -> Any:
    from astropy.io import fits

    hdus = fits.open(file, memmap=False)
    if hdus[0].header.get("COLFITS"):
        raise ValueError("it is in STILTS's colfits layout, with all rows in one. Save it with ofmt=fits")
    candidates = {place: hdu for place, hdu in enumerate(hdus) if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)}
    if not candidates:
        raise ValueError("it holds no table. If it should, it is cut short: fetch it again")
    names = {place: hdu.name for place, hdu in candidates.items()}
    if choice:
        return candidates[locations.table_place(choice, names)]
    # The objects are in the first table, unless a later one outdoes it. One of a single row describes the others.
    shapes = {place: (hdu.header["NAXIS2"], hdu.header["TFIELDS"]) for place, hdu in candidates.items()}
    best = min(shapes)
    for place, (rows, columns) in shapes.items():
        best_rows, best_columns = shapes[best]
        if (rows >= best_rows and columns > best_columns) or (rows > 1 >= best_rows and columns > 1):
            best = place
    if len(names) > 1:
        others = {place: name for place, name in names.items() if place != best}
        notice(
            f"Reading table {locations.listed({best: names[best]})} of {label}. "
            f"It also holds {locations.listed(others)}: for one of those, give '{label}[{min(others)}]'."
        )
    return candidates[best]


def _columns(header: Any) -> Iterator[_Column]:
    is_ascii, end = header["XTENSION"].strip() == "TABLE", 0
    for number in range(1, header["TFIELDS"] + 1):
        form = str(header.get(f"TFORM{number}")).strip().upper()
        pattern = (
            r"(?P<code>[AIFED])(?P<repeat>\d+)\.?(?P<decimals>\d*)"
            if is_ascii
            else r"(?P<repeat>\d*)(?P<code>[LXABIJKEDCM]|[PQ](?=(?P<item>[LABIJKEDCM])))"
        )
        if not (match := re.match(pattern, form)):
            raise ValueError(f"column {number} has the format {form!r}, which is not one of FITS's. Mend TFORM{number}")
        code, repeat = match["code"], int(match["repeat"] or 1)
        if is_ascii:
            start, size = header[f"TBCOL{number}"] - 1, repeat
        else:
            start, size = end, math.ceil(repeat / 8) if code == "X" else repeat * _item_bytes(code)
        end = start + size
        shape = re.findall(r"\d+", str(header.get(f"TDIM{number}", "")))
        notes = {note: header.get(f"{key}{number}") for note, key in NOTE_KEYS.items()}
        field = pa.field(str(header.get(f"TTYPE{number}") or ""), pa.null())
        yield _Column(
            metadata.noted(field, **{note: text for note, text in notes.items() if text != "-"}),
            code,
            repeat,
            start,
            size,
            item_code=match.groupdict().get("item") or "",
            string_length=int(shape[0]) if len(shape) > 1 and math.prod(map(int, shape)) == repeat else repeat,
            decimals=int(match["decimals"] or 0) if is_ascii else None,
            null=header.get(f"TNULL{number}"),
            scale=header.get(f"TSCAL{number}") or 1,
            zero=header.get(f"TZERO{number}") or 0,
        )


def _item_bytes(code: str) -> int:
    return np.dtype(_DTYPES[code]).itemsize * (2 if code in "CMPQ" else 1)


def _check_data(file: IO[bytes], header: Any, location: dict[str, Any]) -> None:
    """Refuse a table that is cut short or fails its checksum, or whose rows plainly end elsewhere than NAXIS2 says."""
    width, n_rows, start = header["NAXIS1"], header["NAXIS2"], location["datLoc"]
    end, size = start + width * n_rows + header.get("PCOUNT", 0), file.seek(0, os.SEEK_END)
    if size < end:
        raise EOFError(f"it ends after {min(n_rows, max(0, size - start) // width):,} of {n_rows:,} rows")
    padded_end, declared = end + -(end - start) % BLOCK, str(header.get("DATASUM", "")).strip()
    # astropy copies a table's checksums to any table made from it. They hold only if the header is as it was summed.
    if declared.isdigit() and (_word_sum(file, location["hdrLoc"], start) + int(declared)) % _SUM_MODULUS == 0:
        if (_word_sum(file, start, padded_end) - int(declared)) % _SUM_MODULUS:
            raise ValueError(
                f"it does not match its checksum. {_DAMAGED}, or if you have edited it, run: fitscheck --write --force"
            )
        return
    file.seek(end)
    if file.read(padded_end - end).strip(b"\0 ") or file.read(8).strip(b"\0 \r\n") not in (b"", b"XTENSION"):
        raise ValueError(f"its table does not end after the {n_rows:,} rows that its header gives. {_DAMAGED}")
    # A few columns may well all be zero. A checksum that fails is a second sign of damage.
    suspect = 1 if declared else 2
    if n_rows > suspect and (declared or header["TFIELDS"] > 3):
        file.seek(start)
        first_row = file.read(width)
        file.seek(start + (n_rows - suspect) * width)
        if any(first_row) and not any(file.read(suspect * width)):
            raise ValueError(f"it ends in rows of zeros. {_DAMAGED}, or if they are real, save it with a checksum")


def _word_sum(file: IO[bytes], start: int, end: int) -> int:
    file.seek(start)
    chunks = (file.read(min(_CHUNK_BYTES, end - first)) for first in range(start, end, _CHUNK_BYTES))
    return sum(int(np.frombuffer(chunk + bytes(-len(chunk) % 4), ">u4").sum(dtype=np.uint64)) for chunk in chunks)


def _cells(stored: np.ndarray, column: _Column, heap: bytes) -> pa.Array:
    """From the column's bytes, of shape (rows, size)."""
    if not column.size:
        return pa.nulls(len(stored), pa.string())
    if column.decimals is not None:
        return _ascii_cells(stored, column)
    if column.code == "A":
        strings = _strings(stored, column.string_length)
        count = column.repeat // column.string_length
        return strings if count == 1 else pa.FixedSizeListArray.from_arrays(strings, count)
    if column.code == "X":
        bits = np.unpackbits(stored, axis=1, count=column.repeat).astype(bool)
        return tables.array(bits[:, 0] if column.repeat == 1 else bits)
    values = stored.view(f">{_DTYPES[column.code]}")
    if column.item_code:
        return _heap_cells(values.astype(np.uint64).tolist(), column, heap)
    return _physical(values[:, 0] if values.shape[1] == 1 else values, column.code, column)


def _strings(stored: np.ndarray, length: int) -> pa.Array:
    # Arrow ends each at its first NUL, as FITS does.
    return _decoded(pa.array(np.ascontiguousarray(stored).view(f"S{length}").reshape(-1), pa.binary()))


def _decoded(strings: pa.Array) -> pa.Array:
    try:
        text = strings.cast(pa.string())
    except pa.ArrowInvalid:
        # FITS allows ASCII alone, so a file says nothing of its other bytes. In Latin-1, none is lost.
        text = pa.array([string.decode("latin-1") for string in strings.to_pylist()], pa.string())
    text = pc.ascii_rtrim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, text)


def _physical(stored: np.ndarray, code: str, column: _Column) -> pa.Array:
    """Stored numbers as they are meant: NULL where they are TNULL, and then scaled."""
    values = stored.astype(stored.dtype.newbyteorder("="))
    if code == "L":
        return tables.array(values == ord("T"), (values != ord("T")) & (values != ord("F")))
    mask, is_whole = None, values.dtype.kind in "iu"
    if is_whole and re.fullmatch(r"-?\d+", str(column.null).strip()):
        null, limits = int(column.null), np.iinfo(values.dtype)
        # One that cannot be stored was given as it is after TZERO, as astropy gives an unsigned column's.
        mask = values == (null if limits.min <= null <= limits.max else null - int(column.zero))
    if values.dtype.kind == "i" and (column.scale, column.zero) == (1, -int(np.iinfo(values.dtype).min)):
        unsigned = values.view(f"u{values.itemsize}")
        values = unsigned ^ unsigned.dtype.type(int(column.zero))
    elif is_whole and column.scale == 1 and column.zero and column.zero % 1 == 0:
        values = values.astype(np.int64) + int(column.zero)
    elif (column.scale, column.zero) != (1, 0):
        values = values * np.float64(column.scale) + column.zero
    return tables.array(values, mask)


def _heap_cells(descriptors: list[list[int]], column: _Column, heap: bytes) -> pa.Array:
    code, size = column.item_code, _item_bytes(column.item_code)
    if any(count and offset + count * size > len(heap) for count, offset in descriptors):
        raise ValueError(f"an array of column {column.field.name!r} lies outside the table. {_DAMAGED}")
    cells = [heap[offset : offset + count * size] for count, offset in descriptors]
    if code == "A":
        return _decoded(pa.array([cell.partition(b"\0")[0] for cell in cells], pa.binary()))
    items = np.frombuffer(b"".join(cells), f">{_DTYPES[code]}")
    offsets = [0, *itertools.accumulate(len(cell) // items.itemsize for cell in cells)]
    return pa.ListArray.from_arrays(offsets, _physical(items, code, column))


def _ascii_cells(stored: np.ndarray, column: _Column) -> pa.Array:
    text = pc.ascii_ltrim_whitespace(_strings(stored, column.size))
    if column.null is not None:
        text = pc.if_else(pc.equal(text, str(column.null).strip()), None, text)
    if column.code == "A":
        return text
    text = pc.replace_substring_regex(text, r"^\+| ", "")
    if column.code == "I":
        values = text.cast(pa.int64())
    else:
        # Fortran's exponent has a D, or only its sign.
        values = pc.replace_substring_regex(text, r"([\d.])(?:[Dd]|([-+]))([-+]?\d+)$", r"\1e\2\3").cast(pa.float64())
        values = pc.if_else(pc.match_substring(text, "."), values, pc.divide(values, 10.0 ** (column.decimals or 0)))
    if (column.scale, column.zero) == (1, 0):
        return values
    return pc.add(pc.multiply(values.cast(pa.float64()), float(column.scale)), float(column.zero))
