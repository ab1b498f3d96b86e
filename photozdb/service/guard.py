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
from photozdb.service import expansion, tapschema
from photozdb.service.holdings import CATALOGS, Table
from photozdb.sqltext import quote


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
    if any(len(text.name) > functions.MOST_TEXT for text in tree.find_all(exp.Literal)):
        raise PhotozError(f"the query holds a value of over {functions.MOST_TEXT:,} characters. Shorten it.")
    expansion.check(tree)
    estimates = {
        item.alias.lower(): functions.ESTIMATORS[name]
        for item in translation.result_columns(tree)
        if (name := name_of(item.unalias())) in functions.ESTIMATORS
    }
    computed, tables = _computed(tree), _resolve(tree, published)
    return Admitted(adql.to_duckdb(tree), tables, computed, estimates)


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
