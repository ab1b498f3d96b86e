"""From a clean table to estimates and flags, each in one call that lets go of the GIL."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from photozdb.kernels import mixture
from photozdb.kernels.compiled import Arrays, checked, kernel, read_only, require, subroutine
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

# The rows of `predict`'s answers. With several kinds, the probability of each follows them.
Z_PHOT, P_TARGET, P_KINDS = range(3)
# The rows of `judge`'s verdicts: the log density of the training rows at each row, 1 where it is fainter than they
# are, and the probability that it is no contaminant.
LOG_DENSITY, IS_FAINTER, P_WANTED = range(3)
# The networks of `predict`. The first one's output is above 0 where W1 and W2 look like Vega magnitudes, the second
# tells the kinds, and each of the rest gives the p(z) of one kind.
VEGA, CLASSIFIER, DENSITIES = range(3)
# A kind's p(z) is left out below this share, which keeps products clear of subnormals.
_LEAST_SHARE = 1e-6
# Below this share a kind all but never has the highest peak, so the estimate alone takes one network in most rows.
_CONTENDING_SHARE = 0.2
_MOST_LAYERS = 8


def checked_scale(arrays: Arrays, layout: Layout) -> np.ndarray:
    scale = checked(arrays, "scale", np.float32, 2, input_counts(layout)[0])
    require((scale[1] > 0).all(), "an input has no scale")
    return scale


class Networks(NamedTuple):
    """Stored networks that take the same inputs, one along each array's first axis, padded with zeros."""

    # The centre and spread of each measurement.
    scales: np.ndarray
    # How many widths follow, which is 0 for a network that the model lacks; and those widths.
    shapes: np.ndarray
    parameters: np.ndarray
    widest: int

    @classmethod
    def of(cls, networks: Sequence[Arrays | None], layout: Layout) -> "Networks":
        n_measurements, n_inputs = input_counts(layout)
        scales = np.zeros((len(networks), 2, n_measurements), np.float32)
        shapes, stored = np.zeros((len(networks), 1 + _MOST_LAYERS), np.int64), {}
        for which, arrays in enumerate(networks):
            if arrays is not None:
                widths = checked(arrays, "widths", np.int64, None)
                sound = 1 < len(widths) <= _MOST_LAYERS and ((widths > 0) & (widths <= 4096)).all()
                require(
                    sound and widths[0] == n_inputs and not (widths[1:] % 4).any(), "a network has impossible layers"
                )
                scales[which], shapes[which, : 1 + len(widths)] = checked_scale(arrays, layout), (len(widths), *widths)
                stored[which] = checked(arrays, "parameters", np.float32, parameter_count(widths))
        parameters = np.zeros((len(networks), max(map(len, stored.values()), default=0)), np.float32)
        for which, values in stored.items():
            parameters[which, : len(values)] = values
        return cls(read_only(scales), read_only(shapes), read_only(parameters), max(int(shapes.max()), n_inputs))


class Kinds(NamedTuple):
    # Those that the classifier tells apart. Those with a p(z) come last.
    codes: np.ndarray
    # (1 + kinds, densities): 1 where that p(z) is part of the answer for a row of unknown kind, or of that kind.
    serves: np.ndarray
    # Where the components of each p(z) start in a block of mixtures, and where the last ones end.
    starts: np.ndarray
    # Bit j is set if the smoothing of the jth p(z) follows its width.
    follows_width: int
    z_top: float


class Novelty(NamedTuple):
    """A Gaussian mixture of the scaled inputs of the training rows."""

    scale: np.ndarray
    means: np.ndarray
    roots: np.ndarray
    heights: np.ndarray
    # For each band, the magnitude beyond which a row is fainter than the training set.
    faint: np.ndarray


