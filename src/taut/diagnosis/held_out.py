"""Scoring any estimator's predictions on folds: what `assess` and `learning_curve` share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from taut.diagnosis.evidence import Evidence, cut_into_parts
from taut.selection import Fold, Metric, Predictions, Score
from taut.selection.metrics import mean_and_se
from taut.support.types import Array
from taut.tuning import Rows, seeded
from taut.tuning.categorical import open_to_new_levels
from taut.tuning.regularizer import Predict

_TRAINING_ROWS = 2000  # enough for a training score


def repeatable(estimator: Any, random_state: int) -> Any:
    """A copy with its open seeds fixed, which can predict rows unlike those it was fitted to."""
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise ValueError(f"estimator must be an instance of a scikit-learn-style model, not {estimator!r}.")
    return open_to_new_levels(seeded(estimator, random_state))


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
        test, size = self.test, min(len(train), _TRAINING_ROWS)
        sample = train.take(np.sort(np.random.default_rng(0).choice(len(train), size, replace=False)))
        predictions = predict(test)
        parts = [self._score(test.take(part), predictions.rows(part)) for part in self.parts]
        return Scored([self._score(test, predictions), *parts], self._score(sample, predict(sample)).value)

    def _score(self, rows: Rows, predictions: Predictions) -> Score:
        """NaN for a model that failed."""
        responses = predictions.responses()
        sound: Any = np.isfinite(responses).reshape(len(responses), -1).all(axis=1)
        if predictions.label is not None:
            sound &= predictions.label.min(axis=1) >= 0
        value, weight = np.full(len(sound), np.nan), len(rows) if rows.weights is None else rows.weights.sum()
        if sound.any():
            kept = Predictions(
                **{name: a if a is None else a[sound] for name, a in vars(predictions).items()}
            )
            value[sound] = self.metric(rows.truth, kept, rows.weights)
        return Score(value, weight)


def trials(rows: Rows, cv: Any, metric: Metric, random_state: int) -> list[Trial]:
    """Rows of no weight are left out."""
    folds, weights = rows.folds(cv, random_state=random_state), rows.weights
    if weights is not None:
        folds = [Fold(*(side[weights[side] > 0] for side in fold)) for fold in folds]
        folds = [fold for fold in folds if len(fold.test)]
        if not folds or not all(len(fold.train) for fold in folds):
            raise ValueError("sample_weight is zero in all the training or held-out rows of a fold.")
    parts = cut_into_parts(folds, None if rows.classes is None else rows.truth, rows.groups)
    return [Trial(rows, fold, own, metric) for fold, own in zip(folds, parts, strict=True)]


def joined(folds: Sequence[Trial], scored: Sequence[Scored]) -> tuple[Evidence, Array]:
    """The held-out scores, and the mean training score."""
    evidence = Evidence.of(folds[0].metric, [one.fold for one in folds], [one.held_out for one in scored])
    return evidence, mean_and_se(np.array([one.train for one in scored]), np.ones(len(scored)))[0]
