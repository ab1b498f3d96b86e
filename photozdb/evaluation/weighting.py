"""The scored rows' weights: `--weights`, and `--like`, which matches another catalog's magnitudes and colours.

A random forest learns to tell the two catalogs apart. Its leaves are cells in magnitude and colour, and a row's weight
is multiplied by the other catalog's share of its cell over its own catalog's, averaged over the trees.
"""

import numpy as np

from photozdb.catalog import record, samples
from photozdb.catalog.samples import Reader, Table
from photozdb.console import notice
from photozdb.errors import PhotozError
from photozdb.evaluation.statistics import effective_rows
from photozdb.threads import cores

_TREES = 20
# A cell holds at least this many rows, so that it is not empty of one catalog's by chance.
_CELL_ROWS = 20
# Beyond this ratio of shares, the few scored rows that stray into a cell cannot speak for it.
_GREATEST_RATIO = 200
_FEWEST_ROWS, _MOST_FITTED, _MOST_READ = 50, 20_000, 200_000
# Trees need a number for a band that was not observed.
_NOT_OBSERVED = -99.0


class Weighting:
    def __init__(self, reader: Reader, weights: str | None, like: str | None) -> None:
        self._weight_sql, self._like = reader.weight_sql(weights), like
        self._bands: list[str] = []
        if like is not None:
            target = Reader(reader.con, record.get(reader.con, like))
            ours, theirs = reader.catalog.bands, target.catalog.bands
            self._bands = [band for band in ours if band in theirs]
            if len(self._bands) < 2:
                raise PhotozError(
                    f"--like compares magnitudes and colours, but {reader.name!r} has the bands "
                    f"{', '.join(ours) or 'none'} and {like!r} has {', '.join(theirs) or 'none'}. "
                    "Choose a catalog in the same filters."
                )
            sql = target.column_sql(self._bands)
            self._target = samples.stack(target.fetch(sql, most=_MOST_READ), sql)
        self._band_sql = reader.column_sql(self._bands)
        self.expressions = [*self._weight_sql, *self._band_sql]

    def __call__(self, table: Table) -> tuple[np.ndarray | None, dict[str, float]]:
        """The weights, from the values of `expressions`; and the columns that `--like` adds to the scores."""
        weights = samples.weights_of(table, self._weight_sql)
        if self._like is None:
            return weights, {}
        magnitudes = samples.stack(table, self._band_sql)
        if (fewest := min(magnitudes.shape[1], self._target.shape[1])) < _FEWEST_ROWS:
            raise PhotozError(f"--like needs {_FEWEST_ROWS} rows in each catalog, and one has {fewest}. Load more.")
        weights, unmatched = match(magnitudes, weights, self._target)
        notice(
            f"{unmatched:.1%} of {self._like!r} has no scored rows like it in {', '.join(self._bands)}, and the scores "
            "say nothing of that share."
        )
        if not weights.any():
            raise PhotozError(f"no scored row is like any of {self._like!r}. Get labels for rows like those.")
        notice(f"Weighted to match the rest, the rows are worth {effective_rows(weights):,.0f} of equal weight.")
        return weights, {"unmatched": 100 * unmatched}


def match(magnitudes: np.ndarray, weights: np.ndarray | None, target: np.ndarray) -> tuple[np.ndarray, float]:
    """New weights for `magnitudes`, and the share of `target` that has no rows like it. Both are (bands, rows)."""
    from sklearn.ensemble import RandomForestClassifier

    weights = np.ones(magnitudes.shape[1]) if weights is None else weights
    features, target_features = _features(magnitudes), _features(target)
    # Evenly spaced among the distinct rows, so that neither their order nor their copies matter.
    ours, theirs = (
        rows[:: -(-len(rows) // _MOST_FITTED)]
        for rows in (np.unique(features[weights > 0], axis=0), np.unique(target_features, axis=0))
    )
    forest = RandomForestClassifier(
        _TREES,
        # With every feature to choose from, a tree finds the very edge of a limit in magnitude.
        max_features=None,
        class_weight="balanced",
        min_samples_leaf=_CELL_ROWS,
        min_weight_fraction_leaf=min(0.5, _CELL_ROWS / 2 / len(ours)),
        random_state=0,
        n_jobs=cores(),
    ).fit(np.concatenate([ours, theirs]), np.repeat([0, 1], [len(ours), len(theirs)]))

    factors, times_unmatched = np.zeros(len(features)), np.zeros(len(target_features))
    for tree in forest.estimators_:
        cells, target_cells, n_cells = tree.apply(features), tree.apply(target_features), tree.tree_.node_count
        shares = np.bincount(cells, weights, n_cells) / weights.sum()
        target_shares = np.bincount(target_cells, minlength=n_cells) / len(target_cells)
        is_matched = target_shares < _GREATEST_RATIO * shares
        factors += np.divide(target_shares, shares, out=np.zeros(n_cells), where=is_matched)[cells]
        times_unmatched += ~is_matched[target_cells]
    return weights * factors, float(np.mean(times_unmatched > _TREES / 2))


def _features(magnitudes: np.ndarray) -> np.ndarray:
    """(rows, features): each magnitude, and the colours of adjacent bands."""
    columns = np.concatenate([magnitudes, np.diff(magnitudes, axis=0)])
    return np.ascontiguousarray(np.nan_to_num(columns, nan=_NOT_OBSERVED).T, np.float32)
