"""`train` gives a method the right rows and columns, and refuses the wrong ones."""

import numpy as np
import pandas as pd
import pytest

import photozdb
from photozdb import PhotozError
from photozdb.database.session import session
from photozdb.evaluation import scoring
from photozdb.photometry.kinds import KINDS
from photozdb.training import templates
from photozdb.training import train as training

TINY = {"steps": 5, "nets": 1, "jitter": 0.1}


@pytest.fixture(scope="module")
def con():
    with photozdb.connect(":memory:") as connection:
        yield connection


@pytest.fixture
def fitted(monkeypatch):
    """The sample that each fit is given."""
    samples, fit = [], training.fit
    monkeypatch.setattr(training, "fit", lambda *given, **named: samples.append(given[2]) or fit(*given, **named))
    return samples


def simulated(rows=400, **options):
    return photozdb.simulate(rows, **options).to_pandas()


def load(con, rows, name="t", **options):
    photozdb.load(con, rows, name=name, replace=True, **options)


def info(con, name="m"):
    return session(con).entry(name).info


def test_errors_kinds_features_and_weights_reach_the_fit(con, fitted):
    rows = simulated(filters="ps1")
    load(con, rows.assign(Size=rows["id"].where(rows["id"] % 2 == 0)))
    options = {"bands": "y,g,ps1_r,I", "optional": "y", "features": "size", "weights": "id % 3"}
    photozdb.train(con, "t", "m", params=TINY, holdout=0, **options)
    expected, (sample,) = con.sql("FROM t WHERE id % 3 > 0").df(), fitted
    bands = ["ps1_g", "ps1_r", "ps1_i", "ps1_y"]
    assert (info(con)["bands"], info(con)["optional"], info(con)["features"]) == (bands, ["ps1_y"], ["Size"])
    np.testing.assert_array_equal(sample.magnitudes.T, expected[bands])
    np.testing.assert_array_equal(sample.inputs.errors.T, expected[[f"{band}_err" for band in bands]])
    np.testing.assert_array_equal(sample.inputs.features[0], expected["Size"])
    np.testing.assert_array_equal(sample.weights, expected["id"] % 3)
    assert [KINDS[code] for code in sample.inputs.kinds] == expected["kind_spec"].tolist()
    assert info(con)["kinds"] == list(KINDS)


def test_a_point_method_takes_no_stars_and_its_scores_are_stored(con, fitted):
    load(con, simulated(filters="sdss"))
    table = photozdb.train(con, "t", "m", method="knn")
    assert np.isfinite(fitted[0].z_spec).all() and table["kind_spec"].tolist() == ["all", "galaxy", "quasar"]
    assert info(con)["scores"]["nmad"] == table["nmad"][0] and info(con)["source"]["rows"] == len(fitted[0])


def test_the_fit_sees_no_held_out_row(con, fitted, monkeypatch):
    scored, table = [], scoring.table
    monkeypatch.setattr(scoring, "table", lambda item, groups: scored.append(item) or table(item, groups))
    load(con, simulated())
    photozdb.train(con, "t", "m", method="knn", tune=True)
    assert sorted([*fitted[0].z_spec, *scored[0].z_spec]) == sorted(simulated()["z_spec"])
    assert 50 < len(scored[0].z_spec) < 110


def test_patchy_bands_are_optional_unless_all_are(con):
    rows = simulated(filters="sdss,galex", kinds="quasar", wise=1)
    rows.loc[::2, "galex_fuv"] = rows.loc[::50, "galex_nuv"] = np.nan
    load(con, rows)
    photozdb.train(con, "t", "m", method="knn")
    assert info(con)["optional"] == ["galex_fuv", "w1", "w2"]
    photozdb.train(con, "t", "m", method="knn", bands="fuv,r,i,w1")
    assert info(con)["optional"] == ["w1"]
    photozdb.train(con, "t", "m", method="knn", optional="none")
    assert info(con)["optional"] == []


