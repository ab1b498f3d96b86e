"""What every `tune` shares: ten-fold cross-validation over a grid, on the training rows."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from photozdb.console import progress
from photozdb.threads import in_threads

FOLDS = 10
T = TypeVar("T")


def folds(n_rows: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """(rows to fit, rows to score) for each fold."""
    fold = np.random.default_rng(seed).permutation(n_rows) % FOLDS
    return [(np.flatnonzero(fold != which), np.flatnonzero(fold == which)) for which in range(FOLDS)]


def best(
    grid: Sequence[T],
    errors: Callable[[np.ndarray, np.ndarray], Sequence[float]],
    n_rows: int,
    seed: int,
    default: T,
) -> T:
    """The first setting with the lowest mean error. `errors(fit, score)` scores the whole grid on one fold."""
    if n_rows < 2 * FOLDS:
        return default
    with progress("Tuning", FOLDS) as advance:

        def on_fold(fold: tuple[np.ndarray, np.ndarray]) -> Sequence[float]:
            result = errors(*fold)
            advance(1)
            return result

        return grid[int(np.mean(in_threads(on_fold, folds(n_rows, seed)), axis=0).argmin())]
