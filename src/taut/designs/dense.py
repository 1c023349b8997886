"""A dense matrix, used where it lies."""

from functools import partial
from typing import Any

import numpy as np

from taut.designs.design import Design, read_only, share_count
from taut.kernels import dense, products
from taut.support.threads import parallel_map
from taut.support.types import Array

_TILE_ENTRIES = 1 << 18  # enough for BLAS to reach full speed; small beside any large input


class Dense(Design):
    """A float32 or float64 matrix in C or Fortran order."""

    is_sparse = False

    def __init__(self, matrix: Array) -> None:
        self.n_rows, self.n_columns = matrix.shape
        self.entries, self.nbytes = matrix.size, matrix.nbytes
        self.centre, self.multiplier = np.zeros(self.n_columns), np.ones(self.n_columns)
        self._transposed = not matrix.flags.c_contiguous
        self._lines = matrix.T if self._transposed else matrix

    @property
    def _stored(self) -> tuple[Array, bool]:
        return read_only(self._lines), self._transposed

    @property
    def matrix(self) -> Array:
        return self._lines.T if self._transposed else self._lines

    def _predict(self, start: int, coef: Array, out: Array) -> None:
        fill = partial(products.dense_predict, *self._stored, self.centre, self.multiplier, start)
        if len(coef) <= 8 or share_count(self.n_columns * out.shape[1]) == 1:
            fill(coef, out)
        else:
            parallel_map(lambda at: fill(coef[at : at + 8], out[at : at + 8]), range(0, len(coef), 8))

    def _correlate(self, start: int, values: Array, out: Array) -> None:
        fill = partial(
            products.dense_correlate, *self._stored, self.centre, self.multiplier, start, values, out
        )
        p, shares = self.n_columns, share_count(self.n_columns * values.shape[1] * -(-len(values) // 8))
        if shares == 1 or p < 8 * shares:
            fill(0, p)
        else:
            parallel_map(lambda k: fill(p * k // shares, p * (k + 1) // shares), range(shares))

    def _stored_row(self, row: int) -> Array:
        return self.matrix[row].astype(np.float64)

    def _shifted_sums(self, start: int, weights: Array, shift: Array) -> Array:
        sums = np.zeros((2, self.n_columns))
        dense.shifted_sums(*self._stored, start, weights, shift, sums)
        return sums

    def tile(self, rows: slice, row_scale: Array, columns: Array, dtype: type = np.float64) -> Array:
        shape = (len(row_scale), len(columns))
        out = np.empty(shape[::-1] if self._transposed else shape, dtype)
        dense.standardized_tile(
            *self._stored, rows.start, row_scale, columns, self.centre, self.multiplier, out
        )
        return out.T if self._transposed else out

    def gram(self, weights: Array, left: Array, right: Array | None = None, rough: bool = False) -> Array:
        width = len(left if right is None else right)
        largest = (weights.max() or 1.0) if rough else 1.0  # single precision has little range
        roots, dtype = np.sqrt(weights / largest), np.float32 if rough else np.float64
        if rough:
            roots[roots < 1e-9] = 0.0  # subnormal products are slow

        def of_block(rows: slice) -> Array:
            tile = self.tile(rows, roots[rows], left, dtype)
            other = tile if right is None else self.tile(rows, roots[rows], right, dtype)
            return (tile.T @ other).astype(np.float64, copy=False)

        cost = self.n_rows * (len(left) * width / (32 if rough else 16) + len(left) + width)
        total = self.sum_over_rows(
            of_block, cost, max(_TILE_ENTRIES // max(width, len(left)), 4 * width, 256)
        )
        total *= largest
        return total

    def gram_cost(self) -> float:
        return self.entries * (4 + self.n_columns / 64)

    def row_gram(self, column_scale: Array) -> Array:
        scaled, ones = self.standardized(self.centre, self.multiplier * column_scale), np.ones(self.n_rows)

        def of_block(columns: slice) -> Array:
            tile = scaled.tile(slice(0, self.n_rows), ones, np.arange(columns.start, columns.stop))
            return tile @ tile.T

        most = max(_TILE_ENTRIES // self.n_rows, 4 * self.n_rows)
        turned = Dense(np.broadcast_to(0.0, (self.n_columns, self.n_rows)))  # only its shape counts
        return turned.sum_over_rows(of_block, self.entries * self.n_rows / 16, most)

    def take_columns(self, columns: Array, recent: "tuple[Array, Any] | None" = None) -> Design:
        lines = np.empty((len(columns), self.n_rows), self._lines.dtype)
        missing = np.arange(len(columns))
        if recent is not None and len(recent[0]) and not self._transposed:  # a column of C order is scattered
            at = np.searchsorted(recent[0][:-1], columns)
            found = recent[0][at] == columns
            copy: Dense = recent[1]
            dense.copy_columns(*copy._stored, at[found], lines, missing[found])
            missing = missing[~found]
        dense.copy_columns(*self._stored, columns[missing], lines, missing)
        return Dense(lines.T).standardized(self.centre[columns], self.multiplier[columns])

    def take_rows(self, rows: Array) -> Design:
        taken = self._lines.take(rows, axis=int(self._transposed))
        return Dense(taken.T if self._transposed else taken).standardized(self.centre, self.multiplier)

    def shifted(self, shift: Array) -> Design:
        return Dense(self.matrix - shift)
