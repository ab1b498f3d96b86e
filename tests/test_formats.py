"""Files as people save them, files that are damaged, and round trips through every output format."""

import functools
import gzip
import http.server
import json
import threading
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from reading import write

import photozdb
from photozdb import PhotozError

HEADER = "objID,z_spec,u,g,r,i,z,w1mpro"
ROWS = ["1237653651835781245,1.5,19.5,19.25,19.1,19,18.75,", "1237653651835781247,2.25,20,19.5,19.5,19.25,19,15.5"]
CSV = "\n".join([HEADER, *ROWS]) + "\n"
SPELLINGS = {
    "clean": CSV,
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "mixed line ends": CSV.replace("\n", "\r\n", 2),
    "SkyServer": "#Table1\n" + CSV.replace(",\n", ",null\n"),
    "header behind #": "# My quasars\n#" + CSV,
    "title and blank rows": f"My quasars,,,,,,,\n\n,,,,,,,\n{CSV},,,,,,,\n   \n",
    "units": CSV.replace("\n", "\n,,mag,mag,mag,mag,mag,mag\n", 1),
    "comments between rows": CSV.replace(",\n", ",\n# checked\n") + "#END\n",
    "two files joined": f"{HEADER}\n{ROWS[0]}\n{HEADER}\n{ROWS[1]}\n",
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "VizieR": "#R\n\n" + CSV.replace("\n", "\n , ,mag,mag,mag,mag,mag,mag\n---,-,-,-,-,-,-,-\n", 1).replace(",", "\t "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in [HEADER, *ROWS]),
    "spaces after commas": CSV.replace(",", ", "),
    "whitespace": "# " + CSV.replace(",\n", ",nan\n").replace(",", "  "),
    "ids with a point": CSV.replace("245,", "245.0,").replace("247,", "247.0,"),
}


@pytest.fixture
def con(bare):
    return bare


def check(loaded):
    assert loaded["id"].tolist() == [1237653651835781245, 1237653651835781247]
    np.testing.assert_allclose(loaded[["z_spec", "u", "z", "w1"]], [[1.5, 19.5, 18.75, np.nan], [2.25, 20, 19, 18.199]])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_text_as_people_save_it(view, spelling):
    Path("odd [1].txt").write_bytes(SPELLINGS[spelling].encode())
    check(view("odd [1].txt"))


def test_no_header_another_encoding_and_gzip(view):
    Path("bare.csv").write_text("\n".join(ROWS))
    with pytest.raises(PhotozError, match="--names"):
        view("bare.csv")
    check(view("bare.csv", names=HEADER))
    Path("wide.csv").write_text(CSV, encoding="utf-16")
    with pytest.raises(PhotozError, match="--encoding"):
        view("wide.csv")
    check(view("wide.csv", encoding="utf-16"))
    Path("small.csv.gz").write_bytes(gzip.compress(CSV.encode()))
    check(view("small.csv.gz"))


@pytest.mark.parametrize(
    "kind", ["fits", "votable", "hdf5", "ascii.ecsv", "ascii.ipac", "ascii.mrt", "ascii.tab", "ascii.basic", "parquet"]
)
def test_what_astropy_writes(view, kind):
    table = Table.read(CSV, format="ascii.csv")
    options = {"path": "t", "serialize_meta": True} if kind == "hdf5" else {}
    table.write("no-suffix", format=kind, **options)
    check(view("no-suffix"))


