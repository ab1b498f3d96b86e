"""`train --templates`: the population as a catalog would have seen it, to train on in the place of spectra.

The catalog's rows give the magnitudes, the gaps and the noise to simulate, and the shares of the kinds. Its labelled
rows, if it has any, correct the zero points and join the simulated ones.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from photozdb.console import notice
from photozdb.errors import PhotozError
from photozdb.model.objects import Objects
from photozdb.model.sample import Sample
from photozdb.model.signature import FEWEST_BANDS, Inputs
from photozdb.photometry import noise, population
from photozdb.photometry.bands import Band
from photozdb.photometry.kinds import KINDS, STAR, UNKNOWN
from photozdb.photometry.noise import Fluxes
from photozdb.photometry.population import ALL_KINDS, Cells

# More of a catalog's rows than this teach nothing new.
CATALOG_ROWS = 50_000
_SIMULATED_ROWS = 36_000
# A simulated row weighs this much of a labelled one. This many labelled rows of a kind halve its simulated ones.
_SIMULATED_WEIGHT, _HALVING = 0.1, 3_000
# However rare a kind is, it gets this share of the simulated rows, and this much of the prior.
_LEAST_ROWS, _LEAST_PRIOR = 0.12, 0.02
# In magnitudes: the zero points' prior, and the values of a band's scatter that are tried.
_ZERO_POINT_ERROR = 0.05
_SCATTERS = noise.SCATTER * 1.6 ** np.arange(8)
# For a band without errors: the signal-to-noise ratios that are tried at its 90th percentile of magnitude.
_FAINT_RATIOS = 2.0 ** np.arange(-2, 7)
# Where the search starts: a place in that list, and a scatter.
_FIRST_RATIO, _FIRST_SCATTER = 4, 0.04
_QUANTILES = (np.arange(40) + 0.5) / 40
# What the population's real rows have measured: wavelengths in Å, and the narrowest band in ln λ.
_MEASURED, _NARROWEST = ((3_200, 10_500), (29_000, 52_000)), 0.06
# Their faintest magnitude in the i band, and its wavelength.
_FAINTEST, _I_BAND = 24.5, 7_500


def training_sample(bands: Sequence[Band], catalog_rows: Sample, labelled: Sample | None, seed: int) -> Sample:
    """Simulated rows, then the `labelled` ones, all with kinds and weights. `catalog_rows`' labels are not read."""
    if lacking := [band.name for band in bands if band.curve is None]:
        raise PhotozError(
            f"--templates needs each band's filter curve, and has none for {', '.join(lacking)}. Name known filters "
            f"with load --filters, give a curve with load --curve {lacking[0]}=FILE, or choose other --bands."
        )
    rng, cells = np.random.default_rng(seed), population.seen_through(bands)
    # Even SDSS's magnitudes are ordinary ones if they were made from fluxes, and then some are not detected.
    softening = noise.softening(bands) * (catalog_rows.magnitudes != noise.NOT_DETECTED).all(axis=1, keepdims=True)
    real = _usable(bands, _fluxes(catalog_rows[rng.permutation(len(catalog_rows))], softening))
    _tell_limits(bands, real)
    sigmas = np.array([_possible_sigmas(flux, sigma) for flux, sigma in zip(real.flux, real.sigma, strict=True)])
    if labelled:
        rows = labelled[rng.permutation(np.flatnonzero(_has_redshift(labelled)))[:1_000]]
        fluxes = _fluxes(rows, softening).with_noise(sigmas[:, [_FIRST_RATIO]], _FIRST_SCATTER)
        offsets = _zero_points(cells, fluxes, rows, rng)
        cells = cells.shifted(offsets)
        notice(f"Zero points from the labelled rows, catalog − population: {_listed(bands, offsets, '+.3f')}.")

    # The likelihood's cost grows as the square of the number of bands.
    sigma, scatter, likelihoods = _fit_noise(cells, real[: np.clip(30_000 // len(bands) ** 2, 100, 1_000)], sigmas)
    _tell_noise(bands, real, sigma, scatter)
    simulated, prior = _simulate(cells, real, real.with_noise(sigma, scatter), softening, likelihoods, rng)
    notice(f"The catalog's colours suggest these shares: {', '.join(map('{} {:.0%}'.format, KINDS, prior))}.")
    if labelled:
        fluxes = _fluxes(labelled, softening).with_noise(sigma, scatter)
        labelled = _with_kinds(labelled, fluxes, cells.with_shares(dict(enumerate(prior))), rng)
    return _joined(simulated, labelled or simulated[:0], prior + _LEAST_PRIOR, rng)


def _usable(bands: Sequence[Band], fluxes: Fluxes) -> Fluxes:
    fluxes = fluxes[(fluxes.flux > 0).sum(axis=0) >= 2]
    empty = [band.name for band, flux in zip(bands, fluxes.flux, strict=True) if not (flux > 0).any()]
    if len(bands) - len(empty) < FEWEST_BANDS:
        raise PhotozError(
            f"--templates needs colours in {FEWEST_BANDS} bands, and no row has one with {', '.join(empty)}. "
            "Choose other --bands, or loosen --where."
        )
    if empty:
        notice(f"No row has a magnitude in {', '.join(empty)}, which the model will not use.")
    return fluxes


def _possible_sigmas(flux: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """The flux errors to try for a band's rows that have none. If other rows have one, theirs is the only choice."""
    if np.isfinite(sigma).any():
        return np.full_like(_FAINT_RATIOS, np.nanmedian(sigma))
    return (np.percentile(flux[flux > 0], 10) if (flux > 0).any() else 1) / _FAINT_RATIOS


def _kinds(sample: Sample) -> np.ndarray:
    return np.full(len(sample), UNKNOWN, np.int8) if sample.inputs.kinds is None else sample.inputs.kinds


def _has_redshift(sample: Sample) -> np.ndarray:
    """A star's is known to be 0."""
    return np.isfinite(sample.z_spec) | (_kinds(sample) == STAR)


def _fluxes(sample: Sample, softening: np.ndarray) -> Fluxes:
    return Fluxes.of(sample.magnitudes, sample.inputs.errors, softening)


def _zero_points(cells: Cells, fluxes: Fluxes, rows: Sample, rng: np.random.Generator) -> np.ndarray:
    """The catalog's magnitudes − the population's, by stochastic EM. Rows are weighted as by Student's t."""
    offsets, prior = np.zeros(len(cells.means)), np.eye(len(cells.means)) / _ZERO_POINT_ERROR**2
    for _ in range(12):
        shifted = cells.shifted(offsets)
        residuals, precisions = shifted.precisions(fluxes, shifted.choose(fluxes, rows.z_spec, _kinds(rows), rng))
        scores = np.einsum("rab,rb->ra", precisions, residuals)
        trust = (5 + np.isfinite(fluxes.flux).sum(axis=0)) / (6 + (scores * residuals).sum(axis=1))
        offsets += np.linalg.solve(np.einsum("r,rab->ab", trust, precisions) + prior, trust @ scores - prior @ offsets)
        # Brighter or fainter in every band is how the rows were chosen, and no zero point.
        offsets -= np.median(offsets)
    return offsets


def _fit_noise(cells: Cells, fluxes: Fluxes, sigmas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By maximum likelihood, for each band: its flux error where the catalog gives none, and its scatter beyond its
    errors. Also each row's likelihood for each kind, (rows, kinds), in units of its own."""
    likely = np.flatnonzero(cells.weights > 2e-5)
    everywhere = np.broadcast_to(likely, (fluxes.flux.shape[1], len(likely)))
    noises = np.array([sigmas[:, _FIRST_RATIO], np.full(len(sigmas), _FIRST_SCATTER)])[..., None]

    def log_likelihood(noises: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        return cells.log_likelihood(fluxes.with_noise(*noises), candidates)

    for _ in range(2):
        # A row's posterior over all cells is dear. A few draws from it serve for other noises too, by reweighting.
        log_posterior = log_likelihood(noises, everywhere) + np.log(cells.weights[likely])
        posterior = np.exp(log_posterior - log_posterior.max(axis=1, keepdims=True))
        draws = likely[[np.searchsorted(row.cumsum(), _QUANTILES * row.sum()) for row in posterior]]
        before = log_likelihood(noises, draws)
        for band, possible in enumerate(sigmas):
            for part, values in enumerate([np.unique(possible), _SCATTERS]):
                trials = np.repeat(noises[None], len(values), axis=0)
                trials[:, part, band, 0] = values
                gains = logsumexp(
                    [log_likelihood(trial, draws) - before for trial in trials], axis=2, b=1 / len(_QUANTILES)
                )
                # Each row has a limited say, or those of bad photometry would set the noise of all. A band so noisy
                # that it says little of its scatter gets a small one.
                noises = trials[(gains.clip(-3, 3).mean(axis=1) - trials[:, 1, band, 0] ** 2 / 2).argmax()]
    return noises[0], noises[1], posterior @ (cells.kinds[likely, None] == ALL_KINDS)


def _simulate(
    cells: Cells,
    real: Fluxes,
    filled: Fluxes,
    softening: np.ndarray,
    likelihoods: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Sample, np.ndarray]:
    """Rows that are each as bright and as noisy as a real one, its donor; and the kinds' shares among the real ones.

    `filled` is `real` with the noise that was fitted.
    """
    count = real.flux.shape[1]
    band_weights = np.isfinite(real.flux).mean(axis=1) / np.median(filled.sigma, axis=1) ** 2
    brightness, donors = _brightness(real.flux, band_weights), rng.integers(count, size=_SIMULATED_ROWS)
    # Few rows say little of the magnitudes to expect.
    wanted = brightness[donors] + rng.normal(0, 0.05 + 2 / np.sqrt(count), len(donors))
    shares = _shares(likelihoods, brightness[: len(likelihoods)], wanted)
    chances = _LEAST_ROWS + (1 - len(KINDS) * _LEAST_ROWS) * shares
    kinds = (rng.random(len(donors)) > chances.cumsum(axis=0)[:-1]).sum(axis=0).astype(np.int8)
    true, z_spec = _draw_as_bright(cells, kinds, wanted, band_weights, rng)
    magnitudes, errors = _observe(true, filled, softening, donors, rng)
    errors[np.isnan(real.sigma[:, donors] + magnitudes)] = np.nan
    inputs = Inputs(magnitudes, np.arange(len(true)), None if np.isnan(errors).all() else errors, kinds=kinds)
    return Sample(inputs, z_spec, Objects.simulated(len(donors))), shares.mean(axis=1)


def _brightness(flux: np.ndarray, band_weights: np.ndarray) -> np.ndarray:
    """The magnitude of a weighted mean of each row's fluxes."""
    return noise.to_magnitude(band_weights @ np.nan_to_num(flux).clip(0) / (band_weights @ np.isfinite(flux)))


def _shares(likelihoods: np.ndarray, brightness: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """(kinds, wanted): the kinds' shares at each brightness `wanted`, by EM in a few bins of the real rows'."""
    bins = np.array_split(np.argsort(brightness), 1 + len(brightness) // 250)
    shares = np.ones((len(bins), len(KINDS)))
    for share, rows in zip(shares, bins, strict=True):
        for _ in range(50):
            posterior = likelihoods[rows] * share
            share[:] = (posterior / posterior.sum(axis=1, keepdims=True)).mean(axis=0) + 1e-6
    return np.array([np.interp(wanted, [np.median(brightness[rows]) for rows in bins], share) for share in shares.T])


def _draw_as_bright(
    cells: Cells, kinds: np.ndarray, wanted: np.ndarray, band_weights: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Magnitudes and redshifts. Beyond a kind's range, its faintest or brightest objects are moved there."""
    pool, pool_z, pool_kinds = cells.draw(20 * len(kinds), rng)
    brightness = _brightness(noise.to_flux(pool), band_weights)
    chosen = np.empty(len(kinds), int)
    for kind in ALL_KINDS:
        members, rows = np.flatnonzero(pool_kinds == kind), kinds == kind
        members = members[np.argsort(brightness[members])]
        sought = wanted[rows].clip(*np.percentile(brightness[members], [0.2, 98])) + rng.normal(0, 0.15, rows.sum())
        chosen[rows] = members.take(np.searchsorted(brightness[members], sought), mode="clip")
    return pool[:, chosen] + wanted - brightness[chosen], pool_z[chosen]


def _observe(
    true: np.ndarray, real: Fluxes, softening: np.ndarray, donors: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Magnitudes and errors. Each row has the gaps and the depth of its donor, and the shot noise of its own flux."""
    sigmas, thresholds = real.sigma[:, donors], np.zeros((len(true), 1))
    for band in np.flatnonzero((real.flux > 0).any(axis=1)):
        flux, sigma = real.flux[band], real.sigma[band]
        detected = np.flatnonzero(flux > 0)
        bins = np.array_split(detected[np.argsort(flux[detected])], min(50, 1 + len(detected) // 20))
        middles, usual = ([np.median(values[rows]) for rows in bins] for values in (flux, sigma))
        at_own, at_donors = np.interp([noise.to_flux(true[band]), np.nan_to_num(flux[donors])], middles, usual)
        sigmas[band] *= at_own / at_donors
        thresholds[band] = min(np.percentile((flux / sigma)[detected], 0.2), 5) * (flux == 0).any()
    magnitudes, errors = noise.observe(true, sigmas, softening, rng, scatter=real.scatter, threshold=thresholds)
    # A catalog that never marks a band as not detected has no value for a negative flux.
    is_left_out = (magnitudes == noise.NOT_DETECTED) & (real.flux != 0).all(axis=1, keepdims=True)
    return np.where(is_left_out | np.isnan(real.flux[:, donors]), np.nan, magnitudes), errors


def _with_kinds(labelled: Sample, fluxes: Fluxes, cells: Cells, rng: np.random.Generator) -> Sample:
    """A row with just a redshift is taken for a galaxy or a quasar, by their posterior."""
    kinds = _kinds(labelled).copy()
    rows = np.flatnonzero(kinds == UNKNOWN)
    kinds[rows] = cells.kinds[cells.choose(fluxes[rows], labelled.z_spec[rows], kinds[rows], rng)]
    return replace(labelled, inputs=replace(labelled.inputs, kinds=kinds))


def _joined(simulated: Sample, labelled: Sample, prior: np.ndarray, rng: np.random.Generator) -> Sample:
    """The more labelled rows a kind has, the fewer simulated ones it keeps. Its total weight sets its prior."""
    counts = np.bincount(_kinds(labelled)[_has_redshift(labelled)], minlength=len(KINDS))
    simulated = simulated[rng.random(len(simulated)) < (_HALVING / (_HALVING + counts))[_kinds(simulated)]]
    real = np.ones(len(labelled)) if labelled.weights is None else labelled.weights / labelled.weights.mean()
    joined, weights = Sample.concatenate([simulated, labelled]), np.append([_SIMULATED_WEIGHT] * len(simulated), real)
    kinds = _kinds(joined)
    totals = prior * _SIMULATED_WEIGHT * len(simulated) + np.bincount(_kinds(labelled), real, len(KINDS))
    return replace(joined, weights=weights * totals[kinds] / np.bincount(kinds, weights)[kinds])


def _listed(bands: Sequence[Band], values: np.ndarray, style: str) -> str:
    """The bands whose value is not NaN."""
    pairs = zip(bands, values.ravel(), strict=True)
    return ", ".join(f"{band.name} {value:{style}}" for band, value in pairs if not np.isnan(value))


def _tell_limits(bands: Sequence[Band], real: Fluxes) -> None:
    beyond, narrow, distances = [], [], []
    for band in bands:
        wavelengths, responses = band.response()
        light = np.cumsum(responses * np.gradient(np.log(wavelengths)))
        blue, middle, red = np.interp([0.05, 0.5, 0.95], light / light[-1], wavelengths)
        beyond += [band.name] * (not any(low < middle < high for low, high in _MEASURED))
        narrow += [band.name] * bool(np.log(red / blue) < _NARROWEST)
        distances.append(abs(np.log(middle / _I_BAND)))
    if beyond:
        notice(
            f"Beyond the wavelengths that the population has seen (0.32 to 1.05 μm, and WISE's): {', '.join(beyond)}. "
            "There it rests on model spectra and on other redshifts."
        )
    if narrow:
        notice(f"Narrower than any band that the population has seen: {', '.join(narrow)}. It knows only strong lines.")
    like_i = int(np.argmin(distances))
    if (share := np.mean(real.flux[like_i] < noise.to_flux(np.array(_FAINTEST)))) > 0.05:
        notice(
            f"{share:.0%} of the rows are fainter than {bands[like_i].name} = {_FAINTEST}, beyond the depth that the "
            "population has seen. It is extrapolated there, so expect more outliers than p(z) allows."
        )


def _tell_noise(bands: Sequence[Band], real: Fluxes, sigma: np.ndarray, scatter: np.ndarray) -> None:
    lacks_errors = (np.isnan(real.sigma).all(axis=1) & (real.flux > 0).any(axis=1))[:, None]
    if depths := _listed(bands, np.where(lacks_errors, noise.to_magnitude(5 * sigma), np.nan), ".1f"):
        notice(f"With no errors to go by, the scatter of the colours gives these 5σ depths: {depths}.")
    if unlike := _listed(bands, np.where(scatter > 0.2, scatter, np.nan), ".1f"):
        notice(
            f"Beyond their noise, magnitudes differ from the population's by about: {unlike}. "
            "Check the filters, and that the magnitudes are AB."
        )
