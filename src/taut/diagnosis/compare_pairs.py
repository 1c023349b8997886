"""Whether one model's held-out score differs from another's by more than chance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from taut.selection import Fold, Metric, Predictions
from taut.selection.metrics import mean_and_se
from taut.support.types import Array
from taut.tuning import Rows

_PARTS = 30  # five fold scores alone give too rough a standard error


class Scores(NamedTuple):
    """A model's held-out score on each fold, and on each part of a fold."""

    by_fold: Array
    by_part: Array

    def __sub__(self, other: "Scores") -> "Scores":
        return Scores(self.by_fold - other.by_fold, self.by_part - other.by_part)


class Pairing:
    """The same folds and parts for every model, so that the luck of the rows cancels in a difference."""

    def __init__(
        self, rows: Rows, folds: Sequence[Fold], metric: Metric, time_ordered: bool, seed: int
    ) -> None:
        self.metric, self.tests = metric, [rows.take(fold.test) for fold in folds]
        held_out = np.concatenate([fold.test for fold in folds])
        self.repeats = len(held_out) / len(np.unique(held_out))
        count = math.ceil(_PARTS * self.repeats / len(folds))
        self.parts = [_parts(test, count, time_ordered, seed) for test in self.tests]
        weights = [np.ones(len(test)) if test.weights is None else test.weights for test in self.tests]
        self.parts = [[p for p in parts if w[p].any()] for w, parts in zip(weights, self.parts, strict=True)]
        self.weights = Scores(
            np.array([w.sum() for w in weights]),
            np.array([w[part].sum() for w, parts in zip(weights, self.parts, strict=True) for part in parts]),
        )

    def scores(self, predictions: Sequence[Predictions]) -> Scores:
        by_fold, by_part = [], []
        for test, parts, predicted in zip(self.tests, self.parts, predictions, strict=True):
            by_fold.append(self._score(test, predicted))
            by_part += [self._score(test.take(part), predicted.rows(part)) for part in parts]
        return Scores(np.array(by_fold), np.array(by_part))

    def _score(self, rows: Rows, predictions: Predictions) -> float:
        return self.metric(rows.truth, predictions, rows.weights)[0]

    def mean_and_se(self, scores: Scores) -> tuple[float, float]:
        """Parts show the luck of held-out rows, and folds that of training rows too: take the larger."""
        (mean, by_fold), (_, by_part) = (
            mean_and_se(values[:, None], weights)
            for values, weights in zip(scores, self.weights, strict=True)
        )
        return float(mean[0]), float(np.fmax(by_fold, by_part)[0] * math.sqrt(self.repeats))

    def margin(self, se: float, chance: float) -> float:
        """How far a difference must lie to one side of zero, to do so by luck only with this `chance`."""
        freedom = max(len(self.weights.by_part) / self.repeats - 1, 1)
        return float(stdtrit(freedom, 1 - chance) * se)


def _parts(test: Rows, count: int, time_ordered: bool, seed: int) -> list[Array]:
    count = min(count, len(test) if test.groups is None else len(np.unique(test.groups)))
    if time_ordered or count < 2:  # neighbours in time err alike, so they stay together
        return np.array_split(np.arange(len(test)), count)
    return [fold.test for fold in test.folds(count, random_state=seed)]
