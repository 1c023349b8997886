"""Kernel matrices, a block at a time, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from taut.kernels.dense import submatrix
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array
from taut.tuning.regularizer import log_grid
from taut.tuning.rows import Rows

MOST_STORED_ROWS = 8192  # of a square matrix, which then takes 512 MiB
_TILE_ENTRIES = 1 << 18
_CHEAP_COLUMNS = 100  # with fewer, an inner product is computed as fast as it is read from memory


def numbers(rows: Rows) -> Any:
    """The checked matrix of `rows`."""
    options = {"accept_sparse": "csr", "dtype": np.float64, "order": "C", "input_name": "X"}
    return rows.shared("numbers", lambda: check_array(rows.X, **options))


def gamma_of(gamma: Any, rows: Rows) -> Any:
    """The number that scikit-learn takes `gamma` to mean on `rows`."""
    if gamma not in ("scale", "auto"):
        return gamma
    X = numbers(rows)
    variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
    return 1 / X.shape[1] if gamma == "auto" else 1 / (X.shape[1] * variance) if variance else 1.0


def gammas(rows: Rows) -> list[float]:
    return [gamma_of("scale", rows) * factor for factor in log_grid(1e-3, 100, 11)]


def tiles(count: int, width: int) -> Iterator[slice]:
    """Runs of `count` rows that fit the cache."""
    step = max(_TILE_ENTRIES // max(width, 1), 32)
    for start in range(0, count, step):
        stop_if_cancelled()
        yield slice(start, start + step)


class Points(NamedTuple):
    """A table's rows, and what can be known of them before any fold or setting is."""

    X: Any
    origin: Array | None
    squares: Array
    products: Array | None = None

    @classmethod
    def of(cls, X: Any, origin: Array | None) -> "Points":
        X = X if origin is None else X - origin
        return cls(X, origin, row_norms(X, squared=True))

    @classmethod
    def shared(cls, table: Rows, distances: bool) -> "Points":
        """An inner product involves only its own two rows, so folds share them and nothing leaks."""

        def prepare() -> Points:
            X = numbers(table)
            # Distances from products lose their digits far from the origin.
            points = cls.of(X, np.median(X, axis=0) if distances and not sparse.issparse(X) else None)
            if len(table) > MOST_STORED_ROWS or (not sparse.issparse(X) and X.shape[1] < _CHEAP_COLUMNS):
                return points
            return points._replace(products=safe_sparse_dot(points.X, points.X.T, dense_output=True))

        return table.shared(("points", distances), prepare)


@dataclass(frozen=True)
class Kernel:
    """The RBF, polynomial or linear kernel between rows of `left` and rows of `right`."""

    name: str
    gamma: float
    degree: int
    coef0: float
    left: Points
    right: Points

    def tiles(self, rows: Array, columns: Array) -> Iterator[tuple[slice, Array]]:
        """Runs of `rows`, each with its values for all `columns`."""
        stored = self.left.products if self.left is self.right else None
        if stored is None:
            transposed = self.right.X[columns].T
            transposed = transposed.tocsr() if sparse.issparse(transposed) else transposed
        for run in tiles(len(rows), len(columns)):
            if stored is None:
                tile = safe_sparse_dot(self.left.X[rows[run]], transposed, dense_output=True)
            else:
                tile = submatrix(stored, rows[run], columns)
            yield run, self._of_products(tile, rows[run], columns)

    def block(self, rows: Array) -> Array:
        block = np.empty((len(rows), len(rows)))
        for run, tile in self.tiles(rows, rows):
            block[run] = tile
        return block

    def _of_products(self, tile: Array, rows: Array, columns: Array) -> Array:
        if self.name == "linear":
            return tile
        if self.name == "rbf":
            tile -= self.left.squares[rows, None] / 2
            tile -= self.right.squares[columns] / 2
            tile *= 2 * self.gamma
            return np.exp(np.clip(tile, -200, 0, out=tile), out=tile)  # subnormal numbers are slow
        base, power = self.gamma * tile + self.coef0, np.ones_like(tile)
        for _ in range(self.degree):  # `**` is many times slower on negative numbers
            power *= base
        return power
