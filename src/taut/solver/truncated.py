"""Newton's method by conjugate gradients, for working sets too large for a Gram matrix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from taut.solver.conjugate import PenalizedHessian
from taut.solver.problem import Evaluation, Solved
from taut.solver.working import WorkingSet
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_MOST_STEPS = 150
_MOST_HALVINGS = 12
_MOST_RESOLVES = 4
_VECTORS = 16  # lanes times outputs; more would only start each lane farther from its solution


class _Lanes(NamedTuple):
    coef: Array
    gradient: Array
    loss: Array
    objective: Array
    residual: Array
    kkt: Array


class _Descent:
    """Lanes that each move only downhill."""

    def __init__(self, working: WorkingSet, alphas: Array, coef: Array) -> None:
        self.working, self.alphas, self.passes = working, alphas, 0
        self.now = self._measure(coef)

    def _measure(self, coef: Array) -> _Lanes:
        self.passes += 1
        gradient, loss = self.working.evaluate(coef)
        assert loss is not None
        objective = loss + self.working.penalty.value(self.alphas, coef)
        return _Lanes(coef, gradient, loss, objective, *self.working.residual(self.alphas, coef, gradient))

    def _search(self, point_at: Callable[[Array], Array], lengths: Array, pending: Array) -> Array:
        """Shorten each pending lane's step until it descends. Returns the lengths taken; 0 where none did."""
        lengths, pending = lengths.copy(), pending.copy()
        for _ in range(_MOST_HALVINGS):
            now, new = self.now, self._measure(point_at(lengths[:, None]))
            rounding = np.where(new.kkt < now.kkt, 1e-13, 0.0) * np.abs(now.objective)
            better = pending & (new.objective <= now.objective + rounding) & np.isfinite(new.kkt)
            if len(kept := np.flatnonzero(~better)):
                for value, old in zip(new, now, strict=True):
                    value[kept] = old[kept]
            self.now, pending = new, pending & ~better
            if not pending.any():
                break
            lengths[pending] /= 3
        return np.where(pending, 0.0, lengths)

    def proximal_step(self, diagonal: Array, lengths: Array, pending: Array) -> Array:
        penalty, now = self.working.penalty, self.now
        return self._search(
            lambda length: penalty.prox(self.alphas, now.coef, now.gradient, diagonal / length),
            lengths,
            pending,
        )

    def newton_step(
        self, diagonal: Array, damping: Array, concave: Array, reduction: Array, pending: Array
    ) -> Array:
        """Along Newton's direction on what can move, solved again without what it drives past a kink."""
        coordinates, penalty = self.working.coordinates, self.working.penalty
        start, residual = self.now.coef, self.now.residual
        curvature = self.working.problem.curvature(coordinates, start)
        hessian = PenalizedHessian(
            curvature, coordinates, penalty, self.alphas, start, diagonal, damping[:, None], concave[:, None]
        )
        movable = penalty.movable(start, residual)
        step, first = hessian.solve(-residual, reduction, movable)
        for _ in range(_MOST_RESOLVES - 1):
            unclipped = start + step
            clipped = penalty.project(start, residual, unclipped)
            if not (stopped := clipped != unclipped).any():
                break
            movable, step = movable & ~stopped, clipped - start
            step += hessian.solve(-residual - hessian.times(step), reduction, movable, first)[0]
        self.passes += hessian.products
        return self._search(
            lambda length: penalty.project(start, residual, start + length * step),
            np.ones(len(start)),
            pending,
        )


def lanes_without_gram(working: WorkingSet) -> int:
    return 8 if working.strategy.by_multipliers else min(max(_VECTORS // working.problem.n_outputs, 2), 8)


def truncated_newton(
    working: WorkingSet, alphas: Array, coef: Array, most_passes: float = np.inf
) -> tuple[Solved, Array]:
    """Descend from `coef` on all lanes together. Also returns their certificates."""
    descent, (tol, _, typical) = _Descent(working, alphas, coef), working.target
    damping, prox_length, taken = np.full(len(alphas), 1e-3), np.full(len(alphas), 0.2), np.ones(len(alphas))
    for count in range(_MOST_STEPS):
        stop_if_cancelled()
        now = descent.now
        if not (pending := now.kkt > working.target.goal).any() or descent.passes > most_passes:
            break
        if count == 0 or (not working.problem.family.is_quadratic and (count == 1 or count % 4 == 0)):
            curvature = working.problem.curvature(working.coordinates, now.coef[None, len(alphas) // 2])
            diagonal = curvature.diagonal(working.coordinates) + 1e-10 * typical
        if not working.penalty.is_piecewise_quadratic:
            # Only a proximal step finds what enters, and it always descends where Newton's has failed.
            stuck = pending & ((taken < 1) | ((now.coef == 0) & (now.residual != 0)).any(axis=1))
            if stuck.any():
                taken = descent.proximal_step(diagonal, prox_length, stuck)
                prox_length[stuck] = np.clip(1.5 * taken[stuck], 1e-6, 1.0)
        kkt = descent.now.kkt
        reduction = np.where(pending, np.clip(0.3 * tol / kkt, 0.1 if count < 2 else 0.03, 0.5), 1.0)
        concave = (kkt < 0.1) * (count % 2)  # quick near a minimum, but only steps without it are safe
        taken = descent.newton_step(diagonal, damping, concave, reduction, pending)
        damping = np.where(taken == 1, damping / 10, np.maximum(damping * 10, 1e-3)).clip(1e-12, 1e6)
    now = descent.now
    return Solved(now.coef, Evaluation(now.gradient, now.loss)), now.kkt
