import io
import json
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import photozdb
from photozdb import PhotozError
from photozdb.catalog import record
from photozdb.catalog.samples import Reader
from photozdb.evaluation import plots, scoring
from photozdb.methods import knn, knn_svm, mdn, rf_rf, trees, tuning
from photozdb.model import model
from photozdb.papers import cuts, han, trial, zhang
from photozdb.papers import published as papers
from photozdb.photometry import features as photometry

PAPERS = {"han2016": {"rounds": 1}, "zhang2019": {}}


@pytest.fixture
def times_fewer_trees():
    return 50


@pytest.fixture(autouse=True)
def _small(monkeypatch, times_fewer_trees):
    """The same experiments, with fewer trees, steps, folds and grid points."""

    def shrunk(value, key=""):
        if isinstance(value, dict):
            return {name: shrunk(item, name) for name, item in value.items()}
        return (np.array(value) // times_fewer_trees).tolist() if key.endswith("trees") else value

    get = papers.get
    monkeypatch.setattr(papers, "get", lambda name: replace(get(name), settings=shrunk(get(name).settings)))
    monkeypatch.setattr(
        trial, "mdn", SimpleNamespace(Settings=partial(mdn.Settings, steps=5, nets=1, width=8, jitter=(0.1,)))
    )
    monkeypatch.setattr(trees, "GRID_TREES", (2, 4))
    monkeypatch.setattr(knn_svm, "_GRID", [(1.0, 0.5), (8.0, 2.0)])
    monkeypatch.setattr(tuning, "FOLDS", 2)


def quasars(rows=300, **options):
    return photozdb.simulate(rows, seed=3, **options).to_pandas()


@pytest.fixture(scope="module")
def con():
    with photozdb.connect(":memory:") as connection:
        yield connection


def load(con, rows, name="qso"):
    photozdb.load(con, rows, name=name, replace=True)


@pytest.fixture
def run(con):
    def reproduce(rows, paper, **options):
        load(con, rows)
        return photozdb.reproduce(con, paper, "qso", **PAPERS[paper] | options)

    return reproduce


def spy(monkeypatch, owner, name, look):
    function = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: (look(*given), function(*given, **named))[1])


@pytest.fixture
def learned(monkeypatch):
    """The r magnitudes, which tell simulated rows apart, of all rows that are fitted or tuned on, by function."""
    seen = defaultdict(set)

    def watch(owner, name, r_of):
        spy(monkeypatch, owner, name, lambda *given: seen[name].update(np.float32(r_of(*given)).tolist()))

    for owner, name in [(knn, "fit"), (knn, "tune"), (trees, "fit_nested"), (trees, "tune"), (knn_svm, "groups")]:
        watch(owner, name, lambda rows, *_: rows.features[:, 0])
    watch(model, "fit", lambda _, __, sample: sample.magnitudes[2])
    watch(photometry, "learn", lambda _, __, magnitudes: magnitudes[2])
    return seen


@pytest.fixture
def scored(monkeypatch):
    items = []
    spy(monkeypatch, scoring, "table", lambda item, *_: items.append(item))
    return items


@pytest.mark.parametrize("tune", [False, True])
@pytest.mark.parametrize("paper", PAPERS)
def test_reproduce_learns_from_no_test_row(con, learned, scored, paper, tune):
    load(con, quasars(wise=1))
    photozdb.reproduce(con, paper, "qso", tune=tune, **PAPERS[paper])
    r, z_spec = con.sql("SELECT r::FLOAT, z_spec FROM qso").df().to_numpy().T
    is_scored = np.isin(z_spec, np.concatenate([item.z_spec for item in scored]))
    assert len(set(r)) == len(r) and is_scored.sum() > 50
    assert set().union(*learned.values()) == set(r[~is_scored])
    assert ("tune" in learned) == tune


@pytest.mark.parametrize("paper", PAPERS)
def test_an_object_measured_twice_is_never_on_both_sides(run, scored, paper):
    first = quasars(300, wise=0)
    again = first.assign(dec=first["dec"] + 0.3 / 3600, r=first["r"] + 1e-3)
    run(pd.concat([first, again]), paper)
    tested = np.unique(scored[0].z_spec, return_counts=True)[1]
    assert len(tested) > 30 and (tested == 2).all()


@pytest.mark.parametrize("paper", PAPERS)
def test_the_seed_fixes_the_tables_and_the_order_of_rows_does_not(run, paper):
    rows = quasars()
    table = run(rows, paper, seed=5)
    pd.testing.assert_frame_equal(table, run(rows[::-1], paper, seed=5), check_exact=True)
    assert not table["delta_0_1"].equals(run(rows, paper, seed=6)["delta_0_1"])


