"""Fitting any scikit-learn-style estimator, and reading its predictions."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from taut import tables
from taut.selection import Predictions
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array
from taut.tuning.categorical import open_to_new_levels
from taut.tuning.margins import LOWEST
from taut.tuning.regularizer import Predict
from taut.tuning.rows import Rows
from taut.tuning.rows import last_step as last_step


def is_penalized(model: Any) -> bool:
    """Whether `model` is one of taut's linear estimators, which are imported only when used."""
    return any(kind.__module__ == "taut.estimators.base" for kind in type(model).__mro__)


def changed(estimator: Any, params: dict[str, Any]) -> Any:
    """An unfitted copy with other settings."""
    return clone(estimator).set_params(**clone(params, safe=False))


def seeded(estimator: Any, random_state: int) -> Any:
    """A copy in which every seed left open is fixed, so that values differ by the regularizer alone."""
    params = estimator.get_params()
    seeds = [name for name in params if name.rpartition("__")[2] == "random_state" and params[name] is None]
    return changed(estimator, dict.fromkeys(seeds, random_state))


def repeatable(estimator: Any, random_state: int) -> Any:
    """A copy with its open seeds fixed, which can predict rows unlike those it was fitted to."""
    require_estimator(estimator)
    return open_to_new_levels(seeded(estimator, random_state))


def require_estimator(estimator: Any) -> None:
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise ValueError(f"estimator must be an instance of a scikit-learn-style model, not {estimator!r}.")


def those_given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def weight_arguments(estimator: Any, weights: Array | None, required: bool = True) -> dict[str, Array]:
    """The arguments of `fit` that hand `weights` to the model, and to each earlier step that takes them."""
    if weights is None:
        return {}
    if isinstance(estimator, Pipeline):
        return {
            f"{name}__{key}": weights
            for name, step in estimator.steps
            for key in weight_arguments(step, weights, required and step is estimator[-1])
        }
    if has_fit_parameter(estimator, "sample_weight"):
        return {"sample_weight": weights}
    if not required:
        return {}
    if any(has_fit_parameter(estimator, name) for name in ("fit_params", "params", "kwargs")):
        return {"sample_weight": weights}  # a wrapper, which passes them on
    raise ValueError(f"sample_weight was given, but {type(estimator).__name__} does not take it.")


def _group_arguments(estimator: Any, groups: Array | None) -> dict[str, Array]:
    """A model that holds rows out for itself must keep groups together too."""
    if isinstance(estimator, Pipeline):
        name, model = estimator.steps[-1]
        return {f"{name}__{key}": value for key, value in _group_arguments(model, groups).items()}
    takes_groups = (
        estimator.alpha == "cv" if is_penalized(estimator) else has_fit_parameter(estimator, "groups")
    )
    return {"groups": groups} if groups is not None and takes_groups else {}


def fit_on(estimator: Any, rows: Rows, **params: Any) -> Any:
    """A fitted copy of `estimator`, with `params` changed."""
    stop_if_cancelled()
    model = changed(estimator, params)
    if is_penalized(last := last_step(model)):  # they were meant for the search that this fit is part of
        last.set_params(**last.idle_options())
    model.fit(rows.X, rows.y, **weight_arguments(model, rows.weights), **_group_arguments(model, rows.groups))
    return model


def predictions_of(fitted: Any, rows: Rows) -> Predictions:
    """What one fitted model says of `rows`."""
    with tables.expecting_unfamiliar() if tables.is_frame(rows.X) else nullcontext():
        return _predictions_of(fitted, rows)


def _predictions_of(fitted: Any, rows: Rows) -> Predictions:
    if is_penalized(last_step(fitted)):
        from taut.tuning.penalized import solution_predictions

        while isinstance(fitted, Pipeline):
            rows = rows.with_X(fitted[:-1].transform(rows.X)) if len(fitted) > 1 else rows
            fitted = fitted[-1]
        return solution_predictions(fitted, rows)
    if rows.classes is None:
        mean = np.asarray(fitted.predict(rows.X), float)
        return Predictions(mean=(mean[:, 0] if mean.shape[1:] == (1,) else mean)[None])
    if hasattr(fitted, "predict_proba"):
        probability = rows.aligned(np.asarray(fitted.predict_proba(rows.X), float), fitted.classes_)[None]
        if _predicts_most_probable(last_step(fitted)):
            return Predictions(probability=probability)
        return Predictions(probability=probability, label=_labels(fitted, rows))
    return Predictions(label=_labels(fitted, rows), score=_margins(fitted, rows))


def _predicts_most_probable(model: Any) -> bool:
    """Saves a second pass. An SVM, a wrapper that moves the threshold or a cost matrix may disagree."""
    kinds = ("tree", "ensemble", "naive_bayes", "neighbors", "linear_model", "neural_network")
    return type(model).__module__.startswith(tuple(f"sklearn.{kind}" for kind in kinds))


def _labels(fitted: Any, rows: Rows) -> Array:
    assert rows.classes is not None
    return np.searchsorted(rows.classes, np.ravel(fitted.predict(rows.X)))[None]


def _margins(fitted: Any, rows: Rows) -> Array | None:
    if not hasattr(fitted, "decision_function"):
        return None
    assert rows.classes is not None
    margins = fitted.decision_function(rows.X)
    if margins.ndim == 1:
        if len(rows.classes) == 2:
            return margins[None]
        margins = np.column_stack([-margins, margins])
    if getattr(last_step(fitted), "decision_function_shape", None) == "ovo" and len(fitted.classes_) > 2:
        return None  # its columns are pairs of classes
    return rows.aligned(margins, fitted.classes_, fill=LOWEST)[None]


def stacked(parts: Sequence[Predictions | None]) -> Predictions:
    """The models of all `parts` in one. `None` stands for one that failed, and predicts NaN."""
    like = next(part for part in parts if part is not None)
    return Predictions(**{
        name: np.concatenate([
            np.full_like(first[:1], -1 if name == "label" else np.nan) if part is None else vars(part)[name]
            for part in parts
        ])
        for name, first in vars(like).items()
        if first is not None
    })  # fmt: skip


@dataclass
class _Refits:
    models: list[Any]

    def __call__(self, rows: Rows) -> Predictions:
        return stacked([None if model is None else predictions_of(model, rows) for model in self.models])


def refit(model: Any, name: str, values: list[Any], train: Rows) -> Predict:
    """The path without a shortcut: one fit for each value. It fails only if all of them do."""
    models, failures = [], []
    for value in values:
        try:
            models.append(fit_on(model, train, **{name: value}))
        except (ValueError, ArithmeticError) as failure:
            models.append(None)
            failures.append(failure)
    if len(failures) == len(values):
        raise failures[0]
    return _Refits(models)
