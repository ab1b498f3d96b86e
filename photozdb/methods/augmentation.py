"""Damaged copies of training rows, which teach a network to do without bands, errors or features, and with noise."""

import numpy as np

from photozdb.kernels.inputs import NOT_DETECTED, POGSON
from photozdb.methods.interface import Training
from photozdb.photometry.features import is_detected

# The shares of rows that are shown without their optional bands, and with random gaps.
_WITHOUT_OPTIONAL, _WITH_GAPS = 0.05, 0.08
# The chance that an optional band is left out if it is the only one, as WISE counts, and if it is one of several.
_ALONE_LOST, _EACH_LOST = 0.25, 0.4
# Detection limits to impose: on what share of rows, between which percentiles of each band, and on what share of
# the bands. A few are shallow. Many are deep, which touches only rare objects, such as dropouts.
_LIMITS = [(0.03, 50, 99, 0.4), (0.3, 99, 99.7, 0.8)]
# The shares of rows that are shown without errors, and with more noise: up to this many times their own.
_WITHOUT_ERRORS, _NOISIER, _MOST_NOISE = 0.3, 0.4, 5
# The share of rows that are shown without features, and the share that lose some of their errors or features.
_WITHOUT_FEATURES, _WITH_NULLS = 0.1, 0.1


class Augmenter:
    """Its limits come from `rows`, the (rows, items) of a clean table."""

    def __init__(self, training: Training, rows: np.ndarray) -> None:
        self._layout = training.photometry.layout
        self._n_bands = len(self._layout.bands)
        self._optional = np.setdiff1d(self._layout.bands, training.required)
        self._wise = np.flatnonzero(np.isin(self._optional, training.photometry.wise))
        self._chance_lost = _ALONE_LOST if len(self._optional) <= max(len(self._wise), 1) else _EACH_LOST
        detected = [values[is_detected(values)] for values in rows[:, : self._n_bands].T]
        self._depths = [
            np.column_stack([_percentiles(values, np.linspace(low, high, 64)) for values in detected])
            for _, low, high, _ in _LIMITS
        ]

    def __call__(self, rng: np.random.Generator, rows: np.ndarray) -> np.ndarray:
        """Damage `rows` in place, and give their clean table."""
        n_errors = len(self._layout.errors)
        magnitudes, errors, features = np.split(rows, [self._n_bands, self._n_bands + n_errors], axis=1)
        if n_errors:
            # A row without errors is never a noisier copy, so its p(z) suits the training set's own depth.
            fate = rng.random(len(rows))
            errors[fate < _WITHOUT_ERRORS] = np.nan
            noisier = np.flatnonzero(fate > 1 - _NOISIER)
            magnitudes[noisier], errors[noisier] = _with_noise(rng, magnitudes[noisier], errors[noisier])
        self._impose_limits(rng, magnitudes, errors)
        self._drop_bands(rng, magnitudes)
        features[_some(rng, rows, _WITHOUT_FEATURES)] = np.nan
        patchy = _some(rng, rows, _WITH_NULLS)
        others = rows[patchy, self._n_bands :]
        rows[patchy, self._n_bands :] = np.where(rng.random(others.shape) < 0.3, np.nan, others)
        return np.ascontiguousarray(rows.T)

    def _impose_limits(self, rng: np.random.Generator, magnitudes: np.ndarray, errors: np.ndarray) -> None:
        for (share, _, _, chance), depths in zip(_LIMITS, self._depths, strict=True):
            limited = _some(rng, magnitudes, share)
            values, limits = magnitudes[limited], depths[rng.integers(len(depths), size=len(limited))]
            places, bands = np.nonzero((values > limits) & (values < NOT_DETECTED))
            is_lost = rng.random(len(places)) < chance
            places, bands = places[is_lost], bands[is_lost]
            magnitudes[limited[places], bands] = NOT_DETECTED
            if errors.size:
                has_error = errors[limited[places], bands] > 0
                errors[limited[places], bands] = np.where(has_error, limits[places, bands], np.nan)

    def _drop_bands(self, rng: np.random.Generator, magnitudes: np.ndarray) -> None:
        magnitudes[np.ix_(_some(rng, magnitudes, _WITHOUT_OPTIONAL), self._optional)] = np.nan
        is_lost = rng.random((len(magnitudes), len(self._optional)), np.float32) < self._chance_lost
        if len(self._wise) == 2:
            # W1 and W2 mostly come together.
            is_lost[:, self._wise[1]] = is_lost[:, self._wise[0]] ^ (rng.random(len(magnitudes)) < 0.05)
        magnitudes[:, self._optional] = np.where(is_lost, np.nan, magnitudes[:, self._optional])

        # Keep from three bands to all but one, mostly the latter. Rows that have gaps already keep three too.
        gapped = _some(rng, magnitudes, _WITH_GAPS)
        absent = np.isnan(magnitudes[gapped])
        ranks = (rng.random(absent.shape) + absent).argsort(axis=1).argsort(axis=1)
        spare = np.maximum((~absent).sum(axis=1) - 3, 0)
        kept = 3 + (spare * np.sqrt(rng.random(len(gapped)))).astype(int)
        magnitudes[gapped] = np.where(ranks < kept[:, None], magnitudes[gapped], np.nan)


def _percentiles(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.percentile(values, shares, method="lower") if len(values) else np.full(len(shares), np.inf)


def _some(rng: np.random.Generator, rows: np.ndarray, share: float) -> np.ndarray:
    return rng.integers(len(rows), size=int(share * len(rows)))


def _with_noise(rng: np.random.Generator, magnitudes: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same objects in a shallower survey, whose depth differs from band to band. Fluxes are in units of σ."""
    f, pogson, is_limit = np.float32, np.float32(POGSON), magnitudes == NOT_DETECTED
    spread = f(0.25) * rng.standard_normal(errors.shape, f)
    log_factor = np.maximum(f(np.log(_MOST_NOISE)) * rng.random((len(errors), 1), f) + spread, 0)
    flux, kept = pogson / errors, np.exp(-log_factor)
    limit = np.where(is_limit, errors, magnitudes + pogson * np.log(flux)) - pogson * log_factor
    flux = flux * ~is_limit * kept + np.sqrt(1 - kept * kept) * rng.standard_normal(errors.shape, f)
    # Surveys give up on a flux anywhere from 0 to 1σ.
    is_lost = flux < f(0.02) + rng.random((len(errors), 1), f) ** 2
    flux = np.maximum(flux, f(0.02))
    noisy = np.where(is_lost, f(NOT_DETECTED), limit - pogson * np.log(flux))
    return np.where(np.isnan(errors), magnitudes, noisy), np.where(is_lost, limit, pogson / flux)
