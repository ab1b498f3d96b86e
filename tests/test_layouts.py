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
from photozdb.catalog import record
from photozdb.photometry.bands import FILTER_SETS, KNOWN
from photozdb.photometry.surveys import extinction_columns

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
    "SkyServer, cModelMag": {"z": P.z_spec, **named("cModelMag_{}", MAGS), "extinction_r": P.ebv * NEW[2]},
    "SkyServer, petroMag": {"z": P.z_spec, **named("petroMag_{}", MAGS), "extinction_r": P.ebv * NEW[2]},
    "SkyServer, dered": {"z": P.z_spec, **named("dered_{}", MAGS - EBV * NEW), **named("extinction_{}", EBV * NEW)},
    "SkyServer, modelMag and dered": {
        "z": P.z_spec,
        **named("modelMag_{}", MAGS),
        **named("dered_{}", MAGS - EBV * NEW),
    },
    "SkyServer, u g r i z and dered": {"z_spec": P.z_spec, **named("{}", MAGS), **named("dered_{}", MAGS - EBV * NEW)},
    "DR14Q, exploded": {"Z": P.z_spec, **named("PSFMAG_{}", MAGS, "12345"), **named("GAL_EXT_{}", EBV * NEW, "12345")},
    "DR14Q, as TOPCAT's text": {
        "Z": P.z_spec,
        "PSFMAG": [str(tuple(row)) for row in MAGS.tolist()],
        "GAL_EXT": [str(tuple(row)) for row in (EBV * NEW).tolist()],
    },
    "plain, Z beside z": {"Z": P.z_spec, **named("{}", MAGS), "ebv": P.ebv, **wise("{}")},
    "plain, z beside Z": {**named("{}", MAGS), "Z": P.z_spec, "Au": EBV[:, 0] * OLD[0]},
    "plain, z as the redshift": {"z": P.z_spec, **named("{}", MAGS, [*"ugri", "zmag"]), "EBV": P.ebv, **wise("{}mag")},
    "plain, corrected": {"zs": P.z_spec, **named("{}", CORRECTED, BANDS), "y": P.ra * 10},
    "plain, WISE in AB": {"Z Spec": P.z_spec, **named("{} (mag)", MAGS), "ebv": P.ebv, "w1": AB[:, 5], "w2": AB[:, 6]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_alike_and_a_saved_view_is_not_corrected_twice(con, view, layout):
    suffix = ("fits", "parquet")[list(LAYOUTS).index(layout) % 2]
    Table({name: np.asarray(values) for name, values in LAYOUTS[layout].items()}).write(f"in.{suffix}")
    bands = BANDS if any(name.lower().startswith("w1") for name in LAYOUTS[layout]) else SDSS
    for source in (f"in.{suffix}", "saved.csv"):
        found = view(source)
        np.testing.assert_allclose(found[bands], CORRECTED[:, : len(bands)], atol=1e-9)
        np.testing.assert_allclose(found["z_spec"], P["z_spec"])
        np.testing.assert_allclose(found["u_g"], found["u"] - found["g"])
        assert photozdb.catalogs(con).loc[0, ["filters", "bands"]].tolist() == ["sdss", ",".join(bands)]
        assert not {name.lower() for name in con.sql("FROM t_raw").columns} & set(BANDS)
        con.execute("COPY (FROM t) TO 'saved.csv'")


def test_array_columns_survive_a_round_trip_through_csv(con, view):
    photozdb.annotate(con, Table({k: np.asarray(v) for k, v in LAYOUTS["DR14Q"].items()}), output="out.csv")
    np.testing.assert_allclose(view("out.csv")[BANDS], CORRECTED)


def test_dered_columns_that_are_named_by_hand_are_not_corrected_again(view):
    frame = pd.DataFrame(LAYOUTS["SkyServer"] | named("dered_{}", MAGS - EBV * NEW))
    np.testing.assert_allclose(view(frame, columns={band: f"dered_{band}" for band in SDSS})[BANDS], CORRECTED)


def test_psf_magnitudes_yield_to_model_magnitudes_in_a_table_with_galaxies(con, view):
    def table(missed):
        psf, model = named("psfMag_{}", MAGS + missed[:, None]), named("modelMag_{}", MAGS)
        return pd.DataFrame(psf | model | named("modelMagErr_{}", MAGS / 100) | {"ebv": P.ebv})

    points, mixed = table(np.full(len(P), 0.01)), table(np.arange(len(P)) % 2 * 1.2)
    np.testing.assert_allclose(view(points)[SDSS], CORRECTED[:, :5] + 0.01)
    np.testing.assert_allclose(view(mixed)[[*SDSS, "u_err"]], np.column_stack([CORRECTED[:, :5], P.u / 100]))
    photozdb.load(con, points, name="t", append=True, force=True)
    np.testing.assert_allclose(con.sql("FROM t").df()[SDSS][len(P) :], CORRECTED[:, :5])


def test_legacy_fluxes_are_known_by_their_wise_columns(view):
    found = view(pd.DataFrame(named("flux_{}", np.full((1, 5), 100.0), ["g", "r", "z", "w1", "w2"])))
    assert found.loc[0, ["decam_g", "w1"]].tolist() == [17.5, 17.5]


def test_rows_in_both_of_wises_systems_are_told_from_rows_that_suit_either(view):
    mixed = pd.concat([P[:40], P[40:].assign(w1=P.w1 + 2.699, w2=P.w2 + 3.339)])
    with pytest.raises(PhotozError, match="some rows look Vega, and others AB"):
        view(mixed)


def test_skyservers_two_z_columns_and_its_closing_query(view):
    rows = pd.concat([P[[*SDSS, "ebv"]], P.z_spec.rename("z")], axis=1).to_csv(index=False)
    Path("a.csv").write_text(f'#Table1\n{rows}\n#Table2\nQuery\n"SELECT p.z,\n s.z"\n')
    for options in ({}, {"columns": {"z_spec": "z_2"}}):
        found = view("a.csv", **options)
        np.testing.assert_allclose(found[[*SDSS, "z_spec"]], np.column_stack([CORRECTED[:, :5], P.z_spec]))


def test_johnson_bands_are_not_sdss_and_dr7s_stars_have_no_label(view):
    found = view(pd.DataFrame(named("{}mag", MAGS[:3], "UBVRI") | {"z": 1.5, "specClass": [1, 3, 6]}))
    assert "u" not in found and found["z_spec"].notna().tolist() == [False, True, False]


def test_a_misspelt_filter_set_does_not_hide_the_extinction(view):
    with pytest.raises(PhotozError, match="no extinction coefficients for the filters 'sdds'"):
        view(pd.DataFrame(LAYOUTS["SkyServer"]), filters="sdds")


def test_a_trimmed_catalog_gets_the_offsets_alone_and_says_so(view, capsys):
    found = view(Table({"Z": P.z_spec.to_numpy(), "PSFMAG": MAGS}))
    np.testing.assert_allclose(found[SDSS], AB[:, :5])
    assert found["ebv_applied"].isna().all()
    assert "not removed, since the file gives none. To remove it, add --ebv" in capsys.readouterr().err


def test_sentinels_are_tested_before_any_correction(view):
    far = view(P[:5].assign(u=[999, 9999, np.inf, -np.inf, 98.9], ebv=0.1))
    np.testing.assert_array_equal(far["u"], [np.nan, np.nan, 99, np.nan, 99])
    rows = P[:7].assign(u=[0, -9999.2, np.nan, 99, 20, 20, 20], ebv=[0.1, 0.1, 0.1, 0.1, None, -9999, 0])
    found = view(rows.assign(w1=[0, *P.w1[1:7]], z_spec=[0, -1, np.nan, 99, 1, 1, 1]))
    np.testing.assert_array_equal(found["u"], [np.nan, np.nan, np.nan, 99, np.nan, np.nan, 19.96])
    assert found["u_g"].notna().tolist() == [False] * 6 + [True]
    assert found["w1"].isna().tolist() == [True, False, False, False, True, True, False]
    assert found["z_spec"].notna().tolist() == [False] * 4 + [True] * 3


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
        ({"filters": "mine"}, "no extinction coefficients for the filters 'mine'"),
        ({"flux_unit": "furlong"}, "--flux-unit takes"),
        ({"errors": ["k=u"]}, "no band 'k'"),
        ({"curves": ["g=nowhere.txt"]}, "cannot read nowhere.txt"),
        ({"bands": ["a=u", "a_err=g", "b=r"]}, "'a_err' is used twice"),
        ({"columns": ["u=CAST('x' || u AS DOUBLE)"]}, "Could not convert"),
        ({"nosuch": 1}, "no option 'nosuch'"),
    ],
)
def test_a_wrong_option_is_named_and_leaves_nothing(con, options, message):
    with pytest.raises(PhotozError, match=message):
        photozdb.load(con, P, name="t", **options)
    assert con.sql("SHOW ALL TABLES").fetchall() == []


