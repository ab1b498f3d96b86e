"""p(z) as a mixture of Gaussians in y = ln(1+z), cut off at z = 0 and at `z_top`.

A network's outputs for K components are a (3K, rows) table: K logits, K means and K log widths.
The kernels take that table as it is, and take and give redshifts, never y.
"""

from typing import Any

import numpy as np

from photozdb.kernels.compiled import inline, kernel
from photozdb.kernels.lanes import (
    LANES,
    absolute,
    exp,
    load,
    log,
    maximum,
    minimum,
    normal_cdf,
    splat,
    sqrt,
    store,
    where,
)

# y per unit of a mean's output: y varies by about this much, and networks learn best at unit scale.
MEAN_SCALE = 0.25
_NARROWEST = 0.002
# Added to each variance before finding a peak, which then holds the most probability within 0.1(1+z).
_SMOOTHING = 0.006
# The estimate then leans towards the heavier edge of that window: so far in y for a unit of difference in density,
# after this much smoothing. On training rows that gains 0.1 to 0.8 points of δ0.1, and costs 2 to 7 % in nmad.
_LEAN, _EDGE_SMOOTHING = 0.008, 0.0004
# A second peak lies at least this far from the first in y, and has at least these odds.
_SEPARATION, _LEAST_ODDS = 0.1, 0.05
_WEIGHT, _MEAN, _WIDTH, _SHARPNESS = range(4)


