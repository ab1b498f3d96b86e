"""TAP_SCHEMA: the five tables in which a TAP service describes its tables, these among them."""

import re
from typing import Any

import pyarrow as pa

from photozdb.formats import flat, metadata, votable
from photozdb.service.holdings import CATALOGS, TAP_SCHEMA, Table
from photozdb.sqltext import quote

_SCHEMAS = {CATALOGS: "Photometric catalogs", TAP_SCHEMA: "What this service's tables and columns are"}
# Each table's meaning and its columns. Those that end in # hold integers.
_TABLES = {
    "schemas": ("The schemas", "schema_name utype description schema_index#"),
    "tables": ("The tables", "schema_name table_name table_type utype description table_index#"),
    "columns": (
        "The tables' columns",
        "table_name column_name datatype arraysize xtype size# description utype unit ucd "
        "indexed# principal# std# column_index#",
    ),
    "keys": ("The foreign keys", "key_id from_table target_table description utype"),
    "key_columns": ("The foreign keys' columns", "key_id from_column target_column"),
}
# From a table's column to another's.
_KEYS = [
    ("tables", "schema_name", "schemas", "schema_name"),
    ("columns", "table_name", "tables", "table_name"),
    ("keys", "from_table", "tables", "table_name"),
    ("keys", "target_table", "tables", "table_name"),
    ("key_columns", "key_id", "keys", "key_id"),
]
# Clients put a column's published name into queries as it is, so a word that ADQL reserves is published in quotes.
_RESERVED = re.compile(
    "abs|absolute|acos|action|add|all|allocate|alter|and|any|are|area|as|asc|asin|assertion|at|atan|atan2|"
    "authorization|avg|begin|between|bigint|bit|bit_length|both|box|by|cascaded?|case|cast|catalog|ceiling|centroid|"
    "char(acter)?(_length)?|check|circle|close|coalesce|collate|collation|column|commit|connect(ion)?|constraints?|"
    "contains|continue|convert|coord[12]|coordsys|corresponding|cos|cot|count|create|cross|"
    "current(_date|_time|_timestamp|_user)?|cursor|date|day|deallocate|decimal|declare|default|deferrable|deferred|"
    "degrees|delete|desc|describe|descriptor|diagnostics|disconnect|distance|distinct|domain|double|drop|else|end|"
    "escape|except(ion)?|exec(ute)?|exists|exp|external|extract|false|fetch|first|float|floor|for|foreign|found|from|"
    "full|get|global|go|goto|grant|group|having|hour|identity|ilike|immediate|in|in_unit|indicator|initially|inner|"
    "input|insensitive|insert|int|integer|intersects?|interval|into|is|isolation|join|key|language|last|leading|left|"
    "level|like|limit|local|log|log10|lower|match|max|min|minute|mod|module|month|names|national|natural|nchar|next|"
    "no|not|null|nullif|numeric|octet_length|of|offset|on|only|open|option|or|order|outer|output|overlaps|pad|partial|"
    "pi|point|polygon|position|power|precision|prepare|preserve|primary|prior|privileges|procedure|public|radians|"
    "rand|read|real|references|region|relative|restrict|revoke|right|rollback|round|rows|schema|scroll|second|section|"
    "select|session(_user)?|set|sin|size|smallint|some|space|sql(code|error|state)?|sqrt|substring|sum|system_user|"
    "table|tan|temporary|then|time|timestamp|timezone_(hour|minute)|to|top|trailing|transaction|translate|translation|"
    "trim|true|truncate|union|unique|unknown|update|upper|usage|user|using|values?|varchar|varying|view|when|whenever|"
    "where|with|work|write|year|zone",
    re.IGNORECASE,
)


def adql_name(name: str) -> str:
    return name if re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) and not _RESERVED.fullmatch(name) else quote(name)


def table_name(table: Table) -> str:
    return adql_name(table.name) if table.schema == CATALOGS else f"{table.schema}.{table.name}"


def _columns(table: Table) -> list[dict[str, Any]]:
    catalog = table.catalog
    principal = {*catalog.column_map.roles, *catalog.view_bands} if catalog else table.columns.names
    return [
        votable.declaration(field)
        | metadata.notes(field)
        | {
            "table_name": table_name(table),
            "column_name": adql_name(field.name),
            "indexed": 0,
            "principal": int(field.name in principal),
            "std": int(table.schema == TAP_SCHEMA),
            "column_index": number,
        }
        for number, field in enumerate(flat.plain(table.columns.empty_table().to_reader()).schema, 1)
    ]


def _schema_table(name: str, content: list[dict[str, Any]]) -> Table:
    meaning, names = _TABLES[name]
    columns = pa.schema([(word.strip("#"), pa.int32() if "#" in word else pa.string()) for word in names.split()])
    rows = pa.Table.from_pylist(content, columns)
    return Table(TAP_SCHEMA, name, f"_tap_schema_{name}", columns, meaning, content=rows)


def describing(catalogs: list[Table]) -> dict[str, Table]:
    """TAP_SCHEMA's tables, by name."""
    every = [*catalogs, *(_schema_table(name, []) for name in _TABLES)]
    content: dict[str, list[dict[str, Any]]] = {
        "schemas": [
            {"schema_name": name, "description": meaning, "schema_index": number}
            for number, (name, meaning) in enumerate(_SCHEMAS.items(), 1)
        ],
        "tables": [
            {
                "schema_name": table.schema,
                "table_name": table_name(table),
                "table_type": "view" if table.catalog else "table",
                "description": table.description,
                "table_index": number,
            }
            for number, table in enumerate(every, 1)
        ],
        "columns": [column for table in every for column in _columns(table)],
        "keys": [
            {"key_id": f"{name}_{column}", "from_table": f"{TAP_SCHEMA}.{name}", "target_table": f"{TAP_SCHEMA}.{to}"}
            for name, column, to, _ in _KEYS
        ],
        "key_columns": [
            {"key_id": f"{name}_{column}", "from_column": column, "target_column": target}
            for name, column, _, target in _KEYS
        ],
    }
    return {name: _schema_table(name, rows) for name, rows in content.items()}
