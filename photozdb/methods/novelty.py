"""Flag 32: rows where a Gaussian mixture of the training features is thinner than for nearly all of them."""

import warnings

import numpy as np

from photozdb.kernels.compiled import Arrays, checked, kernel
from photozdb.kernels.lanes import LANES, load, maximum, splat, store

_MOST_ROWS, _MOST_COMPONENTS = 8_000, 12
# The shares of training rows that are flagged, and that count as outlying when a whole catalog is judged. A quasar
# sample holds a few objects with galaxies' colours, so the flag alone may pass most of a catalog of galaxies.
_FLAGGED_PERCENT, _OUTLYING_PERCENT = 1, 2.5


def fit(features: np.ndarray, seed: int) -> Arrays:
    """From scaled features, (features, rows)."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture
    from threadpoolctl import threadpool_limits

    n_features, n_rows = features.shape
    # The threshold comes from rows that the mixture was not fitted to, or it would be too strict.
    order = np.random.default_rng(seed).permutation(n_rows)
    fitted, spare = np.split(order, [min(n_rows // 2, _MOST_ROWS)])
    count = int(np.clip(len(fitted) // (20 * n_features), 1, _MOST_COMPONENTS))
    mixture = GaussianMixture(count, reg_covar=0.01, max_iter=25, init_params="k-means++", random_state=seed)
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)
        mixture.fit(features.T[fitted].astype(float))
    roots = mixture.precisions_cholesky_
    parts = {
        "means": mixture.means_,
        "roots": roots,
        "heights": np.log(mixture.weights_) + np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1),
    }
    arrays = {name: np.ascontiguousarray(part, np.float32) for name, part in parts.items()}
    scores = _log_density(*arrays.values(), np.ascontiguousarray(features[:, spare]))
    return arrays | {"thresholds": np.percentile(scores, [_FLAGGED_PERCENT, _OUTLYING_PERCENT], method="lower")}


class Novelty:
    def __init__(self, arrays: Arrays, n_features: int) -> None:
        means = checked(arrays, "means", np.float32, None, n_features)
        roots = checked(arrays, "roots", np.float32, len(means), n_features, n_features)
        self._mixture = means, roots, checked(arrays, "heights", np.float32, len(means))
        self._flagged, self._outlying = checked(arrays, "thresholds", np.float32, 2)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return _is_thin(*self._mixture, features, self._flagged)

    def is_outlying(self, features: np.ndarray) -> np.ndarray:
        return _is_thin(*self._mixture, features, self._outlying)


@kernel
def _is_thin(
    means: np.ndarray, roots: np.ndarray, heights: np.ndarray, features: np.ndarray, threshold: float
) -> np.ndarray:
    return _log_density(means, roots, heights, features)[0] < threshold


@kernel
def _log_density(means: np.ndarray, roots: np.ndarray, heights: np.ndarray, features: np.ndarray) -> np.ndarray:
    """(1, rows): that of the likeliest component, which in the tails is close to that of them all."""
    result = np.empty((1, features.shape[1]), np.float32)
    offsets = np.empty((len(features), LANES), np.float32)
    for start in range(0, features.shape[1], LANES):
        best = splat(-np.inf)
        for component in range(len(means)):
            score = splat(heights[component])
            for column in range(len(features)):
                store(offsets, column, 0, load(features, column, start) - means[component, column])
                whitened = splat(0.0)
                for row in range(column + 1):
                    whitened += load(offsets, row, 0) * roots[component, row, column]
                score -= whitened * whitened * 0.5
            best = maximum(score, best)
        store(result, 0, start, best)
    return result
