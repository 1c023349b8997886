"""Leaving out the rows of a data frame that have no target."""

from typing import Any

import numpy as np

from taut.support.checks import require_length
from taut.support.types import Array
from taut.tables.frames import is_frame, take_rows


def is_missing(values: Array) -> Array:
    """Where `values` is `None`, NaN, NaT or pandas' NA."""
    if values.dtype.kind in "fmM":
        return np.isnan(values)
    if values.dtype != object:
        return np.zeros(values.shape, bool)
    # NaN is unequal to itself, and pandas' NA is neither equal nor unequal.
    return np.array([v is None or str(v == v) != "True" for v in values.flat], bool).reshape(values.shape)


def rows_with_target(X: Any, y: Any) -> Array | None:
    """A mask, or `None` if that is every row. Only a data frame loses rows: in an array a gap is an error."""
    if not is_frame(X):
        return None
    values = np.asarray(y)
    require_length(values, len(X), "y")
    missing = np.asarray(is_missing(values).any(axis=tuple(range(1, values.ndim))))
    if len(X) and missing.all():
        raise ValueError("y is missing in every row.")
    return ~missing if missing.any() else None


def keep_rows(kept: Array | None, **per_row: Any) -> list[Any]:
    """The `kept` rows of each argument."""
    return [values if kept is None else _take(values, kept, name) for name, values in per_row.items()]


def _take(values: Any, kept: Array, name: str) -> Any:
    if is_frame(values):
        require_length(np.arange(len(values)), len(kept), name)
        return take_rows(values, kept)
    if np.ndim(values) == 0:
        return values
    require_length(values := np.asarray(values), len(kept), name)
    return unboxed(values[kept])


def unboxed(values: Any) -> Array:
    """An array with the dtype of its contents. Nullable columns give numbers and booleans as objects."""
    array = np.asarray(values)
    holds_numbers = array.dtype == object and all(
        issubclass(kind, int | float | np.number | np.bool) for kind in set(map(type, array.flat))
    )
    return np.array(array.tolist()) if holds_numbers else array
