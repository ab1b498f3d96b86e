"""`load`: make a catalog, which is a table of a file's values and a view of corrected magnitudes."""

import re
from pathlib import Path
from typing import Any

from photozdb.catalog import extinction, inputs, linking, record, staging, view
from photozdb.catalog.options import Options
from photozdb.catalog.record import Catalog
from photozdb.catalog.surveys import NAMES
from photozdb.database import schema
from photozdb.database.functions import ready
from photozdb.database.schema import Connection, rows
from photozdb.errors import PhotozError, explained
from photozdb.formats import lakes, sources
from photozdb.sqltext import quote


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
        items = [inputs.Query(query)]
        ready(con)
    # Appended files are read as the first was, unless options say otherwise.
    if append and options == Options() and (first := record.find(con, name)):
        options = first.options
    if options.uses_dust_map:
        extinction.enable_lookup(con)

    def attempt(thorough: bool) -> tuple[int, dict[str, str]]:
        with schema.writing(con):
            old = _existing(con, name, replace=replace, append=append)
            if link:
                catalog, added = linking.link(con, name, items, options, old), 0
            else:
                catalog, added = staging.copy(con, name, items, options, old, append=append, thorough=thorough)
            record.save(con, catalog)
            with explained("the layout options"):
                view.create(con, catalog)
                return added, _report(con, catalog)

    # ALP-RD takes a third of the time of a load, to make floats of full precision a sixth smaller.
    with schema.setting(con, "disabled_compression_methods", "alprd"):
        added, report = inputs.retrying(con, attempt)
    done = f"Linked {name!r}" if link else f"{'Appended' if append else 'Loaded'} {added:,} rows to {name!r}"
    inputs.tell(done, report)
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


def _report(con: Connection, catalog: Catalog) -> dict[str, str]:
    """How the source was read, and what was found in it."""
    report = dict(catalog.reading.report)
    if renamed := [f"{own} to {new}" for own, new in catalog.renamed]:
        report["renamed"] = ", ".join(renamed)
    if catalog.link:
        return report
    counted = [*catalog.bands, *(["z_spec"] if "z_spec" in catalog.reading.roles else [])]
    counts = ", ".join(f"count({column})" for column in ["*", *map(quote, counted)])
    [(total, *present)] = rows(con, f"SELECT {counts} FROM {catalog.view}")
    gaps = [f"{name} in {total - count:,}" for name, count in zip(counted, present, strict=True) if count < total]
    report["missing"] = f"{', '.join(gaps)} of {total:,} rows" if gaps else f"nothing in {total:,} rows"
    for column in catalog.stored:
        if column.lower() in NAMES["class"]:
            kind = f"ifnull({quote(column)}::VARCHAR, 'NULL')"
            kinds = rows(con, f"SELECT {kind}, count(*) FROM {catalog.table} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 8")
            report[column] = ", ".join(f"{name} {count:,}" for name, count in kinds)
    return report
