"""Annotating a lake: one output file for each input file, done again only if it is missing or out of date.

The result's folder holds a manifest of the model and the layout. Each file in it names, in its own footer, the
state of the input that it was made from, so nothing but the files themselves records how far a run got.
"""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from photozdb import errors, files
from photozdb.annotation import cluster
from photozdb.annotation.annotator import Annotator, Request, local_connection, places_of
from photozdb.catalog.column_map import ColumnMap
from photozdb.catalog.detection import contradicts, detect_table
from photozdb.catalog.load import tell
from photozdb.catalog.options import Options
from photozdb.console import notice, progress
from photozdb.database.session import session
from photozdb.errors import PhotozError, one_line
from photozdb.formats import hats, lakes, metadata, serialized, sources, stores, writers
from photozdb.formats.lakes import Lake
from photozdb.model.built_in import BUILT_IN
from photozdb.model.flag_counter import FlagCounter
from photozdb.threads import cores, in_order

MANIFEST = "_photozdb.json"
_SAMPLED_FILES, _SAMPLED_ROWS = 16, 1_000
_FAULTS = (PhotozError, pa.ArrowException, duckdb.Error, OSError, ValueError)


class Item(NamedTuple):
    file: str
    state: str
    has_result: bool


class Outcome(NamedTuple):
    file: str
    # None if the file was up to date, or failed.
    rows: int | None = None
    fault: str | None = None
    # All that its process has had to warn of.
    warnings: tuple[str, ...] = ()


