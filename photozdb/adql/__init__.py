"""ADQL, the Virtual Observatory's dialect of SQL, and its translation to DuckDB's."""

from photozdb.adql.dialect import parse
from photozdb.adql.translation import to_duckdb


def translate(query: str) -> str:
    """One ADQL query as DuckDB SQL, for a connection that has the photo-z functions."""
    return to_duckdb(parse(query))
