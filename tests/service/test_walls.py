"""Each wall is tested alone: the guard with no database behind it, and DuckDB with no guard before it."""

import shutil

import duckdb
import pyarrow as pa
import pytest

import photozdb
from photozdb.errors import PhotozError
from photozdb.service import guard, holdings, lockdown
from photozdb.service.limits import Limits

PUBLISHED = [holdings.Table("catalogs", "qso", "qso", pa.schema([]))]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM secret",
        "SELECT * FROM qso_raw",
        "SELECT * FROM _photozdb.models",
        "SELECT * FROM other.catalogs.qso",
        "SELECT * FROM information_schema.tables",
        "SELECT * FROM duckdb_settings",
        "SELECT * FROM 'private.csv'",
        'SELECT * FROM "private.csv"',
        "SELECT * FROM TAP_UPLOAD.qso",
        "SELECT (SELECT password FROM secret) FROM qso",
        "SELECT ABS((SELECT 1 FROM secret)) FROM qso",
        "SELECT * FROM qso ORDER BY (SELECT 1 FROM secret)",
        "SELECT * FROM (qso JOIN secret ON 1 = 1)",
        "SELECT 1 FROM qso UNION SELECT 1 FROM secret",
        "WITH secret AS (SELECT * FROM secret) SELECT * FROM secret",
        "WITH a AS (SELECT * FROM secret), secret AS (SELECT 1) SELECT * FROM a",
        "SELECT * FROM (WITH secret AS (SELECT 1) SELECT * FROM secret) AS a, secret",
        "WITH secret AS (SELECT 1) SELECT * FROM main.secret",
        "SELECT photoz(s) FROM secret AS s",
        "SELECT photoz(s) FROM (SELECT * FROM qso_raw) AS s",
        "SELECT * FROM _photozdb_loaded_qso",
        "SELECT * FROM xmatch('qso', 'secret')",
        "SELECT * FROM photoz_metrics('_photozdb.models', 1, 1)",
        "SELECT * FROM photoz_metrics('qso', (SELECT 1 FROM secret), 1)",
    ],
)
def test_guard_admits_only_published_tables(query):
    with pytest.raises(PhotozError, match=r"there is no table .* Choose one of: qso\. \(line"):
        guard.admit(query, PUBLISHED)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT * FROM query_table('secret')", "no table function"),
        ("SELECT * FROM photoz_metrics('sec' || 'ret', 1, 1)", "single quotes"),
        ("SELECT * FROM photoz_metrics(secret, 1, 1)", "single quotes"),
        ("SELECT photoz_full(s) AS a, photoz_full(a) AS b, photoz_full(b) AS c FROM qso AS s", "expands"),
        ("SELECT " + ", ".join(["photoz(s)"] * 300) + " FROM qso AS s", "expands"),
        ("SELECT current_setting('temp_directory')", "no function"),
        ("SELECT _photoz('0||', 1, 2, 3)", "no function"),
        ("SELECT \"repeat\"('x', 1000000000)", "no function"),
        ("COPY qso TO 'out.csv'", "only SELECT"),
        ("SELECT * INTO made FROM qso", "syntax"),
        (f"SELECT '{'x' * 1001}'", "1,000 characters"),
        ("SELECT " + "nanomaggies(" * 8 + "1" + ")" * 8, "expands"),
        ("SELECT *, *, * FROM (" * 10 + "SELECT * FROM qso" + ") AS t" * 10, "expands"),
        ("SELECT t AS a, t AS b, t AS c FROM (" * 10 + "SELECT * FROM qso" + ") AS t" * 10, "expands"),
        ("SELECT 1 AS a0" + "".join(f", a{n} + a{n} AS a{n + 1}" for n in range(30)), "expands"),
        (
            "WITH t0 AS (SELECT 1)"
            + "".join(f", t{n + 1} AS (SELECT 1 FROM t{n} AS a, t{n} AS b)" for n in range(30))
            + " SELECT * FROM t30",
            "expands",
        ),
    ],
    ids=lambda text: text[:40],
)
def test_guard_refuses(query, cause):
    with pytest.raises(PhotozError, match=cause):
        guard.admit(query, PUBLISHED)


