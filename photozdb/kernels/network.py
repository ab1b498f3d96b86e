"""A small ReLU network: its forward pass, its gradient and its AdamW step.

`widths` lists the inputs and then each layer's units, which are multiples of 4. `parameters` is flat: for
each layer, its (units, inputs) weights and then its biases. Rows lie along the last axis of every table.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from photozdb.kernels.compiled import inline, kernel, subroutine
from photozdb.kernels.lanes import LANES, REGISTERS, blocks, exp, get, load, maximum, put, splat, store, where

# Units that share each load of an input. Their sums must stay in registers, and leave some for that input.
_UNITS = 4 if REGISTERS > 4 else 2


def layers(parameters: np.ndarray, widths: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Views of each layer's weights and biases."""
    for n_in, n_out in pairwise(widths):
        weights, biases, parameters = np.split(parameters, [n_in * n_out, (n_in + 1) * n_out])
        yield weights.reshape(n_out, n_in), biases


def parameter_count(widths: np.ndarray) -> int:
    return int(((widths[:-1] + 1) * widths[1:]).sum())


def workspace(widths: np.ndarray, n_rows: int) -> np.ndarray:
    """For the activations of `n_rows` rows, which `backward` reads."""
    return np.empty((-(-n_rows // LANES), len(widths), max(widths.tolist()), LANES), np.float32)


@inline
def _multiply(
    matrix: np.ndarray,
    shape: tuple[int, int],
    strides: tuple[int, int],
    source: np.ndarray,
    biases: np.ndarray,
    floor: float,
    target: np.ndarray,
    zeros: int,
) -> None:
    """target = max(matrix @ source + biases, floor), for blocks and a flat matrix.

    The bits of `zeros` mark items of `source` that are 0 in every lane, and are passed over.
    """
    for first in range(0, shape[0], _UNITS):
        second, third, fourth = first + 1, first + 2 % _UNITS, first + 3 % _UNITS
        a, b = splat(biases[first]), splat(biases[second])
        c, d = splat(biases[third]), splat(biases[fourth])
        passed_over = zeros
        for inner in range(shape[1]):
            is_zero, passed_over = passed_over & 1, passed_over >> 1
            if is_zero:
                continue
            shared, column = get(source, inner), inner * strides[1]
            a += shared * matrix[np.uint64(first * strides[0] + column)]
            b += shared * matrix[np.uint64(second * strides[0] + column)]
            c += shared * matrix[np.uint64(third * strides[0] + column)]
            d += shared * matrix[np.uint64(fourth * strides[0] + column)]
        put(target, first, maximum(a, floor))
        put(target, second, maximum(b, floor))
        if _UNITS == 4:
            put(target, third, maximum(c, floor))
            put(target, fourth, maximum(d, floor))


@inline
def propagate(parameters: np.ndarray, widths: np.ndarray, activations: np.ndarray, zeros: int) -> int:
    """Layers take the blocks of `activations` in turn. The first holds the inputs; this gives that of the outputs."""
    start, last = 0, len(widths) - 1
    for layer in range(1, last + 1):
        n_in, n_out = widths[layer - 1], widths[layer]
        source, target = activations[(layer - 1) % len(activations)], activations[layer % len(activations)]
        weights, biases = parameters[start:], parameters[start + n_in * n_out :]
        _multiply(weights, (n_out, n_in), (n_in, 1), source, biases, 0.0 if layer < last else -np.inf, target, zeros)
        start, zeros = start + (n_in + 1) * n_out, 0
    return last % len(activations)


@kernel
def forward(parameters: np.ndarray, widths: np.ndarray, inputs: np.ndarray, workspace: np.ndarray) -> np.ndarray:
    """(inputs, rows) -> (outputs, rows)."""
    outputs = np.empty((widths[-1], inputs.shape[1]), np.float32)
    for start in range(0, inputs.shape[1], LANES):
        activations = workspace[start // LANES % len(workspace)]
        read_block(inputs, start, activations[0])
        block = activations[propagate(parameters, widths, activations, 0)]
        for unit in range(len(outputs)):
            store(outputs, unit, start, get(block, unit))
    return outputs


@inline
def read_block(table: np.ndarray, start: int, block: np.ndarray) -> None:
    for item in range(len(table)):
        put(block, item, load(table, item, start))


@kernel
def backward(parameters: np.ndarray, widths: np.ndarray, at_outputs: np.ndarray, workspace: np.ndarray) -> np.ndarray:
    """The loss's gradient summed over rows, from its gradient at the outputs of the last `forward`."""
    widest = workspace.shape[2]
    gradient, no_biases = np.zeros((1, len(parameters)), np.float32), np.zeros((1, widest), np.float32)[0]
    scratch, bias_sums = blocks(3, max(widest, LANES)), blocks(len(widths), widest)
    above, product, transposed = scratch[0], scratch[1], scratch[2]
    scratch.fill(0)
    bias_sums.fill(0)
    for start in range(0, at_outputs.shape[1], LANES):
        read_block(at_outputs, start, above)
        end = len(parameters)
        for layer in range(len(widths) - 1, 0, -1):
            n_in, n_out = widths[layer - 1], widths[layer]
            end -= (n_in + 1) * n_out
            source, sums = workspace[start // LANES, layer - 1], bias_sums[layer]
            for unit in range(n_out):
                put(sums, unit, get(sums, unit) + get(above, unit))
            # For the weights' gradient, the lanes hold inputs and the sum is over rows.
            for first in range(0, n_in, LANES):
                for column in range(LANES):
                    _transpose_row(source, first + column, n_in, transposed.ravel(), column)
                _multiply(above.ravel(), (n_out, LANES), (LANES, 1), transposed, no_biases, -np.inf, product, 0)
                for unit in range(n_out):
                    place = end + unit * n_in + first
                    store(gradient, 0, place, load(gradient, 0, place) + get(product, unit))
            if layer > 1:
                _multiply(parameters[end:], (n_in, n_out), (1, n_in), above, no_biases, -np.inf, product, 0)
                for unit in range(n_in):
                    put(above, unit, where(get(source, unit) > 0.0, get(product, unit), 0.0))
    end = 0
    for layer in range(1, len(widths)):
        end += (widths[layer - 1] + 1) * widths[layer]
        for unit in range(widths[layer]):
            for lane in range(LANES):
                gradient[0, end - widths[layer] + unit] += bias_sums[layer, unit, lane]
    return gradient[0]


@inline
def _transpose_row(source: np.ndarray, item: int, n_items: int, flat: np.ndarray, column: int) -> None:
    place = np.uint64(column)
    for lane in range(LANES):
        flat[np.uint64(lane * LANES) + place] = source[np.uint64(item), lane] if item < n_items else 0


@subroutine
def softmax(block: np.ndarray, count: int) -> None:
    """Turn a classifier's outputs into the probabilities of `count` classes. The last one's logit is taken as 0."""
    put(block, count - 1, splat(0.0))
    highest, total = splat(0.0), splat(0.0)
    for item in range(count):
        highest = maximum(get(block, item), highest)
    for item in range(count):
        put(block, item, exp(maximum(get(block, item) - highest, -40.0)))
        total += get(block, item)
    for item in range(count):
        put(block, item, get(block, item) / total)


@inline
def sigmoid(logit: Any) -> Any:
    """The first probability of a `softmax` over two classes."""
    return 1.0 / (1.0 + exp(0.0 - logit))


@kernel
def cross_entropy_gradients(outputs: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """At each output, for the right `classes`, (1, rows), out of `count`."""
    gradients, block = np.zeros(outputs.shape, np.float32), blocks(1, len(outputs))[0]
    for start in range(0, outputs.shape[1], LANES):
        read_block(outputs, start, block)
        softmax(block, count)
        for item in range(count - 1):
            error = get(block, item) - where(load(classes, 0, start) == item, 1.0, 0.0)
            store(gradients, item, start, where(error * error > 1e-16, error, 0.0))
    return gradients


@kernel
def adamw(
    parameters: np.ndarray,
    gradient: np.ndarray,
    moments: np.ndarray,
    decay: np.ndarray,
    rate: float,
    step: int,
) -> None:
    """One step, in place. `moments` is (2, parameters); `step` counts from 1."""
    f = np.float32
    first_scale, second_scale = f(1 / (1 - 0.9**step)), f(1 / (1 - 0.99**step))
    first, second = moments[0], moments[1]
    for index in range(len(parameters)):
        # The tiny terms keep a dead unit's numbers from turning subnormal, which is slow.
        first[index] = f(0.9) * first[index] + f(0.1) * gradient[index] + f(1e-18)
        second[index] = f(0.99) * second[index] + f(0.01) * gradient[index] * gradient[index] + f(1e-18)
        move = first[index] * first_scale / (np.sqrt(second[index] * second_scale) + f(1e-6))
        parameters[index] -= f(rate) * (move + decay[index] * parameters[index])