def annotate(
    lake: Lake,
    output: str,
    request: Request,
    options: Options,
    keep: list[str] | None,
    *,
    overwrite: bool,
    scheduler: str | None,
) -> int:
    """Give the number of rows in the files that this run wrote."""
    fs, root = lakes.filesystem(output)
    earlier = _earlier_manifest(fs, root, lake, output)
    lake.tell_others()
    sample = _sample(lake, earlier["plan"]["inputs"] if earlier else [])
    column_map = detect_table(local_connection(), sample, options)
    tell(f"Reading {len(lake.files):,} files of {sources.label_of(lake.source)}", column_map.decisions())
    if earlier and not overwrite:
        request = _resumed(request, earlier)
    annotator = request.annotator(column_map.provides, column_map.filters, "the lake")
    annotator.tell_lacking()
    if request.model is None:
        annotator.check_objects(lambda: annotator.values(sample, column_map))
    places = None
    if keep is not None:
        spatial = hats.spatial_columns(lake.hats_properties) if lake.is_hats else []
        places = places_of([*filter(column_map.names.__contains__, spatial), *keep], column_map.names, column_map)
        keep = [column_map.names[place] for place in places]
    annotator.result(sample.schema, places)  # whose error would otherwise be every file's

    plan = {"provenance": annotator.annotation, "prefix": annotator.prefix, "keep": keep}
    manifest = {"format": 2, "source": sources.label_of(lake.source), "plan": plan | _reading(annotator, column_map)}
    if earlier and earlier != manifest and not overwrite:
        _check_same_request(earlier, manifest, output)
    threads = 1 if scheduler else max(1, cores() // len(lake.files))
    unlisted, declared = replace(lake, files={}, others=()), _declared(sample.schema)
    task = Task(unlisted, fs, root, manifest, annotator, column_map, declared, options, threads)
    on_threads = nullcontext(partial(in_order, task, threads=cores(), ahead=64))
    with cluster.mapper(scheduler, task, _failure) if scheduler else on_threads as run:
        present = _prepare(task, lake, keep_results=earlier == manifest and not overwrite)
        outcomes: list[Outcome] = []
        with progress("Annotating", len(lake.files)) as advance:
            for outcome in run([Item(file, state, file in present) for file, state in lake.files.items()]):
                outcomes.append(outcome)
                advance(1)
    # A worker that died may have left one.
    for file in filter(_is_partial, _listing(fs, root) if scheduler else []):
        fs.rm_file(f"{root}/{file}")

    count = _report(outcomes, annotator.reference, output)
    if lake.is_hats:
        hats.copy_maps(lake.fs, lake.root, lake.hats_properties, fs, root)
        hats.summarise(fs, root, lake.files, lake.hats_properties, list(annotator.outputs))
    return count


@dataclass
class Task:
    """The work on one file, the same on a thread and on a Dask worker."""

    lake: Lake
    fs: Any
    root: str
    manifest: dict[str, Any]
    annotator: Annotator
    # The lake's, and what the files that it was made from declare.
    column_map: ColumnMap
    declared: object
    options: Options
    threads: int

    def __post_init__(self) -> None:
        self._warnings: list[str] = []
        self.annotator.flag_counter = FlagCounter(warn=self._warnings.append)

    def __reduce__(self) -> tuple[Any, ...]:
        return Task, tuple(getattr(self, field.name) for field in fields(self))

    def __call__(self, item: Item) -> Outcome:
        if item.has_result and self.made_from(item.file) == item.state:
            return Outcome(item.file)
        try:
            if item.has_result:
                # So that a failure below does not leave a result that is out of date.
                with suppress(FileNotFoundError):
                    self.fs.rm_file(f"{self.root}/{item.file}")
            return Outcome(item.file, self._annotate(item), warnings=tuple(self._warnings))
        except _FAULTS as error:
            return _failure(item, one_line(error))

    def made_from(self, file: str) -> str | None:
        """The state of the input that a result was made from, or None if it is no sound result."""
        import pyarrow.parquet as pq

        with suppress(*_FAULTS), self.fs.open(f"{self.root}/{file}") as stream:
            return metadata.read(pq.read_schema(stream)).get("input")
        return None

    def _annotate(self, item: Item) -> int:
        with _opened(self.lake, item.file) as (schema, n_rows, batches):
            first = next(batches)
            column_map = self._column_map(first)
            kept, result = self.annotator.result(schema, self._places(schema.names, column_map))
            result = metadata.attach(result, metadata.read(result) | {"input": item.state})

            def extended(batch: pa.RecordBatch) -> pa.RecordBatch:
                columns = self.annotator.columns(self.annotator.values(batch, column_map))
                return pa.record_batch([*(batch[place] for place in kept), *columns], schema=result)

            annotated = in_order(extended, chain([first], batches), self.threads) if n_rows else iter(())
            with stores.writing(self.fs, f"{self.root}/{item.file}") as sink:
                writers.write_parquet(pa.RecordBatchReader.from_batches(result, annotated), sink)
                if _manifest(self.fs, self.root) != self.manifest:
                    raise PhotozError("another annotate, with other options, has taken the folder over")
        return n_rows

    def _column_map(self, rows: pa.RecordBatch) -> ColumnMap:
        """A file's own. It is refused if its columns or values ask for other corrections than the lake's do."""
        con, table = local_connection(), pa.table(rows)
        if _declared(rows.schema) == self.declared and not contradicts(con, table, self.column_map):
            return self.column_map
        column_map = detect_table(con, table, self.options, like=self.column_map)
        if len(rows) and _reading(self.annotator, column_map) != _reading(self.annotator, self.column_map):
            why = self.column_map.differences(column_map) or "the model's features or the kind would differ"
            raise PhotozError(f"it does not read as the lake does: {why}")
        return column_map

    def _places(self, stored: list[str], column_map: ColumnMap) -> list[int]:
        """Those of the file's columns to keep, in one order for every file. Its folders go on saying the rest."""
        if (keep := self.manifest["plan"]["keep"]) is not None:
            return [place for place in places_of(keep, column_map.names, None) if place < len(stored)]
        ranks = {name: rank for rank, name in enumerate(self.column_map.names)}
        return sorted(range(len(stored)), key=lambda place: ranks.get(column_map.names[place], len(ranks)))


def _failure(item: Item, why: str) -> Outcome:
    return Outcome(item.file, fault=why)


def _declared(schema: pa.Schema) -> object:
    """All that decides how a file is read, its values aside."""
    entry = metadata.read(schema) | {"input": None}
    return entry, [(field.name, field.type, metadata.notes(field)) for field in schema]


def _reading(annotator: Annotator, column_map: ColumnMap) -> dict[str, list[str]]:
    """The columns that the model's inputs come from, and their SQL, whatever the columns' order and letter case."""
    names = [name.lower() for name in column_map.names]
    bound = annotator.model.signature.bind(column_map.provides, annotator.name, "it").columns
    read = [name for name in (*bound, *annotator.kind_column) if name in column_map.provides]
    return {
        "inputs": sorted(names[place] for place in column_map.inputs(read)),
        "sql": [f"{name.lower()} = {column_map.sql(name, names)}" for name in read],
    }


@contextmanager
def _opened(
    lake: Lake, file: str, rows: int | None = None
) -> Iterator[tuple[pa.Schema, int, Iterator[pa.RecordBatch]]]:
    """A file's schema, its number of rows, and one batch or more. These also have the columns that its folders give."""
    import pyarrow.parquet as pq

    with stores.reading(lake.fs, lake.path(file)) as stream:
        # Buffered, so that memory does not depend on the size of a row group.
        parquet = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)
        schema, n_rows = serialized.restored(parquet.schema_arrow), parquet.metadata.num_rows
        partition = {name: text for name, text in lakes.partition_values(file).items() if name not in schema.names}

        def completed(batch: pa.RecordBatch) -> pa.RecordBatch:
            batch = serialized.restored(batch)
            for name, text in partition.items():
                batch = batch.append_column(name, pa.repeat(pa.scalar(text, pa.string()), len(batch)))
            return batch

        if not n_rows:
            yield schema, 0, iter([completed(pa.RecordBatch.from_pylist([], schema))])
            return
        first = parquet.metadata.row_group(0)
        rows = rows or writers.batch_rows(max(len(schema), first.total_byte_size / 8 / max(first.num_rows, 1)))
        yield schema, n_rows, map(completed, parquet.iter_batches(rows, use_threads=False))


