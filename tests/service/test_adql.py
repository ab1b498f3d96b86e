import json
import math

import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord

import photozdb
from photozdb.adql import advice, translate
from photozdb.errors import PhotozError

UNDEFINED = "SQRT(-1) LOG(-1) LOG10(0) ACOS(2) ASIN(-2) POWER(-1,.5) 0/0 1./0 MOD(1,0) MOD(1.5,0) COT(0) EXP(1000)"


@pytest.fixture(scope="module")
def db():
    """With two tables of positions, crowded at a pole and on both sides of RA 0."""
    with photozdb.connect(":memory:") as con:
        photozdb.load(con, photozdb.simulate(200, seed=1), name="sky")
        for seed, name in enumerate("ab"):
            rng = np.random.default_rng(seed)
            ra = np.concatenate([rng.uniform(0, 360, 150), rng.uniform(-1, 1, 150) % 360])
            dec = np.concatenate([rng.uniform(89, 90, 150), rng.uniform(-1, 1, 150)])
            con.from_arrow(pa.table({"id": np.arange(300), "ra": ra, "dec": dec})).create(name)
        yield con


def ask(db, query):
    return db.sql(translate(query)).fetchall()


def positions(db, name):
    _, ra, dec = zip(*db.sql(f"FROM {name} ORDER BY id").fetchall(), strict=True)
    return SkyCoord(list(ra), list(dec), unit="deg")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("LOG(100)", math.log(100)),
        ("LOG10(100)", 2),
        ("TRUNCATE(-1.27, 1)", -1.2),
        ("ROUND(1.27, 1)", 1.3),
        ("MOD(-7, 4)", -3),
        ("CEILING(1.2) + FLOOR(1.8)", 3),
        ("ATAN2(1, 0)", math.pi / 2),
        ("POWER(2, .5)", math.sqrt(2)),
        ("7 / 2 - -1", 4.5),
        ("8 / 4 / 2 * 3", 3),
        ("BIT_AND(104, 32 + 64) + BIT_OR(1, 3)", 99),
        *((undefined, None) for undefined in UNDEFINED.split()),
        ("(1 + 2) * 3", 9),
        ("123456789.123456789 * 123456789.123456789 * 123456789.123456789", 123456789.123456789**3),
        ("CAST('2.5' AS DOUBLE PRECISION)", 2.5),
        ("CAST('abcdef' AS VARCHAR(3))", "abc"),
        ("UPPER('it''s' || ' \\ {0} -- ')", "IT'S \\ {0} -- "),
        ("'a' || NULL", None),
        ("COALESCE(NULL, NULLIF(1, 1), 3)", 3),
        ("CASE WHEN 'ab' NOT LIKE 'a%' THEN 1 ELSE 2 END", 2),
        ("COORD2(POINT('ICRS', 10, 20))", 20),
        ("DISTANCE(10, 20, 190, -20)", 180),
        ("DISTANCE(NULL, 20, 190, -20)", None),
        ("CONTAINS(CIRCLE(0, 1, 1), CIRCLE(0, 0, 1.5))", 0),
        ("INTERSECTS(CIRCLE(0, 2, 1), CIRCLE(0, 0, 1.5))", 1),
    ],
)
def test_values(db, expression, expected):
    assert ask(db, f"SELECT {expression}") == [(pytest.approx(expected),)]


def test_a_condition_admits_no_row_where_its_function_is_undefined(db):
    ((above_one,),) = db.sql("SELECT count(*) FROM sky WHERE u_g > 1").fetchall()
    assert db.sql("SELECT min(u_g) FROM sky").fetchall()[0][0] < 0 < above_one
    for condition in ("LOG10(u_g) > 0", "SQRT(u_g) > 1", "NOT POWER(u_g, .5) <= 1"):
        assert ask(db, f"SELECT COUNT(*) FROM sky WHERE {condition}") == [(above_one,)]
    assert ask(db, "SELECT FLOOR(id / 100), COUNT(*) / 2 FROM a GROUP BY FLOOR(id / 100) ORDER BY 1")[2] == (2, 50)


def test_top_belongs_to_its_own_select(db):
    assert ask(db, "SELECT TOP 2 id FROM a ORDER BY id DESC OFFSET 1") == [(298,), (297,)]
    assert ask(db, "SELECT TOP 1 id FROM a UNION ALL SELECT TOP 2 id FROM b ORDER BY id") == [(0,), (0,), (1,)]


