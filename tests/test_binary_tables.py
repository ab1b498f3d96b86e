"""FITS, VOTable, HDF5 and Parquet as their standards say, as other programs write them, and damaged."""

import base64
import pickle
import struct
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from reading import read, rows, write

from photozdb import PhotozError
from photozdb.formats import metadata, serialized, sources, tables


def hdu(name, n_rows, n_columns):
    return fits.BinTableHDU(Table({f"{name}{place}": np.arange(n_rows) + 1.0 for place in range(n_columns)}), name=name)


def edit(path, *changes):
    """Replace header cards, each by a new one, or other bytes."""
    content = Path(path).read_bytes()
    for old, new in changes:
        at = content.rindex(old)
        content = (
            content[:at] + (new.ljust(80) if b"=" in new else new) + content[at + (80 if b"=" in new else len(old)) :]
        )
    Path(path).write_bytes(content)


def test_the_table_of_objects_is_read_and_the_others_are_named(capsys):
    tables = [hdu("HEAD", 1, 9), hdu("ZS", 3, 2), hdu("OBJECTS", 3, 5), hdu("EXPOSURES", 9, 3)]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto("t.fits")
    assert read("t.fits").column_names[0] == "OBJECTS0"
    assert "[1] HEAD, [2] ZS, [4] EXPOSURES" in capsys.readouterr().err
    assert read("t.fits[2]").column_names == read("t.fits[zs]").column_names == ["ZS0", "ZS1"]
    with pytest.raises(PhotozError, match=r"no table called \[0\]. Choose among: \[1\] HEAD"):
        read("t.fits[0]")


def test_nulls_and_scales_beside_bits_and_arrays_of_varying_length():
    columns = [
        fits.Column("bits", "3X", array=[[1, 0, 1], [0, 0, 1]]),
        fits.Column("scaled", "I", null=32767, array=[19500, 32767], unit="x"),
        fits.Column("unsigned", "I", null=32767, bzero=32768, array=np.array([7, 65535], "u2")),
        fits.Column("varying", "PJ()", null=-1, array=[[1, -1], []]),
        fits.Column("words", "4A", dim="(2,2)", array=[["ab", "c"], ["", "d"]]),
        fits.Column("name", "4A", array=["cafe", "x"]),
    ]
    fits.BinTableHDU.from_columns(columns).writeto("t.fits")
    edit("t.fits", (b"TUNIT2", b"TSCAL2  = 0.001"), (b"TTYPE6", b"TTYPE6  = 'bits' / \xb0"), (b"cafe", b"caf\xe9"))
    assert read("t.fits").to_pydict() == {
        "bits": [[True, False, True], [False, False, True]],
        "scaled": [19.5, None],
        "unsigned": [7, None],
        "varying": [[1, None], []],
        "words": [["ab", "c"], [None, "d"]],
        "bits_2": ["café", "x"],
    }


def test_an_ascii_table_with_nulls_and_implied_points():
    columns = [
        fits.Column("u", "A8", array=["    1950", "   19.25", " 1.5D+01", "    NULL", ""]),
        fits.Column("n", "I4", null="-99", array=[1, -99, 3, 4, 5]),
    ]
    table = fits.TableHDU.from_columns(columns)
    table.header["TNULL1"] = "NULL"
    table.writeto("t.fits")
    edit("t.fits", (b"TFORM1", b"TFORM1  = 'F8.2'"))
    assert rows("t.fits") == [(19.5, 1), (19.25, None), (15, 3), (None, 4), (None, 5)]


@pytest.mark.parametrize("checksum", [True, False])
@pytest.mark.parametrize("damage", ["zeroed", "raised", "lowered", "cut"])
def test_a_damaged_fits_file_is_refused(damage, checksum):
    hdu("A", 100, 5).writeto("t.fits", checksum=checksum)
    assert len(rows("t.fits")) == 100
    content = Path("t.fits").read_bytes()
    if damage in ("zeroed", "cut"):
        Path("t.fits").write_bytes(content[:-4000] + bytes(4000 * (damage == "zeroed")))
    else:
        edit("t.fits", (b"NAXIS2", b"NAXIS2  = %20d" % (104 if damage == "raised" else 96)))
    with pytest.raises(PhotozError, match="damaged"):
        rows("t.fits")


def test_a_narrow_table_with_a_checksum_is_refused_if_its_count_was_raised():
    hdu("A", 100, 2).writeto("t.fits", checksum=True)
    edit("t.fits", (b"NAXIS2", b"NAXIS2  = %20d" % 104))
    with pytest.raises(PhotozError, match="damaged"):
        rows("t.fits")


def test_a_card_that_cannot_be_parsed_is_named():
    hdu("A", 3, 2).writeto("t.fits")
    edit("t.fits", (b"TFORM2", b"TFORM2  = D'"))
    with pytest.raises(PhotozError, match=r"header is not valid.*TFORM2"):
        rows("t.fits")


