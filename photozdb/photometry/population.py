"""The population of stars, galaxies and quasars, which can be seen through any filter curves.

A spectrum is ln f_ν on a rest-frame grid: its kind's mean, plus a few dozen basis spectra. Each kind is a Gaussian
mixture over redshift and the coefficients of that basis, fitted to real photometry by scripts/fit_population.py.
Magnitudes are linearised about each component's own mean spectrum. So in a *cell*, which is one component at one step
of redshift, the magnitudes in any bands are a multivariate Gaussian.

Tables are (bands, rows) of corrected AB magnitudes. Kinds are the codes in `kinds`, and a star's redshift is NaN.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from photozdb.photometry import noise
from photozdb.photometry.bands import Band
from photozdb.photometry.kinds import GALAXY, KINDS, QUASAR, STAR, UNKNOWN
from photozdb.photometry.noise import MAG, Fluxes

PATH = Path(__file__).parents[1] / "data" / "population.safetensors"
ALL_KINDS = (STAR, GALAXY, QUASAR)
# Of ln λ, and of ln(1 + z).
STEP = 0.01
# ln of the rest wavelength in Å.
GRID = np.arange(np.log(300), np.log(60_000), STEP)
# The middle of each step, up to z = 7.2. Stars are in the first.
REDSHIFTS = np.expm1((np.arange(210) + 0.5) * STEP)
# Work is done in pieces of about this many numbers, which stay in the cache.
_CHUNK = 400_000


def redshift_step(z: np.ndarray) -> np.ndarray:
    return (np.log1p(np.nan_to_num(z).clip(0, REDSHIFTS[-1])) / STEP).astype(int)


def log_redshift(z: np.ndarray) -> np.ndarray:
    """The variable in which a component's redshifts are Gaussian."""
    return np.log(z + 0.02)


def _transmission() -> np.ndarray:
    """(steps, GRID): the mean share of light that the intergalactic medium passes, in the form of Madau (1995)."""
    rest, stretch = np.exp(GRID), 1 + REDSHIFTS[:, None]
    lines = {1216: 0.0036, 1026: 0.0017, 973: 0.0012, 950: 0.00093}
    forest = sum(depth * (rest < line) * (rest * stretch / line) ** 3.46 for line, depth in lines.items())
    continuum = 0.25 * stretch**2.5 * (1 - np.minimum(rest / 912, 1) ** 2.5)
    return np.exp(-0.75 * forest - 0.6 * continuum.clip(0, 20))


def throughput(bands: Sequence[Band]) -> np.ndarray:
    """(steps, bands, GRID): the weight of each rest wavelength in a band's flux. Past its ends a spectrum is flat."""
    edges = np.concatenate([[-np.inf], GRID[1:] - STEP / 2, [np.inf]]) + np.log1p(REDSHIFTS)[:, None]
    shares = []
    for band in bands:
        wavelengths, responses = band.response()
        area = np.append(0, np.cumsum((responses[1:] + responses[:-1]) * np.diff(np.log(wavelengths))))
        shares.append(np.diff(np.interp(edges, np.log(wavelengths), area / area[-1])))
    return np.stack(shares, axis=1) * _transmission()[:, None]


