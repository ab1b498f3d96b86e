"""Commands that write estimates and score them."""

from typing import Any

import click

import photozdb
from photozdb.commands import common, printing


@click.command()
@click.argument("source")
@click.option("-o", "--output", metavar="OUT", help="A file, or for a lake a folder. Default: in place.")
@click.option("--model", help="Default: the database's.")
@click.option("--as", "prefix", default="z_phot", show_default=True, help="The name of the estimate's column.")
@click.option("--keep", metavar="A,B,C", help="Write only these of the source's columns.")
@click.option("--pdf", metavar="FILE.hdf5", help="Also write each p(z), in the qp format.")
@click.option("--scheduler", metavar="ADDRESS", help="Share a lake's files out on this Dask cluster.")
@click.option("--overwrite", is_flag=True, help="Replace an output that exists. In place, do every row again.")
@common.layout
@common.db
def annotate(source: str, db: str | None, **options: Any) -> None:
    """Add estimates to a catalog, or write a file or lake with them."""
    with common.database(db, write=options["output"] is None, bulk=True) as con:
        photozdb.annotate(con, source, **options)


@click.command()
@click.argument("catalog")
@click.option("--model", multiple=True, help="Default: the database's. Repeat to compare.")
@click.option("--estimate", multiple=True, metavar="COLUMN", help="Score a photo-z from another tool.")
@click.option("--where", metavar="SQL", help="Score only the rows that meet this condition.")
@click.option("--by", metavar="COLUMN", help="Add a row for each value or bin of this column.")
@click.option("--edges", metavar="A,B,C", help="The edges of those bins.")
@click.option("--plots", metavar="DIR", help="Write figures to this folder.")
@click.option("--select", metavar="SQL", help="Score this selection instead: its completeness and purity.")
@click.option("--truth", metavar="SQL", help="The rows that --select should pick.")
@common.table_format
@common.db
def evaluate(catalog: str, db: str | None, style: str, **options: Any) -> None:
    """Print the δ table, on objects that the models were not trained on."""
    with common.database(db) as con:
        printing.frame(photozdb.evaluate(con, catalog, **options), style)


@click.command()
@common.table_format
def demo(style: str) -> None:
    """Run the whole job on simulated quasars, in a temporary database."""
    with common.database(":memory:") as con:
        # CSV and JSON hold one table, so they get only the last.
        table = photozdb.demo(con, show=lambda rows: printing.frame(rows, style) if style == "table" else None)
        printing.frame(table, style)


COMMANDS = (annotate, evaluate, demo)
