"""What fit_population.py fits each kind to: samples of real rows, and physical spectra for its prior.

galaxies_des, quasars_ps1 and galaxies_dc2 are left out, so that they can test the result.
"""

from dataclasses import dataclass, replace
from importlib.resources import files

import numpy as np
import pandas as pd
from astropy.io import ascii, fits

from photozdb.photometry import noise, population
from photozdb.photometry.bands import KNOWN
from photozdb.photometry.kinds import GALAXY, QUASAR, STAR
from photozdb.photometry.noise import Fluxes
from photozdb.photometry.population import GRID, STEP

REST = np.exp(GRID)
is_visual = np.abs(REST - 5500) < 300
UGRIZ = list("ugriz")
ULTRAVIOLET, NEAR_INFRARED = ["galex_fuv", "galex_nuv"], ["twomass_j", "twomass_h", "twomass_ks"]
# What errors leave out, in magnitudes. A second telescope has other apertures and another epoch.
SCATTER = {"u": 0.03, "w1": 0.04, "w2": 0.04, "galex_nuv": 0.15, "cfht_u": 0.04, "cfht_z": 0.03}
# 5σ depths.
ALLWISE, FORCED_WISE, SPITZER = {"w1": 19.8, "w2": 19.4}, {"w1": 20.8, "w2": 20.0}, {"w1": 22.0, "w2": 21.8}
# Quasars' strong lines and blends: wavelength and equivalent width in Å, and width in ln λ.
LINES = [
    (1033, 10, 0.012), (1216, 75, 0.011), (1245, 15, 0.012), (1400, 9, 0.012), (1549, 35, 0.011), (1660, 10, 0.025),
    (1900, 22, 0.015), (2500, 60, 0.08), (2799, 38, 0.01), (2950, 25, 0.03), (3350, 90, 0.09), (4345, 20, 0.01),
    (4863, 60, 0.01), (5000, 25, 0.007), (6565, 270, 0.01), (10900, 100, 0.012), (12820, 70, 0.01), (18750, 90, 0.01),
]  # fmt: skip


def first_megacam(band):
    """The deep fields were taken with MegaCam's first filters, which lie up to 160 Å from speclite's curves."""
    curve = ascii.read(files("kcorrect") / f"data/responses/cfht_megacam_{band.short}.dat", format="fixed_width")
    return replace(band, curve=[list(column) for column in curve.itercols()])


BANDS = {name: first_megacam(band) if band.filters == "cfht" else band for name, band in KNOWN.items()}


@dataclass(frozen=True)
class Rows:
    bands: np.ndarray  # indices
    fluxes: Fluxes
    z: np.ndarray
    weights: np.ndarray

    def __getitem__(self, rows):
        return Rows(self.bands, self.fluxes[rows], self.z[rows], self.weights[rows])


def read(folder, name, kind=None, most=None):
    table = pd.read_parquet(folder / f"{name}_train.parquet")
    table = table[table["class"] == kind] if kind else table
    names = {"nuv": "galex_nuv"}
    for band in UGRIZ:
        names |= {f"mag_{band}": f"cfht_{band}", f"dered_{band}": band, f"err_{band}": f"{band}_err"}
    return (table.sample(most, random_state=0) if most else table).rename(columns=names)


def rows_of(table, *, weight=1.0, shallower=0.0, depths=()):
    """From published magnitudes. A band without errors has its `depths`, or the typical one less `shallower`."""
    names = [name for name in BANDS if name in table]
    bands, ebv = [BANDS[name] for name in names], np.asarray(table.get("ebv", 0))
    published = table[names].where((table[names] > 5) & (table[names] < 35)).to_numpy(float).T
    errors = table.reindex(columns=[f"{name}_err" for name in names]).to_numpy(float).T
    usual = noise.to_magnitude(5 * noise.typical_sigma(bands)[:, 0]) - shallower
    depth = np.array([[dict(depths).get(name, value)] for name, value in zip(names, usual, strict=True)])
    corrections = np.array([noise.to_flux(22.5 + band.offset - band.coefficient * ebv).reshape(-1) for band in bands])
    raw = Fluxes.of(published, errors, noise.softening(bands))
    scatter = np.array([[SCATTER.get(name, noise.SCATTER)] for name in names])
    fluxes = Fluxes(raw.flux * corrections, raw.sigma * corrections).with_noise(noise.to_flux(depth) / 5, scatter)
    z, ones = np.asarray(table.get("z_spec", np.nan)), np.ones(len(table))
    rows = Rows(np.array([list(BANDS).index(name) for name in names]), fluxes, z * ones, np.asarray(weight) * ones)
    return rows[np.isfinite(fluxes.flux).sum(axis=0) >= 3]


