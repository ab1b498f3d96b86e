"""`evaluate`: δ tables, and the completeness and purity of a selection, on objects that no model has seen."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from photozdb.catalog import record, samples, view
from photozdb.catalog.options import listed
from photozdb.catalog.record import Catalog
from photozdb.console import notice
from photozdb.database.functions import ready
from photozdb.database.registry import Entry
from photozdb.database.schema import Connection
from photozdb.database.session import Session
from photozdb.errors import PhotozError, explained
from photozdb.evaluation import grouping, scoring
from photozdb.files import PathLike
from photozdb.model.model import Sample
from photozdb.sqltext import quote

Names = str | Iterable[str] | None
_UNKNOWN_MAKER = "No model of this database is known to lie behind {}, so photozdb cannot tell its training objects."


def evaluate(
    con: Connection,
    catalog: str,
    *,
    model: Names = None,
    estimate: Names = None,
    where: str | None = None,
    by: str | None = None,
    edges: str | Iterable[float] | None = None,
    plots: PathLike | None = None,
    select: str | None = None,
    truth: str | None = None,
) -> pd.DataFrame:
    """Score models, and `estimate` columns from other tools, on the same rows. Each one's first row is its total.

    With `select` and `truth`, two SQL conditions, score that selection instead.
    """
    own, source = ready(con), record.get(con, catalog)
    names, estimates = ([given] if isinstance(given, str) else list(given or ()) for given in (model, estimate))
    if (select is None) != (truth is None) or (select and (estimates or plots or len(names) > 1)):
        raise PhotozError("--select and --truth go together, with one --model at most, and no --estimate or --plots.")
    if edges is not None and by is None:
        raise PhotozError("--edges cuts the column that --by names. Add --by COLUMN.")
    entries = [own.entry(name) for name in names or ([] if estimates or select else [own.default])]
    for entry in entries:
        _check_fit(con, own, entry, source)
    for column in estimates:
        _check_column(con, source, column)
    grouped = grouping.Grouping.of(con, source, by, None if edges is None else listed(edges), where) if by else None
    if select and truth:
        return _selection(con, own, source, entries, select, truth, where, grouped)

    samples.need_labels(source)
    extra = [*map(quote, estimates), _reference_band(source), grouped.sql if grouped else "0"]
    writers: list[Entry] = []
    for column in estimates:
        if not (found := _writers(own, source, column)):
            notice(_UNKNOWN_MAKER.format(f"column {column!r}"))
        writers += found
    rows = _Rows(con, own, source, [*entries, *writers], extra, where, labelled=True)
    *columns, reference, groups = rows.extra
    scored = [scoring.score(own.model(entry, con), entry.reference, rows.samples[entry.hash]) for entry in entries]
    scored += [scoring.Scored(name, rows.z_spec, column) for name, column in zip(estimates, columns, strict=True)]
    notice(f"Scored {', '.join(item.label for item in scored)} on {len(rows.z_spec):,} rows of {source.name!r}.")
    if plots is not None:
        from photozdb.evaluation.plots import draw

        draw(scored, reference, _reference_band(source).strip('"'), plots)
    tables = [
        scoring.table(con, item, grouped.name, *grouped.split(groups, item.z_phot))
        if grouped
        else scoring.table(con, item)
        for item in scored
    ]
    return pd.concat(tables, ignore_index=True)


def _check_fit(con: Connection, own: Session, entry: Entry, catalog: Catalog) -> None:
    info = own.model(entry, con).info
    samples.check_bands(info, entry.name, f"catalog {catalog.name!r}", catalog.filters, catalog.bands)


def _check_column(con: Connection, catalog: Catalog, column: str) -> None:
    if column.lower() not in map(str.lower, con.sql(f"FROM {catalog.view}").columns):
        raise PhotozError(f"catalog {catalog.name!r} has no column {column!r}. See them with: DESCRIBE {catalog.view}")


def _reference_band(catalog: Catalog) -> str:
    bands = catalog.bands
    return quote("r" if "r" in bands else bands[len(bands) // 2]) if bands else "NULL"


def _writers(own: Session, catalog: Catalog, sql: str) -> list[Entry]:
    """The models that wrote any column which `sql` mentions."""
    notes = [note.get("description", "") for column, note in view.notes(catalog).items() if column in sql.lower()]
    return [entry for entry in own.entries if any(entry.hash in note for note in notes)]


class _Rows:
    """A catalog's rows, less the objects that any of the models was trained on."""

    def __init__(
        self,
        con: Connection,
        own: Session,
        catalog: Catalog,
        entries: Sequence[Entry],
        extra: Sequence[str],
        where: str | None,
        *,
        labelled: bool,
    ) -> None:
        models = {entry.hash: (entry, own.model(entry, con)) for entry in entries}
        bands = list(dict.fromkeys(band for _, model in models.values() for band in model.info.bands))
        expressions = [*samples.role_sql(catalog), *samples.band_sql(catalog, bands), *extra]
        table = samples.fetch(con, catalog, expressions, where, "AND z_spec NOTNULL" * labelled)
        if not table.shape[1]:
            raise samples.no_rows(catalog, where, labelled=labelled)

        found: dict[str, Sample] = {}
        unseen = np.ones(table.shape[1], bool)
        for digest, (entry, model) in models.items():
            magnitudes = table[[3 + bands.index(band) for band in model.info.bands]]
            found[digest] = sample = samples.sample_of(table[:3], magnitudes, model.info)
            seen = model.has_seen(sample.objects)
            unseen &= ~seen
            notice(f"Left out {seen.sum():,} of {len(seen):,} rows, which model {entry.reference} was trained on.")
            if not (sample.objects.located.all() and model.memories[0].all_located):
                notice(
                    "Where positions are lacking, objects were known by their magnitudes: "
                    "photozdb cannot tell a training object that was measured again."
                )
        if not unseen.any():
            raise PhotozError(
                f"every row of {catalog.name!r} was used in training, so none can give an honest score. "
                "Evaluate another catalog, or train with --holdout 0.2."
            )
        self.samples = {digest: sample[unseen] for digest, sample in found.items()}
        self.z_spec, self.extra = table[0, unseen], table[3 + len(bands) :, unseen]