@dataclass(frozen=True)
class Cells:
    """The population in some bands. Cells are numbered by component, and then by step."""

    kinds: np.ndarray  # (cells,)
    weights: np.ndarray  # (cells,)
    means: np.ndarray  # (bands, cells)
    covariances: np.ndarray  # (bands, bands, cells)

    def select(self, bands: np.ndarray) -> "Cells":
        return replace(self, means=self.means[bands], covariances=self.covariances[np.ix_(bands, bands)])

    def shifted(self, offsets: np.ndarray) -> "Cells":
        return replace(self, means=self.means + offsets[:, None].astype(np.float32))

    def with_shares(self, shares: Mapping[int, float]) -> "Cells":
        """The weights of each kind add up to its share, or to 0 if it has none."""
        totals = np.bincount(self.kinds, self.weights, len(KINDS)).clip(1e-300)
        return replace(
            self,
            weights=self.weights
            / totals[self.kinds]
            * np.take([shares.get(kind, 0) for kind in ALL_KINDS], self.kinds),
        )

    def draw(self, rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Magnitudes without noise, redshifts and kinds."""
        counts = rng.multinomial(rows, self.weights / self.weights.sum())
        cells, magnitudes = rng.permutation(np.arange(len(counts)).repeat(counts)), np.empty((len(self.means), rows))
        for part in _chunks(rows, len(self.means) ** 2):
            deviates = rng.standard_normal((len(cells[part]), len(self.means)), np.float32)
            scatter = np.einsum("rab,rb->ar", self._roots.take(cells[part], axis=0), deviates)
            magnitudes[:, part] = self.means.take(cells[part], axis=1) + scatter
        z, kinds = np.expm1((cells % len(REDSHIFTS) + rng.uniform(size=rows)) * STEP), self.kinds[cells]
        return magnitudes, np.where(kinds == STAR, np.nan, z), kinds

    @functools.cached_property
    def _roots(self) -> np.ndarray:
        return _cholesky(self.covariances.transpose(2, 0, 1)).astype(np.float32)

    def log_likelihood(self, fluxes: Fluxes, cells: np.ndarray) -> np.ndarray:
        """Of each row's fluxes in each of its `cells`, which are (rows, candidates)."""
        size, total = len(self.means), np.zeros(cells.shape, np.float32)
        for rows in _chunks(len(cells), cells.shape[1] * size**2):
            residuals, variances, jacobians = fluxes[rows].residuals(self.means.take(cells[rows], axis=1))
            covariances = self.covariances.take(cells[rows], axis=2)
            # Gaussian elimination, a band at a time and for all cells at once, which is far quicker than LAPACK here.
            for band in range(size):
                pivot, rest = covariances[band, band].clip(0) + variances[band], slice(band + 1, size)
                total[rows] += np.log(jacobians[band] / np.sqrt(pivot)) - residuals[band] ** 2 / pivot / 2
                gain = covariances[band, rest] / pivot
                residuals[rest] -= gain * residuals[band]
                for other in range(band + 1, size):
                    covariances[other, other:] -= gain[other - band - 1] * covariances[band, other:]
        return total

    def choose(self, fluxes: Fluxes, z: np.ndarray, kinds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A cell for each row of known redshift, drawn from its posterior. Its kind may be UNKNOWN."""
        chosen, firsts = np.empty(len(z), int), np.arange(0, len(self.weights), len(REDSHIFTS))
        log_weights, of_kind = np.log(self.weights + 1e-300), self.kinds[firsts]
        for rows in _chunks(len(z), len(firsts)):
            cells, given = redshift_step(z[rows])[:, None] + firsts, kinds[rows, None]
            log_prior = np.where(
                np.where(given == UNKNOWN, of_kind != STAR, of_kind == given), log_weights[cells], -np.inf
            )
            log_posterior = log_prior + self.log_likelihood(fluxes[rows], cells)
            chosen[rows] = cells[np.arange(len(cells)), (log_posterior + rng.gumbel(size=cells.shape)).argmax(axis=1)]
        return chosen

    def precisions(self, fluxes: Fluxes, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's residuals in its cell, (rows, bands), and the inverse of their covariance."""
        residuals, variances, _ = fluxes.residuals(self.means[:, cells, None].astype(float))
        covariances = self.covariances[..., cells].transpose(2, 0, 1)
        return residuals[..., 0].T, np.linalg.inv(covariances + variances.transpose(1, 0, 2) * np.eye(len(self.means)))


def _chunks(rows: int, numbers_a_row: int) -> Iterable[slice]:
    size = max(1, _CHUNK // numbers_a_row)
    return (slice(start, start + size) for start in range(0, rows, size))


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
        return noise.to_magnitude(flux[..., 0]), -MAG * sums / flux

    def cells(self, kind: int, magnitudes: np.ndarray, gradients: np.ndarray) -> Cells:
        """From what `linearise` gave."""
        t, size = log_redshift(REDSHIFTS), magnitudes.shape[2]
        offsets = t - self.centres[:, None]
        density = np.exp(-((offsets / self.widths[:, None]) ** 2) / 2) * np.gradient(t)
        weights = self.weights[:, None] * density / density.sum(axis=1, keepdims=True)
        means = magnitudes + offsets[..., None] * np.einsum("ksbd,kd->ksb", gradients, self.trends.astype(np.float32))
        spread = gradients.reshape(len(weights), -1, gradients.shape[3]) @ self.covariances.astype(np.float32)
        covariances = spread.reshape(gradients.shape) @ gradients.swapaxes(2, 3)
        return Cells(
            np.full(weights.size, kind, np.int8),
            weights.ravel() / weights.sum(),
            np.ascontiguousarray(means.reshape(-1, size).T, np.float32),
            np.ascontiguousarray(covariances.reshape(-1, size, size).transpose(1, 2, 0)),
        )


def seen_through(bands: Sequence[Band], kinds: Iterable[int] = ALL_KINDS) -> Cells:
    """The weights of each kind add up to 1."""
    arrays, weights, parts = load_file(PATH), throughput(bands), []
    for kind in kinds:
        mixture = Mixture(*(arrays[f"{KINDS[kind]}.{field.name}"] for field in fields(Mixture)))
        parts.append(mixture.cells(kind, *mixture.linearise(weights)))
    return Cells(*(np.concatenate([getattr(part, field.name) for part in parts], axis=-1) for field in fields(Cells)))


def draw(
    bands: Sequence[Band], rows: int, *, kinds: Mapping[int, float] | None = None, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Magnitudes without noise, redshifts and kinds. `kinds` gives each kind's share, and by default they are equal."""
    cells = seen_through(bands, kinds).with_shares(kinds) if kinds else seen_through(bands)
    return cells.draw(rows, np.random.default_rng(seed))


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
    fluxes = Fluxes.of(magnitudes, errors, noise.softening(bands)).with_noise(noise.typical_sigma(bands))
    rng, size, completed = np.random.default_rng(seed), len(bands), np.empty((len(wanted), len(z)))
    joint = seen_through([*bands, *wanted], ALL_KINDS if UNKNOWN in kinds else np.unique(kinds))
    given = joint.select(np.arange(size))
    for rows in _chunks(len(z), len(joint.means) ** 2):
        cells = given.choose(fluxes[rows], z[rows], kinds[rows], rng)
        residuals, precisions = given.precisions(fluxes[rows], cells)
        covariances = joint.covariances[size:, :, cells].transpose(2, 0, 1)
        gain = covariances[..., :size] @ precisions
        roots = _cholesky(covariances[..., size:] - gain @ covariances[..., :size].swapaxes(1, 2))
        changes = gain @ residuals[..., None] + roots @ rng.standard_normal((len(cells), len(wanted), 1))
        completed[:, rows] = joint.means[size:, cells] + changes[..., 0].T
    return completed
