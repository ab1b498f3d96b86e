"""Which of a catalog's columns a new model takes: its bands, the optional ones among them, and its features."""

from collections.abc import Iterable, Sequence

import numpy as np

from photozdb.catalog import samples
from photozdb.catalog.options import listed
from photozdb.catalog.samples import Reader
from photozdb.database.schema import rows
from photozdb.errors import PhotozError, explained
from photozdb.model.signature import FEWEST_BANDS, MOST_BANDS, MOST_FEATURES
from photozdb.photometry.bands import WISE, among
from photozdb.photometry.features import NOT_DETECTED

Names = str | Iterable[str] | None
# A band is patchy if fewer rows have it than this share of those that have the best observed bands.
_PATCHY = 0.9
# The middle 80 % of a band's magnitudes lie between these, and within this width. Those of fluxes do not.
_BRIGHTEST, _FAINTEST, _WIDEST = 4.0, 36.0, 10.0


def bands(reader: Reader, wanted: Names) -> list[str]:
    """In the catalog's order, from blue to red."""
    available = reader.catalog.bands
    chosen = available if wanted is None else among(listed(wanted), available, f"catalog {reader.name!r}")
    if not FEWEST_BANDS <= len(chosen) <= MOST_BANDS:
        raise PhotozError(
            f"a model needs {FEWEST_BANDS} to {MOST_BANDS} required bands, not {len(chosen)}. "
            "Choose them with --bands, or name the catalog's with: photozdb load ... --column or --band"
        )
    return chosen


def optional(reader: Reader, chosen: list[str], wanted: Names, *conditions: str | None) -> list[str]:
    """By default WISE's bands, and any that are patchy in the rows that meet the conditions."""
    if wanted is not None:
        spare = [] if listed(wanted) == ["none"] else among(listed(wanted), chosen, "the model")
        if len(chosen) - len(spare) < FEWEST_BANDS:
            raise PhotozError(
                f"a model needs {FEWEST_BANDS} to {MOST_BANDS} required bands, not {len(chosen) - len(spare)}. "
                "Choose more with --bands, or fewer with --optional."
            )
        return spare
    candidates = [band for band in chosen if band not in WISE]
    candidates = candidates if len(candidates) >= FEWEST_BANDS else chosen
    counted = ", ".join(f"count({sql})" for sql in reader.column_sql(candidates))
    with explained("--where"):
        (counts,) = rows(reader.con, f"SELECT {counted} FROM {reader.rows_sql(*conditions)}")
    enough = _PATCHY * sorted(counts)[-FEWEST_BANDS]
    required = [band for band, count in zip(candidates, counts, strict=True) if count >= enough]
    return [band for band in chosen if band not in required]


def features(reader: Reader, wanted: Names) -> list[str]:
    """As the catalog spells them."""
    spellings, column_map = {name.lower(): name for name in reader.columns}, reader.catalog.column_map
    labels = list(filter(reader.has, ["z_spec", "kind_spec"]))
    forbidden = {*labels, *(column_map.stored[place].lower() for place in column_map.inputs(labels))}
    chosen = []
    for name in dict.fromkeys(map(str.lower, listed(wanted or ()))):
        if name not in spellings:
            raise PhotozError(
                f"catalog {reader.name!r} has no column {name!r} to take as a feature. "
                f"See its columns with: DESCRIBE {reader.catalog.view}"
            )
        sql_type = reader.type_of(reader.columns[spellings[name]], "--features")
        if name in forbidden:
            raise PhotozError(
                f"{name!r} is a label, or a column that the labels are made from, so it cannot be a feature: "
                "objects without spectra do not have it. Leave it out of --features."
            )
        if name in reader.catalog.authors:
            raise PhotozError(f"{name!r} was written by annotate, so it cannot be a feature. Leave it out.")
        if not samples.is_number(sql_type):
            raise PhotozError(f"a feature must be a number, and {name!r} is {sql_type}. Leave it out of --features.")
        chosen.append(spellings[name])
    if len(chosen) > MOST_FEATURES:
        raise PhotozError(f"a model takes at most {MOST_FEATURES} features, not {len(chosen)}. Name fewer.")
    return chosen


def check_magnitudes(reader: Reader, names: Sequence[str], magnitudes: np.ndarray) -> None:
    """Refuse fluxes, and whatever else was loaded as a band. `magnitudes` is (bands, rows)."""
    for band, values in zip(names, magnitudes, strict=True):
        values = values[np.isfinite(values) & (np.floor(values) != NOT_DETECTED)]
        low, high = np.percentile(values, [10, 90]) if len(values) else (_BRIGHTEST, _BRIGHTEST)
        if low < _BRIGHTEST or high > _FAINTEST or high - low > _WIDEST:
            raise PhotozError(
                f"the values of band {band} in {reader.name!r} are not magnitudes: most lie from {low:.3g} to "
                f"{high:.3g}. If they are fluxes, load them with --flux-unit. Give other quantities to --features."
            )
