"""Scoring any estimator's predictions on folds: what `assess`, `learning_curve` and `compare` share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from taut.diagnosis.evidence import Evidence, cut_into_parts
from taut.selection import Fold, Metric, Predictions, Score
from taut.selection.metrics import mean_and_se
from taut.support.types import Array
from taut.tuning import Rows
from taut.tuning.regularizer import Predict

_TRAINING_ROWS = 2000  # enough for a training score


class Scored(NamedTuple):
    held_out: list[Score]  # the fold's, and then its parts'
    train: Array


class Trial(NamedTuple):
    """One fold."""

    rows: Rows
    fold: Fold
    parts: list[Array]
    metric: Metric

    @property
    def train(self) -> Rows:
        return self.rows.take(self.fold.train)

    @property
    def test(self) -> Rows:
        return self.rows.take(self.fold.test)

    def score(self, predict: Predict, train: Rows) -> Scored:
        """Score models that were fitted to `train`."""
        size = min(len(train), _TRAINING_ROWS)
        sample = train.take(np.sort(np.random.default_rng(0).choice(len(train), size, replace=False)))
        return Scored(self.held_out(predict(self.test)), self._score(sample, predict(sample)).value)

    def held_out(self, predictions: Predictions) -> list[Score]:
        """The score of the fold, and then those of its parts."""
        test = self.test
        parts = [self._score(test.take(part), predictions.rows(part)) for part in self.parts]
        return [self._score(test, predictions), *parts]

    def _score(self, rows: Rows, predictions: Predictions) -> Score:
        """NaN for a model that failed."""
        responses = predictions.responses()
        sound: Any = np.isfinite(responses).reshape(len(responses), -1).all(axis=1)
        if predictions.label is not None:
            sound &= predictions.label.min(axis=1) >= 0
        value = np.full(len(sound), np.nan)
        if sound.any():
            kept = {name: a[sound] for name, a in vars(predictions).items() if a is not None}
            value[sound] = self.metric(rows.truth, Predictions(**kept), rows.weights)
        return Score(value, rows.row_weights.sum())


def trials(rows: Rows, cv: Any, metric: Metric, random_state: int) -> list[Trial]:
    """Rows of no weight are left out."""
    live = rows.row_weights > 0
    folds = [Fold(*(side[live[side]] for side in fold)) for fold in rows.weighted_folds(cv, random_state)]
    return trials_on(rows, folds, metric)


def trials_on(rows: Rows, folds: list[Fold], metric: Metric) -> list[Trial]:
    parts = cut_into_parts(folds, None if rows.classes is None else rows.truth, rows.groups)
    return [Trial(rows, fold, own, metric) for fold, own in zip(folds, parts, strict=True)]


def joined(folds: Sequence[Trial], scored: Sequence[Scored]) -> tuple[Evidence, Array]:
    """The held-out scores, and the mean training score."""
    evidence = Evidence.of(folds[0].metric, [one.fold for one in folds], [one.held_out for one in scored])
    return evidence, mean_and_se(np.array([one.train for one in scored]), np.ones(len(scored)))[0]
