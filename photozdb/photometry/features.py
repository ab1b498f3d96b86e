"""Magnitudes to features and flags: the same code in training and in SQL.

Magnitudes are (bands, rows) tables of corrected AB values. In a *clean* table, NaN means not observed,
99 means not detected, and any other value is one that the model can use.
"""

import enum
from collections.abc import Sequence

import numpy as np

from photozdb.kernels.compiled import Arrays, brief, checked
from photozdb.kernels.lanes import LANES, load, splat, store, where
from photozdb.photometry.bands import reference_band

NOT_DETECTED = 99.0
FEWEST_BANDS, MOST_BANDS = 3, 32
# An optional band with fewer detections than this is not learned, and all its values are out of range.
FEWEST_DETECTIONS = 50
# How far beyond its 0.1th and 99.9th training percentiles a band is still believed.
_MARGIN = 4.0
# The Vega tests, as weights of W1 and W2: (z−W1) + 1.63 (W1−W2), z−W1 and z−W2.
_VEGA_WEIGHTS = np.array([[0.63, -1.63], [-1.0, 0.0], [0.0, -1.0]])
# Mistaking Vega for AB raises each test by more than twice this, so no limit need lie nearer the median.
_VEGA_HEADROOM = 1.3
_LOW, _HIGH, _FAINT, _TYPICAL = range(4)


class Flag(enum.IntFlag):
    MISSING = 1
    NOT_DETECTED = 2
    OUT_OF_RANGE = 4
    VEGA = 8
    NO_ESTIMATE = 16
    UNFAMILIAR = 32
    CONTAMINANT = 64


# numba reads plain integers as constants.
_MISSING, _UNDETECTED, _OUT_OF_RANGE, _VEGA, _NO_ESTIMATE = map(int, list(Flag)[:5])


def _reference(bands: Sequence[str]) -> int:
    return reference_band(bands)


def _wise(bands: Sequence[str]) -> tuple[int, int]:
    w1, w2 = (bands.index(name) if name in bands else -1 for name in ("w1", "w2"))
    return w1, w2


def is_detected(magnitudes: np.ndarray) -> np.ndarray:
    return (magnitudes > 0) & (magnitudes < NOT_DETECTED)


def learn(bands: Sequence[str], optional: Sequence[str], magnitudes: np.ndarray) -> Arrays:
    """Each band's range, faint limit and typical value, and the limits of the Vega tests."""
    detected = np.where(is_detected(magnitudes), magnitudes, np.nan)
    limits = np.zeros((4, len(bands)), np.float32)
    for band, values in enumerate(detected):
        values = values[np.isfinite(values)]
        if len(values) >= (FEWEST_DETECTIONS if bands[band] in optional else 1):
            bright, typical, faint = np.percentile(values, [0.1, 50, 99.9])
            limits[:, band] = max(bright - _MARGIN, 0), faint + _MARGIN, faint, typical

    vega = np.full((len(bands), len(_VEGA_WEIGHTS)), NOT_DETECTED, np.float32)
    wise = [detected[band] if band >= 0 else np.full(detected.shape[1], np.nan) for band in _wise(bands)]
    for test, weights in enumerate(_VEGA_WEIGHTS):
        infrared = sum(weight * values for weight, values in zip(weights, wise, strict=True) if weight)
        for band, values in enumerate(detected + infrared):
            if np.isfinite(values).any():
                median, high = np.nanpercentile(values, [50, 99.8])
                vega[band, test] = max(high, median + _VEGA_HEADROOM)
    return {"limits": limits, "vega": vega}


