"""Photometric redshifts inside DuckDB."""

import importlib
from typing import TYPE_CHECKING, Any

from photozdb.errors import PhotozError as PhotozError
from photozdb.errors import PhotozWarning as PhotozWarning

__version__ = "0.2.0"

if TYPE_CHECKING:
    from photozdb.annotation.annotate import annotate as annotate
    from photozdb.annotation.estimate import estimate as estimate
    from photozdb.catalog.load import load as load
    from photozdb.catalog.manage import catalogs as catalogs
    from photozdb.database.connection import connect as connect
    from photozdb.database.functions import attach as attach
    from photozdb.demonstration import demo as demo
    from photozdb.evaluation.evaluate import evaluate as evaluate
    from photozdb.papers import reproduce as reproduce
    from photozdb.photometry.simulation import simulate as simulate
    from photozdb.query import sql as sql
    from photozdb.service.server import serve as serve
    from photozdb.training.manage import models as models
    from photozdb.training.train import train as train

# Each function is imported on first use, so that `photozdb --help` imports nothing heavy.
_HOMES = {
    "annotate": "annotation.annotate",
    "attach": "database.functions",
    "catalogs": "catalog.manage",
    "connect": "database.connection",
    "demo": "demonstration",
    "estimate": "annotation.estimate",
    "evaluate": "evaluation.evaluate",
    "load": "catalog.load",
    "models": "training.manage",
    "reproduce": "papers",
    "serve": "service.server",
    "simulate": "photometry.simulation",
    "sql": "query",
    "train": "training.train",
}
__all__ = ["PhotozError", "PhotozWarning", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'photozdb' has no attribute {name!r}")
    return getattr(importlib.import_module(f"photozdb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
