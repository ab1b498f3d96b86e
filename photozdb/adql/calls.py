"""Reading a call in a parsed query, and writing a part of the query as DuckDB SQL."""

from sqlglot import exp


def name_of(node: exp.Expr | None) -> str | None:
    """The function's name in lower case, if the node is a call."""
    return node.name.lower() if isinstance(node, exp.Anonymous) else None


def sql(node: exp.Expr) -> str:
    """Once its calls are translated. Every name is quoted, so none can be taken for one of DuckDB's keywords."""
    return node.sql(dialect="duckdb", identify=True, comments=False)
