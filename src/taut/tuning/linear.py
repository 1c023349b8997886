"""scikit-learn's linear models and perceptrons: grids in the units of the data."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.utils import check_array

import taut.linear
import taut.penalties
from taut.selection import Predictions
from taut.tuning.regularizer import Predict, Regularizer, geometric, is_positive, log_grid
from taut.tuning.rows import Rows


def regularizers(model: Any) -> list[Regularizer]:
    params = model.get_params()
    if params.get("penalty", "") is None:
        return []
    if "C" in params:
        return [Regularizer("C", _inverse_strengths, False, extend=geometric(1e12))]
    describe = partial(
        Regularizer, "alpha", larger_is_simpler=True, extend=geometric(0.0), accepts=is_positive
    )
    if isinstance(model, linear_model.ElasticNet):
        return [describe(partial(_lasso_strengths, model), shortcut=_path, releases_gil=True)]
    if isinstance(model, linear_model.Ridge):
        return [describe(partial(_strengths, 40, True), shortcut=_path, releases_gil=True)]
    if "hidden_layer_sizes" in params:
        return [describe(log_grid(100, 1e-5, 8), extend=None)]
    summed = isinstance(model, linear_model.RidgeClassifier | linear_model.HuberRegressor)
    return [describe(partial(_strengths, 17, summed))]


def _numbers(rows: Rows) -> tuple[Any, Any]:
    """X, and weights that sum to one."""
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    return check_array(rows.X, accept_sparse="csr", dtype=float, input_name="X"), weights / weights.sum()


def _total_weight(rows: Rows) -> float:
    return len(rows) if rows.weights is None else float(rows.weights.sum())


def _strengths(count: int, summed: bool, rows: Rows) -> list[float]:
    """From where an L2 term outweighs all columns together to where it barely touches a typical one."""
    X, shares = _numbers(rows)
    variances = (
        shares @ X.power(2) - (shares @ X) ** 2 if sparse.issparse(X) else shares @ (X - shares @ X) ** 2
    )
    variances = variances[variances > 0] if (variances > 0).any() else np.ones(1)
    scale = _total_weight(rows) if summed else 1.0
    return log_grid(30 * scale * variances.sum(), 1e-4 * scale * np.median(variances), count)


def _inverse_strengths(rows: Rows) -> list[float]:
    return [1 / alpha for alpha in _strengths(17, True, rows)]


def _lasso_strengths(model: Any, rows: Rows) -> list[float]:
    X, shares = _numbers(rows)
    residuals = rows.y - model.fit_intercept * (shares @ rows.y)
    first = (np.abs((residuals.T * shares) @ X).max() or 1.0) / max(model.l1_ratio, 1e-3)
    return log_grid(first, first * (1e-2 if X.shape[0] < X.shape[1] else 1e-4), 50)


def _matrix(rows: Rows) -> Any:
    """The solver checks arrays itself, but would encode a frame, which scikit-learn does not."""
    return rows.X if isinstance(rows.X, np.ndarray) else _numbers(rows)[0]


def _path(model: Any, name: str, values: list[float], train: Rows) -> Predict:
    """Ridge, the lasso and the elastic net by taut's own solver, a response at a time."""
    is_ridge = isinstance(model, linear_model.Ridge)
    negated, position = np.unique(np.negative(values, dtype=float), return_inverse=True)
    X = _matrix(train)
    paths = [
        taut.linear.fit_path(
            X,
            y,
            penalty="ridge" if is_ridge else taut.penalties.ElasticNet(model.l1_ratio),
            alphas=-negated / (_total_weight(train) if is_ridge else 1),
            sample_weight=train.weights,
            bounds=(0, np.inf) if model.positive else None,
            standardize=False,
            fit_intercept=model.fit_intercept,
        )
        for y in np.atleast_2d(train.y.T)
    ]

    def predict(rows: Rows) -> Predictions:
        X = _matrix(rows)
        means = np.stack([path.predict(X).T[position] for path in paths], axis=2)
        return Predictions(mean=means[..., 0] if train.y.ndim == 1 else means)

    return predict
