"""load, --append, --replace, --link and annotate in place."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import photozdb
from photozdb import PhotozError

STALE = "SELECT count(*) FROM {} WHERE z_phot IS DISTINCT FROM photoz(u,g,r,i,z,w1,w2)"


def one(con, query):
    return con.sql(query).fetchall()[0][0]


def rows(count, seed=0):
    return photozdb.simulate(count, seed=seed).to_pandas()


def test_views_need_no_photozdb_and_the_file_suits_older_duckdb():
    with photozdb.connect("a.duckdb") as con:
        photozdb.load(con, rows(50).assign(flux=100.0), name="t", columns={"u": "nanomaggies(flux)"})
        photozdb.annotate(con, "t", model="sdss-wise-quasars")
    with duckdb.connect() as con:
        con.execute("ATTACH 'a.duckdb' AS elsewhere")
        assert one(con, "SELECT count(z_phot + u) FROM elsewhere.t") == 50
        tags = one(con, "SELECT tags FROM duckdb_databases() WHERE database_name = 'elsewhere'")
        assert tags["storage_version"].startswith("v1.4")
        comments = dict(con.sql("SELECT column_name, comment FROM duckdb_columns() WHERE table_name = 't'").fetchall())
    assert "filters sdss" in comments["u"] and comments["u"].endswith("[mag]")
    assert "model sdss-wise-quasars@1, sha256 " in comments["z_phot_lo"]


def test_after_append_only_new_rows_are_annotated_unless_the_model_changed(sky):
    assert photozdb.annotate(sky, "sky") == 1000
    more = rows(40, seed=3)
    assert photozdb.load(sky, more[more.columns[::-1]], name="sky", append=True) == 40
    assert [photozdb.annotate(sky, "sky") for _ in range(2)] == [40, 0]
    assert one(sky, STALE.format("sky")) == 0
    photozdb.train(sky, "train", "near", method="knn", use=True)
    assert photozdb.annotate(sky, "sky") == 1040
    assert one(sky, STALE.format("sky")) == 0
    assert [name for name in sky.sql("FROM sky").columns if "phot" in name] == ["z_phot", "z_phot_flag"]


def test_two_models_side_by_side_and_no_column_of_the_users_is_overwritten(sky):
    photozdb.train(sky, "train", "near", method="knn")
    photozdb.annotate(sky, "sky")
    photozdb.annotate(sky, "sky", model="near", prefix="z_knn")
    assert photozdb.catalogs(sky)["estimates"][0] == "z_phot: sdss-wise-quasars@1, z_knn: near@1"
    sky.execute("ALTER TABLE sky_raw DROP z_knn; ALTER TABLE sky_raw ADD z_knn DOUBLE DEFAULT 7")
    for prefix in ("z_knn", "EBV", "u", "z_phot_lo"):
        with pytest.raises(PhotozError, match="--as PREFIX"):
            photozdb.annotate(sky, "sky", model="near", prefix=prefix)
    assert one(sky, "SELECT min(z_knn) FROM sky") == 7


def test_estimates_loaded_from_a_file_are_replaced_whole(sky):
    photozdb.annotate(sky, "sky", output="out.fits")
    photozdb.train(sky, "train", "near", method="knn", use=True)
    photozdb.load(sky, "out.fits")
    photozdb.annotate(sky, "out")
    photozdb.load(sky, "out.fits", append=True)
    assert photozdb.annotate(sky, "out") == 1000
    assert one(sky, STALE.format("out")) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="ebv"), "extinction is"),
        (lambda table: table.assign(w1=table.w1 + 2.7, w2=table.w2 + 3.3), 'WISE is "AB already'),
        (lambda table: table.assign(extra=1), "only one of them has the column extra"),
        (lambda table: table.assign(id="x"), "'id' is VARCHAR, not BIGINT"),
    ],
)
def test_append_refuses_a_file_that_reads_differently(sky, change, message):
    with pytest.raises(PhotozError, match=message):
        photozdb.load(sky, [rows(30), change(rows(30))], name="sky", append=True)
    assert one(sky, "SELECT count(*) FROM sky") == 1000


def test_append_widens_a_column_rather_than_round_its_values(con):
    Path("a.csv").write_text("id,u,g,r,w1mpro\n1,20,19,18,-9999\n")
    Path("b.csv").write_text("id,u,g,r,w1mpro\n2,20.5,19,18,15.6\n")
    photozdb.load(con, "*.csv", name="t")
    assert con.sql("SELECT u, w1mpro FROM t").fetchall() == [(20, -9999), (20.5, 15.6)]


def test_replace_may_read_the_catalog_it_replaces_but_never_a_users_table(sky):
    with pytest.raises(PhotozError, match="--replace or --append"):
        photozdb.load(sky, rows(5), name="SKY")
    columns = sky.sql("FROM sky").columns
    photozdb.load(sky, query="FROM sky LIMIT 10", name="sky", replace=True)
    assert sky.sql("FROM sky").columns == columns
    assert one(sky, "SELECT count(u) FROM sky") == 10
    sky.execute("CREATE TABLE mine_raw AS SELECT 1")
    with pytest.raises(PhotozError, match="has a table named 'mine_raw'"):
        photozdb.load(sky, rows(5), name="mine", replace=True)
    photozdb.catalogs(sky, "drop", "sky")
    assert sky.sql("SHOW TABLES").fetchall() == [("mine_raw",), ("train",), ("train_raw",)]


def test_a_rollback_of_the_callers_undoes_everything(con):
    con.begin()
    photozdb.load(con, rows(200), name="t")
    photozdb.train(con, "t", "near", method="knn", use=True)
    assert photozdb.annotate(con, "t") == 200
    con.rollback()
    assert con.sql("SHOW ALL TABLES").fetchall() == []
    assert len(photozdb.models(con)) == 1


def test_a_linked_table_is_not_copied_and_is_annotated_where_it_lies(con):
    con.register("frame", rows(100))
    con.execute("CREATE SCHEMA survey; CREATE TABLE survey.mine AS FROM frame")
    photozdb.load(con, "survey.mine", name="t", link=True)
    con.execute("INSERT INTO survey.mine FROM frame")
    assert photozdb.annotate(con, "t") == 200
    assert one(con, STALE.format("t")) == 0
    photozdb.catalogs(con, "drop", "t")
    assert one(con, "SELECT count(z_phot + u) FROM survey.mine") == 200


def test_a_linked_lake_keeps_pruning_and_sees_new_files(con, tmp_path):
    pq.write_to_dataset(photozdb.simulate(300).append_column("part", [np.arange(300) % 3]), "lake", ["part"])
    photozdb.load(con, "lake", link=True)
    plan = con.sql("EXPLAIN ANALYZE SELECT sum(g) FROM lake WHERE part = 1").fetchall()[0][1]
    assert "1/3" in plan and "w2" not in plan
    (tmp_path / "lake/part=-1").mkdir()
    rows(20).iloc[:, ::-1].to_parquet("lake/part=-1/new.parquet")
    assert one(con, "SELECT count(*) FROM lake WHERE g BETWEEN 14 AND 28") == 320
    with pytest.raises(PhotozError, match="Name a new one with -o"):
        photozdb.annotate(con, "lake")
    assert photozdb.annotate(con, "lake", output="one.parquet") == photozdb.annotate(con, "lake", output="many") == 320


def test_the_default_model_is_refused_on_other_objects_unless_named(con):
    galaxies = pd.DataFrame({"u": 19.6, "g": 17.7, "r": 16.8, "i": 16.4, "z": np.full(50, 16.1)})
    photozdb.load(con, galaxies, name="t")
    for source, output in (("t", None), (galaxies, "out.csv")):
        with pytest.raises(PhotozError, match=r"flag 32 or 64.*Train a model.*--model sdss-wise-quasars"):
            photozdb.annotate(con, source, output=output)
        assert photozdb.annotate(con, source, output=output, model="sdss-wise-quasars") == 50


def test_estimate_gives_back_the_kind_of_table_it_was_given():
    from astropy.table import Table

    frame = rows(20).set_axis(range(100, 120))
    frame.loc[101, list("ugriz")] = np.nan
    found = photozdb.estimate(frame)
    assert found.index.equals(frame.index) and "z_phot" not in frame
    assert found["z_phot"].isna().tolist() == [False, True] + [False] * 18
    table = photozdb.estimate(Table.from_pandas(frame))
    np.testing.assert_array_equal(table["z_phot"].filled(np.nan), found["z_phot"])
    assert photozdb.estimate(frame[:0]).dtypes.equals(found.dtypes)


def test_a_catalog_with_no_wise_gets_the_flags_of_sql_with_five_bands(con):
    frame = rows(50).drop(columns=["w1", "w2"])
    photozdb.load(con, frame, name="t")
    photozdb.annotate(con, "t")
    expected = con.sql("SELECT photoz_full(u,g,r,i,z).flag FROM t").df().iloc[:, 0].tolist()
    assert 0 in expected
    assert (
        con.sql("FROM t").df()["z_phot_flag"].tolist() == photozdb.estimate(frame)["z_phot_flag"].tolist() == expected
    )


def test_overwrite_annotates_every_row_again(sky):
    photozdb.annotate(sky, "sky")
    sky.execute("UPDATE sky_raw SET raw_u = raw_u + 1")
    assert photozdb.annotate(sky, "sky", overwrite=True) == 1000
    assert one(sky, STALE.format("sky")) == 0


def test_append_does_not_mix_two_models_estimates(sky):
    for k in (1, 2):
        photozdb.train(sky, "train", "near", method="knn", params={"k": k})
        photozdb.annotate(sky, "sky", model="near", output=f"{k}.parquet")
    photozdb.load(sky, ["1.parquet", "1.parquet"], name="t")
    with pytest.raises(PhotozError, match="not from the model that wrote the catalog's"):
        photozdb.load(sky, "2.parquet", name="t", append=True)


def test_a_database_is_never_an_output():
    with photozdb.connect("a.duckdb") as con, pytest.raises(PhotozError, match="is a database"):
        photozdb.models(con, "export", "sdss-wise-quasars", "a.duckdb", overwrite=True)
