"""Fit the population to the training files in DATA: python scripts/fit_population.py DATA [KIND ...]

Each kind takes two stages. The first fits one Gaussian to ln f_ν on the whole grid, starting from physical spectra,
and keeps its main directions as the basis. The second fits a mixture in that basis by stochastic EM. Both use only
sums over the rows of each cell, so rows of any bands and any noise fit together.

Quasars come last, since Seyferts are made from the fitted galaxies.
"""

import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from population_sources import BANDS, REST, SOURCES, is_visual
from safetensors.numpy import load_file, save_file
from scipy.sparse import csr_array
from sklearn.cluster import KMeans

from photozdb.photometry import noise, population
from photozdb.photometry.kinds import GALAXY, KINDS, QUASAR, STAR
from photozdb.photometry.population import GRID, REDSHIFTS, Cells, Mixture

COMPONENTS = {STAR: 24, GALAXY: 56, QUASAR: 56}
COEFFICIENTS = {STAR: 16, GALAXY: 32, QUASAR: 44}
# Rows beyond this χ² from the one Gaussian have wrong labels or bad photometry.
OUTLIER = {STAR: 60, GALAXY: 45, QUASAR: 60}
LOG_REDSHIFTS = population.log_redshift(REDSHIFTS)


def smooth(length):
    return np.exp(-(((GRID[:, None] - GRID) / length) ** 2) / 2)


def sums_by_cell(cells, samples, chosen, *, robust=False):
    """Over the rows of each cell, with weights w, residuals r and precisions P: Σ w, Σ w P, Σ w P r and Σ w P r rᵀ P.

    If `robust`, rows are weighted as by Student's t. Also gives each sample's χ².
    """
    count, size = cells.means.T.shape
    counts, scores = np.zeros(count), np.zeros((count, size))
    precisions, squares = np.zeros((2, count, size, size))
    misfits = []
    for rows, members in zip(samples, chosen, strict=True):
        residuals, precision = cells.select(rows.bands).precisions(rows.fluxes, members)
        score = np.einsum("rab,rb->ra", precision, residuals)
        misfits.append((score * residuals).sum(axis=1))
        trust = (5 + np.isfinite(rows.fluxes.flux).sum(axis=0)) / (6 + misfits[-1]) if robust else np.ones(len(score))
        trusted = trust[:, None] * score
        adder = csr_array((rows.weights, (members, np.arange(len(members)))), (count, len(members)))
        counts += adder.sum(axis=1)
        scores[:, rows.bands] += adder @ trusted
        for total, matrices in ((precisions, precision), (squares, trusted[:, :, None] * score[:, None])):
            summed = adder @ matrices.reshape(len(members), -1)
            total[:, rows.bands[:, None], rows.bands] += summed.reshape(count, *matrices.shape[1:])
    return (counts, precisions, scores, squares), misfits


def fit_gaussian(kind, samples, throughput, spectra, rounds=24):
    """The mean by damped Gauss-Newton, and the covariance by EM. Gives the mean, the basis and each sample's χ²."""
    spectra = spectra - spectra[:, is_visual].mean(axis=1, keepdims=True)
    mean = start = spectra.mean(axis=0)
    physical = np.cov(spectra.T)
    covariance = physical + 0.1**2 * smooth(0.6) + 0.04**2 * smooth(0.15) + 0.02**2 * smooth(0.04)
    prior = physical + 0.3**2 * smooth(0.8) + 0.1**2 * smooth(0.2) + 0.04**2 * smooth(0.03)
    steps = [population.redshift_step(rows.z) for rows in samples]
    for number in range(rounds):
        light = throughput * np.exp(mean)
        flux = light.sum(axis=2) + 1e-30
        gradients = -noise.MAG * light / flux[..., None]
        flat = gradients.reshape(-1, len(GRID))
        # The constant leaves the overall brightness free.
        covariances = (flat @ covariance).reshape(gradients.shape) @ gradients.swapaxes(1, 2) + 1e4
        cells = Cells(np.full(len(flux), kind), np.ones(len(flux)), noise.to_magnitude(flux).T, covariances.T)
        (counts, precisions, scores, squares), misfits = sums_by_cell(cells, samples, steps, robust=True)
        # A crowded step of redshift must not outweigh the rest, since the mean drifts with redshift.
        cap = np.minimum(1, 200 / counts.clip(1))
        curvature = flat.T @ (cap[:, None, None] * precisions @ gradients).reshape(flat.shape)
        pull = flat.T @ (cap[:, None] * scores).ravel() + curvature @ (mean - start)
        mean = mean + 0.6 * (start + np.linalg.solve(prior @ curvature + np.eye(len(GRID)), prior @ pull) - mean)
        if number > 3:
            excess = flat.T @ ((squares - precisions) @ gradients).reshape(flat.shape)
            covariance = covariance + covariance @ excess @ covariance / counts.sum()
    information = flat.T @ (precisions @ gradients).reshape(flat.shape) / counts.sum()
    return mean, basis_of(covariance, information, COEFFICIENTS[kind]), misfits


