"""Tables on stdout: aligned for people, or CSV or JSON for programs."""

import json
import math
import os
import sys
from decimal import Decimal
from typing import Any

from photozdb.console import notice, printable

_MOST_ROWS, _MOST_ITEMS = 1_000, 8


def frame(table: Any, style: str) -> None:
    """Print a pandas table, such as one of scores. The aligned style rounds its numbers."""
    import pyarrow as pa

    if not (table.empty and style == "table"):
        stream(pa.Table.from_pandas(table, preserve_index=False).to_reader(), style, rounded=True)


def stream(reader: Any, style: str, *, rounded: bool = False) -> None:
    """Print Arrow batches. It is no failure if the program that reads them, such as `head`, stops early."""
    try:
        if style == "csv":
            from photozdb.formats.writers import write_csv

            sys.stdout.flush()
            write_csv(reader, sys.stdout.buffer)
        elif style == "json":
            _json(reader)
        else:
            _aligned(reader, rounded)
        sys.stdout.flush()
    except BrokenPipeError:
        # Or Python's own flush would fail again, at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _rows(batch: Any) -> Any:
    return zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _plain(value: Any) -> Any:
    """As JSON can hold it. JSON has no NaN."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _json(reader: Any) -> None:
    from photozdb.formats.metadata import distinct_names

    names, opening = distinct_names(reader.schema.names), "["
    for batch in filter(len, reader):
        objects = (json.dumps(dict(zip(names, map(_plain, row), strict=True)), default=str) for row in _rows(batch))
        sys.stdout.write(opening + ",\n ".join(objects))
        opening = ",\n "
    sys.stdout.write("[]\n" if opening == "[" else "]\n")


def _cell(value: Any, rounded: bool) -> str:
    if isinstance(value, float):
        if rounded:
            return f"{value:.2e}" if 0 < abs(value) < 0.001 else f"{value:.4f}"
        return f"{value:.7g}" if abs(value) < 100 else f"{value:.10g}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_cell(item, rounded)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        more = [f"... {len(value)} in all"] if len(value) > _MOST_ITEMS else []
        return "[" + ", ".join([_cell(item, rounded) for item in value[:_MOST_ITEMS]] + more) + "]"
    return "NULL" if value is None else printable(str(value))


def _aligned(reader: Any, rounded: bool) -> None:
    rows: list[tuple[Any, ...]] = []
    for batch in reader:
        rows += _rows(batch.slice(0, _MOST_ROWS + 1))
        if len(rows) > _MOST_ROWS:
            break
    lines = [[_cell(value, rounded) for value in row] for row in [reader.schema.names, *rows[:_MOST_ROWS]]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    is_number = [any(isinstance(row[place], int | float | Decimal) for row in rows) for place in range(len(widths))]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        cells = zip(line, widths, is_number, strict=True)
        print("  ".join(text.rjust(width) if right else text.ljust(width) for text, width, right in cells).rstrip())
    if len(rows) > _MOST_ROWS:
        notice(f"These are the first {_MOST_ROWS:,} rows. For all of them, use --format csv or -o FILE.")
