"""What the shortcuts of classifiers share: weights by class, and margins turned into predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from taut.selection import Predictions
from taut.support.types import Array
from taut.tuning.rows import Rows

LOWEST = np.finfo(float).min  # the score of a class that training did not have


def class_weights(model: Any, train: Rows, known: Array, weights: Array | None) -> Array:
    """The factor that `model` gives each of the classes `known`. "balanced" counts rows by `weights`."""
    if model.class_weight is None:
        return np.ones(len(known))
    present = np.unique(train.y)
    with np.errstate(divide="ignore"):
        found = compute_class_weight(model.class_weight, classes=present, y=train.y, sample_weight=weights)
    return found[np.searchsorted(present, known)]


def against_the_rest(margins: Array, known: Array, rows: Rows) -> Predictions:
    """From (models, rows, classes), where two classes have only the second's margin."""
    if len(known) != 2:
        return by_votes(margins, margins, known, rows)
    score = np.concatenate([-margins, margins], axis=2)
    predictions = by_votes(score, score, known, rows)
    assert rows.classes is not None
    return replace(predictions, score=margins[..., 0]) if len(rows.classes) == 2 else predictions


def by_votes(votes: Array, score: Array, known: Array, rows: Rows) -> Predictions:
    label = rows.aligned(votes, known, LOWEST).argmax(axis=2)
    return Predictions(label=label, score=rows.aligned(score, known, LOWEST))
