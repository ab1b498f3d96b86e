"""Notices and progress bars. Both go to stderr, and both obey the `photozdb` logger's level."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[float], None]


def tell(line: str) -> None:
    """To stderr. Work goes on if whatever read that has gone."""
    try:
        print(line, file=sys.stderr, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


class _Stderr(logging.Handler):
    # Not StreamHandler, which keeps the stream it first saw: notebooks and progress bars replace it.
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


_log = logging.getLogger("photozdb")
_log.addHandler(_Stderr())
_log.propagate = False
if _log.level == logging.NOTSET:
    _log.setLevel(logging.INFO)


def printable(text: str) -> str:
    """With control characters spelt out, so that a file's text cannot drive the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def notice(message: str) -> None:
    _log.info("\n".join(map(printable, message.split("\n"))))


def shows_bars() -> bool:
    return sys.stderr.isatty() and _log.isEnabledFor(logging.INFO)


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Advance]:
    """Show a bar on a terminal, and yield the function that advances it. With no total, it pulses."""
    if not shows_bars():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda amount: bar.advance(task, amount)
