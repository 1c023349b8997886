"""Effective degrees of freedom: the trace of the hat matrix."""

import numpy as np

from taut.kernels.layout import ELASTIC
from taut.solver.conjugate import PenalizedHessian
from taut.solver.path import PathSolver
from taut.solver.problem import Fits
from taut.solver.quadratic import penalized_hessian
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_LARGEST_EXACT = 1500  # coefficients; past this the trace is estimated
_PROBES = 16


def degrees_of_freedom(solver: PathSolver, fits: Fits) -> Array:
    """Without the intercept. Unless the penalty curves upward, this is the number of coefficients in use."""
    problem, penalty = solver.problem, solver.penalty.take(fits.coordinates)
    is_slope = fits.coordinates < problem.intercepts[0]
    n_intercepts = np.count_nonzero(solver.allowed >= problem.intercepts[0])
    if solver.spectrum is not None:
        return solver.spectrum.df(fits.alphas) * problem.n_outputs - n_intercepts
    moving = penalty.movable(fits.coef, np.zeros_like(fits.coef)) & ((fits.coef != 0) | ~is_slope)
    counts = np.count_nonzero(moving & is_slope, axis=1).astype(float)
    shape = penalty.shape
    is_flat = not penalty.is_convex or (shape.kind == ELASTIC and shape.l2 == 0 and penalty.group is None)
    for lane in np.flatnonzero((counts > 0) & ((fits.alphas == 0) | (not is_flat))):
        stop_if_cancelled()
        trace = _trace(
            solver,
            fits.alphas[lane : lane + 1],
            fits.coordinates[moving[lane]],
            fits.coef[lane, moving[lane]],
        )
        blind = problem.family.has_classes and problem.n_outputs > 1  # to a shift of all intercepts
        counts[lane] = max(
            trace - np.count_nonzero(moving[lane] & ~is_slope) + (blind and n_intercepts > 0), 0.0
        )
    problem.release()
    return counts


def _trace(solver: PathSolver, alpha: Array, coordinates: Array, coef: Array) -> float:
    penalty, curvature = solver.penalty.take(coordinates), solver.problem.curvature(coordinates, coef[None])
    if len(coordinates) <= _LARGEST_EXACT:
        gram = curvature.gram(coordinates)
        hessian = penalized_hessian(gram, penalty, alpha, coef, np.arange(len(coef)))
        scale = 1 / np.sqrt(np.maximum(hessian.diagonal(), 1e-300))
        gram, hessian = gram * scale * scale[:, None], hessian * scale * scale[:, None]
        if alpha[0] == 0:
            return float(np.count_nonzero(np.linalg.eigvalsh(gram) > 1e-13 * len(coef)))
        hessian.flat[:: len(coef) + 1] += 1e-10  # so that a direction that nothing sees counts for nothing
        return float(np.trace(np.linalg.solve(hessian, gram)))
    # Hutchinson's estimate, whose standard error is below sqrt(2 * trace / probes).
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, len(coef)))
    system = PenalizedHessian(
        curvature, coordinates, penalty, alpha, coef[None], curvature.diagonal(coordinates)
    )
    return float(np.vecdot(probes, system.solve(curvature.times(coordinates, probes), 1e-3)[0]).mean())
