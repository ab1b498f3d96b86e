"""A query's rows on their way out: their format, their notes, and the limits on how many there may be."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from photozdb.catalog.lineage import Lineage
from photozdb.errors import PhotozError
from photozdb.formats import metadata, votable, writers
from photozdb.service.guard import Admitted
from photozdb.service.limits import MEGABYTE, Limits

# DuckDB's memory limit does not count results, so this bounds a row instead.
MOST_ROW_VALUES = 20_000


@dataclass(frozen=True)
class Format:
    alias: str
    suffix: str
    # The first is the one that is declared.
    media_types: tuple[str, ...]


VOTABLE = Format(
    "votable", "vot", ("application/x-votable+xml", "application/x-votable+xml;serialization=tabledata", "text/xml")
)
FORMATS = (
    VOTABLE,
    Format("csv", "csv", ("text/csv;header=present", "text/csv")),
    Format("fits", "fits", ("application/fits",)),
    Format("parquet", "parquet", ("application/vnd.apache.parquet",)),
)


def format_named(name: str) -> tuple[Format, str]:
    """And the media type to answer with."""
    wanted = name.lower().replace(" ", "").replace("votable/td", "votable")
    for known in FORMATS:
        if wanted in (known.alias, *known.media_types):
            return known, known.media_types[0] if wanted == known.alias else wanted
    raise PhotozError(f"there is no format {name[:60]!r}. Choose one of: {', '.join(f.alias for f in FORMATS)}.")


def batch_rows(types: list[DuckDBPyType]) -> int:
    values = sum(map(writers.values_in, types))
    if values > MOST_ROW_VALUES:
        raise PhotozError(f"a row of the result would hold over {MOST_ROW_VALUES:,} values. Select fewer columns.")
    return writers.batch_rows(values)


def described(schema: pa.Schema, query: Admitted, models: list[dict[str, object]]) -> pa.Schema:
    """With distinct names, each column's unit and meaning where they are certain, and the models that were used."""
    catalogs = [table for table in query.tables if table.catalog]
    others = [field for table in query.tables if not table.catalog for field in table.columns]
    # A column that shares its name with an uploaded one may be that one, of which the catalog knows nothing.
    doubtful: dict[str, set[str]] = {field.name.lower(): set() for field in others}
    lineage = Lineage([table.catalog for table in catalogs if table.catalog], [], doubtful | query.computed)
    noted = lineage.described(schema)

    known = [field for table in catalogs for field in table.columns] + others
    fields = []
    for field, name in zip(noted, metadata.distinct_names(schema.names), strict=True):
        key = field.name.lower()
        if (estimator := query.estimates.get(key)) and estimator.ucd:
            field = metadata.noted(field, description=estimator.meaning, ucd=estimator.ucd)
        elif key in doubtful and key not in query.computed:
            sources = [source for source in known if source.name.lower() == key]
            field = field.with_metadata(sources[0].metadata or {}) if len(sources) == 1 else field
        fields.append(field.with_name(name))
    stamp = metadata.read(noted)
    if models:
        stamp["models"] = stamp.get("models", []) + models
    return metadata.attach(pa.schema(fields), stamp)


class Rows:
    """The first `maxrec` rows of a stream. `check` is called for each batch, and may raise to end it."""

    def __init__(
        self, batches: Iterator[pa.RecordBatch], maxrec: int | None, limits: Limits, check: Callable[[], None]
    ) -> None:
        # By its first rows, a query has called its models.
        self._batches = itertools.chain(list(itertools.islice(batches, 1)), batches)
        self._limits, self._check = limits, check
        self._is_asked_for = maxrec is not None and maxrec <= limits.rows
        self._most = maxrec if maxrec is not None and self._is_asked_for else limits.rows
        self._overflowed = False

    def _kept(self, schema: pa.Schema, chosen: Format) -> Iterator[pa.RecordBatch]:
        rows_left, bytes_left = self._most, self._limits.result_mb * MEGABYTE
        for batch in self._batches:
            self._check()
            self._overflowed, batch = len(batch) > rows_left, batch.slice(0, rows_left)
            rows_left, bytes_left = rows_left - len(batch), bytes_left - batch.nbytes
            if bytes_left < 0:
                raise PhotozError(f"the result is over {self._limits.result_mb:,} MB. Select fewer rows or columns.")
            if self._overflowed and chosen is not VOTABLE and not self._is_asked_for:
                raise PhotozError(
                    f"the result has over {self._most:,} rows, and {chosen.alias} cannot say that it was cut short. "
                    f"Select fewer, or give MAXREC={self._most}."
                )
            if len(batch):
                yield pa.record_batch(batch.columns, schema=schema)
            if self._overflowed:
                return

    def write(self, schema: pa.Schema, chosen: Format, sink: IO[bytes], warnings: list[str]) -> None:
        """`warnings` grows as the rows are read. Only a VOTable has a place for them."""

        def status() -> str:
            return votable.query_status("OVERFLOW") * self._overflowed + "".join(map(votable.warning, warnings))

        reader = pa.RecordBatchReader.from_batches(schema, self._kept(schema, chosen))
        if chosen is VOTABLE:
            votable.write(reader, sink, status)
        else:
            writers.WRITERS[chosen.suffix](reader, sink)