def test_one_changed_bit_fails_a_checksum_but_a_checksum_that_astropy_left_behind_does_not():
    hdu("A", 100, 5).writeto("t.fits", checksum=True)
    Table.read("t.fits")[:7].write("part.fits")
    assert "DATASUM" in fits.getheader("part.fits", 1)
    assert len(rows("part.fits")) == 7
    edit("t.fits", (struct.pack(">d", 50), struct.pack(">d", 51)))
    with pytest.raises(PhotozError, match="does not match its checksum"):
        rows("t.fits")


@pytest.mark.parametrize("suffix", ["fits", "hdf5"])
def test_a_table_too_wide_for_its_format_is_refused(suffix):
    table = pa.table({f"c{place}": [1.5] for place in range(1010)})
    with pytest.raises(PhotozError, match="1,010 columns, and this format holds 999"):
        write(table, f"t.{suffix}")
    assert not list(Path().iterdir())
    assert read(write(table.select(range(999)), f"t.{suffix}")).shape == (1, 999)


@pytest.mark.parametrize("suffix", ["fits", "vot", "hdf5"])
def test_no_integer_is_taken_for_the_null(suffix):
    table = pa.table({"n": pa.array([-32768, 32767, None], pa.int16()), "list": [[-32768, 1], [None, 2], [3, 4]]})
    assert read(write(table, f"t.{suffix}")).to_pydict() == table.to_pydict()


FIELDS = """<FIELD name="n" datatype="int"><VALUES null="-9"/></FIELD><FIELD name="u" datatype="float" unit="mag"/>
<FIELD name="words" datatype="char" arraysize="2x2"/><FIELD name="name" datatype="char" arraysize="*"/>"""
VOTABLE_ROWS = [(3, 19.5, ["a", "bc"], "NULL"), (None, None, ["d", "e"], None)]


def votable(data, prolog=""):
    Path("t.vot").write_text(
        f'<?xml version="1.0"?>{prolog}<VOTABLE xmlns="http://www.ivoa.net/xml/VOTable/v1.3"><RESOURCE>'
        f"<TABLE>{FIELDS}<DATA>{data}</DATA></TABLE></RESOURCE></VOTABLE>"
    )
    return "t.vot"


def stream(tag, content):
    return f'<{tag}><STREAM encoding="base64">{base64.encodebytes(content).decode()}</STREAM></{tag}>'


def test_each_serialisation_of_a_votable():
    cells = [["3", "19.5", "a bc", "NULL"], ["NULL", "null", "d e", ""]]
    text = "".join(f"<TR><TD>{'</TD><TD>'.join(row)}</TD></TR>" for row in cells)
    assert rows(votable(f"<TABLEDATA>{text}</TABLEDATA>")) == VOTABLE_ROWS
    first = struct.pack(">if4si4s", 3, 19.5, b"a\0bc", 4, b"NULL")
    assert rows(votable(stream("BINARY", first + struct.pack(">if4si", -9, np.nan, b"d e ", 0)))) == VOTABLE_ROWS
    flagged = b"\0" + first + struct.pack(">Bif4si", 0b1101_0000, 0, 0, b"d e ", 0)
    assert rows(votable(stream("BINARY2", flagged))) == VOTABLE_ROWS
    with pytest.raises(PhotozError, match="last row is incomplete"):
        rows(votable(stream("BINARY2", flagged[:-3])))
    hdu("A", 2, 4).writeto("t.fits")
    assert read(votable(stream("FITS", Path("t.fits").read_bytes())))["u"].to_pylist() == [1, 2]


@pytest.mark.parametrize("serialisation", ["tabledata", "binary", "binary2"])
def test_a_votable_of_every_type_as_astropy_writes_it(serialisation):
    columns = {
        "flag": [True, False],
        "byte": np.array([0, 255], "u1"),
        "id": [2**62 + 1, -1],
        "grid": [[1.5, 2.5], [3.5, np.inf]],
        "text": ["café", "b"],
    }
    Table(columns).write("t.vot", format="votable", tabledata_format=serialisation)
    assert read("t.vot").to_pydict() == {name: list(cells) for name, cells in columns.items()}


def test_a_bad_value_in_a_sound_votable_is_named():
    row = "<TABLEDATA><TR><TD>{}</TD><TD/><TD/><TD/></TR></TABLEDATA>"
    with pytest.raises(PhotozError, match=r"column 'n' has a bad value .*'1.5'.* Mend that value\.$"):
        rows(votable(row.format("1.5")))
    with pytest.raises(PhotozError, match="a row has 5 cells, for 4 columns"):
        rows(votable(row.format("1</TD><TD>2")))


