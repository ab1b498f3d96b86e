"""Each band that was found, as a Measurement: its unit, its error and its upper limits."""

from dataclasses import replace
from typing import Literal

from photozdb.catalog.detection.bands import Bands
from photozdb.catalog.detection.expressions import expression
from photozdb.catalog.detection.extinction import Extinction
from photozdb.catalog.detection.layouts import OWN, BandSet, error_columns, holds_magnitudes
from photozdb.catalog.detection.probe import Column, Probe, detected
from photozdb.catalog.options import Options, zero_point_of
from photozdb.errors import PhotozError
from photozdb.photometry.bands import FILTER_SETS, KNOWN, among
from photozdb.photometry.formulas import MAGNITUDES_PER_E_FOLD, ZERO_POINTS, Measurement, double, positive, sigma_of
from photozdb.photometry.surveys import NAMES, NORTH

# By band name.
Measurements = dict[str, Measurement]
ErrorForm = Literal["error", "ivar", "snr"]
# WISE and 2MASS give their upper limits at about 2σ.
_TWO_SIGMA_TO_ONE = 0.753


def read(probe: Probe, bands: Bands, options: Options, dust: Extinction | None) -> tuple[Measurements, dict[str, str]]:
    """Each band, with no corrections yet; and what was decided, in words."""
    measurements, labels, reasons = {}, {}, {}
    for each in bands.sets:
        is_given = each.layout is OWN if options.bands else each.filters == bands.main.filters
        errors = _error_columns(probe, each, options.flux_unit if is_given else None)
        for short in each.columns:
            measured = _value(probe, each, short, options.flux_unit if is_given else None)
            if short in errors:
                form, column = errors[short]
                measured = _with_error_column(probe, each, short, measured, form, column, dust)
                labels[each.name(short)] = column.label
            measurements[each.name(short)] = measured
        _check_magnitudes(probe, each, measurements)
    if bands.main.layout.north and (north := _northern_rows(probe)):
        measurements |= _as_decam(measurements, north.sql)
        reasons["north"] = f"BASS and MzLS rows, told by {north.label}, are brought to DECam"
    for name, sql in options.errors.items():
        [band] = among([name], list(measurements), "the table")
        error = probe.number(expression(probe, sql, f"--error {name}"), f"the error of {band}")
        measurements[band], labels[band] = _with_error(measurements[band], error), sql
    return measurements, reasons | ({"errors": ", ".join(labels.values())} if labels else {})


def _zero_point(bands: BandSet, short: str, flux_unit: float | None) -> float | None:
    """The option outranks the file's unit, and that the layout's."""
    units = (flux_unit, zero_point_of(bands.columns[short].unit), ZERO_POINTS.get(bands.layout.unit or ""))
    return next((unit for unit in units if unit is not None), None)


def _value(probe: Probe, bands: BandSet, short: str, flux_unit: float | None) -> Measurement:
    column, exposures = bands.columns[short], bands.layout.exposures
    measured = Measurement(
        probe.number(column, f"the {short} band"), column.error, _zero_point(bands, short, flux_unit)
    )
    count = probe.find(exposures.format(band=short)) if exposures else None
    return measured.unless(f"{probe.number(count, 'exposures')} <= 0") if count else measured


def _check_magnitudes(probe: Probe, bands: BandSet, measurements: Measurements) -> None:
    """Fluxes under a magnitude's name would give colours that mean nothing. A survey's own names need no test."""
    columns = [column for short, column in bands.columns.items() if measurements[bands.name(short)].zero_point is None]
    if columns and not bands.layout.filters and not holds_magnitudes(probe, columns):
        raise PhotozError(
            f"{', '.join(column.label for column in columns)} are not magnitudes: {columns[0].label} is typically "
            f"{probe.typical(columns[0]) or 0:.3g}. If they are fluxes, give their unit with --flux-unit. If they are "
            "no bands, leave each out with --column NAME=NULL."
        )


def _error_columns(probe: Probe, bands: BandSet, flux_unit: float | None) -> dict[str, tuple[ErrorForm, Column]]:
    layout = bands.layout
    patterns = layout.errors if layout.array else [*layout.errors, *NAMES["column_errors"]]
    # Beside fluxes that the user names, g_err may be in either unit.
    has_fluxes = flux_unit is not None or any("log10" in column.sql for column in bands.columns.values())
    if layout.plain or (layout.ambiguous and not has_fluxes):
        patterns = [*patterns, *NAMES["band_errors"]]
    fluxes = (short for short in bands.columns if _zero_point(bands, short, flux_unit) is not None)
    named_after = {short: ivar for short in fluxes if (ivar := probe.ivar_of(bands.columns[short]))}
    # The last is the best.
    by_form: dict[ErrorForm, dict[str, Column]] = {
        "snr": error_columns(probe, bands, layout.snrs),
        "ivar": named_after | error_columns(probe, bands, layout.ivars),
        "error": error_columns(probe, bands, patterns),
    }
    return {short: (form, column) for form, columns in by_form.items() for short, column in columns.items()}


