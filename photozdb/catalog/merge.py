"""Adding one catalog's rows to another's, if both read alike and no value would change."""

from dataclasses import replace

from photozdb.catalog.column_map import render
from photozdb.catalog.record import Catalog
from photozdb.database.schema import Connection, rows, value
from photozdb.errors import PhotozError
from photozdb.formats.metadata import distinct_names
from photozdb.sqltext import quote

_COMPARED_ROWS, _COMPARED_BANDS = 1_000, 5


def _refusal(catalog: Catalog, new: Catalog, why: str) -> PhotozError:
    return PhotozError(
        f"{new.sources[0]} does not read as {catalog.sources[0]} does: {why}. "
        "Give layout options that make it, or load it under another --name."
    )


def _columns(catalog: Catalog) -> dict[str, str]:
    """The table's name for each of the file's columns, by the file's in lower case."""
    return dict(zip(map(str.lower, distinct_names(catalog.column_map.names)), catalog.stored, strict=True))


def _copied_columns(catalog: Catalog, new: Catalog) -> dict[str, str]:
    """Each column of the catalog's table that `new` fills, and the one that fills it."""
    # Where `annotate` wrote the catalog's estimates, it fills the new rows too.
    awaited = {
        name
        for prefix, entry in catalog.annotations.items()
        if "checksum" in entry or catalog.is_outdated or prefix.lower() not in _columns(catalog)
        for each in (entry, new.annotations.get(prefix, entry))
        for name in ((prefix + suffix).lower() for suffix in each["suffixes"])
    }
    ours, theirs = ({k: v for k, v in _columns(each).items() if k not in awaited} for each in (catalog, new))
    if odd := ours.keys() ^ theirs.keys():
        why = catalog.column_map.differences(new.column_map) if not catalog.is_outdated else ""
        raise _refusal(catalog, new, why or f"only one of them has the column {', '.join(sorted(odd))}")
    for name in ours:
        if _author(catalog, name) != _author(new, name):
            raise PhotozError(
                f"column {name!r} of {new.sources[0]} is not from the model that wrote the catalog's. Annotate the "
                "catalog first: rows that are appended then wait for annotate."
            )
    return {ours[name]: theirs[name] for name in ours}


def _author(catalog: Catalog, column: str) -> tuple[str, str | None] | None:
    for prefix, entry in catalog.annotations.items():
        if column in ((prefix + suffix).lower() for suffix in entry["suffixes"]):
            return entry["hash"], entry.get("kind")
    return None


def check(con: Connection, catalog: Catalog, new: Catalog) -> dict[str, str]:
    """Refuse rows that the catalog's view would show otherwise than their own. Give the columns' types to widen to."""
    ours, theirs, copied = catalog.column_map, new.column_map, _copied_columns(catalog, new)
    names = [copied.get(name, name) for name in catalog.stored]
    for name in (*ours.bands, *(ours.roles.keys() & {"ra", "dec", "z_spec"})):
        as_ours = render(ours.template(name), names)
        as_theirs = new.table_sql(name) if name in theirs.computed else "NULL"
        as_ours, as_theirs = (f"TRY_CAST({sql} AS DOUBLE)" for sql in (as_ours, as_theirs))
        differs = f"({as_ours} ISNULL) <> ({as_theirs} ISNULL) OR abs({as_ours} - {as_theirs}) BETWEEN 1e-6 AND 1e300"
        if as_ours != as_theirs and _has_row(con, new.table, differs):
            raise _refusal(catalog, new, ours.differences(theirs) or f"its {name} would differ")
    if new.options != catalog.options and set(theirs.bands) - set(ours.bands):
        raise _refusal(catalog, new, ours.differences(theirs))

    old_types, new_types, widened = _types(con, catalog.table), _types(con, new.table), {}
    for target, source in copied.items():
        old_type, new_type = old_types[target.lower()], new_types[source.lower()]
        if old_type != new_type and not _fits(con, new.table, source, new_type, old_type):
            if not _fits(con, catalog.table, target, old_type, new_type):
                raise _refusal(catalog, new, f"column {source!r} is {new_type}, not {old_type}")
            widened[target] = new_type
    return widened


def _has_row(con: Connection, table: str, condition: str) -> bool:
    return bool(rows(con, f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1"))


def check_new_rows(con: Connection, catalog: Catalog, new: Catalog) -> None:
    """Refuse rows whose ids, positions and magnitudes the catalog has already, as it has if their file was loaded."""
    copied, column_map = _copied_columns(catalog, new), catalog.column_map
    places = column_map.inputs([*column_map.roles, *catalog.bands[:_COMPARED_BANDS]])
    targets = [catalog.stored[place] for place in places if catalog.stored[place] in copied] or list(copied)
    types = _types(con, catalog.table)
    ours = f"hash({', '.join(map(quote, targets))})"
    theirs = ", ".join(f"TRY_CAST({quote(copied[name])} AS {types[name.lower()]})" for name in targets)
    sample = f"SELECT DISTINCT hash({theirs}) AS x FROM (FROM {new.table} USING SAMPLE {_COMPARED_ROWS} (reservoir, 0))"
    known = f"SELECT {ours} FROM {catalog.table} WHERE {ours} IN (FROM sampled)"
    if value(con, f"WITH sampled AS MATERIALIZED ({sample}) SELECT bool_and(x IN ({known})) FROM sampled"):
        raise PhotozError(
            f"the rows of {new.sources[0]} are in the catalog already, and would be there twice. If that is meant, add "
            "--force."
        )


def append(con: Connection, catalog: Catalog, new: Catalog) -> Catalog:
    """Move the rows of `new` into `catalog`, and drop its table."""
    copied = _copied_columns(catalog, new)
    for column, kind in check(con, catalog, new).items():
        con.execute(f"ALTER TABLE {catalog.table} ALTER {quote(column)} TYPE {kind}")
    targets, values = (", ".join(map(quote, names)) for names in (copied, copied.values()))
    con.execute(f"INSERT INTO {catalog.table} ({targets}) SELECT {values} FROM {new.table}; DROP TABLE {new.table}")
    return replace(catalog, sources=catalog.sources + new.sources)


def _types(con: Connection, table: str) -> dict[str, str]:
    relation = con.sql(f"FROM {table}")
    return {name.lower(): str(kind) for name, kind in zip(relation.columns, relation.types, strict=True)}


def _fits(con: Connection, table: str, column: str, kind: str, other: str) -> bool:
    """Whether each value of a column comes back the same from another type. Numbers never turn into text."""
    name = quote(column)
    changed = f"TRY_CAST(TRY_CAST({name} AS {other}) AS {kind}) IS DISTINCT FROM {name}"
    if other in ("VARCHAR", "BOOLEAN") or kind == "BOOLEAN":
        changed = f"{name} IS NOT NULL"
    return not _has_row(con, table, changed)