@subroutine
def _apply(networks: Networks, which: int, inputs: np.ndarray, activations: np.ndarray) -> int:
    """Gives the block of `activations` that holds the outputs."""
    shape = networks.shapes[which]
    zeros = standardise(inputs, networks.scales[which], activations[0])
    return propagate(networks.parameters[which], shape[1 : 1 + shape[0]], activations, zeros)


@subroutine
def _classify(
    networks: Networks,
    layout: Layout,
    wise: tuple[int, int],
    kinds: Kinds,
    clean: np.ndarray,
    flags: np.ndarray,
    given: np.ndarray,
    start: int,
    answers: np.ndarray,
    inputs: np.ndarray,
    shares: np.ndarray,
    activations: np.ndarray,
) -> None:
    """For the rows from `start` on, fill the blocks of their `inputs` and of the `shares` of each p(z), and store
    their probabilities."""
    encode(clean, start, layout, inputs)
    suspects = 0
    for band in wise:
        if band >= 0 and networks.shapes[VEGA, 0]:
            suspects |= bits(load(clean, band, start) < NOT_DETECTED)
    if suspects:
        suspects &= bits(get(activations[_apply(networks, np.int64(VEGA), inputs, activations)], 0) > 0.0)
    if suspects:
        for lane in range(LANES):
            if (suspects >> lane & 1) & (start + lane < len(flags)):
                drop_wise(clean, flags, wise, start + lane)
        encode(clean, start, layout, inputs)

    # Added to an answer, this makes it NaN in the rows that get none.
    blank = where(enough_bands(clean, start, layout.bands), 0.0, np.nan)
    probabilities, n_kinds, total = activations[0], len(kinds.codes), blank
    if n_kinds > 1:
        probabilities = activations[_apply(networks, np.int64(CLASSIFIER), inputs, activations)]
        softmax(probabilities, n_kinds)
        for item in range(P_KINDS, len(answers)):
            store(answers, item, start, blank)
        for place in range(n_kinds):
            store(answers, P_KINDS + kinds.codes[place], start, get(probabilities, place) + blank)
    for density in range(len(shares)):
        for lane in range(LANES):
            kind = given[start + lane] if start + lane < len(given) else -1
            shares[density, lane] = kinds.serves[(kind + 1) & 3, density]
        if n_kinds > 1:
            put(shares, density, get(shares, density) * get(probabilities, n_kinds - len(shares) + density))
        total += get(shares, density)
    for density in range(len(shares)):
        put(shares, density, get(shares, density) / total)
    store(answers, P_TARGET, start, where(total > 1.0, 1.0, total))
    store(answers, Z_PHOT, start, splat(np.nan))


