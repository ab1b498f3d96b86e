"""The one engine: a model bound to a table's columns, which gives `annotate`'s columns for any of its rows."""

import functools
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from photozdb import columns
from photozdb.catalog import dust_map, record
from photozdb.catalog.column_map import ColumnMap
from photozdb.catalog.notes import estimate_notes
from photozdb.console import notice
from photozdb.database.registry import Entry
from photozdb.database.schema import Connection
from photozdb.database.session import session
from photozdb.errors import PhotozError
from photozdb.formats import metadata
from photozdb.model.estimates import Estimates
from photozdb.model.flag_counter import FlagCounter
from photozdb.model.model import Model
from photozdb.photometry import kinds
from photozdb.photometry.features import Flag
from photozdb.sqltext import literal

# The SQL, over some table, of a name that its ColumnMap provides.
SqlOf = Callable[[str], str]
SAMPLE_ROWS = 4_000
_local = threading.local()


def local_connection() -> Connection:
    """This thread's own empty database, in which to work on Arrow tables."""
    if not hasattr(_local, "con"):
        _local.con = duckdb.connect(config={"threads": 1})
        _local.parse = functools.lru_cache(maxsize=8)(_local.con.extract_statements)
    return _local.con


def aliased(expressions: Iterable[str]) -> str:
    return ", ".join(f"{sql} AS _photoz_{place}" for place, sql in enumerate(expressions))


@dataclass(frozen=True)
class Request:
    """What was asked for. `model` is a model file's entry, a reference in the database of `con`, or None."""

    con: Connection
    model: Entry | str | None
    prefix: str
    kind: str | None

    def __post_init__(self) -> None:
        if not self.prefix.strip() or not self.prefix.isprintable() or len(self.prefix) > 50:
            raise PhotozError(f"{self.prefix!r} cannot name a column. Give --as a short name, such as z_phot.")

    def annotator(self, provides: Collection[str], filters: str | None, label: str) -> "Annotator":
        """Choose the model for a table whose ColumnMap `provides` these names, and bind the two."""
        models = session(self.con)
        entry = self.model if isinstance(self.model, Entry) else models.choose(self.model, provides, label)
        bound = [name for name in entry.signature.bind(provides, entry.name, label).columns if name]
        model, kind = models.model(entry, self.con), self.kind
        if kind is not None:
            spellings = {name.lower(): name for name in provides} | kinds.SPELLINGS
            if (kind := spellings.get(str(kind).strip().lower())) is None:
                raise PhotozError(f"--kind takes galaxy, quasar, star or a column, and {label} has no {self.kind!r}.")
            if kind in kinds.KINDS:
                model.check_kind(kind, entry.name)
        suffixes = [output.suffix for output in entry.signature.outputs if output.suffix is not None]
        annotation = entry.provenance | {"suffixes": suffixes, "kind": kind}
        return Annotator(model, bound, self.prefix, annotation, filters, label)


