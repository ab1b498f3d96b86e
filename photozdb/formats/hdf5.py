"""HDF5 tables: records as astropy writes them, a group of columns as RAIL does, and pandas's frames."""

import io
import json
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from photozdb.formats import flat, locations, metadata, tables

# HDF5 keeps a table's names and types within 64 kB.
_MOST_COLUMNS = 999
_PICKLED_NONE = b"N."


def read(path: Path, choice: str = "") -> pa.Table:
    import h5py
    from astropy.table import Table

    with _opened(path) as file:
        nodes = _nodes(file)
        frames = [node for node in nodes if "pandas_type" in node.attrs and "/meta/" not in node.name]
        datasets = [
            node
            for node in nodes
            if isinstance(node, h5py.Dataset) and node.shape and "__table_column_meta__" not in node.name
            if not any(node.name.startswith(f"{frame.name.rstrip('/')}/") for frame in frames)
        ]
        names = sorted({frame.name for frame in frames} | {(d if d.dtype.names else d.parent).name for d in datasets})
        chosen = file[names[locations.only_table(choice, [name.strip("/") for name in names])]]
        if "pandas_type" in chosen.attrs:
            return _frame(chosen)
        if isinstance(chosen, h5py.Dataset):
            return tables.from_astropy(Table.read(file, path=chosen.name, format="hdf5"))
        columns = [dataset for dataset in datasets if dataset.parent == chosen and not dataset.dtype.names]
        if len(lengths := {len(dataset) for dataset in columns}) > 1:
            raise ValueError(
                f"its columns have from {min(lengths):,} to {max(lengths):,} rows. Save one table by itself"
            )
        return pa.table({dataset.name.rpartition("/")[2]: tables.array(dataset[:]) for dataset in columns})


def unpacked_bytes(path: Path) -> int:
    with _opened(path) as file:
        return sum(getattr(node, "nbytes", 0) for node in _nodes(file))


def _opened(path: Path) -> Any:
    import h5py

    try:
        return h5py.File(path)
    except OSError as error:
        raise (error if error.errno else EOFError(str(error))) from None


def _nodes(file: Any) -> list[Any]:
    """Every group and dataset. HDF5 can take values from any other file that it names, so that is refused."""
    import h5py

    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    nodes = [file, *(file[name] for name, link in links.items() if isinstance(link, h5py.HardLink))]
    if any(isinstance(link, h5py.ExternalLink) for link in links.values()) or any(
        node.is_virtual or node.external for node in nodes if isinstance(node, h5py.Dataset)
    ):
        raise ValueError("it takes values from other files, which are never opened. Save the table in one file")
    return nodes


class _Inert:
    """Stands in for any object of a pickle, and only keeps its state."""

    def __init__(self, *arguments: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    """pandas pickles its text and names, and `read_hdf` would run whatever code a file's pickles call for."""

    def find_class(self, module: str, name: str) -> type[_Inert]:
        return type(name, (_Inert,), {})


def _unpickled(content: Any) -> Any:
    return _InertUnpickler(io.BytesIO(bytes(content))).load()


def _stored(dataset: Any) -> np.ndarray:
    """As it lies in the file: h5py cannot convert the bit fields in which PyTables keeps booleans."""
    import h5py

    if dataset.dtype.hasobject:
        raise ValueError(f"{dataset.name} holds Python objects. Save the frame with to_parquet")
    values = np.empty(dataset.shape, f"V{dataset.id.get_type().get_size()}")
    dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, values, dataset.id.get_type())
    return values.view(dataset.dtype)


def _frame(group: Any) -> pa.Table:
    kind = group.attrs["pandas_type"].decode()
    if kind == "frame" and "axis0" in group and "axis1" in group:
        order, columns = _labels(group["axis0"]), dict(_fixed_columns(group))
    elif kind == "frame_table":
        [(_, order)], columns = _unpickled(group.attrs["non_index_axes"]), dict(_table_columns(group))
    else:
        raise ValueError("it is a pandas series, or a frame with a MultiIndex. Save a plain frame, or use to_parquet")
    index = [name for name in columns if name not in order]
    return pa.table({str(name): columns[name] for name in [*index, *order]})


