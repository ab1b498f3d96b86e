"""Finding the Parquet files of a lake: a folder or glob, Hive-partitioned or HATS, on disk or in an object store."""

import posixpath
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from photozdb.errors import PhotozError, one_line
from photozdb.files import atomic
from photozdb.formats.sources import is_url, label_of

SUFFIXES = (".parquet", ".pq", ".parq")
HATS_PROPERTIES = ("hats.properties", "properties")


def is_glob(source: str) -> bool:
    return re.search(r"[*?\[]", source) is not None and not Path(source).exists()


def filesystem(location: str) -> tuple[Any, str]:
    """fsspec's file system, and the path within it. Listings are not cached, since other programs write too."""
    import fsspec

    try:
        found, path = fsspec.url_to_fs(location, **{"use_listings_cache": False} if is_url(location) else {})
    except (ImportError, ValueError) as error:
        raise PhotozError(f"cannot reach {label_of(location)}: {one_line(error)}") from error
    return found, path.rstrip("/")


def properties(text: str) -> dict[str, str]:
    """The entries of a HATS properties file."""
    lines = (line.partition("=") for line in text.splitlines() if "=" in line and not line.startswith("#"))
    return {key.strip(): value.strip() for key, _, value in lines}


def signature(info: dict[str, Any]) -> str:
    """What changes when a file does."""
    changed = next((info[key] for key in ("ETag", "etag", "mtime", "LastModified", "updated") if key in info), "")
    return f"{info['size']} {changed}"


@dataclass(frozen=True)
class Lake:
    # The source as an absolute path or URL, and the folder that `files` are relative to.
    source: str
    fs: Any
    root: str
    # Each file's `signature`, in the order of their names.
    files: dict[str, str]
    is_hats: bool

    @property
    def is_local(self) -> bool:
        return not is_url(self.source)

    def path(self, file: str) -> str:
        return f"{self.root}/{file}"


def find(source: Any) -> Lake | None:
    """The lake that `source` names, or None if it names something else, such as one file."""
    if not isinstance(source, str | Path) or str(source).startswith(("http://", "https://")):
        return None
    text = str(source).removeprefix("file://")
    if not is_url(text):
        text = str(Path(text).expanduser().absolute())
        if not (Path(text).is_dir() or is_glob(text)):
            return None
    fs, path = filesystem(text)
    try:
        return _matching(text, fs, path) if is_glob(text) else _folder(text.rstrip("/"), fs, path)
    except PhotozError:
        raise
    except Exception as error:  # each protocol's library has errors of its own
        raise PhotozError(f"cannot list {label_of(text)}: {one_line(error)}. Check the address and access.") from error


def _matching(source: str, fs: Any, pattern: str) -> Lake | None:
    root = posixpath.dirname(re.split(r"[*?\[]", pattern)[0])
    files = _parquet_files(fs.glob(pattern, detail=True), root)
    return Lake(source, fs, root, files, is_hats=False) if files else None


def _folder(source: str, fs: Any, root: str) -> Lake | None:
    if not fs.isdir(root):
        return None
    if fs.exists(f"{root}/collection.properties"):
        # A HATS collection holds margins and indexes too, which repeat the catalog's rows.
        primary = properties(fs.read_text(f"{root}/collection.properties"))["hats_primary_table_url"]
        return _folder(f"{source}/{primary}", fs, f"{root}/{primary}")
    is_hats = fs.isdir(f"{root}/dataset") and any(fs.exists(f"{root}/{name}") for name in HATS_PROPERTIES)
    files = _parquet_files(fs.find(root, detail=True), root)
    if is_hats:
        files = {file: mark for file, mark in files.items() if file.startswith("dataset/Norder=")}
    if not files:
        raise PhotozError(f"{label_of(source)} holds no Parquet files. Name a folder that does, or a file.")
    return Lake(source, fs, root, files, is_hats)


def _parquet_files(listing: dict[str, dict[str, Any]], root: str) -> dict[str, str]:
    """As in Hive and Spark, what starts with a dot or an underscore is not data."""
    relative = {path[len(root) :].lstrip("/"): info for path, info in listing.items() if info["type"] != "directory"}
    return {
        file: signature(info)
        for file, info in sorted(relative.items())
        if file.lower().endswith(SUFFIXES) and not any(part[0] in "._" and "=" not in part for part in file.split("/"))
    }


@contextmanager
def writing(fs: Any, path: str) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all: by a rename on disk, and by one upload to an object store."""
    if "file" in fs.protocol:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with atomic(path, overwrite=True) as partial, partial.open("wb") as sink:
            yield sink
        return
    with tempfile.TemporaryDirectory(prefix="photozdb-") as folder:
        with Path(folder, "upload").open("wb") as sink:
            yield sink
        fs.put_file(sink.name, path)
