"""The command that runs a paper's experiment."""

from typing import Any

import click

import photozdb
from photozdb.commands import common, printing


@click.command()
@click.argument("paper", metavar="han2016|zhang2019")
@click.argument("catalog")
@click.option("--rounds", type=int, help="How many random splits han2016 averages. Default: 10.")
@click.option("--tune", is_flag=True, help="Choose settings by cross-validation, in place of the paper's.")
@click.option("--where", metavar="SQL", help="Use only the rows that meet this condition.")
@click.option("-o", "--output", metavar="DIR", help="Write CSV, Markdown and figures to this folder.")
@common.overwrite
@common.seed
@common.table_format
@common.db
def reproduce(paper: str, catalog: str, db: str | None, style: str, **options: Any) -> None:
    """Run a paper's experiment, and print its figures beside the published ones."""
    with common.database(db) as con:
        table = photozdb.reproduce(con, paper, catalog, **options)
    if style != "table":
        printing.frame(table, style)
        return
    from photozdb.papers import report

    click.echo(report.LEGEND)
    for title, section in report.sections(table):
        click.echo(f"\n{title}")
        printing.frame(section, style)


COMMANDS = (reproduce,)
