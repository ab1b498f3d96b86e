"""Where only colours tell Vega from AB, the Parquet files of one catalog must all be the one or all the other."""

from collections.abc import Iterable, Sequence

from photozdb.catalog import record, relations
from photozdb.catalog.column_map import ColumnMap
from photozdb.catalog.options import Options
from photozdb.catalog.record import Catalog
from photozdb.database.schema import Connection, rows
from photozdb.errors import PhotozError
from photozdb.sqltext import quote


def paths_of(con: Connection, patterns: list[str]) -> list[str]:
    return [path for (path,) in rows(con, "FROM glob(?)", [patterns])]


def check_wise(con: Connection, paths: Iterable[str], column_map: ColumnMap, options: Options, label: str) -> None:
    from photozdb.catalog.detection import contradicts
    from photozdb.formats import metadata, sources
    from photozdb.formats.delimited import glob_escaped

    for path in paths if column_map.wise_evidence else ():
        part = sources.parquet(path, [glob_escaped(path)], con, names=options.names)
        # With every column of the whole, though this file may lack some.
        columns = ", ".join(f"NULL AS {quote(name)}" for name in metadata.distinct_names(column_map.names))
        if contradicts(con, f"(SELECT {columns} LIMIT 0) UNION ALL BY NAME ({part.query})", column_map):
            raise PhotozError(
                f"by their colours, WISE is {column_map.wise} in the first rows of {label}, and not in {path}. "
                "Keep that file apart, or load them all with --wise vega|ab to say that they are alike."
            )


def _added(con: Connection, catalog: Catalog) -> list[str]:
    """The files that have joined a link, since it was made from its `checked` ones."""
    if "checked" not in catalog.link:
        return []
    return sorted(set(paths_of(con, catalog.link["files"])) - set(catalog.link["checked"]))


def check_added(con: Connection, catalog: Catalog) -> None:
    if added := _added(con, catalog):
        _check(con, added, catalog)


def check_query(con: Connection, statements: Sequence[str]) -> None:
    """The same, for the catalogs that a statement names, or that a SELECT reads through other views."""
    for catalog in record.every(con):
        if (added := _added(con, catalog)) and any(_reads(con, statement, catalog) for statement in statements):
            _check(con, added, catalog)


def _reads(con: Connection, statement: str, catalog: Catalog) -> bool:
    return catalog.name.lower() in statement.lower() or catalog in relations.Read.by(con, statement).views


def _check(con: Connection, paths: list[str], catalog: Catalog) -> None:
    check_wise(con, paths, catalog.column_map, catalog.options, f"catalog {catalog.name!r}")
