"""Files of every released format open with the same estimates, and those of a newer one are refused."""

import gzip
import shutil
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from constants import ROOT

import photozdb
from photozdb import PhotozError, sqltext
from photozdb.model import modelfile

RELEASES = sorted((ROOT / "tests" / "fixtures").iterdir())
FULL = "unnest(photoz_full(u,g,r,i,z,w1,w2, model := model))"


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    Path("old.duckdb").write_bytes(gzip.decompress((request.param / "database.duckdb.gz").read_bytes()))
    return request.param


def same(found, expected):
    pd.testing.assert_frame_equal(
        found.reset_index(drop=True), expected.reset_index(drop=True), check_dtype=False, atol=1e-4
    )


@pytest.mark.parametrize("read_only", [True, False])
def test_a_stored_database_opens_whole(release, read_only):
    expected = pd.read_csv(release / "estimates.csv")
    with photozdb.connect("old.duckdb", read_only=read_only) as con:
        query = f"SELECT model, id, {FULL} FROM sky, unnest($1) m(model) ORDER BY 1, 2"
        same(con.sql(query, params=[list(expected["model"].unique())]).df(), expected)
        assert photozdb.catalogs(con)["estimates"].tolist() == ["", "z_phot: mdn@1", ""]
        assert (
            photozdb.evaluate(con, "train")["n"][0]
            == photozdb.models(con, "show").set_index("key").loc["held-out n"].astype(int).item()
        )
        if not read_only:
            photozdb.load(con, photozdb.simulate(25, seed=3), name="sky", append=True)
            assert photozdb.annotate(con, "sky", model="mdn") == 25


def test_a_stored_model_file_gives_its_estimates(release, con):
    con.execute("ATTACH 'old.duckdb' AS old (READ_ONLY)")
    photozdb.attach(con, models=[release / "model.safetensors"])
    found = con.sql(f"SELECT model, id, {FULL} FROM old.sky, (SELECT 'mdn' AS model) ORDER BY id").df()
    same(found, pd.read_csv(release / "estimates.csv").query("model == 'mdn'"))


def test_newer_files_are_refused(release, con, monkeypatch):
    with duckdb.connect("old.duckdb") as newer:
        newer.execute("INSERT INTO _photozdb.migrations VALUES (99)")
    for read_only in (True, False):
        with pytest.raises(PhotozError, match=r"schema version 99.*Upgrade photozdb"):
            photozdb.connect("old.duckdb", read_only=read_only)
    info, arrays, _ = modelfile.unpack((release / "model.safetensors").read_bytes(), "")
    with monkeypatch.context() as patch:
        patch.setattr(modelfile, "FORMAT", 99)
        Path("newer.safetensors").write_bytes(modelfile.pack(info, arrays))
    with pytest.raises(PhotozError, match=r"model format 99.*Upgrade photozdb"):
        photozdb.models(con, "import", "newer.safetensors")


def test_steps_are_applied_in_order_and_one_that_fails_leaves_the_last_that_did_not(release, monkeypatch, tmp_path):
    steps, usual = shutil.copytree(ROOT / "migrations", tmp_path / "steps"), sqltext.folder
    released = len(list(steps.iterdir()))
    (steps / "901.sql").write_text("CREATE TABLE _photozdb.a (x INT);")
    (steps / "902.sql").write_text("INSERT INTO _photozdb.a VALUES (1); SELECT error('broken');")
    monkeypatch.setattr(sqltext, "folder", lambda name: steps if name == "migrations" else usual(name))
    with pytest.raises(duckdb.Error, match="broken"):
        photozdb.connect("old.duckdb")
    with duckdb.connect("old.duckdb") as con:
        assert con.sql(
            "SELECT max(version), (SELECT count(*) FROM _photozdb.a) FROM _photozdb.migrations"
        ).fetchall() == [(released + 1, 0)]
