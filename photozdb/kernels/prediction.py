"""From a clean table to estimates and flags, each in one call that lets go of the GIL."""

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
# Below this share a kind all but never has the highest peak, so the estimate alone takes one network in most rows.
_CONTENDING_SHARE = 0.2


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
    # For each p(z), whether its estimate's smoothing follows its width.
    follows_width: np.ndarray
    # Where the components of each p(z) start in a block of mixtures, and where the last ones end.
    starts: np.ndarray
    z_top: float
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
def _apply(network: Network, inputs: np.ndarray, activations: np.ndarray) -> int:
    """Gives the block of `activations` that holds its outputs."""
    standardise(inputs, network.scale, activations[0])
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
        suspects &= bits(get(activations[_apply(model.vega, inputs, activations)], 0) > 0.0)
    for row in range(start, min(start + LANES, len(flags)) if suspects else start):
        if suspects >> (row - start) & 1:
            drop_wise(clean, flags, model.wise, row)
    return suspects != 0


@inline
def _classify(
    model: Networks,
    inputs: np.ndarray,
    activations: np.ndarray,
    start: int,
    blank: Any,
    shares: np.ndarray,
    answers: np.ndarray,
) -> None:
    """Store the kinds' probabilities, and multiply the share of each p(z) by that of its kind."""
    probabilities, n_kinds = activations[_apply(model.classifier, inputs, activations)], len(model.kinds)
    softmax(probabilities, n_kinds)
    for item in range(P_KINDS, len(answers)):
        store(answers, item, start, blank)
    for place in range(n_kinds):
        store(answers, P_KINDS + model.kinds[place], start, get(probabilities, place) + blank)
    for density in range(len(shares)):
        put(shares, density, get(shares, density) * get(probabilities, n_kinds - len(shares) + density))


@inline
def _estimate(
    model: Networks,
    density: int,
    inputs: np.ndarray,
    shares: np.ndarray,
    activations: np.ndarray,
    mixtures: np.ndarray,
    z_phot: np.ndarray,
    scratch: np.ndarray,
    rows: np.ndarray,
    heights: np.ndarray,
) -> None:
    """Run one kind's network. Where its peak is the highest so far, that becomes the row's estimate.

    Unless the `mixtures` are to be kept, only the rows in which it stands a chance are gathered and run.
    """
    network, n_rows, first = model.densities[density], len(z_phot), model.starts[density]
    size = model.starts[density + 1] - first
    gathered, block, smoothed, peaks = scratch[0][: inputs.shape[1]], scratch[1][:size], scratch[2][:size], scratch[3]
    count = 0
    for row in range(n_rows):
        rows[count] = row
        count += (shares[row // LANES, density, row % LANES] > _CONTENDING_SHARE) | (len(mixtures) > 0)
    for start in range(0, count, LANES):
        for lane in range(LANES if count < n_rows else 0):
            row = np.uint64(rows[min(start + lane, count - 1)])
            for item in range(inputs.shape[1]):
                gathered[item, lane] = inputs[row // np.uint64(LANES), item, row % np.uint64(LANES)]
        if len(mixtures):
            block = mixtures[start // LANES][first : first + size]
        outputs = activations[_apply(network, gathered if count < n_rows else inputs[start // LANES], activations)]
        mixture.unpack(outputs, 0.0, np.log1p(model.z_top), block)
        for lane in range(min(LANES, count - start)):
            peaks[0, lane] = z_phot[rows[start + lane]]
        z, height, at_rival = mixture.peak(block, smoothed, model.z_top, model.follows_width[density], get(peaks, 0))
        put(peaks, 0, z)
        put(peaks, 1, height)
        put(peaks, 2, at_rival)
        for lane in range(min(LANES, count - start)):
            row = rows[start + lane]
            share = shares[row // LANES, density, row % LANES]
            # The peak so far stands on whatever this kind has at the same redshift.
            is_first, excess = np.isnan(z_phot[row]), share * (peaks[1, lane] - peaks[2, lane])
            if (share > _CONTENDING_SHARE) & (is_first | (excess > heights[row])):
                z_phot[row], heights[row] = peaks[0, lane], share * peaks[1, lane]
        if len(mixtures) and shares.shape[1] > 1:
            weight = get(shares[start // LANES], density)
            mixture.weigh(block, where(weight > _LEAST_SHARE, weight, 0.0), model.z_top)


@kernel
def predict(
    model: Networks,
    clean: np.ndarray,
    flags: np.ndarray,
    kinds: np.ndarray,
    answers: np.ndarray,
    keeps_mixtures: bool,
    rows: np.ndarray,
) -> np.ndarray:
    """Fill `answers`, and give the rows' mixtures or none. `kinds` is empty if no row's is known."""
    n_blocks, n_densities = (len(flags) + LANES - 1) // LANES, model.serves.shape[1]
    all_inputs, all_shares = blocks(n_blocks, model.densities[0].widths[0]), blocks(n_blocks, n_densities)
    activations = blocks(2, model.widest)
    for index in range(n_blocks):
        start, inputs, shares = index * LANES, all_inputs[index], all_shares[index]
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
            _classify(model, inputs, activations, start, blank, shares, answers)
        total = blank
        for density in range(n_densities):
            total += get(shares, density)
        for density in range(n_densities):
            put(shares, density, get(shares, density) / total)
        store(answers, P_TARGET, start, where(total > 1.0, 1.0, total))
        store(answers, Z_PHOT, start, splat(np.nan))

    scratch, heights = blocks(4, model.widest + model.starts[n_densities]), blocks(1, n_blocks).ravel()
    mixtures = blocks(n_blocks if keeps_mixtures else 0, model.starts[n_densities])
    for density in range(n_densities):
        _estimate(
            model, density, all_inputs, all_shares, activations, mixtures, answers[Z_PHOT], scratch, rows, heights
        )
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
            logit = get(activations[_apply(novelty.contaminants, inputs, activations)], 0)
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
