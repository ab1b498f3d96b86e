"""The SQL that turns published magnitudes and fluxes into corrected AB magnitudes, for views and macros alike."""

import math
from dataclasses import dataclass, replace

from photozdb.photometry.bands import FILTER_SETS, KNOWN, WISE
from photozdb.sqltext import literal, script

# The AB magnitude of one unit of flux.
ZERO_POINTS = {"nanomaggy": 22.5, "nJy": 31.4, "uJy": 23.9, "mJy": 16.4, "Jy": 8.9, "cgs": -48.6}
NOT_DETECTED = "99"
MAGNITUDES_PER_E_FOLD = 2.5 / math.log(10)


def formula(name: str, **parts: str) -> str:
    """An expression from sql/, on one line and without its comment, since it goes inside other SQL."""
    lines = (line.strip() for line in script(name).splitlines() if not line.startswith("--"))
    return " ".join(lines).format(**parts)


def double(sql: object) -> str:
    return f"CAST({sql} AS DOUBLE)"


def sound_dust(sql: str) -> str:
    """E(B−V) or an extinction, or NULL for a sentinel."""
    return f"(CASE WHEN {double(sql)} BETWEEN 0 AND 90 THEN {double(sql)} END)"


def positive(sql: str) -> str:
    """A number that is finite and above 0, or else NULL."""
    return f"(CASE WHEN {double(sql)} > 0 AND isfinite({double(sql)}) THEN {double(sql)} END)"


def extinction_of(transmission: str) -> str:
    # ln takes two thirds of the time of log10.
    return f"(-{double(MAGNITUDES_PER_E_FOLD)} * ln({positive(transmission)}))"


def sigma_of(ivar: str) -> str:
    return f"(1 / sqrt({positive(ivar)}))"


@dataclass(frozen=True)
class Measurement:
    """One band of a table. Every text is SQL.

    corrected AB magnitude = `value` as a magnitude + `offset` − `coefficient` × `dust`
    """

    value: str
    # In the unit of `value`. A flux's is above 0, or NULL.
    error: str | None = None
    # The AB magnitude of a flux of 1, or None if `value` is a magnitude.
    zero_point: float | None = None
    offset: str = "0"
    coefficient: str = "0"
    dust: str = "0"
    # True of rows whose `value` means nothing, as where an inverse variance is 0.
    unobserved: str = "false"

    def unless(self, condition: str) -> "Measurement":
        return replace(self, unobserved=f"{condition} OR {self.unobserved}".removesuffix(" OR false"))

    @property
    def has_extinction(self) -> bool:
        return self.dust != "0"

    def magnitude_sql(self, undetected: str = NOT_DETECTED) -> str:
        return self._formula("corrected" if self.zero_point is None else "flux", undetected)

    def error_sql(self) -> str:
        return self._formula("magnitude_error" if self.zero_point is None else "flux_error", NOT_DETECTED)

    def _formula(self, name: str, undetected: str) -> str:
        numbers = {"magnitude": self.value, "flux": self.value, "error": self.error, "zero_point": self.zero_point}
        numbers |= {"offset": self.offset, "coefficient": self.coefficient, "undetected": undetected}
        cast = {key: double(sql) for key, sql in numbers.items()}
        return formula(name, dust=self.dust, unobserved=self.unobserved, **cast)


def ab(magnitude: str, offset: object, coefficient: object, ebv: str = "0") -> Measurement:
    return Measurement(magnitude, offset=str(offset), coefficient=str(coefficient), dust=sound_dust(ebv))


def nanomaggies(flux: str, transmission: str = "1", ivar: str | None = None) -> Measurement:
    measured = Measurement(flux, None, ZERO_POINTS["nanomaggy"], coefficient="1", dust=extinction_of(transmission))
    return measured if ivar is None else replace(measured, error=sigma_of(ivar)).unless(f"{double(ivar)} <= 0")


def macros() -> str:
    """The statements that make `ab` and `nanomaggies`."""
    keys = [band.name if band.name in WISE else f"{band.filters}_{band.short}" for band in KNOWN.values()]
    constants = [[band.offset, band.coefficient] for band in KNOWN.values()]
    offset, coefficient = (f"_photoz_band(band, filters)[{place}]" for place in (1, 2))
    return script("magnitudes").format(
        constants=constants,
        names=f"string_split({literal(' '.join(keys))}, ' ')",
        wise=WISE,
        known=literal(", ".join(f"{filters} ({' '.join(bands)})" for filters, bands in FILTER_SETS.items())),
        corrected=ab("magnitude", offset, coefficient, "ebv").magnitude_sql(),
        nanomaggies=nanomaggies("flux", "transmission", "ivar").magnitude_sql(),
    )
