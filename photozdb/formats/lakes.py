"""Finding the Parquet files of a lake: a folder or glob, Hive-partitioned or HATS, on disk or in an object store."""

import functools
import glob
import os
import posixpath
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from photozdb.console import notice
from photozdb.errors import PhotozError, one_line
from photozdb.files import atomic
from photozdb.formats import metadata
from photozdb.formats.sources import is_url, label_of, reporting

# Hive gives its files no suffix.
_PARQUET_NAME = re.compile(r"(\.(parquet|pq|parq)(\.(gz|gzip|snappy|zstd?))?|(^|/)\d{6}_\d+(_copy_\d+)?)$", re.I)
HATS_PROPERTIES = ("hats.properties", "properties")


def is_glob(source: str) -> bool:
    return re.search(r"[*?\[]", source) is not None and not Path(source).exists()


def is_parquet_name(name: str) -> bool:
    return _PARQUET_NAME.search(name) is not None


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
    # Files beside them that are not named as Parquet is.
    others: Sequence[str] = ()

    @property
    def is_local(self) -> bool:
        return not is_url(self.source)

    def path(self, file: str) -> str:
        return f"{self.root}/{file}"

    def tell_others(self) -> None:
        if self.others:
            names = ", ".join(self.others[:3]) + ", ..." * (len(self.others) > 3)
            notice(f"Left out of {label_of(self.source)}, as not named like Parquet ({len(self.others):,}): {names}")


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
    files, others = _data_files(fs.glob(pattern, detail=True) if is_url(source) else _on_disk(fs, pattern), root)
    return Lake(source, fs, root, files, False, others) if files else None


def _folder(source: str, fs: Any, root: str) -> Lake | None:
    if not fs.isdir(root):
        return None
    if fs.exists(f"{root}/collection.properties"):
        # A HATS collection holds margins and indexes too, which repeat the catalog's rows.
        primary = properties(fs.read_text(f"{root}/collection.properties"))["hats_primary_table_url"]
        return _folder(f"{source}/{primary}", fs, f"{root}/{primary}")
    is_hats = fs.isdir(f"{root}/dataset") and any(fs.exists(f"{root}/{name}") for name in HATS_PROPERTIES)
    listing = fs.find(root, detail=True) if is_url(source) else _on_disk(fs, f"{glob.escape(root)}/**")
    files, others = _data_files(listing, root)
    if is_hats:
        files, others = {file: mark for file, mark in files.items() if file.startswith("dataset/Norder=")}, []
    if not files:
        raise PhotozError(f"{label_of(source)} holds no Parquet files. Name a folder that does, or a file.")
    return Lake(source, fs, root, files, is_hats, others)


def _on_disk(fs: Any, pattern: str) -> dict[str, dict[str, Any]]:
    """Unlike fsspec, this follows links to folders. A folder that two paths lead to is taken by the shorter."""
    listing, first_paths, real_path = {}, dict[str, str](), functools.cache(os.path.realpath)
    for path in sorted(glob.glob(pattern, recursive=True), key=lambda path: (path.count("/"), path)):  # noqa: PTH207
        folder = posixpath.dirname(path)
        if first_paths.setdefault(real_path(folder), folder) == folder:
            # A broken link is kept, to be reported as a file that cannot be read.
            listing[path] = fs.info(path) if Path(path).exists() else {"type": "file", "size": 0}
    return listing


def _data_files(listing: dict[str, dict[str, Any]], root: str) -> tuple[dict[str, str], list[str]]:
    """The Parquet files, and the others. As in Hive and Spark, what starts with a dot or an underscore is not data."""
    relative = {path[len(root) :].lstrip("/"): info for path, info in listing.items() if info["type"] != "directory"}
    data = [
        file for file in sorted(relative) if not any(part[0] in "._" and "=" not in part for part in file.split("/"))
    ]
    files = {file: signature(relative[file]) for file in data if is_parquet_name(file)}
    return files, [file for file in data if file not in files]


def alike(schemas: dict[str, pa.Schema]) -> list[list[str]]:
    """The files in groups, each of which can be read as one table.

    Saved views are corrected already, and floats beside long integers would round them.
    """
    long = {field.name for schema in schemas.values() for field in schema if field.type in (pa.int64(), pa.uint64())}
    groups = defaultdict(list)
    for file, schema in schemas.items():
        stamp = metadata.read(schema)
        floats = frozenset(field.name for field in schema if field.name in long and pa.types.is_floating(field.type))
        groups["ebv_applied" in schema.names, str(stamp.get("bands")), stamp.get("filters"), floats].append(file)
    return list(groups.values())


def schemas_of(fs: Any, paths: Iterable[str]) -> dict[str, pa.Schema]:
    import pyarrow.parquet as pq

    found = {}
    for path in paths:
        with reporting(path), fs.open(path) as stream:
            found[path] = pq.read_schema(stream)
    return found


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
