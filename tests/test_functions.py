"""The SQL functions, and `attach`."""

import gc
import threading
import warnings

import duckdb
import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.coordinates import SkyCoord

import photozdb
from photozdb import PhotozError, PhotozWarning

ROW = "19.62, 19.41, 19.27, 19.05, 18.98"
BANDS = "u,g,r,i,z,w1,w2"


def one(con, query):
    return con.sql(f"SELECT {query}").fetchall()[0][0]


@pytest.mark.filterwarnings("ignore::photozdb.PhotozWarning")
@pytest.mark.parametrize(
    ("u", "flag"), [("NULL", 1), ("'nan'::DOUBLE", 1), ("0", 1), ("-99", 1), ("-9999.2", 1), ("2.1", 4), ("812.5", 4)]
)
def test_sentinels_and_values_out_of_range_mean_not_observed(con, u, flag):
    found = one(con, f"photoz_full({u}, 19.41, 19.27, 19.05, 18.98)")
    assert found["z"] == one(con, "photoz(NULL, 19.41, 19.27, 19.05, 18.98)") != one(con, f"photoz({ROW})")
    assert found["flag"] == flag


def test_bands_that_were_not_passed_are_not_flagged(con):
    assert one(con, f"photoz_full({ROW}).flag") == 0
    assert one(con, f"photoz_full({ROW}, NULL, NULL).flag") == 1


@pytest.mark.filterwarnings("ignore::photozdb.PhotozWarning")
def test_a_distant_quasar_with_no_u_or_g_flux_gets_its_estimate(con):
    assert one(con, "photoz(99, 99, 21.3, 19.5, 19.4)") == pytest.approx(5.0, abs=0.3)
    assert one(con, "photoz(24.6, 25.1, 21.3, 19.5, 19.4)") == pytest.approx(5.0, abs=0.3)


def test_vega_magnitudes_are_left_out_with_one_warning_an_attach(sky):
    query = "SELECT photoz_full(u,g,r,i,z,w1 - 2.699,w2 - 3.339) AS f, photoz(u,g,r,i,z) FROM sky WHERE w1 NOTNULL"
    for _ in range(2):
        with pytest.warns(PhotozWarning, match=r"Vega.*ab\('w1'") as caught:
            rows = sky.sql(query).fetchall() + sky.sql(query).fetchall()
        assert len(caught) == 1
        photozdb.attach(sky)
    assert np.mean([full["flag"] & 8 > 0 for full, _ in rows]) > 0.98
    assert np.mean([full["z"] == optical for full, optical in rows]) > 0.98


def test_right_magnitudes_give_no_warning_and_a_redshift_as_z_gives_one(sky):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        sky.sql(f"SELECT photoz({BANDS}) FROM sky").fetchall()
    with pytest.warns(PhotozWarning, match="in most rows, z lies far outside"):
        sky.sql("SELECT photoz(u,g,r,i,z_spec) FROM sky").fetchall()


def test_the_functions_describe_one_distribution(sky):
    rows = sky.sql(
        f"""SELECT f.*, photoz_pdf({BANDS}) AS pdf,
            photoz_prob({BANDS}, z_min := f.z_lo, z_max := f.z_hi) AS central,
            photoz_prob({BANDS}, z_max := f.z_median) AS lower,
            photoz_prob({BANDS}, z_min := photoz_grid()[151]) AS distant,
            photoz_prob({BANDS}, z_min := f.z - 0.1 * (1 + f.z), z_max := f.z + 0.1 * (1 + f.z)) AS near
        FROM (SELECT *, photoz_full({BANDS}) AS f FROM sky)"""
    ).df()
    grid, pdf = np.array(one(sky, "photoz_grid()")), np.stack(rows["pdf"])
    np.testing.assert_allclose(np.trapezoid(pdf, grid), 1, atol=1e-3)
    np.testing.assert_allclose(np.trapezoid(pdf[:, 150:], grid[150:]), rows["distant"], atol=0.03)
    np.testing.assert_allclose(rows[["central", "lower"]], [[0.68, 0.5]] * len(rows), atol=1e-3)
    np.testing.assert_allclose(rows["near"], rows["odds"], atol=1e-4)
    assert 0.05 < rows["z_alt"].notna().mean() < 0.6
    assert one(sky, f"photoz_prob({ROW}, z_min := NULL)") is None
    assert one(sky, "photoz_pdf(NULL, NULL, NULL, NULL, 19)") is None


