"""Applying linear models to new rows."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.designs import as_matrix, require_finite
from taut.families import Family
from taut.linear.inputs import checked_offset, is_lazy
from taut.solver.training import Coefficients
from taut.support.errors import unknown
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.tables import Schema


def predict(
    models: Coefficients, n_columns: int, family: Family, schema: "Schema | None", has_offset: bool,
    X: Any, kind: str, offset: Any,
) -> Array:  # fmt: skip
    """Predictions of shape (rows, models), or (rows, models, outputs)."""
    if kind not in ("response", "link"):
        raise unknown("kind", kind, ("response", "link"))
    if has_offset and offset is None:
        raise ValueError(
            "The model was fitted with an offset, so it needs one to predict: zeros, to leave it out."
        )
    n_models, n_outputs = models.intercept.shape
    if is_lazy(X):
        from taut.distributed.prediction import lazily

        of_rows = partial(predict, models, n_columns, family, schema, has_offset, kind=kind)
        return lazily(of_rows, X, offset, np.empty((0, n_models, n_outputs)[: 2 + (n_outputs > 1)]))
    matrix = new_rows(X, models.columns[models.coef.any(axis=(0, 1))], n_columns, schema)
    weights = models.coef.reshape(n_models * n_outputs, -1).T
    if 4 * len(weights) < n_columns and weights.shape[1] > 4:
        products = matrix[:, models.columns] @ weights
    else:
        spread = np.zeros((n_columns, weights.shape[1]))
        spread[models.columns] = weights
        products = _product(matrix, spread)
    if not np.isfinite(products).all():
        require_finite(matrix)
    eta = products.reshape(-1, n_models, n_outputs) + models.intercept
    if (shift := checked_offset(offset, len(eta), n_outputs)) is not None:
        eta += shift.reshape(len(eta), 1, n_outputs)
    if kind == "response":
        eta = family.mean(eta.transpose(1, 2, 0)).transpose(2, 0, 1)
    return eta[..., 0] if n_outputs == 1 else eta


def new_rows(X: Any, used: Array, n_columns: int, schema: "Schema | None") -> Any:
    if schema is not None:
        return schema.transform(X, np.isin(np.arange(n_columns), used))
    matrix = as_matrix(X)
    if matrix.shape[1] != n_columns:
        raise ValueError(f"X has {matrix.shape[1]} columns, but the model expects {n_columns}.")
    return matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()


def _product(matrix: Any, weights: Array) -> Array:
    """In blocks, since NumPy would first copy all of a matrix that is not contiguous float64."""
    with np.errstate(invalid="ignore", over="ignore"):
        if not isinstance(matrix, np.ndarray) or (matrix.dtype == np.float64 and matrix.flags.forc):
            return np.asarray(matrix @ weights)
        step = max((1 << 18) // matrix.shape[1], 1)
        return np.concatenate(
            [matrix[start : start + step] @ weights for start in range(0, len(matrix), step)]
        )
