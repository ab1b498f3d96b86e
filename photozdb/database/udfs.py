"""The Python side of the SQL functions. DuckDB calls these from its own threads, a chunk of rows at a time.

Each takes a key, 'session.state|column names|model', then its own arguments, then the magnitudes.
"""

import functools
import re
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from photozdb import columns
from photozdb.catalog.surveys import KNOWN_BANDS, NAMES
from photozdb.database.functions import FULL_FIELDS, OPEN_RANGE
from photozdb.database.session import numbered
from photozdb.errors import PhotozError
from photozdb.model.estimates import Estimates, grid
from photozdb.model.watch import Watch

Column: TypeAlias = pa.ChunkedArray
# A band's column, then two numbers, the first too small for a magnitude. In a call of numbers alone they may be a
# row's values, which never raise an error.
_ENDS_IN_PLACE = re.compile(rf",({'|'.join(KNOWN_BANDS)}),\d(\.\d*)?,[\d.]+,$", re.IGNORECASE)


def by_key(function: Callable[..., pa.Array], keys: Column, *arguments: Column) -> pa.Array:
    """Call `function(key, *arguments)`: once, unless the model differs from row to row."""
    first = keys[0].as_py()
    if keys.chunk(0).buffers()[2].to_pybytes() == first.encode() * len(keys):
        return function(first, *arguments)
    encoded = keys.combine_chunks().dictionary_encode()
    codes = encoded.indices.to_numpy()
    parts = [
        function(key, *(argument.filter(codes == code) for argument in arguments))
        for code, key in enumerate(encoded.dictionary.to_pylist())
    ]
    return pa.concat_arrays(parts).take(codes.argsort(kind="stable").argsort())


def _estimates(key: str, magnitudes: tuple[Column, ...]) -> Estimates:
    number, names, reference = key.split("|", 2)
    session = numbered(number)
    entry = session.entry(reference)
    model = session.model(entry)
    passed = model.band_indices(len(magnitudes), entry.name)
    if mistake := _misplaced(names, model.photometry.bands, tuple(passed.tolist()), session.bands):
        raise PhotozError(
            f"model {entry.name!r} takes {model.signature}, but got {mistake}. "
            "Pass its bands in that order, or name another model with model := 'name'."
        )
    estimates = Estimates(model, columns.stack(magnitudes), entry.name)
    session.watch = session.watch or Watch()
    session.watch(estimates)
    return estimates


@functools.lru_cache
def _misplaced(names: str, bands: tuple[str, ...], passed: tuple[int, ...], in_use: frozenset[str]) -> str | None:
    known = {*KNOWN_BANDS, *NAMES["other_bands"], *in_use}
    for name, index in zip(names.lower().split(","), passed, strict=False):
        if name in known and name != bands[index].lower():
            return f"column {name} in the place of {bands[index]}"
    return None


def photoz(key: str, *magnitudes: Column) -> pa.Array:
    return columns.column(_estimates(key, magnitudes).z_phot())


def photoz_full(key: str, *magnitudes: Column) -> pa.Array:
    fields = _estimates(key, magnitudes).full()
    absent = pa.nulls(len(fields["z"]), pa.float64())
    children = [columns.column(fields[name]) if name in fields else absent for name in FULL_FIELDS]
    kind = pa.struct([(name, child.type) for name, child in zip(FULL_FIELDS, children, strict=True)])
    return pa.Array.from_buffers(kind, len(absent), [None], children=children)


def photoz_prob(key: str, z_min: Column, z_max: Column, *magnitudes: Column) -> pa.Array:
    ends = columns.stack([z_min, z_max])
    if _ENDS_IN_PLACE.search(key.split("|")[1]) and ends[:, 0].tolist() == list(OPEN_RANGE.values()):
        raise PhotozError("photoz_prob takes its range by name, after the magnitudes: z_min := 3, z_max := 4.")
    return columns.column(_estimates(key, magnitudes).probability(ends))


def photoz_pdf(key: str, *magnitudes: Column) -> pa.Array:
    return columns.lists(_estimates(key, magnitudes).pdf())


def photoz_draw(key: str, seed: Column, *magnitudes: Column) -> pa.Array:
    if seed.null_count:
        raise PhotozError("photoz_draw got a NULL seed. Give it a whole number.")
    return columns.column(_estimates(key, magnitudes).draw(seed.to_numpy()))


def photoz_grid(key: str, rows: Column) -> pa.Array:
    number, _, reference = key.split("|", 2)
    session = numbered(number)
    entry = session.entry(reference)
    return columns.lists(np.tile(grid(session.model(entry), entry.name), (len(rows), 1)))
