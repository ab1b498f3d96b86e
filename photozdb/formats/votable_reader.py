"""VOTables as TABLEDATA, BINARY, BINARY2 or inline FITS.

astropy's reader opens any URL that a document names, sets aside whatever memory it declares, drops the end of a binary
stream that is cut short, and cannot read arrays of strings or `NULL` for an integer.
"""

import base64
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from photozdb.console import notice
from photozdb.formats import fits_reader, locations, metadata, tables
from photozdb.formats.dialect import NULLS

# How each datatype is stored in a binary stream. A complex number is read as a pair.
_DTYPES = {
    "boolean": "S1",
    "bit": "u1",
    "unsignedByte": "u1",
    "short": ">i2",
    "int": ">i4",
    "long": ">i8",
    "float": ">f4",
    "double": ">f8",
    "floatComplex": ">f4",
    "doubleComplex": ">f8",
    "char": "S1",
    "unicodeChar": "S2",
}
_SYNONYMS = {"string": "char", "unicodeString": "unicodeChar", "int16": "short", "int32": "int", "int64": "long"}
_SYNONYMS |= {"float32": "float", "float64": "double", "unsignedInt": "long", "unsignedShort": "int"}
_CHUNK_CELLS, _MOST_TAG_BYTES = 200_000, 10_000_000


