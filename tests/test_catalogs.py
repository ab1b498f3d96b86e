"""load, --append, --replace and --link."""

from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.table import Table

import photozdb
from photozdb import PhotozError

STALE = "SELECT count(*) FROM {0} WHERE z_phot IS DISTINCT FROM photoz({0})"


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


def test_estimates_loaded_from_a_file_are_replaced_whole(sky):
    photozdb.annotate(sky, "sky", output="out.fits")
    photozdb.train(sky, "train", "near", method="knn", use=True)
    photozdb.load(sky, "out.fits")
    photozdb.annotate(sky, "out")
    photozdb.load(sky, "out.fits", append=True, force=True)
    assert photozdb.annotate(sky, "out") == 1000
    assert one(sky, STALE.format("out")) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="ebv"), "--wise"),
        (lambda table: table.rename(columns={"ebv": "au"}), "extinction is"),
        (lambda table: table.assign(w1=table.w1 + 2.7, w2=table.w2 + 3.3), 'WISE is "AB already'),
        (lambda table: table.assign(extra=1), "only one of them has the column extra"),
        (lambda table: table.assign(id="x"), "'id' is VARCHAR, not BIGINT"),
    ],
)
def test_append_refuses_a_file_that_reads_differently(bare, change, message):
    photozdb.load(bare, rows(50, 2), name="sky")
    with pytest.raises(PhotozError, match=message):
        photozdb.load(bare, [rows(30), change(rows(30, 1))], name="sky", append=True)
    assert one(bare, "SELECT count(*) FROM sky") == 50


def test_append_widens_a_column_rather_than_round_its_values(bare):
    Path("a.csv").write_text("id,u,g,r,i,z,w1mpro\n1,20,19,18,18,18,-9999\n")
    Path("b.csv").write_text("id,u,g,r,i,z,w1mpro\n2,20.5,19,18,18,18,15.6\n")
    photozdb.load(bare, "*.csv", name="t")
    assert bare.sql("SELECT u, w1mpro FROM t").fetchall() == [(20, -9999), (20.5, 15.6)]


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
    assert "near" not in photozdb.models(con)["name"].tolist()


def test_a_linked_table_is_not_copied_and_is_annotated_where_it_lies(con):
    con.register("frame", rows(100))
    con.execute("CREATE SCHEMA survey; CREATE TABLE survey.mine AS FROM frame")
    photozdb.load(con, "survey.mine", name="t", link=True)
    con.execute("INSERT INTO survey.mine FROM frame")
    assert photozdb.annotate(con, "t") == 200
    assert one(con, STALE.format("t")) == 0
    photozdb.load(con, "survey.mine", name="t", link=True, replace=True)
    assert photozdb.annotate(con, "t") == 0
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


def test_append_does_not_mix_two_models_estimates(sky):
    for k in (1, 2):
        photozdb.train(sky, "train", "near", method="knn", params={"k": k})
        photozdb.annotate(sky, "sky", model="near", output=f"{k}.parquet")
    photozdb.load(sky, ["1.parquet", "1.parquet"], name="t")
    with pytest.raises(PhotozError, match="not from the model that wrote the catalog's"):
        photozdb.load(sky, "2.parquet", name="t", append=True, force=True)


def test_a_database_is_never_an_output():
    with photozdb.connect("a.duckdb") as con, pytest.raises(PhotozError, match="is a database"):
        photozdb.models(con, "export", "sdss-wise-quasars", "a.duckdb", overwrite=True)


def test_the_same_rows_are_not_appended_twice_unless_forced(bare):
    for seed in (1, 2):
        rows(30, seed).to_csv(f"{seed}.csv", index=False)
    Path("copy.csv").write_text(Path("1.csv").read_text())
    photozdb.load(bare, "1.csv", name="t")
    for again in ("1.csv", "copy.csv", ["2.csv", "2.csv"]):
        with pytest.raises(PhotozError, match=r"in the catalog already.*--force"):
            photozdb.load(bare, again, name="t", append=True)
    photozdb.load(bare, "2.csv", name="t", append=True)
    photozdb.load(bare, "2.csv", name="t", append=True, force=True)
    assert one(bare, "SELECT count(*) FROM t") == 90


