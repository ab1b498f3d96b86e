"""Knowing an object again, in any catalog and under any id: by its position, or else by its magnitudes.

Either is a point in three dimensions. A model keeps hashes of the cells that its training rows fall in,
and a row counts as seen if its own cell or one next to it is among them.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from photozdb.kernels import cells
from photozdb.kernels.cells import AXES, NEIGHBOURS, HashSet, mix
from photozdb.kernels.compiled import Arrays, checked

_ARCSEC = np.radians(1 / 3600)
# Wide enough that a magnitude stored as float32 stays within a cell of itself.
_MAGNITUDE_CELL = 1e-4


def uniform(keys: np.ndarray, seed: int | np.ndarray) -> np.ndarray:
    """A number between 0 and 1 that is fixed by each key and the seed."""
    salt = mix(np.atleast_1d(seed).astype(np.uint64) + AXES[0])
    return ((mix(mix(keys) ^ salt) >> 11) + 0.5) / 2.0**53


@dataclass(frozen=True)
class Objects:
    """The cells of some rows. `located` says which of them have a position, and `is_real` which are not simulated."""

    # The cell by which rows are split: that of the position, or for want of one a photometric cell.
    primary: np.ndarray
    located: np.ndarray
    photometric: np.ndarray
    is_real: np.ndarray

    @classmethod
    def of(cls, ra: np.ndarray, dec: np.ndarray, magnitudes: np.ndarray) -> "Objects":
        """From degrees, NaN where unknown, and the required bands, (bands, rows)."""
        # Fresh arrays, since numba would compile a kernel again for one that is read-only.
        ra, dec, magnitudes = (np.require(values, float, ["C", "W"]) for values in (ra, dec, magnitudes))
        # Catalogs mark an unknown position with sentinels such as -9999, or with zeros.
        located = (np.abs(ra) <= 360) & (np.abs(dec) <= 90) & ((ra != 0) | (dec != 0))
        weights = np.cos(np.outer([1.0, 2.3, 3.7], np.arange(1, len(magnitudes) + 1)))
        photometric = cells.projected(magnitudes, weights, _MAGNITUDE_CELL)
        primary = np.where(located, cells.on_sky(ra, dec, located, _ARCSEC), photometric)
        return cls(primary, located, photometric, np.ones_like(located))

    @classmethod
    def simulated(cls, count: int, seed: int = 0) -> "Objects":
        """Distinct objects that a model does not remember. Those of another seed are other objects."""
        keys, none = np.random.default_rng(seed).integers(2**64, size=count, dtype=np.uint64), np.zeros(count, bool)
        return cls(keys, none, keys, none)

    @classmethod
    def concatenate(cls, parts: Sequence["Objects"]) -> "Objects":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: np.ndarray | slice) -> "Objects":
        return Objects(self.primary[rows], self.located[rows], self.photometric[rows], self.is_real[rows])

    def linked(self, names: np.ndarray) -> "Objects":
        """With the rows that have no position but share a name, which is NaN if unknown, taken for one object."""
        rows = np.flatnonzero(~self.located & ~np.isnan(names))
        rows = rows[np.argsort(self.primary[rows])]
        _, first, name_of_row = np.unique(names[rows], return_index=True, return_inverse=True)
        primary = self.primary.copy()
        primary[rows] = primary[rows[first]][name_of_row]
        return replace(self, primary=primary)

    def split_keys(self, seed: int) -> np.ndarray:
        """A number between 0 and 1 for each object, by which rows are split. It does not depend on their order."""
        return uniform(self.primary, seed)

    def groups(self) -> np.ndarray:
        """A number for each row, shared by rows that lie in the same or adjacent cells of either kind."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        links = np.hstack([*_links(self.primary), *_links(self.photometric)])
        graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(len(self.primary),) * 2)
        return np.asarray(connected_components(graph, directed=False)[1])

    def remember(self) -> Arrays:
        real = self[self.is_real]
        # The 0 keeps an array from being empty.
        return {
            "sky": np.unique(np.append(mix(real.primary[real.located]), np.uint64(0))),
            "photometric": np.unique(np.append(mix(real.photometric), np.uint64(0))),
            "all_located": np.array([real.located.all()]),
        }


def _links(keys: np.ndarray) -> Iterator[np.ndarray]:
    """(2, pairs): each row beside one row of its own cell, and of each adjacent cell that has any."""
    rows = keys.argsort()
    ordered = keys[rows]
    # Each step's opposite finds the same pairs.
    for step in NEIGHBOURS[len(NEIGHBOURS) // 2 :]:
        places = np.searchsorted(ordered, ordered + step).clip(max=len(rows) - 1)
        yield np.array([rows, rows[places]])[:, ordered[places] == ordered + step]


class TrainingIndex:
    """The objects that a model was trained on."""

    def __init__(self, arrays: Arrays) -> None:
        self._hashes = [checked(arrays, name, np.uint64, None) for name in ("sky", "photometric")]
        self.all_located = bool(checked(arrays, "all_located", np.bool_, 1)[0])
        self.any_located = len(self._hashes[0]) > 1

    @functools.cached_property
    def _sets(self) -> list[HashSet]:
        return list(map(HashSet, self._hashes))

    def has_seen(self, objects: Objects) -> np.ndarray:
        sky, photometric = self._sets
        is_seen = sky.is_near(objects.primary, objects.located)
        return is_seen | photometric.is_near(objects.photometric, ~is_seen & ~(objects.located & self.all_located))
