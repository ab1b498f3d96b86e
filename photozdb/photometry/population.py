"""The population of stars, galaxies and quasars, which can be seen through any filter curves.

A spectrum is ln f_ν on a rest-frame grid: its kind's mean, plus a few dozen basis spectra. Each kind is a Gaussian
mixture over redshift and the coefficients of that basis, fitted to real photometry by scripts/fit_population.py.
Magnitudes are linearised about each component's own mean spectrum. So in a *cell*, which is one component at one step
of redshift, the magnitudes in any bands are a multivariate Gaussian.

Tables are (bands, rows) of corrected AB magnitudes. Kinds are the codes in `kinds`, and a star's redshift is NaN.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from photozdb.photometry import noise
from photozdb.photometry.bands import Band
from photozdb.photometry.kinds import KINDS, STAR
from photozdb.photometry.noise import MAG

PATH = Path(__file__).parents[1] / "data" / "population.safetensors"
# Of ln λ, and of ln(1 + z).
STEP = 0.01
# ln of the rest wavelength in Å.
GRID = np.arange(np.log(300), np.log(60_000), STEP)
# The highest redshift of each kind.
Z_TOP = (0.0, 5.0, 7.2)
# The scatter of real magnitudes about their spectrum's that errors leave out: calibration, apertures, variability.
SCATTER = 0.015
# That of a band which was not observed, in mag².
_NO_INFORMATION = 1e6
_CHUNK = 200_000


def redshifts(kind: int) -> np.ndarray:
    """The middle of each of a kind's steps of redshift."""
    return np.expm1(np.arange(STEP / 2, np.log1p(Z_TOP[kind]) + STEP, STEP))


def redshift_step(z: np.ndarray, kind: int) -> np.ndarray:
    return (np.log1p(np.nan_to_num(z).clip(0, Z_TOP[kind])) / STEP).astype(int)


def log_redshift(z: np.ndarray) -> np.ndarray:
    """The variable in which a component's redshifts are Gaussian."""
    return np.log(z + 0.02)


def _transmission(z: np.ndarray) -> np.ndarray:
    """(steps, GRID): the mean share of light that the intergalactic medium passes, in the form of Madau (1995)."""
    rest, stretch = np.exp(GRID), 1 + z[:, None]
    lines = {1216: 0.0036, 1026: 0.0017, 973: 0.0012, 950: 0.00093}
    forest = sum(depth * (rest < line) * (rest * stretch / line) ** 3.46 for line, depth in lines.items())
    continuum = 0.25 * stretch**2.5 * (1 - np.minimum(rest / 912, 1) ** 2.5)
    return np.exp(-0.75 * forest - 0.6 * continuum.clip(0, 10))


def throughput(bands: Sequence[Band], z: np.ndarray) -> np.ndarray:
    """(steps, bands, GRID): the weight of each rest wavelength in a band's flux. Past its ends a spectrum is flat."""
    edges = np.concatenate([[-np.inf], GRID[1:] - STEP / 2, [np.inf]]) + np.log1p(z)[:, None]
    shares = []
    for band in bands:
        wavelengths, responses = band.response()
        area = np.append(0, np.cumsum((responses[1:] + responses[:-1]) * np.diff(np.log(wavelengths))))
        shares.append(np.diff(np.interp(edges, np.log(wavelengths), area / area[-1])))
    return np.stack(shares, axis=1) * _transmission(z)[:, None]


