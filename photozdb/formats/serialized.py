"""What astropy stores beside a table's values, in Parquet and ECSV: a header in YAML, and a column for each mask."""

import functools
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from photozdb.formats import metadata

_YAML_KEY = b"table_meta_yaml"
Data = TypeVar("Data", pa.Schema, pa.RecordBatch, pa.Table)


@functools.lru_cache(maxsize=8)
def header(yaml: str) -> dict[str, Any]:
    from astropy.table import meta

    try:
        return dict(meta.get_header_from_yaml(yaml.split("\n")))
    except meta.YamlParseError as error:
        raise ValueError(f"its header is not valid YAML: {error.__cause__}") from error


def described(schema: pa.Schema, declared: dict[str, Any]) -> pa.Schema:
    """The schema with a header's units, descriptions and UCDs, and photozdb's metadata if that holds it."""
    columns = {column["name"]: column for column in declared.get("datatype", [])}
    fields = []
    for field in schema:
        column = columns.get(field.name, {})
        given = {**(column.get("meta") or {}), **column}
        notes = {key: given[key] for key in metadata.NOTES if isinstance(given.get(key), str)}
        fields.append(metadata.noted(field, **notes))
    return metadata.attach(pa.schema(fields, schema.metadata), metadata.entry_in(dict(declared.get("meta") or {})))


def with_notes(schema: pa.Schema) -> pa.Schema:
    """A Parquet file's schema, described by its header. That is dropped: astropy fails on one that lacks a column."""
    kept = dict(schema.metadata or {})
    if yaml := kept.pop(_YAML_KEY, None):
        return described(schema.with_metadata(kept), header(yaml.decode()))
    return schema


def masks(schema: pa.Schema) -> dict[int, int]:
    """The place of each masked column, and that of its mask."""
    places = {name: place for place, name in enumerate(schema.names)}
    return {
        places[field.name.removesuffix(".mask")]: place
        for place, field in enumerate(schema)
        if field.name.endswith(".mask")
        and field.name.removesuffix(".mask") in places
        and getattr(field.type, "value_type", field.type) == pa.bool_()
    }


def restored(data: Data) -> Data:
    """A schema, batch or table of astropy's as one of ours: notes on its fields, and NULLs in place of masks.

    Any other is given back as it is.
    """
    stored = data if isinstance(data, pa.Schema) else data.schema
    mask_places = masks(stored)
    if not mask_places and _YAML_KEY not in (stored.metadata or {}):
        return data
    noted = with_notes(stored)
    kept = [place for place in range(len(stored)) if place not in mask_places.values()]
    schema = pa.schema([noted.field(place) for place in kept], noted.metadata)
    if isinstance(data, pa.Schema):
        return schema
    columns = [
        _masked(data[place], data[mask_places[place]]) if place in mask_places else data[place] for place in kept
    ]
    return type(data).from_arrays(columns, schema=schema)


def _masked(values: pa.Array, mask: pa.Array) -> pa.Array:
    if mask.type == pa.bool_():
        return pc.if_else(mask, None, values)
    items = pc.if_else(pc.list_flatten(mask), None, pc.list_flatten(values))
    items = items.combine_chunks() if isinstance(items, pa.ChunkedArray) else items
    return pa.FixedSizeListArray.from_arrays(items, type=values.type)
