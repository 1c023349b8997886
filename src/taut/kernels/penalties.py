"""The arithmetic of every penalty.

A penalty reaches kernels as `shape`, `table` and `blocks`. Coefficient j is charged for its size
`u = unit[j] * |b[j]|` at strength `alpha * factor[j]`. Groups add `alpha * weight * norm(factor * u)`.
`blocks` lists the coordinates group by group in its first row, and in its second where each one's group ends
in that list. Without groups it is `None`, and their code is not compiled.
Loops over a group index it, since a slice is slow.
"""

import numpy as np
from numpy import uint64

from taut.kernels.compile import ZERO, formula, kernel, subroutine
from taut.kernels.layout import (
    ELASTIC,
    FACTOR,
    GROUP_WEIGHT,
    GROUPED,
    KIND,
    L1,
    L2,
    LOWER,
    MCP,
    PARAMETER,
    POWER,
    UNIT,
    UPPER,
)
from taut.support.types import Array, Numbers

_TINY = 1e-300  # where a power above 1 has a minimum too small to store, zero stands for it


@formula
def scalar(shape: Numbers, strength: float, size: float) -> tuple[float, float, float]:
    """The penalty's value, slope and second derivative at `size`; at 0, from the right."""
    kind, k = shape[KIND], shape[PARAMETER]
    if strength == 0:
        return 0.0, 0.0, 0.0
    if kind == ELASTIC:
        l1, l2 = strength * shape[L1], strength * shape[L2]
        return (l1 + l2 * size / 2) * size, l1 + l2 * size, l2
    if kind == POWER:
        floor = max(size, _TINY)
        slope = strength * floor ** (k - 1)
        return slope * size / k, slope, max(min(slope * (k - 1) / floor, 1e100), -1e100)
    flat = k * strength
    if kind == MCP:
        if size < flat:
            return strength * size - size * size / (2 * k), strength - size / k, -1 / k
        return flat * strength / 2, 0.0, 0.0
    if size <= strength:
        return strength * size, strength, 0.0
    top = (k + 1) * strength * strength / 2
    if size < flat:
        return top - (flat - size) ** 2 / (2 * (k - 1)), (flat - size) / (k - 1), -1 / (k - 1)
    return top, 0.0, 0.0


@formula
def least_subgradient(gradient: float, coef: float, slope: float, lower: float, upper: float) -> float:
    """The objective's subgradient nearest to zero, for a penalty whose slope away from zero is `slope`."""
    rising = gradient + (slope if coef >= 0 else -slope)
    falling = gradient - (slope if coef <= 0 else -slope)
    if rising < 0 and coef < upper:
        return rising
    if falling > 0 and coef > lower:
        return falling
    return 0.0 if gradient == gradient else gradient


@formula
def divisor(
    shape: Numbers, factor: float, unit: float, group_weight: float, alpha: float, floor: float
) -> float:
    """What the certificate divides a coordinate's violation by."""
    share = shape[L1] + shape[GROUPED] if factor == 0 else (shape[L1] + group_weight) * factor * unit
    return max(alpha * share, floor)


@subroutine
def _add_groups(shape: Numbers, table: Array, blocks: Array, alpha: float, coef: Array, gradient: Array,
                out: Array) -> None:  # fmt: skip
    """Turn the least subgradient `out` of the ungrouped part into that of the whole penalty."""
    first = ZERO
    while first < blocks.shape[1]:
        last, strength = blocks[1, first], alpha * table[GROUP_WEIGHT, blocks[0, first]]
        squares = pull = 0.0
        for position in range(first, last if strength > 0 else first):
            j = uint64(blocks[0, uint64(position)])
            scale = table[FACTOR, j] * table[UNIT, j]
            squares, pull = squares + (scale * coef[j]) ** 2, pull + (out[j] / scale) ** 2
        share = strength / np.sqrt(squares if squares > 0 else pull)
        for position in range(first, last if strength > 0 else first):
            j = uint64(blocks[0, uint64(position)])
            if squares == 0:
                out[j] *= max(1 - share, 0.0)
            elif coef[j] != 0:
                scale, unit = table[FACTOR, j] * table[UNIT, j], table[UNIT, j]
                bend = share * scale**2 + alpha * shape[L2] * scale * unit
                out[j] = gradient[j] + bend * coef[j] + np.copysign(alpha * shape[L1] * scale, coef[j])
        first = last


