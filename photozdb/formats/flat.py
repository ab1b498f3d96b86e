"""Arrow tables brought down to what astronomy's formats hold: numbers, booleans, text and lists of numbers."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from photozdb.formats import metadata
from photozdb.threads import cores, in_order

_TEXT_ROWS, _MOST_THREADS = 16_384, 8
_WIDENED = {
    pa.int8(): pa.int16(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.float16(): pa.float32(),
}


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return _WIDENED.get(kind, kind)
    if pa.types.is_decimal(kind):
        return pa.float64() if kind.scale else pa.int64()
    if is_list(kind):
        item = _plain_type(kind.value_type)
        if pa.types.is_signed_integer(item) or pa.types.is_floating(item):
            return pa.list_(item)
    return pa.string()


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind == pa.string() and (pa.types.is_nested(column.type) or pa.types.is_binary(column.type)):
        items = column.to_pylist()
        return pa.array([None if item is None else json.dumps(item, default=str) for item in items], kind)
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring(column.cast(kind), " ", "T", max_replacements=1)
    return column.cast(kind)


def _unnested(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def plain(reader: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """A struct becomes a column for each field, `name.field`, and anything else that does not fit becomes text."""
    fields, taken = [], set[str]()
    for field in _unnested(pa.Table.from_batches([], reader.schema)).schema:
        name = metadata.free_name(field.name, {*map(str.lower, taken)}) if field.name in taken else field.name
        taken.add(name)
        if pa.types.is_timestamp(field.type) or pa.types.is_date(field.type):
            field = metadata.noted(field, datatype="char", xtype="timestamp")
        fields.append(field.with_name(name).with_type(_plain_type(field.type)).with_nullable(True))
    schema = pa.schema(fields, reader.schema.metadata)

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in filter(len, reader):
            columns = _unnested(pa.Table.from_batches([batch])).columns
            cast = [_cast(column.chunk(0), kind) for column, kind in zip(columns, schema.types, strict=True)]
            yield pa.RecordBatch.from_arrays(cast, schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def joined(lists: pa.Array, separator: str, null: str) -> pa.Array:
    """Each list of numbers as text. NaN is written as `null` is."""
    items = lists.values
    text = pc.if_else(items.is_null(nan_is_null=True), null, items.cast(pa.string()))
    return pc.if_else(lists.is_valid(), pc.binary_join(pa.ListArray.from_arrays(lists.offsets, text), separator), None)


def write_text(reader: pa.RecordBatchReader, sink: IO[bytes], formatted: Callable[[pa.RecordBatch], pa.Buffer]) -> None:
    """Format the batches on several threads, and write them in order. That is most of the work of writing text."""
    pieces = (batch.slice(first, _TEXT_ROWS) for batch in reader for first in range(0, len(batch), _TEXT_ROWS))
    with closing(in_order(formatted, pieces, min(cores(), _MOST_THREADS), ahead=8)) as texts:
        for text in texts:
            sink.write(text)


@dataclass
class Shape:
    """How a column is kept in records of fixed width. `length` is 0 unless it holds lists."""

    name: str
    dtype: np.dtype[Any]
    length: int = 0
    nullable: bool = False
    # The ends of an integer type's range that no value has taken, and so could stand for NULL.
    free: tuple[int, ...] = ()

    @classmethod
    def of(cls, field: pa.Field) -> "Shape":
        item = field.type.value_type if is_list(field.type) else field.type
        dtype = np.dtype("S1" if item == pa.string() else item.to_pandas_dtype())
        if dtype.kind not in "iu":
            return cls(field.name, dtype, int(is_list(field.type)))
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        ends = [end for step in range(8) for end in (low + step, high - step)[dtype.kind == "u" :]]
        return cls(field.name, dtype, int(is_list(field.type)), free=tuple(ends))

    def widen(self, column: pa.Array) -> None:
        self.nullable |= column.null_count > 0
        if self.length:
            shortest, longest = pc.min_max(pc.list_value_length(column).fill_null(0)).as_py().values()
            self.nullable |= shortest != longest or self.length not in (1, longest)
            self.length, column = max(self.length, longest), column.flatten()
            self.nullable |= column.null_count > 0
        if self.dtype.kind == "S":
            self.dtype = np.dtype(f"S{max(self.dtype.itemsize, pc.max(pc.binary_length(column)).as_py() or 0)}")
        elif self.free:
            taken = column.filter(pc.is_in(column, pa.array(self.free, column.type))).unique().to_pylist()
            self.free = tuple(end for end in self.free if end not in taken)

    @property
    def filler(self) -> Any:
        """What stands for NULL."""
        if self.dtype.kind in "iu":
            if self.nullable and not self.free:
                raise ValueError(f"column {self.name!r} leaves no value to stand for NULL. Cast it to a wider type.")
            return self.free[0] if self.free else 0
        return {"f": np.nan, "b": False, "S": ""}[self.dtype.kind]

    def values(self, column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """The column with its NULLs filled, and where they were."""
        if self.length:
            filled = np.arange(self.length) < pc.list_value_length(column).fill_null(0).to_numpy()[:, None]
            table, absent = np.full(filled.shape, self.filler, self.dtype), ~filled
            table[filled], absent[filled] = replace(self, length=0).values(column.flatten())
            return table, absent
        absent = column.is_null().to_numpy(zero_copy_only=False)
        column = column.fill_null(pa.scalar(self.filler, column.type))
        if self.dtype.kind == "S":
            column = column.cast(pa.binary())
        return column.to_numpy(zero_copy_only=False).astype(self.dtype, copy=False), absent


@contextmanager
def spooled(
    reader: pa.RecordBatchReader, *, most_columns: int
) -> Iterator[tuple[pa.Schema, list[Shape], int, pa.RecordBatchReader]]:
    """For formats that state their widths and row count first: measure the rows on their way to a temporary file."""
    reader = plain(reader)
    if len(reader.schema) > most_columns:
        raise ValueError(
            f"it would have {len(reader.schema):,} columns, and this format holds {most_columns:,}. "
            "Select fewer, or write Parquet."
        )
    shapes, n_rows = [Shape.of(field) for field in reader.schema], 0
    with tempfile.TemporaryFile() as spool:
        with pa.ipc.new_stream(spool, reader.schema) as writer:
            for batch in reader:
                n_rows += len(batch)
                for shape, column in zip(shapes, batch.columns, strict=True):
                    shape.widen(column)
                writer.write_batch(batch)
        spool.seek(0)
        yield reader.schema, shapes, n_rows, pa.ipc.open_stream(spool)
