"""The unit, description and UCD of each column of a view or of a query's result. No number depends on them."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from photozdb.catalog import relations
from photozdb.catalog.record import Catalog
from photozdb.database.schema import Connection
from photozdb.formats import metadata
from photozdb.model.outputs import OUTPUTS, Output
from photozdb.photometry.bands import KNOWN, error_name
from photozdb.sqltext import quote

Note = dict[str, str]
_NOTES = {
    "id": {"description": "Object identifier", "ucd": "meta.id;meta.main"},
    "ra": {"description": "Right ascension", "unit": "deg", "ucd": "pos.eq.ra;meta.main"},
    "dec": {"description": "Declination", "unit": "deg", "ucd": "pos.eq.dec;meta.main"},
    "z_spec": {"description": "Spectroscopic redshift, where it can serve as a label", "ucd": "src.redshift"},
    "kind_spec": {"description": "Star, galaxy or quasar, by its spectrum", "ucd": "src.class"},
    "ebv_applied": {
        "description": "The E(B-V) whose extinction was removed",
        "unit": "mag",
        "ucd": "phot.color.excess",
    },
}
_DEREDDENING = {
    "removed": "with extinction removed",
    "assumed": "as they were given, with no extinction removed on loading",
    "none": "with extinction not removed",
}
_BY_SUFFIX = {output.suffix: output for output in OUTPUTS}


def estimate_notes(output: Output, provenance: Mapping[str, Any], filters: str | None) -> Note:
    model = f"model {provenance['model']}@{provenance['version']}, sha256 {provenance['hash']}"
    return {"description": f"{output.description}; {model}, filters {filters or 'unknown'}", "ucd": output.ucd}


def comment(note: Note) -> str:
    return " ".join(filter(None, [note.get("description"), f"[{note['unit']}]" if "unit" in note else None]))


def summary(catalog: Catalog) -> str:
    """One sentence on what was corrected."""
    states = dict(zip(catalog.view_bands, map(catalog.column_map.dereddening.get, catalog.bands), strict=True))
    groups = {words: [band for band in states if states[band] == state] for state, words in _DEREDDENING.items()}
    parts = [f"{', '.join(bands)}, {words}" for words, bands in groups.items() if bands]
    return f"AB magnitudes in {'; '.join(parts)}" if parts else "No magnitudes"


def column_notes(catalog: Catalog) -> dict[str, Note]:
    """Those of the view's columns, by their names in lower case."""
    column_map = catalog.column_map
    notes = dict(zip(catalog.stored, catalog.notes, strict=True))
    notes |= {name: _NOTES[name] for name in (*column_map.roles, "ebv_applied")}
    for band, name in zip(catalog.bands, catalog.view_bands, strict=True):
        filters = KNOWN[band].filters if band in KNOWN else catalog.filters or "unknown"
        what = "Corrected AB magnitude" if column_map.dereddening[band] == "removed" else "AB magnitude"
        description = f"{what} in {name}, filters {filters}; 99 if not detected"
        notes[name] = {"description": description, "unit": "mag", "ucd": "phot.mag"}
        if error_name(band) in column_map.errors and not catalog.is_outdated:
            description = f"Error of {name}; beside a 99, the 1 sigma limiting magnitude"
            notes[error_name(name)] = {"description": description, "unit": "mag", "ucd": "stat.error;phot.mag"}
    for name, (blue, red) in catalog.colours.items():
        notes[name] = {"description": f"AB colour {blue} - {red}", "unit": "mag", "ucd": "phot.color"}
    for prefix, entry in catalog.annotations.items():
        notes |= {prefix + end: estimate_notes(_BY_SUFFIX[end], entry, catalog.filters) for end in entry["suffixes"]}
    return {name.lower(): note for name, note in notes.items()}


def _noted(catalog: Catalog, schema: pa.Schema) -> pa.Schema:
    notes = column_notes(catalog)
    fields = [metadata.noted(field, **notes.get(field.name.lower(), {})) for field in schema]
    models = [
        {"column": prefix} | {key: part for key, part in entry.items() if key != "checksum"}
        for prefix, entry in catalog.annotations.items()
    ]
    return metadata.attach(pa.schema(fields), {"models": models} if models else {})


