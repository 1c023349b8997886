"""Fitting a stretch of the path to one fold, and scoring it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import mean_pinball_loss

from taut.selection import Fold, Metric, Predictions, Score, resolve_metric
from taut.selection.folds import shuffled
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array
from taut.tuning.fitting import changed, is_penalized, last_step, refit
from taut.tuning.forests import forest_path
from taut.tuning.knob import Split
from taut.tuning.regularizer import Predict, Shortcut
from taut.tuning.rows import Rows

_TRAINING_ROWS = 1000  # a fold scores at least this many of its own rows
_CELLS_AT_ONCE = 2**22  # of predictions: values x rows x classes


def metric_for(estimator: Any, metric: Any = None) -> Metric:
    """By default the model's own metric or loss; else Brier's score, the error rate or the MSE."""
    if metric is not None:
        return resolve_metric(metric)
    model = last_step(estimator)
    if is_penalized(model):
        from taut.tuning.penalized import own_metric

        return own_metric(model)
    if is_classifier(estimator):
        # Unlike the deviance, Brier's score is not ruled by the few rows where a tree says 0 or 1.
        return resolve_metric("brier" if hasattr(estimator, "predict_proba") else "error")
    params = model.get_params(deep=False)
    loss = str(params.get("loss") or params.get("objective") or params.get("criterion"))
    if "quantile" in loss or ("quantile" in params and "loss" not in params):
        level = params.get("quantile", params.get("quantile_alpha", params.get("alpha", 0.9)))
        return Metric("pinball loss", of_all=_Pinball(level))
    return resolve_metric("mae" if "absolute" in loss or loss in ("l1", "mae", "regression_l1") else "mse")


@dataclass(frozen=True)
class _Pinball:
    level: float

    def __call__(self, y: Array, predictions: Predictions, weights: Array) -> Array:
        means = predictions.responses()
        return np.array([mean_pinball_loss(y, one, sample_weight=weights, alpha=self.level) for one in means])


class Stretch(NamedTuple):
    """Values that one fit yields, with the `settings` that they share."""

    settings: dict[str, Any]
    name: str
    values: list[Any]
    shortcut: Shortcut | None
    resume: Any = None  # the model that was fitted to this fold for the values before these


class Outcome(NamedTuple):
    """A stretch's scores on one fold. They are NaN where `failures` has a reason."""

    held_out: Score
    train: Array
    failures: dict[int, Exception]
    resume: Any = None


class _FailedToPredict(Exception):
    """Sets a model's failure apart from the metric's, which must reach the user."""


@dataclass(frozen=True)
class FoldScorer:
    split: Split
    rows: Rows
    metric: Metric
    only_fold: bool
    out_of_bag: bool

    def __call__(self, fold: Fold, stretches: list[Stretch]) -> list[Outcome]:
        head = self.split.head(self.rows.take(fold.train))
        test = head(self.rows.take(fold.test))
        counted = np.flatnonzero(head.train.row_weights)
        size = min(len(counted), max(_TRAINING_ROWS, len(test) // 2))
        sample = head.train.take(counted[np.sort(shuffled(np.arange(size), len(counted), int(fold.test[0])))])
        return [self._outcome(stretch, head.train, sample, test) for stretch in stretches]

    def _outcome(self, stretch: Stretch, train: Rows, sample: Rows, test: Rows) -> Outcome:
        stop_if_cancelled()
        count = len(stretch.values)
        model = changed(self.split.model, stretch.settings) if stretch.resume is None else stretch.resume
        try:
            shortcut = stretch.shortcut or (forest_path if self.out_of_bag else refit)
            predict: Any = _guarded(shortcut, model, stretch.name, stretch.values, train)
            held_out, finite = self._score(predict.out_of_bag if self.out_of_bag else predict, test, count)
            training = self._score(predict, sample, count)[0].value
        except _FailedToPredict as failure:
            nothing, failures = np.full(count, np.nan), dict.fromkeys(range(count), failure.args[0])
            return Outcome(Score(nothing, test.row_weights.sum(), nothing), nothing, failures)
        failures = {int(k): ValueError("Its predictions are not finite.") for k in np.flatnonzero(~finite)}
        return Outcome(held_out, training, failures, getattr(predict, "resume", None))

    def _score(self, predict: Predict, rows: Rows, count: int) -> tuple[Score, Array]:
        """The score of each of `count` models, and whether its predictions were finite."""
        metric, width = self.metric, count * (1 if rows.classes is None else len(rows.classes))
        if metric.of_rows is None or len(rows) * width <= _CELLS_AT_ONCE:
            predictions, finite = _finite(_guarded(predict, rows))
        else:
            step = max(_CELLS_AT_ONCE // width, 1)
            losses, finite = np.empty((count, len(rows))), np.ones(count, bool)
            for start in range(0, len(rows), step):
                block = rows.take(slice(start, start + step))
                predictions, sound = _finite(_guarded(predict, block))
                losses[:, start : start + step] = metric.of_rows(block.truth, predictions)
                finite &= sound
            metric, predictions = resolve_metric("deviance"), Predictions(deviance=losses)
        score = metric.score(rows.truth, predictions, rows.weights, self.only_fold)
        return score._replace(value=np.where(finite, score.value, np.nan)), finite


def _guarded(function: Any, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as failure:
        stop_if_cancelled()
        raise _FailedToPredict(failure) from None


def _finite(predictions: Predictions) -> tuple[Predictions, Any]:
    """Which models predict numbers throughout. The others' gaps are filled, so that any metric can run."""
    given = {name: array for name, array in vars(predictions).items() if array is not None}
    finite = np.all(
        [np.isfinite(array).reshape(len(array), -1).all(axis=1) for array in given.values()], axis=0
    )
    if finite.all():
        return predictions, finite
    return Predictions(**{name: np.nan_to_num(a, posinf=0, neginf=0) for name, a in given.items()}), finite
