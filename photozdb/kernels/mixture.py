"""p(z) as a mixture of Gaussians in y = ln(1+z), cut off at z = 0 and at `z_top`.

A network's outputs for K components are K logits, K means and K log widths. `unpack` makes of them a block with
`PARTS` items for each component. The kernels take and give redshifts, never y.
"""

from typing import Any, NamedTuple

import numpy as np

from photozdb.kernels.compiled import inline, kernel, subroutine
from photozdb.kernels.lanes import (
    LANES,
    absolute,
    blocks,
    exp,
    get,
    load,
    log,
    maximum,
    minimum,
    normal_cdf,
    put,
    splat,
    sqrt,
    store,
    where,
)
from photozdb.kernels.network import read_block

# y per unit of a mean's output: y varies by about this much, and networks learn best at unit scale.
MEAN_SCALE = 0.25
_NARROWEST = 0.002
# Added to each variance before finding a peak, which then holds the most probability within 0.1(1+z).
_SMOOTHING = 0.006
# The estimate then leans towards the heavier edge of that window: so far in y for a unit of difference in density,
# after this much smoothing.
_LEAN, _EDGE_SMOOTHING = 0.008, 0.0004
# A narrow peak lies well within any such window, and is smoothed by only this share of its own variance.
_NARROW_SMOOTHING = 0.3
# A broad one is smoothed more, by this times the variance that it has to spare, which makes fewer outliers.
_BROAD_SMOOTHING = 5.0
# The widths in y up to which a peak is narrow, and from which it is broad.
_NARROW, _BROAD = 0.023, 0.04
# A second peak lies at least this far from the first in y, and has at least these odds.
_SEPARATION, _LEAST_ODDS = 0.1, 0.05
_BELOW, _ABOVE, _ROOT_TWO_PI = np.log(0.9), np.log(1.1), np.sqrt(2 * np.pi)
PARTS = 4
_WEIGHT, _MEAN, _WIDTH, _SHARPNESS = range(PARTS)


class Mixtures(NamedTuple):
    """The p(z) of some rows."""

    # (rows / LANES, PARTS × components, LANES)
    blocks: np.ndarray
    # (1 or more, rows). The first holds the estimates, and a row without one gets NaN for every answer.
    z_phot: np.ndarray
    z_top: float


@subroutine
def unpack(outputs: np.ndarray, low: float, high: float, block: np.ndarray) -> None:
    """Fill `block` from a block of a network's outputs, with the means held between low and high."""
    count = len(block) // PARTS
    highest, total = splat(-np.inf), splat(0.0)
    for k in range(count):
        highest = maximum(get(outputs, k), highest)
    for k in range(count):
        weight = exp(maximum(get(outputs, k) - highest, -20.0))
        total += weight
        width = _NARROWEST + exp(minimum(get(outputs, 2 * count + k), 1.0))
        put(block, PARTS * k + _WEIGHT, weight)
        put(block, PARTS * k + _MEAN, minimum(maximum(get(outputs, count + k) * MEAN_SCALE, low), high))
        put(block, PARTS * k + _WIDTH, width)
        put(block, PARTS * k + _SHARPNESS, 1.0 / width)
    for k in range(0, len(block), PARTS):
        put(block, k + _WEIGHT, get(block, k + _WEIGHT) / total)


