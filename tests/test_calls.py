"""What a SQL call's arguments mean, and which model answers it."""

import warnings

import duckdb
import numpy as np
import pytest

import photozdb
from photozdb import PhotozError, PhotozWarning
from photozdb.database import arguments, udfs

pytestmark = pytest.mark.filterwarnings("ignore:.*most rows:photozdb.PhotozWarning")
PS1 = "u AS ps1_g, g AS ps1_r, r AS ps1_i, i AS ps1_z, z AS ps1_y"


@pytest.fixture(scope="module")
def db():
    """Quasars as `sky` and, under Pan-STARRS's names, as `pan`; a mixed catalog; and a small model of `pan`."""
    with photozdb.connect(":memory:") as con:
        photozdb.load(con, photozdb.simulate(3000, seed=2), name="sky")
        photozdb.load(con, photozdb.simulate(600, seed=3, kinds=["star", "galaxy", "quasar"]), name="mixed")
        photozdb.load(con, query=f"SELECT id, z_spec, {PS1} FROM sky", name="pan")
        photozdb.train(con, "pan", "near", method="knn")
        yield con


def values(con, call, source="sky"):
    return [value for (value,) in con.sql(f"SELECT {call} FROM {source} ORDER BY id LIMIT 300").fetchall()]


@pytest.mark.parametrize(
    ("call", "same"),
    [
        ("photoz(z,i,r,g,u)", "photoz(u,g,r,i,z)"),
        ("photoz(u,g,r,i,z,w1)", "photoz(u,g,r,i,z,w1,NULL)"),
        ("photoz(w2,u,g,r,i,z)", "photoz(u,g,r,i,z,NULL,w2)"),
        ("photoz(coalesce(g, 99),sky.u,r,i,z)", "photoz(u,g,r,i,z)"),
        ("photoz(u_g + g,g,r,i,z)", "photoz(u_g + g + 0 * r,g,r,i,z)"),
        ("photoz(ab('g', raw_g, ebv := raw_ebv),u,r,i,z)", "photoz(u,g,r,i,z)"),
        ("photoz(CASE WHEN raw_ebv < 9 THEN g END,u,r,i,z)", "photoz(u,g,r,i,z)"),
        ("photoz(sky)", "photoz(u,g,r,i,z,w1,w2)"),
        ("photoz_full(sky)", "photoz_full(u,g,r,i,z,w1,w2)"),
        ("photoz_pdf(sky)", "photoz_pdf(u,g,r,i,z,w1,w2)"),
        ("photoz_prob(sky, z_min := 2)", "photoz_prob(u,g,r,i,z,w1,w2, z_min := 2)"),
        ("photoz_draw(sky, seed := 4)", "photoz_draw(u,g,r,i,z,w1,w2, seed := 4)"),
        ("photoz({Z: z, i: i, r: r, g: g, u: u, 'a, (b': {y: 1}})", "photoz(u,g,r,i,z)"),
        ("photoz({g: g, r: r, i: i, z: z})", "photoz(NULL,g,r,i,z)"),
    ],
)
def test_an_argument_is_the_band_that_it_names(db, call, same):
    assert values(db, call) == values(db, same) != values(db, "photoz(u + 1,g,r,i,z)")


def test_arguments_that_name_no_band_are_sdss_in_order(db):
    renamed = "(SELECT id, u AS a, g AS b, r AS c, i AS d, z AS e FROM sky)"
    assert values(db, "photoz(a,b,c,d,e)", renamed) == values(db, "photoz(u,g,r,i,z, model := 'sdss-sky')")
    assert values(db, "photoz(b,a,c,d,e)", renamed) != values(db, "photoz(u,g,r,i,z)")


@pytest.mark.parametrize(
    "call",
    ["photoz(pan)", "photoz(ps1_g,ps1_r,ps1_i,ps1_z,ps1_y)", "photoz(ps1_g + 0 * ps1_r,ps1_r,ps1_i,ps1_z,ps1_y)"],
)
def test_the_bands_choose_the_built_in_model(db, call):
    assert values(db, call, "pan") == values(db, "photoz(pan, model := 'ps1-sky')", "pan")


def test_a_default_answers_until_it_is_unset(db):
    built_in = values(db, "photoz(pan)", "pan")
    photozdb.models(db, "use", "near")
    try:
        assert values(db, "photoz(pan)", "pan") == values(db, "photoz(pan, model := 'near')", "pan") != built_in
        with pytest.raises(duckdb.Error, match=r"takes ps1_g, .* but got u in the place of ps1_g"):
            values(db, "photoz(u,g,r,i,z)")
    finally:
        photozdb.models(db, "use", "built-in")
    assert values(db, "photoz(pan)", "pan") == built_in


