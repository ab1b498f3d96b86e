"""Ctrl-C ends a command quietly and soon, whatever the library at work makes of it.

Python raises KeyboardInterrupt between any two steps of the main thread. A library may swallow it, turn it into an
error of its own, sit in a long call that does not look for it, or be left holding a lock that its other threads wait
for. So the command gets a few seconds to unwind, and then a watchdog ends the process. That loses nothing, since every
write is a transaction or a rename.
"""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from photozdb import files

GRACE_SECONDS = 3
_SHOW_CURSOR = b"\x1b[?25h"


@contextmanager
def interruptible() -> Iterator[None]:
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
    usual_threads = set(threading.enumerate())
    with _watchdog():
        try:
            # A job that the shell started in the background ignores Ctrl-C.
            if usual_handler is signal.default_int_handler:
                signal.signal(signal.SIGINT, on_signal)
            sys.unraisablehook = on_swallowed
            yield
        except Exception as error:
            if pressed.is_set():
                raise click.Abort from error
            raise
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            for repeat in repeats:
                repeat.cancel()
            # Python would wait for these as it exits, when no watchdog is left.
            for thread in set(threading.enumerate()) - usual_threads if pressed.is_set() else ():
                if not thread.daemon:
                    thread.join()
            sys.unraisablehook = usual_hook
            signal.signal(signal.SIGINT, usual_handler)


@contextmanager
def _watchdog() -> Iterator[None]:
    """It hears of a signal through a socket, since a handler runs only once the main thread is back in Python."""
    (receiver, sender), finished = socket.socketpair(), threading.Event()

    def watch() -> None:
        with receiver:
            while numbers := receiver.recv(64):
                if signal.SIGINT in numbers and not finished.wait(GRACE_SECONDS):
                    _abort()

    sender.setblocking(False)
    threading.Thread(target=watch, daemon=True).start()
    usual = signal.set_wakeup_fd(sender.fileno())
    try:
        yield
    finally:
        finished.set()
        signal.set_wakeup_fd(usual)
        sender.close()


def _abort() -> None:
    # Not through sys.stderr, whose lock a stuck thread may hold. A progress bar hides the cursor.
    with suppress(OSError):
        os.write(2, _SHOW_CURSOR * os.isatty(2) + b"\nAborted!\n")
    for path in files.DISPOSABLE.copy():
        with suppress(OSError):
            files.remove(path)
    os._exit(1)