def test_extinction_is_looked_up_by_position(con, view, tmp_path, monkeypatch):
    from astropy.coordinates import SkyCoord
    from dustmaps import sfd

    from photozdb.catalog import dust_map

    (tmp_path / "sfd").mkdir()
    for pole, latitude, ebv in (("ngp", 90, 0.02), ("sgp", -90, 0.1)):
        wcs = WCS(naxis=2)
        wcs.wcs.ctype, wcs.wcs.crval = ["GLON-ZEA", "GLAT-ZEA"], [0, latitude]
        wcs.wcs.crpix, wcs.wcs.cdelt = [16.5, 16.5], [-6, 6]
        fits.writeto(tmp_path / "sfd" / f"SFD_dust_4096_{pole}.fits", np.full((32, 32), ebv), wcs.to_header())
    monkeypatch.setattr(sfd, "data_dir", lambda: str(tmp_path))
    dust_map._map.cache_clear()
    expected = np.where(SkyCoord(P.ra, P.dec, unit="deg").galactic.b.deg > 0, 0.02, 0.1)
    np.testing.assert_allclose(view(P[:30], ebv="sfd")["r"], (P.r - 2.285 * expected)[:30], atol=1e-6)
    photozdb.load(con, P[30:], name="t", append=True)
    np.testing.assert_allclose(con.sql("FROM t").df()["ebv_applied"], expected, atol=1e-6)
    direct = photozdb.sql(con, "SELECT photoz(u,g,r,i,z,w1,w2) AS z FROM t")["z"]
    np.testing.assert_allclose(photozdb.estimate(P, ebv="sfd")["z_phot"], direct, atol=1e-5)


