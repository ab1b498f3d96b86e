"""How a table is read: the SQL that turns its columns into corrected AB magnitudes, and the reasons in words."""

from dataclasses import dataclass, replace
from typing import Any

from photozdb.catalog import extinction, layouts, roles, surveys, wise
from photozdb.catalog.layouts import OWN, PLAIN, SAVED, Layout
from photozdb.catalog.options import Options
from photozdb.catalog.probe import Probe, Value, render
from photozdb.catalog.surveys import FILTERS, KNOWN_BANDS, OPTICAL, WISE, Band
from photozdb.errors import PhotozError


@dataclass(frozen=True)
class Reading:
    """`roles`, `bands` and `ebv_applied` are templates over the columns `names`. Bands run from blue to red."""

    names: list[str]
    filters: str | None
    roles: dict[str, str]
    bands: dict[str, str]
    ebv_applied: str
    wise: str | None
    report: dict[str, str]

    def _in_words(self) -> dict[str, str | None]:
        """What two files must share to be read alike, whatever the order and case of their columns."""
        templates = self.roles | self.bands | {"extinction": self.ebv_applied}
        names = [name.lower() for name in self.names]
        return {"filters": self.filters} | {key: render(template, names) for key, template in templates.items()}

    def differences(self, other: "Reading") -> str:
        """How another table is read otherwise than this one, in words, or nothing."""
        ours, theirs = self._in_words(), other._in_words()
        if not (differing := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]):
            return ""
        told = [
            f'{key} is "{other.report.get(key, "absent")}", not "{self.report.get(key, "absent")}"'
            for key in self.report | other.report
            if self.report.get(key) != other.report.get(key)
        ]
        return "; ".join(told) or f"{', '.join(differing)} would differ"

    def substituted(self, old: str, new: str, names: list[str]) -> "Reading":
        bands = {band: template.replace(old, new) for band, template in self.bands.items()}
        return replace(self, names=names, bands=bands, ebv_applied=self.ebv_applied.replace(old, new))


@dataclass(frozen=True)
class _System:
    """What has been done to a table's optical bands, and what is left to do."""

    filters: str | None
    # "published", "dereddened" but not yet AB, or "corrected".
    state: str
    ebv: Value | None = None
    # Whether "corrected" is a guess from the plain layout.
    is_assumed: bool = False


def read(probe: Probe, options: Options, stamp: dict[str, Any], usual_wise: str | None = None) -> Reading:
    """`stamp` is what photozdb wrote in the file. `usual_wise` settles what too few rows cannot."""
    layout = layouts.recognise(probe, options, stamp)
    given = _band_columns(probe, options, layout)
    found = roles.find(probe, options, list(given.values()), is_vetted=layout.is_vetted or layout.name == SAVED)
    role_sql = {role: value.sql for role, value in found.items()}
    system = _system(probe, options, stamp, layout, given.keys() - WISE.keys(), role_sql)
    if system.filters in FILTERS and layout.name not in (OWN, SAVED):
        for band in (options.columns.keys() & OPTICAL) - FILTERS[system.filters].keys():
            raise PhotozError(f"the filters {system.filters!r} have no band {band}. Give all the bands with --band.")
        given = {band: value for band, value in given.items() if band in FILTERS[system.filters] | WISE}
    wise_system, why = wise.system(probe, given, options.wise, usual_wise, is_vetted=layout.is_vetted)

    ebv = surveys.double(system.ebv.sql) if system.ebv else None
    ebv_applied = surveys.double("NULL")
    if layout.name == SAVED and (kept := probe.find("ebv_applied")):
        # WISE columns that were joined on later get the correction that the other bands had.
        ebv_applied = surveys.double(probe.number(kept, "E(B−V)"))
        ebv = f"coalesce({ebv_applied}, 0)"
    bands, is_removed = {}, False
    for band, value in given.items():
        constants = (FILTERS.get(system.filters or "", {}) | WISE).get(band, Band())
        needs_offset = not value.is_ab and (wise_system == "vega" if band in WISE else system.state != "corrected")
        reddening = None if value.is_dereddened or not (band in WISE or system.state == "published") else ebv
        sql = wise.with_limits(probe, band, value, value.sql)
        bands[band] = surveys.corrected(
            sql, constants.offset if needs_offset else 0, constants.coefficient, reddening or "0"
        )
        is_removed |= reddening is not None
    if system.ebv and is_removed:
        ebv_applied = f"CASE WHEN {ebv} BETWEEN 0 AND 90 THEN {ebv} END"
    else:
        system = replace(system, ebv=None)

    report = {"layout": layout.name} | {role: value.label for role, value in found.items()}
    report.setdefault("z_spec", "none: name a column with --column z_spec=NAME")
    report |= _report(given, system) | ({"WISE": why} if why else {})
    return Reading(probe.names, system.filters, role_sql, bands, ebv_applied, wise_system, report)


