"""Linear solves with the objective's Hessian, by conjugate gradients."""

import numpy as np

from taut.penalties.scaled import ScaledPenalty
from taut.solver.problem import Curvature
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_MOST_PRODUCTS = 300  # for one solve
_NO_GROUPS = np.empty(0, np.intp)


class PenalizedHessian:
    """The objective's Hessian, with the share `concave` of its concave part. `diagonal` is the loss's."""

    def __init__(
        self, curvature: Curvature, coordinates: Array, penalty: ScaledPenalty, alphas: Array, coef: Array,
        diagonal: Array, damping: Array | float = 0.0, concave: Array | float = 0.0,
    ) -> None:  # fmt: skip
        self.curvature, self.coordinates, self.penalty = curvature, coordinates, penalty
        self.products = 0  # made so far
        added, inward = penalty.bend(alphas, coef)
        convex = np.maximum(added, 0.0) + damping * diagonal
        self.diagonal = diagonal + convex
        added = convex if penalty.is_convex else convex + concave * np.minimum(added, 0.0)
        self.bend = (
            added,
            added if inward is None else inward,
            _NO_GROUPS if penalty.group is None else penalty.group,
        )

    def times(self, directions: Array) -> Array:
        from taut.kernels.krylov import add_bends

        products = self.curvature.times(self.coordinates, directions)
        add_bends(*self.bend, directions, products)
        return products

    def _preconditioner(self, movable: Array | bool) -> tuple[Array, Array, Array]:
        """Inverts the diagonal and, exactly, each group's term: a small group bends very sharply."""
        inverse, inward = movable / self.diagonal, self.bend[1]
        if self.penalty.group is None:
            return inverse, inverse, inverse
        radial = inward * inverse
        return inverse, radial, radial / np.maximum(1 - self.penalty.group_sums(inward * radial), 1e-12)

    def solve(
        self, right: Array, reduction: Array | float, movable: Array | bool = True, first: Array | None = None
    ) -> tuple[Array, Array]:
        """Solve on what is `movable`, until each lane's preconditioned residual is `reduction` of `first`.

        That is by default the size of `right`. Returns the solutions and `first`.
        """
        from taut.kernels.krylov import advance

        system, size = (*self.bend, *self._preconditioner(movable)), np.full(len(right), np.inf)
        solution, residual, direction = np.zeros_like(right), right.copy(), np.zeros_like(right)
        state = size, solution, residual, direction
        advance(*system, np.zeros(len(right)), np.empty_like(right), *state)
        first = np.sqrt(size) if first is None else first
        goal = (reduction * first * (1 + 1e-9)) ** 2
        for _ in range(_MOST_PRODUCTS if (size > goal).any() else 0):
            stop_if_cancelled()
            self.products += 1
            if not advance(*system, goal, self.curvature.times(self.coordinates, direction), *state):
                break
        return solution, first
