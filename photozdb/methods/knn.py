"""`knn`: the weighted mean redshift of the k nearest training rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from photozdb.kernels.compiled import Arrays, checked, require
from photozdb.kernels.neighbours import Neighbours
from photozdb.methods import stages, tuning
from photozdb.methods.rows import Rows
from photozdb.methods.settings import check_range

K_RANGE = (1, 1000)
GRID = range(10, 31)


@dataclass(frozen=True)
class Settings:
    k: int = 17

    def __post_init__(self) -> None:
        check_range(self, k=K_RANGE)


def fit(rows: Rows, settings: Settings, seed: int = 0) -> Arrays:
    arrays = {"points": rows.features, "z_spec": rows.targets.astype(np.float32), "k": np.array([settings.k], np.int64)}
    return arrays if rows.weights is None else arrays | {"weights": rows.weights.astype(np.float64)}


def _mean(z_spec: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return z_spec.mean(axis=1) if weights is None else (z_spec * weights).sum(axis=1) / weights.sum(axis=1)


def median(z_spec: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if weights is None:
        return np.median(z_spec, axis=1)
    order = z_spec.argsort(axis=1)
    below = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    middle = (below < below[:, -1:] / 2).sum(axis=1, keepdims=True)
    return np.take_along_axis(z_spec, np.take_along_axis(order, middle, axis=1), axis=1)[:, 0]


def load(
    arrays: Arrays, n_features: int, average: Callable[[np.ndarray, np.ndarray | None], np.ndarray] | None = None
) -> Callable[[np.ndarray], np.ndarray]:
    points = checked(arrays, "points", np.float32, None, n_features)
    z_spec = checked(arrays, "z_spec", np.float32, len(points))
    weights = checked(arrays, "weights", np.float64, len(points)) if "weights" in arrays else None
    k = int(checked(arrays, "k", np.int64, 1)[0])
    require(K_RANGE[0] <= k <= K_RANGE[1] and np.abs(points).max() < 1e6, "the neighbours are out of range")
    require(weights is None or (weights > 0).all(), "a neighbour has no weight")
    index = Neighbours(points)

    def estimate(features: np.ndarray) -> np.ndarray:
        nearest = index.query(features, k)
        return (average or _mean)(z_spec[nearest], None if weights is None else weights[nearest]).astype(np.float32)

    return estimate


def tune(rows: Rows, settings: Settings, seed: int) -> Settings:
    def errors(fit: Rows, score: Rows) -> list[float]:
        # One query for the largest k holds every smaller one.
        nearest = Neighbours(fit.features).query(score.features, max(GRID))
        weights = np.ones((1, nearest.shape[1])) if fit.weights is None else fit.weights[nearest]
        means = (weights * fit.targets[nearest]).cumsum(axis=1) / weights.cumsum(axis=1)
        error = score.mean(np.abs(means - score.targets[:, None]))
        return [error[min(k, len(error)) - 1] for k in GRID]

    return Settings(tuning.best(GRID, errors, rows, seed, settings.k))


METHOD = stages.method(fit, load, tune)
