"""Rows to train on or to score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from photozdb.model.objects import Objects
from photozdb.model.signature import Inputs
from photozdb.photometry.kinds import UNKNOWN


@dataclass(frozen=True)
class Sample:
    # They pass every band, and their kinds are the labels.
    inputs: Inputs
    # NaN for a star, and where it is not known.
    z_spec: np.ndarray
    objects: Objects
    weights: np.ndarray | None = None

    @property
    def magnitudes(self) -> np.ndarray:
        return self.inputs.magnitudes

    @property
    def kinds(self) -> np.ndarray:
        return np.full(len(self), UNKNOWN, np.int8) if self.inputs.kinds is None else self.inputs.kinds

    def __len__(self) -> int:
        return len(self.z_spec)

    def __getitem__(self, rows: np.ndarray | slice) -> "Sample":
        weights = None if self.weights is None else self.weights[rows]
        return Sample(self.inputs[rows], self.z_spec[rows], self.objects[rows], weights)

    @classmethod
    def concatenate(cls, samples: Sequence["Sample"]) -> "Sample":
        """Samples of the same bands. What only some of them have is NULL in the rest, and a weight is 1."""

        def joined(tables: list[np.ndarray | None], absent: float) -> np.ndarray | None:
            like = next((table for table in tables if table is not None), None)
            if like is None:
                return None
            filled = [
                np.full((*like.shape[:-1], len(sample)), absent, like.dtype) if table is None else table
                for table, sample in zip(tables, samples, strict=True)
            ]
            return np.concatenate(filled, axis=-1)

        inputs = Inputs(
            np.hstack([sample.magnitudes for sample in samples]),
            samples[0].inputs.passed,
            joined([sample.inputs.errors for sample in samples], np.nan),
            joined([sample.inputs.features for sample in samples], np.nan),
            joined([sample.inputs.kinds for sample in samples], UNKNOWN),
        )
        z_spec = np.concatenate([sample.z_spec for sample in samples])
        objects = Objects.concatenate([sample.objects for sample in samples])
        return cls(inputs, z_spec, objects, joined([sample.weights for sample in samples], 1))
