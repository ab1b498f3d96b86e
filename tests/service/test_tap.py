import gzip
import io
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow.parquet as pq
import pytest
import pyvo
from astropy.table import Table
from constants import ROOT

import photozdb
from photozdb.adql.estimators import ESTIMATORS
from photozdb.model.outputs import OUTPUTS
from photozdb.service.worker import Worker

ESTIMATES = "SELECT id, photoz(u, g, r, i, z, w1, w2) AS z_phot FROM qso"
READERS = {
    "votable": lambda file: Table.read(file, format="votable"),
    "csv": lambda file: Table.read(file, format="ascii.csv"),
    "fits": lambda file: Table.read(file, format="fits"),
    "parquet": lambda file: pq.read_table(file).to_pandas(),
}


@pytest.fixture(scope="module")
def expected(direct):
    ids, estimates = zip(*direct(ESTIMATES), strict=True)
    return list(ids), np.array(estimates, float)


@pytest.mark.parametrize("name", READERS)
def test_each_format_holds_what_sql_gives(service, expected, name):
    result = READERS[name](io.BytesIO(service.sync(ESTIMATES, RESPONSEFORMAT=name).content))
    assert list(result["id"]) == expected[0]
    np.testing.assert_allclose(np.ma.filled(np.ma.asarray(result["z_phot"]), np.nan), expected[1], atol=1e-4)


def test_results_have_units_and_name_their_model(service, direct):
    result = service.tap.run_sync("SELECT TOP 3 ra, r - i AS u, photoz('near', u, g, r, i, z) AS z_phot FROM lake")
    wanted = direct("SELECT photoz(u, g, r, i, z, model := 'near') FROM lake LIMIT 3")
    assert list(result["z_phot"]) == pytest.approx([z_phot for (z_phot,) in wanted])
    assert [(f.unit, f.ucd) for f in result.fielddescs] == [
        ("deg", "pos.eq.ra;meta.main"),
        (None, None),
        (None, "src.redshift.phot"),
    ]
    assert [model["model"] for model in json.loads(result.resultstable.params[0].value)["models"]] == ["near"]


def test_each_query_gets_its_own_warnings(service):
    vega = "SELECT photoz(u, g, r, i, z, w1 - 2.699, w2 - 3.339) FROM qso"
    for query, count in ((vega, 1), (ESTIMATES, 0), (vega, 1)):
        result = service.tap.run_sync(query.replace("SELECT", "SELECT TOP 3000"))
        texts = [result.infos.get("WARNING"), result.status[1], result.to_table().meta.get("description")]
        assert ["Vega" in (text or "") for text in texts] == [bool(count)] * 3
        assert not re.search(":=|--", str(texts))


def test_dali_types(service):
    query = "SELECT TOP 1 POINT(ra, dec), CIRCLE(ra, dec, 1), CAST('2027-01-31T12:00:00' AS TIMESTAMP) AS t FROM qso"
    result = service.tap.run_sync(query)
    declared = [(field.xtype, field.datatype, field.arraysize) for field in result.fielddescs]
    assert declared == [("point", "double", "2"), ("circle", "double", "3"), ("timestamp", "char", "*")]
    assert result["t"][0].startswith("2027-01-31T12:00:00")


def test_the_row_form_gives_what_sql_does_and_every_field_is_described(service, direct):
    result = service.tap.run_sync("SELECT photoz_full(':quasar', lake) AS f FROM lake")
    wanted = direct("SELECT unnest(photoz_full(lake, kind := 'quasar')) FROM lake")
    assert [(field.name, field.ucd) for field in result.fielddescs] == [(f"f.{o.field}", o.ucd) for o in OUTPUTS]
    assert list(result["f.z"]) == pytest.approx([row[0] for row in wanted])


def test_a_description_says_whether_extinction_was_removed(embedded):
    with photozdb.connect("sky.duckdb") as con:
        published = photozdb.simulate(50, filters="ps1")
        photozdb.load(con, published, name="clean")
        names = {f"ps1_{band}": f"{band}PSFMag" for band in "grizy"}
        photozdb.load(con, published.to_pandas()[list(names)].rename(columns=names), name="dusty")
    with embedded("sky.duckdb") as service:
        clean, dusty = service.http.get("/holdings").json()["tables"]
        assert ["not removed" in table["description"] for table in (clean, dusty)] == [False, True]
        assert dusty["description"] in service.http.get("/tap/tables/dusty").text
        assert (clean["model"], dusty["model"]) == ("ps1-sky@1", "ps1-sky@1")


