"""An interior-point method for a small linear SVM. Neither conditioning nor ties slow it much."""

import numpy as np
from scipy import sparse

from taut.kernels.svm_linear import advance, linearize
from taut.solver.hinge.problem import Cholesky, HingeProblem, Matrix, gram
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_MOST_STEPS = 150


class _ByColumns:
    """Newton's equations with the duals eliminated: one equation per column."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix, self.transposed = matrix, matrix.T

    def factor(self, curvature: Array, diagonal: Array, damping: Array) -> None:
        hessian = gram(self.matrix, curvature)
        hessian.reshape(-1)[:: len(diagonal) + 1] += diagonal
        hessian[: len(damping), : len(damping)] += damping
        self.curvature, self.cholesky = curvature, Cholesky(hessian)

    def solve(self, aim: Array, gradient: Array, dual: Array) -> tuple[Array, Array]:
        """The step, and the new duals: `aim - curvature * (matrix @ step)`.

        Their product with the matrix is `gradient + diagonal * step`.
        """
        step = self.cholesky.solve(self.transposed @ aim - gradient)
        return step, aim - self.curvature * (self.matrix @ step)


class _ByRows:
    """The same equations with the penalized columns eliminated: one equation per row."""

    def __init__(self, matrix: Matrix, n_free: int) -> None:
        self.k, self.free, self.penalized = n_free, matrix[:, :n_free], matrix[:, n_free:]
        self.transposed, self.diagonal = self.penalized.T, np.empty(0)
        if sparse.issparse(matrix):
            self.free, self.transposed = self.free.toarray(), self.transposed.tocsr()

    def factor(self, curvature: Array, diagonal: Array, damping: Array) -> None:
        if not np.array_equal(diagonal[self.k :], self.diagonal):  # for ridge it never changes
            self.diagonal = diagonal[self.k :]
            self.kernel = gram(self.transposed, 1 / self.diagonal)
        system = self.kernel.copy()
        system.reshape(-1)[:: len(system) + 1] += 1 / curvature
        self.curvature, self.cholesky = curvature, Cholesky(system)
        if self.k:
            self.response = self.cholesky.solve(self.free)
            self.schur = Cholesky(self.free.T @ self.response + damping)

    def solve(self, aim: Array, gradient: Array, dual: Array) -> tuple[Array, Array]:
        # Solving for the duals themselves, and not their change, would divide rounding by a tiny diagonal.
        pull = self.transposed @ dual - gradient[self.k :]
        change = self.cholesky.solve((aim - dual) / self.curvature - self.penalized @ (pull / self.diagonal))
        free_step = np.empty(0)
        if self.k:
            free_step = self.schur.solve((dual + change) @ self.free - gradient[: self.k])
            change -= self.response @ free_step
        return np.concatenate([free_step, (self.transposed @ change + pull) / self.diagonal]), dual + change


class CentralPath:
    """Mehrotra's predictor and corrector, from a guess that is pushed `mu` inside its bounds.

    An L1 term is one more hinge: `|b| = 2 * max(b, 0) - b`. These follow the rows in every vector.
    """

    def __init__(self, problem: HingeProblem, coef: Array, dual: Array, pull: Array, mu: float) -> None:
        matrix, k, (m, p) = problem.matrix, problem.n_free, problem.matrix.shape
        self.problem, self.coef, self.m = problem, coef, m
        self.kinked = slice(k if problem.l1.any() else p, p)
        self.l1, self.sizes = problem.l1[self.kinked], problem.sizes[self.kinked]
        self.ridge = np.where(np.arange(p) < k, 0.0, problem.ridge)
        self.weights = np.concatenate([problem.weights, 2 * self.l1 / self.sizes])
        self.system = _ByRows(matrix, k) if p - k > 1.5 * m else _ByColumns(matrix)
        # Free columns may depend on each other, or gain nothing by growing: slight damping keeps them still.
        self.damping = 1e-4 * gram(problem.free, problem.weights) + np.diag(1e-12 * problem.sizes[:k] ** 2)

        self.shortfall, product = self._shortfall(), mu / self.weights
        edge = product / np.maximum(np.abs(self.shortfall), 4 * product)
        duals = np.concatenate([dual, (pull[self.kinked] + self.l1) / self.sizes])
        share = np.clip(duals / self.weights, edge, 1 - edge)
        slack = np.maximum(-self.shortfall, product / share)
        loss = np.maximum(self.shortfall, product / (1 - share))
        self.point = np.array([share, 1 - share, slack, loss])
        self.gap = self.weights @ (share * slack + (1 - share) * loss)
        self.infeasible = 1.0  # the share of the start's error in the linear conditions that is left

    def follow(self, tol: float) -> tuple[Array, Array]:
        """Coefficients and duals whose relative gap is `tol`, if rounding allows. It can be resumed."""
        problem, m = self.problem, self.m
        for _ in range(_MOST_STEPS):
            stop_if_cancelled()
            self._step()
            objective = problem.weights @ np.maximum(self.shortfall[:m], 0) + problem.penalty(self.coef)
            if self.gap <= tol * objective and self.infeasible <= 1e3 * tol:
                break
            if not self.gap > 1e-18 * objective > 0:
                break
        # Of a coefficient and its dual's distance from a bound, the lesser is zero in the limit.
        coef = self.coef.copy()
        coef[self.kinked] *= np.abs(self.shortfall[m:]) > self.point[:2, m:].min(axis=0)
        return coef, np.minimum(self.point[0, :m], 1) * problem.weights

    def _shortfall(self) -> Array:
        rows = self.problem.target - self.problem.matrix @ self.coef
        return np.concatenate([rows, self.coef[self.kinked] * self.sizes])

    def _step(self) -> None:
        point, weights = self.point, self.weights
        move, (curvature, dual) = np.zeros((3, len(weights))), np.empty((2, len(weights)))
        linearize(point, self.shortfall, weights, move, 0.0, curvature, dual)
        diagonal = self.ridge.copy()
        diagonal[self.kinked] += curvature[self.m :] * self.sizes**2
        self.system.factor(curvature[: self.m], diagonal, self.gap * self.damping)
        self._newton(dual, curvature, None)
        length, predicted = advance(point, dual, weights, move, False)

        mu = min(predicted / self.gap, 1.0) ** 3 * self.gap / (2 * len(weights))
        move[0] *= min(3 * length, 1.0)  # a predictor that is soon blocked says little of second order
        linearize(point, self.shortfall, weights, move, mu, curvature, dual)
        step = self._newton(dual, curvature, diagonal if self.infeasible < 1e-6 else None)
        length, self.gap = advance(point, dual, weights, move, True)
        self.coef, self.infeasible = self.coef + length * step, self.infeasible * (1 - length)
        self.shortfall = self._shortfall()

    def _newton(self, dual: Array, curvature: Array, diagonal: Array | None) -> Array:
        """The coefficients' step. `dual` goes from the aim that `linearize` gave to the duals after it.

        Near the end the equations lose digits. Given their `diagonal`, the solution is refined once.
        """
        m, gradient = self.m, self.ridge * self.coef
        gradient[self.kinked] += dual[m:] * self.sizes - self.l1
        step, dual[:m] = self.system.solve(dual[:m], gradient, self.point[0, :m] * self.problem.weights)
        if diagonal is not None:
            finer, dual[:m] = self.system.solve(dual[:m], gradient + diagonal * step, dual[:m])
            step += finer
        dual[m:] += curvature[m:] * step[self.kinked] * self.sizes
        return step