def filled_in(rows, spectra, names, rng):
    """The rows in two parts. One in four gets bands that no sample has, from a physical spectrum that fits it."""
    is_chosen = rng.random(len(rows.z)) < 0.25
    chosen, added = rows[is_chosen], np.array([list(BANDS).index(name) for name in names])
    bands, size = np.append(rows.bands, added), len(rows.bands)
    throughput = population.throughput([list(BANDS.values())[index] for index in bands])
    flux, sigma = np.nan_to_num(chosen.fluxes.flux), chosen.fluxes.sigma
    precision = np.isfinite(chosen.fluxes.flux) / (sigma**2 + (0.05 * flux) ** 2)
    steps, made, light = population.redshift_step(chosen.z), np.empty((len(names), len(chosen.z))), np.exp(spectra.T)
    for step in np.unique(steps):
        members, models = steps == step, throughput[step] @ light
        overlap, norm = (precision * flux)[:, members].T @ models[:size], precision[:, members].T @ models[:size] ** 2
        best = (overlap**2 / norm / 2 + rng.gumbel(size=norm.shape)).argmax(axis=1)
        made[:, members] = models[size:, best] * (overlap / norm)[np.arange(len(best)), best].clip(1e-6)
    # The spectra are rough, above all in the ultraviolet, and the population should be as broad.
    doubt = np.array([[0.3 if name.startswith("galex") else 0.06] for name in names])
    made *= rng.lognormal(0, doubt, made.shape)
    tables = zip(vars(chosen.fluxes).values(), (made, made / 1000, doubt / 2), strict=True)
    return [rows[~is_chosen], replace(chosen, bands=bands, fluxes=Fluxes(*map(np.vstack, tables)))]


def stars(folder, rng):
    """Few stars with spectra have infrared magnitudes, so the others take those of the locus at their g − i."""
    table = pd.concat([read(folder, "sky_sdss", "STAR").query("ebv < 0.2"), read(folder, "stars_sdss", most=7000)])
    # Bluer than the locus, colours run on to those of Vega and of the hottest stars.
    hot = pd.DataFrame({"g_i": [-0.95, -0.45], "i_z": [-0.33, -0.16], "z_j": [0.3, 0.53], "j_h": [-0.15, 0]})
    locus = pd.concat([hot, pd.read_csv(folder / "stellar_locus.csv")]).fillna(0)
    g, i = (table[band] - KNOWN[band].coefficient * table.ebv for band in "gi")
    vega = i - np.interp(g - i, locus.g_i, locus.i_z)
    colours = {"twomass_j": "z_j", "twomass_h": "j_h", "twomass_ks": "h_k", "w1": "k_w1", "w2": "w1_w2"}
    for band, colour in colours.items():
        vega = vega - np.interp(g - i, locus.g_i, locus[colour]) + rng.normal(0, 0.04, len(table))
        table[band] = vega + KNOWN[band].coefficient * table.ebv
    return filled_in(rows_of(table, depths=dict.fromkeys(colours, 30)), star_spectra(rng, 2000), ULTRAVIOLET, rng)


def galaxies(folder, rng):
    samples = [
        rows_of(read(folder, "galaxies_sdss", most=20_000)),
        rows_of(read(folder, "sky_sdss", "GALAXY", 10_000), shallower=0.5),
        rows_of(read(folder, "galaxies_lrg_wise", "GALAXY", 6000), weight=0.6, shallower=0.4, depths=FORCED_WISE),
        rows_of(read(folder, "galaxies_wise"), weight=0.6, shallower=0.6, depths=ALLWISE),
        # The only faint sample that was not chosen by colour.
        rows_of(read(folder, "galaxies_cfht_deep"), weight=3),
    ]
    spectra = galaxy_spectra(rng, 3000)
    return [part for rows in samples for part in filled_in(rows, spectra, ULTRAVIOLET + NEAR_INFRARED, rng)]


def quasars(folder, rng):
    taken = set()

    def new(*arguments, **options):
        table = read(folder, *arguments, **options)
        table = table[~table.id.isin(taken)]
        taken.update(table.id)
        return table

    samples = [
        rows_of(new("quasars_s82_wise"), depths=SPITZER),
        rows_of(new("quasars_galex")),
        rows_of(new("quasars_distant"), weight=0.5),
        rows_of(new("quasars_boss")),
        rows_of(new("quasars_2slaq", most=3000)),
        rows_of(new("sky_sdss", "QSO")),
    ]
    # Rows with WISE are too few to thin.
    bright = new("quasars_dr5q")
    optical = bright[bright.w1.isna()].drop(columns=["w1", "w2"]).sample(24_000, random_state=0)
    return [*samples, rows_of(bright.dropna(subset="w1"), depths=ALLWISE), rows_of(optical), seyferts(folder, rng)]


