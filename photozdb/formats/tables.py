"""Tables in memory as Arrow, and back."""

import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from photozdb.errors import PhotozError
from photozdb.formats import flat, metadata, serialized


def array(values: np.ndarray, mask: np.ndarray | None = None) -> pa.Array:
    """A NumPy column of any byte order and shape. NaN and what is masked become NULL."""
    if values.ndim > 1:
        width = int(np.prod(values.shape[1:]))
        flat = array(values.reshape(-1), None if mask is None else mask.reshape(-1))
        return pa.FixedSizeListArray.from_arrays(flat, width) if width else pa.nulls(len(values), pa.string())
    if values.dtype.kind == "O":
        items = [item.tolist() if isinstance(item, np.ndarray) else item for item in values]
        arrow = pa.array(items, mask=mask, from_pandas=True)
        return arrow.cast(pa.string()) if arrow.type in (pa.null(), pa.binary()) else arrow
    native = np.float32 if values.dtype.name == "float16" else values.dtype.newbyteorder("=")
    arrow = pa.array(np.ascontiguousarray(values, native), mask=mask)
    if values.dtype.kind == "f":
        absent = np.isnan(values) if mask is None else np.isnan(values) | mask
        if absent.any():
            return pa.array(np.ascontiguousarray(values, native), mask=absent)
    return arrow.cast(pa.string()) if values.dtype.kind == "S" else arrow


def from_astropy(table: Any) -> pa.Table:
    from astropy.table import Table, represent_mixins_as_columns

    plain = represent_mixins_as_columns(Table(table, copy=False))
    fields, arrays = [], []
    for name, values in plain.columns.items():
        arrays.append(column(values))
        notes = {"unit": values.unit, "description": values.description, "ucd": (values.meta or {}).get("ucd")}
        fields.append(metadata.noted(pa.field(name, arrays[-1].type), **notes))
    return pa.Table.from_arrays(arrays, schema=metadata.attach(pa.schema(fields), metadata.entry_in(table.meta)))


def is_instance(table: Any, module: str, name: str) -> bool:
    """Without importing a library that the caller has not."""
    return module in sys.modules and isinstance(table, getattr(sys.modules[module], name))


def in_memory(table: Any) -> pa.Table:
    """A pandas, polars, Arrow or astropy table, a dict of columns or a structured array."""
    if is_instance(table, "astropy.table", "Table"):
        return from_astropy(table)
    if is_instance(table, "pandas", "DataFrame"):
        frame = table.reset_index() if table.index.name not in (None, *table.columns) else table
        arrow = pa.table([column(series) for _, series in frame.items()], names=list(map(str, frame.columns)))
        return arrow.replace_schema_metadata(metadata.attach(arrow.schema, table.attrs.get(metadata.KEY)).metadata)
    if isinstance(table, np.ndarray) and table.dtype.names and table.ndim == 1:
        return _from_columns({name: table[name] for name in table.dtype.names})
    if isinstance(table, Mapping):
        return _from_columns(table)
    if hasattr(table, "__arrow_c_stream__") and hasattr(table, "schema"):
        return serialized.restored(pa.table(table))
    raise PhotozError(
        f"cannot read a {type(table).__name__} as a table. "
        "Pass a pandas, polars, Arrow or astropy table, a dict of columns or a structured array."
    )


def _from_columns(columns: Mapping[Any, Any]) -> pa.Table:
    fields, arrays = [], []
    for name, values in columns.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "shape", None) == ():
            raise PhotozError(f"{name!r} is one value, and not a column. Give a list or an array for each name.")
        arrays.append(column(values))
        fields.append(metadata.noted(pa.field(str(name), arrays[-1].type), unit=getattr(values, "unit", None)))
        if len(arrays[-1]) != len(arrays[0]):
            raise PhotozError(
                f"column {name!r} has {len(arrays[-1]):,} values, and {fields[0].name!r} has {len(arrays[0]):,}. "
                "Give columns of one length."
            )
    if not arrays:
        raise PhotozError("the table has no columns. Give a column for each band.")
    return pa.table(arrays, schema=pa.schema(fields))


def column(values: Any) -> pa.Array:
    """A NumPy array, masked or not, a pandas or polars series, an Arrow array or a list."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    # A series that came from FITS is big-endian, which Arrow refuses.
    if isinstance(values, np.ndarray) or not getattr(getattr(values, "dtype", None), "isnative", True):
        return array(np.asarray(np.ma.getdata(values)), np.ma.getmaskarray(values) if np.ma.is_masked(values) else None)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # objects of several kinds
        import pandas as pd

        return pa.array(pd.Series(values, dtype="string"))


def extended(
    table: Any,
    fields: list[pa.Field],
    values: list[pa.Array],
    *,
    drop: Collection[str] = (),
    entry: dict[str, Any] | None = None,
) -> Any:
    """A copy of anything that `in_memory` takes, of the same type, with more columns.

    They replace their namesakes, and the columns named in `drop` go. `entry` is photozdb's metadata, which is kept
    where the type has a place for it.
    """
    added = {field.name: cells for field, cells in zip(fields, values, strict=True)}
    gone, meta = {*drop, *added}, {metadata.KEY: entry} if entry else {}
    if is_instance(table, "polars", "DataFrame"):
        return table.drop(gone, strict=False).with_columns(sys.modules["polars"].from_arrow(pa.table(added)))
    if is_instance(table, "pandas", "DataFrame"):
        frame = table.drop(columns=list(gone), errors="ignore")
        frame = frame.assign(**{name: cells.to_numpy(zero_copy_only=False) for name, cells in added.items()})
        frame.attrs = frame.attrs | meta
        return frame
    if is_instance(table, "astropy.table", "Table"):
        from astropy.table import MaskedColumn

        result = table.copy(copy_data=False)
        result.remove_columns(gone.intersection(result.colnames))
        result.meta = result.meta | meta
        for field, cells in zip(fields, map(_to_numpy, values), strict=True):
            description = metadata.notes(field).get("description")
            result[field.name] = MaskedColumn(cells, mask=cells != cells, description=description)
        return result
    if isinstance(table, Mapping | np.ndarray):
        names = list(table) if isinstance(table, Mapping) else table.dtype.names or ()
        columns = {name: table[name] for name in names if name not in gone}
        columns |= {name: _to_numpy(cells) for name, cells in added.items()}
        return columns if isinstance(table, Mapping) else _structured(columns, like=table)
    arrow = in_memory(table)
    arrow = arrow.select([place for place, name in enumerate(arrow.column_names) if name not in gone])
    schema = metadata.attach(pa.schema([*arrow.schema, *fields], arrow.schema.metadata), entry)
    return pa.table([*arrow.columns, *values], schema=schema)


def _to_numpy(cells: pa.Array) -> np.ndarray:
    """With NaN for NULL. Lists of floats become the rows of a matrix."""
    if not flat.is_list(cells.type):
        return np.asarray(cells.to_numpy(zero_copy_only=False))
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    shape = flat.Shape.of(pa.field("", cells.type))
    if len(cells):
        shape.widen(cells)
    return shape.values(cells)[0]


def _structured(columns: dict[str, np.ndarray], like: np.ndarray) -> np.ndarray:
    dtype = [(name, cells.dtype, cells.shape[1:]) for name, cells in columns.items()]
    records = (np.ma.zeros if np.ma.isMaskedArray(like) else np.zeros)(len(like), dtype)
    for name, cells in columns.items():
        records[name] = cells
    return records.view(np.recarray) if isinstance(like, np.recarray) else records