def test_han_gives_the_mean_and_spread_of_its_rounds(run, scored):
    table = run(quasars(), "han2016", rounds=3)
    assert table["method"].tolist() == ["knn", *["knn-svm"] * 12, "mdn"]
    assert table["mu"].dropna().tolist() == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6] * 2
    rounds = [100 * np.mean(abs(s.z_phot - s.z_spec) < 0.1 * (1 + s.z_spec)) for s in scored if s.label == "knn"]
    assert len(set(rounds)) == 3
    assert table.loc[0, ["delta_0_1", "delta_0_1_sd"]].tolist() == pytest.approx(
        [np.mean(rounds), np.std(rounds, ddof=1)]
    )
    published = table.set_index(["correction", "mu"]).filter(regex="published_(delta_0_1|svm._accuracy)$")
    assert published.iloc[0, 0] == 71.96 and published.iloc[-1].isna().all()
    assert published.loc[[("mean", 0.3), ("median", 0.3)]].to_numpy().tolist() == [[83.47, 94.12, 90.04]] * 2


def test_mending_gains_what_the_letter_does_not(con, real_data, monkeypatch):
    monkeypatch.setattr(han, "MUS", (0.3,))
    load(con, real_data / "quasars_dr5q_test.parquet")
    first, written, mended, _ = photozdb.reproduce(con, "han2016", "qso", rounds=1).itertuples()
    assert mended.delta_0_1 >= first.delta_0_1 + 9 and written.delta_0_1 < first.delta_0_1 + 1
    assert 85 < mended.svm1_accuracy < 97 and 80 < mended.svm2_accuracy < 97


# A router of two trees is too poor to show the gain.
@pytest.mark.parametrize("times_fewer_trees", [10])
def test_more_bins_are_better_on_real_quasars(con, real_data):
    load(con, pd.read_parquet(real_data / "quasars_s82_wise_train.parquet").drop(columns=["w1", "w2"]))
    summary = photozdb.reproduce(con, "zhang2019", "qso").query("table == 6 and cutoff == 0")
    for names in (["knn", "rf-knn"], ["rf", "rf-rf"]):
        one, two, four = summary[summary["method"].isin(names)].sort_values("bins")["delta_0_1"]
        assert one + 2 < two < four - 2


def test_zhang_has_every_table_and_published_figure(run):
    table = run(quasars(1000), "zhang2019")
    assert table.groupby("table").size().to_dict() == {1: 4, 2: 6, 3: 6, 4: 10, 5: 10, 6: 16}
    unpublished = table[table["published_mae"].isna()]
    assert unpublished[["method", "cutoff"]].to_numpy().tolist() == [["rf-rf", 0.3], ["mdn", 0], ["mdn", 0]]
    fifth = table.query("table == 5 and sample == 'SDSS-WISE'")
    assert fifth["published_delta_0_1"].tolist() == [85.33, 80.43, 83.35, 91.95, 97.31]
    assert fifth["n"].iloc[0] == fifth["n"].iloc[1:].sum()

    in_bins = np.histogram(quasars(1000)["z_spec"], [0, 1.5, 2.2, 3.5, 20])[0]
    assert table.query("table == 5 and sample == 'SDSS'")["n"].iloc[1:].tolist() == np.round(in_bins / 3).tolist()


def test_zhang_grows_no_forest_twice(run, monkeypatch):
    grown = []
    spy(monkeypatch, trees, "_grow", lambda rows, *_: grown.append(rows.features.tobytes() + rows.targets.tobytes()))
    run(quasars(1000), "zhang2019")
    # For each sample: one forest over all rows, two routers, and a forest for each of two and of four bins.
    assert len(grown) == len(set(grown)) == 2 * (1 + 2 + 2 + 4)


def test_zhang_estimates_as_the_method_itself_does(run, monkeypatch, scored):
    trials, get = [], papers.get
    chosen = get("zhang2019").settings
    chosen["SDSS"]["4"]["rf-rf"] = {"router_trees": 6, "trees": 4}
    monkeypatch.setattr(papers, "get", lambda name: replace(get(name), settings=chosen))
    spy(monkeypatch, zhang, "_results", lambda each, *_: trials.append(each))
    run(quasars(wise=0), "zhang2019")
    estimates = {item.label: item.z_phot for item in scored}
    for label, cutoff in [("rf-rf, 4 bins", 0), ("rf-rf, 4 bins, cutoff 0.3", 0.3)]:
        arrays = rf_rf.fit(trials[0].rows, rf_rf.Settings(router_trees=6, trees=(4,), cutoff=cutoff), 0)
        np.testing.assert_array_equal(estimates[label], trials[0].estimate(rf_rf, arrays))


@pytest.mark.parametrize("wise", [0, 0.1])
def test_zhang_runs_with_too_little_wise(run, wise, capsys):
    rows = quasars(wise=wise)
    table = run(rows if wise else rows.drop(columns=["w1", "w2"]), "zhang2019")
    assert set(table["sample"]) == {"SDSS"} and table["delta_0_1"].notna().all()
    assert "SDSS-WISE sample is left out" in capsys.readouterr().err


