"""VOTable output, streamed. astropy's writer needs the whole table, and takes many times as long."""

import re
from collections.abc import Callable
from typing import IO
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from photozdb.formats import flat, metadata

_DATATYPES = {
    pa.bool_(): "boolean",
    pa.int16(): "short",
    pa.int32(): "int",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
}
# XML 1.0 has no way at all to write these.
_FORBIDDEN = "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_OPENING = (
    '<?xml version="1.0" encoding="UTF-8"?>\n'
    '<VOTABLE version="1.4" xmlns="http://www.ivoa.net/xml/VOTable/v1.3">\n<RESOURCE type="results">\n'
)
_CLOSING = "</RESOURCE>\n</VOTABLE>\n"


def text(value: str) -> str:
    return escape(re.sub(_FORBIDDEN, "\ufffd", value))


def attribute(value: str) -> str:
    """With its quotes."""
    return quoteattr(re.sub(_FORBIDDEN, "\ufffd", value))


def datatype(kind: pa.DataType) -> tuple[str, str | None]:
    """VOTable's datatype and arraysize for one of `flat.plain`'s types. It has no uint64, which becomes text."""
    if flat.is_list(kind):
        return _DATATYPES[kind.value_type], "*"
    return (_DATATYPES[kind], None) if kind in _DATATYPES else ("unicodeChar", "*")


def _null_item(kind: pa.DataType) -> str:
    """What stands for NULL within a list."""
    if flat.is_list(kind) and pa.types.is_integer(kind.value_type):
        return str(-(2 ** (kind.value_type.bit_width - 1)))
    return "NaN"


def declaration(field: pa.Field) -> dict[str, str]:
    """The datatype, arraysize and xtype of one of `flat.plain`'s fields, where it has them."""
    kind, size = datatype(field.type)
    # A column that came from a VOTable keeps its xtype, and stays `char` if it was.
    noted = {key: (field.metadata or {}).get(key.encode(), b"").decode() for key in ("datatype", "arraysize", "xtype")}
    kind = "char" if (kind, noted["datatype"]) == ("unicodeChar", "char") else kind
    declared = {"datatype": kind, "arraysize": size and (noted["arraysize"] or size), "xtype": noted["xtype"]}
    return {key: value for key, value in declared.items() if value}


def _field(field: pa.Field) -> str:
    notes = metadata.notes(field)
    description = notes.pop("description", None)
    inner = f"<DESCRIPTION>{text(description)}</DESCRIPTION>" if description else ""
    if (null := _null_item(field.type)) != "NaN":
        inner += f'<VALUES null="{null}"/>'
    attributes = {"name": field.name, **declaration(field), **notes}
    written = " ".join(f"{key}={attribute(value)}" for key, value in attributes.items() if value)
    return f"<FIELD {written}>{inner}</FIELD>\n"


def _cells(column: pa.Array) -> pa.Array:
    if column.type == pa.string():
        if pc.any(pc.match_substring_regex(column, f"[&<>\r]|{_FORBIDDEN}")).as_py():
            for character, escaped in _ESCAPES.items():
                column = pc.replace_substring(column, character, escaped)
            column = pc.replace_substring_regex(column, _FORBIDDEN, "\ufffd")
        return column
    if flat.is_list(column.type):
        cells = flat.joined(column, " ", _null_item(column.type))
        return pc.replace_substring(cells, "inf", "Inf")
    cells = column.cast(pa.string())
    if pa.types.is_floating(column.type) and pc.all(pc.is_finite(column)).as_py() is False:
        return pc.replace_substring_regex(
            pc.replace_substring(pc.replace_substring(cells, "nan", "NaN"), "inf", "Inf"), "^Inf", "+Inf"
        )
    return cells


def query_status(value: str, message: str = "") -> str:
    return f'<INFO name="QUERY_STATUS" value="{value}">{text(message)}</INFO>\n'


def warning(message: str) -> str:
    return f'<INFO name="WARNING" value={attribute(message)}/>\n'


def error(message: str) -> bytes:
    """A document with no table, which is how TAP reports an error."""
    return (_OPENING + query_status("ERROR", message) + _CLOSING).encode()


def ending(status: str) -> bytes:
    """What follows the last row."""
    return f"</TABLEDATA></DATA>\n</TABLE>\n{status}{_CLOSING}".encode()


def _rows(batch: pa.RecordBatch) -> pa.Buffer:
    cells = pc.binary_join_element_wise(*map(_cells, batch.columns), "</TD><TD>", null_handling="replace")
    lines = pc.binary_join_element_wise("<TR><TD>", cells, "</TD></TR>\n", "")
    _, offsets, content = lines.buffers()
    return content[: int(np.frombuffer(offsets, np.int32)[len(lines)])]


def write(
    reader: pa.RecordBatchReader, sink: IO[bytes], status: Callable[[], str] = lambda: "", remark: str = ""
) -> None:
    """`status` gives any XML to follow the table, once its rows are written: TAP's overflow mark, and warnings.

    `remark` describes the table. Each write to the sink ends between rows, so that `ending` can close a table that is
    cut short.
    """
    reader = flat.plain(reader)
    parts = [_OPENING, query_status("OK", remark), "<TABLE>\n"]
    if remark:
        parts.append(f"<DESCRIPTION>{text(remark)}</DESCRIPTION>\n")
    if entry := (reader.schema.metadata or {}).get(metadata.KEY.encode(), b"").decode():
        parts.append(f'<PARAM name="{metadata.KEY}" datatype="char" arraysize="*" value={attribute(entry)}/>\n')
    sink.write("".join([*parts, *map(_field, reader.schema), "<DATA><TABLEDATA>\n"]).encode())
    flat.write_text(reader, sink, _rows)
    sink.write(ending(status()))
