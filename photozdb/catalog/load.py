"""`load`: make a catalog, which is a table of a file's values and a view of corrected magnitudes.

Sources are first copied into tables of their own and checked. Only then is anything of the user's changed.
"""

import glob
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb
import pyarrow as pa

from photozdb import files
from photozdb.catalog import dust_map, file_checks, merge, notes, record, relations, view
from photozdb.catalog.column_map import ColumnMap, render
from photozdb.catalog.detection import detect
from photozdb.catalog.options import Options
from photozdb.catalog.record import Catalog
from photozdb.console import notice
from photozdb.database import connection, progress, schema
from photozdb.database.functions import ready
from photozdb.database.schema import Connection, rows
from photozdb.errors import PhotozError, explained
from photozdb.formats import lakes, metadata, sources
from photozdb.formats.delimited import glob_escaped
from photozdb.formats.sources import Source, TypesMisjudged
from photozdb.sqltext import quote

T = TypeVar("T")
# The names of the catalogs in the making: all the sources so far, and the next one.
_STAGED, _NEXT = "_photoz_staged", "_photoz_next"


@dataclass(frozen=True)
class _Query:
    sql: str


class Staged(NamedTuple):
    """Rows that can be read more than once. `schema` has their columns' own names and notes."""

    con: Connection
    query: str
    schema: pa.Schema
    column_map: ColumnMap
    label: str


def load(
    con: Connection,
    source: Any = None,
    *,
    name: str | None = None,
    query: str | None = None,
    link: bool = False,
    replace: bool = False,
    append: bool = False,
    force: bool = False,
    **layout: Any,
) -> int:
    """Make the view `name` and the table `name_raw`, say how the source was read, and give the rows added.

    `source` is a file, folder, glob or URL, a table of the database, a table in memory, or a list of them. `layout`
    takes the command's layout options: `columns`, `bands`, `errors`, `curves`, `flux_unit`, `ebv`, `dereddened`,
    `wise`, `filters`, `names` and `encoding`. `force` appends rows that the catalog has already. A linked catalog's
    rows are not counted.
    """
    options, items = Options.of(**layout), [] if source is None else _expanded(source)
    if bool(items) == (query is not None):
        raise PhotozError("give load a file to read, or --query SQL, and not both.")
    if append and (replace or link):
        raise PhotozError(f"--append cannot go with --{'replace' if replace else 'link'}. Give one.")
    if link and query is not None:
        raise PhotozError("--link takes Parquet files or a table. Make a view of the query, and link that.")
    name = _checked_name(name, items)
    if query is not None:
        items = [_Query(query)]
        ready(con)
    schema.check_writable(con)
    old = _existing(con, name, replace=replace, append=append)
    # Appended files are read as the first was, unless options say otherwise.
    if append and old and options == Options():
        options = old.options
    if options.uses_dust_map:
        dust_map.enable(con)

    def attempt(thorough: bool) -> tuple[int, dict[str, str]]:
        with schema.transaction(con), _staging(con):
            if link:
                catalog, added = _linked(con, items, options, old), 0
            else:
                catalog, added = _copied(con, items, options, old if append else None, force=force, thorough=thorough)
            with explained("the layout options"):
                report = _report(con, catalog)
            if append and old:
                catalog = merge.append(con, old, catalog)
            with schema.writing(con):
                catalog = catalog if append and old else _settled(con, catalog, name, old)
                record.save(con, catalog)
                view.create(con, catalog)
            return added, report

    # ALP-RD takes a third of the time of a load, to make floats of full precision a sixth smaller.
    with schema.setting(con, "disabled_compression_methods", "alprd"):
        added, report = _retrying(con, attempt)
    tell(f"Linked {name!r}" if link else f"{'Appended' if append else 'Loaded'} {added:,} rows to {name!r}", report)
    return added


