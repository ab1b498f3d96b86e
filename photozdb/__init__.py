"""Photometric redshifts inside DuckDB."""

import importlib
from typing import TYPE_CHECKING, Any

from photozdb.errors import PhotozError as PhotozError
from photozdb.errors import PhotozWarning as PhotozWarning

__version__ = "0.1.0"

if TYPE_CHECKING:
    from photozdb.database.connection import connect as connect
    from photozdb.database.functions import attach as attach
    from photozdb.operations.annotate import annotate as annotate
    from photozdb.operations.catalogs import catalogs as catalogs
    from photozdb.operations.demo import demo as demo
    from photozdb.operations.estimate import estimate as estimate
    from photozdb.operations.evaluate import evaluate as evaluate
    from photozdb.operations.load import load as load
    from photozdb.operations.models import models as models
    from photozdb.operations.reproduce import reproduce as reproduce
    from photozdb.operations.sql import sql as sql
    from photozdb.operations.train import train as train
    from photozdb.service.server import serve as serve
    from photozdb.simulation import simulate as simulate

# Each function is imported on first use, so that `photozdb --help` imports nothing heavy.
_HOMES = {
    "attach": "database.functions",
    "connect": "database.connection",
    "serve": "service.server",
    "simulate": "simulation",
} | {
    name: f"operations.{name}"
    for name in (
        "annotate",
        "catalogs",
        "demo",
        "estimate",
        "evaluate",
        "load",
        "models",
        "reproduce",
        "sql",
        "train",
    )
}
__all__ = ["PhotozError", "PhotozWarning", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'photozdb' has no attribute {name!r}")
    return getattr(importlib.import_module(f"photozdb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
