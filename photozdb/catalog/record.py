"""A catalog as the registry keeps it."""

import json
import shlex
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from photozdb.catalog.options import Options
from photozdb.catalog.probe import render
from photozdb.catalog.reading import Reading
from photozdb.database import schema
from photozdb.database.schema import Connection, rows
from photozdb.errors import PhotozError
from photozdb.files import PathLike
from photozdb.formats.metadata import distinct_names
from photozdb.sqltext import quote


@dataclass(frozen=True)
class Catalog:
    name: str
    sources: list[str]
    options: Options
    reading: Reading
    # For each of the file's columns: its name in the table, and its unit, description and UCD.
    stored: list[str]
    notes: list[dict[str, str]]
    # For a linked catalog, {"table": [database, schema, name]} or {"files": [patterns]}.
    link: dict[str, list[str]] = field(default_factory=dict)
    # For each prefix that `annotate` wrote: `model`, `version`, `hash` and the `suffixes` of its columns.
    annotations: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def bands(self) -> list[str]:
        return list(self.reading.bands)

    @property
    def filters(self) -> str | None:
        return self.reading.filters

    @property
    def view(self) -> str:
        return quote(self.name)

    @property
    def table(self) -> str:
        return quote(f"{self.name}_raw")

    @property
    def renamed(self) -> list[tuple[str, str]]:
        """The columns that have another name in the table than in the file."""
        pairs = zip(distinct_names(self.reading.names), self.stored, strict=True)
        return [(own, new) for own, new in pairs if own != new]

    def sql(self, template: str) -> str:
        """A template of the reading, over the table's columns."""
        return render(template, self.stored)


def every(con: Connection) -> list[Catalog]:
    found = []
    for (text,) in rows(con, "SELECT description FROM _photozdb.catalogs ORDER BY name") if schema.version(con) else []:
        parts = json.loads(text)
        found.append(
            Catalog(**parts | {"options": Options(**parts["options"]), "reading": Reading(**parts["reading"])})
        )
    return found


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
    found = rows(
        con,
        "SELECT table_type FROM information_schema.tables WHERE lower(table_name) = lower(?) "
        "AND table_catalog = current_database() AND table_schema = current_schema()",
        [name],
    )
    return ("VIEW" if found[0][0] == "VIEW" else "TABLE") if found else None


def save(con: Connection, catalog: Catalog) -> None:
    con.execute("DELETE FROM _photozdb.catalogs WHERE name = ?", [catalog.name])
    con.execute("INSERT INTO _photozdb.catalogs VALUES (?, ?)", [catalog.name, json.dumps(asdict(catalog))])


def drop(con: Connection, catalog: Catalog) -> None:
    """A linked table or file is left as it is."""
    for name in (catalog.name, f"{catalog.name}_raw"):
        if kind := kind_of_relation(con, name):
            con.execute(f"DROP {kind} {quote(name)}")
    con.execute("DELETE FROM _photozdb.catalogs WHERE name = ?", [catalog.name])