@subroutine
def _gather(inputs: np.ndarray, rows: np.ndarray, block: np.ndarray) -> None:
    """Fill a block from the blocks of `inputs`, with the first of these rows. Spare lanes repeat one."""
    for lane in range(LANES):
        row = np.uint64(rows[lane if lane < len(rows) else 0])
        for item in range(len(block)):
            block[item, lane] = inputs[row // np.uint64(LANES), item, row % np.uint64(LANES)]


@kernel
def predict(
    networks: Networks,
    layout: Layout,
    wise: tuple[int, int],
    kinds: Kinds,
    clean: np.ndarray,
    flags: np.ndarray,
    given: np.ndarray,
    keeps_mixtures: bool,
    answers: np.ndarray,
    rows: np.ndarray,
) -> Any:
    """Fill `answers`, and give the rows' mixtures if they are kept. `given` holds each row's kind, or is empty.

    A row's estimate is the highest of its kinds' peaks. Unless the mixtures are kept, a kind's network runs only on
    the rows in which it stands a chance, which are listed in `rows`.
    """
    n_rows, n_blocks, n_densities = len(flags), (len(flags) + LANES - 1) // LANES, len(kinds.starts) - 1
    inputs, shares = blocks(n_blocks, networks.shapes[DENSITIES, 1]), blocks(n_blocks, n_densities)
    activations, heights = blocks(2, networks.widest), blocks(n_blocks, 1)
    for index in range(n_blocks):
        outputs = answers, inputs[index], shares[index], activations
        _classify(networks, layout, wise, kinds, clean, flags, given, index * LANES, *outputs)

    mixtures = blocks(n_blocks if keeps_mixtures else 0, kinds.starts[n_densities])
    gathered, peaks, z_phot = blocks(1, inputs.shape[1])[0], blocks(1, 3)[0], answers[Z_PHOT]
    for density in range(n_densities):
        first, last, count = kinds.starts[density], kinds.starts[density + 1], 0
        scratch = blocks(2, last - first)
        for row in range(n_rows):
            rows[count] = row
            count += (shares[row // LANES, density, row % LANES] > _CONTENDING_SHARE) | keeps_mixtures
        for start in range(0, count, LANES):
            chosen, source = rows[:count][start : start + LANES], inputs[start // LANES]
            if count < n_rows:
                _gather(inputs, chosen, gathered)
                source = gathered
            block = mixtures[start // LANES][first:last] if keeps_mixtures else scratch[0]
            raw = activations[_apply(networks, DENSITIES + density, source, activations)]
            mixture.unpack(raw, 0.0, np.log1p(kinds.z_top), block)
            for lane in range(len(chosen)):
                peaks[0, lane] = z_phot[chosen[lane]]
            mixture.peak(block, scratch[1], kinds.z_top, kinds.follows_width >> density & 1 == 1, peaks)
            for lane in range(len(chosen)):
                row = chosen[lane]
                share, height = shares[row // LANES, density, row % LANES], heights[row // LANES, 0, row % LANES]
                # The peak so far stands on whatever this kind has at the same redshift.
                is_higher = share * (peaks[1, lane] - peaks[2, lane]) > height
                if (share > _CONTENDING_SHARE) & ((z_phot[row] != z_phot[row]) | is_higher):
                    z_phot[row], heights[row // LANES, 0, row % LANES] = peaks[0, lane], share * peaks[1, lane]
            if keeps_mixtures & (n_densities > 1):
                weight = get(shares[start // LANES], density)
                mixture.weigh(block, where(weight > _LEAST_SHARE, weight, 0.0), kinds.z_top)
    return mixtures


@kernel
def judge(novelty: Novelty, contaminants: Networks, layout: Layout, clean: np.ndarray, verdicts: np.ndarray) -> None:
    """The density is that of the likeliest component, which in the tails is close to that of them all."""
    bands, means, roots = layout.bands, novelty.means, novelty.roots
    inputs, activations = blocks(1, 2 * len(bands))[0], blocks(2, contaminants.widest)
    features, offsets = activations[0], activations[1]
    for start in range(0, clean.shape[1], LANES):
        encode(clean, start, layout, inputs)
        standardise(inputs, novelty.scale, features)
        best, is_fainter, p_wanted = splat(-np.inf), splat(0.0), splat(1.0)
        for component in range(len(means)):
            score = splat(novelty.heights[component])
            for column in range(len(bands)):
                put(offsets, column, get(features, column) - means[component, column])
                whitened = splat(0.0)
                for row in range(column + 1):
                    whitened += get(offsets, row) * roots[component, row, column]
                score -= whitened * whitened * 0.5
            best = maximum(score, best)
        for place in range(len(bands)):
            value = load(clean, bands[place], start)
            is_fainter = where((value > novelty.faint[place]) & (value < NOT_DETECTED), 1.0, is_fainter)
        if contaminants.shapes[0, 0]:
            logit = get(activations[_apply(contaminants, np.int64(0), inputs, activations)], 0)
            p_wanted = where(enough_bands(clean, start, bands), sigmoid(logit), np.nan)
        store(verdicts, LOG_DENSITY, start, best)
        store(verdicts, IS_FAINTER, start, is_fainter)
        store(verdicts, P_WANTED, start, p_wanted)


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
