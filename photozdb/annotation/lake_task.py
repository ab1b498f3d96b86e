"""The work on one file of a lake, the same on a thread and on a Dask worker."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from photozdb.annotation.annotator import Annotator, local_connection
from photozdb.catalog import inputs
from photozdb.catalog.options import Options
from photozdb.catalog.reading import Reading
from photozdb.errors import PhotozError, one_line
from photozdb.formats import lakes, metadata, stores, writers

PROBED_ROWS = 1_000
FAULTS = (PhotozError, pa.ArrowException, duckdb.Error, OSError, ValueError)
# A file's name, its `lakes.signature`, and whether it has a result already.
Item = tuple[str, str, bool]


@dataclass(frozen=True)
class Outcome:
    file: str
    # None if the file was up to date, or failed.
    rows: int | None = None
    fault: str | None = None


def kind_of(schema: pa.Schema) -> Hashable:
    """All that decides how a file is read, its values aside."""
    stamp = metadata.read(schema)
    return frozenset(schema.names), stamp.get("filters"), tuple(stamp.get("bands", ()))


@dataclass(frozen=True)
class Layout:
    """How the lake is read, as decided from files of one `kind`."""

    options: Options
    reading: Reading
    kind: Hashable

    def check(self, parquet: pq.ParquetFile) -> None:
        """Refuse a file whose columns ask for other corrections, as those of a saved view or with more bands do."""
        if kind_of(parquet.schema_arrow) == self.kind:
            return
        sample = pa.Table.from_batches(islice(parquet.iter_batches(PROBED_ROWS), 1), parquet.schema_arrow)
        with inputs.probed(local_connection(), sample, self.options, self.reading.wise) as (_, own):
            if len(sample) and (why := replace(self.reading, roles={}).differences(replace(own, roles={}))):
                raise PhotozError(f"it does not read as the lake does: {why}")


@dataclass(frozen=True)
class Task:
    source_fs: Any
    source: str
    target_fs: Any
    target: str
    annotator: Annotator
    layout: Layout
    threads: int

    def __call__(self, item: Item) -> Outcome:
        file, signature, has_result = item
        if has_result and self.made_from(file) == signature:
            return Outcome(file)
        try:
            if has_result:
                # So that a failure below does not leave a result that is out of date.
                with suppress(FileNotFoundError):
                    self.target_fs.rm_file(f"{self.target}/{file}")
            return Outcome(file, rows=self._annotate(file, signature))
        except FAULTS as error:
            return Outcome(file, fault=one_line(error))

    def made_from(self, file: str) -> str | None:
        """The signature of the input that a result was made from, or None if it is no sound result."""
        try:
            with self.target_fs.open(f"{self.target}/{file}") as stream:
                return metadata.read(pq.read_schema(stream)).get("input")
        except FAULTS:
            return None

    def _annotate(self, file: str, signature: str) -> int:
        with self.source_fs.open(f"{self.source}/{file}") as stream:
            # Buffered, so that memory does not depend on the size of a row group.
            parquet = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)
            schema = parquet.schema_arrow
            self.layout.check(parquet)
            first = parquet.metadata.row_group(0) if parquet.num_row_groups else None
            values = max(len(schema), first.total_byte_size / 8 / max(first.num_rows, 1) if first else 0)
            batches = parquet.iter_batches(writers.batch_rows(values), use_threads=False)
            reader = self.annotator.stream(schema, batches, threads=self.threads, input=signature)
            with stores.writing(self.target_fs, f"{self.target}/{file}") as sink:
                writers.write_parquet(reader, sink)
            return int(parquet.metadata.num_rows)
