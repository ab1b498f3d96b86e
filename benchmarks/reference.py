"""The papers' methods in plain scikit-learn. With the same seed they are the models that photozdb fits.

The tests hold the kernels to these, and the benchmarks time them.
"""

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors

from photozdb.methods import knn_svm
from photozdb.methods.rows import Rows


def features(magnitudes):
    """(rows, bands) of u g r ... -> r and the colours, in float32 as the product has them."""
    magnitudes = np.asarray(magnitudes, np.float32)
    return np.column_stack([magnitudes[:, 2], -np.diff(magnitudes, axis=1)])


def knn(rows, z_spec, k=17):
    return KNeighborsRegressor(k, n_jobs=-1).fit(rows, z_spec).predict


def rf(rows, z_spec, trees=300, depth=15):
    return RandomForestRegressor(trees, max_depth=depth, random_state=0, n_jobs=-1).fit(rows, z_spec).predict


def _routed(rows, z_spec, regressor, cuts=(1.5, 2.2, 3.5), cutoff=0, router_trees=300):
    bins = np.digitize(z_spec, cuts, right=True)
    router = RandomForestClassifier(router_trees, max_depth=15, random_state=0, n_jobs=-1).fit(rows, bins)
    by_bin = {which: regressor(rows[bins == which], z_spec[bins == which]) for which in router.classes_}
    whole = rf(rows, z_spec, router_trees) if cutoff else None

    def predict(queries):
        routes, z_phot = router.predict(queries), np.empty(len(queries))
        for which in np.unique(routes):
            z_phot[routes == which] = by_bin[which](queries[routes == which])
        if cutoff:
            near = np.abs(z_phot[:, None] - np.array(cuts)).min(axis=1) <= cutoff
            z_phot[near] = whole(queries[near])
        return z_phot

    return predict


def rf_knn(rows, z_spec, **routing):
    return _routed(rows, z_spec, lambda own, labels: knn(own, labels, min(30, len(labels))), **routing)


def rf_rf(rows, z_spec, trees=300, **routing):
    return _routed(rows, z_spec, lambda own, labels: rf(own, labels, trees), **routing)


def knn_with_svm(rows, z_spec, correction="median"):
    """The halves, groups and SVMs are fitted by the product's code. Everything that predicts is scikit-learn's."""
    settings, first, stages = knn_svm.Settings(correction=correction), knn(rows, z_spec), []
    groups = knn_svm.groups(Rows.of(rows, z_spec), settings, 0)
    average = np.median if correction == "median" else np.mean
    for group, c, gamma in zip(groups, settings.c, settings.gamma, strict=True):
        failures = {kind: group.labels == kind for kind in set(group.labels) - {knn_svm.GOOD}}
        menders = {
            kind: (
                NearestNeighbors(n_neighbors=min(17, own.sum()), n_jobs=-1).fit(group.rows.features[own]),
                group.rows.targets[own],
            )
            for kind, own in failures.items()
        }
        stages.append((group.scale, knn_svm.fit_svm(group.for_svm(), c, gamma), menders))

    def predict(queries):
        z_phot = first(queries)
        inputs = np.column_stack([queries, z_phot]).astype(np.float32)
        for members, (scale, svm, menders) in zip(knn_svm.in_groups(inputs[:, -1]), stages, strict=True):
            places = np.flatnonzero(members)
            kinds = svm.predict(knn_svm.svm_inputs(inputs[places], scale))
            for kind, (index, labels) in menders.items():
                if len(failed := places[kinds == kind]):
                    z_phot[failed] = average(labels[index.kneighbors(inputs[failed], return_distance=False)], axis=1)
        return z_phot

    return predict


METHODS = {"knn": knn, "knn-svm": knn_with_svm, "rf": rf, "rf-knn": rf_knn, "rf-rf": rf_rf}
