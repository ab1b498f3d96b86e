"""Training a network: AdamW on random batches, with a cosine decay of the rate."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from photozdb.console import Advance
from photozdb.kernels import network
from photozdb.kernels.compiled import Arrays

BATCH = 256
# Batches are drawn this many at a time, which spreads NumPy's overhead.
_DRAWN = 50
_WARM_UP = 100

# (rng, rows) -> inputs (inputs, rows) and targets (rows,) or (labels, rows)
Draw = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]
# outputs (outputs, rows) and targets (labels, rows) -> the loss's slope at each output
Slopes = Callable[[np.ndarray, np.ndarray], np.ndarray]


def train(
    inputs_and_hidden: Sequence[int],
    output_biases: np.ndarray,
    draw: Draw,
    slopes: Slopes,
    *,
    steps: int,
    decay: float,
    rng: np.random.Generator,
    advance: Advance,
    rate: float,
) -> Arrays:
    widths = np.array([*inputs_and_hidden, len(output_biases)], np.int64)
    parameters = np.zeros(network.parameter_count(widths), np.float32)
    decays = np.zeros_like(parameters)
    for weights, _ in network.layers(parameters, widths):
        weights[:] = rng.normal(0, math.sqrt(2 / weights.shape[1]), weights.shape)
    last_weights, last_biases = network.layers(parameters, widths)[-1]
    last_weights *= 0.05
    last_biases[:] = output_biases
    for weights, _ in network.layers(decays, widths):
        weights[:] = decay

    moments, room = np.zeros((2, len(parameters)), np.float32), network.workspace(widths, BATCH)
    for first in range(0, steps, _DRAWN):
        count = min(_DRAWN, steps - first)
        inputs, targets = draw(rng, count * BATCH)
        batches, labels = (
            np.ascontiguousarray(table.reshape(-1, count, BATCH).transpose(1, 0, 2), np.float32)
            for table in (inputs, targets)
        )
        for step, (batch, label) in enumerate(zip(batches, labels, strict=True), first + 1):
            outputs = network.forward(parameters, widths, batch, room)
            gradient = network.backward(parameters, widths, slopes(outputs, label), room)
            schedule = min(1, step / _WARM_UP) * (1 + math.cos(math.pi * step / steps)) / 2
            network.adamw(parameters, gradient, moments, decays, rate * schedule, step)
        advance(count)
    return {"widths": widths, "parameters": parameters}
