"""A point method needs every band it was fitted on, so it is fitted twice: with and without the optional ones."""

from dataclasses import asdict
from typing import Any

import numpy as np

from photozdb.console import notice
from photozdb.errors import PhotozError
from photozdb.kernels.compiled import Arrays, checked, require
from photozdb.methods.rows import Rows
from photozdb.photometry.features import FEWEST_DETECTIONS, Photometry

FEWEST_ROWS = 20


def _complete(photometry: Photometry, clean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have every band, and their (rows, features)."""
    rows = ~np.isnan(clean).any(axis=0)
    return rows, np.ascontiguousarray(photometry.features(clean).T[rows])


def fit(
    method: Any,
    photometry: Photometry,
    required: np.ndarray,
    clean: np.ndarray,
    z_spec: np.ndarray,
    settings: Any,
    *,
    seed: int,
    tune: bool,
) -> tuple[Arrays, list[dict[str, Any]]]:
    """The arrays, and the settings of each stage, the richer first."""
    choices = [(required, FEWEST_ROWS)]
    if len(required) < len(clean):
        choices.insert(0, (np.arange(len(clean)), FEWEST_DETECTIONS))
    arrays: Arrays = {}
    used = []
    for bands, fewest in choices:
        rows, features = _complete(photometry.subset(bands), clean[bands])
        if bands is required and fewest <= len(features) < 0.8 * len(rows):
            notice(
                f"Only {len(features):,} of {len(rows):,} training rows have all the required bands, and rows like the "
                "rest get no estimate. Make the patchy bands --optional, or use --method mdn."
            )
        if len(features) >= fewest:
            own = method.tune(Rows.of(features, z_spec[rows]), settings, seed) if tune else settings
            fitted = method.fit(Rows.of(features, z_spec[rows]), own, seed)
            arrays[str(len(arrays))] = {"bands": bands.astype(np.int64), "fitted": fitted}
            used.append(asdict(own))
        elif bands is required:
            raise PhotozError(
                f"only {len(features)} training rows have all the required bands, and this method needs "
                f"{FEWEST_ROWS}. Make a band --optional, or use --method mdn."
            )
    return arrays, used


class Stages:
    def __init__(self, method: Any, arrays: Arrays, photometry: Photometry) -> None:
        self._stages = []
        for stage in (arrays[str(number)] for number in range(len(arrays))):
            bands = checked(stage, "bands", np.int64, None)
            require(((bands >= 0) & (bands < len(photometry.bands))).all(), "a stage has no such band")
            self._stages.append((bands, photometry.subset(bands), method.load(stage["fitted"], len(bands))))

    def __call__(self, clean: np.ndarray) -> np.ndarray:
        """Each row's estimate by the richest stage that it has the bands for, or NaN."""
        z_phot = np.full(clean.shape[1], np.nan, np.float32)
        for bands, photometry, estimate in self._stages:
            waiting = np.flatnonzero(np.isnan(z_phot))
            rows, features = _complete(photometry, clean[np.ix_(bands, waiting)])
            if len(features):
                z_phot[waiting[rows]] = estimate(features)
        return z_phot
