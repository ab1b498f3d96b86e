"""Fit the population to the training files in DATA: python scripts/fit_population.py DATA [KIND ...]

Each kind takes two stages. The first fits one Gaussian to ln f_ν on the whole grid, starting from physical spectra,
and keeps its main directions as the basis. The second fits a mixture in that basis by stochastic EM. Both use only
sums over the rows of each cell, so rows of any bands and any noise fit together.

galaxies_des, quasars_ps1 and galaxies_dc2 are left out, so that they can test the result.
"""

import sys
from dataclasses import asdict, dataclass, replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
from astropy.io import fits
from safetensors.numpy import load_file, save_file
from scipy.sparse import csr_array
from sklearn.cluster import KMeans

from photozdb.photometry import noise, population
from photozdb.photometry.bands import KNOWN
from photozdb.photometry.kinds import GALAXY, KINDS, QUASAR, STAR
from photozdb.photometry.noise import MAG
from photozdb.photometry.population import GRID, STEP, Cells, Mixture, Photometry

REST = np.exp(GRID)
UGRIZ = list("ugriz")
COMPONENTS = {STAR: 24, GALAXY: 56, QUASAR: 56}
COEFFICIENTS = {STAR: 16, GALAXY: 32, QUASAR: 44}
# The softening of SDSS's asinh magnitudes, in nanomaggies.
SOFTENING = {"u": 0.14, "g": 0.09, "r": 0.12, "i": 0.18, "z": 0.74}
# What errors leave out, in magnitudes. Other telescopes than the main one have other apertures and epochs.
SCATTER = {"u": 0.03, "w1": 0.04, "w2": 0.04, "galex_nuv": 0.15, "cfht_u": 0.04, "cfht_z": 0.03}
# Quasars' strong lines: wavelength and equivalent width in Å, and width in ln λ.
LINES = [
    (1033, 10, 0.012), (1216, 75, 0.011), (1245, 15, 0.012), (1400, 9, 0.012), (1549, 35, 0.011), (1660, 10, 0.025),
    (1900, 22, 0.015), (2500, 60, 0.08), (2799, 38, 0.01), (2950, 25, 0.03), (3350, 90, 0.09), (4345, 20, 0.01),
    (4863, 60, 0.01), (5000, 25, 0.007), (6565, 270, 0.01), (10900, 100, 0.012), (12820, 70, 0.01), (18750, 90, 0.01),
]  # fmt: skip


@dataclass(frozen=True)
class Rows:
    """A sample of one kind. Each of its rows counts `weight` times."""

    bands: list[str]
    photometry: Photometry
    z: np.ndarray
    weight: float = 1.0

    def __getitem__(self, rows):
        return replace(self, photometry=self.photometry[rows], z=self.z[rows])


def rows_of(table, *, weight=1.0, most=None, shallower=0.0, depths=None):
    """From published magnitudes. Where there are no errors, the depth is the typical one less `shallower`."""
    if most and len(table) > most:
        table = table.sample(most, random_state=0)
    bands = [name for name in KNOWN if name in table]
    flux, sigma = [], []
    for name in bands:
        band, published = KNOWN[name], table[name].to_numpy(float)
        published = np.where((published > 5) & (published < 35), published, np.nan)
        dimming = noise.to_flux(22.5 + band.offset - band.coefficient * np.asarray(table.get("ebv", 0)))
        pogson = noise.to_flux(published)
        softening = SOFTENING.get(name, 0) ** 2 / pogson
        flux.append((pogson - softening) * dimming)
        typical = noise.typical_sigma([band])[0] * 10 ** (0.4 * shallower)
        if depths and name in depths:
            typical = noise.to_flux(depths[name]) / 5
        error = np.asarray(table.get(f"{name}_err", np.nan)) / MAG * (pogson + softening)
        sigma.append(np.where(error > 0, error, typical) * dimming)
    scatter = np.array([[SCATTER.get(name, population.SCATTER)] for name in bands])
    z = table["z_spec"].to_numpy() if "z_spec" in table else np.zeros(len(table))
    return Rows(bands, Photometry(np.array(flux), np.array(sigma), scatter), z, weight)[np.isfinite(flux).sum(0) >= 3]


