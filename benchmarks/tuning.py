"""`--tune` against GridSearchCV on the same grid and folds, both on every core: python -m benchmarks.tuning [ROWS]

The forests get ROWS of dr5q's training rows, since the grid search grows 19,500 trees for each.
"""

import sys
import time

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor

import photozdb
from benchmarks.timing import real_data, report
from photozdb.methods import knn, routing, trees, tuning
from photozdb.methods.rows import Rows
from photozdb.threads import cores

SEED = 0
MAE = "neg_mean_absolute_error"


def quasars():
    with photozdb.connect(":memory:") as con:
        photozdb.load(con, real_data() / "quasars_dr5q_train.parquet", name="qso")
        table = con.sql("SELECT r, u_g, g_r, r_i, i_z, z_spec FROM qso ORDER BY id").df().dropna().to_numpy()
    table = np.random.default_rng(SEED).permutation(table)
    return table[:, :-1].astype(np.float32), table[:, -1]


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def compare(what, tune, estimator, grid, scoring, features, targets, *, speedup):
    """`tune` gives its choice as values of the grid's parameters, in their order."""
    folds = tuning.folds(Rows.of(features, targets), SEED)
    search = GridSearchCV(estimator, grid, scoring=scoring, cv=folds, n_jobs=cores(), refit=False)
    chosen, ours = timed(lambda: dict(zip(grid, tune(features, targets), strict=True)))
    _, theirs = timed(lambda: search.fit(features, targets))

    results, best = search.cv_results_, search.best_index_
    means, error = results["mean_test_score"], results["std_test_score"][best] / np.sqrt(tuning.FOLDS - 1)
    shortfall = (means[best] - means[results["params"].index(chosen)]) / error
    times = f"{ours:.2f} s against {theirs:.1f} s"
    report(f"{what}, {len(targets):,} rows: speed over GridSearchCV", theirs / ours, at_least=speedup, detail=times)
    choices = f"{chosen} against {search.best_params_}"
    report(f"{what}: standard errors behind its best", shortfall, at_most=1, unit="", detail=choices)


def main(rows=2_000):
    features, z_spec = quasars()

    def tune_knn(features, z_spec):
        return [knn.tune(Rows.of(features, z_spec), knn.Settings(), SEED).k]

    def tune_forest(features, targets):
        return trees.tune(Rows.of(features, targets), SEED, (300, 15))

    # Neither side is charged for loading kernels or starting workers.
    tune_knn(features[:100], z_spec[:100])
    GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 2]}, n_jobs=cores()).fit(features[:100], z_spec[:100])

    grid = {"n_neighbors": list(knn.GRID)}
    compare("knn", tune_knn, KNeighborsRegressor(), grid, MAE, features, z_spec, speedup=8)
    features, z_spec = features[:rows], z_spec[:rows]
    grid = {"n_estimators": trees.GRID_TREES, "max_depth": trees.GRID_DEPTHS}
    compare("rf", tune_forest, RandomForestRegressor(random_state=SEED), grid, MAE, features, z_spec, speedup=4)
    bins, router = routing.bins_of(z_spec, routing.Settings.cuts), RandomForestClassifier(random_state=SEED)
    compare("router", tune_forest, router, grid, "accuracy", features, bins, speedup=4)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
