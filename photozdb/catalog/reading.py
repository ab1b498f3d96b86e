"""How a table is read: the SQL that turns its columns into corrected AB magnitudes, and the reasons in words."""

from dataclasses import dataclass, replace
from typing import Any

from photozdb.catalog import extinction, layouts, roles, surveys
from photozdb.catalog.layouts import PLAIN
from photozdb.catalog.options import Options
from photozdb.catalog.probe import Probe, Value, measured, render
from photozdb.catalog.surveys import FILTERS, NAMES, OPTICAL, WISE, Band
from photozdb.errors import PhotozError

# The median of z − W1 is near 0.9 in AB and 3.5 in Vega, for quasars. Between these two it decides nothing.
_SURELY_AB, _SURELY_VEGA = 1.7, 2.5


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

    @property
    def uses_dust_map(self) -> bool:
        return extinction.LOOKUP in self.ebv_applied

    def in_words(self) -> dict[str, str | None]:
        """What two files must share to be read alike, whatever the order and case of their columns."""
        templates = self.roles | self.bands | {"extinction": self.ebv_applied}
        names = [name.lower() for name in self.names]
        return {"filters": self.filters} | {key: render(template, names) for key, template in templates.items()}

    def substituted(self, old: str, new: str, names: list[str]) -> "Reading":
        bands = {band: template.replace(old, new) for band, template in self.bands.items()}
        return replace(self, names=names, bands=bands, ebv_applied=self.ebv_applied.replace(old, new))


def read(probe: Probe, options: Options, stamp: dict[str, Any], usual_wise: str | None = None) -> Reading:
    """`stamp` is what photozdb wrote in the file. `usual_wise` settles what too few rows cannot."""
    layout = layouts.recognise(probe, options)
    saved = {} if options.bands else layouts.saved_bands(probe, stamp)
    is_saved = bool(saved.keys() - WISE.keys()) or bool(saved and not layout.bands)
    if is_saved and options.ebv is not None:
        raise PhotozError("these magnitudes come from a photozdb view, and are corrected already. Leave out --ebv.")

    given = {band: probe.expression(sql, f"--band {band}") for band, sql in options.bands.items()}
    if not given:
        named = {
            band: probe.expression(sql, f"--column {band}")
            for band, sql in options.columns.items()
            if band in surveys.KNOWN_BANDS
        }
        done = {band: replace(column, is_ab=True, is_dereddened=True) for band, column in saved.items()}
        given = (done if is_saved else layout.bands | done) | named
        given |= {band: column for band in WISE if band not in given and (column := _wise_column(probe, band))}
        if given.keys() <= set(surveys.KNOWN_BANDS):
            given = {band: given[band] for band in surveys.KNOWN_BANDS if band in given}
    found = roles.find(probe, options, [*layout.bands.values(), *given.values()], saved=is_saved)
    role_sql = {role: value.sql for role, value in found.items()}

    filters = options.filters or (None if options.bands else stamp.get("filters", layout.filters))
    is_plain = layout.name == PLAIN and not options.bands
    if options.bands or is_saved:
        ebv, state = None, "corrected"
    else:
        is_corrected = layout.state == "corrected" and options.ebv is None
        ebv = None if is_corrected else extinction.find(probe, options.ebv, filters, role_sql)
        state = _state(layout, options, has_extinction=ebv is not None)
        ebv = None if options.dereddened else ebv
    if is_plain and not filters and "filters" not in stamp:
        filters = _plain_filters(given, is_published=state != "corrected")
    if state != "corrected" and filters not in FILTERS and given.keys() - WISE.keys():
        if options.ebv is not None or layout.name != PLAIN:
            raise PhotozError(
                f"photozdb has no extinction coefficients for the filters {filters!r}. Give corrected bands with "
                f"--band, or choose --filters from: {', '.join(FILTERS)}."
            )
        ebv, state = None, "corrected"
    if filters in FILTERS and not (options.bands or is_saved):
        for band in (options.columns.keys() & OPTICAL) - FILTERS[filters].keys():
            raise PhotozError(f"the filters {filters!r} have no band {band}. Give all the bands with --band.")
        given = {band: column for band, column in given.items() if band in FILTERS[filters] | WISE}

    kept = probe.find("ebv_applied") if is_saved else None
    ebv_sql = ebv.sql if ebv else f"coalesce({probe.number(kept, 'E(B−V)')}, 0)" if kept else None
    magnitudes = {band: _magnitude(probe, band, column) for band, column in given.items()}
    wise, why = _wise_system(probe, options, given, magnitudes, usual_wise)
    bands, is_removed = {}, False
    for band, column in given.items():
        if band in WISE:
            constants, needs_offset, needs_ebv = WISE[band], wise == "vega", ebv_sql is not None
        else:
            constants = FILTERS.get(filters or "", {}).get(band, Band())
            needs_offset, needs_ebv = state != "corrected", ebv is not None and state == "published"
        needs_ebv &= not column.is_dereddened
        offset = constants.offset if needs_offset and not column.is_ab else 0
        bands[band] = surveys.corrected(
            magnitudes[band],
            offset,
            constants.coefficient * needs_ebv,
            ebv_sql if ebv_sql and needs_ebv else "0",
        )
        is_removed |= needs_ebv

    ebv_applied = surveys.double(probe.number(kept, "E(B−V)") if kept else "NULL")
    if ebv and is_removed:
        ebv_applied = f"CASE WHEN {surveys.double(ebv.sql)} BETWEEN 0 AND 90 THEN {surveys.double(ebv.sql)} END"
    report = {
        "layout": "a photozdb view" if is_saved else "bands of your own" if options.bands else layout.name,
        "filters": filters or "unknown: name them with --filters",
        **{role: value.label for role, value in found.items()},
        "bands": ", ".join(
            band if band == column.label else f"{band} = {column.label}" for band, column in given.items()
        ),
    }
    report.setdefault("z_spec", "none: name a column with --column z_spec=NAME")
    if given.keys() - WISE.keys():
        is_assumed = is_plain and not is_saved
        report["magnitudes"] = (
            "as published, brought to AB" if state != "corrected"
            else "taken as corrected AB" if is_assumed or options.bands
            else "corrected AB already"
        )  # fmt: skip
    if why:
        report["WISE"] = why
    if not given:
        report["bands"] = "none found: name them with --column or --band"
        del report["filters"]
    else:
        report["extinction"] = _extinction_words(ebv if is_removed else None, state, is_plain and not is_saved, filters)
    return Reading(probe.names, filters, role_sql, bands, ebv_applied, wise, report)


