"""A model's answers for some rows. SQL, the commands, lakes and the service all get their numbers here."""

import numpy as np

from photozdb.errors import PhotozError
from photozdb.kernels import mixture, prediction
from photozdb.kernels.inputs import HIGH, LOW
from photozdb.kernels.mixture import Mixtures
from photozdb.model.model import Model
from photozdb.model.objects import mix, uniform
from photozdb.model.signature import Inputs
from photozdb.photometry.features import is_detected
from photozdb.photometry.kinds import KINDS

GRID_POINTS = 501
# Rows at a time for long inputs: few enough that the working arrays stay in the processor's cache.
_CHUNK = 4_000
_NO_KINDS = np.empty(0, np.int8)
_SUMMARY, _P_KINDS = ("z_lo", "z_median", "z_hi", "odds", "z_alt"), tuple(f"p_{kind}" for kind in KINDS)


def _no_density(model: Model, name: str) -> PhotozError:
    return PhotozError(f"model {name!r} uses {model.info.method}, which gives no p(z). Train one with --method mdn.")


def grid(model: Model, name: str) -> np.ndarray:
    """The redshifts at which `Estimates.pdf` gives p(z). A model without p(z) is refused."""
    if model.estimator.z_top is None:
        raise _no_density(model, name)
    return np.linspace(0, model.estimator.z_top, GRID_POINTS).round(6)


class Estimates:
    """Each answer is NaN for a row that gets none.

    `flags` holds the bits up to 8. The rest cost more, and are added by `judge`. Without density they have no
    p(z), and give the same `z_phot` sooner.
    """

    def __init__(self, model: Model, inputs: Inputs, name: str, *, with_density: bool = True) -> None:
        self.model, self.inputs, self.name = model, inputs, name
        self.clean, self.flags = model.photometry.clean(
            inputs.magnitudes, inputs.passed, inputs.errors, inputs.features
        )
        kinds = _NO_KINDS if inputs.kinds is None else np.ascontiguousarray(inputs.kinds, np.int8)
        self._answers, self._mixtures = model.estimator(self.clean, self.flags, kinds, with_density)
        self._verdicts: np.ndarray | None = None

    @staticmethod
    def chunks(n_rows: int) -> list[slice]:
        """How to cut up a long input. An empty one has one chunk, so that its columns are still made."""
        return [slice(start, start + _CHUNK) for start in range(0, max(n_rows, 1), _CHUNK)]

    def z_phot(self) -> np.ndarray:
        return self._answers[prediction.Z_PHOT]

    def kind_probabilities(self) -> np.ndarray | None:
        """(kinds, rows), if the model knows several."""
        return self._answers[prediction.P_KINDS :] if len(self._answers) > prediction.P_KINDS else None

    def judge(self) -> np.ndarray:
        """Complete `flags`, and give the verdicts that they rest on."""
        if self._verdicts is None:
            self._verdicts = self.model.judge(self.clean)
            prediction.complete_flags(self._answers, self._verdicts, self.model.flagged_density, self.flags)
        return self._verdicts

    def full(self) -> dict[str, np.ndarray]:
        """The fields of `photoz_full` that this model can fill."""
        fields = {"z": self.z_phot(), "p_target": self.judge()[prediction.P_WANTED], "flag": self.flags}
        fields |= zip(_P_KINDS, self._answers[prediction.P_KINDS :], strict=False)
        if self._mixtures is not None:
            summary = np.empty((len(_SUMMARY), len(self.flags)), np.float32)
            mixture.summary(self._mixtures, summary)
            fields |= zip(_SUMMARY, summary, strict=True)
        return {field: fields[field] for field in self.model.fields}

    def out_of_range(self) -> np.ndarray:
        """(passed, rows): the magnitudes that set flag 4."""
        magnitudes, limits = self.inputs.magnitudes, self.model.photometry.layout.limits[:, self.inputs.passed, None]
        is_number = is_detected(magnitudes) | ((magnitudes >= 100) & (magnitudes < np.inf))
        return np.where(
            limits[HIGH] > 0, is_number & ((magnitudes <= limits[LOW]) | (magnitudes >= limits[HIGH])), magnitudes > 0
        )

    def is_outlying(self) -> np.ndarray:
        """A wider test of the colours than flag 32's, by which a whole catalog is judged."""
        return np.asarray(self.judge()[prediction.LOG_DENSITY] < self.model.outlying_density)

    @property
    def _density(self) -> Mixtures:
        if self._mixtures is None:
            raise _no_density(self.model, self.name)
        return self._mixtures

    def cdf(self, redshifts: np.ndarray) -> np.ndarray:
        """(points, rows) -> (points, rows): the probability of a lower redshift, or NaN where that is NaN."""
        return mixture.cdf(self._density, np.ascontiguousarray(redshifts))

    def probability(self, ends: np.ndarray) -> np.ndarray:
        """That of a redshift between each row's two `ends`, (2, rows)."""
        return mixture.between(self.cdf(ends))

    def mean(self) -> np.ndarray:
        """That of p(z)."""
        return mixture.means(self._density, np.empty((1, len(self.flags)), np.float32))[0]

    def cde(self, z_spec: np.ndarray) -> np.ndarray:
        """Each row's term of the CDE loss, ∫p² − 2p(z_spec)."""
        return mixture.cde(self._density, z_spec[None].astype(np.float32))[0]

    def pdf(self) -> np.ndarray:
        """(rows, grid): the mean density around each point, so that even a narrow p(z) integrates to 1."""
        points = grid(self.model, self.name)
        edges = np.concatenate([points[:1], (points[:-1] + points[1:]) / 2, points[-1:]])
        cells = np.array([np.log1p(edges[:-1]), np.log1p(edges[1:]), 1 / np.diff(edges)], np.float32)
        return mixture.densities(self._density, cells)

    def draw(self, seeds: np.ndarray) -> np.ndarray:
        """A random redshift from p(z), fixed by the row's magnitudes and its seed."""
        keys = np.zeros(len(self.flags), np.uint64)
        for patterns in np.fmax(self.clean[: len(self.model.info.bands)], 0).view(np.uint32):
            keys = mix(keys + patterns)
        return mixture.quantiles(self._density, uniform(keys, seeds)[None].astype(np.float32))[0]
