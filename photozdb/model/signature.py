"""Which inputs a model takes and which outputs it gives. Estimating binds those inputs to a table's columns."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from photozdb.errors import PhotozError
from photozdb.model.outputs import OUTPUTS, Output
from photozdb.photometry.bands import band_name, error_name

FEWEST_BANDS, MOST_BANDS, MOST_FEATURES = 3, 32, 32


@dataclass(frozen=True)
class Inputs:
    """Some rows as a model takes them. Tables are float64 with NaN for NULL, and rows lie along the last axis."""

    # (passed, rows), and the index of each in the signature's bands, rising.
    magnitudes: np.ndarray
    passed: np.ndarray
    # In magnitudes, shaped as they are; None if no band has one.
    errors: np.ndarray | None = None
    # (the signature's features, rows); None if none was passed.
    features: np.ndarray | None = None
    # (rows,) of int8, as in photometry.kinds; None if no row's is known.
    kinds: np.ndarray | None = None

    def __len__(self) -> int:
        return int(self.magnitudes.shape[1])

    def __getitem__(self, rows: slice | np.ndarray) -> "Inputs":
        def part(table: Any) -> Any:
            return None if table is None else np.ascontiguousarray(table[..., rows])

        return Inputs(part(self.magnitudes), self.passed, part(self.errors), part(self.features), part(self.kinds))


@dataclass(frozen=True, eq=False)
class Binding:
    """The column that gives each input, or None for one that is NULL: the passed bands, their errors, the features."""

    passed: np.ndarray
    bands: tuple[str | None, ...]
    errors: tuple[str | None, ...] = ()
    features: tuple[str | None, ...] = ()

    @property
    def columns(self) -> tuple[str | None, ...]:
        return self.bands + self.errors + self.features

    def inputs(self, table: np.ndarray, kinds: np.ndarray | None = None) -> Inputs:
        """From the values of `columns`, as (columns, rows)."""
        first_error, first_feature = len(self.bands), len(self.bands) + len(self.errors)
        errors = table[first_error:first_feature] if self.errors else None
        return Inputs(table[:first_error], self.passed, errors, table[first_feature:] if self.features else None, kinds)


@dataclass(frozen=True)
class Signature:
    # From blue to red.
    bands: tuple[str, ...]
    optional: tuple[str, ...] = ()
    # Each band's other name, if it was trained where a view calls ps1_g plain g, as those of schema version 1 do.
    aliases: tuple[str, ...] = ()
    takes_errors: bool = False
    features: tuple[str, ...] = ()
    # Those that it was trained on, in the order of KINDS. With one it is a model of that kind; with none it knows none.
    kinds: tuple[str, ...] = ()
    has_density: bool = True
    has_contaminants: bool = False

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> "Signature":
        """From the `info` of a model file, of any format."""
        if "kinds" in info:
            names, aliases = dict(zip(info["bands"], info["bands"], strict=True)), info["aliases"]
        else:
            # Format 1 kept the filter set apart from the bands' names.
            names, aliases = {band: band_name(band, info["filters"]) for band in info["bands"]}, info["bands"]
        return cls(
            bands=tuple(names.values()),
            optional=tuple(names[band] for band in info["optional"]),
            aliases=tuple(aliases),
            takes_errors=bool(info.get("takes_errors")),
            features=tuple(info.get("features", ())),
            kinds=tuple(info.get("kinds", ())),
            has_density=info["method"] == "mdn",
            has_contaminants="contaminants" in info["source"],
        )

    @functools.cached_property
    def required(self) -> np.ndarray:
        """The indices of the bands that are not optional."""
        return np.flatnonzero([band not in self.optional for band in self.bands])

    @property
    def most_inputs(self) -> int:
        """How many columns a binding can have."""
        return len(self.bands) * (1 + self.takes_errors) + len(self.features)

    @property
    def outputs(self) -> list[Output]:
        is_mixed = len(self.kinds) > 1
        has = {
            None: True,
            "density": self.has_density,
            "kinds": is_mixed,
            "p_target": is_mixed or self.has_contaminants,
        }
        return [output for output in OUTPUTS if has[output.needs]]

    def __str__(self) -> str:
        required = [self.bands[index] for index in self.required]
        if not self.optional:
            return ", ".join(self.bands)
        if self.bands == (*required, *self.optional):
            return f"{', '.join(required)} and optionally {', '.join(self.optional)}"
        return f"{', '.join(self.bands)}, or just {', '.join(required)}"

    def lacking(self, columns: Iterable[str]) -> list[str]:
        """The required bands that are not among these columns."""
        present = set(map(str.lower, columns))
        return [self.bands[index] for index in self.required if self.bands[index].lower() not in present]

    def fits(self, columns: Iterable[str]) -> bool:
        """Whether rows with these columns can get estimates. A model with p(z) does without some required bands."""
        present = set(map(str.lower, columns))
        lacking = self.lacking(present)
        return not lacking or (self.has_density and len(self.required) - len(lacking) >= FEWEST_BANDS)

    def bind(self, columns: Iterable[str], model: str, table: str) -> Binding:
        """By name, in any letter case. An absent column is not observed. `model` and `table` are for the error."""
        by_name = {column.lower(): column for column in columns}
        if not self.fits(by_name):
            raise PhotozError(
                f"model {model!r} takes {self}, and {table} lacks {', '.join(self.lacking(by_name))}. "
                "Name its filters or bands with load --filters or --column, or train a model on the bands that it has."
            )
        passed = [
            index for index, band in enumerate(self.bands) if band.lower() in by_name or band not in self.optional
        ]
        bands = tuple(by_name.get(self.bands[index].lower()) for index in passed)
        errors = tuple(band and by_name.get(error_name(band).lower()) for band in bands) if self.takes_errors else ()
        features = tuple(by_name.get(feature.lower()) for feature in self.features)
        return Binding(np.array(passed), bands, errors if any(errors) else (), features if any(features) else ())
