"""`annotate`: write a model's estimates into a catalog, to a file, or beside a lake."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from photozdb import files
from photozdb.annotation import in_place, lake
from photozdb.annotation.annotator import SAMPLE_ROWS, Annotator, Request, SqlOf, aliased, places_of
from photozdb.catalog import file_checks, notes, record
from photozdb.catalog.column_map import ColumnMap
from photozdb.catalog.load import staged, tell
from photozdb.catalog.options import Options, listed
from photozdb.catalog.record import Catalog
from photozdb.console import notice, progress
from photozdb.database.schema import Connection, value
from photozdb.database.session import session
from photozdb.errors import PhotozError
from photozdb.formats import lakes, metadata, qp, sources, writers
from photozdb.model.estimates import Estimates, grid
from photozdb.threads import cores, in_order


def annotate(
    con: Connection,
    source: Any,
    *,
    output: files.PathLike | None = None,
    model: str | None = None,
    kind: str | None = None,
    prefix: str = "z_phot",
    keep: str | Iterable[str] | None = None,
    pdf: files.PathLike | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    **layout: Any,
) -> int:
    """Write `z_phot` and its companion columns, and give the number of rows done.

    `source` is a catalog, which is changed in place unless there is an `output`; or anything that `load`
    reads, with its `layout` options; or a lake, whose `output` is a folder. `kind` is the kind that every object is
    known to be, or a column that gives each one's. `pdf` names a qp file for p(z).
    """
    models, request, options = session(con), Request(con, model, prefix, kind), Options.of(**layout)
    if model is not None:
        models.entry(model)  # before a long file is read
    kept = None if keep is None else listed(keep)
    to_folder = output is not None and not writers.knows(output)
    catalog = record.find(con, source) if isinstance(source, str) else None
    if catalog and options != Options():
        raise PhotozError(f"catalog {source!r} was read when it was loaded. Give layout options to: photozdb load")

    if source_lake := _lake_of(con, source, catalog, to_folder=to_folder):
        if not to_folder or pdf:
            raise PhotozError("a lake's result is a folder, named with -o. For one file or --pdf, load it first.")
        options = catalog.options if catalog else options
        return lake.annotate(source_lake, str(output), request, options, kept, overwrite=overwrite, scheduler=scheduler)
    if scheduler:
        raise PhotozError("--scheduler shares out the files of a lake. Name a folder or glob of Parquet, and -o.")

    is_in_place = output is None and catalog is not None and "files" not in catalog.link and keep is None
    if not (is_in_place or output or pdf):
        cause = "files, linked or not, are never changed" if keep is None else "--keep chooses the columns of a file"
        raise PhotozError(f"{cause}. Name a new one with -o.")
    if catalog:
        file_checks.check_added(con, catalog)
    if catalog and output is not None:
        record.check_unlinked(record.every(con), output)
    _check_outputs(output, pdf, overwrite=overwrite)
    with ExitStack() as stack:
        rows = _of_catalog(con, catalog) if catalog else stack.enter_context(_of_file(source, options))
        annotator, count = request.annotator(rows.provides, rows.filters, rows.label), 0
        annotator.tell_lacking()
        if model is None:
            annotator.check_objects(lambda: rows.sample(annotator))
        if is_in_place:
            # SQL does the rows, so its counter serves for p(z) too.
            models.warn_with(None)
            annotator.flag_counter = models.flag_counter
        if pdf is not None:
            count = _write_pdf(rows, annotator, stack.enter_context(files.atomic(pdf, overwrite=overwrite)))
        if output is not None:
            writers.write(_annotated(rows, annotator, kept), output, overwrite=overwrite)
            count = len(rows)
        elif catalog and is_in_place:
            count = in_place.annotate(con, catalog, annotator, again=overwrite)
    notice(f"Annotated {count:,} rows with model {annotator.reference}" + (f", in {output}." if output else "."))
    if is_in_place and not (count or overwrite):
        notice("Every row had been done, and none has changed.")
    return count


def _lake_of(con: Connection, source: Any, catalog: Catalog | None, *, to_folder: bool) -> lakes.Lake | None:
    """The lake that `source` names, or that a catalog is linked to. A name that stands for nothing is an error."""
    if catalog:
        linked = lakes.find(catalog.sources[0]) if to_folder and "files" in catalog.link else None
        if to_folder and not linked and Path(source).is_dir():
            raise PhotozError(f"{source!r} is a catalog, whose -o is a file. For the folder, write ./{source}")
        return linked
    named = lakes.find(source)
    if not named and isinstance(source, str) and not Path(sources.split_table(source)[0]).expanduser().exists():
        if Path(source).stem == source:
            record.get(con, source)
        if to_folder or not sources.is_url(source):
            raise PhotozError(f"there is no file or lake {sources.label_of(source)}. Check the path.")
    return named


def _check_outputs(output: files.PathLike | None, pdf: files.PathLike | None, *, overwrite: bool) -> None:
    if output is not None:
        writers.writer_for(output)
    paths = [files.check_writable(path, overwrite=overwrite).resolve() for path in (output, pdf) if path is not None]
    if len(set(paths)) < len(paths):
        raise PhotozError("--pdf and -o name the same file. Give two names.")


@dataclass(frozen=True)
class _Rows:
    """A query that can be run more than once. `schema` has its columns' own names and notes."""

    con: Connection
    query: str
    schema: pa.Schema
    label: str
    provides: Collection[str]
    sql_of: SqlOf
    filters: str | None
    # None for a view, whose columns have their roles' names.
    column_map: ColumnMap | None = None

    def __len__(self) -> int:
        return int(value(self.con, f"SELECT count(*) FROM ({self.query})"))

    def _select(self, expressions: Sequence[str]) -> str:
        return f"SELECT {aliased(expressions)} FROM ({self.query})"

    def sample(self, annotator: Annotator) -> pa.Table:
        percent = min(100, 100 * SAMPLE_ROWS / max(1, len(self)))
        sampled = f"{self._select(annotator.select(self.sql_of))} USING SAMPLE {percent:.9f} PERCENT (bernoulli, 0)"
        return self.con.sql(sampled).to_arrow_table()

    def batches(self, annotator: Annotator, passed_on: list[str]) -> Iterator[tuple[list[pa.Array], pa.Table]]:
        """The columns of the expressions `passed_on`, and the annotator's values."""
        with progress("Annotating", len(self)) as advance, sources.reporting(self.label):
            relation = self.con.sql(self._select(passed_on + annotator.select(self.sql_of)))
            for batch in relation.to_arrow_reader(writers.batch_rows(sum(map(writers.values_in, relation.types)))):
                values = pa.table(batch).select(range(len(passed_on), batch.num_columns))
                yield batch.columns[: len(passed_on)], values
                advance(len(batch))


