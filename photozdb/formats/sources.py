"""Any file, URL or table in memory, as a query that DuckDB can run."""

import gzip
import io
import re
import secrets
import tempfile
import warnings
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

import duckdb
import pyarrow as pa

from photozdb.errors import PhotozError, one_line
from photozdb.formats import delimited, dialect, fits, metadata, serialized, tables
from photozdb.sqltext import literal, quote

ENCODINGS = ("utf-8", "utf-16", "latin-1")
_HEAD_BYTES = 65_536
_STARTS = {
    b"SIMPLE  =": "fits",
    b"PAR1": "parquet",
    b"\x89HDF": "hdf5",
    b"# %ECSV": "ecsv",
    b"PK\x03\x04": "zip",
    b"BZh9": "packed",
    b"\xfd7zXZ": "packed",
    b"\x28\xb5\x2f\xfd": "packed",
}
# What readers raise for a file that is damaged, or is not what it seemed.
_FAULTS = (duckdb.Error, pa.ArrowException, OSError, EOFError, zlib.error, ValueError, LookupError, TypeError)


class TypesMisjudged(PhotozError):
    """A text table failed to read with the types of its first rows. `thorough` may yet read it."""


@dataclass
class Source:
    """`query` has a column for each of `fields`, under its `metadata.distinct_names`."""

    label: str
    query: str
    fields: list[pa.Field]
    metadata: dict[str, Any]
    # The share of the rows that has been read, where DuckDB cannot know it.
    share_read: float | None = None
    # Whether the query reads local Parquet, and so can be run again, at any time.
    is_lasting: bool = False


def is_url(source: Any) -> bool:
    return isinstance(source, str) and "://" in source


def label_of(source: Any) -> str:
    """How a source is named in messages and records: a URL without its password or token."""
    if is_url(source):
        parts = urlsplit(source)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return str(source) if isinstance(source, str | Path) else f"a {type(source).__name__}"


def open_binary(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        is_gzipped = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_gzipped else path.open("rb")  # type: ignore[return-value]


def kind_of(path: Path) -> str:
    """The format, from the content: names are no guide (`.dat`, `.tbl`, `.txt`, or a URL with none)."""
    with open_binary(path) as file:
        head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    for start, kind in _STARTS.items():
        if head.startswith(start):
            return kind
    if head.lstrip().startswith(b"<"):
        return "votable"
    # IPAC's header is keywords behind a backslash, then two to four lines between bars. Its rows have none.
    if head.lstrip().startswith(b"\\") or re.match(rb"(\|.*\n){2,4} ", head):
        return "ipac"
    if b"Byte-by-byte Description" in head:
        return "cds"
    readme = path.with_name("ReadMe")
    return "cds with readme" if readme.is_file() and path.name.encode() in readme.read_bytes() else "text"


@contextmanager
def reporting(label: str) -> Iterator[None]:
    """Turn a reader's failure into one error that names the file."""
    try:
        yield
    except (duckdb.InterruptException, duckdb.OutOfMemoryException, duckdb.TransactionException):
        raise
    except _FAULTS as error:
        # DuckDB's advice is about options of its own.
        cause = one_line(error).partition(" Possible ")[0].rstrip(".")
        if isinstance(error, UnicodeError) or "unicode" in cause.lower():
            cause = "its text is in another encoding. Save it as UTF-8, or add --encoding latin-1 or utf-16"
        elif not ("--" in cause or "Save " in cause):
            cause += ". If the file is damaged or cut short, fetch or save it again"
        raise PhotozError(f"cannot read {label}: {cause}.") from error


@contextmanager
def opened(
    con: duckdb.DuckDBPyConnection,
    source: Any,
    *,
    names: Sequence[str] | None = None,
    encoding: str = "utf-8",
    thorough: bool = False,
) -> Iterator[Source]:
    """Run the source's query once, within the block: that is when most damage comes to light."""
    if encoding not in ENCODINGS:
        raise PhotozError(f"cannot read the encoding {encoding!r}. Choose one of: {', '.join(ENCODINGS)}.")
    label = label_of(source)
    with ExitStack() as stack:
        stack.enter_context(reporting(label))
        # astropy remarks on units and cards. What matters, such as a short file, is an error.
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="astropy")
        if not isinstance(source, str | Path):
            yield stack.enter_context(_arrow(con, label, tables.in_memory(source).to_reader(), names))
            return
        path = stack.enter_context(_downloaded(str(source))) if is_url(source) else Path(source).expanduser()
        if not path.is_file():
            raise PhotozError(f"there is no file {label}. Check the path.")
        kind = kind_of(path)
        if kind == "parquet":
            found = parquet(label, [delimited.glob_escaped(path.resolve())], con, names=names)
            yield replace(found, is_lasting=not is_url(source))
        elif kind == "text":
            yield stack.enter_context(_text(con, label, path, names, encoding, thorough))
        else:
            reader, n_rows = _read(path, kind, encoding)
            yield stack.enter_context(_arrow(con, label, reader, names, n_rows))


