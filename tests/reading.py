"""Reading and writing a file with no catalog around it, for the tests of formats."""

import duckdb

from photozdb.formats import sources, writers

_CON = duckdb.connect()


def read(source, **options):
    """The rows as Arrow, with the file's notes on the fields."""

    def attempt(thorough):
        with sources.opened(_CON, source, thorough=thorough, **options) as opened:
            _CON.execute(f"CREATE OR REPLACE TABLE staged AS {opened.query}")
        table = _CON.sql("FROM staged").to_arrow_table()
        schema = table.schema
        for place, field in enumerate(opened.fields):
            schema = schema.set(place, schema.field(place).with_metadata(field.metadata or {}))
        return table.cast(schema)

    try:
        return attempt(False)
    except sources.TypesMisjudged:
        return attempt(True)


def rows(source, **options):
    return list(zip(*(column.to_pylist() for column in read(source, **options).columns), strict=True))


def write(table, path):
    writers.write(table.to_reader(), path, overwrite=True)
    return path
