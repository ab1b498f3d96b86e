"""The command that scores estimates."""

from typing import Any

import click

import photozdb
from photozdb.commands import common, printing


@click.command()
@click.argument("catalog")
@click.option("--model", multiple=True, help="Default: the one that photoz() uses. Repeat to compare.")
@click.option("--estimate", multiple=True, metavar="COLUMN", help="Score a photo-z from another tool.")
@click.option("--kind", metavar="KIND|COLUMN", help="Tell the model each row's kind: galaxy, quasar or a column.")
@click.option("--where", metavar="SQL", help="Score only the rows that meet this condition.")
@click.option("--weights", metavar="SQL", help="Each row's weight in the scores.")
@click.option("--like", metavar="CATALOG", help="Weight the rows to match this catalog's magnitudes and colours.")
@click.option("--by", metavar="COLUMN", help="Add a row for each value or bin of this column.")
@click.option("--edges", metavar="A,B,C", help="The edges of those bins.")
@click.option("--plots", metavar="DIR", help="Write figures to this folder.")
@click.option("--select", metavar="SQL", help="Score this selection instead: its completeness and purity.")
@click.option("--truth", metavar="SQL", help="The rows that --select should pick.")
@common.table_format
@common.db
def evaluate(catalog: str, db: str | None, style: str, **options: Any) -> None:
    """Print scores, on objects that the models were not trained on."""
    with common.database(db) as con:
        print_scores(photozdb.evaluate(con, catalog, **options), style)


def print_scores(table: Any, style: str) -> None:
    """For people, as several narrow tables; for programs, as the one wide table that it is."""
    if style != "table":
        printing.frame(table, style)
        return
    from photozdb.evaluation import report

    for number, (title, section) in enumerate(report.sections(table)):
        click.echo("\n" * bool(number) + title)
        printing.frame(section, style)


COMMANDS = (evaluate,)
