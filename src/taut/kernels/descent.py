"""Coordinate descent on a Gram matrix, for every penalty."""

import numpy as np
from numpy import uint64

from taut.kernels.compile import ZERO, kernel, subroutine
from taut.kernels.layout import FACTOR, GROUP_WEIGHT, LOWER, UNIT, UPPER
from taut.kernels.penalties import lane_residual, lane_value
from taut.kernels.proximal import group_prox, scalar_prox
from taut.kernels.vectors import add_product, anderson, copy, remember
from taut.support.types import Array, Numbers

_HISTORY = 6  # sweeps between extrapolations
_GROUP_STEPS = 3  # proximal steps on a group's own block for each visit


@subroutine
def _group_curvatures(gram: Array, table: Array, blocks: Array, bounds: Array, steps: Array) -> None:
    """At each penalized group's start in `blocks`: a bound on its curvature, and its number of steps."""
    first = ZERO
    while first < len(gram):
        last, least = blocks[1, first], np.inf
        if table[GROUP_WEIGHT, blocks[0, first]] > 0:
            for row in range(first, last):  # no eigenvalue exceeds the largest absolute row sum
                a, total = blocks[0, row], 1e-300
                for column in range(first, last):
                    b = blocks[0, column]
                    total += abs(gram[a, b]) / (table[FACTOR, b] * table[UNIT, b])
                scale = table[FACTOR, a] * table[UNIT, a]
                bounds[first], least = max(bounds[first], total / scale), min(least, gram[a, a] / scale**2)
            steps[first] = 1 if least > 0.9 * bounds[first] else _GROUP_STEPS
        first = last


@subroutine
def _update_group(
    gram: Array, shape: Numbers, table: Array, blocks: Array, first: int, alpha: float, bound: float,
    steps: int, coef: Array, gradient: Array, new: Array, new_gradient: Array,
) -> None:  # fmt: skip
    last = blocks[1, first]
    group_prox(shape, table, blocks, first, alpha, bound, coef, gradient, new)
    for _ in range(steps - 1):
        for row in range(first, last):
            j = uint64(blocks[0, uint64(row)])
            total = gradient[j]
            for column in range(first, last):
                k = uint64(blocks[0, uint64(column)])
                total += gram[j, k] * (new[k] - coef[k])
            new_gradient[j] = total
        group_prox(shape, table, blocks, first, alpha, bound, new, new_gradient, new)
    for row in range(first, last):
        j = uint64(blocks[0, uint64(row)])
        change, coef[j] = new[j] - coef[j], new[j]
        for i in range(len(coef) if change != 0 else 0):
            gradient[i] += change * gram[j, i]


@subroutine
def _move_if_lower(
    gram: Array, shape: Numbers, table: Array, blocks: Array | None, alpha: float,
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
    gram: Array, shape: Numbers, table: Array, blocks: Array | None, alpha: float, floor: float, slack: float,
    most_sweeps: int, coef: Array, gradient: Array,
) -> bool:  # fmt: skip
    """Descend from `coef`, where the quadratic has `gradient`, updating both. True once within `slack`."""
    m, seed, history = len(coef), uint64(1), np.empty((_HISTORY, 3 * len(coef)))
    new, new_gradient, bounds, steps = np.empty(m), np.empty(m), np.zeros(m), np.zeros(m)
    starts, count = np.empty(m, np.int64), 0  # of the coordinates or groups that a sweep visits
    for position in range(m):
        starts[count] = position
        count += position == 0 or (position if blocks is None else blocks[1, position - 1]) == position
    if blocks is not None:
        _group_curvatures(gram, table, blocks, bounds, steps)
    for sweep in range(most_sweeps):
        for turn in range(count):
            # A new order each time: a fixed one is very slow when all columns share a common factor.
            seed = seed * uint64(6364136223846793005) + uint64(1442695040888963407)
            other = turn + np.int64((seed >> uint64(32)) * uint64(count - turn) >> uint64(32))
            first = starts[other]
            starts[other], starts[turn] = starts[turn], first
            j = uint64(first if blocks is None else blocks[0, first])
            if blocks is not None and steps[first]:
                _update_group(
                    gram, shape, table, blocks, first, alpha, bounds[first], int(steps[first]),
                    coef, gradient, new, new_gradient,
                )  # fmt: skip
            elif gram[j, j] > 0:
                strength, unit, lower, upper = (
                    alpha * table[FACTOR, j],
                    table[UNIT, j],
                    table[LOWER, j],
                    table[UPPER, j],
                )
                moved = scalar_prox(shape, strength, unit, lower, upper, coef[j], gradient[j], gram[j, j])
                change, coef[j] = moved - coef[j], moved
                for i in range(m if change != 0 else 0):
                    gradient[i] += change * gram[j, i]
        if lane_residual(shape, table, blocks, alpha, floor, coef, gradient, new) <= slack:
            return True
        remember(history, sweep, coef, gradient, new)
        if sweep % _HISTORY == _HISTORY - 1:
            anderson(history, sweep + 1, new, new_gradient)
            _move_if_lower(gram, shape, table, blocks, alpha, coef, gradient, new, new_gradient)
    return False
