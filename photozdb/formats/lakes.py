"""Finding the Parquet files of a lake: a folder or glob, Hive-partitioned or HATS, on disk or at a URL."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from photozdb.console import notice
from photozdb.errors import PhotozError, one_line
from photozdb.formats import hats, metadata, stores
from photozdb.formats.sources import is_url, label_of, reporting

# Hive gives its files no suffix.
_PARQUET_NAME = re.compile(r"(\.(parquet|pq|parq)(\.(gz|gzip|snappy|zstd?))?|(^|/)\d{6}_\d+(_copy_\d+)?)$", re.I)
# A web address with a query or a suffix names one file.
_WEB_FILE = re.compile(r"https?://[^/]*(.*\?|/.*\.[a-z]\w*$)", re.I)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_glob(source: str) -> bool:
    return re.search(r"[*?\[]", source) is not None and not Path(source).exists()


def is_parquet_name(name: str) -> bool:
    return _PARQUET_NAME.search(name) is not None


def filesystem(location: str) -> tuple[Any, str]:
    try:
        fs, path = stores.filesystem(location)
    except Exception as error:  # each protocol's library has errors of its own
        raise PhotozError(f"cannot reach {label_of(location)}: {one_line(error)}") from error
    return fs, path.rstrip("/")


def partition_values(file: str) -> dict[str, str | None]:
    """The columns that a file's folders, such as `field=3`, stand for."""
    pairs = (folder.split("=", 1) for folder in file.split("/")[:-1] if "=" in folder)
    return {unquote(name): None if value == _HIVE_NULL else unquote(value) for name, value in pairs}


@dataclass(frozen=True)
class Lake:
    # The source as an absolute path or URL, and the folder that `files` are relative to.
    source: str
    fs: Any
    root: str
    # Each file's `stores.state`, in the order of their names.
    files: dict[str, str]
    # Files beside them that are not Parquet, by their names.
    others: Sequence[str] = ()
    hats_properties: dict[str, str] = field(default_factory=dict)

    @property
    def is_hats(self) -> bool:
        return bool(self.hats_properties)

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
    if not isinstance(source, str | Path) or _WEB_FILE.match(str(source)):
        return None
    text = _absolute(str(source))
    if not (is_url(text) or Path(text).is_dir() or is_glob(text)):
        return None
    try:
        return _matching(text) if is_glob(text) else _folder(text)
    except PhotozError:
        raise
    except Exception as error:  # each protocol's library has errors of its own
        raise PhotozError(f"cannot list {label_of(text)}: {one_line(error)}. Check the address and access.") from error


def _absolute(source: str) -> str:
    source = filesystem(source)[1] if source.startswith("file://") else source
    return source.rstrip("/") if is_url(source) else str(Path(source).expanduser().absolute())


def _matching(source: str) -> Lake | None:
    fs, pattern = filesystem(source)
    root = posixpath.dirname(re.split(r"[*?\[]", pattern)[0])
    files, others = _data_files(fs, root, stores.listing(fs, root, pattern))
    return Lake(source, fs, root, files, others) if files else None


def _folder(source: str) -> Lake | None:
    fs, root = filesystem(source)
    if not stores.is_web(fs) and fs.isfile(root) and fs.size(root):
        return None
    if primary := hats.primary(fs, root):
        source = _absolute(primary if is_url(primary) or Path(primary).is_absolute() else f"{source}/{primary}")
        fs, root = filesystem(source)
    properties = hats.properties(fs, root)
    if not (properties or primary) and stores.is_web(fs):
        return None
    listing = hats.partitions(fs, root, properties) if properties else stores.listing(fs, root)
    files, others = _data_files(fs, root, listing)
    if not (files or primary or fs.isdir(root)):
        return None
    if not files:
        raise PhotozError(f"{label_of(source)} holds no Parquet files. Name a folder that does, or a file.")
    return Lake(source, fs, root, files, others, properties)


def _data_files(fs: Any, root: str, listing: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    """The Parquet files, and the others. As in Hive and Spark, what starts with a dot or an underscore is not data."""

    def is_parquet(file: str) -> bool:
        # Trino and Athena write theirs with no suffix.
        return is_parquet_name(file) or (not PurePosixPath(file).suffix and fs.head(f"{root}/{file}", 4) == b"PAR1")

    shown = [file for file in listing if not any(part[:1] in "._" and "=" not in part for part in file.split("/"))]
    files = {file: listing[file] for file in shown if is_parquet(file)}
    return files, [file for file in shown if file not in files]


def alike(schemas: dict[str, pa.Schema]) -> list[list[str]]:
    """The files in groups, each of which can be read as one table.

    Saved views are corrected already, and floats beside long integers would round them.
    """
    long = {field.name for schema in schemas.values() for field in schema if field.type in (pa.int64(), pa.uint64())}
    groups = defaultdict(list)
    for file, schema in schemas.items():
        entry = metadata.read(schema)
        floats = frozenset(field.name for field in schema if field.name in long and pa.types.is_floating(field.type))
        groups["ebv_applied" in schema.names, str(entry.get("bands")), entry.get("filters"), floats].append(file)
    return list(groups.values())


def schemas_of(fs: Any, paths: Iterable[str]) -> dict[str, pa.Schema]:
    import pyarrow.parquet as pq

    schemas = {}
    for path in paths:
        with reporting(path), stores.reading(fs, path) as stream:
            schemas[path] = pq.read_schema(stream)
    return schemas