def _band_columns(probe: Probe, options: Options, layout: Layout) -> dict[str, Value]:
    """Each band as a number, from blue to red."""
    if layout.name == OWN:
        given = {band: probe.expression(sql, f"--band {band}") for band, sql in options.bands.items()}
    else:
        named = options.columns.keys() & KNOWN_BANDS
        given = dict(layout.bands)
        for band in named:
            own = probe.expression(options.columns[band], f"--column {band}")
            given[band] = replace(own, is_dereddened=own.is_dereddened or layouts.is_dereddened(band, own))
        given |= {band: value for band in WISE if band not in given and (value := wise.column(probe, band))}
        if given.keys() <= set(KNOWN_BANDS):
            given = {band: given[band] for band in KNOWN_BANDS if band in given}
    return {band: replace(value, sql=probe.number(value, f"the {band} band")) for band, value in given.items()}


def _system(
    probe: Probe, options: Options, stamp: dict[str, Any], layout: Layout, optical: set[str], role_sql: dict[str, str]
) -> _System:
    if layout.name == OWN:
        return _System(options.filters, "corrected", is_assumed=True)
    filters = options.filters or stamp.get("filters", layout.filters)
    is_unnamed = not filters and "filters" not in stamp
    if layout.name == SAVED:
        if options.ebv is not None:
            raise PhotozError("these magnitudes come from a photozdb view, and are corrected already. Leave out --ebv.")
        return _System(_plain_filters(optical, is_published=False) if is_unnamed else filters, "corrected")
    if layout.state == "corrected" and options.ebv is None:
        return _System(filters, "corrected")

    ebv = extinction.find(probe, options, filters, role_sql)
    if options.dereddened or layout.state == "dereddened":
        state = "dereddened"
    else:
        state = "corrected" if layout.name == PLAIN and optical and ebv is None else "published"
    if is_unnamed:
        filters = _plain_filters(optical, is_published=state != "corrected")
    if optical and ebv and filters not in FILTERS and state == "published":
        raise PhotozError(
            f"the file gives E(B−V), but photozdb has no extinction coefficients for the filters {filters!r}. "
            f"Correct each band in a --band, add --dereddened, or choose --filters {'|'.join(FILTERS)}."
        )
    return _System(filters, state, None if options.dereddened else ebv, is_assumed=state == "corrected")


def _plain_filters(optical: set[str], *, is_published: bool) -> str | None:
    """Plain names are SDSS's, unless the bands say otherwise."""
    if "y" in optical and is_published:
        raise PhotozError(
            f"bands {', '.join(band for band in OPTICAL if band in optical)} could be any survey's, and their "
            f"correction depends on which. Name it with --filters {'|'.join(FILTERS)}."
        )
    return "sdss" if optical and optical <= FILTERS["sdss"].keys() and (is_published or "u" in optical) else None


def _report(given: dict[str, Value], system: _System) -> dict[str, str]:
    if not given:
        return {"bands": "none found: name them with --column or --band"}
    listed = [band if band == value.label else f"{band} = {value.label}" for band, value in given.items()]
    report = {"bands": ", ".join(listed)}
    if optical := [value for band, value in given.items() if band not in WISE]:
        is_done = system.state == "corrected" or all(value.is_ab and value.is_dereddened for value in optical)
        report["filters"] = system.filters or "unknown: name them with --filters"
        done = "taken as corrected AB" if system.is_assumed else "corrected AB already"
        report["magnitudes"] = done if is_done else "as published, brought to AB"
    if system.ebv:
        is_partial = system.state == "dereddened" or (optical and all(value.is_dereddened for value in optical))
        scope = " from WISE alone" if is_partial else ""
        report["extinction"] = f"removed{scope}, with E(B−V) from {system.ebv.label}"
    elif system.state == "published" and not all(value.is_dereddened for value in given.values()):
        report["extinction"] = "not removed, since the file gives none. Name it with --ebv EXPR or --ebv sfd"
    else:
        can_ask = system.is_assumed and system.filters in FILTERS
        report["extinction"] = "taken as removed already" + ". If it was not, add --ebv EXPR or --ebv sfd" * can_ask
    return report
