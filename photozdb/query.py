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
        statements = duckdb.extract_statements(query)
    if not statements:
        raise PhotozError("the query is empty. Give some SQL, or - to read it from stdin.")
    return statements


def only_reads(query: str) -> bool:
    return all(statement.type.name in _READING for statement in _statements(query))


def _translated(query: str, *, adql: bool) -> str:
    if not adql:
        return query
    from photozdb.adql import translate

    return translate(query)


@contextmanager
def _in_terms_of_adql(query: str) -> Iterator[None]:
    from photozdb.adql import advice

    try:
        yield
    except duckdb.Error as error:
        raise advice.explained(error, query) from error


@contextmanager
def result(con: Connection, query: str, *, adql: bool = False) -> Iterator[duckdb.DuckDBPyRelation | None]:
    """The last statement's rows, if it has any. They must be read within the block."""
    from photozdb.catalog import file_checks

    ready(con)
    statements = _statements(_translated(query, adql=adql))
    together = len(statements) > 1 and not any(statement.type.name in _ALONE for statement in statements)
    with (
        explained("the query"),
        _in_terms_of_adql(query) if adql else nullcontext(),
        schema.transaction(con) if together else nullcontext(),
    ):
        file_checks.check_query(con, [statement.query for statement in statements])
        for statement in statements[:-1]:
            con.execute(statement.query).fetchall()
        yield con.sql(statements[-1].query)


@contextmanager
def described(con: Connection, query: str, *, adql: bool = False) -> Iterator["pa.RecordBatchReader"]:
    """A query's rows as a stream, with its columns' units and meanings and the models that it used."""
    import pyarrow as pa

    from photozdb.catalog import notes
    from photozdb.formats import metadata, writers

    session, last = ready(con), _statements(_translated(query, adql=adql))[-1].query
    with session.recording() as used, result(con, query, adql=adql) as relation:
        if relation is None:
            raise PhotozError("the query gives no rows to write. End it with a SELECT.")
        # Before the stream is opened, which another query would close.
        noted = notes.described_query(con, last, relation.limit(0).to_arrow_table().schema)
        reader = relation.to_arrow_reader(writers.batch_rows(sum(map(writers.values_in, relation.types))))
        # By its first rows, a query has called its models.
        batches = itertools.chain(list(itertools.islice(reader, 1)), reader)
        entry = metadata.read(noted)
        if used:
            entry["models"] = entry.get("models", []) + [session.entry(each).provenance for each in sorted(used)]
        fields = [field.with_metadata(note.metadata or {}) for field, note in zip(reader.schema, noted, strict=True)]
        result_schema = metadata.attach(pa.schema(fields), entry)
        yield pa.RecordBatchReader.from_batches(
            result_schema, (pa.record_batch(batch.columns, schema=result_schema) for batch in batches)
        )


def _export(con: Connection, query: str, output: files.PathLike, *, overwrite: bool, adql: bool) -> None:
    from photozdb.catalog import record
    from photozdb.formats import metadata, writers

    catalogs = record.every(con)
    writers.writer_for(output)
    files.check_writable(output, overwrite=overwrite)
    with described(con, query, adql=adql) as reader:
        if metadata.read(reader.schema).get("reads_view"):
            record.check_unlinked(catalogs, output)
        writers.write(reader, output, overwrite=overwrite)
    notice(f"Wrote {output}.")
