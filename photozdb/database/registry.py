"""The models that a database holds, beside the built-in ones."""

import functools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from photozdb.database import schema
from photozdb.database.schema import Connection, rows, value
from photozdb.errors import PhotozError
from photozdb.model import modelfile
from photozdb.model.built_in import BUILT_IN
from photozdb.model.signature import Signature
from photozdb.sqltext import quote

# What `models use` takes for no default.
NO_DEFAULT = "built-in"
# The default of a database of schema version 1 that names none.
_FIRST_DEFAULT = "sdss-wise-quasars"
_PART_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Entry:
    """One version of a model. It lies in the database named `database`, or else in `content`."""

    name: str
    version: int
    hash: str
    info: dict[str, Any]
    bytes: int
    created: datetime | None = None
    database: str | None = None
    content: Any = field(default=None, repr=False, compare=False)

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    @functools.cached_property
    def signature(self) -> Signature:
        with modelfile.reading(f"model {self.reference!r}"):
            return Signature.of(self.info)

    @property
    def provenance(self) -> dict[str, Any]:
        """What is recorded beside this model's estimates."""
        return {"model": self.name, "version": self.version, "hash": self.hash}

    def read(self, con: Connection | None) -> Any:
        """The model file's bytes."""
        if self.database is None or con is None:
            return self.content
        query = f"SELECT part, content FROM {quote(self.database)}._photozdb.model_parts WHERE hash = ?"
        # Sorted here, since DuckDB would make two more copies to do it.
        parts = sorted(rows(con, query, [self.hash]))
        if not parts:
            raise PhotozError(f"model {self.reference!r} is no longer in the database. Call photozdb.attach again.")
        return b"".join(content for _, content in parts)


def from_file(path: Path, name: str | None = None, version: int = 1) -> Entry:
    if not path.is_file():
        raise PhotozError(f"there is no model file {path}. Check the path, or write one with: photozdb models export")
    content = path.read_bytes()
    header = modelfile.header(content, str(path))
    with modelfile.reading(str(path)):
        info = header["info"]
        return Entry(name or str(info["name"]), version, str(header["sha256"]), info, len(content), content=content)


@functools.cache
def built_ins() -> list[Entry]:
    return [from_file(model.path, model.name, model.version) for model in BUILT_IN]


def built_in(reference: str) -> Entry:
    return matching(built_ins(), reference)[-1]


def stored(con: Connection) -> tuple[list[Entry], str | None]:
    """The database's models, oldest first, and the reference of its default if it has one."""
    if not (version := schema.version(con)):
        return [], None
    records = rows(
        con,
        "SELECT name, version, hash, info, bytes, created, current_database() FROM _photozdb.models "
        "WHERE hash IS NOT NULL ORDER BY name, version",
    )
    entries = [Entry(name, number, digest, json.loads(info), *rest) for name, number, digest, info, *rest in records]
    default = value(con, "SELECT max(reference) FROM _photozdb.default_model")
    return entries, default or (_FIRST_DEFAULT if version == 1 else None)


def matching(entries: Sequence[Entry], reference: str) -> list[Entry]:
    """Every version of 'name', or the one that is 'name@3'."""
    matches = [entry for entry in entries if reference in (entry.name, entry.reference)]
    if not matches:
        if reference.endswith(".safetensors"):
            raise PhotozError(f"{reference!r} is no model's name. Store the file first, with: photozdb models import")
        name = reference.partition("@")[0]
        known = [entry.reference for entry in entries if entry.name == name] or [entry.name for entry in entries]
        raise PhotozError(f"no model {reference!r}. Choose one of: {', '.join(dict.fromkeys(known))}.")
    return matches


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise PhotozError(f"{name!r} cannot name a model. Use up to 100 letters, digits and _ . + -")
    if name in (NO_DEFAULT, *(model.name for model in BUILT_IN)):
        raise PhotozError(f"{name!r} stands for a built-in model. Choose another --name.")


def add(con: Connection, name: str, content: bytes) -> str:
    """Store a model file as the next version of `name`, and give its reference."""
    check_name(name)
    header = modelfile.header(content, name)
    digest = header["sha256"]
    version = value(con, "SELECT coalesce(max(version), 0) + 1 FROM _photozdb.models WHERE name = ?", [name])
    if not rows(con, "SELECT 1 FROM _photozdb.models WHERE hash = ?", [digest]):
        for part, start in enumerate(range(0, len(content), _PART_BYTES)):
            piece = content[start : start + _PART_BYTES]
            con.execute("INSERT INTO _photozdb.model_parts VALUES (?, ?, ?)", [digest, part, piece])
    con.execute(
        "INSERT INTO _photozdb.models VALUES (?, ?, ?, ?, ?, make_timestamp(epoch_us(now())))",
        [name, version, digest, json.dumps(header["info"]), len(content)],
    )
    return f"{name}@{version}"


def set_default(con: Connection, reference: str | None) -> None:
    con.execute("DELETE FROM _photozdb.default_model")
    if reference:
        con.execute("INSERT INTO _photozdb.default_model VALUES (?)", [reference])


def remove(con: Connection, entry: Entry) -> None:
    con.execute("UPDATE _photozdb.models SET hash = NULL WHERE name = ? AND version = ?", [entry.name, entry.version])
    con.execute(
        "DELETE FROM _photozdb.model_parts WHERE hash NOT IN (SELECT hash FROM _photozdb.models WHERE hash NOTNULL)"
    )