def reader(folder):
    def read(name, kind=None):
        table = pd.read_parquet(folder / f"{name}_train.parquet")
        table = table[table["class"] == kind] if kind else table
        return table.rename(columns={"nuv": "galex_nuv"} | {f"mag_{band}": f"cfht_{band}" for band in UGRIZ})

    return read


def stars(folder, rng):
    """Few stars with spectra have infrared magnitudes, so the others take those of the locus at their g − i."""
    read, locus = reader(folder), pd.read_csv(folder / "stellar_locus.csv")
    table = pd.concat([read("sky_sdss", "STAR").query("ebv < 0.2"), read("stars_sdss").sample(7000, random_state=0)])
    corrected = {band: table[band] - KNOWN[band].coefficient * table.ebv for band in UGRIZ}
    colour = corrected["g"] - corrected["i"]
    # Bluer than the locus, colours run on in a line to those of Vega and of the hottest stars.
    hot = pd.DataFrame({"g_i": [-0.95, -0.45], "i_z": [-0.33, -0.16], "z_j": [0.3, 0.53], "j_h": [-0.15, 0]})
    locus = pd.concat([hot, locus]).fillna(0)
    steps = {"twomass_j": "z_j", "twomass_h": "j_h", "twomass_ks": "h_k", "w1": "k_w1", "w2": "w1_w2"}
    # z is noisy in faint stars, so i anchors the infrared.
    vega = corrected["i"] - np.interp(colour, locus.g_i, locus.i_z)
    for band, step in steps.items():
        vega = vega - np.interp(colour, locus.g_i, locus[step]) + rng.normal(0, 0.03, len(table))
        table[band] = vega + KNOWN[band].coefficient * table.ebv
    return [
        rows_of(table, depths=dict.fromkeys(steps, 30)),
        rows_of(read("galaxies_lrg_wise", "STAR"), most=1000, depths={"w1": 20.8, "w2": 20.0}),
    ]


def galaxies(folder, rng):
    read = reader(folder)
    main = read("galaxies_sdss").rename(columns=lambda name: name.removeprefix("dered_"))
    main = main.rename(columns={f"err_{band}": f"{band}_err" for band in UGRIZ})
    return [
        rows_of(main, most=20_000),
        rows_of(read("sky_sdss", "GALAXY"), most=10_000, shallower=0.5),
        rows_of(
            read("galaxies_lrg_wise", "GALAXY"), most=6000, weight=0.6, shallower=0.4, depths={"w1": 20.8, "w2": 20.0}
        ),
        rows_of(read("galaxies_wise"), weight=0.6, shallower=0.6, depths={"w1": 19.8, "w2": 19.4}),
        # The only sample that was not chosen by colour at the faint end.
        rows_of(read("galaxies_cfht_deep"), weight=3),
    ]


def quasars(folder, rng):
    read, samples, taken = reader(folder), [], set()
    plan = {
        "quasars_s82_wise": {"depths": {"w1": 22.0, "w2": 21.8}},
        "quasars_galex": {},
        "quasars_distant": {"weight": 0.5},
        "quasars_boss": {},
        "quasars_2slaq": {"most": 3000},
        "sky_sdss": {},
        "quasars_dr5q": {"most": 24_000, "depths": {"w1": 19.8, "w2": 19.4}},
    }
    for name, options in plan.items():
        table = read(name, "QSO" if name == "sky_sdss" else None)
        table = table[~table.id.isin(taken)]
        taken |= set(table.id)
        if name == "quasars_dr5q":
            # Rows with WISE, and nearby ones, are too few to thin.
            is_rare = table.w1.notna() | (table.z_spec < 0.4)
            samples.append(rows_of(table[is_rare], depths=options["depths"], weight=0.7))
            table = table[~is_rare].drop(columns=["w1", "w2"])
        samples.append(rows_of(table, **options))
    return samples


def smooth(length):
    return np.exp(-(((GRID[:, None] - GRID) / length) ** 2) / 2)


