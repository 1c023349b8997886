"""scikit-learn's SVC and LinearSVC: every C for little more than the price of one."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC
from sklearn.utils.extmath import row_norms

from taut.selection import Predictions
from taut.support.types import Array
from taut.tuning.fitting import changed, fit_on, refit, stacked
from taut.tuning.margins import against_the_rest, by_votes, class_weights
from taut.tuning.regularizer import Predict, Regularizer, Shortcut, geometric, is_count, is_positive, log_grid
from taut.tuning.rows import Rows
from taut.tuning.svm_dual import Machine, Margins, kernel_machines
from taut.tuning.svm_kernel import gamma_of, gammas, numbers


def regularizers(model: Any) -> list[Regularizer]:
    describe = partial(Regularizer, larger_is_simpler=False, shortcut=_shortcut(model), releases_gil=True)
    found = [describe("C", partial(_costs, model), extend=_more_costs, accepts=is_positive)]
    kernel = getattr(model, "kernel", "linear")
    if kernel in ("rbf", "poly", "sigmoid"):
        found.append(describe("gamma", gammas, amount=gamma_of, accepts=is_positive))
    if kernel == "poly":
        found.append(describe("degree", [1, 2, 3, 4, 5], accepts=is_count))
    return found


def _shortcut(model: Any) -> Shortcut | None:
    if isinstance(model, LinearSVC):
        exact = model.multi_class == "ovr" and is_count(model.max_iter) and model.max_iter >= 1000
        return _liblinear_path if exact else None
    exact = model.max_iter == -1 and not hasattr(model, "predict_proba")
    return _libsvm_path if exact and model.kernel in ("rbf", "poly", "linear") else None


def _costs(model: Any, rows: Rows) -> list[float]:
    """C acts through its product with the weights and with the kernel's size."""
    kernel, size = getattr(model, "kernel", "linear"), 1.0
    if kernel in ("linear", "poly"):
        X = numbers(rows)
        centred = kernel == "linear" and not sparse.issparse(X)
        size = row_norms(X - X.mean(axis=0) if centred else X, squared=True).mean()
    if kernel == "poly":
        size = (gamma_of(model.gamma, rows) * size + abs(model.coef0)) ** model.degree
    size = (size or 1.0) * rows.row_weights.mean()
    return log_grid(1e-2 / size, 1e2 / size, 13)


def _more_costs(values: list[float]) -> list[float]:
    """libsvm's refit takes time in proportion to C, so the search has an end."""
    return list(geometric(values[0] * 1.01e7)(values))


def _classes(model: Any, name: str, value: Any, train: Rows) -> tuple[Array, Array]:
    """The classes that have weight, and the rows' weights. scikit-learn checks the settings on the way."""
    weights = train.row_weights
    known = np.unique(train.y[weights > 0])
    fit_on(model, Rows(np.eye(len(known)), known, None, train.classes), **{name: value})
    return known, weights


def _libsvm_path(model: Any, name: str, values: list[Any], train: Rows) -> Predict:
    """Each pair of classes has its own machine, and they vote."""
    if name != "C":
        paths = [_libsvm_path(changed(model, {name: value}), "C", [model.C], train) for value in values]
        return lambda rows: stacked([path(rows) for path in paths])
    known, weights = _classes(model, name, values[0], train)
    factors, pairs = class_weights(model, train, known, None), list(combinations(range(len(known)), 2))
    signed = [
        weights * (factors[b] * (train.y == known[b]) - factors[a] * (train.y == known[a])) for a, b in pairs
    ]
    if model.kernel == "linear":
        margins = _linear_machines(numbers, train, signed, values, family="hinge", penalty="ridge")
    else:
        machines = [Machine(np.flatnonzero(one), one[one != 0], np.sign(one[one != 0])) for one in signed]
        margins = kernel_machines(model, train, machines, values)
    loose = _loose_intercepts(margins, train, signed)

    def predict(rows: Rows) -> Predictions:
        by_pair = margins(rows)[loose:]
        if len(known) == 2:
            return against_the_rest(by_pair, known, rows)
        losers, winners = np.eye(len(known))[np.transpose(pairs)]
        votes, confidence = (by_pair > 0) @ winners + (by_pair <= 0) @ losers, by_pair @ (winners - losers)
        score = votes + confidence / (3 * (np.abs(confidence) + 1))
        return by_votes(score if model.break_ties else votes, score, known, rows)

    if not loose:
        return predict
    refits = refit(changed(model, {"decision_function_shape": "ovr"}), "C", values[:loose], train)
    return refits if loose == len(values) else lambda rows: stacked([refits(rows), predict(rows)])


def _loose_intercepts(margins: Margins, train: Rows, signed: list[Array]) -> int:
    """How many of the smallest costs must be refitted, because only libsvm knows which intercept it takes.

    If two classes weigh the same and all rows are inside the margin, a wide range of intercepts is optimal.
    With unequal row weights, rounding can put libsvm's at an end of it, where it predicts only one class.
    """
    tied = [
        (at, one)
        for at, one in enumerate(signed)
        if abs(one.sum()) < 1e-9 * np.abs(one).sum() and np.ptp(np.abs(one[one != 0])) > 0
    ]
    if not tied:
        return 0
    found = margins(train)
    spans = [found[:, one > 0, at].max(axis=1) - found[:, one < 0, at].min(axis=1) for at, one in tied]
    return int((np.min(spans, axis=0) < 2 - 1e-3).sum())


def _liblinear_path(model: Any, name: str, values: list[float], train: Rows) -> Predict:
    """Each class against the rest. LIBLINEAR's intercept is a constant column, penalized like the others."""
    if model.loss == "squared_hinge" and sparse.issparse(train.X):  # on text, refits are the faster
        return refit(model, name, values, train)
    known, weights = _classes(model, name, values[0], train)
    factors = class_weights(model, train, known, weights)
    if len(known) == 2:
        signed = [weights * np.where(train.y == known[1], factors[1], -factors[0])]
    else:
        signed = [
            weights * np.where(train.y == one, factor, -1.0)
            for one, factor in zip(known, factors, strict=True)
        ]

    def columns(rows: Rows) -> Any:
        X, constant = numbers(rows), np.full((len(rows), int(model.fit_intercept)), model.intercept_scaling)
        return sparse.hstack([X, constant], format="csr") if sparse.issparse(X) else np.hstack([X, constant])

    penalty = "lasso" if model.penalty == "l1" else "ridge"
    margins = _linear_machines(
        columns, train, signed, values, family=model.loss, penalty=penalty, fit_intercept=False
    )
    return lambda rows: against_the_rest(margins(rows), known, rows)


def _linear_machines(
    columns: Callable[[Rows], Any], train: Rows, signed: list[Array], costs: list[float], **options: Any
) -> Margins:
    """One machine for each vector of `signed` weights, whose signs are the two classes."""
    from taut.linear import fit_path

    X, paths = columns(train), []
    for weights in signed:
        rows, sizes = np.flatnonzero(weights), np.abs(weights)
        part, alphas = X if len(rows) == len(weights) else X[rows], 1 / (np.array(costs) * sizes.sum())
        own = {"alphas": alphas, "sample_weight": sizes[rows], "standardize": False}
        paths.append(fit_path(part, weights[rows] > 0, **own, **options))

    def margins(rows: Rows) -> Array:
        X = columns(rows)
        return np.stack([path.predict(X, kind="link").T for path in paths], axis=2)

    return margins
