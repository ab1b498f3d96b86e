"""The first wall: one SELECT, of bounded size, over the published tables and ADQL's listed functions.

`adql` refuses other statements, constructs and functions. Here each table's name is replaced by one of ours, so
that no name of the client's reaches DuckDB as a table.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from photozdb import adql
from photozdb.adql import functions, translation
from photozdb.adql.calls import name_of
from photozdb.errors import PhotozError
from photozdb.service import tapschema
from photozdb.service.holdings import CATALOGS, Table
from photozdb.sqltext import quote

# DuckDB cannot be interrupted while it expands macros and aliases, and each level of them multiplies the work.
MOST_TERMS = 20_000
# How many copies of its arguments a function's SQL may hold.
_COPIES = dict.fromkeys(["ab", "nanomaggies", "contains", "intersects", "distance"], 8) | {
    **dict.fromkeys([*functions.ESTIMATORS, "nullif"], 2),
    **dict.fromkeys(functions.TABLE_FUNCTIONS, 16),
}
# The parts of a SELECT that define names for the rest of it.
_READ_FIRST = {"with_": -3, "from_": -2, "joins": -1}


@dataclass(frozen=True)
class Admitted:
    sql: str
    tables: list[Table]
    # Each name that the query gives to something else, and the columns that it is made from.
    computed: dict[str, set[str]]
    # The result's columns that are a photo-z function's, by lower-case name.
    estimates: dict[str, functions.Estimator]


def admit(query: str, published: Sequence[Table]) -> Admitted:
    tree = adql.parse(query)
    if any(len(text.name) > translation.MOST_TEXT for text in tree.find_all(exp.Literal)):
        raise PhotozError(f"the query holds a value of over {translation.MOST_TEXT:,} characters. Shorten it.")
    if _terms(tree, {}) > MOST_TERMS:
        raise PhotozError(f"the query expands to over {MOST_TERMS:,} terms. Nest fewer functions and aliases.")
    estimates = {
        item.alias.lower(): functions.ESTIMATORS[name]
        for item in translation.result_columns(tree)
        if (name := name_of(item.unalias())) in functions.ESTIMATORS
    }
    computed, tables = _computed(tree), _resolve(tree, published)
    return Admitted(adql.to_duckdb(tree), tables, computed, estimates)


def _terms(node: exp.Expr, named: dict[str, int]) -> int:
    """The most terms that the node can become. `named` holds that of each alias met so far."""
    if isinstance(node, exp.Column | exp.Table) and node.name.lower() in named and not node.args.get("joins"):
        return named[node.name.lower()]
    terms = 1
    for child in sorted(node.iter_expressions(), key=lambda child: _READ_FIRST.get(child.arg_key or "", 0)):
        if not isinstance(child, exp.Identifier):
            terms = min(terms + _copies(node, child) * _terms(child, named), MOST_TERMS + 1)
    if isinstance(node, exp.Alias | exp.CTE):
        named[node.alias.lower()] = max(terms, named.get(node.alias.lower(), 0))
    return terms


def _copies(node: exp.Expr, child: exp.Expr) -> int:
    if child is node.this and isinstance(node, exp.Case | exp.Between | exp.In):
        return len(node.args["ifs"]) if isinstance(node, exp.Case) else 2
    return _COPIES.get(name_of(node) or "", 1)


def _computed(tree: exp.Query) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for alias in tree.find_all(exp.Alias):
        if not (isinstance(alias.this, exp.Column) and alias.this.name.lower() == alias.alias.lower()):
            inputs = found.setdefault(alias.alias.lower(), set())
            inputs.update(column.name.lower() for column in alias.find_all(exp.Column))
            inputs.update("ab(" for call in alias.find_all(exp.Anonymous) if name_of(call) == "ab")
    return found


def _resolve(tree: exp.Query, published: Sequence[Table]) -> list[Table]:
    """Rename every table and WITH query in the tree, and give the published tables that it reads."""
    private = {id(cte): f"_with_{number}" for number, cte in enumerate(tree.find_all(exp.CTE))}
    read: dict[str, Table] = {}

    def relation(node: exp.Table, schema: str, name: str) -> str:
        if not schema and (cte := _visible(node, name)):
            return private[id(cte)]
        table = _published(published, schema, name)
        return read.setdefault(table.relation, table).relation

    for node in list(tree.find_all(exp.Table)):
        if function := name_of(node.this):
            for argument in node.this.expressions[: functions.TABLE_FUNCTIONS.get(function, 0)]:
                if not argument.is_string:
                    raise PhotozError(f"{function} takes a table's name in single quotes.")
                schema, _, name = argument.name.rpartition(".")
                argument.set("this", quote(relation(node, schema, name)))
            own = node.this
        else:
            own = exp.to_identifier(relation(node, ".".join(part.name for part in node.parts[:-1]), node.name))
            node.set("alias", node.args.get("alias") or exp.TableAlias(this=exp.to_identifier(node.name)))
        for part, value in {"this": own, "db": None, "catalog": None}.items():
            node.set(part, value)
    for cte in tree.find_all(exp.CTE):
        cte.set("alias", exp.TableAlias(this=exp.to_identifier(private[id(cte)])))
    for column in tree.find_all(exp.Column):
        if column.db.lower() in {table.schema.lower() for table in read.values()}:
            column.set("db", None)
    return list(read.values())


def _visible(node: exp.Expr, name: str) -> exp.CTE | None:
    """The WITH query that the name means at this place."""
    while parent := node.parent:
        if isinstance(parent, exp.With):
            in_scope = parent.expressions[: node.index]
        else:
            in_scope = parent.ctes if isinstance(parent, exp.Query) and not isinstance(node, exp.With) else []
        if found := [cte for cte in in_scope if cte.alias.lower() == name.lower()]:
            return found[-1]
        node = parent
    return None


def _published(published: Sequence[Table], schema: str, name: str) -> Table:
    for table in published:
        if (table.schema.lower(), table.name.lower()) == ((schema or CATALOGS).lower(), name.lower()):
            return table
    known = ", ".join(map(tapschema.table_name, published))
    raise PhotozError(f"there is no table {f'{schema}.{name}' if schema else name!r}. Choose one of: {known}.")
