"""The command that runs the archive service."""

from typing import Any

import click

import photozdb
from photozdb.commands import common


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=8000, show_default=True)
@common.db
def serve(db: str | None, **options: Any) -> None:
    """Serve the catalogs over TAP and ADQL, with a query page."""
    with common.database(db) as con:
        photozdb.serve(con, **options)


COMMANDS = (serve,)