@contextmanager
def staged(item: Any, options: Options) -> Iterator[Staged]:
    """One file, URL or table in memory, as `load` would read it, in a scratch database."""
    with connection.scratch() as con:

        def attempt(thorough: bool) -> Source:
            with _opened(con, item, options, None, thorough=thorough) as source:
                if not source.is_lasting:
                    _copy(con, source, quote(_STAGED))
                return source

        source = _retrying(con, attempt)
        query = f"FROM ({source.query})" if source.is_lasting else f"FROM {_STAGED}"
        with sources.reporting(source.label):
            column_map = detect(con, query, source.fields, source.metadata, options)
        types = con.sql(f"{query} LIMIT 0").to_arrow_table().schema.types
        fields = [field.with_type(kind).with_nullable(True) for field, kind in zip(source.fields, types, strict=True)]
        yield Staged(con, query, metadata.attach(pa.schema(fields), source.metadata), column_map, source.label)


def tell(heading: str, decisions: dict[str, str]) -> None:
    notice("\n".join([heading, *(f"  {topic:<11} {text}" for topic, text in decisions.items())]))


def _expanded(source: Any) -> list[Any]:
    """One source or several, with each lake found and each other glob spelt out."""
    items: list[Any] = []
    for item in source if isinstance(source, list | tuple) else [source]:
        pattern, choice = sources.split_table(item) if isinstance(item, str) else (item, "")
        if lake := lakes.find(pattern):
            lake.tell_others()
            items.append(lake)
        elif isinstance(item, str) and not sources.is_url(item) and lakes.is_glob(pattern):
            items += [path + choice for path in sorted(glob.glob(pattern, recursive=True))] or [item]  # noqa: PTH207
        else:
            items.append(item)
    return items


def _checked_name(name: str | None, items: list[Any]) -> str:
    if name is None:
        first = items[0] if items else None
        path = first.root if isinstance(first, lakes.Lake) else first
        if not isinstance(path, str | Path):
            raise PhotozError("name the catalog with --name.")
        name = re.sub(r"\W+", "_", Path(sources.label_of(path)).name.split(".")[0]).strip("_").lower()
        name = name if name[:1].isalpha() else f"catalog_{name}"
    if not name.strip() or not name.isprintable() or len(name) > 200 or name.lower().startswith("_photoz"):
        raise PhotozError(f"{name!r} cannot name a catalog. Give a short, printable --name.")
    return name


def _existing(con: Connection, name: str, *, replace: bool, append: bool) -> Catalog | None:
    old = record.find(con, name)
    if old is None:
        for taken in (name, f"{name}_raw"):
            if kind := record.kind_of_relation(con, taken):
                raise PhotozError(f"the database has a {kind.lower()} named {taken!r} already. Choose another --name.")
    elif not (replace or append):
        raise PhotozError(f"catalog {name!r} exists. Add --replace or --append, or choose another --name.")
    elif append and old.link:
        raise PhotozError(f"catalog {name!r} is linked, so rows are added at its source. Leave out --append.")
    return old


def _retrying(con: Connection, attempt: Callable[[bool], T]) -> T:
    """Call `attempt(thorough)`, and again if a text file needs it. The caller's transaction allows one try."""
    if not schema.in_transaction(con):
        with suppress(TypesMisjudged):
            return attempt(False)
    return attempt(True)


@contextmanager
def _staging(con: Connection) -> Iterator[None]:
    """After a refusal the caller may still commit a transaction of their own, which must hold nothing of ours."""
    try:
        yield
    except BaseException:
        # A transaction that DuckDB has aborted takes no statement, and cannot be committed.
        with suppress(duckdb.Error):
            for table in (f"{_STAGED}_raw", f"{_NEXT}_raw"):
                if kind := record.kind_of_relation(con, table):
                    con.execute(f"DROP {kind} {table}")
        raise


