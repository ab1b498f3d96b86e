"""The command that shows the whole job."""

import click

import photozdb
from photozdb.commands import common, printing
from photozdb.commands.evaluation import print_scores


@click.command()
@common.table_format
def demo(style: str) -> None:
    """Run the whole job on simulated stars, galaxies and quasars, in a temporary database."""
    with common.database(":memory:") as con:
        # CSV and JSON hold one table, so they get only the last.
        table = photozdb.demo(con, show=lambda rows: printing.frame(rows, style) if style == "table" else None)
        print_scores(table, style)


COMMANDS = (demo,)
