"""`estimate`: a table in memory, given back with estimates beside its rows."""

import functools
import traceback
from pathlib import Path
from typing import Any

import pyarrow as pa

from photozdb import files
from photozdb.annotation.annotator import Request, local_connection
from photozdb.catalog.detection import detect_table
from photozdb.catalog.load import tell
from photozdb.catalog.options import Options
from photozdb.database import registry
from photozdb.database.registry import Entry
from photozdb.database.schema import Connection
from photozdb.database.session import load
from photozdb.formats import metadata, tables
from photozdb.model.estimates import grid
from photozdb.model.flag_counter import FlagCounter
from photozdb.model.model import Model

# For each model and layout that Dask's tasks have met in this process, so that their partitions speak as one table.
_flag_counters: dict[tuple[str, ...], FlagCounter] = {}


def estimate(
    frame: Any,
    *,
    model: files.PathLike | None = None,
    con: Connection | None = None,
    kind: str | None = None,
    prefix: str = "z_phot",
    pdf: bool = False,
    **layout: Any,
) -> Any:
    """A copy of a pandas, polars, Arrow or astropy table, a dict or a structured array, with `annotate`'s columns.

    `model` is a built-in model, an exported model file, or with `con` a model of that database. The table is read as
    `load` would read it, with the same `layout` options. `pdf` adds the column `z_phot_pdf`: p(z) on `photoz_grid()`.
    """
    options, table = Options.of(**layout), tables.in_memory(frame)
    request = Request(con or local_connection(), _chosen(model, con), prefix, kind)
    in_dask = any(caller.f_globals.get("__name__", "").startswith("dask.") for caller, _ in traceback.walk_stack(None))
    is_dummy = not len(table) or (in_dask and _is_dummy(table))
    column_map = detect_table(local_connection(), table[:0] if is_dummy else table, options)
    annotator = request.annotator(column_map.provides, column_map.filters, "the table")

    counter = annotator.flag_counter
    if is_dummy:
        # A new map_partitions is being set up.
        _flag_counters.clear()
        annotator.flag_counter = FlagCounter(warn=lambda message: None)
    elif in_dask:
        key = (annotator.annotation["hash"], *annotator.select(column_map.template))
        annotator.flag_counter = _flag_counters.setdefault(key, counter)
    if annotator.flag_counter is counter:
        tell(f"Estimating with model {annotator.reference}", column_map.decisions())
        annotator.tell_lacking()

    kept, schema = annotator.result(table.schema)
    fields, entry = annotator.fields(), metadata.read(schema)
    if pdf:
        entry["grid"] = grid(annotator.model, annotator.name).tolist()
        fields.append(pa.field(f"{prefix}_pdf", pa.list_(pa.float32())))
    dropped = [name for place, name in enumerate(table.column_names) if place not in kept]
    columns = annotator.columns(annotator.values(table, column_map), pdf=pdf)
    return tables.extended(frame, fields, columns, drop=dropped, entry=entry)


def _is_dummy(table: pa.Table) -> bool:
    """Dask learns a function's columns by calling it on two rows, whose floats are all 1 or missing."""
    floats = [column for column in table.columns if pa.types.is_floating(column.type)]
    return len(table) <= 2 and all(value in (1, None) for column in floats for value in column.to_pylist())


def _chosen(model: files.PathLike | None, con: Connection | None) -> Entry | str | None:
    if model is None:
        return None
    if con is not None or any(model in (entry.name, entry.reference) for entry in registry.built_ins()):
        return str(model)
    path = Path(model).expanduser()
    return _from_file(path.absolute(), path.stat().st_mtime_ns if path.exists() else 0)[0]


@functools.lru_cache(maxsize=2)
def _from_file(path: Path, changed: int) -> tuple[Entry, Model]:
    """Kept, since `map_partitions` asks for the same model again and again."""
    entry = registry.from_file(path)
    return entry, load(entry, origin=str(path))
