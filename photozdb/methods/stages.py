"""A point method needs every band it was fitted on, so it is fitted twice: with and without the optional ones.

A point method, such as the papers', gives no p(z). It has these functions of `Rows` whose features are a reference
magnitude, the colours and any further features:

    fit(rows, settings, seed)       -> arrays
    load(arrays, n_features)        -> a function from features to z_phot; checks the arrays
    tune(rows, settings, seed)      -> better settings
"""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from photozdb.console import notice
from photozdb.errors import PhotozError
from photozdb.kernels.compiled import Arrays, checked, require
from photozdb.kernels.prediction import P_KINDS, P_TARGET, Z_PHOT
from photozdb.methods.interface import FEWEST_ROWS, Fitted, Method, Training, serves
from photozdb.photometry.features import FEWEST_DETECTIONS, Photometry, encode, has_enough_bands
from photozdb.photometry.kinds import UNKNOWN

# A further feature's spread, in magnitudes: about that of a colour, so that neighbours heed both.
_FEATURE_SPREAD = 0.5


def method(fit: Callable[..., Arrays], load: Callable[..., Any], tune: Callable[..., Any]) -> Method:
    return Method(takes_errors=False, fit=partial(_fit, fit, tune), load=partial(Stages, load))


def _complete(photometry: Photometry, bands: np.ndarray, clean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have all these bands, and their (rows, features). A NULL feature counts as its median."""
    layout = photometry.layout_of(bands)
    rows = ~np.isnan(clean[bands]).any(axis=0) & has_enough_bands(clean, layout)
    further = _FEATURE_SPREAD * np.arcsinh(np.nan_to_num(clean[photometry.layout.features]))
    return rows, np.ascontiguousarray(np.vstack([encode(clean, layout)[: len(bands)], further]).T[rows])


def _fit(fit: Callable[..., Arrays], tune: Callable[..., Any], training: Training, settings: Any) -> Fitted:
    """The richer stage comes first. Rows without a redshift, such as stars, are left out."""
    has_redshift = np.isfinite(training.rows.targets)
    labelled, required, every_band = training.rows[has_redshift], training.required, training.photometry.layout.bands
    choices = [(every_band, FEWEST_DETECTIONS)] * (len(required) < len(every_band)) + [(required, FEWEST_ROWS)]
    arrays: Arrays = {}
    used = []
    for bands, fewest in choices:
        is_complete, features = _complete(training.photometry, bands, labelled.features.T)
        rows = replace(labelled[is_complete], features=features)
        if bands is required and fewest <= len(rows) < 0.8 * len(labelled):
            notice(
                f"Only {len(rows):,} of {len(labelled):,} training rows have all the required bands, and rows like the "
                "rest get no estimate. Make the patchy bands --optional, or use --method mdn."
            )
        if rows.n_objects >= fewest:
            chosen = tune(rows, settings, training.seed) if training.tune else settings
            arrays[str(len(arrays))] = {"bands": bands.astype(np.int64), "fitted": fit(rows, chosen, training.seed)}
            used.append(asdict(chosen))
        elif bands is required:
            raise PhotozError(
                f"only {rows.n_objects} training objects have all the required bands, and this method needs "
                f"{FEWEST_ROWS}. Make a band --optional, or use --method mdn."
            )
    # It cannot tell kinds apart, so it knows a kind only if there is no other.
    kinds = np.setdiff1d(training.kinds[has_redshift], UNKNOWN).tolist()
    return Fitted(arrays, used, kinds if len(kinds) == 1 else [])


class Stages:
    z_top: float | None = None

    def __init__(self, load: Callable[..., Any], arrays: Arrays, photometry: Photometry, kinds: list[int]) -> None:
        require(len(kinds) <= 1, "this method cannot know several kinds")
        self._photometry, self._serves, self._stages = photometry, serves(kinds, max(kinds, default=UNKNOWN)), []
        for stage in (arrays[str(number)] for number in range(len(arrays))):
            bands = checked(stage, "bands", np.int64, None)
            require(((bands >= 0) & (bands < len(photometry.bands))).all(), "a stage has no such band")
            self._stages.append((bands, load(stage["fitted"], len(bands) + len(photometry.layout.features))))

    def __call__(
        self, clean: np.ndarray, flags: np.ndarray, kinds: np.ndarray, with_density: bool
    ) -> tuple[np.ndarray, None]:
        """Each row's estimate is by the richest stage that it has the bands for."""
        answers = np.empty((P_KINDS, len(flags)), np.float32)
        answers[Z_PHOT], answers[P_TARGET] = np.nan, 1
        waiting = np.flatnonzero(self._serves[kinds + 1]) if len(kinds) else np.arange(len(flags))
        for bands, estimate in self._stages:
            is_complete, features = _complete(self._photometry, bands, clean[:, waiting])
            if len(features):
                answers[Z_PHOT, waiting[is_complete]] = estimate(features)
            waiting = waiting[~is_complete]
        return answers, None
