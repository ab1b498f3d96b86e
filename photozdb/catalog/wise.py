"""A table's WISE bands: their columns, their upper limits, and whether they are Vega or AB."""

from photozdb.catalog.probe import Probe, Value, measured
from photozdb.catalog.surveys import NAMES, WISE
from photozdb.errors import PhotozError

# The median of z − W1 is near 0.9 in AB and 3.5 in Vega, for quasars. Between these two it decides nothing.
_SURELY_AB, _SURELY_VEGA = 1.7, 2.5
_WORDS = {"vega": "Vega, brought to AB", "ab": "AB already"}


def column(probe: Probe, band: str) -> Value | None:
    return probe.find(*(pattern.format(band) for pattern in NAMES["wise_vega"] + NAMES["wise_either"]))


def _is_from_wise_catalog(band: str, value: Value) -> bool:
    return value.label.lower() in [pattern.format(band) for pattern in NAMES["wise_vega"]]


def with_limits(probe: Probe, band: str, value: Value, sql: str) -> str:
    """A band's SQL, with 99 where the WISE catalog gives only an upper limit."""
    error = probe.find(NAMES["wise_error"].format(band)) if _is_from_wise_catalog(band, value) else None
    if error is None:
        return sql
    is_limit = f"NOT coalesce(isfinite(TRY_CAST({error.sql} AS DOUBLE)), false)"
    return f"CASE WHEN {is_limit} AND {measured(sql)} IS NOT NULL THEN 99 ELSE {sql} END"


def system(
    probe: Probe, bands: dict[str, Value], option: str | None, usual: str | None, *, is_vetted: bool
) -> tuple[str | None, str]:
    """`vega` or `ab`, and the reason. `usual` settles what the rows cannot."""
    band = next((band for band in WISE if band in bands and not bands[band].is_ab), None)
    if band is None:
        return None, ""
    if option:
        return option, f"{_WORDS[option]} (--wise)"
    if _is_from_wise_catalog(band, bands[band]) or (
        is_vetted and bands[band].label.lower() in (f"{band}mag", f"{band}_mag")
    ):
        return "vega", _WORDS["vega"]
    for anchor in reversed([other for other in bands if other not in WISE]):
        colour = probe.median(f"{measured(bands[anchor].sql)} - {measured(bands[band].sql)}")
        if colour is not None:
            evidence = f"the median of {anchor} − {band} is {colour:.2f}"
            found = "ab" if colour < _SURELY_AB else "vega" if colour > _SURELY_VEGA else usual
            if found is None:
                raise PhotozError(f"cannot tell whether WISE is Vega or AB: {evidence}. Say which with --wise vega|ab.")
            return found, f"{_WORDS[found]} ({evidence}; --wise overrides)"
    return usual or "vega", f"{_WORDS[usual or 'vega']} (assumed, with no colour to tell by; --wise overrides)"
