"""Folds, metrics and the curve: choosing a strength, for every kind of model."""

from taut.selection.curve import Curve, require_rule
from taut.selection.folds import Fold, HoldOut, Repeated, TimeOrdered, make_folds
from taut.selection.metrics import Metric, Predictions, Score, expected_cost, resolve_metric

__all__ = [
    "Curve",
    "Fold",
    "HoldOut",
    "Metric",
    "Predictions",
    "Repeated",
    "Score",
    "TimeOrdered",
    "expected_cost",
    "make_folds",
    "require_rule",
    "resolve_metric",
]