def _state(layout: layouts.Layout, options: Options, *, has_extinction: bool) -> str:
    """Whether the optical bands are as "published", "dereddened" but not yet AB, or "corrected"."""
    if layout.state == "corrected":
        return "published" if has_extinction else "corrected"
    if options.dereddened or layout.state == "dereddened":
        return "dereddened"
    return "corrected" if layout.name == PLAIN and not has_extinction else "published"


def _plain_filters(bands: dict[str, Value], *, is_published: bool) -> str | None:
    """Plain names are SDSS's, unless the bands say otherwise."""
    optical = bands.keys() - WISE.keys()
    if "y" in optical and is_published:
        raise PhotozError(
            f"bands {', '.join(band for band in bands if band in optical)} could be any survey's, and extinction "
            f"depends on which. Name it with --filters {'|'.join(FILTERS)}."
        )
    return "sdss" if optical and optical <= FILTERS["sdss"].keys() and (is_published or "u" in optical) else None


def _wise_column(probe: Probe, band: str) -> Value | None:
    return probe.find(*(pattern.format(band) for pattern in NAMES["wise_vega"] + NAMES["wise_either"]))


def _is_catalog_vega(band: str, column: Value) -> bool:
    return column.label.lower() in [pattern.format(band) for pattern in NAMES["wise_vega"]]


def _magnitude(probe: Probe, band: str, column: Value) -> str:
    sql = probe.number(column, f"the {band} band")
    if band in WISE and _is_catalog_vega(band, column) and (error := probe.find(NAMES["wise_error"].format(band))):
        is_limit = f"NOT coalesce(isfinite(TRY_CAST({error.sql} AS DOUBLE)), false)"
        return f"CASE WHEN {is_limit} AND {measured(sql)} IS NOT NULL THEN 99 ELSE {sql} END"
    return sql


def _wise_system(
    probe: Probe, options: Options, given: dict[str, Value], magnitudes: dict[str, str], usual: str | None
) -> tuple[str | None, str | None]:
    """ "vega" or "ab", and why."""
    undecided = [band for band in WISE if band in given and not given[band].is_ab]
    if not undecided:
        return None, None
    band, words = undecided[0], {"vega": "Vega, brought to AB", "ab": "AB already"}
    if options.wise:
        return options.wise, f"{words[options.wise]} (--wise)"
    is_quasar_catalog = given[band].label.lower() != band and any(map(probe.all, NAMES["vetted"]))
    if _is_catalog_vega(band, given[band]) or is_quasar_catalog:
        return "vega", words["vega"]
    for anchor in reversed([other for other in given if other not in WISE]):
        colour = probe.median(f"{measured(magnitudes[anchor])} - {measured(magnitudes[band])}")
        if colour is not None:
            evidence = f"the median of {anchor} − {band} is {colour:.2f}"
            system = "ab" if colour < _SURELY_AB else "vega" if colour > _SURELY_VEGA else usual
            if system is None:
                raise PhotozError(f"cannot tell whether WISE is Vega or AB: {evidence}. Say which with --wise vega|ab.")
            return system, f"{words[system]} ({evidence}; --wise overrides)"
    return usual or "vega", f"{words[usual or 'vega']} (assumed, with no colour to tell by; --wise overrides)"


def _extinction_words(ebv: Value | None, state: str, is_assumed: bool, filters: str | None) -> str:
    if ebv:
        return f"removed{' from WISE alone' if state == 'dereddened' else ''}, with E(B−V) from {ebv.label}"
    if state == "published":
        return "NOT removed, since the file gives none. Name it with --ebv EXPR or --ebv sfd"
    if state == "corrected" and is_assumed:
        hint = "--ebv EXPR or --ebv sfd" if filters in (None, *FILTERS) else "--band"
        return f"not removed here: taken as removed already. If it was not, use {hint}"
    return "taken as removed already"
