"""A client's own table, sent with its query as a VOTable."""

import io
import math
import re
from typing import IO, Any, cast
from xml.parsers import expat

import pyarrow as pa
import pyarrow.compute as pc

from photozdb.adql.functions import MOST_TEXT
from photozdb.errors import PhotozError, one_line
from photozdb.formats import metadata, tables
from photozdb.service.holdings import TAP_UPLOAD, Table

MOST_COLUMNS = 1_000
MOST_VALUES = 50_000_000


class _Survey:
    """A pass over the XML before astropy's, which would open any URL or file that the document names, and would
    set aside memory for whatever sizes it declares."""

    def __init__(self) -> None:
        self.rows = self.row_values = self.least_row_bytes = self.other_values = self.stream_bytes = 0
        self.tables = 0
        self.fields: list[dict[str, str]] = []
        self.element = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.element = re.split("[:}]", tag)[-1]
        if self.element in ("FITS", "PARQUET") or (self.element == "STREAM" and "href" in str(list(attributes))):
            raise ValueError("its rows are in another file, which is never fetched. Write it as TABLEDATA or BINARY2")
        size = attributes.get("arraysize", "1")
        values = math.prod(int(number) for number in re.findall(r"\d+", size))
        if self.element == "FIELD":
            self.fields.append(attributes)
            self.row_values += values
            self.least_row_bytes += 4 if "*" in size else values // 8 if attributes.get("datatype") == "bit" else values
            if not 0 < values <= MOST_TEXT or len(self.fields) > MOST_COLUMNS:
                raise ValueError(f"it may have {MOST_COLUMNS:,} columns, of 1 to {MOST_TEXT:,} values or characters")
        else:
            self.other_values += values
        self.tables += self.element == "TABLE"
        self.rows += (self.element == "TR") + abs(int(attributes.get("nrows", 0)))

    def text(self, characters: str) -> None:
        self.stream_bytes += len(characters) * (self.element == "STREAM")

    def entity(self, *declaration: Any) -> None:
        raise ValueError("it declares XML entities. Write it without")

    def check(self, content: bytes) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.CharacterDataHandler = self.start, self.text
        parser.EntityDeclHandler = self.entity
        parser.Parse(content, True)
        if self.tables != 1 or not self.fields:
            raise ValueError("it must hold one table, with columns. Send each table by itself")
        rows = self.rows + self.stream_bytes // max(self.least_row_bytes, 1)
        if rows * self.row_values + self.other_values > MOST_VALUES:
            raise ValueError(f"it declares over {MOST_VALUES:,} values. Send fewer rows, or narrower columns")


def _check_columns(content: pa.Table) -> None:
    names = [name.lower() for name in content.column_names]
    for name, column in zip(names, content.columns, strict=True):
        if names.count(name) > 1:
            raise ValueError(f"two columns are named {name!r} but for letter case, which ADQL ignores. Rename one")
        length = {pa.string().id: pc.utf8_length, pa.list_(pa.null()).id: pc.list_value_length}.get(column.type.id)
        if length and (pc.max(length(column)).as_py() or 0) > MOST_TEXT:
            raise ValueError(f"column {name!r} has over {MOST_TEXT:,} values or characters in a cell. Leave it out")


def read(name: str, file: IO[bytes]) -> Table:
    file.seek(0)
    document, survey = file.read(), _Survey()
    try:
        survey.check(document)
        content = tables.read_votable(cast(Any, io.BytesIO(document)))
        _check_columns(content)
        columns = pa.schema(
            metadata.noted(field, datatype=declared.get("datatype"), xtype=declared.get("xtype"))
            for field, declared in zip(content.schema, survey.fields, strict=True)
        )
    except expat.ExpatError as error:
        raise PhotozError(f"upload {name!r} is not XML ({error}). Send it as a VOTable.") from error
    except Exception as error:  # astropy meets a malformed document with errors of many kinds
        raise PhotozError(f"cannot read upload {name!r} as a VOTable: {one_line(error)}.") from error
    return Table(TAP_UPLOAD, name, f"_tap_upload_{name.lower()}", columns, content=content)
