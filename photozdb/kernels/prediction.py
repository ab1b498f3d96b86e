"""From a clean table to estimates and flags. Each block of rows goes all the way while it is in the cache."""

from typing import Any, NamedTuple

import numpy as np

from photozdb.kernels import mixture
from photozdb.kernels.compiled import Arrays, checked, inline, kernel, read_only, require, subroutine
from photozdb.kernels.inputs import (
    FLAG_CONTAMINANT,
    FLAG_NO_ESTIMATE,
    FLAG_OUT_OF_RANGE,
    FLAG_UNFAMILIAR,
    FLAG_VEGA,
    NOT_DETECTED,
    Layout,
    drop_wise,
    encode,
    enough_bands,
    input_counts,
    standardise,
)
from photozdb.kernels.lanes import LANES, bits, blocks, get, load, maximum, put, splat, store, where
from photozdb.kernels.network import parameter_count, propagate, sigmoid, softmax

# The rows of `predict`'s answers. A probability for each kind follows them.
Z_PHOT, P_TARGET, P_KINDS = range(3)
# The rows of `judge`'s verdicts: the log density of the training rows at each row, 1 where it is fainter than they
# are, and the probability that it is no contaminant.
LOG_DENSITY, IS_FAINTER, P_WANTED = range(3)
# A kind's p(z) is left out below this share, which keeps products clear of subnormals.
_LEAST_SHARE = 1e-6


def checked_scale(arrays: Arrays, layout: Layout) -> np.ndarray:
    scale = checked(arrays, "scale", np.float32, 2, input_counts(layout)[0])
    require((scale[1] > 0).all(), "an input has no scale")
    return scale


class Network(NamedTuple):
    """A stored network, with the centre and spread of each measurement that it takes."""

    scale: np.ndarray
    widths: np.ndarray
    parameters: np.ndarray

    @classmethod
    def of(cls, arrays: Arrays | None, layout: Layout) -> "Network":
        """An absent one has no layers, so that one compiled kernel serves models with and without it."""
        if arrays is None:
            return cls(*map(read_only, (np.empty((2, 0), np.float32), np.empty(0, np.int64), np.empty(0, np.float32))))
        widths = checked(arrays, "widths", np.int64, None)
        sound = len(widths) > 1 and ((widths > 0) & (widths <= 4096)).all() and not (widths[1:] % 4).any()
        require(sound and widths[0] == input_counts(layout)[1], "a network has impossible layers")
        parameters = checked(arrays, "parameters", np.float32, parameter_count(widths))
        return cls(checked_scale(arrays, layout), widths, parameters)


class Networks(NamedTuple):
    """All that `predict` needs of a model."""

    layout: Layout
    wise: tuple[int, int]
    # Its first output is above 0 where W1 and W2 look like Vega magnitudes.
    vega: Network
    classifier: Network
    # The classifier's kinds. Those with a p(z) come last.
    kinds: np.ndarray
    # One for each kind with a p(z).
    densities: tuple[Network, Network]
    # (1 + kinds, densities): 1 where that p(z) is part of the answer for a row of unknown kind, or of that kind.
    serves: np.ndarray
    # For each p(z), 1 if its peaks count as broad whatever their width, and else 0.
    is_broad: np.ndarray
    z_top: float
    n_components: int
    widest: int


class Novelty(NamedTuple):
    """All that `judge` needs of a model: a Gaussian mixture of its training rows, and what tells contaminants."""

    layout: Layout
    scale: np.ndarray
    means: np.ndarray
    roots: np.ndarray
    heights: np.ndarray
    # For each band of the layout, the magnitude beyond which a row is fainter than the training set.
    faint: np.ndarray
    contaminants: Network
    widest: int


@subroutine
def _apply(network: Network, inputs: np.ndarray, activations: np.ndarray) -> np.ndarray:
    standardise(inputs[: network.widths[0]], network.scale, activations[0])
    return propagate(network.parameters, network.widths, activations)


@subroutine
def _drop_vega(
    model: Networks, clean: np.ndarray, flags: np.ndarray, start: int, inputs: np.ndarray, activations: np.ndarray
) -> bool:
    """Whether any of these rows lost its WISE bands."""
    suspects = 0
    for band in model.wise:
        suspects |= bits(load(clean, band, start) < NOT_DETECTED) if band >= 0 else 0
    if suspects:
        suspects &= bits(get(_apply(model.vega, inputs, activations), 0) > 0.0)
    for row in range(start, min(start + LANES, len(flags)) if suspects else start):
        if suspects >> (row - start) & 1:
            drop_wise(clean, flags, model.wise, row)
    return suspects != 0


