"""Scores are honest."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import photozdb
from photozdb import PhotozError
from photozdb.model.objects import Memory, Objects

BANDS = "u,g,r,i,z,w1,w2"


def test_evaluate_repeats_the_scores_of_the_held_out_rows(sky):
    held_out = photozdb.train(sky, "train", "near", method="knn", use=True)
    assert 520 < held_out["n"][0] < 680
    pd.testing.assert_frame_equal(photozdb.evaluate(sky, "train"), held_out)


def test_the_split_does_not_depend_on_the_order_of_rows(sky):
    photozdb.load(sky, query="FROM train ORDER BY r", name="sorted")
    scores = [photozdb.train(sky, name, "m", method="knn").drop(columns="model") for name in ("train", "sorted")]
    pd.testing.assert_frame_equal(*scores)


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


def test_an_annotated_column_is_scored_without_its_models_training_rows(sky):
    held_out = photozdb.train(sky, "train", "near", method="knn")
    photozdb.annotate(sky, "train", model="near")
    sky.execute("ALTER TABLE train_raw ADD other DOUBLE; UPDATE train_raw SET other = if(id % 2, z_spec, -99)")
    assert photozdb.evaluate(sky, "train", estimate="z_phot")["delta_0_1"][0] == held_out["delta_0_1"][0]
    other = photozdb.evaluate(sky, "train", estimate="other").iloc[0]
    assert (other["n"], other["n_null"], other["delta_0_1"]) == (3000, 1500, 50)


def test_groups(sky):
    sky.execute("ALTER TABLE sky_raw ADD kind VARCHAR; UPDATE sky_raw SET kind = ['it''s', 'b', NULL][id % 3 + 1]")
    table = photozdb.evaluate(sky, "sky", by="z_spec")
    assert table["z_spec"].tolist() == ["all", "<= 1.5", "(1.5, 2.2]", "(2.2, 3.5]", "> 3.5"]
    assert table["n"][0] == table["n"][1:].sum() == 1000
    alone = photozdb.evaluate(sky, "sky", where="z_spec > 1.5 AND z_spec <= 2.2")
    assert table.iloc[2, 2:].tolist() == pytest.approx(alone.iloc[0, 1:].tolist())
    assert photozdb.evaluate(sky, "sky", by="kind")["kind"].tolist() == ["all", "b", "it's", "NULL"]
    assert photozdb.evaluate(sky, "sky", by="r", edges="20,21")["r"].tolist() == ["all", "<= 20", "(20, 21]", "> 21"]


def test_the_scores_of_p_of_z_are_what_the_sql_functions_give(sky):
    rows = sky.sql(
        f"SELECT z_spec, photoz_pdf({BANDS}) AS p, photoz_prob({BANDS}, z_max := z_spec) AS pit FROM sky"
    ).df()
    grid = np.array(sky.sql("SELECT photoz_grid()").fetchall()[0][0])
    losses = [np.trapezoid(p**2, grid) - 2 * np.interp(z, grid, p) for z, p in zip(rows.z_spec, rows.p, strict=True)]
    found = photozdb.evaluate(sky, "sky").iloc[0]
    assert found["cde_loss"] == pytest.approx(np.mean(losses), abs=1e-4)
    assert found["pit_ks"] == pytest.approx(stats.kstest(rows.pit, "uniform").statistic, abs=1e-4)
    assert found["coverage_68"] == pytest.approx(100 * rows.pit.between(0.16, 0.84).mean())
    assert found["coverage_95"] == pytest.approx(100 * rows.pit.between(0.025, 0.975).mean())


def test_completeness_and_purity_leave_out_the_training_rows_of_the_models_called(sky):
    select, truth = f"photoz_prob({BANDS}, z_min := 2.5) > 0.8", "z_spec > 2.5"
    found = photozdb.evaluate(sky, "sky", select=select, truth=truth).iloc[0]
    picked, true = sky.sql(f"SELECT {select}, {truth} FROM sky").df().to_numpy(bool).T
    assert found[["completeness", "purity"]].tolist() == pytest.approx(
        [100 * picked[true].mean(), 100 * true[picked].mean()]
    )
    held_out = photozdb.train(sky, "train", "near", method="knn")["n"][0]
    for options in (
        {"select": f"photoz({BANDS}, model := 'near') > 2"},
        {"select": f"photoz({BANDS}) > 2", "model": "near"},
    ):
        assert photozdb.evaluate(sky, "train", truth=truth, **options)["n"][0] == held_out


def test_an_object_is_known_within_an_arcsecond_and_not_beyond_four():
    rng = np.random.default_rng(0)
    ra, dec, magnitudes = rng.uniform(1, 359, 5000), rng.uniform(-80, 80, 5000), rng.uniform(18, 21, (5, 5000))
    memory = Memory(Objects.of(ra, dec, magnitudes).remember())
    assert memory.has_seen(Objects.of(ra, dec + 0.99 / 3600, magnitudes + 1)).all()
    assert not memory.has_seen(Objects.of(ra, dec + 4 / 3600, magnitudes)).any()


def test_vega_is_warned_of_and_a_column_of_unknown_make_is_said_to_be(con, capsys):
    photozdb.load(con, photozdb.simulate(300), name="t", wise="ab")
    with pytest.warns(photozdb.PhotozWarning, match="--wise vega"):
        photozdb.evaluate(con, "t", model="sdss-wise-quasars", estimate="g_r")
    assert "column 'g_r', so photozdb cannot tell its training objects" in capsys.readouterr().err
