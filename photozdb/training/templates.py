"""`train --templates`: the population as a catalog would have seen it, to train on in the place of spectra.

The catalog's rows give the magnitudes, the gaps and the noise to simulate, and the shares of the kinds. Its labelled
rows, if it has any, correct the zero points and join the simulated ones.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from photozdb.console import notice
from photozdb.errors import PhotozError
from photozdb.model.objects import Objects
from photozdb.model.sample import Sample
from photozdb.model.signature import Inputs
from photozdb.photometry import noise, population
from photozdb.photometry.bands import Band
from photozdb.photometry.kinds import KINDS, STAR, UNKNOWN
from photozdb.photometry.noise import Fluxes
from photozdb.photometry.population import ALL_KINDS, Cells

# More of a catalog's rows than this teach nothing new.
CATALOG_ROWS = 50_000
_SIMULATED_ROWS = 45_000
# How many labelled rows all the simulated ones are worth.
_SIMULATED_WORTH = 5_000
# Each kind gets this share of the simulated rows at least, so that the model can answer for a rare one.
_LEAST_SHARE = 0.1
# In magnitudes: the zero points' prior, and the values of a band's scatter that are tried.
_ZERO_POINT_ERROR = 0.05
_SCATTERS = noise.SCATTER * 1.6 ** np.arange(8)
# For a band without errors: the signal-to-noise ratios that are tried for its 90th percentile of magnitude.
_FAINT_RATIOS = 2.0 ** np.arange(7)


def training_sample(bands: Sequence[Band], catalog_rows: Sample, labelled: Sample | None, seed: int) -> Sample:
    """Simulated rows, then the `labelled` ones. The labels of `catalog_rows` are not read."""
    rng, cells = np.random.default_rng(seed), population.seen_through(bands)
    fluxes = _usable(bands, catalog_rows.inputs)
    fluxes = fluxes[rng.permutation(fluxes.flux.shape[1])]
    faint = np.nanpercentile(np.where(fluxes.flux > 0, fluxes.flux, np.nan), 10, axis=1, keepdims=True)
    if labelled:
        offsets = _zero_points(cells, labelled, faint / 8, rng)
        cells = replace(cells, means=cells.means + offsets[:, None].astype(np.float32))
        notice(f"Zero points, from {len(labelled):,} labelled rows: {_listed(bands, offsets, '+.3f')}.")

    # The likelihood's cost grows as the square of the number of bands.
    studied = fluxes[: np.clip(30_000 // len(bands) ** 2, 100, 1_000)]
    sigma, scatter, likelihoods = _fit_noise(cells, studied, faint, rng)
    _tell_limits(bands, fluxes, sigma, scatter)

    rows = max(_SIMULATED_ROWS - 2 * len(labelled or ()), _SIMULATED_WORTH)
    filled = replace(fluxes.with_sigma(sigma), scatter=scatter)
    band_weights = np.isfinite(filled.flux).mean(axis=1) / np.median(filled.sigma, axis=1) ** 2
    brightness, donors = _brightness(filled, band_weights), rng.integers(fluxes.flux.shape[1], size=rows)
    # Few rows say little of the magnitudes to expect.
    wanted = brightness[donors] + rng.normal(0, 0.05 + 2 / np.sqrt(len(brightness)), rows)
    kinds = _draw_kinds(likelihoods, brightness[: len(likelihoods)], wanted, rng)
    true, z_spec = _draw_as_bright(cells, kinds, wanted, band_weights, rng)
    magnitudes, errors = _observe(true, filled, donors, rng)
    errors[np.isnan(fluxes.sigma[:, donors])] = np.nan
    inputs = Inputs(magnitudes, catalog_rows.inputs.passed, None if np.isnan(errors).all() else errors, None, kinds)
    simulated = Sample(inputs, z_spec, Objects.simulated(rows, seed))
    shares = ", ".join(f"{kind} {share:.0%}" for kind, share in zip(KINDS, np.bincount(kinds) / rows, strict=True))
    notice(f"Simulated {rows:,} rows with the catalog's magnitudes and noise: {shares}.")
    if not labelled:
        return simulated
    worth = _SIMULATED_WORTH * (1 if labelled.weights is None else labelled.weights.mean())
    return Sample.concatenate([replace(simulated, weights=np.full(rows, worth / rows)), labelled])


def _usable(bands: Sequence[Band], inputs: Inputs) -> Fluxes:
    fluxes = Fluxes.of(inputs.magnitudes, inputs.errors)
    fluxes = fluxes[(fluxes.flux > 0).sum(axis=0) >= 2]
    if empty := [band.name for band, flux in zip(bands, fluxes.flux, strict=True) if not (flux > 0).any()]:
        raise PhotozError(
            f"no row has a colour with {', '.join(empty)}, so --templates cannot learn the noise there. "
            "Choose other --bands, or loosen --where."
        )
    return fluxes


def _zero_points(cells: Cells, labelled: Sample, sigma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The catalog's magnitudes − the population's, by stochastic EM. Rows are weighted as by Student's t."""
    rows = labelled[rng.permutation(len(labelled))[:1_000]]
    fluxes = replace(Fluxes.of(rows.magnitudes, rows.inputs.errors).with_sigma(sigma), scatter=2 * noise.SCATTER)
    kinds = np.full(len(rows), UNKNOWN) if rows.inputs.kinds is None else rows.inputs.kinds
    is_placed = np.isfinite(rows.z_spec) | (kinds == STAR)
    fluxes, z_spec, kinds = fluxes[is_placed], rows.z_spec[is_placed], kinds[is_placed]
    offsets, prior = np.zeros(len(cells.means)), np.eye(len(cells.means)) / _ZERO_POINT_ERROR**2
    for _ in range(12):
        shifted = replace(cells, means=cells.means + offsets[:, None].astype(np.float32))
        residuals, precisions = shifted.precisions(fluxes, shifted.choose(fluxes, z_spec, kinds, rng))
        scores = np.einsum("rab,rb->ra", precisions, residuals)
        trust = (5 + np.isfinite(fluxes.flux).sum(axis=0)) / (6 + (scores * residuals).sum(axis=1))
        offsets += np.linalg.solve(np.einsum("r,rab->ab", trust, precisions) + prior, trust @ scores - prior @ offsets)
        # Brighter or fainter in every band is how the rows were chosen, and no zero point.
        offsets -= np.median(offsets)
    return offsets


