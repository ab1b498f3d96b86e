"""The models that a database holds, beside the built-in one."""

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
from photozdb.sqltext import quote

BUILT_IN, BUILT_IN_VERSION = "sdss-wise-quasars", 1
BUILT_IN_PATH = Path(__file__).parents[1] / "data" / f"{BUILT_IN}.safetensors"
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
def built_in() -> Entry:
    return from_file(BUILT_IN_PATH, BUILT_IN, BUILT_IN_VERSION)


def stored(con: Connection) -> tuple[list[Entry], str]:
    """The database's models, oldest first, and the reference of its default."""
    if not schema.version(con):
        return [], BUILT_IN
    found = rows(
        con,
        "SELECT name, version, hash, info, bytes, created, current_database() FROM _photozdb.models "
        "WHERE hash IS NOT NULL ORDER BY name, version",
    )
    default = value(con, "SELECT max(reference) FROM _photozdb.default_model")
    return [
        Entry(name, number, digest, json.loads(info), *rest) for name, number, digest, info, *rest in found
    ], default or BUILT_IN


def matching(entries: Sequence[Entry], reference: str) -> list[Entry]:
    """Every version of 'name', or the one that is 'name@3'."""
    found = [entry for entry in entries if reference in (entry.name, entry.reference)]
    if not found:
        if reference.endswith(".safetensors"):
            raise PhotozError(f"{reference!r} is no model's name. Store the file first, with: photozdb models import")
        name = reference.partition("@")[0]
        known = [entry.reference for entry in entries if entry.name == name] or [entry.name for entry in entries]
        raise PhotozError(f"no model {reference!r}. Choose one of: {', '.join(dict.fromkeys(known))}.")
    return found


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise PhotozError(f"{name!r} cannot name a model. Use up to 100 letters, digits and _ . + -")
    if name == BUILT_IN:
        raise PhotozError(f"{name!r} is the built-in model. Choose another --name.")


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


def set_default(con: Connection, reference: str) -> None:
    con.execute("DELETE FROM _photozdb.default_model")
    con.execute("INSERT INTO _photozdb.default_model VALUES (?)", [reference])


def remove(con: Connection, entry: Entry) -> None:
    con.execute("UPDATE _photozdb.models SET hash = NULL WHERE name = ? AND version = ?", [entry.name, entry.version])
    con.execute(
        "DELETE FROM _photozdb.model_parts WHERE hash NOT IN (SELECT hash FROM _photozdb.models WHERE hash NOTNULL)"
    )
