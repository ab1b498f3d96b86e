"""Knowing an object again, in any catalog and under any id: by its position, or else by its magnitudes.

Either is a point in three dimensions. A model keeps hashes of the cells that its training rows fall in,
and a row counts as seen if its own cell or one next to it is among them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from photozdb.kernels.compiled import Arrays, checked
from photozdb.threads import in_threads

_CHUNK = 2_000
_ARCSEC = np.radians(1 / 3600)
# Wide enough that a magnitude stored as float32 stays within a cell of itself.
_MAGNITUDE_CELL = 1e-4
_AXES = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
_NEIGHBOURS = np.array(list(product((-1, 0, 1), repeat=3))).astype(np.uint64) @ _AXES


def mix(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 finaliser. Stored in model files, so it can never change."""
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> 31


def uniform(keys: np.ndarray, seed: int | np.ndarray) -> np.ndarray:
    """A number between 0 and 1 that is fixed by each key and the seed."""
    salt = mix(np.atleast_1d(seed).astype(np.uint64) + _AXES[0])
    return ((mix(mix(keys) ^ salt) >> 11) + 0.5) / 2.0**53


def _cells(points: np.ndarray) -> np.ndarray:
    return _AXES @ np.floor(points).astype(np.int64).astype(np.uint64)


@dataclass(frozen=True)
class Objects:
    """The cells of some rows. `located` says which of them have a position, and `is_real` which are not simulated."""

    sky: np.ndarray
    located: np.ndarray
    photometric: np.ndarray
    is_real: np.ndarray

    @classmethod
    def of(cls, ra: np.ndarray, dec: np.ndarray, magnitudes: np.ndarray) -> "Objects":
        """From degrees, NaN where unknown, and the required bands, (bands, rows)."""
        # Catalogs mark an unknown position with sentinels such as -9999, or with zeros.
        located = (np.abs(ra) <= 360) & (np.abs(dec) <= 90) & ((ra != 0) | (dec != 0))
        ra, dec = (np.radians(np.where(located, angle, 0)) for angle in (ra, dec))
        direction = np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
        known = np.where((magnitudes > 0) & (magnitudes < 100), magnitudes, 0)
        weights = np.cos(np.outer([1.0, 2.3, 3.7], np.arange(1, len(known) + 1)))
        photometric = _cells(weights @ known / _MAGNITUDE_CELL)
        return cls(_cells(direction / _ARCSEC), located, photometric, np.ones_like(located))

    @classmethod
    def simulated(cls, count: int, seed: int = 0) -> "Objects":
        """Distinct objects that a model does not remember. Those of another seed are other objects."""
        cells, none = np.random.default_rng(seed).integers(2**64, size=count, dtype=np.uint64), np.zeros(count, bool)
        return cls(cells, none, cells, none)

    @classmethod
    def concatenate(cls, parts: Sequence["Objects"]) -> "Objects":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: np.ndarray | slice) -> "Objects":
        return Objects(self.sky[rows], self.located[rows], self.photometric[rows], self.is_real[rows])

    def split_keys(self, seed: int) -> np.ndarray:
        """A number between 0 and 1 for each object, by which rows are split. It does not depend on their order."""
        return uniform(np.where(self.located, self.sky, self.photometric), seed)

    def groups(self) -> np.ndarray:
        """A number for each row, shared by rows that lie in the same or adjacent cells of either kind."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        everything = np.arange(len(self.sky))
        links = np.hstack([*_links(self.sky, everything[self.located]), *_links(self.photometric, everything)])
        graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(len(everything), len(everything)))
        return np.asarray(connected_components(graph, directed=False)[1])

    def remember(self) -> Arrays:
        real = self[self.is_real]
        # The 0 keeps an array from being empty.
        return {
            "sky": np.unique(np.append(mix(real.sky[real.located]), np.uint64(0))),
            "photometric": np.unique(np.append(mix(real.photometric), np.uint64(0))),
            "all_located": np.array([real.located.all()]),
        }


def _links(cells: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """(2, pairs): each of `rows` beside one row of its own cell, and of each adjacent cell that has any."""
    rows = rows[cells[rows].argsort()]
    ordered = cells[rows]
    # Each step's opposite finds the same pairs.
    for step in _NEIGHBOURS[len(_NEIGHBOURS) // 2 :]:
        places = np.searchsorted(ordered, ordered + step).clip(max=len(rows) - 1)
        yield np.array([rows, rows[places]])[:, ordered[places] == ordered + step]


class TrainingIndex:
    """The objects that a model was trained on."""

    def __init__(self, arrays: Arrays) -> None:
        self._sky, self._photometric = (checked(arrays, name, np.uint64, None) for name in ("sky", "photometric"))
        self.all_located = bool(checked(arrays, "all_located", np.bool_, 1)[0])

    def has_seen(self, objects: Objects) -> np.ndarray:
        seen = objects.located & _is_near(objects.sky, self._sky)
        unsure = ~seen & ~(objects.located & self.all_located)
        seen[unsure] = _is_near(objects.photometric[unsure], self._photometric)
        return seen


def _is_near(cells: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    # Hashes are evenly spread, so a table of their leading bits rules out most cells without a search.
    bits = len(hashes).bit_length() + 5
    known, is_taken = np.sort(hashes), np.zeros(2**bits, bool)
    is_taken[known >> 64 - bits] = True

    def on_chunk(start: int) -> np.ndarray:
        around = mix(cells[start : start + _CHUNK, None] + _NEIGHBOURS)
        is_known = is_taken[(around >> 64 - bits).view(np.int64)]
        doubtful = around[is_known]
        is_known[is_known.nonzero()] = known.take(np.searchsorted(known, doubtful), mode="clip") == doubtful
        return is_known.any(axis=1)

    return np.concatenate(in_threads(on_chunk, range(0, max(len(cells), 1), _CHUNK)))
