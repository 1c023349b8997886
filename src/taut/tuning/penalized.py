"""taut's own linear estimators, through `cv_path` and `fit_path`."""

from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from taut.estimators.base import GRID_OPTIONS
from taut.families import Family
from taut.linear import Path, fit_path
from taut.linear.cv import with_l1_ratio
from taut.linear.scoring import predictions_of
from taut.penalties import resolve_penalty
from taut.selection import Curve, Metric, Predictions, expected_cost, resolve_metric
from taut.selection.metrics import cheapest_class
from taut.support.types import Array
from taut.tables import expecting_unfamiliar
from taut.tuning.fitting import changed
from taut.tuning.regularizer import Predict, Regularizer, geometric, is_strength
from taut.tuning.result import TunedCurve
from taut.tuning.rows import Rows

_PATH_OPTIONS = ("penalty_factor", "bounds", "standardize", "fit_intercept", "tol", "encoding")


def regularizers(model: Any) -> list[Regularizer]:
    grid, is_open = partial(_alphas, model), np.ndim(model.alphas) == 0 and model.alpha_min_ratio is None
    extend = geometric(0.0) if is_open and model.max_columns is None else None
    return [
        Regularizer(
            "alpha", grid, True, _alpha_path, extend, releases_gil=True, accepts=is_strength, stretch=5
        ),
        Regularizer("l1_ratio", [1.0, 0.9, 0.7, 0.5, 0.3, 0.1], True, partner="alpha", releases_gil=True),
    ]


def own_metric(model: Any) -> Metric:
    if getattr(model.family, "name", model.family) == "cox" and model.metric == "deviance":
        return resolve_metric("c_index")  # the partial likelihood is no sum over held-out rows
    return expected_cost(model.cost_matrix()) if model.metric == "cost" else resolve_metric(model.metric)


def cross_validated(
    model: Any, X: Any, y: Any, values: Any, settings: dict[str, Any], arguments: dict[str, Any], refit: bool
) -> TunedCurve:
    """`cv_path` shares work between folds, which no shortcut for one fold can."""
    if values is not None:
        settings |= {"alphas": np.unique(np.asarray(values, float))[::-1], "alpha_min_ratio": None}
    if "strata" in arguments and not hasattr(model, "survival"):
        raise ValueError(f"strata belongs to PenalizedCox, not to {type(model).__name__}.")
    fitted = changed(model, {"alpha": "cv", **settings}).fit(X, y, **arguments)
    found = fitted.curve_
    chosen = {"penalty": found.penalty, "l1_ratio": None} if found.candidates else {}
    curve = TunedCurve(
        **{field.name: getattr(found, field.name) for field in fields(Curve)},
        settings=[{"alpha": alpha, **chosen} for alpha in found.values.tolist()],
        notes=list(fitted.notes_),
        rule=fitted.rule,
    )
    fitted.set_params(**model.get_params() | curve.params)
    curve.estimator = fitted.set_params(**fitted.idle_options()) if refit else None
    return curve


def _fit_path(model: Any, rows: Rows, **grid: Any) -> Path:
    family = model.family
    if family == "auto":
        family = "multinomial" if len(np.unique(rows.y)) > 2 else "binomial"
    penalty = with_l1_ratio(resolve_penalty(model.penalty), model.l1_ratio)
    options = {name: getattr(model, name) for name in _PATH_OPTIONS}
    return fit_path(rows.X, rows.y, family, penalty, sample_weight=rows.weights, **options, **grid)


def _alphas(model: Any, rows: Rows) -> list[float]:
    return _fit_path(model, rows, **{name: getattr(model, name) for name in GRID_OPTIONS}).alphas.tolist()


def _alpha_path(model: Any, name: str, values: list[float], train: Rows) -> Predict:
    path = _fit_path(model, train, alphas=values)
    return lambda rows: _predictions(model, path, np.moveaxis(_link(path, rows), 0, -1), rows)


def solution_predictions(fitted: Any, rows: Rows) -> Predictions:
    """With the family's own deviance, which `predict` alone does not give."""
    return _predictions(fitted, fitted.solution_, _link(fitted.solution_, rows).T[None], rows)


def _link(models: Any, rows: Rows) -> Array:
    with expecting_unfamiliar():
        return models.predict(rows.X, "link")


def _predictions(model: Any, fitted: Any, eta: Array, rows: Rows) -> Predictions:
    family: Family = fitted.family
    found = predictions_of(family, eta)
    if family.couples_rows or family.is_quadratic:
        return found
    if found.probability is not None:
        probability, score = rows.aligned(found.probability, fitted.classes), found.score
        label = None if model.costs is None else cheapest_class(probability, model.cost_matrix())
        return Predictions(
            probability=probability, score=score if probability is found.probability else None, label=label
        )
    if np.isnan(rows.truth).any():  # rows whose targets are not known
        return found
    target = family.target(rows.truth, np.ones(len(rows)), 1)
    return replace(found, deviance=2 * family.loss(target, eta))