def test_draws_follow_the_distribution_and_are_fixed_by_row_and_seed(con):
    draws = np.array(one(con, f"list(photoz_draw({ROW}, seed := range) ORDER BY range) FROM range(4000)"))
    full = one(con, f"photoz_full({ROW})")
    assert [np.mean(draws < full[end]) for end in ("z_lo", "z_median", "z_hi")] == pytest.approx(
        [0.16, 0.5, 0.84], abs=0.025
    )
    assert (one(con, f"photoz_draw({ROW})"), one(con, f"photoz_draw({ROW}, seed := 7)")) == (draws[0], draws[7])


def test_ab_and_nanomaggies(con):
    assert one(con, "ab('w1', 15, ebv := 0.1)") == pytest.approx(15 + 2.699 - 0.0189)
    assert one(con, "ab('U', 20)") == pytest.approx(19.96)
    assert one(con, "ab('y', 20, ebv := 1, filters := 'ps1')") == pytest.approx(20 - 1.087)
    assert one(con, "[ab('u', -9999), ab('w1', 0), ab('u', 20, ebv := NULL), ab('u', 99, ebv := 1)]") == [None] * 3 + [
        99
    ]
    assert one(con, "nanomaggies(50, transmission := 0.5)") == pytest.approx(17.5)
    assert one(con, "[nanomaggies(0), nanomaggies(-0.3), nanomaggies(NULL), nanomaggies('nan')]") == [
        99,
        99,
        None,
        None,
    ]


def test_metrics_equal_numpy_and_count_a_null_as_a_miss(con):
    rng = np.random.default_rng(0)
    z_spec = rng.uniform(0.1, 4, 1000)
    z_phot = np.abs(z_spec + rng.normal(0, 0.4, 1000))
    z_phot[:50] = np.nan
    con.register("t", pd.DataFrame({"z_spec": [*z_spec, np.nan, -1], "z_phot": [*z_phot, 1, 1]}))
    e = (z_phot - z_spec) / (1 + z_spec)
    expected = {"n": 1000, "n_null": 50} | {f"delta_0_{n}": 100 * np.mean(np.abs(e) < n / 10) for n in (1, 2, 3)}
    expected |= {
        "mae": np.nanmean(np.abs(z_phot - z_spec)),
        "rms": np.sqrt(np.nanmean(e**2)),
        "bias": np.nanmedian(e),
        "nmad": 1.4826 * np.nanmedian(np.abs(e - np.nanmedian(e))),
        "outliers": 100 * np.mean(~(np.abs(e) <= 0.15)),
    }
    assert con.sql("FROM photoz_metrics('t', z_spec, z_phot)").df().to_dict("records") == [pytest.approx(expected)]


def test_metrics_take_expressions_and_update_fills_a_users_table(sky):
    sky.execute(f"CREATE TABLE t AS SELECT z_spec, {BANDS}, NULL::DOUBLE AS z_phot FROM sky")
    sky.execute(f"UPDATE t SET z_phot = photoz({BANDS})")
    stored = sky.sql("FROM photoz_metrics('t', z_spec, z_phot)").fetchall()
    assert sky.sql(f"FROM photoz_metrics('sky', z_spec, photoz({BANDS}))").fetchall() == [pytest.approx(stored[0])]
    assert stored[0][2] > 80


@pytest.mark.parametrize("arcsec", [2, 45.5, 3600])
def test_xmatch_equals_astropy_at_ra_0_and_the_poles(con, arcsec):
    rng, spread = np.random.default_rng(0), 30 * arcsec / 3600

    def scattered(rows):
        centres = SkyCoord([0, 0, 0, 359.9999, 120], [90, -90, 0, 89.99, -47], unit="deg")[rng.integers(5, size=rows)]
        return centres.directional_offset_by(
            rng.uniform(0, 360, rows) * units.deg, spread * rng.random(rows) * units.deg
        )

    a, b = scattered(3000), scattered(2000)
    con.register("a", pd.DataFrame({"id": range(3001), "ra": [*a.ra.deg, np.nan], "dec": [*a.dec.deg, 0]}))
    con.register("b", pd.DataFrame({"other": range(2000), "ra": b.ra.wrap_at("180d").deg, "dec": b.dec.deg}))
    found = con.sql(f"SELECT id, other, separation_arcsec FROM xmatch('a', 'b', arcsec := {arcsec})").df()
    nearest, separation, _ = a.match_to_catalog_sky(b)
    within = separation.arcsec <= arcsec
    assert 0.2 < within.mean() < 0.9
    assert list(found["id"]) == list(range(3001))
    np.testing.assert_array_equal(found["other"].fillna(-1), [*np.where(within, nearest, -1), -1])
    np.testing.assert_allclose(found["separation_arcsec"].dropna(), separation.arcsec[within], atol=1e-5)


