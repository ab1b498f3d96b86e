"""Each kernel against scikit-learn, SciPy or finite differences."""

import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

from photozdb.kernels import forest, mixture, network, rbf
from photozdb.kernels.neighbours import Neighbours


def points(rows, features=5, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, features)).astype(np.float32)


def trees_of(fitted):
    return [tree.tree_ for tree in fitted.estimators_]


def test_a_regression_forest_agrees_even_on_its_thresholds():
    rows = points(800)
    fitted = RandomForestRegressor(12, max_depth=9, random_state=0).fit(rows, rows[:, 0] * rows[:, 1])
    thresholds = fitted.estimators_[0].tree_.threshold.astype(np.float32)
    edges = np.concatenate([thresholds, np.nextafter(thresholds, np.float32(9)), [0.0, -0.0]], dtype=np.float32)
    queries = np.vstack([points(333, seed=1), np.repeat(edges[:, None], 5, axis=1)])
    packed = forest.Forest(forest.pack(trees_of(fitted), 9), 5)
    np.testing.assert_allclose(packed.mean(queries)[:, 0], fitted.predict(queries), atol=1e-5)


def test_a_vote_that_stops_early_is_the_full_vote():
    rows, queries = points(800), points(2000, seed=1)
    fitted = RandomForestClassifier(61, max_depth=6, random_state=0).fit(rows, np.digitize(rows.sum(1), [-1, 1]))
    packed = forest.Forest(forest.pack(trees_of(fitted), 6), 5, 3)
    np.testing.assert_array_equal(packed.vote(queries), fitted.predict(queries))


@pytest.mark.parametrize("damage", [1 << 31, 1 << 9, 1, 1 << 10, 1 << 50])
def test_a_tree_that_points_outside_itself_is_refused(damage):
    rows = points(100)
    arrays = forest.pack(trees_of(RandomForestRegressor(1, max_depth=3, random_state=0).fit(rows, rows[:, 0])), 3)
    arrays["nodes"][-1] ^= np.uint64(damage)
    with pytest.raises(ValueError, match="outside"):
        forest.Forest(arrays, 5)


@pytest.mark.parametrize(
    ("rows", "features", "k"), [(1, 3, 1), (31, 3, 17), (33, 5, 33), (1025, 7, 30), (40000, 5, 17)]
)
def test_neighbours_are_exact(rows, features, k):
    known, queries = points(rows, features), 2 * points(300, features, seed=1)
    expected = NearestNeighbors(n_neighbors=k).fit(known).kneighbors(queries)[0]
    found = np.linalg.norm(known[Neighbours(known).query(queries, k)] - queries[:, None], axis=2)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_an_svm_agrees(edges):
    rows, queries = points(600), points(1001, seed=1)
    fitted = SVC(C=2, gamma=0.5).fit(rows, np.digitize(rows[:, 0] + rows[:, 1] ** 2 - 1, edges))
    np.testing.assert_array_equal(rbf.Classifier(rbf.pack(fitted), 5)(queries), fitted.predict(queries))


def components(outputs):
    logits, means, widths = np.split(outputs.astype(float), 3)
    return np.exp(logits) / np.exp(logits).sum(0), means * mixture.MEAN_SCALE, 0.002 + np.exp(widths)


def test_the_gradient_is_that_of_finite_differences():
    rng, widths = np.random.default_rng(0), np.array([6, 8, 8, 12])
    parameters = rng.normal(0, 0.2, network.parameter_count(widths)).astype(np.float32)
    inputs, z_spec = np.ascontiguousarray(points(45, 6).T), rng.uniform(0, 1, (2, 45)).astype(np.float32)

    def loss(values):
        activations = inputs.astype(float)
        for weights, biases in network.layers(values, widths):
            outputs = weights @ activations + biases[:, None]
            activations = np.maximum(outputs, 0)
        weights, means, sigmas = components(outputs)
        return -sum(np.log((weights * stats.norm.pdf(y, means, sigmas)).sum(0)).sum() for y in np.log1p(z_spec))

    parameters[-4:] -= 1
    room = network.workspace(widths, 45)
    slopes = mixture.loss_slopes(network.forward(parameters, widths, inputs, room), z_spec)[1]
    steps = 1e-6 * np.eye(len(parameters))
    expected = [(loss(parameters + step) - loss(parameters - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(network.backward(parameters, widths, slopes, room), expected, rtol=2e-3, atol=2e-3)


def test_a_mixture_is_cut_off_at_both_ends_and_its_quantiles_invert_it():
    rng = np.random.default_rng(0)
    outputs = np.vstack([rng.normal(size=(4, 70)), rng.uniform(0, 7, (4, 70)), rng.uniform(-4, -1, (4, 70))])
    outputs, redshifts = outputs.astype(np.float32), rng.uniform(0, 5, (3, 70)).astype(np.float32)
    weights, means, sigmas = components(outputs)

    def below(z):
        return (weights * stats.norm.cdf(np.log1p(z), means, sigmas)).sum(0)

    expected = [(below(z) - below(0)) / (below(5) - below(0)) for z in redshifts]
    np.testing.assert_allclose(mixture.cdf(outputs, 5.0, redshifts), expected, atol=2e-5)
    shares = rng.uniform(0.01, 0.99, (3, 70)).astype(np.float32)
    np.testing.assert_allclose(mixture.cdf(outputs, 5.0, mixture.quantiles(outputs, 5.0, shares)), shares, atol=2e-4)


def test_the_estimate_is_the_higher_peak_and_not_the_mean():
    means = np.log1p([0.5, 2.0, 0.5, 0.5]) / mixture.MEAN_SCALE
    two = np.concatenate([np.log([0.3, 0.7, 1e-9, 1e-9]), means, np.log([0.02] * 4)])
    one = np.concatenate([np.log([1e-9, 1, 1e-9, 1e-9]), means, np.log([0.02] * 4)])
    outputs = np.column_stack([two, one]).astype(np.float32)
    z_phot = mixture.peak(outputs, 7.0)
    np.testing.assert_allclose(z_phot, [[2, 2]], atol=2e-3)
    np.testing.assert_allclose(mixture.odds_and_second_peak(outputs, 7.0, z_phot), [[0.7, 1], [0.5, np.nan]], atol=1e-3)


def test_the_estimate_leans_towards_a_shoulder_at_the_edge_of_its_window():
    means = np.array([1.0, 1.1, 1.0, 1.0]) / mixture.MEAN_SCALE
    outputs = np.concatenate([np.log([0.9, 0.1, 1e-9, 1e-9]), means, np.log([0.01] * 4)])[:, None].astype(np.float32)
    assert 1.01 < np.log1p(mixture.peak(outputs, 7.0)[0, 0]) < 1.03
