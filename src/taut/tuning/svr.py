"""Support vector regression: every C from one kernel matrix."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_kernels

from taut.tuning.fitting import changed, refit
from taut.tuning.regularizer import Predict, Regularizer, geometric, is_positive, log_grid
from taut.tuning.rows import Rows
from taut.tuning.svm import gammas
from taut.tuning.svm_kernel import gamma_of, numbers

_MOST_KERNEL_ROWS = 5000  # 200 MB for each fold in progress


def regularizers(model: Any) -> list[Regularizer]:
    return [
        Regularizer("C", _costs, False, _cost_path, _more_costs, releases_gil=True, accepts=is_positive),
        Regularizer("gamma", gammas, False, releases_gil=True, amount=gamma_of),
        Regularizer(
            "epsilon", lambda rows: log_grid(_spread(rows), _spread(rows) / 100, 7), True, releases_gil=True
        ),
    ]


def _spread(rows: Rows) -> float:
    return float(np.std(rows.y)) or 1.0


def _costs(rows: Rows) -> list[float]:
    return log_grid(_spread(rows) / 100, _spread(rows) * 10, 7)


def _more_costs(values: list[float]) -> list[float]:
    """The solver's time grows with C, so the search ends at a thousand times the spread of y."""
    return geometric(values[0] * 1.01e5)(values)


def _cost_path(model: Any, name: str, values: list[float], train: Rows) -> Predict:
    if len(train) > _MOST_KERNEL_ROWS or callable(model.kernel):
        return refit(model, name, values, train)
    if train.weights is not None:  # libsvm misnumbers the columns of a given kernel after dropping such rows
        gamma = gamma_of(model.gamma, train)
        model, train = changed(model, {"gamma": gamma}), train.take(np.flatnonzero(train.weights))
    X, shape = (
        numbers(train),
        {"gamma": gamma_of(model.gamma, train), "degree": model.degree, "coef0": model.coef0},
    )
    # Distances from products lose their digits far from the origin.
    centre = X.mean(axis=0) if model.kernel == "rbf" and not sparse.issparse(X) else None

    def kernel(rows: Rows) -> Rows:
        pair = (numbers(rows), X) if centre is None else (numbers(rows) - centre, X - centre)
        return rows.with_X(pairwise_kernels(*pair, metric=model.kernel, filter_params=True, **shape))

    predict = refit(changed(model, {"kernel": "precomputed"}), name, values, kernel(train))
    return lambda rows: predict(kernel(rows))
