"""A query's rows on their way out: their format, their notes, and the limits on how many there may be."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO

import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from photozdb.adql.estimators import ESTIMATORS
from photozdb.catalog import notes, relations
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError
from photozdb.formats import metadata, votable, writers
from photozdb.model.outputs import OUTPUTS
from photozdb.service.guard import Admitted
from photozdb.service.holdings import LOADED
from photozdb.service.limits import MEGABYTE, Limits

# DuckDB's memory limit does not count results, so this bounds a row instead.
MOST_ROW_VALUES = 20_000
_GEOMETRY = {
    "point": {"unit": "deg", "xtype": "point", "arraysize": "2"},
    "circle": {"unit": "deg", "xtype": "circle", "arraysize": "3"},
    **{function: {"unit": "deg"} for function in ("coord1", "coord2", "distance")},
}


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


def _call_notes(column: pa.Field, function: str) -> pa.Field:
    if pa.types.is_struct(column.type) and function == "photoz_full":
        fields = zip(column.type, OUTPUTS, strict=True)
        return column.with_type(pa.struct(metadata.noted(f, description=o.description, ucd=o.ucd) for f, o in fields))
    if estimator := ESTIMATORS.get(function):
        return metadata.noted(column, description=estimator.description, ucd=estimator.ucd)
    return metadata.noted(column, **_GEOMETRY.get(function, {}))


def described(con: Connection, schema: pa.Schema, query: Admitted, models: list[dict[str, object]]) -> pa.Schema:
    """With distinct names, each column's unit and meaning where they are certain, and the models that were used."""
    tables = {table.relation: table.columns for table in query.tables}
    tables |= {table.loaded_relation: table.columns.append(pa.field(LOADED, pa.null())) for table in query.tables}
    # Following columns takes milliseconds, which a query that selects only calls need not spend.
    noted = notes.described_query(con, query.sql, schema, tables=tables) if len(query.calls) < len(schema) else schema
    columns = [
        _call_notes(column, query.calls.get(column.name.lower(), "")).with_name(name)
        for column, name in zip(noted, metadata.distinct_names(schema.names), strict=True)
    ]
    views = [table.catalog for table in query.tables if table.catalog]
    entry = relations.Read(views, [], has_others=len(views) < len(query.tables)).metadata() if views else {}
    entry |= metadata.read(noted)
    if models:
        entry["models"] = entry.get("models", []) + models
    return metadata.attach(pa.schema(columns), entry)


@dataclass
class Outcome:
    """What there is to say of a result besides its rows. It is complete once they have all been written."""

    rows: int = 0
    overflowed: bool = False
    warnings: list[str] = field(default_factory=list)


class Rows:
    """The first `maxrec` rows of a stream. `check` is called for each batch, and may raise to end it."""

    def __init__(
        self,
        reader: pa.RecordBatchReader,
        maxrec: int | None,
        limits: Limits,
        check: Callable[[], None],
        outcome: Outcome,
    ) -> None:
        # By its first rows, a query has called its models.
        self._batches = itertools.chain(list(itertools.islice(reader, 1)), reader)
        # A * takes in the column that the service added.
        self._places = [place for place, name in enumerate(reader.schema.names) if not name.startswith(LOADED)]
        self.schema = pa.schema(map(reader.schema.field, self._places))
        self._limits, self._check, self._outcome = limits, check, outcome
        self._is_asked_for = maxrec is not None and maxrec <= limits.rows
        self._most = maxrec if maxrec is not None and self._is_asked_for else limits.rows

    def _kept(self, schema: pa.Schema, chosen: Format) -> Iterator[pa.RecordBatch]:
        outcome, bytes_left = self._outcome, self._limits.result_mb * MEGABYTE
        for whole in self._batches:
            self._check()
            batch = whole.select(self._places).slice(0, self._most - outcome.rows)
            outcome.overflowed = len(batch) < len(whole)
            outcome.rows += len(batch)
            bytes_left -= batch.nbytes
            if bytes_left < 0:
                raise PhotozError(f"the result is over {self._limits.result_mb:,} MB. Select fewer rows or columns.")
            if outcome.overflowed and chosen is not VOTABLE and not self._is_asked_for:
                raise PhotozError(
                    f"the result has over {self._most:,} rows, and {chosen.alias} cannot say that it was cut short. "
                    f"Select fewer, or give MAXREC={self._most}."
                )
            if len(batch):
                yield pa.record_batch(batch.columns, schema=schema)
            if outcome.overflowed:
                return

    def write(self, schema: pa.Schema, chosen: Format, sink: IO[bytes]) -> None:
        """Only a VOTable has a place for warnings."""
        outcome = self._outcome

        def status() -> str:
            # In one INFO, since pyvo keeps only the last of each name.
            warning = votable.warning("\n".join(outcome.warnings)) if outcome.warnings else ""
            return votable.query_status("OVERFLOW") * outcome.overflowed + warning

        reader = pa.RecordBatchReader.from_batches(schema, self._kept(schema, chosen))
        if chosen is VOTABLE:
            votable.write(reader, sink, status, "\n".join(f"Warning: {warning}" for warning in outcome.warnings))
        else:
            writers.WRITERS[chosen.suffix](reader, sink)
