"""Train built-in models from the training files in DATA: python scripts/make_built_in.py DATA [MODEL ...]

Which inputs a real row has says which sample it came from, and so its kind. A network would learn that. So the
population fills in the bands that rows lack, every row is given errors, and `mdn` takes both away at random. Rows of
other filters are carried over by the population too.

The weights were chosen on a fifth of the training rows that was held out. Raise a model's version in
photozdb/model/built_in.py whenever a released one is replaced.
"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from population_sources import BANDS

import photozdb
from photozdb.methods import mdn
from photozdb.model.built_in import BuiltIn
from photozdb.model.model import Info, fit
from photozdb.model.objects import Objects
from photozdb.model.sample import Sample
from photozdb.model.signature import FEWEST_BANDS, Inputs
from photozdb.photometry import noise, population
from photozdb.photometry.bands import FILTER_SETS, WISE, error_name, reference_band
from photozdb.photometry.kinds import GALAXY, KINDS, QUASAR, STAR

# Each sample's kind, unless its rows have their own, and its filters, unless `load` can tell them.
SAMPLES = {
    "quasars_distant": ("quasar", None),
    "quasars_s82_wise": ("quasar", None),
    "quasars_boss": ("quasar", None),
    "quasars_dr5q": ("quasar", None),
    "quasars_2slaq": ("quasar", None),
    "quasars_galex": ("quasar", None),
    "quasars_ps1": ("quasar", None),
    "sky_sdss": (None, None),
    "stars_sdss": ("star", None),
    "galaxies_sdss": ("galaxy", None),
    "galaxies_lrg_wise": (None, None),
    "galaxies_wise": ("galaxy", "sdss"),
    "galaxies_des": ("galaxy", "decam"),
    "galaxies_cfht_deep": ("galaxy", "cfht"),
}
# What errors leave out of a simulated magnitude. It is wide enough to cover the population's own mistakes.
OPTICAL_SCATTER, WISE_SCATTER = 0.025, 0.05
BLENDED_SHARE = 0.06
# The share of rows without real WISE magnitudes that get simulated ones. More would drown the real ones.
FILLED_SHARE = 0.35


@dataclass(frozen=True)
class Part:
    """Some objects of a training set. Each counts `weight` times in all, over `copies` with noise of their own."""

    sample: str
    weight: float
    copies: int = 1
    # Only the sample's objects of this kind.
    kind: int | None = None
    # They are made fainter by a number of magnitudes between these two, to reach where spectra are few.
    shift: tuple[float, float] | None = None
    # Real magnitudes get this share of their noise again, which widens p(z) to suit samples that were chosen otherwise.
    blur: float = 0.0


@dataclass(frozen=True)
class Recipe:
    filters: str
    # Short names. W1 and W2 are always optional.
    required: str
    optional: str
    parts: list[Part]
    settings: mdn.Settings
    # The share of simulated galaxies that get PSF magnitudes, which miss some of their light.
    psf_share: float = 0.0

    @property
    def bands(self):
        return self.named(self.required + self.optional) + list(WISE)

    @property
    def samples(self):
        return list(dict.fromkeys(part.sample for part in self.parts))

    def named(self, shorts):
        return [band.name for short, band in FILTER_SETS[self.filters].items() if short in shorts]

    def has_measured(self, table):
        return not set(self.named(self.required)).isdisjoint(measured_bands(table))


# For the models of other filters than SDSS's.
CARRIED_STARS = [
    Part("sky_sdss", 1.5, copies=4, kind=STAR),
    Part("stars_sdss", 0.5),
    Part("sky_sdss", 0.6, kind=STAR, shift=(-4, 0)),
    Part("sky_sdss", 0.8, copies=3, kind=STAR, shift=(0, 5)),
]
CARRIED_QUASARS = [
    Part("quasars_distant", 1, copies=4),
    Part("quasars_s82_wise", 0.8, copies=2),
    Part("quasars_boss", 0.4),
    Part("quasars_2slaq", 0.4),
    Part("sky_sdss", 0.7, kind=QUASAR),
    Part("quasars_dr5q", 0.2),
    Part("quasars_s82_wise", 0.15, shift=(1, 3)),
    Part("quasars_ps1", 0.12, shift=(-3, 0)),
]
RECIPES = {
    "sdss-sky": Recipe(
        "sdss",
        required="ugriz",
        optional="",
        parts=[
            Part("quasars_distant", 6, copies=8),
            Part("quasars_s82_wise", 4.5, copies=4),
            Part("quasars_boss", 3.5, copies=10, blur=0.7),
            Part("quasars_dr5q", 0.9, copies=3, blur=0.4),
            Part("quasars_2slaq", 1.5, copies=6, blur=0.7),
            Part("sky_sdss", 0.7, copies=4, kind=QUASAR, blur=0.6),
            Part("quasars_galex", 0.9),
            Part("quasars_galex", 0.5, shift=(-3, 0)),
            Part("sky_sdss", 3, copies=4, kind=GALAXY),
            Part("galaxies_sdss", 2.5, copies=2),
            Part("galaxies_lrg_wise", 1.1, kind=GALAXY),
            Part("galaxies_wise", 0.2),
            Part("galaxies_des", 0.1),
            Part("galaxies_cfht_deep", 0.6, copies=2),
            Part("sky_sdss", 3.9, copies=8, kind=STAR),
            Part("stars_sdss", 0.6, copies=2),
            Part("galaxies_lrg_wise", 0.4, kind=STAR),
            Part("sky_sdss", 0.3, kind=STAR, shift=(-4, 0)),
            Part("sky_sdss", 0.15, kind=STAR, shift=(0, 3)),
        ],
        settings=mdn.Settings(nets=6, steps=30_000, jitter=(0.003, 0.01)),
    ),
    "ps1-sky": Recipe(
        "ps1",
        required="grizy",
        optional="",
        parts=[
            Part("quasars_ps1", 1.5, copies=4),
            *CARRIED_QUASARS,
            *CARRIED_STARS,
            Part("galaxies_des", 1.2, copies=2),
            Part("galaxies_cfht_deep", 2, copies=4),
            Part("sky_sdss", 0.8, kind=GALAXY),
            Part("galaxies_sdss", 0.4),
            Part("galaxies_lrg_wise", 0.3, kind=GALAXY),
            Part("galaxies_wise", 0.6),
        ],
        settings=mdn.Settings(nets=3, steps=15_000, jitter=(0.008, 0.02)),
        psf_share=0.5,
    ),
    "decam-sky": Recipe(
        "decam",
        required="grz",
        optional="iy",
        parts=[
            Part("galaxies_des", 3.5, copies=5),
            Part("galaxies_cfht_deep", 1.5, copies=5, shift=(0.3, 1.2)),
            Part("galaxies_cfht_deep", 2, copies=6),
            Part("sky_sdss", 0.5, kind=GALAXY),
            Part("galaxies_sdss", 0.15),
            Part("galaxies_lrg_wise", 0.25, kind=GALAXY),
            Part("galaxies_wise", 0.4),
            Part("quasars_ps1", 0.4),
            *CARRIED_QUASARS,
            *CARRIED_STARS,
        ],
        settings=mdn.Settings(width=64, nets=3, steps=15_000, jitter=(0.003, 0.02)),
    ),
}


def read(folder):
    """Every training row: its sample, id, position, labels, and corrected AB magnitudes with their errors."""
    con, tables = photozdb.connect(":memory:"), []
    for sample, (kind, filters) in SAMPLES.items():
        photozdb.load(con, folder / f"{sample}_train.parquet", name=sample, filters=filters)
        table = con.table(sample).df()
        kinds = table.get("kind_spec", pd.Series(kind, table.index)).map(KINDS.index)
        columns = ["id", "ra", "dec", "z_spec", *BANDS, *map(error_name, BANDS)]
        tables.append(table.filter(columns).assign(sample=sample, kind=kinds.astype(np.int8)))
    return pd.concat(tables, ignore_index=True)


def columns(table, names):
    """(names, rows), with NaN for a column that the table lacks."""
    return table.reindex(columns=names).to_numpy(float).T.copy()


def measured_bands(table):
    return [name for name in BANDS if name in table and table[name].notna().any()]


def pooled(recipe, table):
    """Each object counts once. Its rows in the recipe's filters have a `share` each, or else its first row serves."""
    table = table[table["sample"].isin(recipe.samples)]
    is_measured = table[recipe.named(recipe.required)].notna().any(axis=1)
    table = table[is_measured | ~(table.id.duplicated() | table.id.isin(table.id[is_measured]))]
    return table.assign(share=1 / table.groupby("id").id.transform("size"))


