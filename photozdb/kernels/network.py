"""A small ReLU network: its forward pass, its gradient and its AdamW step.

`widths` lists the inputs and then each layer's units, which are multiples of 4. `parameters` is flat: for
each layer, its (units, inputs) weights and then its biases. Rows lie along the last axis of every table.
"""

import numpy as np

from photozdb.kernels.compiled import Arrays, checked, inline, kernel, require
from photozdb.kernels.lanes import LANES, load, maximum, splat, store, where


def layers(parameters: np.ndarray, widths: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Views of each layer's weights and biases."""
    return [_layer.py_func(parameters, widths, index) for index in range(len(widths) - 1)]


def parameter_count(widths: np.ndarray) -> int:
    return int(((widths[:-1] + 1) * widths[1:]).sum())


class Network:
    def __init__(self, arrays: Arrays, n_inputs: int) -> None:
        self.widths = widths = checked(arrays, "widths", np.int64, None)
        sound = len(widths) > 1 and ((widths > 0) & (widths <= 4096)).all() and not (widths[1:] % 4).any()
        require(sound and widths[0] == n_inputs, "a network has impossible layers")
        self.parameters = checked(arrays, "parameters", np.float32, parameter_count(widths))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """(inputs, rows) -> (outputs, rows)."""
        return forward(self.parameters, self.widths, inputs, workspace(self.widths, LANES))


def workspace(widths: np.ndarray, n_rows: int) -> np.ndarray:
    """Room for the activations of `n_rows` rows, which `backward` reads."""
    return np.empty((-(-n_rows // LANES), len(widths), max(widths.tolist()), LANES), np.float32)


@inline
def _layer(parameters: np.ndarray, widths: np.ndarray, index: int) -> tuple[np.ndarray, np.ndarray]:
    start = 0
    for earlier in range(index):
        start += (widths[earlier] + 1) * widths[earlier + 1]
    n_in, n_out = widths[index], widths[index + 1]
    middle = start + n_in * n_out
    return parameters[start:middle].reshape((n_out, n_in)), parameters[middle : middle + n_out]


@inline
def _add_product(left: np.ndarray, right: np.ndarray, target: np.ndarray, column: int) -> None:
    """target += left @ right, in the lanes from `column` on. Four rows at a time share each load."""
    for row in range(0, left.shape[0], 4):
        a, b = load(target, row, column), load(target, row + 1, column)
        c, d = load(target, row + 2, column), load(target, row + 3, column)
        for inner in range(left.shape[1]):
            shared = load(right, inner, column)
            a += shared * left[np.uint64(row), inner]
            b += shared * left[np.uint64(row + 1), inner]
            c += shared * left[np.uint64(row + 2), inner]
            d += shared * left[np.uint64(row + 3), inner]
        store(target, row, column, a)
        store(target, row + 1, column, b)
        store(target, row + 2, column, c)
        store(target, row + 3, column, d)


@kernel
def forward(parameters: np.ndarray, widths: np.ndarray, inputs: np.ndarray, room: np.ndarray) -> np.ndarray:
    outputs = np.empty((widths[-1], inputs.shape[1]), np.float32)
    last = len(widths) - 2
    for start in range(0, inputs.shape[1], LANES):
        activations = room[start // LANES % len(room)]
        source = activations[0]
        for unit in range(widths[0]):
            store(source, unit, 0, load(inputs, unit, start))
        for index in range(last + 1):
            weights, biases = _layer(parameters, widths, index)
            target = activations[index + 1]
            for unit in range(len(biases)):
                store(target, unit, 0, splat(biases[unit]))
            _add_product(weights, source, target, 0)
            for unit in range(len(biases)):
                if index < last:
                    store(target, unit, 0, maximum(load(target, unit, 0), 0.0))
                else:
                    store(outputs, unit, start, load(target, unit, 0))
            source = target
    return outputs


@kernel
def backward(parameters: np.ndarray, widths: np.ndarray, slopes: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The gradient summed over rows, from the loss's `slopes` at the outputs of the last `forward`."""
    gradient = np.zeros_like(parameters)
    bias_lanes = np.zeros(room.shape[1:], np.float32)
    above, below = np.empty(room.shape[2:], np.float32), np.empty(room.shape[2:], np.float32)
    transposed = np.zeros((LANES, room.shape[2]), np.float32)
    for start in range(0, slopes.shape[1], LANES):
        for unit in range(widths[-1]):
            store(above, unit, 0, load(slopes, unit, start))
        for index in range(len(widths) - 2, -1, -1):
            n_in, n_out = widths[index], widths[index + 1]
            source, bias_sums = room[start // LANES, index], bias_lanes[index]
            for unit in range(n_out):
                store(bias_sums, unit, 0, load(bias_sums, unit, 0) + load(above, unit, 0))
            for unit in range(n_in):
                for lane in range(LANES):
                    transposed[lane, unit] = source[unit, lane]
            for column in range(0, n_in, LANES):
                _add_product(above[:n_out], transposed, _layer(gradient, widths, index)[0], column)
            if index > 0:
                below[:] = 0
                _add_product(_layer(parameters, widths, index)[0].T, above, below, 0)
                for unit in range(n_in):
                    store(above, unit, 0, where(load(source, unit, 0) > 0.0, load(below, unit, 0), 0.0))
    for index in range(len(widths) - 1):
        biases = _layer(gradient, widths, index)[1]
        for unit in range(len(biases)):
            biases[unit] = bias_lanes[index, unit].sum()
    return gradient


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