def _read(path: Path, kind: str, encoding: str) -> tuple[pa.RecordBatchReader, int]:
    if kind == "fits":
        return fits.read(path, open_binary)
    if kind == "zip":
        raise ValueError("it is a spreadsheet or a zip archive. Save its table as CSV or FITS")
    if kind == "packed":
        raise ValueError("it is compressed, and not with gzip. Save it unpacked")
    if kind in ("ipac", "cds", "cds with readme"):
        _check_last_row(path)
    readers = {"votable": tables.read_votable, "hdf5": tables.read_hdf5}
    table = readers[kind](path) if kind in readers else tables.read_text(path, kind, _codec(encoding))
    return table.to_reader(), len(table)


def _check_last_row(path: Path) -> None:
    """Rows are of one width, and astropy would take what is left of a number for the whole."""
    with open_binary(path) as file:
        *_, before, last = b"", b"", *deque(file, maxlen=2)
    if not last.endswith(b"\n") and len(last) < len(before.rstrip()):
        raise ValueError("its last row is incomplete")


def _codec(encoding: str) -> str:
    return "utf-8-sig" if encoding == "utf-8" else encoding


@contextmanager
def _downloaded(url: str) -> Iterator[Path]:
    import fsspec

    with tempfile.TemporaryDirectory(prefix="photozdb-") as folder:
        path = Path(folder, "download")
        try:
            filesystem, remote = fsspec.url_to_fs(url)
            filesystem.get_file(remote, str(path))
        except Exception as error:  # each protocol's library has errors of its own
            cause = "it was not found" if isinstance(error, FileNotFoundError) else one_line(error)
            cause = cause.replace(url, label_of(url))
            raise PhotozError(f"cannot fetch {label_of(url)}: {cause}. Check the address.") from error
        yield path


def of_query(label: str, rows: str, schema: pa.Schema, names: Sequence[str] | None) -> Source:
    """The source whose columns are those of the query `rows`, named and described by `schema`."""
    if names is not None and len(names) != len(schema):
        raise PhotozError(f"{label} has {len(schema)} columns, but --names gives {len(names)}.")
    schema = serialized.with_notes(schema)
    fields = [field.with_name(name) for field, name in zip(schema, names or schema.names, strict=True)]
    masks, kept, values = serialized.masks(schema), [], []
    for place, field in enumerate(fields):
        if place not in masks.values():
            kept.append(field)
            values.append(_masked(f"c{place}", f"c{masks[place]}", field) if place in masks else f"c{place}")
    aliases = metadata.distinct_names(field.name for field in kept)
    selected = ", ".join(f"{value} AS {quote(alias)}" for value, alias in zip(values, aliases, strict=True))
    numbered = ", ".join(f"c{place}" for place in range(len(fields)))
    return Source(label, f"SELECT {selected} FROM ({rows}) AS _file({numbered})", kept, metadata.read(schema))