def _sample(lake: Lake, read_earlier: list[str]) -> pa.Table:
    """The first rows of files spread over the lake, of those whose columns are the most common.

    Files that have the columns which an earlier run read come first, and of two sorts as common, the wider.
    """
    names, fault = list(lake.files), "they hold no rows"
    batches: list[pa.RecordBatch] = []
    # A web server's files are fetched whole.
    spread = names[:: max(1, len(names) // (2 if stores.is_web(lake.fs) else _SAMPLED_FILES))]
    for file in dict.fromkeys([*spread, *names]):
        if batches and file not in spread:
            break
        try:
            with _opened(lake, file, _SAMPLED_ROWS) as (_, n_rows, first):
                batches += [next(first)] if n_rows else []
        except _FAULTS as error:
            fault = f"{file}: {one_line(error)}"
    if not batches:
        label = sources.label_of(lake.source)
        raise PhotozError(f"no file of {label} can be read ({fault}). Mend or fetch them again.")
    counts = Counter(batch.schema.remove_metadata() for batch in batches)

    def rank(schema: pa.Schema) -> tuple[bool, int, int]:
        return set(map(str.lower, read_earlier)) <= set(map(str.lower, schema.names)), counts[schema], len(schema)

    return pa.Table.from_batches([batch for batch in batches if batch.schema.equals(max(counts, key=rank))])


def _manifest(fs: Any, root: str) -> dict[str, Any]:
    return dict(json.loads(fs.read_bytes(f"{root}/{MANIFEST}")))


def _earlier_manifest(fs: Any, root: str, lake: Lake, output: str) -> dict[str, Any] | None:
    """That of an earlier run, if the folder may be written to at all."""
    is_within = fs == lake.fs and f"{root}/".startswith(f"{lake.root}/")
    if is_within and (
        not lakes.is_glob(lake.source) or any(lake.path(file).startswith(f"{root}/") for file in lake.files)
    ):
        raise PhotozError(f"{output} lies inside the lake, and would be read as part of it. Name a folder outside.")
    if stores.is_web(fs):
        raise PhotozError(f"nothing can be written to {sources.label_of(output)}. Name a folder or an object store.")
    if fs.exists(f"{root}/{MANIFEST}"):
        with sources.reporting(f"{output}/{MANIFEST}"):
            return _manifest(fs, root)
    if not all(map(_is_partial, _listing(fs, root))):
        raise PhotozError(f"{output} holds files that annotate did not write. Name a new or empty folder.")
    return None


def _resumed(request: Request, earlier: dict[str, Any]) -> Request:
    """Unless the user chooses a model, a result stays with its built-in one, whichever would be picked today."""
    model, is_chosen = earlier["plan"]["provenance"]["model"], request.model or session(request.con).default
    return request if is_chosen or model not in (each.name for each in BUILT_IN) else replace(request, model=model)


def _check_same_request(earlier: dict[str, Any], manifest: dict[str, Any], output: str) -> None:
    """Only a result of format 1 can be of the same request. It lacks columns, so all its files are done again."""
    was, now = earlier["plan"], manifest["plan"]
    if was["provenance"]["hash"] != now["provenance"]["hash"]:
        what = "model {model}@{version}".format(**was["provenance"])
    elif (
        "format" in earlier
        or earlier["source"] != manifest["source"]
        or any(was[key] != now[key] for key in ("prefix", "keep"))
    ):
        what = "another lake or other options"
    else:
        return notice(f"{output} is from an earlier photozdb, which wrote fewer columns. Every file is done again.")
    raise PhotozError(f"{output} holds results from {what}. Choose another folder, or replace them with --overwrite.")


def _is_partial(file: str) -> bool:
    return file.endswith(files.PARTIAL)


def _listing(fs: Any, root: str) -> list[str]:
    """Hidden files too, and no links to folders."""
    return [path[len(root) :].lstrip("/") for path in stores.objects(fs, root)]


def _prepare(task: Task, lake: Lake, *, keep_results: bool) -> set[str]:
    """Clear out what a clean run would not leave, then write the manifest. Give the results that remain."""
    present = set(_listing(task.fs, task.root))
    kept = present & lake.files.keys() if keep_results else set()
    for file in present - kept:
        # Files that someone else has put in the folder are left alone.
        if _is_partial(file) or (lake.is_hats and file in hats.SUMMARIES) or file in lake.files or task.made_from(file):
            task.fs.rm_file(f"{task.root}/{file}")
    with stores.writing(task.fs, f"{task.root}/{MANIFEST}") as sink:
        sink.write(json.dumps(task.manifest, indent=1).encode())
    return kept


def _report(outcomes: list[Outcome], model: str, output: str) -> int:
    """Say what was done, and give the number of rows written. Any file that failed makes an error."""
    for message in max((outcome.warnings for outcome in outcomes), key=len):
        errors.warn(message)
    failed = sorted(outcome for outcome in outcomes if outcome.fault)
    written = [outcome.rows for outcome in outcomes if outcome.rows is not None]
    for outcome in failed:
        notice(f"Failed: {outcome.file}: {outcome.fault}")
    notice(
        f"Annotated {sum(written):,} rows in {len(written):,} files with model {model}, in {output}. "
        f"{len(outcomes) - len(written) - len(failed):,} were up to date."
    )
    if failed:
        names = ", ".join(outcome.file for outcome in failed[:3]) + ", ..." * (len(failed) > 3)
        raise PhotozError(
            f"{len(failed)} of {len(outcomes)} files failed ({names}). Mend or remove them, and run again."
        )
    return sum(written)
