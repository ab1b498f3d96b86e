"""Every method, trained on each `_train` file with default settings and scored on its `_test` file.

python -m benchmarks.accuracy [METHOD]... [SAMPLE]...
"""

import sys
import warnings

import numpy as np

import photozdb
from benchmarks.timing import real_data, report, seconds

# Each sample's files, and what `load` must be told of them.
SAMPLES = {
    "galaxies_sdss": ("galaxies_sdss_{}.parquet", {}),
    "galaxies_des": ("galaxies_des_{}.parquet", {"filters": "decam"}),
    "sky_sdss": ("sky_sdss_{}.parquet", {}),
    "dc2": ("galaxies_dc2_{}.hdf5", {}),
    "galex": ("quasars_galex_{}.parquet", {}),
    "dr5q": ("quasars_dr5q_{}.parquet", {}),
    "s82_wise": ("quasars_s82_wise_{}.parquet", {}),
    "boss": ("quasars_boss_{}.parquet", {}),
}
# The least δ0.1 that mdn may score, and the most of other scores, with nmad in thousandths.
# The quasars' and dc2's are 0.1.0's, less their sampling errors.
LEAST = {"sky_sdss": 93, "dc2": 96.35, "galex": 90, "dr5q": 87.8, "s82_wise": 92.8, "boss": 77.9}
MOST = {
    "galaxies_sdss": {"nmad": 17.8, "outliers": 1.0},
    "galaxies_des": {"nmad": 14.8},
    "dc2": {"cde_loss": -8.96},
    "dr5q": {"cde_loss": -3.98},
    "s82_wise": {"cde_loss": -4.12},
    "boss": {"cde_loss": -1.49},
}
# The samples of galaxies, and the band by which each is cut into fifths.
GALAXIES = {"galaxies_sdss": "r", "galaxies_des": "decam_i", "sky_sdss": "r", "dc2": "lsst_i"}
# The samples that the papers' methods are tried on, and the bands that they are given.
PAPER_SAMPLES = {"dr5q": "u,g,r,i,z", "s82_wise": None, "boss": None}
# The δ0.1 of plain scikit-learn on those, less the point (on boss, two) that is allowed.
PAPER_METHODS = [
    ("knn", {}, (69.2, 80.4, 60.6)),
    ("knn-svm", {"correction": "mean"}, (68.4, 79.9, 59.7)),
    ("knn-svm", {}, (80.0, None, None)),
    ("rf", {}, (69.6, 82.1, 61.6)),
    ("rf-knn", {"cuts": 2.2}, (71.2, 80.7, 66.9)),
    ("rf-knn", {}, (82.8, 85.1, 73.7)),
    ("rf-rf", {"cuts": 2.2}, (73.6, 84.8, 68.7)),
    ("rf-rf", {}, (83.7, 89.4, 75.2)),
    ("rf-rf", {"cutoff": 0.3}, (77.6, 87.4, 68.3)),
]
POGSON = 2.5 / np.log(10)


def total(con, catalog, **options):
    return photozdb.evaluate(con, catalog, **options).iloc[0]


def mdn(con, sample):
    took = seconds(lambda: photozdb.train(con, f"{sample}_train", "m", holdout=0, use=True))
    catalog, where = f"{sample}_test", "kind_spec = 'galaxy'" if sample == "sky_sdss" else None
    scores, most = total(con, catalog, where=where), MOST.get(sample, {})
    detail = f"± {scores.delta_0_1_err:.2f}; coverage {scores.coverage_68:.1f} / {scores.coverage_95:.1f}; {took:.0f} s"
    report(f"mdn, {sample}: δ0.1", scores.delta_0_1, at_least=LEAST.get(sample), unit=" %", detail=detail)
    report(f"mdn, {sample}: outliers", scores.outliers, at_most=most.get("outliers"), unit=" %")
    report(f"mdn, {sample}: 1000 × nmad", 1000 * scores.nmad, at_most=most.get("nmad"), unit="")
    report(f"mdn, {sample}: CDE loss", scores.cde_loss, at_most=most.get("cde_loss"), unit="")
    if sample in GALAXIES:
        galaxies(con, sample, where, scores)
    if sample == "sky_sdss":
        kinds(con, catalog)
    if sample == "dc2":
        with_more_noise(con, catalog, [f"lsst_{band}" for band in "ugrizy"])


