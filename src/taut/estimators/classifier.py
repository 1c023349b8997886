"""`PenalizedClassifier`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from taut.estimators.base import Penalized
from taut.estimators.rules import chosen_classes
from taut.families import FAMILIES, Binomial, Family, Multinomial, resolve_family
from taut.selection import expected_cost
from taut.selection.metrics import cheapest_class
from taut.support.checks import as_numbers
from taut.support.matrices import is_lazy
from taut.support.types import Array
from taut.tables.targets import is_missing, unboxed


@dataclass(repr=False, eq=False)
class PenalizedClassifier(ClassifierMixin, Penalized):
    """A penalized linear classifier that chooses its own alpha unless given one.

    `family` is "auto" (binomial for two classes, else multinomial), one of those, "hinge" or "squared_hinge".
    The last two are support vector machines for two classes, and give no probabilities.

    `costs[i][j]` is the cost of predicting `classes_[j]` when the truth is `classes_[i]`. With it, `predict`
    gives the class of least expected cost, and `metric="cost"` chooses alpha by that cost.
    """

    family: str | Family = "auto"
    _: KW_ONLY
    costs: Any = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> Self:
        """No value of `groups` is on both sides of a split. `offset` is added to the linear predictor."""
        classes = _classes(y)
        n_classes = len(classes)
        inferred = Multinomial() if n_classes > 2 else Binomial()
        family = inferred if self.family == "auto" else resolve_family(self.family)
        if not family.has_classes:
            raise ValueError(f"family={family.name!r} does not model classes, as PenalizedClassifier must.")
        if n_classes > 2 and getattr(family, "is_binary", False):
            raise ValueError(
                f"Only binary classification is supported by {family.name}, but y has {n_classes} classes."
            )
        metric = self._metric(family, classes)
        return self._fit(X, y, family, metric, groups, sample_weight=sample_weight, offset=offset)

    def _metric(self, family: Family, classes: Array) -> Any:
        if self.costs is None:
            if self.metric == "cost":
                raise ValueError("metric='cost' needs the matrix costs.")
            return self.metric
        if not getattr(family, "has_probabilities", True):
            raise ValueError(f"costs needs probabilities, which family={family.name!r} does not give.")
        matrix = self.cost_matrix()
        cheapest_class(np.ones(len(classes)), matrix)  # a wrong shape fails before the fit
        for labels in getattr(self.costs, "axes", ()):
            if set(labels) not in (set(classes), set(range(len(classes)))):
                raise ValueError(f"costs is labelled {list(labels)}, which are not the classes of y.")
        cost = expected_cost(matrix)
        return cost if self.metric == "cost" else self.metric

    def cost_matrix(self) -> Array:
        """`costs` in the order of `classes_`, which are sorted. A pandas table goes by its labels."""
        costs = self.costs
        if hasattr(costs, "axes"):
            costs = costs.loc[sorted(costs.index), sorted(costs.columns)]
        return as_numbers(costs, "costs")

    def _family_has(self, trait: str, default: bool) -> bool:
        if hasattr(self, "solution_"):
            return getattr(self.solution_.family, trait, default)
        family = FAMILIES.get(self.family) if isinstance(self.family, str) else self.family
        return getattr(family, trait, default)

    def _has_probabilities(self) -> bool:
        return self._family_has("has_probabilities", True)

    @property
    def classes_(self) -> Array:
        assert self.solution_.classes is not None
        return self.solution_.classes

    @property
    def coef_(self) -> Array:
        """A row for each class; one row, for the second class, in a binary model."""
        return np.atleast_2d(self.solution_.coef)

    @property
    def intercept_(self) -> Array:
        return np.atleast_1d(self.solution_.intercept)

    def _link(self, X: Any, offset: Any) -> Array:
        rows = self._rows(X)
        return self.solution_.predict(rows, "link", offset)

    def _lazily(self, method: str, X: Any, offset: Any, like: Array) -> Any:
        """The method on each partition of a Dask collection. `like` is its result for no rows."""
        from taut.distributed.prediction import lazily

        bare = clone(self)  # without the curve, which refers to the training rows
        bare.solution_ = self.solution_
        return lazily(getattr(bare, method), self._rows(X), offset, like)

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The linear predictor of each class; with two classes, that of the second against the first."""
        eta = self._link(X, offset)
        return eta[:, 1] - eta[:, 0] if eta.shape[1:] == (2,) else eta

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """A column for each of `classes_`."""
        if is_lazy(X):
            return self._lazily("predict_proba", X, offset, np.empty((0, len(self.classes_))))
        return self._probabilities(self._link(X, offset))

    def _probabilities(self, eta: Array) -> Array:
        family = self.solution_.family
        return family.mean(np.column_stack([-eta, eta])) if eta.ndim == 1 else family.mean(eta.T[None])[0].T

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The most probable class, or with `costs` the one of least expected cost."""
        if is_lazy(X):
            return self._lazily("predict", X, offset, self.classes_[:0])
        eta = self._link(X, offset)
        # Next to zero, rounding makes the probabilities tie, and the class must be the one that they show.
        is_plain = eta.ndim == 1 and self.costs is None and np.abs(eta).min(initial=1) > 1e-12
        probability = None if is_plain or not self._has_probabilities() else self._probabilities(eta)
        return self.classes_[
            chosen_classes(eta, probability, None if self.costs is None else self.cost_matrix())
        ]

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy."""
        y, predicted, weights = self._scored(X, y, offset, sample_weight=sample_weight)
        return accuracy_score(unboxed(y), unboxed(predicted), sample_weight=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.family == "auto" or not self._family_has("is_binary", False)
        return tags


def _classes(y: Any) -> Array:
    if is_lazy(y):
        from taut.distributed.splits import distinct

        y = distinct(y)
    labels = np.asarray(y).ravel()
    labels = np.fromiter(set(labels), object) if labels.dtype == object else np.unique(labels)
    labels = labels[~is_missing(labels)]
    if labels.dtype.kind == "f" and (labels != np.floor(labels)).any():
        raise ValueError("Unknown label type: y is continuous. PenalizedRegressor models a quantity.")
    return labels
