"""Fitting the network that gives the p(z) of one kind of object.

Cross-validation chooses how much noise to add to the inputs, which is what keeps a network from overfitting.
Several networks are then trained with that noise. Last, one network learns their average from redshifts drawn
from them, so that an estimate costs one forward pass.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from photozdb.console import Advance, progress
from photozdb.kernels import mixture
from photozdb.kernels.compiled import Arrays
from photozdb.methods import descent
from photozdb.methods.augmentation import Augmenter
from photozdb.methods.interface import Training
from photozdb.methods.rows import Rows
from photozdb.photometry.features import encode, learn_scale
from photozdb.threads import in_threads

_JITTERS = 0.012 * 1.33 ** np.arange(15)
# Averaging networks smooths too, so they need less noise than one network does.
_FOR_ENSEMBLE = 0.8
_FOLDS = 6
# Two folds are scored, and more until they hold this many objects.
_VALIDATION_OBJECTS = 8_000
# The share of redshifts that one network's 68 % intervals should hold. Averaging networks adds the rest.
_COVERAGE = 0.665
# Redshifts drawn for each row that the last network sees, evenly spread over its p(z).
_DRAWS = 4


@dataclass(frozen=True)
class Shape:
    components: int
    # Of the last network, and of those that it learns from.
    width: int
    teachers_width: int
    nets: int
    steps: int
    # 0 has cross-validation choose it.
    jitter: float


def fit(training: Training, rows: Rows, shape: Shape, z_top: float, label: str) -> tuple[Arrays, float]:
    """The network, and the jitter that it was trained with."""
    n_scored = min(_FOLDS, 2 * math.ceil(_VALIDATION_OBJECTS * _FOLDS / rows.n_objects / 2))
    # About what three rounds of cross-validation, the ensemble and the last network will take.
    with progress(label, shape.steps * (3 * n_scored + shape.nets + 3)) as advance:
        trainer = _Trainer(training, rows, shape, z_top, advance)
        jitter, teachers = (shape.jitter, []) if shape.jitter else trainer.choose_jitter(n_scored)
        everything = np.ones(len(rows), bool)
        teachers += in_threads(lambda number: trainer.teacher(everything, jitter, _FOLDS + number), range(shape.nets))
        return trainer.student(teachers, jitter) | {"scale": trainer.scale}, float(jitter)


class _Trainer:
    def __init__(self, training: Training, rows: Rows, shape: Shape, z_top: float, advance: Advance) -> None:
        self.rows, self.shape, self.z_top, self.advance = rows, shape, z_top, advance
        self.layout, self.seed = training.photometry.layout, training.seed
        self.scale, self.augment = learn_scale(rows.features.T, self.layout), Augmenter(training, rows.features)
        self.z_spec = rows.targets.astype(np.float32)

        # A network neglects what is rare: extreme colours, and optional bands if few rows have them. Since the
        # redshift plays no part in drawing those more often, p(z) is not biased by it.
        colours = encode(rows.features.T, self.layout, self.scale)[1 : len(self.layout.bands)]
        extremity = np.abs(colours).max(axis=0)
        is_rich = ~np.isnan(rows.features[:, np.setdiff1d(self.layout.bands, training.required)]).all(axis=1)
        self.pool = rows.pool(1 + 3 * (extremity > np.percentile(extremity, 95)) + (is_rich & (is_rich.mean() < 0.5)))

    def choose_jitter(self, n_scored: int) -> tuple[float, list[Arrays]]:
        """Walk the ladder from a guess while the held-out loss falls. The best rung's networks are kept."""
        fold = self.rows.ranks(self.seed) % _FOLDS
        held_out = [np.flatnonzero(fold == number) for number in range(n_scored)]
        scored = self.rows[np.concatenate(held_out)]

        @functools.cache
        def attempt(rung: int) -> tuple[float, list[Arrays]]:
            nets = in_threads(lambda number: self.teacher(fold != number, _JITTERS[rung], number), range(n_scored))
            inputs = (encode(self.rows.features[rows].T, self.layout, self.scale) for rows in held_out)
            outputs, truth = np.hstack(list(map(descent.outputs, nets, inputs))), scored.targets[None]
            below = mixture.cdf(mixture.from_outputs(outputs, self.z_top), truth)[0]
            loss = scored.mean(mixture.loss_gradients(outputs, truth.astype(np.float32))[0][0])
            # The likelihood alone is nearly flat over rungs whose intervals are too narrow or too wide.
            return float(loss + abs(scored.mean(np.abs(below - 0.5) < 0.34) - _COVERAGE)), nets

        rung = int(np.abs(np.log(_JITTERS / descent.first_jitter(self.rows))).argmin())
        for step in (-1, 1):
            while 0 <= rung + step < len(_JITTERS) and attempt(rung + step)[0] < attempt(rung)[0]:
                rung += step
        return _FOR_ENSEMBLE * _JITTERS[rung], attempt(rung)[1]

    def teacher(self, is_used: np.ndarray, jitter: float, number: int) -> Arrays:
        # A fold that holds nearly all the weight leaves nothing in the pool.
        pool = self.pool[is_used[self.pool]] if is_used[self.pool].any() else self.pool

        def draw(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
            chosen = rng.choice(pool, count)
            return self._inputs(rng, chosen, jitter), self.z_spec[chosen]

        decay = max(0.12, 1.5 * jitter)
        return self._train(draw, number, width=self.shape.teachers_width, steps=self.shape.steps, decay=decay)

    def student(self, teachers: list[Arrays], jitter: float) -> Arrays:
        def draw(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
            inputs = self._inputs(rng, rng.choice(self.pool, count), jitter)
            shares = ((np.arange(_DRAWS)[:, None] + rng.random(count)) / _DRAWS).astype(np.float32)
            parts = (inputs[:, number :: len(teachers)] for number in range(len(teachers)))
            outputs = np.empty((3 * self.shape.components, count), np.float32)
            for number, part in enumerate(map(descent.outputs, teachers, parts)):
                outputs[:, number :: len(teachers)] = part
            return inputs, mixture.quantiles(mixture.from_outputs(outputs, self.z_top), shares)

        # Drawn redshifts never repeat, so this network cannot overfit and gains from a long run.
        steps = min(6 * self.shape.steps, max(2 * self.shape.steps, self.shape.steps + 20_000))
        return self._train(draw, _FOLDS + self.shape.nets, width=self.shape.width, steps=steps, decay=0.01)

    def _inputs(self, rng: np.random.Generator, chosen: np.ndarray, jitter: float) -> np.ndarray:
        clean = self.augment(rng, self.rows.features.take(chosen, axis=0))
        return descent.jittered(rng, encode(clean, self.layout, self.scale), self.layout, jitter)

    def _train(self, draw: descent.Draw, number: int, *, width: int, steps: int, decay: float) -> Arrays:
        count, y = self.shape.components, np.log1p(self.z_spec)
        means = np.quantile(y, (np.arange(count) + 0.5) / count) / mixture.MEAN_SCALE
        return descent.train(
            self.layout,
            [width] * 3,
            np.concatenate([np.zeros(count), means, np.full(count, np.log(y.std() / 2 + 1e-3))]),
            draw,
            lambda outputs, z_spec: mixture.loss_gradients(outputs, z_spec)[1],
            steps=steps,
            decay=decay,
            rng=np.random.default_rng([self.seed, number]),
            advance=self.advance,
        )
