"""The strict service has one cursor for sync queries, so an answer shows that the query before it has stopped."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import pyvo

HUGE = "SELECT a.ra, b.ra FROM qso AS a, qso AS b"


def test_a_late_query_is_stopped_and_a_full_queue_refuses(strict):
    with ThreadPoolExecutor(3) as threads:
        *late, busy = sorted(threads.map(strict.sync, [strict.ENDLESS] * 3), key=lambda answer: answer.status_code)
    assert ["stopped after 2 s" in strict.refusal(answer) for answer in late] == [True, True]
    assert "busy" in strict.refusal(busy, 503)
    assert strict.sync("SELECT 1").is_success


def test_queries_stop_when_their_clients_leave(service):
    # More of each than the service has cursors. Left running, they would outlast the last query's patience.
    for _ in range(3):
        with pytest.raises(httpx.ReadTimeout):
            service.http.post("/tap/sync", data={"LANG": "ADQL", "QUERY": service.ENDLESS}, timeout=0.2)
    for _ in range(3):
        with service.http.stream("GET", "/tap/sync", params={"LANG": "ADQL", "QUERY": HUGE}) as response:
            assert b"<VOTABLE" in next(response.iter_bytes())
    assert service.sync("SELECT 1").is_success


def test_a_client_that_stops_reading_loses_its_cursor(strict):
    query = {"LANG": "ADQL", "QUERY": "SELECT TOP 20000 * FROM qso AS a JOIN qso AS b USING (id)"}
    with strict.http.stream("GET", "/tap/sync", params=query) as response:
        assert strict.sync("SELECT 1").is_success
        with pytest.raises(httpx.RemoteProtocolError):
            response.read()


def test_a_failure_after_the_first_rows_is_never_taken_for_a_result(service):
    response = service.sync(service.FAILS_LATE)
    assert response.status_code == 200
    ending = response.text.rpartition("</TR>")[2]
    assert ending.startswith('\n</TABLEDATA></DATA>\n</TABLE>\n<INFO name="QUERY_STATUS" value="ERROR">Could not')
    with pytest.raises(httpx.RemoteProtocolError):
        service.sync(service.FAILS_LATE, FORMAT="csv")


def test_rows_are_never_cut_short_silently(strict):
    with pytest.warns(pyvo.dal.DALOverflowWarning):
        assert len(strict.tap.run_sync("SELECT id FROM qso")) == 20_000
    for maxrec in ({}, {"MAXREC": 25_000}):
        assert "over 20,000 rows" in strict.refusal(strict.sync("SELECT id FROM qso", FORMAT="csv", **maxrec))
    assert len(strict.sync("SELECT id FROM qso", FORMAT="csv", MAXREC=20_000).text.split()) == 20_001


def test_result_size(strict):
    assert "over 30 MB" in strict.refusal(strict.sync("SELECT photoz_grid() FROM qso", FORMAT="fits"))


def test_memory(strict):
    assert "100 MB of memory" in strict.refusal(strict.sync("SELECT MEDIAN(a.ra + b.ra) FROM qso AS a, qso AS b"))
    assert strict.sync("SELECT COUNT(*) FROM qso").is_success


@pytest.mark.parametrize("length", [501, 100_000])
def test_query_length(strict, length):
    assert "500 characters" in strict.refusal(strict.sync("SELECT 1".ljust(length)), 413)


def test_upload_size_whether_or_not_it_is_declared(strict):
    assert "1 MB" in strict.refusal(strict.sync("SELECT 1", files={"part": bytes(2_000_000)}), 413)
    opening = b'--b\r\nContent-Disposition: form-data; name="part"; filename="a"\r\n\r\n'
    headers = {"content-type": "multipart/form-data; boundary=b"}
    response = strict.http.post("/tap/sync", content=iter([opening, bytes(2_000_000)]), headers=headers)
    assert "1 MB" in strict.refusal(response, 413)
