"""The linear SVM at one strength, and the duality gap that certifies a solution of it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from taut.designs.design import read_only
from taut.kernels.dense import submatrix
from taut.kernels.svm_linear import add_outer_products, both_products
from taut.support.types import Array

Matrix = Any  # a C-ordered float64 array, or CSR with sorted indices
_TILE_ENTRIES = 1 << 17
_NO_COLUMNS = read_only(np.empty(0, np.uint32))
_ROUNDING = 1e-12  # of a sum, as a share of its terms


class Point(NamedTuple):
    coef: Array
    dual: Array  # one per row, between 0 and its weight
    shortfall: Array  # target - matrix @ coef
    pull: Array  # dual @ matrix
    objective: float
    bound: float  # no coefficients have a lower objective

    @property
    def gap(self) -> float:
        return max(1 - max(self.bound, 0.0) / self.objective, 0.0) if self.objective else 0.0

    def joined(self, other: "Point") -> "Point":
        """The better coefficients of the two, with the better duals."""
        primal = other if other.objective < self.objective else self
        dual = other if other.bound >= self.bound else self
        return primal._replace(dual=dual.dual, pull=dual.pull, bound=dual.bound)


@dataclass(frozen=True)
class HingeProblem:
    """Minimize `weights @ max(target - matrix @ b, 0) + l1 @ |b| + ridge * |b[penalized]|**2 / 2`.

    Each row carries its class's sign. The intercept is one of the `free` columns, which come first.
    """

    matrix: Matrix
    free: Matrix
    sizes: Array  # each column's root mean square
    positive: Array  # each row's class
    target: Array
    weights: Array
    l1: Array
    ridge: float

    @property
    def n_free(self) -> int:
        return self.free.shape[1]

    def at(self, alpha: float) -> "HingeProblem":
        """With `alpha` times the penalty."""
        return replace(self, l1=alpha * self.l1, ridge=alpha * self.ridge)

    def unpenalized(self, matrix: Matrix) -> "HingeProblem":
        """On `matrix`, some leading columns of this one's, with no penalty."""
        p = matrix.shape[1]
        return replace(self, matrix=matrix, free=matrix, sizes=self.sizes[:p], l1=np.zeros(p), ridge=0.0)

    def penalty(self, coef: Array) -> float:
        shrunk = coef[self.n_free :]
        return self.l1 @ np.abs(coef) + self.ridge / 2 * (shrunk @ shrunk)

    def loss(self, point: Point) -> float:
        return float(self.weights @ np.maximum(point.shortfall, 0))

    def certify(self, coef: Array, dual: Array) -> Point:
        dual = self._balanced(dual)
        shortfall, pull = self.target.copy(), np.zeros(len(coef))
        both_products(*entries(self.matrix), coef, dual, shortfall, pull)
        point = self.point(coef, dual, shortfall, pull)
        if not self.is_lopsided(point):
            return point
        pulls = self.free @ np.sign(point.pull[:1])  # the bound comes from lightening the heavier side
        dual = dual * (1 - (pulls > 0) * (dual @ pulls) / (dual @ np.maximum(pulls, 0)))
        return point._replace(bound=self.point(coef, dual, point.shortfall, self.matrix.T @ dual).bound)

    def is_lopsided(self, point: Point) -> bool:
        """Whether too few duals lay between their bounds to cancel the pull on the only free column."""
        return self.n_free == 1 and abs(point.pull[0]) > _ROUNDING * self.sizes[0] * point.dual.sum()

    def point(self, coef: Array, dual: Array, shortfall: Array, pull: Array) -> Point:
        """`certify`, for products that are known."""
        k = self.n_free
        objective = self.weights @ np.maximum(shortfall, 0) + self.penalty(coef)
        # Where no ridge can absorb a pull above the L1 weight, only rounding may leave one, and at a price.
        rigid = k if self.ridge else len(coef)
        excess = np.maximum(np.abs(pull) - self.l1, 0)
        sizes = self.sizes[:rigid]
        rounding = np.minimum(excess[:rigid], _ROUNDING * dual.sum() * sizes)
        bound = dual @ self.target - rounding @ (np.abs(coef[:rigid]) + 1 / sizes)
        if (excess[:k] > rounding[:k]).any():
            bound = 0.0
        elif self.ridge:
            bound -= excess[k:] @ excess[k:] / (2 * self.ridge)
        else:  # shrink the duals until they are feasible
            bound /= 1 + np.max((excess - rounding)[k:] / self.l1[k:], initial=0.0)
        return Point(coef, dual, shortfall, pull, objective, bound)

    def _balanced(self, dual: Array) -> Array:
        """Cancel the pull on the free columns. Moving only duals between their bounds costs least."""
        room = dual * (1 - dual / self.weights)
        if self.n_free and room.any():
            if self.n_free == 1 and isinstance(self.free, np.ndarray):
                column = self.free[:, 0]
                moves = column * (column @ dual / (room @ column**2 + 1e-200))
            else:
                moves = self.free @ Cholesky(gram(self.free, room)).solve(self.free.T @ dual)
            dual = np.minimum(np.maximum(dual - room * moves, 0), self.weights)
        return dual

    def between_bounds(self, dual: Array) -> Array:
        """The rows that their duals put on the margin."""
        least = 1e-5 * (dual / self.weights).max() * self.weights
        return (dual > least) & (dual < self.weights - least)

    def block(self, rows: Array, columns: Array) -> Matrix:
        """The part of the matrix that two masks select."""
        if columns.all():
            return self.matrix if rows.all() else self.matrix[rows]
        if isinstance(self.matrix, np.ndarray):
            return submatrix(self.matrix, np.flatnonzero(rows), np.flatnonzero(columns))
        return self.matrix[rows][:, columns]


