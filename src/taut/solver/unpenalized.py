"""Unpenalized fits: accurate when ill-conditioned, of least norm when not unique, refused when infinite."""

import numpy as np

from taut.penalties.penalty import Shape
from taut.penalties.scaled import ScaledPenalty
from taut.solver.newton import solve_alone
from taut.solver.problem import LARGEST_GRAM, Problem, Solved, Target
from taut.solver.rows import RowProblem
from taut.solver.separation import refuse_separation
from taut.solver.spectrum import Spectrum
from taut.solver.working import WorkingSet
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_WELL_CONDITIONED = 1e-5  # least over largest eigenvalue: the normal equations then keep 11 digits
_NULL = 1e-13  # relative eigenvalue of a Gram matrix that rounding can explain
_HAS_LONG_DOUBLE = np.finfo(np.longdouble).eps < 1e-18


def fit_unpenalized(
    problem: Problem, penalty: ScaledPenalty, coordinates: Array, target: Target, start: Array
) -> Solved:
    """Minimize the loss alone on `coordinates`, within the bounds of the whole problem's `penalty`."""
    own = penalty.take(coordinates).without_penalty(np.ones(len(coordinates), bool))
    metric = np.where(coordinates < problem.intercepts[0], own.unit, 0.0)
    working, small = WorkingSet(problem, target), len(coordinates) <= LARGEST_GRAM
    working.focus(coordinates, own)
    working.strategy = working.strategy._replace(matrix_free=not small)
    if problem.family.is_quadratic and not own.has_bounds:
        coef = _least_squares(problem, penalty, coordinates, metric, start)
        if small:  # Newton's method could only trade digits of the coefficients for a gradient's rounding
            return Solved(coef[None], working.evaluate(coef[None]))
        return solve_alone(working, np.zeros(1), coef)
    solved = solve_alone(working, np.zeros(1), start)
    if not metric.any():
        return solved
    if not small:
        if problem.family.may_diverge:
            refuse_separation(working, start, solved.coef[0], None)
        return solved
    values, vectors = np.linalg.eigh(problem.curvature(coordinates, start[None]).gram(coordinates))
    spanned = values > _NULL * values[-1]
    if problem.family.may_diverge:
        refuse_separation(working, start, solved.coef[0], (vectors[:, spanned], np.sqrt(values[spanned])))
    if spanned.all() or own.has_bounds:
        return solved
    return solve_alone(working, np.zeros(1), _least_norm(solved.coef[0], vectors[:, ~spanned], metric))


def _least_norm(coef: Array, null_space: Array, metric: Array) -> Array:
    """The equivalent coefficients that ridge regression tends to as alpha falls to zero."""
    if not null_space.size:
        return coef
    # Directions that move only intercepts show up here as rounding, and must stay put.
    _, sizes, right = np.linalg.svd(null_space[metric > 0], full_matrices=False)
    null_space = null_space @ right[sizes > 1e-7].T
    return coef - null_space @ np.linalg.lstsq(metric[:, None] * null_space, metric * coef)[0]


def _least_squares(
    problem: Problem, penalty: ScaledPenalty, coordinates: Array, metric: Array, start: Array
) -> Array:
    size = len(coordinates)
    if size > max(2 * problem.n_rows, 500) or size > LARGEST_GRAM:
        ridge = penalty.without_penalty(np.isin(np.arange(problem.n_coordinates), coordinates))
        ridge.factor[coordinates] = metric > 0
        ridge = ScaledPenalty(Shape(l2=1.0), ridge.table)
        return Spectrum(problem, ridge).coef(np.zeros(1))[0] if Spectrum.applies(problem, ridge) else start
    values, vectors = np.linalg.eigh(problem.curvature(coordinates, start[None]).gram(coordinates))
    if values[0] < _WELL_CONDITIONED * values[-1] and (rows := problem.rows()) is not None:
        return _least_norm(*_by_orthogonal_factors(rows, coordinates), metric)
    spanned, coef = values > _NULL * values[-1], start
    for _ in range(2):
        gradient = problem.evaluate(coordinates, coef[None]).gradient[0]
        coef = coef - vectors[:, spanned] @ (gradient @ vectors[:, spanned] / values[spanned])
    return _least_norm(coef, vectors[:, ~spanned], metric)


def _by_orthogonal_factors(problem: RowProblem, coordinates: Array) -> tuple[Array, Array]:
    """A solution and the null space, from a QR factorization built a block of rows at a time."""
    design, roots = problem.design, np.sqrt(problem.weights)
    column, output = np.divmod(coordinates, problem.n_outputs)
    columns, targets = np.unique(column), np.atleast_2d(problem.target * roots).T
    triangle, step = np.empty((0, len(columns) + problem.n_outputs)), max(4 * len(columns), 2048)
    for start in range(0, design.n_rows, step):
        stop_if_cancelled()
        rows = slice(start, start + step)
        block = np.hstack([design.tile(rows, roots[rows], columns), targets[rows]])
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), mode="r"))
    # A column is known only to the rounding of its mean, which can be far above its spread.
    coarseness = np.abs(design.centre * design.multiplier).max(initial=1.0)
    coef, null_spaces = np.zeros(len(coordinates)), []
    for k in range(problem.n_outputs):
        own = output == k
        left, sizes, right = np.linalg.svd(triangle[:, columns.searchsorted(column[own])])
        rank = np.count_nonzero(sizes > 2e-15 * len(columns) ** 0.5 * coarseness * sizes.max(initial=0.0))
        coef[own] = (triangle[:, len(columns) + k] @ left[:, :rank] / sizes[:rank]) @ right[:rank]
        if _HAS_LONG_DOUBLE and not design.is_sparse and design.entries <= 1e6:
            gradient = _long_gradient(problem, column[own], k, coef[own])
            coef[own] -= (right[:rank] @ gradient / sizes[:rank] ** 2) @ right[:rank]
        null_spaces.append(np.zeros((len(coordinates), len(right) - rank)))
        null_spaces[-1][own] = right[rank:].T
    return coef, np.hstack(null_spaces)


def _long_gradient(problem: RowProblem, columns: Array, output: int, coef: Array) -> Array:
    """In extended precision. With large residuals, even the rounding of standardizing costs digits."""
    design, long = problem.design, np.longdouble
    standardized = (design.matrix.astype(long) - design.centre) * design.multiplier
    standardized = np.column_stack([standardized, np.ones(design.n_rows, long)])[:, columns]
    residual = standardized @ coef - np.atleast_2d(problem.target)[output]
    return ((residual * problem.weights) @ standardized).astype(float)
