import gzip
import io
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

import photozdb
from photozdb.errors import PhotozError
from photozdb.service import uploads
from photozdb.service.limits import Limits
from photozdb.service.worker import Stopped

FIELD = '<FIELD name="a" datatype="int"/>'
ROW = "<TABLEDATA><TR><TD>{}</TD></TR></TABLEDATA>"


def votable(rows="<TABLEDATA/>", fields=FIELD, table="", prologue=""):
    inner = f"<RESOURCE><TABLE {table}>{fields}<DATA>{rows}</DATA></TABLE></RESOURCE>"
    return f'<?xml version="1.0"?>{prologue}<VOTABLE version="1.3">{inner}</VOTABLE>'


def send(service, document, query="SELECT * FROM TAP_UPLOAD.mine", upload="mine,param:part", **options):
    return service.sync(query, files={"part": ("part", document)}, UPLOAD=upload, FORMAT="csv", **options)


def table(response):
    assert response.is_success, response.text
    return pd.read_csv(io.StringIO(response.text))


@pytest.mark.parametrize("mode", ["run_sync", "run_async"])
def test_photoz_of_own_objects(service, direct, mode):
    rows = np.array(direct("SELECT u, g, r, i, z, w1, w2, photoz(u, g, r, i, z, w1, w2) FROM lake"), float)
    mine = Table(np.ma.masked_invalid(rows[:, :7]), names=["u", "g", "r", "i", "z", "w1", "w2"], units={"u": "mag"})
    query = "SELECT u, photoz(u, g, r, i, z, w1, w2) AS z_phot FROM TAP_UPLOAD.mine"
    # astropy 8.0's TABLEDATA writer overruns its buffer on a row of exactly 256 bytes, and corrupts this process.
    mine.write("mine.vot", format="votable", tabledata_format="binary2")
    result = getattr(service.tap, mode)(query, uploads={"mine": "mine.vot"}).to_table()
    np.testing.assert_allclose(result["z_phot"], rows[:, 7], atol=1e-4)
    assert result["u"].unit == "mag"


def test_cross_match_does_not_call_an_uploaded_column_the_catalogs(service, direct):
    rows = direct("SELECT id, ra, dec + 1 / 3600, 5 FROM qso LIMIT 20")
    result = service.tap.run_sync(
        "SELECT q.id, m.wanted, m.u FROM TAP_UPLOAD.mine AS m JOIN qso AS q "
        "ON DISTANCE(m.ra, m.dec, q.ra, q.dec) < 2. / 3600",
        uploads={"mine": Table(rows=rows, names=["wanted", "ra", "dec", "u"])},
    )
    assert len(result) == 20
    assert list(result["id"]) == list(result["wanted"])
    assert [field.ucd for field in result.fielddescs] == ["meta.id;meta.main", None, None]


def test_binary_serialisation(service):
    file = io.BytesIO()
    Table({"a": [1, 2], "b": ["x", "yy"]}).write(file, format="votable", tabledata_format="binary2")
    assert send(service, file.getvalue().decode()).text.split() == ["a,b", '1,"x"', '2,"yy"']


def test_an_upload_is_seen_by_its_own_query_alone(service):
    with ThreadPoolExecutor(2) as threads:
        answers = list(threads.map(lambda n: send(service, votable(ROW.format(n))).text.split()[1], range(8)))
    assert answers == list(map(str, range(8)))
    for name in ("TAP_UPLOAD.mine", "mine", "_tap_upload_mine"):
        assert "no table" in service.refusal(service.sync(f"SELECT * FROM {name}"))


def test_a_row_is_read_as_load_reads_it_in_every_format_and_its_columns_stay(service):
    mine = photozdb.simulate(40, seed=9).to_pandas()
    with photozdb.connect(":memory:") as con:
        photozdb.load(con, mine, name="mine")
        expected = con.sql("SELECT photoz(mine) AS z_phot FROM mine").df()["z_phot"]
        for suffix in ("csv", "fits", "parquet", "vot", "ecsv", "hdf5"):
            photozdb.sql(con, "FROM mine", output=f"view.{suffix}")
    mine.to_csv("mine.csv.gz", index=False)
    mine.to_csv("mine.txt", index=False, sep=" ", na_rep="nan")
    Table.from_pandas(mine).write("mine.fits")
    for path in sorted(Path().iterdir()):
        result = table(send(service, path.read_bytes(), "SELECT photoz(m) AS z_phot, * FROM TAP_UPLOAD.mine AS m"))
        np.testing.assert_allclose(result["z_phot"], expected, atol=1e-4, err_msg=path.name)
        if path.name.startswith("mine"):
            pd.testing.assert_frame_equal(result.drop(columns="z_phot"), mine, check_dtype=False)


