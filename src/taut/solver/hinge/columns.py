"""Between the engine's standardized coordinates and the matrix that the linear SVM's methods work on."""

from collections.abc import Iterator
from tempfile import TemporaryFile

import numpy as np
from scipy import sparse

from taut.designs.mapped import Blockwise, InPlace
from taut.kernels.svm_linear import signed_rows
from taut.penalties.scaled import ScaledPenalty
from taut.solver.hinge.problem import HingeProblem, Matrix, entries
from taut.solver.problem import Fits, embed
from taut.solver.rows import RowProblem
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_TILE_ENTRIES = 1 << 16


class SignedColumns:
    """The rows that have weight, each times its class's sign; the intercept, free columns, then the rest.

    Columns are scaled so that one ridge weight serves them all. Sparse ones are not centred.
    """

    def __init__(self, rows: RowProblem, penalty: ScaledPenalty) -> None:
        self.rows, design, shape, p = rows, rows.design, penalty.shape, rows.n_columns
        factor = penalty.factor if shape.l1 or shape.l2 else np.where(penalty.factor < np.inf, 0.0, np.inf)
        self.has_intercept = bool(factor[p] == 0)
        shrunk = np.flatnonzero((factor > 0) & (factor < np.inf))
        self.coordinates = np.concatenate([np.flatnonzero(factor == 0)[::-1], shrunk])
        self.order = np.argsort(self.coordinates)
        self.ascending, self.n_free = self.coordinates[self.order], len(self.coordinates) - len(shrunk)

        mean, sd = design.moments(rows.weights)
        self.centre = np.zeros(p) if design.is_sparse and self.has_intercept else design.centre
        self.lift = np.append((design.centre - self.centre) * design.multiplier, 0.0)[self.coordinates]
        sizes = np.append(np.hypot(sd, mean - self.centre) * design.multiplier, 1.0)[self.coordinates]
        self.scale, k = 1 / sizes, self.n_free
        if shape.l2 and len(shrunk):
            self.scale[k:] = 1 / (penalty.unit[shrunk] * np.sqrt(factor[shrunk] * shape.l2))
            # Coordinate descent balances the classes fastest when free columns are a fifth of a row's square.
            self.scale[:k] *= np.linalg.norm((sizes * self.scale)[k:]) / np.sqrt(5 * max(k, 1))
        self.sizes, self.ridge = sizes * self.scale, float(bool(shape.l2 and len(shrunk)))
        self.l1 = shape.l1 * (factor * penalty.unit)[self.coordinates] * self.scale

    def problem(self) -> HingeProblem:
        """The problem at alpha 1, on a fresh copy of the rows."""
        rows = self.rows
        live = np.flatnonzero(rows.weights)
        signs = rows.target[live]
        matrix = self._sparse(live, signs) if rows.design.is_sparse else self._dense(len(live))
        free = matrix if self.n_free == matrix.shape[1] else matrix[:, : self.n_free].copy()
        if sparse.issparse(free) and self.n_free <= self.has_intercept:
            free = free.toarray()
        target = np.ones(len(live)) if rows.offset is None else 1 - signs * rows.offset[live]
        return HingeProblem(
            matrix, free, self.sizes, signs > 0, target, rows.weights[live], self.l1, self.ridge
        )

    def _dense(self, count: int) -> Matrix:
        shape, start = (count, len(self.coordinates)), 0
        if isinstance(self.rows.design, InPlace | Blockwise) and all(shape):  # X may not fit in memory
            with TemporaryFile() as file:
                file.writelines(tile.data for tile in self._tiles())
                file.flush()
                return np.asarray(np.memmap(file, float, "r", shape=shape))
        matrix = np.empty(shape)
        for tile in self._tiles():
            matrix[start : (start := start + len(tile))] = tile
        return matrix

    def _tiles(self) -> Iterator[Array]:
        rows, step = self.rows, max(_TILE_ENTRIES // max(len(self.order), 1), 16)
        places = np.argsort(self.order)
        for start in range(0, len(rows.weights), step):
            stop_if_cancelled()
            run = slice(start, min(start + step, len(rows.weights)))
            tile = rows.design.tile(run, rows.target[run], self.ascending)
            yield np.multiply(tile[rows.weights[run] > 0].take(places, axis=1), self.scale, order="C")

    def _sparse(self, live: Array, signs: Array) -> Matrix:
        design, columns = self.rows.design, self.coordinates[self.has_intercept :]
        stored = (design.shifted(self.centre) if self.centre.any() else design).matrix
        places, scale = np.full(design.n_columns, -1, np.int32), np.zeros(design.n_columns)
        places[columns] = np.arange(self.has_intercept, len(self.coordinates))
        scale[columns] = design.multiplier[columns] * self.scale[self.has_intercept :]
        room, starts = np.diff(stored.indptr)[live].sum() + len(live), np.zeros(len(live) + 1, np.int64)
        arrays, intercept = (np.empty(room), np.empty(room, np.int32)), self.scale[: self.has_intercept].sum()
        signed_rows(*entries(stored, live), signs, places, scale, intercept, *arrays, starts)
        starts = starts.astype(np.int32 if room < 2**31 else np.int64)
        matrix = sparse.csr_array((*arrays, starts), shape=(len(live), len(self.coordinates)))
        matrix.sort_indices()
        return matrix

    def standardized(self, coef: Array, shift: float) -> tuple[Array, Array]:
        """The coordinates in use and their values, with `shift` added to the intercept if there is one."""
        values = coef * self.scale
        values[: self.has_intercept] += values @ self.lift + shift
        values = values[self.order]
        kept = values != 0 if self.l1.any() else slice(None)
        return self.ascending[kept], values[kept]

    def from_fits(self, fits: Fits) -> Array:
        """The last solution of `fits` as coefficients of this matrix."""
        values = np.empty(len(self.order))
        values[self.order] = embed(fits.coef[-1:], fits.coordinates, self.ascending)[0]
        values[: self.has_intercept] -= values @ self.lift
        return values / self.scale
