"""`load`: make a catalog, which is a table of a file's values and a view of corrected magnitudes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace as changed
from pathlib import Path
from typing import Any

from photozdb.catalog import extinction, record, view
from photozdb.catalog.options import Options
from photozdb.catalog.probe import render
from photozdb.catalog.record import Catalog
from photozdb.catalog.surveys import NAMES
from photozdb.database import schema
from photozdb.database.functions import ready
from photozdb.database.schema import Connection, rows
from photozdb.errors import PhotozError, explained
from photozdb.formats import lakes, metadata, sources
from photozdb.formats.delimited import glob_escaped
from photozdb.formats.sources import Source
from photozdb.operations import appending, inputs
from photozdb.sqltext import quote

_STAGING = "_photoz_staging"


def load(
    con: Connection,
    source: Any = None,
    *,
    name: str | None = None,
    query: str | None = None,
    link: bool = False,
    replace: bool = False,
    append: bool = False,
    **layout: Any,
) -> int:
    """Make the view `name` and the table `name_raw`, say how the source was read, and give the rows added.

    `source` is a file, folder, glob or URL, a table of the database, a pandas, Arrow or astropy table, or a
    list of them. `layout` takes `columns`, `bands`, `ebv`, `dereddened`, `wise`, `filters`, `names` and
    `encoding`, as the command's layout options do. A linked catalog's rows are not counted.
    """
    options, items = Options.of(**layout), [] if source is None else inputs.expand(source)
    if bool(items) == (query is not None):
        raise PhotozError("give load a file to read, or --query SQL, and not both.")
    if append and (replace or link):
        raise PhotozError(f"--append cannot go with --{'replace' if replace else 'link'}. Give one.")
    if link and query is not None:
        raise PhotozError("--link takes Parquet files or a table. Make a view of the query, and link that.")
    name = _checked_name(name, items)
    if query is not None:
        ready(con)
    # Appended files are read as the first was, unless options say otherwise.
    if append and options == Options() and (first := record.find(con, name)):
        options = first.options
    if options.uses_dust_map:
        extinction.enable_lookup(con)

    def attempt(thorough: bool) -> tuple[Catalog, int]:
        with schema.writing(con):
            old = _existing(con, name, replace=replace, append=append)
            catalog, added = old if append else None, 0
            if link:
                catalog = _link(con, name, items, options, old)
            for item in () if link else items or [None]:
                with _opened(con, item, query, options, thorough) as (found, wanted):
                    added += inputs.copy(con, found, _STAGING)
                staged = _described(con, name, found, wanted, catalog)
                catalog = appending.append(con, catalog, staged, _STAGING) if catalog else _settle(con, staged, old)
            assert catalog is not None
            record.save(con, catalog)
            with explained("the layout options"):
                view.create(con, catalog)
                return changed(catalog, reading=changed(catalog.reading, report=_report(con, catalog))), added

    # ALP-RD takes a third of the time of a load, to make floats of full precision a sixth smaller.
    with schema.setting(con, "disabled_compression_methods", "alprd"):
        catalog, added = inputs.retrying(con, attempt)
    done = f"Linked {name!r}" if link else f"{'Appended' if append else 'Loaded'} {added:,} rows to {name!r}"
    inputs.tell(done, catalog.reading.report)
    return added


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


@contextmanager
def _opened(
    con: Connection, item: Any, query: str | None, options: Options, thorough: bool
) -> Iterator[tuple[Source, Options]]:
    relation = inputs.relation_named(con, item)
    if query is not None or relation:
        with explained("--query"):
            yield inputs.queried(con, query or f"FROM {quote(*relation or ())}", query or item, options)
    else:
        with inputs.opened(con, item, options, thorough=thorough) as source:
            yield source, options


def _catalog(name: str, source: Source, options: Options, reading: Any, **link: list[str]) -> Catalog:
    notes = [metadata.notes(field) for field in source.fields]
    notes += [{}] * (len(reading.names) - len(notes))
    return Catalog(name, [source.label], options, reading, view.stored_names(reading), notes, link)


def _described(con: Connection, name: str, source: Source, options: Options, first: Catalog | None) -> Catalog:
    """The catalog that the staged rows would make by themselves."""
    reading = inputs.reading_of(con, f"FROM {_STAGING}", source, options, first.reading.wise if first else None)
    if extinction.LOOKUP in reading.ebv_applied:
        # A view cannot call Python, so what the map says is stored.
        lookup = extinction.lookup(reading.roles)
        column = metadata.free_name("ebv_sfd", {name.lower() for name in reading.names})
        con.execute(f"ALTER TABLE {_STAGING} ADD COLUMN {quote(column)} DOUBLE")
        con.execute(f"UPDATE {_STAGING} SET {quote(column)} = {render(lookup, metadata.distinct_names(reading.names))}")
        reading = reading.substituted(lookup, f"{{{len(reading.names)}}}", [*reading.names, column])
    return _catalog(name, source, options, reading)


def _renamed(catalog: Catalog) -> list[tuple[str, str]]:
    pairs = zip(metadata.distinct_names(catalog.reading.names), catalog.stored, strict=True)
    return [(quote(alias), quote(stored)) for alias, stored in pairs if alias != stored]


def _settle(con: Connection, catalog: Catalog, old: Catalog | None) -> Catalog:
    if old:
        record.drop(con, old)
    renames = [f"ALTER TABLE {_STAGING} RENAME {alias} TO {stored};" for alias, stored in _renamed(catalog)]
    con.execute("".join([*renames, f"ALTER TABLE {_STAGING} RENAME TO {catalog.table}"]))
    return catalog


def _link(con: Connection, name: str, items: list[Any], options: Options, old: Catalog | None) -> Catalog:
    if relation := inputs.relation_named(con, items[0]) if len(items) == 1 else None:
        if relation[0] == "temp" or (old and relation[-1].lower() in (name.lower(), f"{name}_raw".lower())):
            raise PhotozError(f"{items[0]!r} would be gone before the link is. Leave out --link, to copy it.")
        source, options = inputs.queried(con, f"FROM {quote(*relation)}", items[0], options)
        # With a star, the catalog shows columns that are added to the table later.
        rows_sql, names, link = (
            f"FROM {quote(*relation)}",
            con.sql(f"FROM {quote(*relation)}").columns,
            {"table": relation},
        )
    else:
        patterns = [pattern for item in items for pattern in _patterns(con, item)]
        first = items[0]
        label = first.source if isinstance(first, lakes.Lake) else str(Path(first).expanduser().absolute())
        hive = all(isinstance(item, lakes.Lake) and inputs.is_partitioned(item) for item in items)
        with sources.reporting(label):
            source = sources.parquet(label, patterns, con, names=options.names, hive=hive)
        rows_sql, link = source.query, {"files": patterns}
        names = metadata.distinct_names(field.name for field in source.fields)
    with sources.reporting(source.label):
        reading = inputs.reading_of(con, source.query, source, options)
    if options.uses_dust_map:
        raise PhotozError("--ebv sfd stores a column, which a link cannot. Leave out --link, or use annotate -o.")
    catalog = _catalog(name, source, options, reading, **link)
    if old:
        record.drop(con, old)
    renames = [f"{quote(own)} AS {quote(new)}" for own, new in zip(names, catalog.stored, strict=False) if own != new]
    star = f"* RENAME ({', '.join(renames)})" if renames else "*"
    con.execute(f"CREATE VIEW {catalog.table} AS SELECT {star} FROM ({rows_sql})")
    return catalog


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


def _report(con: Connection, catalog: Catalog) -> dict[str, str]:
    """How the source was read, and what was found in it."""
    report = dict(catalog.reading.report)
    if renamed := [f"{alias} to {stored}".replace('"', "") for alias, stored in _renamed(catalog)]:
        report["renamed"] = ", ".join(renamed)
    if catalog.link:
        return report
    counted = [*catalog.bands, *(["z_spec"] if "z_spec" in catalog.reading.roles else [])]
    total, *present = rows(
        con, f"SELECT count(*){''.join(f', count({quote(c)})' for c in counted)} FROM {catalog.view}"
    )[0]
    gaps = [f"{name} in {total - count:,}" for name, count in zip(counted, present, strict=True) if count < total]
    report["missing"] = f"{', '.join(gaps)} of {total:,} rows" if gaps else f"nothing in {total:,} rows"
    for column in catalog.stored:
        if column.lower() in NAMES["class"]:
            kind = f"ifnull({quote(column)}::VARCHAR, 'NULL')"
            counts = rows(con, f"SELECT {kind}, count(*) FROM {catalog.table} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 8")
            report[column] = ", ".join(f"{name} {count:,}" for name, count in counts)
    return report
