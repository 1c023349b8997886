"""Folds of data in memory. A fold trains on the one shared design, with zero weight on the other rows."""

from typing import Any

import numpy as np

from taut.designs import as_design
from taut.families import Family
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

_BLOCK_PREDICTIONS = 1 << 16


def is_deviance(metric: Metric, family: Family) -> bool:
    """Whether the metric is twice the loss that was minimized."""
    return metric.of_rows is not None and metric.name in ("deviance", "mse" if family.is_quadratic else "")


class RowValidation(Validation):
    folds: list[Fold]

    def __init__(self, data: InMemory, folds: list[Fold]) -> None:
        self.data, self.folds, self.n_folds = data, folds, len(folds)

    def weights_of(self, rows: Array) -> Array:
        """The weights with all other rows at zero."""
        return self.data.rows.weights * np.bincount(rows, minlength=self.data.n_rows)

    def learned_from(self, fold: int) -> tuple[Columns, Array]:
        """The columns as a fold's training rows code and measure them, and those rows' weights."""
        data, weights = self.data, self.weights_of(self.folds[fold].train)
        if not weights.any():
            raise ValueError(
                f"The training part of fold {fold + 1} has no row with a positive sample_weight."
            )
        relearned = None if data.table is None else data.table.relearn(weights)
        if relearned is None:
            return Columns.measure(data.columns.design, data.columns.origin, weights), weights
        return Columns.measure(as_design(relearned), 0.0, weights), weights

    def whole(self) -> Training:
        return self.data.training()

    def training(self, fold: int) -> Training:
        columns, weights = self.learned_from(fold)
        which = f"The training part of fold {fold + 1}"
        return self.data.train_on(columns, weights, which, self._moments_of(columns, weights))

    def _moments_of(self, columns: Columns, weights: Array) -> Moments | None:
        """For least squares, where there is a quicker way to them than from these rows."""
        return None

    def score(self, fold: int | None, training: Training, fits: Fits, metric: Metric) -> Score:
        data = self.data
        rows = data.scored_rows if fold is None else data.scored_rows.take(self.folds[fold].test)
        weight, is_loss = float(rows.weights.sum()), is_deviance(metric, data.family)
        if weight == 0:
            return Score(np.full(len(fits.alphas), np.nan), weight)
        if fold is None and is_loss and not data.family.couples_rows:
            return Score(2 * fits.loss, weight)
        problem = training.problem.rows()
        assert problem is not None
        if is_loss and data.family.couples_rows:
            return self._added_deviance(fold, problem, fits)
        design = problem.design if fold is None else problem.design.take_rows(self.folds[fold].test)
        return score_rows(design, rows, problem.family, fits, data.y_shift, metric, self.n_folds == 1)

    def _added_deviance(self, fold: int | None, trained: RowProblem, fits: Fits) -> Score:
        """What held-out rows add to Cox's deviance: alone, their risk sets would be too small."""
        (y, weights, offset, _), family = self.data.rows, trained.family
        everyone = RowProblem(trained.design, family, y, weights, offset)
        step = 8 * max(_BLOCK_PREDICTIONS // (8 * len(y)), 1)

        def total_loss(own: Array) -> Array:
            if np.array_equal(own / own.sum(), trained.weights):
                return own.sum() * fits.loss
            sets, blocks = family.target(y, own, 1), np.split(fits.coef, range(step, len(fits.coef), step))
            predictors = (everyone.predictor(fits.coordinates, block) for block in blocks)
            return own.sum() * np.concatenate(
                [family.total_loss(sets, eta, own / own.sum()) for eta in predictors]
            )

        def added(split: Fold) -> Array:
            return total_loss(self.weights_of(np.concatenate(split))) - total_loss(
                self.weights_of(split.train)
            )

        folds = self.folds if fold is None else [self.folds[fold]]
        weight = float(sum(weights[split.test].sum() for split in folds))
        return Score(2 * np.sum(parallel_map(added, folds), axis=0) / weight, weight)


def folds_of(data: InMemory, cv: Any, groups: Any, random_state: int) -> list[Fold]:
    kept = data.kept
    if kept is not None:  # what the user gave refers to all of the frame's rows
        if np.iterable(cv):
            place = np.cumsum(kept) - 1
            cv = [[place[rows[kept[rows]]] for rows in fold] for fold in make_folds(cv, len(kept))]
        if groups is not None:
            require_length(np.asarray(groups), len(kept), "groups")
            groups = np.asarray(groups)[kept]
    return make_folds(cv, data.n_rows, strata=data.fold_strata, groups=groups, random_state=random_state)
