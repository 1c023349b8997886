"""Which model, is it overfitting, and why."""

from typing import TYPE_CHECKING

from taut.support.lazy import lazy_exports

if TYPE_CHECKING:
    from taut.diagnosis import plots as plots
    from taut.diagnosis.assessment import assess as assess
    from taut.diagnosis.collinear import Collinearity as Collinearity
    from taut.diagnosis.collinear import collinearity as collinearity
    from taut.diagnosis.comparison.models import compare as compare
    from taut.diagnosis.comparison.result import Comparison as Comparison
    from taut.diagnosis.decomposition import Decomposition as Decomposition
    from taut.diagnosis.exact import exact_bias_variance as exact_bias_variance
    from taut.diagnosis.learning import LearningCurve as LearningCurve
    from taut.diagnosis.learning import learning_curve as learning_curve
    from taut.diagnosis.nested import assess_path as assess_path
    from taut.diagnosis.rounds import bias_variance as bias_variance
    from taut.diagnosis.selection_stability import Stability as Stability
    from taut.diagnosis.selection_stability import stability as stability
    from taut.diagnosis.simulation import Simulation as Simulation
    from taut.diagnosis.verdict import Assessment as Assessment

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