def _settled(con: Connection, catalog: Catalog, name: str, old: Catalog | None) -> Catalog:
    """The staged catalog under its own name, in place of any that had it."""
    if old:
        record.drop(con, old)
    settled = replace(catalog, name=name)
    con.execute(f"ALTER {'VIEW' if catalog.link else 'TABLE'} {catalog.table} RENAME TO {settled.table}")
    return settled


def _catalog(name: str, source: Source, options: Options, column_map: ColumnMap, **link: list[str]) -> Catalog:
    column_notes = [metadata.notes(field) for field in source.fields]
    column_notes += [{}] * (len(column_map.names) - len(column_notes))
    annotations = record.annotations_of(source.metadata, column_map.stored)
    return Catalog(name, [source.label], options, column_map, column_map.stored, column_notes, link, annotations)


def _report(con: Connection, catalog: Catalog) -> dict[str, str]:
    """How the source was read, and what was found in it."""
    column_map = catalog.column_map
    report = column_map.decisions()
    if renamed := [f"{name} to {stored}" for name, stored in catalog.renamed if stored not in catalog.repeats]:
        report["renamed"] = ", ".join(renamed)
    if catalog.link:
        return report
    counted = [*catalog.bands, *column_map.roles.keys() & {"z_spec"}]
    counts = ", ".join(f"count({sql})" for sql in ["*", *map(catalog.table_sql, counted)])
    [(total, *present)] = rows(con, f"SELECT {counts} FROM {catalog.table}")
    gaps = [f"{name} in {total - count:,}" for name, count in zip(counted, present, strict=True) if count < total]
    report["missing"] = f"{', '.join(gaps)} of {total:,} rows" if gaps else f"nothing in {total:,} rows"
    if "kind_spec" in column_map.roles:
        kind = f"coalesce({catalog.table_sql('kind_spec')}, 'unknown')"
        kinds = rows(con, f"SELECT {kind}, count(*) FROM {catalog.table} GROUP BY 1 ORDER BY 2 DESC, 1")
        report["kinds"] = ", ".join(f"{name} {count:,}" for name, count in kinds)
    return report


# Copying.


def _copied(
    con: Connection, items: list[Any], options: Options, target: Catalog | None, *, force: bool, thorough: bool
) -> tuple[Catalog, int]:
    """All the sources as one staged catalog, and its rows. `target` is the catalog that they are to be appended to."""
    catalog, added = None, 0
    for item in chain.from_iterable(map(_parts, items)):
        name = _NEXT if catalog else _STAGED
        table, like = quote(f"{name}_raw"), first.column_map if (first := target or catalog) else None
        if path := _relation(con, item):
            item = _Query(f"FROM {quote(*path)}")
        if isinstance(item, _Query):
            with explained("--query"):
                source, wanted = _queried(con, item.sql, options)
                added += _copy(con, source, table)
        else:
            with _opened(con, item, options, like, thorough=thorough) as source:
                added, wanted = added + _copy(con, source, table), options
        with sources.reporting(source.label):
            column_map = detect(con, f"FROM {table}", source.fields, source.metadata, wanted, like)
        new = _catalog(name, source, wanted, _with_dust_map(con, table, column_map))
        con.execute(
            "".join(f"ALTER TABLE {table} RENAME {quote(old)} TO {quote(stored)};" for old, stored in new.renamed)
        )
        if target:
            merge.check(con, target, new)
            for earlier in filter(None, (target, catalog)) if not force else ():
                merge.check_new_rows(con, earlier, new)
        catalog = merge.append(con, catalog, new) if catalog else new
    assert catalog is not None
    return catalog, added


def _copy(con: Connection, source: Source, table: str) -> int:
    statement = f"CREATE TABLE {table} AS {source.query}"
    return progress.execute(con, statement, f"Reading {source.label}", lambda: source.share_read)


