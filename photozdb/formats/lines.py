"""A text file's lines, within limits that keep time and memory in step with its rows."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

MOST_CHARACTERS = 2_000_000
# Blank lines and comments, beyond three for each other line.
MOST_SKIPPED = 100_000
_GLANCE_BYTES = 32_768
# A spreadsheet's #N/A and #VALUE! are cells.
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?](?:[,;|\t]|$))")
# A quoted field. Its group is empty if the line ends within it. The quote comes first, which makes searching quick.
QUOTED = re.compile(r'"(?:(?<![^,;|\t]")|(?<=[,;|\t] "))(?:[^"]++|"")*+("?)')
QUOTED_AMONG_SPACES = re.compile(r'"(?<!\S")(?:[^"]++|"")*+("?)')


def is_comment(line: str) -> bool:
    return "#" in line and _COMMENT.match(line) is not None


def bounded(file: IO[str]) -> Iterator[str]:
    allowed, number = MOST_SKIPPED, 0
    while line := file.readline(MOST_CHARACTERS + 1):
        number += 1
        if len(line) > MOST_CHARACTERS:
            raise ValueError(
                f"line {number:,} is longer than the limit of {MOST_CHARACTERS:,} characters. "
                "Save the table with a row on each line, or as Parquet"
            )
        allowed += -1 if line.lstrip()[:1] in ("", "#") else 3
        if allowed < 0:
            raise ValueError(
                f"by line {number:,} it is over the limit of {MOST_SKIPPED:,} blank lines and comments. Remove them"
            )
        yield line


def seems_within_limits(path: Path) -> bool:
    """From a glance at each megabyte. DuckDB drops a very long line without a word, and crawls through blank ones."""
    with path.open("rb") as file:
        for start in range(0, path.stat().st_size - _GLANCE_BYTES, MOST_CHARACTERS // 2):
            file.seek(start)
            glance = file.read(_GLANCE_BYTES)
            if not 0 < max(glance.count(b"\n"), glance.count(b"\r")) < len(glance) // 4:
                return False
    return True


def records(file: IO[str], quoted: re.Pattern[str] = QUOTED) -> Iterator[str]:
    """The lines without their ends. Those that a quoted field runs over are joined."""
    lines = bounded(file)
    for line in lines:
        if '"' in line and not is_comment(line) and "" in quoted.findall(line):
            parts, length = [line], len(line)
            for more in lines:
                parts.append(more)
                length += len(more)
                if "" not in quoted.findall(f'"{more}') or length > MOST_CHARACTERS:
                    break
            if "" in quoted.findall(f'"{parts[-1]}') or len(parts) == 1:
                raise ValueError(f"a quote is never closed in the line {line.strip()[:80]!r}. Close it or remove it")
            line = "".join(parts)
        yield line.rstrip("\r\n")
