"""The rows of a catalog that an experiment uses."""

import numpy as np

from photozdb.catalog import samples
from photozdb.catalog.record import Catalog
from photozdb.catalog.surveys import NAMES, WISE
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError
from photozdb.model.model import Sample
from photozdb.model.objects import Objects
from photozdb.photometry.features import is_detected
from photozdb.sqltext import quote

OPTICAL = ("u", "g", "r", "i", "z")
BANDS = (*OPTICAL, *WISE)
# Two thirds of these are enough for each fold of a cross-validation to hold the largest k.
FEWEST_ROWS = 150
_LARGEST_ERROR = 5


def read(con: Connection, catalog: Catalog, where: str | None, *, quality: bool) -> tuple[Sample, list[str]]:
    """The labelled rows with all of ugriz, as BANDS, and a note on each cut. `quality` adds Zhang et al.'s cuts."""
    samples.need_labels(catalog)
    if None in samples.band_columns(catalog.bands, OPTICAL):
        raise PhotozError(
            f"the papers use the bands {', '.join(OPTICAL)}, and {catalog.name!r} has "
            f"{', '.join(catalog.bands) or 'none'}. Choose an SDSS catalog, or compare methods with train and evaluate."
        )
    tests = _quality_tests(con, catalog) if quality else {}
    roles, bands = samples.role_sql(catalog), samples.band_sql(catalog, BANDS)
    table = samples.fetch(con, catalog, [*roles, *bands, *filter(None, tests.values())], where, "AND z_spec NOTNULL")
    if not table.shape[1]:
        raise samples.no_rows(catalog, where, labelled=True)
    # Folds and bootstrap samples are drawn by position, which must not be the order that the file had.
    table = table.take(np.lexsort(table), axis=1)
    (z_spec, ra, dec), magnitudes, verdicts = np.split(table, [len(roles), len(roles) + len(bands)])
    optical = magnitudes[: len(OPTICAL)]

    failed = {"a missing or undetected band of ugriz": ~is_detected(optical).all(axis=0)}
    failed |= zip((name for name, sql in tests.items() if sql), verdicts == 1, strict=True)
    kept, counts = np.ones(len(z_spec), bool), []
    for name, rows in failed.items():
        counts.append(f"{np.count_nonzero(kept & rows):,} for {name}")
        kept &= ~rows
    if kept.sum() < FEWEST_ROWS:
        raise PhotozError(
            f"only {kept.sum()} rows of {catalog.name!r} have a redshift and pass the paper's cuts, and at least "
            f"{FEWEST_ROWS} must. {'Loosen --where' if where else 'Load more rows'}."
        )
    notes = [f"Of {len(kept):,} rows with a redshift, the cuts dropped {', '.join(counts)}."]
    if untested := [name for name, sql in tests.items() if not sql]:
        notes.append(f"The catalog has no columns to test for {' or '.join(untested)}.")
    return Sample(magnitudes, z_spec, Objects.of(ra, dec, optical))[kept], notes


def _quality_tests(con: Connection, catalog: Catalog) -> dict[str, str | None]:
    """For each fault, SQL that is true of the rows that have it, if the catalog has the columns."""
    view = con.sql(f"FROM {catalog.view}")
    is_array = {name.lower(): str(kind).endswith("]") for name, kind in zip(view.columns, view.types, strict=True)}
    warnings = [quote(name) for name in NAMES["warning"] if is_array.get(name) is False]
    errors = [
        [f"{quote(name)}[{place}]" for place in range(1, 6)] for name in NAMES["error_arrays"] if is_array.get(name)
    ]
    # All five must be there: by itself, z_err is the error of a redshift.
    named = ([pattern.format(band) for band in OPTICAL] for pattern in NAMES["errors"])
    errors += [[*map(quote, names)] for names in named if all(is_array.get(name) is False for name in names)]

    def any_of(columns: list[str], test: str) -> str:
        # To DuckDB, NaN is greater than any number.
        return " OR ".join(f"nullif(TRY_CAST({sql} AS DOUBLE), 'NaN'::DOUBLE) {test}" for sql in columns)

    return {
        "ZWARNING = -1": any_of(warnings, "= -1") or None,
        f"a magnitude error above {_LARGEST_ERROR}": any_of(errors[0], f"> {_LARGEST_ERROR}") if errors else None,
    }