def galaxies(con, sample, where, scores):
    catalog = f"{sample}_test"
    report(f"mdn, {sample}: 68 % coverage", scores.coverage_68, at_least=65, at_most=73, unit=" %")
    fifths = photozdb.evaluate(con, catalog, where=where, by=GALAXIES[sample]).query("n > 100")["coverage_68"][1:]
    report(f"mdn, {sample}: lowest in a fifth by magnitude", fifths.min(), at_least=62, unit=" %")
    report(f"mdn, {sample}: highest", fifths.max(), at_most=75, unit=" %")
    medians = f"SELECT z_spec, photoz_full(sky).z_median AS z_phot FROM {catalog} sky WHERE {where or 'true'}"
    con.execute(f"CREATE OR REPLACE TEMP TABLE medians AS {medians}")
    [(nmad,)] = con.sql("SELECT nmad FROM photoz_metrics('medians', z_spec, z_phot)").fetchall()
    report(f"mdn, {sample}: nmad of z / of z_median", scores.nmad / nmad, at_most=1.02)


def kinds(con, catalog):
    report("mdn, sky_sdss: kinds right", total(con, catalog).kinds_right, at_least=88.5, unit=" %")
    for kind in ("star", "galaxy", "quasar"):
        [(gap,)] = con.sql(f"""
            SELECT max(gap) FROM (
                SELECT abs(avg(p) - avg((kind_spec = '{kind}')::INT)) AS gap
                FROM (SELECT kind_spec, photoz_full(sky).p_{kind} AS p FROM {catalog} sky)
                GROUP BY least(floor(10 * p), 9) HAVING count(p) >= 1000)""").fetchall()
        report(f"mdn, sky_sdss: largest gap of p_{kind} from the true share", 100 * gap, at_most=3, unit=" %")


def with_more_noise(con, catalog, bands, factor=3):
    rows, rng = con.sql(f"FROM {catalog}").df(), np.random.default_rng(0)
    noisy = {"z_spec": rows["z_spec"]}
    for band in bands:
        magnitudes, errors = rows[band].to_numpy(float), rows[f"{band}_err"].to_numpy(float)
        flux = np.where(magnitudes == 99, 0, np.exp(-magnitudes / POGSON))
        sigma = np.where(magnitudes == 99, np.exp(-errors / POGSON), flux * errors / POGSON)
        flux, sigma = flux + np.sqrt(factor**2 - 1) * sigma * rng.normal(size=len(flux)), factor * sigma
        noisy[band] = np.where(flux > 0, -POGSON * np.log(np.abs(flux)), 99)
        noisy[f"{band}_err"] = np.where(flux > 0, POGSON * sigma / flux, -POGSON * np.log(sigma))
    photozdb.load(con, noisy, name="noisy", replace=True)
    scores, label = total(con, "noisy"), f"mdn, dc2 with {factor}× the noise"
    report(f"{label}: outliers", scores.outliers, at_most=9, unit=" %")
    report(f"{label}: 68 % coverage", scores.coverage_68, at_least=64, at_most=73, unit=" %")


def papers(con, sample, methods):
    place, bands = list(PAPER_SAMPLES).index(sample), PAPER_SAMPLES[sample]
    for method, params, bars in (entry for entry in PAPER_METHODS if entry[0] in methods):
        photozdb.train(con, f"{sample}_train", "paper", method=method, params=params, bands=bands, holdout=0)
        scores = total(con, f"{sample}_test", model="paper")
        label = " ".join([method, *(f"{key}={value}" for key, value in params.items())])
        report(
            f"{label}, {sample}: δ0.1",
            scores.delta_0_1,
            at_least=bars[place],
            unit=" %",
            detail=f"rms {scores.rms:.3f}",
        )
        photozdb.models(con, "drop", "paper")


def main(names):
    warnings.simplefilter("ignore", photozdb.PhotozWarning)
    con = photozdb.connect(":memory:")
    methods = set(names) - set(SAMPLES) or {"mdn", *(method for method, _, _ in PAPER_METHODS)}
    for sample in [name for name in names if name in SAMPLES] or SAMPLES:
        file, layout = SAMPLES[sample]
        for part in ("train", "test"):
            photozdb.load(con, real_data() / file.format(part), name=f"{sample}_{part}", **layout)
        if "mdn" in methods:
            mdn(con, sample)
        if sample in PAPER_SAMPLES:
            papers(con, sample, methods)


if __name__ == "__main__":
    main(sys.argv[1:])
