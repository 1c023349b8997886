"""Checks of per-row arguments, with errors that name the argument and the row."""

from numbers import Real
from typing import Any

import numpy as np

from taut.support.types import Array


def as_numbers(values: Any, name: str) -> Array:
    """`values` as float64."""
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} holds complex numbers.")
    if array.dtype.kind in "mM":
        raise ValueError(
            f"{name} holds dates or durations. Convert it to numbers, in the unit that you want."
        )
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Fill them, or leave those rows out.")
    try:
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from None


def require(holds: Array, values: Array, name: str, rule: str) -> None:
    """Refuse the first row of `values` where `holds` is false."""
    if not holds.all():
        at = tuple(np.argwhere(~holds)[0])
        shown = "NaN" if values[at] != values[at] else values[at]
        column = f", column {at[1]}" if len(at) > 1 else ""
        raise ValueError(f"{name} must be {rule}, but row {at[0]}{column} is {shown}.")


def require_between(value: object, low: float, high: float, name: str, *, closed: bool = True) -> None:
    if not isinstance(value, Real) or not (
        low <= float(value) <= high if closed else low < float(value) < high
    ):
        span = f"from {low} to {high}" if closed else f"above {low}"
        raise ValueError(f"{name} must be a number {span}, not {value!r}.")


def require_count(value: Any, least: int, name: str) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number from {least}, not {value!r}.")


def require_length(values: Array, n_rows: int, name: str) -> None:
    if values.ndim == 0 or len(values) != n_rows:
        raise ValueError(f"{name} has {len(values) if values.ndim else 'no'} rows, but X has {n_rows}.")


def finite_rows(values: Any, n_rows: int, name: str) -> Array:
    """One finite number, or one row of them, for each row of X."""
    array = as_numbers(values, name)
    require_length(array, n_rows, name)
    require(np.isfinite(array), array, name, "finite")
    return array


def row_weights(sample_weight: Any, n_rows: int) -> Array:
    """Checked sample weights; ones for `None`."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.asarray(sample_weight).ndim == 0:
        sample_weight = np.full(n_rows, sample_weight)
    weights = finite_rows(sample_weight, n_rows, "sample_weight")
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must have one value per row, but its shape is {weights.shape}.")
    require(weights >= 0, weights, "sample_weight", "zero or positive")
    if not weights.any():
        raise ValueError("sample_weight is zero in every row: at least one weight must be positive.")
    return weights


def checked_offset(offset: Any, n_rows: int, n_outputs: int) -> Array | None:
    if offset is None:
        return None
    values = finite_rows(offset, n_rows, "offset")
    shape = (n_rows, n_outputs) if n_outputs > 1 else (n_rows,)
    if values.shape not in (shape, (n_rows, n_outputs)):
        raise ValueError(f"offset must have shape {shape}, not {values.shape}.")
    return values.reshape(shape)
