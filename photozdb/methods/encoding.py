"""Clean magnitudes as a network's inputs, and the damaged copies that teach it to do without bands."""

import numpy as np

from photozdb.kernels.compiled import Arrays, brief, checked, require
from photozdb.kernels.lanes import LANES, absolute, load, log, sqrt, store, where
from photozdb.photometry.features import NOT_DETECTED, Photometry, is_detected

# The share of training rows shown without their optional bands, and with random gaps.
_WITHOUT_OPTIONAL, _WITH_GAPS = 0.3, 0.08
# Detection limits to impose: on what share of rows, between which percentiles of each band, and on what share of
# the bands. A few are shallow. Many are deep, which touches only rare objects, such as dropouts.
_LIMITS = [(0.03, 50, 99, 0.4), (0.3, 99, 99.7, 0.8)]


def learn(photometry: Photometry, clean: np.ndarray) -> Arrays:
    """The median and interquartile range of each feature, over the rows that really have it."""
    detected = is_detected(clean)
    measured = np.vstack([detected.any(axis=0), detected[:-1] & detected[1:]])
    scale = np.array([[0.0], [1.0]], np.float32).repeat(len(clean), axis=1)
    for feature, (values, real) in enumerate(zip(photometry.features(clean), measured, strict=True)):
        low, median, high = np.percentile(values[real] if real.any() else values, [25, 50, 75])
        scale[:, feature] = median, max(high - low, 0.02)
    return {"scale": scale}


class Encoder:
    def __init__(self, arrays: Arrays, photometry: Photometry) -> None:
        self._photometry = photometry
        self._scale = checked(arrays, "scale", np.float32, 2, len(photometry.bands))
        require((self._scale[1] > 0).all(), "a feature has no scale")

    def __call__(self, clean: np.ndarray) -> np.ndarray:
        """(2 × bands, rows): the features, scaled and through asinh; then 1 if not observed, −1 if not detected."""
        return _encode(self._photometry.features(clean), clean, self._scale)


@brief
def _encode(features: np.ndarray, clean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    inputs = np.empty((2 * len(clean), clean.shape[1]), np.float32)
    for band in range(len(clean)):
        for start in range(0, clean.shape[1], LANES):
            x = (load(features, band, start) - scale[0, band]) / scale[1, band]
            size = log(absolute(x) + sqrt(x * x + 1.0))
            store(inputs, band, start, where(x < 0.0, 0.0 - size, size))
            value = load(clean, band, start)
            state = where(value == NOT_DETECTED, -1.0, where(value > 0.0, 0.0, 1.0))
            store(inputs, len(clean) + band, start, state)
    return inputs


class Sampler:
    """Draws training rows at random, some of them with bands missing or below a detection limit."""

    def __init__(self, clean: np.ndarray, optional: np.ndarray) -> None:
        self._rows, self._optional = np.ascontiguousarray(clean.T), optional
        detected = [
            values[seen] if seen.any() else [np.inf] for values, seen in zip(clean, is_detected(clean), strict=True)
        ]
        self._depths = [
            np.array(
                [np.percentile(values, np.linspace(low, high, 64), method="lower") for values in detected], np.float32
            ).T
            for _, low, high, _ in _LIMITS
        ]

    def __call__(self, rng: np.random.Generator, chosen: np.ndarray) -> np.ndarray:
        """The clean table of the rows `chosen`."""
        rows = self._rows.take(chosen, axis=0)

        def some(share: float) -> np.ndarray:
            return rng.integers(len(rows), size=int(share * len(rows)))

        for (share, _, _, chance), depths in zip(_LIMITS, self._depths, strict=True):
            limited = some(share)
            places, bands = np.nonzero(rows[limited] > depths[rng.integers(len(depths), size=len(limited))])
            lost = rng.random(len(places)) < chance
            rows[limited[places[lost]], bands[lost]] = NOT_DETECTED

        rows[np.ix_(some(_WITHOUT_OPTIONAL), self._optional)] = np.nan

        # Keep from three bands to all but one, mostly the latter. Rows that have gaps already keep three too.
        gapped = some(_WITH_GAPS)
        absent = np.isnan(rows[gapped])
        ranks = (rng.random(absent.shape) + absent).argsort(axis=1).argsort(axis=1)
        spare = np.maximum((~absent).sum(axis=1) - 3, 0)
        kept = 3 + (spare * np.sqrt(rng.random(len(gapped)))).astype(int)
        rows[gapped] = np.where(ranks < kept[:, None], rows[gapped], np.nan)
        return np.ascontiguousarray(rows.T)
