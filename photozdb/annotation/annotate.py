"""`annotate`: write a model's estimates into a catalog, to a file, or beside a lake."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from photozdb import files
from photozdb.annotation import in_place, lake
from photozdb.annotation.annotator import Annotator, column_named, position
from photozdb.annotation.job import Job
from photozdb.catalog import inputs, record, view
from photozdb.catalog.lineage import Lineage
from photozdb.catalog.options import Options, listed
from photozdb.catalog.reading import Reading
from photozdb.catalog.record import Catalog
from photozdb.console import notice, progress
from photozdb.database import connection
from photozdb.database.functions import ready
from photozdb.database.schema import Connection, value
from photozdb.errors import PhotozError
from photozdb.formats import lakes, metadata, qp, sources, writers
from photozdb.model.estimates import grid
from photozdb.threads import cores


def annotate(
    con: Connection,
    source: Any,
    *,
    output: files.PathLike | None = None,
    model: str | None = None,
    prefix: str = "z_phot",
    keep: str | Iterable[str] | None = None,
    pdf: files.PathLike | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    **layout: Any,
) -> int:
    """Write `z_phot` and its companion columns, and give the number of rows done.

    `source` is a catalog, which is changed in place unless there is an `output`; or anything that `load`
    reads, with its `layout` options; or a lake, whose `output` is a folder. `pdf` names a qp file for p(z).
    """
    own, options = ready(con), Options.of(**layout)
    entry = own.entry(model)
    job = Job(entry, own.model(entry, con), model is not None, prefix, None if keep is None else listed(keep))
    catalog = record.find(con, source) if isinstance(source, str) else None
    if catalog and options != Options():
        raise PhotozError(f"catalog {source!r} was read when it was loaded. Give layout options to: photozdb load")
    found = None if catalog else lakes.find(source)
    if not (catalog or found) and isinstance(source, str) and not Path(source).expanduser().exists():
        if not (Path(source).suffix or "/" in source):
            record.get(con, source)
        if not sources.is_url(source) or (output and not writers.knows(output)):
            raise PhotozError(f"there is no file or lake {sources.label_of(source)}. Check the path.")

    to_folder = output is not None and not writers.knows(output)
    if catalog:
        found = lakes.find(catalog.sources[0]) if to_folder and "files" in catalog.link else None
        if to_folder and not found and Path(source).is_dir():
            raise PhotozError(f"{source!r} is a catalog, whose -o is a file. For the folder, write ./{source}")
    if found:
        if output is None or not to_folder or pdf:
            raise PhotozError(
                "a lake's result is a folder, named with -o. For one file or --pdf, load --link it first."
            )
        options = catalog.options if catalog else options
        return lake.annotate(found, str(output), job, options, overwrite=overwrite, scheduler=scheduler)
    if scheduler:
        raise PhotozError("--scheduler shares out the files of a lake. Name a folder or glob of Parquet, and -o.")

    is_in_place = output is None and catalog is not None and "files" not in catalog.link and keep is None
    if not (is_in_place or output or pdf):
        cause = "files, linked or not, are never changed" if keep is None else "--keep chooses the columns of a file"
        raise PhotozError(f"{cause}. Name a new one with -o.")
    if catalog and output is not None:
        record.check_unlinked(record.every(con), output)
    _check_outputs(job, output, pdf, overwrite=overwrite)
    with ExitStack() as stack:
        rows = _of_catalog(con, catalog) if catalog else stack.enter_context(_of_file(source, options))
        annotator, count = job.annotator(rows.con, rows.query, rows.reading, rows.label), 0
        if pdf is not None:
            count = _write_pdf(rows, annotator, stack.enter_context(files.atomic(pdf, overwrite=overwrite)))
        if output is not None:
            writers.write(annotator.stream(rows.schema, rows.batches(), threads=cores()), output, overwrite=overwrite)
            count = len(rows)
        elif catalog and is_in_place:
            count = in_place.annotate(con, catalog, job, again=overwrite)
    notice(f"Annotated {count:,} rows with model {entry.reference}" + (f", in {output}." if output else "."))
    if is_in_place and not (count or overwrite):
        notice("Every row had been done. To do them again, add --overwrite.")
    return count


def _check_outputs(job: Job, output: files.PathLike | None, pdf: files.PathLike | None, *, overwrite: bool) -> None:
    if pdf is not None:
        grid(job.model, job.entry.name)
    if output is not None:
        writers.writer_for(output)
    paths = [files.check_writable(path, overwrite=overwrite).resolve() for path in (output, pdf) if path is not None]
    if len(set(paths)) < len(paths):
        raise PhotozError("--pdf and -o name the same file. Give two names.")


@dataclass(frozen=True)
class _Rows:
    """Rows that can be read more than once. `schema` has their columns' own names and notes."""

    con: Connection
    query: str
    schema: pa.Schema
    reading: Reading
    label: str

    def __len__(self) -> int:
        return int(value(self.con, f"SELECT count(*) FROM ({self.query})"))

    def batches(self) -> Iterator[pa.RecordBatch]:
        with progress("Annotating", len(self)) as advance, sources.reporting(self.label):
            relation = self.con.sql(self.query)
            for batch in relation.to_arrow_reader(writers.batch_rows(sum(map(writers.values_in, relation.types)))):
                yield batch.rename_columns(self.schema.names)
                advance(len(batch))


