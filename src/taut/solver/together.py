"""Full Newton steps for a block of alphas at once, on one shared Hessian and with no line search."""

import math

import numpy as np

from taut.kernels.vectors import accelerate
from taut.solver.guides import Anchors
from taut.solver.problem import Evaluation, Solved
from taut.solver.working import WorkingSet
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

MOST_PASSES = 24
_HISTORY = 5  # iterates that Anderson's mixing looks back on


class Block:
    """The iterates of the lanes. Those from `end` on have been given up."""

    def __init__(self, working: WorkingSet, alphas: Array, start: Array) -> None:
        self.working, self.alphas, problem, lanes = working, alphas, working.problem, len(alphas)
        self.goal, self.end, self.passes = working.target.goal, lanes, 0
        self.everywhere = problem.sees_all_columns(working.coordinates)
        self.is_final = self.everywhere or len(start) > 0.7 * problem.n_coordinates  # no check follows
        self.coef = start[None].repeat(lanes, axis=0)
        self.gradient = np.empty((lanes, problem.n_coordinates if self.everywhere else len(start)))
        self.loss, self.kkt = np.full(lanes, np.nan), np.ones(lanes)
        self.least = [1e12] * lanes  # each lane's best certificate
        self.history = np.empty((lanes, _HISTORY, 3 * len(start)))

    def solve(self, anchors: Anchors, is_stale: bool) -> Solved | None:
        """The lanes, from the first, that converge. A stale Hessian is replaced after the first step."""
        working, lanes = self.working, len(self.alphas)
        model = working.extended(anchors.coef[min(lanes // 2, len(anchors.coef) - 1)])
        ridge = math.sqrt(self.alphas[0] * self.alphas[-1]) if working.strategy.shares_ridge else None
        live, refreshed, worst = slice(0, lanes), 0, np.inf
        for count in range(MOST_PASSES if working.penalty.is_convex else MOST_PASSES // 2):  # those can cycle
            stop_if_cancelled()
            slack = np.maximum(self.kkt[live] * (1e-3 if count else 1e-4), self.goal / 10)
            model.minimize(self.alphas[live], slack, anchors, self.coef[live], count == 0, count == 0, ridge)
            anchors = self._evaluate(live, worst)
            if (pending := self._pending()) is None:
                break
            kept = slice(pending.start - live.start, pending.stop - live.start)
            anchors, live = Anchors(anchors.coef[kept], anchors.gradient[kept]), pending
            worst, before = max(self.kkt[live].tolist()), worst
            if (is_stale and count == 0) or (count > refreshed + 1 and self._is_slow(worst, before)):
                model, refreshed = working.refreshed(self.coef[(3 * live.start + 5 * live.stop) // 8]), count
        else:
            self.end, working.rough = live.start, False
        loss = self.loss[: self.end]
        evaluation = Evaluation(self.gradient[: self.end], None if np.isnan(loss).any() else loss)
        return Solved(self.coef[: self.end], evaluation) if self.end else None

    def _evaluate(self, live: slice, worst: float) -> Anchors:
        """Make a pass for the `live` lanes, and return the anchors of their next quadratics."""
        working, coef, count = self.working, self.coef[live], self.passes
        # The loss is dear, so it is measured only once some lane may be about to finish. After that the
        # trapezoid rule updates it, to within the cube of a step that is short.
        is_unknown = worst > 1e-2 or math.isnan(self.loss[live.start])
        is_measured = self.is_final and is_unknown and (worst <= 1e-2 or self.kkt[live].min() < 1e-3)
        gradient, loss = working.problem.evaluate(
            working.coordinates, coef, everywhere=self.everywhere, loss=is_measured
        )
        self.gradient[live] = gradient
        if gradient.shape != coef.shape:
            gradient = gradient.take(working.coordinates, axis=1)
        if is_unknown:
            self.loss[live] = loss if is_measured else np.nan
        else:
            before = self.history[live, (count - 1) % _HISTORY].reshape(len(coef), 3, -1)
            self.loss[live] += np.vecdot(gradient + before[:, 1], coef - before[:, 0]) / 2
        residual, self.kkt[live] = working.residual(self.alphas[live], coef, gradient)
        self.passes += 1
        return Anchors(*accelerate(self.history[live], count, coef, gradient, residual))

    def _pending(self) -> slice | None:
        """The span of the lanes that need another step. The first that diverges ends the block."""
        first, last, goal, least = None, 0, self.goal, self.least
        for lane, error in enumerate(self.kkt[: self.end].tolist()):
            if error > 100 * goal and error > 10 * least[lane]:
                self.end = lane
                break
            if error < least[lane]:
                least[lane] = error
            if error > goal:
                first, last = lane if first is None else first, lane
        return None if first is None else slice(first, last + 1)

    def _is_slow(self, worst: float, before: float) -> bool:
        """Whether a new Hessian costs less than the passes that it is likely to save."""
        wanted = math.log(self.goal / worst)
        passes = wanted / math.log(min(worst / before, 0.9))
        return passes > wanted / math.log(0.1) + self.working.strategy.gram_in_passes + 3
