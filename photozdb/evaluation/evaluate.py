"""`evaluate`: the scores of models and of other tools' estimates, on objects that no model has seen."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from photozdb.catalog import record, samples
from photozdb.catalog.options import listed
from photozdb.catalog.samples import Reader, Table
from photozdb.console import notice
from photozdb.database.functions import ready
from photozdb.database.registry import Entry
from photozdb.database.schema import Connection
from photozdb.database.session import session
from photozdb.errors import PhotozError
from photozdb.evaluation import leakage, scoring, selection
from photozdb.evaluation.grouping import Grouping, Groups
from photozdb.evaluation.leakage import Unseen
from photozdb.evaluation.scoring import Scored
from photozdb.evaluation.weighting import Weighting
from photozdb.files import PathLike
from photozdb.model.flag_counter import FlagCounter
from photozdb.model.signature import Inputs
from photozdb.photometry.bands import reference_band
from photozdb.photometry.kinds import SPELLINGS, code_sql
from photozdb.sqltext import literal, quote
from photozdb.threads import cores, in_order

Names = str | Iterable[str] | None


def evaluate(
    con: Connection,
    catalog: str,
    *,
    model: Names = None,
    estimate: Names = None,
    kind: str | None = None,
    where: str | None = None,
    weights: str | None = None,
    like: str | None = None,
    by: str | None = None,
    edges: str | Iterable[float] | None = None,
    plots: PathLike | None = None,
    select: str | None = None,
    truth: str | None = None,
) -> pd.DataFrame:
    """Score models, and `estimate` columns from other tools, on the same rows. Each one's first row is its total.

    With `select` and `truth`, two SQL conditions, score that selection instead.
    """
    registry, reader = ready(con), Reader(con, record.get(con, catalog))
    names, columns = ([given] if isinstance(given, str) else list(given or ()) for given in (model, estimate))
    if (select is None) != (truth is None) or (select and (columns or plots or len(names) > 1)):
        raise PhotozError("--select and --truth go together, with one --model at most, and no --estimate or --plots.")
    if edges is not None and by is None:
        raise PhotozError("--edges cuts the column that --by names. Add --by COLUMN.")
    if kind is not None and select:
        raise PhotozError("--kind does not reach the calls in --select. Give them kind := 'quasar' or the like.")
    if kind is not None and columns and not names:
        notice("--kind is told to models, and changes nothing for a column. To score one kind's rows, use --where.")
    if not select and not reader.has("kind_spec"):
        reader.need_labels()
    grouping = Grouping.of(reader, by, None if edges is None else listed(edges), where) if by else None
    weighting = Weighting(reader, weights, like)
    if select and truth:
        entries = list(map(registry.entry, names))
        return selection.table(
            reader, entries, select=select, truth=truth, where=where, grouping=grouping, weighting=weighting
        )

    references: list[str | None] = [*names] if names or columns else [None]
    entries = [registry.choose(name, reader.columns, f"catalog {reader.name!r}") for name in references]
    models = [_BoundModel(reader, entry, kind) for entry in entries]
    unseen = Unseen(reader, [*entries, *_authors(reader, columns)])
    z_spec, kind_spec, bands = reader.z_spec, reader.kind_spec, reader.catalog.bands
    band = bands[reference_band(bands)] if bands else None
    (band_sql,) = reader.column_sql([band])

    kept = [z_spec, kind_spec, *map(quote, columns), *weighting.expressions]
    kept += [grouping.sql] if grouping and grouping.sql else []
    kept += [band_sql, *(sql for bound in models for sql in bound.expressions)] if plots is not None else []
    rows, scored = _estimate(reader, models, unseen, kept, where)
    scored += [Scored.of_column(column, rows[z_spec], rows[quote(column)]) for column in columns]
    row_weights, extra = weighting(rows)
    if row_weights is not None:
        rows = samples.subset(rows, row_weights > 0)
        scored = [replace(item, weights=row_weights)[row_weights > 0] for item in scored]
    notice(f"Scored {', '.join(item.label for item in scored)} on {len(rows[z_spec]):,} rows of {reader.name!r}.")

    if plots is not None:
        from photozdb.evaluation.plots import draw

        for place, bound in enumerate(models):
            scored[place] = replace(scored[place], inputs=bound.inputs(rows))
        draw(scored, rows[band_sql], band or "", plots)

    def groups(item: Scored) -> Groups | None:
        if grouping:
            return grouping.groups(rows[grouping.sql] if grouping.sql else item.z_phot)
        return Groups.of_kinds(rows[kind_spec]) if len(scored) == 1 else None

    return pd.concat([scoring.table(item, groups(item)) for item in scored], ignore_index=True).assign(**extra)


class _BoundModel:
    """A model, and the SQL that gives it what `photoz(row, kind := ...)` would."""

    def __init__(self, reader: Reader, entry: Entry, kind: str | None) -> None:
        self.model, self._label, self._reader = session(reader.con).model(entry, reader.con), entry.reference, reader
        self._binding = entry.signature.bind(reader.columns, entry.name, f"catalog {reader.name!r}")
        absent = [name for name in entry.signature.features if reader.column_sql([name]) == ["NULL"]]
        if lacking := [*entry.signature.lacking(reader.columns), *absent]:
            notice(f"There is no {', '.join(lacking)} in catalog {reader.name!r}, so its estimates will be poorer.")
        if kind is None:
            self._kind_sql = code_sql("NULL")
        elif kind.strip().lower() in SPELLINGS:
            self.model.check_kind(kind, entry.name)
            self._kind_sql = code_sql(literal(kind))
        elif kind.lower() in reader.types:
            self._kind_sql = code_sql(quote(kind))
        else:
            raise PhotozError(
                f"--kind takes galaxy, quasar or a column such as kind_spec, and catalog {reader.name!r} has no "
                f"column {kind!r}."
            )
        self.expressions = [*reader.column_sql(self._binding.columns), self._kind_sql]
        self._counter = FlagCounter()

    def inputs(self, table: Table) -> Inputs:
        return self._reader.inputs(table, self._binding, table[self._kind_sql])

    def score(self, table: Table) -> Scored:
        z_spec, kind_spec = table[self._reader.z_spec], table[self._reader.kind_spec]
        labels = kind_spec.astype(np.int8) if self._reader.has("kind_spec") else None
        return scoring.score(self.model, self._label, self.inputs(table), z_spec, labels, self._counter)


def _authors(reader: Reader, columns: list[str]) -> list[Entry]:
    """Check the `--estimate` columns, and give the models that wrote any."""
    for column in columns:
        if not samples.is_number(sql_type := reader.column_type(column)):
            raise PhotozError(f"--estimate takes a column of redshifts, and {column!r} is {sql_type}. Name another.")
        if not leakage.authors(reader, [column]):
            leakage.warn_of_unknown_author(f"column {column!r}")
    return leakage.authors(reader, columns)


def _estimate(
    reader: Reader, models: list[_BoundModel], unseen: Unseen, kept: list[str], where: str | None
) -> tuple[Table, list[Scored]]:
    """Each model's answers for the labelled rows that none has seen, and the values of `kept` in those rows.

    Rows are read and estimated a batch at a time, so that the rest of their columns are never all in memory.
    """

    def on_batch(batch: Table) -> tuple[Table, list[Scored]]:
        batch = unseen(batch)
        return {sql: batch[sql] for sql in kept}, [bound.score(batch) for bound in models]

    labelled = reader.labelled_sql(kinds=any(len(bound.model.signature.kinds) > 1 for bound in models))
    expressions = [*kept, *unseen.expressions, *(sql for bound in models for sql in bound.expressions)]
    parts = list(in_order(on_batch, reader.batches(expressions, where, labelled), cores()))
    if not parts:
        reader.need_labels()
        raise reader.no_rows(where, labelled=True)
    unseen.report()
    tables, answers = zip(*parts, strict=True)
    return samples.concatenate(tables), [Scored.concatenate(of_model) for of_model in zip(*answers, strict=True)]
