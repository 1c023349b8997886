"""Scoring the models of a path on some rows."""

import numpy as np

from taut.designs import Design
from taut.families import Family
from taut.families.classes import ClassFamily
from taut.linear.memory import Rows
from taut.selection import Metric, Predictions, Score
from taut.solver.problem import Fits
from taut.solver.rows import RowProblem
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_BLOCK_PREDICTIONS = 1 << 17


def predictions_of(family: Family, eta: Array, y_shift: Array | float = 0.0) -> Predictions:
    """What metrics read, from linear predictors of shape (models, rows) or (models, outputs, rows)."""
    score = np.moveaxis(eta, 1, -1)
    if family.couples_rows or (isinstance(family, ClassFamily) and not family.has_probabilities):
        return Predictions(score=score)
    mean = np.moveaxis(family.mean(eta), 1, -1)
    if not family.has_classes:
        return Predictions(mean=mean + y_shift)
    return Predictions(probability=mean if eta.ndim == 3 else np.stack([1 - mean, mean], axis=2), score=score)


def score_rows(
    design: Design,
    rows: Rows,
    family: Family,
    fits: Fits,
    y_shift: Array | float,
    metric: Metric,
    only_fold: bool,
) -> Score:
    """`design` is standardized as for `fits`. A few models at a time, so that memory stays flat."""
    problem = RowProblem(design, family, rows.y, np.ones(len(rows.y)), rows.offset, rows.n_outputs)
    y = rows.y + y_shift if family.is_location else rows.y
    step, scores = 8 * max(_BLOCK_PREDICTIONS // (8 * len(y) * rows.n_outputs), 1), []
    for start in range(0, len(fits.coef), step):
        stop_if_cancelled()
        eta = problem.predictor(fits.coordinates, fits.coef[start : start + step])
        if metric.name == "deviance" and metric.of_rows is not None:
            predictions = Predictions(deviance=2 * family.loss(problem.target, eta))
        else:
            predictions = predictions_of(family, eta, y_shift)
        scores.append(metric.score(y, predictions, rows.weights, only_fold))
    return Score.join(scores)
