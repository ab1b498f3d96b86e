"""Where a text table's rows start, what separates their fields and what its columns are called.

Catalogs put titles, comments and units around their header, and often the header itself behind a `#`.
DuckDB's own guess is not used: it drops leading rows of a ragged file without a word.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

import pyarrow as pa

from photozdb.formats import metadata
from photozdb.formats.lines import QUOTED, is_comment

NULLS = ("", "null", "nan", "na", "n/a", "#n/a", "none", "-", "--", "---", "...", "\\n")
WHITESPACE = " "
# SkyServer follows its rows with a second table, which holds the query.
ROWS_MARK, QUERY_MARK = "#Table1", "#Table2"
NO_ROWS = "it holds no rows. Save the table again"
_SAMPLED_LINES, _SAMPLED_CHARACTERS = 200, 500_000
_MOST_COLUMNS = 10_000
_NUMBER = re.compile(r"[-+−]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf|infinity)", re.I)
_UNIT = re.compile(
    r"\[\D.*\]|\(\D.*\)|(ab|vega)? ?mag(nitudes?)?( ?\(?(ab|vega)\)?)?|deg(rees?)?|rad(ians?)?|arc(sec|min)|mas(/yr)?"
    r"|hour(s|angle)?|h:m:s|d:m:s|(micro|[muµn])?jy|nanomagg(y|ies)|nmgy|km/s|pix(els?)?",
    re.I,
)
_SPACED_FIELD = re.compile(r'"(?:[^"]|"")*"(?!\S)|\S+')
Row = list[str]


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    # The columns' names and notes.
    schema: pa.Schema
    # The lines above the first row.
    heading: Sequence[str]
    # DuckDB's names of the columns' types, if the file declares them.
    types: Sequence[str] | None = None
    decimal_comma: bool = False
    is_padded: bool = False
    # Whether arrays are written (1, 2), as TOPCAT writes them.
    has_tuples: bool = False
    # Whether a line of bare delimiters is a row of NULLs. If not, it is a spreadsheet's empty row.
    keeps_empty_rows: bool = True
    sample: Sequence[Row] = field(default=(), repr=False)


def spaced_fields(line: str) -> list[str]:
    """With their quotes."""
    return _SPACED_FIELD.findall(line) if '"' in line else line.split()


def split(line: str, delimiter: str) -> Row:
    if delimiter == WHITESPACE:
        cells = spaced_fields(line)
    else:
        mark = re.escape(delimiter)
        cells = re.findall(rf'{mark}( *"(?:[^"]|"")*+" *|[^{mark}]*)', delimiter + line)
    stripped = (cell.strip() for cell in cells)
    return [
        cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell for cell in stripped
    ]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _numbers(cells: Iterable[str]) -> int:
    return sum(map(is_number, cells))


def _words(cells: Iterable[str]) -> int:
    return sum(cell.lower() not in NULLS and not is_number(cell) for cell in cells)


def sniff(records: Iterable[str], names: Sequence[str] | None) -> Dialect:
    """From a file's first lines. `names` replace its header, or stand in for one."""
    head, lines, size = [], dict[int, str](), 0
    for number, line in enumerate(takewhile(QUERY_MARK.__ne__, records)):
        head.append(line)
        if line.strip() and not is_comment(line):
            lines[number], size = line, size + len(line)
        if len(lines) == _SAMPLED_LINES or (size > _SAMPLED_CHARACTERS and len(lines) > 2):
            break
    if not lines:
        raise ValueError(NO_ROWS)
    if "\0" in lines[min(lines)]:
        raise ValueError("it is not a table in a format that photozdb reads. If it is UTF-16, add --encoding utf-16")
    comments = {number: line.strip(" ").lstrip("#") for number, line in enumerate(head[: min(lines)]) if line.strip()}
    delimiter, width = _delimiter(list(lines.values()), list(comments.values())[-_SAMPLED_LINES:])
    rows, width = _without_trailing_delimiters(
        {number: split(line, delimiter) for number, line in lines.items()}, width
    )

    commented = _numbered(head, comments, width) or _commented(comments, delimiter, width)
    header = _header_line(rows, width, may_be_absent=bool(names or commented))
    header, schema = (commented or (-1, None)) if header is None else (header, _untyped(rows[header]))
    if names is not None and len(names) != width:
        raise ValueError(f"its rows have {width} fields, but --names gives {len(names)}")
    if schema is None and names is None:
        raise ValueError(f"its rows have {width} fields, and no line names that many. Name them with --names a,b,c")

    start, units = _below_units(head, header + 1, rows, delimiter) if schema is not None else (0, [])
    fields = list(schema or _untyped(names or []))
    for place, unit in enumerate(units[:width]):
        fields[place] = metadata.noted(fields[place], unit=unit.strip('[]()" -'))
    sample = [row for number, row in rows.items() if number >= start and len(row) == width and any(row)]
    unquoted = [QUOTED.sub("", line) for number, line in lines.items() if number >= start and any(rows[number])]
    return Dialect(
        delimiter,
        pa.schema(column.with_name(names[place]) if names else column for place, column in enumerate(fields)),
        head[:start],
        decimal_comma=_has_decimal_commas(sample, delimiter),
        is_padded=bool(unquoted) and all(f"{delimiter} " in line or f" {delimiter}" in line for line in unquoted),
        has_tuples=any(cell.startswith("(") and "," in cell for row in sample for cell in row),
        keeps_empty_rows=not _has_identifier(sample),
        sample=sample,
    )


