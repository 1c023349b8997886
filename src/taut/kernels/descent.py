"""Exact proximal steps, and coordinate descent on a Gram matrix, for every penalty."""

import numpy as np
from numpy import uint64

from taut.kernels.compile import ZERO, formula, kernel, subroutine
from taut.kernels.penalties import (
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
    group_end,
    lane_residual,
    lane_value,
    scalar,
)  # fmt: skip
from taut.kernels.vectors import add_product, anderson, copy, remember
from taut.support.types import Array, Numbers

_HISTORY = 6  # sweeps between extrapolations
_GROUP_STEPS = 3  # proximal steps on a group's own block for each visit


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
def _prox(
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
def _group_prox(
    shape: Numbers, table: Array, members: Array, alpha: float, curvature: float, coef: Array, gradient: Array
) -> None:
    """Step a group's `coef` in place. `curvature` is in the units that the group's norm measures."""
    squares = 0.0
    for k, j in enumerate(members):
        scale = table[FACTOR, j] * table[UNIT, j]
        target = scale * coef[k] - gradient[k] / (scale * curvature)
        size = max(abs(target) - alpha * shape[L1] / curvature, 0.0)
        size *= (table[UPPER, j] if target > 0 else table[LOWER, j]) != 0
        coef[k] = (size if target > 0 else -size) / scale
        squares += size * size
    first = members[0]
    shrink = (
        max(1 - alpha * table[GROUP_WEIGHT, first] / (curvature * np.sqrt(squares)), 0.0)
        if squares > 0
        else 0.0
    )
    for k in range(len(members)):
        coef[k] *= shrink / (1 + alpha * shape[L2] / (table[FACTOR, first] * curvature))


@kernel
def proximal_step(
    shape: Numbers,
    table: Array,
    blocks: Array,
    alphas: Array,
    curvature: Array,
    coef: Array,
    gradient: Array,
    out: Array,
) -> None:
    """A proximal gradient step for each lane, with a step length of 1 / `curvature` in each coordinate."""
    for lane in range(len(alphas)):
        alpha, b, g, h, start = alphas[lane], coef[lane], gradient[lane], curvature[lane], ZERO
        for j in range(len(b)):
            if table[GROUP_WEIGHT, j] == 0:
                strength, lower, upper = alpha * table[FACTOR, j], table[LOWER, j], table[UPPER, j]
                out[lane, j] = _prox(shape, strength, table[UNIT, j], lower, upper, b[j], g[j], h[j])
        while start < blocks.shape[1]:
            members = blocks[0, start : group_end(blocks, start)]
            start += len(members)
            if table[GROUP_WEIGHT, members[0]] > 0:
                own, own_gradient, largest = np.empty(len(members)), np.empty(len(members)), 0.0
                for k, j in enumerate(members):
                    own[k], own_gradient[k] = b[j], g[j]
                    largest = max(largest, h[j] / (table[FACTOR, j] * table[UNIT, j]) ** 2)
                _group_prox(shape, table, members, alpha, largest, own, own_gradient)
                for k, j in enumerate(members):
                    out[lane, j] = own[k]


@subroutine
def _visits(gram: Array, table: Array, blocks: Array) -> tuple[Array, Array, Array]:
    """What a sweep visits: members, where each block of them starts, and a bound on the block's curvature."""
    m = len(gram)
    members, starts, bounds, count = np.arange(m), np.zeros(m + 1, np.int64), np.zeros(m), 0
    for position in range(m):
        if blocks.shape[1]:
            members[position] = blocks[0, position]
        if blocks.shape[1] == 0 or blocks[1, position]:
            count += 1
            starts[count] = position + 1
    for block in range(count):  # no eigenvalue exceeds the largest absolute row sum
        first, last = starts[block], starts[block + 1]
        if table[GROUP_WEIGHT, members[first]] > 0:
            for a in members[first:last]:
                total = 1e-300
                for position in range(first, last):
                    b = members[position]
                    total += abs(gram[a, b]) / (table[FACTOR, b] * table[UNIT, b])
                bounds[block] = max(bounds[block], total / (table[FACTOR, a] * table[UNIT, a]))
    return members, starts, bounds[:count]


@subroutine
def _update_group(
    gram: Array, shape: Numbers, table: Array, members: Array, bound: float, alpha: float,
    coef: Array, gradient: Array, own: Array, own_gradient: Array,
) -> None:  # fmt: skip
    for k, j in enumerate(members):
        own[k], own_gradient[k] = coef[j], gradient[j]
    for _ in range(_GROUP_STEPS):
        _group_prox(shape, table, members, alpha, bound, own, own_gradient)
        moved = False
        for k, j in enumerate(members):
            moved |= own[k] != coef[j]
        if not moved:
            return
        for k, j in enumerate(members):
            total = gradient[j]
            for i, other in enumerate(members):
                total += gram[uint64(j), uint64(other)] * (own[i] - coef[uint64(other)])
            own_gradient[k] = total
    for k, j in enumerate(members):
        change, coef[j] = own[k] - coef[j], own[k]
        if change != 0:
            for i in range(len(coef)):
                gradient[i] += change * gram[uint64(j), i]


@subroutine
def _move_if_lower(
    gram: Array, shape: Numbers, table: Array, blocks: Array, alpha: float,
    coef: Array, gradient: Array, trial: Array, trial_gradient: Array,
) -> None:  # fmt: skip
    """Move to `trial`, cut back to the signs and bounds of `coef`, if that lowers the objective."""
    cut = np.zeros(len(coef))
    for j in range(len(coef)):
        crossed = (
            trial[j] * coef[j] <= 0 and table[FACTOR, j] > 0 and (coef[j] == 0 or table[GROUP_WEIGHT, j] == 0)
        )
        kept = 0.0 if crossed else min(max(trial[j], table[LOWER, j]), table[UPPER, j])
        cut[j], trial[j] = kept - trial[j], kept
    add_product(gram, cut, trial_gradient)
    change = lane_value(shape, table, blocks, alpha, trial) - lane_value(shape, table, blocks, alpha, coef)
    for j in range(len(coef)):
        change += (trial[j] - coef[j]) * (trial_gradient[j] + gradient[j]) / 2
    if change < 0:
        copy(trial, coef)
        copy(trial_gradient, gradient)


@kernel
def minimize(
    gram: Array, shape: Numbers, table: Array, blocks: Array, alpha: float, floor: float, slack: float,
    most_sweeps: int, coef: Array, gradient: Array,
) -> bool:  # fmt: skip
    """Descend from `coef`, where the quadratic has `gradient`, updating both. True once within `slack`."""
    work, history = np.empty((2, len(coef))), np.empty((_HISTORY, 3, len(coef)))
    members, starts, bounds = _visits(gram, table, blocks)
    order, seed, first, second = np.arange(len(bounds)), uint64(1), work[0], work[1]
    for sweep in range(most_sweeps):
        for turn in range(len(order)):
            # A new order each time: a fixed one is very slow when all columns share a common factor.
            seed = seed * uint64(6364136223846793005) + uint64(1442695040888963407)
            other = turn + np.int64((seed >> uint64(32)) * uint64(len(order) - turn) >> uint64(32))
            block = order[other]
            order[other], order[turn] = order[turn], block
            j = uint64(members[starts[block]])
            if bounds[block] > 0:
                group = members[starts[block] : starts[block + 1]]
                _update_group(gram, shape, table, group, bounds[block], alpha, coef, gradient, first, second)
            elif gram[j, j] > 0:
                strength, lower, upper = alpha * table[FACTOR, j], table[LOWER, j], table[UPPER, j]
                new = _prox(shape, strength, table[UNIT, j], lower, upper, coef[j], gradient[j], gram[j, j])
                change, coef[j] = new - coef[j], new
                if change != 0:
                    for i in range(len(coef)):
                        gradient[i] += change * gram[j, i]
        if lane_residual(shape, table, blocks, alpha, floor, coef, gradient, first) <= slack:
            return True
        remember(history, sweep, coef, gradient, first)
        if sweep % _HISTORY == _HISTORY - 1:
            anderson(history, sweep + 1, first, second)
            _move_if_lower(gram, shape, table, blocks, alpha, coef, gradient, first, second)
    return False
