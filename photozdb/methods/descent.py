"""Training a network: AdamW on random batches, with a cosine decay of the rate."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from photozdb.console import Advance
from photozdb.kernels import network
from photozdb.kernels.compiled import Arrays
from photozdb.kernels.inputs import Layout, input_counts
from photozdb.methods.rows import Rows

BATCH = 256
# Batches are drawn this many at a time, which spreads NumPy's overhead.
_DRAWN = 50
_RATE, _WARM_UP = 6e-3, 100

# (rng, rows) -> inputs (inputs, rows) and targets (rows,) or (labels, rows)
Draw = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]
# outputs (outputs, rows) and targets (labels, rows) -> the loss's gradient at the outputs
Gradients = Callable[[np.ndarray, np.ndarray], np.ndarray]


def first_jitter(rows: Rows) -> float:
    """A guess at the noise that keeps a network from overfitting. Objects of unequal weight count as fewer."""
    weights = np.bincount(rows.groups, rows.weights).astype(float)
    return float(0.07 * (8_000 * (weights**2).sum() / weights.sum() ** 2) ** 0.45)


def jittered(rng: np.random.Generator, inputs: np.ndarray, layout: Layout, jitter: float) -> np.ndarray:
    """The scaled inputs, with noise added to their measurements in place."""
    measurements = inputs[: input_counts(layout)[0]]
    measurements += np.float32(jitter) * rng.standard_normal(measurements.shape, np.float32)
    return inputs


def outputs(arrays: Arrays, inputs: np.ndarray) -> np.ndarray:
    """Those of a network that `train` gave."""
    workspace = network.workspace(arrays["widths"], 1)
    return network.forward(arrays["parameters"], arrays["widths"], np.ascontiguousarray(inputs), workspace)


def train(
    layout: Layout,
    hidden: Sequence[int],
    output_biases: np.ndarray,
    draw: Draw,
    gradients: Gradients,
    *,
    steps: int,
    decay: float,
    rng: np.random.Generator,
    advance: Advance,
) -> Arrays:
    widths = np.array([input_counts(layout)[1], *hidden, len(output_biases)], np.int64)
    parameters = np.zeros(network.parameter_count(widths), np.float32)
    decays = np.zeros_like(parameters)
    for weights, _ in network.layers(parameters, widths):
        weights[:] = rng.normal(0, math.sqrt(2 / weights.shape[1]), weights.shape)
    *_, (last_weights, last_biases) = network.layers(parameters, widths)
    last_weights *= 0.05
    last_biases[:] = output_biases
    for weights, _ in network.layers(decays, widths):
        weights[:] = decay

    moments, workspace = np.zeros((2, len(parameters)), np.float32), network.workspace(widths, BATCH)
    for first in range(0, steps, _DRAWN):
        count = min(_DRAWN, steps - first)
        inputs, targets = draw(rng, count * BATCH)
        batches, labels = (
            np.ascontiguousarray(table.reshape(-1, count, BATCH).transpose(1, 0, 2), np.float32)
            for table in (inputs, targets)
        )
        for step, (batch, label) in enumerate(zip(batches, labels, strict=True), first + 1):
            at_outputs = gradients(network.forward(parameters, widths, batch, workspace), label)
            gradient = network.backward(parameters, widths, at_outputs, workspace)
            schedule = min(1, step / _WARM_UP) * (1 + math.cos(math.pi * step / steps)) / 2
            network.adamw(parameters, gradient, moments, decays, _RATE * schedule, step)
        advance(count)
    return {"widths": widths, "parameters": parameters}
