"""A catalog's view."""

from photozdb.catalog import notes
from photozdb.catalog.column_map import colour_sql, render
from photozdb.catalog.record import Catalog
from photozdb.database.schema import Connection
from photozdb.photometry.formulas import double
from photozdb.sqltext import literal, quote, script


def _templates(catalog: Catalog) -> dict[str, str]:
    """What the view works out from its table, in the order of its columns."""
    column_map = catalog.column_map
    if catalog.is_outdated:
        bands = zip(catalog.aliases, column_map.measurements.values(), strict=True)
        shown = column_map.roles | {alias: measured.value for alias, measured in bands}
        return shown | {"ebv_applied": column_map.ebv_applied}
    unlabelled = {"z_spec": double("NULL")} if "z_spec" in catalog.options.unset else {}
    return column_map.roles | unlabelled | column_map.computed


def create(con: Connection, catalog: Catalog) -> None:
    """Make the view, or make it again, with a comment on each column whose meaning is known."""
    computed = {name: render(template, catalog.stored) for name, template in _templates(catalog).items()}
    errors = [name for name in catalog.column_map.errors if name in computed]
    derived = [quote(name) for name in computed if name not in (*errors, "ebv_applied")]
    derived += [f"{colour_sql(*map(quote, pair))} AS {quote(name)}" for name, pair in catalog.colours.items()]
    hidden = set(map(str.lower, [*computed, *catalog.repeats]))
    replaced = ", ".join(quote(name) for name in catalog.stored if name.lower() in hidden)
    con.execute(
        script("view").format(
            view=catalog.view,
            table=catalog.table,
            computed=", ".join(f"{sql} AS {quote(name)}" for name, sql in computed.items()),
            others=f"* EXCLUDE ({replaced})" if replaced else "*",
            derived=", ".join([*derived, *map(quote, errors), "ebv_applied"]),
            listed=", ".join(map(quote, computed)),
        )
    )
    column_notes = notes.column_notes(catalog)
    comments = [
        f"COMMENT ON COLUMN {quote(catalog.name, name)} IS {literal(text)};"
        for name in con.sql(f"FROM {catalog.view}").columns
        if (text := notes.comment(column_notes.get(name.lower(), {})))
    ]
    about = f"photozdb catalog, filters {catalog.filters or 'unknown'}"
    con.execute("".join([*comments, f"COMMENT ON VIEW {catalog.view} IS {literal(about)}"]))
