"""The text of the SQL functions.

UDFs cannot be overloaded or take named arguments, so each estimating function is a macro with one form for a whole row,
and one for each number of magnitudes.
"""

import functools
from collections.abc import Iterable, Sequence

from photozdb.model.outputs import OUTPUTS
from photozdb.model.signature import Signature
from photozdb.photometry import formulas, kinds
from photozdb.sqltext import script

# The type and default of each named argument after `model` and `kind`.
_Named = dict[str, tuple[str, str]]
# Each function's return type, and its named arguments.
ESTIMATING: dict[str, tuple[str, _Named]] = {
    "photoz": ("DOUBLE", {}),
    "photoz_full": (f"STRUCT({', '.join(f'{output.field} {output.type}' for output in OUTPUTS)})", {}),
    "photoz_prob": ("DOUBLE", {"z_min": ("DOUBLE", "'-inf'"), "z_max": ("DOUBLE", "'inf'")}),
    "photoz_pdf": ("FLOAT[]", {}),
    "photoz_draw": ("DOUBLE", {"seed": ("BIGINT", "0")}),
}
# Forms beyond the most bands that a model takes, so that a near miss gets the error that lists the bands.
_SPARE_FORMS = 3


def fixed() -> str:
    """Those that do not depend on the models."""
    return "\n".join([formulas.macros(), script("metrics"), script("xmatch")])


def for_models(state: str, signatures: Sequence[Signature]) -> str:
    """`state` tells the UDFs which session a call comes from, and which of its lists of models is current."""
    places = range(max(signature.most_inputs for signature in signatures))
    inputs = ", ".join(f"_photoz_input(whole_row, model, {place})" for place in places)
    helpers = script("photoz").format(state=state, inputs=inputs, kind_code=kinds.code_sql("kind"))
    return helpers + _estimating(max(len(signature.bands) for signature in signatures) + _SPARE_FORMS)


@functools.cache
def _estimating(most_magnitudes: int) -> str:
    return "\n".join(
        f"CREATE OR REPLACE TEMP MACRO {name}{', '.join(_forms(name, named, most_magnitudes))};"
        for name, (_, named) in ESTIMATING.items()
    )


def _form(name: str, named: _Named, parameters: list[str], given: str, inputs: str) -> str:
    # Named arguments have no types: so a sixth magnitude is never taken for one, a column which does not exist is
    # named in the error and not found ambiguous, and alias() gives the caller's text.
    defaults = {"model": "NULL", "kind": "NULL"} | {parameter: default for parameter, (_, default) in named.items()}
    signature = ", ".join([*parameters, *(f"{parameter} := {default}" for parameter, default in defaults.items())])
    texts = ", ".join(f"_photoz_text({parameter})" for parameter in named)
    key = f"_photoz_key('{name}', {given}, model, kind, CAST([{texts}] AS VARCHAR[]))"
    values = [f"CAST({parameter} AS {sql_type})" for parameter, (sql_type, _) in named.items()]
    return f"({signature}) AS _{name}({', '.join([key, inputs, *values])})"


def _forms(name: str, named: _Named, most_magnitudes: int) -> Iterable[str]:
    yield _form(name, named, ["whole_row"], "typeof(whole_row)", "_photoz_inputs(whole_row, CAST(model AS VARCHAR))")
    for count in range(1, most_magnitudes + 1):
        magnitudes = [f"m{number}" for number in range(1, count + 1)]
        texts = ", ".join(f"_photoz_text({magnitude})" for magnitude in magnitudes)
        given = f"_photoz_arguments(_photoz_session(), CAST([{texts}] AS VARCHAR[]))"
        inputs = f"row({', '.join(magnitudes)})"
        yield _form(name, named, [f"{magnitude} DOUBLE" for magnitude in magnitudes], given, inputs)
