"""A catalog's view, and what each of its columns means."""

import re
from typing import Any

from photozdb.catalog.layouts import SAVED
from photozdb.catalog.options import ROLES, colours
from photozdb.catalog.probe import CORRECTED
from photozdb.catalog.reading import Reading
from photozdb.catalog.record import Catalog
from photozdb.catalog.surveys import FILTERS, WISE
from photozdb.database.schema import Connection
from photozdb.formats.metadata import distinct_names, free_name
from photozdb.sqltext import literal, quote, script

_NOTES = {
    "id": {"description": "Object identifier", "ucd": "meta.id;meta.main"},
    "ra": {"description": "Right ascension", "unit": "deg", "ucd": "pos.eq.ra;meta.main"},
    "dec": {"description": "Declination", "unit": "deg", "ucd": "pos.eq.dec;meta.main"},
    "z_spec": {"description": "Spectroscopic redshift, where it can serve as a label", "ucd": "src.redshift"},
    "ebv_applied": {
        "description": "The E(B-V) whose extinction was removed",
        "unit": "mag",
        "ucd": "phot.color.excess",
    },
}
# The suffix of each column that `annotate` writes, its field of `photoz_full`, its meaning and its UCD.
ESTIMATES = {
    "": ("z", "Photometric redshift", "src.redshift.phot"),
    "_lo": ("z_lo", "Lower end of the central 68% of p(z)", "src.redshift.phot;stat.min"),
    "_hi": ("z_hi", "Upper end of the central 68% of p(z)", "src.redshift.phot;stat.max"),
    "_odds": ("odds", "Probability within 0.1(1+z) of the estimate", "stat.probability"),
    "_p_target": ("p_target", "Probability of being the model's kind of object", "stat.probability"),
    "_flag": (
        "flag",
        "Bits: 1 missing, 2 not detected, 4 out of range, 8 Vega, 16 no estimate, 32 unfamiliar, 64 contaminant",
        "meta.code.qual",
    ),
}


def stored_names(reading: Reading) -> list[str]:
    """What the table calls each of the file's columns: raw_<name> where the view needs the name."""
    needed = {name.lower() for name in (*_NOTES, *FILTERS["sdss"], *WISE, *reading.bands, *colours(reading.bands))}
    same_value = reading.roles | {"ebv_applied": reading.ebv_applied}
    aliases = distinct_names(reading.names)
    taken, stored = needed | {alias.lower() for alias in aliases}, []
    for place, (name, alias) in enumerate(zip(reading.names, aliases, strict=True)):
        is_itself = _is_plainly(same_value.get(alias.lower(), ""), f"{{{place}}}", alias.lower())
        is_in_the_way = name.lower() in needed or alias.lower() in needed
        stored.append(free_name(f"raw_{name}", taken) if is_in_the_way and not is_itself else alias)
    return stored


def _is_plainly(template: str, column: str, name: str) -> bool:
    """Whether the view's column is this one, but for labels and sentinels that it leaves out."""
    return template == column or (name in ("z_spec", "ebv_applied") and f"CAST({column} AS DOUBLE)" in template)


def estimate_notes(suffix: str, provenance: dict[str, Any], filters: str | None) -> dict[str, str]:
    _, meaning, ucd = ESTIMATES[suffix]
    model = f"model {provenance['model']}@{provenance['version']}, sha256 {provenance['hash']}"
    return {"description": f"{meaning}; {model}, filters {filters or 'unknown'}", "ucd": ucd}


def author_of(description: str) -> str | None:
    """The hash of the model that wrote a column, from the description that `estimate_notes` gave it."""
    found = re.search(r"; model .+, sha256 ([0-9a-f]{64})", description)
    return found and found[1]


def notes(catalog: Catalog) -> dict[str, dict[str, str]]:
    """The unit, description and UCD of the view's columns, by lower-case name."""
    found = dict(zip(catalog.stored, catalog.notes, strict=True))
    found |= {name: _NOTES[name] for name in (*catalog.reading.roles, "ebv_applied")}
    for band in catalog.bands:
        filters = "WISE" if band in WISE else catalog.filters or "unknown"
        description = f"{CORRECTED} in {band}, filters {filters}; 99 if not detected"
        found[band] = {"description": description, "unit": "mag", "ucd": "phot.mag"}
    for name, (blue, red) in colours(catalog.bands).items():
        found[name] = {
            "description": f"Corrected AB colour {blue} - {red}",
            "unit": "mag",
            "ucd": "phot.color",
        }
    for prefix, written in catalog.annotations.items():
        for suffix in written["suffixes"]:
            found[prefix + suffix] = estimate_notes(suffix, written, catalog.filters)
    return {name.lower(): note for name, note in found.items()}


def comment(note: dict[str, str]) -> str:
    return " ".join(filter(None, [note.get("description"), f"[{note['unit']}]" if "unit" in note else None]))


def create(con: Connection, catalog: Catalog) -> None:
    reading = catalog.reading
    templates = {role: reading.roles[role] for role in ROLES if role in reading.roles} | reading.bands
    computed = {name: catalog.sql(template) for name, template in templates.items()}
    computed["ebv_applied"] = catalog.sql(reading.ebv_applied)
    derived = [*map(quote, templates)]
    derived += [
        f"nullif({quote(blue)}, 99) - nullif({quote(red)}, 99) AS {quote(name)}"
        for name, (blue, red) in colours(catalog.bands).items()
    ]
    hidden = set(map(str.lower, computed))
    if reading.report["layout"] == SAVED:
        # A saved view's own bands and colours are what this one gives under their names.
        repeats = {*catalog.bands, *colours(catalog.bands)}
        hidden |= {stored.lower() for own, stored in zip(reading.names, catalog.stored, strict=True) if own in repeats}
    replaced = ", ".join(quote(name) for name in catalog.stored if name.lower() in hidden)
    con.execute(
        script("view").format(
            view=catalog.view,
            table=catalog.table,
            computed=", ".join(f"{sql} AS {quote(name)}" for name, sql in computed.items()),
            others=f"* EXCLUDE ({replaced})" if replaced else "*",
            derived=", ".join([*derived, "ebv_applied"]),
            listed=", ".join(map(quote, computed)),
        )
    )
    described = notes(catalog)
    comments = [
        f"COMMENT ON COLUMN {quote(catalog.name, name)} IS {literal(text)};"
        for name in con.sql(f"FROM {catalog.view}").columns
        if (text := comment(described.get(name.lower(), {})))
    ]
    about = f"photozdb catalog, filters {catalog.filters or 'unknown'}"
    con.execute("".join([*comments, f"COMMENT ON VIEW {catalog.view} IS {literal(about)}"]))


def own_reading(con: Connection, catalog: Catalog) -> Reading:
    """How the view itself reads: its bands and roles are its columns of those names."""
    names = con.sql(f"FROM {catalog.view}").columns
    roles, bands = (
        {name: f"{{{names.index(name)}}}" for name in own} for own in (catalog.reading.roles, catalog.bands)
    )
    return Reading(names, catalog.filters, roles, bands, "NULL", None, {})
