"""A catalog as the registry keeps it."""

import json
import re
import shlex
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatch
from itertools import pairwise
from pathlib import Path
from typing import Any

from photozdb.catalog.column_map import ColumnMap, Dereddening
from photozdb.catalog.options import Options
from photozdb.database import schema
from photozdb.database.schema import Connection, rows
from photozdb.errors import PhotozError
from photozdb.files import PathLike
from photozdb.formats.metadata import distinct_names
from photozdb.model.outputs import OUTPUTS
from photozdb.photometry.bands import Band, band_name, error_name
from photozdb.photometry.formulas import Measurement, double
from photozdb.sqltext import quote

# For each prefix of a model's columns: its `model`, `version` and `hash`, their `suffixes`, and perhaps the `kind`
# that was assumed. Those that `annotate` wrote in place also have its `checksum`.
Annotations = dict[str, dict[str, Any]]
_CITED = ("model", "version", "hash")
# Those of files that do not list theirs.
_USUAL_SUFFIXES = ("", "_lo", "_hi", "_odds", "_p_target", "_flag")


@dataclass(frozen=True)
class Catalog:
    name: str
    sources: list[str]
    options: Options
    column_map: ColumnMap
    # For each of the file's columns: its name in the table, and its unit, description and UCD.
    stored: list[str]
    notes: list[dict[str, str]]
    # For a linked catalog, {"table": [database, schema, name]} or {"files": [patterns]}; see also file_checks.
    link: dict[str, list[str]] = field(default_factory=dict)
    annotations: Annotations = field(default_factory=dict)
    # A view of schema version 1 keeps its columns until `catalogs refresh`. `aliases` are its names for the bands.
    is_outdated: bool = False
    aliases: list[str] = field(default_factory=list)

    @property
    def bands(self) -> list[str]:
        return self.column_map.bands

    def band(self, name: str) -> Band:
        return self.column_map.band(name)

    @property
    def filters(self) -> str | None:
        return self.column_map.filters

    @property
    def view(self) -> str:
        return quote(self.name)

    @property
    def table(self) -> str:
        return quote(f"{self.name}_raw")

    @property
    def renamed(self) -> list[tuple[str, str]]:
        """The columns that have another name in the table than in the file."""
        pairs = zip(distinct_names(self.column_map.names), self.stored, strict=True)
        return [(name, stored) for name, stored in pairs if name != stored]

    @property
    def authors(self) -> dict[str, str]:
        """The hash of the model that wrote each column of estimates, by its name in lower case."""
        entries = self.annotations.items()
        return {(prefix + suffix).lower(): entry["hash"] for prefix, entry in entries for suffix in entry["suffixes"]}

    @property
    def view_bands(self) -> list[str]:
        """What the view calls the bands."""
        return self.aliases or self.bands

    @property
    def colours(self) -> dict[str, tuple[str, str]]:
        """The view's colours, each with the view's names of its bands."""
        if self.is_outdated:
            return {f"{blue}_{red}": (blue, red) for blue, red in pairwise(self.aliases)}
        return self.column_map.colours

    @property
    def repeats(self) -> list[str]:
        """The table's columns that hold a saved view's bands, errors and colours, which this view gives anew."""
        given = {*self.view_bands, *self.colours, *(() if self.is_outdated else self.column_map.errors)}
        columns = zip(self.column_map.names, self.stored, strict=True)
        return [stored for name, stored in columns if name in given and self.column_map.is_saved_view]

    @property
    def provides(self) -> list[str]:
        """The names that `view_sql` and `table_sql` take."""
        return self.column_map.provides

    def view_sql(self, name: str) -> str:
        if not self.is_outdated:
            return quote(name)
        aliases = dict(zip(self.bands, self.aliases, strict=True))
        if name in self.column_map.colours:
            return "nullif({}, 99) - nullif({}, 99)".format(*(quote(aliases[b]) for b in self.column_map.colours[name]))
        aliases |= {error_name(band): error_name(alias) for band, alias in aliases.items()}
        place = None if name.lower() in self.column_map.computed else self.column_map.place_of(name)
        return quote(aliases.get(name, name) if place is None else self.stored[place])

    def table_sql(self, name: str) -> str:
        return self.column_map.sql(name, self.stored)


def annotations_of(metadata: dict[str, Any], names: Iterable[str]) -> Annotations:
    """The estimates among a file's columns, from photozdb's entry in it."""
    present, annotations = set(map(str.lower, names)), {}
    for model in (model for model in metadata.get("models", ()) if {"column", *_CITED} <= set(model)):
        listed = (output.suffix for output in OUTPUTS if output.suffix in model.get("suffixes", _USUAL_SUFFIXES))
        suffixes = [end for end in listed if end is not None and (model["column"] + end).lower() in present]
        if suffixes:
            entry = {key: model[key] for key in (*_CITED, "kind") if key in model}
            annotations[model["column"]] = entry | {"suffixes": suffixes}
    return annotations


