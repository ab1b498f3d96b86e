"""CSV, TSV and whitespace tables, with column types that lose nothing.

Types are chosen from the first rows, and casts are strict, so a later value that does not fit stops the
read. It is then made again with `thorough`, which tidies the lines and chooses from every row.
"""

from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import Path

import duckdb
import pyarrow as pa

from photozdb.formats import tables
from photozdb.formats.dialect import END, NO_ROWS, NULLS, Dialect
from photozdb.sqltext import literal, script

_SAMPLED_CELLS, _FEWEST_SAMPLED_ROWS = 40_000, 500


def glob_escaped(path: Path | str) -> str:
    """DuckDB takes every file name as a pattern."""
    return "".join(f"[{character}]" if character in "[*?" else character for character in str(path))


def write_tidied(lines: Iterable[str], dialect: Dialect, path: Path) -> None:
    """A copy with one kind of line end, in which comments, repeats of the header and lines of spaces are blank.

    DuckDB's own `comment` option would cut a row at a `#` anywhere in it.
    """
    headings, is_quoted = set(), False
    with path.open("w", encoding="utf-8", newline="\n") as copy:
        for number, line in enumerate(takewhile(END.__ne__, lines)):
            if number < dialect.skip:
                headings.add(line)
            is_dropped = not is_quoted and (line in headings or line.isspace() or line[0] == "#")
            is_quoted ^= not is_dropped and line.count('"') % 2 == 1
            copy.write("\n" if is_dropped else line)


def scanner(path: Path, dialect: Dialect, encoding: str, *, gzipped: bool) -> Callable[[list[str]], str]:
    """A function from column types to the `read_csv` call that reads them, as c0, c1, ..."""

    def scan(types: list[str]) -> str:
        columns = ", ".join(f"c{place}: '{kind}'" for place, kind in enumerate(types))
        return (
            f"read_csv({literal(glob_escaped(path))}, auto_detect = false, header = false, skip = {dialect.skip}, "
            f"delim = {literal(dialect.delimiter)}, quote = '\"', escape = '\"', comment = '', "
            f"nullstr = ['', 'null', 'NULL'], allow_quoted_nulls = false, encoding = {literal(encoding)}, "
            f"compression = '{'gzip' if gzipped else 'none'}', hive_partitioning = false, columns = {{{columns}}})"
        )

    return scan


def read_whitespace(lines: list[str], dialect: Dialect) -> pa.Table:
    """In memory, by astropy, which types each column from all its values."""
    from astropy.io import ascii

    table = ascii.read(
        [line.expandtabs(1) for line in lines[dialect.skip :]] + [""],
        format="no_header",
        guess=False,
        fill_values=[(spelling, "0") for null in NULLS for spelling in (null, null.upper(), null.title())],
    )
    return tables.from_astropy(table)


def select(
    con: duckdb.DuckDBPyConnection, scan: Callable[[list[str]], str], dialect: Dialect, *, thorough: bool
) -> str:
    """The query that reads the table with its types."""
    columns = [f"c{place}" for place in range(len(dialect.names))]
    limit = max(_FEWEST_SAMPLED_ROWS, _SAMPLED_CELLS // len(columns))
    rows = f"FROM {scan(['VARCHAR'] * len(columns))}" + ("" if thorough else f" LIMIT {limit}")
    query = script("column_types").format(
        columns=", ".join(columns), count=len(columns), rows=rows, tidied=_tidied("cell", dialect)
    )
    found, read_as, expressions = con.execute(query).fetchall(), [], []
    for column, (kind, is_tidy, n_rows) in zip(columns, found, strict=False):
        settled = thorough or n_rows < limit
        kind = kind or ("DOUBLE" if settled else "BIGINT")
        text = column if is_tidy else _tidied(column, dialect)
        is_native = kind == "VARCHAR" or (is_tidy and (kind == "DOUBLE" or settled))
        if "INT" in kind and not settled:
            # A cast would round 15.6 to 16.
            is_fraction = " OR ".join(f"contains({text}, '{mark}')" for mark in ".eE")
            text = f"CASE WHEN {is_fraction} THEN error('not a whole number') ELSE {text} END"
        read_as.append(kind if is_native else "VARCHAR")
        expressions.append(column if is_native else f"CAST({text} AS {kind}) AS {column}")
    if not expressions:
        raise ValueError(NO_ROWS)
    if not thorough and {kind for kind, _, _ in found} == {"VARCHAR"}:
        raise duckdb.InvalidInputException("no column is numeric, as when the header is repeated among the rows")
    # A spreadsheet saves an empty row as bare delimiters.
    is_row = " OR ".join(f"{column} IS NOT NULL" for column in columns)
    return f"SELECT {', '.join(expressions)} FROM {scan(read_as)} WHERE {is_row}"


def _tidied(cell: str, dialect: Dialect) -> str:
    """A cell as a cast wants it: no padding, NULL for any spelling of it, a plain minus and decimal point."""
    bare = f"trim({cell}, ' \u00a0')"
    number = f"replace({bare}, '−', '-')"
    if dialect.decimal_comma:
        number = f"replace({number}, ',', '.')"
    return f"CASE WHEN lower({bare}) NOT IN ({', '.join(map(literal, NULLS))}) THEN {number} END"