def least(values: Array, count: int) -> Array:
    """The positions of the `count` least values, or of all."""
    return np.argpartition(values, count)[:count] if count < len(values) else np.arange(len(values))


def entries(matrix: Matrix, rows: Array | slice = slice(None)) -> tuple[Array, Array, Array, Array]:
    """Values, their columns (none if dense), and where each of `rows` starts and ends among them.

    Unsigned positions spare the kernels a test for negative ones.
    """
    if isinstance(matrix, np.ndarray):
        values, columns = matrix.ravel(), _NO_COLUMNS
        edges = np.arange(len(matrix) + 1, dtype=np.uint64) * np.uint64(matrix.shape[1])
    else:
        values, edges = matrix.data, matrix.indptr.astype(np.uint64)
        columns = read_only(matrix.indices.astype(np.int32, copy=False).view(np.uint32))
    return read_only(values), columns, edges[:-1][rows], edges[1:][rows]


def gram(matrix: Matrix, weights: Array) -> Array:
    """`matrix.T @ diag(weights) @ matrix`; only the lower triangle is sure to be filled."""
    n, p = matrix.shape
    product, step = np.zeros((p, p)), max(_TILE_ENTRIES // (p + 1), 4 * p)
    if not isinstance(matrix, np.ndarray):
        add_outer_products(*entries(matrix), weights, product)
        return product
    for start in range(0, n, step):
        tile = matrix[start : start + step] * np.sqrt(weights[start : start + step, None])
        product += tile.T @ tile
    return product


class Cholesky:
    """Factors a semidefinite matrix's lower triangle, raising its diagonal by as little as will do."""

    def __init__(self, matrix: Array) -> None:
        diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
        for lift in (1e-15, 1e-13, 1e-11, 1e-8, 1e-4):
            diagonal += lift * diagonal + 1e-200
            self.factor, failed = lapack.dpotrf(matrix.T, clean=False)
            if not failed:
                break

    def solve(self, right: Array) -> Array:
        return lapack.dpotrs(self.factor, right)[0]