def _with_error_column(
    probe: Probe,
    bands: BandSet,
    short: str,
    measured: Measurement,
    form: ErrorForm,
    column: Column,
    dust: Extinction | None,
) -> Measurement:
    number = probe.number(column, f"the error of {short}")
    if form == "error":
        return _with_error(measured, number)
    if form == "snr":
        scale = MAGNITUDES_PER_E_FOLD if measured.zero_point is None else double(measured.value)
        return replace(measured, error=positive(f"{scale} / nullif({double(number)}, 0)"))
    if dust and bands.layout.state == "dereddened" and (band := KNOWN.get(bands.name(short))):
        # It is that of the flux as it was observed.
        coefficient, amount = dust.of(band, bands.layout)
        number = f"({number} * pow(10, -0.8 * {coefficient} * {amount}))"
    return _with_ivar(measured, number, ZERO_POINTS.get(bands.layout.ivar_unit or ""))


def _with_error(measured: Measurement, error: str) -> Measurement:
    if measured.zero_point is None:
        return replace(measured, error=error)
    # No flux and no error: the band was not observed.
    return replace(measured, error=positive(error)).unless(f"({measured.value} <= 0 AND {error} <= 0)")


def _with_ivar(measured: Measurement, ivar: str, zero_point: float | None) -> Measurement:
    """`zero_point` is that of the flux whose inverse variance it is, for a band that is given as a magnitude."""
    error = sigma_of(ivar)
    if measured.zero_point is None:
        relative = f"{error} * pow(10, 0.4 * ({detected(measured.value)} - {zero_point}))"
        error = f"coalesce({MAGNITUDES_PER_E_FOLD} * {relative}, {zero_point} - 2.5 * log10({error}))"
    return replace(measured, error=error).unless(f"{ivar} <= 0")


def with_limits(probe: Probe, bands: BandSet, short: str, measured: Measurement) -> Measurement:
    """With 99 where the survey gives only an upper limit, as its letter for the band says, or its lack of an error."""
    tests = []
    if (quality := probe.find(*bands.layout.quality)) and probe.type(quality) == "VARCHAR":
        shorts = list(FILTER_SETS[str(bands.filters)])
        # WISE has four letters, and 2MASS three.
        length, letters = 4 if bands.filters == "wise" else len(shorts), f"upper(trim({quality.sql}))"
        letter = f"{letters}[{shorts.index(short) + 1}]"
        tests.append(
            f"CASE WHEN length({letters}) = {length} AND {letter} IN ('A', 'B', 'C', 'U') THEN {letter} = 'U' END"
        )
    if bands.layout.limits and measured.error:
        tests.append(f"NOT coalesce({double(measured.error)} > 0 AND {double(measured.error)} < 9, false)")
    if not tests or measured.zero_point is not None:
        return measured
    is_limit = f"coalesce({', '.join(tests)}) AND {detected(measured.value)} NOTNULL"
    limit = f"{double(measured.value)} + {_TWO_SIGMA_TO_ONE}"
    return replace(
        measured,
        value=f"(CASE WHEN {is_limit} THEN 99 ELSE {measured.value} END)",
        error=measured.error and f"(CASE WHEN {is_limit} THEN {limit} ELSE {measured.error} END)",
    )


def _northern_rows(probe: Probe) -> Column | None:
    """A test for the rows of the Legacy Surveys that BASS and MzLS took."""
    if column := probe.find("photsys"):
        return Column(f"starts_with(CAST({column.sql} AS VARCHAR), 'N')", column.label)
    column = probe.find("release")
    return column and Column(f"TRY_CAST({column.sql} AS INTEGER) IN {tuple(NORTH['releases'])}", column.label)


def _as_decam(measurements: Measurements, is_north: str) -> Measurements:
    """With the offsets that bring BASS and MzLS to DECam. A row that lacks a colour gets only the zero point's."""
    names = {band.name: short for short, band in FILTER_SETS["decam"].items() if band.name in measurements}
    magnitudes = {short: f"({measurements[name].magnitude_sql(undetected='NULL')})" for name, short in names.items()}
    shifted = {}
    for name, short in names.items():
        if term := NORTH["bands"].get(short):
            colour = " - ".join(magnitudes.get(term[end], double("NULL")) for end in ("blue", "red"))
            offset = f"CASE WHEN {is_north} THEN {term['zero']} + {term['slope']} * coalesce({colour}, 0) ELSE 0 END"
            shifted[name] = replace(measurements[name], offset=offset)
    return shifted