def test_a_published_column_counts_as_its_band_with_one_warning(db):
    names = [f"{band}PSFMag" for band in "grizy"]
    source = f"(SELECT id, {', '.join(f'ps1_{name[0]} AS {name}' for name in names)} FROM pan)"
    expected = values(db, "photoz(pan)", "pan")
    photozdb.attach(db)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*published")
        corrected = ", ".join(f"ab('{name[0]}', {name}, filters := 'ps1')" for name in names)
        assert values(db, f"photoz({corrected})", source) == expected
    with pytest.warns(PhotozWarning) as caught:
        assert values(db, f"photoz({', '.join(names)})", source) == expected
    assert sum("gPSFMag is a magnitude as its survey published it" in str(each.message) for each in caught) == 1


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("photoz(u,g,r,i) FROM sky", "takes u, g, r, i, z and optionally w1, w2, but got 4 magnitudes"),
        ("photoz(19,19,19,19,19,19)", "but got 6 magnitudes"),
        ("photoz(g,r,i,z,w1) FROM sky", "got g in the place of u"),
        ("photoz(u,g,i,r,19) FROM sky", "got i in the place of r"),
        ("photoz(u,g,r,i,z,j,k) FROM (SELECT *, w1 AS j, w2 AS k FROM sky)", "j in the place of w1"),
        ("photoz(raw_g,raw_u,raw_r,raw_i,raw_z) FROM sky", "raw_g is a magnitude as it was published"),
        ("photoz(u,g,r,i,z, model := 'near') FROM sky", "takes ps1_g, ps1_r"),
        ("photoz(sky, model := 'near') FROM sky", "this row lacks ps1_g.*load"),
        ("photoz(lsst_g,lsst_r,lsst_i) FROM (SELECT 19 lsst_g, 19 lsst_r, 19 lsst_i)", "train .*--templates"),
        ("photoz(mag_u,g,r,i,z) FROM (SELECT *, u AS mag_u FROM sky)", "mag_u in the place of u"),
        ("photoz(ab('g', gPSFMag),19,19,19,19) FROM (SELECT 19 AS gPSFMag)", "filters := 'ps1'"),
        (
            "photoz(t) FROM (FROM sky POSITIONAL JOIN (SELECT * EXCLUDE id FROM pan)) t",
            "sdss-sky and ps1-sky.*model :=",
        ),
        ("photoz(t) FROM (SELECT u,g,r,i,z, 0.1 AS ebv FROM sky) t", "has ebv.*photozdb load"),
        ("photoz(t) FROM (SELECT g,r,i,z, z AS y FROM sky) t", "plain y.*photozdb load"),
        ("photoz(t) FROM (SELECT g, r FROM sky) t", "load"),
        ("photoz(sky_raw) FROM sky_raw", "load"),
        ("photoz(r) FROM sky r", "a column has the same name"),
        ("photoz(kind_spec) FROM mixed kind_spec", "alias is a column's name too"),
        ("photoz(sky, model := id::VARCHAR) FROM sky", "model must be a constant"),
        ("photoz(sky, kind := 'agn') FROM sky", "no kind 'agn'"),
        ("photoz(u,g,r,i,z, model := 'nope') FROM sky", "no model 'nope'. Choose one of: .*sdss-sky"),
        ("photoz(u,g,r,i,z, model := 'sdss-sky@9') FROM sky", "Choose one of: sdss-sky@1"),
        ("photoz(u,g,r,i,zz) FROM sky", "zz"),
        ("photoz() FROM sky", "Give a table's alias or magnitudes"),
        ("photoz_prob(pan, model := 'near', z_min := 1) FROM pan", "gives no p.z.. Train one with --method mdn"),
        ("photoz_grid(model := 'near')", "gives no p.z."),
        ("photoz_prob(u,g,r,i,zz, z_min := 3) FROM sky", "zz"),
        ("photoz_prob(u,g,r,i,z, 2.2, 10) FROM sky", "z_min := 3"),
        ("photoz_prob(sky, 3, 4) FROM sky", "z_min := 3"),
        ("photoz_prob(sky, zmin := 3) FROM sky", "z_min and z_max"),
        ("photoz_prob(sky, z_min := 4, z_max := 3) FROM sky", "Swap its ends"),
    ],
)
def test_a_mistaken_call_is_one_line_that_names_its_mistake(db, query, message):
    with pytest.raises(PhotozError, match=message) as caught:
        photozdb.sql(db, f"SELECT {query}")
    assert "\n" not in str(caught.value)


