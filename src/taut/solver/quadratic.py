"""The inner problem: a quadratic, given by its Gram matrix on a working set, plus the penalty."""

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from taut.kernels import active_set
from taut.kernels.active_set import DAMPING, FACTORED_ALPHA, KEPT
from taut.kernels.cholesky import new_scalars
from taut.kernels.layout import POWER
from taut.penalties.scaled import ScaledPenalty
from taut.solver.guides import Anchors
from taut.solver.problem import locate
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_DAMPING = 1e-12  # relative; a little above the rounding of a Cholesky factor
_NO_FACTOR = np.empty((0, 0))
_MOST_POLISHES = 10  # the caller checks the answer, and comes back if need be
_STEP_LENGTHS = 0.5 ** np.arange(7)


class Quadratic:
    def __init__(self, coordinates: Array, gram: Array, penalty: ScaledPenalty, floor: float) -> None:
        self.coordinates, self.gram, self.penalty, self.floor = coordinates, gram, penalty, floor

    def minimize(
        self, alphas: Array, slack: Array, anchors: Anchors, coef: Array,
        chained: bool = False, verify: bool = True, ridge: float | None = None,
    ) -> None:  # fmt: skip
        """Solve each lane to a certificate of `slack`.

        `coef` holds feasible starts and receives the answers. A `chained` lane starts from the one before.
        Without `verify`, a lane may stop one check short. A caller that iterates may let all lanes take the
        curvature of their ridge term from the alpha `ridge`, so that one factor serves them.
        """
        raise NotImplementedError

    def inherit(self, earlier: "Quadratic") -> None:
        """Reuse the work of a model whose Gram matrix agrees with this one where they overlap."""


def quadratic(coordinates: Array, gram: Array, penalty: ScaledPenalty, floor: float) -> Quadratic:
    return (_ActiveSet if penalty.is_piecewise_quadratic else _Descent)(coordinates, gram, penalty, floor)


