"""The checks of X that fitting and predicting share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from taut.support.checks import as_numbers


def is_lazy(values: Any) -> bool:
    """Whether this is a Dask collection, which must never be turned into one array."""
    return hasattr(type(values), "__dask_graph__")


def as_matrix(X: Any) -> Any:
    """`X` as a 2-D array of real numbers, or as the SciPy sparse matrix that it is."""
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float), np.nan)
    matrix = X if hasattr(X, "tocsr") else np.asarray(X)
    if matrix.dtype.kind not in "fiub":
        matrix = as_numbers(matrix.data if hasattr(X, "tocsr") else matrix, "X")
    if matrix.ndim != 2:
        advice = " Reshape your data: X.reshape(-1, 1) is one column." if matrix.ndim == 1 else ""
        raise ValueError(f"X must have rows and columns, but its shape is {matrix.shape}.{advice}")
    if 0 in matrix.shape:
        raise ValueError(f"X needs at least one row and one column, but its shape is {matrix.shape}.")
    return matrix


def require_finite(matrix: Any, names: Sequence[str] | None = None) -> None:
    """Name the first cell that is NaN or infinite. Slow: call it once a cheap sum has shown one."""
    if isinstance(matrix, np.ndarray):
        rows, columns = np.nonzero(~np.isfinite(matrix))
        values = matrix[rows, columns]
    else:
        cells = matrix.tocoo()
        bad = ~np.isfinite(cells.data)
        rows, columns, values = cells.row[bad], cells.col[bad], cells.data[bad]
    if len(values):
        column = columns[0] if names is None else repr(names[columns[0]])
        shown = "NaN" if np.isnan(values[0]) else values[0]
        raise ValueError(f"X must be finite, but row {rows[0]}, column {column} is {shown}.")