# Other surveys: true magnitudes and errors, and the columns in which each would publish them.
TRUE, ERRORS = np.column_stack([CORRECTED[:, :5], CORRECTED[:, 4] - 0.1]), 0.02 + MAGS[:, [0, 1, 2, 3, 4, 4]] / 500


def published(filters, shorts, coefficients=None, *, zero_point=None, ebv=EBV):
    """(values, errors) by short name, in magnitudes or as fluxes."""
    bands = [FILTER_SETS[filters][short] for short in shorts]
    extinction = ebv * np.array(coefficients or [band.coefficient for band in bands])
    values, errors = TRUE[:, : len(bands)] + extinction - [band.offset for band in bands], ERRORS[:, : len(bands)]
    if zero_point is not None:
        values = 10 ** (0.4 * (zero_point - values))
        errors = errors * values * np.log(10) / 2.5
    return values, errors


def survey(filters, shorts, pattern, error_pattern, coefficients=None, *, to_error=lambda v, e: e, **keywords):
    values, errors = published(filters, [short.lower() for short in shorts], coefficients, **keywords)
    names = [FILTER_SETS[filters][short.lower()].name for short in shorts]
    return names, named(pattern, values, shorts) | named(error_pattern, to_error(values, errors), shorts)


def beside(layout, **columns):
    return layout[0], layout[1] | columns


