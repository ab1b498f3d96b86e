"""Each band that was found, as a Measurement: its unit, its error, its upper limits and its corrections."""

from dataclasses import replace

from photozdb.catalog.detection.extinction import Extinction
from photozdb.catalog.detection.layouts import BandSet, error_columns
from photozdb.catalog.detection.probe import Column, Probe, detected
from photozdb.catalog.options import zero_point_of
from photozdb.photometry.bands import FILTER_SETS, KNOWN
from photozdb.photometry.formulas import ZERO_POINTS, Measurement, double, observed, sigma_of
from photozdb.photometry.surveys import NAMES, NORTH

_MAGNITUDES_PER_E_FOLD = 1.0857362047581294
# WISE and 2MASS give their upper limits at about 2σ.
_TWO_SIGMA_TO_ONE = 0.753


def read(
    probe: Probe, bands: BandSet, flux_unit: float | None, dust: Extinction | None
) -> tuple[dict[str, Measurement], list[str]]:
    """By short name, with no corrections yet; and the columns of their errors. `flux_unit` outranks any other."""
    layout = bands.layout
    patterns = layout.errors if layout.array else [*layout.errors, *NAMES["column_errors"]]
    # Beside fluxes that the user names, g_err may be in either unit.
    has_fluxes = flux_unit is not None or any("log10" in column.sql for column in bands.columns.values())
    if layout.name == "plain" or (layout.ambiguous and not has_fluxes):
        patterns = [*patterns, *NAMES["band_errors"]]
    errors, ivars, snrs = (error_columns(probe, bands, names) for names in (patterns, layout.ivars, layout.snrs))
    measurements, labels = {}, []
    for short, column in bands.columns.items():
        units = (flux_unit, zero_point_of(column.unit), ZERO_POINTS.get(layout.unit or ""))
        zero_point = next((unit for unit in units if unit is not None), None)
        measured = Measurement(probe.number(column, f"the {short} band"), column.error, zero_point)
        ivar = ivars.get(short) or (None if zero_point is None else probe.ivar_of(column))
        if source := errors.get(short) or ivar or snrs.get(short):
            labels.append(source.label)
            number = probe.number(source, f"the error of {short}")
            if short in errors:
                measured = with_error(measured, number)
            elif ivar:
                if dust and layout.state == "dereddened" and (band := KNOWN.get(bands.name(short))):
                    # It is that of the flux as it was observed.
                    coefficient, amount = dust.of(band, layout)
                    number = f"({number} * pow(10, -0.8 * {coefficient} * {amount}))"
                measured = _with_ivar(measured, number, ZERO_POINTS.get(layout.ivar_unit or ""))
            else:
                measured = _with_snr(measured, number)
        if layout.exposures and (count := probe.find(layout.exposures.format(band=short))):
            measured = replace(measured, value=observed(measured.value, probe.number(count, "exposures")))
        measurements[short] = measured
    return measurements, labels


def with_error(measured: Measurement, error: str) -> Measurement:
    if measured.zero_point is None:
        return replace(measured, error=error)
    # No flux and no error: the band was not observed.
    value = f"(CASE WHEN {measured.value} <= 0 AND {error} <= 0 THEN NULL ELSE {measured.value} END)"
    return replace(measured, value=value, error=error)


def _with_ivar(measured: Measurement, ivar: str, zero_point: float | None) -> Measurement:
    """`zero_point` is that of the flux whose inverse variance it is, for a band that is given as a magnitude."""
    error = sigma_of(ivar)
    if measured.zero_point is None:
        relative = f"{error} * pow(10, 0.4 * ({detected(measured.value)} - {zero_point}))"
        error = f"coalesce({_MAGNITUDES_PER_E_FOLD} * {relative}, {zero_point} - 2.5 * log10({error}))"
    return replace(measured, value=observed(measured.value, ivar), error=error)


def _with_snr(measured: Measurement, snr: str) -> Measurement:
    scale = _MAGNITUDES_PER_E_FOLD if measured.zero_point is None else double(measured.value)
    return replace(measured, error=f"({scale} / nullif({double(snr)}, 0))")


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


def northern_rows(probe: Probe) -> Column | None:
    """A test for the rows of the Legacy Surveys that BASS and MzLS took."""
    if column := probe.find("photsys"):
        return Column(f"trim(CAST({column.sql} AS VARCHAR)) = 'N'", column.label)
    column = probe.find("release")
    return column and Column(f"TRY_CAST({column.sql} AS INTEGER) IN {tuple(NORTH['releases'])}", column.label)


def as_decam(measurements: dict[str, Measurement], is_north: str) -> dict[str, Measurement]:
    """With the offsets that bring BASS and MzLS to DECam. A row that lacks a colour gets only the zero point's."""
    magnitudes = {short: detected(measured.magnitude_sql()) for short, measured in measurements.items()}
    shifted = {}
    for short, term in NORTH["bands"].items():
        if short in measurements:
            colour = " - ".join(magnitudes.get(term[end], double("NULL")) for end in ("blue", "red"))
            offset = f"CASE WHEN {is_north} THEN {term['zero']} + {term['slope']} * coalesce({colour}, 0) ELSE 0 END"
            shifted[short] = replace(measurements[short], offset=offset)
    return measurements | shifted
