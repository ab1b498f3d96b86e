"""The Python side of the estimating functions. DuckDB calls it from its own threads, a chunk of rows at a time."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from photozdb import columns
from photozdb.database import calls
from photozdb.database.calls import KEYS_PER_CALL
from photozdb.errors import PhotozError
from photozdb.kernels.compiled import kernel
from photozdb.model.estimates import Estimates
from photozdb.model.outputs import OUTPUTS
from photozdb.photometry.kinds import UNKNOWN

_FULL = pa.struct([(output.field, pa.int32() if output.type == "INTEGER" else pa.float64()) for output in OUTPUTS])
_FILTERED_ON, _REMEMBERED_CHUNKS = ("photoz", "photoz_full", "photoz_prob"), 256


class _Chunk(NamedTuple):
    codes: np.ndarray
    table: np.ndarray
    answers: pa.Array


def _full(estimates: Estimates) -> pa.Array:
    fields = estimates.full()
    absent = pa.nulls(len(fields["z"]), pa.float64())
    children = [columns.column(fields[output.field]) if output.field in fields else absent for output in OUTPUTS]
    return pa.Array.from_buffers(_FULL, len(absent), [None], children=children)


def _draw(estimates: Estimates, seeds: pa.ChunkedArray) -> pa.Array:
    if seeds.null_count:
        raise PhotozError("photoz_draw got a NULL seed. Give it a whole number.")
    return columns.column(estimates.draw(seeds.to_numpy()))


_FUNCTIONS: dict[str, Callable[..., pa.Array]] = {
    "photoz": lambda estimates: columns.column(estimates.z_phot()),
    "photoz_full": _full,
    "photoz_prob": lambda estimates, *ends: columns.column(estimates.probability(columns.stack(ends))),
    "photoz_pdf": lambda estimates: columns.lists(estimates.pdf()),
    "photoz_draw": _draw,
}


def answer(function: str, keys: pa.ChunkedArray, inputs: pa.ChunkedArray, *named: pa.ChunkedArray) -> pa.Array:
    """Each key is a call's number plus a kind. `inputs` is a STRUCT, and `named` are the function's own arguments."""
    codes = np.frombuffer(keys.chunk(0).buffers()[1], np.int64, len(keys))
    lowest, highest = _extremes(codes)
    if lowest // KEYS_PER_CALL != highest // KEYS_PER_CALL:
        return _by_model(function, codes // KEYS_PER_CALL, keys, inputs, *named)
    call, kind = calls.numbered(lowest)
    session, struct = call.session, inputs.chunk(0)
    given = [pa.nulls(len(struct), pa.float64()) if place is None else struct.field(place) for place in call.places]
    compared = [*given, *(end.chunk(0) for end in named)] if function == "photoz_prob" else given
    table = columns.stack_arrays(compared, len(compared))

    # DuckDB calls a function again for the rows that pass a WHERE on its result: on the same thread, and before it
    # goes on to the next chunk. A row's answer depends on its values alone, so the last chunk's answers serve.
    slot = threading.get_ident(), function, call.number
    if last := session.last_chunks.get(slot):
        rows = _places_among(last.codes, last.table.view(np.int64), codes, table.view(np.int64))
        if len(rows):
            return last.answers.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)]))

    kinds = None if (highest, kind) == (lowest, UNKNOWN) else (codes - (call.number - UNKNOWN)).astype(np.int8)
    bound = call.binding.inputs(table[: len(given)], kinds)
    estimates = Estimates(session.model(call.entry), bound, call.entry.name, with_density=function != "photoz")
    session.flag_counter(estimates)
    answers = _FUNCTIONS[function](estimates, *named)
    if function in _FILTERED_ON:
        if len(session.last_chunks) > _REMEMBERED_CHUNKS:
            session.last_chunks.clear()
        session.last_chunks[slot] = _Chunk(codes, table, answers)
    return answers


def _by_model(function: str, numbers: np.ndarray, *arguments: pa.ChunkedArray) -> pa.Array:
    """For a call whose model differs from row to row."""
    parts = [answer(function, *(column.filter(numbers == each) for column in arguments)) for each in np.unique(numbers)]
    return pa.concat_arrays(parts).take(numbers.argsort(kind="stable").argsort())


@kernel(nogil=False)
def _extremes(codes: np.ndarray) -> tuple[int, int]:
    # NumPy's own min() and max() take numba a second to compile.
    lowest = highest = codes[0]
    for code in codes:
        lowest = code if code < lowest else lowest
        highest = code if code > highest else highest
    return lowest, highest


@kernel(nogil=False)
def _places_among(old_codes: np.ndarray, old: np.ndarray, codes: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Where each new row stands among the old ones, if all are there and in the same order. Else nothing."""
    places, matched = np.empty(len(codes), np.int64), 0
    for place in range(len(old_codes)):
        column = 0
        while column < len(old) and old[column, place] == new[column, matched]:
            column += 1
        if column == len(old) and old_codes[place] == codes[matched]:
            places[matched] = place
            matched += 1
            if matched == len(codes):
                return places
    return places[:0]