def _of_catalog(con: Connection, catalog: Catalog) -> _Rows:
    query = f"FROM {catalog.view}"
    schema = notes.described(catalog, con.sql(f"{query} LIMIT 0").to_arrow_reader().schema)
    added = [name for name in con.sql(f"FROM {catalog.table}").columns if name not in catalog.stored]
    label = f"catalog {catalog.name!r}"
    return _Rows(con, query, schema, label, [*catalog.provides, *added], catalog.view_sql, catalog.filters)


@contextmanager
def _of_file(item: Any, options: Options) -> Iterator[_Rows]:
    with staged(item, options) as (con, query, schema, column_map, label):
        tell(f"Reading {label}", column_map.decisions())
        names = con.sql(query).columns

        def sql_of(name: str) -> str:
            return column_map.sql(name, names)

        yield _Rows(con, query, schema, label, column_map.provides, sql_of, column_map.filters, column_map)


def _annotated(rows: _Rows, annotator: Annotator, keep: list[str] | None) -> pa.RecordBatchReader:
    wanted = None if keep is None else places_of(keep, rows.schema.names, rows.column_map)
    kept, schema = annotator.result(rows.schema, wanted)

    def extended(batch: tuple[list[pa.Array], pa.Table]) -> pa.RecordBatch:
        return pa.record_batch([*batch[0], *annotator.columns(batch[1])], schema=schema)

    batches = rows.batches(annotator, [f"#{place + 1}" for place in kept])
    return pa.RecordBatchReader.from_batches(schema, in_order(extended, batches, cores()))


def _write_pdf(rows: _Rows, annotator: Annotator, path: Path) -> int:
    """Each p(z) goes with its row's number, since ids may repeat, and with its id if every row has one."""
    points = grid(annotator.model, annotator.name)
    ids = [rows.sql_of("id")] if "id" in rows.provides else []
    if ids and value(rows.con, f"SELECT count(*) - count({ids[0]}) FROM ({rows.query})"):
        ids = []

    def chunks() -> Iterator[dict[str, np.ndarray]]:
        start = 0
        for passed_on, values in rows.batches(annotator, ids):
            keys = {"row": np.arange(start, start + len(values))}
            keys |= {"id": passed_on[0].to_numpy(zero_copy_only=False)} if ids else {}
            for part, estimates in zip(Estimates.chunks(len(values)), annotator.estimates(values), strict=True):
                chunk = {name: key[part] for name, key in keys.items()}
                chunk |= {"yvals": estimates.pdf(), "zmode": estimates.z_phot()}
                yield {name: array[~np.isnan(chunk["zmode"])] for name, array in chunk.items()}
            start += len(values)

    entry = json.dumps({"filters": annotator.filters, "models": [annotator.annotation]})
    count = qp.write(path, points, chunks(), {metadata.KEY: entry})
    if count < len(rows):
        notice(f"{len(rows) - count:,} rows have no estimate, and so no p(z). Match the rest by ancil/row.")
    return count