def _labels(dataset: Any) -> list[Any]:
    return tables.array(_stored(dataset)).to_pylist()


def _fixed_columns(group: Any) -> Iterator[tuple[Any, pa.Array]]:
    """`to_hdf`'s default: a block for the columns of each type."""
    import h5py

    if (index := group["axis1"].attrs["name"]) != _PICKLED_NONE:
        yield index.decode(), tables.array(_stored(group["axis1"]))
    for number in range(group.attrs["nblocks"]):
        names, block = _labels(group[f"block{number}_items"]), group[f"block{number}_values"]
        if block.dtype.hasobject:
            # The state of a pickled array of objects ends with a list of them, row by row.
            _, _, _, _, items = _unpickled(block[0]).state
            if any(isinstance(item, _Inert) and type(item).__name__ != "NA" for item in items):
                raise ValueError(f"the columns {names} hold Python objects. Save the frame with to_parquet")
            items = [None if isinstance(item, _Inert) else item for item in items]
            yield from ((name, tables.column(items[place :: len(names)])) for place, name in enumerate(names))
            continue
        is_boolean = block.id.get_type().get_class() == h5py.h5t.BITFIELD
        values = _typed(_stored(block), "bool" if is_boolean else block.attrs.get("value_type", b"").decode())
        yield from zip(names, map(tables.array, values.reshape(-1, len(names)).T), strict=True)


def _table_columns(group: Any) -> Iterator[tuple[Any, pa.Array]]:
    """`to_hdf(format="table")`: records, with a field for each block."""
    records, attributes = _stored(group["table"]), group["table"].attrs
    if index := _unpickled(group.attrs["info"]).get("index", {}).get("index_name"):
        yield index, tables.array(records["index"])
    for block in _unpickled(group.attrs["values_cols"]):
        names = _unpickled(attributes[f"{block}_kind"])
        values = _typed(records[block], attributes[f"{block}_dtype"].decode()).reshape(-1, len(names))
        missing = attributes.get(f"{block}_nan_rep", group.attrs["nan_rep"])
        missing = b"nan" if missing == _PICKLED_NONE else missing
        for name, cells in zip(names, values.T, strict=True):
            if attributes.get(f"{block}_meta") == b"category":
                categories = tables.array(_stored(group[f"meta/{block}/meta/table"])["values"])
                yield name, categories.take(pa.array(cells, mask=cells < 0))
            else:
                yield name, tables.array(cells, cells == missing if cells.dtype.kind == "S" else None)


def _typed(values: np.ndarray, dtype: str) -> np.ndarray:
    if dtype.startswith(("datetime64[", "timedelta64[")):
        return values.view(dtype.partition(",")[0].rstrip("]") + "]")
    return values.astype(bool) if dtype == "bool" else values


def write(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    """astropy's layout: it writes one row with the units and masks, and the real rows then replace it."""
    import h5py
    from astropy.table import MaskedColumn, Table

    with (
        flat.spooled(reader, most_columns=_MOST_COLUMNS) as (schema, shapes, n_rows, batches),
        h5py.File(sink, "w") as file,
    ):
        template = Table(meta={metadata.KEY: json.dumps(metadata.read(schema))})
        for shape, field in zip(shapes, schema, strict=True):
            notes = metadata.notes(field)
            template[shape.name] = MaskedColumn(
                np.zeros((1, shape.length) if shape.length else 1, shape.dtype),
                mask=shape.nullable,
                unit=notes.pop("unit", None),
                description=notes.pop("description", None),
                meta=notes,
            )
        template.write(file, path="data", format="hdf5", serialize_meta=True, maxshape=(None,), chunks=(4096,))
        dataset, written = file["data"], 0
        dataset.attrs.update(template.meta)
        dataset.resize((n_rows,))
        for batch in batches:
            records = np.zeros(len(batch), dataset.dtype)
            for shape, column in zip(shapes, batch.columns, strict=True):
                records[shape.name], absent = shape.values(column)
                if shape.nullable:
                    records[f"{shape.name}.mask"] = absent
            dataset[written : written + len(batch)] = records
            written += len(batch)
