"""Annotating a lake: one output file for each input file, done again only if it is missing or out of date.

The result's folder holds a manifest of the model and the layout. Each file in it names, in its own footer, the
state of the input that it was made from, so nothing but the files themselves records how far a run got.
"""

import json
import posixpath
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

import pyarrow as pa

from photozdb import files
from photozdb.annotation import cluster
from photozdb.annotation.annotator import Annotator, local_connection
from photozdb.annotation.job import Job
from photozdb.annotation.lake_task import FAULTS, PROBED_ROWS, Layout, Outcome, Task, kind_of
from photozdb.catalog import inputs
from photozdb.catalog.options import Options
from photozdb.console import notice, progress
from photozdb.errors import PhotozError, one_line
from photozdb.formats import hats, lakes, sources, stores
from photozdb.formats.lakes import Lake
from photozdb.threads import cores, in_order

MANIFEST = "_photozdb.json"
_PROBED_FILES = 16


def annotate(lake: Lake, output: str, job: Job, options: Options, *, overwrite: bool, scheduler: str | None) -> int:
    """Give the number of rows in the files that this run wrote."""
    fs, root = lakes.filesystem(output)
    old = _manifest(fs, root, lake, output)
    if lake.is_hats and job.keep is not None:
        job = replace(job, keep=[*hats.spatial_columns(lake.hats_properties), *job.keep])
    lake.tell_others()
    annotator, layout = _decide(lake, job, options, old)
    manifest = {"source": sources.label_of(lake.source), "plan": asdict(annotator.plan), "wise": layout.reading.wise}
    if old and old != manifest and not overwrite:
        was = old["plan"]["provenance"]
        what = (
            "another lake or other options"
            if was == annotator.plan.provenance
            else f"model {was['model']}@{was['version']}"
        )
        raise PhotozError(
            f"{output} holds results from {what}. Choose another folder, or replace them with --overwrite."
        )

    task = Task(
        lake.fs,
        lake.root,
        fs,
        root,
        annotator,
        layout,
        threads=1 if scheduler else max(1, cores() // len(lake.files)),
    )
    with cluster.mapper(scheduler, task) if scheduler else _local(task) as run:
        present = _prepare(task, lake, manifest, keep_old=old == manifest and not overwrite)
        outcomes: list[Outcome] = []
        with progress("Annotating", len(lake.files)) as advance:
            for outcome in run([(file, mark, file in present) for file, mark in lake.files.items()]):
                outcomes.append(outcome)
                advance(1)
    _remove(fs, root, [file for file in _listing(fs, root) if file.endswith(files.PARTIAL)] if scheduler else [])

    failed = sorted((outcome for outcome in outcomes if outcome.fault), key=lambda outcome: outcome.file)
    written = [outcome.rows for outcome in outcomes if outcome.rows is not None]
    for outcome in failed:
        notice(f"Failed: {outcome.file}: {outcome.fault}")
    notice(
        f"Annotated {sum(written):,} rows in {len(written):,} files with model {job.entry.reference}, in {output}. "
        f"{len(outcomes) - len(written) - len(failed):,} were up to date."
    )
    if failed:
        names = ", ".join(outcome.file for outcome in failed[:3]) + ", ..." * (len(failed) > 3)
        raise PhotozError(
            f"{len(failed)} of {len(outcomes)} files failed ({names}). Mend or remove them, and run again."
        )
    if lake.is_hats:
        hats.copy_maps(lake.fs, lake.root, lake.hats_properties, fs, root)
        hats.summarise(fs, root, lake.files, lake.hats_properties, [field.name for field in annotator.new_fields()])
    return sum(written)


@contextmanager
def _local(task: Task) -> Iterator[cluster.Run]:
    yield lambda items: in_order(task, items, cores(), ahead=64)


def _manifest(fs: Any, root: str, lake: Lake, output: str) -> dict[str, Any] | None:
    """That of an earlier run, if the folder may be written to at all."""
    is_within = fs == lake.fs and f"{root}/".startswith(f"{lake.root}/")
    if is_within and (
        not lakes.is_glob(lake.source) or any(lake.path(file).startswith(f"{root}/") for file in lake.files)
    ):
        raise PhotozError(f"{output} lies inside the lake, and would be read as part of it. Name a folder outside.")
    if fs.exists(f"{root}/{MANIFEST}"):
        with sources.reporting(f"{output}/{MANIFEST}"):
            return dict(json.loads(fs.read_text(f"{root}/{MANIFEST}")))
    if fs.isfile(root) or any(not file.endswith(files.PARTIAL) for file in _listing(fs, root)):
        raise PhotozError(f"{output} holds files that annotate did not write. Name a new or empty folder.")
    return None


def _decide(lake: Lake, job: Job, options: Options, old: dict[str, Any] | None) -> tuple[Annotator, Layout]:
    """The layout, from the first rows of files spread over the lake, as most of those files have them.

    Files that have the columns which an earlier run read come first, and of two kinds as common, the wider.
    """
    import pyarrow.parquet as pq

    names, fault = list(lake.files), "they hold no rows"
    samples: list[pa.RecordBatch] = []
    spread = names[:: max(1, len(names) // _PROBED_FILES)]
    for file in dict.fromkeys([*spread, *names]):
        if samples and file not in spread:
            break
        try:
            with lake.fs.open(lake.path(file)) as stream:
                samples += islice(
                    pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False).iter_batches(PROBED_ROWS), 1
                )
        except FAULTS as error:
            fault = f"{file}: {one_line(error)}"
    if not samples:
        raise PhotozError(
            f"no file of {sources.label_of(lake.source)} can be read ({fault}). Mend or fetch them again."
        )
    counts, read = Counter(batch.schema.remove_metadata() for batch in samples), old["plan"]["inputs"] if old else []
    usual = max(counts, key=lambda schema: (set(read) <= set(schema.names), counts[schema], len(schema)))
    table = pa.Table.from_batches([batch for batch in samples if batch.schema.equals(usual)])
    with inputs.probed(local_connection(), table, options, old["wise"] if old else None) as (query, reading):
        inputs.tell(f"Reading {len(names):,} files of {sources.label_of(lake.source)}", reading.report)
        annotator = job.annotator(local_connection(), query, reading, "the lake")
    annotator.kept(table.schema)
    return annotator, Layout(options, reading, kind_of(table.schema))


def _listing(fs: Any, root: str) -> list[str]:
    return [posixpath.relpath(path, root) for path in fs.find(root)]


def _remove(fs: Any, root: str, names: list[str]) -> None:
    for name in names:
        fs.rm_file(f"{root}/{name}")


def _prepare(task: Task, lake: Lake, manifest: dict[str, Any], *, keep_old: bool) -> set[str]:
    """Clear out what a clean run would not leave, then write the manifest. Give the results that remain."""
    present = set(_listing(task.target_fs, task.target))
    kept = present & lake.files.keys() if keep_old else set()
    leftovers = [
        file for file in present - kept if file.endswith(files.PARTIAL) or (lake.is_hats and file in hats.SUMMARIES)
    ]
    # Files that someone else has put in the folder are left alone.
    results = [
        file for file in present - kept if file in lake.files or (lakes.is_parquet_name(file) and task.made_from(file))
    ]
    _remove(task.target_fs, task.target, leftovers + results)
    with stores.writing(task.target_fs, f"{task.target}/{MANIFEST}") as sink:
        sink.write(json.dumps(manifest, indent=1).encode())
    return kept
