"""Scoring many models on the same rows at once."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from taut.support.checks import as_numbers
from taut.support.errors import unknown
from taut.support.types import Array

_SMALLEST_PROBABILITY = 1e-15  # keeps the deviance of a confident mistake finite
HOLD_OUT_PARTS = 10


_OF_LABELS = (
    "accuracy_score", "balanced_accuracy_score", "f1_score", "fbeta_score", "precision_score", "recall_score",
    "jaccard_score", "cohen_kappa_score", "matthews_corrcoef", "zero_one_loss", "hamming_loss",
)  # fmt: skip


@dataclass(frozen=True)
class Predictions:
    """What several models say of the same rows. Axes are (models, rows) and then classes or responses.

    Give what the models have; metrics derive the rest. Classes are coded 0, 1, ... here and in `y`.
    """

    mean: Array | None = None
    probability: Array | None = None  # one column per class, also for two classes
    score: Array | None = None  # a margin or a risk: higher is class 1, that column's class, or sooner
    label: Array | None = None
    deviance: Array | None = None  # each row's, where the model has a likelihood of its own

    def rows(self, index: Array | slice) -> "Predictions":
        return Predictions(**{name: None if a is None else a[:, index] for name, a in vars(self).items()})

    def labels(self) -> Array:
        if self.label is not None:
            return self.label
        if self.mean is not None:
            raise ValueError("This metric needs classes, but the model predicts numbers.")
        scores = self.scores()
        if scores.ndim == 3:
            return scores.argmax(axis=2)
        return (scores > (0.5 if self.score is None else 0.0)).astype(np.intp)

    def probabilities(self) -> Array:
        if self.probability is None:
            raise ValueError("This metric needs class probabilities, which the model does not give.")
        return self.probability

    def scores(self) -> Array:
        if self.score is not None:
            return self.score
        probability = self.probabilities()
        return probability[..., 1] if probability.shape[2] == 2 else probability

    def responses(self) -> Array:
        """The mean; or the probability, of class 1 where there are two; or else the score."""
        if self.mean is not None:
            return self.mean
        if self.probability is not None:
            return self.probability[..., 1] if self.probability.shape[2] == 2 else self.probability
        return self.labels() if self.score is None else self.score


class Score(NamedTuple):
    """One fold's result for each model."""

    value: Array
    weight: float
    se: Array | None = None  # from within the fold; used when it is the only one

    @classmethod
    def join(cls, parts: "Sequence[Score]") -> "Score":
        """Of several sets of models on the same rows."""
        errors = [part.se for part in parts if part.se is not None]
        values = np.concatenate([part.value for part in parts])
        return cls(values, parts[0].weight, np.concatenate(errors) if errors else None)


@dataclass(frozen=True)
class Metric:
    """A way to score predictions.

    `Metric.of(f)` wraps a function `f(y_true, y_predicted)`. The built-in ones have either `of_rows`, a
    loss for each model and row, or `of_all`, a value for each model given `y`, predictions and weights.
    """

    name: str
    higher_is_better: bool = False
    of_rows: Callable[[Array, Predictions], Array] | None = None
    of_all: Callable[[Array, Predictions, Array], Array] | None = None

    @classmethod
    def of(
        cls, function: Callable[..., float], higher_is_better: bool | None = None, labels: bool | None = None
    ) -> "Metric":
        """`function` gets the predicted mean or probability, or with `labels` the predicted class.

        The defaults follow scikit-learn's names: higher is better if that ends in `_score`.
        """
        name = getattr(getattr(function, "func", function), "__name__", "metric")  # through a partial
        if higher_is_better is None:
            higher_is_better = name.endswith(("_score", "_corrcoef"))
        return cls(
            name,
            higher_is_better,
            of_all=_UserFunction(function, name in _OF_LABELS if labels is None else labels),
        )

    def __call__(self, y: Array, predictions: Predictions, weights: Array | None = None) -> Array:
        """The value for each model."""
        weights = np.ones(len(y)) if weights is None else weights
        if self.of_rows is not None:
            return self.of_rows(y, predictions) @ (weights / weights.sum())
        assert self.of_all is not None
        return self.of_all(y, predictions, weights)

    def score(
        self, y: Array, predictions: Predictions, weights: Array | None = None, only_fold: bool = False
    ) -> Score:
        """A fold's score. The `only_fold` takes its standard error from the spread over parts of itself."""
        weights = np.ones(len(y)) if weights is None else weights
        se = None
        if only_fold:
            rows = np.flatnonzero(weights)
            parts = [rows[k::HOLD_OUT_PARTS] for k in range(min(HOLD_OUT_PARTS, len(rows)))]
            values = np.array([self(y[part], predictions.rows(part), weights[part]) for part in parts])
            se = mean_and_se(values, np.array([weights[part].sum() for part in parts]))[1]
        return Score(self(y, predictions, weights), float(weights.sum()), se)