def _masked(column: str, mask: str, field: pa.Field) -> str:
    if pa.types.is_nested(field.type):
        return f"list_transform({column}, lambda item, place: CASE WHEN NOT {mask}[place] THEN item END)"
    return f"CASE WHEN NOT {mask} THEN {column} END"


def parquet(
    label: str,
    patterns: list[str],
    con: duckdb.DuckDBPyConnection,
    *,
    names: Sequence[str] | None,
    hive: bool = False,
    unite: bool = False,
) -> Source:
    """Local Parquet files, read where they lie.

    With `hive`, folders such as `band=3` add a column. With `unite`, every file's footer is read and each
    column takes a type that holds all its values; without, the first file decides.
    """
    import pyarrow.parquet as pq

    listed = f"[{', '.join(map(literal, patterns))}]"
    rows = f"FROM read_parquet({listed}, hive_partitioning = {hive}, union_by_name = {unite})"
    [(first,)] = con.execute(f"SELECT min(file) FROM glob({listed})").fetchall()
    # DuckDB renames the second of `Z` and `z`, so the names come from the file itself.
    schema = pq.read_schema(first)
    columns = con.sql(rows).columns
    for name in columns[len(schema) :]:
        schema = schema.append(pa.field(name, pa.null()))
    # By name, since a file that joins a linked folder later may have its columns in another order.
    return of_query(label, f"SELECT {', '.join(map(quote, columns))} {rows}", schema, names)


@contextmanager
def _arrow(
    con: duckdb.DuckDBPyConnection,
    label: str,
    reader: pa.RecordBatchReader,
    names: Sequence[str] | None,
    n_rows: int = 0,
) -> Iterator[Source]:
    view, failures = f"_photoz_source_{secrets.token_hex(4)}", []
    source = of_query(label, f"FROM {view}", reader.schema, names)
    numbered = pa.schema([pa.field(f"c{place}", kind) for place, kind in enumerate(reader.schema.types)])

    def renamed() -> Iterator[pa.RecordBatch]:
        try:
            for batch in reader:
                source.share_read = (source.share_read or 0) + len(batch) / max(n_rows, 1)
                yield pa.RecordBatch.from_arrays(batch.columns, schema=numbered)
        except _FAULTS as error:
            failures.append(error)
            raise

    con.register(view, pa.RecordBatchReader.from_batches(numbered, renamed()))
    try:
        yield source
    except duckdb.Error as error:
        # DuckDB reports a reader's error with its traceback attached. Rolling back will drop the view.
        raise (failures[0] if failures else error) from None
    con.unregister(view)


@contextmanager
def _text(
    con: duckdb.DuckDBPyConnection,
    label: str,
    path: Path,
    names: Sequence[str] | None,
    encoding: str,
    thorough: bool,
) -> Iterator[Source]:
    with ExitStack() as stack:
        binary = stack.enter_context(open_binary(path))
        file = stack.enter_context(io.TextIOWrapper(binary, _codec(encoding)))
        found = dialect.find(file, names)
        file.seek(0)
        if found.delimiter == dialect.WHITESPACE:
            table = delimited.read_whitespace(file.read().split("\n"), found)
            yield stack.enter_context(_arrow(con, label, table.to_reader(), found.names))
            return
        scan = delimited.scanner(path, found, encoding, gzipped=isinstance(binary, gzip.GzipFile))
        if thorough:
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="photozdb-")), "tidied")
            delimited.write_tidied(file, found, copy)
            scan = delimited.scanner(copy, found, "utf-8", gzipped=False)
        schema = pa.schema([pa.field(name, pa.null()) for name in found.names])
        try:
            yield of_query(label, delimited.select(con, scan, found, thorough=thorough), schema, None)
        except (duckdb.ConversionException, duckdb.InvalidInputException) as error:
            if thorough:
                raise
            raise TypesMisjudged(one_line(error)) from error
