"""Tables in memory (astropy, pandas, Arrow) as Arrow, and the formats that astropy and h5py read whole."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from photozdb.console import notice
from photozdb.errors import PhotozError
from photozdb.formats import metadata, serialized


def array(values: np.ndarray, mask: np.ndarray | None = None) -> pa.Array:
    """A NumPy column of any byte order and shape. NaN and what is masked become NULL."""
    if values.ndim > 1:
        width = int(np.prod(values.shape[1:]))
        flat = array(values.reshape(-1), None if mask is None else mask.reshape(-1))
        return pa.FixedSizeListArray.from_arrays(flat, width) if width else pa.nulls(len(values), pa.string())
    if values.dtype.kind == "O":
        items = [item.tolist() if isinstance(item, np.ndarray) else item for item in values]
        found = pa.array(items, mask=mask, from_pandas=True)
        return found.cast(pa.string()) if found.type in (pa.null(), pa.binary()) else found
    native = np.float32 if values.dtype.name == "float16" else values.dtype.newbyteorder("=")
    found = pa.array(np.ascontiguousarray(values, native), mask=mask)
    if values.dtype.kind == "f":
        absent = np.isnan(values) if mask is None else np.isnan(values) | mask
        if absent.any():
            return pa.array(np.ascontiguousarray(values, native), mask=absent)
    return found.cast(pa.string()) if values.dtype.kind == "S" else found


def from_astropy(table: Any) -> pa.Table:
    from astropy.table import Table, represent_mixins_as_columns

    plain = represent_mixins_as_columns(Table(table, copy=False))
    fields, arrays = [], []
    for name, column in plain.columns.items():
        mask = np.ma.getmaskarray(column) if np.ma.is_masked(column) else None
        arrays.append(array(np.asarray(np.ma.getdata(column)), mask))
        notes = {
            "unit": column.unit,
            "description": column.description,
            "ucd": (column.meta or {}).get("ucd"),
        }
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
        arrow = pa.table([_column(series) for _, series in frame.items()], names=list(map(str, frame.columns)))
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
        arrays.append(_column(values))
        fields.append(metadata.noted(pa.field(str(name), arrays[-1].type), unit=getattr(values, "unit", None)))
        if len(arrays[-1]) != len(arrays[0]):
            raise PhotozError(
                f"column {name!r} has {len(arrays[-1]):,} values, and {fields[0].name!r} has {len(arrays[0]):,}. "
                "Give columns of one length."
            )
    if not arrays:
        raise PhotozError("the table has no columns. Give a column for each band.")
    return pa.table(arrays, schema=pa.schema(fields))


def _column(values: Any) -> pa.Array:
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


def read_votable(path: Path) -> pa.Table:
    from astropy.io import votable

    document = votable.parse(path, verify="ignore")
    for status in (info for info in document.iter_info() if info.name == "QUERY_STATUS"):
        if status.value == "ERROR":
            raise ValueError(f"the query that made it failed ({status.content}). Save the result of one that works")
        if status.value == "OVERFLOW":
            notice(f"{path.name} is not its query's whole result: the service cut it short.")
    found = list(document.iter_tables())
    if len(found) != 1:
        raise ValueError(f"it holds {len(found)} tables, and a catalog is one. Save the one you want by itself")
    table = found[0].to_table(use_names_over_ids=True)
    for column in table.itercols():
        if column.dtype.kind in "OU" and column.ndim == 1 and all(isinstance(item, str) for item in column[:1]):
            column.mask = np.ma.getmaskarray(column) | (np.ma.getdata(column) == "")  # VOTable's null for text
    table.meta |= {item.name: item.value for item in found[0].params if item.name == metadata.KEY}
    return from_astropy(table)


def read_hdf5(path: Path) -> pa.Table:
    """One table of records, as astropy writes, or one group of equally long columns, as RAIL does."""
    import h5py
    from astropy.table import Table

    with h5py.File(path) as file:
        paths: list[str] = []
        file.visit(paths.append)
        if any("pandas_type" in file[name].attrs for name in paths):
            raise ValueError("it is in the layout of pandas's to_hdf. Save the frame with to_parquet instead")
        datasets = [
            file[name]
            for name in paths
            if isinstance(file[name], h5py.Dataset) and file[name].shape and "__table_column_meta__" not in name
        ]
        places = {dataset.name if dataset.dtype.names else dataset.parent.name for dataset in datasets}
        if len(places) != 1:
            raise ValueError(
                f"it holds {len(places)} tables ({', '.join(sorted(places))}), and a catalog is one. "
                "Save the one you want by itself"
            )
        if datasets[0].dtype.names:
            return from_astropy(Table.read(file, path=datasets[0].name, format="hdf5"))
        return pa.table({dataset.name.rpartition("/")[2]: array(dataset[:]) for dataset in datasets})


def read_text(path: Path, kind: str, encoding: str) -> pa.Table:
    """ECSV, IPAC or CDS. A CDS table's description is at its top, or in a ReadMe beside it."""
    from astropy.io import ascii

    options = {"readme": str(path.with_name("ReadMe"))} if kind == "cds with readme" else {}
    table = ascii.read(str(path), format=kind.split()[0], guess=False, encoding=encoding, **options)
    return from_astropy(table)


def extended(table: Any, fields: list[pa.Field], values: list[pa.Array]) -> Any:
    """A copy of anything that `in_memory` takes, of the same type, with more columns. They replace their namesakes."""
    added = {field.name: column for field, column in zip(fields, values, strict=True)}
    if is_instance(table, "polars", "DataFrame"):
        return table.with_columns(sys.modules["polars"].from_arrow(pa.table(added)))
    as_numpy = {name: column.to_numpy(zero_copy_only=False) for name, column in added.items()}
    if is_instance(table, "pandas", "DataFrame"):
        return table.assign(**as_numpy)
    if isinstance(table, Mapping):
        return {**table, **as_numpy}
    if is_instance(table, "astropy.table", "Table"):
        from astropy.table import MaskedColumn

        result = table.copy(copy_data=False)
        for field, column in zip(fields, values, strict=True):
            mask, description = np.asarray(column.is_null()), metadata.notes(field).get("description")
            result[field.name] = MaskedColumn(as_numpy[field.name], mask=mask, description=description)
        return result
    if isinstance(table, np.ndarray):
        return _structured({name: table[name] for name in table.dtype.names or ()} | as_numpy, like=table)
    arrow = in_memory(table)
    arrow = arrow.select([place for place, name in enumerate(arrow.column_names) if name not in added])
    return pa.table([*arrow.columns, *values], schema=pa.schema([*arrow.schema, *fields], arrow.schema.metadata))


def _structured(columns: dict[str, np.ndarray], like: np.ndarray) -> np.ndarray:
    dtype = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
    records = (np.ma.zeros if np.ma.isMaskedArray(like) else np.zeros)(len(like), dtype)
    for name, column in columns.items():
        records[name] = column
    return records.view(np.recarray) if isinstance(like, np.recarray) else records
