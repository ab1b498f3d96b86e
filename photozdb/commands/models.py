"""Commands that manage models."""

from typing import Any

import click

import photozdb
from photozdb.commands import common, printing


@click.group(invoke_without_command=True)
@common.table_format
@common.db
@click.pass_context
def models(ctx: click.Context, db: str | None, style: str) -> None:
    """List, show, use, export, import and drop models."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_models, db=db, style=style)


@models.command("list")
@common.table_format
@common.db
def list_models(db: str | None, style: str) -> None:
    """List every version of every model."""
    with common.database(db) as con:
        printing.frame(photozdb.models(con), style)


@models.command()
@click.argument("name", required=False)
@common.table_format
@common.db
def show(name: str | None, db: str | None, style: str) -> None:
    """Show a model's bands, settings, training rows and scores."""
    with common.database(db) as con:
        printing.frame(photozdb.models(con, "show", name), style)


@models.command()
@click.argument("name")
@common.db
def use(name: str, db: str | None) -> None:
    """Make NAME, or NAME@VERSION, the default. With built-in, the bands choose the model."""
    with common.database(db, create=True) as con:
        photozdb.models(con, "use", name)


@models.command()
@click.argument("name")
@click.argument("file", required=False)
@click.option("-o", "--output", metavar="FILE", help="The same as FILE. Default: NAME.safetensors.")
@common.overwrite
@common.db
def export(name: str, file: str | None, output: str | None, overwrite: bool, db: str | None) -> None:
    """Write a model as one file."""
    with common.database(db) as con:
        photozdb.models(con, "export", name, file or output or f"{name}.safetensors", overwrite=overwrite)


@models.command("import")
@click.argument("file")
@click.option("--name", help="Default: the name that it was trained under.")
@click.option("--use", is_flag=True, help="Make the model the database's default.")
@common.db
def import_model(file: str, db: str | None, **options: Any) -> None:
    """Check a model file and store it."""
    with common.database(db, create=True) as con:
        photozdb.models(con, "import", file, **options)


@models.command()
@click.argument("name")
@click.option("--force", is_flag=True, help="Drop it even if a catalog holds its estimates.")
@common.db
def drop(name: str, force: bool, db: str | None) -> None:
    """Drop every version of NAME, or just NAME@VERSION."""
    with common.database(db, write=True) as con:
        photozdb.models(con, "drop", name, force=force)


COMMANDS = (models,)
