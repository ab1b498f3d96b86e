"""`estimate`: a table in memory, given back with estimates beside its rows."""

import functools
from pathlib import Path
from typing import Any

import pyarrow as pa

from photozdb import files
from photozdb.annotation.annotator import local_connection
from photozdb.annotation.job import Job
from photozdb.catalog import inputs
from photozdb.catalog.options import Options
from photozdb.database import registry
from photozdb.database.registry import Entry
from photozdb.database.schema import Connection
from photozdb.database.session import load, session
from photozdb.formats import tables
from photozdb.model.model import Model


def estimate(
    frame: Any,
    *,
    model: files.PathLike | None = None,
    con: Connection | None = None,
    prefix: str = "z_phot",
    **layout: Any,
) -> Any:
    """A copy of a pandas, Arrow or astropy table with the columns that `annotate` writes.

    `model` is an exported model file, or with `con` a model of that database. Without either, the built-in
    model is used. The table is read as `load` would read it, with the same `layout` options.
    """
    if con is not None:
        own = session(con)
        entry = own.entry(str(model or own.default))
        fitted = own.model(entry, con)
    else:
        path = registry.BUILT_IN_PATH if model in (None, registry.BUILT_IN) else Path(str(model)).expanduser()
        entry, fitted = _from_file(path, path.stat().st_mtime_ns if path.exists() else 0)

    table = tables.in_memory(frame)
    with inputs.probed(local_connection(), table, Options.of(**layout)) as (query, reading):
        # A partition of a sky survey may be all stars, so no sample is judged: the flags say it row by row.
        job = Job(entry, fitted, is_named=True, prefix=prefix, keep=None)
        annotator = job.annotator(local_connection(), query, reading, "the table")
    kept, fields = annotator.kept(table.schema), annotator.new_fields()
    values = annotator.new_columns(table)

    if tables.is_instance(frame, "pandas", "DataFrame"):
        return frame.assign(**{f.name: v.to_numpy(zero_copy_only=False) for f, v in zip(fields, values, strict=True)})
    if tables.is_instance(frame, "astropy.table", "Table"):
        return tables.extended(frame, fields, values)
    schema = pa.schema([*(table.schema[place] for place in kept), *fields], table.schema.metadata)
    return pa.table([*(table.column(place) for place in kept), *values], schema=schema)


@functools.lru_cache(maxsize=2)
def _from_file(path: Path, changed: int) -> tuple[Entry, Model]:
    """Kept, since `map_partitions` asks for the same model again and again."""
    entry = registry.built_in() if path == registry.BUILT_IN_PATH else registry.from_file(path)
    return entry, load(entry, origin=str(path))
