"""What the service publishes: the catalogs' views, and the models. Nothing here names a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from photozdb.catalog import record
from photozdb.catalog.lineage import Lineage
from photozdb.catalog.record import Catalog
from photozdb.database.schema import Connection
from photozdb.database.session import session
from photozdb.errors import PhotozError, one_line

CATALOGS, TAP_SCHEMA, TAP_UPLOAD = "catalogs", "TAP_SCHEMA", "TAP_UPLOAD"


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


def chosen(con: Connection, names: Sequence[str]) -> list[Catalog]:
    """The catalogs of these names, or all of them."""
    return [record.get(con, name) for name in dict.fromkeys(map(str.lower, names))] if names else record.every(con)


def table(con: Connection, catalog: Catalog) -> Table:
    try:
        columns = con.sql(f"FROM {catalog.view} LIMIT 0").to_arrow_table().schema
    except duckdb.Error as error:
        raise PhotozError(
            f"catalog {catalog.name!r} cannot be read by the service ({one_line(error)}). "
            "Load it again, or name the others with --catalog."
        ) from error
    about = f"Corrected AB magnitudes in {', '.join(catalog.bands)}; filters {catalog.filters or 'unknown'}"
    return Table(CATALOGS, catalog.name, catalog.name, Lineage([catalog], [], {}).described(columns), about, catalog)


def models(con: Connection) -> list[dict[str, Any]]:
    """The default comes first."""
    own = session(con)
    return [
        {
            "reference": entry.reference,
            "default": entry is own.entry(None),
            **{key: entry.info[key] for key in ("method", "filters", "bands", "optional")},
            "delta_0_1": entry.info["scores"].get("delta_0_1"),
        }
        for entry in sorted(own.entries, key=lambda entry: entry is not own.entry(None))
    ]
