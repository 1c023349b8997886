"""Least-squares cross-validation from one pass: a fold trains on the merged moments of the other folds."""

from functools import cache
from typing import Any

import numpy as np

from taut.linear.downdating import DowndatingValidation
from taut.linear.memory import InMemory
from taut.linear.validation import RowValidation, is_deviance
from taut.selection import Fold, Metric, Score
from taut.solver.moments import MomentProblem, Moments
from taut.solver.problem import Fits
from taut.solver.rows import RowProblem
from taut.solver.training import Scaling, Training
from taut.support.types import Array

_MOST_FOLDS = 30  # each merges all the others
_SMALL_BYTES = 1 << 24
_BLOCK_ENTRIES = 1 << 20


class OnePassValidation(RowValidation):
    """`recodings` turn the shared columns into each fold's, where folds fill a table's gaps differently."""

    def __init__(self, data: InMemory, folds: list[Fold], recodings: list[Any] | None) -> None:
        super().__init__(data, folds)
        self.recodings = recodings
        self.is_brief = data.columns.design.entries < _BLOCK_ENTRIES // 8
        self.parts = self.map(lambda fold: self._moments(folds[fold].test))

    @classmethod
    def where_possible(cls, data: InMemory, folds: list[Fold]) -> RowValidation:
        room = max(data.columns.design.nbytes // 2, _SMALL_BYTES)
        is_small = 1 < len(folds) <= _MOST_FOLDS and 8 * len(folds) * data.n_columns**2 <= room
        plain, recodings = RowValidation(data, folds), None
        if not (data.by_moments and is_small and _is_partition(folds, data.rows.weights)):
            return DowndatingValidation(data, folds) if data.by_moments and data.n_columns > 50 else plain
        if data.table is not None:
            recodings = data.table.recodings(plain.weights_of(fold.test) for fold in folds)
            if recodings is None and any(
                data.table.relearn(plain.weights_of(f.train)) is not None for f in folds
            ):
                return plain
        return cls(data, folds, recodings)

    def _moments(self, rows: Array) -> Moments:
        design, (y, weights, *_) = self.data.columns.design, self.data.rows
        rows = rows[weights[rows] > 0]
        step = max(_BLOCK_ENTRIES * design.n_rows // max(design.entries, 1), 8 * design.n_columns)
        blocks = []
        for some in np.array_split(rows, -(-len(rows) // step)):
            block = design.take_rows(some)
            blocks.append(Moments.of(block, y[some], weights[some], *block.moments(weights[some])))
            blocks = [Moments.merge(blocks)] if len(blocks) > 1 else blocks
        return blocks[0]

    def _as_coded_by(self, fold: int, moments: Moments) -> Moments:
        """In the user's units, and in that fold's columns."""
        moments = moments._replace(x_mean=moments.x_mean + self.data.columns.origin)
        return moments if self.recodings is None else moments.recoded(self.recodings[fold])

    def whole(self) -> Training:
        moments = Moments.merge(self.parts)
        columns = self.data.columns._replace(mean=moments.x_mean, sd=moments.sd)
        return self.data.train_on(columns, self.data.rows.weights, "y", moments)

    def training(self, fold: int) -> Training:
        data, (y, _, offset, n_outputs) = self.data, self.data.rows
        moments = self._as_coded_by(fold, Moments.merge([m for k, m in enumerate(self.parts) if k != fold]))
        scaling = Scaling.of(moments.x_mean, moments.sd, data.fit_intercept)

        @cache
        def rows() -> RowProblem:
            columns, weights = self.learned_from(fold)
            return RowProblem(columns.standardized(scaling), data.family, y, weights, offset, n_outputs)

        problem = MomentProblem(moments, scaling.centre, scaling.multiplier, data.family, rows)
        return Training(problem, scaling, data.y_shift)

    def score(self, fold: int | None, training: Training, fits: Fits, metric: Metric) -> Score:
        if fold is None or not is_deviance(metric, self.data.family):
            return super().score(fold, training, fits, metric)
        held_out = self._as_coded_by(fold, self.parts[fold])
        return Score(
            held_out.squared_error(*training._replace(y_shift=0.0).in_user_units(fits)), held_out.weight
        )


def _is_partition(folds: list[Fold], weights: Array) -> bool:
    """Whether every row is held out once, and each fold trains on just the others."""

    def covers(parts: Any) -> bool:
        return bool((np.bincount(np.concatenate(parts), minlength=len(weights)) == 1).all())

    return covers([fold.test for fold in folds]) and all(
        covers(fold) and weights[fold.test].any() for fold in folds
    )
