"""How large a query can become inside DuckDB.

Macros, aliases and `*` are expanded before a query runs. Each level of them multiplies the work, and that step
neither counts against the memory limit nor can be relied on to stop.
"""

from sqlglot import exp

from photozdb.adql import estimators, functions
from photozdb.adql.calls import name_of
from photozdb.errors import PhotozError

MOST_TERMS = 50_000
_TABLE_TERMS = 30
# A call holds its row twice for each input that a model may have.
_ROW_COPIES = 200
# How many copies of its arguments a function's SQL may hold.
_COPIES = {
    **dict.fromkeys(["nanomaggies", "contains", "intersects", "distance"], 8),
    **dict.fromkeys([*estimators.ESTIMATORS, "nullif", "mod"], 2),
    **dict.fromkeys(["ab", *functions.TABLE_FUNCTIONS], 12),
}
# The parts of a SELECT that define names for the rest of it.
_READ_FIRST = {"with_": -3, "from_": -2, "joins": -1}


def check(tree: exp.Query) -> None:
    _terms(tree, {})


def _terms(node: exp.Expr, named: dict[str, int]) -> int:
    """The most terms that the node can become. `named` holds that of each alias met so far."""
    terms = _TABLE_TERMS if isinstance(node, exp.Table) else 1
    # A table function names its tables in strings.
    if isinstance(node, exp.Column | exp.Table) or (node.is_string and name_of(node.parent)):
        terms = max(terms, named.get(node.name.lower(), 0))
    for child in sorted(node.iter_expressions(), key=lambda child: _READ_FIRST.get(child.arg_key or "", 0)):
        if not isinstance(child, exp.Identifier):
            terms += _copies(node, child) * _terms(child, named)
    if row := estimators.row_of(node):
        # A table's alias is not expanded, but it could be a select list's.
        terms += _ROW_COPIES * named.get(f"selected {row.name.lower()}", 1)
    if terms > MOST_TERMS:
        raise PhotozError(f"the query expands to over {MOST_TERMS:,} terms. Nest fewer functions, aliases and *.")
    if name := node.alias.lower():
        is_selected = isinstance(node.parent, exp.Select)
        for key in [name, f"selected {name}"] if is_selected else [name]:
            named[key] = max(terms, named.get(key, 0))
    return terms


def _copies(node: exp.Expr, child: exp.Expr) -> int:
    if isinstance(node, exp.Select) and child.arg_key in ("from_", "joins"):
        return max(1, sum(item.is_star for item in node.expressions))
    if child is node.this and isinstance(node, exp.Case | exp.Between | exp.In):
        return len(node.args["ifs"]) if isinstance(node, exp.Case) else 2
    return _COPIES.get(name_of(node) or "", 1)
