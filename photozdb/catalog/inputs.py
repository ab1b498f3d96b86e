"""Whatever `load` and `annotate` are given, as sources; and one source copied into a table and read."""

import glob
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from photozdb.catalog import extinction, view
from photozdb.catalog.lineage import Lineage
from photozdb.catalog.options import Options
from photozdb.catalog.probe import Probe
from photozdb.catalog.reading import Reading, read
from photozdb.catalog.record import Catalog
from photozdb.console import notice
from photozdb.database import progress, schema
from photozdb.database.schema import Connection, rows, value
from photozdb.errors import PhotozError, explained
from photozdb.formats import lakes, metadata, sources
from photozdb.formats.delimited import glob_escaped
from photozdb.formats.sources import Source, TypesMisjudged
from photozdb.sqltext import quote

T = TypeVar("T")


@dataclass(frozen=True)
class Query:
    sql: str


def expand(source: Any) -> list[Any]:
    """One source or several, with each lake found and each other glob spelt out."""
    found: list[Any] = []
    for item in source if isinstance(source, list | tuple) else [source]:
        if lake := lakes.find(item):
            lake.tell_others()
            found.append(lake)
        elif isinstance(item, str) and not sources.is_url(item) and lakes.is_glob(item):
            found += sorted(glob.glob(item, recursive=True)) or [item]  # noqa: PTH207
        else:
            found.append(item)
    return found


def retrying(con: Connection, attempt: Callable[[bool], T]) -> T:
    """Call `attempt(thorough)`, and again if a text file needs it. The caller's transaction allows one try."""
    if not schema.in_transaction(con):
        try:
            return attempt(False)
        except TypesMisjudged:
            pass
    return attempt(True)


def is_partitioned(lake: lakes.Lake) -> bool:
    return all("=" in file.rpartition("/")[0] for file in lake.files)


@contextmanager
def opened(con: Connection, source: Any, options: Options, *, thorough: bool) -> Iterator[Source]:
    if not isinstance(source, lakes.Lake):
        with sources.opened(con, source, names=options.names, encoding=options.encoding, thorough=thorough) as found:
            yield found
        return
    label = sources.label_of(source.source)
    folder = nullcontext(source.root) if source.is_local else tempfile.TemporaryDirectory(prefix="photozdb-")
    with folder as root, sources.reporting(label):
        paths = [f"{root}/{file}" for file in source.files]
        if not source.is_local:
            source.fs.get([source.path(file) for file in source.files], paths)
        patterns = list(map(glob_escaped, paths))
        yield sources.parquet(label, patterns, con, names=options.names, hive=is_partitioned(source), unite=True)


def relation_named(con: Connection, source: Any) -> list[str] | None:
    """The database, schema and name of the table or view that `source` names, unless it names a file."""
    if not isinstance(source, str) or Path(source).exists():
        return None
    found = rows(
        con,
        "SELECT table_catalog, table_schema, table_name FROM information_schema.tables "
        "WHERE lower($1) IN (lower(concat_ws('.', table_catalog, table_schema, table_name)), "
        "lower(table_catalog || '.' || table_name), lower(table_schema || '.' || table_name), lower(table_name)) "
        "ORDER BY table_catalog <> current_database(), table_schema <> current_schema()",
        [source],
    )
    if not found:
        return None
    # Without its own database's name, which changes with the file's.
    return list(found[0][found[0][0] == value(con, "SELECT current_database()") :])


def queried(con: Connection, given: Query, options: Options) -> tuple[Source, Options]:
    """A query as a source that keeps the filter set and the corrections of the catalogs that it reads."""
    label = query = given.sql.strip().rstrip(";")
    with explained("--query"):
        if [statement.type.name for statement in con.extract_statements(query)] != ["SELECT"]:
            raise PhotozError("--query takes one SELECT statement.")
        query = f"FROM ({query}\n)"
        names = con.sql(query).columns
    lineage = Lineage.of(con, query, names)
    described = lineage.described(pa.schema([(name, pa.null()) for name in names]))
    fields, stamp = list(described), metadata.read(described)
    if not (options.filters or options.bands) and len(sets := lineage.filter_sets(names)) > 1:
        raise PhotozError(
            f"the query reads catalogs with different filters ({', '.join(sorted(map(str, sets)))}). "
            "Say which its bands are with --filters, or give them with --band."
        )
    if lineage.tables and not stamp.get("bands"):
        # Rows of a catalog's table are read as its file was.
        origin = lineage.tables[0]
        original = dict(zip(origin.stored, origin.reading.names, strict=True))
        fields = [field.with_name(original.get(field.name, field.name)) for field in fields]
        options = _inherited(origin.options) if options == Options() else options
    return sources.of_query(label, query, metadata.attach(pa.schema(fields), stamp), options.names), options


def _inherited(options: Options) -> Options:
    """A catalog's options, as they apply to its table. What the dust map said is a column of that."""
    return replace(options, names=None, ebv="ebv_sfd" if options.uses_dust_map else options.ebv)


def reading_of(con: Connection, query: str, source: Source, options: Options, wise: str | None = None) -> Reading:
    if options.uses_dust_map:
        extinction.enable_lookup(con)
    return read(Probe(con, query, source.fields), options, source.metadata, wise)


def catalog_of(name: str, source: Source, options: Options, reading: Reading, link: dict[str, list[str]]) -> Catalog:
    notes = [metadata.notes(field) for field in source.fields]
    notes += [{}] * (len(reading.names) - len(notes))
    return Catalog(name, [source.label], options, reading, view.stored_names(reading), notes, link)


def copy(con: Connection, source: Source, table: str) -> int:
    """Copy a source into a new table, and give the number of its rows."""
    statement = f"CREATE TABLE {quote(table)} AS {source.query}"
    return progress.execute(con, statement, f"Reading {source.label}", lambda: source.share_read)


def tell(heading: str, report: dict[str, str]) -> None:
    notice("\n".join([heading, *(f"  {key:<11} {text}" for key, text in report.items())]))


@contextmanager
def probed(
    con: Connection, table: pa.Table, options: Options, wise: str | None = None
) -> Iterator[tuple[str, Reading]]:
    """A query for a table in memory, which holds within the block, and its reading."""
    source = Source("the table", "FROM _photoz_probed", list(table.schema), metadata.read(table.schema))
    if options.names is not None:
        raise PhotozError("--names is for files with no header, and these columns have names. Leave it out.")
    con.register("_photoz_probed", table.rename_columns(metadata.distinct_names(table.schema.names)))
    try:
        yield source.query, reading_of(con, source.query, source, options, wise)
    finally:
        con.unregister("_photoz_probed")
