"""An experiment's table as people read it: in the paper's sections, for a terminal or as Markdown."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from photozdb.papers import han, zhang
from photozdb.papers.published import PUBLISHED, Paper

_HEADINGS = {"delta_0_1": "δ0.1", "delta_0_2": "δ0.2", "delta_0_3": "δ0.3", "mae": "mae", "rms": "rms"}
_ZHANG_TITLES = {
    1: "one bin",
    2: "rf-knn, two bins",
    3: "rf-rf, two bins",
    4: "rf-knn, four bins",
    5: "rf-rf, four bins",
    6: "every scheme, with the cutoff correction and mdn",
}
LEGEND = "Published figures are in brackets. Each δ is a percentage."


def sections(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Titles and tables of text, from the table of either paper."""
    return _zhang(table) if "table" in table else _han(table)


def _han(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    variants = table["correction"].map(han.VARIANTS)
    keys = pd.DataFrame(
        {
            "method": table["method"].where(variants.isna(), table["method"] + ", " + variants),
            "μ": [_number(mu, 1) for mu in table["mu"]],
        }
    )
    rounds = table["rounds"].iloc[0]
    over = f"mean ± standard deviation of {rounds} rounds" if rounds > 1 else "one round"
    yield f"Table 1: {over}", keys.join(_cells(table, _HEADINGS, 3))
    accuracies = {"svm1_accuracy": "SVM1, z_phot 1.2 to 2.1", "svm2_accuracy": "SVM2, z_phot 0.3 to 1.2"}
    yield "The accuracy of the SVMs on the test rows (%)", keys.join(_cells(table, accuracies, 3))[variants.notna()]


def _zhang(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    table = table.assign(method=table["method"].where(table["cutoff"] == 0, table["method"] + ", cutoff"))
    for number, rows in table.groupby("table"):
        keys = ["sample", "method", "bins"] if number in (1, zhang.SUMMARY) else ["sample", "z_spec"]
        yield f"Table {number}: {_ZHANG_TITLES[number]}", rows[[*keys, "n"]].join(_cells(rows, _HEADINGS, 4))
    fitted = table[table["table"] < zhang.SUMMARY]
    yield "Settings", fitted[["sample", "method", "parameters"]].drop_duplicates().sort_values("sample", kind="stable")


def _number(value: Any, decimals: int) -> str:
    return "" if pd.isna(value) else f"{value:.{decimals}f}"


def _cells(table: pd.DataFrame, headings: dict[str, str], error_decimals: int) -> pd.DataFrame:
    """Each score that the table has, as `measured ± spread (published ± spread)`."""

    def figure(row: pd.Series, column: str, decimals: int) -> str:
        return " ± ".join(filter(None, (_number(row.get(name), decimals) for name in (column, f"{column}_sd"))))

    def cell(row: pd.Series, score: str) -> str:
        decimals = error_decimals if score in ("mae", "rms") else 2
        measured, published = figure(row, score, decimals) or "-", figure(row, PUBLISHED + score, decimals)
        return f"{measured} ({published})" if published else measured

    return pd.DataFrame(
        {heading: table.apply(cell, axis=1, score=score) for score, heading in headings.items() if score in table}
    )


def markdown(paper: Paper, notes: Sequence[str], table: pd.DataFrame) -> str:
    lines = [f"# The experiment of {paper.citation}", "", *(f"- {_escaped(note)}" for note in (*notes, LEGEND))]
    for title, section in sections(table):
        rows = [section.columns, ["---"] * section.shape[1], *section.astype(str).to_numpy()]
        lines += ["", f"## {title}", "", *(f"| {' | '.join(row)} |" for row in rows)]
    return "\n".join([*lines, ""])


def _escaped(text: str) -> str:
    """Notes quote the catalog's name and `--where`, which must not be read as Markdown or HTML."""
    return re.sub(r"[\\`*_\[\]<>|&~$#@:]", r"\\\g<0>", " ".join(text.split()))
