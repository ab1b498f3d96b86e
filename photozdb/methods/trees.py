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
from photozdb.threads import cores

TREES_RANGE, DEPTH_RANGE = (1, 5000), (1, 64)
GRID_TREES, GRID_DEPTHS = (50, 100, 200, 300), (15, 20, 25)
_TREES_PER_CORE, _TREES_AT_ONCE = 15, 10
# A forest's number of trees, and their depth.
Size = tuple[int, int]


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
    return fit_nested(features, targets, [(count, depth)], seed)[count, depth]


def fit_nested(features: np.ndarray, targets: np.ndarray, sizes: Sequence[Size], seed: int) -> dict[Size, Arrays]:
    """A forest of each size, for the cost of one: the largest holds the others, as its first trees cut at a depth."""
    most, deepest = map(max, zip(*sizes, strict=True))
    packed: dict[Size, list[Arrays]] = {size: [] for size in sizes}
    with progress(f"Growing a forest on {len(targets):,} rows", most) as advance:
        for tree in _grow(features, targets, most, deepest, seed, cores()):
            for (count, depth), own in packed.items():
                if len(own) < count:
                    own.append(forest.pack([tree], depth))
            advance(1)
    return {
        size: {name: np.concatenate([tree[name] for tree in own]) for name in own[0]} for size, own in packed.items()
    }


def tune(features: np.ndarray, targets: np.ndarray, seed: int, default: Size) -> Size:
    """The size with the lowest mean absolute error, or for a classifier the highest accuracy.

    As in `fit_nested`, each fold grows only the largest forest. Its trees are scored as they come, and not kept.
    """
    is_classifier = targets.dtype.kind == "i"
    grid = list(product(GRID_TREES, GRID_DEPTHS))

    def errors(fit: np.ndarray, score: np.ndarray) -> list[float]:
        classes = np.unique(targets[fit]) if is_classifier else np.zeros(1)
        grown = _grow(features[fit], targets[fit], max(GRID_TREES), max(GRID_DEPTHS), seed, jobs=1)
        rows, truth = features[score], targets[score]
        sums = np.zeros((len(GRID_DEPTHS), len(score), len(classes)))
        found: list[float] = []
        step = math.gcd(_TREES_AT_ONCE, *GRID_TREES)
        for count in range(step, max(GRID_TREES) + 1, step):
            batch = list(islice(grown, step))
            for total, depth in zip(sums, GRID_DEPTHS, strict=True):
                total += step * forest.Forest(forest.pack(batch, depth), rows.shape[1], len(classes)).mean(rows)
            if count in GRID_TREES:
                wrong = classes[sums.argmax(axis=2)] != truth if is_classifier else abs(sums[..., 0] / count - truth)
                found.extend(wrong.mean(axis=1))
        return found

    return tuning.best(grid, errors, len(targets), seed, default)
