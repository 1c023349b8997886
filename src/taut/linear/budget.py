"""The constrained form: the best fit whose coefficients stay within a budget."""

from typing import TYPE_CHECKING, Any

import numpy as np

from taut.families import Hinge
from taut.kernels.layout import POWER
from taut.linear.fitter import Fitter
from taut.penalties import RelaxedLasso
from taut.solver.problem import Fits
from taut.solver.separation import NoFiniteFit
from taut.support.checks import require_between
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.linear.path import Path

_DECADES = 12  # below the grid, after which the budget is taken not to bind


def budgets(fitter: Fitter, fits: Fits) -> Array:
    """The penalty's value at unit strength, without the 1 / q of a pure power."""
    penalty = fitter.solver.penalty.take(fits.coordinates)
    shape = penalty.shape
    if not penalty.is_convex and shape.kind != POWER:  # these change shape with alpha: give the L1 norm
        return np.abs(fits.coef) @ (penalty.factor * penalty.unit)
    power = shape.parameter if shape.kind == POWER else 2.0 if shape.l2 == 1 else 1.0
    return power * penalty.value(np.ones(len(fits.coef)), np.ascontiguousarray(fits.coef))


def within_budget(path: "Path", budget: Any) -> Fits:
    """The size falls as alpha rises, so this brackets the matching alpha and closes in on it."""
    from scipy.optimize import brentq

    require_between(budget, 0, np.inf, "budget")
    fitter = path.fitter
    if (
        not fitter.solver.penalty.is_convex
        or isinstance(path.penalty, RelaxedLasso)
        or path.penalty.name == "none"
    ):
        raise ValueError(
            f"A budget needs a convex penalty, for one alpha to match it; {path.penalty} is not one."
        )
    if budget == 0:
        return path.solve_at(fitter.solver.alpha_max)

    def excess(alpha: float) -> float:
        return float(budgets(fitter, path.solve_at(alpha))[0] - budget)

    within = path.alphas[(budgets(fitter, path.fits) <= budget) & (path.alphas > 0)]
    high = (
        min(within.min(), fitter.solver.alpha_max or 1.0) if len(within) else fitter.solver.grid(1, None)[0]
    )
    while excess(high) > 0:
        high *= 10
    low = path.alphas[path.alphas < high].max(initial=high / 10)
    for _ in range(_DECADES):
        if excess(low) >= 0:
            if isinstance(path.family, Hinge):  # its lasso solutions jump, so no single alpha need match
                return fitter.solver.within_budget(path.solve_at(low), path.solve_at(high), budget)
            return path.solve_at(brentq(excess, low, high, xtol=1e-13 * low, rtol=1e-13))
        high, low = low, low / 10
    try:
        return path.solve_at(0.0 if excess(0.0) <= 0 else high)
    except NoFiniteFit:
        return path.solve_at(high)
