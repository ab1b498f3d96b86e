"""A model's answers for some rows. SQL, the commands, lakes and the service all get their numbers here."""

import numpy as np

from photozdb.errors import PhotozError
from photozdb.kernels import mixture
from photozdb.kernels.compiled import brief
from photozdb.model.model import Model
from photozdb.model.objects import mix, uniform
from photozdb.model.signature import Inputs
from photozdb.photometry.features import Flag, has_enough_bands

GRID_POINTS = 501
# Rows at a time for long inputs: few enough that the working arrays stay in the processor's cache.
_CHUNK = 4_000
_NO_ESTIMATE, _UNFAMILIAR, _CONTAMINANT = int(Flag.NO_ESTIMATE), int(Flag.UNFAMILIAR), int(Flag.CONTAMINANT)


def z_top(model: Model, name: str) -> float:
    """The highest redshift of the model's p(z). A model without p(z) is refused."""
    if model.density is None:
        raise PhotozError(f"model {name!r} uses {model.info.method}, which gives no p(z). Train one with --method mdn.")
    return model.density.z_top


def grid(model: Model, name: str) -> np.ndarray:
    return np.linspace(0, z_top(model, name), GRID_POINTS).round(6)


class Estimates:
    """Each answer is NaN for a row that gets none."""

    def __init__(self, model: Model, inputs: Inputs, name: str) -> None:
        self.model, self.name, self.magnitudes, self.passed = model, name, inputs.magnitudes, inputs.passed
        self.clean, self.band_flags = model.photometry.clean(np.ascontiguousarray(self.magnitudes), self.passed)
        self._outputs: np.ndarray | None
        self._peaks: np.ndarray | None
        self._outputs, self._peaks = model.density(self.clean) if model.density else (None, None)

    @staticmethod
    def chunks(n_rows: int) -> list[slice]:
        """How to cut up a long input. An empty one has one chunk, so that its columns are still made."""
        return [slice(start, start + _CHUNK) for start in range(0, max(n_rows, 1), _CHUNK)]

    def _mixture(self) -> tuple[np.ndarray | None, float]:
        return self._outputs, z_top(self.model, self.name)

    def z_phot(self) -> np.ndarray:
        found = self.model.point(self.clean)[None] if self.model.point else self._peaks
        return _blanked(found, self.band_flags)[0]

    def full(self) -> dict[str, np.ndarray]:
        """The fields of `photoz_full` that this model can fill."""
        model, z_phot = self.model, self.z_phot()
        fields = {"z": z_phot}
        if model.density is not None:
            summary = _blanked(mixture.summary(*self._mixture(), z_phot[None]), self.band_flags)
            fields |= zip(("z_lo", "z_median", "z_hi", "odds", "z_alt"), summary, strict=True)

        required = _rows(self.clean, model.required)
        inputs = model.encode_required(required)
        p_target = model.classifier(inputs) if model.classifier else np.empty(0, np.float32)
        fields["flag"] = _judge(self.band_flags, z_phot, required, model.novelty(inputs[: len(required)]), p_target)
        return fields | ({"p_target": p_target} if model.classifier else {})

    def cdf(self, redshifts: np.ndarray) -> np.ndarray:
        """(points, rows) -> (points, rows): the probability of a lower redshift, or NaN where that is NaN."""
        return _blanked(mixture.cdf(*self._mixture(), np.ascontiguousarray(redshifts)), self.band_flags)

    def probability(self, ends: np.ndarray) -> np.ndarray:
        """That of a redshift between each row's two `ends`, (2, rows)."""
        return _between(self.cdf(ends))

    def pdf(self) -> np.ndarray:
        """(rows, grid): the mean density around each point, so that even a narrow p(z) integrates to 1."""
        points = grid(self.model, self.name)
        edges = np.concatenate([points[:1], (points[:-1] + points[1:]) / 2, points[-1:]])
        return _blanked(mixture.densities(*self._mixture(), edges).T, self.band_flags).T

    def cde(self, z_spec: np.ndarray) -> np.ndarray:
        """Each row's term of the CDE loss, ∫p² − 2p(z_spec)."""
        pdf, step = self.pdf(), grid(self.model, self.name)[1]
        nearest = np.nan_to_num(z_spec / step).round().clip(0, GRID_POINTS - 1).astype(int)
        return (pdf * pdf).sum(axis=1) * step - 2 * pdf[np.arange(len(pdf)), nearest]

    def is_outlying(self) -> np.ndarray:
        """A wider test than flag 32's, by which a whole catalog is judged."""
        required = self.clean[self.model.required]
        return self.model.novelty.is_outlying(self.model.encode_required(required)[: len(required)])

    def draw(self, seeds: np.ndarray) -> np.ndarray:
        """A random redshift from p(z), fixed by the row's magnitudes and its seed."""
        keys = np.zeros(self.clean.shape[1], np.uint64)
        for patterns in np.fmax(self.clean, 0).view(np.uint32):
            keys = mix(keys + patterns)
        shares = uniform(keys, seeds)[None].astype(np.float32)
        return _blanked(mixture.quantiles(*self._mixture(), shares), self.band_flags)[0]


@brief
def _blanked(answers: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """(answers, rows), changed in place to NaN for rows with too few bands."""
    for row in range(len(flags)):
        if flags[row] & _NO_ESTIMATE:
            answers[:, row] = np.nan
    return answers


@brief
def _rows(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return table[indices]


@brief
def _between(cdf: np.ndarray) -> np.ndarray:
    return np.maximum(cdf[1] - cdf[0], 0)


@brief
def _judge(
    band_flags: np.ndarray, z_phot: np.ndarray, required: np.ndarray, is_unfamiliar: np.ndarray, p_target: np.ndarray
) -> np.ndarray:
    """Each row's whole flag. `p_target`, if not empty, is changed to NaN where there is too little to judge by."""
    flags, can_judge = band_flags.copy(), has_enough_bands(required)
    for row in range(len(flags)):
        has_estimate = not np.isnan(z_phot[row])
        flags[row] |= _UNFAMILIAR * is_unfamiliar[row] if has_estimate else _NO_ESTIMATE
        if len(p_target):
            p_target[row] = p_target[row] if has_estimate and can_judge[row] else np.nan
            flags[row] |= _CONTAMINANT * (p_target[row] < 0.5)
    return flags
