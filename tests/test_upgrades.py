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
from photozdb.catalog import record
from photozdb.model import modelfile

RELEASES = sorted((ROOT / "tests" / "fixtures").iterdir())
FULL = "unnest(photoz_full(u,g,r,i,z,w1,w2, model := model))"


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    Path("old.duckdb").write_bytes(gzip.decompress((request.param / "database.duckdb.gz").read_bytes()))
    return request.param


def same(found, expected):
    pd.testing.assert_frame_equal(
        found[list(expected)].reset_index(drop=True), expected.reset_index(drop=True), check_dtype=False, atol=1e-4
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
            photozdb.annotate(con, "sky", model="mdn")
            assert con.sql("SELECT count(z_phot) FROM sky").fetchall() == [(55,)]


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


OLD = ROOT / "tests" / "fixtures" / "format-1" / "catalogs"
OLD_CATALOGS = {
    "annotated": [*"ugriz", "w1", "w2"],
    "linked": [*(f"ps1_{band}" for band in "grizy"), "w1"],
    "lsst": [f"lsst_{band}" for band in "ugrizy"],
    "own": ["f450w", "mine_g", "f814w"],
    "ps1": [*(f"ps1_{band}" for band in "grizy"), "w1"],
    "queried": [*"ugriz", "w1", "w2"],
    "sdss": [*"ugriz", "w1", "w2"],
}


@pytest.fixture
def old_file():
    """The catalogs that scripts/make_catalogs_fixture.py had 0.1.0 load, each with a table of what its view showed."""
    Path("catalogs.duckdb").write_bytes(gzip.decompress((OLD / "database.duckdb.gz").read_bytes()))
    return "catalogs.duckdb"


@pytest.fixture
def old(old_file):
    with photozdb.connect(old_file) as con:
        yield con


def as_it_was(con, name):
    return con.sql(f"FROM {name}_as_it_was").df()


@pytest.mark.parametrize("read_only", [True, False])
def test_old_views_keep_their_columns_estimates_and_default_model(old_file, read_only):
    with photozdb.connect(old_file, read_only=read_only) as con:
        assert photozdb.catalogs(con)["note"].str.contains("catalogs refresh").all()
        for name, bands in OLD_CATALOGS.items():
            same(con.sql(f"FROM {name}").df(), as_it_was(con, name))
            assert record.get(con, name).bands == bands
        assert con.sql("FROM bright").columns == ["id", "g", "y", "g_r", "ebv"]
        for name, call in {"sdss": "u,g,r,i,z,w1,w2", "ps1": "g,r,i,z,y, model := 'ps1_model'"}.items():
            same(con.sql(f"SELECT photoz({call}) AS z_phot FROM {name}").df(), as_it_was(con, name)[["z_phot"]])
        photozdb.annotate(con, "ps1", model="ps1_model", output="again.fits")
        assert photozdb.evaluate(con, "ps1", estimate="z_spec")["nmad"][0] == 0
    with photozdb.connect(":memory:") as con:
        photozdb.load(con, "again.fits")
        assert record.get(con, "again").bands == OLD_CATALOGS["ps1"]


def test_an_old_catalog_takes_new_rows_models_and_estimates_under_its_old_names(old):
    more = old.sql("SELECT id + 100 AS id, z_spec, ebv, COLUMNS('PSFMag'), w1mpro FROM ps1").df()
    photozdb.load(old, more, name="ps1", append=True)
    with pytest.raises(PhotozError, match="does not read as"):
        photozdb.load(old, more, name="ps1", append=True, dereddened=True)
    photozdb.train(old, "ps1", "new", method="knn", params={"k": 1}, holdout=0)
    assert photozdb.annotate(old, "ps1", model="new") == 80
    found, was = old.sql("FROM ps1").df(), as_it_was(old, "ps1")
    assert list(found.columns) == list(was.columns)
    same(found[["g", "y", "z_phot"]][40:], was[["g", "y"]].assign(z_phot=was["z_spec"]))
    photozdb.load(old, query="FROM lsst WHERE r < 30", name="selected")
    same(old.sql("SELECT lsst_u AS u FROM selected").df(), as_it_was(old, "lsst")[["u"]])
    with pytest.raises(PhotozError, match="cannot tell whether"):
        photozdb.load(old, query="SELECT u, g, r, i, z, ebv FROM sdss", name="twice")


def test_refresh_gives_new_names_and_the_same_numbers_once_nothing_depends_on_the_old(old):
    with pytest.raises(PhotozError, match="view 'bright'"):
        photozdb.catalogs(old, "refresh", "ps1")
    old.execute("DROP VIEW bright")
    for name, bands in OLD_CATALOGS.items():
        aliases = record.get(old, name).aliases
        photozdb.catalogs(old, "refresh", name)
        found = old.sql(f"FROM {name}").df()
        same(found[bands].set_axis(aliases, axis=1), as_it_was(old, name)[aliases])
        assert not {"ebv", "y"} & set(found)
    assert not photozdb.catalogs(old)["note"].any()
    assert old.sql("SELECT DISTINCT kind_spec FROM sdss").fetchall() == [("quasar",)]
    for name in ("ps1", "linked"):
        query = f"SELECT photoz({name}, model := 'ps1_model') AS z_phot, ps1_g_err AS gPSFMagErr FROM {name}"
        same(old.sql(query).df(), as_it_was(old, name)[["z_phot", "gPSFMagErr"]])


def test_old_result_files_load_as_corrected_and_keep_their_models(old):
    for file, name in {"ps1.fits": "ps1", "ps1.csv": "ps1", "annotated.parquet": "sdss"}.items():
        photozdb.load(old, OLD / file, name="t", replace=True)
        aliases = record.get(old, name).aliases
        same(old.sql("FROM t").df()[OLD_CATALOGS[name]].set_axis(aliases, axis=1), as_it_was(old, name)[aliases])
    assert record.get(old, "t").authors == record.get(old, "annotated").authors == record.get(old, "sdss").authors
