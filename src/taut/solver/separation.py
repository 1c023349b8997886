"""Telling an unpenalized fit that has converged from one that is running away to infinity."""

import numpy as np

from taut.solver.damped import damped_newton
from taut.solver.working import WorkingSet
from taut.support.types import Array

_VANISHED = 1e-6  # curvature, relative to the null model's, along which a fit may be running away
_FORBIDDEN = 1e7  # the weight that keeps a drift out of the other directions


class NoFiniteFit(ValueError):
    """The loss keeps falling as some free coefficients grow without limit."""

    def __init__(self, message: str, column: int = -1) -> None:
        super().__init__(message)
        self.column = column  # the one that grows most


def refuse_separation(
    working: WorkingSet, start: Array, coef: Array, axes: tuple[Array, Array] | None
) -> None:
    """A finite minimum would get worse if its drift from `start` went on for as long again.

    `axes` are the eigenvectors of the Hessian at `start`, if it fits, and the roots of its eigenvalues.
    """
    problem, coordinates, penalty = working.problem, working.coordinates, working.penalty
    if axes is None:
        drift = np.where(np.isfinite(np.where(coef > 0, penalty.upper, penalty.lower)), 0.0, coef)
    else:
        drift = _flat_drift(working, coef, coef - start, *axes)
    sizes = np.abs(drift) * (coordinates < problem.intercepts[0])
    if sizes.max() < 1e-3:
        return
    first, here, farther = problem.loss(coordinates, np.array([start, coef, coef + drift]))
    if axes is not None and not farther <= here + 1e-13 * first:  # the drift is only near the true direction
        settled = damped_newton(working, np.zeros(1), coef + drift).coef
        reach = (np.array([drift, settled[0] - coef]) @ axes[0]) * axes[1]
        has_stayed = reach[0] @ reach[1] > reach[0] @ reach[0] / 2
        farther = problem.loss(coordinates, settled)[0] - 1e-10 * first if has_stayed else np.inf
    if farther <= here + 1e-13 * first:
        raise NoFiniteFit("separation", int(coordinates[sizes.argmax()]) // problem.n_outputs)


def _flat_drift(working: WorkingSet, coef: Array, moved: Array, basis: Array, roots: Array) -> Array:
    """The part of `moved` along which the curvature has vanished, and no bound would ever stop it."""
    final = working.problem.curvature(working.coordinates, coef[None]).gram(working.coordinates)
    ratios, turn = np.linalg.eigh((basis / roots).T @ final @ (basis / roots))
    is_flat, measure = ratios < _VANISHED, turn.T @ (basis * roots).T
    wanted, penalty = is_flat * (measure @ moved), working.penalty
    if not penalty.has_bounds or not is_flat.any():
        return (basis / roots) @ (turn @ wanted)
    from scipy.optimize import nnls

    unit = np.eye(len(coef))
    rays = np.hstack([unit[:, np.isinf(penalty.upper)], -unit[:, np.isinf(penalty.lower)]])
    if not rays.size:
        return 0 * moved
    weighted = np.where(is_flat, 1.0, _FORBIDDEN)[:, None] * (measure @ rays)
    return rays @ nnls(weighted, wanted, maxiter=50 * rays.shape[1])[0]
