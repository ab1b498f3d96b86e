"""Random forests, packed for speed. Results equal scikit-learn's.

A node is one uint64: its threshold in the high 32 bits, its left child in the next 22, and in the low 10 its
feature's place in a block of rows. Nodes are in breadth-first order with siblings adjacent, so a step down is
`child + (value > node)`, with no branch. A leaf is its own child, tests a blank feature that is never greater,
and keeps its row of `values` where the threshold would be.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from photozdb.errors import PhotozError
from photozdb.kernels.compiled import Arrays, checked, inline, kernel, require
from photozdb.kernels.lanes import prefetch

_MAX_NODES, _MAX_FEATURES = 2**22, 63
# Rows stepped together through one tree: enough to hide the latency of each step's two loads.
_BLOCK = 16
_32 = np.uint64(32)


def _ordered(values: np.ndarray) -> np.ndarray:
    """float32 as the high half of a uint64 that sorts the same way."""
    pattern = (values + np.float32(0)).view(np.uint32)  # adding 0 turns -0 into +0
    return np.where(pattern >> 31, ~pattern, pattern | np.uint32(2**31)).astype(np.uint64) << _32


def _pack_tree(tree: Any, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of a scikit-learn tree cut at `depth`, and which of its nodes are the leaves."""
    if tree.n_features > _MAX_FEATURES:
        raise PhotozError(f"a forest takes at most {_MAX_FEATURES} bands and features. Name fewer.")
    levels = [np.array([0])]
    for _ in range(min(depth, tree.max_depth)):
        parents = levels[-1][tree.children_left[levels[-1]] >= 0]
        levels.append(np.column_stack([tree.children_left[parents], tree.children_right[parents]]).ravel())
    order = np.concatenate(levels)
    if len(order) > _MAX_NODES:
        raise PhotozError(f"a tree has over {_MAX_NODES:,} nodes. Lower its depth with --param, or use fewer rows.")
    splits = tree.children_left[order] >= 0
    splits[len(order) - len(levels[-1]) :] = False

    # Rounded down, so that a float32 comparison agrees with scikit-learn's float64 one.
    exact = tree.threshold[order]
    threshold = exact.astype(np.float32)
    threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)

    high = np.where(splits, _ordered(threshold), (np.cumsum(~splits) - 1).astype(np.uint64) << _32)
    child = np.where(splits, 2 * np.cumsum(splits) - 1, np.arange(len(order)))
    feature = np.where(splits, tree.feature[order], tree.n_features)
    return high | (child << 10 | feature * _BLOCK).astype(np.uint64), order[~splits]


def pack(trees: Iterable[Any], depth: int) -> Arrays:
    """Pack scikit-learn trees (their `tree_`), each cut at `depth`. They are read one at a time."""
    nodes, values, depths = [], [], []
    for tree in trees:
        packed, leaves = _pack_tree(tree, depth)
        nodes.append(packed)
        values.append(tree.value[leaves].reshape(len(leaves), -1).astype(np.float32))
        depths.append(min(depth, tree.max_depth))
    sizes = np.array([[len(n), len(v), d] for n, v, d in zip(nodes, values, depths, strict=True)], np.int64)
    return {"nodes": np.concatenate(nodes), "values": np.concatenate(values), "sizes": sizes}


class Forest:
    """A packed forest with `outputs` values a leaf: one for a regressor, one a class for a classifier."""

    def __init__(self, arrays: Arrays, n_features: int, outputs: int = 1) -> None:
        nodes = checked(arrays, "nodes", np.uint64, None)
        values = checked(arrays, "values", np.float32, None, outputs)
        sizes = checked(arrays, "sizes", np.int64, None, 3)
        require(((sizes >= [1, 1, 0]) & (sizes <= _MAX_NODES)).all(), "a tree has an impossible size")
        require(sizes[:, :2].sum(0).tolist() == [len(nodes), len(values)], "the trees do not add up")
        starts = np.cumsum(sizes[:, :2], axis=0) - sizes[:, :2]
        require(_is_sound(nodes, starts, sizes, n_features), "a tree points outside itself")
        self._trees = (nodes, values, starts, sizes)

    def mean(self, features: np.ndarray) -> np.ndarray:
        """(rows, features) -> (rows, outputs): the mean over the trees."""
        return _sum_trees(*self._trees, features, False) / len(self._trees[3])

    def vote(self, features: np.ndarray) -> np.ndarray:
        """(rows, features) -> (rows,): the class with the highest mean probability."""
        return _sum_trees(*self._trees, features, True).argmax(axis=1)


