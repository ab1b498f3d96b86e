"""The first wall: one SELECT, of bounded size, over the published tables and ADQL's listed functions.

`adql` refuses other statements, constructs and functions. Here each table's name is replaced by one of ours, so
that no name of the client's reaches DuckDB as a table.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from photozdb import adql
from photozdb.adql import functions, translation
from photozdb.adql.calls import QueryError, name_of
from photozdb.errors import PhotozError
from photozdb.service import expansion, loaded, tapschema
from photozdb.service.holdings import CATALOGS, LOADED, Table
from photozdb.sqltext import quote


@dataclass(frozen=True)
class Admitted:
    sql: str
    tables: list[Table]
    # The function that gives each of the result's columns that is a call, by the column's name in lower case.
    calls: dict[str, str]


def admit(query: str, published: Sequence[Table], *, with_objects: bool = False) -> Admitted:
    """`with_objects` adds a column that holds the object which each row came from, where there is one."""
    tree = adql.parse(query)
    if any(len(text.name) > functions.MOST_TEXT for text in tree.find_all(exp.Literal)):
        raise PhotozError(f"the query holds a value of over {functions.MOST_TEXT:,} characters. Shorten it.")
    expansion.check(tree)
    items = translation.result_columns(tree)
    calls = {item.alias.lower(): name for item in items if (name := name_of(item.unalias()))}
    uses = _resolve(tree, published)
    for node in tree.find_all(exp.Alias, exp.Column):
        if node.alias_or_name.lower().startswith((LOADED, loaded.OBJECT)):
            raise QueryError(f"the name {node.alias_or_name} is the service's own. Choose another.", node)
    loaded.read_as_loaded(tree, uses)
    if with_objects:
        loaded.add_objects(tree, uses)
    return Admitted(adql.to_duckdb(tree), list({use.table.relation: use.table for use in uses}.values()), calls)


def _resolve(tree: exp.Query, published: Sequence[Table]) -> list[loaded.Use]:
    """Rename every table and WITH query in the tree, and give its uses of the published tables."""
    private = {id(cte): f"_with_{number}" for number, cte in enumerate(tree.find_all(exp.CTE))}
    uses = []

    def rename(node: exp.Table, mention: exp.Expr, schema: str, name: str) -> None:
        if not schema and (cte := _visible(node, name)):
            relation = private[id(cte)]
            mention.set("this", quote(relation) if mention.is_string else relation)
        else:
            uses.append(loaded.Use(node, mention, _published(published, schema, name, mention)))
            uses[-1].point_at(uses[-1].table.relation)

    for node in list(tree.find_all(exp.Table)):
        if function := name_of(node.this):
            for argument in node.this.expressions[: functions.TABLE_FUNCTIONS.get(function, 0)]:
                if not argument.is_string:
                    raise QueryError(f"{function} takes a table's name in single quotes.", node.this)
                rename(node, argument, *argument.name.rpartition(".")[::2])
        else:
            schema, name = ".".join(part.name for part in node.parts[:-1]), node.name
            node.set("alias", node.args.get("alias") or exp.TableAlias(this=exp.to_identifier(name)))
            node.set("this", exp.to_identifier(name).update_positions(node.parts[-1]))
            rename(node, node.this, schema, name)
        node.set("db", None)
        node.set("catalog", None)
    for cte in tree.find_all(exp.CTE):
        cte.set("alias", exp.TableAlias(this=exp.to_identifier(private[id(cte)])))
    schemas = {use.table.schema.lower() for use in uses}
    for column in tree.find_all(exp.Column):
        if column.db.lower() in schemas:
            column.set("db", None)
    return uses


def _visible(node: exp.Expr, name: str) -> exp.CTE | None:
    """The WITH query that the name means at this place."""
    while parent := node.parent:
        if isinstance(parent, exp.With):
            in_scope = parent.expressions[: node.index]
        else:
            in_scope = parent.ctes if isinstance(parent, exp.Query) and not isinstance(node, exp.With) else []
        if named := [cte for cte in in_scope if cte.alias.lower() == name.lower()]:
            return named[-1]
        node = parent
    return None


def _published(published: Sequence[Table], schema: str, name: str, mention: exp.Expr) -> Table:
    for table in published:
        if (table.schema.lower(), table.name.lower()) == ((schema or CATALOGS).lower(), name.lower()):
            return table
    known = ", ".join(map(tapschema.table_name, published))
    raise QueryError(f"there is no table {f'{schema}.{name}' if schema else name!r}. Choose one of: {known}.", mention)
