"""Adding staged rows to a catalog, if they read as its first file did and no value would change."""

from dataclasses import replace

from photozdb.catalog.record import Catalog
from photozdb.catalog.view import ESTIMATES, author_of
from photozdb.database.schema import Connection, rows
from photozdb.errors import PhotozError
from photozdb.formats.metadata import distinct_names
from photozdb.sqltext import quote


def append(con: Connection, catalog: Catalog, new: Catalog, staging: str) -> Catalog:
    """`new` is the catalog that the table `staging` would make by itself."""

    def refuse(why: str) -> PhotozError:
        return PhotozError(
            f"{new.sources[0]} does not read as catalog {catalog.name!r} does: {why}. "
            "Give layout options that make it, or load it under another --name."
        )

    if why := catalog.reading.differences(new.reading):
        raise refuse(why)

    # Estimates in the file are some other run's. `annotate` fills the new rows.
    estimates = {(prefix + suffix).lower() for prefix in catalog.annotations for suffix in ESTIMATES}
    aliases = dict(zip(map(str.lower, new.stored), distinct_names(new.reading.names), strict=True))
    aliases = {stored: alias for stored, alias in aliases.items() if stored not in estimates}
    if odd := aliases.keys() ^ ({name.lower() for name in catalog.stored} - estimates):
        raise refuse(f"only one of them has the column {', '.join(sorted(odd))}")

    authors = [
        {name.lower(): author_of(note.get("description", "")) for name, note in zip(own.stored, own.notes, strict=True)}
        for own in (catalog, new)
    ]
    for stored in aliases:
        if authors[0][stored] != authors[1][stored]:
            raise PhotozError(
                f"column {stored!r} of {new.sources[0]} is not from the model that wrote the catalog's. "
                f"Annotate {catalog.name!r} first: rows that are appended then wait for annotate."
            )

    old_types, new_types = _types(con, catalog.table), _types(con, staging)
    for stored, alias in aliases.items():
        old_type, new_type = old_types[stored], new_types[alias.lower()]
        if old_type != new_type and not _fits(con, staging, alias, new_type, old_type):
            if not _fits(con, catalog.table, stored, old_type, new_type):
                raise refuse(f"column {alias!r} is {new_type}, not {old_type}")
            con.execute(f"ALTER TABLE {catalog.table} ALTER {quote(stored)} TYPE {new_type}")
    targets, values = (", ".join(map(quote, names)) for names in (aliases, aliases.values()))
    con.execute(f"INSERT INTO {catalog.table} ({targets}) SELECT {values} FROM {staging}; DROP TABLE {staging}")
    return replace(catalog, sources=catalog.sources + new.sources)


def _types(con: Connection, table: str) -> dict[str, str]:
    relation = con.sql(f"FROM {table}")
    return {name.lower(): str(kind) for name, kind in zip(relation.columns, relation.types, strict=True)}


def _fits(con: Connection, table: str, column: str, own: str, other: str) -> bool:
    """Whether each value of a column comes back the same from another type. Numbers never turn into text."""
    value = quote(column)
    changed = f"TRY_CAST(TRY_CAST({value} AS {other}) AS {own}) IS DISTINCT FROM {value}"
    if other in ("VARCHAR", "BOOLEAN") or own == "BOOLEAN":
        changed = f"{value} IS NOT NULL"
    return not rows(con, f"SELECT 1 FROM {table} WHERE {changed} LIMIT 1")
