"""The command that runs the archive service."""

import signal
from typing import Any

import click

import photozdb
from photozdb.commands import common


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, show_default=True, help="0 takes any free port.")
@click.option("--catalog", "catalogs", multiple=True, metavar="NAME", help="Publish only this one; repeat for more.")
@click.option("--limit", "limits", multiple=True, metavar="NAME=N", help="Change a limit, such as seconds=120.")
@common.db
def serve(db: str | None, limits: tuple[str, ...], **options: Any) -> None:
    """Serve the catalogs over TAP and ADQL, with a query page."""
    from photozdb.database.connection import default_path

    # uvicorn raises the signal again once it has shut down, and SIGTERM's default would leave the jobs' files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with common.database(db or default_path()) as con:
        photozdb.serve(con, limits=dict(limit.partition("=")[::2] for limit in limits), **options)


COMMANDS = (serve,)
