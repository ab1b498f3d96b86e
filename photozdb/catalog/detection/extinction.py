"""The extinction of each row: from an option, a column of E(B−V), columns for each band, or the SFD map."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from photozdb.catalog import dust_map
from photozdb.catalog.detection.expressions import expression
from photozdb.catalog.detection.probe import Column, Probe, median
from photozdb.catalog.options import Options
from photozdb.errors import PhotozError
from photozdb.photometry.bands import FILTER_SETS, KNOWN, PLAIN, Band
from photozdb.photometry.formulas import extinction_of, sound_dust
from photozdb.photometry.surveys import EXTINCTION, NAMES, OLD_SDSS_COEFFICIENTS, ExtinctionColumns, Layout


@dataclass(frozen=True)
class Extinction:
    """Templates that are NULL for a sentinel."""

    ebv: str
    # Where it is from, in words.
    label: str
    # In magnitudes, by band name, where the table gives that.
    by_band: dict[str, str] = field(default_factory=dict)

    def of(self, band: Band, layout: Layout) -> tuple[float | None, str]:
        """A band's extinction, as a coefficient, if it has one, and what that multiplies."""
        if band.name in self.by_band:
            return 1, self.by_band[band.name]
        return layout.coefficients.get(band.short or "", band.coefficient), self.ebv


def find(probe: Probe, options: Options, filters: str | None, roles: dict[str, str]) -> Extinction | None:
    """`filters` are those of the table's main bands."""
    if options.uses_dust_map:
        if not {"ra", "dec"} <= roles.keys():
            raise PhotozError("--ebv sfd needs positions. Name them with --column ra=NAME --column dec=NAME.")
        return Extinction(dust_map.lookup_sql(roles), "E(B−V) from the SFD map")
    if options.ebv is not None:
        return _of_ebv(probe, expression(probe, options.ebv, "--ebv"))
    return _in_table(probe, filters, "") or _in_table(probe, filters, "raw_")


def _of_ebv(probe: Probe, column: Column) -> Extinction:
    return Extinction(sound_dust(probe.number(column, "E(B−V)")), f"E(B−V) from {column.label}")


def _in_table(probe: Probe, filters: str | None, prefix: str) -> Extinction | None:
    column = probe.find(*(prefix + name for name in NAMES["ebv"]))
    general = _of_ebv(probe, column) if column else None
    usual = filters if filters and FILTER_SETS.get(filters, {}).keys() & PLAIN else "sdss"
    for entry in EXTINCTION:
        entry_filters = "sdss" if entry.array else entry.filters or usual
        is_direct = entry.direct and entry_filters == filters != "sdss"
        columns = _columns(probe, entry, entry_filters, prefix) if is_direct or not general else {}
        if not columns:
            continue
        in_magnitudes = extinction_of if entry.transmission else sound_dust
        by_band = {band: in_magnitudes(probe.number(column, "extinction")) for band, column in columns.items()}
        band, column = next(iter(columns.items()))
        is_old = entry_filters == "sdss" and _is_old(probe, by_band, entry.old)
        coefficient = OLD_SDSS_COEFFICIENTS[band] if is_old else KNOWN[band].coefficient
        ebv = general.ebv if general else f"({by_band[band]} / {coefficient})"
        if is_direct:
            return Extinction(ebv, f"{column.label} and its like", by_band)
        return Extinction(ebv, f"E(B−V) from {column.label} / {coefficient}" + " (the coefficient of 1998)" * is_old)
    return general


def _columns(probe: Probe, entry: ExtinctionColumns, filters: str, prefix: str) -> dict[str, Column]:
    """By band name."""
    if not all(probe.all(prefix + name) for name in entry.needs):
        return {}
    bands = FILTER_SETS[filters]
    if entry.array:
        columns = {band: probe.element(prefix + entry.array, place) for place, band in enumerate(bands, 1)}
    else:
        names = {band.name: entry.pattern.format(band=short) for short, band in (bands | FILTER_SETS["wise"]).items()}
        columns = {band: probe.find(prefix + name) for band, name in names.items() if name in entry.names}
    return {band: column for band, column in columns.items() if column}


def _is_old(probe: Probe, extinctions: dict[str, str], default: bool) -> bool:
    """Whether the ratio of two bands' extinction is that of the old SDSS coefficients."""
    old = OLD_SDSS_COEFFICIENTS
    new = {band: KNOWN[band].coefficient or 0 for band in extinctions if band in old}
    for blue, red in combinations(new, 2):
        if ratio := median(np.divide(*probe.values(extinctions[blue], extinctions[red]))):
            return abs(ratio - old[blue] / old[red]) < abs(ratio - new[blue] / new[red])
    return default and bool(new)
