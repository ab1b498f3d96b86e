"""Below the header of a text table, each line is a row, a comment, a blank, a declared row of units, or an error."""

import bz2
import gzip
import lzma
import random
from pathlib import Path

import pyarrow as pa
import pytest
from astropy.table import MaskedColumn, Table
from reading import read, rows, write

from photozdb import PhotozError
from photozdb.formats import lines, locations, metadata, sources

WORDS = ["QSO", "J0001+00", "a b", "#3", 'say "x"', "a,b;c", "café", "two\nlines", "\n#x", "null", "<&>", " x ", "mag"]
VALUES = {
    pa.float64(): lambda rng: rng.choice([rng.gauss(20, 2), rng.gauss(0, 1e-30), -99.0, 1e300, float("inf")]),
    pa.int64(): lambda rng: rng.choice([rng.randrange(-5, 9), rng.randrange(2**62), 0]),
    pa.bool_(): lambda rng: rng.random() < 0.5,
    pa.string(): lambda rng: rng.choice(WORDS),
    pa.list_(pa.float64()): lambda rng: [rng.choice([rng.random(), None]) for _ in range(2)] + [0.5],
}


def saved(text, name="t.txt"):
    Path(name).write_bytes(text.encode())
    return name


def any_table(seed, kinds=tuple(VALUES), words=None):
    """Of any types, with NULLs anywhere: in whole columns, in whole rows, and sorted first."""
    rng = random.Random(seed)
    n_rows, columns = rng.choice([1, 2, 3, 8, 30, 300]), {}
    empty = set(range(rng.choice([0, 0, 1, n_rows * 3 // 4]))) | {rng.randrange(3 * n_rows)}
    for name in rng.sample(["id", "u", "g", "ra", "z_spec", "w1", "note", "A"], rng.randint(1, 6)):
        kind, share = rng.choice(kinds), rng.choice([0, 0, 0.3, 0.9, 1])
        draw = (lambda rng: rng.choice(words)) if words and kind == pa.string() else VALUES[kind]
        cells = [None if row in empty or rng.random() < share else draw(rng) for row in range(n_rows)]
        if kind == pa.string() and set(cells) <= {None, "null"}:
            cells = [cell and "QSO" for cell in cells]
        columns[name] = pa.array(cells, kind)
    return pa.table(columns)


@pytest.mark.parametrize("suffix", ["csv", "ecsv", "vot"])
def test_any_table_that_we_write_reads_back_the_same(suffix):
    for seed in range(40):
        table = any_table(seed)
        assert read(write(table, f"t.{suffix}")).to_pydict() == table.to_pydict(), seed


@pytest.mark.parametrize("form", ["basic", "commented_header", "tab", "csv", "ecsv", "ipac"])
def test_any_table_that_astropy_writes_reads_back_the_same(form):
    for seed in range(10):
        table = any_table(seed, [pa.float64(), pa.int64(), pa.string()], ["QSO", "J0001+00", "café"])
        # Where nothing is quoted, a row with no values at all cannot be told from a blank line.
        table = table.append_column("name", pa.array([f"J{row}" for row in range(len(table))]))
        masked = {
            name: MaskedColumn(column.fill_null(pa.scalar(0).cast(column.type)).to_pylist(), mask=column.is_null())
            for name, column in zip(table.column_names, table.columns, strict=True)
        }
        Table(masked).write("t.txt", format=f"ascii.{form}", overwrite=True)
        assert read("t.txt").to_pydict() == table.to_pydict(), seed


LAYOUTS = {
    "leading rows with no number": ("n,ra,u\nA,0:1:2,\nB,0:2:2,null\nC,0:3:2,19.5\n", "n ra u", 3),
    "unnamed index": (",u,g\nA,NaN,NaN\nB,19.5,19.25\n", "column_1 u g", 2),
    "a first row named as a unit is": ("n,u,g\nmag,,\nB,19.5,19.25\n", "n u g", 2),
    "a unit in a column that is empty below": ("n,u\nmag,\n,19.5\n", "n u", 2),
    "leading rows below a commented header": ("# n u g\nA nan nan\nB 19.5 19.25\n", "n u g", 2),
    "a row of NULLs among measurements": ("u,g\n19.5,19.25\n,\n20.5,20.25\n", "u g", 3),
    "a spreadsheet's empty row": ("id,g\n1,19.25\n,\n2,20.25\n", "id g", 2),
    "commented row": ("id,u\n1,19.5\n#2,20.5\n3,21.5\n", "id u", 2),
    "commented row among names": ("id,u\nA,19.5\n#B,20.5\nC,21.5\n", "id u", 2),
    "a spreadsheet's missing value first": ("u,g\n#N/A,19.5\n20.5,21.5\n", "u g", 2),
    "a quote in a comment": ('#a,"b\nid,u\n1,19.5\n2,"20.5"\n3,21.5\n', "id u", 3),
    "commas in a header over spaces": ("# zs, g, r\n1.5 19.0 18.5\n0.5 19.5 19.25\n", "zs g r", 2),
    "spaced header over tabs": ("#zs    g     r\n1.5\t\t18.5\n0.5\t19.5\t19.25\n", "zs g r", 2),
    "a title as wide as the header": ("# My bright quasars\n# u g r\n# mag mag mag\n1.5 2.5 3.5\n", "u g r", 1),
    "EAZY": ("# id f_g e_g\n# id F1 E1\n1 1.5 0.5\n", "id f_g e_g", 1),
    "SExtractor": ("#   1 NUMBER  Running number\n#   2 MAG  Vector [mag]\n1 19.5 19.25\n", "NUMBER MAG MAG_1", 1),
    "underlined": ("id  u\n--- ----\n1   19.5\n", "id u", 1),
    "two results of SkyServer": ("#Table1\nid,u\n1,19.5\n\n#Table2\nQuery\nselect 1\n" * 2, "id u", 2),
    "a delimiter after each row": ("id,u\n1,19.5,\n2,20.5,\n", "id u", 2),
    "a delimiter after the header": ("id,u,\n1,19.5\n2,20.5\n", "id u", 2),
    "words in the first row": ("# n u g r\nA lost lost lost\nB 1.5 2.5 3.5\n", "n u g r", 2),
    "a comment like SkyServer's": ("id,u\n1,19.5\n#Table2\n2,20.5\n", "id u", 2),
    "text alone": ("name,class\nA,QSO\nB,STAR\n", "name class", 2),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_header_and_every_row_are_found(layout):
    text, names, n_rows = LAYOUTS[layout]
    table = read(saved(text))
    assert (table.column_names, len(table)) == (names.split(), n_rows)


def test_a_late_line_or_value_is_read_as_an_early_one_is():
    first = "name,u,code\n" + "A,19.5,7\n" * 20_000
    assert rows(saved(first + "#B,20.5,8\n"))[-1] == ("A", 19.5, 7)
    assert rows(saved(first + "B,20.5,007\n"))[-1] == ("B", 20.5, "007")
    with pytest.raises(PhotozError, match="line 20,003 has fewer fields than the table's 3: 'B,20"):
        rows(saved(first + "# note\nB,20\n"))


def test_a_short_leading_row_is_an_error_and_not_a_title():
    assert len(rows(saved("A,,\nB,1.5,2.5\n"), names=["n", "u", "g"])) == 2
    with pytest.raises(PhotozError, match="line 1 has fewer fields"):
        rows(saved("A,\nB,1.5,2.5\n"), names=["n", "u", "g"])


def test_a_row_of_units_gives_the_columns_their_units():
    table = read(saved("id,ra,u\n,[rad],mag\n1,0.5,19.5\n"))
    assert [metadata.notes(field).get("unit") for field in table.schema] == [None, "rad", "mag"]
    assert len(table) == 1


def test_codes_and_signs_stay_text_and_padding_goes():
    assert rows(saved("code other u\n0012 1e5 19.5\n1e5 2e5 nan\n")) == [("0012", 1e5, 19.5), ("1e5", 2e5, None)]
    assert rows(saved("sign, class, u\n-, QSO, 19.5\n-, , 20.5\n")) == [("-", "QSO", 19.5), ("-", None, 20.5)]


def test_arrays_as_topcat_writes_them():
    assert rows(saved('id,mags,note\n1,"(19.5, NaN, 20)",(a)\n'))[0][1][::2] == [19.5, 20]


def test_a_cut_through_the_last_number_is_refused():
    whole = "id,u\n" + "\n".join(f"{row},19.25" for row in range(30))
    assert rows(saved(whole))[-1] == (29, 19.25)
    with pytest.raises(PhotozError, match="cut short: its last value, '1'"):
        rows(saved(whole[:-4]))


ECSV = """# %ECSV 1.0
# ---
# delimiter: ','
# datatype:
# - {name: n, datatype: int16}
# - {name: ra, datatype: float64, unit: rad}
# - {name: ok, datatype: bool}
# - {name: grid, datatype: string, subtype: 'float64[2,2]'}
n,ra,ok,grid
null,null,null,null
4,0.5,"True","[[1,2],[NaN,null]]"
"""


def test_ecsv_as_gaia_writes_it_and_a_bad_value_in_it():
    table = read(saved(ECSV.replace("NaN", "3")))
    assert table.to_pydict() == {"n": [None, 4], "ra": [None, 0.5], "ok": [None, True], "grid": [None, [1, 2, 3, None]]}
    assert metadata.notes(table.field("ra")) == {"unit": "rad"}
    with pytest.raises(PhotozError, match=r"column 'n' is declared as SMALLINT, but holds 4\.5\. Mend that value\.$"):
        read(saved(ECSV.replace("4,0.5", "4.5,0.5")))
    with pytest.raises(PhotozError, match=r"declared as DOUBLE holds .half.\. Mend that value\.$"):
        read(saved(ECSV.replace("4,0.5", "4,half")))


def test_ecsv_with_columns_for_masks():
    table = Table({"u": MaskedColumn([1.5, 2.5], mask=[True, False]), "n": ["a b", "c"]})
    table.write("t.ecsv", serialize_method="data_mask")
    assert rows("t.ecsv") == [(None, "a b"), (2.5, "c")]


def test_a_cds_table_with_its_readme_and_packed():
    Table({"u": [19.125, 20.5], "g": [18.125, 19.5]}).write("whole.txt", format="ascii.mrt")
    description, _, body = Path("whole.txt").read_text().rpartition("-\n")
    saved(description + "-\n", "ReadMe")
    Path("table.dat.gz").write_bytes(gzip.compress(body.encode()))
    assert rows("table.dat.gz") == [(19.125, 18.125), (20.5, 19.5)]
    assert rows(saved("u,g\n1.5,2.5\n", "e.dat")) == [(1.5, 2.5)]


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_packed_files_and_the_bound_on_their_size(module):
    Path("t").write_bytes(module.compress(b"u,g\n" + b"1.5,2.5\n" * 1000))
    assert len(rows("t")) == 1000
    sources.check_size(Path("t"), "upload", 9000)
    with pytest.raises(PhotozError, match="cannot read upload: unpacked, it is over the limit"):
        sources.check_size(Path("t"), "upload", 7000)


def test_limits(monkeypatch):
    start = "u,g\n1.5,2.5\n"
    assert len(rows(saved(start + "\n" * (lines.MOST_SKIPPED // 2)))) == 1
    with pytest.raises(PhotozError, match="limit of 100,000 blank lines"):
        rows(saved(start + "\n" * 2 * lines.MOST_SKIPPED))
    for above in (start, start + "1.5,2.5\n" * 30_000):
        with pytest.raises(PhotozError, match="longer than the limit of 2,000,000 characters"):
            rows(saved(above + "1.5," + "9" * 20 * lines.MOST_CHARACTERS + "\n"))
    with pytest.raises(PhotozError, match="a quote is never closed"):
        rows(saved(start + '1.5,"x\n2.5,3.5\n'))
    monkeypatch.setattr(locations, "_SMALL_BYTES", 1_000_000)
    Path("t.gz").write_bytes(gzip.compress(b"9" * 30_000_000))
    with pytest.raises(PhotozError, match="unpacks to over 100 times its size"):
        rows("t.gz")
