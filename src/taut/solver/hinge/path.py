"""Following the linear SVM along alpha: where each solve starts, and which method finishes it."""

import numpy as np

from taut.solver.hinge.descent import DescentRounds
from taut.solver.hinge.interior import InteriorRounds
from taut.solver.hinge.problem import HingeProblem, Point
from taut.support.threads import stop_if_cancelled

_WIDEST_STEP = 1.5  # in log alpha
_ROUGH = 1e-3  # the gap of a solution that only leads to another


class HingeWalk:
    """Solves `unit`, the problem at alpha 1, at one strength after another, each from the last two."""

    def __init__(self, unit: HingeProblem, alpha: float, start: Point) -> None:
        self.unit, self.known = unit, [(alpha, start)]
        self.wasted = 0.0  # seconds for which coordinate descent is not worth trying

    def solve(self, alpha: float, tol: float) -> Point:
        """A long step takes stepping stones, which keep the working sets small."""
        last = self.known[-1][0]
        steps = min(int(np.log(last / alpha) / _WIDEST_STEP), 30) if alpha < last else 0
        for stone in np.geomspace(last, alpha, steps + 2)[1:-1] if steps else ():
            self._step(stone, max(tol, _ROUGH))
        return self._step(alpha, tol)

    def _step(self, alpha: float, tol: float) -> Point:
        stop_if_cancelled()
        problem = self.unit.at(alpha)
        point = self._guess(problem, alpha)
        if not point.gap <= tol:
            point = self._race(problem, point, tol)
        self.known = [self.known[-1], (alpha, point)]
        return point

    def _guess(self, problem: HingeProblem, alpha: float) -> Point:
        """Until a row or column changes sides, duals are linear in alpha and coefficients in its inverse."""
        (older, before), (last, point) = self.known[0], self.known[-1]
        if not alpha < last < older:
            return problem.point(*point[:4])
        ahead = (last - alpha) / (older - last)
        dual = np.clip(point.dual + ahead * (point.dual - before.dual), 0, problem.weights)
        coef = point.coef + min(ahead * older / alpha, 3.0) * (point.coef - before.coef)
        free = slice(1, problem.n_free)
        coef[free] = point.coef[free]  # a column that separates some rows would run away
        coef[(problem.l1 > 0) & (coef * point.coef <= 0)] = 0
        return problem.certify(coef, dual)

    def _race(self, problem: HingeProblem, start: Point, tol: float) -> Point:
        """Share the time equally between the two methods until one is done.

        Descent is far faster or far slower, as the conditioning has it. Once it has lost, it rests for as
        long as the other takes less than it wasted.
        """
        last = self.known[-1][1]
        rows = problem.between_bounds(last.dual) | ((last.shortfall > 0) != (start.shortfall > 0))
        interior, descent = InteriorRounds(problem, start, rows, tol), DescentRounds(problem, start, tol)
        best, spent = start, 0.0
        while not best.gap <= tol:
            allowed = spent + interior.seconds
            if problem.ridge and max(descent.seconds, self.wasted * interior.can_go_on) < allowed:
                point = descent.round(allowed - descent.seconds)
                if point.gap <= tol:
                    self.wasted = 0.0
                    return point
            elif interior.can_go_on or not (problem.ridge or interior.at_rounding):
                point, spent = interior.round(), allowed
            else:
                break
            best = best.joined(point)
        self.wasted = max(4 * descent.seconds, 0.93 * self.wasted)
        return best


def solve_unpenalized(problem: HingeProblem, start: Point, tol: float) -> Point:
    interior = InteriorRounds(problem, start, np.ones(len(problem.weights), bool), tol)
    while not start.gap <= tol and not interior.at_rounding:
        start = start.joined(interior.round())
    return start


def entry_alpha(lasso: HingeProblem, null: Point) -> tuple[float, Point]:
    """The least alpha at which `null` is optimal, and `null` with duals that prove it.

    The loss has no gradient there: with unequal classes, every row of the larger lies on the margin. This
    alpha is the best ratio of loss saved to L1 norm spent, which Dinkelbach's iteration finds in a few steps.
    """
    k, loss = lasso.n_free, lasso.loss(null)
    above = float(np.max(np.abs(null.pull[k:]) / lasso.l1[k:]))
    floor, below, alpha = 1e-6 * above, 0.0, 0.8 * above
    while floor < alpha < above * (1 - 1e-9):
        point = HingeWalk(lasso, alpha, null).solve(alpha, 1e-8)
        if point.objective < loss * (1 - 1e-8):
            below = alpha = (loss - lasso.loss(point)) / lasso.penalty(point.coef)
        else:
            above, null = alpha, null._replace(dual=point.dual, pull=point.pull)
            alpha = below or alpha / 4
    return above if below else 0.0, null
