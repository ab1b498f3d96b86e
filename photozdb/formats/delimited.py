"""CSV, TSV, ECSV and whitespace tables, read by DuckDB with column types that lose nothing.

Below the header, each line is a row, a comment, a blank, a declared row of units, or an error.

A file is first read as it lies, with the types of its first rows and strict casts. A later value that does not fit, or
a line that is no row, stops that read. It is then made again with `thorough`, which tidies the lines and takes the
types from every row.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from photozdb import files
from photozdb.console import notice
from photozdb.errors import PhotozError, one_line
from photozdb.formats import dialect as dialects
from photozdb.formats import ecsv, lines
from photozdb.formats.dialect import NO_ROWS, NULLS, QUERY_MARK, ROWS_MARK, WHITESPACE, Dialect
from photozdb.sqltext import literal, script

_SAMPLED_CELLS, _FEWEST_SAMPLED_ROWS = 40_000, 500
# From the types of the columns to the call that reads them, as c0, c1, ...
Scan = Callable[[Sequence[str]], str]


class TypesMisjudged(PhotozError):
    """A text table failed to read as its first rows promised. `thorough` may yet read it."""


def glob_escaped(path: Path | str) -> str:
    """DuckDB takes every file name as a pattern."""
    return "".join(f"[{character}]" if character in "[*?" else character for character in str(path))


@contextmanager
def opened(
    con: duckdb.DuckDBPyConnection, path: Path, names: Sequence[str] | None, encoding: str, *, thorough: bool
) -> Iterator[tuple[str, pa.Schema]]:
    """A query for the rows, which holds within the block, and the columns' names and notes."""
    with path.open(encoding=encoding, newline="") as file, files.temporary_folder() as folder:
        is_ecsv = file.read(len(ecsv.START)) == ecsv.START
        file.seek(0)
        dialect = ecsv.dialect(lines.bounded(file), names) if is_ecsv else dialects.sniff(lines.records(file), names)
        _check_last_value(path, dialect)
        thorough, skip, left_out = thorough or is_ecsv, len(dialect.heading), 0
        is_plain = encoding.startswith("utf-8") and isinstance(file.newlines, str) and _is_plain(dialect)
        if thorough or not (is_plain and lines.seems_within_limits(path)):
            file.seek(0)
            path, skip = folder / "tidied", 0
            quoted = lines.QUOTED_AMONG_SPACES if is_ecsv and dialect.delimiter == WHITESPACE else lines.QUOTED
            left_out = _write_tidied(lines.records(file, quoted), dialect, path)
        scan = _scanner(path, "\t" if dialect.delimiter == WHITESPACE else dialect.delimiter, skip)
        try:
            yield _select(con, scan, dialect, thorough=thorough), dialect.schema
        except (duckdb.ConversionException, duckdb.InvalidInputException) as error:
            raise (ValueError(_cause(error)) if thorough else TypesMisjudged(_cause(error))) from error
    if left_out:
        notice(f"Left out {left_out:,} of the lines below the header: they are empty, or are rows behind a #.")


def _is_plain(dialect: Dialect) -> bool:
    """Whether DuckDB can read the file itself. It would pair a quote in a comment with one among the rows."""
    has_quote = any('"' in line for line in dialect.heading if lines.is_comment(line))
    return dialect.delimiter != WHITESPACE and len(dialect.schema) > 1 and not has_quote


