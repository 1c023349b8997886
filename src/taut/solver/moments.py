"""Least squares from second moments alone: tall data is read once, for a whole path and all its folds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from taut.designs import Design
from taut.families import Family
from taut.kernels.dense import scattered
from taut.solver.problem import Costs, Curvature, Evaluation, Problem, by_column, by_output
from taut.solver.rows import RowProblem
from taut.support.types import Array


class Moments(NamedTuple):
    """Weighted means and covariances of some rows of X and of `y`, which has a column for each output."""

    n_rows: int
    weight: float
    x_mean: Array
    y_mean: Array
    xx: Array  # with a last row and column to spare, for the intercept
    yx: Array
    yy: Array  # each output's variance

    @classmethod
    def of(
        cls, design: Design, y: Array, weights: Array, mean: Array, sd: Array, xx: Array | None = None
    ) -> "Moments":
        """`mean` and `sd` are the design's moments under these weights; so is `xx`, if it is known."""
        total = weights.sum()
        shares, y = weights / total, y.reshape(len(y), -1).T
        centred = design.standardized(mean, 1.0 * (sd > 0))
        y_mean = y @ shares
        deviation = y - y_mean[:, None]
        weighted = deviation * shares
        xx = centred.gram(shares, np.arange(design.n_columns + 1)) if xx is None else xx
        yx, yy = centred.correlate(weighted)[:, :-1], (weighted * deviation).sum(axis=1)
        return cls(int(np.count_nonzero(weights)), total, mean, y_mean, xx, yx, yy)

    @classmethod
    def merge(cls, parts: "Sequence[Moments]") -> "Moments":
        """Only adds, so nothing cancels, and a constant column keeps a variance of exactly 0."""
        weights = np.array([part.weight for part in parts])
        shares = weights / weights.sum()
        x_means, y_means = (
            np.array([part.x_mean for part in parts]),
            np.array([part.y_mean for part in parts]),
        )
        x_mean, y_mean = (means[0] + shares @ (means - means[0]) for means in (x_means, y_means))
        x_gaps, y_gaps = x_means - x_mean, y_means - y_mean
        xx = np.zeros_like(parts[0].xx)
        xx[:-1, :-1] = (x_gaps.T * shares) @ x_gaps
        yx, yy = (y_gaps.T * shares) @ x_gaps, shares @ y_gaps**2
        for share, part in zip(shares, parts, strict=True):
            xx += share * part.xx
            yx += share * part.yx
            yy += share * part.yy
        return cls(sum(part.n_rows for part in parts), weights.sum(), x_mean, y_mean, xx, yx, yy)

    def recoded(self, recoding: Any) -> "Moments":
        """The moments of the columns `x @ recoding`."""
        xx = np.zeros_like(self.xx)
        xx[:-1, :-1] = recoding.T @ self.xx[:-1, :-1] @ recoding
        cancelled = np.flatnonzero(
            xx.diagonal() < 1e-13 * self.xx.diagonal()
        )  # now constant, but for rounding
        xx[cancelled] = xx[:, cancelled] = 0.0
        return self._replace(x_mean=self.x_mean @ recoding, xx=xx, yx=self.yx @ recoding)

    @property
    def sd(self) -> Array:
        return np.sqrt(np.maximum(self.xx.diagonal()[:-1], 0.0))

    def squared_error(self, columns: Array, coef: Array, intercept: Array) -> Array:
        """On these rows, of models with `coef` of (models, outputs, columns) in X's units."""
        bias = intercept + coef @ self.x_mean[columns] - self.y_mean
        spread = coef.reshape(-1, len(columns)) @ self.xx[columns[:, None], columns] if len(columns) else coef
        variance = ((spread.reshape(coef.shape) - 2 * self.yx[:, columns]) * coef).sum(axis=2) + self.yy
        return (np.maximum(variance, 0.0) + bias**2).sum(axis=1)


class MomentProblem(Problem, Curvature):
    """Least squares on the columns `(x - centre) * multiplier`. It overwrites `moments.xx`."""

    whole_up_to = 1 << 30

    def __init__(
        self,
        moments: Moments,
        centre: Array,
        multiplier: Array,
        family: Family,
        rows: Callable[[], RowProblem] | None,
    ) -> None:
        self.family, self._rows = family, rows
        self.n_rows, self.n_columns, self.n_outputs = moments.n_rows, len(centre), len(moments.y_mean)
        self.lanes = 1000 if self.n_coordinates <= 600 else 16  # a large problem must answer Ctrl-C
        scale, mean = np.ones(len(centre) + 1), np.ones(len(centre) + 1)
        scale[:-1], mean[:-1] = multiplier, (moments.x_mean - centre) * multiplier
        gram = self._gram = moments.xx
        gram *= scale
        gram *= scale[:, None]
        if mean[:-1].any():
            gram[:-1, :-1] += np.outer(mean[:-1], mean[:-1])
        gram[-1] = gram[:, -1] = mean
        linear = moments.y_mean[:, None] * mean
        linear[:, :-1] += moments.yx * multiplier
        self._linear, self._y_mean = linear.T.ravel(), moments.y_mean
        self._zero_loss = (moments.yy + moments.y_mean**2).sum() / 2

    def rows(self) -> RowProblem | None:
        return None if self._rows is None else self._rows()

    def first_intercept(self) -> Array:
        return self._y_mean

    def _times_everywhere(self, coordinates: Array, coef: Array) -> Array:
        if len(coordinates) < self.n_coordinates:
            coef = scattered(coef, coordinates, self.n_coordinates)
        return by_column(by_output(coef, self.n_outputs) @ self._gram, self.n_outputs)

    def evaluate(
        self, coordinates: Array, coef: Array, *, everywhere: bool = False, loss: bool = False
    ) -> Evaluation:
        gradient = self._times_everywhere(coordinates, coef)
        gradient -= self._linear
        own = gradient.take(coordinates, axis=1)
        value = np.vecdot(own - self._linear[coordinates], coef) / 2 + self._zero_loss if loss else None
        return Evaluation(gradient if everywhere else own, value)

    def curvature(self, coordinates: Array, coef: Array) -> Curvature:
        return self

    def gram(self, coordinates: Array, some: Array | None = None, rough: bool = False) -> Array:
        if some is None and self.n_outputs == 1 and len(coordinates) == self.n_coordinates:
            return self._gram
        column, output = np.divmod(coordinates, self.n_outputs)
        lines = slice(None) if some is None else some
        gram = self._gram.take(column[lines], axis=0).take(column, axis=1)
        return gram if self.n_outputs == 1 else gram * (output[lines, None] == output)

    def times(self, coordinates: Array, directions: Array) -> Array:
        return self._times_everywhere(coordinates, directions).take(coordinates, axis=1)

    def diagonal(self, coordinates: Array) -> Array:
        return self._gram.diagonal()[coordinates // self.n_outputs]

    def costs(self, coordinates: Array) -> Costs:
        return Costs(self._gram.size * self.n_outputs, len(coordinates) ** 2)
