"""Rows of any kind of X, with their targets and weights."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.multiclass import type_of_target

from taut import tables
from taut.selection import Fold, make_folds
from taut.support.checks import finite_rows, require_length, row_weights
from taut.support.types import Array
from taut.tables.targets import is_missing, keep_rows, rows_with_target, unboxed

Shared = TypeVar("Shared")


class Rows:
    """A table, or the rows `index` of the table `source`."""

    def __init__(
        self, X: Any, y: Array, weights: Array | None, classes: Array | None, groups: Array | None = None
    ) -> None:
        self._X, self.y, self.weights, self.classes, self.groups = X, y, weights, classes, groups
        self.index = np.arange(len(y))
        self.kept: Array | None = None  # which of the user's rows these are, if some had no target
        self._source: Rows | None = None
        self._shared: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Rows":
        """Check the user's data. What X may hold is for `estimator` to say."""
        kept = rows_with_target(X, y)
        X, y, sample_weight, groups = keep_rows(kept, X=X, y=y, sample_weight=sample_weight, groups=groups)
        X = _indexable(X)
        n_rows = _length(X)
        is_survival = hasattr(type(last_step(estimator)), "event_times_")
        y = _survival(y, n_rows) if is_survival else unboxed(y)
        require_length(y, n_rows, "y")
        y = y[:, 0] if y.shape[1:] == (1,) else y
        weights = None if sample_weight is None else row_weights(sample_weight, n_rows)
        if groups is not None:
            require_length(groups := np.asarray(groups), n_rows, "groups")
        classes = _classes(y) if is_classifier(estimator) else None
        kind = _SurvivalRows if is_survival else cls
        rows = kind(X, finite_rows(y, n_rows, "y") if classes is None else y, weights, classes, groups)
        rows.kept = kept
        return rows

    @property
    def places(self) -> Array:
        """Each row's number in the user's table."""
        return self.index if self.source.kept is None else np.flatnonzero(self.source.kept)[self.index]

    @property
    def units(self) -> Array:
        """What no split may part, numbered from 0: each row's group, or else the row itself."""
        if self.groups is None:
            return np.arange(len(self))
        return np.unique(self.groups.astype(str), return_inverse=True)[1]

    @property
    def row_weights(self) -> Array:
        """`weights`, or ones where there are none."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def notes(self) -> list[str]:
        dropped = 0 if self.kept is None else len(self.kept) - len(self)
        return [f"Dropped {dropped:,} of the rows, which have no target."] if dropped else []

    def __len__(self) -> int:
        return len(self.y)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.X, self.y, self.weights, self.classes, self.groups)

    @property
    def source(self) -> "Rows":
        return self if self._source is None else self._source

    @property
    def X(self) -> Any:
        if self._X is None:
            self._X = _take(self.source.X, self.index)
        return self._X

    @property
    def truth(self) -> Array:
        """`y` as metrics take it: numbers, or the codes of classes."""
        return self.y if self.classes is None else np.searchsorted(self.classes, self.y)

    def take(self, index: Array | slice) -> "Rows":
        weights, groups = (None if array is None else array[index] for array in (self.weights, self.groups))
        part = type(self)(None, self.y[index], weights, self.classes, groups)
        part._source, part.index = self.source, self.index[index]
        return part

    def with_X(self, X: Any) -> "Rows":
        """The same rows with other columns."""
        return type(self)(_indexable(X), self.y, self.weights, self.classes, self.groups)

    def unseen(self, X: Any) -> "Rows":
        """Rows to predict, whose targets are not known."""
        X = _indexable(X)
        return Rows(
            X, np.full(_length(X), np.nan if self.classes is None else self.classes[0]), None, self.classes
        )

    def folds(self, cv: Any, random_state: int = 0) -> list[Fold]:
        strata = None if self.classes is None else self.truth
        if (kept := self.kept) is not None and np.iterable(cv) and not isinstance(cv, str):
            place = np.cumsum(kept) - 1  # the user's splits number all of the table's rows
            cv = [[place[side[kept[side]]] for side in fold] for fold in make_folds(cv, len(kept))]
        return make_folds(cv, len(self), strata=strata, groups=self.groups, random_state=random_state)

    def weighted_folds(self, cv: Any, random_state: int) -> list[Fold]:
        """The folds that hold out some weight."""
        folds, weights = self.folds(cv, random_state), self.weights
        if weights is not None:
            folds = [fold for fold in folds if weights[fold.test].any()]
            if not folds or not all(weights[fold.train].any() for fold in folds):
                raise ValueError("sample_weight is zero in all the training or held-out rows of a fold.")
        return folds

    def shared(self, key: Hashable, compute: Callable[[], Shared]) -> Shared:
        """`compute()`, run once for all the folds that ask for `key`."""
        with self._lock:
            if key not in self._shared:
                self._shared[key] = compute()
            return self._shared[key]

    def aligned(self, by_class: Array, known: Array, fill: float = 0.0) -> Array:
        """Spread the last axis from the classes `known` to a model over all classes."""
        assert self.classes is not None
        if np.array_equal(known, self.classes):
            return by_class
        spread = np.full((*by_class.shape[:-1], len(self.classes)), fill)
        spread[..., np.searchsorted(self.classes, known)] = by_class
        return spread


def last_step(estimator: Any) -> Any:
    return last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


class _SurvivalRows(Rows):
    @property
    def truth(self) -> Array:
        from taut.families import Cox

        return Cox().encode(self.y, len(self))[0]


def _survival(y: Any, n_rows: int) -> Array:
    """Any start, then time and event: a plain array of a frame or of records may have another order."""
    from taut.families import Cox

    encoded = Cox().encode(y, n_rows)[0]
    return np.column_stack([encoded[:, 3:], encoded[:, :2]])


def _indexable(X: Any) -> Any:
    if sparse.issparse(X):
        return X.tocsr()
    if tables.is_frame(X) or (isinstance(X, list) and X and isinstance(X[0], str | dict)):
        return X  # as an array, every text would take the room of the longest
    if hasattr(X, "to_list"):  # a series
        return _indexable(X.to_list())
    array = np.asarray(X)
    if array.ndim == 0:
        raise ValueError(
            f"X must be an array, a sparse matrix, a data frame or a list, not {type(X).__name__}."
        )
    return array


def _length(X: Any) -> int:
    return X.shape[0] if sparse.issparse(X) else len(X)


def _take(X: Any, index: Array) -> Any:
    if tables.is_frame(X):
        return tables.take_rows(X, index)
    return [X[i] for i in index] if isinstance(X, list) else X[index]


def _classes(y: Array) -> Array:
    if y.ndim != 1:
        raise ValueError(f"y must have one class per row, but its shape is {y.shape}.")
    if (missing := is_missing(y)).any():
        raise ValueError(f"y must have a class in every row, but row {np.argmax(missing)} has none.")
    if type_of_target(y, input_name="y") == "continuous":
        raise ValueError("y holds continuous numbers, but the estimator is a classifier.")
    classes = np.unique(y)
    if len(classes) < 2:
        raise ValueError(f"y needs at least two classes, but it has only {classes.tolist()}.")
    return classes
