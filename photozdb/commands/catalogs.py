"""Commands that make and list catalogs."""

from typing import Any

import click

import photozdb
from photozdb.commands import common, printing
from photozdb.commands.layout import layout_options


@click.command()
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option("--query", metavar="SQL", help="Make the catalog from a query's rows.")
@click.option("--name", help="The catalog's name. Default: the file's.")
@click.option("--link", is_flag=True, help="Make a view of Parquet files or a table, with no copy.")
@click.option("--replace", is_flag=True, help="Replace a catalog of this name.")
@click.option("--append", is_flag=True, help="Add the rows to a catalog of this name.")
@click.option("--force", is_flag=True, help="Append even rows that the catalog has already.")
@layout_options
@common.db
def load(sources: tuple[str, ...], db: str | None, **options: Any) -> None:
    """Make a catalog from files, a URL, a lake or a query."""
    with common.database(db, create=True, bulk=options["query"] is None) as con:
        photozdb.load(con, list(sources), **options)


@click.group(invoke_without_command=True)
@common.table_format
@common.db
@click.pass_context
def catalogs(ctx: click.Context, db: str | None, style: str) -> None:
    """List the catalogs, or drop or refresh one."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_catalogs, db=db, style=style)


@catalogs.command("list")
@common.table_format
@common.db
def list_catalogs(db: str | None, style: str) -> None:
    """List the catalogs."""
    with common.database(db) as con:
        printing.frame(photozdb.catalogs(con), style)


@catalogs.command()
@click.argument("name")
@common.db
def drop(name: str, db: str | None) -> None:
    """Drop a catalog's view and table. What a link points to is kept."""
    with common.database(db, write=True) as con:
        photozdb.catalogs(con, "drop", name)


@catalogs.command()
@click.argument("name")
@common.db
def refresh(name: str, db: str | None) -> None:
    """Give a catalog that 0.1.0 loaded today's column names."""
    with common.database(db, write=True) as con:
        photozdb.catalogs(con, "refresh", name)


COMMANDS = (load, catalogs)
