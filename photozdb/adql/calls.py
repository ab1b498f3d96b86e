"""Reading a call in a parsed query, pointing at a mistake in it, and writing a part of it as DuckDB SQL."""

from sqlglot import exp
from sqlglot.tokens import Token

from photozdb.errors import PhotozError


class QueryError(PhotozError):
    """A mistake at a place in a query. `span` is its first character's index, and the index after its last."""

    def __init__(self, message: str, place: exp.Expr | Token | None) -> None:
        if isinstance(place, Token):
            position = {"start": place.start, "end": place.end, "line": place.line, "col": place.col}
        else:
            position = next((node.meta for node in place.dfs() if "start" in node.meta), {}) if place else {}
        self.span = (position["start"], position["end"] + 1) if position else None
        if self.span:
            # sqlglot gives the column at which a token ends.
            column = max(1, position["col"] - position["end"] + position["start"])
            message += f" (line {position['line']}, column {column})"
        super().__init__(message)


def name_of(node: exp.Expr | None) -> str | None:
    """The function's name in lower case, if the node is a call."""
    return node.name.lower() if isinstance(node, exp.Anonymous) else None


def sql(node: exp.Expr) -> str:
    """Once its calls are translated. Every name is quoted, so none can be taken for one of DuckDB's keywords."""
    return node.sql(dialect="duckdb", identify=True, comments=False)
