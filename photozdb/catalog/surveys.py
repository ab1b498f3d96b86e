"""The tables in surveys.toml, and the SQL of the formulas that use them."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from photozdb.sqltext import script

_SURVEYS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Band:
    offset: float = 0.0
    coefficient: float = 0.0


def _bands(entry: dict[str, Any]) -> dict[str, Band]:
    return dict(zip(entry["bands"], map(Band, entry["offsets"], entry["coefficients"]), strict=True))


FILTERS = {name: _bands(entry) for name, entry in _SURVEYS["filters"].items()}
WISE = _bands(_SURVEYS["wise"])
OLD_SDSS_COEFFICIENTS = dict(zip(FILTERS["sdss"], _SURVEYS["filters"]["sdss"]["old_coefficients"], strict=True))
OPTICAL = tuple(dict.fromkeys(band for bands in FILTERS.values() for band in bands))
KNOWN_BANDS = (*OPTICAL, *WISE)
NAMES: dict[str, Any] = _SURVEYS["names"]
EXTINCTION: list[dict[str, Any]] = _SURVEYS["extinction"]
LAYOUTS: list[dict[str, Any]] = _SURVEYS["layouts"]
_ALIASES = {alias: name for name, entry in _SURVEYS["filters"].items() for alias in entry.get("aliases", ())}


def filter_set(name: str) -> str:
    """The one spelling of a filter set's name."""
    return _ALIASES.get(name.strip().lower(), name.strip().lower())


def formula(name: str, **parts: str) -> str:
    """An expression from sql/, on one line and without its comment, since it goes inside other SQL."""
    lines = (line.strip() for line in script(name).splitlines() if not line.startswith("--"))
    return " ".join(lines).format(**parts)


def double(sql: object) -> str:
    return f"CAST({sql} AS DOUBLE)"


def corrected(magnitude: str, offset: object, coefficient: object, ebv: str) -> str:
    parts = {"magnitude": magnitude, "offset": offset, "coefficient": coefficient, "ebv": ebv}
    return formula("corrected", **{key: double(part) for key, part in parts.items()})


def nanomaggies(flux: str, transmission: str) -> str:
    return formula("nanomaggies", flux=double(flux), transmission=double(transmission))
