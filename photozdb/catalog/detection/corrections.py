"""What is still to be done to each band that was found, and the reasons in words."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

from photozdb.catalog.column_map import ROLES, ColumnMap, Curve, Dereddening, band_of
from photozdb.catalog.detection import extinction, layouts, measurements, wise
from photozdb.catalog.detection.bands import Bands, corrected_or_not
from photozdb.catalog.detection.expressions import expression
from photozdb.catalog.detection.extinction import Extinction
from photozdb.catalog.detection.layouts import BESIDE, OWN, BandSet
from photozdb.catalog.detection.probe import Column, Probe
from photozdb.catalog.options import Options
from photozdb.errors import PhotozError
from photozdb.photometry.bands import (
    FILTER_SETS,
    KNOWN,
    PLAIN,
    UNKNOWN_FILTERS,
    WISE,
    among,
    band_name,
    colour_name,
    error_name,
    short_name,
)
from photozdb.photometry.formulas import Measurement, double, sound_dust
from photozdb.photometry.surveys import extinction_columns

_WISE_WORDS = {"vega": "Vega, brought to AB", "ab": "AB already"}
_CHOICES = "|".join(filters for filters in FILTER_SETS if filters not in BESIDE)


class Corrections:
    def __init__(
        self, probe: Probe, metadata: dict[str, Any], options: Options, bands: Bands, like: ColumnMap | None
    ) -> None:
        self.probe, self.metadata, self.options, self.like = probe, metadata, options, like
        self.sets, self.is_view = list(bands.sets), bands.is_view
        self.mark = probe.find("ebv_applied")
        self.measured: dict[str, Measurement] = {}
        self.dereddening: dict[str, Dereddening] = {}
        self.reasons: dict[str, str] = {}
        self.wise: str | None = None
        self.wise_evidence: list[str] = []

    def column_map(self, roles: dict[str, Column]) -> ColumnMap:
        role_sql = {role: column.sql for role, column in roles.items()}
        dust = self._extinction(role_sql)
        if dust is None and not self.options.dereddened:
            self._do_without_extinction()
        curves, filters = self._curves(), self._filters()
        self._read(dust)
        for bands in self.sets:
            self._correct(bands, dust, curves)

        is_removed = any(measured.dust != "0" for measured in self.measured.values())
        ebv_applied = dust.ebv if dust and is_removed else double("NULL")
        if self.is_view and self.mark:
            ebv_applied = sound_dust(self.probe.number(self.mark, "E(B−V)"))
        reasons = {"layout": "a photozdb view" if self.is_view else self.sets[0].layout.name}
        reasons |= {role: column.label for role, column in roles.items()}
        reasons.setdefault("z_spec", "none: name a column with --column z_spec=NAME")
        bands = _by_wavelength(list(self.measured), curves)
        return ColumnMap(
            names=self.probe.names,
            roles=role_sql,
            measurements={band: self.measured[band] for band in bands},
            dereddening={band: self.dereddening[band] for band in bands},
            ebv_applied=ebv_applied,
            filters=filters,
            wise=self.wise,
            curves=curves,
            is_saved_view=self.is_view,
            wise_evidence=self.wise_evidence,
            reasons=reasons | self._explained(bands, filters, dust),
        )

    def _extinction(self, role_sql: dict[str, str]) -> Extinction | None:
        main = self.sets[0]
        # Bands that were joined to a view's get the correction that those had.
        applied = self.mark and sound_dust(self.probe.number(self.mark, "E(B−V)"))
        if applied and self.is_view and self.options.ebv is None:
            has_any = self.probe.first(applied) is not None
            return Extinction(f"coalesce({applied}, 0)", "E(B−V) from ebv_applied") if has_any else None
        dust = None if self.options.dereddened else extinction.find(self.probe, self.options, main.filters, role_sql)
        if dust and self.options.ebv is None and main.columns and main.layout.name == "plain":
            label = next(iter(main.columns.values())).label
            # The table of a saved view has corrected bands under raw_ names, and a view may pass on a file's mag_g.
            is_saved = label.startswith("raw_") and applied and self.probe.first(applied) is not None
            is_passed_on = label.startswith("mag_") and not extinction_columns(self.probe.names)
            if is_saved or (is_passed_on and "reads_view" not in self.metadata):
                raise corrected_or_not(main, dust.label)
        return dust

    def _do_without_extinction(self) -> None:
        """Plain bands are then taken as corrected, and a survey's are read with it removed if they can be."""
        self.sets = [
            bands.corrected() if bands.layout.name == "plain" and bands.is_optical else bands for bands in self.sets
        ]
        main = self.sets[0]
        if main.layout.yields and not self.options.columns.keys() & PLAIN:
            instead = replace(layouts.dereddened_instead(self.probe, self.options, main), filters=main.filters)
            if instead.layout is not main.layout:
                self.sets = [
                    instead,
                    main.without(instead.names),
                    *(each.without(instead.names) for each in self.sets[1:]),
                ]

    def _names(self) -> list[str]:
        return [name for bands in self.sets for name in bands.names]

    def _curves(self) -> dict[str, Curve]:
        names = self._names()
        curves = {name: curve for name, curve in self.metadata.get("own_bands", {}).items() if curve and name in names}
        for name, curve in self.options.curves.items():
            [band] = among([name], names, "the table")
            if band in KNOWN:
                raise PhotozError(f"--curve: {band} is a known band, with a curve. Give yours other --filters.")
            curves[band] = curve
        return curves

    def _filters(self) -> str | None:
        main = self.sets[0]
        if main.layout.name == "whole band names" and main.filters is None:
            prefixes = {name.rpartition("_")[0] for name in main.names if short_name(name) in PLAIN}
            return self.metadata.get("filters") or (prefixes.pop() if len(prefixes) == 1 else None)
        return None if main.filters in (UNKNOWN_FILTERS, *BESIDE) else main.filters

    def _read(self, dust: Extinction | None) -> None:
        probe, options = self.probe, self.options
        error_labels = []
        for place, bands in enumerate(self.sets):
            is_given = bands.layout is OWN if options.bands else bands.filters == self.sets[0].filters
            found, labels = measurements.read(probe, bands, options.flux_unit if is_given else None, dust)
            _check_magnitudes(probe, bands, found)
            if bands.layout.north and place == 0 and (north := measurements.northern_rows(probe)):
                found = measurements.as_decam(found, north.sql)
                self.reasons["north"] = f"BASS and MzLS rows, told by {north.label}, are brought to DECam"
            self.measured |= {bands.name(short): measured for short, measured in found.items()}
            error_labels += labels
        for name, sql in options.errors.items():
            [band] = among([name], list(self.measured), "the table")
            error = probe.number(expression(probe, sql, f"--error {name}"), f"the error of {band}")
            self.measured[band] = measurements.with_error(self.measured[band], error)
            error_labels.append(f"{band} = {sql}")
        self.reasons["errors"] = ", ".join(error_labels)
        _check_names(list(self.measured))

    def _correct(self, bands: BandSet, dust: Extinction | None, curves: dict[str, Curve]) -> None:
        layout, is_asked = bands.layout, self.options.ebv is not None
        for short, column in bands.columns.items():
            name = bands.name(short)
            band, measured = band_of(name, curves), self.measured[name]
            is_ab = column.is_ab or measured.zero_point is not None or layout.wise
            if name in WISE and not is_ab:
                is_ab = self._wise_system(bands, column) == "ab"
            else:
                is_ab = is_ab or layout.state == "corrected"
            if not is_ab and bands.filters in BESIDE:
                measured = measurements.with_limits(self.probe, bands, short, measured)
            if not is_ab and band.offset:
                measured = replace(measured, offset=str(band.offset))

            if column.is_dereddened or layout.state == "dereddened":
                self.dereddening[name] = "removed"
            elif layout.state == "corrected" and not is_asked:
                self.dereddening[name] = "removed" if self._is_marked(column) else "assumed"
            elif dust is None:
                self.dereddening[name] = "assumed" if self.options.dereddened else "none"
            else:
                coefficient, amount = dust.of(band, layout)
                if coefficient is None:
                    raise self._no_coefficient(bands, dust)
                measured = replace(measured, coefficient=str(coefficient), dust=amount)
                self.dereddening[name] = "removed"
            if name in self.metadata.get("reddened", ()) and self.dereddening[name] == "assumed":
                self.dereddening[name] = "none"
            self.measured[name] = measured

    def _is_marked(self, band: Column) -> bool:
        """Whether the table says that a band is dereddened. In a join, each view's mark follows its own bands."""
        columns = self.probe.columns
        later = columns[columns.index(band) :] if band in columns else []
        mark = next((column for column in later if column.label.startswith("ebv_applied")), self.mark)
        return self.is_view and mark is not None and self.probe.first(mark.sql) is not None

    def _no_coefficient(self, bands: BandSet, dust: Extinction) -> PhotozError:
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

    def _wise_system(self, bands: BandSet, column: Column) -> str:
        """`vega` or `ab`."""
        may_be_view = bands.layout.state == "corrected" and bands.layout is not OWN
        if may_be_view and self.is_view:
            return "ab"
        is_vetted = self.sets[0].layout.vetted and column.label.lower().endswith("mag")
        if self.options.wise:
            system, why = self.options.wise, " (--wise)"
        elif is_vetted or not bands.layout.ambiguous or column.label.lower().endswith("mpro"):
            system, why = "vega", ""
        else:
            system, why = self._wise_by_colours(column, may_be_view=may_be_view)
        self.wise = self.wise or system
        self.reasons.setdefault("WISE", _WISE_WORDS[system] + why)
        return system

    def _wise_by_colours(self, column: Column, *, may_be_view: bool) -> tuple[str, str]:
        optical = [name for bands in self.sets if bands.is_optical for name in bands.names if name not in WISE]
        reddest = [name for short in "zyi" for name in optical if short_name(name) == short] or optical[-1:]
        self.wise_evidence = list(map(self._as_published, (*WISE, *reddest)))
        verdict = wise.verdict(self.probe, self.wise_evidence)
        if verdict == "ab" or (verdict == "vega" and not may_be_view):
            return verdict, " (by the colours; --wise overrides)"
        if self.like and self.like.wise and verdict != "vega":
            return self.like.wise, " (as in the other rows)"
        if verdict is None or not (optical or column.label.lower() in WISE):
            return "ab" if may_be_view else "vega", " (assumed, with no colour to tell by; --wise overrides)"
        cause = (
            "its colours look Vega, but the table is like a saved view, which is AB"
            if verdict == "vega"
            else "its colours would suit either"
        )
        raise PhotozError(f"cannot tell whether WISE is Vega or AB: {cause}. Say which with --wise vega|ab.")

    def _as_published(self, band: str) -> str:
        """A band's magnitude, without the corrections that it may have been given by now."""
        measured = self.measured.get(band, Measurement("NULL"))
        if measured.zero_point is None:
            return measured.value
        return Measurement(measured.value, zero_point=measured.zero_point).magnitude_sql()

    def _explained(self, bands: list[str], filters: str | None, dust: Extinction | None) -> dict[str, str]:
        if not bands:
            return {"bands": "none found: name them with --column or --band"}
        labels = {each.name(short): column.label for each in self.sets for short, column in each.columns.items()}
        reasons = {"bands": ", ".join(band if band == labels[band] else f"{band} = {labels[band]}" for band in bands)}
        main = self.sets[0]
        if main.is_optical:
            reasons["filters"] = filters or "unknown: name them with --filters"
            if (zero_point := self.measured[main.names[0]].zero_point) is not None:
                reasons["magnitudes"] = f"from fluxes, with an AB zero point of {zero_point:g}"
            elif main.layout.state == "corrected":
                reasons["magnitudes"] = "corrected AB already" if self.is_view else "taken as corrected AB"
            else:
                reasons["magnitudes"] = "as published, brought to AB"
        advice = "" if self.is_view or self.options.dereddened else ". To remove it, add --ebv EXPR or --ebv sfd"
        states = {
            "removed": "removed already",
            "assumed": "taken as removed already",
            "none": "not removed, since the file gives none",
        }
        words = {band: states[self.dereddening[band]] for band in bands}
        words |= {band: f"removed, with {dust.label}" for band in bands if dust and self.measured[band].dust != "0"}
        groups = {text: [band for band in bands if words[band] == text] for text in words.values()}
        told = [f"{', '.join(group)}: {text}" if len(groups) > 1 else text for text, group in groups.items()]
        reasons["extinction"] = "; ".join(told) + advice * (set(self.dereddening.values()) != {"removed"} and not dust)
        return reasons | {topic: text for topic, text in self.reasons.items() if text}