def test_a_map_is_worked_out_once_even_if_it_fails(embedded, monkeypatch):
    with photozdb.connect("sky.duckdb") as con:
        photozdb.load(con, photozdb.simulate(50), name="sky")
    asked, answer = [], Worker.answer
    monkeypatch.setattr(Worker, "answer", lambda *arguments: asked.append(1) or answer(*arguments))
    with embedded("sky.duckdb", rows=5) as service:
        for _ in range(2):
            assert "too large to map" in service.refusal(service.http.get("/coverage?table=sky"))
        assert "no catalog" in service.refusal(service.http.get("/coverage?table=sky_raw"), 404)
    assert asked == [1]


def test_a_database_of_the_first_release_is_served_unchanged(embedded):
    fixtures = ROOT / "tests" / "fixtures" / "format-1"
    content = gzip.decompress((fixtures / "database.duckdb.gz").read_bytes())
    Path("old.duckdb").write_bytes(content)
    with embedded("old.duckdb") as service:
        holdings = service.http.get("/holdings").json()
        assert all(service.sync(query).is_success for query in holdings["examples"].values())
        assert {table["model"] for table in holdings["tables"]} == {"mdn@1"}
        query = "SELECT photoz(s), photoz(u, g, r, i, z, w1, w2) FROM sky AS s"
        by_row, by_bands = pq.read_table(io.BytesIO(service.sync(query, FORMAT="parquet").content)).columns
        assert by_row == by_bands
        assert by_row.null_count < len(by_row)
    assert Path("old.duckdb").read_bytes() == content


@pytest.mark.filterwarnings("ignore::pyvo.dal.DALOverflowWarning")
@pytest.mark.parametrize(("maxrec", "status"), [(0, "OVERFLOW"), (299, "OVERFLOW"), (300, "OK"), (10**12, "OK")])
def test_maxrec(service, maxrec, status):
    result = service.tap.run_sync("SELECT id FROM lake ORDER BY id DESC", MAXREC=maxrec)
    assert list(result["id"] % 1000) == list(range(299, -1, -1))[:maxrec]
    assert result.status[0] == status


def test_table_functions_and_repeated_names(service, direct):
    result = service.tap.run_sync("SELECT n, mae FROM photoz_metrics('lake', z_spec, photoz(u, g, r, i, z))")
    wanted = direct("SELECT n, mae FROM photoz_metrics('lake', z_spec, photoz(u, g, r, i, z))")
    assert (result["n"][0], result["mae"][0]) == pytest.approx(wanted[0])
    assert len(service.tap.run_sync("SELECT id FROM xmatch('lake', 'lake', 1) WHERE separation_arcsec = 0")) == 300
    both = service.sync("SELECT a.ra, b.ra FROM lake AS a JOIN lake AS b USING (id)", FORMAT="parquet")
    assert len(set(pq.read_table(io.BytesIO(both.content)).column_names)) == 2


def test_only_the_chosen_catalogs_are_described(service, archive):
    tap = service.tap
    assert {name for name in tap.tables.keys() if "." not in name} == {"qso", "odd", "lake"}  # noqa: SIM118
    columns = {column.name: (column.unit, column.ucd) for column in tap.tables["odd"].columns}
    assert columns["u"] == ("mag", "phot.mag")
    listed = tap.run_sync("SELECT TAP_SCHEMA.columns.column_name FROM tap_schema.columns WHERE table_name = 'odd'")
    assert list(listed["column_name"]) == list(columns)
    assert len(tap.run_sync(f"SELECT TOP 1 {', '.join(columns)} FROM odd").fieldnames) == len(columns)
    for path in ("/holdings", "/tap/tables", "/tap/capabilities", "/tap/examples"):
        assert not re.search(f"hidden|secret|qso_raw|{archive.parent.name}", service.http.get(path).text)


