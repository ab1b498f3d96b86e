"""The models that come with photozdb, and which of them answers for some bands."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from photozdb.errors import PhotozError
from photozdb.model import modelfile
from photozdb.model.signature import Signature

FOLDER = Path(__file__).parents[1] / "data"


@dataclass(frozen=True)
class BuiltIn:
    name: str
    # Raised whenever a released model is replaced.
    version: int = 1
    # Whether it answers for its bands when no model is named.
    is_default: bool = True

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.safetensors"


BUILT_IN = (
    BuiltIn("sdss-sky"),
    BuiltIn("ps1-sky"),
    BuiltIn("decam-sky"),
    BuiltIn("sdss-wise-quasars", is_default=False),
)


@functools.cache
def _defaults() -> dict[str, Signature]:
    return {
        model.name: Signature.of(modelfile.header(model.path.read_bytes(), model.name)["info"])
        for model in BUILT_IN
        if model.is_default
    }


def for_bands(columns: Iterable[str], table: str) -> str:
    """The name of the built-in model for these columns' bands. One that has all its required bands goes first."""
    columns, signatures = list(columns), _defaults()
    fitting = [name for name, signature in signatures.items() if signature.fits(columns)]
    fitting = [name for name in fitting if not signatures[name].lacking(columns)] or fitting
    if not fitting:
        known = "; ".join(f"{name} takes {signature}" for name, signature in signatures.items())
        raise PhotozError(
            f"no built-in model takes the bands of {table} ({known}). Name its filters with load --filters, or "
            "make a model, which needs no spectra: photozdb train CATALOG --name NAME --templates --use"
        )
    if fitting[1:]:
        raise PhotozError(
            f"the bands of {table} suit {' and '.join(fitting)} alike. Name one with model := 'name' or --model."
        )
    return fitting[0]
