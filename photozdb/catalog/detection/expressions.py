"""A user's SQL expression as a template. ab() and nanomaggies() are written out, since views are plain SQL."""

import re
from typing import TYPE_CHECKING

import duckdb

from photozdb.catalog.detection.probe import Column, Probe
from photozdb.errors import PhotozError, one_line
from photozdb.photometry import formulas
from photozdb.photometry.bands import FILTER_SETS, filter_set

if TYPE_CHECKING:
    from sqlglot import exp

# Each function's parameters, and how many of them have no default.
_PARAMETERS = {"ab": (("band", "magnitude", "ebv", "filters"), 2), "nanomaggies": (("flux", "transmission", "ivar"), 1)}
# Unlike 99, it is still a sentinel after whatever the expression adds to it.
_NOT_DETECTED = "'inf'"


def expression(probe: Probe, text: str, option: str) -> Column:
    """What a user wrote: a column's name, whatever it holds, or SQL over the file's columns."""
    for column in probe.all(text):
        if text.lower() in (column.label.lower(), column.label.lower().removeprefix("raw_")):
            return column
    from sqlglot.errors import SqlglotError

    try:
        column = _parsed(probe, text)
        probe.type(column)
    except SqlglotError:
        raise PhotozError(
            f'{option}: {text!r} is neither a column nor an SQL expression. Put odd names in "double quotes".'
        ) from None
    except (ValueError, duckdb.Error) as error:
        raise PhotozError(f"{option}: cannot use {text!r}: {one_line(error).rstrip('.')}.") from error
    return column


def _parsed(probe: Probe, text: str) -> Column:
    from sqlglot import exp, parse_one

    tree = exp.paren(parse_one(text, read="duckdb", into=exp.Condition))
    calls = list(tree.find_all(exp.Anonymous))
    if tree.find(exp.Query) or any(call.name.lower().startswith("photoz") for call in calls):
        raise ValueError("it may use only the row's own columns and plain SQL. For more, use load --query")
    for reference in list(tree.find_all(exp.Column)):
        name, *fields = (part.name for part in reference.parts)
        if not (columns := probe.all(name)):
            raise ValueError(f"the file has no column {name!r}")
        place = exp.var(_marked(columns[0]))
        reference.replace(exp.Dot.build([place, *map(exp.to_identifier, fields)]) if fields else place)
    used, error = set(), None
    # Innermost first.
    for call in reversed(calls):
        if (name := call.name.lower()) in _PARAMETERS:
            arguments = _arguments(call, *_PARAMETERS[name])
            used |= {name, *arguments}
            flux = next((each for each in probe.columns if each.sql == _template(arguments.get("flux", ""))), None)
            if ivar := flux and probe.ivar_of(flux):
                arguments.setdefault("ivar", _marked(ivar))
            measured = _ab(**arguments) if name == "ab" else formulas.nanomaggies(**arguments)
            if call.parent is tree and measured.error:
                error = _template(measured.error_sql())
            call.replace(exp.var(f"({measured.magnitude_sql(_NOT_DETECTED)})"))
    is_dereddened = bool(used & {"ebv", "transmission"})
    sql = _template(tree.sql("duckdb", comments=False))
    return Column(sql, text, is_ab="ab" in used, is_dereddened=is_dereddened, error=error)


def _marked(column: Column) -> str:
    """A column's place, in a form that is not mistaken for braces of the user's."""
    return "\0" + column.sql.strip("{}") + "\0"


def _template(sql: str) -> str:
    return re.sub(r"\0(\d+)\0", r"{\1}", sql.replace("{", "{{").replace("}", "}}"))


def _arguments(call: "exp.Anonymous", parameters: tuple[str, ...], n_required: int) -> dict[str, str]:
    from sqlglot import exp

    arguments = dict(
        (node.this.name.lower(), node.expression) if isinstance(node, exp.PropertyEQ) else (parameter, node)
        for node, parameter in zip(call.expressions, parameters, strict=False)
    )
    is_whole = len(arguments) == len(call.expressions) and set(parameters[:n_required]) <= arguments.keys()
    if not is_whole or arguments.keys() - parameters:
        raise ValueError(f"{call.name}() takes {', '.join(parameters)}")
    return {parameter: node.sql("duckdb", comments=False) for parameter, node in arguments.items()}


def _ab(band: str, magnitude: str, ebv: str = "0", filters: str = "'sdss'") -> formulas.Measurement:
    bands = FILTER_SETS.get(filter_set(filters.strip("'")), {}) | FILTER_SETS["wise"]
    if (constants := bands.get(band.strip("'").lower())) is None:
        raise ValueError(f"ab() has no band {band} in filters {filters}")
    return formulas.ab(magnitude, constants.offset, constants.coefficient, ebv)
