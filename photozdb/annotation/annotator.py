"""Adding a model's estimates to Arrow batches: the work behind `annotate -o`, lakes and `estimate`."""

import re
import string
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from photozdb import columns
from photozdb.catalog import extinction, samples, view
from photozdb.catalog.probe import render
from photozdb.catalog.reading import Reading
from photozdb.database.registry import Entry
from photozdb.errors import PhotozError
from photozdb.formats import metadata
from photozdb.model.estimates import Estimates
from photozdb.model.model import Model
from photozdb.model.flag_counter import FlagCounter
from photozdb.model.signature import Inputs
from photozdb.threads import in_order

_local = threading.local()


def local_connection() -> duckdb.DuckDBPyConnection:
    """This thread's own empty database, in which band expressions are worked out."""
    if not hasattr(_local, "con"):
        _local.con = duckdb.connect(config={"threads": 1})
    return _local.con


def suffixes(model: Model) -> list[str]:
    """Those of the columns that this model fills."""
    density, classifier = model.density is not None, model.classifier is not None
    return ["", *["_lo", "_hi", "_odds"] * density, *["_p_target"] * classifier, "_flag"]


def replaceable(descriptions: dict[str, str], prefix: str, own_suffixes: Sequence[str], label: str) -> list[str]:
    """The columns that an earlier `annotate` wrote under this prefix. Any other in the way is an error."""
    found = []
    for name, description in descriptions.items():
        for suffix, (_, meaning, _) in view.ESTIMATES.items():
            if name.lower() != (prefix + suffix).lower():
                continue
            if description.startswith(f"{meaning}; model ") and view.author_of(description):
                found.append(name)
            elif suffix in own_suffixes:
                raise PhotozError(
                    f"{label} has a column {name!r} that annotate did not write. Choose other names with --as PREFIX."
                )
    return found


@dataclass(frozen=True)
class Plan:
    """What to do with each batch, in plain values that can be stored and sent to a worker."""

    # The columns that are read, and each of the model's bands as SQL over them, called c0, c1, ...
    inputs: list[str]
    bands: list[str]
    prefix: str
    keep: list[str] | None
    provenance: dict[str, Any]
    filters: str | None

    @classmethod
    def of(cls, reading: Reading, model: Model, entry: Entry, prefix: str, keep: Sequence[str] | None) -> "Plan":
        templates = samples.templates(reading, model.info)
        places = sorted({int(name) for text in templates for _, name, _, _ in string.Formatter().parse(text) if name})
        names = [f"c{places.index(place)}" if place in places else "" for place in range(len(reading.names))]
        return cls(
            [reading.names[place] for place in places],
            [f"CAST({render(template, names)} AS DOUBLE)" for template in templates],
            prefix,
            None if keep is None else list(dict.fromkeys(column_named(reading, name) for name in keep)),
            entry.provenance,
            reading.filters,
        )


def column_named(reading: Reading, name: str) -> str:
    """A column by its own name, or by its role: `id` finds `objID`."""
    if (place := _place(reading.names, name)) is not None:
        return reading.names[place]
    if role := re.fullmatch(r"\{(\d+)\}", reading.roles.get(name.lower(), "")):
        return reading.names[int(role[1])]
    raise PhotozError(f"there is no column {name!r} to keep. Choose from: {', '.join(reading.names[:30])}.")


def _place(names: list[str], name: str) -> int | None:
    """In the same letter case if there is one, since a file may have both `Z` and `z`."""
    places = [place for place, own in enumerate(names) if own.strip().lower() == name.lower()]
    return min(places, key=lambda place: names[place].strip() != name, default=None)


def position(schema: pa.Schema, name: str) -> int:
    if (place := _place(schema.names, name)) is None:
        raise PhotozError(f"it has no column {name!r}")
    return place


class Annotator:
    def __init__(self, plan: Plan, model: Model) -> None:
        self.plan, self.model, self._watch = plan, model, FlagCounter()
        self._suffixes = suffixes(model)

    def magnitudes(self, batch: pa.RecordBatch | pa.Table) -> np.ndarray:
        """(the model's bands, rows)."""
        con, plan = local_connection(), self.plan
        if any(extinction.LOOKUP in band for band in plan.bands):
            extinction.enable_lookup(con)
        needed = [batch.column(position(batch.schema, name)) for name in plan.inputs]
        table = pa.table(needed, names=[f"c{place}" for place in range(len(needed))])
        query = ", ".join(f"{band} AS b{place}" for place, band in enumerate(plan.bands))
        con.register("batch", table)
        try:
            return columns.stack(con.sql(f"SELECT {query} FROM batch").to_arrow_table().columns)
        finally:
            con.unregister("batch")

    def estimates(self, batch: pa.RecordBatch | pa.Table) -> Iterator[tuple[slice, Estimates]]:
        magnitudes = self.magnitudes(batch)
        signature = self.model.signature
        passed = np.arange(len(magnitudes)) if len(magnitudes) == len(signature.bands) else signature.required
        for rows in Estimates.chunks(len(batch)):
            estimates = Estimates(self.model, Inputs(magnitudes, passed)[rows], self.plan.provenance["model"])
            self._watch(estimates)
            yield rows, estimates

    def new_columns(self, batch: pa.RecordBatch | pa.Table) -> list[pa.Array]:
        parts = [estimates.full() for _, estimates in self.estimates(batch)]
        fields = [view.ESTIMATES[suffix][0] for suffix in self._suffixes]
        return [columns.column(np.concatenate([part[field] for part in parts])) for field in fields]

    def new_fields(self) -> list[pa.Field]:
        return [
            metadata.noted(
                pa.field(self.plan.prefix + suffix, pa.int32() if suffix == "_flag" else pa.float64()),
                **view.estimate_notes(suffix, self.plan.provenance, self.plan.filters),
            )
            for suffix in self._suffixes
        ]

    def kept(self, schema: pa.Schema) -> list[int]:
        """Which of the input's columns go to the output."""
        plan = self.plan
        places = range(len(schema)) if plan.keep is None else [position(schema, name) for name in plan.keep]
        descriptions = {schema[place].name: metadata.notes(schema[place]).get("description", "") for place in places}
        replaced = replaceable(descriptions, plan.prefix, self._suffixes, "the source")
        return [place for place in places if schema[place].name not in replaced]

    def stream(
        self, schema: pa.Schema, batches: Iterable[pa.RecordBatch], *, threads: int, **stamp: Any
    ) -> pa.RecordBatchReader:
        kept, old = self.kept(schema), metadata.read(schema)
        names = {schema[place].name for place in kept}
        models = [model for model in old.get("models", []) if model.get("column") in names]
        stamp = (
            old
            | stamp
            | {
                "filters": self.plan.filters,
                "models": [*models, {"column": self.plan.prefix} | self.plan.provenance],
            }
        )
        # Other programs' entries, such as pandas's, describe columns that --keep may have left out.
        inherited = schema.metadata if self.plan.keep is None else None
        result = metadata.attach(pa.schema([*(schema[place] for place in kept), *self.new_fields()], inherited), stamp)

        def annotated(batch: pa.RecordBatch) -> pa.RecordBatch:
            return pa.record_batch([*(batch.column(place) for place in kept), *self.new_columns(batch)], schema=result)

        return pa.RecordBatchReader.from_batches(result, in_order(annotated, batches, threads))