def blackbody(temperature):
    x = 1.4388e8 / (REST * np.asarray(temperature)[..., None])
    return 3 * np.log(x) - x - np.log(-np.expm1(-x))


def star_spectra(rng, count):
    """Black bodies, with a Balmer jump and the metal lines that blanket a cool star's ultraviolet."""
    temperature = np.exp(rng.normal(np.log(5500), 0.3, count))
    blanketing = np.log(4500 / REST).clip(0, 1) ** 1.5 * (2.5 * (5500 / temperature) ** 2)[:, None]
    jump = rng.uniform(0, 0.6, (count, 1)) / (1 + (REST / 3800) ** 60)
    return blackbody(temperature) - blanketing - jump


def galaxy_spectra(rng, count):
    """Sums of kcorrect's five templates (Blanton & Roweis 2007), with more or less dust."""
    [(wavelengths, flux)] = fits.getdata(files("kcorrect") / "data/templates/kcorrect-default-v4.fits", "FLUX")
    light = np.cumsum(flux * wavelengths**2.0 * np.gradient(np.log(wavelengths)), axis=1, dtype=float)
    edges = np.append(GRID, GRID[-1] + STEP) - STEP / 2
    templates = np.array([np.diff(np.interp(edges, np.log(wavelengths), sums)) for sums in light])
    templates /= templates[:, np.abs(REST - 5500) < 300].mean(axis=1, keepdims=True)
    spectra = np.log(rng.dirichlet([0.25, 0.25, 0.5, 1.2, 0.5], count) @ templates + 1e-4)
    return spectra - rng.normal(0, 0.2, (count, 1)) * (5500 / REST).clip(max=5)


def quasar_spectra(rng, count):
    """A power law with broad lines, hot dust, and the galaxy around it."""

    def varied(width):
        return rng.lognormal(0, width, (count, 1))

    disc = (REST / 5500) ** rng.normal(0.4, 0.2, (count, 1)) * np.minimum(REST / 1100, 1) ** 1.2
    disc /= np.hypot(1, REST / 15_000)
    strength = varied(0.3)
    lines = sum(
        strength
        * varied(0.25)
        * area
        / centre
        * np.exp(-(((GRID - np.log(centre)) / width) ** 2) / 2)
        / (2.507 * width)
        for centre, area, width in LINES
    )
    dust = 2.2 * varied(0.4) * np.exp(blackbody(1250)) + 2.2 * varied(0.4) * np.exp(blackbody(500))
    host = 0.15 * varied(0.9) * np.exp(galaxy_spectra(rng, count))
    forest = rng.normal(0, 0.1, (count, 1)) * (REST < 1216) + rng.normal(0, 0.5, (count, 1)) * (REST < 912)
    return np.log(disc * (1 + lines) + dust + host) + forest


def sums_by_cell(cells, samples, bands, chosen, *, robust):
    """For each cell, over its rows: Σ w, Σ w P, Σ w P r and Σ w P r rᵀ P, with residuals r and precisions P.

    If `robust`, rows are weighted as by Student's t. Also gives each sample's χ².
    """
    count, size = cells.weights.size, len(bands)
    totals = np.zeros(count), np.zeros((count, size, size)), np.zeros((count, size)), np.zeros((count, size, size))
    chi_squared = []
    for rows, members in zip(samples, chosen, strict=True):
        seen = np.array([bands.index(name) for name in rows.bands])
        residuals, precisions = cells.select(seen).precisions(rows.photometry, members)
        scores = np.einsum("rab,rb->ra", precisions, residuals)
        chi_squared.append((scores * residuals).sum(axis=1))
        trust = (5 + np.isfinite(rows.photometry.flux).sum(axis=0)) / (6 + chi_squared[-1]) if robust else 1.0
        trusted = scores * np.reshape(trust, (-1, 1))
        adder = csr_array(
            (np.full(len(members), rows.weight), (members, np.arange(len(members)))), (count, len(members))
        )
        square = np.ix_(np.arange(count), seen, seen)
        totals[0][:] += adder.sum(axis=1)
        totals[1][square] += (adder @ precisions.reshape(len(members), -1)).reshape(count, len(seen), -1)
        totals[2][:, seen] += adder @ trusted
        outer = trusted[:, :, None] * scores[:, None]
        totals[3][square] += (adder @ outer.reshape(len(members), -1)).reshape(count, len(seen), -1)
    return *totals, chi_squared


