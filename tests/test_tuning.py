from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC

import photozdb
from photozdb.kernels.forest import Forest
from photozdb.methods import knn, knn_svm, rf_knn, rf_rf, routing, trees, tuning
from photozdb.methods.rows import Rows

MAE = "neg_mean_absolute_error"


@pytest.fixture(scope="module")
def rows():
    table = photozdb.simulate(900, seed=4).to_pandas()
    magnitudes = table[list("ugriz")].to_numpy()
    return Rows.of(np.column_stack([table["r"], -np.diff(magnitudes)]).astype(np.float32), table["z_spec"].to_numpy())


@pytest.fixture
def errors(monkeypatch):
    """For each search, the mean error of every setting on its grid."""
    searches, in_threads = [], tuning.in_threads

    def recording(function, folds):
        by_fold = in_threads(function, folds)
        searches.append(np.mean(by_fold, axis=0))
        return by_fold

    monkeypatch.setattr(tuning, "in_threads", recording)
    return searches


def search(estimator, grid, scoring, rows):
    folds = tuning.folds(rows, 0)
    return GridSearchCV(estimator, grid, scoring=scoring, cv=folds, refit=False).fit(rows.features, rows.targets)


def test_each_row_is_scored_once_by_a_fit_without_its_object():
    objects = np.arange(95) % 40
    folds = tuning.folds(Rows(np.zeros((95, 1)), np.zeros(95), None, objects), seed=1)
    assert len(folds) == 10 and sorted(np.concatenate([score for _, score in folds])) == list(range(95))
    assert all(sorted([*fit, *score]) == list(range(95)) for fit, score in folds)
    assert not any(set(objects[fit]) & set(objects[score]) for fit, score in folds)


def test_one_query_scores_every_k_as_a_grid_search_does(rows, errors):
    chosen = knn.tune(rows, knn.Settings(), 0)
    rival = search(KNeighborsRegressor(), {"n_neighbors": range(10, 31)}, MAE, rows)
    np.testing.assert_allclose(errors[0], -rival.cv_results_["mean_test_score"], rtol=1e-5)
    assert chosen.k == rival.best_params_["n_neighbors"]


@pytest.mark.parametrize("is_router", [False, True])
def test_one_forest_scores_every_size_as_a_grid_search_does(rows, errors, monkeypatch, is_router):
    counts, depths = (4, 12), (1, 3, 12)
    monkeypatch.setattr(trees, "GRID_TREES", counts)
    monkeypatch.setattr(trees, "GRID_DEPTHS", depths)
    monkeypatch.setattr(tuning, "FOLDS", 4)
    rows = rows.with_targets(routing.bins_of(rows.targets, [1.5, 2.2, 3.5])) if is_router else rows
    chosen = trees.tune(rows, 0, (300, 15))

    kind, scoring = (RandomForestClassifier, "accuracy") if is_router else (RandomForestRegressor, MAE)
    rival = search(kind(random_state=0), {"max_depth": depths, "n_estimators": counts}, scoring, rows)
    theirs = is_router - rival.cv_results_["mean_test_score"].reshape(len(depths), len(counts)).T
    ours = errors[0].reshape(theirs.shape)
    # At full depth the trees are the same. A router that is grown shallower draws other features to split on.
    np.testing.assert_allclose(ours[:, -1], theirs[:, -1], rtol=1e-5)
    np.testing.assert_allclose(ours, theirs, atol=0.06 if is_router else 0.002)
    place = counts.index(chosen[0]), depths.index(chosen[1])
    assert ours[place] == ours.min() and theirs[place] <= theirs.min() + 0.02 * is_router


def test_nested_forests_are_the_first_trees_of_one_cut_at_a_depth(rows):
    forests = trees.fit_nested(rows, [(40, 3), (5, 9)], seed=2)
    for (count, depth), arrays in forests.items():
        assert arrays["sizes"][:, 2].tolist() == [depth] * count
    rival = RandomForestRegressor(5, max_depth=9, random_state=2).fit(rows.features, rows.targets)
    np.testing.assert_allclose(
        Forest(forests[5, 9], 5).mean(rows.features)[:, 0], rival.predict(rows.features), rtol=1e-6
    )


