"""The photo-z functions as ADQL has them, with no named arguments: `photoz_prob('model:kind', z_min, z_max, s)`."""

from dataclasses import dataclass

from sqlglot import exp

from photozdb.adql.calls import QueryError, name_of, sql
from photozdb.model.outputs import OUTPUTS
from photozdb.model.signature import FEWEST_BANDS
from photozdb.photometry.kinds import SPELLINGS
from photozdb.sqltext import literal


@dataclass(frozen=True)
class Estimator:
    """It takes the model's name if any, then `leading`, then a table's alias or the magnitudes.

    With the magnitudes last, one that is taken for a leading argument leaves the rest in the wrong bands, which
    is an error and not a wrong answer.
    """

    description: str
    ucd: str
    macro: str
    # The field of the macro's STRUCT that it gives.
    field: str = ""
    leading: tuple[str, ...] = ()
    returns: str = "DOUBLE"


_Z, *_OTHERS = OUTPUTS
ESTIMATORS = {
    "photoz": Estimator(_Z.description, _Z.ucd, "photoz"),
    "photoz_full": Estimator(f"A column each for {', '.join(output.field for output in OUTPUTS)}", "", "photoz_full"),
    **{
        f"photoz_{output.field.removeprefix('z_')}": Estimator(
            output.description, output.ucd, "photoz_full", output.field, returns=output.type
        )
        for output in _OTHERS
    },
    "photoz_prob": Estimator(
        "Probability of a redshift range; NULL is an open end",
        "stat.probability",
        "photoz_prob",
        "",
        ("z_min", "z_max"),
    ),
    "photoz_pdf": Estimator(
        "p(z) per unit z, at the redshifts of photoz_grid()", "stat.probability", "photoz_pdf", returns="REAL ARRAY"
    ),
    "photoz_draw": Estimator(
        "A draw from p(z), the same for the same row and seed", _Z.ucd, "photoz_draw", "", ("seed",)
    ),
}


def usage(name: str) -> str:
    leading = "".join(f"{argument}, " for argument in ESTIMATORS[name].leading)
    return (
        f"Write {name}({leading}s), where s is the table's alias, or {name}({leading}u, g, r, i, z), in that order. "
        "A model's name, in single quotes, goes first."
    )


def _inputs(call: exp.Expr) -> list[exp.Expr]:
    """The magnitudes, or the one row."""
    has_model = any(argument.is_string for argument in call.expressions[:1])
    return call.expressions[has_model + len(ESTIMATORS[call.name.lower()].leading) :]


def row_of(node: exp.Expr) -> exp.Column | None:
    """The table's alias, if the node is a call in the row form."""
    inputs = _inputs(node) if name_of(node) in ESTIMATORS else []
    return inputs[0] if len(inputs) == 1 and isinstance(inputs[0], exp.Column) else None


def _model_arguments(text: exp.Expr) -> dict[str, str]:
    """From 'name', 'name:kind' or ':kind'."""
    model, colon, kind = (part.strip() for part in text.name.partition(":"))
    if colon and kind.lower() not in SPELLINGS:
        raise QueryError(f"there is no kind {kind!r}. Write '{model}:galaxy' or '{model}:quasar'.", text)
    return {key: literal(value) for key, value in {"model": model, "kind": kind}.items() if value}


def estimate(call: exp.Expr) -> str:
    name = call.name.lower()
    estimator, arguments, inputs = ESTIMATORS[name], list(call.expressions), _inputs(call)
    named = _model_arguments(arguments.pop(0)) if arguments and arguments[0].is_string else {}
    if any(argument.is_string for argument in arguments) or not (len(inputs) >= FEWEST_BANDS or row_of(call)):
        raise QueryError(f"{name} cannot take these arguments. {usage(name)}", call)
    for key, argument in zip(estimator.leading, arguments, strict=False):
        if key == "seed":
            named[key] = f"CAST({sql(argument)} AS BIGINT)"
        elif not isinstance(argument, exp.Null):
            named[key] = sql(argument)
    # Without the cast, a first magnitude that is a STRUCT would make it the row form.
    first = sql(inputs[0]) if row_of(call) else f"CAST({sql(inputs[0])} AS DOUBLE)"
    texts = [first, *map(sql, inputs[1:]), *(f"{key} := {text}" for key, text in named.items())]
    whole = f"{estimator.macro}({', '.join(texts)})"
    return f"struct_extract({whole}, '{estimator.field}')" if estimator.field else whole


def grid(call: exp.Expr) -> str:
    if call.expressions[1:] or not all(argument.is_string for argument in call.expressions):
        raise QueryError("write it as photoz_grid() or photoz_grid('model').", call)
    model = _model_arguments(call.expressions[0]).get("model") if call.expressions else None
    return f"photoz_grid(model := {model})" if model else "photoz_grid()"
