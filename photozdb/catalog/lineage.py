"""What a query's result keeps of the catalogs that it reads: their filter set, corrections and column notes."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyRelation

from photozdb.catalog import copies, origins, record, view
from photozdb.catalog.probe import CORRECTED
from photozdb.catalog.record import Catalog
from photozdb.catalog.surveys import WISE
from photozdb.database.schema import Connection
from photozdb.formats import metadata

_AB = origins.AB[1]


@dataclass(frozen=True)
class Lineage:
    # The catalogs whose views give the result a column, and those whose tables do.
    views: list[Catalog]
    tables: list[Catalog]
    # Each column that is not theirs of that name, and the views' columns that it is made from.
    computed: dict[str, set[str]]
    # Of those, each that is one column of theirs under another name.
    renamed: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, con: Connection, query: str, columns: list[str]) -> "Lineage":
        """`columns` are the names of the query's."""
        catalogs = record.every(con)
        views = {catalog.name.lower(): catalog for catalog in catalogs}
        tables = {f"{name}_raw": catalog for name, catalog in views.items()}

        def identify(source: str, relation: DuckDBPyRelation, texts: list[str]) -> str:
            if texts and (name := texts[0].lower()) in views | tables:
                return name
            if saved := copies.catalog_behind(con, source, relation, texts, catalogs):
                views[source] = saved
            return source

        traced = origins.Tracer(con, {*views, *tables}, identify).columns(query)
        ours = views | tables
        used, computed, renamed = dict[str, str](), dict[str, set[str]](), dict[str, str]()
        for name in map(str.lower, columns):
            origin = traced.get(name, origins.Origin())
            used |= dict(sorted(origin.places))
            known = {place for place in origin.places if place[0] in ours or place == origins.AB}
            same = {column for _, column in known} if origin.is_same and known == origin.places else set()
            if same != {name}:
                computed[name] = {column for source, column in known if source not in tables}
                renamed |= {name: same.pop()} if len(same) == 1 else {}
        read_views, read_tables = ([own[source] for source in used if source in own] for own in (views, tables))
        return cls(read_views, read_tables, computed, renamed)

    def corrected_bands(self, columns: list[str]) -> list[str]:
        """The result's columns that hold corrected AB magnitudes, from blue to red."""
        bands = [band for catalog in sorted(self.views, key=lambda c: -len(c.bands)) for band in catalog.bands]
        trusted, present = {_AB, *map(str.lower, bands)}, set(map(str.lower, columns))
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
        # A saved view that does not say its filters leaves them to be told from its columns.
        return {catalog.filters for catalog in whole or giving or others if catalog.filters or catalog.sources}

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
        # An empty list says that a view's `ebv_applied` vouches for no other column of the result.
        found |= {"bands": bands} if bands or "ebv_applied" in present else {}
        return found | ({"models": models} if models else {})

    def described(self, schema: pa.Schema) -> pa.Schema:
        """The result's schema, with the notes of each column that the query passes on as it is."""
        by_source = [view.notes(catalog) for catalog in self.views + self.tables]
        by_source.append({_AB: {"description": CORRECTED, "unit": "mag", "ucd": "phot.mag"}})

        def noted(column: pa.Field) -> pa.Field:
            name = column.name.lower()
            found = [notes[own] for notes in by_source if (own := self.renamed.get(name, name)) in notes]
            is_passed_on = name in self.renamed or name not in self.computed
            is_certain = found and is_passed_on and found.count(found[0]) == len(found)
            return metadata.noted(column, **found[0]) if is_certain else column

        return metadata.attach(pa.schema(map(noted, schema)), self.stamp(schema.names))
