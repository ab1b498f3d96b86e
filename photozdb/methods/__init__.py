"""The ways to estimate a redshift, one to a file.

A method's module has `Settings`, a frozen dataclass of its `--param`s and their defaults, and `METHOD`, an
`interface.Method`. One that gives no p(z), as the papers' do not, makes that with `stages.method`.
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
