"""The tables and views that a query names, and what they say of its result as a whole."""

import json
import re
from dataclasses import dataclass
from typing import Any

from photozdb.catalog import record
from photozdb.catalog.record import Catalog
from photozdb.database.schema import Connection, rows, value
from photozdb.photometry.bands import KNOWN, PLAIN

# They take tables by name.
_TABLE_FUNCTIONS = ("xmatch", "query_table")
_ROW_MAKERS = ("unnest", "range", "generate_series")
_RELATIONS = """
SELECT table_catalog, table_schema, table_name, table_catalog = current_database() AND table_schema = current_schema()
FROM information_schema.tables
WHERE lower($1) IN (
    lower(concat_ws('.', table_catalog, table_schema, table_name)), lower(table_catalog || '.' || table_name),
    lower(table_schema || '.' || table_name), lower(table_name)
)
ORDER BY table_catalog <> current_database(), table_schema <> current_schema()
"""
VIEW_QUERY = (
    "SELECT sql FROM duckdb_views() "
    "WHERE database_name = current_database() AND schema_name = current_schema() AND lower(view_name) = lower(?)"
)


def query_of(definition: str) -> str:
    """The query in a CREATE VIEW statement."""
    return re.sub(r'^(?:"[^"]*"|[^"])*? AS ', "", definition, count=1)


def path_of(con: Connection, name: str) -> list[str] | None:
    """The database, schema and name of a table or view; without the first if it is this one, whose name may change."""
    for database, *path, _ in rows(con, _RELATIONS, [name])[:1]:
        return path if database == value(con, "SELECT current_database()") else [database, *path]
    return None


@dataclass
class Read:
    # The catalogs whose views a query reads, and those whose tables it reads.
    views: list[Catalog]
    tables: list[Catalog]
    # Whether it reads anything else; and of that, a copy of a view or another database's.
    has_others: bool = False
    has_foreign_view: bool = False

    @classmethod
    def by(cls, con: Connection, query: str) -> "Read":
        """The user's own views and macros are looked through."""
        catalogs = {catalog.name.lower(): catalog for catalog in record.every(con)}
        read, pending, seen = cls([], []), _named_in(con, query), set()
        while pending:
            kind, name = pending.pop(0)
            if (kind, name) in seen:
                continue
            seen.add((kind, name))
            if kind == "function":
                macros = "SELECT macro_definition FROM duckdb_functions() WHERE lower(function_name) = ?"
                bodies = [] if name.startswith("read_") else [body for (body,) in rows(con, macros, [name]) if body]
                pending += [named for body in bodies for named in _named_in(con, body)]
                read.has_others |= not bodies
            elif not (matches := rows(con, _RELATIONS, [name])):
                read.has_others = True
            else:
                *path, is_here = matches[0]
                if is_here and (catalog := catalogs.get(path[-1].lower())):
                    read.views.append(catalog)
                elif is_here and (catalog := catalogs.get(path[-1].lower().removesuffix("_raw"))):
                    read.tables.append(catalog)
                else:
                    pending += read._look_through(con, path)
        return read

    def _look_through(self, con: Connection, path: list[str]) -> list[tuple[str, str]]:
        where = "database_name = ? AND schema_name = ? AND {} = ?"
        columns = f"FROM duckdb_columns() WHERE {where.format('table_name')} AND column_name = 'ebv_applied'"
        is_marked = bool(rows(con, columns, path))
        views = rows(con, f"SELECT sql FROM duckdb_views() WHERE {where.format('view_name')} AND sql <> ''", path)
        self.has_foreign_view |= is_marked
        self.has_others |= not views
        return [named for (sql,) in views for named in _named_in(con, query_of(sql))]

    def metadata(self) -> dict[str, Any]:
        """photozdb's entry for the query's result. It holds for the whole, whichever columns were selected."""
        catalogs = [catalog for catalog in self.views + self.tables if set(catalog.bands) - {"w1", "w2"}]
        entry: dict[str, Any] = {"reads_view": self.has_foreign_view or any(view.bands for view in self.views)}
        filter_sets = {catalog.filters for catalog in catalogs}
        if len(filter_sets) == 1 and not self.has_others:
            entry["filters"] = filter_sets.pop()
        elif any(each.filters != "sdss" and (each.is_outdated or each in self.tables) for each in catalogs):
            # Plain names may be those of any of them.
            entry["filters"] = None
        return entry | bands_entry(self.views)


def dependents(con: Connection, catalog: Catalog) -> list[str]:
    """The other views and the macros that read a catalog's view or table."""
    stored = """
    SELECT 'view', view_name, sql FROM duckdb_views() WHERE database_name = current_database() AND NOT internal
    UNION ALL
    SELECT 'macro', function_name, macro_definition FROM duckdb_functions()
    WHERE database_name = current_database() AND macro_definition NOTNULL AND NOT internal
    """
    names = []
    for kind, name, sql in rows(con, stored):
        read = Read.by(con, query_of(sql) if kind == "view" else f"SELECT ({sql})")
        if catalog in read.views + read.tables and (kind, name.lower()) != ("view", catalog.name.lower()):
            names.append(f"{kind} {name!r}")
    return names


def bands_entry(views: list[Catalog]) -> dict[str, Any]:
    """The views' own bands, with any curves; and their bands from which extinction was not removed."""
    own = {
        band: view.column_map.curves.get(band)
        for view in views
        for band in view.view_bands
        if band not in (*KNOWN, *PLAIN)
    }
    reddened = [band for view in views for band, state in view.column_map.dereddening.items() if state == "none"]
    return {key: part for key, part in {"own_bands": own, "reddened": reddened}.items() if part}


def _named_in(con: Connection, sql: str) -> list[tuple[str, str]]:
    """Each ("table", name) and ("function", name) in the FROM clauses of DuckDB's own parse tree."""
    named, local = [], set[tuple[str, str]]()

    def visit(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("type") == "BASE_TABLE":
            named.append(("table", ".".join(node["qualified_name"]["path"]).lower()))
        elif node.get("type") == "TABLE_FUNCTION":
            function = node["function"]["function_name"].lower()
            if function in _TABLE_FUNCTIONS:
                parts = (argument["expression"] for argument in node["function"]["arguments"][:2])
                names = (
                    ".".join(part.get("column_names", ())) or part.get("literal", {}).get("text") for part in parts
                )
                named.extend(("table", str(name).lower()) for name in names)
            elif function not in _ROW_MAKERS:
                named.append(("function", function))
        local.update(("table", entry["key"].lower()) for entry in node.get("cte_map", {}).get("map", ()))
        return node

    json.loads(value(con, "SELECT json_serialize_sql(?)", [sql]), object_hook=visit)
    # A WITH clause may read the very table whose name it takes.
    return [each for each in named if each not in local or rows(con, _RELATIONS, [each[1]])]
