"""Flag 32: rows where a Gaussian mixture of the training rows is thinner than for nearly all of them, and rows that
are fainter than they are. It rests on the required bands, as contaminants do."""

import warnings

import numpy as np

from photozdb.kernels import prediction
from photozdb.kernels.compiled import Arrays, checked
from photozdb.kernels.inputs import FAINT, Layout
from photozdb.methods.rows import Rows
from photozdb.photometry.features import encode, learn_scale

_MOST_ROWS, _MOST_COMPONENTS = 8_000, 12
# The shares of training rows that are flagged, and that count as outlying when a whole catalog is judged. A quasar
# sample holds a few objects with galaxies' colours, so the flag alone may pass most of a catalog of galaxies.
_FLAGGED_PERCENT, _OUTLYING_PERCENT = 1, 2.5


def fit(rows: Rows, layout: Layout, seed: int) -> Arrays:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture
    from threadpoolctl import threadpool_limits

    scale, n_features = learn_scale(rows.features.T, layout), len(layout.bands)
    # The threshold comes from objects that the mixture was not fitted to, or it would be too strict.
    fitted, spare = rows[np.unique(rows.groups, return_index=True)[1]].halves(seed)
    features = encode(fitted.features[:_MOST_ROWS].T, layout, scale)[:n_features].T
    count = int(np.clip(len(features) // (20 * n_features), 1, _MOST_COMPONENTS))
    mixture = GaussianMixture(count, reg_covar=0.01, max_iter=25, init_params="k-means++", random_state=seed)
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)
        mixture.fit(features.astype(float))
    roots = mixture.precisions_cholesky_
    parts = {
        "scale": scale,
        "means": mixture.means_,
        "roots": roots,
        "heights": np.log(mixture.weights_) + np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1),
        "faint": layout.limits[FAINT, layout.bands],
    }
    arrays = {name: np.ascontiguousarray(part, np.float32) for name, part in parts.items()}
    scores = Judge(arrays, None, layout)(np.ascontiguousarray(spare.features.T))[prediction.LOG_DENSITY]
    return arrays | {"thresholds": np.percentile(scores, [_FLAGGED_PERCENT, _OUTLYING_PERCENT], method="lower")}


class Judge:
    def __init__(self, arrays: Arrays, contaminants: Arrays | None, layout: Layout) -> None:
        n_bands = len(layout.bands)
        means = checked(arrays, "means", np.float32, None, n_bands)
        novelty = prediction.Novelty(
            prediction.checked_scale(arrays, layout),
            means,
            checked(arrays, "roots", np.float32, len(means), n_bands, n_bands),
            checked(arrays, "heights", np.float32, len(means)),
            checked(arrays, "faint", np.float32, n_bands),
        )
        self._model = novelty, prediction.Networks.of([contaminants], layout), layout

    def __call__(self, clean: np.ndarray) -> np.ndarray:
        """The rows' verdicts, laid out as in `kernels.prediction`."""
        verdicts = np.empty((3, clean.shape[1]), np.float32)
        prediction.judge(*self._model, clean, verdicts)
        return verdicts
