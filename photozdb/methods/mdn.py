"""`mdn`: a mixture density network, which gives p(z) and serves any pattern of missing bands.

Fitting has three steps. Cross-validation chooses how much noise to add to the inputs, which is what keeps
a network from overfitting. Several networks are then trained with that noise. Last, one network learns
their average from redshifts drawn from them, so that an estimate costs one forward pass.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from photozdb.console import Advance, progress
from photozdb.errors import PhotozError
from photozdb.kernels import mixture
from photozdb.kernels.compiled import Arrays, checked, kernel, require
from photozdb.kernels.network import Network, forward, workspace
from photozdb.methods import descent, encoding
from photozdb.methods.settings import check_range
from photozdb.photometry.features import Photometry
from photozdb.threads import in_threads

_JITTERS = 0.012 * 1.33 ** np.arange(15)
# Averaging networks smooths too, so they need less noise than one network does.
_FOR_ENSEMBLE = 0.8
_FOLDS = 6
# Two folds are scored, and more until they hold this many rows.
_VALIDATION_ROWS = 8_000
# The share of redshifts that one network's 68 % intervals should hold. Averaging networks adds the rest.
_COVERAGE = 0.665
# Redshifts drawn for each row that the last network sees, evenly spread over its p(z).
_DRAWS = 4


@dataclass(frozen=True)
class Settings:
    components: int = 12
    width: int = 48  # of the last network. Those that it learns from have 16 more units a layer
    nets: int = 4
    steps: int = 0  # for each network; 0 chooses it from the number of rows

    def __post_init__(self) -> None:
        check_range(self, components=(4, 32), width=(4, 512), nets=(1, 64), steps=(0, 10**7))
        if self.components % 4 or self.width % 4:
            raise PhotozError("parameters components and width must be multiples of 4.")


class Predictor:
    def __init__(self, arrays: Arrays, photometry: Photometry) -> None:
        self._encode = encoding.Encoder(arrays, photometry)
        self._network = Network(arrays, 2 * len(photometry.bands))
        self.z_top = float(checked(arrays, "z_top", np.float64, 1)[0])
        require(self._network.widths[-1] % 3 == 0 and 0.1 < self.z_top < 100, "the mixture is malformed")

    def __call__(self, clean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mixture of each row, as the kernels in `mixture` take it, and its peak as (1, rows)."""
        net = self._network
        return _predict(net.parameters, net.widths, self._encode(clean), workspace(net.widths, 1), self.z_top)


@kernel
def _predict(
    parameters: np.ndarray, widths: np.ndarray, inputs: np.ndarray, room: np.ndarray, z_top: float
) -> tuple[np.ndarray, np.ndarray]:
    outputs = forward(parameters, widths, inputs, room)
    return outputs, mixture.peak(outputs, z_top)


def fit(
    photometry: Photometry,
    optional: np.ndarray,
    clean: np.ndarray,
    z_spec: np.ndarray,
    settings: Settings,
    seed: int,
) -> Arrays:
    scale = encoding.learn(photometry, clean)
    steps = settings.steps or int(np.clip(0.45 * len(z_spec), 500, 60_000))
    # About what three rounds of cross-validation, the ensemble and the last network will take.
    with progress("Training", steps * (3 * _folds_scored(len(z_spec)) + settings.nets + 3)) as advance:
        encode, sample = encoding.Encoder(scale, photometry), encoding.Sampler(clean, optional)
        copies = _copies(encode(clean), clean[optional])
        trainer = _Trainer(encode, sample, clean, copies, z_spec.astype(np.float32), settings, steps, seed, advance)
        jitter, teachers = trainer.choose_jitter()
        everything = np.arange(len(z_spec))
        teachers += in_threads(lambda n: trainer.teacher(everything, jitter, _FOLDS + n), range(settings.nets))
        return scale | trainer.student(teachers, jitter) | {"z_top": np.array([trainer.z_top])}


