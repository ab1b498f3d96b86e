"""ADQL's geometry, as far as cone searches and cross-matches need it. Angles are in degrees."""

from sqlglot import exp

from photozdb.adql.calls import QueryError, name_of, sql

# The haversine formula, which keeps its precision at small angles. Rounding can take the root just past 1 at
# opposite points; the factor brings it back, where `least` would also turn NULL into 180 degrees.
_DISTANCE = (
    "degrees(2 * asin((1 - 5e-16) * sqrt(pow(sin(radians({3} - {1}) / 2), 2)"
    " + cos(radians({1})) * cos(radians({3})) * pow(sin(radians({2} - {0}) / 2), 2))))"
)
COMPARISONS = (exp.EQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
_FRAMES = ("", "ICRS", "J2000", "FK5", "UNKNOWN", "UNKNOWNFRAME")


def _numbers(shape: exp.Expr) -> list[str]:
    """The right ascension and declination of a POINT, and also the radius of a CIRCLE."""
    name, arguments = name_of(shape), list(shape.expressions)
    if arguments and (arguments[0].is_string or isinstance(arguments[0], exp.Null)):
        frame = arguments.pop(0)
        if frame.is_string and frame.name.strip().upper().partition(" ")[0] not in _FRAMES:
            raise QueryError(f"positions are ICRS, and {frame.name!r} is not converted. Give ICRS degrees.", frame)
    numbers = _flattened(arguments)
    if len(numbers) != (2 if name == "point" else 3):
        raise QueryError(
            "write a position as POINT(ra, dec), and a cone as CIRCLE(ra, dec, radius), in degrees.", shape
        )
    return numbers


def _flattened(arguments: list[exp.Expr]) -> list[str]:
    return [
        number
        for argument in arguments
        for number in (_numbers(argument) if name_of(argument) == "point" else [f"CAST({sql(argument)} AS DOUBLE)"])
    ]


def shape(call: exp.Expr) -> str:
    """A POINT or a CIRCLE as a value: the list of its numbers."""
    return f"[{', '.join(_numbers(call))}]"


def coordinate(call: exp.Expr) -> str:
    if [name_of(argument) for argument in call.expressions] != ["point"]:
        raise QueryError(f"write it as {call.name.upper()}(POINT(ra, dec)).", call)
    return _numbers(call.expressions[0])[name_of(call) == "coord2"]


def _ends(call: exp.Expr) -> list[str]:
    numbers = _flattened(call.expressions)
    if len(numbers) != 4:
        raise QueryError("DISTANCE takes two POINTs, or ra1, dec1, ra2, dec2.", call)
    return numbers


def distance(call: exp.Expr) -> str:
    return _DISTANCE.format(*_ends(call))


def _cone(call: exp.Expr) -> tuple[list[str], str]:
    """CONTAINS or INTERSECTS as two positions, and the most that they may lie apart."""
    kinds = [name_of(argument) for argument in call.expressions]
    is_contains = name_of(call) == "contains"
    if kinds not in (["point", "circle"], ["circle", "circle"], *[["circle", "point"]] * (not is_contains)):
        raise QueryError(f"write it as {call.name.upper()}(POINT(ra, dec), CIRCLE(ra, dec, radius)).", call)
    first, second = ([*_numbers(argument), "0"] for argument in call.expressions)
    return first[:2] + second[:2], f"({second[2]} {'-' if is_contains else '+'} {first[2]})"


def overlap(call: exp.Expr) -> str:
    ends, radius = _cone(call)
    return f"CAST({_DISTANCE.format(*ends)} <= {radius} AS INTEGER)"


def declination_band(condition: exp.Binary) -> str | None:
    """A range of declination that the condition implies, if it is a cone.

    Given that too, DuckDB skips row groups in a cone search, and sorts in a cross-match instead of trying all pairs.
    """
    left, right = condition.left, condition.right
    if isinstance(condition, exp.GT | exp.GTE) or (isinstance(condition, exp.EQ) and left.is_number):
        left, right = right, left
    if isinstance(condition, exp.EQ):
        if name_of(left) not in ("contains", "intersects") or not (right.is_number and right.name == "1"):
            return None
        ends, radius = _cone(left)
    elif name_of(left) == "distance":
        ends, radius = _ends(left), f"({sql(right)})"
    else:
        return None
    band = f"{ends[1]} >= {ends[3]} - {radius} - 1e-9 AND {ends[1]} <= {ends[3]} + {radius} + 1e-9"
    # Each mention of a random number would draw another.
    return None if "random()" in band else band
