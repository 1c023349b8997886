"""What the estimators and the command decide alike. It imports no scikit-learn, which the command avoids."""

from typing import Any

import numpy as np

from taut.families import Family
from taut.selection.metrics import cheapest_class
from taut.support.matrices import is_lazy
from taut.support.types import Array

_FOLDS = 10


def default_folds(X: Any, groups: Any) -> int:
    """Ten, or one for each row or group if there are fewer."""
    if is_lazy(X):
        return _FOLDS
    units = X.shape[0] if groups is None else len(set(np.ravel(groups).tolist()))
    return max(min(_FOLDS, units), 2)


def class_probabilities(family: Family, response: Array) -> Array | None:
    """A column for each class, from what `Solution.predict` gives; `None` where that is a margin."""
    if not getattr(family, "has_probabilities", False):
        return None
    return response if response.ndim == 2 else np.column_stack([1 - response, response])


def chosen_classes(response: Array, probability: Array | None, costs: Any) -> Array:
    """The position of the class that each margin points to; or else of the likeliest, or the cheapest."""
    if probability is None:
        return (response > 0).astype(np.intp)
    return probability.argmax(axis=1) if costs is None else cheapest_class(probability, np.asarray(costs))
