"""`catalogs`: what a database holds."""

from typing import TYPE_CHECKING

from photozdb.catalog import record, upgrade
from photozdb.console import notice
from photozdb.database import schema
from photozdb.database.schema import Connection, value
from photozdb.errors import PhotozError

if TYPE_CHECKING:
    import pandas as pd


def catalogs(con: Connection, action: str = "list", name: str | None = None) -> "pd.DataFrame | None":
    """List the catalogs, or `catalogs(con, "drop", name)`, or "refresh". A linked catalog's rows are not counted."""
    if action == "drop" and name:
        with schema.writing(con):
            record.drop(con, record.get(con, name))
        notice(f"Dropped catalog {name!r}.")
        return None
    if action == "refresh" and name:
        with schema.writing(con):
            upgrade.refresh(con, record.get(con, name))
        return None
    if action != "list":
        raise PhotozError("catalogs takes the action list, or drop or refresh and a name.")
    import pandas as pd

    listed = [
        (
            catalog.name,
            value(con, f"SELECT count(*) FROM {catalog.table}")
            if record.kind_of_relation(con, f"{catalog.name}_raw") == "TABLE"
            else None,
            catalog.filters,
            ",".join(catalog.view_bands),
            "z_spec" in catalog.column_map.roles,
            bool(catalog.link),
            ", ".join(f"{prefix}: {by['model']}@{by['version']}" for prefix, by in catalog.annotations.items()),
            catalog.sources[0] + (f" and {len(catalog.sources) - 1} more" if catalog.sources[1:] else ""),
            "old names: see catalogs refresh" if catalog.is_outdated else "",
        )
        for catalog in record.every(con)
    ]
    columns = ["name", "rows", "filters", "bands", "labelled", "linked", "estimates", "source", "note"]
    return pd.DataFrame(listed, columns=columns).astype({"rows": "Int64"})
