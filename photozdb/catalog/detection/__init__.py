"""The one place where what a table's columns mean is guessed. Everything else reads the ColumnMap that it gives."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import pyarrow as pa

from photozdb.catalog import dust_map
from photozdb.catalog.column_map import ColumnMap
from photozdb.catalog.detection import bands, roles, wise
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
    role_columns = roles.find(
        probe, options, found.sets[0].layout, taken, is_ours=found.is_view or "reads_view" in metadata
    )
    return Corrections(probe, metadata, options, found, like).column_map(role_columns)


def detect_table(con: Connection, table: pa.Table, options: Options, like: ColumnMap | None = None) -> ColumnMap:
    if options.names is not None:
        raise PhotozError("--names is for files with no header, and these columns have names. Leave it out.")
    with _registered(con, table) as query:
        return detect(con, query, list(table.schema), file_metadata.read(table.schema), options, like)


def contradicts(con: Connection, rows: pa.Table | str, column_map: ColumnMap) -> bool:
    """Whether the colours of further rows, a table or a query with the map's columns, say that its WISE is misread."""
    if not column_map.wise_evidence:
        return False
    with nullcontext(rows) if isinstance(rows, str) else _registered(con, rows) as query:
        probe = Probe(con, query, [pa.field(name, pa.null()) for name in column_map.names])
        return wise.verdict(probe, column_map.wise_evidence) not in (column_map.wise, "either", None)


@contextmanager
def _registered(con: Connection, table: pa.Table) -> Iterator[str]:
    con.register("_photoz_probed", table.rename_columns(file_metadata.distinct_names(table.schema.names)))
    try:
        yield "FROM _photoz_probed"
    finally:
        con.unregister("_photoz_probed")
