"""The query page, in Chromium."""

import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord
from playwright.sync_api import expect, sync_playwright

import photozdb

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
OFFLINE = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
QUASAR = dict(zip("ugriz", ["19.5", "19,2", "19.1", "19", "18.9"], strict=True))
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in OFFLINE.split()]
        with playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags) as browser:
            yield browser


@pytest.fixture
def page(browser, service):
    page, requested, errors = browser.new_page(), [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(service.url)
    expect(page.locator("main")).to_be_visible()
    yield page
    page.close()
    assert not errors
    assert all(url.startswith("http://127.0.0.1:") for url in requested)


def run(page, query, button="#run"):
    page.fill("#query", query)
    page.click(button)


def type_in(page, magnitudes):
    for band, magnitude in magnitudes.items():
        page.fill(f"#inputs [name={band}]", magnitude)
    page.click("#estimate")


def test_a_search_finds_an_object_and_a_click_shows_it(page, direct):
    ((name, ra, dec, z_phot),) = direct("SELECT id, ra, dec, photoz(s) FROM qso AS s LIMIT 1 OFFSET 7")
    page.select_option("#catalog", "qso")
    expect(page.locator("#catalog")).to_contain_text("qso (30,000 rows)")
    expect(page.locator("#map .cell").first).to_be_attached()
    page.fill("#position", SkyCoord(ra, dec, unit="deg").to_string("hmsdms", sep=":"))
    page.fill("#radius", "0,5")
    page.select_option("#radius-unit", "arcsec")
    page.press("#position", "Enter")
    expect(page.locator("#results tbody tr")).to_contain_text([str(name)])
    page.click("#results tbody tr")
    expect(page.locator(".headline")).to_contain_text(re.compile(f"z = {z_phot:.3f} .* Object {name}"))
    expect(page.locator("#answer dt")).to_contain_text(["odds", "second peak", "star", "galaxy", "quasar"])
    expect(page.locator("#answer figcaption span")).to_contain_text(["p(z)", "estimate", "central 68%"])

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.click("#map svg")
    page.press("#position", "Enter")
    expect(page.locator("#results tbody tr")).to_have_count(1)
    expect(page.locator("#results")).not_to_contain_text(str(name))


def test_positions_as_people_type_them(page):
    accepted = {
        "150.1 -0.5": (150.1, -0.5),
        "150.1,2.2": (150.1, 2.2),
        "150,1 −0,5": (150.1, -0.5),
        "150, 2": (150, 2),
        "10:00:24 -00:30:00": (150.1, -0.5),
        "10 00 24.0 02 12 00": (150.1, 2.2),
        "10h00m24s +2°12′": (150.1, 2.2),
        "150d06m -0d30m": (150.1, -0.5),
        "SDSS J100024.00-003000.0": (150.1, -0.5),
    }
    refused = ["", "M31", "150.1", "361 0", "10 91", "25:00:00 +00:00:00", "10:61:00 +00:00:00", "150.1 2.2 3.3"]
    parsed = page.evaluate(
        """async (texts) => {
          const { parsePosition } = await import("./page/numbers.js");
          return texts.map((text) => { try { return parsePosition(text); } catch { return null; } });
        }""",
        [*accepted, *refused],
    )
    assert parsed == [*map(pytest.approx, accepted.values()), *[None] * len(refused)]


def test_a_query_is_never_lost(page, browser):
    mine, editor = "SELECT 'δ & #1 + 50%'\nFROM qso", page.locator("#query")
    editor.fill(mine)
    address = page.evaluate("location.href")
    page.reload()
    expect(editor).to_have_value(mine)
    page.get_by_role("button", name="First rows").click()
    expect(editor).not_to_have_value(mine)
    page.go_back()
    expect(editor).to_have_value(mine)
    page.get_by_role("button", name="Cone search").click()
    page.select_option("#history", mine)
    expect(editor).to_have_value(mine)
    with browser.new_page() as stranger:
        stranger.goto(address)
        expect(stranger.locator("#query")).to_have_value(mine)


def test_mistakes_are_marked_and_text_stays_text(page):
    run(page, "SELECT '𝛿',\n  z_spce\nFROM qso")
    expect(page.locator("#mistake mark")).to_have_text("z_spce")
    expect(page.locator("#status")).to_contain_text('column "z_spce" not found. Did you mean z_spec')
    run(page, "SELECT TOP 1 '<img src=x>' AS \"<img>\" FROM odd")
    expect(page.locator("#results td")).to_have_text("<img src=x>")
    run(page, 'SELECT * FROM "<img src=x>"')
    expect(page.locator("#status")).to_contain_text("no table '<img src=x>'")
    expect(page.locator("#catalogs")).to_contain_text("<img src=x>")
    expect(page.locator("#functions")).to_contain_text("photoz_prob(z_min, z_max, s)")
    expect(page.locator("img")).to_have_count(0)

    page.context.set_offline(True)
    page.click("#run")
    expect(page.locator("#status")).to_contain_text("cannot be reached")


def test_a_slow_query_is_cancelled_or_goes_on_as_a_job(page, service):
    run(page, service.ENDLESS)
    page.click("#cancel")
    expect(page.locator("#status")).to_have_text("Cancelled.")
    page.click("#run")
    page.get_by_role("button", name="Continue as a job").click()
    expect(page.locator("#jobs li")).to_contain_text("Running")
    page.reload()
    page.locator("#jobs").get_by_role("button", name="Cancel").click()
    expect(page.locator("#jobs li")).to_have_count(0)

    run(page, "SELECT TOP 9000 * FROM qso", "#as-job")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#status")).to_contain_text("The first 200 rows")
    expect(page.locator("#results td").first).to_have_text("10000000000")


def test_a_download_says_that_it_has_a_warning_or_was_cut_short(page, strict):
    page.goto(strict.url)
    page.select_option("#format", "parquet")
    with page.expect_download() as download:
        run(page, "SELECT photoz(u, g, r, i, z_spec) FROM qso", "#download")
    assert download.value.suggested_filename == "result.parquet"
    assert len(pq.read_table(download.value.path())) == 20_000
    expect(page.locator("#jobs .warning")).to_contain_text(["cut short", "z lies far outside"])


@pytest.mark.filterwarnings("ignore::photozdb.PhotozWarning")
def test_a_file_is_read_as_load_reads_it(page):
    mine = photozdb.simulate(30, seed=8).to_pandas()
    Path("broken.fits").write_bytes(b"SIMPLE  = damaged")
    page.set_input_files("#upload", "broken.fits")
    expect(page.locator("#upload-status")).to_contain_text("Error: cannot read upload")
    run(page, "SELECT TOP 3 id FROM qso")
    expect(page.locator("#results tbody tr")).to_have_count(3)

    mine.to_csv("mine.csv", index=False)
    page.set_input_files("#upload", "mine.csv")
    expect(page.locator("#results tbody tr")).to_have_count(30)
    expect(page.locator("#decisions")).to_contain_text("E(B−V) from ebv")
    with photozdb.connect(":memory:") as con:
        photozdb.load(con, "mine.csv")
        ((z_phot,),) = con.sql("SELECT photoz(mine) FROM mine LIMIT 1").fetchall()
    expect(page.locator("#results tbody tr").first).to_contain_text(f"{z_phot:.4f}")
    page.click("#results tbody tr")
    expect(page.locator(".headline")).to_contain_text(f"z = {z_phot:.3f}")

    page.click("#remove-upload")
    page.click("#run")
    expect(page.locator("#status")).to_contain_text("Choose one above")


def test_one_object_under_each_model(page, direct):
    headline, call = page.locator(".headline"), "photoz(19.5, 19.2, 19.1, 19, 18.9, {})"
    arguments = ["kind := NULL", "kind := 'galaxy'", "model := 'near'"]
    (either, galaxy, near), *_ = direct(f"SELECT {', '.join(map(call.format, arguments))}")
    page.click("#estimate")
    expect(headline).to_have_text("No estimate")
    type_in(page, QUASAR)
    page.mouse.move(*page.locator("#inputs [name=z]").evaluate("n => [n.offsetLeft + 9, n.offsetTop + 9]"))
    page.focus("#inputs [name=z]")
    page.mouse.wheel(0, 100)
    expect(headline).to_contain_text(f"z = {either:.3f}")
    page.select_option("#kind", "galaxy")
    expect(headline).to_contain_text(f"z = {galaxy:.3f} if it is a galaxy")
    page.select_option("#model", "near@1")
    expect(headline).to_contain_text(f"z = {near:.3f}")
    expect(page.locator("#inputs [name=z]")).to_have_value("18.9")

    page.select_option("#model", "sdss-sky@1")
    type_in(page, {"u": "99", "g": "", "z": "2.1", "w1": "18.5", "w2": "18.2"})
    expect(page.locator(".flags b")).to_contain_text(["g not observed", "u not detected", "z out of range"])
    type_in(page, {"r": "19.1.1"})
    expect(page.locator("#object-status")).to_contain_text("r cannot be “19.1.1”")
    expect(headline).to_have_count(0)
