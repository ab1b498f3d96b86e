import re
import shutil
from xml.etree import ElementTree

import pytest
import pyvo
from astropy import units


def test_a_jobs_life(service, direct):
    job = service.tap.submit_job("SELECT 1")
    assert job.phase == "PENDING"
    job.query = "SELECT TOP 5 photoz(u, g, r, i, z) AS z_phot FROM qso"
    for duration in (30, 30.0, 29.5 * units.s, job.execution_duration / 20):
        job.execution_duration = duration
        assert job.execution_duration.sec == 30
    job.run().wait()
    wanted = direct("SELECT photoz(u, g, r, i, z) FROM qso LIMIT 5")
    assert list(job.fetch_result()["z_phot"]) == pytest.approx([z_phot for (z_phot,) in wanted])
    url = job.url
    assert "cannot be changed" in service.refusal(service.http.post(f"{url}/parameters", data={"QUERY": "SELECT 2"}))
    job.delete()
    assert "no such job" in service.refusal(service.http.get(f"{url}/results/result"), 404)


def test_a_failed_job_says_why(service):
    with pytest.raises(pyvo.dal.DALQueryError, match="no table 'secret'"):
        service.tap.run_async("SELECT * FROM secret")


def test_jobs_are_not_listed_and_their_text_stays_text(service):
    text = "</uws:runId><b>&\"'"
    job = service.submit("SELECT 1", RUNID=text, **{text.upper(): "1"})
    name = job.rpartition("/")[2]
    assert re.fullmatch("[0-9a-f]{32}", name)
    assert name not in service.http.get("/tap/async").text
    root = ElementTree.fromstring(service.http.get(job).content)
    assert root.find("{*}runId").text == text
    assert text.lower() in [parameter.get("id") for parameter in root.findall(".//{*}parameter")]


def test_a_client_can_shorten_its_jobs_times_but_not_lengthen_them(service):
    job = service.submit(service.ENDLESS, EXECUTIONDURATION="99999", DESTRUCTION="9999-01-01T00:00:00Z")
    assert service.http.get(f"{job}/executionduration").text == "600"
    assert not service.http.get(f"{job}/destruction").text.startswith("9999")
    service.http.post(f"{job}/executionduration", data={"EXECUTIONDURATION": "1"})
    service.http.post(f"{job}/phase", data={"PHASE": "RUN"})
    service.wait_for(job, "ERROR")
    assert "stopped after 1 s" in service.http.get(f"{job}/error").text
    service.http.post(f"{job}/destruction", data={"DESTRUCTION": "2001-01-01T00:00:00Z"})
    service.until(lambda: service.http.get(job).status_code == 404)


@pytest.mark.parametrize("ending", [{"PHASE": "ABORT"}, {"ACTION": "DELETE"}])
def test_an_ended_job_frees_the_only_cursor(strict, ending):
    endless = strict.submit(strict.ENDLESS, PHASE="RUN")
    strict.wait_for(endless, "EXECUTING")
    queued = strict.submit("SELECT 1", PHASE="RUN")
    assert strict.sync("SELECT 1").is_success
    assert strict.http.get(f"{queued}/phase").text == "QUEUED"
    strict.http.post(endless, data=ending)
    strict.wait_for(queued, "COMPLETED")
    for job in (endless, queued):
        strict.http.delete(job)


def test_limits_on_jobs_and_their_results(strict):
    large = strict.submit("SELECT TOP 5000 * FROM qso", PHASE="RUN")
    strict.wait_for(large, "ERROR")
    assert "may total 1 MB" in strict.http.get(f"{large}/error").text
    jobs = [strict.submit("SELECT 1") for _ in range(3)]
    assert strict.http.get(large).status_code == 404
    assert "may keep 3 jobs" in strict.refusal(strict.http.post("/tap/async", data={"QUERY": "SELECT 1"}), 429)
    for job in jobs:
        strict.http.delete(job)


def test_finished_jobs_make_way_and_unfetched_results_last(strict):
    def finished(query, client):
        headers = {"x-forwarded-for": client}
        form = {"LANG": "ADQL", "QUERY": query, "PHASE": "RUN", "FORMAT": "fits"}
        job = strict.http.post("/tap/async", data=form, headers=headers).headers["location"]
        strict.until(lambda: strict.http.get(f"{job}/phase").text in ("COMPLETED", "ERROR"))
        return job

    def phases(*jobs):
        return [answer.is_success and answer.text for answer in (strict.http.get(f"{job}/phase") for job in jobs)]

    first, fetched, third = (finished("SELECT 1", "192.0.2.1") for _ in range(3))
    strict.http.get(f"{fetched}/results/result")
    finished("SELECT 1", "192.0.2.1")
    assert phases(first, fetched, third) == ["COMPLETED", False, "COMPLETED"]

    # Two of these do not fit in stored_mb.
    large = "SELECT TOP 20000 id, ra, dec, u FROM qso"
    older, newer, strangers = (finished(large, client) for client in ("192.0.2.2", "192.0.2.2", "192.0.2.3"))
    assert phases(older, newer, strangers) == [False, "COMPLETED", "ERROR"]
    strict.http.delete(newer)


def test_the_services_own_limit_is_met_by_finished_jobs_too(embedded, archive):
    with embedded(shutil.copy(archive, "copy.duckdb"), jobs=1) as service:
        service.wait_for(done := service.submit("SELECT 1", PHASE="RUN"), "COMPLETED")
        service.submit("SELECT 1")
        assert service.http.get(done).status_code == 404
        assert "limit of 1 jobs" in service.refusal(service.http.post("/tap/async"), 503)


def test_shutting_down_stops_jobs_and_leaves_no_files(start, archive, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    with start(archive, tmp_path, "--limit", "queries=1", "--limit", "running_jobs=1") as service:
        service.wait_for(service.submit(service.ENDLESS, PHASE="RUN"), "EXECUTING")
        assert list(temporary.iterdir())
    assert not list(temporary.iterdir())
