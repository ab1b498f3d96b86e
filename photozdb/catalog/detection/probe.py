"""A table whose layout is being worked out: its columns by name, and a look at their values."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from photozdb.catalog.column_map import render
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError
from photozdb.formats.metadata import distinct_names, notes
from photozdb.photometry.formulas import double
from photozdb.photometry.surveys import key

_SAMPLED_ROWS = 20_000
_LISTED = re.compile(r" *[\[(].*[, ].*[\])]")
_NUMERIC = re.compile(r'U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)|"?NULL"?')
# No redshift that is estimated from colours is this high, and no survey's median magnitude this low.
_BETWEEN_REDSHIFTS_AND_MAGNITUDES = 8


@dataclass(frozen=True)
class Column:
    """A column or an expression: its template, how a person would refer to it, and what the file declares of it."""

    sql: str
    label: str
    unit: str = ""
    ucd: str = ""
    # What ab() or nanomaggies() in a user's expression has seen to, and the error that its `ivar` gives.
    is_ab: bool = False
    is_dereddened: bool = False
    error: str | None = None


class Probe:
    """`query` has one column for each of `fields`, called by their `distinct_names`."""

    def __init__(self, con: Connection, query: str, fields: Sequence[pa.Field]) -> None:
        self._con, self._query, self._aliases = con, query, distinct_names(field.name for field in fields)
        self.names = [field.name.strip() for field in fields]
        self.columns = [
            Column(f"{{{place}}}", name, note.get("unit", "").strip(), note.get("ucd", "").lower())
            for place, (name, note) in enumerate(zip(self.names, map(notes, fields), strict=True))
        ]
        self._types = {column.sql: str(kind) for column, kind in zip(self.columns, con.sql(query).types, strict=False)}
        self._results: dict[str, Any] = {}
        self._by_key = defaultdict(list)
        for column, alias in zip(self.columns, self._aliases, strict=True):
            # The second of two columns that share a name is also known as the table will call it.
            for name in {key(column.label), alias.lower()}:
                self._by_key[name].append(column)

    def know_raw_names(self) -> None:
        """From here on, `raw_u` also answers to `u`, and so does `raw_u_2` beside it."""
        for column in self.columns:
            if (name := key(column.label)).startswith("raw_"):
                first = name.removesuffix("_2")
                self._by_key[(first if first in self._by_key else name).removeprefix("raw_")].append(column)

    def all(self, name: str) -> list[Column]:
        """The columns of this name in any letter case, one with the same case first."""
        return sorted(self._by_key.get(key(name), ()), key=lambda column: column.label.removeprefix("raw_") != name)

    def find(self, *names: str) -> Column | None:
        return next((column for name in names for column in self.all(name) if not self.is_array(column)), None)

    def element(self, name: str, place: int) -> Column | None:
        """An element of an array, counted from 1. A CSV file holds one as text, or as a column for each element."""
        for column in self.all(name):
            label = f"{column.label}[{place}]"
            if self.is_array(column):
                return Column(f"{column.sql}[{place}]", label)
            if self.type(column) == "VARCHAR" and _LISTED.match(self.first(column.sql, "x <> ''") or ""):
                items = f"regexp_split_to_array(trim({column.sql}, '[]() '), '[, ]+')"
                return Column(f"TRY_CAST({items}[{place}] AS DOUBLE)", label)
        return self.find(f"{name}_{place - bool(self.all(f'{name}_0'))}") if self.all(f"{name}_4") else None

    def ivar_of(self, flux: Column) -> Column | None:
        """The inverse variance that is named after a flux: `flux_ivar_g`, `flux_g_ivar` or `ivar_flux_g`."""
        return self.find(
            re.sub(r"_(?!.*_)|$", "_ivar_", flux.label, count=1), f"{flux.label}_ivar", f"ivar_{flux.label}"
        )

    def has(self, name: str) -> bool:
        return bool(self.all(name) or self.all(f"{name}_4"))

    def type(self, column: Column) -> str:
        if column.sql not in self._types:
            self._types[column.sql] = str(self._con.sql(self._select(column.sql)).types[0])
        return self._types[column.sql]

    def is_array(self, column: Column) -> bool:
        return self.type(column).endswith("]")

    def is_numeric(self, column: Column) -> bool:
        return _NUMERIC.fullmatch(self.type(column)) is not None

    def _select(self, template: str) -> str:
        return f"SELECT {render(template, self._aliases)} AS x FROM ({self._query})"

    def _cached(self, query: str, fetch: Callable[[Any], Any]) -> Any:
        if query not in self._results:
            self._results[query] = fetch(self._con.execute(query))
        return self._results[query]

    def first(self, template: str, condition: str = "x NOTNULL") -> Any:
        """The first value, `x`, that meets a condition, or None."""
        query = f"FROM ({self._select(template)}) WHERE {condition} LIMIT 1"
        return self._cached(query, lambda result: next((x for (x,) in result.fetchall()), None))

    def count_distinct(self, column: Column) -> int:
        query = f"SELECT count(DISTINCT x) FROM ({self._select(column.sql)} LIMIT {_SAMPLED_ROWS})"
        return int(self._cached(query, lambda result: result.fetchall()[0][0]))

    def values(self, *templates: str, having: int = 1) -> np.ndarray:
        """(templates, rows): the first rows in which any of the first few is above 0. A sentinel is NaN."""
        numbers = (f"TRY_CAST({render(sql, self._aliases)} AS DOUBLE) AS x{n}" for n, sql in enumerate(templates))
        condition = " OR ".join(f"x{n} BETWEEN 1e-300 AND 1e300 AND x{n} <> 99" for n in range(having))
        query = f"FROM (SELECT {', '.join(numbers)} FROM ({self._query})) WHERE {condition} LIMIT {_SAMPLED_ROWS}"
        table = self._cached(query, lambda result: result.fetchnumpy())
        values = np.array([np.ma.filled(column, np.nan) for column in table.values()])
        is_sentinel = (values <= 0) | ((values >= 90) & (values < 150)) | np.isin(np.floor(values), (999, 9999, np.inf))
        return np.where(is_sentinel, np.nan, values)

    def typical(self, column: Column) -> float | None:
        return median(self.values(column.sql))

    def holds_redshifts(self, column: Column) -> bool:
        return not self.is_array(column) and (self.typical(column) or 0) < _BETWEEN_REDSHIFTS_AND_MAGNITUDES

    def not_a_number(self, column: Column) -> str | None:
        """A value that cannot be read as a number, or None."""
        if self.is_numeric(column):
            return None
        return self.first(f"CAST({column.sql} AS VARCHAR)", "trim(x) <> '' AND try_cast(x AS DOUBLE) IS NULL")

    def number(self, column: Column, role: str) -> str:
        if (bad := self.not_a_number(column)) is not None:
            raise PhotozError(
                f"column {column.label!r}, read as {role}, holds {bad[:40]!r}, which is not a number. Mend the file, "
                "or give an expression that reads it, with --column, --band, --error or --ebv."
            )
        return column.sql if self.is_numeric(column) else f"TRY_CAST({column.sql} AS DOUBLE)"


def median(values: np.ndarray) -> float | None:
    """That of those which are not NaN, if there are any."""
    numbers = values[~np.isnan(values)]
    return float(np.median(numbers)) if len(numbers) else None


def detected(magnitude: str) -> str:
    """A magnitude, or NULL for any sentinel."""
    return f"(CASE WHEN {double(magnitude)} > 0 AND {double(magnitude)} < 90 THEN {double(magnitude)} END)"
