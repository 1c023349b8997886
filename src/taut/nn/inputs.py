"""From the user's rows to standardized batches, and which rows to hold out."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import check_array

from taut.selection import Fold, HoldOut, make_folds
from taut.support.types import Array

_CHUNK_VALUES = 2**20
_IMAGES_FOR_SCALING = 1000
_HOLD_OUT_DRAWS = 20


def as_rows(X: Any) -> Any:
    """A checked CSR matrix or array, without a copy. Images get their channels first."""
    X = check_array(X, accept_sparse="csr", allow_nd=True, ensure_all_finite=False, input_name="X")
    if X.dtype.kind == "f":
        _require_finite(X)
    return X.transpose(0, 3, 1, 2) if X.ndim == 4 and X.shape[3] < X.shape[1] else X


def _require_finite(X: Any) -> None:
    with np.errstate(all="ignore"):
        if np.isfinite(X.sum()):
            return
    for rows in chunks(X, np.arange(X.shape[0])):
        if not (finite := np.isfinite(_dense(X, rows))).all():
            row, *rest = np.argwhere(~finite)[0]
            column = f", column {rest[0]}" if X.ndim == 2 else ""
            raise ValueError(f"X must be finite, but row {rows[row]}{column} holds NaN or inf.")


def chunks(X: Any, rows: Array) -> Iterator[Array]:
    step = min(max(_CHUNK_VALUES // math.prod(X.shape[1:]), 1), 1024)  # a hidden layer then fits the cache
    return (rows[start : start + step] for start in range(0, len(rows), step))


def _dense(X: Any, rows: Array) -> Array:
    return X[rows].toarray() if sparse.issparse(X) else X[rows]


class Scaling(NamedTuple):
    """Standardizes each column of a table, or each channel of images."""

    centre: Array
    factor: Array  # 0 where the training rows were constant, and so taught the network nothing

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(1), np.ones(1))

    @classmethod
    def learn(cls, X: Any, rows: Array, weights: Array) -> Self:
        pooled = {2: (), 3: (1, 2)}.get(X.ndim, tuple(range(2, X.ndim)))
        if pooled and len(rows) > _IMAGES_FOR_SCALING:
            rows = np.random.default_rng(0).choice(rows, _IMAGES_FOR_SCALING, replace=False)
        # Measuring from one of the rows keeps a large mean from cancelling the variance.
        origin = _dense(X, rows[:1]).astype(float).max(axis=pooled, keepdims=True)
        sums = np.zeros((2, *origin.shape))
        for part in chunks(X, rows):
            values = _dense(X, part) - origin
            for power in (1, 2):
                sums[power - 1] += np.tensordot(weights[part], (values**power).mean(pooled, keepdims=True), 1)
        mean, square = sums / weights[rows].sum()
        spread = np.sqrt(np.maximum(square - mean**2, 0))
        return cls(origin + mean, np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0))

    def batch(self, X: Any, rows: Array) -> torch.Tensor:
        """`rows` of `X` as float32. Wider types are rounded only after centring."""
        values = _dense(X, rows).astype(np.result_type(X.dtype, np.float32), order="C", copy=False)
        values -= self.centre.astype(values.dtype, copy=False)
        values *= self.factor.astype(values.dtype, copy=False)
        return torch.from_numpy(values.astype(np.float32, copy=False))

    def undo(self, values: Array) -> Array:
        return self.centre + values / np.where(self.factor == 0, np.inf, self.factor)


def hold_out(n_rows: int, fraction: float, labels: Array | None, groups: Any, seed: int) -> Fold:
    """A split with whole groups, and every class on the training side; if possible on both."""
    units = (
        np.arange(n_rows) if groups is None else np.unique(np.asarray(groups, str), return_inverse=True)[1]
    )
    if units.max() == 0:
        raise ValueError(f"Cannot hold out part of {'1 sample' if groups is None else 'a single group'}.")
    if labels is None:
        return make_folds(HoldOut(fraction), n_rows, groups=groups, random_state=seed)[0]
    n_classes = len(np.unique(labels))
    plan = HoldOut(max(fraction, min(n_classes / (units.max() + 1), 0.5)))
    best, most = None, 0
    for draw in range(_HOLD_OUT_DRAWS):
        state = seed + 1000 * draw
        train, test = make_folds(plan, n_rows, strata=labels, groups=groups, random_state=state)[0]
        test = test[~np.isin(units[test], units[~np.isin(labels, labels[train])])]
        if (classes := len(np.unique(labels[test]))) > most:
            best, most = test, classes
        if most == n_classes:
            break
    if best is None:
        raise ValueError(
            f"Cannot hold out any {'row' if groups is None else 'group'} without losing a class."
        )
    return Fold(np.setdiff1d(np.arange(n_rows), best), best)
