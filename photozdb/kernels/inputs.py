"""From a row's values to a network's inputs.

A *clean* table is float32, and holds each band's magnitude, then each band's error if the model takes errors, then
its further features, scaled. NaN means not observed, 99 not detected, and any other value is one that it can use.
"""

from typing import Any, NamedTuple

import numpy as np

from photozdb.kernels.compiled import inline, kernel, subroutine
from photozdb.kernels.lanes import (
    LANES,
    absolute,
    bits,
    blocks,
    get,
    load,
    log,
    maximum,
    put,
    splat,
    sqrt,
    store,
    where,
)

NOT_DETECTED = 99.0
FLAG_MISSING, FLAG_NOT_DETECTED, FLAG_OUT_OF_RANGE, FLAG_VEGA = 1, 2, 4, 8
FLAG_NO_ESTIMATE, FLAG_UNFAMILIAR, FLAG_CONTAMINANT = 16, 32, 64
# The rows of a table of limits.
LOW, HIGH, FAINT, TYPICAL = range(4)
# The Vega tests, as weights of W1 and W2: (z−W1) + 1.63 (W1−W2), z−W1 and z−W2.
VEGA_WEIGHTS = np.array([[0.63, -1.63], [-1.0, 0.0], [0.0, -1.0]])
# Magnitudes for each factor of e in flux.
POGSON = 2.5 / np.log(10)
_LEAST_NOISE, _LARGEST_FEATURE = 0.002, 1e4


class Layout(NamedTuple):
    """Which rows of a clean table go into a network's inputs."""

    bands: np.ndarray
    # One for each of `bands`, or none.
    errors: np.ndarray
    features: np.ndarray
    # The place in `bands` of the one whose magnitude is an input.
    reference: int
    # (4, all the model's bands)
    limits: np.ndarray


@kernel(nogil=False)
def clean_magnitudes(
    magnitudes: np.ndarray,
    passed: np.ndarray,
    limits: np.ndarray,
    vega: np.ndarray,
    wise: tuple[int, int],
    clean: np.ndarray,
    flags: np.ndarray,
    anchors: np.ndarray,
) -> None:
    """Fill `clean` with the bands that were `passed` and NaN, and `flags` with what is wrong with them.

    `anchors` is for each row's reddest detected band short of WISE, against which the Vega tests are made.
    """
    w1, w2 = wise
    for item in range(len(clean)):
        for row in range(len(flags)):
            clean[item, row] = np.nan
    for row in range(len(flags)):
        flags[row], anchors[row] = 0, -1
    has_wise = False
    for position in range(len(passed)):
        band = passed[position]
        low, high = limits[LOW, band], limits[HIGH, band]
        can_anchor = band < (w1 if w1 >= 0 else w2)
        has_wise |= (band == w1) | (band == w2)
        values, target = magnitudes[position], clean[band]
        for row in range(len(flags)):
            value = values[row]
            usable = (value > low) & (value < high)
            undetected = ((value >= NOT_DETECTED) & (value < NOT_DETECTED + 1) | (value == np.inf)) & (high > 0)
            target[row] = NOT_DETECTED if undetected else value if usable else np.nan
            fault = FLAG_OUT_OF_RANGE if value > 0 else FLAG_MISSING
            flags[row] |= FLAG_NOT_DETECTED if undetected else 0 if usable else fault
            anchors[row] = band if usable & can_anchor else anchors[row]

    for row in range(len(flags) if has_wise else 0):
        first = clean[w1, row] if w1 >= 0 else np.nan
        second = clean[w2, row] if w2 >= 0 else np.nan
        has_first, has_second = first < NOT_DETECTED, second < NOT_DETECTED
        if anchors[row] >= 0 and (has_first | has_second):
            test = 0 if has_first & has_second else 1 if has_first else 2
            infrared = VEGA_WEIGHTS[test, 0] * first if has_first else 0.0
            infrared += VEGA_WEIGHTS[test, 1] * second if has_second else 0.0
            if clean[anchors[row], row] + infrared > vega[anchors[row], test]:
                drop_wise(clean, flags, wise, row)


@inline
def drop_wise(clean: np.ndarray, flags: np.ndarray, wise: tuple[int, int], row: int) -> None:
    flags[row] |= FLAG_VEGA
    for band in wise:
        if band >= 0:
            clean[band, row] = np.nan


@kernel(nogil=False)
def clean_errors(
    errors: np.ndarray, passed: np.ndarray, limits: np.ndarray, is_learned: np.ndarray, clean: np.ndarray
) -> None:
    """Beside a 99, an error is the 1σ limiting magnitude, and must be within the band's range."""
    for position in range(len(passed)):
        band = passed[position]
        low, high = limits[LOW, band], limits[HIGH, band]
        magnitudes, values, target = clean[band], errors[position], clean[len(is_learned) + band]
        for row in range(len(values) if is_learned[band] else 0):
            value = values[row]
            is_limit = (magnitudes[row] == NOT_DETECTED) & (value > low) & (value < high)
            is_error = (magnitudes[row] < NOT_DETECTED) & (value > 0) & (value < NOT_DETECTED)
            target[row] = value if is_limit | is_error else np.nan


