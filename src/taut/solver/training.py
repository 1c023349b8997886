"""A problem together with the standardization that links it to the user's units."""

from typing import NamedTuple

import numpy as np

from taut.kernels.dense import scattered
from taut.solver.problem import Fits, Problem
from taut.support.types import Array


class Scaling(NamedTuple):
    """Standardized column j is `(x[:, j] - centre[j]) * multiplier[j]`; a multiplier of 0 rules it out."""

    centre: Array
    multiplier: Array
    sd: Array

    @classmethod
    def of(cls, mean: Array, sd: Array, centred: bool) -> "Scaling":
        """A constant column adds nothing to an intercept, but without one it can serve as one."""
        scale = sd if centred else np.where(sd > 0, sd, np.abs(mean))
        return cls(mean if centred else np.zeros(len(mean)), 1 / np.where(scale > 0, scale, np.inf), sd)


class Coefficients(NamedTuple):
    """Models in the user's units, on the columns that any of them uses."""

    columns: Array
    coef: Array  # (models, outputs, columns)
    intercept: Array  # (models, outputs)


class Training(NamedTuple):
    """What is fitted: all rows, or one fold's training rows."""

    problem: Problem
    scaling: Scaling
    y_shift: Array | float = 0.0  # taken from y beforehand, and so due to the intercept

    def in_user_units(self, fits: Fits) -> Coefficients:
        problem = self.problem
        column, coef = fits.coordinates, fits.coef[:, None]
        if problem.n_outputs > 1:
            column, output = np.divmod(column, problem.n_outputs)
            is_new = np.diff(column, prepend=-1) > 0
            column = column[is_new]
            places, width = output * len(column) + is_new.cumsum() - 1, problem.n_outputs * len(column)
            coef = scattered(fits.coef, places, width).reshape(len(coef), problem.n_outputs, len(column))
        count = column.searchsorted(problem.n_columns)
        columns = column[:count]
        slopes = coef[:, :, :count] * self.scaling.multiplier[columns]
        intercept = np.zeros(coef.shape[:2])
        if count < len(column):
            intercept = coef[:, :, count] - slopes @ self.scaling.centre[columns] + self.y_shift
        if problem.family.has_classes and problem.n_outputs > 1:  # only differences between classes matter
            intercept -= intercept.mean(axis=1, keepdims=True)
        return Coefficients(columns, slopes, intercept)
