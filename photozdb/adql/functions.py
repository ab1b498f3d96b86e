"""Every function that ADQL may call, and the DuckDB SQL for each. None can make a value much larger than its input."""

import difflib
from collections.abc import Iterable

from sqlglot import exp

from photozdb.adql import estimators, geometry
from photozdb.adql.calls import QueryError, sql

MOST_TEXT = 1_000
# In these two, the list lets the value be named twice and worked out once.
# Repeated joining could make gigabytes of text, which DuckDB's memory limit does not count.
_BOUNDED = (
    "list_transform([{}], lambda joined: CASE WHEN length(joined) > {most} "
    "THEN error('the query made text of over {most} characters. Join or cast less.') ELSE joined END)[1]"
)
# An undefined result is NULL. To DuckDB, NaN is greater than every number.
FINITE = "list_filter([{}], lambda _number: isfinite(_number))[1]"

AGGREGATES = ("avg", "count", "max", "min", "sum", "median", "stddev")
_TOTAL = ("abs", "atan", "ceiling", "degrees", "floor", "radians", "lower", "upper")
_PARTIAL = ("acos", "asin", "cos", "cot", "exp", "log10", "sin", "sqrt", "tan")
# The SQL for each number of arguments.
_PLAIN: dict[str, dict[int, str]] = {
    **{name: {1: name + "({})"} for name in (*AGGREGATES, *_TOTAL)},
    **{name: {1: FINITE.format(name + "({})")} for name in _PARTIAL},
    **{name: {2: name + "({}, {})"} for name in ("atan2", "nullif")},
    "log": {1: FINITE.format("ln({})")},
    "mod": {2: FINITE.format("mod({}, nullif({}, 0))")},
    "power": {2: FINITE.format("power({}, {})")},
    "pi": {0: "pi()"},
    "rand": {0: "random()"},
    "round": {1: "round({})", 2: "round({}, CAST({} AS INTEGER))"},
    "truncate": {1: "trunc({})", 2: "trunc({}, CAST({} AS INTEGER))"},
    "bit_and": {2: "(({}) & ({}))"},
    "bit_or": {2: "(({}) | ({}))"},
    "ab": {2: "ab({}, {})", 3: "ab({}, {}, ebv := {})", 4: "ab({}, {}, ebv := {}, filters := {})"},
    "nanomaggies": {
        1: "nanomaggies({})",
        2: "nanomaggies({}, transmission := {})",
        3: "nanomaggies({}, transmission := {}, ivar := {})",
    },
}
# These stand after FROM. The number says how many of the first arguments name tables.
TABLE_FUNCTIONS = {"photoz_metrics": 1, "xmatch": 2}
_TABLES = {
    "photoz_metrics": {3: "photoz_metrics({}, {}, {})"},
    "xmatch": {2: "xmatch({}, {})", 3: "xmatch({}, {}, arcsec := {})"},
}
_TYPES = {"DOUBLE PRECISION": "DOUBLE", "CHAR": "VARCHAR", "INT": "INTEGER", "FLOAT": "DOUBLE"} | {
    name: name for name in ("SMALLINT", "INTEGER", "BIGINT", "REAL", "DOUBLE", "VARCHAR", "TIMESTAMP")
}


def as_text(*parts: exp.Expr) -> str:
    """The parts joined, as by `||`."""
    return _BOUNDED.format(" || ".join(f"CAST({sql(part)} AS VARCHAR)" for part in parts), most=MOST_TEXT)


def _cast(call: exp.Expr) -> str:
    value, kind, *length = call.expressions
    if kind.name not in _TYPES or len(length) > (_TYPES[kind.name] == "VARCHAR"):
        raise QueryError(f"CAST has no such type. Choose one of: {', '.join(sorted(_TYPES))}.", call)
    if _TYPES[kind.name] != "VARCHAR":
        return f"CAST({sql(value)} AS {_TYPES[kind.name]})"
    return f"left({as_text(value)}, {sql(length[0])})" if length else as_text(value)


def _coalesce(call: exp.Expr) -> str:
    return f"coalesce({', '.join(map(sql, call.expressions))})"


_SPECIAL = dict.fromkeys(estimators.ESTIMATORS, estimators.estimate) | {
    "photoz_grid": estimators.grid,
    "cast": _cast,
    "coalesce": _coalesce,
    "point": geometry.shape,
    "circle": geometry.shape,
    "coord1": geometry.coordinate,
    "coord2": geometry.coordinate,
    "distance": geometry.distance,
    "contains": geometry.overlap,
    "intersects": geometry.overlap,
}
NAMES = sorted(_PLAIN | _SPECIAL)


def _choices(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, known, cutoff=0.75)
    return f"Did you mean {' or '.join(close)}?" if close else f"Choose one of: {', '.join(known)}."


def translated(call: exp.Expr) -> str:
    """The SQL of a call whose arguments are translated already."""
    name, arguments = call.name.lower(), call.expressions
    for argument in arguments:
        if (argument.is_star and name != "count") or (isinstance(argument, exp.Distinct) and name not in AGGREGATES):
            advice = estimators.usage(name) if name in estimators.ESTIMATORS else "Name its arguments one by one."
            raise QueryError(f"{name} cannot take * or DISTINCT. {advice}", call)
    is_table = isinstance(call.parent, exp.Table)
    if name in _SPECIAL and not is_table:
        return _SPECIAL[name](call)
    forms = (_TABLES if is_table else _PLAIN).get(name)
    if forms is None:
        advice = _choices(name, _TABLES if is_table else NAMES)
        raise QueryError(f"there is no {'table ' * is_table}function {name!r}. {advice}", call)
    if len(arguments) not in forms:
        raise QueryError(f"{name} takes {' or '.join(map(str, forms))} arguments, but got {len(arguments)}.", call)
    return forms[len(arguments)].format(*map(sql, arguments))
