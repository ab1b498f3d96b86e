"""The same objects in every layout give the same corrected magnitudes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import photozdb
from photozdb import PhotozError

SDSS, BANDS = list("ugriz"), [*"ugriz", "w1", "w2"]
NEW, OLD = np.array([4.239, 3.303, 2.285, 1.698, 1.263]), np.array([5.155, 3.793, 2.751, 2.086, 1.479])
P = photozdb.simulate(60, seed=3, wise=1).to_pandas()
MAGS, EBV = P[SDSS].to_numpy(), P["ebv"].to_numpy()[:, None]
AB = np.column_stack([MAGS + np.array([-0.04, 0, 0, 0, 0.02]), P["w1"] + 2.699, P["w2"] + 3.339])
CORRECTED = AB - EBV * [*NEW, 0.189, 0.146]


@pytest.fixture
def con(bare):
    return bare


def named(pattern, values, bands=SDSS):
    return {pattern.format(band): values[:, place] for place, band in enumerate(bands)}


def wise(pattern):
    return named(pattern, P[["w1", "w2"]].to_numpy(), ["w1", "w2"])


LAYOUTS = {
    "DR7Q": {"Z": P.z_spec, **named("{}MAG", MAGS, list("UGRIZ")), "AU": EBV[:, 0] * OLD[0]},
    "DR12Q": {"Z_VI": P.z_spec, "PSFMAG": MAGS, "ERR_PSFMAG": MAGS / 99, "EXTINCTION": EBV * OLD, **wise("{}MAG")},
    "DR12Q, recalibrated": {"Z_VI": P.z_spec, "PSFMAG": MAGS, "EXTINCTION_RECAL": EBV * NEW},
    "DR14Q": {"Z": P.z_spec, "Z_VI": P.z_spec + 1, "PSFMAG": MAGS, "GAL_EXT": EBV * NEW, **wise("{}MAG")},
    "DR16Q": {"Z": P.z_spec, "PSFMAG": MAGS, "EXTINCTION": EBV * NEW, **wise("{}_MAG")},
    "spAll": {"Z": P.z_spec, "U": MAGS - 20, "PSFMAG": MAGS, "EXTINCTION": EBV * NEW},
    "SkyServer": {"z": P.z_spec, **named("psfMag_{}", MAGS), **named("extinction_{}", EBV * OLD), **wise("{}mpro")},
    "SkyServer, with model magnitudes as u g r i z": {
        "redshift": P.z_spec,
        **named("{}", MAGS + 1),
        **named("modelMag_{}", MAGS),
        **named("extinction_{}", EBV * NEW),
    },
    "SkyServer, dered": {"z": P.z_spec, **named("dered_{}", MAGS - EBV * NEW), **named("extinction_{}", EBV * NEW)},
    "SkyServer, modelMag and dered": {
        "z": P.z_spec,
        **named("modelMag_{}", MAGS),
        **named("dered_{}", MAGS - EBV * NEW),
    },
    "DR14Q, exploded": {"Z": P.z_spec, **named("PSFMAG_{}", MAGS, "12345"), **named("GAL_EXT_{}", EBV * NEW, "12345")},
    "DR14Q, as TOPCAT's text": {
        "Z": P.z_spec,
        "PSFMAG": [str(tuple(row)) for row in MAGS.tolist()],
        "GAL_EXT": [str(tuple(row)) for row in (EBV * NEW).tolist()],
    },
    "plain, Z beside z": {"Z": P.z_spec, **named("{}", MAGS), "ebv": P.ebv, **wise("{}")},
    "plain, z beside Z": {**named("{}", MAGS), "Z": P.z_spec, "Au": EBV[:, 0] * OLD[0]},
    "plain, z as the redshift": {"z": P.z_spec, **named("mag_{}", MAGS), "EBV": P.ebv, **wise("{}mag")},
    "plain, corrected": {"zs": P.z_spec, **named("{}_mag", CORRECTED, BANDS), "y": P.ra * 10},
    "plain, WISE in AB": {"Z Spec": P.z_spec, **named("{} (mag)", MAGS), "ebv": P.ebv, "w1": AB[:, 5], "w2": AB[:, 6]},
}


@pytest.mark.parametrize("suffix", ["fits", "parquet"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_alike_and_a_saved_view_is_not_corrected_twice(con, view, layout, suffix):
    Table({name: np.asarray(values) for name, values in LAYOUTS[layout].items()}).write(f"in.{suffix}")
    bands = BANDS if any(name.lower().startswith("w1") for name in LAYOUTS[layout]) else SDSS
    for source in (f"in.{suffix}", "saved.csv"):
        found = view(source)
        np.testing.assert_allclose(found[bands], CORRECTED[:, : len(bands)], atol=1e-9)
        np.testing.assert_allclose(found["z_spec"], P["z_spec"])
        np.testing.assert_allclose(found["u_g"], found["u"] - found["g"])
        assert photozdb.catalogs(con).loc[0, ["filters", "bands"]].tolist() == ["sdss", ",".join(bands)]
        assert not {name.lower() for name in con.sql("FROM t_raw").columns} & set(BANDS)
        photozdb.sql(con, "FROM t", output="saved.csv", overwrite=True)


def test_array_columns_survive_a_round_trip_through_csv(con, view):
    photozdb.annotate(con, Table({k: np.asarray(v) for k, v in LAYOUTS["DR14Q"].items()}), output="out.csv")
    np.testing.assert_allclose(view("out.csv")[BANDS], CORRECTED)


def test_dered_columns_that_are_named_by_hand_are_not_corrected_again(view):
    frame = pd.DataFrame(LAYOUTS["SkyServer"] | named("dered_{}", MAGS - EBV * NEW))
    np.testing.assert_allclose(view(frame, columns={band: f"dered_{band}" for band in SDSS})[BANDS], CORRECTED)


def test_skyservers_two_z_columns_and_its_closing_query(view):
    rows = pd.concat([P[[*SDSS, "ebv"]], P.z_spec.rename("z")], axis=1).to_csv(index=False)
    Path("a.csv").write_text(f'#Table1\n{rows}\n#Table2\nQuery\n"SELECT p.z,\n s.z"\n')
    for options in ({}, {"columns": {"z_spec": "z_2"}}):
        found = view("a.csv", **options)
        np.testing.assert_allclose(found[[*SDSS, "z_spec"]], np.column_stack([CORRECTED[:, :5], P.z_spec]))


def test_positions_in_other_units_become_degrees(view):
    table = Table({"ra": P.ra.to_numpy() / 15, "dec": np.radians(P.dec.to_numpy())}, units=["hourangle", "rad"])
    np.testing.assert_allclose(view(table)[["ra", "dec"]], P[["ra", "dec"]])


def test_johnson_bands_are_not_sdss_and_dr7s_stars_have_no_label(view):
    found = view(pd.DataFrame(named("{}mag", MAGS[:3], "UBVRI") | {"z": 1.5, "specClass": [1, 3, 6]}))
    assert "u" not in found and found["z_spec"].notna().tolist() == [False, True, False]


def test_a_misspelt_filter_set_does_not_hide_the_extinction(view):
    with pytest.raises(PhotozError, match="no extinction coefficients for the filters 'sdds'"):
        view(pd.DataFrame(LAYOUTS["SkyServer"]), filters="sdds")


def test_a_description_marks_a_band_as_corrected_where_the_metadata_is_lost(con, view):
    view(P)
    photozdb.sql(con, f"SELECT {', '.join(BANDS)}, ebv FROM t", output="saved.vot")
    np.testing.assert_allclose(view(Table.read("saved.vot"))[BANDS], CORRECTED)


def test_a_saved_view_that_pandas_has_read_is_not_corrected_again(con, view):
    view(P)
    photozdb.sql(con, f"SELECT {', '.join(BANDS)}, ebv FROM t", output="saved.parquet")
    np.testing.assert_allclose(view(pd.read_parquet("saved.parquet"))[BANDS], CORRECTED)


def test_a_trimmed_catalog_gets_the_offsets_alone_and_says_so(view, capsys):
    found = view(Table({"Z": P.z_spec.to_numpy(), "PSFMAG": MAGS}))
    np.testing.assert_allclose(found[SDSS], AB[:, :5])
    assert found["ebv_applied"].isna().all()
    assert "not removed, since the file gives none. Name it with --ebv" in capsys.readouterr().err


def test_sentinels_are_tested_before_any_correction(view):
    rows = P[:7].assign(u=[0, -9999.2, np.nan, 99, 20, 20, 20], ebv=[0.1, 0.1, 0.1, 0.1, None, -9999, 0])
    found = view(rows.assign(w1=[0, *P.w1[1:7]], z_spec=[0, -1, np.nan, 99, 1, 1, 1]))
    np.testing.assert_array_equal(found["u"], [np.nan, np.nan, np.nan, 99, np.nan, np.nan, 19.96])
    assert found["u_g"].notna().tolist() == [False] * 6 + [True]
    assert found["w1"].isna().tolist() == [True, False, False, False, True, True, False]
    assert found["z_spec"].notna().tolist() == [False] * 4 + [True] * 3


def test_a_wise_upper_limit_is_not_a_detection(view):
    found = view(pd.DataFrame({"w1mpro": [15, 15], "w2mpro": [14, 16], "w2sigmpro": [0.1, None]}))
    np.testing.assert_allclose(found["w2"], [17.339, 99])


def test_pipeline_warnings_and_stars_are_no_labels_outside_the_vetted_catalogs(view, capsys):
    rows = P[:3].assign(ZWARNING=[0, 4, 0], CLASS=["QSO", "QSO", "STAR  "])
    assert view(rows)["z_spec"].notna().tolist() == [True, False, False]
    assert "QSO 2" in capsys.readouterr().err
    assert view(rows.assign(SDSS_NAME="J1"))["z_spec"].notna().all()


def test_other_surveys_have_their_own_filters_and_coefficients(con, view):
    found = view(pd.DataFrame(named("{}PSFMag", MAGS, list("grizy")) | {"ebv": P.ebv}))
    np.testing.assert_allclose(found["y"], MAGS[:, 4] - 1.087 * P.ebv)
    with pytest.raises(PhotozError, match="trained on sdss filters, and catalog 't' has ps1"):
        photozdb.annotate(con, "t", model="sdss-wise-quasars")
    found = view(pd.DataFrame(named("mag_{}_lsst", MAGS) | {"ebv": P.ebv, "redshift": P.z_spec}))
    np.testing.assert_array_equal(found[SDSS], MAGS)
    with pytest.raises(PhotozError, match="has lsst"):
        photozdb.evaluate(con, "t")


def test_what_is_ambiguous_names_the_option_that_settles_it(view):
    between = P.assign(w1=P.z - 2.1, w2=P.z - 3)
    with pytest.raises(PhotozError, match=r"median of z − w1 is 2.10. Say which with --wise"):
        view(between)
    np.testing.assert_allclose(view(between, wise="ab")["w1"], P.z - 2.1 - 0.189 * P.ebv)
    with pytest.raises(PhotozError, match="--filters"):
        view(P.assign(y=P.z))
    np.testing.assert_allclose(view(P.assign(y=P.z), filters="LSST")["y"], P.z - 1.088 * P.ebv)


def test_options_name_odd_columns(view):
    odd = P.rename(columns={"u": "u'-mag", "z_spec": "z.best", "ebv": "{dust}", "id": "name"})
    odd["flux"] = 10 ** ((22.5 - odd.pop("g")) / 2.5)
    columns = {
        "u": "u'-mag",
        "g": "nanomaggies(flux)",
        "z_spec": '"z.best" * 1',
        "id": "name",
        "r": "ab('r', r, ebv := \"{dust}\")",
    }
    found = view(odd, columns=columns, ebv="{dust}")
    np.testing.assert_allclose(found[BANDS], CORRECTED)
    np.testing.assert_array_equal(found[["id", "z_spec"]], P[["id", "z_spec"]])
    np.testing.assert_allclose(view(P, dereddened=True)[BANDS], AB)


def test_sexagesimal_positions(view):
    found = view(pd.DataFrame({"RAJ2000": ["12 30 00.0", "00:00:06", ""], "DEJ2000": ["-00 30 36", "+10:15:00", ""]}))
    np.testing.assert_allclose(found[["ra", "dec"]], [[187.5, -0.51], [0.025, 10.25], [np.nan, np.nan]])


def test_bands_of_ones_own_survive_a_query_and_a_saved_view(con, view):
    fluxes = pd.DataFrame(named("flux_{}", 0.9 * 10 ** ((22.5 - MAGS[:, 1:4]) / 2.5), list("grz")) | {"t": 0.9})
    fluxes.loc[0, "flux_g"] = -0.2
    expected = MAGS[:, 1:4].copy()
    expected[0, 0] = 99
    bands = [
        f"{name}=nanomaggies(flux_{band}, transmission := t)"
        for name, band in zip(["G1", "r", "far_z"], "grz", strict=True)
    ]
    view(fluxes, bands=bands, filters="DECam")
    photozdb.sql(con, "FROM t", output="saved.fits")
    photozdb.sql(con, "FROM t", output="saved.csv")
    for name, source in {"a": {"query": "FROM t"}, "b": {"source": "saved.fits"}, "c": {"source": "saved.csv"}}.items():
        photozdb.load(con, name=name, **source)
        np.testing.assert_allclose(con.sql(f"SELECT G1, r, far_z FROM {name}").df(), expected)
    listed = photozdb.catalogs(con)
    assert listed["filters"].fillna("?").tolist() == ["decam", "decam", "?", "decam"]
    assert set(listed["bands"]) == {"G1,r,far_z"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bands": ["k=u", "K=g", "j=r"]}, "'K' is used twice"),
        ({"bands": ["a b=u", "b=g", "c=r"]}, "cannot name a band"),
        ({"bands": ["fuv=u"]}, "all of a catalog's bands"),
        ({"columns": ["redshift=z"]}, "no role 'redshift'"),
        ({"columns": ["u=nope + 1"]}, "no column 'nope'"),
        ({"columns": ["u=1; DROP TABLE x"]}, "neither a column nor an SQL expression"),
        ({"columns": ["u=photoz(u,g,r,i,z)"]}, "load --query"),
        ({"columns": ["u=nope(u)"]}, "cannot use 'nope"),
        ({"ebv": "ebv", "dereddened": True}, "remove it again"),
        ({"filters": "decam"}, "no extinction coefficients for the filters 'decam'"),
    ],
)
def test_a_wrong_option_is_named_and_leaves_nothing(con, options, message):
    with pytest.raises(PhotozError, match=message):
        photozdb.load(con, P, name="t", **options)
    assert con.sql("SHOW ALL TABLES").fetchall() == []


@pytest.mark.parametrize(
    "query",
    [
        "FROM a WHERE true",
        "SELECT u, g, r, i, z, w1, w2, ebv FROM a;",
        "FROM a_raw",
        "SELECT raw_u AS u, raw_g AS g, raw_r AS r, raw_i AS i, raw_z AS z, raw_w1 AS w1, raw_w2 AS w2, ebv FROM a",
        "SELECT a.* EXCLUDE (w1, w2, z_w1, w1_w2), w.w1mpro, w.w2mpro FROM a JOIN w_raw w USING (ra) ORDER BY id",
        "FROM 'p.parquet' WHERE id IN (SELECT id FROM a)",
        "SELECT p.* FROM a JOIN read_parquet('p.parquet') p USING (id) ORDER BY id",
        "SELECT a.u, a.g, a.r, a.i, a.z, p.w1, p.w2, ebv_applied FROM 'p.parquet' p POSITIONAL JOIN main.a",
        "FROM xmatch('p.parquet', 'spec')",
        "FROM xmatch('a_raw', 'spec')",
        "FROM xmatch('spec', 'a')",
        "FROM my_view",
        "FROM my_copy",
        "FROM 'saved.parquet'",
        "WITH c AS (FROM a) SELECT u AS umag, g AS gmag, round(r, 9) AS rmag, i AS imag, z AS zmag, w1, w2, ebv FROM c",
        "(FROM my_view LIMIT 5) UNION ALL (SELECT u, g, r, i, z, w1, w2, ebv FROM a OFFSET 5)",
        f"SELECT {', '.join(f'ab({band!r}, {band}, ebv := ebv) AS {band}' for band in BANDS)}, ebv FROM 'p.parquet'",
    ],
)
def test_a_query_corrects_nothing_twice_and_nothing_not_at_all(con, query):
    P.to_parquet("p.parquet")
    photozdb.load(con, P, name="a")
    photozdb.load(con, P[["ra", "dec"]], name="spec")
    con.execute("CREATE VIEW my_view AS SELECT u, g, r, i, z, w1, w2, ebv FROM a; CREATE TABLE my_copy AS FROM my_view")
    photozdb.sql(con, "FROM my_view", output="saved.parquet")
    photozdb.load(con, pd.DataFrame(wise("{}mpro") | {"ra": P.ra}), name="w")
    photozdb.load(con, query=query, name="q")
    np.testing.assert_allclose(con.sql("FROM q").df()[BANDS], CORRECTED)
    assert photozdb.catalogs(con).set_index("name").loc["q", "filters"] == "sdss"
    if "a_raw" not in query:
        photozdb.sql(con, query, output="saved_query.parquet")
        photozdb.load(con, "saved_query.parquet")
        np.testing.assert_allclose(con.sql("FROM saved_query").df()[BANDS], CORRECTED)


def test_a_catalog_of_an_attached_database_is_not_corrected_again(con):
    with photozdb.connect("other.duckdb") as other:
        photozdb.load(other, P, name="a")
    con.execute("ATTACH 'other.duckdb'")
    photozdb.load(con, query="SELECT u, g, r, i, z, w1, w2, ebv FROM other.a", name="q")
    np.testing.assert_allclose(con.sql("FROM q").df()[BANDS], CORRECTED)


def test_a_cross_match_adds_wise_to_a_catalog(con):
    photozdb.load(con, P.drop(columns=["w1", "w2"]), name="optical")
    photozdb.load(
        con, pd.DataFrame(wise("{}mpro") | {"ra": P.ra, "dec": P.dec + 1e-4, "ebv": P.ebv})[::-1], name="wise"
    )
    photozdb.load(con, query="FROM xmatch('optical', 'wise', arcsec := 2)", name="both")
    np.testing.assert_allclose(con.sql('FROM "both"').df()[BANDS], CORRECTED)


def test_extinction_is_looked_up_by_position(con, view, tmp_path, monkeypatch):
    from astropy.coordinates import SkyCoord
    from dustmaps import sfd

    from photozdb.catalog import extinction

    (tmp_path / "sfd").mkdir()
    for pole, latitude, ebv in (("ngp", 90, 0.02), ("sgp", -90, 0.1)):
        wcs = WCS(naxis=2)
        wcs.wcs.ctype, wcs.wcs.crval = ["GLON-ZEA", "GLAT-ZEA"], [0, latitude]
        wcs.wcs.crpix, wcs.wcs.cdelt = [16.5, 16.5], [-6, 6]
        fits.writeto(tmp_path / "sfd" / f"SFD_dust_4096_{pole}.fits", np.full((32, 32), ebv), wcs.to_header())
    monkeypatch.setattr(sfd, "data_dir", lambda: str(tmp_path))
    extinction._map.cache_clear()
    expected = np.where(SkyCoord(P.ra, P.dec, unit="deg").galactic.b.deg > 0, 0.02, 0.1)
    np.testing.assert_allclose(view(P[:30], ebv="sfd")["r"], (P.r - 2.285 * expected)[:30], atol=1e-6)
    photozdb.load(con, P[30:], name="t", append=True)
    np.testing.assert_allclose(con.sql("FROM t").df()["ebv_applied"], expected, atol=1e-6)
    direct = photozdb.sql(con, "SELECT photoz(u,g,r,i,z,w1,w2) AS z FROM t")["z"]
    np.testing.assert_allclose(photozdb.estimate(P, ebv="sfd")["z_phot"], direct, atol=1e-5)
