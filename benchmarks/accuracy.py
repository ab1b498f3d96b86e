"""Every method, trained on each `_train` file and scored on its `_test` file: python -m benchmarks.accuracy [mdn]"""

import sys
from itertools import pairwise

import photozdb
from benchmarks.timing import real_data, report, seconds

# Sample: its file, and the bands that the papers' methods are given.
SAMPLES = {
    "dr5q": ("quasars_dr5q_{}.parquet", "u,g,r,i,z"),
    "s82_wise": ("quasars_s82_wise_{}.parquet", None),
    "boss": ("quasars_boss_{}.parquet", None),
    "dc2": ("galaxies_dc2_{}.hdf5", None),
}
# The δ0.1 of plain scikit-learn on dr5q, s82_wise and boss, less the point (on boss, two) that is allowed.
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
MDN = {"dr5q": (86.3, -3.8), "s82_wise": (93.0, -4.0), "boss": (78.0, -1.45), "dc2": (96.0, -8.8)}
SEVEN = "u,g,r,i,z,w1,w2"
BUILT_IN = {"dr5q": 86.0, "s82_wise": 93.0, "boss": 77.0}


def total(con, sample, model):
    return photozdb.evaluate(con, f"{sample}_test", model=model).iloc[0]


def report_density(label, scores, least_delta, most_cde=None):
    coverage = f"coverage {scores.coverage_68:.1f} / {scores.coverage_95:.1f}, pit_ks {scores.pit_ks:.3f}"
    report(
        f"{label}: δ0.1",
        scores.delta_0_1,
        at_least=least_delta,
        unit=" %",
        detail=f"nmad {scores.nmad:.3f}, {coverage}",
    )
    report(f"{label}: CDE loss", scores.cde_loss, at_most=most_cde, unit="")


def built_in_extras(con, folder):
    """Missing bands, flag 64, and the width of N(z) in bins of z_phot."""

    def one(query):
        return con.sql(query).fetchall()[0][0]

    for bands in ("u,g,r,i,z", "u,g,r,i,z,raw_w1,raw_w2", "NULL,g,r,i,z,w1,w2", "NULL,g,r,i,z", "NULL,g,r,i,NULL"):
        delta = one(f"SELECT delta_0_1 FROM photoz_metrics('s82_wise_test', z_spec, photoz({bands}))")
        report(f"built-in, s82_wise, photoz({bands}): δ0.1", delta, unit=" %")
    photozdb.load(con, folder / "stars_sdss_test.parquet", name="stars_test")
    for sample, bar in {"stars": {"at_least": 90}, "dr5q": {"at_most": 3}, "s82_wise": {}, "boss": {}}.items():
        marked = one(f"SELECT 100 * avg((photoz_full(u,g,r,i,z).flag & 64 > 0)::INT) FROM {sample}_test")
        report(f"built-in, {sample}: flag 64", marked, unit=" %", **bar)
    for low, high in pairwise([0, 0.8, 1.5, 2.2, 3.5, 7]):
        rows = f"FROM dr5q_test WHERE photoz({SEVEN}) > {low} AND photoz({SEVEN}) <= {high}"
        truth, points, draws = (
            one(f"SELECT stddev({z}) {rows}") for z in ("z_spec", f"photoz({SEVEN})", f"photoz_draw({SEVEN})")
        )
        stack = f"SELECT unnest(photoz_grid()) AS x, unnest(photoz_pdf({SEVEN})) AS p {rows}"
        stacked = one(f"SELECT sqrt(sum(p * x * x) / sum(p) - (sum(p * x) / sum(p)) ^ 2) FROM ({stack})")
        label, detail = f"built-in, dr5q, z_phot in ({low}, {high}]: width of", f"point estimates {points / truth:.2f}×"
        report(f"{label} the stack", stacked / truth, at_least=0.85, at_most=1.15, detail=detail)
        report(f"{label} draws", draws / truth, at_least=0.85, at_most=1.15)


def main(methods):
    con, folder = photozdb.connect(":memory:"), real_data()
    for sample, (file, _) in SAMPLES.items():
        for part in ("train", "test"):
            photozdb.load(con, folder / file.format(part), name=f"{sample}_{part}")
    for sample, least in BUILT_IN.items():
        report_density(f"built-in, {sample}", total(con, sample, "sdss-wise-quasars"), least)
    built_in_extras(con, folder)
    for sample in MDN if "mdn" in methods else ():
        photozdb.train(con, f"{sample}_train", "m", holdout=0)
        report_density(f"mdn, {sample}", total(con, sample, "m"), *MDN[sample])
    if {"mdn", "rf-rf"} <= methods:
        mdn, routed = (
            seconds(lambda method=method: photozdb.train(con, "dr5q_train", "m", method=method, holdout=0))
            for method in ("mdn", "rf-rf")
        )
        report("training on dr5q: rf-rf / mdn", routed / mdn, at_least=1, detail=f"{routed:.0f} s, {mdn:.0f} s")
    for method, params, bars in PAPER_METHODS:
        for sample, least in zip(SAMPLES, bars, strict=False) if method in methods else ():
            bands = SAMPLES[sample][1]
            photozdb.train(con, f"{sample}_train", "m", method=method, params=params, bands=bands, holdout=0)
            scores, label = total(con, sample, "m"), " ".join([method, *(f"{k}={v}" for k, v in params.items())])
            report(
                f"{label}, {sample}: δ0.1", scores.delta_0_1, at_least=least, unit=" %", detail=f"rms {scores.rms:.3f}"
            )
            photozdb.models(con, "drop", "m")


if __name__ == "__main__":
    main(set(sys.argv[1:]) or {"mdn", *(method for method, _, _ in PAPER_METHODS)})
