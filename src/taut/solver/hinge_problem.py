"""The linear SVM at one strength, and the duality gap that certifies a solution of it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from taut.kernels.svm import submatrix
from taut.kernels.svm_linear import add_outer_products
from taut.support.types import Array

Matrix = Any  # a C-ordered float64 array, or CSR with sorted indices
_TILE_ENTRIES = 1 << 17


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

    def loss(self, point: Point) -> float:
        return float(self.weights @ np.maximum(point.shortfall, 0))

    def certify(self, coef: Array, dual: Array) -> Point:
        dual = self._balanced(dual)
        return self.point(coef, dual, self.target - self.matrix @ coef, self.matrix.T @ dual)

    def point(self, coef: Array, dual: Array, shortfall: Array, pull: Array) -> Point:
        """`certify`, for products that are known."""
        k = self.n_free
        objective = self.weights @ np.maximum(shortfall, 0) + self.l1 @ np.abs(coef)
        objective += self.ridge / 2 * (coef[k:] @ coef[k:])
        # What rounding leaves of a free column's pull counts against the bound.
        bound = dual @ self.target - np.abs(pull[:k]) @ (np.abs(coef[:k]) + 1 / self.sizes[:k])
        if self.ridge:
            excess = np.maximum(np.abs(pull[k:]) - self.l1[k:], 0)
            bound -= excess @ excess / (2 * self.ridge)
        else:  # shrink the duals until they are feasible
            bound /= np.max(np.abs(pull[k:]) / self.l1[k:], initial=1.0)
        return Point(coef, dual, shortfall, pull, objective, bound)

    def _balanced(self, dual: Array) -> Array:
        """Cancel the pull on the free columns. Moving only duals between their bounds costs least."""
        room = dual * (1 - dual / self.weights)
        if self.n_free and room.any():
            shift = Cholesky(gram(self.free, room)).solve(self.free.T @ dual)
            dual = np.clip(dual - room * (self.free @ shift), 0, self.weights)
        return dual

    def between_bounds(self, dual: Array) -> Array:
        """The rows that their duals put on the margin."""
        least = 1e-5 * (dual / self.weights).max() * self.weights
        return (dual > least) & (dual < self.weights - least)

    def working_columns(self, point: Point) -> Array:
        """A mask of the columns in use, and of those nearest to entering."""
        working = (point.coef != 0) | (self.l1 == 0)
        idle = np.flatnonzero(~working)
        strain = np.abs(point.pull[idle]) / self.l1[idle]
        nearest = least(-strain, np.count_nonzero(working) // 2 + 20)
        working[idle[nearest[strain[nearest] > 0.5]]] = True
        return working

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
        values, columns, edges = matrix.ravel(), np.empty(0), np.arange(len(matrix) + 1) * matrix.shape[1]
    else:
        values, columns, edges = matrix.data, matrix.indices, matrix.indptr
    edges = edges.astype(np.uint64)
    return values, columns.astype(np.int32, copy=False).view(np.uint32), edges[:-1][rows], edges[1:][rows]


def gram(matrix: Matrix, weights: Array) -> Array:
    """`matrix.T @ diag(weights) @ matrix`; only the lower triangle is sure to be filled."""
    n, p = matrix.shape
    product, step = np.zeros((p, p)), max(_TILE_ENTRIES // p, 4 * p)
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
