"""`annotate` in place and to a file, `estimate`, and `xmatch`."""

import re
import warnings
from pathlib import Path

import duckdb
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import photozdb
from photozdb import PhotozError, PhotozWarning

QUASARS = "sdss-wise-quasars"
FIELDS = {"": "z", "_lo": "z_lo", "_hi": "z_hi", "_median": "z_median"} | {
    f"_{field}": field for field in ("odds", "p_target", "flag", "p_star", "p_galaxy", "p_quasar")
}


def rows(count, seed=0):
    return photozdb.simulate(count, seed=seed).to_pandas()


def mixed(count, seed):
    frame = photozdb.simulate(count, seed=seed, filters="ps1").to_pandas()
    return frame.assign(size=(frame["class"] == "galaxy") + np.random.default_rng(seed).normal(0, 0.3, count))


def stale(con, catalog, model=QUASARS):
    query = f"SELECT count(*) FROM {catalog} s WHERE z_phot IS DISTINCT FROM photoz(s, model := '{model}')"
    return con.sql(query).fetchall()[0][0]


@pytest.fixture(scope="module")
def trained():
    """A database whose default model knows three kinds, and takes errors and a feature."""
    with photozdb.connect(":memory:") as con:
        photozdb.load(con, mixed(1500, 1), name="train")
        photozdb.train(con, "train", "m", features="size", params={"steps": 60, "nets": 1}, holdout=0, use=True)
        yield con


@pytest.mark.parametrize(("kind", "in_sql"), [(None, "NULL"), ("QSO", "'quasar'"), ("KIND_SPEC", "kind_spec")])
def test_every_way_in_gives_the_numbers_of_the_whole_row(trained, kind, in_sql):
    frame = mixed(90, 2)
    photozdb.load(trained, frame, name="t", replace=True)
    expected = trained.sql(f"SELECT unnest(photoz_full(t, kind := {in_sql})) FROM t").df()
    Path("lake").mkdir()
    frame.to_parquet("lake/a.parquet")
    for source, output in (("t", "view.parquet"), (frame, "file.parquet"), ("lake", "out"), ("t", None)):
        assert photozdb.annotate(trained, source, output=output, kind=kind) == 90
    results = [pd.read_parquet(path) for path in ("view.parquet", "file.parquet", "out/a.parquet")]
    for result in (*results, trained.sql("FROM t").df(), photozdb.estimate(frame, con=trained, kind=kind)):
        for suffix, field in FIELDS.items():
            np.testing.assert_array_equal(result[f"z_phot{suffix}"], expected[field])


def test_errors_features_and_the_kind_each_change_the_answer(trained):
    frame = mixed(50, 2)
    whole = photozdb.estimate(frame, con=trained)["z_phot_median"]
    without_errors = frame.drop(columns=list(frame.filter(like="_err")))
    for other, kind in ((without_errors, None), (frame.drop(columns="size"), None), (frame, "quasar")):
        assert (photozdb.estimate(other, con=trained, kind=kind)["z_phot_median"] != whole).mean() > 0.5


def test_a_kind_that_is_neither_a_kind_nor_a_column_is_refused(trained):
    with pytest.raises(PhotozError, match="--kind takes galaxy, quasar, star or a column"):
        photozdb.annotate(trained, "train", kind="nebula")


def test_a_model_is_never_used_on_other_bands(trained):
    for source, model in (("train", QUASARS), (rows(5), None)):
        with pytest.raises(PhotozError, match=r"takes .* lacks"):
            photozdb.annotate(trained, source, output="out.csv", model=model)


def test_a_default_model_of_one_kind_is_refused_on_other_objects_unless_named(con):
    photozdb.models(con, "use", QUASARS)
    galaxies = pd.DataFrame({"u": 19.6, "g": 17.7, "r": 16.8, "i": 16.4, "z": np.full(50, 16.1)})
    photozdb.load(con, galaxies, name="t")
    for source, output in (("t", None), (galaxies, "out.csv")):
        with pytest.raises(PhotozError, match=rf"flag 32 or 64.*Train a model.*--model {QUASARS}"):
            photozdb.annotate(con, source, output=output)
        with pytest.warns(PhotozWarning):
            assert photozdb.annotate(con, source, output=output, model=QUASARS) == 50
    assert photozdb.annotate(con, rows(50), output="quasars.csv") == 50


