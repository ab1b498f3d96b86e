"""From a path or a URL to a plain local file: fetching it, unpacking it, and naming one of its tables."""

import bz2
import gzip
import lzma
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

from photozdb import files
from photozdb.errors import PhotozError, one_line
from photozdb.formats import stores

_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
# Tables shrink some tens of times at most. A file that does much better is one byte over and over.
_MOST_RATIO, _SMALL_BYTES = 100, 128_000_000


def is_url(source: Any) -> bool:
    return isinstance(source, str) and "://" in source


def label_of(source: Any) -> str:
    """How a source is named in messages and records: a URL without its password or token."""
    if is_url(source):
        parts = urlsplit(source)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return str(source) if isinstance(source, str | Path) else f"a {type(source).__name__}"


def split_table(source: str) -> tuple[str, str]:
    """`file.fits[2]` as the file and `[2]`. The second is empty for a plain name, and for a file that has this one."""
    match = re.fullmatch(r"(.+)(\[[^\[\]]+\])", source)
    return (match[1], match[2]) if match and (is_url(source) or not Path(source).exists()) else (source, "")


def table_place(choice: str, names: dict[int, str]) -> int:
    """The number of the table that `[2]` or `[NAME]` chooses."""
    wanted = choice[1:-1].strip().strip("/").lower()
    places = [place for place, name in names.items() if wanted in (str(place), name.lower())]
    if len(places) != 1:
        problem = "several tables are" if places else "it has no table"
        raise ValueError(f"{problem} called {choice}. Choose among: {listed(names)}")
    return places[0]


def only_table(choice: str, names: Sequence[str]) -> int:
    """The place in `names` of the table to read, of a file whose tables may be any number of catalogs."""
    numbered = dict(enumerate(names, 1))
    if not names:
        raise ValueError("it holds no table. Save the table again")
    if not choice and len(names) > 1:
        raise ValueError(f"it holds {len(names)} tables: {listed(numbered)}. Choose one, as in FILE[1] or FILE[NAME]")
    return table_place(choice, numbered) - 1 if choice else 0


def listed(names: dict[int, str]) -> str:
    shown = [f"[{place}] {name}".strip() for place, name in names.items()]
    return ", ".join(shown[:20]) + ", ..." * (len(shown) > 20)


@contextmanager
def local(source: str) -> Iterator[Path]:
    """The file itself, or a URL's content in a temporary one."""
    if not is_url(source):
        if not Path(source).expanduser().is_file():
            raise PhotozError(f"there is no file {source}. Check the path.")
        yield Path(source).expanduser()
        return
    with files.temporary_folder() as folder:
        path = folder / "download"
        try:
            filesystem, remote = stores.filesystem(source)
            filesystem.get_file(remote, str(path))
        except Exception as error:  # each protocol's library has errors of its own
            cause = "it was not found" if isinstance(error, FileNotFoundError) else one_line(error)
            cause = cause.replace(source, label_of(source))
            raise PhotozError(f"cannot fetch {label_of(source)}: {cause}. Check the address.") from error
        yield path


@contextmanager
def unpacked(path: Path, most_bytes: float = float("inf")) -> Iterator[Path]:
    """The file itself, or if it is compressed, its content in a temporary one."""
    with path.open("rb") as packed:
        start = packed.read(8)
        unpacker = next((unpacker for magic, unpacker in _UNPACKERS.items() if re.match(magic, start)), None)
        if unpacker is None:
            yield path
            return
        packed.seek(0)
        with files.temporary_folder() as folder:
            plain = Path(folder, re.sub(r"(?<=.)\.(gz|bz2|xz)$", "", path.name))
            with unpacker(packed) as content, plain.open("wb") as copy:
                while copy.write(content.read(2**20)):
                    check_bytes(copy.tell(), most_bytes)
                    if copy.tell() > max(_SMALL_BYTES, _MOST_RATIO * packed.tell()):
                        raise ValueError(
                            f"it unpacks to over {_MOST_RATIO} times its size, which is the limit. "
                            "If it is a table, unpack it first"
                        )
            yield plain


def check_bytes(count: int, most_bytes: float) -> None:
    if count > most_bytes:
        raise ValueError(f"unpacked, it is over the limit of {most_bytes / 1e6:,.0f} MB. Send fewer rows or columns")
