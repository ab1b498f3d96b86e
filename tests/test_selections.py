"""Rows that come from a view are never corrected again, however they travel."""

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from test_layouts import BANDS, CORRECTED, EBV, LAYOUTS, MAGS, NEW, SURVEYS, P, named, wise

import photozdb
from photozdb import PhotozError
from photozdb.catalog import notes, record
from photozdb.sqltext import quote

SKYSERVER = LAYOUTS["SkyServer"] | named("modelMag_{}", MAGS - 0.1) | named("dered_{}", MAGS - 0.1 - EBV * NEW)
OWN = {"g": "g + 0.1", "r": "r + 0.1", "i": "ab('i', i, ebv := ebv)", "nuv": "u"}
# Each catalog's columns and options.
CATALOGS = {
    "plain": (P.assign(nuv=P.u + 1, u_err=0.1, g_err=0.1), {}),
    "skyserver": (SKYSERVER, {}),
    "dr7q": (LAYOUTS["DR7Q"], {}),
    "griz": (P.drop(columns="u"), {"filters": "sdss"}),
    "cfht": (named("mag_{}", MAGS) | {"ebv": P.ebv} | wise("{}"), {"filters": "cfht"}),
    "ps1": (SURVEYS["Pan-STARRS1"][1] | wise("{}mpro"), {}),
    "sweep": (SURVEYS["sweep, by its transmissions"][1], {}),
    "hsc": (SURVEYS["HSC"][1], {}),
    "unknown": (P, {"bands": OWN}),
    "mine": (P, {"bands": OWN, "filters": "mine"}),
}
SUFFIXES = ["parquet", "fits", "csv", "ecsv", "vot", "hdf5"]


@pytest.fixture(scope="module")
def con():
    with photozdb.connect(":memory:") as connection:
        for name, (columns, options) in CATALOGS.items():
            photozdb.load(connection, pd.DataFrame(columns), name=name, **options)
        photozdb.load(connection, P, name="a")
        photozdb.load(connection, P[["ra", "dec"]], name="spec")
        photozdb.load(connection, pd.DataFrame(wise("{}mpro") | {"ra": P.ra, "dec": P.dec}), name="w")
        connection.execute("CREATE VIEW my_view AS SELECT id, u, g, r, i, z, w1, w2, raw_ebv FROM a")
        connection.execute("CREATE MACRO my_macro() AS TABLE FROM my_view")
        connection.execute("CREATE TABLE floats AS SELECT COLUMNS(*)::FLOAT FROM my_view")
        connection.register("frame", P)
        connection.execute("CREATE SCHEMA other; CREATE TABLE other.a AS FROM frame")
        yield connection


def saved(con, query, rng):
    """The query's rows, in a way chosen at random."""
    way, suffix = rng.choice(["sql", "copy", "pandas", "astropy", "frame"]), rng.choice(SUFFIXES)
    path = f"{way}{rng.integers(10**9)}.{suffix if way in ('sql', 'astropy') else rng.choice(['csv', 'parquet'])}"
    if way == "sql":
        photozdb.sql(con, query, output=path)
    elif way == "copy":
        con.execute(f"COPY ({query}) TO '{path}'")
    elif way == "frame":
        return con.sql(query).df()
    elif way == "pandas":
        getattr(con.sql(query).df(), f"to_{path.split('.')[1]}")(path, index=False)
    else:
        keywords = {"vot": {"format": "votable"}, "hdf5": {"path": "data"}}.get(suffix, {})
        Table.from_pandas(con.sql(query).df()).write(path, **keywords)
    return path


@pytest.mark.parametrize("name", CATALOGS)
def test_any_selection_of_a_view_gives_the_same_bands_or_a_question(con, view, name):
    rng, catalog = np.random.default_rng(list(CATALOGS).index(name)), record.get(con, name)
    columns, answered = con.sql(f"FROM {name}").columns, 0
    optical = [band for band in catalog.bands if band not in ("w1", "w2", "galex_nuv")]
    for _ in range(6):
        share = rng.choice([0.1, 0.5, 0.9])
        chosen = [column for column in rng.permutation(columns) if column in optical or rng.random() < share]
        colour = rng.choice(list(catalog.colours))
        rows = f"ORDER BY {colour} {rng.choice(['ASC', 'DESC'])}, {optical[0]} LIMIT {rng.choice([1, 5, 60])}"
        query = f"SELECT {', '.join(map(quote, chosen))} FROM {name} {rows}"
        try:
            found = view(saved(con, query, rng))
        except PhotozError as error:
            assert "cannot tell whether" in str(error), query
            continue
        answered += 1
        expected, bands = con.sql(query).df(), record.get(con, "t").bands
        # Without u, nothing may say that g, r, i and z are SDSS's.
        found = found.rename(columns={band: band.removeprefix("mag_") for band in bands if band not in chosen})
        bands = [band if band in chosen else band.removeprefix("mag_") for band in bands]
        assert set(optical) - {"nuv"} <= set(bands) <= {*catalog.bands, "galex_nuv", "w1", "w2"}, query
        kept = [
            column for column in (*catalog.bands, *catalog.column_map.errors) if column in chosen and column in found
        ]
        np.testing.assert_allclose(found[kept], expected[kept], atol=1e-9, err_msg=query)
    assert answered >= 4