def test_tables_in_memory_a_url_and_columns_in_hdf5(view, tmp_path):
    Path("a.csv").write_text(CSV)
    frame = pd.read_csv("a.csv")
    for table in (frame, frame.set_index("objID"), pa.Table.from_pandas(frame), Table.read("a.csv")):
        check(view(table))
    with h5py.File("a.h5", "w") as file:
        file.create_group("photometry").update({name: frame[name].to_numpy() for name in frame})
    check(view("a.h5"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        check(view(f"http://127.0.0.1:{server.server_port}/a.csv?token=secret"))
        with pytest.raises(PhotozError, match=r"cannot fetch .*b.csv: it was not found"):
            view(f"http://127.0.0.1:{server.server_port}/b.csv?token=secret")
        server.shutdown()


def test_values_far_below_the_first_rows_decide_the_types_too(con):
    rows = ["1,-9999,,7,obj#1"] * 30_000 + ["18446744073709551615,15.6,1237653651835781245,007,NA"]
    Path("late.csv").write_text("\n".join(["id,w1mpro,other,code,note", *rows]))
    photozdb.load(con, "late.csv")
    loaded = con.sql("SELECT id, w1mpro, other, code, note FROM late").fetchall()
    assert loaded[0] == (1, -9999, None, "7", "obj#1")
    assert loaded[-1] == (2**64 - 1, 15.6, 1237653651835781245, "007", "NA")


def test_fits_as_topcat_and_old_archives_write_it(con):
    columns = [
        fits.Column("id", "K", bzero=2**63, array=np.array([2**63 + 5, 1], np.uint64)),
        fits.Column("count", "I", null=-1, array=[3, -1]),
        fits.Column("scaled", "I", array=[10, 20]),
        fits.Column("good", "L", array=[True, False]),
        fits.Column("name", "8A", array=["QSO", ""]),
        fits.Column("grid", "4E", dim="(2,2)", array=np.arange(8).reshape(2, 2, 2)),
    ]
    table = fits.BinTableHDU.from_columns(columns)
    fits.HDUList([fits.PrimaryHDU(np.arange(99, dtype="u1")), table]).writeto("t.fits")
    content = Path("t.fits").read_bytes().replace(b"TDIM6   = '(2,2)   '", b"TSCAL3  = 0.5       ")
    Path("t.fit.gz").write_bytes(gzip.compress(content))
    photozdb.load(con, "t.fit.gz")
    assert con.sql("FROM t_raw").fetchall() == [
        (2**63 + 5, 3, 5, True, "QSO", (0, 1, 2, 3)),
        (1, None, 10, False, None, (4, 5, 6, 7)),
    ]


@pytest.mark.parametrize("name", ["t.fits", "t.parquet", "t.csv", "t.ecsv", "t.vot", "t.hdf5", "t.fits.gz", "t.csv.gz"])
@pytest.mark.parametrize("share", [0.002, 0.61])
def test_a_file_cut_short_is_one_error_and_no_catalog(con, name, share):
    table = pa.table({band: np.linspace(17, 22, 5000) for band in "ugriz"} | {"note": ["a long last column"] * 5000})
    photozdb.load(con, table[:1000], name="sky")
    write(table, name.removesuffix(".gz"))
    content = Path(name.removesuffix(".gz")).read_bytes()
    content = gzip.compress(content) if name.endswith(".gz") else content
    content = content[: int(share * len(content))]
    Path(name).write_bytes(content.rpartition(b",")[0][:-20] if name.endswith("csv") else content)
    before = con.sql("SHOW ALL TABLES").fetchall()
    with pytest.raises(PhotozError, match=f"cannot read {name}") as caught:
        photozdb.load(con, name, name="sky", replace=True)
    assert "\n" not in str(caught.value) and "Traceback" not in str(caught.value)
    assert con.sql("SHOW ALL TABLES").fetchall() == before
    assert con.sql("SELECT count(*) FROM sky").fetchall() == [(1000,)]


def test_text_in_a_band_is_named(view):
    Path("a.csv").write_text(CSV.replace("19.25,19.1", "#VALUE!,19.1"))
    with pytest.raises(PhotozError, match="column 'g', read as the g band, holds '#VALUE!'"):
        view("a.csv")


FORMATS = ["parquet", "fits", "csv", "ecsv", "vot", "hdf5"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_column_survives_annotation_and_gives_the_same_estimates(con, suffix):
    base = photozdb.simulate(300, seed=4).to_pandas()[::-1]
    odd = np.arange(300) % 3 == 0
    source = Table(
        {
            "objID": base["id"].to_numpy() + 1237653651835781245,
            "Z": base["z_spec"].to_numpy(),
            "z": np.arange(300.0) + 100,
            "PSFMAG": base[list("ugriz")].to_numpy("f4"),
            "ebv": base["ebv"].to_numpy(),
            "W1MAG": MaskedColumn(base["w1"].to_numpy(), mask=base["w1"].isna(), unit="mag", description="Vega"),
            "other id": MaskedColumn(np.arange(300) + 2**62 + 1, mask=odd),
            "is_good": MaskedColumn(np.arange(300) % 2 == 0, mask=odd),
            "note": MaskedColumn(['<a> & "b", c'] * 300, mask=odd),
        }
    )
    photozdb.annotate(con, source, output=f"out.{suffix}")
    photozdb.load(con, source, name="before")
    photozdb.load(con, f"out.{suffix}", name="after")
    before, after = (con.sql(f"FROM {name}_raw").to_arrow_table() for name in ("before", "after"))
    assert after.column_names[:9] == before.column_names
    for name in before.column_names:
        expected = before[name].to_pylist()
        assert after[name].to_pylist() == (expected if name != "PSFMAG" else [pytest.approx(row) for row in expected])
    worst = "SELECT max(abs(z_phot - photoz(u,g,r,i,z,w1,NULL))), count(z_phot) FROM after"
    assert photozdb.sql(con, worst).to_numpy().tolist() == [[pytest.approx(0, abs=1e-4), 300]]


@pytest.mark.parametrize("suffix", ["parquet", "fits", "ecsv", "vot", "hdf5"])
def test_other_programs_find_the_units_the_filters_and_the_model(sky, suffix):
    photozdb.annotate(sky, "sky", model="sdss-wise-quasars")
    photozdb.sql(sky, "SELECT id, w1, z_phot, z_spec AS u FROM sky", output=f"out.{suffix}")
    digest = photozdb.models(sky, "show", "sdss-wise-quasars").set_index("key").loc["hash", "value"]
    if suffix == "parquet":
        schema = pq.read_schema("out.parquet")
        entry, unit = schema.metadata[b"photozdb"], schema.field("w1").metadata[b"unit"].decode()
        described, claimed = (
            schema.field("z_phot").metadata[b"description"].decode(),
            schema.field("u").metadata.get(b"unit"),
        )
    else:
        table = Table.read(f"out.{suffix}", format="votable" if suffix == "vot" else None)
        assert np.ma.count_masked(table["w1"]) == sky.sql("SELECT count(*) - count(w1) FROM sky").fetchall()[0][0]
        unit, claimed, described = table["w1"].unit, table["u"].unit, table["z_phot"].description
        entry = table.meta.get("photozdb") or table.meta.get("PHOTOZDB")
        if suffix == "fits":
            described = table.meta["TCOMM3"]
        if suffix == "vot":
            from astropy.io import votable

            entry = votable.parse("out.vot").get_first_table().params[0].value
    entry = entry if isinstance(entry, dict) else json.loads(entry)
    assert entry["filters"] == "sdss"
    assert [(model["column"], model["model"], model["hash"]) for model in entry["models"]] == [
        ("z_phot", "sdss-wise-quasars", digest)
    ]
    assert (unit, claimed) == ("mag", None)
    assert f"sdss-wise-quasars@1, sha256 {digest}" in described


@pytest.mark.parametrize("suffix", FORMATS)
def test_any_result_can_be_written(con, suffix):
    row = "19.6, 19.4, 19.3, 19.1, 19.0"
    query = f"""SELECT 18446744073709551615::UBIGINT AS id, photoz_full({row}) AS f, photoz_pdf({row}) AS pdf, 1.5 AS d,
        sum(3) AS total, DATE '2020-01-02' AS day, NULL AS nothing, ['a'] AS words, 'café' AS word,
        1::TINYINT AS tiny"""
    photozdb.sql(con, query, output=f"out.{suffix}")
    photozdb.sql(con, f"{query} LIMIT 0", output=f"empty.{suffix}")
    photozdb.load(con, f"out.{suffix}")
    [loaded] = con.sql(
        "SELECT id::VARCHAR, len(pdf), d::DOUBLE, total::INT, day::VARCHAR, nothing, word FROM out"
    ).fetchall()
    assert loaded == (str(2**64 - 1), 501, 1.5, 3, "2020-01-02", None, "café")


def test_an_existing_file_needs_overwrite_and_a_failure_keeps_it(con, tmp_path):
    photozdb.sql(con, "SELECT 1 AS a, 2 AS b", output="out.csv")
    with pytest.raises(PhotozError, match="--overwrite"):
        photozdb.sql(con, "SELECT 2", output="out.csv")
    late = "SELECT CASE WHEN range = 900000 THEN error('late') END FROM range(1000000)"
    with pytest.raises(PhotozError, match="late"):
        photozdb.sql(con, late, output="out.csv", overwrite=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "a,b\n1,2\n"}


def test_qp_reads_the_p_of_z_with_its_ids(con):
    import qp

    rows = photozdb.simulate(200).to_pandas()
    rows.loc[3, ["u", "g", "r", "i", "z"]] = np.nan
    photozdb.load(con, rows, name="t")
    photozdb.annotate(con, "t", pdf="pz.hdf5")
    expected = con.sql("SELECT id, z_phot, z_phot_hi FROM t WHERE z_phot NOTNULL").df()
    ensemble = qp.read("pz.hdf5")
    assert ensemble.npdf == 199
    np.testing.assert_array_equal(ensemble.ancil["id"], expected["id"])
    np.testing.assert_allclose(ensemble.ancil["zmode"], expected["z_phot"])
    assert np.median(np.abs(ensemble.ppf(0.84)[:, 0] - expected["z_phot_hi"])) < 0.01


@pytest.mark.parametrize("form", ["ipac", "mrt"])
def test_a_fixed_width_table_that_is_cut_within_a_row_is_refused(con, form):
    Table({"u": [19.125] * 3, "g": [18.125] * 3, "r": [18.125] * 3}).write("t.txt", format=f"ascii.{form}")
    whole = Path("t.txt").read_bytes().rstrip()
    Path("t.txt").write_bytes(whole)
    assert photozdb.load(con, "t.txt", name="whole") == 3
    Path("t.txt").write_bytes(whole[:-12])
    with pytest.raises(PhotozError, match="last row is incomplete"):
        photozdb.load(con, "t.txt")


def test_a_table_drawn_with_bars(view):
    Table({"u": [19.5] * 6, "g": [18.5] * 6, "r": [18.25] * 6}).write("t.txt", format="ascii.fixed_width")
    assert view("t.txt", filters="sdss")["r"].tolist() == [18.25] * 6


def test_a_votable_whose_query_failed_is_refused(con):
    photozdb.sql(con, "SELECT 1 AS id", output="t.vot")
    failed = '</TABLE><INFO name="QUERY_STATUS" value="ERROR">out of time</INFO>'
    Path("t.vot").write_text(Path("t.vot").read_text().replace("</TABLE>", failed))
    with pytest.raises(PhotozError, match=r"failed \(out of time\)"):
        photozdb.load(con, "t.vot")


def test_a_frame_of_big_endian_and_mixed_columns():
    frame = photozdb.simulate(3).to_pandas()
    awkward = frame.astype({"u": ">f8"}).assign(note=[1, "a", None])
    assert photozdb.estimate(awkward)["z_phot"].tolist() == photozdb.estimate(frame)["z_phot"].tolist()