def test_functions_and_limits_are_declared_and_examples_run(service):
    tap = service.tap
    language = tap.get_tap_capability().get_adql()
    assert all(
        language.get_udf(name) for name in [*ESTIMATORS, "ab", "nanomaggies", "photoz_grid", "bit_and", "coalesce"]
    )
    assert tap.hardlimit == 10_000_000
    assert [len(example.execute()) > 0 for example in tap.examples] == [True] * 6


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT * FROM hidden", "no table 'hidden'"),
        ("SELECT nope FROM qso", '"nope" not found'),
        ("SELECT q.z_spce FROM qso AS q", "Did you mean z_spec.*line 1, column 10"),
        ("SELECT ra FROM qso, lake", "two tables have a column"),
        ("SELECT ra, COUNT(*) FROM qso", "must be in GROUP BY"),
        ("SELECT BIT_AND(ra, 1) FROM qso", "cannot take DOUBLE"),
        ("SELECT photoz('near', u, g, r) FROM qso", "^model 'near' takes u, g, r, i, z.*name goes first"),
        ("SELECT photoz_prob(4, 3, qso) FROM qso", "Swap its ends"),
        ("SELECT photoz_prob(u, g, r, i, z, 3, 4) FROM qso", r"photoz_prob\(z_min, z_max, s\).*column 8"),
        ("SELECT photoz(qso, NULL, NULL) FROM qso", "alias is no number"),
        ("SELECT 1 AS _photozdb_loaded", "service's own"),
        ("SELECT photoz(r) FROM qso AS r", "another alias"),
        ("SELECT photoz(s) FROM (SELECT ra, dec FROM qso) AS s", "no built-in model"),
        ("SELECT photoz(s) FROM (SELECT u, g, r, i, z, 1 AS ebv FROM qso) AS s", "may not be corrected"),
        ("SELECT photoz('nope', u, g, r, i, z) FROM qso", "^no model 'nope'"),
        ("SELECT photoz_pdf('near', u, g, r, i, z) FROM qso", "gives no p"),
        ("SELECT CAST('<b>&' AS INTEGER)", "'<b>&'"),
        (f"SELECT a || a FROM (SELECT '{'x' * 600}' AS a) AS t", "over 1000 characters"),
        ("SELECT CAST(photoz_grid() AS VARCHAR)", "over 1000 characters"),
        ("SELECT " + ", ".join(["photoz_grid()"] * 50), "fewer columns"),
    ],
    ids=lambda text: text[:40],
)
def test_errors_reach_pyvo(service, query, cause):
    with pytest.raises(pyvo.dal.DALQueryError, match=cause) as caught:
        service.tap.run_sync(query)
    assert not re.search(r"\.py|:=|--|Binder|photozdb |\bload\b", str(caught.value))


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"LANG": "SQL"}, "LANG=ADQL"),
        ({"MAXREC": "-1"}, "whole number"),
        ({"RESPONSEFORMAT": "text/csv\r\nX-Injected: 1"}, "Choose one of"),
        ({"REQUEST": "other"}, "doQuery"),
    ],
)
def test_bad_parameters(service, parameters, cause):
    assert cause in service.refusal(service.sync("SELECT 1", **parameters))


def test_text_stays_text(service):
    text = "</TD><x a='&amp;'>]]> δ"
    literal = text.replace("'", "''")
    response = service.http.get("/tap/sync", params={"lang": "ADQL", "query": f"SELECT '{literal}' AS \"{text}\""})
    root = ElementTree.fromstring(response.content)
    assert (root.find(".//{*}FIELD").get("name"), root.find(".//{*}TD").text) == (text, text)


def test_files_that_change_under_the_service(embedded, tmp_path, cli, capsys):
    file = tmp_path / "linked.parquet"
    pq.write_table(photozdb.simulate(100), file)
    with photozdb.connect("sky.duckdb") as con:
        photozdb.load(con, file, name="lake", link=True)
    with embedded("sky.duckdb") as service:
        # The manual's way to update a served database.
        cli("load", file, "--name", "added", "--db", shutil.copy("sky.duckdb", "next.duckdb"))
        shutil.move("next.duckdb", "sky.duckdb")
        assert "no table 'added'" in service.refusal(service.sync("SELECT * FROM added"))
        assert service.sync("SELECT COUNT(*) FROM lake", FORMAT="csv").text.split() == ["count", "100"]
        file.write_text("no longer Parquet")
        assert "linked.parquet" not in service.refusal(service.sync("SELECT * FROM lake"), 500)
    assert "linked.parquet" in capsys.readouterr().err


def test_answers_are_not_crossed(service, expected):
    def ask(place):
        query = f"{ESTIMATES} WHERE id = {expected[0][place]}"
        return [float(cell) for cell in service.sync(query, FORMAT="csv").text.split()[1].split(",")]

    with ThreadPoolExecutor(32) as threads:
        ids, estimates = zip(*threads.map(ask, range(64)), strict=True)
    assert list(ids) == expected[0][:64]
    np.testing.assert_allclose(estimates, expected[1][:64], atol=1e-4)


@pytest.fixture
def stilts(monkeypatch):
    if not shutil.which("stilts"):
        pytest.skip("stilts is not on PATH")
    # Java's optimising compiler costs so short a run more than it saves.
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")


def test_stilts_tapquery(stilts, service, expected):
    query = ESTIMATES.replace("SELECT", "SELECT TOP 5")
    words = ["stilts", "tapquery", f"tapurl={service.url}/tap", "sync=true", "ofmt=csv", f"adql={query}"]
    result = READERS["csv"](io.BytesIO(subprocess.run(words, capture_output=True, check=True).stdout))
    np.testing.assert_allclose(result["z_phot"], expected[1][:5], atol=1e-4)


def test_taplint(stilts, service):
    words = ["stilts", "taplint", f"tapurl={service.url}/tap", "report=EWS"]
    report = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    assert "S-MDQ-QNUM" in report
    # taplint wants a service with uploads to fetch them by URL too. This one will not, and does not claim to.
    (complaint,) = re.findall("^[EW]-.*", report, re.MULTILINE)
    assert re.match("E-CAP-MUPM.*#upload-http not declared", complaint)
