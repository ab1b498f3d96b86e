"""Opening a database file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from photozdb import files
from photozdb.database import schema
from photozdb.database.functions import attach
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError, one_line
from photozdb.threads import cores

MEMORY = ":memory:"
# DuckDB keeps changed rows in memory up to its limit, and spills the rest at little cost. Each thread needs room
# for buffers of its own.
BULK_MEMORY = f"{96 * max(4, cores())}MB"


def default_path() -> str:
    return os.environ.get("PHOTOZDB_DB") or "photoz.duckdb"


def connect(path: files.PathLike | None = None, *, read_only: bool = False) -> Connection:
    """An ordinary DuckDB connection with the photo-z functions ready.

    `path` defaults to `$PHOTOZDB_DB`, else `photoz.duckdb`, and may be `":memory:"`. A file that does not
    exist is created, unless `read_only`.
    """
    con = open_database(path, read_only=read_only)
    try:
        return attach(con)
    except BaseException:
        con.close()
        raise


def open_database(path: files.PathLike | None, *, read_only: bool) -> Connection:
    """`connect`, without the functions."""
    if str(path) == MEMORY:
        return duckdb.connect()
    file = Path(path or default_path()).expanduser().absolute()
    if not file.exists():
        if read_only:
            raise PhotozError(f"there is no database at {file}. Check the path, or make one with: photozdb load")
        with suppress(files.Taken), new_database(file):
            pass
    # DuckDB would open a CSV or Parquet file as a database in memory, and what is written there is lost.
    if not files.is_database(file):
        raise PhotozError(f"{file} is not a DuckDB database. To read a catalog file, use: photozdb load")
    try:
        con = duckdb.connect(file, read_only=read_only)
    except duckdb.Error as error:
        if "Could not set lock" in str(error):
            raise PhotozError(
                f"{file} is locked by another process. Close that one, or wait for it to finish."
            ) from error
        raise PhotozError(f"cannot open {file}: {one_line(error)}") from error
    if not read_only and schema.version(con):
        schema.migrate(con)
    return con


@contextmanager
def new_database(file: Path) -> Iterator[Connection]:
    """A database that appears at `file` only once the block has ended well, and never in the place of another."""
    with (
        files.atomic(file, overwrite=False) as partial,
        files.disposable(Path(f"{partial}.wal")),
        files.disposable(Path(f"{partial}.tmp")),
        # In this storage format DuckDB 1.4 can open the file too.
        duckdb.connect(partial, config={"storage_compatibility_version": "v1.4.0"}) as con,
    ):
        schema.migrate(con)
        yield con
        # Closing would do it too, but would not say if it failed.
        con.execute("CHECKPOINT")


@contextmanager
def scratch() -> Iterator[Connection]:
    """An empty database that spills to a temporary folder, and is gone afterwards."""
    with (
        files.temporary_folder() as folder,
        duckdb.connect(Path(folder, "scratch.duckdb"), config={"memory_limit": BULK_MEMORY}) as con,
    ):
        yield con
