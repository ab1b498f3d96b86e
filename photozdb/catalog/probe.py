"""A table whose layout is being worked out: its columns by name, and a look at their values.

SQL about it is kept as *templates*, in which `{3}` is its fourth column. What that column is called depends
on where the SQL runs: `u` in a Parquet file is `raw_u` in a catalog's table.
"""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from photozdb.catalog import surveys
from photozdb.errors import PhotozError, one_line
from photozdb.formats.metadata import distinct_names, notes
from photozdb.sqltext import quote

# How photozdb's description of a band starts. It marks the column under any name, in any format that keeps it.
CORRECTED = "Corrected AB magnitude"
_SAMPLED_ROWS = 20_000
_LISTED = re.compile(r" *[\[(].*[, ].*[\])]")
_NUMERIC = re.compile(r'U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)|"?NULL"?')


@functools.lru_cache(maxsize=4096)
def _key(name: str) -> str:
    """A heading such as `Z Spec` or `RA (deg)`, as the layouts would name it."""
    return re.sub(r" [(\[].*[)\]]$", "", name).lower().replace(" ", "_")


def render(template: str, names: Iterable[str]) -> str:
    return template.format(*map(quote, names))


@dataclass(frozen=True)
class Value:
    """A template, and how a person would refer to it."""

    sql: str
    label: str
    # What has been seen to: by ab() or nanomaggies() in a user's expression, or by photozdb before.
    is_ab: bool = False
    is_dereddened: bool = False
    unit: str = ""


class Probe:
    """`query` has one column for each of `fields`, called by their `distinct_names`."""

    def __init__(self, con: duckdb.DuckDBPyConnection, query: str, fields: Sequence[pa.Field]) -> None:
        self._con, self._query, names = con, query, [field.name for field in fields]
        self._notes = list(map(notes, fields))
        self.names, self._aliases = [name.strip() for name in names], distinct_names(names)
        self._types = {f"{{{place}}}": str(kind) for place, kind in enumerate(con.sql(query).types)}

    def all(self, name: str) -> list[Value]:
        """The columns of this name in any letter case, one with the same case first."""
        places = [place for place, own in enumerate(self.names) if _key(own) == _key(name)]
        # The second of two columns that share a name is also known as the table will call it.
        places = places or [place for place, alias in enumerate(self._aliases) if alias.lower() == name.lower()]
        return sorted(map(self._column, places), key=lambda column: column.label != name)

    def _column(self, place: int) -> Value:
        is_corrected = self._notes[place].get("description", "").startswith(CORRECTED)
        return Value(f"{{{place}}}", self.names[place], is_corrected, is_corrected, self._notes[place].get("unit", ""))

    def find(self, *names: str) -> Value | None:
        return next((column for name in names for column in self.all(name) if not self.is_array(column)), None)

    def element(self, name: str, place: int) -> Value | None:
        """An element of an array, counted from 1. A CSV file holds one as text, or as a column for each element."""
        for column in self.all(name):
            label = f"{column.label}[{place}]"
            if self.is_array(column):
                return Value(f"{column.sql}[{place}]", label)
            if self.type(column) == "VARCHAR" and _LISTED.match(self.first(column.sql, "x <> ''") or ""):
                items = f"regexp_split_to_array(trim({column.sql}, '[]() '), '[, ]+')"
                return Value(f"TRY_CAST({items}[{place}] AS DOUBLE)", label)
        return self.find(f"{name}_{place - bool(self.all(f'{name}_0'))}") if self.all(f"{name}_4") else None

    def type(self, value: Value) -> str:
        if value.sql not in self._types:
            self._types[value.sql] = str(self._con.sql(self._select(value.sql)).types[0])
        return self._types[value.sql]

    def is_array(self, value: Value) -> bool:
        return self.type(value).endswith("]")

    def is_numeric(self, value: Value) -> bool:
        return _NUMERIC.fullmatch(self.type(value)) is not None

    def _select(self, template: str) -> str:
        return f"SELECT {render(template, self._aliases)} AS x FROM ({self._query})"

    def first(self, template: str, condition: str) -> Any:
        """The first value, `x`, that meets a condition, or None."""
        found = self._con.execute(f"FROM ({self._select(template)}) WHERE {condition} LIMIT 1").fetchall()
        return found[0][0] if found else None

    def median(self, template: str) -> float | None:
        """That of the first rows where the template is a finite number."""
        sample = f"FROM ({self._select(template)}) WHERE isfinite(x) LIMIT {_SAMPLED_ROWS}"
        return self._con.execute(f"SELECT median(x) FROM ({sample})").fetchall()[0][0]

    def not_a_number(self, value: Value) -> Any:
        """A value of a column that cannot be read as a number, or None."""
        if self.is_numeric(value):
            return None
        return self.first(f"CAST({value.sql} AS VARCHAR)", "trim(x) <> '' AND try_cast(x AS DOUBLE) IS NULL")

    def number(self, value: Value, role: str) -> str:
        if (bad := self.not_a_number(value)) is not None:
            raise PhotozError(
                f"column {value.label!r}, read as {role}, holds {bad[:40]!r}, which is not a number. Mend the file, "
                "or give an expression that reads it, with --column, --band or --ebv."
            )
        return value.sql if self.is_numeric(value) else f"TRY_CAST({value.sql} AS DOUBLE)"

    def expression(self, text: str, option: str) -> Value:
        """What a user wrote: a column's name, whatever it holds, or SQL over the file's columns."""
        if columns := [column for column in self.all(text) if column.label.lower() == text.lower()]:
            return columns[0]
        from photozdb.catalog.expressions import parse

        value = parse(text, self.all, option)
        try:
            self.type(value)
        except duckdb.Error as error:
            raise PhotozError(f"{option}: cannot use {text!r}: {one_line(error)}") from error
        return value


def measured(magnitude: str) -> str:
    """A magnitude, or NULL for any sentinel."""
    value = surveys.double(magnitude)
    return f"(CASE WHEN {value} > 0 AND {value} < 90 THEN {value} END)"
