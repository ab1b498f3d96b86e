"""Magnitudes to features and flags: the same code in training and in SQL.

Magnitudes are (bands, rows) tables of corrected AB values. `kernels.inputs` describes a clean table.
"""

import enum
from collections.abc import Sequence

import numpy as np

from photozdb.kernels import inputs
from photozdb.kernels.compiled import Arrays, checked, read_only, require
from photozdb.kernels.inputs import NOT_DETECTED, VEGA_WEIGHTS, Layout
from photozdb.photometry.bands import WISE, reference_band, short_name

# An optional band with fewer detections than this is not learned, and all its values are out of range.
FEWEST_DETECTIONS = 50
# How far beyond its 0.1th and 99.9th training percentiles a band is still believed.
_MARGIN = 4.0
# Mistaking Vega for AB raises each test by more than twice this, so no limit need lie nearer the median.
_VEGA_HEADROOM = 1.3
_UNSCALED, _NO_ROWS = read_only(np.empty((2, 0), np.float32)), read_only(np.empty(0, np.int64))


class Flag(enum.IntFlag):
    MISSING = inputs.FLAG_MISSING
    NOT_DETECTED = inputs.FLAG_NOT_DETECTED
    OUT_OF_RANGE = inputs.FLAG_OUT_OF_RANGE
    VEGA = inputs.FLAG_VEGA
    NO_ESTIMATE = inputs.FLAG_NO_ESTIMATE
    UNFAMILIAR = inputs.FLAG_UNFAMILIAR
    CONTAMINANT = inputs.FLAG_CONTAMINANT


def _wise(bands: Sequence[str]) -> tuple[int, int]:
    w1, w2 = (bands.index(name) if name in bands else -1 for name in WISE)
    return w1, w2


def is_detected(magnitudes: np.ndarray) -> np.ndarray:
    return (magnitudes > 0) & (magnitudes < NOT_DETECTED)


def learn(
    bands: Sequence[str],
    optional: Sequence[str],
    magnitudes: np.ndarray,
    errors: np.ndarray | None = None,
    features: np.ndarray | None = None,
) -> Arrays:
    """Each band's range, faint limit and typical value; the Vega tests; who has errors; and each feature's scale."""
    detected = np.where(is_detected(magnitudes), magnitudes, np.nan)
    limits = np.zeros((4, len(bands)), np.float32)
    for band, values in enumerate(detected):
        values = values[np.isfinite(values)]
        if len(values) >= (FEWEST_DETECTIONS if bands[band] in optional else 1):
            bright, typical, faint = np.percentile(values, [0.1, 50, 99.9])
            limits[:, band] = max(bright - _MARGIN, 0), faint + _MARGIN, faint, typical

    reference, has_errors = reference_band(bands), np.zeros(len(bands), bool)
    if errors is not None:
        has_errors = (is_detected(errors) & is_detected(magnitudes)).sum(axis=1) >= FEWEST_DETECTIONS
    return {
        "limits": limits,
        "vega": _vega_limits(detected, _wise(bands)),
        "r_band": np.array([reference if short_name(bands[reference]) == "r" else -1], np.int64),
        "has_errors": has_errors,
    } | ({} if features is None else {"features": np.column_stack([_feature_scale(values) for values in features])})


def _vega_limits(detected: np.ndarray, wise: tuple[int, int]) -> np.ndarray:
    """(bands, tests): the most that each test may give, when it is made against that band."""
    limits = np.full((len(detected), len(VEGA_WEIGHTS)), NOT_DETECTED, np.float32)
    w1_w2 = [detected[band] if band >= 0 else np.full(detected.shape[1], np.nan) for band in wise]
    for test, weights in enumerate(VEGA_WEIGHTS):
        infrared = sum(weight * values for weight, values in zip(weights, w1_w2, strict=True) if weight)
        for band, values in enumerate(detected + infrared):
            if np.isfinite(values).any():
                median, high = np.nanpercentile(values, [50, 99.8])
                limits[band, test] = max(high, median + _VEGA_HEADROOM)
    return limits