def _check_magnitudes(probe: Probe, bands: BandSet, found: dict[str, Measurement]) -> None:
    """Fluxes under a magnitude's name would give colours that mean nothing. A survey's own names need no test."""
    columns = [column for short, column in bands.columns.items() if found[short].zero_point is None]
    if columns and not bands.layout.filters and not layouts.holds_magnitudes(probe, columns):
        raise PhotozError(
            f"{', '.join(column.label for column in columns)} are not magnitudes: {columns[0].label} is typically "
            f"{probe.typical(columns[0]) or 0:.3g}. If they are fluxes, give their unit with --flux-unit."
        )


def _check_names(bands: list[str]) -> None:
    taken = {*ROLES, "ebv_applied"}
    for name in (*bands, *map(error_name, bands), *(colour_name(*pair) for pair in pairwise(bands))):
        if name.lower() in taken:
            raise PhotozError(f"the name {name!r} is used twice, since SQL ignores letter case. Rename that band.")
        taken.add(name.lower())


def _by_wavelength(bands: list[str], curves: dict[str, Curve]) -> list[str]:
    """A plain band of unknown filters lies about where LSST's does. With any other band, the order stays."""

    def wavelength(name: str) -> float | None:
        like = KNOWN.get(band_name(short_name(name), "lsst"))
        return band_of(name, curves).wavelength or (like and like.wavelength)

    wavelengths = {band: wavelength(band) or 0 for band in bands}
    return sorted(bands, key=wavelengths.__getitem__) if all(wavelengths.values()) else bands
