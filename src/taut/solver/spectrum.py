"""Gaussian ridge regression in closed form: one eigendecomposition serves every alpha."""

import numpy as np

from taut.kernels.penalties import ELASTIC
from taut.penalties.scaled import ScaledPenalty
from taut.solver.problem import LARGEST_GRAM, Problem
from taut.solver.rows import RowProblem
from taut.support.types import Array


class Spectrum:
    """The penalized columns' eigenvalues, with free columns projected out and the penalty made round."""

    def __init__(self, problem: Problem, penalty: ScaledPenalty) -> None:
        self.coordinates = np.flatnonzero(penalty.factor < np.inf)
        factor, unit = penalty.factor[self.coordinates], penalty.unit[self.coordinates]
        self.free, self.shrunk = np.flatnonzero(factor == 0), np.flatnonzero(factor > 0)
        self.scale = 1 / (np.sqrt(factor[self.shrunk]) * unit[self.shrunk])
        origin = np.zeros((1, len(self.coordinates)))
        curvature = problem.curvature(self.coordinates, origin)
        linear = -problem.evaluate(self.coordinates, origin).gradient[0]
        self.dual = problem if isinstance(problem, RowProblem) and problem.n_rows < len(self.shrunk) else None
        cross = 1.0 * (self.free[:, None] == np.arange(len(self.coordinates)))
        if len(self.free):  # a product reads the columns in place, where a Gram matrix would copy them
            cross = curvature.times(self.coordinates, cross)
        self.free_inverse = np.linalg.pinv(cross[:, self.free], 1e-13, hermitian=True)
        self.free_base, self.free_slope = (
            self.free_inverse @ linear[self.free],
            self.free_inverse @ cross[:, self.shrunk],
        )
        self.n_free = round(np.trace(self.free_inverse @ cross[:, self.free]))
        if self.dual is None:
            matrix = curvature.gram(self.coordinates)[self.shrunk[:, None], self.shrunk]
            matrix = (matrix - cross[:, self.shrunk].T @ self.free_slope) * self.scale * self.scale[:, None]
            right = (linear[self.shrunk] - linear[self.free] @ self.free_slope) * self.scale
        else:
            matrix, right = self._dual_system(self.dual)
        values, vectors = np.linalg.eigh(matrix)
        kept = values > 1e-15 * len(values) ** 0.5 * values.max(initial=0.0)
        self.values, self.vectors = values[kept], vectors[:, kept]
        self.projections = right @ self.vectors

    @staticmethod
    def applies(problem: Problem, penalty: ScaledPenalty) -> bool:
        size = int(np.count_nonzero(penalty.factor < np.inf))
        size = min(size, problem.design.n_rows) if isinstance(problem, RowProblem) else size
        is_ridge = penalty.shape.kind == ELASTIC and penalty.shape.l2 == 1 and not penalty.has_bounds
        return is_ridge and problem.family.is_quadratic and problem.n_outputs == 1 and size <= LARGEST_GRAM

    def _dual_system(self, problem: RowProblem) -> tuple[Array, Array]:
        """The weighted rows' inner products and targets, with the free columns projected out."""
        design, roots = problem.design, np.sqrt(problem.weights)
        column_scale = np.zeros(design.n_columns)
        column_scale[self.coordinates[self.shrunk]] = self.scale
        matrix, right = design.row_gram(column_scale) * roots * roots[:, None], roots * problem.target
        if len(self.free):
            free = design.tile(slice(0, design.n_rows), roots, self.coordinates[self.free])
            fit = self.free_inverse @ free.T
            matrix -= free @ (fit @ matrix)
            matrix -= (matrix @ fit.T) @ free.T
            right = right - free @ (fit @ right)
        return matrix, right

    def coef(self, alphas: Array) -> Array:
        solutions = (self.projections / (self.values + alphas[:, None])) @ self.vectors.T
        scale, slope = np.zeros(len(self.coordinates)), np.zeros((len(self.coordinates), len(self.free)))
        scale[self.shrunk], slope[self.shrunk] = self.scale, self.free_slope.T
        if self.dual is None:
            coef = np.zeros((len(alphas), len(scale)))
            coef[:, self.shrunk] = solutions * self.scale
        else:  # in place, since these are as wide as X
            coef = self.dual.design.correlate(solutions * np.sqrt(self.dual.weights))
            coef = coef if coef.shape[1] == len(scale) else coef.take(self.coordinates, axis=1)
            coef *= scale**2
        coef[:, self.free] = self.free_base - coef @ slope
        return coef

    def df(self, alphas: Array) -> Array:
        """The trace of the hat matrix, free columns included."""
        return (self.values / (self.values + alphas[:, None])).sum(axis=1) + self.n_free