@pytest.mark.parametrize("correction", ["mean", "median"])
def test_each_svm_gets_the_c_and_gamma_of_a_grid_search(rows, monkeypatch, correction):
    monkeypatch.setattr(tuning, "FOLDS", 3)
    tuned = knn_svm.tune(rows, knn_svm.Settings(correction=correction), 0)
    grid = {"C": [0.5, 2, 8, 32, 128], "gamma": [0.125, 0.5, 2, 8]}
    for group, c, gamma in zip(knn_svm.groups(rows, tuned, 0), tuned.c, tuned.gamma, strict=True):
        rival = search(SVC(), grid, "accuracy", group.for_svm())
        scores = rival.cv_results_["mean_test_score"]
        assert scores[rival.cv_results_["params"].index({"C": c, "gamma": gamma})] == pytest.approx(scores.max())
        assert scores.min() < scores.max()


def test_each_bin_is_tuned_on_its_own_rows_and_a_sparse_one_keeps_its_setting(rows, monkeypatch):
    monkeypatch.setattr(trees, "GRID_TREES", (2,))
    z_spec = rows.targets
    tuned = rf_knn.tune(rows, rf_knn.Settings(cuts=(1.5, 5.5, 19.0), k=(99,)), 0)
    low, middle = z_spec <= 1.5, (z_spec > 1.5) & (z_spec <= 5.5)
    alone = [knn.tune(rows[members], knn.Settings(), 0).k for members in (low, middle)]
    assert tuned.k == (*alone, 99, 99) and tuned.router_trees == 2


def test_a_router_is_tuned_when_a_fold_lacks_a_bin(rows, monkeypatch):
    monkeypatch.setattr(trees, "GRID_TREES", (2,))
    rows = rows[:60].with_targets(np.append(np.minimum(rows.targets[:59], 1), 3))
    assert rf_rf.tune(rows, rf_rf.Settings(cuts=(2.2,)), 0).trees == (2, 300)


def test_copies_of_an_object_do_not_vouch_for_each_other(rows, errors):
    copies = rows[np.arange(len(rows)).repeat(4)]
    for each in (copies, Rows.of(copies.features, copies.targets)):
        knn.tune(each, knn.Settings(), 0)
    grouped, leaking = (error.min() for error in errors)
    assert leaking < 0.8 * grouped
    first, second = copies.halves(0)
    assert len(first) == len(second) and not set(first.groups) & set(second.groups)


def test_tuning_heeds_the_rows_that_have_the_weight():
    rng = np.random.default_rng(0)
    x, is_smooth = rng.random(1200).astype(np.float32), np.arange(1200) < 600
    # Noise is best averaged over many neighbours, and a steep curve over few.
    rows = Rows.of(
        (x + 9 * is_smooth)[:, None].astype(np.float32), np.where(is_smooth, np.sin(40 * x), rng.normal(size=1200))
    )
    for_curve, for_noise = (
        knn.tune(replace(rows, weights=np.where(heavy, 1000.0, 1)), knn.Settings(), 0).k
        for heavy in (is_smooth, ~is_smooth)
    )
    assert for_curve < 13 and for_noise > 20


def test_train_stores_and_reports_what_tuning_chose(cli):
    with photozdb.connect("photoz.duckdb") as con:
        photozdb.load(con, photozdb.simulate(600, wise=0), name="qso")
    words = ["train", "qso", "--name", "m", "--method", "knn", "--format", "csv"]
    tuned = cli(*words, "--param", "k=200", "--tune")
    k = int(tuned.stderr.split("Tuning chose k=")[1].split()[0])
    assert 10 <= k <= 30
    assert cli(*words, "--param", f"k={k}").stdout == tuned.stdout.replace("m@1", "m@2")