class _ActiveSet(Quadratic):
    """Exact solves with an updated Cholesky factor, for the elastic net."""

    def __init__(self, coordinates: Array, gram: Array, penalty: ScaledPenalty, floor: float) -> None:
        super().__init__(coordinates, gram, penalty, floor)
        size = len(coordinates)
        self.order, self.factor = np.empty(size, np.int64), _NO_FACTOR
        self.state, self.work = np.zeros(5), np.empty((active_set.WORK_ROWS, size))
        self.state[DAMPING], self.scalars = _DAMPING, new_scalars()

    def inherit(self, earlier: Quadratic) -> None:
        assert isinstance(earlier, _ActiveSet)
        found, at = locate(earlier.coordinates[earlier.order[: int(earlier.state[KEPT])]], self.coordinates)
        size = len(at) if found.all() else int(found.argmin())
        self.order[:size], self.factor = at[:size], earlier.factor
        self.state[:], self.state[KEPT] = earlier.state, size

    def minimize(
        self, alphas: Array, slack: Array, anchors: Anchors, coef: Array,
        chained: bool = False, verify: bool = True, ridge: float | None = None,
    ) -> None:  # fmt: skip
        if len(self.factor) < len(self.order):  # with room to spare, so that the next working set can keep it
            room, size = len(self.order) + min(len(self.order) // 3, 200), int(self.state[KEPT])
            self.factor, before = np.empty((room, room)), self.factor
            self.factor[:size, :size] = before[:size, :size]
        (anchor, anchor_gradient), penalty, ridges = anchors, self.penalty, alphas
        if ridge is not None and len(anchor) == len(alphas):  # each ridge's slope stays right at the anchor
            ridges = np.full(len(alphas), ridge)
            anchor_gradient = anchor_gradient + (alphas - ridge)[:, None] * penalty.ridge_weights * anchor
            if self.state[FACTORED_ALPHA] != ridge:
                self.state[KEPT], self.state[FACTORED_ALPHA] = 0, ridge
        if not chained and anchor is not coef and len(coef) > 3 and len(self.order) > 200:
            # One read of the matrix serves all lanes.
            anchor, anchor_gradient = coef.copy(), anchor_gradient + (coef - anchor) @ self.gram
        active_set.minimize(
            self.gram, penalty.numbers, penalty.table, alphas, ridges, self.floor, slack,
            anchor, anchor_gradient, coef, chained, verify or (penalty.shape.l2 > 0 and ridges is alphas),
            self.order, self.scalars, self.factor, self.state, self.work,
        )  # fmt: skip


class _Descent(Quadratic):
    """Coordinate descent, and Newton steps on the support where that is slow, for any penalty."""

    def minimize(
        self, alphas: Array, slack: Array, anchors: Anchors, coef: Array,
        chained: bool = False, verify: bool = True, ridge: float | None = None,
    ) -> None:  # fmt: skip
        anchor, anchor_gradient = anchors
        for lane, b in enumerate(coef):
            own = min(lane, len(anchor) - 1)
            if chained and lane:
                b[:] = self._continued(alphas[: lane + 1], coef[:lane])
            self._descend(alphas[lane : lane + 1], slack[lane], b, anchor[own], anchor_gradient[own])
        if len(anchor) == 1 and self.penalty.shape.kind == POWER and not self.penalty.is_convex:
            self._improve_backwards(alphas, slack, anchor[0], anchor_gradient[0], coef)

    def _descend(
        self, alpha: Array, slack: float, coef: Array, anchor: Array, anchor_gradient: Array
    ) -> None:
        from taut.kernels.descent import minimize

        penalty, gradient = self.penalty, anchor_gradient + self.gram @ (coef - anchor)
        settings = penalty.numbers, penalty.table, penalty.blocks, alpha[0], self.floor, slack
        sweeps = 18 + int(np.count_nonzero(coef)) // 24  # about the price of a Newton step
        for attempt in range(_MOST_POLISHES):
            stop_if_cancelled()
            if minimize(self.gram, *settings, sweeps, coef, gradient) or not np.isfinite(gradient).all():
                break
            for _ in range(1 + attempt**2):  # a kink cut the step short, and a sweep would only undo that
                used = np.count_nonzero(coef)
                sweeps = 6 if self._polish(alpha, coef, gradient) else sweeps + 12
                if np.count_nonzero(coef) == used:
                    break

    def _improve_backwards(
        self, alphas: Array, slack: Array, anchor: Array, gradient: Array, coef: Array
    ) -> None:
        """Under a power below 1, columns enter late on the way down. The next lane's may do better."""
        for lane in range(len(coef) - 2, -1, -1):
            if np.array_equal(coef[lane] != 0, coef[lane + 1] != 0):
                continue
            pair = coef[lane : lane + 2].copy()
            self._descend(alphas[lane : lane + 1], slack[lane], pair[1], anchor, gradient)
            steps = pair - anchor
            values = np.vecdot(steps, gradient + steps @ self.gram / 2)
            coef[lane] = pair[np.argmin(values + self.penalty.value(alphas[[lane, lane]], pair))]

    def _continued(self, alphas: Array, solved: Array) -> Array:
        """A start for the last of `alphas`: along the path, unless a non-convex penalty can make it jump."""
        if len(solved) < 2 or not self.penalty.is_convex:
            return solved[-1]
        share = min((alphas[-1] - alphas[-2]) / (alphas[-2] - alphas[-3]), 1.0)
        return self.penalty.project(
            solved[-1], 0 * solved[-1], solved[-1] + share * (solved[-1] - solved[-2])
        )

    def _polish(self, alpha: Array, coef: Array, gradient: Array) -> bool:
        """Take a Newton step on the coordinates that are off every kink, if some length of it descends."""
        penalty = self.penalty
        residual = penalty.residual(alpha, self.floor, coef[None], gradient[None])[0][0]
        free = np.flatnonzero(penalty.movable(coef, 0 * residual))
        direction = np.zeros(len(coef))
        if len(free):
            direction[free] = -_solve_descending(self.gram, penalty, alpha, coef, free, residual[free])
        lengths = np.append(_STEP_LENGTHS, penalty.first_kinks(coef, direction))
        trials = penalty.project(coef, residual, coef + lengths[:, None] * direction)
        steps = trials - coef
        changes = steps @ self.gram
        gains = np.vecdot(steps, gradient + changes / 2) + penalty.value(alpha.repeat(len(trials)), trials)
        now = penalty.value(alpha, coef[None])[0]
        best = 0 if gains[0] <= gains.min() + 1e-14 * now else int(np.argmin(gains))
        if not gains[best] <= now * (1 + 1e-14):
            return False
        coef[:] = trials[best]
        gradient += changes[best]
        return True


def penalized_hessian(gram: Array, penalty: ScaledPenalty, alpha: Array, coef: Array, free: Array) -> Array:
    """`gram` at the positions `free`, plus the penalty's second derivative there."""
    diagonal, inward = penalty.bend(alpha, coef[None])
    hessian = gram.take(free, axis=0).take(free, axis=1)
    hessian.flat[:: len(free) + 1] += diagonal[0, free]
    if inward is not None and penalty.group is not None:
        a, b = np.nonzero(penalty.group[free, None] == penalty.group[free])
        hessian[a, b] -= inward[0, free[a]] * inward[0, free[b]]
    return hessian


def _solve_descending(
    gram: Array, penalty: ScaledPenalty, alpha: Array, coef: Array, free: Array, right: Array
) -> Array:
    """Solve with the penalized Hessian, damped until it is positive definite."""
    hessian = penalized_hessian(gram, penalty, alpha, coef, free)
    diagonal = hessian.diagonal().copy()
    scale = np.abs(diagonal) + gram.diagonal()[free]
    for damping in (_DAMPING, 1e-6, 1e-3, 3e-2, 0.3, 3.0):
        hessian.flat[:: len(free) + 1] = diagonal + damping * scale
        try:
            return cho_solve(cho_factor(hessian.T, lower=True, check_finite=False), right, check_finite=False)
        except LinAlgError:
            continue
    return 0 * right
