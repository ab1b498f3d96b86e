"""What photozdb raises and warns with."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# DuckDB's complaints about a photo-z call, which speak of the macros behind it.
_REWORDED = {
    r"(Macro photoz\w*\(\) does not support the supplied arguments\.).*": (
        r"\1 Give a table's alias or magnitudes, then by name model := 'name', kind := 'quasar', "
        "photoz_prob's z_min and z_max, or photoz_draw's seed."
    ),
    r'^.*"entry" argument in function "struct_extract" must be a constant.*': (
        "where a photo-z function is given a whole row, its model must be a constant. Pass magnitudes to vary it."
    ),
    r"^.*argument types 'struct_extract\((\w+), VARCHAR\)'.*": (
        r"a \1 stands where a row or a STRUCT belongs. If a table's alias is a column's name too, choose another."
    ),
}


class PhotozError(Exception):
    """A mistake that the user can mend. The message is one line: the cause, then the fix."""


class PhotozWarning(UserWarning):
    """Most of the rows given to a model look wrong in the same way."""


def warn(message: str) -> None:
    # Not warnings.warn, whose memory of what it has shown would silence every later attach.
    warnings.warn_explicit(message, PhotozWarning, "photozdb", 0)


def one_line(error: BaseException) -> str:
    """The gist of any library's error, without the statement or settings that DuckDB appends."""
    text = str(error).strip().split("\n\n")[0].split("\nCandidate macros:")[0]
    # DuckDB wraps what a UDF raises.
    text = text.rpartition(f"{PhotozError.__name__}: ")[2]
    text = " ".join(text.split())
    for pattern, replacement in _REWORDED.items():
        text = re.sub(pattern, replacement, text)
    return text or type(error).__name__


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Report DuckDB's complaint about a user's SQL, or a UDF's, as the mistake that it is."""
    import duckdb

    try:
        yield
    except (duckdb.ProgrammingError, duckdb.DataError, OSError) as error:
        # Through an Arrow stream, DuckDB's errors arrive as an OSError with no number.
        if isinstance(error, OSError) and error.errno is not None:
            raise
        is_ours = PhotozError.__name__ in str(error)
        raise PhotozError(one_line(error) if is_ours else f"{what}: {one_line(error)}") from error
