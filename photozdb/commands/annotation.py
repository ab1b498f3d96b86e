"""The command that writes estimates."""

from typing import Any

import click

import photozdb
from photozdb.commands import common
from photozdb.commands.layout import layout_options


@click.command()
@click.argument("source")
@click.option("-o", "--output", metavar="OUT", help="A file, or for a lake a folder. Default: in place.")
@click.option("--model", help="Default: the database's, else the built-in one for the bands.")
@click.option("--kind", metavar="KIND|COLUMN", help="What the objects are known to be: galaxy, quasar, or a column.")
@click.option("--as", "prefix", default="z_phot", show_default=True, help="The name of the estimate's column.")
@click.option("--keep", metavar="A,B,C", help="Write only these of the source's columns.")
@click.option("--pdf", metavar="FILE.hdf5", help="Also write each p(z), in the qp format.")
@click.option("--scheduler", metavar="ADDRESS", help="Share a lake's files out on this Dask cluster.")
@click.option("--overwrite", is_flag=True, help="Replace an output that exists. In place, do every row again.")
@layout_options
@common.db
def annotate(source: str, db: str | None, **options: Any) -> None:
    """Add estimates to a catalog, or write a file or lake with them."""
    with common.database(db, write=options["output"] is None, bulk=True) as con:
        photozdb.annotate(con, source, **options)


COMMANDS = (annotate,)
