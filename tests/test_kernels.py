"""Each kernel against scikit-learn, SciPy or finite differences."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from constants import ROOT
from scipy import integrate, special, stats
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

from photozdb.kernels import forest, mixture, network, rbf
from photozdb.kernels.compiled import kernel
from photozdb.kernels.lanes import LANES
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
    distances = np.linalg.norm(known[Neighbours(known).query(queries, k)] - queries[:, None], axis=2)
    np.testing.assert_allclose(distances, expected, atol=1e-5)


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_an_svm_agrees(edges):
    rows, queries = points(600), points(1001, seed=1)
    fitted = SVC(C=2, gamma=0.5).fit(rows, np.digitize(rows[:, 0] + rows[:, 1] ** 2 - 1, edges))
    np.testing.assert_array_equal(rbf.Classifier(rbf.pack(fitted), 5)(queries), fitted.predict(queries))


def components(outputs):
    logits, means, widths = np.split(outputs.astype(float), 3)
    return np.exp(logits) / np.exp(logits).sum(0), means * mixture.MEAN_SCALE, 0.002 + np.exp(widths)


def test_the_gradient_is_that_of_finite_differences():
    rng, widths = np.random.default_rng(0), np.array([6, 36, 8, 12])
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
    workspace = network.workspace(widths, 45)
    at_outputs = mixture.loss_gradients(network.forward(parameters, widths, inputs, workspace), z_spec)[1]
    steps = 1e-6 * np.eye(len(parameters))
    expected = [(loss(parameters + step) - loss(parameters - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(
        network.backward(parameters, widths, at_outputs, workspace), expected, rtol=2e-3, atol=2e-3
    )


def test_a_classifiers_gradient_is_that_of_the_cross_entropy():
    outputs, classes = points(4, 45) * 3, np.arange(45, dtype=np.float32)[None] % 3
    expected = special.softmax(outputs[:3] * [[1], [1], [0]], axis=0) - (classes == np.arange(3)[:, None])
    gradients = network.cross_entropy_gradients(outputs, classes, 3)
    np.testing.assert_allclose(gradients, np.vstack([expected[:2], np.zeros((2, 45))]), atol=1e-5)


@pytest.fixture(scope="module")
def mixtures():
    """Some that spill over both ends, and their exact cdf and density."""
    rng = np.random.default_rng(0)
    outputs = np.vstack([rng.normal(size=(4, 70)), rng.uniform(0, 7, (4, 70)), rng.uniform(-4, -1, (4, 70))])
    outputs = outputs.astype(np.float32)
    weights, means, sigmas = components(outputs)

    def below(z):
        return (weights * stats.norm.cdf(np.log1p(z), means, sigmas)).sum(-2)

    def density(z):
        return (weights * stats.norm.pdf(np.log1p(z), means, sigmas) / (1 + z)).sum(-2) / (below(5) - below(0))

    return mixture.from_outputs(outputs, 5.0), lambda z: (below(z) - below(0)) / (below(5) - below(0)), density


def test_a_mixture_is_cut_off_at_both_ends_and_its_quantiles_invert_it(mixtures):
    (ours, cdf, _), rng = mixtures, np.random.default_rng(1)
    redshifts, shares = rng.uniform(0, 5, (3, 70)), rng.uniform(0.01, 0.99, (3, 70))
    np.testing.assert_allclose(mixture.cdf(ours, redshifts), [cdf(z) for z in redshifts], atol=2e-5)
    quantiles = mixture.quantiles(ours, shares.astype(np.float32)).astype(float)
    np.testing.assert_allclose(mixture.cdf(ours, quantiles), shares, atol=2e-4)


def test_the_mean_and_the_cde_loss_are_those_of_numerical_integration(mixtures):
    ours, _, density = mixtures
    grid, z_spec = np.linspace(0, 5, 2001), np.linspace(0.01, 5.5, 70)
    on_grid = density(grid[:, None, None])
    means = integrate.simpson(on_grid * grid[:, None], x=grid, axis=0)
    losses = integrate.simpson(on_grid**2, x=grid, axis=0) - 2 * density(z_spec) * (z_spec <= 5)
    np.testing.assert_allclose(mixture.means(ours, np.empty((1, 70), np.float32))[0], means, atol=1e-4)
    np.testing.assert_allclose(mixture.cde(ours, z_spec[None].astype(np.float32))[0], losses, atol=1e-3)


@kernel
def _peak(block, follows_width):
    result = np.zeros((3, LANES), np.float32)
    mixture.peak(block, np.empty_like(block), 7.0, follows_width, result)
    return result


def estimated(weights, means, widths, *, follows_width=True):
    """One row's mixture with its estimate, from components in ln(1+z)."""
    outputs = np.concatenate([np.log(weights), np.divide(means, mixture.MEAN_SCALE), np.log(widths)])
    one = mixture.from_outputs(outputs[:, None].astype(np.float32), 7.0)
    return one._replace(z_phot=_peak(one.blocks[0], follows_width)[:1, :1].copy())


@pytest.mark.parametrize(("share", "second"), [(0.7, 0.5), (1 - 1e-9, np.nan)])
def test_the_estimate_is_the_higher_peak_and_not_the_mean(share, second):
    one, summary = estimated([1 - share, share], np.log1p([0.5, 2]), [0.02, 0.02]), np.empty((5, 1), np.float32)
    mixture.summary(one, summary)
    np.testing.assert_allclose([one.z_phot[0, 0], *summary[3:, 0]], [2, share, second], atol=2e-3)


def test_a_shoulder_at_the_edge_of_the_window_draws_a_broad_peaks_estimate_and_not_a_narrow_ones():
    def y(width, **options):
        return np.log1p(estimated([0.95, 0.05], [1.0, 1.1], [width, 0.01], **options).z_phot[0, 0])

    assert y(0.005) == pytest.approx(1, abs=1e-3)
    assert 1.003 < y(0.05) < 1.03 and 1.005 < y(0.005, follows_width=False) < 1.03


def test_the_cache_follows_the_content_of_every_kernels_file_and_not_its_time(tmp_path):
    shutil.copytree(ROOT / "photozdb", "photozdb", ignore=shutil.ignore_patterns("__pycache__", "data"))
    constant = tmp_path / "photozdb/kernels/constant.py"
    constant.write_text("VALUE = 1\n")
    constant.with_name("user.py").write_text(
        "from photozdb.kernels.compiled import kernel\nfrom photozdb.kernels.constant import VALUE\n"
        "@kernel\ndef value():\n    return VALUE\n"
    )

    def run():
        words = [sys.executable, "-B", "-c", "from photozdb.kernels.user import value; print(value())"]
        done = subprocess.run(words, capture_output=True, text=True, check=True)
        return int(done.stdout), done.stderr.count("Compiling")

    assert run() == (1, 1)
    os.utime(constant, (0, 0))
    assert run() == (1, 0)
    constant.write_text("VALUE = 2\n")
    assert run() == (2, 1)