def test_only_new_rows_are_done_unless_the_model_or_kind_changed(sky):
    assert photozdb.annotate(sky, "sky", model=QUASARS) == 1000
    photozdb.load(sky, rows(40, seed=3), name="sky", append=True)
    assert [photozdb.annotate(sky, "sky", model=QUASARS) for _ in range(2)] == [40, 0]
    assert stale(sky, "sky") == 0
    assert photozdb.annotate(sky, "sky", model=QUASARS, overwrite=True) == 1040
    assert photozdb.annotate(sky, "sky", model=QUASARS, kind="quasar") == 1040
    photozdb.train(sky, "train", "near", method="knn", use=True)
    assert photozdb.annotate(sky, "sky") == 1040
    assert stale(sky, "sky", "near") == 0
    assert [name for name in sky.sql("FROM sky").columns if "phot" in name] == ["z_phot", "z_phot_flag"]


def test_an_update_of_any_input_brings_fresh_estimates(con):
    con.register("frame", rows(30))
    con.execute("CREATE TABLE mine AS FROM frame; CREATE INDEX by_id ON mine (id)")
    photozdb.load(con, "mine", name="t", link=True)
    photozdb.annotate(con, "t", model=QUASARS)
    con.execute("UPDATE mine SET z_spec = 1")
    assert photozdb.annotate(con, "t", model=QUASARS) == 0
    for change in ("u = u + 1", "ebv = 0.4", "g = NULL"):
        con.execute(f"UPDATE mine SET {change} WHERE rowid = 3")
        assert stale(con, "t") == 1
        assert photozdb.annotate(con, "t", model=QUASARS) > 0
        assert stale(con, "t") == 0


def test_two_models_side_by_side_and_no_column_of_the_users_is_overwritten(sky):
    photozdb.train(sky, "train", "near", method="knn")
    photozdb.annotate(sky, "sky", model=QUASARS)
    photozdb.annotate(sky, "sky", model="near", prefix="z_knn")
    assert photozdb.catalogs(sky)["estimates"][0] == f"z_phot: {QUASARS}@1, z_knn: near@1"
    sky.execute("ALTER TABLE sky_raw DROP z_knn; ALTER TABLE sky_raw ADD z_knn DOUBLE DEFAULT 7")
    for prefix in ("z_knn", "EBV", "u", "ps1_g", "z_phot_lo"):
        with pytest.raises(PhotozError, match="--as PREFIX"):
            photozdb.annotate(sky, "sky", model="near", prefix=prefix)
    assert sky.sql("SELECT min(z_knn) FROM sky").fetchall() == [(7,)]
    with pytest.raises(PhotozError, match="--as PREFIX"):
        photozdb.annotate(sky, rows(5).assign(z_phot=1.0), output="out.csv")


def test_a_files_estimates_are_replaced_whole(sky):
    photozdb.annotate(sky, "sky", output="out.fits", model=QUASARS)
    photozdb.train(sky, "train", "near", method="knn", use=True)
    photozdb.annotate(sky, "out.fits", output="again.parquet")
    photozdb.load(sky, "out.fits")
    photozdb.annotate(sky, "out")
    for names in (pq.read_schema("again.parquet").names, sky.sql("FROM out").columns):
        assert [name for name in names if "phot" in name] == ["z_phot", "z_phot_flag"]
    assert stale(sky, "out", "near") == 0


@pytest.mark.parametrize("ids", [[7, 7, 7], [7, None, 8], None])
def test_each_p_of_z_can_be_matched_to_its_row(con, ids):
    frame = rows(3).drop(columns="id")
    frame.loc[1, [*"ugriz", "w1", "w2"]] = np.nan
    photozdb.annotate(con, frame.assign(id=ids) if ids else frame, output="out.parquet", pdf="pz.hdf5")
    with h5py.File("pz.hdf5") as file:
        assert list(file["ancil/row"]) == [0, 2]
        np.testing.assert_allclose(file["ancil/zmode"], pd.read_parquet("out.parquet")["z_phot"][[0, 2]])