@kernel(nogil=False)
def clean_features(features: np.ndarray, scale: np.ndarray, clean: np.ndarray) -> None:
    for feature in range(scale.shape[1]):
        for row in range(clean.shape[1]):
            value = features[feature, row]
            scaled = min(max((value - scale[0, feature]) / scale[1, feature], -_LARGEST_FEATURE), _LARGEST_FEATURE)
            clean[len(clean) - scale.shape[1] + feature, row] = scaled if np.isfinite(value) else np.nan


@inline
def enough_bands(clean: np.ndarray, start: int, bands: np.ndarray) -> Any:
    """Whether three are observed, of which two, and so a colour, were detected."""
    observed, detected = splat(0.0), splat(0.0)
    for place in range(len(bands)):
        value = load(clean, bands[place], start)
        observed += where(value > 0.0, 1.0, 0.0)
        detected += where(value < NOT_DETECTED, 1.0, 0.0)
    return (observed > 2.5) & (detected > 1.5)


@kernel(nogil=False)
def mark_enough_bands(clean: np.ndarray, bands: np.ndarray, marks: np.ndarray) -> None:
    for start in range(0, clean.shape[1], LANES):
        store(marks, 0, start, where(enough_bands(clean, start, bands), 1.0, 0.0))


def input_counts(layout: Layout) -> tuple[int, int]:
    """How many of the inputs are measurements, which come first and are scaled, and how many there are in all."""
    n_measurements = len(layout.bands) + len(layout.errors) + len(layout.features)
    return n_measurements, n_measurements + len(layout.bands) + len(layout.features) + bool(len(layout.errors))


@subroutine
def encode(clean: np.ndarray, start: int, layout: Layout, inputs: np.ndarray) -> None:
    """Fill a block with the inputs of the rows from `start` on, as yet unscaled. They are, in order:

    - the reference magnitude, and the colours of adjacent bands. A magnitude with an error is an asinh magnitude,
      softened by its own flux error σ. Without one, a band that was not detected takes its faint limit. One that was
      not observed takes a typical colour with its nearest observed neighbour
    - for each error, ln(σ / hypot(flux, 2σ)), or NaN; and each feature, or NaN
    - for each band, 1 if not observed and −1 if not detected; for each feature, 1 if NULL
    - the share of the observed bands that lack an error
    """
    n_bands, n_errors, n_features, limits = len(layout.bands), len(layout.errors), len(layout.features), layout.limits
    first_state = n_bands + n_errors + n_features
    # From red to blue, which leaves `offset` at the bluest observed band; then back, filling the gaps.
    offset, observed, with_error = splat(0.0), splat(1e-6), splat(0.0)
    for place in range(n_bands - 1, -1, -1):
        band = layout.bands[place]
        value = load(clean, band, start)
        is_limit, is_observed = value == NOT_DETECTED, value > 0.0
        put(inputs, first_state + place, where(is_limit, -1.0, where(is_observed, 0.0, 1.0)))
        value = where(is_limit, limits[FAINT, band], value)
        if n_errors:
            error = load(clean, layout.errors[place], start)
            has_error, ratio = (error > 0.0) & is_observed, maximum(error * (1 / POGSON), _LEAST_NOISE)
            root = sqrt(ratio * ratio + 0.25)
            value = where(has_error, where(is_limit, error, value - log(root + 0.5) * POGSON), value)
            put(inputs, n_bands + place, where(has_error, log(where(is_limit, 1.0, ratio / root) * 0.5), np.nan))
            observed += where(is_observed, 1.0, 0.0)
            with_error += where(has_error, 1.0, 0.0)
        put(inputs, place, value)
        offset = where(is_observed, value - limits[TYPICAL, band], offset)

    bluer = reference = offset
    for place in range(n_bands):
        value, typical = get(inputs, place), limits[TYPICAL, layout.bands[place]]
        value = where(value > 0.0, value, offset + typical)
        put(inputs, place, bluer - value)
        offset, bluer = value - typical, value
        if place == layout.reference:
            reference = value
    put(inputs, 0, reference)

    for place in range(n_features):
        value = load(clean, layout.features[place], start)
        put(inputs, n_bands + n_errors + place, value)
        put(inputs, first_state + n_bands + place, where(value == value, 0.0, 1.0))
    if n_errors:
        put(inputs, first_state + n_bands + n_features, 1.0 - with_error / observed)


@subroutine
def standardise(inputs: np.ndarray, scale: np.ndarray, target: np.ndarray) -> int:
    """Copy a block of inputs, with the measurements centred, scaled and through asinh, and 0 for NaN.

    Gives a bit for each of the first 63 that is 0 in every lane, as absent errors and most bands' states are.
    """
    zeros = 0
    for item in range(len(inputs)):
        value = get(inputs, item)
        if item < scale.shape[1] and bits(value == value):
            x = (value - scale[0, item]) / scale[1, item]
            size = log(absolute(x) + sqrt(x * x + 1.0))
            value = where(x < 0.0, 0.0 - size, where(x == x, size, 0.0))
        is_nonzero = absolute(value) > 0.0
        put(target, item, where(is_nonzero, value, 0.0))
        zeros |= ((bits(is_nonzero) == 0) & (item < 63)) << (item & 63)
    return zeros


@kernel
def encode_table(clean: np.ndarray, layout: Layout, scale: np.ndarray, inputs: np.ndarray) -> None:
    block = blocks(1, len(inputs))[0]
    for start in range(0, clean.shape[1], LANES):
        encode(clean, start, layout, block)
        standardise(block, scale, block)
        for item in range(len(inputs)):
            store(inputs, item, start, get(block, item))
