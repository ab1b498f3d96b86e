"""Which catalogs' columns each column of a query is made from, by a walk over DuckDB's own parse tree."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import duckdb

from photozdb.database.schema import Connection, rows, value
from photozdb.sqltext import quote

Node = dict[str, Any]
# A table, view or file in a FROM clause, and one of its columns. Both are in lower case.
Place = tuple[str, str]
# Stands for a call of ab() that removes extinction.
AB: Place = ("", "ab(")
# Functions that leave their first argument the same quantity.
_KEEPING = {"round", "nullif", "any_value", "first"}


@dataclass(frozen=True)
class Origin:
    places: frozenset[Place] = frozenset()
    # Whether the column is that quantity still, and not something worked out from it.
    is_same: bool = True


Columns = dict[str, Origin]
Identify = Callable[[str, duckdb.DuckDBPyRelation, list[str]], str]


def _nodes(tree: Any) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(child)


def _joined(origins: Iterable[Origin], *, is_same: bool = True) -> Origin:
    found = list(origins)
    places = frozenset(place for origin in found for place in origin.places)
    return Origin(places, is_same and all(origin.is_same for origin in found))


def _renamed(columns: Columns, names: list[str]) -> Columns:
    return dict(zip([*map(str.lower, names), *list(columns)[len(names) :]], columns.values(), strict=False))


class Tracer:
    """`identify(query, relation, texts)` names what a relation holds, given its query and the texts that name it.

    Views are looked through, except those in `stop_at` and the catalogs of attached databases.
    """

    def __init__(self, con: Connection, stop_at: set[str], identify: Identify) -> None:
        self._con, self._identify = con, identify
        views = rows(
            con,
            "SELECT lower(view_name), sql FROM duckdb_views() "
            "WHERE NOT internal AND sql <> '' AND coalesce(comment, '') NOT LIKE 'photozdb catalog%'",
        )
        self._views = {name: sql for name, sql in views if name not in stop_at}

    def columns(self, sql: str) -> Columns:
        """By lower-case name. Empty for anything but a SELECT."""
        statements = self._parsed(sql).get("statements")
        return self._query(statements[0]["node"], {}) if statements else {}

    def _parsed(self, sql: str) -> Node:
        return dict(json.loads(value(self._con, "SELECT json_serialize_sql(?)", [sql])))

    def _query(self, node: Node, ctes: dict[str, Columns]) -> Columns:
        for entry in node["cte_map"]["map"]:
            cte = entry["value"]
            ctes = ctes | {entry["key"].lower(): _renamed(self._query(cte["query_node"], ctes), cte["aliases"])}
        if node["type"] == "SELECT_NODE":
            return _select(node["select_list"], self._sources(node["from_table"], ctes))
        parts = [self._query(part, ctes) for part in node.get("children") or [node["left"]]]
        if node.get("setop_type") != "UNION_BY_NAME":
            parts = [_renamed(part, list(parts[0])) for part in parts]
        return {name: _joined(part[name] for part in parts if name in part) for own in parts for name in own}

    def _sources(self, node: Node, ctes: dict[str, Columns]) -> list[tuple[str, Columns]]:
        """Each relation of a FROM clause, with the name that qualifies its columns."""
        kind, name = node["type"], node.get("table_name", "")
        texts = [part["literal"].get("text", "") for part in _nodes(node.get("function")) if "literal" in part]
        if kind == "JOIN":
            return self._sources(node["left"], ctes) + self._sources(node["right"], ctes)
        if kind == "TABLE_FUNCTION" and node["function"]["function_name"] in ("xmatch", "query_table"):
            named = [text for text in texts if not re.fullmatch(r"[\d.]*", text)]
            return [(node["alias"].lower(), self._relation(f"FROM {quote(text)}", text, ctes)) for text in named]
        if kind == "SUBQUERY":
            columns = self._query(node["subquery"]["node"], ctes)
        elif kind == "BASE_TABLE":
            columns = self._relation(f"FROM {quote(*node['qualified_name']['path'])}", name, ctes)
        elif kind == "TABLE_FUNCTION":
            tree = self._parsed("FROM t")
            tree["statements"][0]["node"]["from_table"] = node
            columns = self._stored(value(self._con, "SELECT json_deserialize_sql(?)", [json.dumps(tree)]), texts)
        else:
            return []
        return [((node["alias"] or name).lower(), _renamed(columns, node["column_name_alias"]))]

    def _relation(self, query: str, name: str, ctes: dict[str, Columns]) -> Columns:
        if name.lower() in ctes:
            return ctes[name.lower()]
        if sql := self._views.pop(name.lower(), None):
            columns = self.columns(re.sub(r'^(?:"[^"]*"|[^"])*? AS ', "", sql, count=1))
            self._views[name.lower()] = sql
            return columns
        return self._stored(query, [name])

    def _stored(self, query: str, texts: list[str]) -> Columns:
        try:
            relation = self._con.sql(query)
            names = relation.columns
        except (duckdb.BinderException, duckdb.CatalogException):
            # It cannot stand alone, as unnest() of a neighbour's column cannot.
            return {}
        source = self._identify(query, relation, texts)
        return {name.lower(): Origin(frozenset({(source, name.lower())})) for name in names}


def _select(items: list[Node], sources: list[tuple[str, Columns]]) -> Columns:
    found: Columns = {}
    # An item may use those before it.
    scope = [*sources, ("", found)]
    for item in items:
        stars = (node for node in _nodes(item) if node.get("class") == "STAR" and (node is item or node["columns"]))
        if star := next(stars, None):
            given = _star(star, sources)
        else:
            name = item["alias"] or item.get("column_names", [f"#{len(found)}"])[-1]
            given = [(name.lower(), _expression(item, scope))]
        for name, origin in given:
            # DuckDB tells a repeated name from the first by a suffix.
            found[f"{name}_{len(found)}" if name in found else name] = origin
    return found


def _star(star: Node, sources: list[tuple[str, Columns]]) -> list[tuple[str, Origin]]:
    excluded = {("", name.lower()) for name in star["exclude_list"]}
    excluded |= {(item["table"].lower(), item["column"].lower()) for item in star["qualified_exclude_list"]}
    replaced = {item["key"].lower(): _expression(item["value"], sources) for item in star["replace_list"]}
    renamed = {item["key"]["column"].lower(): item["value"].lower() for item in star["rename_list"]}
    return [
        (renamed.get(name, name), replaced.get(name, origin))
        for alias, columns in sources
        if star["relation_name"].lower() in ("", alias)
        for name, origin in columns.items()
        if not excluded & {("", name), (alias, name)}
    ]


def _expression(node: Node, scope: list[tuple[str, Columns]]) -> Origin:
    if "column_names" in node:
        *_, qualifier, name = ["", *map(str.lower, node["column_names"])]
        return next((own[name] for alias, own in scope if qualifier in ("", alias) and name in own), Origin())
    function, arguments = node.get("function_name"), node.get("arguments", [])
    if function == "ab" and any(part["name"] in ("", "ebv") for part in arguments[2:]):
        return Origin(frozenset({AB}))
    if function in _KEEPING and arguments:
        return _expression(arguments[0]["expression"], scope)
    if node["class"] == "CAST":
        return _expression(node["child"], scope)
    return _joined((_expression(part, scope) for part in _nodes(node) if "column_names" in part), is_same=False)