def seyferts(folder, rng, count=3000):
    """The quasar samples have a floor in luminosity. Below it, real nearby galaxies are given a nucleus."""
    hosts = read(folder, "galaxies_sdss").query("0.02 < z_spec < 0.4 and r < 18.5").sample(count, random_state=0)
    names, z = [*UGRIZ, "w1", "w2"], hosts.z_spec.to_numpy()
    bands, kinds = [KNOWN[name] for name in names], np.full(count, GALAXY)
    host = noise.to_flux(population.complete(bands[:5], hosts[UGRIZ].to_numpy().T, z, kinds, bands, seed=0))
    throughput = population.throughput(bands)[population.redshift_step(z)]
    nucleus = np.einsum("rbg,rg->br", throughput, np.exp(quasar_spectra(rng, count)))
    total = host + nucleus * host[2] / nucleus[2] * rng.lognormal(np.log(0.2), 0.8, count)
    # A point-source magnitude misses much of the host, though WISE's beam takes in all of it.
    total[:5] -= host[:5] * rng.uniform(0.2, 0.85, count)
    magnitudes, _ = noise.observe(noise.to_magnitude(total), noise.typical_sigma(bands), noise.softening(bands), rng)
    published = {band.name: values - band.offset for band, values in zip(bands, magnitudes, strict=True)}
    return rows_of(pd.DataFrame(published | {"z_spec": z}), weight=0.6)


def blackbody(temperature):
    """ln f_ν."""
    x = 1.4388e8 / (REST * temperature)
    return 3 * np.log(x) - x - np.log(-np.expm1(-x))


def star_spectra(rng, count):
    """Black bodies, with a Balmer jump and the metal lines that blanket a cool star's ultraviolet."""
    temperature = rng.lognormal(np.log(5500), 0.45, (count, 1))
    blanketing = 2.5 * np.log(4500 / REST).clip(0, 1) ** 1.5 * (5500 / temperature).clip(max=1.3) ** 2
    jump = rng.uniform(0, 0.6, (count, 1)) / (1 + (REST / 3800) ** 60)
    spectra = blackbody(temperature) - blanketing - jump
    # A chromosphere outshines Wien's tail.
    return np.logaddexp(spectra, spectra[:, is_visual].mean(axis=1, keepdims=True) - 7)


def galaxy_spectra(rng, count):
    """Sums of kcorrect's five templates (Blanton & Roweis 2007), with more or less dust."""
    [(wavelengths, flux)] = fits.getdata(files("kcorrect") / "data/templates/kcorrect-default-v4.fits", "FLUX")
    light = np.cumsum(flux * wavelengths**2.0 * np.gradient(np.log(wavelengths)), axis=1, dtype=float)
    edges = np.append(GRID, GRID[-1] + STEP) - STEP / 2
    templates = np.array([np.diff(np.interp(edges, np.log(wavelengths), sums)) for sums in light])
    templates /= templates[:, is_visual].mean(axis=1, keepdims=True)
    spectra = np.log(rng.dirichlet([0.25, 0.25, 0.5, 1.2, 0.5], count) @ templates + 1e-4)
    return spectra - rng.normal(0, 0.2, (count, 1)) * (5500 / REST).clip(max=5)


def quasar_spectra(rng, count):
    """A power law with broad lines, hot dust, and the galaxy around it."""

    def varied(width):
        return rng.lognormal(0, width, (count, 1))

    disc = (REST / 5500) ** rng.normal(0.4, 0.2, (count, 1)) * np.minimum(REST / 1100, 1) ** 1.2
    disc /= np.hypot(1, REST / 15_000)
    lines = varied(0.3) * sum(
        varied(0.25)
        * area
        / (centre * width * np.sqrt(2 * np.pi))
        * np.exp(-((np.log(REST / centre) / width) ** 2) / 2)
        for centre, area, width in LINES
    )
    dust = 2.2 * (varied(0.4) * np.exp(blackbody(1250)) + varied(0.4) * np.exp(blackbody(500)))
    host = 0.15 * varied(0.9) * np.exp(galaxy_spectra(rng, count))
    forest = rng.normal(0, 0.1, (count, 1)) * (REST < 1216) + rng.normal(0, 0.5, (count, 1)) * (REST < 912)
    return np.log(disc * (1 + lines) + dust + host) + forest


SOURCES = {STAR: (stars, star_spectra), GALAXY: (galaxies, galaxy_spectra), QUASAR: (quasars, quasar_spectra)}
