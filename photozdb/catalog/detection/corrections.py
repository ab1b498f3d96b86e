"""What is still to be done to each band that was found: its offset to AB, and its extinction."""

from dataclasses import dataclass, replace
from typing import Any

from photozdb.catalog.column_map import Curve, Dereddening, band_of
from photozdb.catalog.detection import extinction, layouts, measurements
from photozdb.catalog.detection.bands import Bands, corrected_or_not
from photozdb.catalog.detection.extinction import Extinction
from photozdb.catalog.detection.layouts import BESIDE, BandSet
from photozdb.catalog.detection.probe import Column, Probe
from photozdb.catalog.detection.wise import System
from photozdb.catalog.options import Options
from photozdb.errors import PhotozError
from photozdb.photometry.bands import FILTER_SETS, PLAIN, UNKNOWN_FILTERS, WISE
from photozdb.photometry.formulas import Measurement, sound_dust
from photozdb.photometry.surveys import extinction_columns

_CHOICES = "|".join(filters for filters in FILTER_SETS if filters not in BESIDE)


def applied_before(probe: Probe, band: Column | None) -> str | None:
    """The template of `ebv_applied`, if that has any values. In a join, each view's follows its own bands."""
    later = probe.columns[probe.columns.index(band) :] if band in probe.columns else []
    mark = next((column for column in later if column.label.startswith("ebv_applied")), probe.find("ebv_applied"))
    return sound_dust(probe.number(mark, "E(B−V)")) if mark and probe.first(mark.sql) is not None else None


def extinction_to_remove(
    probe: Probe, metadata: dict[str, Any], options: Options, bands: Bands, roles: dict[str, str]
) -> Extinction | None:
    main, first = bands.main, next(iter(bands.main.columns.values()), None)
    applied = applied_before(probe, first)
    if bands.is_view and options.ebv is None and probe.find("ebv_applied"):
        # Bands that were joined to a view's get the correction that those had.
        return Extinction(f"coalesce({applied}, 0)", "E(B−V) from ebv_applied") if applied else None
    dust = None if options.dereddened else extinction.find(probe, options, main.filters, roles)
    if dust and first and options.ebv is None and main.layout.plain and main.layout.state == "published":
        # The table of a saved view has corrected bands under raw_ names, and a view may pass on a file's mag_g.
        is_saved = first.label.startswith("raw_") and applied
        is_passed_on = first.label.startswith("mag_") and not extinction_columns(probe.names)
        if is_saved or (is_passed_on and "reads_view" not in metadata):
            raise corrected_or_not(main, dust.label)
    return dust


def without_extinction(probe: Probe, options: Options, bands: Bands) -> Bands:
    """Where a table gives none, plain bands are taken as corrected, and a survey's dereddened ones are preferred."""
    main, *others = (each.corrected() if each.layout.plain and each.is_optical else each for each in bands.sets)
    instead = None if options.columns.keys() & PLAIN else layouts.dereddened_instead(probe, options, main)
    if instead is None:
        return replace(bands, sets=[main, *others])
    return replace(bands, sets=[instead, *(each.without(instead.names) for each in (main, *others))])


@dataclass(frozen=True)
class Corrections:
    probe: Probe
    options: Options
    dust: Extinction | None
    curves: dict[str, Curve]
    # That of each WISE band that could be in either.
    systems: dict[str, System]
    is_view: bool
    # Bands of a view from which extinction is known not to have been removed.
    reddened: list[str]

    def to_ab(self, bands: BandSet, short: str, measured: Measurement) -> Measurement:
        name = bands.name(short)
        if name in WISE:
            is_ab = name not in self.systems or self.systems[name].name == "ab"
        else:
            is_ab = bands.columns[short].is_ab or measured.zero_point is not None or bands.layout.state == "corrected"
        if is_ab:
            return measured
        if bands.filters in BESIDE:
            measured = measurements.with_limits(self.probe, bands, short, measured)
        offset = band_of(name, self.curves).offset
        return replace(measured, offset=str(offset)) if offset else measured

    def dereddened(self, bands: BandSet, short: str, measured: Measurement) -> tuple[Measurement, Dereddening]:
        name, column, state = bands.name(short), bands.columns[short], bands.layout.state
        if column.is_dereddened or state == "dereddened":
            return measured, "removed"
        if state == "corrected" and self.options.ebv is None:
            if name in self.reddened:
                return measured, "none"
            return measured, "removed" if self.is_view and applied_before(self.probe, column) else "assumed"
        if self.dust is None:
            return measured, "assumed" if self.options.dereddened else "none"
        coefficient, amount = self.dust.of(band_of(name, self.curves), bands.layout)
        if coefficient is None:
            raise _no_coefficient(bands, self.dust)
        return replace(measured, coefficient=str(coefficient), dust=amount), "removed"


def _no_coefficient(bands: BandSet, dust: Extinction) -> PhotozError:
    if bands.filters in (None, UNKNOWN_FILTERS):
        return PhotozError(
            f"bands {', '.join(column.label for column in bands.columns.values())} could be any survey's, and "
            f"removing {dust.label} depends on which. Name it with --filters {_CHOICES}, give each band a --curve, "
            "or add --dereddened if it is removed already."
        )
    return PhotozError(
        f"the file gives E(B−V), but photozdb has no extinction coefficients for the filters {bands.filters!r}. "
        f"Give each band a --curve, correct each in a --band, add --dereddened, or choose --filters {_CHOICES}."
    )
