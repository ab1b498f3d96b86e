"""Between Arrow columns, where NULL is a bit, and NumPy arrays, where it is NaN.

`pyarrow.array` is avoided: it imports pandas, which a one-line query has no time for.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from photozdb.kernels.compiled import kernel
from photozdb.kernels.lanes import lowest_bit


def stack(columns: Sequence[pa.ChunkedArray]) -> np.ndarray:
    """Columns of float64 as one (columns, rows) table."""
    return stack_arrays([chunk for column in columns for chunk in column.chunks], len(columns))


def stack_arrays(arrays: Sequence[pa.Array], n_columns: int) -> np.ndarray:
    """The same, from each column's chunks in turn."""
    joined = pa.concat_arrays(arrays or [pa.nulls(0, pa.float64())])
    validity, content = joined.buffers()
    table = np.frombuffer(content, np.float64, len(joined))
    if validity is not None:
        _mark_nulls(table, np.frombuffer(validity, np.uint8))
    return table.reshape(n_columns, -1)


@kernel(nogil=False)
def _mark_nulls(values: np.ndarray, validity: np.ndarray) -> None:
    for byte in range((len(values) + 7) // 8):
        nulls = 255 - np.int64(validity[byte])
        while nulls:
            place = 8 * byte + lowest_bit(nulls)
            if place < len(values):
                values[place] = np.nan
            nulls &= nulls - 1


@kernel(nogil=False)
def _export(values: np.ndarray, target: np.ndarray, validity: np.ndarray) -> int:
    """Copy the values, mark those that are not NaN as valid, and count the rest."""
    nulls = 0
    for place in range(len(values)):
        target[place] = values[place]
        nulls += values[place] != values[place]
    for byte in range(len(validity)):
        validity[byte] = 255
    for place in range(len(values) if nulls else 0):
        validity[place >> 3] ^= (values[place] != values[place]) << (place & 7)
    return nulls


def column(values: np.ndarray) -> pa.Array:
    """Flags as INTEGER, and anything else as DOUBLE."""
    kind, dtype = (pa.int32(), np.int32) if values.dtype == np.int32 else (pa.float64(), np.float64)
    # The buffer is Arrow's own. One that wrapped a NumPy array would make DuckDB take the GIL again to free it.
    size = len(values) * kind.byte_width
    buffer = pa.allocate_buffer(size + (len(values) + 7) // 8)
    nulls = _export(values, np.frombuffer(buffer, dtype, len(values)), np.frombuffer(buffer, np.uint8, offset=size))
    return pa.Array.from_buffers(kind, len(values), [buffer[size:] if nulls else None, buffer[:size]], nulls)


def lists(table: np.ndarray) -> pa.Array:
    """Each row of a (rows, points) table as a list, or NULL if it starts with NaN."""
    kind = pa.from_numpy_dtype(table.dtype)
    items = pa.Array.from_buffers(kind, table.size, [None, pa.py_buffer(np.ascontiguousarray(table).ravel())])
    offsets = np.arange(len(table) + 1, dtype=np.int32) * np.int32(table.shape[1])
    buffers = [column(np.ascontiguousarray(table[:, 0])).buffers()[0], pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.list_(kind), len(table), buffers, children=[items])
