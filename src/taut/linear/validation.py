"""Folds of data in memory. A fold trains on the one shared design, with zero weight on the other rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from taut.designs import Design, as_design
from taut.linear.data import Validation
from taut.linear.memory import Columns, InMemory
from taut.linear.scoring import score_rows
from taut.selection import Fold, Metric, Score, make_folds
from taut.solver.moments import Moments
from taut.solver.problem import Fits
from taut.solver.rows import RowProblem
from taut.solver.training import Training
from taut.support.checks import require_length
from taut.support.threads import parallel_map
from taut.support.types import Array

_MOST_MERGED_FOLDS = 30
_SMALL_BYTES = 1 << 24
_BLOCK_ENTRIES = 1 << 20


class RowValidation(Validation):
    folds: list[Fold]

    def __init__(self, data: InMemory, cv: Any, groups: Any, random_state: int) -> None:
        self.data, self.folds = data, _folds(data, cv, groups, random_state)
        self.n_folds = len(self.folds)
        self.parts: list[Moments] | None = None
        if self._can_merge_moments():
            self.parts = parallel_map(lambda fold: self._moments(fold.test), self.folds)

    def _can_merge_moments(self) -> bool:
        """Whether each fold trains on just the other folds, so that one pass serves them all."""
        data, folds = self.data, self.folds
        room = max(data.columns.design.nbytes // 2, _SMALL_BYTES)
        if (
            not data.by_moments
            or not 1 < len(folds) <= _MOST_MERGED_FOLDS
            or 8 * len(folds) * data.n_columns**2 > room
        ):
            return False
        tests = np.bincount(np.concatenate([fold.test for fold in folds]), minlength=data.n_rows)
        return (tests == 1).all() and all(
            (np.bincount(np.concatenate(fold), minlength=data.n_rows) == 1).all()
            and data.rows.weights[fold.test].any()
            for fold in folds
        )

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

    def _merged(self, weights: Array, which: str, parts: Iterable[Moments]) -> Training:
        moments = Moments.merge(list(parts))
        return self.data.train_on(
            self.data.columns._replace(mean=moments.x_mean, sd=moments.sd), weights, which, moments
        )

    def whole(self) -> Training:
        return (
            self.data.training()
            if self.parts is None
            else self._merged(self.data.rows.weights, "y", self.parts)
        )

    def training(self, fold: int) -> Training:
        data, which = self.data, f"The training part of fold {fold + 1}"
        weights = data.rows.weights * np.bincount(self.folds[fold].train, minlength=data.n_rows)
        if not weights.any():
            raise ValueError(f"{which} has no row with a positive sample_weight.")
        relearned = None if data.table is None else data.table.relearn(weights)
        if relearned is not None:
            return data.train_on(Columns.measure(as_design(relearned), 0.0, weights), weights, which)
        if self.parts is not None:
            return self._merged(weights, which, (part for k, part in enumerate(self.parts) if k != fold))
        return data.train_on(
            Columns.measure(data.columns.design, data.columns.origin, weights), weights, which
        )

    def score(self, fold: int | None, training: Training, fits: Fits, metric: Metric) -> Score:
        data, problem = self.data, training.problem.rows()
        assert problem is not None
        rows = data.rows if fold is None else data.rows.take(self.folds[fold].test)
        weight = float(rows.weights.sum())
        is_loss = metric.of_rows is not None and (
            metric.name == "deviance" or (metric.name == "mse" and data.family.is_quadratic)
        )
        if weight == 0:
            return Score(np.full(len(fits.alphas), np.nan), weight)
        if fold is None and is_loss:
            return Score(2 * fits.loss, weight)
        design = problem.design
        if fold is not None:
            if is_loss and data.family.couples_rows:
                return Score(self._added_deviance(fold, problem, fits) / weight, weight)
            if is_loss and self.parts is not None and design.shares_matrix(data.columns.design):
                return Score(self._squared_error(self.parts[fold], training, design, fits), weight)
            design = design.take_rows(self.folds[fold].test)
        return score_rows(design, rows, problem.family, fits, data.y_shift, metric, self.n_folds == 1)

    def _squared_error(self, held_out: Moments, training: Training, design: Design, fits: Fits) -> Array:
        stored = Training(training.problem, training.scaling._replace(centre=design.centre))
        return held_out.squared_error(*stored.in_user_units(fits))

    def _added_deviance(self, fold: int, trained: RowProblem, fits: Fits) -> Array:
        """What the held-out rows add to the partial likelihood's deviance: alone, their risk sets are too small."""
        y, weights, offset, _ = self.data.rows
        train, test = (weights * np.bincount(rows, minlength=len(y)) for rows in self.folds[fold])
        both = RowProblem(trained.design, trained.family, y, train + test, offset)
        blocks = (
            both.predictor(fits.coordinates, fits.coef[at : at + 8]) for at in range(0, len(fits.coef), 8)
        )
        loss = np.concatenate([both.family.total_loss(both.target, eta, both.weights) for eta in blocks])
        total, part = (train + test).sum(), train.sum()
        return 2 * (total * loss - part * fits.loss)


def _folds(data: InMemory, cv: Any, groups: Any, random_state: int) -> list[Fold]:
    y, kept = data.rows.y, data.kept
    strata = y if data.classes is not None else y[:, 1] if data.family.couples_rows else None
    if kept is not None:  # what the user gave refers to all of the frame's rows
        if np.iterable(cv):
            place = np.cumsum(kept) - 1
            cv = [[place[rows[kept[rows]]] for rows in fold] for fold in make_folds(cv, len(kept))]
        if groups is not None:
            require_length(np.asarray(groups), len(kept), "groups")
            groups = np.asarray(groups)[kept]
    return make_folds(cv, data.n_rows, strata=strata, groups=groups, random_state=random_state)