@inline
def _room(outputs: np.ndarray) -> np.ndarray:
    return np.empty((len(outputs) // 3 * 4, LANES), np.float32)


@inline
def _part(block: np.ndarray, component: int, which: int) -> Any:
    return load(block, 4 * component + which, 0)


@inline
def _unpack(outputs: np.ndarray, start: int, low: float, high: float, block: np.ndarray) -> None:
    """Fill `block` with the components of the rows from `start` on, their means held between low and high."""
    count = len(outputs) // 3
    highest, total = splat(-np.inf), splat(0.0)
    for k in range(count):
        highest = maximum(load(outputs, k, start), highest)
    for k in range(count):
        weight = exp(maximum(load(outputs, k, start) - highest, -20.0))
        total += weight
        mean = minimum(maximum(load(outputs, count + k, start) * MEAN_SCALE, low), high)
        width = _NARROWEST + exp(minimum(load(outputs, 2 * count + k, start), 1.0))
        store(block, 4 * k + _WEIGHT, 0, weight)
        store(block, 4 * k + _MEAN, 0, mean)
        store(block, 4 * k + _WIDTH, 0, width)
        store(block, 4 * k + _SHARPNESS, 0, 1.0 / width)
    for k in range(count):
        store(block, 4 * k + _WEIGHT, 0, _part(block, k, _WEIGHT) / total)


@inline
def _add(table: np.ndarray, row: int, start: int, amount: Any) -> None:
    store(table, row, start, load(table, row, start) + amount)


@kernel
def loss_slopes(outputs: np.ndarray, z_spec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For z_spec, (labels, rows): minus the log density of y, up to a constant, and its slope at each output.

    A row's slopes are summed over its labels.
    """
    count = len(outputs) // 3
    losses, slopes = np.empty_like(z_spec), np.zeros_like(outputs)
    block, shares = _room(outputs), np.empty((count, LANES), np.float32)
    for start in range(0, outputs.shape[1], LANES):
        _unpack(outputs, start, -np.inf, np.inf, block)
        for label in range(len(z_spec)):
            y = log(load(z_spec, label, start) + 1.0)
            # The floor lets a wrong label go, where it would otherwise drag a component after it.
            density = splat(1e-6)
            for k in range(count):
                t = (y - _part(block, k, _MEAN)) * _part(block, k, _SHARPNESS)
                term = _part(block, k, _WEIGHT) * _part(block, k, _SHARPNESS) * exp(maximum(t * t * -0.5, -25.0))
                store(shares, k, 0, term)
                density += term
            store(losses, label, start, 0.0 - log(density))
            inverse = 1.0 / density
            for k in range(count):
                share, sharpness = load(shares, k, 0) * inverse, _part(block, k, _SHARPNESS)
                share = where(share > 1e-10, share, 0.0)
                t = (y - _part(block, k, _MEAN)) * sharpness
                _add(slopes, k, start, _part(block, k, _WEIGHT) * (1.0 - 1e-6 * inverse) - share)
                _add(slopes, count + k, start, share * t * sharpness * -MEAN_SCALE)
                _add(slopes, 2 * count + k, start, share * (1.0 - t * t) * (1.0 - _NARROWEST * sharpness))
    return losses, slopes


@inline
def _smooth(block: np.ndarray, smoothed: np.ndarray, variance: float) -> None:
    for k in range(len(block) // 4):
        width = _part(block, k, _WIDTH)
        sharpness = 1.0 / sqrt(width * width + variance)
        store(smoothed, 4 * k + _WEIGHT, 0, _part(block, k, _WEIGHT) * sharpness)
        store(smoothed, 4 * k + _MEAN, 0, _part(block, k, _MEAN))
        store(smoothed, 4 * k + _SHARPNESS, 0, sharpness * sharpness * (0.5 / 16))


@inline
def _shift(smoothed: np.ndarray, y: Any) -> Any:
    """The next y of a mean shift."""
    pull, pulled = splat(0.0), splat(0.0)
    for k in range(len(smoothed) // 4):
        mean, precision = _part(smoothed, k, _MEAN), _part(smoothed, k, _SHARPNESS)
        term = _part(smoothed, k, _WEIGHT) * precision * _bell(y - mean, precision)
        pull += term
        pulled += term * mean
    return pulled / pull


@inline
def _bell(gap: Any, precision: Any) -> Any:
    """exp(−t) as (1 − t/16)^16, which is near enough for finding a peak, and much quicker. `_smooth` has put the 16 in
    `precision`. The floor keeps products clear of subnormals."""
    value = maximum(1.0 - gap * gap * precision, 0.0625)
    for _ in range(4):
        value *= value
    return value


@inline
def _height(smoothed: np.ndarray, y: Any) -> Any:
    """The smoothed density at y, times √(2π)."""
    height = splat(0.0)
    for k in range(len(smoothed) // 4):
        height += _part(smoothed, k, _WEIGHT) * _bell(y - _part(smoothed, k, _MEAN), _part(smoothed, k, _SHARPNESS))
    return height


@inline
def _climb(smoothed: np.ndarray, avoid: Any, steps: int) -> tuple[Any, Any]:
    """Climb from the best component that is well away from `avoid`. Gives y, and the last step's length."""
    best, y = splat(-1.0), avoid
    for start in range(len(smoothed) // 4):
        mean = _part(smoothed, start, _MEAN)
        density = _height(smoothed, mean)
        better = (density > best) & (absolute(mean - avoid) > 1.5 * _SEPARATION)
        best, y = where(better, density, best), where(better, mean, y)
    previous = y
    for _ in range(steps):
        previous, y = y, _shift(smoothed, y)
    return y, absolute(y - previous)


@inline
def _mass_below(block: np.ndarray, y: Any) -> Any:
    mass = splat(0.0)
    for k in range(len(block) // 4):
        mass += _part(block, k, _WEIGHT) * normal_cdf((y - _part(block, k, _MEAN)) * _part(block, k, _SHARPNESS))
    return mass


@inline
def _ends(block: np.ndarray, top: float) -> tuple[Any, Any]:
    """The mass below z = 0, and that between there and the top."""
    below = _mass_below(block, splat(0.0))
    return below, _mass_below(block, splat(top)) - below


@inline
def _odds(block: np.ndarray, y: Any, top: float, inside: Any) -> Any:
    low, high = maximum(y + np.log(0.9), 0.0), minimum(y + np.log(1.1), top)
    return minimum(maximum((_mass_below(block, high) - _mass_below(block, low)) / inside, 0.0), 1.0)


@inline
def _redshift(y: Any, z_top: float) -> Any:
    return minimum(maximum(exp(y) - 1.0, 0.0), z_top)


@kernel
def peak(outputs: np.ndarray, z_top: float) -> np.ndarray:
    """(1, rows): the estimate."""
    z_phot = np.empty((1, outputs.shape[1]), np.float32)
    block, smoothed = _room(outputs), _room(outputs)
    for start in range(0, outputs.shape[1], LANES):
        _unpack(outputs, start, 0.0, np.log1p(z_top), block)
        _smooth(block, smoothed, _SMOOTHING)
        y = _climb(smoothed, splat(-1.0), 4)[0]
        _smooth(block, smoothed, _EDGE_SMOOTHING)
        y += (_height(smoothed, y - np.log(0.9)) - _height(smoothed, y - np.log(1.1))) * (_LEAN / np.sqrt(2 * np.pi))
        store(z_phot, 0, start, _redshift(y, z_top))
    return z_phot


@kernel
def odds_and_second_peak(outputs: np.ndarray, z_top: float, z_phot: np.ndarray) -> np.ndarray:
    """(2, rows): the probability within 0.1(1+z) of `z_phot`, and the second peak or NaN."""
    result = np.empty((2, outputs.shape[1]), np.float32)
    block, smoothed, top = _room(outputs), _room(outputs), np.log1p(z_top)
    for start in range(0, outputs.shape[1], LANES):
        _unpack(outputs, start, 0.0, top, block)
        _smooth(block, smoothed, _SMOOTHING)
        inside = _ends(block, top)[1]
        first = log(load(z_phot, 0, start) + 1.0)
        second, last_step = _climb(smoothed, first, 9)
        # A shoulder of the first peak is still sliding towards it.
        distinct = (absolute(second - first) > _SEPARATION) & (last_step < 0.002)
        distinct = distinct & (_odds(block, second, top, inside) > _LEAST_ODDS)
        store(result, 0, start, _odds(block, first, top, inside))
        store(result, 1, start, where(distinct, _redshift(second, z_top), np.nan))
    return result


@kernel
def cdf(outputs: np.ndarray, z_top: float, redshifts: np.ndarray) -> np.ndarray:
    """(points, rows) -> (points, rows): the probability below each redshift."""
    redshifts = redshifts.astype(np.float32)
    result = np.empty_like(redshifts)
    block, top = _room(outputs), np.log1p(z_top)
    for start in range(0, outputs.shape[1], LANES):
        _unpack(outputs, start, 0.0, top, block)
        below, inside = _ends(block, top)
        for point in range(len(redshifts)):
            given = load(redshifts, point, start)
            z = maximum(given, 0.0)
            share = (_mass_below(block, log(minimum(z, z_top) + 1.0)) - below) / inside
            share = where(z < z_top, minimum(maximum(share, 0.0), 1.0), 1.0)
            store(result, point, start, where(given == given, share, np.nan))
    return result


@kernel
def densities(outputs: np.ndarray, z_top: float, edges: np.ndarray) -> np.ndarray:
    """(rows, cells): the mean of p(z) between each pair of `edges`, which rise from 0 to `z_top`."""
    n_rows, n_cells = outputs.shape[1], len(edges) - 1
    result = np.zeros((n_rows, n_cells), np.float32)
    # Here the lanes hold cells, so that each component need visit only those near it.
    cells = np.vstack((np.log1p(edges[:-1]), np.log1p(edges[1:]), 1 / np.diff(edges))).astype(np.float32)
    block, inside, top = _room(outputs), np.empty((1, LANES), np.float32), np.log1p(z_top)
    for start in range(0, n_rows, LANES):
        _unpack(outputs, start, 0.0, top, block)
        store(inside, 0, 0, _ends(block, top)[1])
        for lane in range(min(LANES, n_rows - start)):
            for k in range(len(block) // 4):
                weight, mean = block[4 * k + _WEIGHT, lane] / inside[0, lane], block[4 * k + _MEAN, lane]
                reach, sharpness = 5 * block[4 * k + _WIDTH, lane], block[4 * k + _SHARPNESS, lane]
                for first in range(0, n_cells if weight > 1e-7 else 0, LANES):
                    if cells[0, first] < mean + reach and cells[1, min(first + LANES, n_cells) - 1] > mean - reach:
                        low, high = (
                            (load(cells, 0, first) - mean) * sharpness,
                            (load(cells, 1, first) - mean) * sharpness,
                        )
                        mass = maximum(normal_cdf(high) - normal_cdf(low), 0.0)
                        _add(result, start + lane, first, mass * load(cells, 2, first) * weight)
    return result


@kernel
def quantiles(outputs: np.ndarray, z_top: float, shares: np.ndarray) -> np.ndarray:
    """(points, rows) -> (points, rows): the inverse of `cdf`. Bisection makes sure that quantiles rise."""
    result = np.empty_like(shares)
    block, top = _room(outputs), np.log1p(z_top)
    for start in range(0, outputs.shape[1], LANES):
        _unpack(outputs, start, 0.0, top, block)
        below, inside = _ends(block, top)
        for point in range(len(shares)):
            wanted = below + inside * load(shares, point, start)
            low, width, mass_low, mass_high = splat(0.0), top, below, below + inside
            for _ in range(12):
                width /= 2
                mass = _mass_below(block, low + width)
                short = mass < wanted
                low = where(short, low + width, low)
                mass_low, mass_high = where(short, mass, mass_low), where(short, mass_high, mass)
            between = minimum(maximum((wanted - mass_low) / (mass_high - mass_low), 0.0), 1.0)
            store(result, point, start, _redshift(low + between * width, z_top))
    return result


@kernel
def summary(outputs: np.ndarray, z_top: float, z_phot: np.ndarray) -> np.ndarray:
    """(5, rows): the 16th, 50th and 84th percentiles, the odds and the second peak."""
    shares = np.empty((3, outputs.shape[1]), np.float32)
    shares[0], shares[1], shares[2] = 0.16, 0.5, 0.84
    return np.concatenate((quantiles(outputs, z_top, shares), odds_and_second_peak(outputs, z_top, z_phot)))