GRZ, GRIZY, UGRIZY, DES = list("grz"), list("grizy"), list("ugrizy"), [3.186, 2.140, 1.569, 1.196, 1.048]
SWEEP = {"zero_point": 22.5, "to_error": lambda values, errors: errors**-2}
LS_IVARS = named("flux_ivar_{}", published("decam", GRZ, zero_point=22.5)[1] ** -2, GRZ)
HSC = [3.24, 2.276, 1.633, 1.263, 1.075]
SURVEYS = {
    "sweep, by EBV": beside(survey("decam", list("GRZ"), "FLUX_{}", "FLUX_IVAR_{}", **SWEEP), EBV=P.ebv),
    "sweep, by its transmissions": beside(
        survey("decam", GRZ, "flux_{}", "flux_ivar_{}", [3, 2, 1], **SWEEP),
        **named("mw_transmission_{}", 10 ** (-0.4 * EBV * [3, 2, 1]), GRZ),
        ebv=P.ebv,
    ),
    "Data Lab, mag": beside(survey("decam", GRZ, "mag_{}", "unused_{}"), ls_id=P.id, ebv=P.ebv, **LS_IVARS),
    "Data Lab, dered_mag": survey(
        "decam", GRZ, "dered_mag_{}", "snr_{}", ebv=0, to_error=lambda _, errors: 2.5 / np.log(10) / errors
    ),
    "Data Lab, dered_mag and ivar": beside(
        survey("decam", GRZ, "dered_mag_{}", "unused_{}", ebv=0), ebv=P.ebv, **LS_IVARS
    ),
    "Data Lab, dered_flux": beside(
        survey("decam", GRZ, "dered_flux_{}", "unused_{}", ebv=0, zero_point=22.5), ebv=P.ebv, **LS_IVARS
    ),
    "DES": beside(survey("decam", list("GRIZY"), "MAG_AUTO_{}", "MAGERR_AUTO_{}", DES), EBV_SFD98=P.ebv),
    "DES, dered": beside(survey("decam", GRIZY, "mag_auto_{}_dered", "magerr_auto_{}", ebv=0), EBV_SFD98=P.ebv),
    "DES, PSF": beside(survey("decam", GRIZY, "wavg_mag_psf_{}", "wavg_magerr_psf_{}", DES), ebv_sfd98=P.ebv),
    "Rubin": beside(survey("lsst", UGRIZY, "{}_cModelFlux", "{}_cModelFluxErr", zero_point=31.4), ebv=P.ebv, y=9e3),
    "Rubin, mag": beside(survey("lsst", UGRIZY, "{}_psfMag", "{}_psfMagErr"), ebv=P.ebv),
    "RAIL": beside(survey("lsst", UGRIZY, "mag_{}_lsst", "mag_err_{}_lsst", ebv=0), ebv=P.ebv),
    "HSC": beside(survey("hsc", GRIZY, "{}_cmodel_mag", "{}_cmodel_magerr", HSC), **named("a_{}", EBV * HSC, GRIZY)),
    "HSC, flux": beside(
        survey("hsc", GRIZY, "{}_cmodel_flux", "{}_cmodel_fluxerr", HSC, zero_point=31.4),
        **named("a_{}", EBV * HSC, GRIZY),
    ),
    "Pan-STARRS1": beside(survey("ps1", GRIZY, "{}KronMag", "{}KronMagErr"), ebv=P.ebv),
    "Gaia": survey(
        "gaia",
        ["bp", "g", "rp"],
        "phot_{}_mean_mag",
        "phot_{}_mean_flux_over_error",
        ebv=0,
        to_error=lambda _, errors: 2.5 / np.log(10) / errors,
    ),
    "Euclid": beside(
        survey("euclid", ["VIS", "Y", "J", "H"], "FLUX_{}_2FWHM_APER", "FLUXERR_{}_2FWHM_APER", zero_point=23.9),
        GAL_EBV=P.ebv,
    ),
    "GALEX": beside(survey("galex", ["FUV", "NUV"], "{}mag", "e_{}mag"), ebv=P.ebv),
    "whole names": beside(survey("hsc", GRIZY, "hsc_{}", "hsc_{}_err"), ebv=P.ebv),
    "SkyServer": beside(survey("sdss", SDSS, "psfMag_{}", "psfMagErr_{}"), ebv=P.ebv),
    "plain": beside(survey("sdss", SDSS, "{}", "err_{}"), ebv=P.ebv, z_err=7),
}


