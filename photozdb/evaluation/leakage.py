"""Keeping scores honest: which models lie behind a column, and which rows those were trained on."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from photozdb.catalog import samples
from photozdb.catalog.samples import Reader, Table
from photozdb.console import notice
from photozdb.database.registry import Entry
from photozdb.database.session import session
from photozdb.errors import PhotozError


def authors(reader: Reader, columns: Iterable[str]) -> list[Entry]:
    """The database's models whose estimates `annotate` wrote in any of these columns."""
    hashes = set(map(reader.catalog.authors.get, map(str.lower, columns)))
    return [entry for entry in session(reader.con).entries if entry.hash in hashes]


def warn_of_unknown_author(what: str) -> None:
    notice(f"No model of this database is known to lie behind {what}, so photozdb cannot tell its training objects.")


class Unseen:
    """Takes from each table of a catalog's rows those that any of the models was trained on. Threads may share it."""

    def __init__(self, reader: Reader, entries: Iterable[Entry]) -> None:
        self._name = reader.name
        distinct = {entry.hash: entry for entry in entries}.values()
        self._models = [
            (entry.reference, session(reader.con).model(entry, reader.con), reader.object_sql(entry.signature))
            for entry in distinct
        ]
        self.expressions = [sql for _, _, identity in self._models for sql in identity]
        # For each table: its rows, those that were kept, and for each model those seen and the others without position.
        self._counts: list[list[Any]] = []

    def __call__(self, table: Table) -> Table:
        is_kept, counts = np.ones(len(next(iter(table.values()))), bool), []
        for _, model, identity in self._models:
            objects = samples.objects_of(table, identity)
            is_seen = model.has_seen(objects)
            is_kept &= ~is_seen
            counts += [np.count_nonzero(is_seen), np.count_nonzero(~is_seen & ~objects.located)]
        self._counts.append([len(is_kept), np.count_nonzero(is_kept), *counts])
        return samples.subset(table, is_kept)

    def report(self) -> None:
        rows, kept, *counts = np.sum(self._counts, axis=0)
        for (name, model, _), seen, unlocated in zip(self._models, counts[::2], counts[1::2], strict=True):
            index = model.indexes[0]
            # A model of simulated rows alone has no row that lacks a position.
            doubtful = unlocated if index.any_located else 0 if index.all_located else rows - seen
            if seen or not doubtful:
                notice(f"Left out {seen:,} of {rows:,} rows, which model {name} was trained on.")
            if doubtful:
                notice(
                    f"photozdb cannot tell whether model {name} was trained on {doubtful:,} of the rows, since "
                    f"{'they' if index.any_located else 'its training rows'} have no position. Their magnitudes are "
                    "new to it, but so are those of a training object that was measured again."
                )
            elif not index.all_located and kept:
                notice("It knows some of its training objects by their magnitudes alone.")
        if not kept:
            raise PhotozError(
                f"every row of {self._name!r} was used in training, so none can give an honest score. "
                "Evaluate another catalog, or train with --holdout 0.2."
            )