def test_attach_writes_nothing_and_serves_read_only_databases_and_cursors(tmp_path):
    with photozdb.connect("a.duckdb") as con:
        photozdb.load(con, photozdb.simulate(500), name="t")
        photozdb.train(con, "t", "near", method="knn", use=True)
        expected = con.sql(f"SELECT photoz({BANDS}) FROM t").fetchall()
    del con
    gc.collect()
    before, answers = (tmp_path / "a.duckdb").read_bytes(), []

    def ask(con):
        answers.append(photozdb.attach(con).sql(f"SELECT photoz({BANDS}) FROM t").fetchall())

    with duckdb.connect("a.duckdb", read_only=True) as con:
        threads = [threading.Thread(target=ask, args=[con.cursor()]) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    with duckdb.connect("a.duckdb") as con:
        ask(photozdb.attach(con))
    assert answers == [expected] * 5
    assert (tmp_path / "a.duckdb").read_bytes() == before


def test_functions_outlive_the_first_connection_a_rollback_and_use(tmp_path):
    first = photozdb.connect("a.duckdb")
    photozdb.load(first, photozdb.simulate(500, seed=5), name="t")
    photozdb.train(first, "t", "near", method="knn", use=True)
    second = duckdb.connect("a.duckdb")
    second.begin()
    assert one(photozdb.attach(second), f"photoz({ROW})") > 0
    second.rollback()
    photozdb.attach(second)
    first.close()
    del first
    gc.collect()
    second.execute("ATTACH ':memory:' AS other; USE other")
    assert one(second, f"photoz_full({ROW})")["odds"] is None


def test_a_first_attach_inside_a_transaction_works_before_and_after_its_rollback():
    con = duckdb.connect()
    for _ in range(2):
        con.begin()
        assert one(photozdb.attach(con), f"photoz({ROW})") > 0
        con.rollback()
    assert one(photozdb.attach(con), f"photoz({ROW})") > 0


def test_a_transaction_that_cannot_see_the_functions_is_told_and_kept():
    con = duckdb.connect()
    con.execute("BEGIN; CREATE TABLE t AS SELECT abs(-1) AS a")
    with pytest.raises(PhotozError, match="Commit it, and try again"):
        photozdb.attach(con)
    con.commit()
    assert one(photozdb.attach(con), f"a * photoz({ROW}) FROM t") > 0


def test_each_connection_has_its_own_model_files(sky):
    photozdb.train(sky, "train", "near", method="knn")
    photozdb.models(sky, "export", "near", "near.safetensors")
    plain = duckdb.connect()
    with_file = photozdb.attach(plain.cursor(), models=["near.safetensors"])
    call = f"photoz({ROW}, model := 'near')"
    assert one(with_file, call) == one(sky, call)
    with pytest.raises(duckdb.Error, match="no model 'near'"):
        one(photozdb.attach(plain), call)


@pytest.mark.filterwarnings("ignore::photozdb.PhotozWarning")
@pytest.mark.parametrize("ends", ["", ", z_min := 0"])
def test_sentinels_in_the_place_of_wise_are_not_taken_for_a_range(con, ends):
    assert one(con, f"photoz_prob(19.6, 19.4, 19.3, 19.1, NULL, 0.0, 99.0{ends})") == pytest.approx(1, abs=1e-5)


def test_a_model_that_is_rolled_back_is_not_used(sky):
    query = "SELECT photoz(19.62, 19.41, 19.27, 19.05, 18.98)"
    before = sky.sql(query).fetchall()
    for _ in range(2):
        sky.begin()
        photozdb.train(sky, "train", "near", method="knn", use=True)
        assert sky.sql(query).fetchall() != before
        sky.rollback()
        assert sky.sql(query).fetchall() == before
