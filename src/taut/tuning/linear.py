"""scikit-learn's linear models and perceptrons: grids in the data's units, and paths by taut's own solver."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.utils import check_array

import taut.linear
import taut.penalties
from taut.families import Gaussian, Tweedie
from taut.selection import Predictions
from taut.support.types import Array
from taut.tuning.fitting import refit
from taut.tuning.margins import against_the_rest, class_weights
from taut.tuning.regularizer import Predict, Regularizer, geometric, is_positive, log_grid
from taut.tuning.rows import Rows

_POWERS = {"PoissonRegressor": 1.0, "GammaRegressor": 2.0}


def regularizers(model: Any) -> list[Regularizer]:
    params = vars(model)
    if params.get("penalty", "") is None:
        return []
    shortcut = _shortcut(model)
    never_refits = shortcut in (_regression_path, _ridge_classifier_path)
    describe = partial(Regularizer, shortcut=shortcut, releases_gil=never_refits, accepts=is_positive)
    if "C" in params:
        return [describe("C", _inverse_strengths, False, extend=geometric(1e12))]
    if "hidden_layer_sizes" in params:
        return [describe("alpha", log_grid(100, 1e-5, 8), True)]
    summed = isinstance(
        model, linear_model.Ridge | linear_model.RidgeClassifier | linear_model.HuberRegressor
    )
    grid = partial(_strengths, 40 if isinstance(model, linear_model.Ridge) else 17, summed)
    if isinstance(model, linear_model.ElasticNet):
        grid = partial(_lasso_strengths, model)
    return [describe("alpha", grid, True, extend=geometric(0.0))]


def _stops_short(model: Any) -> bool:
    """Whether its settings end its solver before the optimum. Ridge's bounded solver does so by default."""
    is_ridge = isinstance(model, linear_model.Ridge | linear_model.RidgeClassifier)
    if is_ridge and model.solver in ("cholesky", "svd"):
        return False
    return (model.max_iter or np.inf) < 100 or model.tol > 1e-4 or (is_ridge and model.positive)


def _shortcut(model: Any) -> Any:
    if _stops_short(model):
        return None
    if isinstance(model, linear_model.ElasticNet | linear_model.Ridge):
        return _regression_path
    if isinstance(model, linear_model.RidgeClassifier):
        return _ridge_classifier_path
    if getattr(model, "solver", "") not in ("lbfgs", "newton-cg", "newton-cholesky"):
        return None
    if isinstance(model, linear_model.LogisticRegression):
        is_ridge = not vars(model).get("l1_ratio") and vars(model).get("penalty", "l2") in (
            "l2",
            "deprecated",
        )
        return _logistic_path if is_ridge else None
    return _tweedie_path if 1 <= _power(model) <= 2 and getattr(model, "link", "") != "identity" else None


def _power(model: Any) -> float:
    return _POWERS.get(type(model).__name__, getattr(model, "power", 0.0))


def _numbers(rows: Rows) -> Any:
    return check_array(rows.X, accept_sparse="csr", dtype=float, input_name="X")


def _moments(rows: Rows) -> tuple[Array, Array]:
    """The columns' means, and the variances of those that vary."""
    X, shares = _numbers(rows), rows.row_weights / rows.row_weights.sum()
    mean = shares @ X
    variances = shares @ X.power(2) - mean**2 if sparse.issparse(X) else shares @ (X - mean) ** 2
    return mean, variances[variances > 0] if (variances > 0).any() else np.ones(1)


def _strengths(count: int, summed: bool, rows: Rows) -> list[float]:
    """From where an L2 term outweighs all columns together to where it barely touches a typical one."""
    variances = _moments(rows)[1] * (rows.row_weights.sum() if summed else 1.0)
    return log_grid(30 * variances.sum(), 1e-4 * np.median(variances), count)


def _inverse_strengths(rows: Rows) -> list[float]:
    return [1 / alpha for alpha in _strengths(17, True, rows)]


