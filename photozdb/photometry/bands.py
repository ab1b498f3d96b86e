"""A band: a name that says its filter, a curve, an offset to AB and an extinction coefficient."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from photozdb.errors import PhotozError

_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
# Names that many surveys use, and that so say nothing of the filter.
PLAIN = ("u", "g", "r", "i", "z", "y")
UNKNOWN_FILTERS = "mag"


@dataclass(frozen=True)
class Band:
    name: str
    # speclite's name for the curve, or a user's own wavelengths in Å and responses, or None.
    curve: str | Sequence[Sequence[float]] | None = None
    wavelength: float | None = None
    offset: float = 0.0
    coefficient: float | None = None
    # Its filter set and its name within that, if it is a known band.
    filters: str | None = None
    short: str | None = None

    @classmethod
    def with_curve(cls, name: str, wavelengths: Sequence[float], responses: Sequence[float]) -> "Band":
        """A band of one's own. Wavelengths are in Å, and responses count photons."""
        curve = np.array([wavelengths, responses], float)
        mean = float(np.exp(_mean_over(curve, np.log(curve[0]))))
        return cls(name, curve.tolist(), round(mean), coefficient=extinction_coefficient(curve))

    def response(self) -> np.ndarray:
        """(2, points): wavelengths in Å, and the response at each."""
        if self.curve is None:
            raise PhotozError(f"band {self.name} has no filter curve. Give it one with: load --curve {self.name}=FILE")
        if not isinstance(self.curve, str):
            return np.array(self.curve, float)
        from speclite.filters import load_filter

        curve = load_filter(self.curve)
        return np.array([curve.wavelength, curve.response])


def _mean_over(curve: np.ndarray, values: np.ndarray) -> float:
    return float(np.average(values, weights=curve[1] * np.gradient(np.log(curve[0]))))


def extinction_coefficient(curve: np.ndarray) -> float:
    """By Fitzpatrick's (1999) law for R_V = 3.1, scaled by 0.86 as in Schlafly & Finkbeiner (2011)."""
    from astropy import units
    from dust_extinction.parameter_averages import F99

    per_micron = 1e4 / curve[0]
    # The law ends at 3.3 μm. Beyond, extinction falls in step with 1/λ.
    law = F99(Rv=3.1)(per_micron.clip(*F99.x_range) / units.micron) * np.minimum(per_micron / F99.x_range[0], 1)
    return round(0.86 * 3.1 * _mean_over(curve, law), 3)


def _filter_set(filters: str, entry: dict[str, Any]) -> dict[str, Band]:
    prefix, offsets = entry.get("prefix", f"{filters}_"), entry.get("offsets", [0.0] * len(entry["bands"]))
    rows = zip(entry["bands"], entry["curves"], entry["wavelengths"], offsets, entry["coefficients"], strict=True)
    return {
        short: Band(prefix + short, curve, wavelength, offset, coefficient, filters, short)
        for short, curve, wavelength, offset, coefficient in rows
    }


# Each filter set's bands by their short names, from blue to red; and every band by its name.
FILTER_SETS = {filters: _filter_set(filters, entry) for filters, entry in _TABLE.items()}
KNOWN = {band.name: band for bands in FILTER_SETS.values() for band in bands.values()}
WISE = tuple(FILTER_SETS["wise"])
_ALIASES = {alias: filters for filters, entry in _TABLE.items() for alias in entry.get("aliases", ())}


def filter_set(name: str) -> str:
    """The one spelling of a filter set's name."""
    return _ALIASES.get(name.strip().lower(), name.strip().lower())


def band_name(short: str, filters: str | None) -> str:
    """`g` is `ps1_g` in the filters ps1, `mine_g` in mine, and `mag_g` in unknown ones. `nuv` stays as it is."""
    if short.lower() not in PLAIN:
        return short
    if known := FILTER_SETS.get(filters or "", {}).get(short.lower()):
        return known.name
    prefix = re.sub(r"\W+", "_", filters or UNKNOWN_FILTERS, flags=re.ASCII).strip("_")
    return f"{prefix if prefix[:1].isalpha() else f'filters_{prefix}'}_{short.lower()}"


def short_name(name: str) -> str:
    """`g` for `ps1_g` or `mine_g`, and `nuv` for `galex_nuv`."""
    last = name.rpartition("_")[2].lower()
    return last if last in PLAIN or name.lower() in KNOWN else name


def error_name(band: str) -> str:
    return f"{band}_err"


def colour_name(blue: str, red: str) -> str:
    """`ps1_g_r`, `ps1_y_w1` or `galex_nuv_u`: the redder band leaves out a prefix that both have."""
    prefix = blue.removesuffix(short_name(blue))
    return f"{blue}_{red.removeprefix(prefix) if prefix + short_name(red) == red else red}"


def reference_band(names: Sequence[str]) -> int:
    """The index of the band whose magnitude is a model's input beside the colours: r, or else the middle one."""
    return next((index for index, name in enumerate(names) if short_name(name) == "r"), len(names) // 2)


def among(wanted: Iterable[str], available: Sequence[str], owner: str) -> list[str]:
    """The bands that an option lists, by their names or by short ones that are unambiguous, in `available`'s order."""
    chosen = set()
    for name in wanted:
        exact = [band for band in available if band.lower() == name.lower()]
        matches = exact or [band for band in available if short_name(band) == name.lower()]
        if not matches:
            raise PhotozError(f"{owner} has no band {name!r}. It has: {', '.join(available) or 'none'}.")
        if matches[1:]:
            raise PhotozError(f"in {owner}, band {name!r} could be {' or '.join(matches)}. Give its whole name.")
        chosen.add(matches[0])
    return [band for band in available if band in chosen]
