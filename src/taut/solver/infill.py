"""A path without kinks can be interpolated to many digits, so most of its alphas need little solving."""

from collections.abc import Callable

import numpy as np

from taut.solver.problem import Fits
from taut.solver.truncated import lanes_without_gram, truncated_newton
from taut.solver.working import WorkingSet
from taut.support.types import Array

_SPACING = 0.4  # between knots, in log alpha
_DEGREE = 9


def knots_among(alphas: Array) -> Array:
    """Those to solve first: all of them, unless that leaves most to interpolate."""
    steps = np.floor(np.log(alphas[0] / alphas) / _SPACING)
    is_knot = np.diff(steps, prepend=-1) > 0
    is_knot[-1] = True
    return alphas[is_knot] if _DEGREE < is_knot.sum() < len(alphas) / 2 else alphas


def filled_in(
    working: WorkingSet, knots: Fits, alphas: Array, advance: Callable[[float], None] | None
) -> Fits:
    """The solutions at the `alphas` that the `knots` span. Each is solved, from the spline as its start."""
    from scipy.interpolate import make_interp_spline

    rest, parts = alphas[(alphas > knots.alphas[-1]) & ~np.isin(alphas, knots.alphas)], [knots]
    spline = make_interp_spline(-np.log(knots.alphas), knots.coef, min(_DEGREE, len(knots.alphas) - 1))
    penalty, lanes = working.penalty, lanes_without_gram(working)
    for block in (rest[start : start + lanes] for start in range(0, len(rest), lanes)):
        guess = np.clip(spline(-np.log(block)), penalty.lower, penalty.upper)
        (coef, evaluation), kkt = truncated_newton(working, block, guess)
        assert evaluation is not None and evaluation.loss is not None  # noqa: PT018
        parts.append(Fits(block, working.coordinates, coef, kkt, evaluation.loss))
        if advance is not None:
            advance(len(block))
    fits = Fits.join(parts)
    return fits.pick(np.argsort(-fits.alphas))
