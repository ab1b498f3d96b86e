"""The service behind nginx, set up as the manual says."""

import io
import re
import shutil
import socket
import subprocess
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pytest
from astropy.table import Table
from constants import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not on PATH")
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{ listen 127.0.0.1:{}; {} }}
    server {{ listen 127.0.0.1:{}; {} }}
}}
"""


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def proxies(service, tmp_path_factory):
    """The service through the manual's proxy, and through one that is left at HTTP/1.0."""
    folder = tmp_path_factory.mktemp("nginx")
    manual = re.search(r"```nginx\n(.*?)```", (ROOT / "docs" / "service.md").read_text(), re.DOTALL)[1]
    location = manual.replace("http://127.0.0.1:8000", service.url)
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = first.getsockname()[1], second.getsockname()[1]
    older = location.replace("proxy_http_version 1.1", "proxy_http_version 1.0")
    (folder / "nginx.conf").write_text(CONFIGURATION.format(ports[0], location, ports[1], older))
    with subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as nginx:
        try:
            service.until(lambda: all(map(is_listening, ports)))
            urls = [f"http://127.0.0.1:{port}" for port in ports]
            yield [replace(service, url=url, http=httpx.Client(base_url=url, timeout=60)) for url in urls]
        finally:
            nginx.terminate()


def test_clients_are_given_the_proxys_address(proxies):
    proxy = proxies[0]
    assert set(re.findall(r"http://127[\d.:]+", proxy.http.get("/tap/capabilities").text)) == {proxy.url}
    # Larger than nginx takes by default.
    Table({"a": np.arange(150_000)}).write("mine.fits")
    job = proxy.tap.submit_job(
        "SELECT COUNT(*) AS n FROM TAP_UPLOAD.mine", uploads={"mine": io.BytesIO(Path("mine.fits").read_bytes())}
    )
    assert job.run().wait().fetch_result()["n"][0] == 150_000
    assert job.url.startswith(proxy.url)
    assert job.result_uri.startswith(proxy.url)
    assert all(proxy.http.get(path).is_success for path in ("/", "/page/main.js", "/holdings"))


def test_the_proxy_says_whether_there_is_tls(service):
    headers = {"host": "archive.example", "x-forwarded-proto": "https"}
    assert ">https://archive.example/tap<" in service.http.get("/tap/capabilities", headers=headers).text


def test_a_late_failure_is_not_taken_for_a_result(proxies):
    manual, older = proxies
    with pytest.raises(httpx.RemoteProtocolError):
        manual.sync(manual.FAILS_LATE, FORMAT="csv")
    assert "Could not convert" in older.refusal(older.sync(older.FAILS_LATE, FORMAT="csv"))
    assert len(older.sync("SELECT ra, dec, u FROM qso", FORMAT="csv").text.split()) == 30_001
