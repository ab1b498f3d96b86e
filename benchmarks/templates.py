"""`train --templates` on three surveys that the population has not seen, with no labels, with 300 and with all.

python -m benchmarks.templates [des] [ps1] [dc2] [dr5q] [--labels none few all] [--rail rail/bin/python]

`--rail` adds BPZ, from the environment that benchmarks/rail.py describes. dr5q only times plain `train`, to compare.
"""

import argparse
from dataclasses import dataclass, field

import numpy as np

import photozdb
from benchmarks import rail
from benchmarks.timing import best, real_data, report, seconds

FEW = 300
TIMED_ROWS = 1_000_000


@dataclass(frozen=True)
class Survey:
    file: str
    bands: list[str]
    kind: str
    layout: dict = field(default_factory=dict)
    where: str | None = None
    # By labels and score: the lowest and the highest that will do.
    targets: dict = field(default_factory=dict)


SURVEYS = {
    "des": Survey(
        "galaxies_des_{}.parquet",
        [f"decam_{band}" for band in "griz"],
        "galaxy",
        layout={"filters": "decam"},
        targets={
            "none": {"nmad": (None, 0.031), "outliers": (None, 3), "coverage_68": (60, 78)},
            "few": {"nmad": (None, 0.026)},
        },
    ),
    "ps1": Survey(
        "quasars_ps1_{}.parquet",
        [*(f"ps1_{band}" for band in "grizy"), "w1", "w2"],
        "quasar",
        where="z_spec > 0.5",
        targets={"none": {"delta_0_1": (82, None)}, "few": {"delta_0_1": (84, None)}},
    ),
    "dc2": Survey("galaxies_dc2_{}.hdf5", [f"lsst_{band}" for band in "ugrizy"], "galaxy"),
}
# Each score, its factor in the report, and 1 if more of it is better, −1 if less, or 0.
SCORES = {"nmad": (1000, -1), "outliers": (1, -1), "delta_0_1": (1, 1), "coverage_68": (1, 0)}


def train_and_score(con, name, survey, labels, *, templates=True):
    """The scores on the test file, and the seconds that training took."""
    is_labelled = {"none": "false", "few": f"row_number() OVER (ORDER BY hash(id)) <= {FEW}", "all": "true"}[labels]
    columns = f"COLUMNS('^({'|'.join(survey.bands)})(_err)?$'), ebv_applied"
    query = f"SELECT {columns}, CASE WHEN {is_labelled} THEN z_spec END AS z_spec FROM every"
    photozdb.load(con, query=query, name="partly", replace=True)
    model = labels if templates else "plain"
    time = seconds(lambda: photozdb.train(con, "partly", model, templates=templates, holdout=0))
    scores = photozdb.evaluate(con, "test", model=model, kind=survey.kind, where=survey.where).iloc[0]
    title = f"{name}, --templates, labels: {labels}" if templates else f"{name}, plain train"
    for score, (factor, _) in SCORES.items():
        limits = survey.targets.get(labels, {}).get(score, (None, None))
        at_least, at_most = (limit and factor * limit for limit in limits)
        what = f"{title}: {score}{f' × {factor}' * (factor > 1)}"
        report(what, factor * scores[score], at_least=at_least, at_most=at_most, unit="", detail=f"{time:.0f} s")
    return scores, time


def beside_bpz(con, name, survey, python, ours):
    grid = np.linspace(0, 3, 301)
    results = rail.run_rail(python, ["BPZ"], con, ["test"], survey.bands, grid)
    z_spec = con.sql("SELECT z_spec FROM test").df().z_spec.to_numpy()
    errors = (np.array(rail.point_estimates(grid, results["BPZ"])) - z_spec) / (1 + z_spec)
    # The better of its median and its mode.
    nmad = 1.4826 * np.median(np.abs(errors - np.median(errors, axis=1, keepdims=True)), axis=1).min()
    outliers = 100 * (np.abs(errors) > 0.15).mean(axis=1).min()
    bar = {"nmad": 0.5, "outliers": 0.25, "rate": 1000} if survey.targets else {}
    for score, theirs in {"nmad": nmad, "outliers": outliers}.items():
        detail = f"{ours[score]:.3g}, {theirs:.3g}"
        report(f"{name}: {score}, --templates / BPZ", ours[score] / theirs, at_most=bar.get(score), detail=detail)

    columns, copies = ", ".join(f"{band}, {band}_err" for band in survey.bands), TIMED_ROWS // len(z_spec)
    con.execute(f"CREATE TABLE timed AS SELECT {columns} FROM test, range({copies}); SET threads = 1")
    query = f"SELECT sum(photoz(timed, model := 'none', kind := '{survey.kind}')) FROM timed"
    [time] = best(lambda: con.sql(query).fetchall())
    con.execute("RESET threads")
    rate, their_rate = copies * len(z_spec) / time, len(z_spec) / results["BPZ seconds"]
    detail = f"{rate:,.0f} against {their_rate:,.0f} rows/s"
    report(f"{name}: rate on one core, photoz / BPZ", rate / their_rate, at_least=bar.get("rate"), detail=detail)


def measure(name, labels, python):
    """Gives the longest time that `--templates` took."""
    survey, con = SURVEYS[name], photozdb.connect(":memory:")
    train, test = (real_data() / survey.file.format(part) for part in ("train", "test"))
    photozdb.load(con, train, name="every", **survey.layout)
    if survey.kind == "galaxy":
        rail.load_complete(con, test, "test", survey.bands, **survey.layout)
    else:
        photozdb.load(con, test, name="test", **survey.layout)
    results = {count: train_and_score(con, name, survey, count) for count in labels}
    if python and "none" in labels and survey.kind == "galaxy":
        beside_bpz(con, name, survey, python, results["none"][0])
    if "all" in labels:
        (ours, _), (plain, _) = results["all"], train_and_score(con, name, survey, "all", templates=False)
        for score, (_, sign) in SCORES.items():
            if sign:
                gain = sign * (ours[score] - plain[score]) / plain[f"{score}_err"]
                report(f"{name}, all labels: {score}, gain of --templates", gain, at_least=-1, unit=" σ")
    return max(time for _, time in results.values())


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("surveys", nargs="*", default=[*SURVEYS, "dr5q"])
    parser.add_argument("--labels", nargs="+", default=["none", "few", "all"])
    parser.add_argument("--rail")
    options = parser.parse_args()
    con = photozdb.connect(":memory:")
    # So that no timing includes compiling the kernels.
    photozdb.load(con, photozdb.simulate(900, filters="sdss"), name="warm_up")
    photozdb.train(con, "warm_up", "warm_up", params={"steps": 50, "nets": 1, "jitter": 0.1})
    times = [measure(name, options.labels, options.rail) for name in options.surveys if name != "dr5q"]
    if times and "dr5q" in options.surveys:
        photozdb.load(con, real_data() / "quasars_dr5q_train.parquet", name="dr5q")
        time = seconds(lambda: photozdb.train(con, "dr5q", "dr5q", holdout=0))
        detail = f"{max(times):.0f} s, {time:.0f} s"
        report("the slowest --templates / plain train on dr5q", max(times) / time, at_most=2, detail=detail)


if __name__ == "__main__":
    main()
