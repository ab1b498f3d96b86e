"""Options that several commands take, and the database that they open."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click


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

    Where there is no database yet and `--db` names none, there is still the built-in model. `bulk` holds
    DuckDB's memory down, for commands that write every row of a catalog.
    """
    from photozdb.database import connection

    file = Path(path or connection.default_path()).expanduser()
    is_new = str(file) != connection.MEMORY and not file.exists()
    if is_new and not create:
        con = connection.open_database(file if path else connection.MEMORY, read_only=True)
    else:
        con = connection.open_database(file, read_only=not (write or create))
    try:
        with con:
            # DuckDB's own bar would go to stdout.
            con.execute("SET enable_progress_bar = false" + f"; SET memory_limit = '{connection.BULK_MEMORY}'" * bulk)
            yield con
    except BaseException:
        if is_new and create:
            for made in (file.with_name(f"{file.name}.wal"), file):
                made.unlink(missing_ok=True)
        raise
