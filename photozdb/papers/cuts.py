"""The rows of a catalog that an experiment uses."""

import numpy as np

from photozdb.catalog import samples
from photozdb.catalog.samples import Reader
from photozdb.errors import PhotozError
from photozdb.model.objects import Objects
from photozdb.model.sample import Sample
from photozdb.model.signature import Inputs
from photozdb.photometry.bands import WISE, error_name
from photozdb.photometry.features import is_detected
from photozdb.photometry.surveys import NAMES
from photozdb.sqltext import quote

OPTICAL = ("u", "g", "r", "i", "z")
BANDS = (*OPTICAL, *WISE)
# Two thirds of these are enough for each fold of a cross-validation to hold the largest k.
FEWEST_ROWS = 150
_LARGEST_ERROR = 5


def read(reader: Reader, where: str | None, *, quality: bool) -> tuple[Sample, list[str]]:
    """The labelled rows with all of ugriz, as BANDS, and a note on each cut. `quality` adds Zhang et al.'s cuts."""
    reader.need_labels()
    if not set(OPTICAL) <= set(reader.catalog.bands):
        raise PhotozError(
            f"the papers use the bands {', '.join(OPTICAL)}, and {reader.name!r} has "
            f"{', '.join(reader.catalog.bands) or 'none'}. "
            "Choose an SDSS catalog, or compare methods with train and evaluate."
        )
    tests = _quality_tests(reader) if quality else {}
    roles, bands = reader.role_sql("z_spec", "ra", "dec"), reader.column_sql(BANDS)
    expressions = [*roles, *bands, *filter(None, tests.values())]
    labelled = reader.labelled_sql()
    table = samples.stack(reader.fetch(expressions, where, labelled), expressions)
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
            f"only {kept.sum()} rows of {reader.name!r} have a redshift and pass the paper's cuts, and at least "
            f"{FEWEST_ROWS} must. {'Loosen --where' if where else 'Load more rows'}."
        )
    notes = [f"Of {len(kept):,} rows with a redshift, the cuts dropped {', '.join(counts)}."]
    if untested := [name for name, sql in tests.items() if not sql]:
        notes.append(f"The catalog has no columns to test for {' or '.join(untested)}.")
    return Sample(Inputs(magnitudes, np.arange(len(BANDS))), z_spec, Objects.of(ra, dec, optical))[kept], notes


def _quality_tests(reader: Reader) -> dict[str, str | None]:
    """For each fault, SQL that is true of the rows that have it, if the catalog has the columns."""
    types = reader.types
    warnings = [quote(name) for name in NAMES["warning"] if name in types and samples.is_number(types[name])]
    errors = [sql for sql in reader.column_sql(map(error_name, OPTICAL)) if sql != "NULL"]

    def any_of(columns: list[str], test: str) -> str:
        # To DuckDB, NaN is greater than any number.
        return " OR ".join(f"nullif(TRY_CAST({sql} AS DOUBLE), 'NaN'::DOUBLE) {test}" for sql in columns)

    return {
        "ZWARNING = -1": any_of(warnings, "= -1") or None,
        f"a magnitude error above {_LARGEST_ERROR}": any_of(errors, f"> {_LARGEST_ERROR}") or None,
    }
