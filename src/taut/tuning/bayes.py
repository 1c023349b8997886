"""Naive Bayes: every amount of smoothing from one count."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB
from sklearn.preprocessing import binarize
from sklearn.utils import check_array

from taut.selection import Predictions
from taut.support.types import Array
from taut.tuning.fitting import fit_on
from taut.tuning.regularizer import Predict, Regularizer, geometric, is_positive, log_grid
from taut.tuning.rows import Rows

_LEAST_ALPHA = 1e-10  # scikit-learn may raise a smaller one to this

Joint = Callable[[Rows], Array]  # log likelihoods, up to a term for each row: (rows, classes, alphas)


def regularizers(model: Any) -> list[Regularizer]:
    describe = partial(Regularizer, larger_is_simpler=True, releases_gil=True)
    if isinstance(model, GaussianNB):
        grid, extend = log_grid(100, 1e-12, 43), geometric(1e-30)
        return [describe("var_smoothing", grid, shortcut=_gaussian_path, extend=extend, accepts=is_positive)]
    grid, extend = log_grid(1000, 1e-4, 29), geometric(_LEAST_ALPHA)
    return [describe("alpha", grid, shortcut=_count_path, extend=extend, accepts=_is_smoothing)]


def _is_smoothing(value: Any) -> bool:
    return is_positive(value) and value >= _LEAST_ALPHA


def _posterior(joint: Array, rows: Rows, known: Array) -> Predictions:
    return Predictions(probability=rows.aligned(softmax(joint, axis=1).transpose(2, 0, 1), known))


def _log(values: Any) -> Array:
    with np.errstate(divide="ignore"):  # a class may have no weight
        return np.log(values)


def _gaussian_path(model: Any, name: str, values: list[float], train: Rows) -> Predict:
    fitted = fit_on(model, train, var_smoothing=0.0)
    added = np.array(values) * np.var(np.asarray(train.X, float), axis=0).max()
    if not added.all():
        raise ValueError("Every column of X is constant.")

    def predict(rows: Rows) -> Predictions:
        X = check_array(rows.X, dtype=float, input_name="X")
        joint = np.empty((len(X), len(fitted.classes_), len(values)))
        for k, (mean, variance) in enumerate(zip(fitted.theta_, fitted.var_[..., None] + added, strict=True)):
            joint[:, k] = -0.5 * (np.square(X - mean) @ (1 / variance) + np.log(variance).sum(axis=0))
        return _posterior(joint + _log(fitted.class_prior_)[:, None], rows, fitted.classes_)

    return predict


def _count_path(model: Any, name: str, values: list[float], train: Rows) -> Predict:
    alphas, (known, codes) = np.array(values, float), np.unique(train.y, return_inverse=True)
    weights = np.array(train.row_weights)
    sizes = np.bincount(codes, weights)
    prior = sizes if model.fit_prior else np.ones(len(known))
    prior = prior if model.class_prior is None else model.class_prior
    if len(prior) != len(known):
        raise ValueError(f"class_prior has {len(prior)} entries, but a fold has {len(known)} classes.")
    if isinstance(model, CategoricalNB):
        joint = _categorical(fit_on(model, train, alpha=1.0), alphas)
    else:
        from taut.kernels.tallies import add_by_class

        table = partial(_entries, model.binarize if isinstance(model, BernoulliNB) else None)
        counts = np.zeros((table(train).shape[1], len(known)))
        add_by_class(*_arrays(table(train)), train.index, codes, weights, counts)
        if isinstance(model, BernoulliNB):
            joint = _bernoulli(table, counts, sizes, alphas)
        elif isinstance(model, ComplementNB):
            joint, prior = _complement(table, counts, model.norm, alphas), np.ones(len(known))
        else:
            joint = _multinomial(table, counts, alphas)
    return lambda rows: _posterior(joint(rows) + _log(prior)[:, None], rows, known)


def _entries(threshold: float | None, rows: Rows) -> Any:
    """The table that `rows` come from, as float64 CSR."""

    def convert() -> Any:
        X = check_array(rows.source.X, accept_sparse="csr", input_name="X")
        X = sparse.csr_array(X if threshold is None else binarize(X, threshold=threshold))
        X = sparse.csr_array((X.data.astype(float, copy=False), X.indices, X.indptr), X.shape)  # not sorted
        if X.nnz and X.data.min() < 0:
            raise ValueError("Negative values in X: naive Bayes on counts needs zero or more in every cell.")
        return X

    return rows.source.shared(("entries", threshold), convert)


def _arrays(X: Any) -> tuple[Array, Array, Array]:
    """One compiled kernel then serves every matrix of ordinary size."""
    starts, columns, data = (np.require(part, None, ["C", "W"]) for part in (X.indptr, X.indices, X.data))
    return starts, columns, data


def _coded(counts: Array) -> tuple[Array, Array]:
    """The distinct counts, and each one's place among them. Whole counts need no sorting."""
    if counts.max() < min(counts.size, 2**31) and np.array_equal(whole := counts.astype(np.int32), counts):
        used = np.zeros(whole.max() + 1, bool)
        used[whole] = True
        return np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1).take(whole)
    filled, codes = counts > 0, np.zeros(counts.shape, np.int32)
    distinct, places = np.unique(counts[filled], return_inverse=True)
    codes[filled] = places + 1
    return np.append(0, distinct), codes