@pytest.mark.parametrize("name", SURVEYS)
def test_each_survey_gives_the_true_magnitudes_and_errors_with_no_options(con, view, name):
    bands, columns = SURVEYS[name]
    found = view(pd.DataFrame(columns))
    assert photozdb.catalogs(con)["bands"][0] == ",".join(bands)
    np.testing.assert_allclose(found[bands], TRUE[:, : len(bands)], atol=1e-9)
    np.testing.assert_allclose(found[[f"{band}_err" for band in bands]], ERRORS[:, : len(bands)])
    assert not extinction_columns(found.columns) and "y" not in found


def test_fluxes_keep_not_observed_apart_from_not_detected(view):
    sweep = pd.DataFrame({"flux_g": [10, -0.1, 0, 0, -9999], "flux_ivar_g": [100, 100, 0, 4, 1], "flux_r": 10.0})
    found = view(sweep.assign(flux_z=10.0, nobs_g=[1, 1, 1, 0, 1], ebv=0.1))
    np.testing.assert_allclose(found["decam_g"], [20 - 0.3214, 99, np.nan, np.nan, np.nan])
    np.testing.assert_allclose(found["decam_g_err"], [0.010857, 25 - 0.3214, np.nan, np.nan, np.nan], rtol=1e-4)
    bands = {"g": "nanomaggies(flux_g, ivar := flux_ivar_g) + 8.9", "r": "nanomaggies(flux_r)", "i": "22"}
    np.testing.assert_allclose(view(sweep, bands=bands)["mag_g"], [28.9, 99, np.nan, 99, np.nan])
    # A column that is named after the flux is its inverse variance, unasked.
    for flux, options in (("nanomaggies(flux_g)", {}), ("flux_g", {"flux_unit": "nanomaggy"})):
        found = view(sweep, bands={"g": flux, "r": "20", "i": "20"}, **options)
        np.testing.assert_allclose(found.loc[1:2, ["mag_g", "mag_g_err"]], [[99, 25], [np.nan, np.nan]])


def test_beside_a_99_the_error_is_the_corrected_limit_or_nothing(view):
    found = view(P[:4].assign(g=[99, 99, 20, None], g_err=[26.5, 99, 99, 0.1], r_err=0.1, ebv=0.1))
    np.testing.assert_allclose(found["g_err"], [26.5 - 0.3303, np.nan, np.nan, np.nan])


def test_z_err_is_a_bands_error_only_beside_others(view):
    assert "z_err" not in (found := view(P.assign(z_err=0.001))) and found["raw_z_err"][0] == 0.001
    assert view(P.assign(z_err=0.001, i_err=0.1))["z_err"][0] == 0.001


def test_northern_rows_are_brought_to_decam_and_ids_are_made_of_three_columns(view):
    g, r, z = 4.0, 10.0, 15.0
    rows = pd.DataFrame({"RELEASE": [9010, 9011], "BRICKID": 5, "OBJID": 7, "FLUX_G": g, "FLUX_R": r, "FLUX_Z": z})
    north = [g * 10**-0.0016 * (g / r) ** -0.059, r * 10**0.0012 * (r / z) ** -0.024, z * 10**0.0052 * (r / z) ** 0.015]
    for table in (rows, rows.assign(PHOTSYS=["S", "N"])):
        found = view(table)
        np.testing.assert_allclose(found[["decam_g", "decam_r", "decam_z"]], 22.5 - 2.5 * np.log10([[g, r, z], north]))
        assert found["id"].is_unique


