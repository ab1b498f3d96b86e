"""Store catalogs and result files as photozdb 0.1.0 wrote them, with what each view showed.

It needs that version: python scripts/make_catalogs_fixture.py tests/fixtures/format-1/catalogs
"""

import gzip
import sys
from pathlib import Path

import photozdb

OWN_BANDS = ["f450w=g", "g=r", "f814w=i"]


def main(folder: Path) -> None:
    assert photozdb.__version__ == "0.1.0"
    folder.mkdir()
    sdss = photozdb.simulate(40, seed=1).to_pandas().round(4)
    labels, optical = sdss[["id", "z_spec", "ebv"]], sdss[list("ugriz")]
    ps1 = optical.set_axis([f"{band}PSFMag" for band in "grizy"], axis=1)
    database = folder / "database.duckdb"
    with photozdb.connect(database) as con:
        photozdb.load(con, sdss.assign(spectype="QSO"), name="sdss")
        photozdb.load(con, labels.assign(**ps1, **(ps1 / 200).add_suffix("Err"), w1mpro=sdss.w1), name="ps1")
        photozdb.load(con, labels.assign(**optical, y=sdss.z - 0.1), name="lsst", filters="lsst")
        photozdb.load(con, sdss.drop(columns="ebv"), name="own", bands=OWN_BANDS, filters="mine")
        photozdb.load(con, query="SELECT id, u, g, r, i, z, w1, w2, ebv FROM sdss", name="queried")
        con.execute("CREATE TABLE survey AS FROM ps1_raw")
        photozdb.load(con, "survey", name="linked", link=True)
        con.execute("CREATE VIEW bright AS SELECT id, g, y, g_r, ebv FROM ps1 WHERE r < 22")
        photozdb.train(con, "ps1", "ps1_model", method="knn", params={"k": 3}, holdout=0)
        photozdb.annotate(con, "sdss")
        photozdb.annotate(con, "ps1", model="ps1_model")
        photozdb.annotate(con, "linked", model="ps1_model")
        photozdb.annotate(con, "sdss", output=folder / "annotated.parquet")
        photozdb.load(con, folder / "annotated.parquet")
        photozdb.sql(con, "SELECT id, g, r, i, z, y, w1, ebv FROM ps1", output=folder / "ps1.fits")
        photozdb.sql(con, "FROM ps1", output=folder / "ps1.csv")
        for name in photozdb.catalogs(con)["name"]:
            con.execute(f"CREATE TABLE {name}_as_it_was AS FROM {name}")
    Path(f"{database}.gz").write_bytes(gzip.compress(database.read_bytes(), mtime=0))
    database.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