class Photometry:
    """What a model has learned of its bands."""

    def __init__(self, arrays: Arrays, bands: Sequence[str]) -> None:
        self.bands = tuple(bands)
        self._limits = checked(arrays, "limits", np.float32, 4, len(bands))
        self._vega = checked(arrays, "vega", np.float32, len(bands), len(_VEGA_WEIGHTS))
        self._reference, self.wise = _reference(self.bands), _wise(self.bands)

    def subset(self, indices: np.ndarray) -> "Photometry":
        arrays = {"limits": np.ascontiguousarray(self._limits[:, indices]), "vega": self._vega[indices]}
        return Photometry(arrays, [self.bands[index] for index in indices])

    def clean(self, magnitudes: np.ndarray, passed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The clean table of every band, and each row's flags, from float64 magnitudes of the bands `passed`."""
        return _clean(magnitudes, passed, self._limits, self._vega, *self.wise)

    def features(self, clean: np.ndarray) -> np.ndarray:
        """(bands, rows): the reference magnitude, then the colours of adjacent bands.

        A band that was not detected takes its faint limit. One that was not observed takes a typical colour
        with its nearest observed neighbour.
        """
        return _features(clean, self._limits, self._reference)


@brief
def _clean(
    magnitudes: np.ndarray, passed: np.ndarray, limits: np.ndarray, vega: np.ndarray, w1: int, w2: int
) -> tuple[np.ndarray, np.ndarray]:
    n_rows = magnitudes.shape[1]
    clean = np.full((limits.shape[1], n_rows), np.nan, np.float32)
    flags = np.zeros(n_rows, np.int32)
    # The reddest detected band short of WISE, against which the Vega tests are made.
    anchors = np.full(n_rows, -1, np.int32)
    for position, band in enumerate(passed):
        low, high = limits[_LOW, band], limits[_HIGH, band]
        can_anchor = band < (w1 if w1 >= 0 else w2)
        values, target = magnitudes[position], clean[band]
        for row in range(n_rows):
            value = values[row]
            missing = not value > 0
            usable = (value > low) & (value < high)
            undetected = (value >= NOT_DETECTED) & (value < NOT_DETECTED + 1) & (high > 0)
            target[row] = NOT_DETECTED if undetected else value if usable else np.nan
            flags[row] |= _UNDETECTED if undetected else 0 if usable else _MISSING if missing else _OUT_OF_RANGE
            anchors[row] = band if usable & can_anchor else anchors[row]

    for row in range(n_rows):
        first = clean[w1, row] if w1 >= 0 else np.nan
        second = clean[w2, row] if w2 >= 0 else np.nan
        has_first, has_second = first < NOT_DETECTED, second < NOT_DETECTED
        if anchors[row] >= 0 and (has_first or has_second):
            test = 0 if has_first and has_second else 1 if has_first else 2
            infrared = _VEGA_WEIGHTS[test, 0] * first if has_first else 0.0
            infrared += _VEGA_WEIGHTS[test, 1] * second if has_second else 0.0
            if clean[anchors[row], row] + infrared > vega[anchors[row], test]:
                flags[row] |= _VEGA
                for band in (w1, w2):
                    if band >= 0:
                        clean[band, row] = np.nan
    for row, is_enough in enumerate(has_enough_bands(clean)):
        flags[row] |= 0 if is_enough else _NO_ESTIMATE
    return clean, flags


@brief
def has_enough_bands(clean: np.ndarray) -> np.ndarray:
    """Three bands observed, of which two, and so a colour, were detected."""
    observed, detected = np.zeros((2, clean.shape[1]), np.int32)
    for band in range(len(clean)):
        for row in range(clean.shape[1]):
            observed[row] += clean[band, row] > 0
            detected[row] += clean[band, row] < NOT_DETECTED
    return (observed >= FEWEST_BANDS) & (detected >= 2)


@brief
def _features(clean: np.ndarray, limits: np.ndarray, reference: int) -> np.ndarray:
    features = np.empty_like(clean)
    filled = np.empty((len(clean), LANES), np.float32)
    for start in range(0, clean.shape[1], LANES):
        # From red to blue, which leaves `offset` at the bluest observed band; then back, filling the gaps.
        offset = splat(0.0)
        for band in range(len(clean) - 1, -1, -1):
            value = load(clean, band, start)
            value = where(value == NOT_DETECTED, limits[_FAINT, band], value)
            store(filled, band, 0, value)
            offset = where(value > 0.0, value - limits[_TYPICAL, band], offset)
        for band in range(len(clean)):
            value = load(filled, band, 0)
            value = where(value > 0.0, value, offset + limits[_TYPICAL, band])
            offset = value - limits[_TYPICAL, band]
            store(filled, band, 0, value)
            if band > 0:
                store(features, band, start, load(filled, band - 1, 0) - value)
        store(features, 0, start, load(filled, reference, 0))
    return features