def described(catalog: Catalog, schema: pa.Schema) -> pa.Schema:
    """The view's schema, with its columns' notes and photozdb's entry."""
    noted = _noted(catalog, schema)
    entry = {"filters": catalog.filters, "bands": catalog.view_bands} | relations.bands_entry([catalog])
    return metadata.attach(noted, entry | metadata.read(noted))


def described_query(
    con: Connection, sql: str, schema: pa.Schema, *, tables: Mapping[str, pa.Schema] | None = None
) -> pa.Schema:
    """A result's schema, in which each column that the query passes on unchanged keeps its notes and its model.

    `tables` are the described schemas of the relations that it may read. By default they are the catalogs'.
    """
    entry: dict[str, Any] = {}
    if tables is None:
        read = relations.Read.by(con, sql)
        entry = read.metadata() if read.views or read.tables or read.has_foreign_view else {}
        named = {catalog.name: catalog for catalog in read.views} | {f"{each.name}_raw": each for each in read.tables}
        tables = {
            name: _noted(catalog, pa.schema((column, pa.null()) for column in con.sql(f"FROM {quote(name)}").columns))
            for name, catalog in named.items()
        }
    tables = {name.lower(): table for name, table in tables.items()}
    origins = _origins(sql, tables) if tables else {}
    fields, models = [], dict[tuple[str, str], dict[str, Any]]()
    for field in schema:
        table, name = origins.get(field.name.lower(), (None, ""))
        source = next((each for each in tables[table] if each.name.lower() == name), None) if table else None
        fields.append(
            field.with_metadata((field.metadata or {}) | source.metadata) if source and source.metadata else field
        )
        for model in metadata.read(tables[table]).get("models", ()) if table else ():
            for suffix in (end for end in model.get("suffixes", ()) if (model["column"] + end).lower() == name):
                # Under another name, an estimate keeps its model if it keeps its suffix.
                is_named = field.name.lower().endswith(suffix)
                prefix = field.name[: len(field.name) - len(suffix)] if is_named else model["column"]
                kept = models.setdefault((prefix, model["hash"]), model | {"column": prefix, "suffixes": []})
                kept["suffixes"] += [suffix] * is_named
    return metadata.attach(pa.schema(fields), entry | ({"models": list(models.values())} if models else {}))


def _origins(sql: str, tables: Mapping[str, pa.Schema]) -> dict[str, tuple[str, str]]:
    """The table and column that each column of a query is, if it is one unchanged. All names are in lower case."""
    from sqlglot import exp, parse_one
    from sqlglot.errors import SqlglotError
    from sqlglot.optimizer.qualify import qualify
    from sqlglot.optimizer.scope import Scope, traverse_scope

    columns: dict[str, Any] = {
        name: dict.fromkeys(map(str.lower, table.names), "UNKNOWN") for name, table in tables.items()
    }
    by_scope: dict[int, dict[str, tuple[str, str] | None]] = {}

    def origin(scope: Scope, node: exp.Expr) -> tuple[str, str] | None:
        source = scope.sources.get(node.table) if isinstance(node, exp.Column) else None
        if isinstance(source, Scope):
            return by_scope.get(id(source.expression), {}).get(node.name)
        return (source.name, node.name) if source is not None and node.name in columns.get(source.name, ()) else None

    try:
        tree = qualify(
            parse_one(sql, read="duckdb"),
            dialect="duckdb",
            schema=columns,
            validate_qualify_columns=False,
            identify=False,
        )
        origins: dict[str, tuple[str, str] | None] = {}
        for scope in traverse_scope(tree):
            if isinstance(union := scope.expression, exp.SetOperation):
                left, right = (by_scope.get(id(part.unnest()), {}) for part in (union.left, union.right))
                origins = {name: each for name, each in left.items() if each and right.get(name) == each}
            else:
                selects = reversed(getattr(scope.expression, "selects", []))
                origins = {select.alias_or_name: origin(scope, select.unalias()) for select in selects}
            by_scope[id(scope.expression)] = origins
    except SqlglotError:
        # DuckDB has syntax that sqlglot lacks.
        return {}
    return {name: each for name, each in origins.items() if each}
