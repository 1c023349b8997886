"""Held-out scores of several models on the same rows, and whether their differences are more than luck."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, stdtr

from taut.selection import Fold, Metric, Score, make_folds
from taut.selection.metrics import mean_and_se
from taut.support.types import Array

DOUBT_OF_GAIN = 0.025  # a gain with less doubt counts as real
_PARTS = 30  # five fold scores alone give too rough a standard error


def in_time_order(folds: Sequence[Fold]) -> bool:
    return all(fold.train.max() < fold.test.min() for fold in folds)


def count_units(rows: Array, groups: Array | None) -> int:
    """Into how many pieces `rows` can be cut."""
    return len(rows) if groups is None else len(np.unique(groups[rows]))


def _repeats(folds: Sequence[Fold]) -> float:
    held_out = np.concatenate([fold.test for fold in folds])
    return len(held_out) / len(np.unique(held_out))


def cut_into_parts(folds: Sequence[Fold], strata: Array | None, groups: Array | None) -> list[list[Array]]:
    """For each fold, positions among its held-out rows. Groups, and neighbours in time, stay together."""
    wanted, time_ordered = math.ceil(_PARTS * _repeats(folds) / len(folds)), in_time_order(folds)

    def cut(test: Array) -> list[Array]:
        count = min(wanted, count_units(test, groups))
        if count < 2 or (time_ordered and groups is None):
            return np.array_split(np.arange(len(test)), count)
        own_strata, own_groups = (None if labels is None else labels[test] for labels in (strata, groups))
        return [part.test for part in make_folds(count, len(test), strata=own_strata, groups=own_groups)]

    return [cut(fold.test) for fold in folds]


class Gain(NamedTuple):
    size: float  # in the metric's units; positive is better
    doubt: float  # the chance of a gain this clear if there were none


@dataclass(frozen=True)
class Evidence:
    """A column of scores for each model. The first lines are the folds, and the others their parts."""

    metric: Metric
    table: Array
    weights: Array
    fold_of: Array  # for each line
    n_folds: int
    repeats: float  # how often a row is held out

    @classmethod
    def of(cls, metric: Metric, folds: Sequence[Fold], scores: Sequence[Sequence[Score]]) -> "Evidence":
        """`scores` has, for each fold, its own score and then those of its parts."""
        lines = [(k, own[0]) for k, own in enumerate(scores)]
        lines += [(k, part) for k, own in enumerate(scores) for part in own[1:]]
        table, weights = np.array([s.value for _, s in lines]), np.array([s.weight for _, s in lines])
        return cls(metric, table, weights, np.array([k for k, _ in lines]), len(folds), _repeats(folds))

    def models(self, columns: slice | list[int]) -> "Evidence":
        return replace(self, table=self.table[:, columns])

    @property
    def fold_scores(self) -> list[Score]:
        return [Score(self.table[k], self.weights[k]) for k in range(self.n_folds)]

    @property
    def mean(self) -> Array:
        return mean_and_se(self.table[: self.n_folds], self.weights[: self.n_folds])[0]

    @property
    def se(self) -> Array:
        """Parts show the luck of held-out rows, and folds that of training rows too: take the larger."""
        return np.fmax(*self._ses())

    def _ses(self) -> list[Array]:
        tables, weights = (np.split(array, [self.n_folds]) for array in (self.table, self.weights))
        return [
            mean_and_se(*level)[1] * math.sqrt(self.repeats) for level in zip(tables, weights, strict=True)
        ]

    def best(self) -> int:
        loss = -self.mean if self.metric.higher_is_better else self.mean
        return int(np.argmin(np.where(np.isfinite(loss), loss, np.inf)))

    def fairly_chosen(self) -> "Evidence":
        """The best of these models, chosen for each fold by the others, so that its own luck has no say."""
        if self.n_folds == 1:  # so many rows that choosing among a few models flatters little
            return self.models([self.best()])
        others = (replace(self, weights=self.weights * (self.fold_of != k)) for k in range(self.n_folds))
        choice = np.array([rest.best() for rest in others])
        return replace(self, table=np.take_along_axis(self.table, choice[self.fold_of, None], axis=1))

    def doubt_of_wins(self, other: "Evidence") -> float:
        """The chance of doing better in this many parts by luck, however large the few losses."""
        ahead = (other.table - self.table)[self.n_folds :] * (-1 if self.metric.higher_is_better else 1)
        wins, losses = np.sum(ahead > 0) / self.repeats, np.sum(ahead < 0) / self.repeats
        return float(betainc(wins, losses + 1, 0.5)) if wins else 1.0

    def gain_over(self, other: "Evidence") -> Gain:
        """For one model in each. Losses are compared by ratio, which a few huge ones cannot hide."""
        new, old = float(self.mean[0]), float(other.mean[0])
        size = effect = new - old if self.metric.higher_is_better else old - new
        if not size > 1e-9 * abs(new):  # also rounding, and NaN
            return Gain(size, 1.0)
        if not math.isfinite(size):
            return Gain(size, 0.0)
        differences = self.table - other.table
        if not self.metric.higher_is_better and new > 0:
            # A few wrong labels in place of none is no infinite ratio: pad both by a little.
            pad = 0.05 * old
            effect = math.log((old + pad) / (new + pad))
            differences = self.table / (new + pad) - other.table / (old + pad)
        by_fold, by_part = replace(self, table=differences)._ses()
        parts = np.isfinite(differences[self.n_folds :]).sum()  # an AUC needs both classes in the part
        se = float((by_part if parts > self.n_folds else by_fold)[0])
        freedom = max(max(parts, self.n_folds) / self.repeats - 1, 1)
        return Gain(size, float(stdtr(freedom, -effect / se)) if se > 0 else float(se != 0))