@kernel
def _unpack_table(outputs: np.ndarray, z_top: float) -> np.ndarray:
    mixtures = blocks((outputs.shape[1] + LANES - 1) // LANES, len(outputs) // 3 * PARTS)
    block = blocks(1, len(outputs))[0]
    for index in range(len(mixtures)):
        read_block(outputs, index * LANES, block)
        unpack(block, 0.0, np.log1p(z_top), mixtures[index])
    return mixtures


def from_outputs(outputs: np.ndarray, z_top: float) -> Mixtures:
    """From a network's (outputs, rows). Their estimates are left at 0."""
    return Mixtures(_unpack_table(outputs, z_top), np.zeros((1, outputs.shape[1]), np.float32), z_top)


@inline
def _add(table: np.ndarray, item: int, start: int, amount: Any) -> None:
    store(table, item, start, load(table, item, start) + amount)


@kernel
def loss_gradients(outputs: np.ndarray, z_spec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For z_spec, (labels, rows): minus the log density of y, up to a constant, and its gradient at the outputs.

    A row's gradients are summed over its labels.
    """
    count = len(outputs) // 3
    losses, gradients = np.zeros(z_spec.shape, np.float32), np.zeros(outputs.shape, np.float32)
    scratch = blocks(2, PARTS * count)
    block, terms = scratch[0], scratch[1]
    for start in range(0, outputs.shape[1], LANES):
        read_block(outputs, start, terms)
        unpack(terms, -np.inf, np.inf, block)
        for label in range(len(z_spec)):
            y = log(load(z_spec, label, start) + 1.0)
            # The floor lets a wrong label go, where it would otherwise drag a component after it.
            density = splat(1e-6)
            for k in range(0, len(block), PARTS):
                put(terms, k, _term(block, k, y))
                density += get(terms, k)
            store(losses, label, start, 0.0 - log(density))
            inverse = 1.0 / density
            for component in range(count):
                k = PARTS * component
                share, sharpness = get(terms, k) * inverse, get(block, k + _SHARPNESS)
                share = where(share > 1e-10, share, 0.0)
                t = (y - get(block, k + _MEAN)) * sharpness
                _add(gradients, component, start, get(block, k + _WEIGHT) * (1.0 - 1e-6 * inverse) - share)
                _add(gradients, count + component, start, share * t * sharpness * -MEAN_SCALE)
                _add(gradients, 2 * count + component, start, share * (1.0 - t * t) * (1.0 - _NARROWEST * sharpness))
    return losses, gradients


@inline
def _term(block: np.ndarray, k: int, y: Any) -> Any:
    """One component's density at y, times √(2π)."""
    t = (y - get(block, k + _MEAN)) * get(block, k + _SHARPNESS)
    return get(block, k + _WEIGHT) * get(block, k + _SHARPNESS) * exp(maximum(t * t * -0.5, -25.0))


@subroutine
def _mass_below(block: np.ndarray, y: Any) -> Any:
    mass = splat(0.0)
    for k in range(0, len(block), PARTS):
        mass += get(block, k + _WEIGHT) * normal_cdf((y - get(block, k + _MEAN)) * get(block, k + _SHARPNESS))
    return mass


@inline
def _ends(block: np.ndarray, z_top: float) -> tuple[Any, Any]:
    """The mass below z = 0, and that between there and the top."""
    below = _mass_below(block, splat(0.0))
    return below, _mass_below(block, splat(np.log1p(z_top))) - below


@inline
def weigh(block: np.ndarray, share: Any, z_top: float) -> None:
    """Scale one kind's components so that they hold `share` of a mixture of kinds, once that is cut off."""
    factor = share / _ends(block, z_top)[1]
    for k in range(0, len(block), PARTS):
        put(block, k + _WEIGHT, get(block, k + _WEIGHT) * factor)


@subroutine
def _smooth(block: np.ndarray, smoothed: np.ndarray, variance: Any) -> None:
    for k in range(0, len(block), PARTS):
        width = get(block, k + _WIDTH)
        sharpness = 1.0 / sqrt(width * width + variance)
        put(smoothed, k + _WEIGHT, get(block, k + _WEIGHT) * sharpness)
        put(smoothed, k + _MEAN, get(block, k + _MEAN))
        put(smoothed, k + _SHARPNESS, sharpness * sharpness * (0.5 / 16))


@inline
def _bell(gap: Any, precision: Any) -> Any:
    """exp(−t) as (1 − t/16)^16, which is near enough for finding a peak, and much quicker. `_smooth` has put the 16 in
    `precision`. The floor keeps products clear of subnormals."""
    value = maximum(1.0 - gap * gap * precision, 0.0625)
    for _ in range(4):
        value *= value
    return value


@subroutine
def _shift(smoothed: np.ndarray, y: Any) -> Any:
    """The next y of a mean shift."""
    pull, pulled = splat(0.0), splat(0.0)
    for k in range(0, len(smoothed), PARTS):
        mean, precision = get(smoothed, k + _MEAN), get(smoothed, k + _SHARPNESS)
        term = get(smoothed, k + _WEIGHT) * precision * _bell(y - mean, precision)
        pull += term
        pulled += term * mean
    return pulled / pull


@subroutine
def _height(smoothed: np.ndarray, y: Any) -> Any:
    """The smoothed density at y, times √(2π)."""
    height = splat(0.0)
    for k in range(0, len(smoothed), PARTS):
        height += get(smoothed, k + _WEIGHT) * _bell(y - get(smoothed, k + _MEAN), get(smoothed, k + _SHARPNESS))
    return height


@subroutine
def _climb(smoothed: np.ndarray, avoid: Any, steps: int) -> tuple[Any, Any]:
    """Climb from the best component that is well away from `avoid`. Gives y, and the last step's length."""
    best, y = splat(-1.0), avoid
    for k in range(0, len(smoothed), PARTS):
        mean = get(smoothed, k + _MEAN)
        density = _height(smoothed, mean)
        better = (density > best) & (absolute(mean - avoid) > 1.5 * _SEPARATION)
        best, y = where(better, density, best), where(better, mean, y)
    previous = y
    for _ in range(steps):
        previous, y = y, _shift(smoothed, y)
    return y, absolute(y - previous)


@inline
def _redshift(y: Any, z_top: float) -> Any:
    return minimum(maximum(exp(y) - 1.0, 0.0), z_top)


@inline
def _local_variance(block: np.ndarray, smoothed: np.ndarray, y: Any) -> Any:
    """The mean square distance from y of p(z), seen through the Gaussian that it was smoothed with."""
    total, squares = splat(0.0), splat(0.0)
    for k in range(0, len(block), PARTS):
        gap, precision = y - get(block, k + _MEAN), get(smoothed, k + _SHARPNESS)
        term, shrinkage = get(smoothed, k + _WEIGHT) * _bell(gap, precision), precision * (32 * _SMOOTHING)
        total += term
        squares += term * shrinkage * (get(block, k + _WIDTH) * get(block, k + _WIDTH) + gap * gap * shrinkage)
    return squares / total


@subroutine
def peak(block: np.ndarray, smoothed: np.ndarray, z_top: float, follows_width: bool, result: np.ndarray) -> None:
    """Fill a block with the estimate, the height of its peak, and the height at the redshift that the block held.

    The estimate is the middle of the best window, or the top of a narrow peak.
    """
    _smooth(block, smoothed, splat(_SMOOTHING))
    y = _climb(smoothed, splat(-1.0), np.int64(4))[0]
    put(result, 1, _height(smoothed, y))
    put(result, 2, _height(smoothed, log(maximum(get(result, 0), 0.0) + 1.0)))
    top, breadth = y, splat(1.0)
    if follows_width:
        variance = _local_variance(block, smoothed, y)
        breadth = maximum((sqrt(variance) - _NARROW) / (_BROAD - _NARROW), 0.0)
        wider = (variance - _BROAD * _BROAD) * _BROAD_SMOOTHING + _SMOOTHING
        _smooth(block, smoothed, where(breadth < 1.0, variance * _NARROW_SMOOTHING, wider))
        top = _shift(smoothed, _shift(smoothed, y))
    _smooth(block, smoothed, splat(_EDGE_SMOOTHING))
    lean = (_height(smoothed, y - _BELOW) - _height(smoothed, y - _ABOVE)) * (_LEAN / _ROOT_TWO_PI)
    put(result, 0, _redshift(top + where(breadth < 1.0, (y + lean - top) * breadth, lean), z_top))


@inline
def _blank(mixtures: Mixtures, start: int) -> Any:
    """Added to an answer, this makes it NaN in the rows that get none."""
    return load(mixtures.z_phot, 0, start) * 0.0


@subroutine
def _odds(block: np.ndarray, y: Any, z_top: float, inside: Any) -> Any:
    low, high = maximum(y + _BELOW, 0.0), minimum(y + _ABOVE, np.log1p(z_top))
    return minimum(maximum((_mass_below(block, high) - _mass_below(block, low)) / inside, 0.0), 1.0)


@subroutine
def _quantile(block: np.ndarray, share: Any, z_top: float, below: Any, inside: Any) -> Any:
    """By bisection, which makes sure that quantiles rise."""
    wanted = below + inside * share
    low, width, mass_low, mass_high = splat(0.0), np.log1p(z_top), below, below + inside
    for _ in range(12):
        width /= 2
        mass = _mass_below(block, low + width)
        short = mass < wanted
        low = where(short, low + width, low)
        mass_low, mass_high = where(short, mass, mass_low), where(short, mass_high, mass)
    between = minimum(maximum((wanted - mass_low) / (mass_high - mass_low), 0.0), 1.0)
    return _redshift(low + between * width, z_top)


@kernel
def summary(mixtures: Mixtures, result: np.ndarray) -> None:
    """Fill (5, rows): the 16th, 50th and 84th percentiles, the odds of the estimate, and the second peak or NaN."""
    smoothed, z_top = blocks(1, mixtures.blocks.shape[1])[0], mixtures.z_top
    for start in range(0, result.shape[1], LANES):
        block, blank = mixtures.blocks[start // LANES], _blank(mixtures, start)
        below, inside = _ends(block, z_top)
        for item in range(3):
            store(result, item, start, _quantile(block, splat(0.16 + 0.34 * item), z_top, below, inside) + blank)
        _smooth(block, smoothed, splat(_SMOOTHING))
        first = log(maximum(load(mixtures.z_phot, 0, start), 0.0) + 1.0)
        second, last_step = _climb(smoothed, first, np.int64(9))
        # A shoulder of the first peak is still sliding towards it.
        distinct = (absolute(second - first) > _SEPARATION) & (last_step < 0.002)
        distinct = distinct & (_odds(block, second, z_top, inside) > _LEAST_ODDS)
        store(result, 3, start, _odds(block, first, z_top, inside) + blank)
        store(result, 4, start, where(distinct, _redshift(second, z_top), np.nan) + blank)


@kernel
def quantiles(mixtures: Mixtures, shares: np.ndarray) -> np.ndarray:
    """Change `shares`, (points, rows) in float32, to the redshifts below which they lie."""
    for start in range(0, shares.shape[1], LANES):
        block = mixtures.blocks[start // LANES]
        below, inside = _ends(block, mixtures.z_top)
        for point in range(len(shares)):
            z = _quantile(block, load(shares, point, start), mixtures.z_top, below, inside)
            store(shares, point, start, z + _blank(mixtures, start))
    return shares


@kernel
def cdf(mixtures: Mixtures, redshifts: np.ndarray) -> np.ndarray:
    """(points, rows) -> (points, rows): the probability below each redshift."""
    result, z_top = redshifts.astype(np.float32), mixtures.z_top
    for start in range(0, result.shape[1], LANES):
        block = mixtures.blocks[start // LANES]
        below, inside = _ends(block, z_top)
        for point in range(len(result)):
            given = load(result, point, start)
            z = maximum(given, 0.0)
            share = (_mass_below(block, log(minimum(z, z_top) + 1.0)) - below) / inside
            share = where(z < z_top, minimum(maximum(share, 0.0), 1.0), 1.0)
            store(result, point, start, where(given == given, share, np.nan) + _blank(mixtures, start))
    return result


@kernel(nogil=False)
def between(below: np.ndarray) -> np.ndarray:
    """The probability between two ends, from the (2, rows) of it below them."""
    for row in range(below.shape[1]):
        below[1, row] = 0 if below[1, row] < below[0, row] else below[1, row] - below[0, row]
    return below[1]


@subroutine
def _exponential_moment(mean: Any, variance: Any, power: float, z_top: float) -> Any:
    """The integral of (1+z)^power times a Gaussian in y, between the ends."""
    shifted, sharpness = mean + variance * power, 1.0 / sqrt(variance)
    inside = normal_cdf((np.log1p(z_top) - shifted) * sharpness) - normal_cdf((0.0 - shifted) * sharpness)
    return exp((mean + shifted) * (0.5 * power)) * inside


@kernel
def means(mixtures: Mixtures, result: np.ndarray) -> np.ndarray:
    """Fill (1, rows)."""
    for start in range(0, result.shape[1], LANES):
        block, total = mixtures.blocks[start // LANES], _blank(mixtures, start)
        for k in range(0, len(block), PARTS):
            variance = get(block, k + _WIDTH) * get(block, k + _WIDTH)
            total += get(block, k + _WEIGHT) * _exponential_moment(get(block, k + _MEAN), variance, 1.0, mixtures.z_top)
        store(result, 0, start, total / _ends(block, mixtures.z_top)[1] - 1.0)
    return result


@kernel
def cde(mixtures: Mixtures, z_spec: np.ndarray) -> np.ndarray:
    """Change `z_spec`, (1, rows) in float32, to ∫p² − 2p(z_spec). A product of two Gaussians is a third."""
    z_top = mixtures.z_top
    for start in range(0, z_spec.shape[1], LANES):
        block, z = mixtures.blocks[start // LANES], load(z_spec, 0, start)
        y, at_truth, square = log(maximum(z, 0.0) + 1.0), splat(0.0), splat(0.0)
        for j in range(0, len(block), PARTS):
            at_truth += _term(block, j, y)
            first_mean, first_variance = get(block, j + _MEAN), get(block, j + _WIDTH) * get(block, j + _WIDTH)
            for k in range(0, j + 1, PARTS):
                gap, variance = get(block, k + _MEAN) - first_mean, get(block, k + _WIDTH) * get(block, k + _WIDTH)
                precision = 1.0 / (first_variance + variance)
                overlap = get(block, j + _WEIGHT) * get(block, k + _WEIGHT) * (1.0 if j == k else 2.0)
                overlap = maximum(overlap, 1e-20) * sqrt(precision) * exp(maximum(gap * gap * precision * -0.5, -20.0))
                share = first_variance * precision
                square += overlap * _exponential_moment(first_mean + gap * share, variance * share, -1.0, z_top)
        inside = _ends(block, z_top)[1]
        at_truth = where(z > z_top, 0.0, at_truth / (z + 1.0))
        store(z_spec, 0, start, (square / inside - at_truth * 2.0) / (inside * _ROOT_TWO_PI) + _blank(mixtures, start))
    return z_spec


@kernel
def densities(mixtures: Mixtures, cells: np.ndarray) -> np.ndarray:
    """(rows, cells): the mean of p(z) in each. `cells` is (3, cells): their ends in y, and 1 over their width in z."""
    n_rows, n_cells = mixtures.z_phot.shape[1], cells.shape[1]
    result, inside = np.zeros((n_rows, n_cells), np.float32), blocks(1, 1)[0]
    for start in range(0, n_rows, LANES):
        block = mixtures.blocks[start // LANES]
        put(inside, 0, _ends(block, mixtures.z_top)[1] + _blank(mixtures, start))
        # Here the lanes hold cells, so that each component need visit only those near it.
        for lane in range(min(LANES, n_rows - start)):
            for k in range(0, len(block), PARTS):
                weight, mean = block[k + _WEIGHT, lane] / inside[0, lane], block[k + _MEAN, lane]
                reach, sharpness = 5 * block[k + _WIDTH, lane], block[k + _SHARPNESS, lane]
                for first in range(0, n_cells if weight > 1e-7 else 0, LANES):
                    if cells[0, first] < mean + reach and cells[1, min(first + LANES, n_cells) - 1] > mean - reach:
                        low, high = load(cells, 0, first) - mean, load(cells, 1, first) - mean
                        mass = maximum(normal_cdf(high * sharpness) - normal_cdf(low * sharpness), 0.0)
                        _add(result, start + lane, first, mass * load(cells, 2, first) * weight)
            for cell in range(n_cells if np.isnan(inside[0, lane]) else 0):
                result[start + lane, cell] = np.nan
    return result
