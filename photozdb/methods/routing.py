"""Zhang et al. (2019): a forest sends each row to a redshift bin, whose own regressor estimates it.

`rf_knn` and `rf_rf` supply the regressor, which is a point method's module.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from photozdb.errors import PhotozError
from photozdb.kernels.compiled import Arrays, checked
from photozdb.kernels.forest import Forest
from photozdb.methods import rf, trees
from photozdb.methods.rows import Rows
from photozdb.methods.settings import check_range, one_each
from photozdb.methods.trees import DEPTH_RANGE, TREES_RANGE


@dataclass(frozen=True)
class Settings:
    """Subclasses add the regressor's settings, each as a tuple: one value, or one for each bin."""

    cuts: tuple[float, ...] = (1.5, 2.2, 3.5)
    cutoff: float = 0.0
    router_trees: int = 300
    router_depth: int = 15

    def __post_init__(self) -> None:
        check_range(self, cuts=(0, 20), cutoff=(0, 20), router_trees=TREES_RANGE, router_depth=DEPTH_RANGE)
        if not self.cuts or list(self.cuts) != sorted(set(self.cuts)):
            raise PhotozError("parameter cuts must be rising redshifts, such as cuts=1.5,2.2,3.5.")

    def by_bin(self, regressor: Any) -> list[Any]:
        """The regressor's Settings for each bin."""
        columns = [
            one_each(field.name, getattr(self, field.name), len(self.cuts) + 1, "bins")
            for field in fields(regressor.Settings)
        ]
        return [regressor.Settings(*values) for values in zip(*columns, strict=True)]


S = TypeVar("S", bound=Settings)


def bins_of(z_spec: np.ndarray, cuts: Sequence[float]) -> np.ndarray:
    """Bins are closed above. Compared in float32, so that a label stored as 2.2 is at the cut in any file."""
    return np.digitize(z_spec.astype(np.float32), np.array(cuts, np.float32), right=True)


def is_near_cut(z_phot: np.ndarray, cuts: Sequence[float] | np.ndarray, cutoff: float) -> np.ndarray:
    return np.asarray((np.abs(z_phot[:, None] - np.asarray(cuts)) <= cutoff).any(axis=1))


def fit_bins(regressor: Any, rows: Rows, settings: Settings, seed: int) -> Arrays:
    bins, by_bin = bins_of(rows.targets, settings.cuts), settings.by_bin(regressor)
    # An empty bin is no class of the router, so no row is sent there.
    return {
        str(route): regressor.fit(rows[bins == which], by_bin[which], seed)
        for route, which in enumerate(np.unique(bins))
    }


def fit(regressor: Any, rows: Rows, settings: Settings, seed: int) -> Arrays:
    bins = bins_of(rows.targets, settings.cuts)
    arrays = {
        "router": trees.fit(rows.with_targets(bins), settings.router_trees, settings.router_depth, seed),
        "bins": fit_bins(regressor, rows, settings, seed),
    }
    if settings.cutoff:
        whole = rf.Settings(settings.router_trees, settings.router_depth)
        arrays["near_cuts"] = rf.fit(rows, whole, seed) | {
            "cuts": np.array(settings.cuts),
            "cutoff": np.array([settings.cutoff]),
        }
    return arrays


def load(regressor: Any, arrays: Arrays, n_features: int) -> Callable[[np.ndarray], np.ndarray]:
    by_route = [regressor.load(arrays["bins"][str(route)], n_features) for route in range(len(arrays["bins"]))]
    router = Forest(arrays["router"], n_features, len(by_route))

    def routed(features: np.ndarray) -> np.ndarray:
        routes, z_phot = router.vote(features), np.empty(len(features))
        for route, estimate in enumerate(by_route):
            rows = np.flatnonzero(routes == route)
            z_phot[rows] = estimate(features[rows])
        return z_phot

    return _with_cutoff(routed, arrays["near_cuts"], n_features) if "near_cuts" in arrays else routed


def _with_cutoff(
    routed: Callable[[np.ndarray], np.ndarray], arrays: Arrays, n_features: int
) -> Callable[[np.ndarray], np.ndarray]:
    """An estimate near a cut gives way to that of one forest over all rows."""
    cuts, cutoff = checked(arrays, "cuts", np.float64, None), checked(arrays, "cutoff", np.float64, 1)
    whole = rf.load(arrays, n_features)

    def corrected(features: np.ndarray) -> np.ndarray:
        z_phot = routed(features)
        near = is_near_cut(z_phot, cuts, cutoff[0])
        z_phot[near] = whole(features[near])
        return z_phot

    return corrected


def tune(regressor: Any, rows: Rows, settings: S, seed: int) -> S:
    default = (settings.router_trees, settings.router_depth)
    count, depth = trees.tune(rows.with_targets(bins_of(rows.targets, settings.cuts)), seed, default)
    return replace(tune_bins(regressor, rows, settings, seed), router_trees=count, router_depth=depth)


def tune_bins(regressor: Any, rows: Rows, settings: S, seed: int) -> S:
    bins = bins_of(rows.targets, settings.cuts)
    tuned = [regressor.tune(rows[bins == which], given, seed) for which, given in enumerate(settings.by_bin(regressor))]
    columns: dict[str, Any] = {
        field.name: tuple(getattr(chosen, field.name) for chosen in tuned) for field in fields(regressor.Settings)
    }
    return replace(settings, **columns)
