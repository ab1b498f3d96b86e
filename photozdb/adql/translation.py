"""From a parsed ADQL query to DuckDB SQL."""

from sqlglot import exp

from photozdb.adql import functions, geometry
from photozdb.adql.calls import name_of, sql
from photozdb.formats.metadata import free_name

_TAKING_SHAPES = ("circle", "contains", "intersects", "distance", "coord1", "coord2")


def result_columns(tree: exp.Query) -> list[exp.Expr]:
    """The select list that names the result's columns, in which each now has a name."""
    taken = {identifier.name.lower() for identifier in tree.find_all(exp.Identifier)}
    for item in list(tree.selects):
        if not isinstance(item, exp.Alias | exp.Column | exp.Star):
            named = item.replace(exp.Alias(alias=exp.to_identifier(free_name(name_of(item) or "expr", taken))))
            named.set("this", item)
    return tree.selects


def to_duckdb(tree: exp.Query) -> str:
    """The tree is used up: from its leaves to its root, each call is replaced by its SQL."""
    result_columns(tree)
    for node in reversed(list(tree.dfs())):
        if text := _translated(node):
            node.replace(exp.Var(this=text))
        elif isinstance(node, exp.Select) and isinstance(node.parent, exp.SetOperation) and node.args.get("limit"):
            node.replace(exp.Subquery()).set("this", node)
    return sql(tree)


def _translated(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Literal) and node.is_number and "." in node.name and "e" not in node.name.lower():
        # DuckDB would make it a DECIMAL, whose products overflow.
        return f"{node.name}e0"
    if isinstance(node, exp.DPipe):
        return functions.as_text(node.left, node.right)
    if isinstance(node, exp.Div):
        return functions.FINITE.format(sql(node))
    if name_of(node) in ("point", "circle") and name_of(node.parent) in _TAKING_SHAPES:
        return None
    if isinstance(node, exp.Anonymous):
        # The comparison around a cone still needs its parts.
        return None if _is_compared_cone(node) else functions.translated(node)
    if isinstance(node, exp.Binary) and any(map(_is_compared_cone, (node.left, node.right))):
        return _cone_condition(node)
    return None


def _is_compared_cone(node: exp.Expr) -> bool:
    """Whether this is a cone in a comparison that every row of a WHERE or an ON must pass."""
    comparison = node.parent
    if name_of(node) not in ("contains", "intersects", "distance") or not isinstance(comparison, geometry.COMPARISONS):
        return False
    clause = comparison.parent
    while isinstance(clause, exp.And | exp.Paren):
        clause = clause.parent
    return isinstance(clause, exp.Where | exp.Join)


def _cone_condition(comparison: exp.Binary) -> str:
    sides = [side for side in (comparison.left, comparison.right) if _is_compared_cone(side)]
    band = geometry.declination_band(comparison) if len(sides) == 1 else None
    for side in sides:
        side.replace(exp.Var(this=functions.translated(side)))
    return f"({band} AND {sql(comparison)})" if band else sql(comparison)
