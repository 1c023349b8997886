"""Solving a block of alphas on a working set, by proximal Newton steps that share one Hessian."""

import math
from typing import NamedTuple

import numpy as np

from taut.kernels.dense import gather
from taut.kernels.vectors import accelerate
from taut.penalties.scaled import ScaledPenalty
from taut.solver.problem import LARGEST_GRAM, Curvature, Evaluation, Problem, locate
from taut.solver.quadratic import Quadratic, quadratic
from taut.solver.truncated import truncated_newton
from taut.support.memory import recyclable
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_HISTORY = 5  # iterates that Anderson's mixing looks back on
_MOST_PASSES = 24
_MOST_STEPS = 300
_STEP_LENGTHS = 3.0 ** -np.arange(1.0, 9.0)
_CALL_COST = 300_000  # Python's share of an evaluation, in the units of `Costs`


class Target(NamedTuple):
    """When to stop: a certificate of `tol`, with `floor` as its least divisor."""

    tol: float
    floor: float
    curvature: float  # the loss's, along a standardized column at the null model


class Solved(NamedTuple):
    """The first lanes of a block, and their last evaluation if there was one."""

    coef: Array
    evaluation: Evaluation | None  # on the working set, or everywhere


class _Block:
    """The iterates of lanes that are solved together."""

    def __init__(self, newton: "Newton", alphas: Array, start: Array) -> None:
        self.newton, self.alphas, lanes = newton, alphas, len(alphas)
        self.everywhere = newton.problem.sees_all_columns(newton.coordinates)
        self.is_final = self.everywhere or len(start) > 0.7 * newton.problem.n_coordinates  # no check follows
        self.coef = start[None].repeat(lanes, axis=0)
        self.gradient = np.empty((lanes, newton.problem.n_coordinates if self.everywhere else len(start)))
        self.loss, self.kkt, self.least = np.full(lanes, np.nan), np.ones(lanes), np.full(lanes, 1e12)
        self.history = np.empty((lanes, _HISTORY, 3, len(start)))

    def evaluate(self, live: slice, count: int, worst: float) -> tuple[Array, Array]:
        """Evaluate iterate `count` of the `live` lanes, and return the anchors of their next quadratics."""
        newton, coef = self.newton, self.coef[live]
        # The loss is dear. Once steps are short, the trapezoid rule updates it to within their cube.
        is_measured = self.is_final and count > 0 and (count == 1 or worst > 1e-2)
        gradient, loss = newton.problem.evaluate(
            newton.coordinates, coef, everywhere=self.everywhere, loss=is_measured
        )
        self.gradient[live] = gradient
        if gradient.shape != coef.shape:
            gradient = gradient.take(newton.coordinates, axis=1)
        if is_measured:
            self.loss[live] = loss
        elif count and self.is_final:
            before = self.history[live, (count - 1) % _HISTORY]
            self.loss[live] += np.vecdot(gradient + before[:, 1], coef - before[:, 0]) / 2
        residual, self.kkt[live] = newton.penalty.residual(
            self.alphas[live], newton.target.floor, coef, gradient
        )
        np.minimum(self.least, self.kkt, out=self.least)
        return accelerate(self.history[live], count, coef, gradient, residual)


