"""Damped Newton steps for one alpha, each of which lowers the objective."""

from typing import NamedTuple

import numpy as np

from taut.solver.guides import Anchors
from taut.solver.problem import Evaluation, Solved
from taut.solver.quadratic import Quadratic, quadratic
from taut.solver.working import WorkingSet
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_MOST_STEPS = 300
_SHORTER = 3.0 ** -np.arange(1.0, 9.0)


class _Point(NamedTuple):
    coef: Array  # one lane
    evaluation: Evaluation
    objective: float
    kkt: float
    length: float = 1.0  # of the step that led here


def damped_newton(working: WorkingSet, alpha: Array, start: Array) -> Solved:
    tol, patience = working.target.tol, min(0.03 * (1 + working.strategy.gram_in_passes), 0.3)
    here = _best(working, alpha, start[None].copy(), np.ones(1))
    damping, stalls, last_kkt = 0.0, 0, 0.0
    for count in range(_MOST_STEPS):
        stop_if_cancelled()
        if here.kkt <= tol / 10 or stalls > (0 if here.kkt <= tol else 8):
            break
        working.rough &= count < 10
        if damping or (not working.problem.family.is_quadratic and here.kkt > patience * last_kkt):
            model = working.refreshed(here.coef[0], damping)
        else:
            model = working.extended(here.coef[0])
        last_kkt, there = here.kkt, _step(working, model, alpha, here)
        if there is None:
            damping, stalls, working.rough = max(100 * damping, 1e-8), stalls + 1, False
            continue
        damping = max(damping / there.length, 1e-8) if there.length < 0.1 else damping / 10 * (damping > 1e-8)
        gained = here.objective - there.objective > 1e-13 * abs(here.objective) or there.kkt < 0.9 * here.kkt
        here, stalls = there, 0 if gained else stalls + 1
    if damping:
        working.model = None
    return Solved(here.coef, here.evaluation)


def _step(working: WorkingSet, model: Quadratic, alpha: Array, here: _Point) -> _Point | None:
    tol, floor, _ = working.target
    there = _search(working, model, alpha, here, min(max(here.kkt * 1e-4, tol / 100), 1e-2))
    if working.penalty.is_convex or (there is not None and there.length == 1):
        return there
    # A flat loss invites jumps that its quadratic cannot vouch for; a tangent makes none.
    tangent = quadratic(working.coordinates, model.gram, working.penalty.tangent(alpha, here.coef), floor)
    return _search(working, tangent, alpha, here, tol / 1e6)  # its thresholds can be far above the floor


def _search(working: WorkingSet, model: Quadratic, alpha: Array, here: _Point, slack: float) -> _Point | None:
    """The model's minimum if that is no worse than `here`, else the best point on the way, if any is."""
    trial = here.coef.copy()
    model.minimize(alpha, np.full(1, slack), Anchors(here.coef, here.evaluation.gradient), trial)
    if _is_better(working, there := _best(working, alpha, trial, np.ones(1)), here):
        return there
    there = _best(working, alpha, here.coef + _SHORTER[:, None] * (trial - here.coef), _SHORTER)
    return there if _is_better(working, there, here) else None


def _best(working: WorkingSet, alpha: Array, points: Array, lengths: Array) -> _Point:
    (gradient, loss), alphas = working.evaluate(points), alpha.repeat(len(points))
    assert loss is not None
    values = loss + working.penalty.value(alphas, points)
    errors = working.residual(alphas, points, gradient)[1]
    best = int(np.argmin(np.where(np.isfinite(values + errors), values, np.inf)))
    lane = slice(best, best + 1)
    return _Point(
        points[lane], Evaluation(gradient[lane], loss[lane]), values[best], errors[best], lengths[best]
    )


def _is_better(working: WorkingSet, there: _Point, here: _Point) -> bool:
    # Near the solution the gain is below the objective's rounding, and only the gradient shows it.
    rounding = (1e-9 if there.kkt < here.kkt / 2 else 1e-13 if there.kkt < here.kkt else 1e-15) * abs(
        here.objective
    )
    is_nearer = working.penalty.is_convex and there.kkt < here.kkt / 1e3
    return bool(np.isfinite(there.kkt) and (there.objective <= here.objective + rounding or is_nearer))
