"""What every method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from photozdb.kernels.compiled import Arrays
from photozdb.kernels.mixture import Mixtures
from photozdb.methods.rows import Rows
from photozdb.photometry.features import Photometry
from photozdb.photometry.kinds import KINDS

FEWEST_ROWS = 20


@dataclass(frozen=True)
class Training:
    photometry: Photometry
    # The indices of the bands that are not optional.
    required: np.ndarray
    # Their features are the columns of a clean table, and their targets are redshifts or NaN.
    rows: Rows
    # Each row's, as in photometry.kinds. A kind with too few rows to learn from is UNKNOWN.
    kinds: np.ndarray
    seed: int
    tune: bool


@dataclass(frozen=True)
class Fitted:
    arrays: Arrays
    # The settings that were used, for each part that has its own.
    parameters: list[dict[str, Any]]
    # The kinds that it knows, rising.
    kinds: list[int]


class Estimator(Protocol):
    @property
    def z_top(self) -> float | None:
        """The highest redshift of its p(z), if it has one."""

    def __call__(
        self, clean: np.ndarray, flags: np.ndarray, kinds: np.ndarray, with_density: bool
    ) -> tuple[np.ndarray, Mixtures | None]:
        """The rows' answers, laid out as in `kernels.prediction`, and their p(z) if it has one and is asked.

        `kinds` is empty if no row's is known. Where it finds that WISE looks Vega, it changes `clean` and `flags`.
        """


@dataclass(frozen=True)
class Method:
    takes_errors: bool
    # From its Settings.
    fit: Callable[[Training, Any], Fitted]
    # From what `fit` gave: its arrays, which it checks, and its kinds.
    load: Callable[[Arrays, Photometry, list[int]], Estimator]


def serves(kinds: list[int], kind: int) -> np.ndarray:
    """Whether a model of these `kinds` uses its answer for `kind` in a row of unknown kind, or of each in turn."""
    return np.array([True, *(not kinds or code == kind for code in range(len(KINDS)))])
