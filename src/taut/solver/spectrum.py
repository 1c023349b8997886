"""Gaussian ridge regression in closed form: one eigendecomposition serves every alpha."""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from taut.kernels.dense import scattered, submatrix
from taut.penalties.scaled import ScaledPenalty
from taut.solver.problem import LARGEST_GRAM, Problem, by_column, by_output
from taut.solver.rows import RowProblem
from taut.support.types import Array

_WELL_DAMPED = 1e-7  # alpha over the sum of the eigenvalues


def _is_real(values: Array) -> Array:
    return values > 1e-15 * len(values) ** 0.5 * values.max(initial=0.0)


class Spectrum:
    """The penalized columns' eigenvalues, with free columns projected out and the penalty made round.

    All outputs share them. `free` and `shrunk` are positions among `columns`, those that are not excluded.
    """

    def __init__(self, problem: Problem, penalty: ScaledPenalty) -> None:
        outputs = self.n_outputs = problem.n_outputs
        allowed = np.flatnonzero(penalty.factor < np.inf)
        first = allowed[::outputs].copy()  # the first output's coordinates
        self.columns, factor = first // outputs, penalty.factor[first]
        self.free, self.shrunk = np.flatnonzero(factor == 0), np.flatnonzero(factor > 0)
        self.scale = 1 / (np.sqrt(factor[self.shrunk]) * penalty.unit[first[self.shrunk]])
        origin = np.zeros((1, len(allowed)))
        curvature = problem.curvature(allowed, origin)
        linear = -by_output(problem.evaluate(allowed, origin).gradient, outputs)
        self.dual = problem if isinstance(problem, RowProblem) and problem.n_rows < len(self.shrunk) else None
        cross = 1.0 * (self.free[:, None] == np.arange(len(first)))
        if len(self.free):  # a product reads the columns in place, where a Gram matrix would copy them
            cross = curvature.times(first, cross)
        self.free_inverse = np.linalg.pinv(cross[:, self.free], 1e-13, hermitian=True)
        self.free_base = linear[:, self.free] @ self.free_inverse
        self.free_slope = self.free_inverse @ cross[:, self.shrunk]
        self.n_free = round(np.trace(self.free_inverse @ cross[:, self.free]))
        if self.dual is None:
            matrix = submatrix(curvature.gram(first), self.shrunk, self.shrunk)
            matrix = (matrix - cross[:, self.shrunk].T @ self.free_slope) * self.scale * self.scale[:, None]
            right = (linear[:, self.shrunk] - linear[:, self.free] @ self.free_slope) * self.scale
        else:
            matrix, right = self._dual_system(self.dual)
        self.matrix, self.right = matrix, right  # with a row of `right` for each output

    @cached_property
    def axes(self) -> tuple[Array, Array]:
        """The eigenvalues that rounding cannot explain, and their vectors."""
        values, vectors = np.linalg.eigh(self.matrix)
        return values[_is_real(values)], vectors[:, _is_real(values)]

    @cached_property
    def values(self) -> Array:
        values = self.axes[0] if "axes" in vars(self) else np.linalg.eigvalsh(self.matrix)
        return values[_is_real(values)]

    @staticmethod
    def applies(problem: Problem, penalty: ScaledPenalty) -> bool:
        if not (problem.family.is_quadratic and penalty.is_ridge):
            return False
        size = int(np.count_nonzero(penalty.factor < np.inf)) // problem.n_outputs
        return (min(size, problem.design.n_rows) if isinstance(problem, RowProblem) else size) <= LARGEST_GRAM

    def _dual_system(self, problem: RowProblem) -> tuple[Array, Array]:
        """The weighted rows' inner products and targets, with the free columns projected out."""
        design, roots = problem.design, np.sqrt(problem.weights)
        column_scale = np.zeros(design.n_columns)
        column_scale[self.columns[self.shrunk]] = self.scale
        matrix = design.row_gram(column_scale) * roots * roots[:, None]
        right = roots * np.atleast_2d(problem.target)
        if len(self.free):
            free = design.tile(slice(0, design.n_rows), roots, self.columns[self.free])
            fit = self.free_inverse @ free.T
            matrix -= free @ (fit @ matrix)
            matrix -= (matrix @ fit.T) @ free.T
            right = right - (right @ fit.T) @ free.T
        return matrix, right

    def _solve(self, alphas: Array) -> Array:
        """A row for each alpha and output. One factorization is far quicker, where it is as exact."""
        if (
            len(alphas) == 1
            and "axes" not in vars(self)
            and alphas[0] > _WELL_DAMPED * self.matrix.trace() > 0
        ):
            damped = self.matrix.copy()
            damped.flat[:: len(damped) + 1] += alphas[0]
            return cho_solve(cho_factor(damped.T, lower=True, overwrite_a=True), self.right.T).T
        values, vectors = self.axes
        loadings = self.right @ vectors / (values + alphas[:, None, None])
        return loadings.reshape(len(alphas) * self.n_outputs, -1) @ vectors.T

    def coef(self, alphas: Array) -> Array:
        solutions, width = self._solve(alphas), len(self.columns)
        if self.dual is None:
            coef = scattered(solutions * self.scale, self.shrunk, width)
        else:  # in place, since these are as wide as X
            coef = self.dual.design.correlate(solutions * np.sqrt(self.dual.weights))
            coef = coef if coef.shape[1] == width else coef.take(self.columns, axis=1)
            coef *= scattered(self.scale[None] ** 2, self.shrunk, width)
        explained = coef @ scattered(self.free_slope, self.shrunk, width).T
        coef[:, self.free] = np.tile(self.free_base, (len(alphas), 1)) - explained
        return by_column(coef, self.n_outputs)

    def df(self, alphas: Array) -> Array:
        """The trace of one output's hat matrix, free columns included."""
        return (self.values / (self.values + alphas[:, None])).sum(axis=1) + self.n_free