@subroutine
def lane_residual(
    shape: Numbers, table: Array, blocks: Array | None, alpha: float, floor: float, coef: Array,
    gradient: Array, out: Array,
) -> float:  # fmt: skip
    """Write the least subgradient to `out`, and return the certificate."""
    for j in range(len(coef)):
        unit = table[UNIT, j]
        slope = unit * scalar(shape, alpha * table[FACTOR, j], unit * abs(coef[j]))[1]
        out[j] = least_subgradient(gradient[j], coef[j], slope, table[LOWER, j], table[UPPER, j])
    worst = squares = 0.0
    if blocks is not None:
        _add_groups(shape, table, blocks, alpha, coef, gradient, out)
    for position in range(len(coef)):
        k = uint64(position if blocks is None else blocks[0, position])
        share = out[k] / divisor(
            shape, table[FACTOR, k], table[UNIT, k], table[GROUP_WEIGHT, k], alpha, floor
        )
        squares += share**2
        end = position + 1 if blocks is None else blocks[1, position]
        if end == position + 1:
            worst, squares = max(worst, squares) if squares == squares else np.inf, 0.0
    return np.sqrt(worst)


@kernel
def residuals(
    shape: Numbers, table: Array, blocks: Array | None, alphas: Array, floor: float, coef: Array,
    gradient: Array, out: Array, kkt: Array,
) -> None:  # fmt: skip
    for lane in range(len(alphas)):
        kkt[lane] = lane_residual(
            shape, table, blocks, alphas[lane], floor, coef[lane], gradient[lane], out[lane]
        )


@subroutine
def lane_value(shape: Numbers, table: Array, blocks: Array | None, alpha: float, coef: Array) -> float:
    total = squares = 0.0
    for j in range(len(coef)):
        total += scalar(shape, alpha * table[FACTOR, j], table[UNIT, j] * abs(coef[j]))[0]
    if blocks is None:
        return total
    for position in range(len(coef)):
        k = uint64(blocks[0, position])
        squares += (table[FACTOR, k] * table[UNIT, k] * coef[k]) ** 2
        if blocks[1, position] == position + 1:
            total, squares = total + alpha * table[GROUP_WEIGHT, k] * np.sqrt(squares), 0.0
    return total


@kernel
def values(
    shape: Numbers, table: Array, blocks: Array | None, alphas: Array, coef: Array, out: Array
) -> None:
    for lane in range(len(alphas)):
        out[lane] = lane_value(shape, table, blocks, alphas[lane], coef[lane])


@kernel
def derivatives(
    shape: Numbers, table: Array, alphas: Array, coef: Array, slopes: Array, bends: Array
) -> None:
    """The first and second derivatives, in the size of each coefficient, of the part that is not grouped."""
    for lane in range(len(alphas)):
        for j in range(coef.shape[1]):
            unit = table[UNIT, j]
            _, slope, bend = scalar(shape, alphas[lane] * table[FACTOR, j], unit * abs(coef[lane, j]))
            slopes[lane, j], bends[lane, j] = unit * slope, unit**2 * bend


@kernel
def group_sums(group: Array, values: Array, out: Array) -> None:
    """For each lane and coordinate, the sum of `values` over the coordinate's group."""
    sums = np.empty(group.max() + 1 if len(group) else 0)
    for lane in range(len(values)):
        for label in range(len(sums)):
            sums[label] = 0.0
        for j in range(len(group)):
            sums[np.uint64(group[j])] += values[lane, j]
        for j in range(len(group)):
            out[lane, j] = sums[np.uint64(group[j])]
