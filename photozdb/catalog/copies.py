"""Corrected magnitudes outside a catalog's view: in a file that photozdb wrote, or a table copied from a view."""

import json

from duckdb import DuckDBPyRelation

from photozdb.catalog.layouts import chained
from photozdb.catalog.options import Options
from photozdb.catalog.reading import Reading
from photozdb.catalog.record import Catalog
from photozdb.catalog.surveys import double
from photozdb.database.schema import Connection, rows
from photozdb.formats import lakes, metadata
from photozdb.sqltext import quote

_COMPARED_ROWS, _COMPARED_BANDS = 200, 3


def catalog_behind(
    con: Connection, query: str, relation: DuckDBPyRelation, texts: list[str], catalogs: list[Catalog]
) -> Catalog | None:
    """One with the corrected bands and the filters of `relation`, which `query` gives and `texts` name, if any."""
    for text in texts:
        if lakes.is_parquet_name(text):
            entries = "SELECT decode(value) FROM parquet_kv_metadata(?) WHERE key = encode(?) LIMIT 1"
            for (entry,) in rows(con, entries, [text, metadata.KEY]):
                if "bands" in (stamp := json.loads(entry)):
                    return _stand_in(query, stamp["bands"], stamp.get("filters"))
    floats = {name.lower() for name, kind in zip(relation.columns, relation.types, strict=True) if kind == "DOUBLE"}
    # Only a table is sampled: a stream could not be read again.
    is_table = rows(con, "SELECT 1 FROM duckdb_tables() WHERE lower(table_name) = lower(?)", [" ".join(texts)])
    for catalog in catalogs if is_table else []:
        if _is_copy(con, query, catalog, [band for band in catalog.bands if band.lower() in floats]):
            return _stand_in(query, catalog.bands, catalog.filters)
    return _stand_in(query, chained(relation.columns), None) if "ebv_applied" in floats else None


def _stand_in(name: str, bands: list[str], filters: str | None) -> Catalog:
    return Catalog(name, [], Options(), Reading([], filters, {}, dict.fromkeys(bands, ""), "", None, {}), [], [])


def _is_copy(con: Connection, query: str, catalog: Catalog, bands: list[str]) -> bool:
    """No file's values equal, to the last bit, those from which extinction was removed. A lake is too long to scan."""
    if len(bands) < _COMPARED_BANDS or "files" in catalog.link or catalog.reading.ebv_applied == double("NULL"):
        return False
    listed = ", ".join(map(quote, bands[:_COMPARED_BANDS]))
    sample = f"SELECT {listed} FROM ({query}) WHERE least({listed}) < 99 LIMIT {_COMPARED_ROWS}"
    same = f"SELECT 1 FROM {catalog.view} SEMI JOIN ({sample}) USING ({listed}) WHERE ebv_applied > 0 LIMIT 1"
    return bool(rows(con, same))
