"""Copying a source into a table, which then becomes a catalog or is added to one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

from photozdb.catalog import appending, extinction, inputs, record
from photozdb.catalog.options import Options
from photozdb.catalog.probe import render
from photozdb.catalog.record import Catalog
from photozdb.database.schema import Connection
from photozdb.errors import explained
from photozdb.formats import lakes, metadata
from photozdb.formats.sources import Source
from photozdb.sqltext import quote

_STAGING = "_photoz_staging"


def copy(
    con: Connection, name: str, items: list[Any], options: Options, old: Catalog | None, *, append: bool, thorough: bool
) -> tuple[Catalog, int]:
    """The catalog, and the rows added. It takes the place of `old`, or with `append` adds to it."""
    catalog, added = old if append else None, 0
    for item in chain.from_iterable(map(_parts, items)):
        with _opened(con, item, options, thorough) as (source, wanted):
            added += inputs.copy(con, source, _STAGING)
        staged = _described(con, name, source, wanted, catalog)
        catalog = appending.append(con, catalog, staged, _STAGING) if catalog else _settle(con, staged, old)
    assert catalog is not None
    return catalog, added


def _parts(item: Any) -> list[Any]:
    """A lake whose files are not alike is taken in groups, each appended to the first."""
    if not isinstance(item, lakes.Lake):
        return [item]
    files = {item.path(file): file for file in item.files}
    first, *rest = ([files[path] for path in group] for group in lakes.alike(lakes.schemas_of(item.fs, files)))
    named = [(item.source, first), *((f"{item.source} ({group[0]} and its like)", group) for group in rest)]
    return [replace(item, source=name, files={file: item.files[file] for file in group}) for name, group in named]


@contextmanager
def _opened(con: Connection, item: Any, options: Options, thorough: bool) -> Iterator[tuple[Source, Options]]:
    if relation := inputs.relation_named(con, item):
        item = inputs.Query(f"FROM {quote(*relation)}")
    if isinstance(item, inputs.Query):
        with explained("--query"):
            yield inputs.queried(con, item, options)
    else:
        with inputs.opened(con, item, options, thorough=thorough) as source:
            yield source, options


def _described(con: Connection, name: str, source: Source, options: Options, first: Catalog | None) -> Catalog:
    """The catalog that the staged rows would make by themselves."""
    reading = inputs.reading_of(con, f"FROM {_STAGING}", source, options, first.reading.wise if first else None)
    if extinction.LOOKUP in reading.ebv_applied:
        # A view cannot call Python, so what the map says is stored.
        lookup = extinction.lookup(reading.roles)
        column = metadata.free_name("ebv_sfd", {name.lower() for name in reading.names})
        con.execute(f"ALTER TABLE {_STAGING} ADD COLUMN {quote(column)} DOUBLE")
        con.execute(f"UPDATE {_STAGING} SET {quote(column)} = {render(lookup, metadata.distinct_names(reading.names))}")
        reading = reading.substituted(lookup, f"{{{len(reading.names)}}}", [*reading.names, column])
    return inputs.catalog_of(name, source, options, reading, {})


def _settle(con: Connection, catalog: Catalog, old: Catalog | None) -> Catalog:
    if old:
        record.drop(con, old)
    renames = [f"ALTER TABLE {_STAGING} RENAME {quote(own)} TO {quote(new)};" for own, new in catalog.renamed]
    con.execute("".join([*renames, f"ALTER TABLE {_STAGING} RENAME TO {catalog.table}"]))
    return catalog
