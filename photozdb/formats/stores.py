"""Files wherever they lie: on disk, in an object store or on a web server."""

import functools
import glob
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from photozdb import files


def filesystem(location: str) -> tuple[Any, str]:
    """fsspec's file system, and the path within it. With no credentials at hand, an S3 bucket is taken to be public."""
    import fsspec

    # Listings are not cached, since other programs write too.
    fs, path = fsspec.url_to_fs(location, **{"use_listings_cache": False} if "://" in location else {})
    if "s3" in fs.protocol:
        from botocore.exceptions import NoCredentialsError

        try:
            fs.sign("bucket/key")  # which sends nothing
        except NoCredentialsError:
            fs, path = fsspec.url_to_fs(location, use_listings_cache=False, anon=True)
    return fs, path


def is_local(fs: Any) -> bool:
    return "file" in fs.protocol


def is_web(fs: Any) -> bool:
    return "http" in fs.protocol


def state(info: dict[str, Any]) -> str:
    """What changes when a file does, from fsspec's `info`."""
    keys = ("ETag", "etag", "mtime", "LastModified", "Last-Modified", "updated")
    return f"{info['size']} {next((info[key] for key in keys if key in info), '')}"


def listing(fs: Any, root: str, pattern: str | None = None) -> dict[str, str]:
    """The `state` of each file below `root`, or of those that match a glob, by its path from there, in order."""
    states = _on_disk(pattern or f"{glob.escape(root)}/**") if is_local(fs) else objects(fs, root, pattern)
    return {path[len(root) :].lstrip("/"): states[path] for path in sorted(states)}


def objects(fs: Any, root: str, pattern: str | None = None) -> dict[str, str]:
    """The `state` of each file that fsspec finds, by its whole path."""
    entries = fs.glob(pattern, detail=True) if pattern else fs.find(root, detail=True)
    # Tools mark an object store's folders with empty objects: named as the folder, or with / or _$folder$ after.
    folders = {posixpath.dirname(path) + "/" for path in entries}
    return {
        path: state(info)
        for path, info in entries.items()
        if info["type"] != "directory" and not path.endswith(("/", "_$folder$"))
        if info["size"] or not any(folder.startswith(f"{path}/") for folder in folders)
    }


def _on_disk(pattern: str) -> dict[str, str]:
    """Unlike fsspec, this follows links to folders. A folder that two paths lead to is taken by the shorter."""
    states, first_paths, real_path = {}, dict[Path, Path](), functools.cache(Path.resolve)
    matches = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207
    for path in sorted(matches, key=lambda path: (len(path.parts), path)):
        if first_paths.setdefault(real_path(path.parent), path.parent) == path.parent and not path.is_dir():
            # A broken link is kept, to be reported as a file that cannot be read.
            status = os.stat(path, follow_symlinks=path.exists())  # noqa: PTH116
            # The time of change can be set back, as `cp -p` does, but the inode's cannot.
            states[path.as_posix()] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return states


@contextmanager
def reading(fs: Any, path: str) -> Iterator[IO[bytes]]:
    """A file in which to seek. A web server's is fetched whole, since many cannot serve a part."""
    if not is_web(fs):
        with fs.open(path) as stream:
            yield stream
        return
    from aiohttp import ClientError

    with files.temporary_folder() as folder:
        try:
            fs.get_file(path, str(folder / "download"))
        except (ClientError, FileNotFoundError) as error:
            # The second's text is the address, with any password in it.
            raise OSError(str(error) if isinstance(error, ClientError) else "the server has no such file") from error
        with (folder / "download").open("rb") as stream:
            yield stream


@contextmanager
def writing(fs: Any, path: str) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all: by a rename on disk, and by one upload to an object store."""
    if is_local(fs):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with files.atomic(path, overwrite=True) as partial, partial.open("wb") as sink:
            yield sink
        return
    with files.temporary_folder() as folder:
        with (folder / "upload").open("wb") as sink:
            yield sink
        fs.put_file(sink.name, path)