def _copies(inputs: np.ndarray, optional: np.ndarray) -> np.ndarray:
    """How often to draw each row. A network neglects what is rare: extreme colours, and optional bands if few
    rows have them. Since the redshift plays no part in the choice, p(z) is not biased by it."""
    extremity = np.abs(inputs[1 : len(inputs) // 2]).max(axis=0)
    is_rich = ~np.isnan(optional).all(axis=0)
    return 1 + 3 * (extremity > np.percentile(extremity, 95)) + (is_rich & (is_rich.mean() < 0.5))


def _folds_scored(n_rows: int) -> int:
    return min(_FOLDS, 2 * math.ceil(_VALIDATION_ROWS * _FOLDS / n_rows / 2))


@dataclass(frozen=True)
class _Trainer:
    encode: encoding.Encoder
    sample: encoding.Sampler
    clean: np.ndarray
    copies: np.ndarray
    z_spec: np.ndarray
    settings: Settings
    steps: int
    seed: int
    advance: Advance

    @functools.cached_property
    def z_top(self) -> float:
        return math.ceil(2.2 * float(self.z_spec.max()) + 0.2) / 2

    def choose_jitter(self) -> tuple[float, list[Network]]:
        """Walk the ladder from a guess while the held-out loss falls. The best rung's networks are kept."""
        fold = np.random.default_rng(self.seed).permutation(len(self.z_spec)) % _FOLDS
        scored = range(_folds_scored(len(fold)))

        @functools.cache
        def attempt(rung: int) -> tuple[float, list[Network]]:
            nets = in_threads(lambda k: self.teacher(np.flatnonzero(fold != k), _JITTERS[rung], k), scored)
            outputs = np.hstack([nets[k](self.encode(self.clean.compress(fold == k, axis=1))) for k in scored])
            truth = np.concatenate([self.z_spec[fold == k] for k in scored])[None]
            coverage = np.mean(np.abs(mixture.cdf(outputs, self.z_top, truth) - 0.5) < 0.34)
            # The likelihood alone is nearly flat over rungs whose intervals are too narrow or too wide.
            return mixture.loss_slopes(outputs, truth)[0].mean() + abs(coverage - _COVERAGE), nets

        rung = int(np.abs(np.log(_JITTERS / (0.07 * (8_000 / len(fold)) ** 0.45))).argmin())
        for step in (1, -1):
            while 0 <= rung + step < len(_JITTERS) and attempt(rung + step)[0] < attempt(rung)[0]:
                rung += step
        return _FOR_ENSEMBLE * _JITTERS[rung], attempt(rung)[1]

    def teacher(self, rows: np.ndarray, jitter: float, number: int) -> Network:
        pool = rows.repeat(self.copies[rows])

        def draw(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
            chosen = rng.choice(pool, count)
            return self._inputs(rng, chosen, jitter), self.z_spec[chosen]

        arrays = self._train(
            draw, number, width=self.settings.width + 16, steps=self.steps, decay=max(0.12, 1.5 * jitter)
        )
        return Network(arrays, 2 * len(self.clean))

    def student(self, teachers: list[Network], jitter: float) -> Arrays:
        pool = np.arange(len(self.z_spec)).repeat(self.copies)

        def draw(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
            inputs = self._inputs(rng, rng.choice(pool, count), jitter)
            shares = (np.arange(_DRAWS)[:, None] + rng.random(count)) / _DRAWS
            z_drawn = np.empty((_DRAWS, count), np.float32)
            for number, teacher in enumerate(teachers):
                own = slice(number, None, len(teachers))
                outputs = teacher(np.ascontiguousarray(inputs[:, own]))
                z_drawn[:, own] = mixture.quantiles(outputs, self.z_top, shares[:, own].astype(np.float32))
            return inputs, z_drawn

        # Drawn redshifts never repeat, so this network cannot overfit and gains from a long run.
        steps = min(6 * self.steps, self.steps + 20_000)
        return self._train(draw, _FOLDS + self.settings.nets, width=self.settings.width, steps=steps, decay=0.01)

    def _inputs(self, rng: np.random.Generator, chosen: np.ndarray, jitter: float) -> np.ndarray:
        inputs = self.encode(self.sample(rng, chosen))
        features = inputs[: len(self.clean)]
        features += np.float32(jitter) * rng.standard_normal(features.shape, np.float32)
        return inputs

    def _train(self, draw: descent.Draw, number: int, *, width: int, steps: int, decay: float) -> Arrays:
        count, y = self.settings.components, np.log1p(self.z_spec)
        means = np.quantile(y, (np.arange(count) + 0.5) / count) / mixture.MEAN_SCALE
        biases = np.concatenate([np.zeros(count), means, np.full(count, np.log(y.std() / 2 + 1e-3))])
        return descent.train(
            [2 * len(self.clean), width, width, width],
            biases,
            draw,
            lambda outputs, z_spec: mixture.loss_slopes(outputs, z_spec)[1],
            steps=steps,
            decay=decay,
            rate=6e-3,
            rng=np.random.default_rng([self.seed, number]),
            advance=self.advance,
        )
