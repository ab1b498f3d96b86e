"""Where a text table starts, what separates its fields and what its columns are called.

Catalogs put titles, comments and units around their header, and often the header itself behind a `#`.
DuckDB's own guess is not used: it drops leading rows of a ragged file without a word.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

NULLS = ("", "null", "nan", "na", "n/a", "#n/a", "none", "-", "--", "---", "...", "\\n")
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_LINES_READ = 200
WHITESPACE = " "
# SkyServer follows its rows with a second table, which holds the query.
END = "#Table2\n"
NO_ROWS = "it holds no rows. Save the table again"


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    skip: int
    names: Sequence[str]
    decimal_comma: bool


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == WHITESPACE:
        line = " ".join(line.split())
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _numbers(cells: Iterable[str]) -> int:
    return sum(_NUMBER.fullmatch(cell) is not None for cell in cells)


def _width(rows: Iterable[list[str]]) -> int:
    """The commonest number of fields, counting rows that hold more numbers for more."""
    votes: Counter[int] = Counter()
    for row in rows:
        votes[len(row)] += 1 + _numbers(row)
    return max(votes, key=lambda width: (votes[width], width))


def _delimiter(lines: Sequence[str]) -> str:
    def merit(delimiter: str) -> tuple[int, int]:
        rows = [_split(line, delimiter) for line in lines]
        width = _width(rows)
        return (sum(_numbers(row) for row in rows if len(row) == width), width) if width > 1 else (0, 0)

    best = max(",\t;|", key=merit)
    return best if merit(best)[0] or (merit(best)[1] and not merit(WHITESPACE)[0]) else WHITESPACE


def find(file: Iterable[str], names: Sequence[str] | None) -> Dialect:
    """From a file's lines. `names` replace its header, or stand in for one."""
    comments, lines = {}, {}
    for number, line in enumerate(file):
        if line == END:
            break
        if line.lstrip().startswith("#"):
            comments[number] = line.lstrip().lstrip("#").strip("\r\n")
        elif line.strip(",;|\t \r\n"):
            lines[number] = line.strip("\r\n")
        if len(lines) == _LINES_READ:
            break
    if not lines:
        raise ValueError(NO_ROWS)
    delimiter = _delimiter(list(lines.values()))
    rows = {number: _split(line, delimiter) for number, line in lines.items()}
    width = _width(rows.values())
    if width < 2:
        raise ValueError("it is cut short, or is not a table in a format that photozdb reads")

    full = {number: row for number, row in rows.items() if len(row) == width}
    usual = max(1, median(map(_numbers, full.values())) / 2)
    first_data = next((number for number, row in full.items() if _numbers(row) >= usual), min(full) + 1)
    above = {number: row for number, row in full.items() if number < first_data and 2 * _numbers(row) < width}
    if above:
        # A title that a spreadsheet has padded to the full width has fewer names than the header has.
        line_number = max(above, key=lambda number: sum(any(map(str.isalpha, cell)) for cell in above[number]))
        header, skip = above[line_number], line_number + 1
        # Rows of units or dashes, as VizieR writes them.
        while skip in above and not _numbers(above[skip]):
            skip += 1
    else:
        skip = min(rows)
        hidden = [_split(line, delimiter) for number, line in comments.items() if number < skip]
        header = next((row for row in reversed(hidden) if len(row) == width and not _numbers(row)), [])
    while skip in comments:
        skip += 1

    if names is not None and len(names) != width:
        raise ValueError(f"its rows have {width} fields, but --names gives {len(names)}")
    if not (names or header):
        raise ValueError(f"its rows have {width} fields, and no line names that many. Name them with --names a,b,c")
    numeric = [cell for row in full.values() for cell in row if _NUMBER.fullmatch(cell)]
    decimal_comma = any("," in cell for cell in numeric) and not any("." in cell for cell in numeric)
    return Dialect(delimiter, skip, names or header, decimal_comma)
