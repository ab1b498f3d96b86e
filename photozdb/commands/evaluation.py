"""The command that scores estimates."""

from typing import Any

import click

import photozdb
from photozdb.commands import common, printing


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


COMMANDS = (evaluate,)