@dataclass(frozen=True)
class Photometry:
    """Real rows: fluxes, NaN if not observed; their errors; and the scatter in magnitudes to add to those."""

    flux: np.ndarray
    sigma: np.ndarray
    scatter: np.ndarray | float = SCATTER

    def __getitem__(self, rows: slice | np.ndarray) -> "Photometry":
        return Photometry(self.flux[:, rows], self.sigma[:, rows], self.scatter)

    def residuals(self, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Observed − `expected` magnitudes, (bands, rows, cells); their variances; and the slope of the scale used.

        Noise is Gaussian in flux. So the two are compared as asinh magnitudes, once `expected` has been scaled to the
        row's best band, and the difference is turned back into magnitudes by the slope there.
        """
        is_observed = np.isfinite(self.flux)
        flux, sigma = (np.where(is_observed, table, 1).astype(expected.dtype) for table in (self.flux, self.sigma))
        observed, error = noise.asinh_magnitudes(flux, sigma)
        best = np.where(is_observed, error, np.inf).argmin(axis=0), np.arange(flux.shape[1])
        shift = observed[best][:, None] - expected[best]
        model = noise.to_flux((expected + shift).clip(0, 40))
        softened, model_error = noise.asinh_magnitudes(model, sigma[..., None])
        slope = np.where(is_observed[..., None], (model * model_error / (float(MAG) * sigma[..., None])).clip(1e-3), 1)
        residuals = np.where(is_observed[..., None], shift + (observed[..., None] - softened) / slope, 0)
        floor = np.where(is_observed, np.square(self.scatter), _NO_INFORMATION).astype(expected.dtype)
        return residuals, (error[..., None] / slope) ** 2 + floor[..., None], slope


@dataclass(frozen=True)
class Cells:
    """One kind in some bands: weights (components, steps), and magnitudes' means (bands, cells) and covariances
    (bands, bands, cells). Cells are numbered as the flattened weights are."""

    kind: int
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def select(self, bands: np.ndarray) -> "Cells":
        return Cells(self.kind, self.weights, self.means[bands], self.covariances[np.ix_(bands, bands)])

    def draw(self, rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Magnitudes without noise, and redshifts."""
        counts = rng.multinomial(rows, self.weights.ravel() / self.weights.sum())
        cells = rng.permutation(np.arange(self.weights.size).repeat(counts))
        magnitudes = np.empty((len(self.means), rows))
        for start in range(0, rows, _CHUNK):
            chosen = cells[start : start + _CHUNK]
            deviates = rng.standard_normal((len(chosen), len(self.means)), np.float32)
            scatter = np.einsum("rab,rb->ar", self._roots.take(chosen, axis=0), deviates)
            magnitudes[:, start : start + _CHUNK] = self.means.take(chosen, axis=1) + scatter
        z = np.expm1((cells % self.weights.shape[1] + rng.uniform(size=rows)) * STEP)
        return magnitudes, np.full(rows, np.nan) if self.kind == STAR else z

    @functools.cached_property
    def _roots(self) -> np.ndarray:
        return _cholesky(self.covariances.transpose(2, 0, 1)).astype(np.float32)

    def log_likelihood(self, photometry: Photometry, cells: np.ndarray) -> np.ndarray:
        """Of each row in each of its `cells`, (rows, candidates), but for a constant of the row."""
        size, chunk = len(self.means), max(1, _CHUNK // (cells.shape[1] * len(self.means) * 4))
        total = np.zeros(cells.shape, np.float32)
        for start in range(0, len(cells), chunk):
            rows = slice(start, start + chunk)
            residuals, variances, slope = photometry[rows].residuals(self.means.take(cells[rows], axis=1))
            covariances = self.covariances.take(cells[rows], axis=2)
            # Gaussian elimination, a band at a time and for all cells at once, which is far quicker than LAPACK here.
            for band in range(size):
                pivot, rest = covariances[band, band].clip(0) + variances[band], slice(band + 1, size)
                total[rows] -= (residuals[band] ** 2 / pivot + np.log(pivot * slope[band] ** 2)) / 2
                gain = covariances[band, rest] / pivot
                residuals[rest] -= gain * residuals[band]
                for other in range(band + 1, size):
                    covariances[other, other:] -= gain[other - band - 1] * covariances[band, other:]
        return total

    def choose(self, photometry: Photometry, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A cell for each row of known redshift, drawn from its posterior."""
        count, steps = self.weights.shape
        cells = redshift_step(z, self.kind)[:, None] + steps * np.arange(count)
        log_posterior = self.log_likelihood(photometry, cells) + np.log(self.weights + 1e-300).take(cells)
        return cells[np.arange(len(cells)), (log_posterior + rng.gumbel(size=cells.shape)).argmax(axis=1)]

    def precisions(self, photometry: Photometry, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's residuals in its cell, (rows, bands), and the inverse of their covariance."""
        residuals, variances, _ = photometry.residuals(self.means[:, cells, None].astype(float))
        covariances = self.covariances[..., cells].transpose(2, 0, 1)
        return residuals[..., 0].T, np.linalg.inv(covariances + variances.transpose(1, 0, 2) * np.eye(len(self.means)))


def _cholesky(covariances: np.ndarray) -> np.ndarray:
    # Two bands may have the same curve, and float32 has rounded the covariances.
    padding = 1e-5 * (1 + np.diagonal(covariances, axis1=1, axis2=2)[:, None]) * np.eye(covariances.shape[1])
    return np.linalg.cholesky(covariances + padding)


@dataclass(frozen=True)
class Mixture:
    """One kind's spectra. With K components and D coefficients, of which the first is the overall brightness:"""

    mean: np.ndarray  # (GRID,)
    basis: np.ndarray  # (GRID, D)
    weights: np.ndarray  # (K,)
    centres: np.ndarray  # (K,), of `log_redshift`
    widths: np.ndarray  # (K,)
    coefficients: np.ndarray  # (K, D), at the centre
    trends: np.ndarray  # (K, D), for each unit of `log_redshift` from it
    covariances: np.ndarray  # (K, D, D)

    def linearise(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Through `throughput`'s weights: the magnitudes of each component's own spectrum, (K, steps, bands), and
        their gradients in its coefficients, (K, steps, bands, D)."""
        flat = weights.reshape(-1, len(GRID)).astype(np.float32)
        spectra = np.exp(self.mean + self.coefficients @ self.basis.T)
        sums = np.array([flat @ (spectrum[:, None] * self.basis).astype(np.float32) for spectrum in spectra])
        sums = sums.reshape(len(spectra), *weights.shape[:2], -1)
        flux = sums[..., :1] + np.float32(1e-30)
        return noise.to_magnitude(flux[..., 0]), -float(MAG) * sums / flux

    def cells(self, kind: int, magnitudes: np.ndarray, gradients: np.ndarray) -> Cells:
        """From what `linearise` gave."""
        z, size = redshifts(kind), magnitudes.shape[2]
        offsets = log_redshift(z) - self.centres[:, None]
        density = np.exp(-((offsets / self.widths[:, None]) ** 2) / 2) * (1 + z) / np.exp(log_redshift(z))
        weights = self.weights[:, None] * density / density.sum(axis=1, keepdims=True)
        means = magnitudes + offsets[..., None] * np.einsum("ksbd,kd->ksb", gradients, self.trends.astype(np.float32))
        spread = gradients.reshape(len(weights), -1, gradients.shape[3]) @ self.covariances.astype(np.float32)
        covariances = spread.reshape(gradients.shape) @ gradients.swapaxes(2, 3)
        return Cells(
            kind,
            weights / weights.sum(),
            np.ascontiguousarray(means.reshape(-1, size).T, np.float32),
            np.ascontiguousarray(covariances.reshape(-1, size, size).transpose(1, 2, 0)),
        )


def seen_through(bands: Sequence[Band], kind: int) -> Cells:
    arrays = load_file(PATH)
    mixture = Mixture(**{field.name: arrays[f"{KINDS[kind]}.{field.name}"] for field in fields(Mixture)})
    return mixture.cells(kind, *mixture.linearise(throughput(bands, redshifts(kind))))


def draw(
    bands: Sequence[Band], rows: int, *, kinds: Mapping[int, float] | None = None, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Magnitudes without noise, redshifts and kinds. `kinds` gives each kind's share, and by default they are equal."""
    shares = kinds or dict.fromkeys(range(len(KINDS)), 1.0)
    parts = [seen_through(bands, kind) for kind in shares]
    return draw_mixed(parts, np.array(list(shares.values())), rows, np.random.default_rng(seed))


def draw_mixed(
    parts: Sequence[Cells], shares: np.ndarray, rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    kinds = rng.choice(np.array([cells.kind for cells in parts], np.int8), rows, p=shares / shares.sum())
    magnitudes, z = np.empty((len(parts[0].means), rows)), np.empty(rows)
    for cells in parts:
        members = np.flatnonzero(kinds == cells.kind)
        magnitudes[:, members], z[members] = cells.draw(len(members), rng)
    return magnitudes, z, kinds


def complete(
    bands: Sequence[Band],
    magnitudes: np.ndarray,
    z: np.ndarray,
    kinds: np.ndarray,
    wanted: Sequence[Band],
    *,
    errors: np.ndarray | None = None,
    seed: int,
) -> np.ndarray:
    """The magnitudes in `wanted`, without noise, of real rows of known kind and redshift: one draw from the posterior.

    `magnitudes` may hold NaN and 99. Where there is no error, the depth is taken to be that of the filters' survey.
    """
    flux, sigma = noise.fluxes(magnitudes, errors)
    photometry = Photometry(flux, np.where(np.isnan(sigma), noise.typical_sigma(bands), sigma))
    rng, size = np.random.default_rng(seed), len(bands)
    completed = np.full((len(wanted), len(z)), np.nan)
    for kind in set(kinds.tolist()) & set(range(len(KINDS))):
        joint, members = seen_through([*bands, *wanted], kind), np.flatnonzero(kinds == kind)
        given = joint.select(np.arange(size))
        for rows in np.array_split(members, 1 + 10 * len(members) // _CHUNK):
            cells = given.choose(photometry[rows], z[rows], rng)
            residuals, precisions = given.precisions(photometry[rows], cells)
            covariances = joint.covariances[size:, :, cells].transpose(2, 0, 1)
            gain = covariances[..., :size] @ precisions
            roots = _cholesky(covariances[..., size:] - gain @ covariances[..., :size].swapaxes(1, 2))
            changes = gain @ residuals[..., None] + roots @ rng.standard_normal((len(rows), len(wanted), 1))
            completed[:, rows] = joint.means[size:, cells] + changes[..., 0].T
    return completed