@inline
def _child(node: np.uint64) -> np.uint32:
    return np.uint32(np.uint32(node) >> np.uint32(10))


@inline
def _place(node: np.uint64) -> np.uint64:
    return node & np.uint64(1023)


@kernel
def _is_sound(nodes: np.ndarray, starts: np.ndarray, sizes: np.ndarray, n_features: int) -> bool:
    """Whether every walk stays in its tree and is at a leaf, with a value, after the stated depth."""
    for tree in range(len(sizes)):
        n_nodes, n_leaves, depth = sizes[tree]
        level = np.zeros(n_nodes, np.int64)
        for index in range(n_nodes):
            node = nodes[starts[tree, 0] + index]
            (feature, misplaced), child = divmod(np.int64(_place(node)), _BLOCK), np.int64(_child(node))
            if misplaced:
                return False
            if feature == n_features:
                if child != index or np.int64(node >> _32) >= n_leaves:
                    return False
            elif feature > n_features or not index < child < n_nodes - 1 or level[index] >= depth:
                return False
            else:
                for below in (child, child + 1):
                    level[below] = max(level[below], level[index] + 1)
    return True


@inline
def _walk(nodes: np.ndarray, depth: int, keys: np.ndarray, reached: np.ndarray) -> None:
    """Take a block of rows, (features + 1, _BLOCK), to their leaves."""
    reached[:] = nodes[0]
    for _ in range(depth):
        for row in range(_BLOCK):
            node = reached[row]
            is_right = keys[_place(node) + np.uint64(row)] > node
            reached[row] = nodes[np.uint32(_child(node) + np.uint32(is_right))]


@inline
def _fill_keys(features: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> None:
    for position, row in enumerate(rows):
        for feature in range(features.shape[1]):
            pattern = np.float32(features[row, feature] + np.float32(0)).view(np.uint32)
            ordered = np.uint32(~pattern) if pattern >> 31 else np.uint32(pattern | 2**31)
            keys[position // _BLOCK, feature * _BLOCK + position % _BLOCK] = np.uint64(ordered) << _32


@inline
def _is_open(votes: np.ndarray, trees_left: int) -> bool:
    first = second = 0.0
    for vote in votes:
        first, second = max(first, vote), max(second, min(first, vote))
    return first - second <= trees_left


@kernel
def _sum_trees(
    nodes: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    features: np.ndarray,
    stop_when_decided: bool,
) -> np.ndarray:
    n_rows, n_trees, outputs = len(features), len(sizes), values.shape[1]
    sums = np.zeros((n_rows, outputs))
    rows = np.arange(n_rows)
    keys = np.zeros((n_rows // _BLOCK + 1, (features.shape[1] + 1) * _BLOCK), np.uint64)
    reached = np.empty(_BLOCK, np.uint64)
    _fill_keys(features, rows, keys)
    for tree in range(n_trees):
        if stop_when_decided and 2 * tree > n_trees and tree % 8 == 0:
            n_open = 0
            for row in rows:
                rows[n_open] = row
                n_open += _is_open(sums[row], n_trees - tree)
            rows = rows[:n_open]
            _fill_keys(features, rows, keys)
        tree_nodes, tree_values = nodes[starts[tree, 0] :], values[starts[tree, 1] :]
        (n_nodes, n_leaves, depth), n_blocks = sizes[tree], -(-len(rows) // _BLOCK)
        # While this tree is walked, the next is fetched, a little with each block. It is about as large.
        node_share, leaf_share = min(n_nodes // max(n_blocks, 1), 256), min(n_leaves // max(n_blocks, 1), 128)
        for block in range(n_blocks):
            prefetch(tree_nodes, n_nodes + block * node_share, node_share)
            prefetch(tree_values, (n_leaves + block * leaf_share) * outputs, leaf_share * outputs)
            _walk(tree_nodes, depth, keys[block], reached)
            for output in range(outputs):
                for position in range(min(_BLOCK, len(rows) - block * _BLOCK)):
                    place = np.uint64(rows[np.uint64(block * _BLOCK + position)])
                    sums[place, output] += tree_values[reached[position] >> _32, output]
    return sums
