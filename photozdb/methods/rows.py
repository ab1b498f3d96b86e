"""What a method is fitted to."""

from dataclasses import dataclass, replace

import numpy as np

# The places in a pool for a row of average weight.
_POOL_SIZE = 16


@dataclass(frozen=True)
class Rows:
    # (rows, features) in float32.
    features: np.ndarray
    # Redshifts, or for a classifier integers.
    targets: np.ndarray
    # Above 0, or None if all rows count alike.
    weights: np.ndarray | None
    # Rows of one object share a number, and lie on one side of every split.
    groups: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, targets: np.ndarray) -> "Rows":
        """Distinct objects of equal weight."""
        return cls(features, targets, None, np.arange(len(targets)))

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: np.ndarray | slice) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        return Rows(self.features[rows], self.targets[rows], weights, self.groups[rows])

    @property
    def n_objects(self) -> int:
        return len(np.unique(self.groups))

    def with_targets(self, targets: np.ndarray) -> "Rows":
        return replace(self, targets=targets)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The weighted mean of `values`, along whose first axis the rows lie."""
        return np.average(values, axis=0, weights=self.weights)

    def ranks(self, seed: int) -> np.ndarray:
        """The place of each row's object in a random order of the objects."""
        distinct, numbers = np.unique(self.groups, return_inverse=True)
        return np.random.default_rng(seed).permutation(len(distinct))[numbers]

    def halves(self, seed: int) -> tuple["Rows", "Rows"]:
        """Each has half of the objects, in a random order."""
        distinct, numbers = np.unique(self.groups, return_inverse=True)
        places = np.random.default_rng(seed).permutation(len(distinct)).argsort()[numbers]
        rows, middle = self[places.argsort(kind="stable")], np.count_nonzero(2 * places < len(distinct))
        return rows[:middle], rows[middle:]

    def pool(self, emphasis: np.ndarray | float = 1.0) -> np.ndarray:
        """Indices to draw from, in which each row appears in proportion to its weight times `emphasis`."""
        ends = np.cumsum(emphasis * (np.ones(len(self)) if self.weights is None else self.weights))
        size = _POOL_SIZE * len(self)
        return np.searchsorted(ends, (np.arange(size) + 0.5) * (ends[-1] / size)).astype(np.int32)
