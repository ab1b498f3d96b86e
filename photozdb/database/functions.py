"""`attach`: the SQL functions, as UDFs behind temporary macros.

UDFs cannot be overloaded or take named arguments, so each function is a macro with one form for each
number of magnitudes.
"""

import functools
import importlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from photozdb.catalog import surveys
from photozdb.database import registry, schema
from photozdb.database.schema import Connection
from photozdb.database.session import Session, load, session
from photozdb.errors import PhotozError
from photozdb.files import PathLike
from photozdb.sqltext import literal, script

FULL_FIELDS = dict.fromkeys(["z", "z_lo", "z_hi", "z_median", "odds", "z_alt", "p_target"], "DOUBLE") | {
    "flag": "INTEGER"
}
OPEN_RANGE = {"z_min": 0, "z_max": 1000}
# Each function's return type, and its named arguments after `model`.
_FUNCTIONS: dict[str, tuple[str, dict[str, str]]] = {
    "photoz": ("DOUBLE", {}),
    "photoz_full": (f"STRUCT({', '.join(map(' '.join, FULL_FIELDS.items()))})", {}),
    "photoz_prob": ("DOUBLE", {name: f"DOUBLE := {end}" for name, end in OPEN_RANGE.items()}),
    "photoz_pdf": ("FLOAT[]", {}),
    "photoz_draw": ("DOUBLE", {"seed": "BIGINT := 0"}),
}
# One more than a model can take, so that every near miss gets the error that lists the bands.
_MOST_ARGUMENTS = 33


def attach(con: Connection, *, models: Iterable[PathLike] = ()) -> Connection:
    """Give a DuckDB connection the photo-z functions, and return it. Nothing is written to its database.

    `models` are exported model files, which become available under the names they were trained with.
    Each cursor needs its own call. Call it again to see models that another connection has stored.
    """
    own = ready(con)
    for path in [models] if isinstance(models, str | Path) else models:
        entry = registry.from_file(Path(path).expanduser())
        load(entry, origin=str(path))
        if any(
            known.name == entry.name and known.hash != entry.hash and known not in own.files for known in own.entries
        ):
            raise PhotozError(f"{path} holds a model named {entry.name!r}, as the database does. Import it instead.")
        own.files = [*(known for known in own.files if known.name != entry.name), entry]
        own.refresh(con)
    own.watch = None
    return con


def ready(con: Connection) -> Session:
    """The session of a connection, which has the functions from here on."""
    own = session(con, refresh=False)
    if not own.has_macros:
        # Before any query, which would fix what an open transaction can see.
        _register(con)
        con.execute(own.macro + _macros())
        # Made inside a transaction, the macros would go with its rollback.
        own.has_macros = not schema.in_transaction(con)
    own.refresh(con)
    return own


@functools.cache
def _udfs() -> Any:
    # numba takes half a second to import, which a query with no photo-z in it should not pay.
    return importlib.import_module("photozdb.database.udfs")


@functools.cache
def _udf(name: str) -> Callable[..., Any]:
    return lambda *arguments: _udfs().by_key(getattr(_udfs(), name), *arguments)


def _register(con: Connection) -> None:
    returns = {name: kind for name, (kind, _) in _FUNCTIONS.items()} | {"photoz_grid": "DOUBLE[]"}
    schema.register(con, {f"_{name}": (_udf(name), kind) for name, kind in returns.items()})


def _form(name: str, named: dict[str, str], count: int) -> str:
    magnitudes = [f"m{number}" for number in range(1, count + 1)]
    # `model` comes first of the named arguments, so that a sixth magnitude cannot be taken for z_min. It has no type,
    # so that a column which does not exist is taken for a magnitude and named in the error, not found ambiguous.
    parameters = [f"{m} DOUBLE" for m in magnitudes] + [
        "model := NULL",
        *map(" ".join, named.items()),
    ]
    key = f"_photoz_key(concat(''{''.join(f', _photoz_text({m})' for m in magnitudes)}), model)"
    return f"({', '.join(parameters)}) AS _{name}({', '.join([key, *named, *magnitudes])})"


def _magnitude_macros() -> str:
    sets = {f"lower(filters) = {literal(name)}": bands for name, bands in surveys.FILTERS.items()}
    cases = [
        f"WHEN {in_set} AND lower(band) = {literal(band)} THEN [{constants.offset}, {constants.coefficient}]"
        for in_set, bands in (sets | {"true": surveys.WISE}).items()
        for band, constants in bands.items()
    ]
    offset, coefficient = (f"_photoz_band(band, filters)[{place}]" for place in (1, 2))
    known = ", ".join(f"{name} ({' '.join(bands)})" for name, bands in surveys.FILTERS.items()) + ", w1 and w2"
    return script("magnitudes").format(
        constants="\n".join(cases),
        known=literal(known),
        corrected=surveys.corrected("magnitude", offset, coefficient, "ebv"),
        nanomaggies=surveys.nanomaggies("flux", "transmission"),
    )


@functools.cache
def _macros() -> str:
    overloaded = [
        f"CREATE OR REPLACE TEMP MACRO {name}"
        + ", ".join(_form(name, named, count) for count in range(_MOST_ARGUMENTS + 1))
        + ";"
        for name, (_, named) in _FUNCTIONS.items()
    ]
    return "\n".join([script("photoz"), *overloaded, _magnitude_macros(), script("metrics"), script("xmatch")])