def _untyped(names: Sequence[str]) -> pa.Schema:
    return pa.schema([(name, pa.null()) for name in names])


def _delimiter(lines: Sequence[str], comments: Sequence[str]) -> tuple[str, int]:
    """The one that gives most lines one width, and that width."""

    def merit(delimiter: str) -> tuple[tuple[bool, bool, float, float], str, int]:
        rows, votes = [split(line, delimiter) for line in lines], Counter[int]()
        for row in rows:
            votes[len(row)] += 1 + _numbers(row[:_SAMPLED_LINES])
        width = max(votes, key=lambda width: (votes[width], width))
        cells = [cell for row in rows if len(row) == width for cell in row[:_SAMPLED_LINES]]
        is_named = any(len(split(comment, delimiter)) == width for comment in comments)
        agreeing = sum(len(row) == width for row in rows) + is_named / 2
        return (width > 1, _numbers(cells) > 0, agreeing, _numbers(cells) / len(cells)), delimiter, width

    _, delimiter, width = max(map(merit, f",\t;|{WHITESPACE}"), key=lambda result: result[0])
    if width > _MOST_COLUMNS:
        raise ValueError(f"its rows have {width:,} fields, and the limit is {_MOST_COLUMNS:,}. Save fewer columns")
    return delimiter, width


def _without_trailing_delimiters(rows: dict[int, Row], width: int) -> tuple[dict[int, Row], int]:
    """A delimiter may end the header and not the rows, or the rows and not the header."""
    first, *rest = rows.values()
    if len(first) == width - 1 > 1 and not _numbers(first) and not any(row[-1] for row in rest):
        width -= 1
    return {number: row if any(row[width:]) else row[:width] for number, row in rows.items()}, width


def _numeric_places(rows: Sequence[Row], width: int) -> list[int]:
    """The columns that hold numbers or nothing, in which a word is a name or a unit."""
    full = [row for row in rows if len(row) == width and not _is_rule(row)]
    columns = [[row[place] for row in full] for place in range(width)]
    return [place for place, cells in enumerate(columns) if _words(cells) <= _numbers(cells)]


