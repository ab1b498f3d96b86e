"""Small networks that tell classes apart: the kinds, a model's objects from contaminants, and AB from Vega."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from photozdb.console import progress
from photozdb.kernels import network
from photozdb.kernels.compiled import Arrays
from photozdb.kernels.inputs import NOT_DETECTED, Layout
from photozdb.methods import descent
from photozdb.methods.augmentation import Augmenter
from photozdb.methods.interface import Training
from photozdb.methods.rows import Rows
from photozdb.photometry.bands import KNOWN, WISE
from photozdb.photometry.features import FEWEST_DETECTIONS, encode, is_detected, learn_scale

_CONTAMINANT_JITTER, _VEGA_JITTER = 0.03, 0.05
# The most of any kind's right WISE magnitudes that may be taken for Vega.
_VEGA_FALSE_PERCENT = 0.3
# The threshold that this takes is held between these log odds, since a rare kind's percentile is one odd row.
_VEGA_LOG_ODDS = (1.5, 4.0)


def _fit(
    training: Training,
    rows: Rows,
    layout: Layout,
    hidden: list[int],
    *,
    steps: int,
    jitter: float,
    label: str,
    sees_magnitude: bool = True,
    relabel: Callable[[np.random.Generator, np.ndarray], np.ndarray] | None = None,
) -> Arrays:
    """The targets of `rows` are classes from 0 on, unless `relabel` changes each drawn table and gives two."""
    scale, count = learn_scale(rows.features.T, layout), 2 if relabel else int(rows.targets.max()) + 1
    augment, pool = Augmenter(training, rows.features), rows.pool()

    def draw(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        chosen = rng.choice(pool, size)
        clean = augment(rng, rows.features.take(chosen, axis=0))
        classes = relabel(rng, clean) if relabel else rows.targets[chosen]
        inputs = descent.jittered(rng, encode(clean, layout, scale), layout, jitter)
        inputs[0] *= sees_magnitude
        return inputs, classes

    with progress(label, steps) as advance:
        arrays = descent.train(
            layout,
            hidden,
            np.zeros(4),
            draw,
            lambda outputs, classes: network.cross_entropy_gradients(outputs, classes, count),
            steps=steps,
            decay=0.05,
            rng=np.random.default_rng(training.seed),
            advance=advance,
        )
    first_weights, _ = next(network.layers(arrays["parameters"], arrays["widths"]))
    first_weights[:, 0] *= sees_magnitude
    return arrays | {"scale": scale}


def fit_kinds(training: Training, kinds: list[int], width: int, steps: int) -> Arrays:
    """The rows' weights set the prior."""
    rows = training.rows.with_targets(np.searchsorted(kinds, training.kinds))[np.isin(training.kinds, kinds)]
    return _fit(
        training,
        rows,
        training.photometry.layout,
        [width] * 3,
        steps=steps or int(np.clip(rows.n_objects, 500, 120_000)),
        jitter=descent.first_jitter(rows) / 2,
        label="Learning the kinds",
    )


def fit_contaminants(training: Training, targets: Rows, contaminants: Rows) -> Arrays:
    """It sees the colours of the required bands alone. Samples of the two kinds are rarely equally deep, and it
    would learn that from a magnitude, an error, or which rows have an optional band. Their sizes set the prior."""
    parts = targets, contaminants
    features, classes = np.vstack([part.features for part in parts]), np.repeat([0, 1], list(map(len, parts)))
    weights = np.concatenate([np.ones(len(part)) if part.weights is None else part.weights for part in parts])
    features[:, len(training.photometry.bands) :] = np.nan
    return _fit(
        training,
        replace(Rows.of(features, classes), weights=weights),
        training.photometry.layout_of(training.required),
        [48, 48],
        steps=int(np.clip(len(classes) // 3, 500, 40_000)),
        jitter=_CONTAMINANT_JITTER,
        label="Learning the contaminants",
        sees_magnitude=False,
    )


def fit_vega(training: Training, steps: int) -> Arrays | None:
    """A star's Vega W1 and W2 are those of a quasar in AB, so among several kinds only all the colours can tell."""
    layout = training.photometry.layout
    offsets = {band: KNOWN[name].offset for band, name in zip(training.photometry.wise, WISE, strict=True) if band >= 0}
    has_wise = np.asarray(is_detected(training.rows.features[:, list(offsets)]).any(axis=1))
    if has_wise.sum() < FEWEST_DETECTIONS:
        return None
    # Every kind counts alike, however few of its rows have WISE.
    _, kinds, sizes = np.unique(training.kinds[has_wise], return_inverse=True, return_counts=True)
    rows = replace(training.rows[has_wise], weights=1 / np.maximum(sizes, FEWEST_DETECTIONS)[kinds])

    def mistake_half(rng: np.random.Generator, clean: np.ndarray) -> np.ndarray:
        is_right = np.asarray(rng.random(clean.shape[1]) < 0.5)
        for band, offset in offsets.items():
            clean[band] -= offset * (~is_right & (clean[band] < NOT_DETECTED))
        return is_right

    steps = max(2 * steps or min(len(rows), 30_000), 4_000)
    label = "Learning how Vega magnitudes look"
    arrays = _fit(training, rows, layout, [16, 16], steps=steps, jitter=_VEGA_JITTER, label=label, relabel=mistake_half)
    clean = rows.features.T.copy()
    with_errors = descent.outputs(arrays, encode(clean, layout, arrays["scale"]))[0]
    clean[layout.errors] = np.nan
    logits = np.maximum(with_errors, descent.outputs(arrays, encode(clean, layout, arrays["scale"]))[0])
    limits = [np.percentile(logits[kinds == kind], 100 - _VEGA_FALSE_PERCENT) for kind in range(len(sizes))]
    *_, (_, last_biases) = network.layers(arrays["parameters"], arrays["widths"])
    last_biases[0] -= np.clip(max(limits), *_VEGA_LOG_ODDS)
    return arrays
