"""`load --link`: a catalog whose table is a view of Parquet files, or of a table of the user's."""

from pathlib import Path
from typing import Any

from photozdb.catalog import inputs, record
from photozdb.catalog.options import Options
from photozdb.catalog.record import Catalog
from photozdb.database.schema import Connection, rows
from photozdb.errors import PhotozError
from photozdb.formats import lakes, sources
from photozdb.formats.delimited import glob_escaped
from photozdb.sqltext import quote


def link(con: Connection, name: str, items: list[Any], options: Options, old: Catalog | None) -> Catalog:
    if options.uses_dust_map:
        raise PhotozError("--ebv sfd stores a column, which a link cannot. Leave out --link, or use annotate -o.")
    if relation := inputs.relation_named(con, items[0]) if len(items) == 1 else None:
        if relation[0] == "temp" or (old and relation[-1].lower() in (name.lower(), f"{name}_raw".lower())):
            raise PhotozError(f"{items[0]!r} would be gone before the link is. Leave out --link, to copy it.")
        # With a star, the catalog shows columns that are added to the table later.
        query, target = f"FROM {quote(*relation)}", {"table": relation}
        source, options = inputs.queried(con, inputs.Query(query), options)
    else:
        target = {"files": [pattern for item in items for pattern in _patterns(con, item)]}
        label = items[0].source if isinstance(items[0], lakes.Lake) else str(Path(items[0]).expanduser().absolute())
        hive = all(isinstance(item, lakes.Lake) and inputs.is_partitioned(item) for item in items)
        with sources.reporting(label):
            unite = _must_unite(con, target["files"])
            source = sources.parquet(label, target["files"], con, names=options.names, hive=hive, unite=unite)
        query = source.query
    with sources.reporting(source.label):
        catalog = inputs.catalog_of(
            name, source, options, inputs.reading_of(con, source.query, source, options), target
        )
    if old:
        record.drop(con, old)
    pairs = zip(con.sql(query).columns, catalog.stored, strict=False)
    renames = ", ".join(f"{quote(own)} AS {quote(new)}" for own, new in pairs if own != new)
    con.execute(f"CREATE VIEW {catalog.table} AS SELECT * {f'RENAME ({renames})' if renames else ''} FROM ({query})")
    return catalog


def _must_unite(con: Connection, patterns: list[str]) -> bool:
    """Whether the files differ in their columns or types. Each query must then read every file's footer."""
    schemas = lakes.schemas_of(lakes.filesystem("/")[0], [path for (path,) in rows(con, "FROM glob(?)", [patterns])])
    first, *rest = lakes.alike(schemas)
    if rest:
        raise PhotozError(
            f"{first[0]} and {rest[0][0]} cannot be one table: they differ in their corrections or filters, or one has "
            "floats where the other has long integers. Link them apart, or leave out --link."
        )
    return len({frozenset(zip(schema.names, schema.types, strict=True)) for schema in schemas.values()}) > 1


def _patterns(con: Connection, item: Any) -> list[str]:
    """A glob where one finds just the lake's files, so that files added later are seen. Else the files."""
    if isinstance(item, lakes.Lake) and item.is_local:
        folder = glob_escaped(item.root) + ("/dataset/Norder=*" if item.is_hats else "")
        pattern = item.source if lakes.is_glob(item.source) else f"{folder}/**/*{Path(next(iter(item.files))).suffix}"
        paths = [item.path(file) for file in item.files]
        is_exact = sorted(path for (path,) in rows(con, "FROM glob(?)", [pattern])) == paths
        return [pattern] if is_exact else list(map(glob_escaped, paths))
    if isinstance(item, str | Path) and not sources.is_url(item):
        path = Path(item).expanduser().absolute()
        if not path.is_file():
            raise PhotozError(f"there is no file or table {item}. Check the name.")
        if sources.kind_of(path) == "parquet":
            return [glob_escaped(path)]
    raise PhotozError("--link takes local Parquet files, or one table. Leave it out, to copy the rows.")
