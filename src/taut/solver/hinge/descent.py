"""Dual coordinate descent: the fastest way to a linear SVM with a ridge term and many columns."""

import numpy as np

from taut.kernels.svm_linear import descend
from taut.solver.hinge.problem import HingeProblem, Point, entries, least
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_LONGEST_CALL = 0.5  # seconds in the kernel, so that Ctrl-C is heard


class DescentRounds:
    """Each round improves the rows on or near the margin, and then looks at all rows again."""

    def __init__(self, problem: HingeProblem, start: Point, tol: float) -> None:
        self.problem, self.point, self.tol = problem, start, tol
        self.thrift = min(problem.matrix.size / 5e4, 1.0)  # on a small problem, more digits cost nothing
        self.aim = tol / 2
        self.pace = 3e9 if isinstance(problem.matrix, np.ndarray) else 1e9  # entries a second
        self.seconds, self.columns = 0.0, start.coef != 0

    def round(self, seconds: float) -> Point:
        stop_if_cancelled()
        problem, point, k = self.problem, self.point, self.problem.n_free
        centre, shortfall = point.coef[:k].copy(), point.shortfall
        if problem.is_lopsided(point):  # between rows, the method of multipliers only creeps
            shift, shortfall = _line_search(problem.free @ np.ones(1), shortfall, problem.weights)
            centre += shift
        rows = np.where(shortfall > 0, point.dual < problem.weights, point.dual > 0)
        rows[least(np.abs(shortfall), int(1.3 * np.count_nonzero(rows)) + 20)] = True
        columns = self.columns = self.columns | (np.abs(point.pull) >= 0.8 * problem.l1)
        raw, shrink = point.pull[columns] / problem.ridge, problem.l1[columns] / problem.ridge
        dual = point.dual[rows]
        raw[:k] += centre
        moved = raw - np.minimum(np.maximum(raw, -shrink), shrink)
        # The rows left out may yet matter, so a distant start is not worth finishing.
        tolerance = max(self.aim, 1e-3 * point.gap) * self.thrift * point.objective
        visited = descend(
            *(entries(problem.matrix, rows) if columns.all() else entries(problem.block(rows, columns))),
            problem.target[rows],
            problem.weights[rows],
            dual,
            raw,
            shrink if shrink.any() else shrink[:0],
            moved,
            centre,
            problem.sizes,
            problem.ridge,
            tolerance,
            min(seconds, _LONGEST_CALL) * self.pace,
        )
        coef, duals = np.zeros_like(point.coef), point.dual.copy()
        coef[columns], duals[rows] = moved, dual
        self.point = problem.certify(coef, duals)
        self.seconds += (visited + 2 * problem.matrix.size) / self.pace + 1e-4
        if self.point.gap < 100 * self.tol:  # the kernel's own estimate of the gap was too hopeful
            self.aim /= 2
        return self.point


def _line_search(column: Array, shortfall: Array, weights: Array) -> tuple[float, Array]:
    """The change of a column's coefficient that minimizes the loss, and the shortfall after it."""
    kinks = np.divide(shortfall, column, out=np.zeros_like(column), where=column != 0)
    order = np.argsort(kinks)
    slopes = np.cumsum((weights * np.abs(column))[order]) - weights @ np.maximum(column, 0)
    shift = kinks[order[slopes[:-1].searchsorted(0)]]
    return shift, shortfall - shift * column