class _SmoothedLogs:
    """`log(counts + alpha)` for every alpha, where `counts` has a row per column of X and a column per class.

    Few counts are distinct, so the logs are taken of those.
    """

    def __init__(self, counts: Array, alphas: Array) -> None:
        distinct, self.codes = _coded(counts)
        self.table = np.log(distinct[:, None] + alphas)

    def times(self, X: Any, index: Array) -> Array:
        """`X[index] @ logs`: (rows, classes, alphas)"""
        from taut.kernels.tallies import LANES, WIDTH, sum_looked_up

        count = self.table.shape[1]
        out = np.empty((-(-count // WIDTH), len(index), self.codes.shape[1], WIDTH))
        for start, block in zip(range(0, count, WIDTH), out, strict=True):
            table = self.table.take(np.arange(start, start + WIDTH), axis=1, mode="clip")
            sum_looked_up(*_arrays(X), index, self.codes, table.reshape(-1, LANES), block.reshape(-1, LANES))
        return np.concatenate(out, axis=2)[..., :count]

    def total(self) -> Array:
        """The sum over columns: (classes, alphas)"""
        return np.array(
            [np.bincount(codes, minlength=len(self.table)) @ self.table for codes in self.codes.T]
        )


def _row_sums(table: Callable[[Rows], Any], rows: Rows) -> Array:
    return rows.source.shared("row sums", lambda: table(rows).sum(axis=1))[rows.index, None, None]


def _multinomial(table: Callable[[Rows], Any], counts: Array, alphas: Array) -> Joint:
    logs, divisor = _SmoothedLogs(counts, alphas), _log_divisor(counts, alphas)
    return lambda rows: logs.times(table(rows), rows.index) - _row_sums(table, rows) * divisor


def _log_divisor(counts: Array, alphas: Array) -> Array:
    return np.log(counts.sum(axis=0)[:, None] + alphas * len(counts))


def _complement(table: Callable[[Rows], Any], counts: Array, norm: bool, alphas: Array) -> Joint:
    others = counts.sum(axis=1, keepdims=True) - counts
    logs, divisor = _SmoothedLogs(others, alphas), _log_divisor(others, alphas)
    scale = 1 / (logs.total() - len(counts) * divisor) if norm else -1.0
    return lambda rows: scale * (logs.times(table(rows), rows.index) - _row_sums(table, rows) * divisor)


def _bernoulli(table: Callable[[Rows], Any], counts: Array, sizes: Array, alphas: Array) -> Joint:
    present, absent = _SmoothedLogs(counts, alphas), _SmoothedLogs(sizes - counts, alphas)
    empty_row = absent.total() - len(counts) * np.log(sizes[:, None] + 2 * alphas)
    return lambda rows: (
        present.times(table(rows), rows.index) - absent.times(table(rows), rows.index) + empty_row
    )


def _categorical(fitted: Any, alphas: Array) -> Joint:
    """Each column gets one more level, with no count, for those that training did not have."""
    widths = fitted.n_categories_
    logs = _SmoothedLogs(
        np.vstack([np.pad(counts.T, ((0, 1), (0, 0))) for counts in fitted.category_count_]), alphas
    )
    divisor = np.log(fitted.class_count_[:, None, None] + alphas[:, None] * widths).sum(axis=2)

    def joint(rows: Rows) -> Array:
        levels = check_array(rows.X, dtype="int", input_name="X")
        columns = (
            np.where(levels < 0, widths, np.minimum(levels, widths)) + np.cumsum(widths + 1) - widths - 1
        )
        starts = np.arange(len(levels) + 1) * len(widths)
        one_hot = sparse.csr_array((np.ones(levels.size), columns.ravel(), starts))
        return logs.times(one_hot, np.arange(len(levels))) - divisor

    return joint
