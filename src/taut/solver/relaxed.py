"""The relaxed lasso: blends of each lasso solution with the unpenalized fit to its columns."""

import numpy as np

from taut.solver.newton import solve_alone
from taut.solver.path import PathSolver
from taut.solver.problem import Fits
from taut.solver.working import WorkingSet


def blends(solver: PathSolver, lasso: Fits, shares: list[float]) -> list[Fits]:
    """One for each share of `lasso`. Its certificate is the worse of its two fits'."""
    if min(shares) == 1:
        return [lasso] * len(shares)
    refits = _refitted(solver, lasso)
    mixes = [share * lasso.coef + (1 - share) * refits.coef for share in shares]
    found = [refits._replace(coef=coef, loss=solver.problem.loss(lasso.coordinates, coef)) for coef in mixes]
    solver.problem.release()
    return found


def _refitted(solver: PathSolver, lasso: Fits) -> Fits:
    working, penalty = WorkingSet(solver.problem, solver.target), solver.penalty.take(lasso.coordinates)
    in_use, zero = (lasso.coef != 0) | (penalty.factor == 0), np.zeros(1)
    coef, kkt = np.zeros_like(lasso.coef), np.zeros(len(in_use))
    for lane, used in enumerate(map(np.flatnonzero, in_use)):
        if lane and np.array_equal(in_use[lane], in_use[lane - 1]):
            coef[lane], kkt[lane] = coef[lane - 1], kkt[lane - 1]
        elif len(used):
            working.focus(
                lasso.coordinates[used], penalty.take(used).without_penalty(np.ones(len(used), bool))
            )
            refit, evaluation = solve_alone(working, zero, lasso.coef[lane, used])
            assert evaluation is not None
            coef[lane, used], kkt[lane] = refit[0], working.residual(zero, refit, evaluation.gradient)[1][0]
    return lasso._replace(coef=coef, kkt=np.maximum(kkt, lasso.kkt))
