"""What every `tune` shares: ten-fold cross-validation over a grid, on the training rows."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from photozdb.console import progress
from photozdb.methods.rows import Rows
from photozdb.threads import in_threads

FOLDS = 10
T = TypeVar("T")


def folds(rows: Rows, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The indices of the rows to fit, and of those to score, for each fold."""
    fold = rows.ranks(seed) % FOLDS
    return [(np.flatnonzero(fold != which), np.flatnonzero(fold == which)) for which in range(FOLDS)]


def best(grid: Sequence[T], errors: Callable[[Rows, Rows], Sequence[float]], rows: Rows, seed: int, default: T) -> T:
    """The first setting with the lowest mean error. `errors(fit, score)` scores the whole grid on one fold."""
    if rows.n_objects < 2 * FOLDS:
        return default
    splits = folds(rows, seed)
    with progress("Tuning", FOLDS) as advance:

        def on_fold(split: tuple[np.ndarray, np.ndarray]) -> Sequence[float]:
            result = errors(rows[split[0]], rows[split[1]])
            advance(1)
            return result

        by_fold = in_threads(on_fold, splits)
    weights = None if rows.weights is None else [rows.weights[score].sum() for _, score in splits]
    return grid[int(np.average(by_fold, axis=0, weights=weights).argmin())]
