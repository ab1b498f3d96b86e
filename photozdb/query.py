"""`sql`: run SQL with the photo-z functions, and give or write its result."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

import duckdb

from photozdb import files
from photozdb.console import notice
from photozdb.database import schema
from photozdb.database.functions import ready
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError, explained

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

# Statements that a read-only database can run, and those that cannot share a transaction.
_READING = {"SELECT", "EXPLAIN", "SET", "VARIABLE_SET"}
_ALONE = {"TRANSACTION", "ATTACH", "DETACH", "VACUUM", "CALL", "PRAGMA"}


def sql(
    con: Connection,
    query: str,
    *,
    output: files.PathLike | None = None,
    overwrite: bool = False,
    adql: bool = False,
) -> "pd.DataFrame | None":
    """Run one or more statements, all or nothing. The last one's rows are returned, or written to `output`."""
    if output is not None:
        _export(con, query, output, overwrite=overwrite, adql=adql)
        return None
    with result(con, query, adql=adql) as relation:
        return None if relation is None else relation.df()


def _statements(query: str) -> list[duckdb.Statement]:
    with explained("the query"):
        found = duckdb.extract_statements(query)
    if not found:
        raise PhotozError("the query is empty. Give some SQL, or - to read it from stdin.")
    return found


def only_reads(query: str) -> bool:
    return all(statement.type.name in _READING for statement in _statements(query))


def _translated(query: str, *, adql: bool) -> str:
    if not adql:
        return query
    from photozdb.adql import translate

    return translate(query)


@contextmanager
def result(con: Connection, query: str, *, adql: bool = False) -> Iterator[duckdb.DuckDBPyRelation | None]:
    """The last statement's rows, if it has any. They must be read within the block."""
    ready(con)
    statements = _statements(_translated(query, adql=adql))
    together = len(statements) > 1 and not any(statement.type.name in _ALONE for statement in statements)
    with explained("the query"), schema.transaction(con) if together else nullcontext():
        for statement in statements[:-1]:
            con.execute(statement.query).fetchall()
        yield con.sql(statements[-1].query)


@contextmanager
def described(con: Connection, query: str, *, adql: bool = False) -> Iterator["pa.RecordBatchReader"]:
    """A query's rows as a stream, with its columns' units and meanings and the models that it used."""
    import pyarrow as pa

    from photozdb.catalog.lineage import Lineage
    from photozdb.formats import metadata, writers

    own, query = ready(con), _translated(query, adql=adql)
    with own.recording() as used, result(con, query) as relation:
        if relation is None:
            raise PhotozError("the query gives no rows to write. End it with a SELECT.")
        lineage = Lineage.of(con, _statements(query)[-1].query, relation.columns)
        reader = relation.to_arrow_reader(writers.batch_rows(sum(map(writers.values_in, relation.types))))
        # By its first rows, a query has called its models.
        batches = itertools.chain(list(itertools.islice(reader, 1)), reader)
        noted = lineage.described(reader.schema)
        stamp = metadata.read(noted)
        if used:
            stamp["models"] = stamp.get("models", []) + [own.entry(reference).provenance for reference in sorted(used)]
        noted = metadata.attach(noted, stamp)
        yield pa.RecordBatchReader.from_batches(
            noted, (pa.record_batch(batch.columns, schema=noted) for batch in batches)
        )


def _export(con: Connection, query: str, output: files.PathLike, *, overwrite: bool, adql: bool) -> None:
    from photozdb.catalog import record
    from photozdb.formats import metadata, writers

    catalogs = record.every(con)
    writer = writers.writer_for(output)
    files.check_writable(output, overwrite=overwrite)
    with described(con, query, adql=adql) as reader:
        if has_bands := metadata.read(reader.schema).get("bands"):
            record.check_unlinked(catalogs, output)
        writers.write(reader, output, overwrite=overwrite)
    if writer is writers.write_csv and has_bands and "ebv_applied" not in reader.schema.names:
        notice("CSV cannot say that these magnitudes are corrected. To load them again, select ebv_applied too.")
    notice(f"Wrote {output}.")
