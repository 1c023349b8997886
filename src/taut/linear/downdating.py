"""Least-squares folds too large to keep apart: each takes its few absent rows off the whole Gram matrix."""

import numpy as np

from taut.linear.memory import Columns, InMemory
from taut.linear.validation import RowValidation
from taut.selection import Fold
from taut.solver.moments import Moments
from taut.solver.training import Training
from taut.support.types import Array

_LEAST_LEFT = 1e-2  # of a column's sum of squares, or subtracting would cost it too many digits


class DowndatingValidation(RowValidation):
    def __init__(self, data: InMemory, folds: list[Fold]) -> None:
        super().__init__(data, folds)
        (design, _, mean, sd), (y, weights, *_) = data.columns, data.rows
        self.total = Moments.of(design, y, weights, mean, sd)

    def whole(self) -> Training:
        moments = self.total._replace(xx=self.total.xx.copy())  # which the problem overwrites
        return self.data.train_on(self.data.columns, self.data.rows.weights, "y", moments)

    def _moments_of(self, columns: Columns, weights: Array) -> Moments | None:
        (design, _, mean, sd), total, weight = columns, self.total, weights.sum()
        removed, varies = self.data.rows.weights - weights, sd > 0
        absent, gaps = np.flatnonzero(removed), total.x_mean - mean
        is_precise = (weight * sd**2 > _LEAST_LEFT * total.weight * (total.sd**2 + gaps**2))[varies].all()
        is_few = 0 < 3 * len(absent) < len(weights) and removed.min() >= 0
        if not (design is self.data.columns.design and is_precise and is_few):
            return None
        taken = design.take_rows(absent).standardized(mean, 1.0 * varies)
        xx = taken.gram(removed[absent] / total.weight, np.arange(design.n_columns + 1))
        np.subtract(total.xx, xx, out=xx)
        xx[:-1, :-1] += gaps[:, None] * gaps
        xx *= total.weight / weight
        constant = np.flatnonzero(~varies)
        xx[constant] = xx[:, constant] = 0.0
        return Moments.of(design, self.data.rows.y, weights, mean, sd, xx)
