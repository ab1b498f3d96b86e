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
_LAYOUT = [
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="ROLE=EXPR",
        help="Name id, ra, dec, z_spec or a known band.",
    ),
    click.option(
        "--band",
        "bands",
        multiple=True,
        metavar="NAME=EXPR",
        help="A corrected AB band; repeat, blue to red.",
    ),
    click.option("--ebv", metavar="EXPR|sfd", help="E(B-V) for each row, or sfd to look it up by position."),
    click.option(
        "--dereddened", is_flag=True, help="The magnitudes are the survey's, with extinction removed already."
    ),
    click.option("--wise", metavar="vega|ab", help="The system of W1 and W2."),
    click.option("--filters", metavar="NAME", help="The filter set: sdss, ps1, lsst, or a name of your own."),
    click.option("--names", metavar="A,B,C", help="The column names, for a file with no header."),
    click.option("--encoding", default="utf-8", metavar="NAME", help="Of a text file: utf-8, utf-16 or latin-1."),
]


def layout(command: Any) -> Any:
    for option in reversed(_LAYOUT):
        command = option(command)
    return command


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