def test_the_row_passes_errors_and_magnitudes_do_not(db):
    bands = "u,g,r,i,z,w1,w2"
    assert values(db, "photoz(t)", f"(SELECT id, {bands} FROM mixed) t") == values(db, f"photoz({bands})", "mixed")
    assert values(db, "photoz(mixed)", "mixed") != values(db, f"photoz({bands})", "mixed")


def test_the_kind_may_be_a_constant_or_a_column_in_any_spelling(db):
    unknown, galaxy, quasar, star = (
        values(db, f"photoz(mixed, kind := {kind})", "mixed") for kind in ("NULL", "'Galaxy'", "'QSO'", "'star'")
    )
    assert unknown == values(db, "photoz(mixed)", "mixed") != galaxy != quasar
    assert star == [None] * 300
    choices = [unknown, galaxy, quasar, star, unknown]
    column = "[NULL, 'GALAXY', 'qso ', 'STAR', 'blazar'][id % 5 + 1]"
    expected = [choices[key % 5][row] for row, key in enumerate(values(db, "id", "mixed"))]
    assert values(db, f"photoz(mixed, kind := {column})", "mixed") == expected


def test_the_kinds_add_up_and_are_null_for_a_model_without_them(db):
    total = "f.p_star + f.p_galaxy + f.p_quasar"
    assert values(db, total, "(SELECT id, photoz_full(mixed) AS f FROM mixed)") == pytest.approx([1] * 300, abs=1e-5)
    old = "photoz_full(mixed, model := 'sdss-wise-quasars'{})"
    assert values(db, old.format(", kind := 'galaxy'"), "mixed") == values(db, old.format(""), "mixed")
    assert values(db, old.format("") + ".p_star", "mixed") == [None] * 300


def test_the_model_may_differ_from_row_to_row(db):
    call = "photoz(u,g,r,i,z, model := {})".format
    apart = f"""CASE WHEN id % 3 = 0 THEN {call("'sdss-wise-quasars'")} ELSE {call("NULL")} END"""
    assert values(db, call("CASE WHEN id % 3 = 0 THEN 'sdss-wise-quasars' END")) == values(db, apart)


@pytest.mark.parametrize(
    "call",
    ["photoz(sky)", "photoz_prob(sky, z_max := z_spec)", "photoz_full(sky, kind := ['qso', 'galaxy'][id % 2 + 1]).z"],
)
def test_a_filter_on_an_estimate_gives_the_same_rows_and_estimates_each_once(db, call, monkeypatch):
    everything = np.array(db.sql(f"SELECT {call} AS x FROM sky").fetchall())
    counted, estimates = [], udfs.Estimates
    monkeypatch.setattr(
        udfs, "Estimates", lambda *given, **named: counted.append(len(given[1])) or estimates(*given, **named)
    )
    photozdb.attach(db)
    passed = db.sql(f"SELECT {call} AS x FROM sky WHERE x > 0.55").fetchall()
    assert [x for (x,) in passed] == everything[everything > 0.55].tolist()
    assert 0 < len(passed) < sum(counted) == 3000


def test_equal_magnitudes_with_another_kind_or_range_get_their_own_answer(db):
    for call in ("photoz(19,19,19,19,19, kind := {})", "photoz_prob(19,19,19,19,19, z_max := len({}) / 3)"):
        first, second = (db.sql(f"SELECT {call.format(kind)}").fetchall() for kind in ("'qso'", "'galaxy'"))
        assert first != second


def test_field_names_are_read_from_any_type(db):
    names = ["a b", 'q"(,', "plain", "é"]
    db.execute(
        """CREATE TABLE odd ("a b" ENUM('x), y', 'z'), "q""(," DECIMAL(4, 1)[], plain STRUCT(u INT, g INT), é INT)"""
    )
    db.execute("INSERT INTO odd (é) VALUES (1)")
    assert arguments.fields(db.sql("SELECT typeof(odd) FROM odd").fetchall()[0][0]) == names


def test_bands_that_only_a_stored_model_takes_get_its_name(con):
    photozdb.load(con, photozdb.simulate(200, filters="hsc", kinds="galaxy", wise=0), name="deep")
    photozdb.train(con, "deep", "near", method="knn")
    with pytest.raises(PhotozError, match="Name near with model :="):
        photozdb.sql(con, "SELECT photoz(deep) FROM deep")
    assert photozdb.sql(con, "SELECT photoz(deep, model := 'near') AS z FROM deep")["z"].median() > 0


def test_a_call_is_planned_before_its_rows_are_read(db):
    plan = db.sql("EXPLAIN SELECT photoz_prob(u,g,r,i,z, kind := kind_spec, z_min := z_spec) FROM mixed").fetchall()[0][
        1
    ]
    assert "_photoz_prob" in plan and "_photoz_call" not in plan and "_photoz_arguments" not in plan