class Annotator:
    """Its methods take `values`: some rows of the expressions that `select` gives."""

    def __init__(
        self, model: Model, bound: list[str], prefix: str, annotation: dict[str, Any], filters: str | None, label: str
    ) -> None:
        self.model, self.bound, self.prefix, self.filters, self.label = model, bound, prefix, filters, label
        # What is recorded of the new columns, in a catalog's record or a file's metadata.
        self.annotation = annotation
        self.name, self.kind = annotation["model"], annotation["kind"]
        self.kind_column = [] if self.kind in (None, *kinds.KINDS) else [self.kind]
        self.names_read = [*bound, *self.kind_column]
        self.reference = f"{self.name}@{annotation['version']}"
        self.outputs = {prefix + out.suffix: out for out in model.signature.outputs if out.suffix is not None}
        self.flag_counter = FlagCounter()
        self.binding = model.signature.bind(bound, self.name, label)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.model.to_bytes(), self.bound, self.prefix, self.annotation, self.filters, self.label)

    def select(self, sql_of: SqlOf) -> list[str]:
        """The model's inputs, then the kind."""
        inputs = [f"TRY_CAST({sql_of(name) if name else 'NULL'} AS DOUBLE)" for name in self.binding.columns]
        return [*inputs, kinds.code_sql(sql_of(self.kind) if self.kind_column else literal(self.kind or ""))]

    def values(self, rows: pa.Table | pa.RecordBatch, column_map: ColumnMap) -> pa.Table:
        """The `values` of rows in memory."""
        con, places = local_connection(), column_map.inputs(self.names_read)
        names = [f"c{place}" for place in range(rows.num_columns)]
        selected = aliased(self.select(lambda name: column_map.sql(name, names)))
        if column_map.uses_dust_map:
            dust_map.enable(con)
        con.register("batch", pa.table([rows[place] for place in places], names=[names[place] for place in places]))
        try:
            # Planning is most of a small file's time, and a relation would be parsed and planned twice.
            return pa.table(con.execute(*_local.parse(f"SELECT {selected} FROM batch")).fetchnumpy())
        finally:
            con.unregister("batch")

    def _estimates(self, values: pa.Table) -> Iterator[Estimates]:
        *inputs, codes = values.columns
        row_kinds = None if self.kind is None else np.from_dlpack(codes.combine_chunks())
        rows = self.binding.inputs(columns.stack(inputs), row_kinds)
        return (Estimates(self.model, rows[chunk], self.name) for chunk in Estimates.chunks(len(rows)))

    def estimates(self, values: pa.Table) -> Iterator[Estimates]:
        """A chunk of rows at a time."""
        for estimates in self._estimates(values):
            self.flag_counter(estimates)
            yield estimates

    def tell_lacking(self) -> None:
        if lacking := self.model.signature.lacking(self.bound):
            notice(f"There is no {', '.join(lacking)} in {self.label}, so its estimates will be poorer.")

    def check_objects(self, sample: Callable[[], pa.Table]) -> None:
        """Refuse a model of one kind of object, which the user did not name, if most `values` are of others."""
        if len(self.model.signature.kinds) > 1:
            return
        unlike = estimated = 0
        for estimates in self._estimates(sample()):
            flags = estimates.full()["flag"]
            has_estimate = flags & int(Flag.NO_ESTIMATE) == 0
            unlike += (has_estimate & (estimates.is_outlying() | (flags & int(Flag.CONTAMINANT) > 0))).sum()
            estimated += has_estimate.sum()
        if 2 * unlike > estimated:
            raise PhotozError(
                f"{unlike / estimated:.0%} of a sample of {self.label} is unlike what model {self.name!r} was trained "
                f"on (see flag 32 or 64). Train a model that fits (photozdb train), or use this one anyway with "
                f"--model {self.name}"
            )

    def fields(self) -> list[pa.Field]:
        return [
            metadata.noted(
                pa.field(name, pa.int32() if output.type == "INTEGER" else pa.float64()),
                **estimate_notes(output, self.annotation, self.filters),
            )
            for name, output in self.outputs.items()
        ]

    def columns(self, values: pa.Table, *, pdf: bool = False) -> list[pa.Array]:
        """One for each of the `fields`, then with `pdf` each row's p(z)."""
        chunks = [each.full() | ({"pdf": each.pdf()} if pdf else {}) for each in self.estimates(values)]

        def joined(field: str) -> np.ndarray:
            return np.concatenate([chunk[field] for chunk in chunks])

        arrays = [columns.column(joined(output.field)) for output in self.outputs.values()]
        return [*arrays, columns.lists(joined("pdf"))] if pdf else arrays

    def replaced(self, names: Iterable[str], annotations: dict[str, dict[str, Any]]) -> list[str]:
        """Those of a table's columns that `annotate` wrote under this prefix. Any other in the way is an error."""
        earlier = {
            (prefix + suffix).lower()
            for prefix, annotation in annotations.items()
            if prefix.lower() == self.prefix.lower()
            for suffix in annotation["suffixes"]
        }
        in_the_way = set(map(str.lower, self.outputs)) - earlier
        for name in (name for name in names if name.lower() in in_the_way):
            raise PhotozError(
                f"{self.label} has another use for the name {name!r}. Choose other names with --as PREFIX."
            )
        return [name for name in names if name.lower() in earlier]

    def result(self, schema: pa.Schema, places: Sequence[int] | None = None) -> tuple[list[int], pa.Schema]:
        """Which of a table's columns stay, of those at `places` or of all, and the schema with the new ones."""
        # Other programs' entries, such as pandas's, describe columns that may have been left out.
        inherited = schema.metadata if places is None or len(places) == len(schema) else None
        names = {place: schema[place].name for place in (range(len(schema)) if places is None else places)}
        # "input" marks a lake's result, which a file made from one is not.
        entry = {key: value for key, value in metadata.read(schema).items() if key != "input"}
        annotations = record.annotations_of(entry, list(names.values()))
        replaced = self.replaced(names.values(), annotations)
        kept = [place for place, name in names.items() if name not in replaced]
        others = {prefix: other for prefix, other in annotations.items() if prefix.lower() != self.prefix.lower()}
        models = [{"column": prefix} | each for prefix, each in (others | {self.prefix: self.annotation}).items()]
        fields = [*(schema[place] for place in kept), *self.fields()]
        return kept, metadata.attach(pa.schema(fields, inherited), entry | {"filters": self.filters, "models": models})


def _unpickled(content: bytes, *arguments: Any) -> Annotator:
    return Annotator(Model.from_bytes(content, "the model"), *arguments)


def places_of(wanted: Iterable[str], names: Sequence[str], column_map: ColumnMap | None) -> list[int]:
    """Where the columns of `--keep` are, by name or by role: `id` finds `objID`. A file may have both `Z` and `z`."""
    places = []
    for name in wanted:
        matches = [place for place, column in enumerate(names) if column.strip().lower() == name.lower()]
        if matches:
            places.append(min(matches, key=lambda place: names[place].strip() != name))
        elif column_map and name.lower() in column_map.roles:
            places += column_map.inputs([name.lower()])
        else:
            raise PhotozError(f"there is no column {name!r} to keep. Choose from: {', '.join(names[:30])}.")
    return list(dict.fromkeys(places))
