"""Support vector classifiers with a Gaussian kernel, voting one class against another as LIBSVM does."""

from itertools import combinations
from typing import Any

import numpy as np

from photozdb.kernels.compiled import Arrays, checked, kernel, require
from photozdb.kernels.lanes import LANES, exp, load, splat, store


def pack(svc: Any) -> Arrays:
    """A fitted scikit-learn SVC as one weight for each support vector and pair of classes."""
    pairs = list(combinations(range(len(svc.classes_)), 2))
    owner = np.repeat(np.arange(len(svc.classes_)), svc.n_support_)
    weights = np.zeros((len(owner), len(pairs)))
    for pair, (first, second) in enumerate(pairs):
        weights[owner == first, pair] = svc.dual_coef_[second - 1, owner == first]
        weights[owner == second, pair] = svc.dual_coef_[first, owner == second]
    # With two classes scikit-learn flips LIBSVM's signs.
    sign = -1 if len(pairs) == 1 else 1
    return {
        "vectors": svc.support_vectors_.astype(np.float32),
        "weights": (sign * weights).astype(np.float32),
        "intercepts": (sign * svc.intercept_).astype(np.float32),
        "gamma": np.array([svc.gamma], np.float32),
        "classes": svc.classes_.astype(np.int64),
    }


class Classifier:
    def __init__(self, arrays: Arrays, n_features: int) -> None:
        self._classes = checked(arrays, "classes", np.int64, None)
        require(len(self._classes) <= 3, "an SVM has too many classes")
        self._pairs = list(combinations(range(len(self._classes)), 2))
        self._vectors = checked(arrays, "vectors", np.float32, None, n_features)
        self._weights = checked(arrays, "weights", np.float32, len(self._vectors), len(self._pairs))
        self._intercepts = checked(arrays, "intercepts", np.float32, len(self._pairs))
        self._gamma = checked(arrays, "gamma", np.float32, 1)[0]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """(rows, features) -> (rows,): the class."""
        sums = _kernel_sums(self._vectors, self._weights, self._gamma, np.ascontiguousarray(features.T))
        votes = np.zeros((len(self._classes), len(features)), np.int8)
        for (first, second), wins in zip(self._pairs, sums > -self._intercepts[:, None], strict=True):
            votes[first] += wins
            votes[second] += ~wins
        return self._classes[votes.argmax(axis=0)]


@kernel
def _kernel_sums(vectors: np.ndarray, weights: np.ndarray, gamma: float, features: np.ndarray) -> np.ndarray:
    """(features, rows) -> (pairs, rows)."""
    sums = np.empty((weights.shape[1], features.shape[1]), np.float32)
    block = np.empty((len(features), LANES), np.float32)
    similarity = np.empty((len(vectors), LANES), np.float32)
    for start in range(0, features.shape[1], LANES):
        for feature in range(len(features)):
            store(block, feature, 0, load(features, feature, start))
        for vector in range(len(vectors)):
            distance = splat(0.0)
            for feature in range(len(features)):
                gap = load(block, feature, 0) - vectors[vector, feature]
                distance += gap * gap
            store(similarity, vector, 0, exp(distance * -gamma))
        for pair in range(len(sums)):
            total = splat(0.0)
            for vector in range(len(vectors)):
                total += load(similarity, vector, 0) * weights[vector, pair]
            store(sums, pair, start, total)
    return sums
