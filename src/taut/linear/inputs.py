"""Checking the user's arrays or data frame, and lining up their rows."""

from typing import TYPE_CHECKING, Any

import numpy as np

from taut import tables
from taut.families import Family, resolve_family
from taut.linear.data import Data
from taut.linear.memory import InMemory, Rows
from taut.support.checks import checked_offset, require, require_length, row_weights
from taut.support.matrices import as_matrix, is_lazy
from taut.support.types import Array
from taut.tables.targets import is_missing, keep_rows, rows_with_target

if TYPE_CHECKING:
    from taut.tables import Encoding


def read_data(
    X: Any, y: Any, family: str | Family, sample_weight: Any, offset: Any, strata: Any, fit_intercept: bool,
    encoding: "Encoding | None",
) -> Data:  # fmt: skip
    family = resolve_family(family)
    if fit_intercept not in (True, False):
        raise ValueError(f"fit_intercept must be True or False, not {fit_intercept!r}.")
    if y is None:
        raise ValueError("A fit requires y to be passed, but the target y is None.")
    if strata is not None and not family.couples_rows:
        raise ValueError(f"strata belongs to the cox family, not to {family.name}.")
    if is_lazy(X):
        from taut.distributed.data import PartitionedData

        return PartitionedData(X, y, family, sample_weight, offset, bool(fit_intercept), encoding)
    kept, table = None, None
    if isinstance(X, np.ndarray) or not tables.is_frame(X):
        if encoding is not None:
            raise ValueError("encoding applies only when X is a data frame.")
        matrix = as_matrix(X)
        rows, classes, labels = read_rows(family, matrix.shape[0], y, sample_weight, offset, strata)
    else:
        kept = rows_with_target(X, y)
        given = {"y": y, "sample_weight": sample_weight, "offset": offset, "strata": strata}
        X, y, sample_weight, offset, strata = keep_rows(kept, X=X, **given)
        rows, classes, labels = read_rows(family, len(X), y, sample_weight, offset, strata)
        table = tables.encode(X, rows.weights, encoding)
        matrix = table.matrix
    return InMemory(matrix, rows, family, bool(fit_intercept), classes, labels, table, kept)


def read_rows(
    family: Family, n_rows: int, y: Any, sample_weight: Any, offset: Any, strata: Any
) -> tuple[Rows, Array | None, Array | None]:
    """The per-row arguments, the classes and the strata's labels."""
    y, classes = family.encode(y, n_rows)
    n_outputs = family.count_outputs(y, classes)
    labels = None
    if strata is not None:
        strata = np.asarray(strata)
        require_length(strata, n_rows, "strata")
        require(~is_missing(strata), strata, "strata", "present")
        labels, codes = np.unique(
            strata.astype(str) if strata.dtype == object else strata, return_inverse=True
        )
        y = np.column_stack([y[:, :2], codes, y[:, 3:]])
    return (
        Rows(y, row_weights(sample_weight, n_rows), checked_offset(offset, n_rows, n_outputs), n_outputs),
        classes,
        labels,
    )
