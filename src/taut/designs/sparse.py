"""A sparse matrix, never made dense."""

from itertools import pairwise
from typing import Any

import numpy as np

from taut.designs.design import Design, read_only, share_count
from taut.kernels import products, sparse
from taut.support.threads import parallel_map
from taut.support.types import Array

_COPY_BLOCKS = 4  # of rows, which threads can copy at once


class Sparse(Design):
    """CSR arrays: float64 data, sorted uint32 indices without repeats, and an int64 `indptr`."""

    is_sparse = True

    def __init__(self, data: Array, indices: Array, indptr: Array, n_columns: int) -> None:
        self._arrays = data, indices, indptr
        self.n_rows, self.n_columns = len(indptr) - 1, n_columns
        self.entries, self.nbytes = len(data), data.nbytes + indices.nbytes
        self.centre, self.multiplier = np.zeros(n_columns), np.ones(n_columns)
        self._counts: list[Array] = []  # by block of rows and column, once known; views share the list

    @classmethod
    def of(cls, matrix: Any) -> "Sparse":
        rows = matrix.tocsr()
        if not rows.has_canonical_format:
            rows = rows.copy() if rows is matrix else rows
            rows.sum_duplicates()
        data = np.ascontiguousarray(rows.data[: rows.nnz], np.float64)
        indices = np.ascontiguousarray(rows.indices[: rows.nnz], np.int32).view(np.uint32)
        return cls(data, indices, rows.indptr.astype(np.int64), rows.shape[1])

    @property
    def _stored(self) -> tuple[Array, Array, Array]:
        data, indices, indptr = map(read_only, self._arrays)
        return data, indices, indptr

    @property
    def matrix(self) -> Any:
        from scipy.sparse import csr_array

        data, indices, indptr = self._arrays
        indptr = indptr.astype(np.int32) if len(data) < 2**31 else indptr
        return csr_array((data, indices.view(np.int32), indptr), shape=(self.n_rows, self.n_columns))

    def _predict(self, start: int, coef: Array, out: Array) -> None:
        products.sparse_predict(*self._stored, self.centre, self.multiplier, start, coef, out)

    def _correlate(self, start: int, values: Array, out: Array) -> None:
        products.sparse_correlate(*self._stored, self.centre, self.multiplier, start, values, out)

    def _stored_row(self, row: int) -> Array:
        data, indices, indptr = self._arrays
        values, entries = np.zeros(self.n_columns), slice(indptr[row], indptr[row + 1])
        values[indices[entries]] = data[entries]
        return values

    def _shifted_sums(self, start: int, weights: Array, shift: Array) -> Array:
        sums = np.empty((2, self.n_columns))
        sparse.shifted_sums(*self._stored, start, weights, shift, sums)
        return sums

    def _places(self, columns: Array) -> Array:
        """For each column and the intercept's, its position in `columns`, or -1."""
        places = np.full(self.n_columns + 1, -1, np.int32)
        places[columns] = np.arange(len(columns))
        return places

    def tile(self, rows: slice, row_scale: Array, columns: Array) -> Array:
        real = columns[columns < self.n_columns]
        out = np.ones((len(row_scale), len(columns)))
        out[:, : len(real)] = (self.matrix[rows][:, real].toarray() - self.centre[real]) * self.multiplier[
            real
        ]
        return out * row_scale[:, None]

    def gram(self, weights: Array, left: Array, right: Array | None = None, rough: bool = False) -> Array:
        upper, wanted = right is None, (left, left if right is None else right)
        # Centring needs the products with the intercept's column, whether or not they are wanted.
        a, b = (np.append(columns[columns < self.n_columns], self.n_columns) for columns in wanted)
        places = self._places(a), self._places(b)

        def of_block(rows: slice) -> Array:
            raw = np.zeros((len(a), len(b)))
            sparse.raw_gram(*self._stored, rows.start, weights[rows], *places, upper, raw)
            return raw

        raw = self.sum_over_rows(of_block, self.entries * 4 - len(a) * len(b) / 2)
        centre, multiplier = np.append(self.centre, 0.0), np.append(self.multiplier, 1.0)
        sparse.standardize_gram(raw, centre[a], multiplier[a], centre[b], multiplier[b], upper)
        return np.ascontiguousarray(raw[: len(wanted[0]), : len(wanted[1])])

    def gram_cost(self) -> float:
        return self.entries * (4 + self.entries / self.n_rows / 5) + 2 * self.n_columns**2

    def row_gram(self, column_scale: Array) -> Array:
        scale = self.multiplier * column_scale
        scaled, centre = self.matrix.multiply(scale).tocsr(), self.centre * scale
        cross = scaled @ centre
        return (scaled @ scaled.T).toarray() - cross - cross[:, None] + centre @ centre

    def take_columns(self, columns: Array, recent: "tuple[Array, Any] | None" = None) -> Design:
        data, indices, indptr = self._stored
        edges = np.linspace(0, self.n_rows, _COPY_BLOCKS + 1).astype(int)
        if not self._counts:
            blocks = (indices[indptr[a] : indptr[b]] for a, b in pairwise(edges))
            self._counts.append(np.array([sparse.column_counts(block, self.n_columns) for block in blocks]))
        starts = np.append(0, self._counts[0].take(columns, axis=1).sum(axis=1).cumsum())
        new = np.empty(starts[-1]), np.empty(starts[-1], np.uint32), np.zeros_like(indptr)
        places, shares = self._places(columns), share_count(self.entries)

        def copy_blocks(share: int) -> None:
            for k in range(share, _COPY_BLOCKS, shares):
                spans = edges[k], edges[k + 1], starts[k], starts[k + 1]
                sparse.keep_columns(data, indices, indptr, places, *spans, *new)

        parallel_map(copy_blocks, range(shares))
        taken = Sparse(*new, len(columns))
        return taken.standardized(self.centre[columns], self.multiplier[columns])

    def take_rows(self, rows: Array) -> Design:
        return Sparse.of(self.matrix[rows]).standardized(self.centre, self.multiplier)

    def shifted(self, shift: Array) -> Design:
        """Only the columns with a shift fill in, and a mean far above the SD implies a nearly full column."""
        from scipy.sparse import csr_array

        return Sparse.of(self.matrix - csr_array(np.ones((self.n_rows, 1))) @ csr_array(shift[None]))