def test_zhang_cuts_a_dr14q_catalog(con):
    rows = quasars(200)
    magnitudes, errors, warning = rows[list("ugriz")].to_numpy(copy=True), np.full((200, 5), 0.1), np.zeros(200, int)
    magnitudes[:2, 0], warning[2:5], warning[5:10], errors[10:14, 3], errors[14, 0] = -9999, -1, 4, 5.5, np.nan
    layout = {"SDSS_NAME": rows["id"].astype(str), "Z": rows["z_spec"], "Z_ERR": 9.0, "ZWARNING": warning}
    arrays = {
        "PSFMAG": magnitudes,
        "ERR_PSFMAG": errors,
        "GAL_EXT": np.tile([0.042, 0.033, 0.023, 0.017, 0.013], (200, 1)),
    }
    load(con, pd.DataFrame(layout | {name: list(array) for name, array in arrays.items()}))
    sample, notes = cuts.read(Reader(con, record.get(con, "qso")), None, quality=True)
    assert sorted(sample.z_spec) == sorted(rows["z_spec"].drop([0, 1, 2, 3, 4, 10, 11, 12, 13]))
    assert "3 for ZWARNING = -1, 4 for a magnitude error above 5" in notes[0]
    assert len(cuts.read(Reader(con, record.get(con, "qso")), None, quality=False)[0]) == 198


@pytest.mark.parametrize(
    ("paper", "rows", "is_other"),
    [("han2016", 105_600, False), ("han2016", 77_000, True), ("zhang2019", 445_958, False), ("zhang2019", 9e5, True)],
)
def test_a_catalog_of_another_size_is_not_the_papers(paper, rows, is_other):
    assert ("not the paper's" in papers.get(paper).comparison("qso", rows)) == is_other


@pytest.mark.parametrize("paper", PAPERS)
def test_the_command_prints_one_table_and_only_reads(cli, paper):
    with photozdb.connect("photoz.duckdb") as con:
        load(con, quasars(wise=0))
    before = Path("photoz.duckdb").read_bytes()
    words = ["reproduce", paper, "qso", *(f"--{key}={value}" for key, value in PAPERS[paper].items())]
    as_csv = pd.read_csv(io.StringIO(cli(*words, "--format", "csv").stdout))
    as_json = pd.DataFrame(json.loads(cli(*words, "--format", "json").stdout))
    assert list(as_csv) == list(as_json) and as_csv["delta_0_1"].tolist() == pytest.approx(
        as_json["delta_0_1"].tolist()
    )
    result = cli(*words)
    assert f"{as_csv['delta_0_1'][0]:.2f} ({as_csv['published_delta_0_1'][0]:.2f}" in result.stdout
    assert "not the paper's catalog" in result.stderr
    assert Path("photoz.duckdb").read_bytes() == before


def test_output_is_written_and_then_kept(con, monkeypatch):
    drawn = []
    monkeypatch.setattr(plots, "draw", lambda items, *_, prefix: drawn.append(([i.label for i in items], prefix)))
    load(con, quasars(), "my_qso")
    again = partial(photozdb.reproduce, con, "han2016", "my_qso", rounds=1, output="new/out")
    table = again(where="'<b>*x*|' != ''")
    assert pd.read_csv("new/out/han2016.csv")["rms"].tolist() == pytest.approx(table["rms"].tolist())
    text = Path("new/out/han2016.md").read_text(encoding="utf-8")
    assert r"'\<b\>\*x\*\|'" in text and r"my\_qso" in text and "not the paper's catalog" in text
    assert f"| knn |  | {table['delta_0_1'][0]:.2f} (71.96 ± 0.20) |" in text
    assert drawn == [(["knn", "knn-svm, as written", "knn-svm, mended", "mdn"], "han2016_")]

    with pytest.raises(PhotozError, match="--overwrite"):
        again(seed=1)
    assert Path("new/out/han2016.md").read_text(encoding="utf-8") == text
    again(seed=1, overwrite=True)
    assert "The seed is 1" in Path("new/out/han2016.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("change", "paper", "options", "message"),
    [
        (None, "han2017", {}, "Choose one of: han2016, zhang2019"),
        (None, "han2016", {"rounds": 0}, "--rounds must be"),
        (None, "zhang2019", {"rounds": 3}, "Leave out --rounds"),
        (None, "han2016", {"seed": -1}, "--seed must be"),
        (None, "han2016", {"where": "z_spec > 3.5"}, "at least 150 must. Loosen --where"),
        (None, "han2016", {"where": "nonsense"}, "--where"),
        (None, "han2016", {"output": "file"}, "cannot make the folder"),
        (lambda rows: rows.drop(columns="z_spec"), "han2016", {}, "no redshift column"),
        (
            lambda rows: rows.drop(columns=["u", "ebv", "w1", "w2"]),
            "zhang2019",
            {},
            "the papers use the bands u, g, r, i, z",
        ),
        (lambda rows: rows.assign(ra=1.0, dec=1.0), "zhang2019", {}, "too few different objects"),
    ],
)
def test_mistakes_are_named(con, change, paper, options, message):
    Path("file").touch()
    load(con, change(quasars()) if change else quasars())
    with pytest.raises(PhotozError, match=message):
        photozdb.reproduce(con, paper, "qso", **options)
