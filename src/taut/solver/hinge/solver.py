"""The linear SVM's path, with the methods of `PathSolver`. Its certificate is the relative duality gap."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from taut.kernels.layout import ELASTIC
from taut.penalties.scaled import ScaledPenalty
from taut.solver.hinge.columns import SignedColumns
from taut.solver.hinge.interior import MOST_EQUATIONS, TooManyEquations
from taut.solver.hinge.path import HingeWalk, entry_alpha, solve_unpenalized
from taut.solver.hinge.problem import HingeProblem, Point
from taut.solver.path import SATURATED
from taut.solver.problem import Fits, Problem
from taut.solver.separation import NoFiniteFit
from taut.support.errors import ConvergenceWarning
from taut.support.types import Array


class HingeSolver:
    """Solves one problem under one penalty at any alphas. Calls do not affect each other."""

    def __init__(self, problem: Problem, penalty: ScaledPenalty, tol: float) -> None:
        rows = problem.rows()
        if rows is None:
            raise ValueError("The hinge family needs X in memory. For a Dask collection, use squared_hinge.")
        if penalty.shape.kind != ELASTIC or penalty.group is not None:
            raise ValueError("The hinge family's penalty must be lasso, ridge, elastic_net or none.")
        if penalty.has_bounds:
            raise ValueError("The hinge family cannot take bounds. The squared_hinge family can.")
        self.problem, self.penalty, self.tol = problem, penalty, tol
        self.columns = SignedColumns(rows, penalty)
        self._unit: HingeProblem | None = self.columns.problem()  # a copy of X, so the first solve frees it
        self._set_null(self._unit)
        self._set_top(self._unit)

    def _set_null(self, unit: HingeProblem) -> None:
        """The fit in which every penalized coefficient is zero."""
        coef, dual = np.zeros(int(self.columns.has_intercept)), unit.weights * (unit.target > 0)
        if self.columns.has_intercept:  # exact without an offset
            own = np.bincount(unit.positive, unit.weights)
            dual = unit.weights * (own.min() / own)[unit.positive.astype(int)]
            coef[0] = np.sign(round(own[1] - own[0], 12)) / unit.sizes[0]
        null = self._fit_free(unit.unpenalized(unit.free[:, : len(coef)]), coef, dual)
        self.null_loss = null.objective
        if unit.n_free > len(coef):
            null = self._fit_free(unit.unpenalized(unit.free), null.coef, null.dual)
        self.null = unit.certify(np.pad(null.coef, (0, len(unit.l1) - len(null.coef))), null.dual)

    def _fit_free(self, problem: HingeProblem, coef: Array, dual: Array) -> Point:
        if problem.n_free > MOST_EQUATIONS:
            raise ValueError(f"The hinge family leaves at most {MOST_EQUATIONS:,} columns unpenalized.")
        start = problem.certify(np.pad(coef, (0, problem.n_free - len(coef))), dual)
        point = solve_unpenalized(problem, start, min(self.tol, 1e-9))
        first = int(self.columns.has_intercept)
        if problem.n_free > first and point.objective <= 1e-12 * start.objective and start.objective > 0:
            largest = first + np.argmax(np.abs(point.coef * problem.sizes)[first:])
            raise NoFiniteFit(
                "Unpenalized columns separate the classes.", int(self.columns.coordinates[largest])
            )
        return point

    def _set_top(self, unit: HingeProblem) -> None:
        """`alpha_max` is the least alpha that zeroes every penalized coefficient; grids start at `top`."""
        pull = np.where(np.arange(len(unit.l1)) < unit.n_free, 0.0, self.null.pull)
        if not (np.abs(pull) > 1e-11 * unit.sizes * self.null.dual.sum()).any() or not self.null.objective:
            self.alpha_max, self.top = 0.0, 1.0
        elif unit.l1.any():
            self.alpha_max, self.null = entry_alpha(replace(unit, ridge=0.0), self.null)
            self.top = self.alpha_max or 1.0
        else:  # the coefficients start as pull / alpha: here they spread the margins by a tenth
            scores = (unit.matrix @ pull) * np.where(unit.positive, 1, -1)
            scores -= unit.weights @ scores * self.columns.has_intercept
            self.alpha_max, self.top = np.inf, 10 * float(np.sqrt(unit.weights @ scores**2))

    def grid(self, count: int, ratio: float | None) -> Array:
        """`count` log-spaced alphas from the simplest model down to `ratio` times that alpha."""
        is_wide = self.problem.n_rows < len(self.columns.coordinates) - self.columns.has_intercept
        least = 1e-5 if self.alpha_max == np.inf else 1e-2 if is_wide else 1e-4
        return self.top * (ratio or least) ** (np.arange(count) / max(count - 1, 1))

    def solve(
        self,
        alphas: Array,
        start: Fits | None = None,
        may_stop: bool = False,
        advance: Callable[[float], None] | None = None,
    ) -> Fits:
        """Solve distinct, falling `alphas`, from `start`'s last solution. It `may_stop` once saturated."""
        walk, parts = self._walk(start), []
        for alpha in alphas.tolist():
            try:
                parts.append(self._fits(walk.unit, alpha, self._solve(walk, alpha)))
            except TooManyEquations as limit:
                if not (may_stop and parts):
                    raise
                warnings.warn(f"The path ends above alpha={alpha:.4g}. {limit}", ConvergenceWarning, 2)
                break
            if advance is not None:
                advance(1)
            if may_stop and parts[-1].loss[0] < (1 - SATURATED) * self.null_loss:
                break
        return Fits.join(parts)

    def _walk(self, start: Fits | None) -> HingeWalk:
        unit, self._unit = self._unit or self.columns.problem(), None
        if start is None or not 0 < start.alphas[-1] < self.top:
            return HingeWalk(unit, self.top, self.null)
        coef = self.columns.from_fits(start)
        shortfall = unit.target - unit.matrix @ coef
        on_margin = np.abs(shortfall) < 1e-4  # only these rows' duals are unknown
        share = min(start.alphas[-1] * unit.penalty(coef), 0.5)
        dual = unit.weights * np.where(on_margin, share, shortfall > 0)
        return HingeWalk(unit, float(start.alphas[-1]), unit.certify(coef, dual))

    def _solve(self, walk: HingeWalk, alpha: float) -> Point:
        unit = walk.unit
        if alpha == 0 or unit.n_free == len(unit.l1):
            return self._fit_free(unit.unpenalized(unit.matrix), self.null.coef, self.null.dual)
        if alpha >= self.alpha_max * (1 - 1e-12):
            null = unit.at(alpha).point(*self.null[:4])
            if null.gap <= self.tol:
                return null
        return walk.solve(alpha, self.tol)

    def _fits(self, unit: HingeProblem, alpha: float, point: Point) -> Fits:
        coordinates, coef = self.columns.standardized(point.coef, _centring_shift(unit, point))
        return Fits(
            np.array([alpha]), coordinates, coef[None], np.array([point.gap]), np.array([unit.loss(point)])
        )

    def within_budget(self, over: Fits, within: Fits, budget: float) -> Fits:
        """The best fit that spends `budget`, given solutions on either side of it.

        The lasso's solution jumps as alpha falls, so most budgets belong to a mixture of two. Their alpha is
        where the two tie, and no third beats them.
        """
        from scipy.optimize import brentq

        walk = self._walk(within)
        unit, penalty = walk.unit, walk.unit.penalty
        size = budget / 2 if self.penalty.shape.l2 == 1 else budget  # ridge's budget is the sum of squares
        ends = [(self.columns.from_fits(fits), fits.loss[0]) for fits in (over, within)]
        for _ in range(60):
            (large, low), (small, high) = ends
            alpha = (high - low) / (penalty(large) - penalty(small))
            alpha = float(np.clip(np.nan_to_num(alpha), over.alphas[0], within.alphas[0]))
            point = walk.solve(alpha, self.tol / 100)
            if point.objective >= (high + alpha * penalty(small)) * (1 - self.tol / 10):
                break
            ends[int(penalty(point.coef) <= size)] = point.coef, unit.loss(point)
        size = float(np.clip(size, penalty(small), penalty(large)))  # against rounding
        share = brentq(lambda t: penalty((1 - t) * small + t * large) - size, 0, 1, xtol=1e-15)
        return self._fits(
            unit, alpha, unit.at(alpha).certify((1 - share) * small + share * large, point.dual)
        )


def _centring_shift(unit: HingeProblem, point: Point) -> float:
    """With no row on the margin a range of intercepts is optimal. Take its middle, as libsvm does."""
    stops_rise = (point.dual > unit.weights / 2) == unit.positive
    if abs(unit.weights @ stops_rise - unit.weights @ ~unit.positive) > 1e-12:
        return 0.0
    reach = np.where(unit.positive, point.shortfall, -point.shortfall)
    low, high = reach[~stops_rise].max(initial=-np.inf), reach[stops_rise].min(initial=np.inf)
    return (low + high) / 2 if -np.inf < low < high < np.inf else 0.0