def basis_of(covariance, information, size):
    """Brightness, then the directions that vary most or that the data see best, with the best seen first."""
    values, vectors = np.linalg.eigh(covariance)
    root = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-7]
    importance = root.T @ (information + 0.01 * np.diag(REST > 850)) @ root
    main = root @ np.linalg.eigh(importance)[1][:, :-size:-1]
    return np.column_stack([np.ones(len(GRID)), main @ np.linalg.eigh(main.T @ information @ main)[1][:, ::-1]])


def first_cells(count, cells, gradients, samples):
    """Clusters of redshift, brightness and the best-known coefficients, while all components are still alike."""
    steps, points = [population.redshift_step(rows.z) for rows in samples], []
    for rows, step in zip(samples, steps, strict=True):
        residuals, precisions = cells.select(rows.bands).precisions(rows.fluxes, step)
        seen = gradients[0][step][:, rows.bands, :6]
        estimates = np.einsum("rbd,rbc,rc->rd", seen, precisions, residuals, optimize=True)
        points.append(np.column_stack([3 * LOG_REDSHIFTS[step], 100 * estimates[:, 0], estimates[:, 1:]]))
    weights = np.concatenate([rows.weights for rows in samples])
    clusters = KMeans(count, n_init=1, random_state=0).fit(np.vstack(points), sample_weight=weights)
    return [clusters.predict(rows) * len(REDSHIFTS) + step for rows, step in zip(points, steps, strict=True)]


def fit_mixture(kind, samples, throughput, mean, basis, rng, rounds=40):
    count, size = COMPONENTS[kind], basis.shape[1]
    zeros, spread = np.zeros((count, size)), np.diag([100.0] + [1.0] * (size - 1))
    mixture = Mixture(mean, basis, *np.ones((3, count)), zeros, zeros, np.tile(spread, (count, 1, 1)))
    for number in range(rounds):
        magnitudes, gradients = mixture.linearise(throughput)
        cells = mixture.cells(kind, magnitudes, gradients)
        if number == 0:
            chosen = first_cells(count, cells, gradients, samples)
        elif number > 4:
            chosen = [
                cells.select(rows.bands).choose(rows.fluxes, rows.z, np.full(len(rows.z), kind), rng)
                for rows in samples
            ]
        sums, _ = sums_by_cell(cells, samples, chosen)
        mixture = maximise(mixture, gradients, *(table.reshape(count, -1, *table.shape[1:]) for table in sums))
    return mixture