def _with_dust_map(con: Connection, table: str, column_map: ColumnMap) -> ColumnMap:
    """A view cannot call Python, so what the dust map says is stored in a further column."""
    if not column_map.uses_dust_map:
        return column_map
    names, lookup = column_map.names, dust_map.lookup_sql(column_map.roles)
    column, place = metadata.free_name("ebv_sfd", set(map(str.lower, names))), f"{{{len(names)}}}"
    con.execute(f"ALTER TABLE {table} ADD COLUMN {quote(column)} DOUBLE")
    con.execute(f"UPDATE {table} SET {quote(column)} = {render(lookup, metadata.distinct_names(names))}")
    measured = {band: replace(m, dust=m.dust.replace(lookup, place)) for band, m in column_map.measurements.items()}
    return replace(column_map, names=[*names, column], measurements=measured, ebv_applied=place)


def _parts(item: Any) -> list[Any]:
    """A lake whose files are not alike is taken in groups, each appended to the first."""
    if not isinstance(item, lakes.Lake):
        return [item]
    by_path = {item.path(file): file for file in item.files}
    first, *rest = ([by_path[path] for path in group] for group in lakes.alike(lakes.schemas_of(item.fs, by_path)))
    named = [(item.source, first), *((f"{item.source} ({group[0]} and its like)", group) for group in rest)]
    return [replace(item, source=name, files={file: item.files[file] for file in group}) for name, group in named]


def _is_partitioned(lake: lakes.Lake) -> bool:
    return all("=" in file.rpartition("/")[0] for file in lake.files)


@contextmanager
def _opened(
    con: Connection, item: Any, options: Options, like: ColumnMap | None, *, thorough: bool
) -> Iterator[Source]:
    if not isinstance(item, lakes.Lake):
        with sources.opened(con, item, names=options.names, encoding=options.encoding, thorough=thorough) as source:
            yield source
        return
    label = sources.label_of(item.source)
    with nullcontext(item.root) if item.is_local else files.temporary_folder() as root, sources.reporting(label):
        paths = [f"{root}/{file}" for file in item.files]
        if not item.is_local:
            item.fs.get([item.path(file) for file in item.files], paths)
        patterns = list(map(glob_escaped, paths))
        source = sources.parquet(label, patterns, con, names=options.names, hive=_is_partitioned(item), unite=True)
        _check_wise(con, patterns, source, options, like)
        yield source


def _check_wise(con: Connection, patterns: list[str], source: Source, options: Options, like: ColumnMap | None) -> None:
    if len(paths := file_checks.paths_of(con, patterns)) > 1:
        column_map = detect(con, source.query, source.fields, source.metadata, options, like)
        file_checks.check_wise(con, paths, column_map, options, source.label)


def _relation(con: Connection, item: Any) -> list[str] | None:
    """The table or view that a source names, unless it names a file."""
    return relations.path_of(con, item) if isinstance(item, str) and not Path(item).exists() else None


def _queried(con: Connection, sql: str, options: Options) -> tuple[Source, Options]:
    """A query as a source, and the options to read it with."""
    label = sql.strip().rstrip(";")
    if [statement.type.name for statement in con.extract_statements(label)] != ["SELECT"]:
        raise PhotozError("--query takes one SELECT statement.")
    query = f"FROM ({label}\n)"
    described = notes.described_query(con, query, pa.schema((name, pa.null()) for name in con.sql(query).columns))
    read = relations.Read.by(con, query)
    if options == Options() and len(read.tables) == 1 and not (read.views or read.has_others):
        # Rows of a catalog's table are read as its file was. What the dust map said is a column by now.
        first = read.tables[0].options
        options = replace(first, names=None, ebv="ebv_sfd" if first.uses_dust_map else first.ebv)
    return sources.of_query(label, query, described, options.names), options


# Linking.


