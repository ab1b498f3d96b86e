"""The one place where what a table's columns mean is guessed. Everything else reads the ColumnMap that it gives."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from photozdb.catalog import dust_map
from photozdb.catalog.column_map import ColumnMap
from photozdb.catalog.detection import bands, roles
from photozdb.catalog.detection.corrections import Corrections
from photozdb.catalog.detection.probe import Probe
from photozdb.catalog.options import Options
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError
from photozdb.formats import metadata as file_metadata


def detect(
    con: Connection,
    query: str,
    fields: Sequence[pa.Field],
    metadata: dict[str, Any],
    options: Options,
    like: ColumnMap | None = None,
) -> ColumnMap:
    """`query` has a column for each of `fields`, and `metadata` is photozdb's entry in its file.

    `like` is the map of other rows of the same table. It settles what these rows cannot.
    """
    if options.uses_dust_map:
        dust_map.enable(con)
    probe = Probe(con, query, fields)
    found = bands.find(probe, metadata, options, like.filters if like else None)
    taken = [column for each in found.sets for column in each.columns.values()]
    role_columns = roles.find(probe, options, found.sets[0].layout, taken, is_view=found.is_view)
    return Corrections(probe, metadata, options, found, like).column_map(role_columns)


def detect_table(con: Connection, table: pa.Table, options: Options, like: ColumnMap | None = None) -> ColumnMap:
    if options.names is not None:
        raise PhotozError("--names is for files with no header, and these columns have names. Leave it out.")
    con.register("_photoz_probed", table.rename_columns(file_metadata.distinct_names(table.schema.names)))
    try:
        return detect(con, "FROM _photoz_probed", list(table.schema), file_metadata.read(table.schema), options, like)
    finally:
        con.unregister("_photoz_probed")