def completed(table, bands, rng):
    """Magnitudes without noise that the rows could have in `bands`, given what was measured of them."""
    measured = measured_bands(table)
    return population.complete(
        [BANDS[name] for name in measured],
        columns(table, measured),
        table.z_spec.to_numpy(),
        table.kind.to_numpy(),
        [BANDS[name] for name in bands],
        errors=columns(table, list(map(error_name, measured))),
        seed=rng.integers(2**32),
    )


def flux_errors(bands, true, rng):
    """Flux errors, and floors in magnitudes, that tell nothing of a row's kind.

    Half of the rows get those of model magnitudes, which grow with the size of a bright object. The rest get those
    of PSF magnitudes, which have a floor. WISE's depth is anything from Spitzer's to AllWISE's, but a shallow catalog
    lists only what it detects.
    """
    rows, flux = true.shape[1], noise.to_flux(true)
    is_psf, is_wise = rng.random(rows) < 0.5, np.isin(bands, WISE)
    size = np.sqrt(1 + flux[reference_band(bands)] / rng.lognormal(np.where(is_psf, 6, 2), 1.2))
    typical = noise.typical_sigma([BANDS[name] for name in bands])
    sigma = typical * size * rng.lognormal(0, 0.25, rows) * rng.lognormal(0, 0.2, true.shape)
    shallowest = (flux[is_wise][0] / typical[is_wise][0] / 5).clip(1.2, 5)
    sigma[is_wise] = typical[is_wise] * np.exp(rng.uniform(np.log(0.4), np.log(shallowest)))
    floor = is_psf * rng.lognormal(np.log(0.017), 0.3, rows) * rng.lognormal(0, 0.3, true.shape)
    return sigma, floor


