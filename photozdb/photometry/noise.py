"""Photometric noise. Tables are (bands, rows), and fluxes are in nanomaggies."""

from collections.abc import Sequence

import numpy as np

from photozdb.photometry.bands import Band

MAG = 2.5 / np.log(10)
NOT_DETECTED = 99.0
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


def to_flux(magnitudes: np.ndarray) -> np.ndarray:
    return np.exp((22.5 - magnitudes) / float(MAG))


def to_magnitude(flux: np.ndarray) -> np.ndarray:
    return 22.5 - float(MAG) * np.log(flux)


def typical_sigma(bands: Sequence[Band]) -> np.ndarray:
    """(bands, 1): the flux error of a faint object."""
    return to_flux(np.array([[_DEPTHS.get(band.filters, {}).get(band.short, _OTHER_DEPTH)] for band in bands])) / 5


def fluxes(magnitudes: np.ndarray, errors: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Fluxes, which are 0 if not detected and NaN if not observed, and their errors, which are NaN if unknown."""
    is_undetected = (magnitudes >= NOT_DETECTED) & (magnitudes < NOT_DETECTED + 1)
    flux = np.where(is_undetected, 0, to_flux(_between(magnitudes, 1, 40)))
    errors = np.full_like(flux, np.nan) if errors is None else errors
    return flux, np.where(is_undetected, to_flux(_between(errors, 10, 40)), flux * _between(errors, 0, 90) / MAG)


def _between(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.where((values > low) & (values < high), values, np.nan)


def asinh_magnitudes(flux: np.ndarray, sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Magnitudes that any flux has, and their errors (Lupton, Gunn & Szalay 1999), softened by the flux errors."""
    length = np.sqrt(flux**2 + 4 * sigma**2)
    return to_magnitude((flux + length) / 2), float(MAG) * sigma / length


def observe(
    true: np.ndarray, sigma: np.ndarray, scatter: np.ndarray | float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Asinh magnitudes and their errors, after `scatter` in magnitudes and noise of `sigma` in flux."""
    first, second = rng.standard_normal((2, *true.shape), np.float32)
    return asinh_magnitudes(to_flux(true + scatter * first) + sigma * second, sigma)
