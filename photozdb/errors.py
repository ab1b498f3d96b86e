"""What photozdb raises and warns with."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_CALL = "Give numbers, then by name model := 'name', photoz_prob's z_min and z_max, or photoz_draw's seed."


class PhotozError(Exception):
    """A mistake that the user can mend. The message is one line: the cause, then the fix."""


class PhotozWarning(UserWarning):
    """Most of the rows given to a model look wrong in the same way."""


def one_line(error: BaseException) -> str:
    """The gist of any library's error, without the statement or settings that DuckDB appends."""
    text = str(error).strip().split("\n\n")[0].split("\nCandidate macros:")[0]
    # DuckDB wraps what a UDF raises.
    text = text.rpartition(f"{PhotozError.__name__}: ")[2]
    text = re.sub(r"(Macro photoz\w*\(\) does not support the supplied arguments\.).*", rf"\1 {_CALL}", text)
    return " ".join(text.split()) or type(error).__name__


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