def maximise(mixture, gradients, counts, precisions, scores, squares):
    """EM's M step: each component's coefficients are regressed on redshift, from their posterior moments."""
    rows = counts.sum(axis=1) + 1e-9
    centres = counts @ LOG_REDSHIFTS / rows
    offsets = LOG_REDSHIFTS - centres[:, None]
    spread = (counts * offsets**2).sum(axis=1)
    pulls = np.einsum("ksbd,ksb->ksd", gradients, scores) @ mixture.covariances
    # A component of few rows moves slowly, and one of few redshifts keeps its trend.
    damped_rows, damped_spread = rows[:, None] + 10, spread[:, None] + 0.5
    shift, turn = pulls.sum(axis=1) / damped_rows, np.einsum("ks,ksd->kd", offsets, pulls) / damped_spread
    flat = gradients.reshape(len(rows), -1, gradients.shape[3])
    excess = flat.swapaxes(1, 2) @ ((squares - precisions) @ gradients).reshape(flat.shape)
    explained = (damped_rows * shift)[..., None] * shift[:, None] + (damped_spread * turn)[..., None] * turn[:, None]
    change = (mixture.covariances @ excess @ mixture.covariances - explained) / damped_rows[..., None]
    return replace(
        mixture,
        weights=rows / rows.sum(),
        centres=centres,
        widths=np.sqrt(spread / rows + 0.03**2),
        coefficients=mixture.coefficients + mixture.trends * (centres - mixture.centres)[:, None] + shift,
        trends=mixture.trends + turn,
        covariances=mixture.covariances + (change + change.swapaxes(1, 2)) / 2,
    )


def with_fainter_galaxies(mixture):
    """Spectra give out at i ≈ 24, and at z ≈ 1.4, where [O II] leaves the optical. So the faintest components are
    repeated fainter, at their own redshifts and at higher ones, with the same spectra at rest."""
    through_i = population.throughput([BANDS["i"]])

    def i_magnitudes(coefficients, centres):
        steps = np.searchsorted(LOG_REDSHIFTS, centres).clip(max=len(REDSHIFTS) - 1)
        return noise.to_magnitude((through_i[steps, 0] * np.exp(mixture.mean + coefficients @ mixture.basis.T)).sum(1))

    magnitudes = i_magnitudes(mixture.coefficients, mixture.centres)
    faint = np.flatnonzero(magnitudes > 22.3)
    is_distant = mixture.centres[faint] > population.log_redshift(0.75)
    parts = [mixture]
    # Which components, their step in log_redshift, their new i, and their share of the faint ones' weight.
    for chosen, farther, i, share in [(faint, 0.1, 24.9, 0.2), (faint[is_distant], 0.65, 24.9, 0.1)]:
        centres, coefficients = mixture.centres[chosen] + farther, mixture.coefficients[chosen].copy()
        coefficients[:, 0] += (i_magnitudes(coefficients, centres) - i) / noise.MAG
        weights = mixture.weights[chosen] * share * mixture.weights[faint].sum() / mixture.weights[chosen].sum()
        widths = mixture.widths[chosen].clip(0.25, 0.4)
        parts.append(
            Mixture(None, None, weights, centres, widths, coefficients, 0 * coefficients, mixture.covariances[chosen])
        )
    names = list(asdict(mixture))[2:]
    return replace(mixture, **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


def fit(kind, folder):
    rng, (read, physical_spectra) = np.random.default_rng(kind), SOURCES[kind]
    samples = read(folder, rng)
    used = np.unique(np.concatenate([rows.bands for rows in samples]))
    samples = [replace(rows, bands=np.searchsorted(used, rows.bands)) for rows in samples]
    throughput = population.throughput([list(BANDS.values())[index] for index in used])
    mean, basis, misfits = fit_gaussian(kind, samples, throughput, physical_spectra(rng, 2000))
    print(KINDS[kind], "rows kept:", *(f"{(misfit < OUTLIER[kind]).sum()}/{len(misfit)}" for misfit in misfits))
    samples = [rows[misfit < OUTLIER[kind]] for rows, misfit in zip(samples, misfits, strict=True)]
    mixture = fit_mixture(kind, samples, throughput, mean, basis, rng)
    return with_fainter_galaxies(mixture) if kind == GALAXY else mixture


def main(folder, *kinds):
    for kind in kinds or KINDS:
        mixture = fit(KINDS.index(kind), Path(folder))
        arrays = load_file(population.PATH) if population.PATH.exists() else {}
        arrays |= {f"{kind}.{name}": np.ascontiguousarray(array, np.float32) for name, array in asdict(mixture).items()}
        save_file(arrays, population.PATH)


if __name__ == "__main__":
    main(*sys.argv[1:])
