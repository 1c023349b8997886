"""Certified regularization paths: which regularizer, how much, and can you trust the answer?"""

from typing import TYPE_CHECKING

from taut.support.lazy import lazy_exports

if TYPE_CHECKING:
    from taut import families as families
    from taut import nn as nn
    from taut import penalties as penalties
    from taut.diagnosis import Simulation as Simulation
    from taut.diagnosis import assess as assess
    from taut.diagnosis import bias_variance as bias_variance
    from taut.diagnosis import collinearity as collinearity
    from taut.diagnosis import compare as compare
    from taut.diagnosis import exact_bias_variance as exact_bias_variance
    from taut.diagnosis import learning_curve as learning_curve
    from taut.diagnosis import plots as plots
    from taut.diagnosis import stability as stability
    from taut.estimators import PenalizedClassifier as PenalizedClassifier
    from taut.estimators import PenalizedCox as PenalizedCox
    from taut.estimators import PenalizedRegressor as PenalizedRegressor
    from taut.linear import Path as Path
    from taut.linear import Solution as Solution
    from taut.linear import cv_path as cv_path
    from taut.linear import fit_path as fit_path
    from taut.linear import james_stein as james_stein
    from taut.selection import Curve as Curve
    from taut.selection import HoldOut as HoldOut
    from taut.selection import Metric as Metric
    from taut.selection import Repeated as Repeated
    from taut.selection import TimeOrdered as TimeOrdered
    from taut.storage import load as load
    from taut.storage import save as save
    from taut.support.errors import ConvergenceWarning as ConvergenceWarning
    from taut.support.progress import show_progress as show_progress
    from taut.tables import Encoding as Encoding
    from taut.tuning import tune as tune

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
