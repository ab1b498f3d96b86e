"""`p_target`: a small network that tells a model's objects from contaminants, such as quasars from stars.

It sees colours alone. Samples of the two are rarely equally deep, and it would learn that from a magnitude.
"""

import numpy as np

from photozdb.console import progress
from photozdb.kernels.compiled import Arrays, brief
from photozdb.kernels.lanes import LANES, exp, load, store
from photozdb.kernels.network import Network
from photozdb.methods import descent, encoding
from photozdb.photometry.features import Photometry

_JITTER = 0.03


@brief
def _probability(outputs: np.ndarray) -> np.ndarray:
    # Layers come in fours; only the first output is used.
    result = np.empty((1, outputs.shape[1]), np.float32)
    for start in range(0, outputs.shape[1], LANES):
        store(result, 0, start, 1.0 / (1.0 + exp(0.0 - load(outputs, 0, start))))
    return result[0]


def _slopes(outputs: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    slopes = np.zeros_like(outputs)
    slopes[0] = _probability(outputs) - is_target[0]
    return slopes


def fit(photometry: Photometry, scale: Arrays, targets: np.ndarray, contaminants: np.ndarray, seed: int) -> Arrays:
    """From clean tables of the two kinds. Their sizes set the prior."""
    clean = np.hstack([targets, contaminants])
    encode, sample = encoding.Encoder(scale, photometry), encoding.Sampler(clean, np.arange(0))
    n_colours = len(clean) - 1

    def draw(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        chosen = rng.integers(clean.shape[1], size=count)
        inputs = encode(sample(rng, chosen))[1:]
        inputs[:n_colours] += _JITTER * rng.standard_normal((n_colours, count), np.float32)
        return inputs, chosen < targets.shape[1]

    steps = int(np.clip(clean.shape[1] // 3, 500, 40_000))
    with progress("Learning the contaminants", steps) as advance:
        return descent.train(
            [2 * len(clean) - 1, 48, 48],
            np.zeros(4),
            draw,
            _slopes,
            steps=steps,
            decay=0.05,
            rate=6e-3,
            rng=np.random.default_rng(seed),
            advance=advance,
        )


class Classifier:
    def __init__(self, arrays: Arrays, n_bands: int) -> None:
        self._network = Network(arrays, 2 * n_bands - 1)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """p_target, from an Encoder's inputs."""
        return _probability(self._network(inputs[1:]))