def test_other_dialects_keywords_are_names_and_every_column_gets_one(db):
    result = db.sql(translate('SELECT dec, 1 AS date, 2 filter, 3 AS "a""b", ABS(ra), ABS(dec), 1 + 1 FROM a -- end'))
    assert result.columns == ["dec", "date", "filter", 'a"b', "abs", "abs_2", "expr"]


@pytest.mark.parametrize(
    "condition",
    [
        "1 = CONTAINS(POINT('ICRS', a.ra, a.dec), CIRCLE('ICRS', b.ra, b.dec, 0.1))",
        "CONTAINS(POINT(a.ra, a.dec), CIRCLE(POINT(b.ra, b.dec), 0.1)) = 1",
        "1 = INTERSECTS(CIRCLE(a.ra, a.dec, 0.04), CIRCLE(b.ra, b.dec, 0.06))",
        "DISTANCE(a.ra, a.dec, b.ra, b.dec) < 0.1",
        "0.1 >= DISTANCE(POINT(a.ra, a.dec), POINT(b.ra, b.dec))",
    ],
)
def test_cross_match_agrees_with_astropy_and_does_not_try_every_pair(db, condition):
    is_near = positions(db, "a")[:, None].separation(positions(db, "b")[None]).deg < 0.1
    query = f"SELECT a.id, b.id FROM a JOIN b ON {condition} ORDER BY 1, 2"
    assert is_near.sum() > 100
    assert ask(db, query) == list(map(tuple, np.argwhere(is_near)))
    plan = db.sql(f"EXPLAIN (FORMAT json) {translate(query)}").fetchall()[0][1]
    assert "IE_JOIN" in plan or "MERGE_JOIN" in plan


@pytest.mark.parametrize(
    "condition",
    [
        "0 = CONTAINS(POINT(ra, dec), CIRCLE(0, 0, 0.5))",
        "NOT 1 = CONTAINS(POINT(ra, dec), CIRCLE(0, 0, 0.5))",
        "DISTANCE(ra, dec, 0, 0) > 0.5",
        "0.5 < DISTANCE(ra, dec, 0, 0)",
    ],
)
def test_outside_a_cone(db, condition):
    outside = positions(db, "a").separation(SkyCoord(0, 0, unit="deg")).deg > 0.5
    assert ask(db, f"SELECT COUNT(*) FROM a WHERE {condition}") == [(outside.sum(),)]


