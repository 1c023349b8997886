"""The interior-point method on a working set: the rows near the margin and the columns near entering."""

import math

import numpy as np
from scipy import sparse

from taut.solver.hinge.central_path import CentralPath
from taut.solver.hinge.problem import HingeProblem, Point, least
from taut.support.types import Array

_EARLY_LOOK = 1e-2  # a gap
MOST_EQUATIONS = 6000  # their matrix and its factor then take 576 MB


class TooManyEquations(ValueError):
    """Without a ridge term, no other method can take over."""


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
    if sparse.issparse(block) and block.nnz < 0.2 * math.prod(block.shape):
        matrix = sparse.vstack([block, sparse.csr_array(means)], format="csr")
    else:
        matrix = np.concatenate([block.toarray() if sparse.issparse(block) else block, means])
    return HingeProblem(
        matrix,
        matrix[:, : problem.n_free],
        problem.sizes[columns],
        np.concatenate([problem.positive[rows], pools @ problem.positive > 0.5]),
        np.concatenate([problem.target[rows], pools @ problem.target]),
        np.concatenate([problem.weights[rows], totals]),
        problem.l1[columns],
        problem.ridge,
    )


def _working_columns(problem: HingeProblem, point: Point) -> Array:
    """A mask of the columns in use, and of those that are nearest to entering."""
    working = (point.coef != 0) | (problem.l1 == 0)
    if not len(idle := np.flatnonzero(~working)):
        return working
    strain = np.abs(point.pull[idle]) / problem.l1[idle]
    nearest = least(-strain, int(working.sum()) // 2 + 20)
    working[idle[nearest[strain[nearest] >= min(0.5, strain.max(initial=0))]]] = True
    return working


class InteriorRounds:
    """Solves on some rows and columns. Each round adds those that objected to the last solution."""

    def __init__(self, problem: HingeProblem, start: Point, rows: Array, tol: float) -> None:
        self.problem, self.start, self.rows, self.tol = problem, start, rows, tol
        self.inside, self.distance = start.shortfall > 0, np.abs(start.shortfall)
        self.columns, self.accuracy = _working_columns(problem, start), 1e-3 * tol
        nearest = least(self.distance, 3 * int(rows.sum()) + 40)
        rows[nearest] = True
        self.doubt = min(max(self.distance[nearest].max(), 0.03), 1.0) / 2  # of the start's margins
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
        size, filled = min(m, p, MOST_EQUATIONS), matrix.size / math.prod(matrix.shape)
        if isinstance(matrix, np.ndarray):
            step, passes = m * p * (2e-9 + size / 6e10), matrix.size * 1e-9
        else:  # the columns in use are the fuller ones
            step, passes = m * p * filled * (1e-8 + size * min(20 * filled, 0.1) * 1e-9), matrix.size * 6e-9
        return 15 * (4e-5 + step + size**3 / 1e11) + passes

    def round(self) -> Point:
        if min(self.shape) > MOST_EQUATIONS:
            raise TooManyEquations(
                f"Without a ridge term, the hinge family cannot work on more than {MOST_EQUATIONS:,} rows "
                "and columns at once. Use larger alphas, the elastic net, or the squared_hinge family."
            )
        problem, start, rows, columns, m = self.problem, self.start, self.rows, self.columns, self.shape[0]
        pools = np.where(rows, -1, 2 * self.inside + problem.positive) == np.arange(4)[:, None]
        pools = pools[pools.any(axis=1)] * problem.weights
        small = _restricted(problem, rows, columns, pools)
        guess = (
            start.coef[columns],
            np.concatenate([start.dual[rows], pools @ self.inside]),
            start.pull[columns],
        )
        mu = self.doubt * problem.weights[rows].mean()
        path = CentralPath(small, *guess, mu)
        # What a long round lacks shows well before its end.
        for accuracy in (_EARLY_LOOK, self.accuracy) if self.seconds > 0.01 else (self.accuracy,):
            moved, dual = path.follow(accuracy)
            coef, duals = np.zeros_like(start.coef), (dual[m:] / small.weights[m:]) @ pools
            coef[columns], duals[rows] = moved, dual[:m]
            point = problem.certify(coef, duals)
            if point.gap > self.tol and self._add_rows(point) | self._add_columns(point):
                return point
        if point.gap > self.tol:
            self.at_rounding, self.accuracy = self.accuracy < 1e-13, self.accuracy / 100
            self.doubt = 1.0  # a start too near its bounds can stall
        return point

    def _add_rows(self, point: Point) -> bool:
        """Those that reach the margin first on the way from the start to `point`, and beyond."""
        others = np.flatnonzero(~self.rows)
        approach = (self.start.shortfall - point.shortfall)[others] * np.where(self.inside[others], 1, -1)
        speed = np.abs(approach) / (self.distance[others] + 1e-300)
        crossed = int(np.count_nonzero(approach > self.distance[others]))
        if crossed:
            m = len(self.rows) - len(others)
            self.rows[others[least(-speed, min(m, 3 * crossed + m // 4))]] = True
        return bool(crossed)

    def _add_columns(self, point: Point) -> bool:
        others = np.flatnonzero(~self.columns)
        strain = np.abs(point.pull[others]) / self.problem.l1[others]
        entering = int(np.count_nonzero(strain > 1))
        if entering:
            self.columns[others[least(-strain, min(self.shape[1], 2 * entering) + 10)]] = True
        return bool(entering)
