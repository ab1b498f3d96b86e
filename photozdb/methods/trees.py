"""Growing and tuning random forests with scikit-learn, as regressors or as classifiers."""

from collections.abc import Iterator
from itertools import islice, product
from typing import Any

import numpy as np

from photozdb.console import progress
from photozdb.kernels import forest
from photozdb.kernels.compiled import Arrays
from photozdb.methods import tuning
from photozdb.threads import cores

TREES_RANGE, DEPTH_RANGE = (1, 5000), (1, 64)
GRID_TREES, GRID_DEPTHS = (50, 100, 200, 300), (15, 20, 25)
_TREES_PER_CORE = 15


def _grow(features: np.ndarray, targets: np.ndarray, count: int, depth: int, seed: int, jobs: int) -> Iterator[Any]:
    """The trees of scikit-learn's forest with this seed: a classifier's if the targets are integers.

    They come a few at a time, since unpacked they take ten times the memory.
    """
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    kind = RandomForestClassifier if targets.dtype.kind == "i" else RandomForestRegressor
    state, batch = np.random.RandomState(seed), _TREES_PER_CORE * jobs
    for first in range(0, count, batch):
        grown = kind(min(batch, count - first), max_depth=depth, random_state=state, n_jobs=jobs)
        yield from (tree.tree_ for tree in grown.fit(features, targets).estimators_)


def fit(features: np.ndarray, targets: np.ndarray, count: int, depth: int, seed: int) -> Arrays:
    with progress(f"Growing a forest on {len(targets):,} rows", count) as advance:

        def counted() -> Iterator[Any]:
            for tree in _grow(features, targets, count, depth, seed, cores()):
                advance(1)
                yield tree

        return forest.pack(counted(), depth)


def tune(features: np.ndarray, targets: np.ndarray, seed: int, default: tuple[int, int]) -> tuple[int, int]:
    """(trees, depth) with the lowest mean absolute error, or for a classifier the highest accuracy.

    The largest forest holds every smaller one: its first trees, cut at a depth.
    """
    is_classifier = targets.dtype.kind == "i"
    grid = list(product(GRID_TREES, GRID_DEPTHS))

    def errors(fit: np.ndarray, score: np.ndarray) -> list[float]:
        classes = np.unique(targets[fit]) if is_classifier else np.zeros(1)
        grown = _grow(features[fit], targets[fit], max(GRID_TREES), max(GRID_DEPTHS), seed, jobs=1)
        rows, truth = features[score], targets[score]
        sums = np.zeros((len(GRID_DEPTHS), len(score), len(classes)))
        found: list[float] = []
        for count in range(10, max(GRID_TREES) + 1, 10):
            batch = list(islice(grown, 10))
            for total, depth in zip(sums, GRID_DEPTHS, strict=True):
                total += 10 * forest.Forest(forest.pack(batch, depth), rows.shape[1], len(classes)).mean(rows)
            if count in GRID_TREES:
                wrong = classes[sums.argmax(axis=2)] != truth if is_classifier else abs(sums[..., 0] / count - truth)
                found.extend(wrong.mean(axis=1))
        return found

    return tuning.best(grid, errors, len(targets), seed, default)
