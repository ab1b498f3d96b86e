"""A user's SQL expression as a template. ab() and nanomaggies() are written out, since views are plain SQL."""

import re
from collections.abc import Callable

import sqlglot
from sqlglot import exp

from photozdb.catalog import surveys
from photozdb.catalog.probe import Value
from photozdb.errors import PhotozError

# The first half of each function's parameters have no default.
_PARAMETERS = {"ab": ("band", "magnitude", "ebv", "filters"), "nanomaggies": ("flux", "transmission")}


def parse(text: str, columns_named: Callable[[str], list[Value]], option: str) -> Value:
    try:
        tree = exp.paren(sqlglot.parse_one(text, read="duckdb", into=exp.Condition))
        calls = list(tree.find_all(exp.Anonymous))
        if tree.find(exp.Query) or any(call.name.lower().startswith("photoz") for call in calls):
            raise ValueError("it may use only the row's own columns and plain SQL. For more, use load --query")
        for column in list(tree.find_all(exp.Column)):
            column.replace(_placeholder(column, columns_named))
        used = set()
        # Innermost first.
        for call in reversed(calls):
            if (name := call.name.lower()) in _PARAMETERS:
                arguments = _arguments(call, _PARAMETERS[name])
                used |= {name, *arguments}
                call.replace(exp.var(f"({_written_out(name, arguments)})"))
    except sqlglot.errors.SqlglotError:
        raise PhotozError(
            f'{option}: {text!r} is neither a column nor an SQL expression. Put odd names in "double quotes".'
        ) from None
    except ValueError as error:
        raise PhotozError(f"{option}: cannot use {text!r}: {error}.") from None
    escaped = tree.sql("duckdb", comments=False).replace("{", "{{").replace("}", "}}")
    return Value(re.sub(r"\0(\d+)\0", r"{\1}", escaped), text, "ab" in used, bool(used & {"ebv", "transmission"}))


def _placeholder(column: exp.Column, columns_named: Callable[[str], list[Value]]) -> exp.Expr:
    name, *fields = (part.name for part in column.parts)
    if not (found := columns_named(name)):
        raise ValueError(f"the file has no column {name!r}")
    place = exp.var("\0" + found[0].sql.strip("{}") + "\0")
    return exp.Dot.build([place, *map(exp.to_identifier, fields)]) if fields else place


def _arguments(call: exp.Anonymous, parameters: tuple[str, ...]) -> dict[str, exp.Expr]:
    arguments = dict(
        (node.this.name.lower(), node.expression) if isinstance(node, exp.PropertyEQ) else (parameter, node)
        for node, parameter in zip(call.expressions, parameters, strict=False)
    )
    needed = set(parameters[: len(parameters) // 2])
    if len(arguments) != len(call.expressions) or not needed <= arguments.keys() <= set(parameters):
        raise ValueError(f"{call.name}() takes {', '.join(parameters)}")
    return arguments


def _written_out(name: str, arguments: dict[str, exp.Expr]) -> str:
    sql = {parameter: node.sql("duckdb", comments=False) for parameter, node in arguments.items()}
    if name == "nanomaggies":
        return surveys.nanomaggies(sql["flux"], sql.get("transmission", "1"))
    filters = arguments["filters"].name.lower() if "filters" in arguments else "sdss"
    band = (surveys.FILTERS.get(filters, {}) | surveys.WISE).get(arguments["band"].name.lower())
    if band is None:
        raise ValueError(f"ab() has no band {sql['band']} in filters {filters!r}")
    return surveys.corrected(sql["magnitude"], band.offset, band.coefficient, sql.get("ebv", "0"))