def test_the_split_does_not_depend_on_ids_or_the_order_of_rows(con):
    rows = simulated().drop(columns=["ra", "dec"])
    load(con, rows, "first")
    load(con, rows.sort_values("r").assign(id=range(len(rows))), "sorted")
    scores = [photozdb.train(con, name, "m", method="knn").drop(columns="model") for name in ("first", "sorted")]
    pd.testing.assert_frame_equal(*scores)


@pytest.mark.parametrize(
    ("dropped", "again"),
    [
        (["id"], lambda rows: rows.assign(dec=rows["dec"] + 0.3 / 3600, r=rows["r"] + 0.01)),
        (["id", "ra", "dec"], lambda rows: rows),
        (["ra", "dec"], lambda rows: rows.assign(r=rows["r"] + 0.01)),
        (["id"], lambda rows: rows.assign(ra=np.nan)),
    ],
    ids=["by position", "by magnitudes", "by id", "with and without a position"],
)
def test_one_object_is_never_on_both_sides(con, dropped, again):
    rows = simulated(600).drop(columns=dropped)
    load(con, pd.concat([rows, again(rows)]))
    # The nearest neighbour of a row whose twin was trained on is that twin.
    total = photozdb.train(con, "t", "m", method="knn", params={"k": 1}, holdout=0.4).iloc[0]
    assert total["n"] > 100 and total["nmad"] > 0.02 and total["n"] % 2 == 0


def test_an_id_that_other_objects_share_does_not_join_them(con):
    load(con, simulated().drop(columns=["ra", "dec"]).assign(id=0))
    assert 50 < photozdb.train(con, "t", "m", method="knn")["n"][0] < 110


def test_templates_need_no_labels_and_only_real_rows_are_scored(con, fitted, monkeypatch):
    monkeypatch.setattr(templates, "_SIMULATED_ROWS", 1000)
    rows = simulated(filters="decam", kinds="galaxy").drop(columns="class")
    load(con, rows.drop(columns="z_spec"), "none")
    load(con, rows.assign(z_spec=rows["z_spec"].where(rows["id"] < 30)), "few")
    assert photozdb.train(con, "none", "m", templates=True, bands="g,r,z", params=TINY).empty
    assert info(con)["scores"] == {} and not fitted[0].objects.is_real.any()
    held_out = photozdb.train(con, "few", "m", templates=True, bands="g,r,z", params=TINY)["n"][0]
    assert held_out > 0 and held_out + info(con)["source"]["rows"] == 30
    assert photozdb.evaluate(con, "few", model="m")["n"][0] == held_out


@pytest.mark.parametrize("zero_point", [-48.6, 8.9, 22.5, 23.9, 31.4], ids=["cgs", "Jy", "nanomaggy", "uJy", "nJy"])
def test_fluxes_are_not_taken_for_magnitudes(con, zero_point):
    bands = {band: f"10 ** (0.4 * ({zero_point} - {band}))" for band in "gri"}
    with pytest.raises(PhotozError, match=r"are not magnitudes.*--flux-unit"):
        load(con, simulated(), bands=bands, filters="mine")
        photozdb.train(con, "t", "m", method="knn")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "z_spec"}, "'z_spec' is a label"),
        ({"features": "KIND_SPEC"}, "'kind_spec' is a label"),
        ({"features": "redshift"}, "a column that the labels are made from"),
        ({"features": "name"}, "must be a number"),
        ({"features": "empty"}, "only 0 labelled training rows have 'empty'"),
        ({"features": "nonsense"}, "no column 'nonsense'"),
        ({"weights": "-1"}, "is negative"),
        ({"bands": "g,r,k"}, "no band 'k'"),
        ({"bands": "g,r,i", "optional": "g"}, "required bands, not 2"),
        ({"templates": True, "method": "knn"}, "Leave out --method"),
        ({"where": "kind_spec = 'star'"}, "no rows with a redshift"),
        ({"where": "id < 10"}, "add --templates"),
    ],
)
def test_mistakes_are_named(con, options, message):
    rows = simulated(filters="sdss").rename(columns={"z_spec": "redshift"})
    load(con, rows.assign(name="a", empty=np.nan))
    with pytest.raises(PhotozError, match=message):
        photozdb.train(con, "t", "m", **options)
