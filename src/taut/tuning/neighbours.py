"""Nearest neighbours: every count from one search for the largest."""

from typing import Any

import numpy as np

from taut.selection import Predictions
from taut.tuning.fitting import fit_on
from taut.tuning.regularizer import Predict, Regularizer, count_grid, is_count
from taut.tuning.rows import Rows


def regularizers(model: Any) -> list[Regularizer]:
    shortcut = None if callable(model.weights) else _neighbours_path
    return [Regularizer("n_neighbors", _counts, True, shortcut, releases_gil=True, accepts=is_count)]


def _counts(rows: Rows) -> list[int]:
    return count_grid(1, min(len(rows) // 3, 300), 30)


def _neighbours_path(model: Any, name: str, values: list[int], train: Rows) -> Predict:
    if min(values) > len(train):
        raise ValueError(f"n_neighbors is {min(values)} or more, but a fold trains on {len(train)} rows.")
    fitted = fit_on(model, train, n_neighbors=min(max(values), len(train)))
    targets = (
        train.y.reshape(len(train), -1) if train.classes is None else np.eye(len(train.classes))[train.truth]
    )

    def predict(rows: Rows) -> Predictions:
        distances, nearest = fitted.kneighbors(rows.X)
        weights = np.ones_like(distances)
        if model.weights == "distance":  # a row that coincides with training rows takes their targets
            np.divide(1, distances, out=weights, where=distances > 0)
            weights = np.where(distances[:, :1] == 0, distances == 0, weights)
        means = np.full((len(values), len(rows), targets.shape[1]), np.nan)
        total, weight = np.zeros(means.shape[1:]), np.zeros((len(rows), 1))
        for k in range(nearest.shape[1]):
            total += weights[:, k, None] * targets[nearest[:, k]]
            weight += weights[:, k, None]
            means[np.equal(values, k + 1)] = total / weight
        if train.classes is None:
            return Predictions(mean=means.reshape(len(values), len(rows), *train.y.shape[1:]))
        return Predictions(probability=means)

    return predict
