"""What the papers used and reported, from published.toml."""

import io
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from photozdb.errors import PhotozError

PUBLISHED = "published_"
# Releases of one catalog, and readings of one cut, differ by a little.
_SIZE_TOLERANCE = 0.03


@dataclass(frozen=True)
class Paper:
    name: str
    citation: str
    catalog: str
    sizes: list[int]
    keys: list[str]
    published: str
    settings: dict[str, Any] = field(default_factory=dict)

    def beside(self, measured: pd.DataFrame) -> pd.DataFrame:
        """The table with each published figure after its measured one, and NaN where the paper has none."""
        figures = pd.read_csv(io.StringIO(self.published))
        if "correction" in figures:
            figures = figures.assign(correction=figures["correction"].str.split()).explode("correction")
        figures = figures.set_index(self.keys).add_prefix(PUBLISHED).reset_index()
        merged = measured.merge(figures.astype(measured[self.keys].dtypes), how="left", on=self.keys)
        return merged[[column for name in measured for column in (name, PUBLISHED + name) if column in merged]]

    def comparison(self, catalog: str, n_rows: int) -> str:
        """What a catalog's size says of whether it is the paper's."""
        sizes = f"The sample from {catalog!r} has {n_rows:,} rows, and the paper's from {self.catalog} had"
        if any(abs(n_rows / size - 1) <= _SIZE_TOLERANCE for size in self.sizes):
            return f"{sizes} {self.sizes[-1]:,}."
        return f"{sizes} {self.sizes[-1]:,}. This is not the paper's catalog, so expect other figures."


def get(name: str) -> Paper:
    papers = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    if name not in papers:
        raise PhotozError(f"no paper {name!r}. Choose one of: {', '.join(papers)}.")
    return Paper(name, **papers[name])
