"""The ways to estimate a redshift, one to a file.

A point method, such as the papers', is a module with

    Settings                                    a frozen dataclass: its `--param`s and their defaults
    fit(features, z_spec, settings, seed)       -> arrays; features are (rows, features) in float32
    load(arrays, n_features)                    -> a function from features to z_phot; checks the arrays
    tune(features, z_spec, settings, seed)      -> better settings

`mdn` gives p(z) and copes with missing bands, so it reads clean magnitudes instead.
"""

import importlib
from typing import Any

from photozdb.errors import PhotozError

_MODULES = {
    "mdn": "mdn",
    "knn": "knn",
    "knn-svm": "knn_svm",
    "rf": "rf",
    "rf-knn": "rf_knn",
    "rf-rf": "rf_rf",
}
NAMES = tuple(_MODULES)
DEFAULT = "mdn"


def get(name: str) -> Any:
    if name not in _MODULES:
        raise PhotozError(f"no method {name!r}. Choose one of: {', '.join(NAMES)}.")
    return importlib.import_module(f"{__name__}.{_MODULES[name]}")
