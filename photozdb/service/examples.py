"""Example queries that work on this service's own catalogs, for the page and for TAP clients."""

from typing import Any

from photozdb.service.holdings import Table
from photozdb.service.markup import Markup, tag
from photozdb.service.tapschema import adql_name, table_name


def _fits(model: dict[str, Any], table: Table) -> list[str]:
    """The bands to pass, if the catalog has them in the model's filters."""
    if table.catalog is None or table.catalog.filters != model["filters"]:
        return []
    required = [band for band in model["bands"] if band not in model["optional"]]
    return next((bands for bands in (model["bands"], required) if set(bands) <= set(table.catalog.bands)), [])


def queries(catalogs: list[Table], models: list[dict[str, Any]]) -> dict[str, str]:
    """By title. The first catalog that the default model fits is used, else the first catalog."""
    found = {}
    if table := next((table for table in catalogs if _fits(models[0], table)), next(iter(catalogs), None)):
        name, columns = table_name(table), table.columns.names
        shown = ", ".join(column for column in ("id", "ra", "dec", "z_spec") if column in columns)
        found["First rows"] = f"SELECT TOP 20 *\nFROM {name}"
        if bands := ", ".join(map(adql_name, _fits(models[0], table))):
            selected = f"{shown}, photoz({bands}) AS z_estimate".removeprefix(", ")
            found["Photometric redshifts"] = (
                f"SELECT TOP 100 {selected},\n  photoz_flag({bands}) AS quality\nFROM {name}"
            )
        if "ra" in columns and "dec" in columns:
            cone = "1 = CONTAINS(POINT('ICRS', ra, dec), CIRCLE('ICRS', 180, 30, 5))"
            found["Cone search"] = f"SELECT TOP 100 {shown}\nFROM {name}\nWHERE {cone}"
    typical = {"u": 19.5, "g": 19.2, "r": 19.1, "i": 19.0, "z": 18.9, "w1": 18.3, "w2": 17.9}
    magnitudes = ", ".join(str(typical.get(band, 19.0)) for band in models[0]["bands"])
    found["One object"] = f"SELECT TOP 1 photoz({magnitudes}) AS z_estimate\nFROM TAP_SCHEMA.schemas"
    found["Columns and units"] = "SELECT table_name, column_name, unit, ucd, description\nFROM TAP_SCHEMA.columns"
    return found


def page(examples: dict[str, str]) -> Markup:
    """XHTML with the RDFa marks that DALI gives to examples."""
    sections = [
        tag(
            "div",
            tag("h2", title, property="name"),
            tag("pre", query, property="query"),
            attributes={"id": f"example{number}", "resource": f"#example{number}", "typeof": "example"},
        )
        for number, (title, query) in enumerate(examples.items(), 1)
    ]
    body = tag("body", tag("h1", "Example queries"), *sections, vocab="http://www.ivoa.net/rdf/examples#")
    return tag("html", tag("head", tag("title", "photozdb examples")), body, xmlns="http://www.w3.org/1999/xhtml")
