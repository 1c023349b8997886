"""scikit-learn's SVC and LinearSVC: every C for little more than the price of one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.extmath import row_norms

from taut.selection import Predictions
from taut.support.types import Array
from taut.tuning.fitting import changed, fit_on, refit, stacked
from taut.tuning.regularizer import Predict, Regularizer, geometric, is_count, is_positive, log_grid
from taut.tuning.rows import Rows
from taut.tuning.svm_dual import DualPath
from taut.tuning.svm_kernel import Kernel, Points, gamma_of, numbers

Margins = Callable[[Rows], Array]  # (values, rows, two-class problems)
_LOWEST = np.finfo(float).min  # the score of a class that training did not have


def regularizers(model: Any) -> list[Regularizer]:
    costs = Regularizer(
        "C", partial(_costs, model), False, None, _more_costs, releases_gil=True, accepts=is_positive
    )
    if isinstance(model, LinearSVC):
        exact = model.multi_class == "ovr" and is_count(model.max_iter) and model.max_iter >= 1000
        return [replace(costs, shortcut=_liblinear_path if exact else None)]
    exact = (
        model.kernel in ("rbf", "poly", "linear")
        and model.max_iter == -1
        and not hasattr(model, "predict_proba")
    )
    path = _libsvm_path if exact else None
    found = [replace(costs, shortcut=path)]
    if model.kernel in ("rbf", "poly", "sigmoid"):
        found.append(
            Regularizer("gamma", gammas, False, path, releases_gil=True, amount=gamma_of, accepts=is_positive)
        )
    if model.kernel == "poly":
        found.append(Regularizer("degree", [1, 2, 3, 4, 5], False, path, releases_gil=True, accepts=is_count))
    return found


def gammas(rows: Rows) -> list[float]:
    return [gamma_of("scale", rows) * factor for factor in log_grid(1e-3, 100, 11)]


def _costs(model: Any, rows: Rows) -> list[float]:
    """C acts through its product with the weights and with the kernel's size."""
    kernel, size = getattr(model, "kernel", "linear"), 1.0
    if kernel in ("linear", "poly"):
        X = numbers(rows)
        centred = kernel == "linear" and not sparse.issparse(X)
        size = row_norms(X - X.mean(axis=0) if centred else X, squared=True).mean()
    if kernel == "poly":
        size = (gamma_of(model.gamma, rows) * size + abs(model.coef0)) ** model.degree
    size = (size or 1.0) * (1.0 if rows.weights is None else rows.weights.mean())
    return log_grid(1e-2 / size, 1e2 / size, 13)


def _more_costs(values: list[float]) -> list[float]:
    """libsvm's refit takes time in proportion to C, so the search has an end."""
    return list(geometric(values[0] * 1.01e7)(values))


def _classes(model: Any, name: str, value: Any, train: Rows) -> tuple[Array, Array]:
    """The classes that have weight, and the rows' weights. scikit-learn checks the settings on the way."""
    weights = np.ones(len(train)) if train.weights is None else train.weights
    known = np.unique(train.y[weights > 0])
    fit_on(model, Rows(np.eye(len(known)), known, None, train.classes), **{name: value})
    return known, weights


def _class_weights(model: Any, train: Rows, known: Array, weights: Array | None) -> Array:
    present = np.unique(train.y)
    with np.errstate(divide="ignore"):
        found = compute_class_weight(model.class_weight, classes=present, y=train.y, sample_weight=weights)
    return found[np.searchsorted(present, known)]


def _libsvm_path(model: Any, name: str, values: list[Any], train: Rows) -> Predict:
    """Each pair of classes has its own machine, and they vote."""
    if name != "C":
        paths = [_libsvm_path(changed(model, {name: value}), "C", [model.C], train) for value in values]
        return lambda rows: stacked([path(rows) for path in paths])
    known, weights = _classes(model, name, values[0], train)
    factors, pairs = _class_weights(model, train, known, None), list(combinations(range(len(known)), 2))
    signed = [
        weights * (factors[b] * (train.y == known[b]) - factors[a] * (train.y == known[a])) for a, b in pairs
    ]
    if model.kernel == "linear":
        margins = _linear_machines(numbers, train, signed, values, family="hinge", penalty="ridge")
    else:
        margins = _kernel_machines(model, train, signed, values)

    def predict(rows: Rows) -> Predictions:
        by_pair = margins(rows)
        if len(known) == 2:
            return _two_classes(by_pair[..., 0], known, rows)
        losers, winners = np.eye(len(known))[np.transpose(pairs)]
        votes, confidence = (by_pair > 0) @ winners + (by_pair <= 0) @ losers, by_pair @ (winners - losers)
        score = votes + confidence / (3 * (np.abs(confidence) + 1))
        return _many_classes(score if model.break_ties else votes, score, known, rows)

    return predict


