"""E(B−V) for each row: from an option, a column, extinction in magnitudes, or the SFD map."""

import functools
import io
import warnings
from contextlib import redirect_stdout
from itertools import combinations
from typing import Any

import duckdb

from photozdb.catalog import surveys
from photozdb.catalog.layouts import fits
from photozdb.catalog.options import Options
from photozdb.catalog.probe import Probe, Value
from photozdb.database import schema
from photozdb.errors import PhotozError

LOOKUP = "_photoz_sfd"


def lookup(roles: dict[str, str]) -> str:
    return f"{LOOKUP}({surveys.double(roles['ra'])}, {surveys.double(roles['dec'])})"


def find(probe: Probe, options: Options, filters: str | None, roles: dict[str, str]) -> Value | None:
    if options.uses_dust_map:
        if not {"ra", "dec"} <= roles.keys():
            raise PhotozError("--ebv sfd needs positions. Name them with --column ra=NAME --column dec=NAME.")
        return Value(lookup(roles), "the SFD map")
    column = probe.expression(options.ebv, "--ebv") if options.ebv is not None else probe.find(*surveys.NAMES["ebv"])
    if column:
        return Value(probe.number(column, "E(B−V)"), column.label)
    constants = surveys.FILTERS.get(filters or "", surveys.FILTERS["sdss"])
    for entry in surveys.EXTINCTION:
        found = {
            band: probe.element(entry["array"], place)
            if "array" in entry
            else probe.find(entry["pattern"].format(band))
            for place, band in enumerate(constants, 1)
        }
        columns = {band: column for band, column in found.items() if column}
        if columns and fits(probe, entry):
            band, column = next(iter(columns.items()))
            is_old = filters in (None, "sdss") and _is_old(probe, columns, entry.get("old", False))
            coefficient = surveys.OLD_SDSS_COEFFICIENTS[band] if is_old else constants[band].coefficient
            sql = f"{surveys.double(probe.number(column, 'extinction'))} / {coefficient}"
            return Value(sql, f"{column.label} / {coefficient}" + (" (the coefficient of 1998)" if is_old else ""))
    return None


def _is_old(probe: Probe, columns: dict[str, Value], default: bool) -> bool:
    """Whether the ratio of two bands' extinction is that of the old SDSS coefficients."""
    old, new = surveys.OLD_SDSS_COEFFICIENTS, surveys.FILTERS["sdss"]
    for blue, red in combinations(columns, 2):
        top, bottom = (surveys.double(probe.number(columns[band], "extinction")) for band in (blue, red))
        if ratio := probe.median(f"CASE WHEN {top} > 0 AND {bottom} > 0 THEN {top} / {bottom} END"):
            return abs(ratio - old[blue] / old[red]) < abs(ratio - new[blue].coefficient / new[red].coefficient)
    return default


@functools.cache
def _map() -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            from dustmaps.sfd import SFDQuery
    except ImportError:
        raise PhotozError("--ebv sfd needs dustmaps. Install photozdb with its 'dust' extra.") from None
    try:
        # dustmaps prints a page of advice when the map is absent.
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            return SFDQuery()
    except OSError:
        raise PhotozError(
            'the SFD map is not on this machine. Fetch it with: python -c "import dustmaps.sfd as m; m.fetch()"'
        ) from None


def _look_up(*position: Any) -> Any:
    import numpy as np
    from astropy.coordinates import SkyCoord

    from photozdb import columns

    ra, dec = columns.stack(position)
    known, ebv = (np.abs(ra) <= 360) & (np.abs(dec) <= 90), np.full(len(ra), np.nan)
    if known.any():
        ebv[known] = _map()(SkyCoord(ra[known], dec[known], unit="deg"))
    return columns.column(ebv)


def enable_lookup(con: duckdb.DuckDBPyConnection) -> None:
    """Open the map, and give the connection's database the function that reads it."""
    _map()
    schema.register(con, {LOOKUP: (_look_up, "DOUBLE")})
