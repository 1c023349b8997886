"""Each row's prediction from the fit to the other rows, without refitting.

Leaving out a row of weight w (of a total of 1) leaves the other rows' summed loss plus (1 - w) times the
penalty. Results are linear predictors shaped as `RowProblem.predictor` gives them. They are NaN where
a row has so much leverage that only a refit can tell.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from taut.designs import Design
from taut.families import Multinomial
from taut.families.family import Hessian
from taut.solver.path import PathSolver
from taut.solver.problem import Curvature, Fits
from taut.solver.quadratic import penalized_hessian
from taut.solver.rows import RowCurvature, RowProblem
from taut.solver.spectrum import Spectrum
from taut.support.types import Array

_BLOCK_PREDICTIONS = 1 << 17
_NO_SLACK = 1e-9  # of 1 - leverage: rounding can explain this much
_BAND = 0.02  # in log(1 - w); rows within one share a Taylor series
_LEAST_SLACK = 0.25  # of the median row's, below which one Newton step is not to be trusted


def exact_for_ridge(spectrum: Spectrum, rows: RowProblem, alphas: Array) -> Array:
    """The residual over 1 - leverage, each as its unpenalized value plus what shrinking adds."""
    (values, vectors), weights, roots = spectrum.axes, rows.weights, np.sqrt(rows.weights)
    free, is_dual = spectrum.columns[spectrum.free], spectrum.dual is not None
    loadings = spectrum.right @ vectors / (1.0 if is_dual else np.sqrt(values))
    directions = None if is_dual else _unit_directions(spectrum, rows.n_columns + 1)
    alphas = np.where(alphas > 0, alphas, 1e-13 * values.min(initial=1.0))  # the least-norm fit is the limit
    target = np.atleast_2d(rows.target)
    eta = np.empty((len(alphas), *target.shape))

    def fill(some: slice) -> None:
        if directions is None:
            basis = vectors[some].T
        else:
            basis = rows.design.predict(directions, some)
            basis *= roots[some]
        own, squares = rows.design.tile(some, roots[some], free), np.square(basis)
        residual = roots[some] * target[:, some] - spectrum.free_base @ own.T - loadings @ basis
        slack = 1 - np.vecdot(own @ spectrum.free_inverse, own) - squares.sum(axis=0)
        residual, slack = (part * (slack > _NO_SLACK) for part in (residual, slack))
        leverage, *fitted = _shrunk_away(
            values, alphas, weights[some], squares, *(basis * loadings[..., None])
        )
        is_alone = slack + squares.sum(axis=0) < _NO_SLACK  # a free column fits this row and no other
        divisor = (slack + leverage) * np.where(is_alone, np.nan, roots[some])
        for output, added in enumerate(fitted):
            eta[:, output, some] = target[output, some] - (residual[output] + added) / divisor

    _each_block(rows.design, max(len(values), len(alphas)) * len(target), fill)
    return eta.reshape(len(alphas), *rows.target.shape)


def _unit_directions(spectrum: Spectrum, width: int) -> Array:
    """Coefficient vectors whose predictors are the orthonormal eigenvectors of the hat matrix."""
    values, vectors = spectrum.axes
    slopes = (vectors * spectrum.scale[:, None] / np.sqrt(values)).T
    directions = np.zeros((len(slopes), width))
    directions[:, spectrum.columns[spectrum.shrunk]] = slopes
    directions[:, spectrum.columns[spectrum.free]] = -slopes @ spectrum.free_slope.T
    return directions


def _shrunk_away(values: Array, alphas: Array, weights: Array, *terms: Array) -> list[Array]:
    """Each of `terms`, (values, rows), summed with factors a / (value + a), where a = alpha * (1 - weight).

    Each row has its own a. A series about a common one keeps the work in matrix products.
    """
    logs = np.log1p(-np.minimum(weights, 1 - 1e-15))
    bands = np.floor((logs.max() - logs) / _BAND)
    if len(distinct := np.unique(bands)) > 1:
        sums = [np.empty((len(alphas), len(weights))) for _ in terms]
        for members in (bands == band for band in distinct):
            parts = _shrunk_away(values, alphas, weights[members], *(term[:, members] for term in terms))
            for total, part in zip(sums, parts, strict=True):
                total[:, members] = part
        return sums
    middle = (weights.min() + weights.max()) / 2
    common, gaps = alphas[:, None] * (1 - middle), (weights - middle) / (1 - middle)
    share, largest = common / (values + common), np.abs(gaps).max()
    sums, order = [share @ term for term in terms], 1
    while largest**order > 1e-13:
        for total, term in zip(sums, terms, strict=True):
            total -= (share**order * (1 - share)) @ term * gaps**order
        order += 1
    return sums


def one_newton_step(solver: PathSolver, rows: RowProblem, fit: Fits) -> Array:
    """From one solution toward each refit. Exact for least squares, if the same columns stay in use."""
    eta, weights, outputs = rows.predictor(fit.coordinates, fit.coef), rows.weights, rows.n_outputs
    coordinates, coef = in_use(solver, fit)
    if not len(coordinates):
        return eta[0]
    hessian = rows.family.hessian(rows.target, eta, weights)
    curvature: Curvature = RowCurvature(rows, hessian)
    if rows.family.is_quadratic:  # its Gram matrix may be at hand
        curvature = solver.problem.curvature(coordinates, coef[None])
    alpha, penalty = fit.alphas * (1 - 1 / rows.n_rows), solver.penalty.take(coordinates)
    root = inverse_root(
        penalized_hessian(curvature.gram(coordinates), penalty, alpha, coef, np.arange(len(coef)))
    )
    slopes = rows.family.gradient(rows.target, eta).reshape(outputs, -1)
    part = rows.part(coordinates)
    # The row also takes its share of the penalty, whose gradient balances the loss's.
    drift = part.spread(part.gather(part.design.correlate(slopes * weights)) @ root.T @ root)
    vectors, leverage = part.spread(root), np.empty((len(weights), outputs, outputs))

    def fill(some: slice) -> None:
        reach = part.design.predict(vectors, some).reshape(len(root), outputs, -1)
        leverage[some] = np.einsum("akn,aln->nkl", reach, reach)

    _each_block(part.design, len(vectors), fill)
    push = (np.vecdot(leverage, slopes.T[:, None]) - part.design.predict(drift).T) * weights[:, None]
    slack = np.eye(outputs) - leverage @ _row_by_row(hessian, outputs)
    size = slack[:, 0, 0] if outputs == 1 else np.linalg.det(slack)
    is_trusted = size > max(_LEAST_SLACK * np.median(size[weights > 0]), _NO_SLACK)
    slack[~is_trusted] = np.eye(outputs)
    step = push / slack[:, 0] if outputs == 1 else np.linalg.solve(slack, push[..., None])[..., 0]
    return eta[0] + np.where(is_trusted, step.T, np.nan).reshape(eta[0].shape)


def in_use(solver: PathSolver, fit: Fits) -> tuple[Array, Array]:
    """The coordinates of one solution that are off every kink and bound, and their coefficients."""
    moving = solver.penalty.take(fit.coordinates).movable(fit.coef, np.zeros_like(fit.coef))[0]
    moving &= ~is_redundant(solver, fit.coordinates)
    return fit.coordinates[moving], fit.coef[0, moving]


def is_redundant(solver: PathSolver, coordinates: Array) -> Array:
    """The last class's share of each wholly free column: only differences between classes matter."""
    penalty, outputs = solver.penalty.take(coordinates), solver.problem.n_outputs
    is_free = (penalty.factor == 0) & (penalty.lower == -np.inf) & (penalty.upper == np.inf)
    return is_free & (coordinates % outputs == outputs - 1) & isinstance(solver.problem.family, Multinomial)


def _row_by_row(hessian: Hessian, outputs: int) -> Array:
    """(rows, outputs, outputs)"""
    blocks = np.zeros((hessian.diagonal.shape[-1], outputs, outputs))
    for output, other in np.ndindex(outputs, outputs):
        if (coupling := hessian.between(output, other)) is not None:
            blocks[:, output, other] = coupling[0] * coupling[1]
    return blocks


def inverse_root(matrix: Array) -> Array:
    """A triangular R with R'R the inverse of `matrix`, which may be singular."""
    scale = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    scaled = matrix * scale * scale[:, None]
    scaled.flat[:: len(scale) + 1] += 1e-11
    return solve_triangular(cholesky(scaled, lower=True), np.diag(scale), lower=True)


def _each_block(design: Design, n_vectors: int, fill: Callable[[slice], None]) -> None:
    def of_block(some: slice) -> Array:
        fill(some)
        return np.zeros(0)

    design.sum_over_rows(of_block, design.entries * n_vectors / 8, max(_BLOCK_PREDICTIONS // n_vectors, 256))
