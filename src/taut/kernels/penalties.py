"""The arithmetic of every penalty.

A penalty reaches kernels as `shape`, `table` and `blocks`. Coefficient j is charged for its size
`u = unit[j] * |b[j]|` at strength `alpha * factor[j]`. Groups add `alpha * weight * norm(factor * u)`.
`blocks` lists the coordinates group by group in its first row, and marks with 1 in its second row where
a group ends. It is empty when there are no groups.
"""

import numpy as np

from taut.kernels.compile import ZERO, formula, kernel, subroutine
from taut.support.types import Array, Numbers

KIND, L1, L2, PARAMETER, GROUPED = range(5)  # entries of `shape`
ELASTIC, POWER, MCP, SCAD = range(4)  # kinds
FACTOR, UNIT, LOWER, UPPER, GROUP_WEIGHT = range(5)  # rows of `table`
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


@subroutine
def group_end(blocks: Array, start: int) -> int:
    while blocks[1, start] == 0:
        start += 1
    return start + 1


@subroutine
def group_norm(table: Array, members: Array, coef: Array) -> float:
    total = 0.0
    for j in members:
        total += (table[FACTOR, j] * table[UNIT, j] * coef[j]) ** 2
    return np.sqrt(total)


@formula
def divisor(
    shape: Numbers, factor: float, unit: float, group_weight: float, alpha: float, floor: float
) -> float:
    """What the certificate divides a coordinate's violation by."""
    share = shape[L1] + shape[GROUPED] if factor == 0 else (shape[L1] + group_weight) * factor * unit
    return max(alpha * share, floor)


@subroutine
def lane_residual(
    shape: Numbers,
    table: Array,
    blocks: Array,
    alpha: float,
    floor: float,
    coef: Array,
    gradient: Array,
    out: Array,
) -> float:
    """Write the least subgradient to `out`, and return the certificate."""
    for j in range(len(coef)):
        unit = table[UNIT, j]
        slope = unit * scalar(shape, alpha * table[FACTOR, j], unit * abs(coef[j]))[1]
        out[j] = least_subgradient(gradient[j], coef[j], slope, table[LOWER, j], table[UPPER, j])
    worst, start = 0.0, ZERO
    if blocks.shape[1] == 0:
        for j in range(len(coef)):
            share = abs(out[j]) / divisor(
                shape, table[FACTOR, j], table[UNIT, j], table[GROUP_WEIGHT, j], alpha, floor
            )
            worst = max(worst, share) if share == share else np.inf
    while start < blocks.shape[1]:
        members = blocks[0, start : group_end(blocks, start)]
        start += len(members)
        strength, norm = alpha * table[GROUP_WEIGHT, members[0]], group_norm(table, members, coef)
        pull = squares = 0.0
        if strength > 0 and norm == 0:
            for j in members:
                pull += (out[j] / (table[FACTOR, j] * table[UNIT, j])) ** 2
        for j in members:
            if pull > 0:
                out[j] *= max(1 - strength / np.sqrt(pull), 0.0)
            elif strength > 0 and coef[j] != 0:
                unit = table[UNIT, j]
                slope = unit * scalar(shape, alpha * table[FACTOR, j], unit * abs(coef[j]))[1]
                slope += strength * (table[FACTOR, j] * unit) ** 2 * abs(coef[j]) / norm
                out[j] = gradient[j] + (slope if coef[j] > 0 else -slope)
            squares += (
                out[j]
                / divisor(shape, table[FACTOR, j], table[UNIT, j], table[GROUP_WEIGHT, j], alpha, floor)
            ) ** 2
        worst = max(worst, np.sqrt(squares)) if squares == squares else np.inf
    return worst


@kernel
def residuals(
    shape: Numbers,
    table: Array,
    blocks: Array,
    alphas: Array,
    floor: float,
    coef: Array,
    gradient: Array,
    out: Array,
    kkt: Array,
) -> None:
    for lane in range(len(alphas)):
        kkt[lane] = lane_residual(
            shape, table, blocks, alphas[lane], floor, coef[lane], gradient[lane], out[lane]
        )


@subroutine
def lane_value(shape: Numbers, table: Array, blocks: Array, alpha: float, coef: Array) -> float:
    total, start = 0.0, ZERO
    for j in range(len(coef)):
        total += scalar(shape, alpha * table[FACTOR, j], table[UNIT, j] * abs(coef[j]))[0]
    while start < blocks.shape[1]:
        members = blocks[0, start : group_end(blocks, start)]
        start += len(members)
        total += alpha * table[GROUP_WEIGHT, members[0]] * group_norm(table, members, coef)
    return total


@kernel
def values(shape: Numbers, table: Array, blocks: Array, alphas: Array, coef: Array, out: Array) -> None:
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