def test_estimate_gives_back_the_type_that_it_was_given():
    import polars as pl
    from astropy.table import Table

    frame = rows(20).set_axis(range(100, 120))
    frame.loc[101, [*"ugriz", "w1", "w2"]] = np.nan
    result = photozdb.estimate(frame)
    assert result.index.equals(frame.index) and "z_phot" not in frame
    assert result["z_phot"].isna().tolist() == [False, True] + [False] * 18
    assert photozdb.estimate(frame[:0]).dtypes.equals(result.dtypes)
    pd.testing.assert_frame_equal(photozdb.estimate(result), result)
    arrow, astropy = pa.Table.from_pandas(frame), Table.from_pandas(frame)
    for table in (arrow, astropy, pl.from_arrow(arrow), frame.to_dict("list"), np.asarray(frame.to_records())):
        extended = photozdb.estimate(table, pdf=True)
        assert type(extended) is type(table)
        assert np.asarray(extended["z_phot"])[2] == result["z_phot"][102]
        assert len(extended["z_phot_pdf"][2]) == 501
    with pytest.raises(PhotozError, match="nosuch"):
        photozdb.estimate(frame, nosuch=1)


def test_estimate_gives_the_p_of_z_of_sql(con):
    photozdb.load(con, rows(5), name="t")
    expected = con.sql("SELECT photoz_pdf(t) AS pdf FROM t").df()["pdf"]
    np.testing.assert_array_equal(np.stack(photozdb.estimate(rows(5), pdf=True)["z_phot_pdf"]), np.stack(expected))


def test_estimate_tells_its_decisions_each_time_but_once_for_all_of_dasks_partitions(capsys):
    import dask.dataframe as dd

    frame = rows(400)
    for _ in range(2):
        expected = photozdb.estimate(frame, model=QUASARS)["z_phot"]
        assert "Vega" in capsys.readouterr().err
    with warnings.catch_warnings(action="error", category=PhotozWarning):
        lazy = dd.from_pandas(frame, npartitions=4).map_partitions(photozdb.estimate, model=QUASARS)
    assert capsys.readouterr().err == ""
    np.testing.assert_array_equal(lazy.compute()["z_phot"], expected)
    assert capsys.readouterr().err.count("Estimating with") == 1


def test_xmatch_tests_few_more_pairs_than_match(con):
    con.execute("CREATE TABLE a AS SELECT random() / 4 AS ra, random() / 4 AS dec FROM range(2500)")
    within = 2500**2 * np.pi / 15**2
    plan = con.sql("EXPLAIN (ANALYZE, FORMAT json) FROM xmatch('a', 'a', arcsec := 60)").fetchall()[0][1]
    most = max(map(int, re.findall(r'"(?:operator_cardinality|intermediate_rows)": (\d+)', plan)))
    assert within / 2 < most < 12 * within


def test_xmatch_names_a_table_with_no_position(con):
    con.execute("CREATE TABLE a AS SELECT 1 AS RA, 2 AS Dec; CREATE TABLE b AS SELECT 1 AS ra, 2 AS decl")
    assert con.sql("SELECT separation_arcsec FROM xmatch('a', 'a')").fetchall() == [(0,)]
    for tables in ("'a', 'b'", "'b', 'a'"):
        with pytest.raises(duckdb.Error, match=r"'b' lacks them.*--column ra=NAME"):
            con.sql(f"FROM xmatch({tables})").fetchall()


def test_new_columns_can_all_spill_so_that_memory_does_not_grow_with_the_rows(monkeypatch):
    from photozdb.database import progress

    with photozdb.connect("a.duckdb") as con:
        con.execute("CREATE TABLE mine AS SELECT 19.6 u, 19.4 g, 19.3 r, 19.1 i, 19.0 z FROM range(2_500_000)")
        photozdb.load(con, "mine", name="t", link=True)
        con.execute("CHECKPOINT; SET memory_limit = '30MB'")
        # Filling them would take this test ten seconds.
        monkeypatch.setattr(progress, "execute", lambda *arguments: 0)
        con.begin()
        photozdb.annotate(con, "t")
        assert con.sql("SELECT count(z_phot_p_star) FROM t").fetchall() == [(2_500_000,)]
        con.rollback()
