"""Newton's method by conjugate gradients, for working sets too large for a Gram matrix."""

from collections.abc import Callable

import numpy as np

from taut.kernels.vectors import add_multiples
from taut.penalties.scaled import ScaledPenalty
from taut.solver.problem import Curvature, Evaluation, Problem
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

Operator = Callable[[Array], Array]

_MOST_STEPS = 150
_MOST_PRODUCTS = 300  # for one linear solve
_MOST_HALVINGS = 12


def conjugate_gradients(times: Operator, precondition: Operator, right: Array, goal: Array) -> Array:
    """Solve each lane until its residual's preconditioned square is below `goal`."""
    solution, residual = np.zeros_like(right), right.copy()
    direction = precondition(residual)
    size = np.vecdot(residual, direction)
    live = size > goal
    for _ in range(_MOST_PRODUCTS):
        if not live.any():
            break
        stop_if_cancelled()
        product = times(direction)
        bend = np.vecdot(direction, product)
        live &= bend > 0
        add_multiples(solution, length := np.where(live, size / bend, 0.0), direction)
        add_multiples(residual, -length, product)
        following = precondition(residual)
        size, before = np.vecdot(residual, following), size
        live &= size > goal
        add_multiples(following, np.where(live, size / before, 0.0), direction)
        direction = following
    return solution


class PenalizedHessian:
    """The objective's Hessian, with the share `concave` of its concave part. `diagonal` is the loss's."""

    def __init__(
        self, curvature: Curvature, coordinates: Array, penalty: ScaledPenalty, alphas: Array, coef: Array,
        diagonal: Array, damping: Array | float = 0.0, concave: Array | float = 0.0,
    ) -> None:  # fmt: skip
        self.curvature, self.coordinates, self.penalty = curvature, coordinates, penalty
        added, self.inward = penalty.bend(alphas, coef)
        self.added = np.maximum(added, 0.0) + damping * diagonal
        self.diagonal = diagonal + self.added
        self.added += concave * np.minimum(added, 0.0)

    def times(self, direction: Array) -> Array:
        product = self.curvature.times(self.coordinates, direction)
        product += self.added * direction
        if self.inward is not None:
            product -= self.inward * self.penalty.group_sums(self.inward * direction)
        return product

    def preconditioner(self, movable: Array | bool = True) -> Operator:
        """Inverts the diagonal and, exactly, each group's term: a small group bends very sharply."""
        inverse = movable / self.diagonal
        if self.inward is None:
            return lambda residual: residual * inverse
        radial = self.inward * inverse
        gain = radial / np.maximum(1 - self.penalty.group_sums(self.inward * radial), 1e-12)
        return lambda residual: residual * inverse + gain * self.penalty.group_sums(radial * residual)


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
    damping, prox_length, taken = np.full(len(alphas), 1e-3), np.full(len(alphas), 0.2), np.ones(len(alphas))
    for count in range(_MOST_STEPS):
        pending = lanes.kkt > 0.9 * tol
        if not pending.any():
            break
        if count < 2 or count % 4 == 0:
            middle = lanes.coef[None, len(alphas) // 2]
            diagonal = problem.curvature(coordinates, middle).diagonal(coordinates) + 1e-10 * typical
        # Only a proximal step finds what enters, and it always descends where Newton's has failed.
        stuck = pending & ((taken < 1) | ((lanes.coef == 0) & (lanes.residual != 0)).any(axis=1))
        if stuck.any() and not penalty.is_piecewise_quadratic:
            taken = lanes.search(_proximal_steps(lanes, diagonal), prox_length, stuck)
            prox_length[stuck] = np.clip(1.5 * taken[stuck], 1e-6, 1.0)
        reduction = np.where(pending, np.clip(0.3 * tol / lanes.kkt, 0.1 if count < 2 else 0.03, 0.5), 1.0)
        concave = (lanes.kkt < 0.1) * (count % 2)  # quick near a minimum, but only steps without it are safe
        taken = lanes.search(
            _newton_steps(lanes, diagonal, damping, reduction, concave), np.ones(len(alphas)), pending
        )
        damping = np.where(taken == 1, damping / 10, np.maximum(damping * 10, 1e-3)).clip(1e-12, 1e6)
    return lanes.coef, Evaluation(lanes.gradient, lanes.loss), lanes.kkt


def _proximal_steps(lanes: _Descent, diagonal: Array) -> Callable[[Array], Array]:
    return lambda lengths: lanes.penalty.prox(lanes.alphas, lanes.coef, lanes.gradient, diagonal / lengths)


def _newton_steps(
    lanes: _Descent, diagonal: Array, damping: Array, reduction: Array, concave: Array
) -> Callable[[Array], Array]:
    """Newton's direction on what can move, solved again without what it drives past a kink."""
    penalty, start, residual = lanes.penalty, lanes.coef.copy(), lanes.residual.copy()
    curvature = lanes.problem.curvature(lanes.coordinates, start)
    hessian = PenalizedHessian(
        curvature,
        lanes.coordinates,
        penalty,
        lanes.alphas,
        start,
        diagonal,
        damping[:, None],
        concave[:, None],
    )
    movable, step, right = penalty.movable(start, residual), np.zeros_like(start), -residual
    goal = reduction**2 * np.vecdot(right, hessian.preconditioner(movable)(right))
    for _ in range(4):
        step += conjugate_gradients(hessian.times, hessian.preconditioner(movable), right, goal)
        unclipped = start + step
        clipped = penalty.project(start, residual, unclipped)
        stopped = clipped != unclipped
        if not stopped.any():
            break
        movable, step = movable & ~stopped, clipped - start
        right = -residual - hessian.times(step)
    return lambda lengths: penalty.project(start, residual, start + lengths * step)
