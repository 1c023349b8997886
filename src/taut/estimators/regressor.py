"""`PenalizedRegressor`."""

from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from taut.estimators.base import Penalized
from taut.families import Gamma, Gaussian, Poisson, Tweedie, resolve_family
from taut.support.types import Array


class PenalizedRegressor(RegressorMixin, Penalized):
    """A penalized linear model of a quantity, or of several, that chooses its own alpha unless given one."""

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> Self:
        """No value of `groups` is on both sides of a split. `offset` is added to the linear predictor."""
        family = resolve_family(self.family)
        if family.has_classes or family.couples_rows:
            other = "PenalizedClassifier" if family.has_classes else "PenalizedCox"
            raise ValueError(f"family={family.name!r} belongs to {other}, not to PenalizedRegressor.")
        return self._fit(X, y, family, self.metric, groups, sample_weight=sample_weight, offset=offset)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The mean of y."""
        rows = self._rows(X)
        return self.solution_.predict(rows, offset=offset)

    def predict_interval(self, X: Any, level: float = 0.95, offset: Any = None) -> tuple[Array, Array]:
        """For the gaussian family, the limits between which each new y falls with chance `level`."""
        rows = self._rows(X)
        return self.solution_.predict_interval(rows, level, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R squared."""
        y, predicted, weights = self._scored(X, y, offset, sample_weight=sample_weight)
        return r2_score(y, predicted, sample_weight=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        name = getattr(self.family, "name", self.family)
        tags.target_tags.multi_output = name == Gaussian.name
        tags.target_tags.positive_only = name in (Poisson.name, Gamma.name, Tweedie.name)
        return tags
