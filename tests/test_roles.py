"""Which columns are taken for ids, positions, redshifts and kinds."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from astropy.table import Table

import photozdb

LONG_IDS = [1237645879551066262, 1237645879551131798]


@pytest.fixture
def con(bare):
    return bare


def declared(**columns):
    """A table whose columns are given as (values, UCD)."""
    fields = [pa.field(name, pa.array(values).type, metadata={"ucd": ucd}) for name, (values, ucd) in columns.items()]
    return pa.table([values for values, _ in columns.values()], schema=pa.schema(fields))


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"ra": [187.5], "decl": [-0.51]}),
        pd.DataFrame({"rad": [2.5], "RAJ2000": [187.5], "DEJ2000": [-0.51]}),
        pd.DataFrame({"RAd": [187.5], "DECd": [-0.51]}),
        pd.DataFrame({"RAJ2000": ["12 30 00.0"], "DEJ2000": ["-00 30 36"]}),
        pd.DataFrame({"RA (hours)": [12.5], "Dec (deg)": [-0.51]}),
        pd.DataFrame({"RAh": [12], "RAm": [30], "RAs": [0.0], "DE-": ["-"], "DEd": [0], "DEm": [30], "DEs": [36.0]}),
        Table({"ra": [12.5], "dec": np.radians([-0.51])}, units=["h", "rad"]),
        Table({"ra": [3.0], "dec": [4.0], "ra_deg": [187.5], "dec_deg": [-0.51]}, units=["arcsec"] * 2 + ["deg"] * 2),
        declared(
            ra=([1.0], "pos.eq.ra"),
            dec=([1.0], "stat.error"),
            alpha=([187.5], "pos.eq.ra;meta.main"),
            delta=([-0.51], "pos.eq.dec"),
        ),
    ],
    ids=lambda table: " ".join(getattr(table, "column_names", None) or list(table.columns)),
)
def test_positions_come_out_in_degrees(view, table):
    np.testing.assert_allclose(view(table)[["ra", "dec"]], [[187.5, -0.51]])


def test_a_lone_radius_is_no_position_and_an_empty_position_is_null(view):
    assert "ra" not in view(pd.DataFrame({"rad": [2.5]}))
    assert view(pd.DataFrame({"ra": ["00:00:06", ""], "dec": ["+10:15:00", ""]}))["ra"].isna().tolist() == [False, True]


def test_of_two_ids_the_first_stands_unless_it_repeats_or_the_other_is_declared(view):
    assert view(pd.DataFrame({"ID": [5, 6], "OBJID": LONG_IDS}))["id"].tolist() == [5, 6]
    assert view(pd.DataFrame({"ID": [5, 5], "OBJID": LONG_IDS}))["id"].tolist() == LONG_IDS
    assert view(declared(id=([5, 6], "meta.id"), name=(LONG_IDS, "meta.id;meta.main")))["id"].tolist() == LONG_IDS


def test_a_declared_photometric_redshift_is_no_label(view):
    assert "z_spec" not in view(declared(z=([0.5], "src.redshift.phot")))
    assert view(declared(z=([0.5], "src.redshift.phot"), best=([0.6], "src.redshift")))["z_spec"][0] == 0.6


def test_alpha_is_a_position_only_beside_delta(view):
    rows = pd.DataFrame({"obj_ID": [7], "alpha": 150.1, "delta": 2.1, "spCl": "QSO"})
    assert view(rows).loc[0, ["id", "ra", "dec", "kind_spec"]].tolist() == [7, 150.1, 2.1, "quasar"]
    assert "ra" not in view(rows.drop(columns="delta"))


def test_stars_keep_their_kind_and_warned_spectra_have_neither_label(view, capsys):
    rows = pd.DataFrame({"z": 1.5, "ZWARNING": [0, 4, 0, 0, 0], "CLASS": ["QSO", "QSO", "STAR  ", "Galaxy", "sky"]})
    found = view(rows)
    assert found["kind_spec"].fillna("?").tolist() == ["quasar", "?", "star", "galaxy", "?"]
    assert found["z_spec"].notna().tolist() == [True, False, False, True, True]
    assert "unknown 2, galaxy 1" in capsys.readouterr().err
    assert view(rows.assign(SDSS_NAME="J1"))["z_spec"].notna().tolist() == [True, True, False, True, True]
    assert view(rows, columns={"kind_spec": "'qso'"})["kind_spec"].count() == 4
    assert "kind_spec" not in view(rows.assign(CLASS="A"))


def test_dr16qs_doubtful_rows_and_sentinels_are_no_labels(view):
    rows = pd.DataFrame(
        {
            "Z": np.float32([2, 2, 2, 2, 9.99, 9.9999, 7.5]),
            "SOURCE_Z": ["PIPE", "VI", "PIPE  ", *["PIPE"] * 4],
            "ZWARNING": [0, 4, 4, 0, 0, 0, 0],
            "IS_QSO_FINAL": [1, 1, 1, 0, 1, 1, 1],
        }
    )
    assert view(rows)["z_spec"].notna().tolist() == [True, True, False, False, False, False, True]


def test_a_catalog_can_be_loaded_with_no_labels(con, view):
    found = view(pd.DataFrame({"z_spec": [1.5], "class": ["QSO"]}), columns=["z_spec=NULL"])
    assert found["z_spec"].isna().all() and "kind_spec" not in found
    assert not photozdb.catalogs(con)["labelled"][0]


def test_a_querys_own_names_outrank_the_notes_that_follow_its_columns(con):
    photozdb.load(con, pd.DataFrame({"id": [7], "ra": 10.0, "dec": 0.0}), name="a")
    photozdb.load(con, query='SELECT id AS was, 8 AS id, ra AS before, ra + 1 AS ra, "dec" FROM a', name="b")
    assert con.sql("SELECT id, ra FROM b").fetchall() == [(8, 11)]
