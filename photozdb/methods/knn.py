"""`knn`: the mean redshift of the k nearest training rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from photozdb.kernels.compiled import Arrays, checked, require
from photozdb.kernels.neighbours import Neighbours
from photozdb.methods import tuning
from photozdb.methods.settings import check_range

K_RANGE = (1, 1000)
GRID = range(10, 31)


@dataclass(frozen=True)
class Settings:
    k: int = 17

    def __post_init__(self) -> None:
        check_range(self, k=K_RANGE)


def fit(features: np.ndarray, z_spec: np.ndarray, settings: Settings, seed: int = 0) -> Arrays:
    return {"points": features, "z_spec": z_spec.astype(np.float32), "k": np.array([settings.k], np.int64)}


def load(
    arrays: Arrays, n_features: int, average: Callable[..., np.ndarray] = np.mean
) -> Callable[[np.ndarray], np.ndarray]:
    points = checked(arrays, "points", np.float32, None, n_features)
    z_spec = checked(arrays, "z_spec", np.float32, len(points))
    k = int(checked(arrays, "k", np.int64, 1)[0])
    require(K_RANGE[0] <= k <= K_RANGE[1] and np.abs(points).max() < 1e6, "the neighbours are out of range")
    index = Neighbours(points)
    return lambda features: average(z_spec[index.query(features, k)], axis=1)


def tune(features: np.ndarray, z_spec: np.ndarray, settings: Settings, seed: int) -> Settings:
    def errors(fit: np.ndarray, score: np.ndarray) -> list[float]:
        # One query for the largest k holds every smaller one.
        nearest = z_spec[fit][Neighbours(features[fit]).query(features[score], max(GRID))]
        means = nearest.cumsum(axis=1) / np.arange(1, nearest.shape[1] + 1)
        error = np.abs(means - z_spec[score, None]).mean(axis=0)
        return [error[min(k, len(error)) - 1] for k in GRID]

    return Settings(tuning.best(GRID, errors, len(z_spec), seed, settings.k))
