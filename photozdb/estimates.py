"""A model's answers for some rows. SQL, the commands, lakes and the service all get their numbers here."""

import numpy as np

from photozdb.errors import PhotozError
from photozdb.kernels import mixture
from photozdb.model import Model, has_enough_bands
from photozdb.objects import mix, uniform
from photozdb.photometry import Flag

GRID_POINTS = 501
# Rows at a time for long inputs: few enough that the working arrays stay in the processor's cache.
_CHUNK = 4_000
_INTERVAL = np.array([[0.16], [0.5], [0.84]], np.float32)


def z_top(model: Model, name: str) -> float:
    """The highest redshift of the model's p(z). A model without p(z) is refused."""
    if model.density is None:
        raise PhotozError(f"model {name!r} uses {model.info.method}, which gives no p(z). Train one with --method mdn.")
    return model.density.z_top


def grid(model: Model, name: str) -> np.ndarray:
    return np.linspace(0, z_top(model, name), GRID_POINTS).round(6)


class Estimates:
    """Each answer is NaN for a row that gets none.

    `magnitudes` is (bands, rows) in float64, of all the model's bands or just its required ones.
    """

    def __init__(self, model: Model, magnitudes: np.ndarray, name: str) -> None:
        self.model, self.name, self.magnitudes = model, name, magnitudes
        self.passed = model.band_indices(len(magnitudes), name)
        self.clean, self.band_flags = model.photometry.clean(np.ascontiguousarray(magnitudes), self.passed)
        # NaN for rows with too few bands and 0 for the rest, to be added to an answer.
        self._blank = np.where(has_enough_bands(self.clean), np.float32(0), np.float32(np.nan))
        self._outputs = model.density(self.clean) if model.density else None

    @staticmethod
    def chunks(n_rows: int) -> list[slice]:
        """How to cut up a long input. An empty one has one chunk, so that its columns are still made."""
        return [slice(start, start + _CHUNK) for start in range(0, max(n_rows, 1), _CHUNK)]

    def _mixture(self) -> tuple[np.ndarray | None, float]:
        return self._outputs, z_top(self.model, self.name)

    def z_phot(self) -> np.ndarray:
        if self.model.point is not None:
            return self.model.point(self.clean) + self._blank
        return mixture.peak(*self._mixture())[0] + self._blank

    def full(self) -> dict[str, np.ndarray]:
        """The fields of `photoz_full` that this model can fill."""
        model, z_phot = self.model, self.z_phot()
        fields = {"z": z_phot}
        if model.density is not None:
            shares = _INTERVAL.repeat(len(z_phot), axis=1)
            fields["z_lo"], fields["z_median"], fields["z_hi"] = self.quantiles(shares)
            peaks = mixture.odds_and_second_peak(*self._mixture(), z_phot[None])
            fields["odds"], fields["z_alt"] = peaks + self._blank

        inputs = model.encode_required(self.clean[model.required])
        verdicts = model.novelty(inputs[: len(model.required)]) * np.int32(Flag.UNFAMILIAR)
        if model.classifier is not None:
            judged = has_enough_bands(self.clean[model.required]) & ~np.isnan(z_phot)
            fields["p_target"] = np.where(judged, model.classifier(inputs), np.nan)
            verdicts |= (fields["p_target"] < 0.5) * np.int32(Flag.CONTAMINANT)
        fields["flag"] = self.band_flags | np.where(np.isnan(z_phot), np.int32(Flag.NO_ESTIMATE), verdicts)
        return fields

    def cdf(self, redshifts: np.ndarray) -> np.ndarray:
        """(points, rows) -> (points, rows): the probability of a lower redshift."""
        return mixture.cdf(*self._mixture(), np.ascontiguousarray(redshifts.clip(-1, 1e3), np.float32)) + self._blank

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        return mixture.quantiles(*self._mixture(), np.ascontiguousarray(shares, np.float32)) + self._blank

    def probability(self, z_min: np.ndarray, z_max: np.ndarray) -> np.ndarray:
        """An end that is NaN gives NaN."""
        low, high = self.cdf(np.array([z_min, z_max]))
        return np.where(np.isnan(z_min) | np.isnan(z_max), np.nan, np.maximum(high - low, 0))

    def pdf(self) -> np.ndarray:
        """(rows, grid): the mean density around each point, so that even a narrow p(z) integrates to 1."""
        points = grid(self.model, self.name)
        edges = np.concatenate([points[:1], (points[:-1] + points[1:]) / 2, points[-1:]]).astype(np.float32)
        masses = np.diff(self.cdf(np.broadcast_to(edges[:, None], (len(edges), self.clean.shape[1]))), axis=0)
        return np.ascontiguousarray(np.maximum(masses, 0).T) / np.diff(edges)

    def draw(self, seeds: np.ndarray) -> np.ndarray:
        """A random redshift from p(z), fixed by the row's magnitudes and its seed."""
        keys = np.zeros(self.clean.shape[1], np.uint64)
        for patterns in np.fmax(self.clean, 0).view(np.uint32):
            keys = mix(keys + patterns)
        return self.quantiles(uniform(keys, seeds)[None])[0]
