"""An interior-point method on the rows near the margin, which no conditioning or tie slows down."""

import numpy as np
from scipy import sparse

from taut.kernels.svm_linear import advance, linearize
from taut.solver.hinge_problem import Cholesky, HingeProblem, Matrix, Point, gram, least
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_MOST_STEPS = 150
MOST_EQUATIONS = 6000  # their matrix and its factor then take 576 MB


class _ByColumns:
    """Newton's equations with the duals eliminated: one equation per column."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix, self.transposed = matrix, matrix.T

    def factor(self, curvature: Array, diagonal: Array) -> None:
        hessian = gram(self.matrix, curvature)
        hessian.reshape(-1)[:: len(diagonal) + 1] += diagonal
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

    def factor(self, curvature: Array, diagonal: Array) -> None:
        if not np.array_equal(diagonal[self.k :], self.diagonal):  # for ridge it never changes
            self.diagonal = diagonal[self.k :]
            self.kernel = gram(self.transposed, 1 / self.diagonal)
        system = self.kernel.copy()
        system.reshape(-1)[:: len(system) + 1] += 1 / curvature
        self.curvature, self.cholesky = curvature, Cholesky(system)
        if self.k:
            self.response = self.cholesky.solve(self.free)
            self.schur = Cholesky(self.free.T @ self.response)

    def solve(self, aim: Array, gradient: Array, dual: Array) -> tuple[Array, Array]:
        # Solving for the duals themselves, and not their change, would divide rounding by a tiny diagonal.
        pull = self.transposed @ dual - gradient[self.k :]
        change = self.cholesky.solve((aim - dual) / self.curvature - self.penalized @ (pull / self.diagonal))
        free_step = np.empty(0)
        if self.k:
            free_step = self.schur.solve((dual + change) @ self.free - gradient[: self.k])
            change -= self.response @ free_step
        return np.concatenate([free_step, (self.transposed @ change + pull) / self.diagonal]), dual + change


def _follow_central_path(
    problem: HingeProblem, coef: Array, dual: Array, pull: Array, mu: float, tol: float
) -> tuple[Array, Array]:
    """Mehrotra's predictor and corrector, from a guess that is pushed `mu` inside its bounds.

    An L1 term is one more hinge: `|b| = 2 * max(b, 0) - b`. These follow the rows in every vector.
    """
    matrix, k, (m, p) = problem.matrix, problem.n_free, problem.matrix.shape
    kinked = slice(k if problem.l1.any() else p, p)
    l1, sizes, ridge = problem.l1[kinked], problem.sizes[kinked], np.where(np.arange(p) < k, 0, problem.ridge)
    weights = np.concatenate([problem.weights, 2 * l1 / sizes])
    system = _ByRows(matrix, k) if p - k > 1.5 * m else _ByColumns(matrix)

    shortfall = np.concatenate([problem.target - matrix @ coef, coef[kinked] * sizes])
    mu = mu * np.median(problem.weights) / weights
    edge = mu / np.maximum(np.abs(shortfall), 4 * mu)
    share = np.clip(np.concatenate([dual, (pull[kinked] + l1) / sizes]) / weights, edge, 1 - edge)
    rest = 1 - share
    point = np.array([share, rest, np.maximum(-shortfall, mu / share), np.maximum(shortfall, mu / rest)])
    gap, infeasible, total = weights @ (share * point[2] + rest * point[3]), 1.0, 2 * len(weights)
    move, curvature, aim = np.empty((3, len(weights))), *np.empty((2, len(weights)))
    for _ in range(_MOST_STEPS):
        stop_if_cancelled()
        move[:] = mu = 0.0
        for corrector in (False, True):
            linearize(point, shortfall, weights, move, mu, curvature, aim)
            gradient, diagonal = ridge * coef, ridge
            if len(l1):
                gradient[kinked] += aim[m:] * sizes - l1
                diagonal = np.concatenate([ridge[:k], ridge[k:] + curvature[m:] * sizes**2])
            if not corrector:
                system.factor(curvature[:m], diagonal)
            step, aim[:m] = system.solve(aim[:m], gradient, point[0, :m] * problem.weights)
            if len(l1):
                aim[m:] += curvature[m:] * step[kinked] * sizes
            length, reached = advance(point, aim, weights, move, corrector)
            mu = min(reached / gap, 1.0) ** 3 * gap / total
        coef, gap, infeasible = coef + length * step, reached, infeasible * (1 - length)
        shortfall[:m], shortfall[m:] = problem.target - matrix @ coef, coef[kinked] * sizes
        objective = (
            problem.weights @ np.maximum(shortfall[:m], 0)
            + ridge * coef @ coef / 2
            + problem.l1 @ np.abs(coef)
        )
        if (gap <= tol * objective and infeasible <= 1e3 * tol) or not gap > 1e-18 * objective > 0:
            break
    coef[kinked] *= np.abs(shortfall[m:]) > point[:2, m:].min(axis=0)  # the lesser of the two is zero
    return coef, np.minimum(point[0, :m], 1) * problem.weights


def _restricted(problem: HingeProblem, rows: Array, columns: Array, pools: Array) -> HingeProblem:
    """The `rows`, and one mean row for each pool of the others.

    A pool's loss is that of its mean while all its rows stay on one side of the margin, and never less.
    So the small problem is bounded, and its duals are feasible for the whole.
    """
    if rows.all() and columns.all():
        return problem
    totals = pools.sum(axis=1)
    pools = pools / totals[:, None]
    block, means = problem.block(rows, columns), (pools @ problem.matrix)[:, columns]
    if sparse.issparse(block) and block.nnz < 0.2 * np.prod(block.shape):
        matrix = sparse.vstack([block, sparse.csr_array(means)], format="csr")
    else:
        matrix = np.concatenate([block.toarray() if sparse.issparse(block) else block, means])
    return HingeProblem(
        matrix,
        problem.free,
        problem.sizes[columns],
        problem.positive,
        np.concatenate([problem.target[rows], pools @ problem.target]),
        np.concatenate([problem.weights[rows], totals]),
        problem.l1[columns],
        problem.ridge,
    )


class InteriorRounds:
    """Solves on some rows and columns. Each round adds those that objected to the last solution."""

    def __init__(self, problem: HingeProblem, start: Point, rows: Array, tol: float) -> None:
        self.problem, self.start, self.rows, self.tol = problem, start, rows, tol
        self.inside, self.distance = start.shortfall > 0, np.abs(start.shortfall)
        self.columns, self.accuracy = problem.working_columns(start), 1e-3 * tol
        nearest = least(self.distance, 3 * np.count_nonzero(rows) + 40)
        rows[nearest] = True
        self.mu = min(max(self.distance[nearest].max(), 1e-4), 1.0) / 2
        self.at_rounding = False

    @property
    def shape(self) -> tuple[int, int]:
        return int(np.count_nonzero(self.rows)), int(np.count_nonzero(self.columns))

    @property
    def can_go_on(self) -> bool:
        return not self.at_rounding and min(self.shape) <= MOST_EQUATIONS

    @property
    def seconds(self) -> float:
        """The next round's time, roughly. No clock is read, so that results repeat."""
        matrix, (m, p) = self.problem.matrix, self.shape
        size, filled = min(m, p, MOST_EQUATIONS), matrix.size / np.prod(matrix.shape)
        if isinstance(matrix, np.ndarray):
            step, passes = m * p * (2e-9 + size / 6e10), matrix.size * 1e-9
        else:  # the columns in use are the fuller ones
            step, passes = m * p * filled * (1e-8 + size * min(20 * filled, 0.1) * 1e-9), matrix.size * 6e-9
        return 15 * (4e-5 + step + size**3 / 1e11) + passes

    def round(self) -> Point:
        problem, start, rows, columns, m = self.problem, self.start, self.rows, self.columns, self.shape[0]
        pools = np.where(rows, -1, 2 * self.inside + problem.positive) == np.arange(4)[:, None]
        pools = pools[pools.any(axis=1)] * problem.weights
        small = _restricted(problem, rows, columns, pools)
        guess = (
            start.coef[columns],
            np.concatenate([start.dual[rows], pools @ self.inside]),
            start.pull[columns],
        )
        moved, dual = _follow_central_path(small, *guess, self.mu, self.accuracy)
        coef, duals = np.zeros_like(start.coef), (dual[m:] / small.weights[m:]) @ pools
        coef[columns], duals[rows] = moved, dual[:m]
        point = problem.certify(coef, duals)
        if point.gap > self.tol and not self._add_rows(point) | self._add_columns(point):
            self.at_rounding, self.accuracy = self.accuracy < 1e-13, self.accuracy / 100
        return point

    def _add_rows(self, point: Point) -> bool:
        """Those that reach the margin first on the way from the start to `point`, and beyond."""
        others = np.flatnonzero(~self.rows)
        approach = (self.start.shortfall - point.shortfall)[others] * np.where(self.inside[others], 1, -1)
        speed = np.abs(approach) / (self.distance[others] + 1e-300)
        crossed = np.count_nonzero(approach > self.distance[others])
        if crossed:
            m = len(self.rows) - len(others)
            self.rows[others[least(-speed, min(m, 3 * crossed + m // 4))]] = True
        return bool(crossed)

    def _add_columns(self, point: Point) -> bool:
        others = np.flatnonzero(~self.columns)
        strain = np.abs(point.pull[others]) / self.problem.l1[others]
        entering = np.count_nonzero(strain > 1)
        if entering:
            self.columns[others[least(-strain, min(self.shape[1], 2 * entering) + 10)]] = True
        return bool(entering)
