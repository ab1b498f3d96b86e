"""Every function that ADQL may call, and the DuckDB SQL for each. None can make a value much larger than its input."""

from dataclasses import dataclass

from sqlglot import exp

from photozdb.adql import geometry
from photozdb.adql.calls import name_of, sql
from photozdb.errors import PhotozError

MOST_TEXT = 1_000
# Repeated joining could make gigabytes of text, which DuckDB's memory limit does not count. The list lets the
# value be named twice and worked out once.
_BOUNDED = (
    "list_transform([{}], lambda joined: CASE WHEN length(joined) > {most} "
    "THEN error('the query made text of over {most} characters. Join or cast less.') ELSE joined END)[1]"
)
_AGGREGATES = ("avg", "count", "max", "min", "sum", "median", "stddev")
_UNARY = ("abs", "acos", "asin", "atan", "ceiling", "cos", "cot", "degrees", "exp", "floor", "log10", "radians")
# The SQL for each number of arguments.
_PLAIN: dict[str, dict[int, str]] = {
    **{name: {1: name + "({})"} for name in (*_AGGREGATES, *_UNARY, "sin", "sqrt", "tan", "lower", "upper")},
    **{name: {2: name + "({}, {})"} for name in ("atan2", "mod", "power", "nullif")},
    "log": {1: "ln({})"},
    "pi": {0: "pi()"},
    "rand": {0: "random()"},
    "round": {1: "round({})", 2: "round({}, CAST({} AS INTEGER))"},
    "truncate": {1: "trunc({})", 2: "trunc({}, CAST({} AS INTEGER))"},
    "ab": {2: "ab({}, {})", 3: "ab({}, {}, ebv := {})", 4: "ab({}, {}, ebv := {}, filters := {})"},
    "nanomaggies": {1: "nanomaggies({})", 2: "nanomaggies({}, transmission := {})"},
    "photoz_grid": {0: "photoz_grid()", 1: "photoz_grid(model := {})"},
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


@dataclass(frozen=True)
class Estimator:
    """A photo-z function's positional form: the model's name if any, then `leading`, then the magnitudes.

    With the magnitudes last, one that is taken for a leading argument leaves the rest in the wrong bands, which
    is an error and not a wrong answer.
    """

    meaning: str
    macro: str
    field: str = ""
    leading: tuple[str, ...] = ()
    returns: str = "DOUBLE"
    ucd: str = "src.redshift.phot"


ESTIMATORS = {
    "photoz": Estimator("Photometric redshift", "photoz"),
    "photoz_full": Estimator(
        "A column each for z, z_lo, z_hi, z_median, odds, z_alt, p_target and flag", "photoz_full", ucd=""
    ),
    "photoz_lo": Estimator("Lower end of the central 68% of p(z)", "photoz_full", "z_lo"),
    "photoz_hi": Estimator("Upper end of the central 68% of p(z)", "photoz_full", "z_hi"),
    "photoz_median": Estimator("Median of p(z)", "photoz_full", "z_median"),
    "photoz_alt": Estimator("Second peak of p(z), if it has one", "photoz_full", "z_alt"),
    "photoz_odds": Estimator("Probability near the estimate", "photoz_full", "odds", ucd="stat.probability"),
    "photoz_p_target": Estimator(
        "Probability of being the model's kind of object", "photoz_full", "p_target", ucd="stat.probability"
    ),
    "photoz_flag": Estimator(
        "Quality bits, 0 for a clean row", "photoz_full", "flag", returns="INTEGER", ucd="meta.code.qual"
    ),
    "photoz_prob": Estimator(
        "Probability of a redshift range", "photoz_prob", leading=("z_min", "z_max"), ucd="stat.probability"
    ),
    "photoz_pdf": Estimator(
        "p(z) per unit z, at the redshifts of photoz_grid()", "photoz_pdf", returns="REAL[]", ucd="stat.probability"
    ),
    "photoz_draw": Estimator("A draw from p(z), the same for the same row and seed", "photoz_draw", leading=("seed",)),
}


def _estimator(call: exp.Expr) -> str:
    name = call.name.lower()
    form, arguments = ESTIMATORS[name], list(call.expressions)
    model = [f"model := {sql(arguments.pop(0))}"] if arguments and arguments[0].is_string else []
    if any(argument.is_string for argument in arguments) or len(arguments) < len(form.leading):
        raise PhotozError(f"write it as {name}({', '.join(['[model]', *form.leading, 'magnitudes'])}), in that order.")
    texts = [sql(argument) for argument in arguments]
    named = [f"{key} := {text}" for key, text in zip(form.leading, texts, strict=False)]
    if "seed" in form.leading:
        named = [f"seed := CAST({texts[0]} AS BIGINT)"]
    whole = f"{form.macro}({', '.join([*texts[len(named) :], *model, *named])})"
    return f"struct_extract({whole}, '{form.field}')" if form.field else whole


def as_text(*parts: exp.Expr) -> str:
    """The parts joined, as by `||`."""
    return _BOUNDED.format(" || ".join(f"CAST({sql(part)} AS VARCHAR)" for part in parts), most=MOST_TEXT)


def _cast(call: exp.Expr) -> str:
    value, kind, *length = call.expressions
    if kind.name not in _TYPES or len(length) > (_TYPES[kind.name] == "VARCHAR"):
        raise PhotozError(f"CAST has no such type. Choose one of: {', '.join(sorted(_TYPES))}.")
    if _TYPES[kind.name] != "VARCHAR":
        return f"CAST({sql(value)} AS {_TYPES[kind.name]})"
    return f"left({as_text(value)}, {sql(length[0])})" if length else as_text(value)


def _coalesce(call: exp.Expr) -> str:
    return f"coalesce({', '.join(map(sql, call.expressions))})"


_SPECIAL = dict.fromkeys(ESTIMATORS, _estimator) | {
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


def translated(call: exp.Expr) -> str:
    """The SQL of a call whose arguments are translated already."""
    name, arguments = call.name.lower(), call.expressions
    for argument in arguments:
        if (argument.is_star and name != "count") or (isinstance(argument, exp.Distinct) and name not in _AGGREGATES):
            raise PhotozError(f"{name} cannot take * or DISTINCT. Name its arguments one by one.")
    is_table = isinstance(call.parent, exp.Table)
    if name in _SPECIAL and not is_table:
        return _SPECIAL[name](call)
    forms = (_TABLES if is_table else _PLAIN).get(name)
    if forms is None:
        known = ", ".join(sorted(_TABLES if is_table else _PLAIN | _SPECIAL))
        raise PhotozError(f"there is no {'table ' * is_table}function {name_of(call)!r}. Choose one of: {known}.")
    if len(arguments) not in forms:
        raise PhotozError(f"{name} takes {' or '.join(map(str, forms))} arguments, but got {len(arguments)}.")
    return forms[len(arguments)].format(*map(sql, arguments))
