"""Ctrl-C ends a command quietly, whatever the library at work makes of it."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click


@contextmanager
def interruptible() -> Iterator[None]:
    """DuckDB turns the interrupt into errors of its own. A callback from the compiler, or a finalizer, swallows it."""
    pressed, repeats = threading.Event(), list[threading.Timer]()

    def on_signal(*_: Any) -> None:
        pressed.set()
        raise KeyboardInterrupt

    def on_swallowed(lost: Any) -> None:
        if lost.exc_type is not KeyboardInterrupt:
            return usual_hook(lost)
        # Raised from here, it would be swallowed again.
        repeats.append(threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]))
        return repeats[-1].start()

    usual_handler, usual_hook = signal.getsignal(signal.SIGINT), sys.unraisablehook
    # A job that the shell started in the background ignores Ctrl-C.
    if usual_handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, on_signal)
    sys.unraisablehook = on_swallowed
    try:
        yield
    except Exception as error:
        if pressed.is_set():
            raise click.Abort from error
        raise
    finally:
        for repeat in repeats:
            repeat.cancel()
        sys.unraisablehook = usual_hook
        signal.signal(signal.SIGINT, usual_handler)