def _linked(con: Connection, items: list[Any], options: Options, old: Catalog | None) -> Catalog:
    """A staged catalog whose table is a view of Parquet files, or of a table of the user's."""
    if options.uses_dust_map:
        raise PhotozError("--ebv sfd stores a column, which a link cannot. Leave out --link, or use annotate -o.")
    if path := _relation(con, items[0]) if len(items) == 1 else None:
        if path[0] == "temp" or (old and path[-1].lower() in (old.name.lower(), f"{old.name}_raw".lower())):
            raise PhotozError(f"{items[0]!r} would be gone before the link is. Leave out --link, to copy it.")
        # With a star, the catalog shows columns that are added to the table later.
        query, link = f"FROM {quote(*path)}", {"table": path}
        with explained(f"cannot read {items[0]}"):
            source, options = _queried(con, query, options)
    else:
        link = {"files": [pattern for item in items for pattern in _patterns(con, item)]}
        source = _linked_files(con, items, link["files"], options)
        query = source.query
    with sources.reporting(source.label):
        column_map = detect(con, source.query, source.fields, source.metadata, options)
    if "files" in link and column_map.wise_evidence:
        link["checked"] = file_checks.paths_of(con, link["files"])
    catalog = _catalog(_STAGED, source, options, column_map, **link)
    if old and "table" in link and old.link == link:
        # What annotate wrote is in the user's table still.
        catalog = replace(catalog, annotations=old.annotations)
    pairs = zip(con.sql(query).columns, catalog.stored, strict=False)
    renames = ", ".join(f"{quote(name)} AS {quote(stored)}" for name, stored in pairs if name != stored)
    con.execute(f"CREATE VIEW {catalog.table} AS SELECT * {f'RENAME ({renames})' if renames else ''} FROM ({query})")
    return catalog


def _linked_files(con: Connection, items: list[Any], patterns: list[str], options: Options) -> Source:
    label = items[0].source if isinstance(items[0], lakes.Lake) else str(Path(items[0]).expanduser().absolute())
    hive = all(isinstance(item, lakes.Lake) and _is_partitioned(item) for item in items)
    with sources.reporting(label):
        schemas = lakes.schemas_of(lakes.filesystem("/")[0], file_checks.paths_of(con, patterns))
        first, *rest = lakes.alike(schemas)
        if rest:
            raise PhotozError(
                f"{first[0]} and {rest[0][0]} cannot be one table: they differ in their corrections or filters, or one "
                "has floats where the other has long integers. Link them apart, or leave out --link."
            )
        # To unite them, each query must read every file's footer.
        unite = len({frozenset(zip(each.names, each.types, strict=True)) for each in schemas.values()}) > 1
        source = sources.parquet(label, patterns, con, names=options.names, hive=hive, unite=unite)
        column_map = detect(con, source.query, source.fields, source.metadata, options)
        measured = column_map.inputs(
            [*column_map.bands, *column_map.errors, *column_map.roles.keys() - {"id", "kind_spec"}]
        )
        if any(pa.types.is_integer(source.fields[place].type) for place in measured):
            # Or else a later file's values would be rounded to the first one's type.
            source = sources.parquet(label, patterns, con, names=options.names, hive=hive, unite=True)
        _check_wise(con, patterns, source, options, None)
    return source


def _patterns(con: Connection, item: Any) -> list[str]:
    """A glob where one finds just the lake's files, so that files added later are seen. Else the files."""
    if isinstance(item, lakes.Lake) and item.is_local:
        folder = glob_escaped(item.root) + ("/dataset/Norder=*" if item.is_hats else "")
        pattern = item.source if lakes.is_glob(item.source) else f"{folder}/**/*{Path(next(iter(item.files))).suffix}"
        paths = [item.path(file) for file in item.files]
        is_exact = sorted(file_checks.paths_of(con, [pattern])) == paths
        return [pattern] if is_exact else list(map(glob_escaped, paths))
    if isinstance(item, str | Path) and not sources.is_url(item):
        path = Path(item).expanduser().absolute()
        if not path.is_file():
            raise PhotozError(f"there is no file or table {item}. Check the name.")
        if sources.kind_of(path) == "parquet":
            return [glob_escaped(path)]
    raise PhotozError("--link takes local Parquet files, or one table. Leave it out, to copy the rows.")
