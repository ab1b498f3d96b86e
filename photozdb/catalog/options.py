"""The layout options: what a file does not say itself."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from photozdb.catalog.column_map import ROLES, Curve
from photozdb.errors import PhotozError, one_line
from photozdb.photometry.bands import KNOWN, PLAIN, filter_set
from photozdb.photometry.formulas import ZERO_POINTS

# In Å: the far ultraviolet and the far infrared. Curves in nm or μm mostly lie below.
_SHORTEST, _LONGEST = 1_000, 1_000_000
_MOST_POINTS = 500


def pairs(given: Mapping[str, Any] | Iterable[str] | None, option: str) -> list[tuple[str, Any]]:
    """A mapping, or texts of the form KEY=VALUE as a command line gives them."""
    if isinstance(given, Mapping):
        return list(given.items())
    parts = [text.partition("=") for text in ([given] if isinstance(given, str) else given or ())]
    for key, equals, value in parts:
        if not (key.strip() and value.strip()):
            raise PhotozError(f"{option} takes NAME=VALUE, not {key + equals + value!r}.")
    return [(key.strip(), value.strip()) for key, _, value in parts]


def listed(given: str | Iterable[Any]) -> list[str]:
    """A sequence, or text with commas as a command line gives it."""
    items = given.split(",") if isinstance(given, str) else given
    return [text for item in items if (text := str(item).strip())]


@dataclass(frozen=True)
class Options:
    columns: dict[str, str] = field(default_factory=dict)
    bands: dict[str, str] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)
    # As an AB zero point.
    flux_unit: float | None = None
    ebv: str | None = None
    dereddened: bool = False
    wise: str | None = None
    filters: str | None = None
    names: list[str] | None = None
    encoding: str = "utf-8"

    @property
    def uses_dust_map(self) -> bool:
        return (self.ebv or "").lower() == "sfd"

    @property
    def unset(self) -> set[str]:
        """The roles and bands that --column NAME=NULL leaves out."""
        return {name for name, sql in self.columns.items() if sql.upper() == "NULL"}

    @classmethod
    def of(cls, **layout: Any) -> "Options":
        """From the keyword arguments that `load`, `annotate` and `estimate` take."""
        keywords = [option.name for option in fields(cls)]
        for keyword in layout.keys() - keywords:
            raise PhotozError(f"there is no option {keyword!r}. The layout options are: {', '.join(keywords)}.")
        given = dict.fromkeys(keywords) | layout
        options = cls(
            columns={role.lower(): sql for role, sql in _by_name(given["columns"], "--column").items()},
            bands=_by_name(given["bands"], "--band"),
            errors=_by_name(given["errors"], "--error"),
            curves={name: _curve(path) for name, path in _by_name(given["curves"], "--curve").items()},
            flux_unit=None if given["flux_unit"] is None else _zero_point(str(given["flux_unit"])),
            ebv=None if given["ebv"] is None else str(given["ebv"]),
            dereddened=bool(given["dereddened"]),
            wise=given["wise"] and given["wise"].lower(),
            filters=filter_set(given["filters"]) if given["filters"] else None,
            names=None if given["names"] is None else listed(given["names"]),
            encoding=(given["encoding"] or cls.encoding).lower(),
        )
        options._check()
        return options

    def _check(self) -> None:
        for role in self.columns.keys() - {*ROLES, *PLAIN, *KNOWN}:
            raise PhotozError(
                f"--column has no role {role!r}. Choose from {', '.join((*ROLES, *PLAIN))} and the known bands, such "
                "as w1 or galex_nuv; or use --band."
            )
        for name in self.bands:
            if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
                raise PhotozError(f"{name!r} cannot name a band. Use a letter, then letters, digits and _.")
        if self.ebv is not None and self.dereddened:
            raise PhotozError(
                "--dereddened says that extinction was removed, and --ebv would remove it again. Give one."
            )
        if self.wise not in (None, "vega", "ab"):
            raise PhotozError(f"--wise takes vega or ab, not {self.wise!r}.")


def _by_name(given: Any, option: str) -> dict[str, str]:
    by_name: dict[str, str] = {}
    for name, text in pairs(given, option):
        if name.lower() in map(str.lower, by_name):
            raise PhotozError(f"{option}: the name {name!r} is used twice, since SQL ignores letter case. Rename one.")
        by_name[name.lower() if name.lower() in (*KNOWN, *PLAIN) else name] = "NULL" if text is None else str(text)
    return by_name


def zero_point_of(unit: str) -> float | None:
    """The AB zero point of a unit of flux, in the spellings of options and of files."""
    spelling = re.sub(r"^(μ|µ|micro)", "u", unit.strip()).lower().replace("jansky", "jy").replace("nanojy", "njy")
    spelling = "nanomaggy" if spelling in ("nanomaggies", "nmgy") else spelling
    return next((zero_point for name, zero_point in ZERO_POINTS.items() if name.lower() == spelling), None)


def _zero_point(text: str) -> float:
    zero_point = float(text) if re.fullmatch(r"[-+]?\d+\.?\d*", text) else zero_point_of(text)
    if zero_point is None or not math.isfinite(zero_point):
        raise PhotozError(f"--flux-unit takes {', '.join(ZERO_POINTS)}, or an AB zero point such as 25; not {text!r}.")
    return zero_point


def _curve(path: str) -> Curve:
    """From a text table whose first two columns are wavelengths, in Å unless it gives their unit, and responses."""
    from astropy.io import ascii

    try:
        waves, responses, *_ = ascii.read(Path(path).expanduser().read_text().splitlines()).itercols()
        curve = np.array([waves.quantity.to_value("Angstrom") if waves.unit else waves, responses], float)
    except (OSError, ValueError) as error:
        raise PhotozError(
            f"--curve: cannot read {path} ({one_line(error)}). Give a text table of wavelengths and responses."
        ) from error
    waves, first = np.unique(curve[0], return_index=True)
    responses = curve[1, first].clip(0)
    if not (np.isfinite(curve).all() and len(waves) > 1 and responses.any() and waves[0] > 0):
        raise PhotozError(f"--curve: {path} is no filter curve. Give rows of a wavelength and a response above 0.")
    if not _SHORTEST <= (peak := waves[responses.argmax()]) <= _LONGEST:
        raise PhotozError(f"--curve: {path} peaks at a wavelength of {peak:g}. Give its wavelengths in Å.")
    if len(waves) > _MOST_POINTS:
        passed = waves[responses > 1e-4 * responses.max()]
        points = np.linspace(passed[0], passed[-1], _MOST_POINTS)
        waves, responses = points, np.interp(points, waves, responses)
    return [waves.tolist(), responses.tolist()]
