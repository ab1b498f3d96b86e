import shutil

import pyarrow.parquet as pq
import pytest
from astropy.table import Table
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])


@pytest.fixture
def page(browser, service):
    page, requested, errors = browser.new_page(), [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(service.url)
    expect(page.locator("#bands input")).to_have_count(7)
    yield page
    page.close()
    assert not errors
    assert all(url.removeprefix("blob:").startswith(service.url) for url in requested)


def run(page, query):
    page.fill("#query", query)
    page.click("#run")


def test_holdings_and_an_example(page):
    expect(page.locator("#catalogs summary")).to_contain_text(["qso", "odd", "lake"])
    expect(page.locator("#models li")).to_contain_text(["sdss-wise-quasars@1", "near@1"])
    page.get_by_role("button", name="First rows").click()
    page.press("#query", "Control+Enter")
    expect(page.locator("#results tbody tr")).to_have_count(20)
    run(page, "SELECT id FROM qso")
    expect(page.locator("#status")).to_contain_text("The first 200 rows")
    expect(page.locator("#results td").first).to_have_text("10000000000")
    run(page, "SELECT photoz(u, g, r, i, z_spec) FROM qso")
    expect(page.locator("#status")).to_contain_text("Warning: in most rows, z lies far outside")


def test_text_stays_text(page):
    run(page, "SELECT TOP 1 '<img src=x>' AS \"<img>\" FROM odd")
    expect(page.locator("#results td")).to_have_text("<img src=x>")
    run(page, 'SELECT * FROM "<img src=x>"')
    expect(page.locator("#status")).to_contain_text("no table '<img src=x>'")
    expect(page.locator("#catalogs")).to_contain_text("<img src=x>")
    expect(page.locator("img")).to_have_count(0)


def test_upload_and_download(page):
    Table({"a": list(range(300))}).write("mine.vot", format="votable")
    page.set_input_files("#upload", "mine.vot")
    page.fill("#query", "SELECT 2 * a AS b FROM TAP_UPLOAD.mine")
    page.select_option("#format", "parquet")
    with page.expect_download() as download:
        page.click("#download")
    assert download.value.suggested_filename == "result.parquet"
    assert pq.read_table(download.value.path())["b"].to_pylist() == list(range(0, 600, 2))


def test_plot(page, direct):
    page.click("#plot")
    expect(page.locator("#estimate")).to_contain_text("too few usable bands")
    for band, magnitude in zip("ugriz", ["19.5", "19.2", "19.1", "19", "18.9"], strict=True):
        page.fill(f"#bands [name={band}]", magnitude)
    page.click("#plot")
    ((z_phot,),) = direct("SELECT photoz(19.5, 19.2, 19.1, 19, 18.9)")
    expect(page.locator("#estimate")).to_contain_text(f"z = {z_phot:.3f}")
    points = [tuple(map(float, pair.split(","))) for pair in page.get_attribute(".density", "points").split()]
    assert float(page.get_attribute(".interval", "width")) > 0
    assert points[0][0] < float(page.get_attribute(".peak", "x1")) < points[-1][0]
    assert max(y for _, y in points) - min(y for _, y in points) > 200