class Newton:
    """Keeps what neighbouring blocks share: the Hessian, its factor, and how far a block can reach."""

    def __init__(self, problem: Problem, target: Target) -> None:
        self.problem, self.target = problem, target
        self.reach = 0.11 * problem.lanes  # in log alpha
        self.rough = not problem.family.is_quadratic
        self.matrix_free = False
        self.model: Quadratic | None = None
        self.curvature: Curvature | None = None
        self.passes = 3.0  # that the last block took

    def focus(self, coordinates: Array, penalty: ScaledPenalty) -> None:
        """Set the working set, and the penalty on it."""
        self.coordinates, self.penalty = coordinates, penalty
        size = len(coordinates)
        self.matrix_free, self.gram_in_passes, self.pass_cost = size > LARGEST_GRAM, 0.0, 0.0
        if not self.matrix_free and (size > 250 or not self.problem.family.is_quadratic):
            costs = self.problem.costs(coordinates)
            # A pass also solves each lane on the Gram matrix, in about `size**2`.
            self.pass_cost = costs.evaluation + _CALL_COST + 2 * size**2
            self.gram_in_passes = (costs.gram + size**3 / 200) / self.pass_cost
            self.matrix_free = self._products_are_cheaper(size, size**2 / costs.evaluation)

    def _products_are_cheaper(self, size: int, solve_in_passes: float) -> bool:
        """Whether conjugate gradients beat solves on a Gram matrix, each of which costs that many passes."""
        equations = self.problem.n_rows * self.problem.n_outputs
        if self.penalty.group is not None:  # coordinate descent would need many sweeps
            return size > 250 and solve_in_passes > 0.4
        if size < 900:
            return False
        if not self.penalty.gives_zeros and size > 2 * equations:
            return True
        # They converge quickly while the coefficients are far fewer than the equations.
        passes = 0.3 if 5 * size < equations else 4.0
        return solve_in_passes > passes * (4 if self.problem.family.is_quadratic else 1)

    def width(self, alphas: Array) -> int:
        """How many of `alphas` to solve together."""
        alphas = alphas[: self.problem.lanes]
        if self.matrix_free or self.problem.family.is_quadratic:
            return len(alphas)
        return max(int(np.count_nonzero(alphas > alphas[0] * math.exp(-self.reach))), 1)

    def solve(self, alphas: Array, anchor: Array, anchor_gradient: Array, start: Array) -> Solved:
        """Solve at least the first alpha. `start` is a nearby solution; the anchors guess at each lane's."""
        if self.matrix_free:
            solved = self._without_gram(alphas, anchor, start)
            if solved is not None:
                return solved
        if self.problem.family.is_quadratic:
            coef = start[None].repeat(len(alphas), axis=0)
            slack = np.full(
                len(alphas), self.target.tol / (100 if self.penalty.is_piecewise_quadratic else 2)
            )
            self._extended(start).minimize(alphas, slack, anchor, anchor_gradient, coef, chained=True)
            return Solved(coef, None)
        is_near = len(alphas) > 1 or (self.model is not None and self.passes < 10 and self.penalty.is_convex)
        solved = self._together(alphas, anchor, anchor_gradient, start) if is_near else None
        if len(alphas) == 1:
            self.reach = min(1.2 * self.reach, 30.0)  # or a path once slowed would never speed up again
        return solved or self.alone(alphas[:1], start)

    def _without_gram(self, alphas: Array, anchor: Array, start: Array) -> Solved | None:
        alphas, anchor = alphas[:8], anchor[:8]
        guess = self.penalty.project(
            start, 0 * start, anchor if len(anchor) == len(alphas) else start + 0 * alphas[:, None]
        )
        coef, evaluation, kkt = truncated_newton(
            self.problem, self.coordinates, self.penalty, alphas, guess, *self.target
        )
        if kkt[0] > self.target.tol and len(self.coordinates) <= LARGEST_GRAM:
            self.matrix_free = False
            return None
        return Solved(coef, evaluation)

    def _refresh(self, coef: Array, damping: float = 0.0) -> Quadratic:
        """A new model, with the Hessian at `coef`."""
        self.model = None  # frees the old matrices first
        self.curvature = self.problem.curvature(self.coordinates, coef[None])
        gram = self.curvature.gram(self.coordinates, rough=self.rough)
        if damping or not self.problem.family.is_quadratic:
            gram = gram.copy() if self.problem.family.is_quadratic else gram
            self._damp(gram, np.arange(len(gram)), damping)
        self.model = quadratic(self.coordinates, gram, self.penalty, self.target.floor)
        return self.model

    def _damp(self, gram: Array, positions: Array, damping: float) -> None:
        """Keep the Hessian positive where the loss is flat, and where single precision has rounded it."""
        diagonal = gram[positions, positions] * (1 + 2e-6 * self.rough)
        gram[positions, positions] = diagonal + (damping + 1e-14) * self.target.curvature

    def _extended(self, coef: Array) -> Quadratic:
        """The last model, with the same curvature on the current working set."""
        old = self.model
        if old is None or self.curvature is None:
            return self._refresh(coef)
        if old.coordinates is self.coordinates:
            return old
        found, at = locate(self.coordinates, old.coordinates)
        source, new = np.zeros(len(found), np.intp), np.flatnonzero(~found)
        source[found] = at
        gram = recyclable((len(source), len(source)))
        gather(old.gram, source, source, gram)
        if len(new):
            gram[new] = lines = self.curvature.gram(self.coordinates, new, self.rough)
            gram[:, new] = lines.T
            if not self.problem.family.is_quadratic:
                self._damp(gram, new, 0.0)
        self.model = quadratic(self.coordinates, gram, self.penalty, self.target.floor)
        self.model.inherit(old)
        return self.model

    def _together(self, alphas: Array, anchor: Array, anchor_gradient: Array, start: Array) -> Solved | None:
        """Full steps for all lanes at once, with no line search. Lanes that fail to converge are given up."""
        lanes, goal = len(alphas), 0.9 * self.target.tol
        middle = anchor[min(lanes // 2, len(anchor) - 1)]
        # The first step uses the last block's Hessian. A new one is better taken where that step lands.
        is_stale = self.model is not None and self.passes - 3 >= self.gram_in_passes
        has_grown = self.model is not None and len(self.coordinates) > len(self.model.coordinates)
        if has_grown and self.gram_in_passes < 3 and self.pass_cost > 4 * _CALL_COST:
            self.model, is_stale = None, False  # for little more than the new columns would cost
        model = self._extended(middle)
        block = _Block(self, alphas, start)
        first, last, end, refreshed, worst = 0, lanes, lanes, 0, np.inf
        for count in range(_MOST_PASSES if self.penalty.is_convex else _MOST_PASSES // 2):  # those can cycle
            stop_if_cancelled()
            live = slice(first, last)
            slack = np.maximum(block.kkt[live] * (1e-3 if count else 1e-4), goal / 10)
            model.minimize(
                alphas[live], slack, anchor, anchor_gradient, block.coef[live], count == 0, count == 0
            )
            anchor, anchor_gradient = block.evaluate(live, count, worst)
            errors, least = block.kkt.tolist(), block.least.tolist()
            end = next((lane for lane in range(end) if errors[lane] > 10 * max(least[lane], 10 * goal)), end)
            pending = [lane for lane in range(end) if errors[lane] > goal]
            if not pending:
                break
            kept = slice(pending[0] - first, pending[-1] + 1 - first)
            anchor, anchor_gradient = anchor[kept], anchor_gradient[kept]
            first, last = pending[0], pending[-1] + 1
            worst, before = max(errors[first:last]), worst
            is_slow = count > refreshed + 1 and self._is_slow(worst / before, goal / worst)
            if is_slow or (is_stale and count == 0):
                model, refreshed = self._refresh(block.coef[(3 * first + 5 * last) // 8]), count
        else:
            end, self.rough = first, False
        self.passes = count + 1 if end else _MOST_PASSES
        span = math.log(alphas[0] / alphas[-1]) * lanes / (lanes - 1) if lanes > 1 else self.reach
        if end < lanes or count < 6:
            self.reach = span / 2 if end < lanes else min(max(self.reach, 1.5 * span), 30.0)
        loss = None if np.isnan(block.loss[:end]).any() else block.loss[:end]
        return Solved(block.coef[:end], Evaluation(block.gradient[:end], loss)) if end else None

    def _is_slow(self, rate: float, wanted: float) -> bool:
        """Whether a new Hessian costs less than the passes that it is likely to save."""
        passes = math.log(wanted) / math.log(min(rate, 0.9))
        return passes > math.log(wanted) / math.log(0.1) + self.gram_in_passes + 3

    def alone(self, alpha: Array, start: Array) -> Solved:
        """Damped steps for one alpha, each of which lowers the objective."""
        if self.matrix_free and (solved := self._without_gram(alpha, start[None], start)):
            return solved
        problem, penalty, (tol, floor, _) = self.problem, self.penalty, self.target
        coef, damping, stalls, before = start[None].copy(), 0.0, 0, np.inf
        now = problem.evaluate(self.coordinates, coef, loss=True)
        objective = (now.loss + penalty.value(alpha, coef))[0]
        for count in range(_MOST_STEPS):
            stop_if_cancelled()
            kkt = penalty.residual(alpha, floor, coef, now.gradient)[1]
            if kkt[0] <= tol / 10 or stalls > (0 if kkt[0] <= tol else 8):
                break
            self.rough &= count < 10
            if problem.family.is_quadratic and not damping:
                model = self._extended(coef[0])
            elif count == 0 or damping or kkt[0] > before * min(0.03 * (1 + self.gram_in_passes), 0.3):
                model = self._refresh(coef[0], damping)
            slack, before = np.clip(kkt * 1e-4, tol / 100, 1e-2), kkt[0]
            model.minimize(alpha, slack, coef, now.gradient, trial := coef.copy())
            step = self._line_search(alpha, coef, trial, objective, before)
            if not penalty.is_convex and (step is None or step[0] < 1):
                # A flat loss invites jumps that its quadratic cannot vouch for; a tangent makes none.
                tangent = quadratic(self.coordinates, model.gram, penalty.tangent(alpha, coef), floor)
                tangent.minimize(alpha, np.full(1, tol / 100), coef, now.gradient, trial := coef.copy())
                step = self._line_search(alpha, coef, trial, objective, before)
            if step is None:
                damping, stalls, self.rough = max(100 * damping, 1e-8), stalls + 1, False
                continue
            length, coef, now, lower = step
            damping = max(damping / length, 1e-8) if length < 0.1 else damping / 10 * (damping > 1e-8)
            gained = objective - lower > 1e-13 * abs(objective)
            gained |= penalty.residual(alpha, floor, coef, now.gradient)[1][0] < 0.7 * before
            stalls = 0 if gained else stalls + 1
            objective = lower
        if damping:
            self.model = None
        return Solved(coef, now)

    def _line_search(
        self, alpha: Array, coef: Array, trial: Array, objective: float, kkt: float
    ) -> tuple[float, Array, Evaluation, float] | None:
        """The full step if it is no worse, else the best shorter one: length, point and values."""
        for lengths in (np.ones(1), _STEP_LENGTHS):
            points, alphas = coef + lengths[:, None] * (trial - coef), alpha.repeat(len(lengths))
            points = trial if len(lengths) == 1 else points
            gradient, loss = self.problem.evaluate(self.coordinates, points, loss=True)
            assert loss is not None
            values = loss + self.penalty.value(alphas, points)
            errors = self.penalty.residual(alphas, self.target.floor, points, gradient)[1]
            best = int(np.argmin(np.where(np.isfinite(values + errors), values, np.inf)))
            # Near the solution the gain is below the objective's rounding, and only the gradient shows it.
            rounding = (1e-9 if errors[best] < kkt / 2 else 1e-15) * abs(objective)
            is_better = values[best] <= objective + rounding or (
                self.penalty.is_convex and errors[best] < kkt / 1e3
            )
            if is_better and np.isfinite(errors[best]):
                lane = slice(best, best + 1)
                return lengths[best], points[lane], Evaluation(gradient[lane], loss[lane]), values[best]
        return None
