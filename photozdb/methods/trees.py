"""Growing and tuning random forests with scikit-learn, as regressors or as classifiers."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any

import numpy as np

from photozdb.console import progress
from photozdb.kernels import forest
from photozdb.kernels.compiled import Arrays
from photozdb.methods import tuning
from photozdb.methods.rows import Rows
from photozdb.threads import cores

TREES_RANGE, DEPTH_RANGE = (1, 5000), (1, 64)
GRID_TREES, GRID_DEPTHS = (50, 100, 200, 300), (15, 20, 25)
_TREES_PER_CORE, _TREES_AT_ONCE = 15, 10
# A forest's number of trees, and their depth.
Size = tuple[int, int]


def _grow(rows: Rows, count: int, depth: int, seed: int, jobs: int) -> Iterator[Any]:
    """The trees of scikit-learn's forest with this seed: a classifier's if the targets are integers.

    They come a few at a time, since unpacked they take ten times the memory.
    """
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    kind = RandomForestClassifier if rows.targets.dtype.kind == "i" else RandomForestRegressor
    state, batch = np.random.RandomState(seed), _TREES_PER_CORE * jobs
    for first in range(0, count, batch):
        grown = kind(min(batch, count - first), max_depth=depth, random_state=state, n_jobs=jobs)
        yield from (tree.tree_ for tree in grown.fit(rows.features, rows.targets, rows.weights).estimators_)


def fit(rows: Rows, count: int, depth: int, seed: int) -> Arrays:
    return fit_nested(rows, [(count, depth)], seed)[count, depth]


def fit_nested(rows: Rows, sizes: Sequence[Size], seed: int) -> dict[Size, Arrays]:
    """A forest of each size, for the cost of one: the largest holds the others, as its first trees cut at a depth."""
    most, deepest = map(max, zip(*sizes, strict=True))
    packed: dict[Size, list[Arrays]] = {size: [] for size in sizes}
    with progress(f"Growing a forest on {len(rows):,} rows", most) as advance:
        for tree in _grow(rows, most, deepest, seed, cores()):
            for (count, depth), trees in packed.items():
                if len(trees) < count:
                    trees.append(forest.pack([tree], depth))
            advance(1)
    return {
        size: {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
        for size, trees in packed.items()
    }


def tune(rows: Rows, seed: int, default: Size) -> Size:
    """The size with the lowest mean absolute error, or for a classifier the highest accuracy.

    As in `fit_nested`, each fold grows only the largest forest. Its trees are scored as they come, and not kept.
    """
    is_classifier = rows.targets.dtype.kind == "i"
    grid = list(product(GRID_TREES, GRID_DEPTHS))

    def errors(fit: Rows, score: Rows) -> list[float]:
        classes = np.unique(fit.targets) if is_classifier else np.zeros(1)
        grown = _grow(fit, max(GRID_TREES), max(GRID_DEPTHS), seed, jobs=1)
        features, truth = score.features, score.targets
        sums = np.zeros((len(GRID_DEPTHS), len(score), len(classes)))
        means: list[float] = []
        step = math.gcd(_TREES_AT_ONCE, *GRID_TREES)
        for count in range(step, max(GRID_TREES) + 1, step):
            batch = list(islice(grown, step))
            for total, depth in zip(sums, GRID_DEPTHS, strict=True):
                total += step * forest.Forest(forest.pack(batch, depth), features.shape[1], len(classes)).mean(features)
            if count in GRID_TREES:
                wrong = classes[sums.argmax(axis=2)] != truth if is_classifier else abs(sums[..., 0] / count - truth)
                means.extend(score.mean(wrong.T))
        return means

    return tuning.best(grid, errors, rows, seed, default)
