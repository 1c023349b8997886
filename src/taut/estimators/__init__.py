"""Penalized linear models as scikit-learn estimators."""

from typing import TYPE_CHECKING

from taut.support.lazy import lazy_exports

if TYPE_CHECKING:
    from taut.estimators.classifier import PenalizedClassifier as PenalizedClassifier
    from taut.estimators.cox import PenalizedCox as PenalizedCox
    from taut.estimators.regressor import PenalizedRegressor as PenalizedRegressor

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
