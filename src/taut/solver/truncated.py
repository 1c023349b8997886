"""Newton's method by conjugate gradients, for working sets too large for a Gram matrix."""

from collections.abc import Callable

import numpy as np

from taut.penalties.scaled import ScaledPenalty
from taut.solver.problem import Curvature, Evaluation, Problem
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_MOST_STEPS = 150
_MOST_PRODUCTS = 300  # for one linear solve
_MOST_HALVINGS = 12


def conjugate_gradients(
    times: Callable[[Array], Array], right: Array, inverse_diagonal: Array, reduction: Array | float
) -> Array:
    """Solve each lane until its residual has shrunk by `reduction`, where `inverse_diagonal` is not zero."""
    solution, residual = np.zeros_like(right), right.copy()
    direction = residual * inverse_diagonal
    size = np.vecdot(residual, direction)
    goal = size * reduction**2
    live = size > goal
    for _ in range(_MOST_PRODUCTS):
        if not live.any():
            break
        stop_if_cancelled()
        product = times(direction)
        bend = np.vecdot(direction, product)
        live &= bend > 0
        length = np.where(live, size / bend, 0.0)[:, None]
        solution += length * direction
        residual -= length * product
        preconditioned = residual * inverse_diagonal
        size, before = np.vecdot(residual, preconditioned), size
        live &= size > goal
        direction *= np.where(live, size / before, 0.0)[:, None]
        direction += preconditioned
    return solution


def penalized_product(
    curvature: Curvature,
    coordinates: Array,
    penalty: ScaledPenalty,
    alphas: Array,
    coef: Array,
    extra: Array | float = 0.0,
) -> tuple[Callable[[Array], Array], Array]:
    """The product with the objective's convex Hessian plus `extra`, and the diagonal added to the loss's."""
    diagonal, inward = penalty.bend(alphas, coef)
    diagonal = np.maximum(diagonal, 0.0) + extra

    def times(direction: Array) -> Array:
        product = curvature.times(coordinates, direction)
        product += diagonal * direction
        return product if inward is None else product - inward * penalty.group_sums(inward * direction)

    return times, diagonal


class _Descent:
    """Lanes that each move only downhill."""

    def __init__(
        self,
        problem: Problem,
        coordinates: Array,
        penalty: ScaledPenalty,
        alphas: Array,
        coef: Array,
        floor: float,
    ) -> None:
        self.problem, self.coordinates, self.penalty, self.alphas, self.floor = (
            problem,
            coordinates,
            penalty,
            alphas,
            floor,
        )
        self.coef = coef
        self.gradient, self.loss, self.objective, self.residual, self.kkt = self._measure(coef)

    def _measure(self, coef: Array) -> tuple[Array, ...]:
        gradient, loss = self.problem.evaluate(self.coordinates, coef, loss=True)
        assert loss is not None
        objective = loss + self.penalty.value(self.alphas, coef)
        return gradient, loss, objective, *self.penalty.residual(self.alphas, self.floor, coef, gradient)

    def search(self, point_at: Callable[[Array], Array], lengths: Array, pending: Array) -> Array:
        """Shorten each pending lane's step until it descends. Returns the lengths taken; 0 where none did."""
        lengths, pending = lengths.copy(), pending.copy()
        for _ in range(_MOST_HALVINGS):
            trial = point_at(lengths[:, None])
            new = self._measure(trial)
            rounding = np.where(new[4] < self.kkt, 1e-13, 0.0) * np.abs(self.objective)
            better = pending & (new[2] <= self.objective + rounding) & np.isfinite(new[4])
            state = self.coef, self.gradient, self.loss, self.objective, self.residual, self.kkt
            for own, value in zip(state, (trial, *new), strict=True):
                own[better] = value[better]
            pending &= ~better
            if not pending.any():
                break
            lengths[pending] /= 3
        return np.where(pending, 0.0, lengths)


def truncated_newton(
    problem: Problem, coordinates: Array, penalty: ScaledPenalty, alphas: Array, coef: Array,
    tol: float, floor: float, typical: float,
) -> tuple[Array, Evaluation, Array]:  # fmt: skip
    """Descend from `coef` on all lanes together. Returns solutions, evaluation and certificates."""
    lanes = _Descent(problem, coordinates, penalty, alphas, coef, floor)
    damping, prox_length = np.full(len(alphas), 1e-3), np.ones(len(alphas))
    for count in range(_MOST_STEPS):
        pending = lanes.kkt > 0.9 * tol
        if not pending.any():
            break
        if count < 2 or count % 4 == 0:
            middle = lanes.coef[None, len(alphas) // 2]
            diagonal = problem.curvature(coordinates, middle).diagonal(coordinates) + 1e-10 * typical
        if not penalty.is_piecewise_quadratic:  # only a proximal step finds what enters
            taken = lanes.search(_proximal_steps(lanes, diagonal), prox_length, pending)
            prox_length = np.clip(2 * taken, 1e-6, 1.0)
        reduction = np.where(pending, np.clip(0.3 * tol / lanes.kkt, 0.1 if count < 2 else 0.03, 0.5), 1.0)
        taken = lanes.search(
            _newton_steps(lanes, diagonal, damping, reduction), np.ones(len(alphas)), pending
        )
        damping = np.where(taken == 1, damping / 10, np.maximum(damping * 10, 1e-3)).clip(1e-12, 1e6)
    return lanes.coef, Evaluation(lanes.gradient, lanes.loss), lanes.kkt


def _proximal_steps(lanes: _Descent, diagonal: Array) -> Callable[[Array], Array]:
    return lambda lengths: lanes.penalty.prox(lanes.alphas, lanes.coef, lanes.gradient, diagonal / lengths)


def _newton_steps(
    lanes: _Descent, diagonal: Array, damping: Array, reduction: Array
) -> Callable[[Array], Array]:
    """Newton's direction on what can move, solved again without what it drives past a kink."""
    penalty, start, residual = lanes.penalty, lanes.coef.copy(), lanes.residual.copy()
    curvature = lanes.problem.curvature(lanes.coordinates, start)
    times, added = penalized_product(
        curvature, lanes.coordinates, penalty, lanes.alphas, start, damping[:, None] * diagonal
    )
    inverse = penalty.movable(start, residual) / (diagonal + added)
    step, right = np.zeros_like(start), -residual
    initial = np.vecdot(right**2, inverse)
    for _ in range(4):
        still = reduction * np.sqrt(initial / np.maximum(np.vecdot(right**2, inverse), 1e-300))
        step += conjugate_gradients(times, right, inverse, still)
        unclipped = start + step
        clipped = penalty.project(start, residual, unclipped)
        stopped = clipped != unclipped
        if not stopped.any():
            break
        inverse, step = inverse * ~stopped, clipped - start
        right = -residual - times(step)
    return lambda lengths: penalty.project(start, residual, start + lengths * step)