def test_guard_admits_long_queries_that_do_not_multiply():
    steps = "".join(f", t{n + 1} AS (SELECT *, u + {n} AS c{n} FROM t{n} WHERE u < 30)" for n in range(20))
    ids = ", ".join(map(str, range(3000)))
    bands = ", ".join(f"ab('{band}', nanomaggies(flux_{band}), ebv)" for band in "ugriz")
    for query in (
        f"WITH t0 AS (SELECT * FROM qso){steps} SELECT * FROM t20",
        f"SELECT * FROM qso WHERE id IN ({ids})",
        f"WITH t0 AS (SELECT * FROM qso){steps} SELECT {', '.join(['photoz(s)'] * 30)} FROM t20 AS s",
        f"SELECT photoz({bands}) AS best, photoz_lo({bands}) FROM qso WHERE best BETWEEN 1 AND 2 ORDER BY best",
    ):
        assert guard.admit(query, PUBLISHED).tables == PUBLISHED


def test_a_with_query_never_reaches_duckdb_under_its_own_name():
    admitted = guard.admit("WITH secret AS (SELECT catalogs.qso.u FROM catalogs.qso) SELECT u FROM secret", PUBLISHED)
    with duckdb.connect() as con:
        con.execute("CREATE TABLE qso AS SELECT 1 AS u; CREATE TABLE secret AS SELECT 2 AS u")
        assert con.sql(admitted.sql).fetchall() == [(1,)]
    assert 'FROM "secret"' not in admitted.sql


@pytest.fixture(scope="module")
def locked(archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked")
    with photozdb.connect(shutil.copy(archive, folder), read_only=True) as con:
        lockdown.lock(con, holdings.chosen(con, []), Limits(), folder / "spill")
        yield con


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("DELETE FROM qso_raw", "read-only"),
        ("CREATE TABLE made (a INT)", "read-only"),
        ("FROM read_csv('{lake}/private.csv')", "disabled"),
        ("FROM glob('{lake}/*')", "disabled"),
        ("COPY (SELECT 1) TO '{lake}/new.parquet'", "disabled"),
        ("ATTACH '{lake}/new.duckdb'", "disabled"),
        ("LOAD '{lake}/some.duckdb_extension'", "disabled"),
        ("SET enable_external_access = true", "locked"),
        ("SET memory_limit = '1TB'", "locked"),
        ("RESET lock_configuration", "locked"),
    ],
)
def test_duckdb_refuses(locked, archive, statement, cause):
    with locked.cursor() as cursor, pytest.raises(duckdb.Error, match=cause):
        cursor.execute(statement.format(lake=archive.parent / "lake")).fetchall()


def test_duckdb_still_reads_linked_files_but_no_python_variables(locked):
    variable = pa.table({"a": [1]})  # noqa: F841
    with locked.cursor() as cursor:
        assert cursor.sql("SELECT count(*) FROM lake").fetchall() == [(300,)]
        assert photozdb.attach(cursor).sql("SELECT count(photoz(lake)) FROM lake").fetchall() == [(300,)]
        with pytest.raises(duckdb.CatalogException):
            cursor.sql("FROM variable")


def test_serve_refuses_a_connection_that_it_cannot_lock(con, locked):
    with pytest.raises(PhotozError, match="read_only=True"):
        photozdb.serve(con, port=0)
    assert con.sql("SELECT current_setting('enable_external_access')").fetchall() == [(True,)]
    with pytest.raises(PhotozError, match="locked down already"):
        photozdb.serve(locked, port=0)


def test_command_mistakes(cli, archive, service):
    assert "no database" in cli.fails("serve")
    assert "no limit 'speed'" in cli.fails("serve", "--db", archive, "--limit", "speed=1")
    assert "whole number" in cli.fails("serve", "--db", archive, "--limit", "seconds")
    assert "no catalog 'nope'" in cli.fails("serve", "--db", archive, "--port", 0, "--catalog", "nope")
    assert "another --host or --port" in cli.fails("serve", "--db", archive, "--port", service.url.rpartition(":")[2])
