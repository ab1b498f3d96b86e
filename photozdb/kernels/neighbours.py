"""Exact nearest neighbours, in a tree whose nodes have as many children as there are lanes.

One pass of lane arithmetic measures the distance to all the children's boxes, or to all a leaf's points.
"""

import numpy as np

from photozdb.kernels.compiled import inline, kernel
from photozdb.kernels.lanes import LANES, bits, load, lowest_bit, maximum, smallest, splat, store


def _arrange(points: np.ndarray) -> np.ndarray:
    """An order in which every aligned run of 2^j leaves is compact: a k-d tree, split at such runs."""
    order = np.arange(len(points))
    pending = [order]
    while pending:
        run = pending.pop()
        if len(run) > LANES:
            half = 2 ** (len(run) - 1).bit_length() // 2
            members = points[run]
            run[:] = run[np.argpartition(members[:, members.var(axis=0).argmax()], half)]
            pending += [run[:half], run[half:]]
    return order


def _in_lanes(rows: np.ndarray) -> np.ndarray:
    """(rows, features) -> (groups, features, LANES), the last group filled up with NaN."""
    padded = np.pad(rows, ((0, -len(rows) % LANES), (0, 0)), constant_values=np.nan)
    return padded.reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1)


class Neighbours:
    """An index of `points`, (rows, features) in float32."""

    def __init__(self, points: np.ndarray) -> None:
        self._order = _arrange(points)
        lows = highs = leaves = _in_lanes(points[self._order])
        levels: list[np.ndarray] = []
        while not levels or len(lows) > 1:
            lows, highs = _in_lanes(np.nanmin(lows, axis=2)), _in_lanes(np.nanmax(highs, axis=2))
            levels.insert(0, np.concatenate([lows, highs], axis=1))
        self._starts = np.cumsum([0, *map(len, levels)])
        self._boxes, self._leaves = (
            np.ascontiguousarray(np.where(np.isnan(table), np.inf, table).reshape(-1, LANES))
            for table in (np.concatenate(levels), leaves)
        )

    def query(self, features: np.ndarray, k: int) -> np.ndarray:
        """(rows, features) -> (rows, k): each row's nearest points, nearest first. k is cut to their number."""
        k = min(k, len(self._order))
        return _search(self._boxes, self._starts, self._leaves, self._order, features, k)


@inline
def _scan_leaf(leaves: np.ndarray, leaf: int, query: np.ndarray, scratch: np.ndarray, best: np.ndarray) -> None:
    """Merge a leaf's points into `best`: squared distances, rising, each above its point's position."""
    distance = splat(0.0)
    for feature in range(len(query)):
        gap = load(leaves, leaf * len(query) + feature, 0) - query[feature]
        distance += gap * gap
    closer = bits(distance < _worst(best))
    store(scratch, 0, 0, distance)
    while closer:
        lane = lowest_bit(closer)
        closer &= closer - 1
        entry = np.int64(np.float32(scratch[0, lane]).view(np.int32)) << 32 | leaf * LANES + lane
        # Insertion with no branch to mispredict.
        for place in range(len(best) - 1, 0, -1):
            best[np.uint64(place)] = min(best[np.uint64(place)], max(best[np.uint64(place - 1)], entry))
        best[0] = min(best[0], entry)


@inline
def _worst(best: np.ndarray) -> np.float32:
    return np.int32(best[len(best) - 1] >> 32).view(np.float32)


@inline
def _measure_boxes(boxes: np.ndarray, node: int, query: np.ndarray, pending: np.ndarray, level: int) -> None:
    distance = splat(0.0)
    for feature in range(len(query)):
        low = load(boxes, 2 * node * len(query) + feature, 0)
        high = load(boxes, (2 * node + 1) * len(query) + feature, 0)
        gap = maximum(maximum(low - query[feature], query[feature] - high), 0.0)
        distance += gap * gap
    store(pending, level, 0, distance)


@kernel
def _search(
    boxes: np.ndarray, starts: np.ndarray, leaves: np.ndarray, order: np.ndarray, features: np.ndarray, k: int
) -> np.ndarray:
    n_levels = len(starts) - 1
    indices = np.empty((len(features), k), np.int64)
    best = np.empty(k, np.int64)
    scratch = np.empty((1, LANES), np.float32)
    # For the node being searched at each level: which it is, and the distances to its unvisited children.
    nodes = np.zeros(n_levels, np.int64)
    pending = np.empty((n_levels, LANES), np.float32)
    for row in range(len(features)):
        query = features[row]
        best[:] = np.int64(np.float32(np.inf).view(np.int32)) << 32
        _measure_boxes(boxes, 0, query, pending, 0)
        level = 0
        while level >= 0:
            distances = load(pending, level, 0)
            nearest = smallest(distances)
            if not nearest < _worst(best):
                level -= 1
                continue
            lane = lowest_bit(bits(distances == nearest))
            pending[level, lane] = np.inf
            child = nodes[level] * LANES + lane
            if level == n_levels - 1:
                _scan_leaf(leaves, child, query, scratch, best)
            else:
                level += 1
                nodes[level] = child
                _measure_boxes(boxes, starts[level] + child, query, pending, level)
        for place in range(k):
            indices[row, place] = order[best[place] & 0xFFFFFFFF]
    return indices
