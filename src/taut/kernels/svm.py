"""Sequential minimal optimization of a kernel SVM's dual."""

from typing import Any

import numpy as np

from taut.kernels.compile import kernel, subroutine
from taut.support.types import Array

_INDEX = 0xFFFF  # so a block has at most 65,536 rows


@subroutine
def _ranked(value: float, index: int) -> Any:
    """Positive floats order as their bits do. With the index in the last bits, an argmax vectorizes."""
    return (np.float64(value).view(np.int64) & ~_INDEX) | index


@kernel
def optimize_pairs(
    gram: Array, dual: Array, residual: Array, lower: Array, upper: Array, tol: float, most_steps: int
) -> int:
    """Move pairs of signed duals, keeping their sum, and count the steps. `residual` is used up.

    It ends when no dual that can rise has a residual more than `tol` above one that can fall. Pairs are
    chosen by their second-order gain (Fan, Chen and Lin, 2005).
    """
    n = len(dual)
    diagonal = np.empty(n)
    for k in range(n):
        diagonal[k] = gram[k, k]
    i = j = 0
    step, floor = 0.0, np.inf
    for k in range(n):
        if dual[k] > lower[k]:
            floor = min(floor, residual[k])
    for count in range(most_steps):
        best = 0
        for k in range(n):
            moved = residual[k] - step * (gram[i, k] - gram[j, k])
            residual[k] = moved
            best = max(best, _ranked(moved - floor if dual[k] < upper[k] else 0.0, k))
        i, step = best & _INDEX, 0.0
        if best <= _INDEX:
            return count
        top, own = residual[i], diagonal[i]
        best = violations = 0
        for k in range(n):
            slope = top - residual[k] if dual[k] > lower[k] else 0.0
            violations += slope > tol
            curvature = max(own + diagonal[k] - 2 * gram[i, k], 1e-12)
            best = max(best, _ranked(slope * abs(slope) / curvature, k))
        if violations == 0:
            return count
        j = best & _INDEX
        rise, fall = upper[i] - dual[i], dual[j] - lower[j]
        step = min((top - residual[j]) / max(own + diagonal[j] - 2 * gram[i, j], 1e-12), rise, fall)
        floor = residual[j] - 1.0
        dual[i] = upper[i] if step == rise else dual[i] + step
        dual[j] = lower[j] if step == fall else dual[j] - step
    return most_steps


@kernel
def add_rows(matrix: Array, index: Array, factors: Array, total: Array) -> None:
    """`total += factors @ matrix[index]`, without copying the rows."""
    for a in range(len(index)):
        row, factor = matrix[index[a]], factors[a]
        for k in range(len(total)):
            total[k] += factor * row[k]
