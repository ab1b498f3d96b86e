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
from photozdb.model.objects import Objects, TrainingIndex
from photozdb.model.sample import Sample
from photozdb.model.signature import Signature
from photozdb.photometry import features as photometry
from photozdb.photometry.features import FEWEST_BANDS, MOST_BANDS, Photometry, has_enough_bands
from photozdb.photometry.kinds import KINDS, SPELLINGS, STAR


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
    # As in Signature. `fit` fills in the last two.
    aliases: Sequence[str] = ()
    features: Sequence[str] = ()
    takes_errors: bool = False
    kinds: Sequence[str] = ()

    @property
    def required(self) -> np.ndarray:
        """The indices of the bands that are not optional."""
        return np.flatnonzero([band not in self.optional for band in self.bands])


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
        self.signature, self.required = Signature.of(asdict(info)), info.required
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
        self.indexes = [TrainingIndex(arrays["seen"])]
        if "contaminants" in arrays:
            self.classifier = contaminants.Classifier(arrays["contaminants"], len(self.required))
            self.indexes.append(TrainingIndex(arrays["contaminants"]["seen"]))

    @classmethod
    def from_bytes(cls, content: bytes, origin: str) -> "Model":
        info, arrays, _ = modelfile.unpack(content, origin)
        with modelfile.reading(origin):
            signature = Signature.of(info)
            names = {key: list(getattr(signature, key)) for key in ("bands", "optional", "aliases")}
            return cls(Info(**info | names), arrays)

    def to_bytes(self, **changes: Any) -> bytes:
        """Its file, with these fields of its Info changed."""
        return modelfile.pack(asdict(replace(self.info, **changes)), self.arrays)

    def has_seen(self, objects: Objects) -> np.ndarray:
        return functools.reduce(np.logical_or, (index.has_seen(objects) for index in self.indexes))

    def check_kind(self, kind: str, name: str) -> None:
        """Refuse a kind that is not one, or that this model has no answer for."""
        wanted, kinds = SPELLINGS.get(kind.strip().lower()), self.signature.kinds
        if wanted is None:
            raise PhotozError(f"{kind!r} is no kind of object. Choose one of: {', '.join(KINDS)}.")
        if kinds and wanted not in kinds and (wanted != KINDS[STAR] or len(kinds) == 1):
            raise PhotozError(
                f"model {name!r} was trained on the kind {' and '.join(kinds)}, and cannot answer for a {wanted}. "
                "Leave the kind out, or name another model."
            )


def fit(info: Info, settings: Any, sample: Sample, *, others: Sample | None = None, tune: bool = False) -> Model:
    """Fit `info.method` to labelled rows. `others` are contaminants."""
    arrays: Arrays = {"photometry": photometry.learn(info.bands, info.optional, sample.magnitudes)}
    learned = Photometry(arrays["photometry"], info.bands)
    every_band, required = np.arange(len(info.bands)), info.required

    def usable(rows: Sample, what: str) -> tuple[np.ndarray, np.ndarray]:
        clean = learned.clean(rows.magnitudes, every_band)[0]
        enough = has_enough_bands(clean) & (np.isfinite(rows.z_spec) | (rows is others))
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
    return Model(
        replace(
            info, parameters=parameters, source=info.source | ({"contaminants": None} if others else {}) | info.source
        ),
        arrays,
    )
