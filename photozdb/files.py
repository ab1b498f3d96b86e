"""Writing a file whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from photozdb.errors import PhotozError

PathLike = str | os.PathLike[str]
PARTIAL = ".partial"
# What must go if the process has to end at once.
DISPOSABLE: set[Path] = set()


class Taken(PhotozError):
    """Another process made a file first."""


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


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def disposable(path: Path) -> Iterator[Path]:
    """A file or folder that is gone after the block."""
    DISPOSABLE.add(path)
    try:
        yield path
    finally:
        remove(path)
        DISPOSABLE.discard(path)


def temporary_folder() -> AbstractContextManager[Path]:
    return disposable(Path(tempfile.mkdtemp(prefix="photozdb-")))


@contextmanager
def atomic(path: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """A hidden path beside `path`, which takes its place if the block ends well."""
    target = check_writable(path, overwrite=overwrite).resolve()
    partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}{PARTIAL}")
    with disposable(partial):
        yield partial
        if not overwrite:
            _claim(target)
        partial.replace(target)


def _claim(target: Path) -> None:
    try:
        target.touch(exist_ok=False)
    except FileExistsError:
        raise Taken(
            f"{target} was made, and so locked, by another process while this one worked. "
            "Nothing of this one's was kept: run it again."
        ) from None
