"""The penalized estimators: their parameters, and what they learned."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from taut.estimators import PenalizedClassifier, PenalizedCox, PenalizedRegressor
from taut.linear import Solution
from taut.selection import Curve, HoldOut, Repeated, TimeOrdered
from taut.selection.metrics import METRICS

_CLASSES = {cls.__name__: cls for cls in (PenalizedRegressor, PenalizedClassifier, PenalizedCox)}
_LEARNED = ("solution_", "curve_", "notes_")


def pack(model: Any) -> dict[str, Any]:
    check_is_fitted(model)
    params = {name: _plain(value) for name, value in model.get_params(deep=False).items()}
    if hasattr(getattr(model, "costs", None), "axes"):
        params["costs"] = model.cost_matrix()
    # Predicting needs neither of these. A description in their place makes a refit fail, and not differ.
    if not isinstance(model.cv, Integral | Repeated | TimeOrdered | HoldOut | str | None):
        params["cv"] = f"<a {type(model.cv).__name__} that was not saved>"
    if not isinstance(model.metric, str) and model.metric not in METRICS.values():
        params["metric"] = "<a function that was not saved>"
    state = model.__getstate__()
    return {"class": type(model).__name__, "params": params} | {name: state[name] for name in _LEARNED}


def _plain(value: Any) -> Any:
    """A series or a frame as an array."""
    return np.asarray(value) if hasattr(value, "to_numpy") else value


def unpack(state: dict[str, Any]) -> Any:
    model: Any = _CLASSES[state["class"]](**state["params"])
    solution, curve = state["solution_"], state["curve_"]
    if not isinstance(solution, Solution) or not isinstance(curve, Curve | None):
        raise ValueError("its estimator has no solution or curve")
    if (solution.classes is None) == isinstance(model, PenalizedClassifier):
        raise ValueError("its solution is for another kind of estimator")
    vars(model).update({name: state[name] for name in _LEARNED})
    return model
