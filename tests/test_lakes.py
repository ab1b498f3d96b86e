"""Lakes on disk, in HATS, in an object store and on a Dask cluster."""

import functools
import http.server
import json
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
from photozdb import PhotozError, PhotozWarning


def make_lake(count, rows=50, root="lake"):
    for number in range(count):
        folder = Path(root, f"part={number % 3}")
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(photozdb.simulate(rows, seed=number), folder / f"{number}.parquet")
    Path(root, "_SUCCESS").touch()


def contents(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}


def test_the_result_mirrors_the_lake_with_the_estimates_of_sql(con):
    make_lake(5)
    assert photozdb.annotate(con, "lake", output="out") == 250
    assert contents("out").keys() ^ contents("lake").keys() == {"_SUCCESS", "_photozdb.json"}
    photozdb.load(con, "lake", link=True)
    same = "SELECT count(*) FROM lake JOIN 'out/*/*.parquet' o USING (id) WHERE o.z_phot = photoz(lake)"
    assert con.sql(same).fetchall() == [(250,)]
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
    with pytest.raises(PhotozError, match=r"results from model sdss-.*--overwrite"):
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


def test_a_file_rewritten_with_its_old_size_and_time_is_done_again(con):
    make_lake(2)
    photozdb.annotate(con, "lake", output="out")
    path = Path("lake/part=0/0.parquet")
    before = path.stat()
    path.write_bytes(path.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert photozdb.annotate(con, "lake", output="out") == 50


def test_a_file_whose_wise_is_ab_is_not_read_as_the_others_vega(con):
    make_lake(4, rows=200)
    frame = photozdb.simulate(200, seed=8).to_pandas()
    frame[frame.columns[::-1]].to_parquet("lake/part=0/reversed.parquet")
    frame.assign(w1=frame.w1 + 2.699, w2=frame.w2 + 3.339).to_parquet("lake/part=0/ab.parquet")
    with pytest.raises(PhotozError, match=r"1 of 6 files failed \(part=0/ab.parquet\)"):
        photozdb.annotate(con, "lake", output="out")
    pd.testing.assert_frame_equal(pd.read_parquet("out/part=0/reversed.parquet"), photozdb.estimate(frame))


def test_astropys_masks_are_missing_values_and_astropy_opens_the_result(con):
    from astropy.table import Table

    frame = photozdb.simulate(60).to_pandas()
    table = Table(Table.from_pandas(frame), masked=True)
    table["u"].mask[:30], table["u"].unit = True, "mag"
    Path("lake").mkdir()
    table.write("lake/a.parquet")
    photozdb.annotate(con, "lake", output="out")
    frame.loc[:29, "u"] = np.nan
    np.testing.assert_array_equal(Table.read("out/a.parquet")["z_phot"], photozdb.estimate(frame)["z_phot"])


def test_folders_give_columns_and_an_empty_file_gives_an_empty_one(con):
    for kind, count in (("STAR", 30), ("QSO", 30), ("GALAXY", 0)):
        Path(f"lake/class={kind}").mkdir(parents=True)
        pq.write_table(photozdb.simulate(30)[:count], f"lake/class={kind}/a.parquet")
    photozdb.load(con, photozdb.simulate(200).to_pandas().assign(spectype="QSO"), name="train")
    photozdb.train(con, "train", "m", method="knn")
    photozdb.annotate(con, "lake", output="out", model="m", kind="class")
    counts = con.sql("SELECT class, count(z_phot) FROM 'out/*/*.parquet' GROUP BY 1 ORDER BY 1").fetchall()
    assert counts == [("QSO", 30), ("STAR", 0)]
    assert pq.read_schema("out/class=GALAXY/a.parquet").equals(pq.read_schema("out/class=QSO/a.parquet"))


def test_one_warning_for_the_whole_lake(con):
    make_lake(3, rows=300)
    with pytest.warns(PhotozWarning) as caught:
        photozdb.annotate(con, "lake", output="out", model="sdss-wise-quasars", wise="ab")
    assert ["Vega" in str(warning.message) for warning in caught] == [True]


def test_a_result_of_format_1_keeps_its_model_and_is_done_again(con):
    make_lake(3)
    photozdb.annotate(con, "lake", output="clean", model="sdss-wise-quasars")
    shutil.copytree("clean", "out")
    manifest = json.loads(Path("out/_photozdb.json").read_text())
    del manifest["format"]
    Path("out/_photozdb.json").write_text(json.dumps(manifest))
    with pytest.raises(PhotozError, match="other options"):
        photozdb.annotate(con, "lake", output="out", keep="id")
    assert [photozdb.annotate(con, "lake", output="out") for _ in range(2)] == [150, 0]
    assert contents("out") == contents("clean")


def test_a_run_stops_writing_once_another_has_taken_its_folder(con, monkeypatch):
    from photozdb.formats import writers

    def write_during_another_run(*arguments, usual=writers.write_parquet):
        Path("out/_photozdb.json").write_text("{}")
        usual(*arguments)

    make_lake(1)
    monkeypatch.setattr(writers, "write_parquet", write_during_another_run)
    with pytest.raises(PhotozError, match="1 of 1 files failed"):
        photozdb.annotate(con, "lake", output="out")
    assert list(contents("out")) == ["_photozdb.json"]


def test_killed_half_way_and_run_again_it_equals_a_clean_run(con):
    make_lake(30, rows=500)
    with subprocess.Popen([sys.executable, "-m", "photozdb", "annotate", "lake", "-o", "out"]) as process:
        while len(list(Path("out").rglob("*.parquet"))) < 3 and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert 0 < photozdb.annotate(con, "lake", output="out") < 15_000
    photozdb.annotate(con, "lake", output="clean")
    assert contents("out") == contents("clean")


@pytest.fixture(scope="module")
def hats(tmp_path_factory):
    """A HATS collection, one of whose partitions has its columns in another order; and the rows that it holds."""
    import lsdb

    root, frame = tmp_path_factory.mktemp("web") / "hats", photozdb.simulate(400).to_pandas()
    catalog = lsdb.from_dataframe(
        frame, catalog_name="sim", lowest_order=0, highest_order=0, partition_rows=400, margin_threshold=None
    )
    catalog.write_catalog(root, default_columns=["id", "ra", "dec", "u"])
    first = min(root.glob("sim/dataset/Norder=*/*/*.parquet"))
    table = pq.read_table(first, partitioning=None)
    pq.write_table(table.select(table.column_names[::-1]), first)
    for path in root.glob("sim/*properties"):
        path.write_text(path.read_text().replace("id ra dec u", "id,ra,dec,u"))
    return root, frame


def assert_lsdb_opens(result, frame):
    import lsdb

    catalog = lsdb.open_catalog(result)
    rows = catalog.compute().sort_values("id")
    np.testing.assert_array_equal(rows["z_phot"].to_numpy(float), photozdb.estimate(frame)["z_phot"])
    assert len(catalog.cone_search(frame.ra[0], frame.dec[0], 5).compute()) == 1
    assert Path(result, "dataset/_metadata").exists()


def test_a_collection_may_name_its_catalog_by_an_absolute_url(con, hats):
    root, frame = hats
    Path("collection").mkdir()
    address = (root / "sim").as_uri().replace(":", "\\:")
    Path("collection/collection.properties").write_text(f"obs_collection=c\nhats_primary_table_url={address}\n")
    photozdb.annotate(con, "collection", output="out", keep="id")
    assert_lsdb_opens("out", frame)


def test_hats_on_a_web_server_that_serves_only_whole_files(con, hats):
    root, frame = hats
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=root.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/hats"
        assert [photozdb.annotate(con, address, output="out") for _ in range(2)] == [400, 0]
        assert photozdb.load(con, address) == 400
        server.shutdown()
    assert_lsdb_opens("out", frame)


def test_estimate_serves_lsdbs_map_partitions(hats, capsys):
    import lsdb

    root, frame = hats
    mapped = lsdb.open_catalog(root, columns="all").map_partitions(photozdb.estimate).compute()
    assert capsys.readouterr().err.count("Estimating with") == 1
    np.testing.assert_array_equal(mapped.sort_values("id")["z_phot"].to_numpy(float), photozdb.estimate(frame).z_phot)


def test_an_object_store_with_folder_markers_and_then_without_credentials(con, monkeypatch):
    import boto3
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "EC2_METADATA_DISABLED": "true"}
    settings |= {"SHARED_CREDENTIALS_FILE": "none", "CONFIG_FILE": "none", "DEFAULT_REGION": "us-east-1"}
    for name, setting in (settings | {"ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port())}).items():
        monkeypatch.setenv(f"AWS_{name}", setting)
    try:
        make_lake(4)
        store, markers = boto3.client("s3"), ["lake/", "lake/part=0/", "lake/part=1", "lake/part=2_$folder$", "out/"]
        store.create_bucket(Bucket="sky", ACL="public-read")
        objects = dict.fromkeys(markers, b"") | {f"lake/{name}": body for name, body in contents("lake").items()}
        for key, body in objects.items():
            store.put_object(Bucket="sky", Key=key, Body=body, ACL="public-read")
        assert [photozdb.annotate(con, "s3://sky/lake", output="s3://sky/out") for _ in range(2)] == [200, 0]
        assert photozdb.load(con, "s3://sky/out") == 200
        assert con.sql("SELECT bool_and(z_phot = photoz(out)) FROM out").fetchall() == [(True,)]
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.delenv(name)
        s3fs.S3FileSystem.clear_instance_cache()
        assert photozdb.annotate(con, "s3://sky/lake", output="public") == 200
    finally:
        s3fs.S3FileSystem.clear_instance_cache()
        server.stop()


def test_a_dask_worker_that_is_killed_loses_nothing(con):
    from distributed import LocalCluster

    make_lake(24, rows=500)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(**options, silence_logs=50) as cluster:
        victim, done_when_killed = cluster.workers[0].pid, []

        def kill():
            while (done := len(list(Path("out").rglob("*.parquet")))) < 2:
                time.sleep(0.002)
            os.kill(victim, signal.SIGKILL)
            done_when_killed.append(done)

        threading.Thread(target=kill, daemon=True).start()
        photozdb.annotate(con, "lake", output="out", scheduler=cluster.scheduler_address)
    assert done_when_killed[0] < 24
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
    assert {f"raw_{name}" for name in lacking} <= set(con.sql("FROM lake").columns)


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
    for name in ("a.parquet.gzip", "000000_0", "20240101_from_trino", "b.parquet.bak"):
        shutil.copy("lake/part=0/0.parquet", f"lake/part=1/{name}")
    assert photozdb.annotate(con, "lake", output="out") == 300
    assert "not named like Parquet (1): part=1/b.parquet.bak" in capsys.readouterr().err
    assert photozdb.load(con, "lake") == 300
    photozdb.load(con, "lake", name="linked", link=True)
    assert con.sql("SELECT count(u) FROM linked").fetchall() == [(300,)]


def test_corrected_rows_are_not_written_where_a_link_would_read_them(con):
    make_lake(1)
    photozdb.load(con, "lake", link=True)
    before = contents("lake")
    with pytest.raises(PhotozError, match="is linked to"):
        photozdb.annotate(con, "lake", output="lake/part=0/0.parquet", overwrite=True)
    with pytest.raises(PhotozError, match="is linked to"):
        photozdb.sql(con, "FROM lake", output="lake/new.parquet")
    assert contents("lake") == before
