"""A progress bar for one long statement. DuckDB's own would print to stdout."""

import threading
from collections.abc import Callable

from photozdb.console import progress, shows_bars
from photozdb.database.schema import Connection, value

_SETTINGS = {"enable_progress_bar_print": False, "enable_progress_bar": True}


def execute(con: Connection, statement: str, description: str, share: Callable[[], float | None] = lambda: None) -> int:
    """Run a statement, and give the number of rows it wrote. `share` says how far it is, if DuckDB cannot."""
    if not shows_bars():
        return int(value(con, statement))
    usual = {name: value(con, "SELECT current_setting(?)", [name]) for name in _SETTINGS}
    _set(con, _SETTINGS)
    finished = threading.Event()
    with progress(description, 1) as advance:

        def follow() -> None:
            shown = 0.0
            while not finished.wait(0.1):
                now = max(shown, share() or con.query_progress() / 100)
                advance(now - shown)
                shown = now

        follower = threading.Thread(target=follow)
        follower.start()
        try:
            count = int(value(con, statement))
        finally:
            finished.set()
            follower.join()
    _set(con, usual)
    return count


def _set(con: Connection, settings: dict[str, bool]) -> None:
    con.execute("".join(f"SET {name} = {setting};" for name, setting in settings.items()))
