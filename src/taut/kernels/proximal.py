"""Exact proximal steps, for every penalty."""

import numpy as np
from numpy import uint64

from taut.kernels.compile import ZERO, formula, kernel, subroutine
from taut.kernels.layout import (
    ELASTIC,
    FACTOR,
    GROUP_WEIGHT,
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
from taut.kernels.penalties import scalar
from taut.support.types import Array, Numbers


@subroutine
def _power_root(strength: float, q: float, target: float, curvature: float) -> float:
    """The largest u with curvature * (u - target) + strength * u**(q - 1) = 0, or 0 if there is none.

    In log u both terms are convex, so Newton's method from above falls to it without overshooting.
    """
    u = target if q < 1 else min(target, (curvature * target / strength) ** (1 / (q - 1)))
    for _ in range(100):
        if u <= 0:
            break
        slope = strength * u ** (q - 1)
        rate = curvature * u + (q - 1) * slope
        if rate <= 0:
            return 0.0
        step = (curvature * (u - target) + slope) / rate
        u *= np.exp(-step)
        if step < 1e-9:
            break
    return u


@subroutine
def _best_size(
    shape: Numbers, strength: float, target: float, curvature: float, most: float, at_zero: bool
) -> float:
    """The u in [0, most] that minimizes curvature * (u - target)**2 / 2 + penalty(u)."""
    kind, k = shape[KIND], shape[PARAMETER]
    if strength == 0 or target == 0:
        return min(target, most)
    excess = max(curvature * target - strength * shape[L1], 0.0)
    if kind == ELASTIC:
        return min(excess / (curvature + strength * shape[L2]), most)
    if kind == POWER:
        if k < 1 and curvature * target ** (2 - k) < strength:  # well inside the region where zero is best
            return 0.0
        root = min(_power_root(strength, k, target, curvature), most)
        if k > 1:
            return root
        candidates = (root, root, root)
    elif at_zero and excess == 0:  # a local minimum: leaving it would depend on who is in the working set
        return 0.0
    else:  # the minimum of each quadratic piece
        start, bend = (0.0, 1 / k) if kind == MCP else (strength, 1 / (k - 1))
        middle = (
            (curvature * target - k * strength * bend) / (curvature - bend) if curvature > bend else start
        )
        candidates = (
            min(excess / curvature, start),
            min(max(middle, start), k * strength),
            max(target, k * strength),
        )
    best, least = 0.0, 0.0
    for candidate in candidates:
        u = min(candidate, most)
        change = curvature * u * (u / 2 - target) + scalar(shape, strength, u)[0]
        if change < least:
            best, least = u, change
    return best


@formula
def scalar_prox(
    shape: Numbers,
    strength: float,
    unit: float,
    lower: float,
    upper: float,
    coef: float,
    gradient: float,
    curvature: float,
) -> float:
    target = coef - gradient / curvature
    most = unit * (upper if target > 0 else -lower)
    size = _best_size(shape, strength, unit * abs(target), curvature / unit**2, most, coef == 0)
    if size == most:
        return upper if target > 0 else lower
    return size / unit if target > 0 else -size / unit


@subroutine
def group_prox(
    shape: Numbers, table: Array, blocks: Array, first: int, alpha: float, curvature: float,
    coef: Array, gradient: Array, out: Array,
) -> None:  # fmt: skip
    """Step the group that starts at `first` in `blocks`. `curvature` is in the units of the group's norm."""
    squares, step, leader = 0.0, 1 / curvature, blocks[0, first]
    for position in range(first, blocks[1, first]):
        j = uint64(blocks[0, uint64(position)])
        scale = table[FACTOR, j] * table[UNIT, j]
        inverse = 1 / scale
        target = scale * coef[j] - gradient[j] * inverse * step
        size = max(abs(target) - alpha * shape[L1] * step, 0.0)
        size *= (table[UPPER, j] if target > 0 else table[LOWER, j]) != 0
        out[j] = np.copysign(size, target) * inverse
        squares += size * size
    shrink = max(1 - alpha * table[GROUP_WEIGHT, leader] * step / np.sqrt(squares), 0.0)
    shrink /= 1 + alpha * shape[L2] * step / table[FACTOR, leader]
    for position in range(first, blocks[1, first]):
        j = uint64(blocks[0, uint64(position)])
        out[j] = out[j] * shrink + 0.0  # which also clears the sign of a zero


@kernel
def proximal_step(
    shape: Numbers, table: Array, blocks: Array | None, alphas: Array, curvature: Array, coef: Array,
    gradient: Array, out: Array,
) -> None:  # fmt: skip
    """A proximal gradient step for each lane, with a step length of 1 / `curvature` in each coordinate."""
    for lane in range(len(alphas)):
        alpha, b, g, h, new = alphas[lane], coef[lane], gradient[lane], curvature[lane], out[lane]
        first, largest = ZERO, 0.0
        for position in range(len(b)):
            j = uint64(position if blocks is None else blocks[0, position])
            if table[GROUP_WEIGHT, j] == 0:
                strength, lower, upper = alpha * table[FACTOR, j], table[LOWER, j], table[UPPER, j]
                new[j] = scalar_prox(shape, strength, table[UNIT, j], lower, upper, b[j], g[j], h[j])
                first = position + 1
            elif blocks is not None:
                largest = max(largest, h[j] / (table[FACTOR, j] * table[UNIT, j]) ** 2)
                if blocks[1, position] == position + 1:
                    group_prox(shape, table, blocks, first, alpha, largest, b, g, new)
                    first, largest = position + 1, 0.0
