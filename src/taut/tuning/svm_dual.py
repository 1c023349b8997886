"""The dual of a kernel SVM along C, each solution starting from the last."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from taut.kernels.dense import submatrix
from taut.kernels.svm import add_rows, optimize_pairs
from taut.solver.hinge.problem import least
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array
from taut.tuning.rows import Rows
from taut.tuning.svm_kernel import MOST_STORED_ROWS, Kernel, Points, gamma_of, numbers

_MOST_WORKING_ROWS = 4096
_STEPS_AT_ONCE = 100_000
_MOST_STEPS = 30_000_000  # for one C

Margins = Callable[[Rows], Array]  # (costs, rows, machines)


class Machine(NamedTuple):
    """One problem on some training `rows`. A row may have several duals: they repeat `rows` in order."""

    rows: Array
    limits: Array  # each dual lies between 0 and C times this, which has a sign
    targets: Array


def kernel_machines(model: Any, train: Rows, problems: list[Machine], costs: list[float]) -> Margins:
    points = Points.shared(train.source, distances=model.kernel == "rbf")
    kernel = Kernel(model.kernel, gamma_of(model.gamma, train), model.degree, model.coef0, points, points)
    machines = []
    for rows, limits, targets in problems:
        duals, intercepts = DualPath(kernel, train.index[rows], limits, targets, model.tol).follow(costs)
        used = duals.any(axis=0)
        machines.append((rows[used], duals[:, used], intercepts))
    support = np.unique(np.concatenate([rows for rows, *_ in machines]))
    source, support_index = train.source, train.index[support]

    def margins(rows: Rows) -> Array:
        between, index = kernel, rows.index
        if rows.source is not source:
            between = replace(kernel, left=Points.of(numbers(rows), points.origin))
            index = np.arange(len(rows))
        found = np.empty((len(costs), len(rows), len(machines)))
        for run, tile in between.tiles(index, support_index):
            for k, (own, duals, intercepts) in enumerate(machines):
                part = tile if len(own) == len(support) else tile[:, np.searchsorted(support, own)]
                found[:, run, k] = duals @ part.T + intercepts[:, None]
        return found

    return margins


class DualPath:
    """Minimizes `dual @ K @ dual / 2 - targets @ dual`, with duals that sum to zero."""

    def __init__(self, kernel: Kernel, rows: Array, limits: Array, targets: Array, tol: float) -> None:
        self.kernel, self.rows, self.limits, self.targets, self.tol = kernel, rows, limits, targets, tol
        self.stored = kernel.block(rows) if len(rows) <= MOST_STORED_ROWS else None
        self.dual, self.fitted = np.zeros(len(limits)), np.zeros(len(rows))
        self.cost = 1.0

    def follow(self, costs: list[float]) -> tuple[Array, Array]:
        """Each row's weight, and the intercept, for rising `costs`. A failure makes the rest NaN."""
        duals, intercepts = np.zeros((len(costs), len(self.rows))), np.full(len(costs), np.nan)
        for k, cost in enumerate(costs):
            intercepts[k] = self._solve(cost)
            if np.isnan(intercepts[k]):
                break
            duals[k] = self.dual.reshape(-1, len(self.rows)).sum(axis=0)
        return duals, intercepts

    def _solve(self, cost: float) -> float:
        lower, upper = np.minimum(cost * self.limits, 0), np.maximum(cost * self.limits, 0)
        # Scaling keeps the duals' sum at zero and each on its bound, and needs no kernel values.
        bounded = self.dual == self.cost * self.limits
        if bounded.any():  # if none is, a larger C changes nothing
            self.dual = np.where(bounded, lower + upper, np.clip(cost / self.cost * self.dual, lower, upper))
            self.fitted *= cost / self.cost
        self.cost, steps = cost, 0
        while steps < _MOST_STEPS:
            stop_if_cancelled()
            residual = (self.targets.reshape(-1, len(self.rows)) - self.fitted).ravel()
            rises, falls = self.dual < upper, self.dual > lower
            top, bottom = residual[rises].max(), residual[falls].min()
            if top - bottom <= self.tol:
                return _intercept(
                    residual, upper - self.dual, self.dual - lower, 1e-11 * np.abs(self.dual).max()
                )
            work = _working_rows(residual, rises, falls)
            gram = self._gram(work % len(self.rows))
            dual, tol = self.dual[work], max(0.9 * self.tol, 0.01 * (top - bottom))
            steps += optimize_pairs(gram, dual, residual[work], lower[work], upper[work], tol, _STEPS_AT_ONCE)
            moved = dual != self.dual[work]
            if not moved.any():  # the kernel's values are too large for the steps to register
                break
            self._move(work[moved], dual[moved])
        return np.nan

    def _gram(self, rows: Array) -> Array:
        return (
            self.kernel.block(self.rows[rows]) if self.stored is None else submatrix(self.stored, rows, rows)
        )

    def _move(self, moved: Array, dual: Array) -> None:
        change, self.dual[moved], rows = dual - self.dual[moved], dual, moved % len(self.rows)
        if self.stored is not None:
            add_rows(self.stored, rows, change, self.fitted)
        else:
            for run, tile in self.kernel.tiles(self.rows, self.rows[rows]):
                self.fitted[run] += tile @ change


def _intercept(residual: Array, above: Array, below: Array, rounding: float) -> float:
    """That of the rows on the margin. If only rounding puts any there, the middle of the optimal range."""
    rises, falls = above > rounding, below > rounding
    if (rises & falls).any():
        return residual[rises & falls].mean()
    return (residual[rises].max() + residual[falls].min()) / 2


def _working_rows(residual: Array, rises: Array, falls: Array) -> Array:
    """The rows between their bounds, and of the others those that most want to leave."""
    working = rises & falls
    count = int(working.sum()) // 4 + 128
    if 6 * count > _MOST_WORKING_ROWS:
        working[:], count = False, _MOST_WORKING_ROWS // 4
    for movable, urge in ((rises, residual), (falls, -residual)):
        rows = np.flatnonzero(movable & ~working)
        working[rows[least(-urge[rows], count)]] = True
    return np.flatnonzero(working)
