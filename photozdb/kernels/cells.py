"""Cells of a grid in three dimensions, each as one 64-bit number, and the search for them among stored hashes."""

from itertools import product
from typing import Any

import numpy as np

from photozdb.kernels.compiled import inline, kernel

# A cell's number is the sum of its place along each axis times these. Model files depend on them.
AXES = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
# What to add to a cell's number for itself and for each of the 26 around it.
NEIGHBOURS = np.array(list(product((-1, 0, 1), repeat=3))).astype(np.uint64) @ AXES


def mix(values: Any) -> Any:
    """The SplitMix64 finaliser. Stored in model files, so it can never change."""
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


_mix = inline(mix)


@inline
def _cell(x: float, y: float, z: float) -> Any:
    places = np.uint64(np.int64(np.floor(x))), np.uint64(np.int64(np.floor(y))), np.uint64(np.int64(np.floor(z)))
    return places[0] * AXES[0] + places[1] * AXES[1] + places[2] * AXES[2]


@kernel
def on_sky(ra: np.ndarray, dec: np.ndarray, located: np.ndarray, width: float) -> np.ndarray:
    """The cell of each located row's unit vector, from degrees. `width` is in radians."""
    cells = np.zeros(len(ra), np.uint64)
    for row in range(len(ra)):
        if located[row]:
            east, north = np.radians(ra[row]), np.radians(dec[row])
            x, y, z = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
            cells[row] = _cell(x / width, y / width, z / width)
    return cells


@kernel
def projected(magnitudes: np.ndarray, weights: np.ndarray, width: float) -> np.ndarray:
    """The cell of each row's three weighted sums of its magnitudes, (bands, rows). A missing one counts as 0."""
    cells = np.empty(magnitudes.shape[1], np.uint64)
    for row in range(len(cells)):
        x = y = z = 0.0
        for band in range(len(magnitudes)):
            value = magnitudes[band, row] if 0 < magnitudes[band, row] < 100 else 0.0
            x, y, z = x + weights[0, band] * value, y + weights[1, band] * value, z + weights[2, band] * value
        cells[row] = _cell(x / width, y / width, z / width)
    return cells


def _pattern(hashes: Any) -> Any:
    """The two bits that stand for a hash in its word of a Bloom filter."""
    one, six_bits = np.uint64(1), np.uint64(63)
    return one << (hashes & six_bits) | one << (hashes >> np.uint64(6) & six_bits)


_bits = inline(_pattern)


class HashSet:
    """The hashes, by `mix`, of some cells. A Bloom filter rules out nearly every other cell without a search."""

    def __init__(self, hashes: np.ndarray) -> None:
        self._sorted, self._shift = np.sort(hashes), np.uint64(64 - len(hashes).bit_length())
        self._filter = np.zeros(2 ** len(hashes).bit_length(), np.uint64)
        np.bitwise_or.at(self._filter, hashes >> self._shift, _pattern(hashes))

    def is_near(self, cells: np.ndarray, is_asked: np.ndarray) -> np.ndarray:
        """For the rows asked about, whether the cell or one next to it is in the set. The rest get False."""
        return _is_near(cells, is_asked, self._sorted, self._filter, self._shift)


@kernel
def _is_near(cells: np.ndarray, is_asked: np.ndarray, hashes: np.ndarray, bloom: np.ndarray, shift: Any) -> np.ndarray:
    is_near = np.zeros(len(cells), np.bool_)
    for row in range(len(cells)):
        for step in range(len(NEIGHBOURS) if is_asked[row] else 0):
            wanted = _mix(cells[row] + NEIGHBOURS[step])
            if bloom[wanted >> shift] & _bits(wanted) == _bits(wanted):
                is_near[row] |= hashes[min(np.searchsorted(hashes, wanted), len(hashes) - 1)] == wanted
    return is_near
