"""A model: a method, its bands, its fitted arrays and its provenance."""

import functools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from photozdb import methods
from photozdb.errors import PhotozError
from photozdb.kernels.compiled import Arrays, require
from photozdb.methods import contaminants, encoding, mdn, novelty, stages
from photozdb.model import modelfile
from photozdb.model.objects import Memory, Objects
from photozdb.photometry import features as photometry
from photozdb.photometry.features import FEWEST_BANDS, MOST_BANDS, Photometry, has_enough_bands


@dataclass(frozen=True)
class Info:
    name: str
    method: str
    bands: Sequence[str]
    optional: Sequence[str]
    filters: str | None
    seed: int
    # The method's settings. A point method has a second entry, for the fit without the optional bands.
    parameters: Sequence[dict[str, Any]] = ()
    source: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)

    @property
    def required(self) -> np.ndarray:
        """The indices of the bands that are not optional."""
        return np.flatnonzero([band not in self.optional for band in self.bands])


@dataclass(frozen=True)
class Sample:
    """Rows of a catalog: (bands, rows) of float64 magnitudes, their redshifts or NaN, and who they are."""

    magnitudes: np.ndarray
    z_spec: np.ndarray
    objects: Objects

    def __len__(self) -> int:
        return len(self.z_spec)

    def __getitem__(self, mask: np.ndarray) -> "Sample":
        return Sample(self.magnitudes.compress(mask, axis=1), self.z_spec[mask], self.objects[mask])


class Model:
    """Building one checks every array, so that no kernel can be led outside its memory."""

    def __init__(self, info: Info, arrays: Arrays) -> None:
        names = [info.name, info.filters or "", *info.bands]
        require(
            all(isinstance(name, str) for name in names) and info.method in methods.NAMES,
            "its info is malformed",
        )
        require(FEWEST_BANDS <= len(info.required) <= len(info.bands) <= MOST_BANDS, "its bands are malformed")
        self.info, self.arrays = info, arrays
        self.required, self._every_band = info.required, np.arange(len(info.bands))
        self.photometry = Photometry(arrays["photometry"], info.bands)
        self.density: mdn.Predictor | None = None
        self.point: stages.Stages | None = None
        if info.method == "mdn":
            self.density = mdn.Predictor(arrays["method"], self.photometry)
        else:
            self.point = stages.Stages(methods.get(info.method), arrays["method"], self.photometry)

        self.encode_required = encoding.Encoder(arrays["required"], self.photometry.subset(self.required))
        self.novelty = novelty.Novelty(arrays["novelty"], len(self.required))
        self.classifier = None
        self.memories = [Memory(arrays["seen"])]
        if "contaminants" in arrays:
            self.classifier = contaminants.Classifier(arrays["contaminants"], len(self.required))
            self.memories.append(Memory(arrays["contaminants"]["seen"]))

    @classmethod
    def from_bytes(cls, content: bytes, origin: str) -> "Model":
        info, arrays, _ = modelfile.unpack(content, origin)
        with modelfile.reading(origin):
            return cls(Info(**info), arrays)

    def has_seen(self, objects: Objects) -> np.ndarray:
        return functools.reduce(np.logical_or, (memory.has_seen(objects) for memory in self.memories))

    def band_indices(self, count: int, name: str) -> np.ndarray:
        """Which bands `count` magnitudes stand for."""
        if count in (len(self.info.bands), len(self.required)):
            return self.required if count == len(self.required) else self._every_band
        raise PhotozError(f"model {name!r} takes {self.signature}, but got {count} magnitudes.")

    @property
    def signature(self) -> str:
        bands, optional = list(self.info.bands), list(self.info.optional)
        required = [bands[index] for index in self.required]
        if not optional:
            return ", ".join(bands)
        if bands == required + optional:
            return f"{', '.join(required)} and optionally {', '.join(optional)}"
        return f"{', '.join(bands)}, or just {', '.join(required)}"


def fit(info: Info, settings: Any, sample: Sample, *, others: Sample | None = None, tune: bool = False) -> Model:
    """Fit `info.method` to labelled rows. `others` are contaminants."""
    arrays: Arrays = {"photometry": photometry.learn(info.bands, info.optional, sample.magnitudes)}
    learned = Photometry(arrays["photometry"], info.bands)
    every_band, required = np.arange(len(info.bands)), info.required

    def usable(rows: Sample, what: str) -> tuple[np.ndarray, np.ndarray]:
        clean = learned.clean(rows.magnitudes, every_band)[0]
        enough = has_enough_bands(clean)
        if enough.sum() < stages.FEWEST_ROWS:
            raise PhotozError(
                f"only {enough.sum()} {what} have three usable bands, and at least {stages.FEWEST_ROWS} must. "
                "Load more rows, or choose other --bands."
            )
        return clean.compress(enough, axis=1), rows.z_spec[enough]

    clean, z_spec = usable(sample, "training rows")
    unwanted = usable(others, "contaminants")[0] if others is not None else None
    if info.method == "mdn":
        arrays["method"] = mdn.fit(learned, np.setdiff1d(every_band, required), clean, z_spec, settings, info.seed)
        parameters = [asdict(settings)]
    else:
        arrays["method"], parameters = stages.fit(
            methods.get(info.method), learned, required, clean, z_spec, settings, seed=info.seed, tune=tune
        )

    # Flags 32 and 64 rest on the required bands, which rows of either kind can be expected to have.
    core = learned.subset(required)
    arrays["required"] = encoding.learn(core, clean[required])
    features = encoding.Encoder(arrays["required"], core)(clean[required])[: len(required)]
    arrays["novelty"] = novelty.fit(features, info.seed)
    arrays["seen"] = sample.objects.remember()
    if others is not None and unwanted is not None:
        classifier = contaminants.fit(core, arrays["required"], clean[required], unwanted[required], info.seed)
        arrays["contaminants"] = classifier | {"seen": others.objects.remember()}
    return Model(replace(info, parameters=parameters), arrays)
