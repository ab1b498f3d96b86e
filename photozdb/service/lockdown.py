"""The second wall: DuckDB itself, read-only, cut off from files and the network, with its settings locked."""

from collections.abc import Iterable
from pathlib import Path

from photozdb.catalog.record import Catalog
from photozdb.database.schema import Connection, rows, value
from photozdb.errors import PhotozError
from photozdb.service.limits import Limits


def check(con: Connection) -> None:
    if value(con, "SELECT bool_or(NOT readonly) FROM duckdb_databases() WHERE NOT internal"):
        raise PhotozError(
            "the service needs a database that it cannot change. "
            "Close this connection, and open the file with: photozdb.connect(path, read_only=True)"
        )
    if value(con, "SELECT current_setting('lock_configuration') OR NOT current_setting('enable_external_access')"):
        raise PhotozError("this database is locked down already. Close its connections, and open it again.")


def lock(con: Connection, catalogs: Iterable[Catalog], limits: Limits, spill: Path) -> list[str]:
    """Lock the whole database instance until it is closed, and give the paths that it can still read."""
    patterns = [pattern for catalog in catalogs for pattern in catalog.link.get("files", ())]
    # A pattern and the files that match it now, rather than their folder, which may hold anything else.
    linked = patterns + [file for pattern in patterns for (file,) in rows(con, "FROM glob(?)", [pattern])]
    settings = {
        "memory_limit": f"{limits.memory_mb}MB",
        "temp_directory": str(spill),
        "max_temp_directory_size": f"{limits.spill_mb}MB",
        "allowed_paths": linked,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "enable_external_access": False,
        "lock_configuration": True,
    }
    for name, setting in settings.items():
        rows(con, f"SET GLOBAL {name} = ?", [setting])
    return [*linked, str(spill), *(path for (path,) in rows(con, "SELECT path FROM duckdb_databases()") if path)]