def test_what_load_would_add_has_its_name_and_its_questions_can_be_answered(service):
    fluxes = "objid,flux_g,flux_r,flux_z,mw_transmission_g,mw_transmission_r,mw_transmission_z\n7,9,20,30,0.9,1,1\n"
    assert table(send(service, fluxes, "SELECT m.id, m.decam_g FROM TAP_UPLOAD.mine AS m")).values.tolist() == [[7, 20]]

    plain, query = "g,r,i,z,y,ebv\n20.1,20,19.9,19.8,19.7,0.1\n", "SELECT m.ps1_g, photoz(m) FROM TAP_UPLOAD.mine AS m"
    assert table(send(service, plain))["g"][0] == 20.1
    assert "option FILTERS" in service.refusal(send(service, plain, "SELECT photoz(mine) FROM TAP_UPLOAD.mine"))
    assert table(send(service, plain, query, FILTERS="ps1"))["ps1_g"][0] == pytest.approx(19.78, abs=0.02)
    assert table(send(service, plain, query, FILTERS="ps1", DEREDDENED="true"))["ps1_g"][0] == pytest.approx(20.1)


def test_a_cross_match_never_passes_uncorrected_bands(service, direct):
    ((ra, dec, z_phot),) = direct("SELECT ra, dec, photoz(lake) FROM lake LIMIT 1")
    query = "SELECT photoz(x) FROM xmatch('TAP_UPLOAD.mine', 'lake') AS x"
    assert table(send(service, f"ra,dec\n{ra},{dec}\n", query))["photoz"][0] == pytest.approx(z_phot)
    with_bands = f"ra,dec,u,g,r,i,z,ebv\n{ra},{dec},19,19,19,19,19,0.2\n"
    assert "Use JOIN" in service.refusal(send(service, with_bands, query))


def test_a_redshift_z_is_not_taken_for_the_band(service):
    mine = "Z,u,g,r,i,z\n2.1,19.5,19.2,19.1,19,18.9\n"
    assert "not found" in service.refusal(send(service, mine, "SELECT z FROM TAP_UPLOAD.mine"))
    assert table(send(service, mine, "SELECT m.z, Z_2 FROM TAP_UPLOAD.mine AS m")).values.tolist() == [[18.9, 2.1]]


def test_nothing_is_fetched(service, tmp_path):
    (tmp_path / "rows").write_bytes(struct.pack(">i", 42))
    place = (tmp_path / "rows").as_uri()
    entity = f'<!DOCTYPE VOTABLE [<!ENTITY rows SYSTEM "{place}">]>'
    documents = [votable(f'<{kind}><STREAM href="{place}"/></{kind}>') for kind in ("BINARY", "FITS")]
    documents += [gzip.compress(documents[0].encode()), votable(ROW.format("&rows;"), prologue=entity)]
    with h5py.File("private.h5", "w") as file:
        file["table/a"] = [42]
    with h5py.File("link.h5", "w") as link, h5py.File("raw.h5", "w") as raw, h5py.File("virtual.h5", "w") as virtual:
        link["table"] = h5py.ExternalLink(tmp_path / "private.h5", "table")
        raw.create_dataset("table/a", (1,), ">i4", external=[(str(tmp_path / "rows"), 0, 4)])
        layout = h5py.VirtualLayout((1,), "i8")
        layout[:] = h5py.VirtualSource(str(tmp_path / "private.h5"), "table/a", (1,))
        virtual.create_virtual_dataset("table/a", layout)
    for document in [*documents, *(Path(f"{name}.h5").read_bytes() for name in ("link", "raw", "virtual"))]:
        assert "cannot read upload 'mine'" in service.refusal(send(service, document))
    assert table(send(service, Path("private.h5").read_bytes()))["a"][0] == 42
    for url in (place, f"{service.url}/tap/tables"):
        assert "fetches no URL" in service.refusal(send(service, votable(), upload=f"mine,{url}"))


BAD = {
    "no table": "<VOTABLE/>",
    "damaged": b"PAR1" + bytes(100),
    "zip archive": b"PK\x03\x04",
    "1,000 columns": ",".join(f"c{place}" for place in range(1001)) + "\n" + ",".join(["1"] * 1001),
    "in a cell": votable(ROW.format("x" * 1001), '<FIELD name="a" datatype="char" arraysize="*"/>'),
    "cannot read upload 'mine'": votable(ROW.format("one")),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_documents(service, cause):
    assert cause in service.refusal(send(service, BAD[cause]))


def test_a_small_file_that_holds_much_is_refused(strict):
    strict.until(lambda: send(strict, "a,b\n1,2\n").is_success)
    assert "20 MB" in strict.refusal(send(strict, gzip.compress(b"a,b\n" + b"1,2\n" * 6_000_000)))


def test_the_reader_is_ended_when_it_must_be_and_starts_again(tmp_path, monkeypatch):
    def give_up():
        raise Stopped

    sent = {"mine": io.BytesIO(b"a,b\n1,2\n")}
    with closing(uploads.UploadReader(tmp_path / "reader", Limits(), [])) as reader:
        with pytest.raises(Stopped):
            reader.read(sent, {}, give_up)
        with pytest.raises(PhotozError, match="reader failed"):
            reader.read(sent, {}, lambda: reader._process.kill())
        monkeypatch.setattr(uploads, "MOST_MEMORY_MB", 1)
        with pytest.raises(PhotozError, match="1 MB of memory"):
            reader.read(sent, {}, lambda: None)


@pytest.mark.parametrize(
    ("upload", "cause"),
    [("a b,param:part", "cannot name"), ("a,param:part;A,param:part", "cannot name"), ("a,param:other", "no file")],
)
def test_bad_upload_parameters(service, upload, cause):
    assert cause in service.refusal(send(service, votable(), upload=upload))
