"""The tables in surveys.toml, and what a column's name says by itself."""

import functools
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from photozdb.photometry.bands import FILTER_SETS, PLAIN, WISE

_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Layout:
    """How one survey's product holds its bands."""

    name: str
    filters: str | None = None
    # Whether its names are any survey's, or else those that a view gives its bands.
    plain: bool = False
    whole: bool = False
    # The bands: an array in the filter set's order, or the first of these patterns to find three. With `mixes`, each
    # band takes the first pattern that finds it. `spellings` are the survey's own short names.
    array: str | None = None
    patterns: Sequence[str] = ()
    mixes: bool = False
    spellings: dict[str, str] = field(default_factory=dict)
    # Whether the patterns also find W1 and W2, in AB; and whether the names leave open that a band is in AB already.
    wise: bool = False
    ambiguous: bool = False
    # The unit of fluxes; None for magnitudes.
    unit: str | None = None
    # "published", "dereddened" but not yet AB, or "corrected". With `yields`, a table that gives no extinction is
    # read by a dereddened layout instead, if it has one.
    state: str = "published"
    yields: bool = False
    # The layout to read instead, if the table has it too and these magnitudes miss the light of many of its objects.
    for_galaxies: str | None = None
    coefficients: dict[str, float] = field(default_factory=dict)
    # Errors in the bands' unit, or else inverse variances of fluxes, or else signal-to-noise ratios.
    errors: Sequence[str] = ()
    ivars: Sequence[str] = ()
    ivar_unit: str | None = None
    snrs: Sequence[str] = ()
    # A count that is 0 where the band was not observed.
    exposures: str | None = None
    # Whether a magnitude with no error is an upper limit; and columns with a letter for each band, U for a limit.
    limits: bool = False
    quality: Sequence[str] = ()
    # A table must have one of `marks`, all of `needs` and none of `unless`.
    marks: Sequence[str] = ()
    needs: Sequence[str] = ()
    unless: Sequence[str] = ()
    # The columns that hold its ids, or that make one together, each shifted by so many bits.
    id: Sequence[str] = ()
    id_bits: dict[str, int] = field(default_factory=dict)
    # Whether people have looked at its redshifts. Such a catalog's WISE is Vega.
    vetted: bool = False
    # Whether its northern rows come from BASS and MzLS.
    north: bool = False


@dataclass(frozen=True)
class ExtinctionColumns:
    array: str | None = None
    pattern: str = ""
    filters: str | None = None
    transmission: bool = False
    direct: bool = False
    old: bool = False
    needs: Sequence[str] = ()

    @functools.cached_property
    def names(self) -> set[str]:
        if self.array:
            return {self.array, *(f"{self.array}_{place}" for place in range(6))}
        return {self.pattern.format(band=band) for band in (*PLAIN, *WISE)}


def _layout(entry: dict[str, Any]) -> Layout:
    return Layout(**_TABLES["shared"].get(entry.pop("like", None), {}) | entry)


NAMES: dict[str, Any] = _TABLES["names"]
KIND_CODES: dict[str, dict[str, str]] = _TABLES["kind_codes"]
OLD_SDSS_COEFFICIENTS: dict[str, float] = _TABLES["old_coefficients"]
NORTH: dict[str, Any] = _TABLES["north"]
EXTINCTION = [ExtinctionColumns(**entry) for entry in _TABLES["extinction"]]
LAYOUTS = list(map(_layout, _TABLES["layouts"]))
COMPANIONS = list(map(_layout, _TABLES["companions"]))


@functools.lru_cache(maxsize=8192)
def key(name: str) -> str:
    """A heading such as `Z Spec` or `RA (deg)`, as the tables would name it."""
    return re.sub(r" [(\[].*[)\]]$", "", name.strip()).lower().replace(" ", "_")


def extinction_columns(names: Iterable[str]) -> list[str]:
    """Those of a table's columns that `load` would take for extinction still to be removed."""
    keys = {name: key(name) for name in names}
    present = set(keys.values())
    wanted = set(NAMES["ebv"]).union(*(entry.names for entry in EXTINCTION if present >= set(entry.needs)))
    return [name for name, spelling in keys.items() if spelling in wanted]


@functools.cache
def _published() -> dict[str, tuple[str, Layout]]:
    """Each column name that says its band, with the band and the layout."""
    plain = {pattern for layout in LAYOUTS if layout.plain for pattern in layout.patterns}
    columns: dict[str, tuple[str, Layout]] = {}
    for layout in (layout for layout in (*LAYOUTS, *COMPANIONS) if layout.filters):
        bands = FILTER_SETS[str(layout.filters)] | (FILTER_SETS["wise"] if layout.wise else {})
        for place, (short, band) in enumerate(bands.items(), 1):
            patterns = [f"{layout.array}[{place}]"] if layout.array else set(layout.patterns) - plain
            columns |= {name.format(band=layout.spellings.get(short, short)): (band.name, layout) for name in patterns}
    return columns


def published_band(column: str) -> str | None:
    """The band of a survey's own column, such as `gPSFMag` or `psfmag[2]`. None for a plain name, such as `gmag`."""
    return _published().get(column.lower(), (None,))[0]


def layout_of(column: str) -> Layout | None:
    """The layout whose own column this is."""
    return _published()[column.lower()][1] if published_band(column) else None


def is_corrected(column: str) -> bool:
    return (layout := layout_of(column)) is not None and layout.state == "corrected"