def _lasso_strengths(model: Any, rows: Rows) -> list[float]:
    X, shares = _numbers(rows), rows.row_weights / rows.row_weights.sum()
    residuals = rows.y - model.fit_intercept * (shares @ rows.y)
    first = (np.abs((residuals.T * shares) @ X).max() or 1.0) / max(model.l1_ratio, 1e-3)
    return log_grid(first, first * (1e-2 if X.shape[0] < X.shape[1] else 1e-4), 50)


def _matrix(rows: Rows) -> Any:
    """The solver checks arrays itself, but would encode a frame, which scikit-learn does not."""
    return rows.X if isinstance(rows.X, np.ndarray) else _numbers(rows)


def _fit_path(model: Any, train: Rows, y: Array, family: Any, alphas: Any, weights: Array | None) -> Any:
    """A function from rows to predictions: (alphas, rows), and then any responses or classes."""
    l1_ratio = model.l1_ratio if isinstance(model, linear_model.ElasticNet) else 0.0
    path = taut.linear.fit_path(
        _matrix(train),
        y,
        family,
        taut.penalties.ElasticNet(l1_ratio) if l1_ratio else "ridge",
        alphas,
        sample_weight=weights,
        bounds=(0, np.inf) if getattr(model, "positive", False) else None,
        standardize=False,
        fit_intercept=model.fit_intercept,
    )
    return lambda rows: np.moveaxis(path.predict(_matrix(rows)), 1, 0)


def _least_squares(model: Any, train: Rows, y: Array, values: list[float], weights: Array) -> Any:
    """Each response is penalized by itself."""
    alphas = np.divide(values, 1 if isinstance(model, linear_model.ElasticNet) else weights.sum())
    return _fit_path(model, train, y, Gaussian(grouped=False), alphas, weights)


def _regression_path(model: Any, name: str, values: list[float], train: Rows) -> Predict:
    means = _least_squares(model, train, train.y, values, train.row_weights)
    return lambda rows: Predictions(mean=means(rows))


def _ridge_classifier_path(model: Any, name: str, values: list[float], train: Rows) -> Predict:
    known, codes = np.unique(train.y, return_inverse=True)
    signs = 2.0 * (codes == 1 if len(known) == 2 else codes[:, None] == np.arange(len(known))) - 1
    weights = class_weights(model, train, known, None)[codes] * train.row_weights
    scores = _least_squares(model, train, signs, values, weights)
    return lambda rows: against_the_rest(np.atleast_3d(scores(rows)), known, rows)


def _reaches_the_optimum(model: Any, train: Rows) -> bool:
    """On wide data, or columns far from unit scale, scikit-learn stops early, and so fits another model."""
    if sparse.issparse(train.X) or np.shape(train.X)[1] >= len(train):
        return False
    mean, variances = _moments(train.take(slice(None, None, len(train) // 2000 + 1)))
    is_scaled = np.median(variances) > 0.01 and max(variances.max(), np.square(mean).max()) < 30
    return is_scaled or model.solver == "newton-cholesky"


def _logistic_path(model: Any, name: str, values: list[float], train: Rows) -> Predict:
    known, codes = np.unique(train.y, return_inverse=True)
    factors = class_weights(model, train, known, train.weights)
    has_classes = len(known) > 1 and np.bincount(codes, train.weights).all() and factors.all()
    if not (has_classes and _reaches_the_optimum(model, train)):
        return refit(model, name, values, train)
    weights = factors[codes] * train.row_weights
    family = "binomial" if len(known) == 2 else "multinomial"
    probabilities = _fit_path(model, train, codes, family, 1 / (np.array(values) * weights.sum()), weights)

    def predict(rows: Rows) -> Predictions:
        found = probabilities(rows)
        found = np.stack([1 - found, found], axis=2) if found.ndim == 2 else found
        return Predictions(probability=rows.aligned(found, known))

    return predict


def _tweedie_path(model: Any, name: str, values: list[float], train: Rows) -> Predict:
    if not _reaches_the_optimum(model, train):
        return refit(model, name, values, train)
    means = _fit_path(model, train, train.y, Tweedie(_power(model)), np.array(values, float), train.weights)
    return lambda rows: Predictions(mean=means(rows))