def _selection(
    con: Connection,
    own: Session,
    catalog: Catalog,
    entries: list[Entry],
    select: str,
    truth: str,
    where: str | None,
    grouped: grouping.Grouping | None,
) -> pd.DataFrame:
    conditions = [f"coalesce(({sql}\n)::BOOLEAN, false)" for sql in (select, truth)]
    with own.recording(entries[0].reference if entries else None) as used:
        # A first look tells which models the conditions call.
        for option, condition in zip(("--select", "--truth"), conditions, strict=True):
            with explained(option):
                con.sql(f"SELECT bool_or({condition}) FROM (FROM {catalog.view} LIMIT 100000)").fetchall()
        called = [own.entry(reference) for reference in sorted(used)]
        for entry in called:
            _check_fit(con, own, entry, catalog)
        trained = [*entries, *called, *_writers(own, catalog, select)]
        if not trained:
            notice(_UNKNOWN_MAKER.format("--select"))
        rows = _Rows(con, own, catalog, trained, [*conditions, grouped.sql if grouped else "0"], where, labelled=False)

    frame = pd.DataFrame({"n": 1, "n_true": rows.extra[1], "n_selected": rows.extra[0]}).astype(int)
    frame["n_true_selected"] = frame["n_true"] * frame["n_selected"]
    counts = frame.sum().to_frame().T
    if grouped:
        groups, labels = grouped.split(rows.extra[2], None)
        by_group = frame.groupby(groups).sum()
        counts = pd.concat([counts, by_group], ignore_index=True)
        counts.insert(0, grouped.name, [scoring.TOTAL, *(labels[group] for group in by_group.index)], True)
    hits = 100 * counts["n_true_selected"]
    return counts.assign(completeness=hits / counts["n_true"], purity=hits / counts["n_selected"])
