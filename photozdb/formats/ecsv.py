"""ECSV's header. Its rows are those of any delimited table, and so are streamed, which astropy's are not."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

from photozdb.formats import flat, metadata, serialized
from photozdb.formats.dialect import NO_ROWS, WHITESPACE, Dialect, split
from photozdb.formats.lines import MOST_CHARACTERS, is_comment

START = "# %ECSV"
_SAMPLED_LINES = 50
_TYPES = {
    "bool": "BOOLEAN",
    **{f"float{bits}": name for bits, name in [(16, "FLOAT"), (32, "FLOAT"), (64, "DOUBLE"), (128, "DOUBLE")]},
    **{
        f"{sign}int{bits}": f"{sign.upper()}{name}"
        for sign in ("", "u")
        for bits, name in [(8, "TINYINT"), (16, "SMALLINT"), (32, "INTEGER"), (64, "BIGINT")]
    },
}


def dialect(lines: Iterator[str], names: Sequence[str] | None) -> Dialect:
    heading, size = [], 0
    for line in lines:
        heading.append(line.rstrip("\r\n"))
        size += len(line)
        if size > MOST_CHARACTERS:
            raise ValueError(f"its header is longer than the limit of {MOST_CHARACTERS:,} characters. Shorten it")
        if line.strip() and not is_comment(line):
            break
    else:
        raise ValueError(NO_ROWS)
    declared = serialized.header("\n".join(line[2:] for line in heading[1:-1] if not line.startswith("##")))
    columns, delimiter = declared.get("datatype") or [], declared.get("delimiter", WHITESPACE)
    stored = [str(column["name"]) for column in columns]
    if [name.strip() for name in split(heading[-1], delimiter)] != [name.strip() for name in stored]:
        raise ValueError(f"the line below its header should name its {len(stored)} columns, and does not. Mend it")
    if names is not None and len(names) != len(stored):
        raise ValueError(f"its rows have {len(stored)} fields, but --names gives {len(names)}")
    types = list(map(_type, columns))
    schema = pa.schema(zip(stored, map(_mask_type, types), strict=True))
    schema = serialized.described(schema, declared)
    fields = [field.with_name(name) for field, name in zip(schema, names or stored, strict=True)]
    sample = [row for line in islice(lines, _SAMPLED_LINES) if len(row := split(line, delimiter)) == len(stored)]
    return Dialect(delimiter, pa.schema(fields, schema.metadata), heading, types, sample=sample)


def _type(column: dict[str, Any]) -> str:
    item, bracket, _ = str(column.get("subtype", "")).partition("[")
    return f"{_TYPES[item]}[]" if bracket and item in _TYPES else _TYPES.get(column["datatype"], "VARCHAR")


def _mask_type(kind: str) -> pa.DataType:
    """As much of a type as tells a mask, and an array, from other columns."""
    item = pa.bool_() if kind.startswith("BOOLEAN") else pa.null()
    return pa.list_(item) if kind.endswith("[]") else item


def header(schema: pa.Schema) -> str:
    """For one of `flat.plain`'s schemas. It is YAML, of which JSON is a subset."""

    def describe(field: pa.Field) -> dict[str, object]:
        shape, notes = flat.Shape.of(field), metadata.notes(field)
        datatype = "string" if shape.length or shape.dtype.kind == "S" else shape.dtype.name
        subtype = {"subtype": f"{shape.dtype.name}[null]"} if shape.length else {}
        meta = {"meta": {"ucd": notes.pop("ucd")}} if "ucd" in notes else {}
        return {"name": field.name, "datatype": datatype, **subtype, **notes, **meta}

    lines = [f"{START} 1.0", "# ---", "# delimiter: ','", "# datatype:"]
    lines += [f"# - {json.dumps(describe(field), ensure_ascii=False)}" for field in schema]
    if entry := metadata.read(schema):
        lines.append(f"# meta: {json.dumps({metadata.KEY: entry})}")
    return "".join(f"{line}\n" for line in lines)
