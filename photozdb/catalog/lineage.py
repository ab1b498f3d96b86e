"""What a query's result keeps of the catalogs that it reads: their filter set, corrections and column notes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from photozdb.catalog import record, view
from photozdb.catalog.record import Catalog
from photozdb.catalog.surveys import WISE
from photozdb.database.schema import Connection, value
from photozdb.formats import metadata


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(child)


def _inputs(expression: Any) -> set[str]:
    """The columns that an expression reads, and `ab(` if it calls that."""
    nodes = list(_nodes(expression))
    calls = {"ab(" for node in nodes if node.get("function_name") == "ab"}
    return calls | {node["column_names"][-1].lower() for node in nodes if "column_names" in node}


@dataclass(frozen=True)
class Lineage:
    # The catalogs whose views the query reads, and those whose tables it does.
    views: list[Catalog]
    tables: list[Catalog]
    # Each name that the query gives to something else, and the columns that it is made from.
    computed: dict[str, set[str]]

    @classmethod
    def of(cls, con: Connection, query: str) -> "Lineage":
        mentioned, computed = set(), dict[str, set[str]]()
        for node in _nodes(json.loads(value(con, "SELECT json_serialize_sql(?)", [query]))):
            if node.get("type") == "BASE_TABLE":
                mentioned.add(node["table_name"].lower())
            elif node.get("type") == "TABLE_FUNCTION":  # xmatch('a', 'b')
                mentioned |= {part["literal"].get("text", "").lower() for part in _nodes(node) if "literal" in part}
            named = [(item["key"], item["value"]) for item in node.get("replace_list", ())]
            named += [
                (item["value"], {"column_names": [item["key"]["column"]]}) for item in node.get("rename_list", ())
            ]
            if node.get("alias") and "class" in node:
                named.append((node["alias"], node))
            for name, expression in named:
                if expression.get("column_names", [""])[-1].lower() != name.lower():
                    computed.setdefault(name.lower(), set()).update(_inputs(expression))
        catalogs = record.every(con)
        return cls(
            [catalog for catalog in catalogs if catalog.name.lower() in mentioned],
            [catalog for catalog in catalogs if f"{catalog.name}_raw".lower() in mentioned],
            computed,
        )

    def corrected_bands(self, columns: list[str]) -> list[str]:
        """The result's columns that hold corrected AB magnitudes, from blue to red."""
        bands = [band for catalog in sorted(self.views, key=lambda c: -len(c.bands)) for band in catalog.bands]
        trusted, present = {"ab(", *map(str.lower, bands)}, set(map(str.lower, columns))
        kept = [
            band for band in bands if band.lower() in present and self.computed.get(band.lower(), trusted) & trusted
        ]
        return sorted(dict.fromkeys(kept), key=lambda band: band in WISE)

    def filter_sets(self, columns: list[str]) -> set[str | None]:
        """Those of the sources that may have given the result's optical bands."""
        optical = set(self.corrected_bands(columns)) - WISE.keys()
        giving = [catalog for catalog in self.views if optical & set(catalog.bands)]
        whole = [catalog for catalog in giving if optical <= set(catalog.bands)]
        others = [catalog for catalog in self.views + self.tables if set(catalog.bands) - WISE.keys()]
        return {catalog.filters for catalog in whole or giving or others}

    def stamp(self, columns: list[str]) -> dict[str, Any]:
        sets, bands = self.filter_sets(columns), self.corrected_bands(columns)
        present = set(map(str.lower, columns)) - self.computed.keys()
        models = [
            {"column": prefix} | {key: written[key] for key in ("model", "version", "hash")}
            for catalog in self.views + self.tables
            for prefix, written in catalog.annotations.items()
            if present & {(prefix + suffix).lower() for suffix in written["suffixes"]}
        ]
        found: dict[str, Any] = {"filters": sets.pop() if len(sets) == 1 else None} if sets else {}
        return found | ({"bands": bands} if bands else {}) | ({"models": models} if models else {})

    def described(self, schema: pa.Schema) -> pa.Schema:
        """The result's schema, with the notes of each column that the query passes on as it is."""
        by_source = [view.notes(catalog) for catalog in self.views + self.tables]

        def noted(field: pa.Field) -> pa.Field:
            found = [notes[name] for notes in by_source if (name := field.name.lower()) in notes]
            is_certain = found and field.name.lower() not in self.computed and found.count(found[0]) == len(found)
            return metadata.noted(field, **found[0]) if is_certain else field

        return metadata.stamped(pa.schema(map(noted, schema)), self.stamp(schema.names))
