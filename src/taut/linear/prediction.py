"""Applying linear models to new rows."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from taut.families import Family
from taut.support.checks import checked_offset
from taut.support.errors import unknown
from taut.support.matrices import as_matrix, is_lazy, require_finite
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.tables import Schema


class Predictor(NamedTuple):
    columns: Array | slice  # those that `coef` covers
    coef: Array  # (models, outputs, columns)
    intercept: Array  # (models, outputs)
    n_columns: int
    family: Family
    schema: "Schema | None"
    has_offset: bool

    def predict(self, X: Any, kind: str, offset: Any) -> Array:
        """Predictions of shape (rows, models), or (rows, models, outputs)."""
        if kind not in ("response", "link"):
            raise unknown("kind", kind, ("response", "link"))
        if self.has_offset and offset is None:
            raise ValueError(
                "The model was fitted with an offset, so it needs one to predict: zeros, to leave it out."
            )
        n_models, n_outputs = self.intercept.shape
        if is_lazy(X):
            from taut.distributed.prediction import lazily

            no_rows = np.empty((0, n_models, n_outputs)[: 2 + (n_outputs > 1)])
            return lazily(partial(self.predict, kind=kind), X, offset, no_rows)
        eta = self._products(self.encoded(X)).reshape(-1, n_models, n_outputs)
        eta += self.intercept
        if (shift := checked_offset(offset, len(eta), n_outputs)) is not None:
            eta += shift.reshape(len(eta), 1, n_outputs)
        if kind == "response":
            eta = self.family.mean(eta.transpose(1, 2, 0)).transpose(2, 0, 1)
        return eta[..., 0] if n_outputs == 1 else eta

    def encoded(self, X: Any) -> Any:
        if self.schema is not None:
            is_used = np.zeros(self.n_columns, bool)
            is_used[self.columns] = self.coef.any(axis=(0, 1))
            return self.schema.transform(X, is_used)
        matrix = as_matrix(X)
        if matrix.shape[1] != self.n_columns:
            raise ValueError(f"X has {matrix.shape[1]} columns, but the model expects {self.n_columns}.")
        return matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()

    def _products(self, matrix: Any) -> Array:
        weights = self.coef.reshape(self.intercept.size, -1).T
        if len(weights) == self.n_columns:
            products = _product(matrix, weights)
        elif 4 * len(weights) < self.n_columns and self.intercept.size > 4:
            products = matrix[:, self.columns] @ weights
        else:
            spread = np.zeros((self.n_columns, self.intercept.size))
            spread[self.columns] = weights
            products = _product(matrix, spread)
        if not np.isfinite(products).all():
            require_finite(matrix)
        return products


def _product(matrix: Any, weights: Array) -> Array:
    """In blocks, since NumPy would first copy all of a matrix that is not contiguous float64."""
    with np.errstate(invalid="ignore", over="ignore"):
        if not isinstance(matrix, np.ndarray) or (matrix.dtype == np.float64 and matrix.flags.forc):
            return np.asarray(matrix @ weights)
        step = max((1 << 18) // matrix.shape[1], 1)
        return np.concatenate(
            [matrix[start : start + step] @ weights for start in range(0, len(matrix), step)]
        )
