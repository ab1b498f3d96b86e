"""Annotating a catalog's table: add the columns, then fill them with one UPDATE."""

from dataclasses import replace

from photozdb.annotation import annotator
from photozdb.annotation.job import Job
from photozdb.catalog import record, samples, view
from photozdb.catalog.options import colours
from photozdb.catalog.probe import render
from photozdb.catalog.record import Catalog
from photozdb.database import progress, schema
from photozdb.database.schema import Connection, rows
from photozdb.errors import PhotozError, explained
from photozdb.sqltext import literal, quote


def annotate(con: Connection, catalog: Catalog, job: Job, *, again: bool) -> int:
    """Give the rows written. If the same model wrote the columns before, only new rows are, unless `again`."""
    path = catalog.link.get("table", [f"{catalog.name}_raw"])
    table, names = quote(*path), catalog.reading.names if catalog.link else catalog.stored
    suffixes = annotator.suffixes(job.model)
    prefix = next((known for known in catalog.annotations if known.lower() == job.prefix.lower()), job.prefix)
    written = job.entry.provenance | {"suffixes": suffixes}

    with schema.writing(con), explained(f"cannot annotate {table} in place"):
        _check_overlap(catalog, prefix, suffixes)
        ours = annotator.replaceable(_descriptions(con, catalog, path), prefix, suffixes, f"catalog {catalog.name!r}")
        is_continued = catalog.annotations.get(prefix) == written and len(ours) == len(suffixes)
        if not is_continued:
            for name in ours:
                con.execute(f"ALTER TABLE {table} DROP COLUMN {quote(name)}")
            for suffix in suffixes:
                kind, note = (
                    "INTEGER" if suffix == "_flag" else "DOUBLE",
                    view.estimate_notes(suffix, written, catalog.filters),
                )
                con.execute(f"ALTER TABLE {table} ADD COLUMN {quote(prefix + suffix)} {kind}")
                con.execute(f"COMMENT ON COLUMN {quote(*path, prefix + suffix)} IS {literal(view.comment(note))}")

        bands = ", ".join(render(template, names) for template in samples.templates(catalog.reading, job.model.info))
        call = f"photoz_full({bands}, model := {literal(job.entry.reference)})"
        assignments = ", ".join(
            f"{quote(prefix + suffix)} = ({call}).{view.ESTIMATES[suffix][0]}" for suffix in suffixes
        )
        # Every annotated row has a flag, even one with no estimate.
        where = f"WHERE {quote(prefix + '_flag')} IS NULL" if is_continued and not again else ""
        count = progress.execute(con, f"UPDATE {table} SET {assignments} {where}", "Annotating")

        catalog = replace(catalog, annotations=catalog.annotations | {prefix: written})
        record.save(con, catalog)
        view.create(con, catalog)
    return count


def _check_overlap(catalog: Catalog, prefix: str, suffixes: list[str]) -> None:
    """The view's own columns are in no table, and `z_phot_lo` may be a prefix as well as a column."""
    taken = {"ebv_applied", "id", "ra", "dec", "z_spec", "z", *catalog.bands, *colours(catalog.bands)}
    taken |= {
        other + suffix for other, by in catalog.annotations.items() if other != prefix for suffix in by["suffixes"]
    }
    for name in (prefix + suffix for suffix in suffixes):
        if name.lower() in map(str.lower, taken):
            raise PhotozError(
                f"catalog {catalog.name!r} has another use for {name!r}. Choose other names with --as PREFIX."
            )


def _descriptions(con: Connection, catalog: Catalog, path: list[str]) -> dict[str, str]:
    """Each column's comment, or else what its file said of it."""
    from_file = {name: note.get("description", "") for name, note in zip(catalog.stored, catalog.notes, strict=True)}
    database, schema_name, table = [None, None, *path][-3:]
    found = rows(
        con,
        "SELECT column_name, comment FROM duckdb_columns() WHERE database_name = coalesce(?, current_database()) "
        "AND schema_name = coalesce(?, current_schema()) AND lower(table_name) = lower(?)",
        [database, schema_name, table],
    )
    return {name: comment or from_file.get(name, "") for name, comment in found}
