"""The regularization path of any estimator: one small adapter for each kind of model."""

from typing import TYPE_CHECKING

from taut.support.lazy import lazy_exports

if TYPE_CHECKING:
    from taut.tuning.fitting import fit_on as fit_on
    from taut.tuning.fitting import predictions_of as predictions_of
    from taut.tuning.fitting import refit as refit
    from taut.tuning.fitting import repeatable as repeatable
    from taut.tuning.fitting import seeded as seeded
    from taut.tuning.knob import Knob as Knob
    from taut.tuning.knob import find_knob as find_knob
    from taut.tuning.knob import known_params as known_params
    from taut.tuning.regularizer import Regularizer as Regularizer
    from taut.tuning.regularizer import geometric as geometric
    from taut.tuning.result import Surface as Surface
    from taut.tuning.result import TunedCurve as TunedCurve
    from taut.tuning.rows import Rows as Rows
    from taut.tuning.scoring import metric_for as metric_for
    from taut.tuning.search import tune as tune
    from taut.tuning.workers import spread_work as spread_work

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
