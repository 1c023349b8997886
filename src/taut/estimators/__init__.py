"""Penalized linear models as scikit-learn estimators."""

from taut.estimators.classifier import PenalizedClassifier
from taut.estimators.cox import PenalizedCox
from taut.estimators.regressor import PenalizedRegressor

__all__ = ["PenalizedClassifier", "PenalizedCox", "PenalizedRegressor"]
