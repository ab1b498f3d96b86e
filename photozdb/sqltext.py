"""The project's .sql files, and the quoting of what goes into them where values cannot be bound."""

import functools
from pathlib import Path

_PACKAGE = Path(__file__).parent


def folder(name: str) -> Path:
    """`sql` or `migrations`: beside the package in a checkout, inside it in a wheel."""
    packaged = _PACKAGE / f"_{name}"
    return packaged if packaged.is_dir() else _PACKAGE.parent / name


@functools.cache
def script(name: str) -> str:
    return (folder("sql") / f"{name}.sql").read_text(encoding="utf-8")


# Importing sqlglot for these two would add a quarter of a second to every command.
def quote(*names: str) -> str:
    """An identifier, qualified if several parts are given."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
