"""The manual's examples run. A page's `sh`, `python` and `sql` blocks run in order, in a folder of sample files."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from constants import ROOT

import photozdb

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = re.compile(r"^```(sh|python|sql)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def write_samples():
    """Simulated stand-ins for the files that the pages name."""
    train, sky = (photozdb.simulate(1200, seed=seed).to_pandas() for seed in (1, 2))
    stars = photozdb.simulate(800, seed=3).to_pandas().drop(columns=["z_spec", "w1", "w2"])
    stars[["u", "g", "r"]] += [2.1, 0.9, 0.3]
    fluxes = {f"flux_{band}": 10 ** ((22.5 - train[band]) / 2.5) for band in "grz"}
    tables = {
        "train": train,
        "sky": sky,
        "stars": stars[:400],
        "targets": pd.concat([sky.assign(kind="QSO"), stars[400:].assign(kind="STAR")]),
        "decam": train[["id", "z_spec"]].assign(**fluxes, **{f"mw_transmission_{band}": 0.95 for band in "grz"}),
        "optical": train.drop(columns=["w1", "w2"]),
        "allwise": train[["ra", "dec", "w1", "w2"]].dropna().rename(columns={"w1": "w1mpro", "w2": "w2mpro"}),
        "matched": train.assign(fuv_ab=train.u + 1, nuv_ab=train.u + 0.5, j_ab=train.z - 0.2, k_ab=train.z - 0.5),
    }
    for name, table in tables.items():
        table.to_parquet(f"{name}.parquet", index=False)
    sky.assign(field=np.arange(len(sky)) % 3).to_parquet("lake", partition_cols=["field"], index=False)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if RUNNABLE.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, cli):
    write_samples()
    for language, code in RUNNABLE.findall(page.read_text()):
        if language == "sql":
            cli("sql", code)
        elif language == "python":
            exec(code, {})
        else:
            for command in re.split(r"^photozdb ", code.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                cli(*shlex.split(command, comments=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = Path(page.parent, target) if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