def test_no_reader_opens_what_a_document_names():
    Path("other").write_bytes(bytes(16))
    with pytest.raises(PhotozError, match="never fetched"):
        rows(votable(f'<BINARY><STREAM href="{Path("other").resolve().as_uri()}"/></BINARY>'))
    assert rows(votable("<TABLEDATA/>", '<!DOCTYPE VOTABLE SYSTEM "other">')) == []
    with pytest.raises(PhotozError, match="declares XML entities"):
        rows(votable("<TABLEDATA/>", '<!DOCTYPE VOTABLE [<!ENTITY x SYSTEM "other">]>'))
    with h5py.File("stored.h5", "w") as stored, h5py.File("linked.h5", "w") as linked:
        stored.create_dataset("u", (2,), "f8", external=[("other", 0, 16)])
        linked["u"] = h5py.ExternalLink("stored.h5", "u")
    for name in ("stored.h5", "linked.h5"):
        with pytest.raises(PhotozError, match="never opened"):
            rows(name)


@pytest.mark.filterwarnings("ignore::pandas.errors.PerformanceWarning")
@pytest.mark.parametrize("layout", ["fixed", "table"])
def test_a_frame_from_to_hdf(layout):
    pytest.importorskip("tables")
    columns = {
        "n": [1, 2],
        "u": [1.5, None],
        "class": ["é", None],
        "g": [2.5, 3.5],
        "ok": [True, False],
        "t": ["a", "b"],
    }
    frame = pd.DataFrame(columns, pd.Index([2**62 + 1, 6], name="id"))
    frame = frame.astype({"t": "category"}) if layout == "table" else frame
    frame.to_hdf("t.h5", key="objects", format=layout, complevel=1)
    table = read("t.h5")
    assert (table.column_names, table.to_pydict()) == (["id", *columns], {"id": [2**62 + 1, 6], **columns})
    frame[:1].to_hdf("t.h5", key="second", format=layout)
    with pytest.raises(PhotozError, match=r"2 tables: \[1\] objects, \[2\] second"):
        read("t.h5")
    assert len(read("t.h5[second]")) == 1


def test_a_pickle_in_an_hdf5_file_runs_no_code():
    class Marker:
        def __reduce__(self):
            return Path.touch, (Path("touched"),)

    with h5py.File("t.h5", "w") as file:
        file.create_group("frame").attrs.update(
            pandas_type=np.bytes_("frame_table"), non_index_axes=np.bytes_(pickle.dumps(Marker(), 4))
        )
    with pytest.raises(PhotozError, match="cannot read"):
        read("t.h5")
    assert not Path("touched").exists()


def test_the_size_that_a_small_file_declares_is_bounded():
    with h5py.File("t.h5", "w") as file:
        file.create_dataset("u", (10**6,), "f8", chunks=True)
    pq.write_table(pa.table({"u": np.zeros(10**6)}), "t.parquet")
    for path in (Path("t.h5"), Path("t.parquet")):
        sources.check_size(path, "upload", 10**7)
        with pytest.raises(PhotozError, match="over the limit of 1 MB"):
            sources.check_size(path, "upload", 10**6)


def test_astropys_parquet_keeps_its_units_and_masks():
    columns = {
        "ra": MaskedColumn([0.5, 1.5], mask=[False, True], unit="rad"),
        "pair": MaskedColumn([[1, 2], [3, 4]], mask=[[False, True], [False, False]]),
    }
    Table(columns).write("t.parquet")
    stored = pq.read_table("t.parquet")
    for table in (read("t.parquet"), serialized.restored(stored), serialized.restored(stored.to_batches()[0])):
        assert table.to_pydict() == {"ra": [0.5, None], "pair": [[1, None], [3, 4]]}
        assert metadata.notes(table.schema.field("ra")) == {"unit": "rad"}
    more = serialized.restored(stored).select(["ra"]).append_column("z_phot", [[1.0, 2.0]])
    assert Table.read(write(more, "out.parquet")).colnames == ["ra", "z_phot"]


@pytest.mark.parametrize(
    "convert", [dict, pl.DataFrame, pd.DataFrame, pa.table, Table, lambda columns: Table(columns).as_array()]
)
def test_any_table_in_memory_comes_back_in_its_own_type(convert):
    table = convert({"u": np.array([19.5, 20.5]), "old": np.array([1, 2]), "z_phot": np.zeros(2)})
    added = pa.table({"z_phot": [1.5, None], "pdf": [[0.5, 1.5], [2.5, 3.5]]})
    result = tables.extended(table, list(added.schema), added.columns, drop=["old"])
    assert type(result) is type(table)
    assert tables.in_memory(result).to_pydict() == {"u": [19.5, 20.5], **added.to_pydict()}
    assert tables.in_memory(table).column_names == ["u", "old", "z_phot"]


@pytest.mark.parametrize(
    ("table", "complaint"),
    [({"u": 19.5}, "one value"), ({"u": [1], "g": [1, 2]}, "one length"), (np.ones((2, 2)), "a ndarray as a table")],
)
def test_what_is_no_table_is_refused(table, complaint):
    with pytest.raises(PhotozError, match=complaint):
        tables.in_memory(table)
