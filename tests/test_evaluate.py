"""Scores are honest."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import photozdb
from photozdb import PhotozError
from photozdb.catalog import samples
from photozdb.model.objects import Objects, TrainingIndex

BANDS = "u,g,r,i,z,w1,w2"


@pytest.fixture(scope="module")
def mixed():
    """`sky` has stars, galaxies and quasars, and the default model takes their errors and a feature."""
    with photozdb.connect(":memory:") as con:
        for seed, name in enumerate(["train", "sky"]):
            rows = photozdb.simulate(1500, filters="sdss", seed=seed).to_pandas()
            sizes = (rows["class"] == "galaxy") + np.random.default_rng(seed).normal(0, 0.5, len(rows))
            photozdb.load(con, rows.assign(size=sizes.where(rows["id"] % 9 > 0)), name=name)
        photozdb.train(
            con, "train", "m", features="size", params={"steps": 150, "nets": 1, "jitter": 0.05}, holdout=0, use=True
        )
        yield con


def test_evaluate_repeats_the_scores_of_the_held_out_rows(sky):
    held_out = photozdb.train(sky, "train", "near", method="knn", weights="r - 10", use=True)
    assert 520 < held_out["n"][0] < 680
    pd.testing.assert_frame_equal(photozdb.evaluate(sky, "train", weights="r - 10"), held_out)


@pytest.mark.filterwarnings("ignore:.*flag 64")
@pytest.mark.parametrize(("kind", "sql"), [(None, "NULL"), ("QSO", "'quasar'"), ("kind_spec", "kind_spec")])
def test_the_scores_are_those_of_the_whole_row(mixed, kind, sql):
    total = photozdb.evaluate(mixed, "sky", kind=kind).iloc[0]
    mixed.execute(f"CREATE OR REPLACE TEMP TABLE answers AS SELECT z_spec, photoz(sky, kind := {sql}) AS z FROM sky")
    (expected,) = mixed.sql("FROM photoz_metrics('answers', z_spec, z)").df().to_dict("records")
    assert total[list(expected)].to_dict() == pytest.approx(expected, rel=1e-6)
    assert total["mae"] != mixed.sql(f"SELECT mae FROM photoz_metrics('sky', z_spec, photoz({BANDS}))").fetchall()[0][0]


@pytest.mark.parametrize("kind", [None, "kind_spec"])
def test_a_mixed_catalog_gets_a_row_for_each_kind_and_the_confusion_matrix(mixed, kind):
    table = photozdb.evaluate(mixed, "sky", kind=kind).set_index("kind_spec")
    assert table.index.tolist() == ["all", "star", "galaxy", "quasar"]
    rows = mixed.sql("SELECT kind_spec, unnest(photoz_full(sky)) FROM sky").df()
    named = rows[["p_star", "p_galaxy", "p_quasar"]].idxmax(axis=1).str.replace("p_", "as_")
    expected = 100 * pd.crosstab(rows["kind_spec"], named, normalize="index")
    np.testing.assert_allclose(table.loc[expected.index, expected.columns], expected)
    assert table["n_kind"]["all"] == 1500 == table["n"]["all"] + table["n_kind"]["star"]
    alone = photozdb.evaluate(mixed, "sky", kind=kind, where="kind_spec = 'galaxy'")
    assert len(alone) == 1 and alone["nmad"][0] == pytest.approx(table["nmad"]["galaxy"])


def test_compared_estimators_have_one_row_each_and_stars_make_no_bin_of_redshift(mixed):
    assert photozdb.evaluate(mixed, "sky", model="m", estimate="g_r")["model"].tolist() == ["m@1", "g_r"]
    assert photozdb.evaluate(mixed, "sky", by="z_spec", edges="1")["z_spec"].tolist() == ["all", "<= 1", "> 1"]


def test_kinds_are_scored_without_redshifts(mixed):
    rows = photozdb.simulate(200, filters="sdss", seed=5).drop_columns("z_spec")
    photozdb.load(mixed, rows, name="classified")
    total = photozdb.evaluate(mixed, "classified").iloc[0]
    assert (total["n"], total["n_kind"]) == (0, 200) and total["kinds_right"] > 50


def test_batches_make_no_difference(mixed, monkeypatch):
    whole = photozdb.evaluate(mixed, "sky", by="r", weights="id % 3")
    monkeypatch.setattr(samples, "_BATCH_ROWS", 100)
    pd.testing.assert_frame_equal(photozdb.evaluate(mixed, "sky", by="r", weights="id % 3"), whole)


def test_whole_weights_give_the_scores_of_repeated_rows(mixed):
    photozdb.load(mixed, query="SELECT sky.* FROM sky, range(id % 3)", name="repeated")
    for options in ({}, {"select": "photoz(sky) > 1", "truth": "z_spec > 1"}):
        weighted = photozdb.evaluate(mixed, "sky", weights="id % 3", **options)
        repeated = photozdb.evaluate(mixed, "repeated", **{k: v.replace("sky", "repeated") for k, v in options.items()})
        scores = [table.filter(regex="^(?!n$|n_|.*_err$)") for table in (weighted, repeated)]
        pd.testing.assert_frame_equal(*scores, rtol=1e-9)
    assert weighted["n"][0] == 1000


def test_like_gives_the_scores_of_the_other_catalog_and_the_share_that_it_cannot(con, capsys):
    rows = photozdb.simulate(6000, seed=1).to_pandas()
    limit = rows["r"].median()
    # This tool is right for the brighter half, and wrong for the fainter.
    rows["theirs"] = rows["z_spec"] + 5 * (rows["r"] > limit)
    photozdb.load(con, rows[:3000].query("r <= @limit or id % 4 == 0"), name="spectra")
    photozdb.load(con, rows[3000:].drop(columns="z_spec"), name="survey")
    assert photozdb.evaluate(con, "spectra", estimate="theirs")["delta_0_1"][0] > 75
    total = photozdb.evaluate(con, "spectra", estimate="theirs", like="survey").iloc[0]
    assert total["delta_0_1"] == pytest.approx(50, abs=4) and total["unmatched"] < 2
    capsys.readouterr()
    total = photozdb.evaluate(con, "spectra", estimate="theirs", like="survey", where=f"raw_r <= {limit}").iloc[0]
    assert total["unmatched"] == pytest.approx(50, abs=5)
    assert f"{total['unmatched']:.1f}% of 'survey' has no scored rows like it" in capsys.readouterr().err


def test_the_bias_of_a_bins_mean_is_that_of_its_stacked_p_of_z(mixed):
    table = photozdb.evaluate(mixed, "sky", by="z_phot", edges=[0.5]).set_index("z_phot")
    rows = mixed.sql("SELECT z_spec, photoz_pdf(sky) AS p FROM sky WHERE photoz(sky) > 0.5 AND z_spec > 0").df()
    grid = np.array(mixed.sql("SELECT photoz_grid()").fetchall()[0][0])
    true_mean, mean = rows["z_spec"].mean(), np.trapezoid(grid * np.mean(list(rows["p"]), axis=0), grid)
    assert table["mean_z_spec"]["> 0.5"] == pytest.approx(true_mean)
    assert table["mean_z_bias"]["> 0.5"] == pytest.approx((mean - true_mean) / (1 + true_mean), abs=5e-4)


def test_training_objects_are_known_under_other_ids_by_position_or_by_magnitudes(con, capsys):
    known, new = photozdb.simulate(500, seed=1).to_pandas(), photozdb.simulate(70, seed=2).to_pandas()
    known.loc[:2, ["ra", "dec"]] = [[359.99995, 10], [17, 89.99999], [0.00005, -10]]
    photozdb.load(con, known, name="known")
    photozdb.train(con, "known", "m", method="knn", holdout=0, use=True)
    moved = known.assign(id=-1, ra=(known.ra + 1e-4) % 360, dec=known.dec - 1.5e-4, u=known.u + 0.1)
    unplaced = known.drop(columns=["id", "ra", "dec"]).astype("float32")
    for again, is_unsure in ((moved, False), (unplaced, True)):
        photozdb.load(con, pd.concat([again, new[again.columns]]), name="t", replace=True)
        capsys.readouterr()
        assert photozdb.evaluate(con, "t")["n"][0] == 70
        told = capsys.readouterr().err
        assert "Left out 500 of 570" in told and ("cannot tell" in told) == is_unsure
    with pytest.raises(PhotozError, match="every row of 'known' was used in training"):
        photozdb.evaluate(con, "known")


@pytest.mark.parametrize(("trained", "scored"), [(True, False), (False, True), (False, False), (True, True)])
def test_none_are_said_to_be_left_out_only_where_positions_show_it(con, capsys, trained, scored):
    for seed, (name, has_positions) in enumerate({"train": trained, "sky": scored}.items()):
        rows = photozdb.simulate(200, seed=seed)
        photozdb.load(con, rows if has_positions else rows.drop_columns(["ra", "dec"]), name=name)
    photozdb.train(con, "train", "m", method="knn", holdout=0, use=True)
    capsys.readouterr()
    photozdb.evaluate(con, "sky")
    told, is_settled = capsys.readouterr().err, trained and scored
    assert ("Left out 0 of 200" in told, "cannot tell" in told) == (is_settled, not is_settled)


def test_only_the_columns_that_annotate_wrote_are_credited_to_its_model(sky, capsys):
    held_out = photozdb.train(sky, "train", "near", method="knn").iloc[0]
    photozdb.annotate(sky, "train", model="near")
    photozdb.annotate(sky, "train", model="near", output="annotated.parquet")
    photozdb.load(sky, "annotated.parquet")
    sky.execute("ALTER TABLE train_raw ADD z_phot_eazy DOUBLE")
    sky.execute("UPDATE train_raw SET z_phot_eazy = if(id % 2, z_spec, -99)")
    for catalog in ("train", "annotated"):
        assert photozdb.evaluate(sky, catalog, estimate="Z_PHOT")["delta_0_1"][0] == held_out["delta_0_1"]
    assert "cannot tell" not in capsys.readouterr().err
    theirs = photozdb.evaluate(sky, "train", estimate="z_phot_eazy").iloc[0]
    assert (theirs["n"], theirs["n_null"], theirs["delta_0_1"]) == (3000, 1500, 50)
    assert "column 'z_phot_eazy', so photozdb cannot tell its training objects" in capsys.readouterr().err
    for select, rows in {"z_phot_eazy > 2 AND 'z_phot' <> ''": 3000, 'train."Z_phot" > 2': held_out["n"]}.items():
        assert photozdb.evaluate(sky, "train", select=select, truth="z_spec > 2")["n"][0] == rows


def test_groups(sky):
    sky.execute("ALTER TABLE sky_raw ADD part VARCHAR; UPDATE sky_raw SET part = ['it''s', 'b', NULL][id % 3 + 1]")
    table = photozdb.evaluate(sky, "sky", by="z_spec")
    assert table["z_spec"].tolist() == ["all", "<= 1.5", "(1.5, 2.2]", "(2.2, 3.5]", "> 3.5"]
    assert table["n"][0] == table["n"][1:].sum() == 1000
    alone = photozdb.evaluate(sky, "sky", where="z_spec > 1.5 AND z_spec <= 2.2")
    assert table.iloc[2, 2:].tolist() == pytest.approx(alone.iloc[0, 1:].tolist())
    assert photozdb.evaluate(sky, "sky", by="part")["part"].tolist() == ["all", "b", "it's", "NULL"]
    assert photozdb.evaluate(sky, "sky", by="r", edges="19,20")["r"].tolist() == ["all", "<= 19", "(19, 20]", "> 20"]


def test_the_scores_of_p_of_z_are_what_the_sql_functions_give(mixed):
    query = "SELECT z_spec, photoz_pdf(sky) AS p, photoz_prob(sky, z_max := z_spec) AS pit FROM sky WHERE z_spec > 0"
    rows, grid = mixed.sql(query).df(), np.array(mixed.sql("SELECT photoz_grid()").fetchall()[0][0])
    losses = [np.trapezoid(p**2, grid) - 2 * np.interp(z, grid, p) for z, p in zip(rows.z_spec, rows.p, strict=True)]
    total = photozdb.evaluate(mixed, "sky").iloc[0]
    # The grid blurs p(z) a little.
    assert total["cde_loss"] == pytest.approx(np.mean(losses), rel=0.03)
    assert total["pit_ks"] == pytest.approx(stats.kstest(rows.pit, "uniform").statistic, abs=1e-4)
    assert total["coverage_68"] == pytest.approx(100 * rows.pit.between(0.16, 0.84).mean())
    assert total["coverage_95"] == pytest.approx(100 * rows.pit.between(0.025, 0.975).mean())


def test_completeness_and_purity_leave_out_the_training_rows_of_the_models_called(sky):
    select, truth = f"photoz_prob({BANDS}, z_min := 2.5) > 0.8", "z_spec > 2.5"
    total = photozdb.evaluate(sky, "sky", select=select, truth=truth).iloc[0]
    picked, true = sky.sql(f"SELECT {select}, {truth} FROM sky").df().to_numpy(bool).T
    assert total[["completeness", "purity"]].tolist() == pytest.approx(
        [100 * picked[true].mean(), 100 * true[picked].mean()]
    )
    held_out = photozdb.train(sky, "train", "near", method="knn")["n"][0]
    for options in (
        {"select": f"photoz({BANDS}, model := 'near') > 2"},
        {"select": "photoz(train) > 2", "model": "near"},
        {"select": "photoz(train) > 2", "model": "near", "where": "true"},
    ):
        assert photozdb.evaluate(sky, "train", truth=truth, **options)["n"][0] == held_out


def test_an_object_is_known_within_an_arcsecond_and_not_beyond_four():
    rng = np.random.default_rng(0)
    ra, dec, magnitudes = rng.uniform(1, 359, 5000), rng.uniform(-80, 80, 5000), rng.uniform(18, 21, (5, 5000))
    index = TrainingIndex(Objects.of(ra, dec, magnitudes).remember())
    assert index.has_seen(Objects.of(ra, dec + 0.99 / 3600, magnitudes + 1)).all()
    assert not index.has_seen(Objects.of(ra, dec + 4 / 3600, magnitudes)).any()


def test_vega_is_warned_of(con):
    photozdb.load(con, photozdb.simulate(300), name="t", wise="ab")
    with pytest.warns(photozdb.PhotozWarning, match="Vega"):
        photozdb.evaluate(con, "t", model="sdss-wise-quasars")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "r - 19"}, "'r - 19' is negative in .* rows"),
        ({"weights": "size * size"}, "is NULL or NaN in"),
        ({"weights": "1 / (id % 2)"}, "is infinite in"),
        ({"weights": "0"}, "is 0 in every row"),
        ({"weights": "kind_spec"}, "must give a number"),
        ({"weights": "nonsense"}, "--weights: .*nonsense"),
        ({"weights": "sum(r)"}, "--weights: .*aggregate"),
        ({"where": "nonsense"}, "--where: .*nonsense"),
        ({"where": "false"}, "Loosen --where"),
        ({"kind": "comet"}, "no column 'comet'"),
        ({"kind": "quasar", "select": "true", "truth": "true"}, "--kind does not reach"),
        ({"estimate": "kind_spec"}, "a column of redshifts"),
        ({"like": "train", "where": "id % 100 = 0"}, "--like needs 50 rows"),
        ({"like": "nowhere"}, "no catalog 'nowhere'"),
        ({"select": "r < 19", "truth": "nonsense"}, "--truth: .*nonsense"),
    ],
)
def test_mistakes_are_named(mixed, options, message):
    with pytest.raises(PhotozError, match=message):
        photozdb.evaluate(mixed, "sky", **options)


def test_a_catalog_in_other_filters_is_refused_by_the_model_and_by_like(mixed):
    photozdb.load(mixed, photozdb.simulate(100, filters="lsst").drop_columns(["w1mpro", "w2mpro"]), name="lsst")
    with pytest.raises(PhotozError, match="model 'm' takes"):
        photozdb.evaluate(mixed, "lsst")
    with pytest.raises(PhotozError, match="the same filters"):
        photozdb.evaluate(mixed, "sky", like="lsst")


def test_the_command_prints_narrow_tables_for_people_and_one_for_programs(cli):
    with photozdb.connect("photoz.duckdb") as con:
        photozdb.load(con, photozdb.simulate(300), name="sky")
    words = ["evaluate", "sky", "--by", "z_spec", "--model", "sdss-wise-quasars"]
    as_csv = pd.read_csv(io.StringIO(cli(*words, "--format", "csv").stdout))
    assert list(as_csv) == list(json.loads(cli(*words, "--format", "json").stdout)[0])
    text = cli(*words).stdout
    assert f"{as_csv['nmad'][0]:.4f} ± {as_csv['nmad_err'][0]:.4f}" in text
    assert max(map(len, text.splitlines())) <= 110
