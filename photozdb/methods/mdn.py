"""`mdn`: mixture density networks, which give p(z) and serve any pattern of missing bands, errors and features.

With several kinds, p(z) = Σ p(kind | x) p(z | kind, x): one network tells the kinds, and each kind that has a
redshift has a network of its own.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np

from photozdb.errors import PhotozError
from photozdb.kernels import prediction
from photozdb.kernels.compiled import Arrays, checked, read_only, require
from photozdb.kernels.mixture import PARTS, Mixtures
from photozdb.kernels.neighbours import Neighbours
from photozdb.methods import classifier, density
from photozdb.methods.interface import Fitted, Method, Training, serves
from photozdb.methods.settings import check_range, one_each
from photozdb.photometry.features import Photometry, encode, learn_scale
from photozdb.photometry.kinds import GALAXY, KINDS, QUASAR, STAR, UNKNOWN


@dataclass(frozen=True)
class Settings:
    components: int = 12
    width: int = 48  # of the last network. Those that it learns from have 16 more units a layer
    nets: int = 4
    steps: int = 0  # for each network; 0 chooses it from the number of objects
    jitter: tuple[float, ...] = (0.0,)  # for all kinds with a redshift, or for each; 0 chooses it by cross-validation

    def __post_init__(self) -> None:
        check_range(self, components=(4, 32), width=(4, 512), nets=(1, 64), steps=(0, 10**7), jitter=(0, 2))
        if self.components % 4 or self.width % 4:
            raise PhotozError("parameters components and width must be multiples of 4.")


def _two_thirds(size: int) -> int:
    return 4 * math.ceil(size / 6)


def _with_redshifts(kinds: list[int]) -> list[int]:
    return [kind for kind in kinds if kind != STAR] or [UNKNOWN]


def _assigned(training: Training, kinds: list[int]) -> np.ndarray:
    """Each row's kind. Where that is not known, it is that of the row most like it in colours and redshift."""
    rows, assigned = training.rows, training.kinds.copy()
    is_labelled, is_unknown = np.isin(assigned, kinds) & np.isfinite(rows.targets), assigned == UNKNOWN
    if len(kinds) == 1:
        assigned[is_unknown] = kinds[0]
    elif is_unknown.any():
        layout = training.photometry.layout_of(training.required)
        features = encode(rows.features.T, layout, learn_scale(rows.features.T, layout))[: len(training.required)]
        points = np.column_stack([features.T, 5 * np.log1p(rows.targets)]).astype(np.float32, order="C")
        assigned[is_unknown] = assigned[is_labelled][Neighbours(points[is_labelled]).query(points[is_unknown], 1)[:, 0]]
    return assigned


def _fit(training: Training, settings: Settings) -> Fitted:
    kinds = [int(kind) for kind in np.unique(training.kinds) if kind != UNKNOWN]
    # Stars alone are no contrast to rows of unknown kind.
    kinds = [] if kinds == [STAR] else kinds
    distant, z_spec = _with_redshifts(kinds), training.rows.targets
    assigned, z_top = _assigned(training, distant), math.ceil(2.2 * float(np.nanmax(z_spec)) + 0.2) / 2
    arrays: Arrays = {"z_top": np.array([z_top]), "follows_width": np.array([True]), "densities": {}}
    jitters = one_each("jitter", settings.jitter, len(distant), "kinds with a redshift")
    chosen = []
    for number, (kind, jitter) in enumerate(zip(distant, jitters, strict=True)):
        rows = training.rows[(assigned == kind) & np.isfinite(z_spec)]
        # Every row pays for every network. A galaxy's p(z) is simpler than a quasar's, and takes a smaller one.
        size: Callable[[int], int] = _two_thirds if kind == GALAXY and len(distant) > 1 else int
        steps = settings.steps or int(np.clip(0.45 * rows.n_objects, 500, 60_000))
        shape = density.Shape(
            size(settings.components), size(settings.width), settings.width + 16, settings.nets, steps, jitter
        )
        label = f"Learning the p(z) of a {KINDS[kind]}" if len(kinds) > 1 else "Training"
        arrays["densities"][str(number)], jitter = density.fit(training, rows, shape, z_top, label)
        chosen.append(round(jitter, 4))
    if len(kinds) > 1:
        arrays["classifier"] = classifier.fit_kinds(training, kinds, _two_thirds(settings.width), 2 * settings.steps)
        if vega := classifier.fit_vega(training, settings.steps):
            arrays["vega"] = vega
    return Fitted(arrays, [asdict(replace(settings, jitter=tuple(chosen)))], kinds)


class Estimator:
    def __init__(self, arrays: Arrays, photometry: Photometry, kinds: list[int]) -> None:
        distant, z_top = _with_redshifts(kinds), float(checked(arrays, "z_top", np.float64, 1)[0])
        densities = [arrays["densities"][str(number)] for number in range(len(distant))]
        stored = [arrays.get("vega"), arrays["classifier"] if len(kinds) > 1 else None, *densities]
        networks = prediction.Networks.of(stored, photometry.layout)
        outputs = np.array([0, *(network["widths"][-1] for network in densities)])
        require(not (outputs % 3).any() and 0.1 < z_top < 100, "the mixture is malformed")
        # Even a quasar's narrow peaks have shoulders, as its lines cross the filters' edges.
        is_adaptive = checked(arrays, "follows_width", np.bool_, 1)[0]
        known = prediction.Kinds(
            codes=read_only(np.array(kinds, np.int64)),
            serves=read_only(np.column_stack([serves(kinds, kind) for kind in distant]).astype(np.float32)),
            starts=read_only(outputs.cumsum() // 3 * PARTS),
            follows_width=sum(1 << place for place, kind in enumerate(distant) if is_adaptive and kind != QUASAR),
            z_top=z_top,
        )
        self.z_top, self._model = z_top, (networks, photometry.layout, photometry.wise, known)
        self._n_answers = prediction.P_KINDS + (len(KINDS) if len(kinds) > 1 else 0)

    def __call__(
        self, clean: np.ndarray, flags: np.ndarray, kinds: np.ndarray, with_density: bool
    ) -> tuple[np.ndarray, Mixtures | None]:
        answers, rows = np.empty((self._n_answers, len(flags)), np.float32), np.empty(len(flags), np.int64)
        blocks = prediction.predict(*self._model, clean, flags, kinds, with_density, answers, rows)
        return answers, Mixtures(blocks, answers, self.z_top) if with_density else None


METHOD = Method(takes_errors=True, fit=_fit, load=Estimator)
