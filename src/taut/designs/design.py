"""What every design offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from taut.support.threads import free_threads, parallel_map, stop_if_cancelled
from taut.support.types import Array

_WORTH_A_THREAD = 600_000  # multiplications by a lane vector; less is done before another thread wakes


class Design(ABC):
    """The columns `(x[:, j] - centre[j]) * multiplier[j]`, then a column of ones for the intercept.

    Blocks of vectors are C-ordered float64, one vector in each row. Coefficient vectors have
    `n_columns + 1` entries. Lists of columns ascend.
    """

    n_rows: int
    n_columns: int
    entries: int  # the stored numbers, which set the cost of a pass
    nbytes: int
    is_sparse: bool
    centre: Array
    multiplier: Array

    @property
    def is_wide(self) -> bool:
        """Whether threads do better to share its columns, or the vectors, than its rows."""
        return not self.is_sparse and self.n_columns > self.n_rows

    def standardized(self, centre: Array, multiplier: Array) -> Self:
        """The same stored matrix, with another centre and multiplier."""
        view = object.__new__(type(self))
        view.__dict__.update(self.__dict__, centre=centre, multiplier=multiplier)
        return view

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """Weighted mean and population SD of the stored columns. A constant column's SD is exactly 0."""
        shift = self._stored_row(int(weights.argmax()))
        sums = self.sum_over_rows(
            lambda rows: self._shifted_sums(rows.start, weights[rows], shift), self.entries
        )
        sums /= weights.sum()
        return shift + sums[0], np.sqrt(np.maximum(sums[1] - sums[0] ** 2, 0.0))

    def sum_over_rows(
        self, function: Callable[[slice], Array], cost: float, most_rows: int | None = None
    ) -> Array:
        """Add up `function` over blocks of up to `most_rows` rows, on threads if `cost` repays it."""
        n = self.n_rows
        shares = min(share_count(cost), n)
        if shares == 1 and (most_rows is None or n <= most_rows):
            return function(slice(0, n))

        def add_share(share: int) -> Array:
            first, last = n * share // shares, n * (share + 1) // shares
            blocks = -((first - last) // (most_rows or n))
            edges = [first + (last - first) * k // blocks for k in range(blocks + 1)]
            total = function(slice(edges[0], edges[1]))
            for k in range(1, blocks):
                stop_if_cancelled()
                total += function(slice(edges[k], edges[k + 1]))
            return total

        total, *others = parallel_map(add_share, range(shares))
        for other in others:
            total += other
        return total

    def predict(self, coef: Array, rows: slice | None = None) -> Array:
        """The linear predictor of each coefficient vector on `rows`."""
        start, stop = (0, self.n_rows) if rows is None else (rows.start, rows.stop)
        out = np.empty((len(coef), stop - start))
        self._predict(start, coef, out)
        return out

    def correlate(self, values: Array, rows: slice | None = None) -> Array:
        """The inner product of each vector of `values`, which covers `rows`, with each column."""
        if rows is None and not self.is_wide:
            cost = self.entries * -(-len(values) // 8)
            return self.sum_over_rows(lambda some: self.correlate(values[:, some], some), cost)
        out = np.empty((len(values), self.n_columns + 1))
        self._correlate(0 if rows is None else rows.start, np.ascontiguousarray(values), out)
        return out

    @abstractmethod
    def _predict(self, start: int, coef: Array, out: Array) -> None: ...

    @abstractmethod
    def _correlate(self, start: int, values: Array, out: Array) -> None: ...

    @property
    @abstractmethod
    def matrix(self) -> Any:
        """The stored columns, as a NumPy or a CSR array."""

    @abstractmethod
    def _stored_row(self, row: int) -> Array: ...

    @abstractmethod
    def _shifted_sums(self, start: int, weights: Array, shift: Array) -> Array: ...

    @abstractmethod
    def gram(self, weights: Array, left: Array, right: Array | None = None, rough: bool = False) -> Array:
        """Weighted inner products of the columns `left` with `right`, or with themselves.

        The weights are not negative. A `rough` result may have only single precision.
        """

    @abstractmethod
    def gram_cost(self) -> float:
        """The time of a rough Gram matrix of all columns, in multiplications by a lane vector."""

    @abstractmethod
    def tile(self, rows: slice, row_scale: Array, columns: Array) -> Array:
        """A dense copy of some rows and columns, each row times its `row_scale`."""

    @abstractmethod
    def row_gram(self, column_scale: Array) -> Array:
        """Inner products of the rows, with each column times `column_scale` and without the intercept's."""

    @abstractmethod
    def take_columns(self, columns: Array, recent: "tuple[Array, Any] | None" = None) -> "Design":
        """A copy of `columns`. `recent` is an earlier list and its copy, which may be quicker to read."""

    @abstractmethod
    def take_rows(self, rows: Array) -> "Design":
        """A copy of `rows`."""

    @abstractmethod
    def shifted(self, shift: Array) -> "Design":
        """A copy with `shift` taken from the stored columns."""


def share_count(cost: float) -> int:
    """Among how many threads to share work of this cost."""
    return 1 if cost < 2 * _WORTH_A_THREAD else min(free_threads(), int(cost // _WORTH_A_THREAD))


def read_only(array: Array) -> Array:
    """Kernels compile once for each kind of array, so all matrices reach them read-only."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view
