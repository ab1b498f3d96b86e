"""Between Arrow columns, where NULL is a bit, and NumPy arrays, where it is NaN.

`pyarrow.array` is avoided: it imports pandas, which a one-line query has no time for.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa


def stack(columns: Sequence[pa.ChunkedArray]) -> np.ndarray:
    """Columns of float64 as one (columns, rows) table."""
    joined = pa.concat_arrays([chunk for column in columns for chunk in column.chunks] or [pa.nulls(0, pa.float64())])
    validity, content = joined.buffers()
    table = np.frombuffer(content, np.float64, len(joined))
    if joined.null_count:
        table[np.unpackbits(np.frombuffer(validity, np.uint8), count=len(joined), bitorder="little") == 0] = np.nan
    return table.reshape(len(columns), -1)


def _validity(present: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(present, bitorder="little"))


def column(values: np.ndarray) -> pa.Array:
    """Flags as INTEGER, and anything else as DOUBLE."""
    if values.dtype == np.int32:
        return pa.Array.from_buffers(pa.int32(), len(values), [None, pa.py_buffer(values)])
    buffers = [_validity(~np.isnan(values)), pa.py_buffer(values.astype(np.float64))]
    return pa.Array.from_buffers(pa.float64(), len(values), buffers)


def lists(table: np.ndarray) -> pa.Array:
    """Each row of a (rows, points) table as a list, or NULL if it starts with NaN."""
    kind = pa.from_numpy_dtype(table.dtype)
    items = pa.Array.from_buffers(kind, table.size, [None, pa.py_buffer(np.ascontiguousarray(table).ravel())])
    offsets = np.arange(len(table) + 1, dtype=np.int32) * np.int32(table.shape[1])
    buffers = [_validity(~np.isnan(table[:, 0])), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.list_(kind), len(table), buffers, children=[items])
