import base64
import io
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from astropy.table import Table

FIELD = '<FIELD name="a" datatype="int"/>'
ROW = "<TABLEDATA><TR><TD>{}</TD></TR></TABLEDATA>"


def votable(rows="<TABLEDATA/>", fields=FIELD, table="", prologue=""):
    inner = f"<RESOURCE><TABLE {table}>{fields}<DATA>{rows}</DATA></TABLE></RESOURCE>"
    return f'<?xml version="1.0"?>{prologue}<VOTABLE version="1.3">{inner}</VOTABLE>'


def send(service, document, query="SELECT * FROM TAP_UPLOAD.mine", upload="mine,param:part"):
    return service.sync(query, files={"part": ("part.vot", document.encode())}, UPLOAD=upload, FORMAT="csv")


@pytest.mark.parametrize("mode", ["run_sync", "run_async"])
def test_photoz_of_own_objects(service, direct, mode):
    rows = np.array(direct("SELECT u, g, r, i, z, w1, w2, photoz(u, g, r, i, z, w1, w2) FROM lake"), float)
    mine = Table(np.ma.masked_invalid(rows[:, :7]), names=["u", "g", "r", "i", "z", "w1", "w2"], units={"u": "mag"})
    query = "SELECT u, photoz(u, g, r, i, z, w1, w2) AS z_phot FROM TAP_UPLOAD.mine"
    # astropy 8.0's TABLEDATA writer overruns its buffer on a row of exactly 256 bytes, and corrupts this process.
    mine.write("mine.vot", format="votable", tabledata_format="binary2")
    found = getattr(service.tap, mode)(query, uploads={"mine": "mine.vot"}).to_table()
    np.testing.assert_allclose(found["z_phot"], rows[:, 7], atol=1e-4)
    assert found["u"].unit == "mag"


def test_cross_match_does_not_call_an_uploaded_column_the_catalogs(service, direct):
    rows = direct("SELECT id, ra, dec + 1 / 3600, 5 FROM qso LIMIT 20")
    found = service.tap.run_sync(
        "SELECT q.id, m.wanted, m.u FROM TAP_UPLOAD.mine AS m JOIN qso AS q "
        "ON DISTANCE(m.ra, m.dec, q.ra, q.dec) < 2. / 3600",
        uploads={"mine": Table(rows=rows, names=["wanted", "ra", "dec", "u"])},
    )
    assert len(found) == 20
    assert list(found["id"]) == list(found["wanted"])
    assert [field.ucd for field in found.fielddescs] == ["meta.id;meta.main", None, None]


def test_binary_serialisation(service):
    file = io.BytesIO()
    Table({"a": [1, 2], "b": ["x", "yy"]}).write(file, format="votable", tabledata_format="binary2")
    assert send(service, file.getvalue().decode()).text.split() == ["a,b", '1,"x"', '2,"yy"']


def test_an_upload_is_seen_by_its_own_query_alone(service):
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda n: send(service, votable(ROW.format(n))).text.split()[1], range(24)))
    assert answers == list(map(str, range(24)))
    for name in ("TAP_UPLOAD.mine", "mine", "_tap_upload_mine"):
        assert "no table" in service.refusal(service.sync(f"SELECT * FROM {name}"))


def test_nothing_is_fetched(service, tmp_path):
    (tmp_path / "rows").write_bytes(struct.pack(">i", 42))
    place = (tmp_path / "rows").as_uri()
    for rows in (f'<BINARY><STREAM href="{place}"/></BINARY>', f'<FITS><STREAM href="{place}"/></FITS>'):
        assert "never fetched" in service.refusal(send(service, votable(rows)))
    entity = f'<!DOCTYPE VOTABLE [<!ENTITY rows SYSTEM "{place}">]>'
    assert "entities" in service.refusal(send(service, votable(ROW.format("&rows;"), prologue=entity)))
    for url in (place, f"{service.url}/tap/tables"):
        assert "fetches no URL" in service.refusal(send(service, votable(), upload=f"mine,{url}"))


MANY_EMPTY = f'<BINARY><STREAM encoding="base64">{base64.b64encode(bytes(400_000)).decode()}</STREAM></BINARY>'
BAD = {
    "not XML": "a,b\n1,2\n",
    "one table": "<VOTABLE/>",
    "letter case": votable(fields=FIELD + FIELD.replace('"a"', '"A"')),
    "1 to 1,000": votable(fields='<FIELD name="a" datatype="double" arraysize="99999x99999"/>'),
    "declares over": votable(table='nrows="9999999999"'),
    "narrower columns": votable(MANY_EMPTY, '<FIELD name="a" datatype="char" arraysize="1000*"/>'),
    "in a cell": votable(ROW.format("x" * 1001), '<FIELD name="a" datatype="char" arraysize="*"/>'),
    "cannot read upload 'mine'": votable(ROW.format("one")),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_documents(service, cause):
    assert cause in service.refusal(send(service, BAD[cause]))


@pytest.mark.parametrize(
    ("upload", "cause"),
    [("a b,param:part", "cannot name"), ("a,param:part;A,param:part", "cannot name"), ("a,param:other", "no file")],
)
def test_bad_upload_parameters(service, upload, cause):
    assert cause in service.refusal(send(service, votable(), upload=upload))
