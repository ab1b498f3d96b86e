"""Options that several commands take, and the database that they open."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import click

from photozdb import files


def _own_or_groups(ctx: click.Context, option: click.Parameter, path: str | None) -> str | None:
    """`models --db FILE use NAME` means what `models use NAME --db FILE` does."""
    return path or (ctx.parent.params.get("db") if ctx.parent else None)


db = click.option(
    "--db",
    metavar="FILE",
    callback=_own_or_groups,
    help="The database. Default: $PHOTOZDB_DB, else photoz.duckdb.",
)
table_format = click.option(
    "--format",
    "style",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    help="How to print the table.",
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace an output that exists.")
seed = click.option("--seed", default=0, show_default=True, help="The seed of every random choice.")


@contextmanager
def database(path: str | None, *, write: bool = False, create: bool = False, bulk: bool = False) -> Iterator[Any]:
    """Open the database. Only with `create`, and only if the command succeeds, is a new file left behind.

    Where there is no database yet and `--db` names none, there are still the built-in models. `bulk` holds
    DuckDB's memory down, for commands that write every row of a catalog.
    """
    from photozdb.database import connection

    file = Path(path or connection.default_path()).expanduser()
    opened: AbstractContextManager[Any]
    if str(file) == connection.MEMORY or file.exists():
        opened = connection.open_database(file, read_only=not (write or create))
    elif create:
        opened = connection.new_database(file)
    else:
        opened = connection.open_database(file if path else connection.MEMORY, read_only=True)
    with opened as con:
        # DuckDB's own bar would go to stdout.
        con.execute("SET enable_progress_bar = false" + f"; SET memory_limit = '{connection.BULK_MEMORY}'" * bulk)
        # A writer holds the file's lock, so the folder that DuckDB spills to is its alone.
        spill = {Path(f"{file.absolute()}.tmp")} if write or create else set()
        files.DISPOSABLE.update(spill)
        try:
            yield con
        finally:
            files.DISPOSABLE.difference_update(spill)