def _fit_noise(
    cells: Cells, fluxes: Fluxes, faint: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By maximum likelihood, for each band: its flux error where the catalog gives none, and its scatter beyond its
    errors. Also each row's likelihood for each kind, (rows, kinds), in units of its own."""
    rows, likely = fluxes.flux.shape[1], np.flatnonzero(cells.weights > 1e-5)
    noises = np.array([faint / 8, np.full_like(faint, _SCATTERS[2])])

    def log_likelihood(noises: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        return cells.log_likelihood(replace(fluxes.with_sigma(noises[0]), scatter=noises[1]), candidates)

    # Each row's posterior over all cells is found once. A few draws from it then serve for any noise, by reweighting.
    log_posterior = log_likelihood(noises, np.broadcast_to(likely, (rows, len(likely)))) + np.log(cells.weights[likely])
    posterior = np.exp(log_posterior - log_posterior.max(axis=1, keepdims=True))
    candidates = likely[[np.searchsorted(row.cumsum(), np.linspace(0.01, 0.99, 50) * row.sum()) for row in posterior]]
    first = log_likelihood(noises, candidates)

    def gain(noises: np.ndarray) -> float:
        # No row has more than a limited say, or those of bad photometry would set the noise of all.
        return float(np.logaddexp.reduce(log_likelihood(noises, candidates) - first, axis=1).clip(1, 7).sum())

    for band in [*range(len(faint))] * 2:
        lacks_errors = (np.isnan(fluxes.sigma[band]) & np.isfinite(fluxes.flux[band])).any()
        for part, values in ((0, faint[band] / _FAINT_RATIOS), (1, _SCATTERS))[0 if lacks_errors else 1 :]:
            trials = np.repeat(noises[None], len(values), axis=0)
            trials[:, part, band, 0] = values
            noises = max(trials, key=gain)
    return noises[0], noises[1], posterior @ (cells.kinds[likely, None] == ALL_KINDS)


def _brightness(fluxes: Fluxes, band_weights: np.ndarray) -> np.ndarray:
    """The magnitude of a weighted mean of each row's fluxes."""
    return noise.to_magnitude(band_weights @ np.nan_to_num(fluxes.flux) / (band_weights @ np.isfinite(fluxes.flux)))


def _draw_kinds(
    likelihoods: np.ndarray, brightness: np.ndarray, wanted: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Kinds for rows of the brightness `wanted`. Their shares are found by EM, in a few bins of the real rows'."""
    bins, shares = np.array_split(np.argsort(brightness), 1 + len(brightness) // 250), []
    for rows in bins:
        share = np.ones(len(KINDS))
        for _ in range(50):
            posterior = likelihoods[rows] * share
            share = (posterior / posterior.sum(axis=1, keepdims=True)).mean(axis=0) + 1e-6
        shares.append(np.cumsum(_LEAST_SHARE + (1 - len(KINDS) * _LEAST_SHARE) * share))
    middles = [np.median(brightness[rows]) for rows in bins]
    edges = np.array([np.interp(wanted, middles, edge) for edge in np.transpose(shares)[:-1]])
    return (rng.random(len(wanted)) > edges).sum(axis=0).astype(np.int8)


def _draw_as_bright(
    cells: Cells, kinds: np.ndarray, wanted: np.ndarray, band_weights: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Magnitudes and redshifts. Beyond a kind's range, its faintest or brightest objects are moved there."""
    pool, pool_z, pool_kinds = cells.draw(20 * len(kinds), rng)
    brightness = _brightness(Fluxes(noise.to_flux(pool), pool), band_weights)
    chosen = np.empty(len(kinds), int)
    for kind in ALL_KINDS:
        members, rows = np.flatnonzero(pool_kinds == kind), kinds == kind
        members = members[np.argsort(brightness[members])]
        sought = wanted[rows].clip(*np.percentile(brightness[members], [0.2, 98])) + rng.normal(0, 0.15, rows.sum())
        chosen[rows] = members.take(np.searchsorted(brightness[members], sought), mode="clip")
    return pool[:, chosen] + wanted - brightness[chosen], pool_z[chosen]


def _observe(
    true: np.ndarray, real: Fluxes, donors: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Magnitudes and errors. Each row has the gaps and the depth of its donor, and the shot noise of its own flux."""
    magnitudes, errors = np.empty((2, *true.shape))
    scatters = np.broadcast_to(real.scatter, (len(true), 1))
    for band, (flux, sigma, scatter) in enumerate(zip(real.flux, real.sigma, scatters, strict=True)):
        detected = np.flatnonzero(flux > 0)
        bins = np.array_split(detected[np.argsort(flux[detected])], min(50, 1 + len(detected) // 20))
        trend = [[np.median(values[rows]) for rows in bins] for values in (flux, sigma)]
        own = (
            sigma[donors]
            * np.interp(noise.to_flux(true[band]), *trend)
            / np.interp(np.nan_to_num(flux[donors]), *trend)
        )
        # A band that is never marked as not detected must have a magnitude for any flux.
        threshold = np.percentile((flux / sigma)[detected], 0.2).clip(max=5) if (flux == 0).any() else None
        magnitudes[band], errors[band] = noise.observe(true[band], own, scatter, rng, threshold=threshold)
    is_absent = np.isnan(real.flux[:, donors])
    return np.where(is_absent, np.nan, magnitudes), np.where(is_absent, np.nan, errors)


def _listed(bands: Sequence[Band], values: np.ndarray, style: str) -> str:
    return ", ".join(f"{band.name} {value:{style}}" for band, value in zip(bands, values.ravel(), strict=True))


def _tell_limits(bands: Sequence[Band], fluxes: Fluxes, sigma: np.ndarray, scatter: np.ndarray) -> None:
    notice(_listed(bands, noise.to_magnitude(5 * sigma), ".1f") + _listed(bands, scatter, ".3f"))
