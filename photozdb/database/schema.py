"""Transactions, UDFs, and the migrations that make and upgrade the `_photozdb` schema."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from photozdb import sqltext
from photozdb.errors import PhotozError

Connection = duckdb.DuckDBPyConnection
# By name, a callable and its return type.
Udfs = Mapping[str, tuple[Any, str]]
_registering = threading.Lock()


def rows(con: Connection, query: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    # Always fetchall: a half-read result blocks the connection.
    return con.execute(query, parameters).fetchall()


def value(con: Connection, query: str, parameters: Sequence[Any] = ()) -> Any:
    return rows(con, query, parameters)[0][0]


def in_transaction(con: Connection) -> bool:
    # Trying BEGIN would abort the caller's transaction.
    return bool(value(con, "SELECT txid_current()") == value(con, "SELECT txid_current()"))


@contextmanager
def transaction(con: Connection) -> Iterator[None]:
    """All or nothing. Inside the caller's own transaction, the caller commits or rolls back."""
    if in_transaction(con):
        yield
        return
    con.begin()
    try:
        yield
        con.commit()
    except BaseException:
        with suppress(duckdb.Error):  # a commit that fails has rolled back already
            con.rollback()
        raise


@contextmanager
def setting(con: Connection, name: str, wanted: str) -> Iterator[None]:
    """Change a setting of the whole database for a while. On a cursor, since a failed transaction runs no SET."""
    with con.cursor() as cursor:
        usual, is_locked = rows(cursor, "SELECT current_setting(?), current_setting('lock_configuration')", [name])[0]
        if not is_locked:
            cursor.execute(f"SET {name} = ?", [wanted])
        try:
            yield
        finally:
            if not is_locked:
                cursor.execute(f"SET {name} = ?", [usual])


def _steps() -> list[Path]:
    return sorted(sqltext.folder("migrations").glob("*.sql"))


def version(con: Connection) -> int:
    """The schema's format version, or 0 in a database that photozdb has never written to."""
    exists = "SELECT 1 FROM duckdb_schemas() WHERE database_name = current_database() AND schema_name = '_photozdb'"
    applied = value(con, "SELECT max(version) FROM _photozdb.migrations") if rows(con, exists) else 0
    if applied > len(_steps()):
        raise PhotozError(
            f"this database has schema version {applied}, and this photozdb reads up to {len(_steps())}. "
            "Upgrade photozdb."
        )
    return int(applied)


def migrate(con: Connection) -> None:
    done = version(con)
    for number, step in enumerate(_steps()[done:], done + 1):
        with transaction(con):
            con.execute(step.read_text(encoding="utf-8"))
            con.execute("INSERT INTO _photozdb.migrations VALUES (?)", [number])
            if not done:
                # A step may keep an older release's default, which a new database never had.
                con.execute("DELETE FROM _photozdb.default_model")


def check_writable(con: Connection) -> None:
    if value(con, "SELECT readonly FROM duckdb_databases() WHERE database_name = current_database()"):
        raise PhotozError("the database is open read-only. Open it without read_only=True to change it.")


@contextmanager
def writing(con: Connection) -> Iterator[None]:
    """A transaction in which the schema is up to date. If it fails, not even the schema is left behind."""
    check_writable(con)
    with transaction(con):
        migrate(con)
        yield


def register(con: Connection, on_chunks: Udfs, *, on_rows: Udfs | None = None) -> None:
    """Give a database UDFs that take Arrow columns, and others that take values, unless another connection has.

    The callables must live for good: DuckDB crashes if one dies with the connection that registered it.
    """
    # On a cursor, since a rollback would remove a UDF but not free its name.
    with _registering, con.cursor() as cursor:
        for style, functions in (("arrow", on_chunks), ("native", on_rows or {})):
            options: Any = {"type": style, "null_handling": "special"}
            for name, (function, returns) in functions.items():
                with suppress(duckdb.CatalogException):
                    cursor.create_function(name, function, None, cursor.sqltype(returns), **options)
    if in_transaction(con) and not rows(con, "FROM duckdb_functions() WHERE function_name = ?", [name]):
        raise PhotozError("this transaction began before photozdb's functions were made. Commit it, and try again.")