def _check_last_value(path: Path, dialect: Dialect) -> None:
    """A file that was cut within its last number has no line end, and a number shorter than those above it."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - lines.MOST_CHARACTERS // 10))
        last_line = re.split(r"[\r\n\0]", file.read().decode("latin-1"))[-1]
    above, row = [row[-1] for row in dialect.sample[:-1]], dialects.split(last_line, dialect.delimiter)
    if len(row) == len(dialect.schema) > 1 and len(above) >= 20 and not lines.is_comment(last_line):
        is_measured = all(dialects.is_number(cell) and not cell.isdigit() for cell in above)
        if is_measured and len(row[-1]) < min(map(len, above)):
            raise ValueError(
                f"it seems cut short: its last value, {row[-1]!r}, is shorter than those above it, and no line end "
                "follows. Fetch it again, or if it is whole, end its last line"
            )


def _write_tidied(records: Iterable[str], dialect: Dialect, path: Path) -> int:
    """Copy the rows as UTF-8, with one kind of line end, and tabs for whitespace. Count the rows that are left out.

    Other lines become blank, so that errors give the file's own line numbers. DuckDB's `comment` option would cut a row
    at a `#` anywhere in it.
    """
    delimiter, width, skip, left_out, is_query = dialect.delimiter, len(dialect.schema), len(dialect.heading), 0, False
    # The header comes again where files were joined.
    heading, padding = {line for line in dialect.heading if line.strip(f"{delimiter} \t")}, f"{delimiter} \t\x1a"
    # In a table of one column, DuckDB takes a blank line for a NULL.
    blank = "\n" * (width > 1)
    with path.open("w", encoding="utf-8", newline="") as copy:
        for number, line in enumerate(records):
            is_query = (line == QUERY_MARK and ROWS_MARK in heading) or (is_query and line != ROWS_MARK)
            if number < skip or (line in heading and dialect.types is None):
                copy.write(blank)
            elif (is_comment := is_query or lines.is_comment(line)) or not line.strip(padding):
                is_row = width > 1 and len(dialects.split(line.lstrip("#"), delimiter)) == width
                is_kept = is_row and dialect.keeps_empty_rows and not is_comment
                left_out += is_row and not is_kept
                copy.write(f"{line}\n" if is_kept else blank)
            else:
                copy.write(("\t".join(dialects.spaced_fields(line)) if delimiter == WHITESPACE else line) + "\n")
    return left_out


def _scanner(path: Path, delimiter: str, skip: int) -> Scan:
    def scan(types: Sequence[str]) -> str:
        columns = ", ".join(f"c{place}: '{kind}'" for place, kind in enumerate(types))
        return (
            f"read_csv({literal(glob_escaped(path))}, auto_detect = false, header = false, skip = {skip}, "
            f"delim = {literal(delimiter)}, quote = '\"', escape = '\"', comment = '', "
            f"nullstr = ['', 'null', 'NULL'], allow_quoted_nulls = false, "
            f"compression = 'none', hive_partitioning = false, columns = {{{columns}}})"
        )

    return scan


def _select(con: duckdb.DuckDBPyConnection, scan: Scan, dialect: Dialect, *, thorough: bool) -> str:
    """The query that reads the table with its types."""
    columns = [f"c{place}" for place in range(len(dialect.schema))]
    if dialect.types is None:
        types, are_tidy, is_settled = _types(con, scan, dialect, thorough=thorough)
    else:
        types, are_tidy, is_settled = list(dialect.types), [False] * len(columns), False
    read_as, values = [], []
    for column, name, kind, is_tidy in zip(columns, dialect.schema.names, types, are_tidy, strict=True):
        is_native = is_tidy and (kind == "DOUBLE" or is_settled)
        read_as.append(kind if is_native else "VARCHAR")
        if kind == "VARCHAR":
            values.append(_text(column, dialect))
        elif is_native:
            values.append(column)
        elif dialect.types:
            values.append(_declared(column, kind, name))
        else:
            text = column if is_tidy else _tidied(column, dialect)
            values.append(f"CAST({text if is_settled or 'INT' not in kind else _whole(text)} AS {kind})")
    selected = ", ".join(f"{value} AS {column}" for value, column in zip(values, columns, strict=True))
    return f"SELECT {selected} FROM {scan(read_as)}" + ("" if thorough else _only_rows(columns, read_as, dialect))


def _types(
    con: duckdb.DuckDBPyConnection, scan: Scan, dialect: Dialect, *, thorough: bool
) -> tuple[list[str], list[bool], bool]:
    """Each column's type, whether its cells can be cast as they are, and whether every row had a say."""
    width = len(dialect.schema)
    limit = max(_FEWEST_SAMPLED_ROWS, _SAMPLED_CELLS // width)
    query = script("column_types").format(
        columns=", ".join(f"c{place}" for place in range(width)),
        count=width,
        rows=f"FROM {scan(['VARCHAR'] * width)}" + ("" if thorough else f" LIMIT {limit}"),
        tidied=_tidied("cell", dialect),
    )
    if not (columns := con.execute(query).fetchall()):
        raise ValueError(NO_ROWS)
    is_settled = thorough or columns[0][2] < limit
    types = [kind or ("DOUBLE" if is_settled else "BIGINT") for kind, _, _ in columns]
    if not thorough and set(types) == {"VARCHAR"}:
        raise duckdb.InvalidInputException("no column is numeric, as when the header is repeated among the rows")
    return types, [is_tidy for _, is_tidy, _ in columns], is_settled


def _only_rows(columns: Sequence[str], read_as: Sequence[str], dialect: Dialect) -> str:
    """A WHERE that stops the read at a comment or an empty row that has the width of a row."""
    signs = ["contains(c0, '#') AND ltrim(c0) ^@ '#'"] if read_as[0] == "VARCHAR" else []
    if not dialect.keeps_empty_rows:
        numbers = [f"{column} ISNULL" for column, kind in zip(columns, read_as, strict=True) if kind != "VARCHAR"]
        texts = [f"ifnull(trim({c}), '') = ''" for c, kind in zip(columns, read_as, strict=True) if kind == "VARCHAR"]
        signs.append(" AND ".join(numbers + texts))
    return f" WHERE CASE WHEN {' OR '.join(signs)} THEN error('not a row') ELSE true END" if signs else ""


def _text(column: str, dialect: Dialect) -> str:
    if dialect.delimiter == WHITESPACE or len(dialect.schema) == 1:
        # Here a NULL can only be written as "".
        return f"nullif({column}, '')"
    return (
        f"CASE WHEN lower(trim({column})) NOT IN ('', 'null') THEN trim({column}) END" if dialect.is_padded else column
    )


def _tidied(cell: str, dialect: Dialect) -> str:
    """A cell as a cast wants it: no padding, NULL for any spelling of it, a plain minus and decimal point."""
    bare = f"trim({cell}, ' \u00a0')"
    number = f"replace({bare}, '−', '-')"
    if dialect.has_tuples:
        number = f"translate({number}, '()', '[]')"
    if dialect.decimal_comma:
        number = f"replace({number}, ',', '.')"
    return f"CASE WHEN lower({bare}) NOT IN ({', '.join(map(literal, NULLS))}) THEN {number} END"


def _whole(text: str) -> str:
    """A cast to an integer would round 15.6, and drop the zeros of the code 007."""
    signs = [f"contains({text}, '{mark}')" for mark in ".eE_"] + [f"({text} ^@ '0' AND {text} <> '0')"]
    return f"CASE WHEN {' OR '.join(signs)} THEN error('not a whole number') ELSE {text} END"


def _declared(column: str, kind: str, name: str) -> str:
    """A cell of a column whose type the file declares. Arrays of several dimensions are flattened."""
    text = f"nullif({column}, '')"
    if kind.endswith("[]"):
        text = f"'[' || translate({text}, '[]', '') || ']'"
    elif kind.endswith(("INT", "INTEGER")):
        # A cast would round it.
        complaint = (
            f"{literal(f'column {name!r} is declared as {kind}, but holds ')} || {column} || '. Mend that value'"
        )
        text = (
            f"CASE WHEN contains({column}, '.') AND {column}::DOUBLE % 1 <> 0 THEN error({complaint}) ELSE {text} END"
        )
    return f"CAST({text} AS {kind})"


def _cause(error: duckdb.Error) -> str:
    """DuckDB's complaint, without its advice on options of its own."""
    pattern = r"Error on Line: (\d+)\nOriginal Line: (.*?)\nExpected Number of Columns: (\d+) Found: (\d+)"
    if match := re.search(pattern, str(error), re.S):
        number, line, expected, count = match.groups()
        relation = "more" if int(count) > int(expected) else "fewer"
        return (
            f"line {int(number):,} has {relation} fields than the table's {expected}: {line.strip()[:80]!r}. "
            "Mend that line, or if the file was cut short, fetch it again"
        )
    if match := re.search(r"Could not convert string (.{,200}?) to (\w+)", str(error)):
        return f"a column that is declared as {match[2]} holds {match[1]}. Mend that value"
    return one_line(error).partition(" Possible ")[0].removeprefix("Invalid Input Error: ")[:300]
