"""`attach`: the SQL functions, as UDFs behind temporary macros."""

import functools
import importlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from photozdb.database import calls, macros, registry, schema
from photozdb.database.schema import Connection
from photozdb.database.session import Session, load, session
from photozdb.errors import PhotozError
from photozdb.files import PathLike

# These run as a query is planned, on constants.
_PLANNERS = {
    "_photoz_arguments": (calls.describe_arguments, "VARCHAR"),
    "_photoz_call": (calls.number_of_call, "BIGINT"),
    "_photoz_column": (calls.column_of_row, "VARCHAR"),
    "_photoz_grid": (calls.grid, "DOUBLE[]"),
}


def attach(con: Connection, *, models: Iterable[PathLike] = ()) -> Connection:
    """Give a DuckDB connection the photo-z functions, and return it. Nothing is written to its database.

    `models` are exported model files, which become available under the names they were trained with.
    Each cursor needs its own call. Call it again to see models that another connection has stored.
    """
    current = ready(con)
    for path in [models] if isinstance(models, str | Path) else models:
        entry = registry.from_file(Path(path).expanduser())
        load(entry, origin=str(path))
        others = [known for known in current.entries if known not in current.files]
        if any(known.name == entry.name and known.hash != entry.hash for known in others):
            raise PhotozError(f"{path} holds a model named {entry.name!r}, as the database does. Import it instead.")
        current.files = [*(known for known in current.files if known.name != entry.name), entry]
        current.refresh(con)
    current.warn_with(None)
    return con


def ready(con: Connection) -> Session:
    """The session of a connection, which has the functions from here on."""
    current = session(con, refresh=False)
    if not current.has_macros:
        # Before any query, which would fix what an open transaction can see.
        register(con)
        con.execute(macros.fixed())
        current.define_macros(con)
        # Made inside a transaction, the macros would go with its rollback.
        current.has_macros = not schema.in_transaction(con)
    current.refresh(con)
    return current


def register(con: Connection) -> None:
    """Give the connection's database the UDFs, which is all that `calls.full_sql` needs."""
    estimating = {f"_{name}": (_udf(name), returns) for name, (returns, _) in macros.ESTIMATING.items()}
    schema.register(con, estimating, on_rows=_PLANNERS)


@functools.cache
def _udfs() -> Any:
    # numba takes half a second to import, which a query with no photo-z in it should not pay.
    return importlib.import_module("photozdb.database.udfs")


@functools.cache
def _udf(name: str) -> Callable[..., Any]:
    return lambda *columns: _udfs().answer(name, *columns)
