"""Where a query reads a table as `load` does.

An upload's columns stay as they were sent, which TAP requires. Its corrected bands lie beside them in one more column,
and that is what a function gets when it is passed the upload's alias.
"""

from dataclasses import dataclass

from sqlglot import exp

from photozdb.adql import estimators, functions
from photozdb.adql.calls import QueryError, name_of
from photozdb.service.holdings import LOADED, TAP_UPLOAD, Table
from photozdb.sqltext import quote

OBJECT = "_photozdb_object"


@dataclass(frozen=True)
class Use:
    """One place at which a query reads a published table."""

    node: exp.Table
    # The identifier that names the table, or else a table function's string.
    mention: exp.Expr
    table: Table

    def point_at(self, relation: str) -> None:
        self.mention.set("this", quote(relation) if self.mention.is_string else relation)

    def loaded(self, *field: str) -> exp.Expr:
        """The column LOADED, or a field of it. From here on, the query reads the relation that has it."""
        self.point_at(self.table.loaded_relation)
        parts = [*([] if self.mention.is_string else [self.node.alias]), LOADED, *field]
        return exp.Column(**dict(zip(("this", "table", "db"), map(exp.to_identifier, reversed(parts)), strict=False)))


class _Aliases:
    """What each alias after a FROM stands for: a use of a published table, or None for anything else."""

    def __init__(self, tree: exp.Query, uses: list[Use]) -> None:
        self._uses: dict[tuple[int, str], Use | None] = {
            (id(source.parent_select), source.alias.lower()): None for source in tree.find_all(exp.Table, exp.Subquery)
        }
        for use in uses:
            # Among a table function's arguments, the table that it reads goes by its own name.
            scope, alias = (
                (use.node, use.table.name) if use.mention.is_string else (use.node.parent_select, use.node.alias)
            )
            self._uses[id(scope), alias.lower()] = use
            if name_of(use.node.this) == "xmatch" and use.table.schema == TAP_UPLOAD and use.table.loaded:
                self._uses[id(use.node.parent_select), (use.node.alias or "xmatch").lower()] = use

    def at(self, node: exp.Expr, alias: str) -> Use | None:
        while scope := node.find_ancestor(exp.Select, exp.Table):
            if (id(scope), alias.lower()) in self._uses:
                return self._uses[id(scope), alias.lower()]
            node = scope
        return None


def read_as_loaded(tree: exp.Query, uses: list[Use]) -> None:
    """A function's row, and `m.name` for a name that only `load` would give."""
    if all(use.table.has_whole_names for use in uses):
        return
    aliases = _Aliases(tree, uses)
    for column in list(tree.find_all(exp.Column)):
        is_row = column.parent is not None and estimators.row_of(column.parent) is column
        use = aliases.at(column, column.name if is_row else column.table)
        if use is None or use.table.has_whole_names:
            continue
        table, name = use.table, column.name.lower()
        if is_row and name_of(use.node.this) == "xmatch":
            advice = "Use JOIN with DISTANCE, and pass the alias of one table."
            raise QueryError(f"a row of xmatch has the upload's bands uncorrected. {advice}", column)
        if is_row and table.problem:
            raise QueryError(f"upload {table.name!r} cannot be estimated: {table.problem}", column)
        if is_row and table.loaded:
            column.replace(use.loaded())
        elif name in map(str.lower, table.loaded) and name not in map(str.lower, table.columns.names):
            column.replace(use.loaded(column.name))


def add_objects(tree: exp.Query, uses: list[Use]) -> None:
    """If each row of the result is one row of a table with bands, select that row's inputs too, as OBJECT."""
    calls = [call for call in tree.find_all(exp.Anonymous) if call.parent_select is tree]
    is_grouped = any(map(tree.args.get, ("group", "having", "distinct")))
    if not isinstance(tree, exp.Select) or is_grouped or any(name_of(call) in functions.AGGREGATES for call in calls):
        return
    candidates = [
        use for use in uses if use.table.loaded and use.node.parent_select is tree and not use.mention.is_string
    ]
    # In a join, it is the table that the query estimates.
    estimated = {(row.table or row.name).lower() for call in calls if (row := estimators.row_of(call))}
    for use in sorted(candidates, key=lambda use: use.node.alias.lower() not in estimated)[:1]:
        tree.select(exp.alias_(use.loaded(), OBJECT), copy=False)
