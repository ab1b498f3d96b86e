"""`rf`: one random forest regressor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from photozdb.kernels.compiled import Arrays
from photozdb.kernels.forest import Forest
from photozdb.methods import stages, trees
from photozdb.methods.rows import Rows
from photozdb.methods.settings import check_range
from photozdb.methods.trees import DEPTH_RANGE, TREES_RANGE


@dataclass(frozen=True)
class Settings:
    trees: int = 300
    depth: int = 15

    def __post_init__(self) -> None:
        check_range(self, trees=TREES_RANGE, depth=DEPTH_RANGE)


def fit(rows: Rows, settings: Settings, seed: int) -> Arrays:
    return trees.fit(rows, settings.trees, settings.depth, seed)


def load(arrays: Arrays, n_features: int) -> Callable[[np.ndarray], np.ndarray]:
    forest = Forest(arrays, n_features)
    return lambda features: forest.mean(features)[:, 0]


def tune(rows: Rows, settings: Settings, seed: int) -> Settings:
    return Settings(*trees.tune(rows, seed, (settings.trees, settings.depth)))


METHOD = stages.method(fit, load, tune)