def _types(con: Connection, query: str) -> pa.Schema:
    return con.sql(f"{query} LIMIT 0").to_arrow_table().schema


def _of_catalog(con: Connection, catalog: Catalog) -> _Rows:
    query = f"FROM {catalog.view}"
    schema = Lineage([catalog], [], {}).described(_types(con, query))
    return _Rows(con, query, schema, view.own_reading(con, catalog), f"catalog {catalog.name!r}")


@contextmanager
def _of_file(item: Any, options: Options) -> Iterator[_Rows]:
    with connection.scratch() as con:

        def stage(thorough: bool) -> sources.Source:
            with inputs.opened(con, item, options, thorough=thorough) as source:
                if not source.is_lasting:
                    inputs.copy(con, source, "staged")
                return source

        source = inputs.retrying(con, stage)
        query = f"FROM ({source.query})" if source.is_lasting else "FROM staged"
        with sources.reporting(source.label):
            reading = inputs.reading_of(con, query, source, options)
        inputs.tell(f"Reading {source.label}", reading.report)
        fields = [field.with_type(kind) for field, kind in zip(source.fields, _types(con, query).types, strict=True)]
        schema = pa.schema([field.with_nullable(True) for field in fields])
        yield _Rows(con, query, metadata.attach(schema, source.metadata), reading, source.label)


def _write_pdf(rows: _Rows, annotator: Annotator, path: Path) -> int:
    if "id" not in rows.reading.roles:
        raise PhotozError(
            f"--pdf stores each p(z) with its id, and {rows.label} has none. Name it with --column id=NAME."
        )
    place = position(rows.schema, column_named(rows.reading, "id"))

    def chunks() -> Iterator[dict[str, np.ndarray]]:
        for batch in rows.batches():
            if batch.column(place).null_count:
                raise PhotozError(
                    f"--pdf stores each p(z) with its id, and some in {rows.label} are NULL. Fill them in."
                )
            ids = batch.column(place).to_numpy(zero_copy_only=False)
            for part, estimates in annotator.estimates(batch):
                z_phot = estimates.z_phot()
                has = ~np.isnan(z_phot)
                yield {"yvals": estimates.pdf()[has], "id": ids[part][has], "zmode": z_phot[has]}

    plan = annotator.plan
    stamp = json.dumps({"filters": plan.filters, "models": [plan.provenance]})
    count = qp.write(path, grid(annotator.model, plan.provenance["model"]), chunks(), {metadata.KEY: stamp})
    if count < len(rows):
        notice(f"{len(rows) - count:,} rows have no estimate, and so no p(z). Match the rest by id.")
    return count