def _liblinear_path(model: Any, name: str, values: list[float], train: Rows) -> Predict:
    """Each class against the rest. LIBLINEAR's intercept is a constant column, penalized like the others."""
    if model.loss == "squared_hinge" and sparse.issparse(train.X):  # on text, refits are the faster
        return refit(model, name, values, train)
    known, weights = _classes(model, name, values[0], train)
    factors = _class_weights(model, train, known, weights)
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

    def predict(rows: Rows) -> Predictions:
        score = margins(rows)
        return (
            _two_classes(score[..., 0], known, rows)
            if len(known) == 2
            else _many_classes(score, score, known, rows)
        )

    return predict


def _two_classes(margin: Array, known: Array, rows: Rows) -> Predictions:
    score = np.stack([-margin, margin], axis=2)
    predictions = _many_classes(score, score, known, rows)
    return replace(predictions, score=margin) if np.array_equal(known, rows.classes) else predictions  # type: ignore[arg-type]


def _many_classes(votes: Array, score: Array, known: Array, rows: Rows) -> Predictions:
    return Predictions(
        label=rows.aligned(votes, known, _LOWEST).argmax(axis=2), score=rows.aligned(score, known, _LOWEST)
    )


def _linear_machines(
    columns: Callable[[Rows], Any], train: Rows, signed: list[Array], costs: list[float], **options: Any
) -> Margins:
    """One machine for each vector of `signed` weights, whose signs are the two classes."""
    from taut.linear import fit_path

    X, (distinct, places) = columns(train), np.unique(costs, return_inverse=True)
    paths = []
    for weights in signed:
        rows, alphas = np.flatnonzero(weights), 1 / (distinct * np.abs(weights).sum())
        part = X if len(rows) == len(weights) else X[rows]
        paths.append(
            fit_path(
                part,
                weights[rows] > 0,
                alphas=alphas,
                sample_weight=np.abs(weights[rows]),
                standardize=False,
                **options,
            )
        )

    def margins(rows: Rows) -> Array:
        X = columns(rows)
        return np.stack([path.predict(X, kind="link").T[places] for path in paths], axis=2)

    return margins


def _kernel_machines(model: Any, train: Rows, signed: list[Array], costs: list[float]) -> Margins:
    points = Points.shared(train.source, distances=model.kernel == "rbf")
    kernel = Kernel(model.kernel, gamma_of(model.gamma, train), model.degree, model.coef0, points, points)
    machines = []
    for weights in signed:
        rows = np.flatnonzero(weights)
        path = DualPath(kernel, train.index[rows], np.sign(weights[rows]), np.abs(weights[rows]), model.tol)
        duals, intercepts = path.follow(costs)
        del path  # or two kernel matrices would be held at once
        used = duals.any(axis=0)
        machines.append((rows[used], duals[:, used], intercepts))
    support = np.unique(np.concatenate([rows for rows, *_ in machines]))
    source, support_index = train.source, train.index[support]

    def margins(rows: Rows) -> Array:
        between, index = kernel, rows.index
        if rows.source is not source:
            between, index = (
                replace(kernel, left=Points.of(numbers(rows), points.origin)),
                np.arange(len(rows)),
            )
        found = np.empty((len(costs), len(rows), len(machines)))
        for run, tile in between.tiles(index, support_index):
            for k, (own, duals, intercepts) in enumerate(machines):
                part = tile if len(own) == len(support) else tile[:, np.searchsorted(support, own)]
                found[:, run, k] = duals @ part.T + intercepts[:, None]
        return found

    return margins