def _feature_scale(values: np.ndarray) -> tuple[float, float]:
    """The median, and the typical distance from it of the values that differ, as a flag's rare 1s do."""
    values = values[np.isfinite(values)]
    centre = float(np.percentile(values, 50, method="lower")) if len(values) else 0.0
    distances = np.abs(values[values != centre] - centre)
    return centre, 2 * float(np.median(distances)) if len(distances) else 1.0


class Photometry:
    """What a model has learned of its bands, their errors and its further features."""

    def __init__(self, arrays: Arrays, bands: Sequence[str]) -> None:
        self.bands, self.wise = tuple(bands), _wise(bands)
        self._limits = checked(arrays, "limits", np.float32, 4, len(bands))
        self._vega = checked(arrays, "vega", np.float32, len(bands), len(VEGA_WEIGHTS))
        self._r_band = int(checked(arrays, "r_band", np.int64, 1)[0])
        self._has_errors = checked(arrays, "has_errors", np.bool_, len(bands))
        self._scale = checked(arrays, "features", np.float64, 2, None) if "features" in arrays else np.empty((2, 0))
        require((self._scale[1] > 0).all(), "a feature has no scale")

        first_feature = len(bands) * (2 if self._has_errors.any() else 1)
        self._height = first_feature + self._scale.shape[1]
        every_band, errors, features = map(read_only, np.split(np.arange(self._height), [len(bands), first_feature]))
        # All that a clean table holds.
        self.layout = self.layout_of(every_band)._replace(errors=errors, features=features)

    def layout_of(self, bands: np.ndarray) -> Layout:
        """These bands alone. The magnitude that goes with their colours is r, or else the middle one."""
        reference = bands.tolist().index(self._r_band) if self._r_band in bands else len(bands) // 2
        return Layout(read_only(bands), _NO_ROWS, _NO_ROWS, reference, self._limits)

    def clean(
        self,
        magnitudes: np.ndarray,
        passed: np.ndarray,
        errors: np.ndarray | None = None,
        features: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The clean table, and each row's flags so far, from float64 tables as in `Inputs`."""
        n_rows, contiguous = magnitudes.shape[1], np.ascontiguousarray
        clean, (flags, anchors) = np.empty((self._height, n_rows), np.float32), np.empty((2, n_rows), np.int32)
        inputs.clean_magnitudes(
            contiguous(magnitudes), passed, self._limits, self._vega, self.wise, clean, flags, anchors
        )
        if errors is not None and len(self.layout.errors):
            inputs.clean_errors(contiguous(errors), passed, self._limits, self._has_errors, clean)
        if features is not None and len(self.layout.features):
            inputs.clean_features(contiguous(features), self._scale, clean)
        return clean, flags

    def features(self, clean: np.ndarray) -> np.ndarray:
        """(bands, rows): the reference magnitude, then the colours of adjacent bands."""
        return encode(clean, self.layout_of(self.layout.bands))[: len(self.bands)]


def encode(clean: np.ndarray, layout: Layout, scale: np.ndarray = _UNSCALED) -> np.ndarray:
    """(inputs, rows): what a network is given."""
    table = np.empty((inputs.input_counts(layout)[1], clean.shape[1]), np.float32)
    inputs.encode_table(np.ascontiguousarray(clean), layout, read_only(scale), table)
    return table


def learn_scale(clean: np.ndarray, layout: Layout) -> np.ndarray:
    """(2, measurements): the median and interquartile range of each, over the rows that really have it."""
    detected = is_detected(clean[layout.bands])
    is_real = [detected.any(axis=0), *detected[:-1] & detected[1:]]
    is_real += [np.isfinite(clean[item]) for item in (*layout.errors, *layout.features)]
    scale = np.empty((2, len(is_real)), np.float32)
    for item, (values, real) in enumerate(zip(np.nan_to_num(encode(clean, layout)), is_real, strict=False)):
        low, median, high = np.percentile(values[real] if real.any() else values, [25, 50, 75])
        scale[:, item] = median, max(high - low, 0.02 if item < len(detected) else 0.5)
    return scale


def has_enough_bands(clean: np.ndarray, layout: Layout) -> np.ndarray:
    marks = np.empty((1, clean.shape[1]), np.float32)
    inputs.mark_enough_bands(np.ascontiguousarray(clean), layout.bands, marks)
    return marks[0] > 0