def _parsed(parts: dict[str, Any]) -> Catalog:
    parts["options"] = Options(**parts["options"])
    if "reading" in parts:
        return _of_version_1(parts.pop("reading"), **parts)
    return Catalog(column_map=ColumnMap.from_json(parts.pop("column_map")), **parts)


def _of_version_1(reading: dict[str, Any], annotations: Annotations, **parts: Any) -> Catalog:
    """Schema version 1 kept each band's finished SQL under a plain name, and a file's estimates only in their notes."""
    aliases, stored = list(reading["bands"]), [name.lower() for name in parts["stored"]]
    errors = {alias: f"{{{stored.index(name)}}}" for alias in aliases if (name := error_name(alias).lower()) in stored}
    errors = {} if errors.keys() == {"z"} else errors
    bands = {
        band_name(alias, reading["filters"]): Measurement(sql, errors.get(alias))
        for alias, sql in reading["bands"].items()
    }
    dereddening: Dereddening = "assumed" if reading["ebv_applied"] == double("NULL") else "removed"
    column_map = ColumnMap(
        **{key: reading[key] for key in ("names", "roles", "ebv_applied", "filters", "wise")},
        measurements=bands,
        dereddening=dict.fromkeys(bands, dereddening),
        is_saved_view=reading["report"]["layout"] == "a photozdb view",
        reasons=reading["report"],
    )
    cited = r"Photometric redshift; model (?P<model>.+)@(?P<version>\d+), sha256 (?P<hash>\w{64})"
    models = [
        match.groupdict() | {"column": name, "version": int(match["version"])}
        for name, note in zip(parts["stored"], parts["notes"], strict=True)
        if (match := re.match(cited, note.get("description", "")))
    ]
    annotations = annotations_of({"models": models}, stored) | annotations
    return Catalog(**parts, column_map=column_map, annotations=annotations, is_outdated=True, aliases=aliases)


def every(con: Connection) -> list[Catalog]:
    texts = rows(con, "SELECT description FROM _photozdb.catalogs ORDER BY name") if schema.version(con) else []
    return [_parsed(json.loads(text)) for (text,) in texts]


def find(con: Connection, name: str) -> Catalog | None:
    return next((catalog for catalog in every(con) if catalog.name.lower() == name.lower()), None)


def get(con: Connection, name: str) -> Catalog:
    if not isinstance(name, str):
        raise PhotozError(
            f"a catalog is given by its name, not as a {type(name).__name__}. Make one with photozdb.load."
        )
    if catalog := find(con, name):
        return catalog
    if kind_of_relation(con, name):
        raise PhotozError(
            f"{name!r} is not a catalog. Make one of it with: photozdb load {shlex.quote(name)} --link --name NEW"
        )
    names = ", ".join(catalog.name for catalog in every(con))
    raise PhotozError(
        f"no catalog {name!r}. " + (f"Choose one of: {names}." if names else "Make one with: photozdb load")
    )


def check_unlinked(catalogs: list[Catalog], path: PathLike) -> None:
    """For a file of corrected magnitudes. Among a linked catalog's files, they would be corrected again."""
    target = Path(path).expanduser().absolute()
    for catalog in catalogs:
        for pattern in catalog.link.get("files", ()):
            if any(fnmatch(str(name), pattern.replace("**/", "")) for name in (target, target.resolve())):
                raise PhotozError(f"catalog {catalog.name!r} is linked to {path}, and would read it. Write elsewhere.")


def kind_of_relation(con: Connection, name: str) -> str | None:
    """TABLE or VIEW, if the current schema has one of this name."""
    kinds = rows(
        con,
        "SELECT table_type FROM information_schema.tables WHERE lower(table_name) = lower(?) "
        "AND table_catalog = current_database() AND table_schema = current_schema()",
        [name],
    )
    return ("VIEW" if kinds[0][0] == "VIEW" else "TABLE") if kinds else None


def save(con: Connection, catalog: Catalog) -> None:
    con.execute("DELETE FROM _photozdb.catalogs WHERE name = ?", [catalog.name])
    con.execute("INSERT INTO _photozdb.catalogs VALUES (?, ?)", [catalog.name, json.dumps(asdict(catalog))])


def drop(con: Connection, catalog: Catalog) -> None:
    """A linked table or file is left as it is."""
    for name in (catalog.name, f"{catalog.name}_raw"):
        if kind := kind_of_relation(con, name):
            con.execute(f"DROP {kind} {quote(name)}")
    con.execute("DELETE FROM _photozdb.catalogs WHERE name = ?", [catalog.name])