def _header_line(rows: dict[int, Row], width: int, *, may_be_absent: bool) -> int | None:
    """The first line that is no title, unless it is a row. So no row can be taken for the header, or lie above it."""
    full = {number: row for number, row in rows.items() if len(row) == width and any(row)}
    used = max((max(place for place, cell in enumerate(row) if cell) + 1 for row in full.values()), default=0)
    # A spreadsheet pads a title to the table's width.
    first = next((number for number, row in full.items() if row[used - 1] or 2 * sum(map(bool, row)) > used), None)
    if first is None:
        return None
    below = [row for number, row in full.items() if number > first]
    cells = [full[first][place] for place in _numeric_places(below, width) if place < used]
    if may_be_absent and not _could_be_names([cell for cell in full[first] if cell]):
        return None
    if cells:
        return first if _words(cells) > _numbers(cells) and 2 * _words(cells) >= len(cells) else None
    # Where every column is text, only its place tells a header from a row.
    return first if first == min(rows) and not may_be_absent else None


def _could_be_names(row: Row) -> bool:
    return 2 * _words(set(row)) > len(row) and not _is_rule(row)


def _commented(comments: dict[int, str], delimiter: str, width: int) -> tuple[int, pa.Schema] | None:
    """The last comment above the rows that could name their fields, and its place."""
    candidates = {
        number: [name.rstrip(",") for name in row]
        for number, comment in comments.items()
        for row in (split(comment.strip(" "), mark) for mark in (",", WHITESPACE, delimiter))
        if len(row) == width and not _numbers(row) and _could_be_names(row)
        if 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in row) <= width
    }
    if not candidates:
        return None
    last = max(candidates)
    # EAZY follows its header with another, in which only the filters' names differ.
    previous = candidates.get(last - 1, candidates[last])
    return last, _untyped(previous if previous[0] == candidates[last][0] else candidates[last])


def _numbered(head: Sequence[str], comments: dict[int, str], width: int) -> tuple[int, pa.Schema] | None:
    """SExtractor's header, which has a comment for each column or vector of columns."""
    numbered = [number for number, comment in comments.items() if re.match(r"\s*\d{1,5}\s+[A-Za-z_]", comment)]
    places = [int(comments[number].split()[0]) for number in numbered]
    if len(places) < 2 or numbered[-1] != max(comments) or places[0] != 1 or places[-1] > width:
        return None
    from astropy.io import ascii

    from photozdb.formats import tables

    table = ascii.read([*(head[number] for number in numbered), "0 " * width], format="sextractor", guess=False)
    return numbered[-1], tables.from_astropy(table).schema


def _is_rule(row: Row) -> bool:
    is_drawn = all(re.fullmatch("[-=+:]*", cell) for cell in row) and 2 * sum(map(bool, row)) >= len(row)
    return is_drawn and any(len(cell) > 2 for cell in row)


def _below_units(head: Sequence[str], start: int, rows: dict[int, Row], delimiter: str) -> tuple[int, Row]:
    """Where the rows start, and the units above them: a line that names some, or one that dashes underline."""
    first, second = (split(line, delimiter) for line in [*head[start : start + 2], "", ""][:2])
    if _is_rule(first):
        return start + 1, []
    if _numbers(first) or start >= len(head) or is_comment(head[start]):
        return start, []
    if _is_rule(second) and len(second) == len(first):
        return start + 2, first
    # A unit is no value of a column that holds numbers.
    below = [row for number, row in rows.items() if number > start and len(row) == len(first)]
    measured = [place for place in _numeric_places(below, len(first)) if _numbers(row[place] for row in below)]
    return (start + 1, first) if any(_UNIT.fullmatch(first[place]) for place in measured) else (start, [])


def _has_decimal_commas(sample: Sequence[Row], delimiter: str) -> bool:
    numbers = [cell for row in sample for cell in row if is_number(cell)]
    # 1,234 may be a thousand and more, unless the commas have driven the delimiter to a semicolon.
    is_decimal = (
        "," in cell and (delimiter == ";" or not re.fullmatch(r"-?[1-9]\d{,2},\d{3}", cell)) for cell in numbers
    )
    return any(is_decimal) and not any("." in cell for cell in numbers)


def _has_identifier(sample: Sequence[Row]) -> bool:
    """Whether each row has a name or a whole number beside its measurements, as an empty one then would too."""
    columns = list(zip(*sample, strict=True))
    return any(map(_numbers, columns)) and any(
        _words(cells) == len(cells) or all(map(str.isdigit, cells)) for cells in columns
    )
