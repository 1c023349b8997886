"""Ridge sees its columns only through the rows' inner products, so wide data has a square equivalent."""

from copy import copy

import numpy as np

from taut.designs import as_design
from taut.kernels.layout import FACTOR
from taut.penalties.scaled import ScaledPenalty
from taut.solver.problem import Fits, Problem, by_column, by_output
from taut.solver.rows import RowProblem
from taut.support.types import Array

LARGEST_MATRIX = 2000  # coefficients, where each alpha needs a factorization of its own
_PRODUCTS = 100  # with X, that a block of alphas takes on the wide problem


class Narrowing:
    """The same predictors and penalties, on the principal components of the penalized columns."""

    def __init__(self, wide: RowProblem, penalty: ScaledPenalty) -> None:
        self.wide, design, outputs = wide, wide.design, wide.n_outputs
        factor, unit = penalty.factor[::outputs], penalty.unit[::outputs]
        self.scale = 1 / (np.sqrt(np.where(factor > 0, factor, np.inf)) * unit)  # 0 unless penalized
        self.free = np.append(np.flatnonzero(factor[:-1] == 0), wide.n_columns)  # with the intercept's place
        # A column's gradient is about a component's over its scale; a little less leaves a margin.
        self.least_scale = min(self.scale[self.scale > 0].min(), 1.0) / 2
        values, vectors = np.linalg.eigh(design.row_gram(self.scale[:-1]))
        kept = values > 1e-14 * values[-1]
        self.sizes, self.vectors = np.sqrt(values[kept]), vectors[:, kept]
        free = design.tile(slice(0, design.n_rows), np.ones(design.n_rows), self.free)[:, :-1]
        self.problem = copy(wide)
        self.problem.release()
        self.problem.design = as_design(np.hstack([self.vectors * self.sizes, free]))
        self.problem.n_columns = self.problem.design.n_columns
        self.penalty = ScaledPenalty.plain(penalty.shape, self.problem.n_coordinates)
        self.penalty.table[FACTOR, len(self.sizes) * outputs :] = factor[self.free].repeat(outputs)

    @staticmethod
    def applies(problem: Problem, penalty: ScaledPenalty) -> bool:
        shrunk = int(np.count_nonzero((penalty.factor > 0) & (penalty.factor < np.inf))) // problem.n_outputs
        is_wide = isinstance(problem, RowProblem) and problem.design.n_rows < min(shrunk, LARGEST_MATRIX)
        return is_wide and penalty.is_ridge

    @classmethod
    def repays(cls, problem: Problem, penalty: ScaledPenalty, n_alphas: int) -> bool:
        """Whether it is the quicker way to solve that many alphas."""
        if not (isinstance(problem, RowProblem) and cls.applies(problem, penalty)):
            return False
        n, entries = problem.design.n_rows, problem.design.entries
        saved = -(-n_alphas * problem.n_outputs // 8) * _PRODUCTS * (entries - 2 * n**2)
        return saved > entries * n / 16 + n**3  # in multiplications by a lane vector

    def to_narrow(self, fits: Fits, coordinates: Array) -> Fits:
        wide = by_output(fits.everywhere(self.wide), self.wide.n_outputs)
        shrunk = self.wide.design.predict(wide * (self.scale > 0)) @ self.vectors / self.sizes
        coef = by_column(np.hstack([shrunk, wide[:, self.free]]), self.wide.n_outputs)
        return fits._replace(coordinates=coordinates, coef=coef.take(coordinates, axis=1))

    def to_wide(self, fits: Fits, coordinates: Array) -> Array:
        narrow, count = by_output(fits.everywhere(self.problem), self.wide.n_outputs), len(self.sizes)
        wide = self.wide.design.correlate((narrow[:, :count] / self.sizes) @ self.vectors.T)
        wide *= self.scale**2
        wide[:, self.free] = narrow[:, count:]
        coef = by_column(wide, self.wide.n_outputs)
        return coef if coef.shape[1] == len(coordinates) else coef.take(coordinates, axis=1)
