"""The layout options: what a file does not say itself."""

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from photozdb.catalog.surveys import KNOWN_BANDS, WISE, filter_set
from photozdb.errors import PhotozError

ROLES = ("id", "ra", "dec", "z_spec")


def pairs(given: Mapping[str, Any] | Iterable[str] | None, option: str) -> list[tuple[str, Any]]:
    """A mapping, or texts of the form KEY=VALUE as a command line gives them."""
    if isinstance(given, Mapping):
        return list(given.items())
    found = [text.partition("=") for text in ([given] if isinstance(given, str) else given or ())]
    for key, _, value in found:
        if not (key.strip() and value.strip()):
            raise PhotozError(f"{option} takes NAME=VALUE, not {key + _ + value!r}.")
    return [(key.strip(), value.strip()) for key, _, value in found]


def listed(given: str | Iterable[Any]) -> list[str]:
    """A sequence, or text with commas as a command line gives it."""
    items = given.split(",") if isinstance(given, str) else given
    return [text for item in items if (text := str(item).strip())]


@dataclass(frozen=True)
class Options:
    columns: dict[str, str] = field(default_factory=dict)
    bands: dict[str, str] = field(default_factory=dict)
    ebv: str | None = None
    dereddened: bool = False
    wise: str | None = None
    filters: str | None = None
    names: list[str] | None = None
    encoding: str = "utf-8"

    @property
    def uses_dust_map(self) -> bool:
        return (self.ebv or "").lower() == "sfd"

    @classmethod
    def of(
        cls,
        *,
        columns: Mapping[str, str] | Iterable[str] | None = None,
        bands: Mapping[str, str] | Iterable[str] | None = None,
        ebv: str | float | None = None,
        dereddened: bool = False,
        wise: str | None = None,
        filters: str | None = None,
        names: str | Iterable[str] | None = None,
        encoding: str = "utf-8",
    ) -> "Options":
        """From the keyword arguments that `load`, `annotate` and `estimate` take."""
        roles = {role.lower(): sql for role, sql in pairs(columns, "--column")}
        own = [(name.lower() if name.lower() in WISE else name, sql) for name, sql in pairs(bands, "--band")]
        for role in roles.keys() - {*ROLES, *KNOWN_BANDS}:
            raise PhotozError(
                f"--column has no role {role!r}. Choose from {', '.join((*ROLES, *KNOWN_BANDS))}, or use --band."
            )
        if own:
            _check_bands([name for name, _ in own])
            if ebv is not None or dereddened or roles.keys() - set(ROLES):
                raise PhotozError(
                    "with --band, give every band that way, corrected already: ab('u', u, ebv := ebv) or "
                    "nanomaggies(flux, transmission := t). Leave out --ebv, --dereddened and --column for bands."
                )
        if ebv is not None and dereddened:
            raise PhotozError(
                "--dereddened says that extinction was removed, and --ebv would remove it again. Give one."
            )
        if wise is not None and wise.lower() not in ("vega", "ab"):
            raise PhotozError(f"--wise takes vega or ab, not {wise!r}.")
        return cls(
            roles,
            dict(own),
            None if ebv is None else str(ebv),
            dereddened,
            wise and wise.lower(),
            filter_set(filters) if filters else None,
            None if names is None else listed(names),
            encoding.lower(),
        )


def colours(bands: Iterable[str]) -> dict[str, tuple[str, str]]:
    """The name of each colour of adjacent bands."""
    names = list(bands)
    return {f"{blue}_{red}": (blue, red) for blue, red in itertools.pairwise(names)}


def _check_bands(names: list[str]) -> None:
    if not 3 <= len(names) <= 32:
        raise PhotozError(f"--band names all of a catalog's bands, from blue to red: give 3 to 32, not {len(names)}.")
    taken = {*ROLES, "ebv_applied"}
    for name in [*names, *colours(names)]:
        if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            raise PhotozError(f"{name!r} cannot name a band. Use a letter, then letters, digits and _.")
        if name.lower() in taken:
            raise PhotozError(f"the name {name!r} is used twice, since SQL ignores letter case. Rename that band.")
        taken.add(name.lower())
