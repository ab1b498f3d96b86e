"""The command that runs SQL."""

import sys

import click

import photozdb
from photozdb.commands import common, printing
from photozdb.errors import PhotozError


@click.command()
@click.argument("query")
@click.option("-o", "--output", metavar="FILE", help="Write .parquet, .fits, .csv, .ecsv, .vot or .hdf5.")
@click.option("--adql", is_flag=True, help="The query is ADQL.")
@common.overwrite
@common.table_format
@common.db
def sql(query: str, output: str | None, adql: bool, overwrite: bool, style: str, db: str | None) -> None:
    """Run SQL with the photo-z functions. A QUERY of - is read from stdin."""
    from photozdb.database.schema import in_transaction
    from photozdb.query import only_reads, result

    query = sys.stdin.read() if query == "-" else query
    with common.database(db, create=not (adql or only_reads(query))) as con:
        if output is not None:
            photozdb.sql(con, query, output=output, overwrite=overwrite, adql=adql)
        else:
            with result(con, query, adql=adql) as relation:
                if relation is not None:
                    printing.stream(relation.to_arrow_reader(2_048 if style == "table" else 65_536), style)
        if in_transaction(con):
            raise PhotozError("the query began a transaction and did not end it, so nothing was kept. Add COMMIT.")


COMMANDS = (sql,)
