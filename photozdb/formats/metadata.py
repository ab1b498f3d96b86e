"""What travels with a table besides its values."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

KEY = "photozdb"
NOTES = ("unit", "description", "ucd")


def noted(field: pa.Field, **notes: Any) -> pa.Field:
    """The field with a unit, description or UCD added. Empty ones are left out."""
    added = {key.encode(): str(note).encode() for key, note in notes.items() if note}
    return field.with_metadata((field.metadata or {}) | added) if added else field


def notes(field: pa.Field) -> dict[str, str]:
    stored = field.metadata or {}
    return {key: stored[key.encode()].decode(errors="replace") for key in NOTES if key.encode() in stored}


def read(schema: pa.Schema) -> dict[str, Any]:
    """photozdb's own entry: `filters`, `bands`, and the `models` whose estimates the table holds."""
    entry = json.loads((schema.metadata or {}).get(KEY.encode(), b"{}"))
    return entry if isinstance(entry, dict) else {}


def entry_in(meta: Mapping[str, Any]) -> dict[str, Any] | str | None:
    """photozdb's entry among an astropy table's `meta`, where FITS leaves its key in capitals."""
    return meta.get(KEY) or meta.get(KEY.upper())


def attach(schema: pa.Schema, entry: dict[str, Any] | str | None) -> pa.Schema:
    if not entry:
        return schema
    text = entry if isinstance(entry, str) else json.dumps(entry)
    return schema.with_metadata((schema.metadata or {}) | {KEY.encode(): text.encode()})


def free_name(name: str, taken: set[str]) -> str:
    """`name`, or the first of name_2, name_3, ... that is free in any letter case. It is then taken."""
    candidate, number = name, 1
    while candidate.lower() in taken:
        number += 1
        candidate = f"{name}_{number}"
    taken.add(candidate.lower())
    return candidate


def distinct_names(names: Iterable[str]) -> list[str]:
    """Names that DuckDB, which ignores letter case, can tell apart. Each that is the first of its kind stays."""
    given = [name.strip() or f"column_{number}" for number, name in enumerate(names, 1)]
    taken, kept, result = {name.lower() for name in given}, set(), []
    for name in given:
        result.append(free_name(name, taken) if name.lower() in kept else name)
        kept.add(name.lower())
    return result
