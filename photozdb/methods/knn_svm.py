"""`knn-svm`, Han et al. (2016): kNN, an SVM that finds its catastrophic failures, and a kNN that mends them.

`correction=mean` is the paper's letter. It gains nothing, since a group's failures lie on both sides of the
truth and their mean falls back where the first estimate was. The default, `correction=median`, tells too
high from too low, on standardised features and the first estimate, and takes the median of like failures.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from photozdb.errors import PhotozError
from photozdb.kernels import rbf
from photozdb.kernels.compiled import Arrays, checked, require
from photozdb.methods import knn, stages, tuning
from photozdb.methods.rows import Rows
from photozdb.methods.settings import check_range, one_each
from photozdb.threads import in_threads

GOOD = 0
# An SVM's fitting time grows with the square of its rows.
_MOST_SVM_ROWS, _MOST_TUNING_ROWS = 20_000, 3_000
_GRID = list(product(2.0 ** np.arange(-1, 8, 2), 2.0 ** np.arange(-3, 4, 2)))
# (C, gamma) for each group.
_DEFAULTS = {"mean": ((2.0, 128.0), (8.0, 0.5)), "median": ((2.0,), (0.5,))}


@dataclass(frozen=True)
class Settings:
    k: int = 17
    mu: float = 0.3
    correction: str = "median"
    c: tuple[float, ...] = ()
    gamma: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.correction not in _DEFAULTS:
            raise PhotozError(f"parameter correction must be median or mean, not {self.correction!r}.")
        for name, default in zip(("c", "gamma"), _DEFAULTS[self.correction], strict=True):
            object.__setattr__(self, name, one_each(name, getattr(self, name) or default, 2, "groups"))
        check_range(self, k=knn.K_RANGE, mu=(0.001, 20), c=(1e-6, 1e6), gamma=(1e-6, 1e6))


@dataclass(frozen=True)
class Group:
    """A group's validation rows, whose last feature is the first estimate, and each one's kind of failure."""

    rows: Rows
    labels: np.ndarray
    scale: np.ndarray

    def for_svm(self, most: int = _MOST_SVM_ROWS) -> Rows:
        return replace(self.rows, features=svm_inputs(self.rows.features, self.scale), targets=self.labels)[:most]


def in_groups(z_phot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (z_phot >= 1.2) & (z_phot <= 2.1), (z_phot >= 0.3) & (z_phot < 1.2)


def failures(z_phot: np.ndarray, z_spec: np.ndarray, settings: Settings) -> np.ndarray:
    """GOOD, or 1 for a failure. Mended, 1 is too high and 2 too low."""
    too_low = (z_phot < z_spec) & (settings.correction == "median")
    return (np.abs(z_phot - z_spec) > settings.mu) * (1 + too_low)


def svm_inputs(inputs: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return (inputs[:, : scale.shape[1]] - scale[0]) / scale[1]


def groups(rows: Rows, settings: Settings, seed: int) -> Iterator[Group]:
    """Halve the rows, estimate one half from the other, and see where that fails."""
    training, validation = rows.halves(seed)
    n_features = rows.features.shape[1]
    z_phot = knn.load(knn.fit(training, knn.Settings(settings.k)), n_features)(validation.features)
    validation = replace(validation, features=np.column_stack([validation.features, z_phot]))
    for is_member in in_groups(z_phot):
        members = validation[is_member]
        if settings.correction == "median" and len(members):
            scale = np.array([members.features.mean(axis=0), members.features.std(axis=0) + 1e-6])
        else:
            scale = np.array([[0.0], [1.0]], np.float32).repeat(n_features, axis=1)
        yield Group(members, failures(z_phot[is_member], members.targets, settings), scale)


def fit_svm(rows: Rows, c: float, gamma: float) -> Any:
    from sklearn.svm import SVC

    return SVC(C=c, gamma=gamma).fit(rows.features, rows.targets, rows.weights)


def fit(rows: Rows, settings: Settings, seed: int) -> Arrays:
    neighbours = knn.Settings(settings.k)

    def fit_group(job: tuple[Group, float, float]) -> Arrays:
        group, sample = job[0], job[0].for_svm()
        labels = np.unique(sample.targets)
        if len(labels) < 2:
            return {}
        menders = {
            str(label): knn.fit(group.rows[group.labels == label], neighbours) for label in labels[labels != GOOD]
        }
        return {"scale": group.scale, "svm": rbf.pack(fit_svm(sample, *job[1:])), "menders": menders}

    jobs = zip(groups(rows, settings, seed), settings.c, settings.gamma, strict=True)
    fitted = {f"group{number}": arrays for number, arrays in enumerate(in_threads(fit_group, jobs), 1)}
    return {
        "first": knn.fit(rows, neighbours),
        "median": np.array([settings.correction == "median"]),
        **{name: arrays for name, arrays in fitted.items() if arrays},
    }


class Predictor:
    def __init__(self, arrays: Arrays, n_features: int) -> None:
        self.first = knn.load(arrays["first"], n_features)
        is_median = bool(checked(arrays, "median", np.bool_, 1)[0])
        self._groups = {}
        for index in range(2):
            if group := arrays.get(f"group{index + 1}"):
                scale = checked(group, "scale", np.float32, 2, n_features + is_median)
                require((scale[1] > 0).all(), "a feature has no scale")
                menders = {
                    int(kind): knn.load(mender, n_features + 1, knn.median if is_median else None)
                    for kind, mender in group["menders"].items()
                }
                self._groups[index] = scale, rbf.Classifier(group["svm"], scale.shape[1]), menders

    def __call__(self, features: np.ndarray) -> np.ndarray:
        z_phot = self.first(features)
        inputs = np.column_stack([features, z_phot])
        labels, members = self.classify(inputs), in_groups(z_phot)
        for index, (_, _, menders) in self._groups.items():
            for kind, mend in menders.items():
                rows = members[index] & (labels == kind)
                z_phot[rows] = mend(inputs[rows])
        return z_phot

    def classify(self, inputs: np.ndarray) -> np.ndarray:
        """The SVMs' verdicts on rows of features and first estimate. Rows in neither group are GOOD."""
        labels, members = np.full(len(inputs), GOOD), in_groups(inputs[:, -1])
        for index, (scale, svm, _) in self._groups.items():
            labels[members[index]] = svm(svm_inputs(inputs[members[index]], scale))
        return labels


load: Callable[[Arrays, int], Predictor] = Predictor


def _tune_svm(group: Group, seed: int, default: tuple[float, float]) -> tuple[float, float]:
    def errors(fit: Rows, score: Rows) -> list[float]:
        if len(np.unique(fit.targets)) < 2:
            return [0.0] * len(_GRID)
        svms = (rbf.Classifier(rbf.pack(fit_svm(fit, *point)), fit.features.shape[1]) for point in _GRID)
        return [float(score.mean(svm(score.features) != score.targets)) for svm in svms]

    return tuning.best(_GRID, errors, group.for_svm(_MOST_TUNING_ROWS), seed, default)


def tune(rows: Rows, settings: Settings, seed: int) -> Settings:
    settings = replace(settings, k=knn.tune(rows, knn.Settings(settings.k), seed).k)
    jobs = zip(groups(rows, settings, seed), settings.c, settings.gamma, strict=True)
    chosen = [_tune_svm(group, seed, (c, gamma)) for group, c, gamma in jobs]
    return replace(settings, c=tuple(float(c) for c, _ in chosen), gamma=tuple(float(g) for _, g in chosen))


METHOD = stages.method(fit, load, tune)
