"""The one place where what a table's columns mean is guessed. Everything else reads the ColumnMap that it gives."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import pairwise
from typing import Any

import pyarrow as pa

from photozdb.catalog import dust_map
from photozdb.catalog.column_map import ROLES, ColumnMap, Curve, band_of, places_in
from photozdb.catalog.detection import corrections, measurements, reasons, roles, wise
from photozdb.catalog.detection.bands import Bands, find_bands
from photozdb.catalog.detection.corrections import Corrections
from photozdb.catalog.detection.layouts import BandSet
from photozdb.catalog.detection.probe import Probe
from photozdb.catalog.options import Options
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError, explained
from photozdb.formats import metadata as file_metadata
from photozdb.photometry.bands import (
    KNOWN,
    PLAIN,
    UNKNOWN_FILTERS,
    among,
    band_name,
    colour_name,
    error_name,
    short_name,
)
from photozdb.photometry.formulas import double, sound_dust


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
    bands = find_bands(probe, metadata, options, like)
    is_ours = bands.is_view or "reads_view" in metadata
    role_columns = roles.find(probe, options, bands.main.layout, list(bands.columns.values()), is_ours=is_ours)
    role_sql = {role: column.sql for role, column in role_columns.items()}

    dust = corrections.extinction_to_remove(probe, metadata, options, bands, role_sql)
    if dust is None and not options.dereddened:
        bands = corrections.without_extinction(probe, options, bands)
    measured, how_read = measurements.read(probe, bands, options, dust)
    systems = wise.systems(probe, bands, measured, options.wise, like.wise if like else None)
    curves = _curves(list(measured), metadata, options)
    to_do = Corrections(probe, options, dust, curves, systems, bands.is_view, metadata.get("reddened", []))
    dereddening = {}
    for each in bands.sets:
        for short, name in zip(each.columns, each.names, strict=True):
            measured[name], dereddening[name] = to_do.dereddened(each, short, to_do.to_ab(each, short, measured[name]))

    if bands.is_view and (mark := probe.find("ebv_applied")):
        first = next(iter(bands.columns.values()), None)
        ebv_applied = corrections.applied_before(probe, first) or sound_dust(probe.number(mark, "E(B−V)"))
    else:
        ebv_applied = dust.ebv if dust and any(each.has_extinction for each in measured.values()) else double("NULL")
    order, system = _blue_to_red(bands, curves), next(iter(systems.values()), None)
    column_map = ColumnMap(
        names=probe.names,
        roles=role_sql,
        measurements={band: measured[band] for band in order},
        dereddening={band: dereddening[band] for band in order},
        ebv_applied=ebv_applied,
        filters=_filter_set(bands.main, metadata),
        wise=system.name if system else None,
        curves=curves,
        is_saved_view=bands.is_view,
        wise_evidence=system.evidence if system else [],
    )
    _check_names(column_map)
    return replace(column_map, reasons=reasons.explained(column_map, bands, role_columns, to_do) | how_read)


def detect_table(con: Connection, table: pa.Table, options: Options, like: ColumnMap | None = None) -> ColumnMap:
    if options.names is not None:
        raise PhotozError("--names is for files with no header, and these columns have names. Leave it out.")
    with _registered(con, table) as query, explained("the layout options"):
        return detect(con, query, list(table.schema), file_metadata.read(table.schema), options, like)


def contradicts(con: Connection, rows: pa.Table | str, column_map: ColumnMap) -> bool:
    """Whether the colours of further rows, a table or a query with the map's columns, say that its WISE is misread."""
    if not column_map.wise_evidence:
        return False
    with nullcontext(rows) if isinstance(rows, str) else _registered(con, rows) as query:
        probe = Probe(con, query, [pa.field(name, pa.null()) for name in column_map.names])
        return wise.verdict(probe, column_map.wise_evidence) not in (column_map.wise, *wise.UNDECIDED)


@contextmanager
def _registered(con: Connection, table: pa.Table) -> Iterator[str]:
    con.register("_photoz_probed", table.rename_columns(file_metadata.distinct_names(table.schema.names)))
    try:
        yield "FROM _photoz_probed"
    finally:
        con.unregister("_photoz_probed")


def _curves(bands: list[str], metadata: dict[str, Any], options: Options) -> dict[str, Curve]:
    curves = {band: curve for band, curve in metadata.get("own_bands", {}).items() if curve and band in bands}
    for name, curve in options.curves.items():
        [band] = among([name], bands, "the table")
        if band in KNOWN:
            raise PhotozError(f"--curve: {band} is a known band, with a curve. Give yours other --filters.")
        curves[band] = curve
    return curves


def _filter_set(main: BandSet, metadata: dict[str, Any]) -> str | None:
    if main.layout.whole and main.filters is None:
        prefixes = {name.rpartition("_")[0] for name in main.names if short_name(name) in PLAIN}
        return metadata.get("filters") or (prefixes.pop() if len(prefixes) == 1 else None)
    return main.filters if main.is_optical and main.filters != UNKNOWN_FILTERS else None


def _blue_to_red(bands: Bands, curves: dict[str, Curve]) -> list[str]:
    """A plain band of unknown filters lies about where LSST's does. With any other, the given order holds."""
    columns = bands.columns
    wavelengths = {
        name: band_of(name, curves).wavelength or band_of(band_name(short_name(name), "lsst"), {}).wavelength or 0
        for name in columns
    }
    if all(wavelengths.values()):
        return sorted(columns, key=wavelengths.__getitem__)
    return (
        sorted(columns, key=lambda name: min(places_in(columns[name].sql), default=0)) if bands.is_view else [*columns]
    )


def _check_names(column_map: ColumnMap) -> None:
    bands, taken = column_map.bands, {*ROLES, "ebv_applied"}
    for name in (*bands, *map(error_name, bands), *(colour_name(*pair) for pair in pairwise(bands))):
        if name.lower() in taken:
            raise PhotozError(f"the name {name!r} is used twice, since SQL ignores letter case. Rename that band.")
        taken.add(name.lower())
