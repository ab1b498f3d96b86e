"""`catalogs refresh`: give a catalog of schema version 1 today's column names. Its magnitudes stay as they are."""

from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from photozdb.catalog import record, relations, view
from photozdb.catalog.column_map import ColumnMap, places_in
from photozdb.catalog.detection import detect
from photozdb.catalog.record import Catalog
from photozdb.console import notice
from photozdb.database.schema import Connection, rows
from photozdb.errors import PhotozError
from photozdb.formats import metadata
from photozdb.sqltext import quote


def refresh(con: Connection, catalog: Catalog) -> None:
    if not catalog.is_outdated:
        notice(f"Catalog {catalog.name!r} has today's names already.")
        return
    if dependents := relations.dependents(con, catalog):
        raise PhotozError(
            f"{', '.join(dependents)} would read other columns of {catalog.name!r} under the same names, or none. "
            "Drop each, refresh the catalog, and make it again with the new names."
        )
    column_map = _completed(con, catalog)
    new = replace(catalog, column_map=column_map, stored=column_map.stored, is_outdated=False, aliases=[])
    renames = {old: name for old, name in zip(catalog.stored, new.stored, strict=True) if old != name}
    con.execute(f"DROP VIEW IF EXISTS {catalog.view}")
    if catalog.link and renames:
        [(definition,)] = rows(con, relations.VIEW_QUERY, [f"{catalog.name}_raw"])
        listed = ", ".join(f"{quote(old)} AS {quote(name)}" for old, name in renames.items())
        query = relations.query_of(definition).rstrip("; \n")
        con.execute(f"CREATE OR REPLACE VIEW {catalog.table} AS SELECT * RENAME ({listed}) FROM ({query})")
    elif renames:
        # In two steps, since one column may take another's old name.
        steps = [(old, f"_photoz_{place}", name) for place, (old, name) in enumerate(renames.items())]
        for old, name in (*(step[:2] for step in steps), *(step[1:] for step in steps)):
            con.execute(f"ALTER TABLE {catalog.table} RENAME {quote(old)} TO {quote(name)}")
    record.save(con, new)
    view.create(con, new)
    changes = {
        alias: band for alias, band in zip(catalog.aliases, catalog.bands, strict=True) if alias != band
    } | renames
    told = ", ".join(f"{old} to {name}" for old, name in changes.items())
    notice(f"Refreshed catalog {catalog.name!r}." + f" Renamed {told}." * bool(told))


def _completed(con: Connection, catalog: Catalog) -> ColumnMap:
    """The catalog's map, with the errors and kinds that `load` would find today."""
    old = catalog.column_map
    fields = [
        metadata.noted(pa.field(name, pa.null()), **note) for name, note in zip(old.names, catalog.notes, strict=True)
    ]
    columns = zip(catalog.stored, metadata.distinct_names(old.names), strict=True)
    query = f"SELECT {', '.join(f'{quote(stored)} AS {quote(name)}' for stored, name in columns)} FROM {catalog.table}"
    options = replace(catalog.options, names=None, ebv="0" if catalog.options.uses_dust_map else catalog.options.ebv)
    # What was settled then may be a question today.
    with suppress(PhotozError):
        today = detect(con, query, fields, {"filters": old.filters}, replace(options, wise=old.wise), old)
        errors = {
            band: measured.error_sql()
            for band, measured in today.measurements.items()
            if measured.error and band in old.bands and places_in(measured.value) & places_in(old.template(band))
        }
        measurements = {
            band: replace(each, error=errors.get(band, each.error)) for band, each in old.measurements.items()
        }
        kinds = {role: sql for role, sql in today.roles.items() if role == "kind_spec"}
        return replace(old, measurements=measurements, roles=old.roles | kinds)
    return old