@pytest.mark.parametrize(
    ("adql", "sql"),
    [
        ("photoz(u, g, r, i, z, w1, w2)", "photoz(u, g, r, i, z, w1, w2)"),
        ("PHOTOZ('sdss-wise-quasars@1', u, g, r, i, z)", "photoz(u, g, r, i, z, model := 'sdss-wise-quasars')"),
        ("photoz(sky)", "photoz(sky)"),
        ("photoz(':galaxy', sky)", "photoz(sky, kind := 'galaxy')"),
        ("photoz_p_star('sdss-sky:QSO', sky)", "photoz_full(sky, model := 'sdss-sky', kind := 'quasar').p_star"),
        ("photoz_prob(3, NULL, sky)", "photoz_prob(sky, z_min := 3)"),
        ("photoz_prob(':quasar', NULL, 1, u, g, r, i, z)", "photoz_prob(u, g, r, i, z, z_max := 1, kind := 'quasar')"),
        ("photoz_draw(7, sky)", "photoz_draw(sky, seed := 7)"),
        ("photoz_full(u, g, r, i, z)", "photoz_full(u, g, r, i, z)"),
        ("photoz_hi(u, g, r, i, z)", "photoz_full(u, g, r, i, z).z_hi"),
        ("photoz_flag(u, g, r, i, z, w1, w2)", "photoz_full(u, g, r, i, z, w1, w2).flag"),
        ("photoz_prob(1, 2.5, u, g, r, i, z)", "photoz_prob(u, g, r, i, z, z_min := 1, z_max := 2.5)"),
        ("photoz_draw(7, u, g, r, i, z)", "photoz_draw(u, g, r, i, z, seed := 7)"),
        ("photoz_pdf(u, g, r, i, z)", "photoz_pdf(u, g, r, i, z)"),
        ("photoz_grid('sdss-wise-quasars:quasar')", "photoz_grid(model := 'sdss-wise-quasars')"),
        ("ab('g', raw_g, raw_ebv, 'ps1')", "ab('g', raw_g, ebv := raw_ebv, filters := 'ps1')"),
        ("nanomaggies(r, raw_ebv)", "nanomaggies(r, transmission := raw_ebv)"),
        ("nanomaggies(r, 1, MOD(id, 2))", "nanomaggies(r, ivar := id % 2)"),
    ],
)
@pytest.mark.filterwarnings("ignore::photozdb.PhotozWarning")
def test_positional_forms(db, adql, sql):
    assert ask(db, f"SELECT {adql} FROM sky") == db.sql(f"SELECT {sql} FROM sky").fetchall()


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("", "empty"),
        ("DROP TABLE a", "only SELECT"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("WITH t AS (SELECT 1) DELETE FROM a", "syntax"),
        ("SELECT ra,\nFROM WHERE", "line 2"),
        ("SELECT 'a", "not closed"),
        ("SELECT [1]", "syntax"),
        ("SELECT '\x00'", "control character"),
        ("SELECT repeat('x', 9)", "no function 'repeat'"),
        ("SELECT ra.abs() FROM a", "does not have"),
        ("SELECT * FROM read_csv('a.csv')", "no table function"),
        ("SELECT SIN(1, 2)", "takes 1"),
        ("SELECT COALESCE(*) FROM a", "cannot take"),
        ("SELECT CAST(1 AS BLOB)", "no such type"),
        ("SELECT photoz(u, g, r, i, z, model := 'a') FROM sky", "by position"),
        ("SELECT photoz(u, g, r, i, z, 'a') FROM sky", "in that order"),
        ("SELECT photoz_prob(s, 3, 4) FROM sky AS s", r"photoz_prob\(z_min, z_max, s\).*line 1, column 8"),
        ("SELECT photoz_prob(3, s) FROM sky AS s", "z_min, z_max"),
        ("SELECT photoz(photoz_full(s)) FROM sky AS s", "table's alias"),
        ("SELECT photoz(':agn', s) FROM sky AS s", "no kind 'agn'"),
        ("SELECT photoz_prb(1, 2, s) FROM sky AS s", "Did you mean photoz_prob"),
        ("SELECT flag & 3 FROM a", "BIT_AND"),
        ("SELECT POINT('GALACTIC', 1, 2)", "not converted"),
        ("SELECT CONTAINS(CIRCLE(1, 2, 3), POINT(1, 2))", "write it as"),
        ("SELECT DISTANCE(1, 2)", "two POINTs"),
        ("SELECT " + "(" * 17 + "1" + ")" * 17, "16 deep"),
        ("SELECT 1 WHERE " + "- " * 3000 + "1 = 1", "too deeply"),
        ("SELECT 1" + " + 1" * 300, "chains more"),
        ("SELECT 1 FROM a" + " JOIN a" * 11, "10 joins"),
    ],
    ids=lambda text: text[:40],
)
def test_refusals(query, cause):
    with pytest.raises(PhotozError, match=cause):
        translate(query)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("no model 'a--b'. Choose one of: x, or y.", "no model 'a--b'. Choose one of: x, or y."),
        ("it is faint. Check it, or run: photozdb train x.", "it is faint. Check it."),
        ("it is raw. Use photozdb load, or correct it with ab().", "it is raw. Correct it with ab()."),
        ("two fit. Use model := 'name'.", "two fit. A model's name goes first, as in photoz('name', s)."),
    ],
)
def test_advice_that_adql_cannot_follow_is_replaced(message, expected):
    assert advice.reworded(message) == expected


def test_a_forgotten_range_is_an_error_and_not_a_probability(db):
    with pytest.raises(PhotozError, match="r in the place of u"):
        photozdb.sql(db, "SELECT photoz_prob(u, g, r, i, z, w1, w2) FROM sky", adql=True)


def test_sql_command(cli):
    printed = cli("sql", "--adql", "SELECT TOP 1 LOG(EXP(2)) AS two", "--format", "json").stdout
    assert json.loads(printed) == [{"two": 2}]
    assert "only SELECT" in cli.fails("sql", "--adql", "CREATE TABLE t (a INT)")
