"""A model: a method, its bands, its fitted arrays and its provenance."""

import functools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from photozdb import methods
from photozdb.errors import PhotozError
from photozdb.kernels.compiled import Arrays, checked, require
from photozdb.methods import classifier, novelty
from photozdb.methods.interface import FEWEST_ROWS, Estimator, Method, Training
from photozdb.methods.rows import Rows
from photozdb.model import format_1, modelfile
from photozdb.model.objects import Objects, TrainingIndex
from photozdb.model.sample import Sample
from photozdb.model.signature import FEWEST_BANDS, MOST_BANDS, Signature
from photozdb.photometry.features import Photometry, has_enough_bands, learn
from photozdb.photometry.kinds import KINDS, SPELLINGS, STAR, UNKNOWN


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
        self.info, self.arrays, self.signature = info, arrays, Signature.of(asdict(info))
        names, required = [info.name, info.filters or "", *info.bands, *info.features], self.signature.required
        require(all(isinstance(name, str) for name in names) and info.method in methods.NAMES, "its info is malformed")
        require(FEWEST_BANDS <= len(required) <= len(info.bands) <= MOST_BANDS, "its bands are malformed")
        kinds = [KINDS.index(kind) for kind in info.kinds]
        require(kinds == sorted(set(kinds)) and kinds != [STAR], "its kinds are malformed")
        self.fields = [output.field for output in self.signature.outputs]

        self.photometry = Photometry(arrays["photometry"], info.bands)
        require(len(self.photometry.layout.features) == len(info.features), "its features are malformed")
        self.estimator: Estimator = methods.get(info.method).METHOD.load(arrays["method"], self.photometry, kinds)
        self.judge = novelty.Judge(arrays["novelty"], arrays.get("contaminants"), self.photometry.layout_of(required))
        self.flagged_density, self.outlying_density = checked(arrays["novelty"], "thresholds", np.float32, 2).tolist()
        self.indexes = [TrainingIndex(part["seen"]) for part in (arrays, arrays.get("contaminants")) if part]

    @classmethod
    def from_bytes(cls, content: bytes, origin: str) -> "Model":
        """Its arrays are views of `content`, and not copies."""
        info, arrays, _ = modelfile.unpack(content, origin)
        with modelfile.reading(origin):
            if modelfile.header(content, origin)["format"] == 1:
                info, arrays = format_1.upgraded(info, arrays)
            return cls(Info(**info), arrays)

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
    """Fit `info.method` to the rows that have a redshift or a kind. `others` are contaminants."""
    method: Method = methods.get(info.method).METHOD
    sample = sample[
        (np.isfinite(sample.z_spec) | (sample.kinds != UNKNOWN)) & (sample.weights is None or sample.weights > 0)
    ]
    errors, features = sample.inputs.errors if method.takes_errors else None, sample.inputs.features
    if features is None:
        features = np.full((len(info.features), len(sample)), np.nan)
    learned = learn(info.bands, info.optional, sample.magnitudes, errors, features if info.features else None)
    photometry = Photometry(learned, info.bands)

    rows, kinds = _usable(photometry, sample)
    has_redshift, kinds = np.isfinite(rows.targets), _learnable(rows, kinds)
    targets, contaminants = rows[has_redshift], None if others is None else _usable(photometry, others)[0]
    _check_enough(targets, "training objects with a redshift")
    if contaminants is not None:
        _check_enough(contaminants, "contaminants")
    is_labelled = has_redshift | (kinds != UNKNOWN)
    training = Training(photometry, info.required, rows[is_labelled], kinds[is_labelled], info.seed, tune)

    fitted = method.fit(training, settings)
    # Stars are familiar only to a model that knows them.
    familiar = training.rows if len(fitted.kinds) > 1 else targets
    arrays = {
        "photometry": learned,
        "method": fitted.arrays,
        "novelty": novelty.fit(familiar, photometry.layout_of(info.required), info.seed),
        "seen": sample.objects.remember(),
    }
    if others is not None and contaminants is not None:
        arrays["contaminants"] = classifier.fit_contaminants(training, targets, contaminants)
        arrays["contaminants"]["seen"] = others.objects.remember()
        info = replace(info, source={"contaminants": None} | info.source)
    names, takes_errors = [KINDS[kind] for kind in fitted.kinds], bool(len(photometry.layout.errors))
    return Model(replace(info, parameters=fitted.parameters, takes_errors=takes_errors, kinds=names), arrays)


def _usable(photometry: Photometry, sample: Sample) -> tuple[Rows, np.ndarray]:
    """The rows that have enough bands, with a mean weight of 1 and no redshift for a star, and their kinds."""
    inputs, weights, kinds = sample.inputs, sample.weights, sample.kinds
    clean = photometry.clean(inputs.magnitudes, inputs.passed, inputs.errors, inputs.features)[0]
    is_usable = has_enough_bands(clean, photometry.layout)
    weights = None if weights is None or len(np.unique(weights)) < 2 else weights / weights.mean()
    rows = Rows(clean.T, np.where(kinds == STAR, np.nan, sample.z_spec), weights, sample.objects.groups())
    return rows[is_usable], kinds[is_usable]


def _learnable(rows: Rows, kinds: np.ndarray) -> np.ndarray:
    """The kinds, with UNKNOWN for any that is too rare to learn. Nor do a few labels make a model one of their kind."""
    is_complete = np.isfinite(rows.targets) | (kinds == STAR)
    common = [kind for kind in range(len(KINDS)) if rows[is_complete & (kinds == kind)].n_objects >= FEWEST_ROWS]
    is_known = np.isin(kinds, common)
    return np.where(is_known & (len(common) > 1 or 2 * is_known.sum() >= len(kinds)), kinds, np.int8(UNKNOWN))


def _check_enough(rows: Rows, what: str) -> None:
    if rows.n_objects < FEWEST_ROWS:
        raise PhotozError(
            f"only {rows.n_objects} distinct {what} have three usable bands, and at least {FEWEST_ROWS} must. "
            "Load more rows, check their ra and dec, or choose other --bands."
        )