@kernel
def predict(model: Networks, clean: np.ndarray, flags: np.ndarray, kinds: np.ndarray, answers: np.ndarray) -> Any:
    """Fill `answers`, and give the rows' mixtures. `kinds` is empty if none is known."""
    n_rows, n_kinds, n_densities = len(flags), len(model.kinds), model.serves.shape[1]
    mixtures = blocks((n_rows + LANES - 1) // LANES, mixture.PARTS * model.n_components)
    scratch, activations = blocks(3, max(model.widest, mixtures.shape[1])), blocks(2, model.widest)
    inputs, smoothed, shares = scratch[0], scratch[1], scratch[2]
    for start in range(0, n_rows, LANES):
        encode(clean, start, model.layout, inputs)
        if len(model.vega.widths) and _drop_vega(model, clean, flags, start, inputs, activations):
            encode(clean, start, model.layout, inputs)
        # Added to an answer, this makes it NaN in the rows that get none.
        blank = where(enough_bands(clean, start, model.layout.bands), 0.0, np.nan)

        for density in range(n_densities):
            put(shares, density, splat(model.serves[0, density]))
            for row in range(start, min(start + LANES, len(kinds))):
                shares[density, row - start] = model.serves[(kinds[row] + 1) & 3, density]
        if len(model.classifier.widths):
            probabilities = _apply(model.classifier, inputs, activations)
            softmax(probabilities, n_kinds)
            for item in range(P_KINDS, len(answers)):
                store(answers, item, start, blank)
            for place in range(n_kinds):
                store(answers, P_KINDS + model.kinds[place], start, get(probabilities, place) + blank)
            for density in range(n_densities):
                put(shares, density, get(shares, density) * get(probabilities, n_kinds - n_densities + density))
        total = splat(0.0)
        for density in range(n_densities):
            total += get(shares, density)
        blank = where(total > 0.0, blank, np.nan)
        store(answers, P_TARGET, start, where(total > 1.0, 1.0, total) + blank)

        block, first, least_breadth = mixtures[start // LANES], 0, splat(0.0)
        for density in range(n_densities):
            network, share = model.densities[density], get(shares, density) / total
            part = block[first : first + network.widths[len(network.widths) - 1] // 3 * mixture.PARTS]
            mixture.unpack(_apply(network, inputs, activations), 0.0, np.log1p(model.z_top), part)
            if n_densities > 1:
                mixture.weigh(part, where(share > _LEAST_SHARE, share, 0.0), model.z_top)
            first += len(part)
            least_breadth += share * model.is_broad[density]
        z_phot = mixture.peak(block, smoothed[: len(block)], model.z_top, least_breadth)
        store(answers, Z_PHOT, start, z_phot + blank)
    return mixtures


@inline
def _log_density(novelty: Novelty, features: np.ndarray, offsets: np.ndarray) -> Any:
    """That of the likeliest component, which in the tails is close to that of them all."""
    best = splat(-np.inf)
    for component in range(len(novelty.means)):
        score = splat(novelty.heights[component])
        for column in range(novelty.means.shape[1]):
            put(offsets, column, get(features, column) - novelty.means[component, column])
            whitened = splat(0.0)
            for row in range(column + 1):
                whitened += get(offsets, row) * novelty.roots[component, row, column]
            score -= whitened * whitened * 0.5
        best = maximum(score, best)
    return best


@kernel
def judge(novelty: Novelty, clean: np.ndarray, verdicts: np.ndarray) -> None:
    bands = novelty.layout.bands
    inputs, activations = blocks(1, 2 * len(bands))[0], blocks(2, novelty.widest)
    for start in range(0, clean.shape[1], LANES):
        encode(clean, start, novelty.layout, inputs)
        standardise(inputs, novelty.scale, activations[0])
        store(verdicts, LOG_DENSITY, start, _log_density(novelty, activations[0], activations[1]))
        is_fainter, p_target = splat(0.0), splat(1.0)
        for place in range(len(bands)):
            value = load(clean, bands[place], start)
            is_fainter = where((value > novelty.faint[place]) & (value < NOT_DETECTED), 1.0, is_fainter)
        if len(novelty.contaminants.widths):
            logit = get(_apply(novelty.contaminants, inputs, activations), 0)
            p_target = where(enough_bands(clean, start, bands), sigmoid(logit), np.nan)
        store(verdicts, IS_FAINTER, start, is_fainter)
        store(verdicts, P_WANTED, start, p_target)


@kernel(nogil=False)
def complete_flags(answers: np.ndarray, verdicts: np.ndarray, threshold: float, flags: np.ndarray) -> None:
    """Add the last three flags, and change P_WANTED to the row's whole `p_target`."""
    for row in range(len(flags)):
        has_estimate = answers[Z_PHOT, row] == answers[Z_PHOT, row]
        is_unfamiliar = (verdicts[LOG_DENSITY, row] < threshold) | (verdicts[IS_FAINTER, row] > 0)
        verdicts[P_WANTED, row] = verdicts[P_WANTED, row] * answers[P_TARGET, row] if has_estimate else np.nan
        flags[row] |= FLAG_UNFAMILIAR * is_unfamiliar if has_estimate else FLAG_NO_ESTIMATE
        flags[row] |= FLAG_CONTAMINANT * (verdicts[P_WANTED, row] < 0.5)


@kernel(nogil=False)
def count_flags(flags: np.ndarray, clean: np.ndarray, wise: int) -> tuple[int, int, int, int, int]:
    """The rows with flags 4, 8, 32 and 64, and those that were allowed to keep the band `wise`."""
    out_of_range = vega = unfamiliar = contaminant = believed = 0
    for row in range(len(flags)):
        out_of_range += flags[row] & FLAG_OUT_OF_RANGE != 0
        vega += flags[row] & FLAG_VEGA != 0
        unfamiliar += flags[row] & FLAG_UNFAMILIAR != 0
        contaminant += flags[row] & FLAG_CONTAMINANT != 0
    for row in range(len(flags) if wise >= 0 else 0):
        believed += clean[wise, row] < NOT_DETECTED
    return out_of_range, vega, unfamiliar, contaminant, believed
