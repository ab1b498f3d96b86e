"""The command that shows the whole job."""

import click

import photozdb
from photozdb.commands import common, printing


@click.command()
@common.table_format
def demo(style: str) -> None:
    """Run the whole job on simulated quasars, in a temporary database."""
    with common.database(":memory:") as con:
        # CSV and JSON hold one table, so they get only the last.
        table = photozdb.demo(con, show=lambda rows: printing.frame(rows, style) if style == "table" else None)
        printing.frame(table, style)


COMMANDS = (demo,)