def mean_and_se(values: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean over folds (axis 0) and its standard error.

    A fold where no model has a value, such as the AUC of a single class, is left out.
    """
    scored = ~np.isnan(values).all(axis=1) & (weights > 0)
    if not scored.any():
        return np.full(values.shape[1], np.nan), np.full(values.shape[1], np.nan)
    values, shares = values[scored], weights[scored] / weights[scored].sum()
    with np.errstate(invalid="ignore", over="ignore"):
        mean = shares @ values
        return mean, np.sqrt(shares @ (values - mean) ** 2 / (len(values) - 1))


@dataclass(frozen=True)
class _UserFunction:
    function: Callable[..., float]
    labels: bool

    def __call__(self, y: Array, predictions: Predictions, weights: Array) -> Array:
        options = {}
        if np.ptp(weights) > 0:
            parameters = inspect.signature(self.function).parameters
            if "sample_weight" not in parameters and all(
                p.kind != p.VAR_KEYWORD for p in parameters.values()
            ):
                raise ValueError("With sample_weight, the metric must take a sample_weight argument.")
            options["sample_weight"] = weights
        predicted = predictions.labels() if self.labels else predictions.responses()
        return np.array([self.function(y, one, **options) for one in predicted], dtype=float)


def _residuals(y: Array, predictions: Predictions) -> Array:
    """(models, rows, responses)"""
    if predictions.mean is None and predictions.probability is None:
        raise ValueError("This metric needs a predicted mean or probability, which the model does not give.")
    response = predictions.responses()
    if predictions.mean is None and response.ndim == 3:
        y = np.eye(response.shape[2])[y.astype(np.intp)]
    return np.atleast_3d(response - y)


def _squared_error(y: Array, predictions: Predictions) -> Array:
    return np.square(_residuals(y, predictions)).sum(axis=2)


def _absolute_error(y: Array, predictions: Predictions) -> Array:
    return np.abs(_residuals(y, predictions)).sum(axis=2)


def _brier(y: Array, predictions: Predictions) -> Array:
    return _squared_error(y, Predictions(probability=predictions.probabilities()))


def _deviance(y: Array, predictions: Predictions) -> Array:
    if predictions.deviance is not None:
        return predictions.deviance
    if predictions.mean is not None:
        return _squared_error(y, predictions)
    of_truth = predictions.probabilities()[:, np.arange(len(y)), y.astype(np.intp)]
    return -2 * np.log(np.maximum(of_truth, _SMALLEST_PROBABILITY))


def _error(y: Array, predictions: Predictions) -> Array:
    return (predictions.labels() != y).astype(float)


def _binary_auc(positive: Array, scores: Array, weights: Array) -> float:
    order = np.argsort(scores)
    ties = np.flatnonzero(np.r_[True, scores[order[1:]] != scores[order[:-1]]])
    ones, zeros = (np.add.reduceat((weights * side)[order], ties) for side in (positive, ~positive))
    pairs = ones.sum() * zeros.sum()
    return ones @ (np.cumsum(zeros) - zeros / 2) / pairs if pairs and not np.isnan(scores).any() else np.nan


def _auc(y: Array, predictions: Predictions, weights: Array) -> Array:
    """With several classes, the mean over those present of each against the rest."""
    if predictions.mean is not None:
        raise ValueError("The metric 'auc' needs classes, but the model predicts numbers.")
    scores = predictions.scores()
    if scores.ndim == 2:
        return np.array([_binary_auc(y == 1, one, weights) for one in scores])
    present = np.unique(y).astype(np.intp)
    return np.array([np.mean([_binary_auc(y == k, one[:, k], weights) for k in present]) for one in scores])


def _c_index(y: Array, predictions: Predictions, weights: Array) -> Array:
    """Pairs are compared within a stratum, among the rows at risk."""
    from taut.kernels.concordance import concordance

    if y.ndim != 2 or predictions.score is None:
        raise ValueError("The metric 'c_index' needs a survival model, and y with columns time and event.")
    time, event, stratum = y[:, 0], y[:, 1], y[:, 2] if y.shape[1] > 2 else np.zeros(len(y))
    row = np.arange(len(y))
    if y.shape[1] > 3:  # a twin of negative weight, censored at the start, takes a row out of earlier pairs
        time, event = np.append(time, y[:, 3]), np.append(event, 0 * event)
        row, weights = np.tile(row, 2), np.append(weights, -weights)
    order = np.lexsort((event, -time, stratum[row]))
    counts = np.zeros((len(predictions.score), 2))
    for own in np.split(order, np.flatnonzero(np.diff(stratum[row[order]])) + 1):
        times, events, shares = (column[own].astype(float) for column in (time, event, weights))
        for count, risk in zip(counts, predictions.score, strict=True):
            count += concordance(times, events, np.unique(risk[row[own]], return_inverse=True)[1] + 1, shares)
    return counts[:, 0] / np.where(counts[:, 1] > 0, counts[:, 1], np.nan)


@dataclass(frozen=True, eq=False)
class _Cost:
    costs: Array

    def __call__(self, y: Array, predictions: Predictions) -> Array:
        return self.costs[y.astype(np.intp), cheapest_class(predictions.probabilities(), self.costs)]


def cheapest_class(probability: Array, costs: Array) -> Array:
    """The class of least expected cost, where `costs[i, j]` is the cost of saying j when the truth is i."""
    if costs.shape != (probability.shape[-1],) * 2:
        classes = probability.shape[-1]
        raise ValueError(f"costs must be {classes} x {classes} for {classes} classes, not {costs.shape}.")
    return np.argmin(probability @ costs, axis=-1)


def expected_cost(costs: Any) -> Metric:
    """The mean cost of predicting the class of least expected cost. Rows are truths, columns predictions."""
    matrix = as_numbers(costs, "costs")
    if not np.isfinite(matrix).all():
        raise ValueError("costs must be finite.")
    return Metric("cost", of_rows=_Cost(matrix))


METRICS = {
    metric.name: metric
    for metric in (
        Metric("deviance", of_rows=_deviance),
        Metric("mse", of_rows=_squared_error),
        Metric("mae", of_rows=_absolute_error),
        Metric("error", of_rows=_error),
        Metric("brier", of_rows=_brier),
        Metric("auc", higher_is_better=True, of_all=_auc),
        Metric("c_index", higher_is_better=True, of_all=_c_index),
    )
}


def resolve_metric(metric: str | Metric | Callable[..., float]) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if hasattr(metric, "get_metadata_routing"):
        raise ValueError("metric must be a function of (y, predicted), such as r2_score, and not a scorer.")
    if callable(metric):
        return Metric.of(metric)
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    return METRICS[metric]