@pytest.mark.parametrize("options", [{"name": "new"}, {"name": "t", "append": True}, {"name": "t", "replace": True}])
def test_a_refused_load_leaves_no_trace_in_the_callers_transaction(bare, options):
    photozdb.load(bare, rows(10), name="t")
    before = bare.sql("SHOW ALL TABLES").fetchall()
    bare.begin()
    with pytest.raises(PhotozError, match="only one of them has the column extra"):
        photozdb.load(bare, [rows(20, 1), rows(20, 2).assign(extra=1)], **options)
    bare.commit()
    assert bare.sql("SHOW ALL TABLES").fetchall() == before and one(bare, "SELECT count(*) FROM t") == 10
    assert photozdb.load(bare, rows(20, 1), **options) == 20


@pytest.mark.parametrize(("suffix", "link"), [("parquet", False), ("parquet", True), ("csv", False)])
def test_one_file_of_ab_wise_among_vega_ones_is_refused(bare, suffix, link):
    def save(name, table):
        getattr(table, f"to_{suffix}")(f"{name}.{suffix}", index=False)

    save("a", rows(200, 1))
    save("b", rows(20, 2).assign(w1=np.nan, w2=np.nan))
    photozdb.load(bare, f"*.{suffix}", name="t", link=link)
    save("c", rows(20, 3).eval("w1 = w1 + 2.699\nw2 = w2 + 3.339"))
    with pytest.raises(PhotozError, match=rf"c\.{suffix}"):
        photozdb.load(bare, f"*.{suffix}", name="t", link=link, replace=True)


@pytest.mark.parametrize("link", [False, True])
@pytest.mark.parametrize("masked", ["a", "b"])
def test_what_astropy_masked_in_one_file_of_a_folder_is_missing(bare, link, masked):
    Path("lake").mkdir()
    for name in "ab":
        table = Table(Table.from_pandas(rows(5).drop(columns=["w1", "w2"])), masked=name == masked)
        if name == masked:
            table["u"].mask[:2] = True
        table.write(f"lake/{name}.parquet")
    photozdb.load(bare, "lake", link=link)
    assert bare.sql("SELECT count(*), count(u) FROM lake").fetchall() == [(10, 8)]
    assert "u.mask" not in bare.sql("FROM lake").columns


def test_a_file_that_joins_a_linked_folder_is_not_rounded_to_the_first_ones_integers(bare):
    Path("lake").mkdir()
    rows(5).assign(w1=-9999, w2=-9999).to_parquet("lake/a.parquet")
    photozdb.load(bare, "lake", link=True, wise="ab")
    rows(5).assign(w1=17.4, w2=17.4, ebv=0.0).to_parquet("lake/b.parquet")
    assert one(bare, "SELECT max(w1) FROM lake") == 17.4


@pytest.mark.parametrize(
    "use",
    [
        lambda con: photozdb.sql(con, "SELECT avg(w1) FROM lake"),
        lambda con: photozdb.sql(con, "CREATE OR REPLACE TABLE copy AS FROM lake"),
        lambda con: photozdb.evaluate(con, "lake"),
        lambda con: photozdb.annotate(con, "lake", output="out.parquet", overwrite=True),
    ],
)
def test_a_file_of_ab_wise_that_joins_a_linked_folder_of_vega_is_refused(con, use):
    Path("lake").mkdir()
    first, second = (photozdb.simulate(200, seed=seed).to_pandas() for seed in (1, 2))
    first.to_parquet("lake/a.parquet")
    photozdb.load(con, "lake", link=True)
    second.to_parquet("lake/b.parquet")
    use(con)
    second.assign(w1=second.w1 + 2.699, w2=second.w2 + 3.339).to_parquet("lake/b.parquet")
    with pytest.raises(PhotozError, match=r"not in .*b\.parquet"):
        use(con)
    assert photozdb.sql(con, "SELECT 1 AS one")["one"][0] == 1