def fit_gaussian(kind, samples, bands, throughput, spectra, rounds=24):
    """The mean by damped Gauss-Newton, and the covariance by EM. Gives them, and the rows that are not outliers."""
    spectra = spectra - spectra[:, np.abs(REST - 5500) < 300].mean(axis=1, keepdims=True)
    mean = start = spectra.mean(axis=0)
    physical = np.cov(spectra.T)
    covariance = physical + 0.1**2 * smooth(0.6) + 0.04**2 * smooth(0.15) + 0.02**2 * smooth(0.04)
    prior = physical + 0.3**2 * smooth(0.8) + 0.1**2 * smooth(0.2) + 0.04**2 * smooth(0.03)
    steps = [population.redshift_step(rows.z, kind) for rows in samples]
    for number in range(rounds):
        light = throughput * np.exp(mean)
        flux = light.sum(axis=2) + 1e-30
        gradients = -MAG * light / flux[..., None]
        # The overall brightness is left free.
        covariances = (gradients @ covariance) @ gradients.swapaxes(1, 2) + 1e4
        cells = Cells(kind, np.ones((1, len(flux))), noise.to_magnitude(flux).T, covariances.transpose(1, 2, 0))
        counts, precisions, scores, squares, chi_squared = sums_by_cell(cells, samples, bands, steps, robust=True)
        flat = gradients.reshape(-1, len(GRID))
        # A crowded step of redshift must not outweigh the rest, since the mean drifts with redshift.
        cap = np.minimum(1, (5000 if kind == STAR else 200) / counts.clip(1))
        curvature = flat.T @ (cap[:, None, None] * precisions @ gradients).reshape(flat.shape)
        pull = flat.T @ (cap[:, None] * scores).ravel() + curvature @ (mean - start)
        mean = mean + 0.6 * (start + np.linalg.solve(prior @ curvature + np.eye(len(GRID)), prior @ pull) - mean)
        if number > 3:
            excess = flat.T @ ((squares - precisions) @ gradients).reshape(flat.shape)
            covariance = covariance + covariance @ excess @ covariance / counts.sum()
    kept = [rows[misfit < (60 if kind == QUASAR else 45)] for rows, misfit in zip(samples, chi_squared, strict=True)]
    print("kept", [f"{len(after.z)}/{len(before.z)}" for before, after in zip(samples, kept, strict=True)])
    information = flat.T @ (precisions @ gradients).reshape(flat.shape) / counts.sum()
    return mean, covariance, information, kept


def basis_of(covariance, information, size):
    """Brightness, then the directions that vary most or that the data see best, the best seen first."""
    values, vectors = np.linalg.eigh(covariance)
    root = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-7]
    importance = root.T @ (information + 0.01 * np.diag(REST > 850)) @ root
    main = root @ np.linalg.eigh(importance)[1][:, :-size:-1]
    return np.column_stack([np.ones(len(GRID)), main @ np.linalg.eigh(main.T @ information @ main)[1][:, ::-1]])