def observed(bands, true, measured, blur, rng):
    """Magnitudes and errors as a catalog gives them. What was really `measured` gets just `blur` times the noise."""
    sigma, floor = flux_errors(bands, true, rng)
    is_wise, softening = np.isin(bands, WISE)[:, None], noise.softening([BANDS[name] for name in bands])
    scatter, threshold = np.where(is_wise, WISE_SCATTER, OPTICAL_SCATTER), rng.random(true.shape[1])
    magnitudes, errors = noise.observe(true, sigma, softening, rng, scatter=scatter, threshold=threshold)

    is_measured = measured < noise.NOT_DETECTED
    flux = noise.Fluxes.of(measured, None, softening).flux
    errors[is_measured] = (noise.MAG * sigma / np.hypot(flux, 2 * softening))[is_measured]
    magnitudes[is_measured] = (measured + blur * ~is_wise * errors * rng.standard_normal(true.shape))[is_measured]
    return magnitudes, np.hypot(errors, floor)


def blended(wise, rng):
    """WISE's images are wide, and some hold a neighbour's light too: typically that of a galaxy of W1 = 20."""
    rows = wise.shape[1]
    neighbour = rng.normal(20.2, 1.3, rows) + np.array([[0], [0.4]])
    return noise.to_magnitude(noise.to_flux(wise) + noise.to_flux(neighbour) * (rng.random(rows) < BLENDED_SHARE))


def objects_of(recipe, table):
    """A model knows an object again by its position, or by its real magnitudes in the model's bands."""
    required, position = recipe.named(recipe.required), columns(table, ["ra", "dec"])
    if recipe.has_measured(table):
        return Objects.of(*position, columns(table, required))
    objects = Objects.of(*position, columns(table, measured_bands(table)))
    return replace(objects, is_real=objects.located)


def seen(recipe, part, table, rng):
    """Rows of one sample as the recipe's survey would list them."""
    bands, kinds, rows = recipe.bands, table.kind.to_numpy(), len(table)
    true, measured = completed(table, bands, rng), columns(table, bands)
    is_optical, is_simulated = ~np.isin(bands, WISE), bool(part.shift) or not recipe.has_measured(table)
    if part.shift:
        true, measured = true + rng.uniform(*part.shift, rows), np.full_like(true, np.nan)
    if is_simulated:
        # A PSF magnitude misses about 1.3 magnitudes of a galaxy of r = 17, and 0.4 at r = 21.
        missed = (0.23 * (22.7 - true[reference_band(bands)])).clip(0.05, 2.5) * rng.lognormal(0, 0.3, rows)
        true[is_optical] += missed * ((kinds == GALAXY) & (rng.random(rows) < recipe.psf_share))
    true[~is_optical] = blended(true[~is_optical], rng)

    magnitudes, errors = observed(bands, true, measured, part.blur, rng)
    if not is_simulated:
        # Galaxies' errors hold their size. Quasars' would hold only that no star in the samples has errors.
        real_errors = columns(table, list(map(error_name, bands)))
        errors = np.where(np.isfinite(real_errors) & (kinds == GALAXY), real_errors, errors)
    magnitudes[:, table[measured_bands(table)].count(axis=1) < FEWEST_BANDS] = np.nan
    magnitudes[~is_optical[:, None] & np.isnan(measured) & (rng.random(rows) > FILLED_SHARE)] = np.nan
    inputs = Inputs(magnitudes, np.arange(len(bands)), errors, kinds=kinds)
    weights = table.share.to_numpy() * part.weight / part.copies
    sample = Sample(inputs, table.z_spec.to_numpy(), objects_of(recipe, table), weights)
    # A survey lists what it detects at 5σ.
    return sample[errors[is_optical].min(axis=0) < noise.MAG / 5] if is_simulated else sample


def training_sample(recipe, table, rng):
    samples = []
    for part in recipe.parts:
        rows = table[(table["sample"] == part.sample) & (part.kind is None or table.kind == part.kind)]
        samples += [seen(recipe, part, rows, rng) for _ in range(part.copies)]
    return Sample.concatenate(samples)


def make(name, table):
    recipe = RECIPES[name]
    table = pooled(recipe, table)
    sample = training_sample(recipe, table, np.random.default_rng(0))
    shares = np.bincount(sample.inputs.kinds, sample.weights) / sample.weights.sum()
    source = {
        "catalog": ", ".join(recipe.samples),
        "rows": table.id.nunique(),
        "mix": ", ".join(f"{share:.0%} {kind}" for kind, share in zip(KINDS, shares, strict=True)),
    }
    info = Info(name, "mdn", recipe.bands, [*recipe.named(recipe.optional), *WISE], recipe.filters, 0, source=source)
    return fit(info, recipe.settings, sample)


def main(folder, *names):
    table = read(Path(folder))
    for name in names or RECIPES:
        BuiltIn(name).path.write_bytes(make(name, table).to_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
