import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from xml.etree import ElementTree

import httpx
import pyarrow.parquet as pq
import pytest
import pyvo
import uvicorn

import photozdb
from photozdb.service.app import application
from photozdb.service.limits import Limits


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """A database with the catalogs qso, hidden and lake (linked), a table that is no catalog, and a second model."""
    folder = tmp_path_factory.mktemp("archive")
    (folder / "lake").mkdir()
    pq.write_table(photozdb.simulate(300, seed=3), folder / "lake" / "part.parquet")
    (folder / "lake" / "private.csv").write_text("password\nhunter2\n")
    with photozdb.connect(folder / "sky.duckdb") as con:
        photozdb.load(con, photozdb.simulate(30_000, seed=1), name="qso")
        odd = photozdb.simulate(500, seed=2)
        photozdb.load(
            con, odd.append_column('<img src=x> "&', odd["ebv"]).append_column("size", odd["ebv"]), name="odd"
        )
        photozdb.load(con, photozdb.simulate(100, seed=4), name="hidden")
        photozdb.load(con, folder / "lake", name="lake", link=True)
        photozdb.train(con, "odd", name="near", method="knn")
        con.execute("CREATE TABLE secret AS SELECT 'hunter2' AS password, 1.0 AS ra, 1.0 AS \"dec\"")
    return folder / "sky.duckdb"


@pytest.fixture(scope="session")
def direct(archive):
    """The rows of plain SQL on the same database."""

    with photozdb.connect(archive, read_only=True) as con:
        yield lambda query: con.sql(query).fetchall()


@dataclass
class Service:
    url: str
    http: httpx.Client

    # Hours of work, in no memory.
    ENDLESS = "SELECT COUNT(*) FROM qso AS a, qso AS b, qso AS c WHERE SIN(a.ra + b.ra + c.ra) > 2"
    # The first batches are sent before the last row fails.
    FAILS_LATE = (
        "SELECT a.ra, a.dec, a.u, CAST(CASE WHEN a.id = 10000029999 THEN 'x' ELSE '1' END AS INTEGER) "
        "FROM qso AS a, (SELECT TOP 30 id FROM lake) AS b"
    )

    @property
    def tap(self):
        return pyvo.dal.TAPService(f"{self.url}/tap")

    def sync(self, query, *, files=None, **parameters):
        form = {"LANG": "ADQL", "QUERY": query, **parameters}
        return self.http.post("/tap/sync", data=form, files=files)

    def submit(self, query, **parameters):
        response = self.http.post("/tap/async", data={"LANG": "ADQL", "QUERY": query, **parameters})
        assert response.status_code == 303, response.text
        return response.headers["location"]

    def wait_for(self, job, phase):
        self.until(lambda: self.http.get(f"{job}/phase").text == phase)

    @staticmethod
    def refusal(response, status=400):
        assert response.status_code == status, response.text[:500]
        (info,) = ElementTree.fromstring(response.content).findall(".//{*}INFO")
        assert info.get("value") == "ERROR"
        return info.text

    @staticmethod
    def until(condition):
        for _ in range(600):
            if outcome := condition():
                return outcome
            time.sleep(0.05)
        pytest.fail("it never happened")


@contextmanager
def running(database, folder, *options):
    log = folder / "log"
    words = [sys.executable, "-m", "photozdb", "serve", "--db", database, "--port", "0", *options]
    with log.open("w") as stderr:
        process = subprocess.Popen(words, stderr=stderr, stdin=subprocess.DEVNULL)
    try:
        Service.until(lambda: "/tap" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        url = re.search(r"http://[\d.:]+", log.read_text())[0]
        with httpx.Client(base_url=url, timeout=120) as http:
            yield Service(url, http)
    finally:
        process.terminate()
        process.wait(30)
    assert process.returncode == 0
    assert "Traceback" not in log.read_text(), log.read_text()


@pytest.fixture(scope="session")
def start():
    return running


@pytest.fixture(scope="session")
def embedded():
    """A service inside this process, which starts sooner. Its database must not be open here already."""

    @contextmanager
    def serving(database, **limits):
        with (
            photozdb.connect(database, read_only=True) as con,
            application(con, [], Limits.of({"queries": 1, "running_jobs": 1} | limits)) as app,
            socket.create_server(("127.0.0.1", 0)) as listener,
            httpx.Client(base_url=(url := f"http://127.0.0.1:{listener.getsockname()[1]}"), timeout=120) as http,
        ):
            server = uvicorn.Server(uvicorn.Config(app, log_config=None))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                yield Service(url, http)
            finally:
                server.should_exit = True
                thread.join()

    return serving


@pytest.fixture(scope="session")
def service(archive, tmp_path_factory):
    options = ["--limit=queries=2", *(f"--catalog={name}" for name in ("qso", "odd", "lake"))]
    with running(archive, tmp_path_factory.mktemp("service"), *options) as s:
        yield s


@pytest.fixture(scope="session")
def strict(archive, tmp_path_factory):
    """A service with limits that are easy to reach."""
    limits = "seconds=2 rows=20000 result_mb=30 upload_mb=1 queries=1 waiting=1 running_jobs=1 jobs_per_client=3"
    limits += " query_characters=500 memory_mb=100 spill_mb=1 stored_mb=1"
    with running(archive, tmp_path_factory.mktemp("strict"), *(f"--limit={limit}" for limit in limits.split())) as s:
        # Loading the libraries and kernels may take longer than a query is allowed.
        s.until(lambda: s.sync("SELECT photoz_pdf(19, 19, 19, 19, 19)", RESPONSEFORMAT="fits").is_success)
        yield s
