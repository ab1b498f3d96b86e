"""Lakes on disk, in HATS, in an object store and on a Dask cluster."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import photozdb
from photozdb import PhotozError


def make_lake(count, rows=50, root="lake"):
    for number in range(count):
        folder = Path(root, f"part={number % 3}")
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(photozdb.simulate(rows, seed=number), folder / f"{number}.parquet")
    Path(root, "_SUCCESS").touch()


def contents(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}


def test_the_result_mirrors_the_lake_with_the_estimates_of_sql(con):
    make_lake(5)
    assert photozdb.annotate(con, "lake", output="out") == 250
    assert contents("out").keys() ^ contents("lake").keys() == {"_SUCCESS", "_photozdb.json"}
    photozdb.load(con, "lake", link=True)
    same = "SELECT count(*) FROM lake JOIN 'out/*/*.parquet' o USING (id) WHERE o.z_phot = photoz({})"
    assert con.sql(same.format(", ".join(f"lake.{band}" for band in [*"ugriz", "w1", "w2"]))).fetchall() == [(250,)]
    photozdb.annotate(con, "lake/part=1/*.parquet", output="slim", keep="id,RA")
    assert pq.read_schema("slim/1.parquet").names[:3] == ["id", "ra", "z_phot"]


def test_a_second_run_does_only_what_is_missing_or_changed(con):
    make_lake(6)
    photozdb.annotate(con, "lake", output="out")
    assert photozdb.annotate(con, "lake", output="out") == 0
    pq.write_table(photozdb.simulate(7, seed=9), "lake/part=0/0.parquet")
    Path("lake/part=1/1.parquet").unlink()
    Path("out/part=2/2.parquet").unlink()
    Path("out/part=2/5.parquet").write_bytes(b"PAR1")
    assert photozdb.annotate(con, "lake", output="out") == 107
    photozdb.annotate(con, "lake", output="clean")
    assert contents("out") == contents("clean")


def test_two_models_are_never_mixed_and_other_files_never_lost(sky):
    make_lake(3)
    photozdb.annotate(sky, "lake", output="out")
    photozdb.train(sky, "train", "near", method="knn", use=True)
    with pytest.raises(PhotozError, match=r"results from model sdss-wise-quasars@1.*--overwrite"):
        photozdb.annotate(sky, "lake", output="out")
    Path("out/notes.txt").write_text("mine")
    photozdb.annotate(sky, "lake", output="out", overwrite=True)
    photozdb.annotate(sky, "lake", output="clean")
    assert contents("out") == contents("clean") | {"notes.txt": b"mine"}
    shutil.copytree("lake", "other")
    for target, message in (("other", "did not write"), ("lake", "inside the lake"), ("lake/out", "inside the lake")):
        with pytest.raises(PhotozError, match=message):
            photozdb.annotate(sky, "lake", output=target, overwrite=True)


def test_a_bad_file_is_named_and_the_rest_are_done(cli):
    make_lake(6)
    Path("lake/part=0/0.parquet").write_bytes(b"PAR1 and no more")
    pq.write_table(photozdb.simulate(9).drop_columns("ebv"), "lake/part=1/1.parquet")
    assert "2 of 6 files failed (part=0/0.parquet, part=1/1.parquet)" in cli.fails("annotate", "lake", "-o", "out")
    assert len(list(Path("out").rglob("*.parquet"))) == 4


def test_the_layout_is_decided_once_for_the_lake(con):
    make_lake(4)
    ambiguous = photozdb.simulate(5, wise=1).to_pandas().assign(w1=lambda rows: rows.z - 1, w2=lambda rows: rows.z - 2)
    ambiguous[ambiguous.columns[::-1]].to_parquet("lake/part=0/odd.parquet")
    photozdb.annotate(con, "lake", output="out")
    expected = photozdb.estimate(ambiguous, wise="vega")["z_phot"]
    np.testing.assert_array_equal(pd.read_parquet("out/part=0/odd.parquet")["z_phot"], expected)


def test_killed_half_way_and_run_again_it_equals_a_clean_run(con):
    make_lake(80, rows=3000)
    with subprocess.Popen([sys.executable, "-m", "photozdb", "annotate", "lake", "-o", "out"]) as process:
        while len(list(Path("out").rglob("*.parquet"))) < 20 and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert 0 < photozdb.annotate(con, "lake", output="out") < 240_000
    photozdb.annotate(con, "lake", output="clean")
    assert contents("out") == contents("clean")


@pytest.mark.parametrize("keep", [None, "id"])
def test_lsdb_opens_a_hats_result(con, keep):
    import lsdb

    frame = photozdb.simulate(400).to_pandas()
    catalog = lsdb.from_dataframe(frame, catalog_name="sim", lowest_order=0, highest_order=1, partition_rows=40)
    catalog.write_catalog("hats", default_columns=["id", "ra", "dec", "u"])
    photozdb.annotate(con, "hats", output="out", keep=keep)
    found = lsdb.open_catalog("out")
    expected = photozdb.estimate(frame)["z_phot"]
    np.testing.assert_array_equal(found.compute().sort_values("id")["z_phot"].to_numpy(float), expected)
    assert len(found.cone_search(frame.ra[0], frame.dec[0], 5).compute()) == 1
    mapped = catalog.map_partitions(photozdb.estimate).compute()
    np.testing.assert_array_equal(mapped.sort_values("id")["z_phot"].to_numpy(float), expected)


def test_an_object_store(con, monkeypatch):
    import fsspec
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "EC2_METADATA_DISABLED": "true"}
    for name, setting in (settings | {"ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port())}).items():
        monkeypatch.setenv(f"AWS_{name}", setting)
    try:
        make_lake(4)
        store = fsspec.filesystem("s3", use_listings_cache=False)
        store.mkdir("sky")
        store.put("lake", "sky/lake", recursive=True)
        assert [photozdb.annotate(con, "s3://sky/lake", output="s3://sky/out") for _ in range(2)] == [200, 0]
        assert photozdb.load(con, "s3://sky/out") == 200
        assert con.sql("SELECT bool_and(z_phot = photoz(u,g,r,i,z,w1,w2)) FROM out").fetchall() == [(True,)]
    finally:
        server.stop()


def test_a_dask_worker_that_is_killed_loses_nothing(con):
    from distributed import LocalCluster

    make_lake(60, rows=2000)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(**options, silence_logs=50) as cluster:
        victim, done_when_killed = cluster.workers[0].pid, []

        def kill():
            while (done := len(list(Path("out").rglob("*.parquet")))) < 8:
                time.sleep(0.002)
            os.kill(victim, signal.SIGKILL)
            done_when_killed.append(done)

        threading.Thread(target=kill, daemon=True).start()
        photozdb.annotate(con, "lake", output="out", scheduler=cluster.scheduler_address)
    assert done_when_killed[0] < 60
    photozdb.annotate(con, "lake", output="clean")
    assert contents("out") == contents("clean")


def test_a_saved_view_among_raw_files_is_not_corrected_again(sky):
    make_lake(2)
    photozdb.sql(sky, "FROM sky", output="lake/part=0/saved.parquet")
    with pytest.raises(PhotozError, match=r"1 of 3 files failed \(part=0/saved.parquet\)"):
        photozdb.annotate(sky, "lake", output="out")
    with pytest.raises(PhotozError, match=r"saved.parquet and its like\) does not read as"):
        photozdb.load(sky, "lake")
    with pytest.raises(PhotozError, match=r"saved.parquet cannot be one table"):
        photozdb.load(sky, "lake", link=True)


@pytest.mark.parametrize("lacking", [["w1", "w2"], ["ebv"]])
def test_a_file_that_lacks_columns_does_not_take_them_from_the_others(con, lacking):
    make_lake(1)
    photozdb.annotate(con, "lake", output="earlier")
    pq.write_table(photozdb.simulate(9).drop_columns(lacking), "lake/part=0/-first.parquet")
    for output in ("out", "earlier"):
        with pytest.raises(PhotozError, match=r"1 of 2 files failed \(part=0/-first.parquet\)"):
            photozdb.annotate(con, "lake", output=output)
    photozdb.load(con, "lake", link=True)
    assert set(lacking) <= set(con.sql("FROM lake").columns)


def test_a_file_with_another_column_that_changes_nothing_is_done(con):
    make_lake(3)
    photozdb.simulate(9).to_pandas().assign(seeing=1.0).drop(columns="z_spec").to_parquet("lake/part=0/wide.parquet")
    assert photozdb.annotate(con, "lake", output="out") == 159


def test_long_ids_are_not_rounded_by_a_file_of_floats(con):
    Path("lake").mkdir()
    pd.DataFrame({"id": [1.0], "ra": 1.0}).to_parquet("lake/a.parquet")
    pd.DataFrame({"id": [2**62 + 1], "ra": 1.0}).to_parquet("lake/b.parquet")
    photozdb.load(con, "lake")
    assert con.sql("SELECT id FROM lake").fetchall() == [(1,), (2**62 + 1,)]


def test_linked_folders_and_other_names_are_read_and_the_rest_is_mentioned(con, capsys):
    make_lake(2)
    make_lake(1, root="elsewhere")
    Path("lake/part=2").symlink_to(Path("elsewhere/part=0").absolute())
    Path("lake/part=1/again").symlink_to(Path("lake/part=0").absolute())
    for name in ("a.parquet.gzip", "000000_0", "b.parquet.bak"):
        shutil.copy("lake/part=0/0.parquet", f"lake/part=1/{name}")
    assert photozdb.annotate(con, "lake", output="out") == 250
    assert "not named like Parquet (1): part=1/b.parquet.bak" in capsys.readouterr().err
    assert photozdb.load(con, "lake") == 250
    photozdb.load(con, "lake", name="linked", link=True)
    assert con.sql("SELECT count(u) FROM linked").fetchall() == [(250,)]


def test_corrected_rows_are_not_written_where_a_link_would_read_them(con):
    make_lake(1)
    photozdb.load(con, "lake", link=True)
    before = contents("lake")
    with pytest.raises(PhotozError, match="is linked to"):
        photozdb.annotate(con, "lake", output="lake/part=0/0.parquet", overwrite=True)
    with pytest.raises(PhotozError, match="is linked to"):
        photozdb.sql(con, "FROM lake", output="lake/new.parquet")
    assert contents("lake") == before