@dataclass(frozen=True)
class _Column:
    field: pa.Field
    datatype: str
    # Of the dimensions whose sizes are given, and whether there is a last one that varies.
    shape: list[int]
    is_variable: bool
    null: str | None

    @classmethod
    def of(cls, element: Element) -> "_Column":
        name, datatype = element.get("name") or element.get("ID") or "", element.get("datatype", "char")
        datatype, size = _SYNONYMS.get(datatype, datatype), element.get("arraysize", "").strip()
        if datatype not in _DTYPES or not re.fullmatch(r"([1-9]\d*x)*([1-9]\d*|\d*\*)?", size):
            raise ValueError(f"column {name!r} has the unknown type {datatype}[{size}]. Mend its FIELD")
        notes = {key: element.get(key) for key in ("unit", "ucd", "xtype")}
        description = " ".join(element.findtext("DESCRIPTION", "").split())
        field = metadata.noted(pa.field(name, pa.null()), datatype=datatype, description=description, **notes)
        null = next((values.get("null") for values in element.findall("VALUES")), None)
        return cls(field, datatype, [int(part) for part in size.split("x") if part.isdigit()], "*" in size, null)

    @property
    def is_text(self) -> bool:
        return self.datatype in ("char", "unicodeChar")

    @property
    def is_list(self) -> bool:
        if self.is_text:
            return len(self.shape) + self.is_variable > 1
        return self.is_variable or math.prod(self.shape) > 1 or "Complex" in self.datatype

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(_DTYPES[self.datatype])

    def bytes_for(self, count: int) -> int:
        return -(-count // 8) if self.datatype == "bit" else count * self.dtype.itemsize << ("Complex" in self.datatype)


def read(file: IO[bytes], label: str, choice: str = "") -> pa.Table:
    root, cells = _parsed(file)
    if root.tag != "VOTABLE":
        raise ValueError(f"it is XML or HTML, beginning <{root.tag}>, and no VOTable. Check what you downloaded")
    for status in (info for info in root.iter("INFO") if info.get("name") == "QUERY_STATUS"):
        if status.get("value") == "ERROR":
            cause = (status.text or "").strip()
            raise ValueError(f"the query that made it failed ({cause}). Save the result of one that works")
        if status.get("value") == "OVERFLOW":
            notice(f"{label} is not its query's whole result: the service cut it short.")
    elements = list(root.iter("TABLE"))
    table = elements[locations.only_table(choice, [each.get("name") or each.get("ID") or "" for each in elements])]
    model = next((each for each in elements if each.get("ID", "") == table.get("ref")), table)
    columns = [_Column.of(element) for element in model.findall("FIELD")]
    if not columns:
        raise ValueError("its table has no columns. Save the table again")
    chunks = list(_chunks(table, cells[table], columns, label))
    arrays = [pa.chunked_array(parts) for parts in zip(*chunks, strict=True)]
    if int(table.get("nrows", 0)) > len(arrays[0]):
        raise EOFError(f"it ends after {len(arrays[0]):,} of {int(table.attrib['nrows']):,} rows")
    schema = pa.schema(column.field.with_type(array.type) for column, array in zip(columns, arrays, strict=True))
    entry = metadata.entry_in({param.get("name", ""): param.get("value") for param in table.findall("PARAM")})
    return pa.table(arrays, schema=metadata.attach(schema, entry))


def _parsed(file: IO[bytes]) -> tuple[Element, dict[Element | None, list[pa.Array]]]:
    """The document without its TR elements, and for each table their text, as arrays of lists."""
    builder, cells, rows, texts = TreeBuilder(), defaultdict(list), list[list[str]](), list[str]()
    row: list[str] = []
    table: Element | None = None

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal table
        texts.clear()
        if (tag := tag.rpartition(":")[2]) not in ("TR", "TD"):
            element = builder.start(tag, attributes)
            table = element if tag == "TABLE" else table

    def end(tag: str) -> None:
        if (tag := tag.rpartition(":")[2]) == "TD":
            row.append("".join(texts))
        elif tag == "TR":
            rows.append(row.copy())
            row.clear()
        else:
            builder.end(tag).text = "".join(texts)
        if rows and tag != "TD" and (tag != "TR" or len(rows) * len(rows[-1]) > _CHUNK_CELLS):
            cells[table].append(pa.array(rows, pa.list_(pa.string())))
            rows.clear()

    def doctype(name: str, system: str | None, public: str | None, has_declarations: bool) -> None:
        if has_declarations:
            raise ValueError("it declares XML entities. Write it without")

    parser = expat.ParserCreate()
    parser.buffer_text, parser.StartDoctypeDeclHandler = True, doctype
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, texts.append
    try:
        while chunk := file.read(2**20):
            parser.Parse(chunk)
            if file.tell() - parser.CurrentByteIndex > _MOST_TAG_BYTES:
                raise ValueError(f"it has a tag or comment over the limit of {_MOST_TAG_BYTES:,} bytes. Remove it")
    except expat.ExpatError as error:
        raise ValueError(f"it is not valid XML ({error}). Mend that line, or save the table again") from error
    try:
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        raise EOFError("its XML ends early") from error
    return builder.close(), cells


def _chunks(table: Element, cells: list[pa.Array], columns: list[_Column], label: str) -> Iterator[list[pa.Array]]:
    """The table's columns, some rows at a time. There is at least one chunk."""
    stream, data = table.find("DATA/*/STREAM"), table.find("DATA/*")
    if stream is None or data is None:
        for rows in cells or [pa.array([], pa.list_(pa.string()))]:
            if wrong := set(pc.list_value_length(rows).unique().to_pylist()) - {len(columns)}:
                raise ValueError(f"a row has {min(wrong)} cells, for {len(columns)} columns. Mend that row")
            yield [_from_text(pc.list_element(rows, place), column) for place, column in enumerate(columns)]
        return
    if any(key.endswith("href") for key in stream.attrib) or data.tag not in ("BINARY", "BINARY2", "FITS"):
        raise ValueError("its rows are in another file, which is never fetched. Write it as TABLEDATA or BINARY2")
    content = base64.b64decode(stream.text or "")
    if data.tag == "FITS":
        yield fits_reader.read(io.BytesIO(content), label, f"[{data.get('extnum', 1)}]")[0].read_all().columns
        return
    for chunk in _binary_rows(content, columns, has_flags=data.tag == "BINARY2"):
        yield [_from_bytes([row[place] for row in chunk], column) for place, column in enumerate(columns)]


def _binary_rows(content: bytes, columns: list[_Column], *, has_flags: bool) -> Iterator[list[list[bytes | None]]]:
    """Chunks of rows, with the bytes of each cell. None is a cell that BINARY2's flags make NULL."""
    sizes = [None if column.is_variable else column.bytes_for(math.prod(column.shape)) for column in columns]
    flag_bytes, at, chunk = -(-len(columns) // 8) * has_flags, 0, []
    while at < len(content):
        flags, at, row = int.from_bytes(content[at : at + flag_bytes]), at + flag_bytes, []
        for place, (column, size) in enumerate(zip(columns, sizes, strict=True), 1):
            if size is None:
                size, at = column.bytes_for(int.from_bytes(content[at : at + 4])), at + 4
            row.append(None if flags and flags >> (8 * flag_bytes - place) & 1 else content[at : at + size])
            at += size
        if at > len(content):
            raise EOFError("its last row is incomplete")
        chunk.append(row)
        if len(chunk) * len(columns) > _CHUNK_CELLS:
            yield chunk
            chunk = []
    yield chunk


def _from_bytes(cells: list[bytes | None], column: _Column) -> pa.Array:
    if column.is_text:
        encoding = "utf-8" if column.datatype == "char" else "utf-16-be"
        return _strings([(cell or b"").decode(encoding, "backslashreplace") for cell in cells], column)
    if column.datatype == "bit" and not column.is_list:
        # Writers differ in which of the byte's bits they set.
        return pa.array([cell and cell != b"\0" for cell in cells], pa.bool_())
    if column.datatype == "bit":
        count = None if column.is_variable else math.prod(column.shape)
        texts = ["".join(f"{byte:08b}" for byte in cell or b"")[:count] for cell in cells]
        return _from_text(pa.array(texts, pa.string()), column)
    stored = np.frombuffer(b"".join(filter(None, cells)), column.dtype)
    items = _booleans(pa.array(stored).cast(pa.string())) if column.datatype == "boolean" else tables.array(stored)
    return _shaped(items, [len(cell or b"") // stored.itemsize for cell in cells], column)


def _from_text(cells: pa.Array, column: _Column) -> pa.Array:
    if column.is_text:
        return _strings(cells.to_pylist(), column)
    if column.datatype == "bit":
        cells = pc.replace_substring_regex(cells, "[01]", r"\0 ")
    words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(pc.replace_substring(cells, ",", " ")))
    counts = pc.list_value_length(words).to_numpy()
    if not column.is_list and counts.max(initial=0) > 1:
        cell = cells[int(counts.argmax())].as_py()
        raise ValueError(f"column {column.field.name!r} holds {cell[:80]!r}, which is not one number. Mend that value")
    items = _booleans(words.values) if column.datatype in ("boolean", "bit") else _numbers(words.values, column)
    lists = _shaped(items, counts, column)
    return pc.if_else(pc.equal(pc.list_element(words, 0), ""), None, lists) if column.is_list else lists


def _numbers(words: pa.Array, column: _Column) -> pa.Array:
    words = pc.if_else(pc.is_in(pc.ascii_lower(words), pa.array(NULLS)), None, pc.ascii_ltrim(words, "+"))
    try:
        return words.cast(pa.from_numpy_dtype(column.dtype.newbyteorder("=")))
    except pa.ArrowInvalid as error:
        raise ValueError(f"column {column.field.name!r} has a bad value ({error}). Mend that value") from error


def _booleans(words: pa.Array) -> pa.Array:
    words = pc.ascii_lower(words)
    is_true, is_false = (pc.is_in(words, pa.array(spelt)) for spelt in (["t", "true", "1"], ["f", "false", "0"]))
    return pc.if_else(pc.or_(is_true, is_false), is_true, None)


def _shaped(items: pa.Array, counts: Sequence[int] | np.ndarray, column: _Column) -> pa.Array:
    """Cells of so many items each. An empty one is NULL, and so is an item that the FIELD declares to be."""
    if column.null is not None and items.type != pa.bool_():
        # One that the column could not hold matches nothing.
        is_whole = re.fullmatch(r"-?\d{1,19}", column.null) and pa.types.is_integer(items.type)
        null = pa.array([column.null]).cast(pa.int64()) if is_whole else _numbers(pa.array([column.null]), column)
        items = pc.if_else(pc.equal(items, null[0]).fill_null(False), None, items)
    offsets, is_empty = np.cumsum([0, *counts]), np.equal(counts, 0)
    if column.is_list:
        return pa.ListArray.from_arrays(offsets, items, mask=pa.array(is_empty))
    return items.take(pa.array(offsets[:-1], mask=is_empty))


def _strings(cells: list[str], column: _Column) -> pa.Array:
    def string(text: str) -> str | None:
        # `char` is padded, as in FITS.
        text = text.partition("\0")[0]
        text = text.strip() if column.datatype == "char" or column.is_list else text
        return text if text and text != column.null else None

    if not column.is_list:
        return pa.array(map(string, cells), pa.string(), size=len(cells))
    length = column.shape[0]
    pieces = ([string(cell[at : at + length]) for at in range(0, len(cell), length)] or None for cell in cells)
    return pa.array(list(pieces), pa.list_(pa.string()))
