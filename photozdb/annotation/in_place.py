"""Annotating a catalog's table: add the columns, then fill them with one UPDATE."""

from collections.abc import Iterable
from dataclasses import replace

from photozdb.annotation.annotator import Annotator
from photozdb.catalog import record, view
from photozdb.catalog.notes import comment, estimate_notes
from photozdb.catalog.record import Catalog
from photozdb.database import calls, functions, progress, schema
from photozdb.database.schema import Connection, rows, value
from photozdb.database.session import session
from photozdb.errors import explained
from photozdb.photometry.bands import KNOWN, PLAIN
from photozdb.sqltext import literal, quote

# A column of one of these names would be taken for what it is not, even where the catalog has none.
_RESERVED = ("id", "ra", "dec", "z_spec", "kind_spec", "ebv", *PLAIN, *KNOWN)


def annotate(con: Connection, catalog: Catalog, annotator: Annotator, *, again: bool) -> int:
    """Give the rows written. Unless `again`, those are just the new ones if the rest are as this model left them."""
    functions.register(con)
    models = session(con)
    path = catalog.link.get("table", [f"{catalog.name}_raw"])
    table, column_map = quote(*path), catalog.column_map
    stored = column_map.names if catalog.link else catalog.stored
    # The rest are columns that were added to the table after it was loaded.
    mapped = [name for name in annotator.names_read if name in column_map.provides]
    sql = {name: column_map.sql(name, stored) if name in mapped else quote(name) for name in annotator.names_read}
    *inputs, kind = annotator.select(sql.__getitem__)
    call = calls.full_sql(models, models.entry(annotator.reference), annotator.binding, inputs, kind)
    read = [*(stored[place] for place in column_map.inputs(mapped)), *(name for name in sql if name not in mapped)]
    hashed = ", ".join([literal(str(inputs)), "rowid", *map(quote, read)])
    # Every annotated row has a flag, even one with no estimate.
    is_new = f"{quote(f'{annotator.prefix}_flag')} IS NULL"

    def annotation(where: str) -> dict[str, object]:
        """With a checksum of some rows' inputs, by which a later run knows that they have not changed."""
        checksum = value(con, f"SELECT sum(hash({hashed})) FROM {table} WHERE {where}")
        return annotator.annotation | {"checksum": str(checksum)}

    with (
        # Trying these on floats of full precision takes long, and saves little.
        schema.setting(con, "disabled_compression_methods", "alp,alprd"),
        schema.writing(con),
        explained(f"cannot annotate {table} in place"),
    ):
        others = {key: each for key, each in catalog.annotations.items() if key.lower() != annotator.prefix.lower()}
        earlier = _earlier_columns(con, catalog, path, annotator)
        has_columns = earlier == {name: output.type for name, output in annotator.outputs.items()}
        if not has_columns:
            _make_columns(con, table, annotator, earlier)
        recorded = catalog.annotations.get(annotator.prefix)
        is_continued = has_columns and not again and recorded == annotation(f"NOT {is_new}")
        if not is_continued:
            for name, output in annotator.outputs.items():
                text = comment(estimate_notes(output, annotator.annotation, annotator.filters))
                con.execute(f"COMMENT ON COLUMN {quote(*path, name)} IS {literal(text)}")
        assignments = ", ".join(f"{quote(name)} = ({call}).{out.field}" for name, out in annotator.outputs.items())
        where = is_new if is_continued else "true"
        count = progress.execute(con, f"UPDATE {table} SET {assignments} WHERE {where}", "Annotating")
        if count or not is_continued:
            catalog = replace(catalog, annotations=others | {annotator.prefix: annotation("true")})
            record.save(con, catalog)
            view.create(con, catalog)
    return count


def _earlier_columns(con: Connection, catalog: Catalog, path: list[str], annotator: Annotator) -> dict[str, str]:
    """The type of each that the record has under this prefix. One that the user has made anew is an error."""
    database, schema_name, table = [None, None, *path][-3:]
    columns = rows(
        con,
        "SELECT column_name, data_type, comment FROM duckdb_columns() "
        "WHERE database_name = coalesce(?, current_database()) AND schema_name = coalesce(?, current_schema()) "
        "AND lower(table_name) = lower(?)",
        [database, schema_name, table],
    )
    types = {name: sql_type for name, sql_type, _ in columns}
    # A column that is dropped and added again has lost its comment. One from the catalog's file never had any.
    intact = [name for name, _, text in columns if text or name in catalog.stored]
    annotator.replaced({*_RESERVED, *catalog.provides, *types} - set(intact) | set(annotator.names_read), {})
    return {name: types[name] for name in annotator.replaced(intact, catalog.annotations)}


def _make_columns(con: Connection, table: str, annotator: Annotator, earlier: Iterable[str]) -> None:
    changes = [f"DROP COLUMN {quote(name)}" for name in earlier]
    for name, output in annotator.outputs.items():
        # DuckDB updates a column's values and its NULLs apart, so one that starts without NULLs takes a third less.
        changes += [f"ADD COLUMN {quote(name)} {output.type} DEFAULT 0", f"ALTER {quote(name)} DROP DEFAULT"]
    # Only whole blocks can spill to disk. Smaller segments would hold 2 bytes of memory for each row and column.
    with schema.setting(con, "initial_column_segment_size", str(2**18)):
        con.execute("".join(f"ALTER TABLE {table} {change};" for change in changes))