def test_galex_and_2mass_go_beside_any_layout_but_a_drxqs_fluxes_do_not(con, view):
    found = view(P.assign(nuv_mag=21.0, j_m=17.0, k_m=16.0, j_msigcom=0.1, k_msigcom=None, ebv=0.1))
    assert photozdb.catalogs(con)["bands"][0] == "galex_nuv,u,g,r,i,z,twomass_j,twomass_ks,w1,w2"
    np.testing.assert_allclose(found.loc[0, ["galex_nuv", "twomass_j", "twomass_ks"]], [20.3058, 17.8395, 99])
    assert "galex_nuv" not in view(P.assign(NUV=12.0, NUV_IVAR=1.0))
    assert not {"galex_nuv", "r_err"} & set(view(P.assign(nuv="yes", er="no")))


@pytest.mark.parametrize(
    ("columns", "filters"),
    [
        (named("{}", MAGS), "sdss"),
        (named("{}", MAGS[:, 1:], list("griz")), None),
        (named("{}", TRUE, UGRIZY), None),
        (named("mag_{}", MAGS), None),
        (named("{}mag", MAGS), None),
    ],
)
def test_plain_bands_are_sdss_only_as_ugriz_and_otherwise_extinction_is_a_question(view, columns, filters):
    frame = pd.DataFrame(columns)
    assert ("r" if filters else "mag_r") in view(frame)
    if not filters:
        with pytest.raises(PhotozError, match="Name it with --filters"):
            view(frame.assign(ebv=0.1))
    found = view(frame.assign(ebv=0.1), filters="LSST")
    np.testing.assert_allclose(found["lsst_r"], view(frame, filters="mine")["mine_r"] - 0.2273)


def test_fluxes_are_refused_as_magnitudes_and_read_with_their_unit(view):
    fluxes, errors = published("decam", GRZ, ebv=0, zero_point=-48.6)
    frame = pd.DataFrame(named("f_{}", fluxes, "abc") | named("sigma_{}", errors, "abc"))
    bands = {"g": "f_a", "r": "f_b", "far": "f_c"}
    with pytest.raises(PhotozError, match=r"are not magnitudes.*--flux-unit"):
        view(frame, bands=bands)
    for unit in ("cgs", -48.6):
        found = view(frame, bands=bands, flux_unit=unit, errors={"g": "sigma_a"}, filters="mine")
        np.testing.assert_allclose(found[["mine_g", "mine_r", "far"]], TRUE[:, :3])
        np.testing.assert_allclose(found["mine_g_err"], ERRORS[:, 0])
    declared = Table(named("flux_{}", fluxes * 1e32, GRZ), units=["nJy"] * 3)
    np.testing.assert_allclose(view(declared)[["mag_g", "mag_r", "mag_z"]], TRUE[:, :3])


def test_a_known_band_is_added_to_the_layouts_and_a_column_takes_its_own_unit(con, view):
    found = view(P.assign(uv=21.0, far=20.0), bands=["galex_nuv=uv"], columns=["twomass_j=far"])
    np.testing.assert_allclose(found[BANDS], CORRECTED)
    np.testing.assert_allclose(found[["galex_nuv", "twomass_j"]].T, [0 * P.ebv + 21, 20.91 - 0.705 * P.ebv])
    both = pd.DataFrame(SURVEYS["Rubin"][1] | {"g_psfMag": 20.0})
    np.testing.assert_allclose(view(both, columns=["g=g_psfMag"])["lsst_g"], 20 - 3.237 * P.ebv)
    assert "w1" not in view(P, columns=["w1=NULL"])
    listed = view(P[:2].assign(w1mpro=15, w1sigmpro=[None, 0.1]), bands=["a=g", "b=r", "w1=w1mpro"])
    np.testing.assert_allclose(listed["w1"], [99, 17.699])


