"""A memory-mapped matrix, which may be larger than memory and so is never converted or shifted whole."""

import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np

from taut.designs.dense import Dense
from taut.designs.design import Design
from taut.support.types import Array

_BLOCK_ENTRIES = 1 << 17
_COPIED_ENTRIES = 1 << 20  # a selection this small is quicker to use as a copy


def is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


class InPlace(Dense):
    """Contiguous floats, which kernels read from the file itself."""

    def shifted(self, shift: Array) -> Design:
        return Blockwise(self.matrix, shift)


class Blockwise(Dense):
    """The `rows` and `columns` of `source`, less `shift`, made into floats a block at a time."""

    def __init__(
        self, source: Array, shift: Array, rows: Array | None = None, columns: Array | None = None
    ) -> None:
        self._source, self._shift, self._rows, self._columns = source, shift, rows, columns
        self.n_rows, self.n_columns = len(source if rows is None else rows), len(shift)
        self.entries, self.nbytes = self.n_rows * self.n_columns, self.n_rows * self.n_columns * 8
        self.centre, self.multiplier = np.zeros(self.n_columns), np.ones(self.n_columns)

    @property
    def matrix(self) -> Array:
        return self._read(slice(None))

    def _read(self, rows: slice) -> Array:
        if self._rows is None:
            values = self._source[rows] if self._columns is None else self._source[rows, self._columns]
        else:
            at = self._rows[rows]
            values = self._source[at] if self._columns is None else self._source[at[:, None], self._columns]
        return np.subtract(values, self._shift, dtype=np.float64)

    def _blocks(self, start: int, count: int) -> Iterator[tuple[slice, Dense]]:
        """Each block of `count` rows from `start`, and its place among them."""
        step = max(_BLOCK_ENTRIES // max(self.n_columns, 1), 8)
        for at in range(0, count, step):
            block = Dense(self._read(slice(start + at, start + min(at + step, count))))
            yield slice(at, at + step), block.standardized(self.centre, self.multiplier)

    def _stored_row(self, row: int) -> Array:
        return self._read(slice(row, row + 1))[0]

    def _shifted_sums(self, start: int, weights: Array, shift: Array) -> Array:
        parts = (
            block._shifted_sums(0, weights[at], shift) for at, block in self._blocks(start, len(weights))
        )
        return sum(parts, np.zeros((2, self.n_columns)))

    def _predict(self, start: int, coef: Array, out: Array) -> None:
        for at, block in self._blocks(start, out.shape[1]):
            out[:, at] = block.predict(coef)

    def _correlate(self, start: int, values: Array, out: Array) -> None:
        out[:] = sum(block.correlate(values[:, at]) for at, block in self._blocks(start, values.shape[1]))

    def tile(self, rows: slice, row_scale: Array, columns: Array, dtype: type = np.float64) -> Array:
        out: Array = np.empty((len(row_scale), len(columns)), dtype)
        real, places = columns[columns < self.n_columns], np.arange(len(columns))
        part = self if len(real) == self.n_columns else self._with_columns(real)
        for at, block in part._blocks(rows.start, len(row_scale)):
            out[at] = block.tile(slice(0, block.n_rows), row_scale[at], places, dtype)
        return out

    def _with_columns(self, columns: Array) -> "Blockwise":
        within = columns if self._columns is None else self._columns[columns]
        taken = Blockwise(self._source, self._shift[columns], self._rows, within)
        return taken.standardized(self.centre[columns], self.multiplier[columns])

    def _copied_if_small(self) -> Design:
        small = self.entries <= _COPIED_ENTRIES
        return Dense(self.matrix).standardized(self.centre, self.multiplier) if small else self

    def take_columns(self, columns: Array, recent: "tuple[Array, Any] | None" = None) -> Design:
        return self._with_columns(columns)._copied_if_small()

    def take_rows(self, rows: Array) -> Design:
        within = rows if self._rows is None else self._rows[rows]
        taken = Blockwise(self._source, self._shift, within, self._columns)
        return taken.standardized(self.centre, self.multiplier)._copied_if_small()

    def shifted(self, shift: Array) -> Design:
        return Blockwise(self._source, self._shift + shift, self._rows, self._columns)
