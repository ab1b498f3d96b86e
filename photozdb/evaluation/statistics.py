"""Weighted statistics, each with its sampling error. A whole weight counts as that many copies of its row."""

import functools
from typing import NamedTuple

import numpy as np


class Measured(NamedTuple):
    value: float = np.nan
    error: float = np.nan

    def times(self, factor: float) -> "Measured":
        return Measured(self.value * factor, self.error * factor)


class Distribution:
    """Some rows' values, less those that are NaN. Weights are above 0, or None where all are the same."""

    def __init__(self, values: np.ndarray, weights: np.ndarray | None) -> None:
        if (is_missing := np.isnan(values)).any():
            values, weights = values[~is_missing], None if weights is None else weights[~is_missing]
        self.values, self.weights = values.astype(float, copy=False), weights

    def mean(self) -> Measured:
        if not len(self.values):
            return Measured()
        mean = np.average(self.values, weights=self.weights)
        pulls = (self.values - mean) * (1 / len(self.values) if self.weights is None else self._shares)
        return Measured(float(mean), float(np.linalg.norm(pulls)))

    def median(self) -> Measured:
        """Its error is half the distance between the quantiles that lie one binomial error to either side."""
        if not len(self.values):
            return Measured()
        ordered, below = self._cumulative
        reach = 0.5 / np.sqrt(len(ordered) if self.weights is None else effective_rows(self.weights))
        # Where just half of the weight lies below a gap between values, the median is midway.
        middle = [np.searchsorted(below[1:], below[-1] / 2, side) for side in ("left", "right")]
        low, high = ordered[np.searchsorted(below[1:-1], below[-1] * (0.5 + reach * np.array([-1, 1])))]
        return Measured(float(ordered[middle].mean()), float(high - low) / 2)

    def distance_from_uniform(self) -> float:
        """Kolmogorov and Smirnov's, for values between 0 and 1."""
        if not len(self.values):
            return np.nan
        ordered, below = self._cumulative
        shares = below / below[-1]
        return float(max((ordered - shares[:-1]).max(), (shares[1:] - ordered).max()))

    @property
    def _shares(self) -> np.ndarray:
        assert self.weights is not None
        return self.weights / self.weights.sum()

    @functools.cached_property
    def _cumulative(self) -> tuple[np.ndarray, np.ndarray]:
        """The values in order; and the weight below each, then that of all."""
        if self.weights is None:
            return np.sort(self.values), np.arange(len(self.values) + 1.0)
        order = np.argsort(self.values)
        return self.values[order], np.append(0.0, np.cumsum(self.weights[order]))


def effective_rows(weights: np.ndarray) -> float:
    """Kish's: how many rows of equal weight would give the same sampling error."""
    return float(1 / np.sum((weights / weights.sum()) ** 2))


def percentage(is_counted: np.ndarray, weights: np.ndarray | None) -> Measured:
    return Distribution(is_counted, weights).mean().times(100)
