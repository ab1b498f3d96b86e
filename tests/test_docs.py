"""The manual's examples run. A page's `sh`, `python` and `sql` blocks run in order, in a folder of sample files.

A `text` block that follows a command is what it must print.
"""

import dataclasses
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from constants import ROOT

import photozdb
from photozdb.methods import mdn
from photozdb.training import templates

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = re.compile(r"^```(sh|python|sql)\n(.*?)^```(?:\s*^```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def write_samples():
    """Simulated stand-ins for the files that the pages name."""
    train, sky = (photozdb.simulate(800, seed=seed, filters="sdss").to_pandas() for seed in (1, 2))
    hsc = photozdb.simulate(800, seed=3, filters="hsc", wise=0).to_pandas().drop(columns="z_spec")
    own = {f"f_{band}": 10 ** ((23.9 - train[band]) / 2.5) for band in "griz"}
    own |= {f"e_{band}": own[f"f_{band}"] * train[f"{band}_err"] for band in "griz"}
    wise = ["w1mpro", "w1sigmpro", "w2mpro", "w2sigmpro"]
    tables = {
        "train": train,
        "sky": sky,
        "hsc": hsc,
        "own": train[["id"]].assign(**own),
        "optical": train.drop(columns=wise),
        "allwise": train[["ra", "dec", *wise]].dropna(),
    }
    for name, table in tables.items():
        table.to_parquet(f"{name}.parquet", index=False)
    for band, middle in zip("griz", (4700, 6200, 7500, 8900), strict=True):
        np.savetxt(f"{band}.txt", np.transpose([middle + np.array([-700, -600, 600, 700]), [0, 0.4, 0.4, 0]]))
    sky.assign(field=np.arange(len(sky)) % 3).to_parquet("lake", partition_cols=["field"], index=False)


@pytest.fixture(autouse=True)
def _brief_training(monkeypatch):
    """These tests are of the commands as they are written, and others are of how well a model learns."""
    brief = dataclasses.make_dataclass(
        "Settings",
        [("steps", int, 100), ("nets", int, 1), ("jitter", tuple[float, ...], (0.05,))],
        bases=(mdn.Settings,),
        frozen=True,
    )
    monkeypatch.setattr(mdn, "Settings", brief)
    monkeypatch.setattr(templates, "_SIMULATED_ROWS", 2_000)


@pytest.mark.filterwarnings("ignore::photozdb.PhotozWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if RUNNABLE.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_the_examples_run_and_print_what_the_page_shows(page, cli):
    write_samples()
    for language, code, shown in RUNNABLE.findall(page.read_text("utf-8")):
        printed = ""
        if language == "sql":
            printed = cli("sql", code).stdout
        elif language == "python":
            exec(code, {})
        else:
            for command in re.split(r"^photozdb ", code.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                printed = cli(*shlex.split(command, comments=True)).stdout
        assert not shown or printed == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = Path(page.parent, target) if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
