"""E(B−V) by position, from the map of Schlegel, Finkbeiner & Davis (1998)."""

import functools
import io
import warnings
from contextlib import redirect_stdout
from typing import Any

from photozdb.database import schema
from photozdb.errors import PhotozError
from photozdb.photometry.formulas import double

LOOKUP = "_photoz_sfd"


def lookup_sql(roles: dict[str, str]) -> str:
    return f"{LOOKUP}({double(roles['ra'])}, {double(roles['dec'])})"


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


def enable(con: schema.Connection) -> None:
    """Open the map, and give the connection's database the function that reads it."""
    _map()
    schema.register(con, {LOOKUP: (_look_up, "DOUBLE")})