def fit_mixture(kind, samples, bands, throughput, mean, basis, rng, rounds=40):
    count, size = COMPONENTS[kind], basis.shape[1]
    t = population.log_redshift(population.redshifts(kind))
    steps = [population.redshift_step(rows.z, kind) for rows in samples]
    seen = [np.array([bands.index(name) for name in rows.bands]) for rows in samples]
    zeros, spread = np.zeros((count, size)), np.diag([100.0] + [1.0] * (size - 1))
    mixture = Mixture(mean, basis, *np.ones((3, count)), zeros, zeros, np.tile(spread, (count, 1, 1)))

    # Start from clusters of redshift, brightness and the best-known coefficients.
    magnitudes, gradients = mixture.linearise(throughput)
    cells, points = mixture.cells(kind, magnitudes, gradients), []
    for rows, step, columns in zip(samples, steps, seen, strict=True):
        residuals, precisions = cells.select(columns).precisions(rows.photometry, step)
        estimate = np.einsum("rbd,rbc,rc->rd", gradients[0][step][:, columns, :6], precisions, residuals, optimize=True)
        points.append(np.column_stack([3 * t[step], 100 * estimate[:, 0], estimate[:, 1:]]))
    weights = np.concatenate([np.full(len(rows.z), rows.weight) for rows in samples])
    clusters = KMeans(count, n_init=1, random_state=0).fit(np.vstack(points), sample_weight=weights)
    chosen = [clusters.predict(rows) * len(t) + step for rows, step in zip(points, steps, strict=True)]

    for number in range(rounds):
        magnitudes, gradients = mixture.linearise(throughput)
        cells = mixture.cells(kind, magnitudes, gradients)
        if number > 4:
            chosen = [
                cells.select(columns).choose(rows.photometry, rows.z, rng)
                for rows, columns in zip(samples, seen, strict=True)
            ]
        sums = sums_by_cell(cells, samples, bands, chosen, robust=False)
        mixture = maximise(
            mixture, t, gradients, *(table.reshape(count, len(t), *table.shape[1:]) for table in sums[:4])
        )
    return mixture


def maximise(mixture, t, gradients, counts, precisions, scores, squares):
    """EM's M step: each component's coefficients are regressed on redshift, from their posterior moments."""
    rows = counts.sum(axis=1) + 1e-3
    centres = (counts @ t + 1e-3 * t.mean()) / rows
    offsets = t - centres[:, None]
    spread = (counts * offsets**2).sum(axis=1)
    pulls = np.einsum("ksbd,ksb->ksd", gradients, scores) @ mixture.covariances
    # A component of few rows moves slowly, and one of few redshifts keeps its trend.
    damped, damped_spread = rows + 10, spread + 0.5
    shift, turn = pulls.sum(axis=1) / damped[:, None], np.einsum("ks,ksd->kd", offsets, pulls) / damped_spread[:, None]
    flat = gradients.reshape(len(rows), -1, gradients.shape[3])
    excess = flat.swapaxes(1, 2) @ ((squares - precisions) @ gradients).reshape(flat.shape)
    explained = np.einsum("k,kd,ke->kde", damped, shift, shift) + np.einsum("k,kd,ke->kde", damped_spread, turn, turn)
    covariances = (
        mixture.covariances + (mixture.covariances @ excess @ mixture.covariances - explained) / damped[:, None, None]
    )
    return replace(
        mixture,
        weights=rows / rows.sum(),
        centres=centres,
        widths=np.sqrt(spread / rows + 0.03**2),
        coefficients=mixture.coefficients + mixture.trends * (centres - mixture.centres)[:, None] + shift,
        trends=mixture.trends + turn,
        covariances=(covariances + covariances.swapaxes(1, 2)) / 2,
    )


SOURCES = {STAR: (stars, star_spectra), GALAXY: (galaxies, galaxy_spectra), QUASAR: (quasars, quasar_spectra)}


def fit(kind, folder):
    rng, (read, physical_spectra) = np.random.default_rng(kind), SOURCES[kind]
    samples = read(folder, rng)
    bands = [name for name in KNOWN if any(name in rows.bands for rows in samples)]
    throughput = population.throughput([KNOWN[name] for name in bands], population.redshifts(kind))
    mean, covariance, information, samples = fit_gaussian(kind, samples, bands, throughput, physical_spectra(rng, 2000))
    basis = basis_of(covariance, information, COEFFICIENTS[kind])
    return fit_mixture(kind, samples, bands, throughput, mean, basis, rng)


def main(folder, *kinds):
    for kind in kinds or KINDS:
        mixture = fit(KINDS.index(kind), Path(folder))
        arrays = load_file(population.PATH) if population.PATH.exists() else {}
        arrays |= {f"{kind}.{name}": np.ascontiguousarray(array, np.float32) for name, array in asdict(mixture).items()}
        save_file(arrays, population.PATH)


if __name__ == "__main__":
    main(*sys.argv[1:])