@pytest.mark.parametrize(
    "query",
    [
        "FROM a WHERE true",
        "SELECT u, g, r, i, z, w1, w2, raw_ebv FROM a;",
        "SELECT u, g, r, i, z, w1, w2, raw_ebv AS ebv, ebv_applied FROM a",
        "FROM a_raw",
        "FROM other.a",
        "FROM my_macro()",
        "FROM floats",
        "SELECT a.* EXCLUDE (w1, w2, z_w1, w1_w2), w.w1mpro, w.w2mpro FROM a JOIN w_raw w USING (ra) ORDER BY id",
        "FROM xmatch('frame', 'spec')",
        "FROM xmatch('a_raw', 'spec')",
        "FROM xmatch('spec', 'a')",
        f"SELECT {', '.join(f'ab({band!r}, {band}, ebv := ebv) AS {band}' for band in BANDS)} FROM frame",
    ],
)
def test_a_query_corrects_nothing_twice_and_nothing_not_at_all(con, query):
    photozdb.load(con, query=query, name="q", replace=True)
    photozdb.sql(con, query, output="saved.parquet")
    photozdb.load(con, "saved.parquet", replace=True)
    for name in ("q", "saved"):
        np.testing.assert_allclose(con.sql(f"FROM {name}").df()[BANDS], CORRECTED, atol=1e-5)


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("SELECT v.* EXCLUDE (raw_ebv), ebv FROM my_macro() v JOIN frame USING (id) ORDER BY id", {"dereddened": True}),
        ("FROM frame WHERE id IN (SELECT id FROM a)", {"ebv": "ebv"}),
        ("FROM xmatch('frame', 'a')", {"ebv": "ebv"}),
    ],
)
def test_a_views_bands_or_a_files_beside_extinction_are_a_question(con, query, answer):
    photozdb.sql(con, query, output="saved.parquet")
    for source in ({"query": query}, {"source": "saved.parquet"}):
        with pytest.raises(PhotozError, match=r"cannot tell.*--dereddened.*--ebv"):
            photozdb.load(con, **source, name="q", replace=True)
        photozdb.load(con, **source, name="q", replace=True, **answer)
        np.testing.assert_allclose(con.sql("FROM q").df()[BANDS], CORRECTED)


def test_an_empty_mark_counts_beside_extinction_only_if_the_views_colours_are_there(view):
    rows = pd.DataFrame(named("{}", CORRECTED, BANDS)).assign(ebv=0.1, ebv_applied=np.nan)
    np.testing.assert_allclose(view(rows.eval("u_g = u - g"))[BANDS], CORRECTED)
    with pytest.raises(PhotozError, match="cannot tell whether u, g"):
        view(rows)


def test_red_rows_of_a_view_are_not_converted_from_vega_again(view):
    red = pd.DataFrame(named("{}", CORRECTED, BANDS)).eval("w1 = z - 3\nw2 = z - 3.5")
    with pytest.raises(PhotozError, match="--wise"):
        view(red)
    for table, options in ((red, {"wise": "ab"}), (red.assign(ebv_applied=0.1), {})):
        np.testing.assert_allclose(view(table, **options)["w1"], red["w1"])
    np.testing.assert_allclose(view(red, wise="vega")["w1"], red["w1"] + 2.699)


def test_a_cross_match_holds_both_surveys_and_says_what_was_corrected(con, capsys):
    photozdb.load(con, pd.DataFrame(SURVEYS["Pan-STARRS1"][1] | {"ra": P.ra, "dec": P.dec}), name="north")
    photozdb.load(con, P.drop(columns=["w1", "w2"]), name="optical")
    photozdb.load(con, query="FROM xmatch('optical', 'north')", name="two")
    photozdb.load(con, query="FROM xmatch('two', 'w')", name="three")
    assert "w1, w2: not removed" in capsys.readouterr().err
    catalog, found = record.get(con, "three"), con.sql("FROM three").df()
    assert catalog.bands == ["u", "g", "ps1_g", "r", "ps1_r", "i", "ps1_i", "ps1_z", "z", "ps1_y", "w1", "w2"]
    assert notes.summary(catalog).endswith("ps1_y, with extinction removed; w1, w2, with extinction not removed")
    np.testing.assert_allclose(found[["g_r", "ps1_r_i"]].T, [CORRECTED[:, 1] - CORRECTED[:, 2]] * 2)


def test_notes_follow_a_column_under_any_name_and_not_into_a_sum(con):
    query = "WITH c AS (SELECT a.*, 1 AS one FROM a JOIN spec USING (ra)) SELECT u AS blue, g + 1 AS g, ra, one FROM c"
    photozdb.sql(con, query, output="saved.ecsv")
    columns = Table.read("saved.ecsv").columns.values()
    assert [str(column.unit) for column in columns] == ["mag", "None", "deg", "None"]
