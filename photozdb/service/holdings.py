"""The tables that the service publishes. Nothing here names a file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from photozdb.catalog import file_checks, notes, record
from photozdb.catalog.column_map import ColumnMap
from photozdb.catalog.record import Catalog
from photozdb.database.schema import Connection, rows, value
from photozdb.errors import PhotozError, one_line
from photozdb.photometry.bands import error_name

CATALOGS, TAP_SCHEMA, TAP_UPLOAD = "catalogs", "TAP_SCHEMA", "TAP_UPLOAD"
# A STRUCT of each row as `load` reads it. It is no column of any result.
LOADED = "_photozdb_loaded"
# In SQL and ADQL alike.
ON_THE_SKY = 'ra BETWEEN 0 AND 360 AND "dec" BETWEEN -90 AND 90'


@dataclass(frozen=True)
class Table:
    """A table that queries may read. DuckDB calls it `relation`, and reads it from `content` if that is given."""

    schema: str
    name: str
    relation: str
    columns: pa.Schema
    description: str = ""
    catalog: Catalog | None = None
    content: pa.Table | None = None
    # The fields of the column LOADED, which `loaded_relation` adds. Empty if the table has no bands.
    loaded: tuple[str, ...] = ()
    # Why an upload has none.
    problem: str | None = None
    # A catalog's number of rows, and the position of one of them.
    rows: int = 0
    position: tuple[float, float] | None = None

    @property
    def loaded_relation(self) -> str:
        return f"{LOADED}_{self.relation}"

    @property
    def has_whole_names(self) -> bool:
        """Whether its own row is what a model takes. An upload's is not, nor that of a view of schema version 1."""
        return self.schema != TAP_UPLOAD and not (self.catalog and self.catalog.is_outdated)


def loaded_names(column_map: ColumnMap, features: Iterable[str]) -> tuple[str, ...]:
    """Of what a view would give: the roles, and whatever a model may take."""
    wanted = [*column_map.roles, *column_map.bands, *map(error_name, column_map.bands), *features]
    provided = set(map(str.lower, column_map.provides))
    names = {name.lower(): name for name in reversed(wanted) if name.lower() in provided}
    return tuple(reversed(names.values())) if column_map.bands else ()


def chosen(con: Connection, names: Sequence[str]) -> list[Catalog]:
    """The catalogs of these names, or all of them."""
    unique = dict.fromkeys(map(str.lower, names))
    catalogs = [record.get(con, name) for name in unique] if names else record.every(con)
    for catalog in catalogs:
        file_checks.check_added(con, catalog)
    return catalogs


def table(con: Connection, catalog: Catalog, features: Iterable[str]) -> Table:
    try:
        columns = con.sql(f"FROM {catalog.view} LIMIT 0").to_arrow_table().schema
        count = value(con, f"SELECT count(*) FROM {catalog.view}")
        placed = f'SELECT ra::DOUBLE, "dec"::DOUBLE FROM {catalog.view} WHERE {ON_THE_SKY} LIMIT 1'
        positions = rows(con, placed) if {"ra", "dec"} <= set(catalog.column_map.roles) else []
    except duckdb.Error as error:
        raise PhotozError(
            f"catalog {catalog.name!r} cannot be read by the service ({one_line(error)}). "
            "Load it again, or name the others with --catalog."
        ) from error
    return Table(
        CATALOGS,
        catalog.name,
        catalog.name,
        notes.described(catalog, columns),
        notes.summary(catalog),
        catalog,
        loaded=loaded_names(catalog.column_map, features),
        rows=count,
        position=next(iter(positions), None),
    )
