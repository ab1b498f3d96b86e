"""Writing a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from photozdb.errors import PhotozError

PathLike = str | os.PathLike[str]
PARTIAL = ".partial"


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"


def check_writable(path: PathLike, *, overwrite: bool) -> Path:
    if "://" in str(path):
        raise PhotozError("only a lake's result can be written to a URL. Name a local file, and copy it there.")
    target = Path(path).expanduser()
    if target.is_dir():
        raise PhotozError(f"{target} is a folder. Name a file.")
    if target.is_file() and is_database(target):
        raise PhotozError(f"{target} is a database, which is never overwritten. Choose another name.")
    if target.exists() and not overwrite:
        raise PhotozError(f"{target} exists. Choose another name, or add --overwrite.")
    if not target.parent.is_dir():
        raise PhotozError(f"there is no folder {target.parent}. Create it first.")
    return target


@contextmanager
def atomic(path: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """A hidden path beside `path`, which takes its place if the block ends well."""
    target = check_writable(path, overwrite=overwrite).resolve()
    partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}{PARTIAL}")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
