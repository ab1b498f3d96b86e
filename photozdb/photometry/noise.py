"""Photometric noise. Tables are (bands, rows), and fluxes are in nanomaggies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from photozdb.photometry.bands import Band

MAG = 2.5 / math.log(10)
NOT_DETECTED = 99.0
# The scatter of real magnitudes about their spectrum's that errors leave out: calibration, apertures, variability.
SCATTER = 0.015
# The variance of a band that was not observed, in mag².
_NO_INFORMATION = 1e6
# The 5σ depth of each filter set's best-known survey, in AB magnitudes, by short name. WISE's is of forced photometry.
_DEPTHS: dict[str | None, dict[str | None, float]] = {
    "sdss": {"u": 22.3, "g": 23.3, "r": 23.0, "i": 22.5, "z": 21.0},
    "wise": {"w1": 21.4, "w2": 20.8},
    "ps1": {"g": 23.3, "r": 23.2, "i": 23.1, "z": 22.3, "y": 21.4},
    "decam": {"u": 23.5, "g": 24.7, "r": 24.2, "i": 23.8, "z": 23.2, "y": 21.8},
    "lsst": {"u": 25.6, "g": 26.9, "r": 26.9, "i": 26.4, "z": 25.6, "y": 24.8},
    "hsc": {"g": 26.5, "r": 26.4, "i": 26.2, "z": 25.2, "y": 24.4},
    "cfht": {"u": 26.0, "g": 26.4, "r": 26.0, "i": 25.6, "z": 24.6},
    "gaia": {"bp": 21.3, "g": 23.5, "rp": 20.8},
    "euclid": {"vis": 26.2, "y": 24.3, "j": 24.5, "h": 24.4},
    "galex": {"fuv": 22.6, "nuv": 22.7},
    "twomass": {"j": 17.5, "h": 17.3, "ks": 16.9},
}
_OTHER_DEPTH = 24.0
# SDSS publishes asinh magnitudes (Lupton, Gunn & Szalay 1999), softened by these fluxes.
_SOFTENING = {"u": 0.14, "g": 0.09, "r": 0.12, "i": 0.18, "z": 0.74}


def to_flux(magnitudes: np.ndarray) -> np.ndarray:
    return np.exp((22.5 - magnitudes) / MAG)


def to_magnitude(flux: np.ndarray) -> np.ndarray:
    return 22.5 - MAG * np.log(flux)


def typical_sigma(bands: Sequence[Band]) -> np.ndarray:
    """(bands, 1): the flux error of a faint object."""
    return to_flux(np.array([[_DEPTHS.get(band.filters, {}).get(band.short, _OTHER_DEPTH)] for band in bands])) / 5


def softening(bands: Sequence[Band]) -> np.ndarray:
    """(bands, 1): 0 for a band of ordinary magnitudes."""
    return np.array([[_SOFTENING.get(band.name, 0.0)] for band in bands])


def _asinh_magnitudes(flux: np.ndarray, sigma: np.ndarray, softening: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With their errors. A softening of 0 gives ordinary magnitudes."""
    length = np.sqrt(flux**2 + 4 * softening**2)
    return to_magnitude((flux + length) / 2), MAG * sigma / length


def observe(
    true: np.ndarray,
    sigma: np.ndarray,
    softening: np.ndarray,
    rng: np.random.Generator,
    *,
    scatter: np.ndarray | float = SCATTER,
    threshold: np.ndarray | float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Magnitudes and their errors, after `scatter` in magnitudes and noise of `sigma` in flux.

    Where there is no softening, a flux below `threshold` × `sigma` is not detected, and its error is the 1σ limit.
    """
    first, second = rng.standard_normal((2, *true.shape), np.float32)
    flux = to_flux(true + scatter * first) + sigma * second
    is_detected = (softening > 0) | (flux > threshold * sigma)
    magnitudes, errors = _asinh_magnitudes(np.where(is_detected, flux, sigma), sigma, softening)
    return np.where(is_detected, magnitudes, NOT_DETECTED), np.where(is_detected, errors, magnitudes)


@dataclass(frozen=True)
class Fluxes:
    """Real rows. A flux is 0 if it was not detected and NaN if not observed, and its error is NaN if unknown."""

    flux: np.ndarray
    sigma: np.ndarray
    scatter: np.ndarray | float = SCATTER

    @classmethod
    def of(cls, magnitudes: np.ndarray, errors: np.ndarray | None, softening: np.ndarray | float) -> "Fluxes":
        """The inverse of `observe`."""

        def between(values: np.ndarray, low: float, high: float) -> np.ndarray:
            return np.where((values > low) & (values < high), values, np.nan)

        is_undetected, errors = magnitudes == NOT_DETECTED, np.nan * magnitudes if errors is None else errors
        plain = to_flux(between(magnitudes, 1, 40))
        flux, sigma = plain - softening**2 / plain, (plain + softening**2 / plain) * between(errors, 0, 99) / MAG
        return cls(np.where(is_undetected, 0, flux), np.where(is_undetected, to_flux(between(errors, 10, 40)), sigma))

    def __getitem__(self, rows: slice | np.ndarray) -> "Fluxes":
        return replace(self, flux=self.flux[:, rows], sigma=self.sigma[:, rows])

    def with_noise(self, sigma: np.ndarray, scatter: np.ndarray | float = SCATTER) -> "Fluxes":
        """`sigma` takes the place of unknown errors."""
        return Fluxes(self.flux, np.where(np.isnan(self.sigma), sigma, self.sigma), scatter)

    def residuals(self, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Observed − `expected` magnitudes, (bands, rows, cells); their variances; and their change with the flux.

        Noise is Gaussian in flux. So the two are compared as asinh magnitudes, once `expected` has been scaled to the
        row's best band, and the difference is turned back into magnitudes by the slope there.
        """
        is_observed = np.isfinite(self.flux)[..., None]
        flux, sigma = (
            np.where(is_observed, table[..., None], 1).astype(expected.dtype) for table in (self.flux, self.sigma)
        )
        observed, error = _asinh_magnitudes(flux, sigma, sigma)
        floor = np.where(is_observed, np.square(self.scatter)[..., None], _NO_INFORMATION).astype(expected.dtype)
        best = (error**2 + floor)[..., 0].argmin(axis=0), np.arange(flux.shape[1])
        shift = observed[best] - expected[best]
        model = to_flux((expected + shift).clip(0, 40))
        softened, model_error = _asinh_magnitudes(model, sigma, sigma)
        slope = np.where(is_observed, (model * model_error / (MAG * sigma)).clip(1e-3), 1)
        residuals = np.where(is_observed, shift + (observed - softened) / slope, 0)
        return residuals, (error / slope) ** 2 + floor, error / (sigma * slope)