def test_a_curve_orders_a_band_and_gives_it_an_extinction_coefficient(con, view):
    for name, band in {"a": "lsst_g", "b": "lsst_r", "c": "lsst_z"}.items():
        np.savetxt(f"{name}.txt", KNOWN[band].response().T, header="wavelength response")
    options = {"bands": ["c=z", "a=g", "b=r"], "curves": [f"{name}={name}.txt" for name in "abc"]}
    found = view(P, **options, ebv="ebv")
    np.testing.assert_allclose((P.g - found["a"]) / P.ebv, 3.237, rtol=0.03)
    photozdb.load(con, query="SELECT a, b, c FROM t", name="copied")
    assert record.get(con, "copied").band("c").wavelength == pytest.approx(8662, rel=0.002)
    assert photozdb.catalogs(con)["bands"].tolist() == ["a,b,c"] * 2
    np.savetxt("a.txt", KNOWN["lsst_g"].response().T / [10, 1])
    with pytest.raises(PhotozError, match="wavelengths in Å"):
        view(P, **options)


@pytest.mark.parametrize(
    "columns",
    [
        {"w2mpro": 15, "w2sigmpro": [None, 0.1]},
        {"w2mpro": 15, "w2sigmpro": [-9999, 0.1]},
        {"w2mpro": 15, "w2mpro_error": [None, 0.1]},
        {"w2mpro": 15, "ph_qual": ["AUUU", "ABUU"]},
        {"W2mag": 15, "e_W2mag": [None, 0.1]},
        {"W2MAG": 15, "ERR_W2MAG": [9999, 0.1]},
        {"W2MAG": 15, "PH_FLAG": ["BUUU", "ACUU"]},
        {"W2mag": 15, "e_W2mag": None, "qph": ["BUUU", "AAUU"]},
    ],
    ids=" ".join,
)
def test_a_wise_upper_limit_is_not_a_detection(view, columns):
    found = view(pd.DataFrame({"u": 20.0, "g": 20.0, "r": 19.8, "i": 19.6, "z": [19.5, 19.5]} | columns))
    np.testing.assert_allclose(found["w2"], [99, 18.339])
    assert "w2_err" not in found or found["w2_err"][0] == pytest.approx(18.339 + 0.753)


@pytest.mark.parametrize(
    ("z_w1", "w1_w2", "in_vega", "in_ab"),
    [(3.6, 1.0, "vega", "ab"), (3.4, 0.15, "vega", "ab"), (1.4, -0.05, None, "ab"), (5.0, 1.2, "vega", None)],
    ids=["quasars", "galaxies", "stars", "red quasars"],
)
def test_colours_settle_wise_only_where_they_are_decisive(view, z_w1, w1_w2, in_vega, in_ab):
    vega = P.assign(w1=P.z - z_w1, w2=P.z - z_w1 - w1_w2)
    for system, verdict, rows in (("vega", in_vega, vega), ("ab", in_ab, vega.eval("w1=w1+2.699\nw2=w2+3.339"))):
        if verdict is None:
            with pytest.raises(PhotozError, match="Say which with --wise"):
                view(rows)
        found = view(rows, wise=None if verdict else system)
        np.testing.assert_allclose(found["w1"], vega.w1 + 2.699 - 0.189 * P.ebv)


def test_real_files_load_as_published(view, real_data):
    row = view(real_data / "formats" / "legacy_sweep.fits").loc[0]
    columns = ["decam_g", "decam_g_err", "decam_r", "decam_z", "w1"]
    np.testing.assert_allclose(row[columns].astype(float), [21.6221, 0.0174, 21.4495, 20.7989, 21.1068], atol=1e-4)
    desi = view(real_data / "formats" / "desi_zall.fits")
    assert desi["kind_spec"].fillna("?").tolist()[:3] == ["galaxy", "star", "?"]
    assert desi["z_spec"].notna().tolist()[:3] == [True, False, False]
    assert view(real_data / "formats" / "rubin_dc2_object.pq")[["dec", "lsst_u", "lsst_y_err"]].notna().all(axis=None)
    names = ["f300w", "f450w", "f606w"]
    eazy = view(real_data / "formats" / "hdfn_eazy.cat", flux_unit=25, bands={name: f"f_{name}" for name in names})
    assert eazy.loc[0, "f450w"] == pytest.approx(25 - 2.5 * np.log10(eazy.loc[0, "f_f450w"]))
