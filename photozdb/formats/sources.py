"""Any file, URL or table in memory, as a query that DuckDB can run."""

import gzip
import lzma
import pickle
import re
import secrets
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from photozdb.errors import PhotozError, one_line
from photozdb.formats import (
    delimited,
    fits_reader,
    fixed_width,
    hdf5,
    locations,
    metadata,
    serialized,
    tables,
    votable_reader,
)
from photozdb.formats.delimited import TypesMisjudged
from photozdb.formats.locations import is_url, label_of, split_table
from photozdb.sqltext import literal, quote

__all__ = ["Source", "TypesMisjudged", "is_url", "label_of", "opened", "split_table"]

ENCODINGS = ("utf-8", "utf-16", "latin-1", "cp1252")
_HEAD_BYTES = 65_536
# The first pattern that a file's start matches gives its format. IPAC's header is keywords behind a backslash, then two
# to four lines between bars, and its rows have none.
_FORMATS = {
    rb"SIMPLE  =": "fits",
    rb"PAR1": "parquet",
    rb"\x89HDF": "hdf5",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "spreadsheet",
    rb"\x28\xb5\x2f\xfd|\x1f[\x8b\x9d]": "packed",
    rb"\s*<(\?xml|!|[\w:]*VOTABLE|html)": "votable",
    rb"\s*\\(?!N\b)|(\|.*\n){2,4} ": "ipac",
    rb"(?s:.*\n)?Byte-by-byte Description": "cds",
}
_REFUSALS = {
    "spreadsheet": "it is a spreadsheet or a zip archive. Save its table as CSV or FITS",
    "packed": "it is compressed, and not just once with gzip, bzip2 or xz. Save it unpacked",
}
# What a reader raises for a file that is damaged, and all that one raises for any file that it cannot read.
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, pickle.UnpicklingError)
_FAULTS = (*_DAMAGE, duckdb.Error, pa.ArrowException, OSError, ValueError, LookupError, TypeError, MemoryError)
_PARQUET_DAMAGE = re.compile(r"magic bytes|too small to be a Parquet|TProtocolException|thrift|footer|corrupt", re.I)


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


def kind_of(path: Path) -> str:
    """The format, from the content: names are no guide (`.dat`, `.tbl`, `.txt`, or a URL with none)."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    return next((kind for start, kind in _FORMATS.items() if re.match(start, head, re.I * (kind == "votable"))), "text")


@contextmanager
def reporting(label: str) -> Iterator[None]:
    """Turn a reader's failure into one error that names the file."""
    try:
        yield
    except (duckdb.InterruptException, duckdb.OutOfMemoryException, duckdb.TransactionException):
        raise
    except _FAULTS as error:
        raise PhotozError(f"cannot read {label}: {_cause(error)}.") from error


def _cause(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory. Save it as Parquet, FITS or CSV, which are read in parts"
    if isinstance(error, UnicodeError):
        return "its text is in another encoding. Save it as UTF-8, or add --encoding latin-1 or utf-16"
    if isinstance(error, OSError) and error.errno and error.strerror:
        return error.strerror
    if isinstance(error, KeyError):
        return f"its description of the table is incomplete ({one_line(error)}). Save the table again"
    # DuckDB's advice is about options of its own.
    cause = one_line(error).partition(" Possible ")[0].rstrip(".")
    if isinstance(error, _DAMAGE) or (not isinstance(error, duckdb.DataError) and _PARQUET_DAMAGE.search(cause)):
        return f"{cause}. It is cut short or damaged: fetch or save it again"
    return cause


def check_size(path: Path, label: str, most_bytes: int) -> None:
    """Refuse a file that holds more than `most_bytes` once it is unpacked, without reading its rows."""
    import pyarrow.parquet as pq

    with reporting(label), locations.unpacked(path, most_bytes) as plain:
        size, kind = plain.stat().st_size, kind_of(plain)
        if kind == "hdf5":
            size = hdf5.unpacked_bytes(plain)
        elif kind == "parquet":
            footer = pq.read_metadata(plain)
            groups = map(footer.row_group, range(footer.num_row_groups))
            chunks = (group.column(place) for group in groups for place in range(group.num_columns))
            size = sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks)
        locations.check_bytes(size, most_bytes)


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
    label, codec = label_of(source), "utf-8-sig" if encoding == "utf-8" else encoding
    with reporting(label), warnings.catch_warnings(), ExitStack() as stack:
        # astropy remarks on units and cards. What matters, such as a short file, is an error.
        warnings.filterwarnings("ignore", module="astropy")
        if not isinstance(source, str | Path):
            yield stack.enter_context(_arrow(con, label, tables.in_memory(source).to_reader(), names))
            return
        location, choice = split_table(str(source))
        given = stack.enter_context(locations.local(location))
        path = stack.enter_context(locations.unpacked(given))
        kind = kind_of(path)
        readme = fixed_width.readme_of(given, path.name) if kind == "text" else None
        if kind in _REFUSALS:
            raise ValueError(_REFUSALS[kind])
        if choice and kind not in ("fits", "votable", "hdf5"):
            raise ValueError(f"only FITS, VOTable and HDF5 files hold several tables. Leave out {choice}")
        if kind == "parquet":
            in_place = parquet(label, [delimited.glob_escaped(path.resolve())], con, names=names)
            yield replace(in_place, is_lasting=path == given and not is_url(source))
        elif kind == "text" and not readme:
            rows, schema = stack.enter_context(delimited.opened(con, path, names, codec, thorough=thorough))
            yield of_query(label, rows, schema, None)
        elif kind == "fits":
            reader, n_rows = fits_reader.read(stack.enter_context(path.open("rb")), label, choice)
            yield stack.enter_context(_arrow(con, label, reader, names, n_rows))
        else:
            if kind == "votable":
                table = votable_reader.read(stack.enter_context(path.open("rb")), label, choice)
            else:
                table = hdf5.read(path, choice) if kind == "hdf5" else fixed_width.read(path, kind, codec, readme)
            yield stack.enter_context(_arrow(con, label, table.to_reader(), names, len(table)))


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
        return f"list_transform({column}, lambda item, place: CASE WHEN {mask}[place] IS NOT TRUE THEN item END)"
    return f"CASE WHEN {mask} IS NOT TRUE THEN {column} END"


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
    united = con.sql(f"{rows} LIMIT 0").to_arrow_table().schema
    schema, columns = pa.schema([*schema, *list(united)[len(schema) :]], schema.metadata), united.names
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
