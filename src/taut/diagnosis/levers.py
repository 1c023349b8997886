"""Which regularizers `assess` moves, and over which values."""

import inspect
from numbers import Real
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures

from taut.estimators import PenalizedClassifier, PenalizedRegressor
from taut.support.summary import spread
from taut.tuning import Knob, Rows, find_knob, known_params
from taut.tuning.fitting import last_step
from taut.tuning.regularizer import count_grid, is_count

_REFITS_EACH_WAY = 4  # values on either side of the model's own, where each needs a fit
_MOST_POLYNOMIAL_TERMS = 1000


def is_search(estimator: Any) -> bool:
    """Whether it holds a search, which would overrule any value that it is given."""
    return any(name.endswith(("param_grid", "param_distributions")) for name in estimator.get_params())


def knobs_to_try(estimator: Any) -> list[Knob]:
    """The main regularizer, any other that the user has set, and the degree of polynomial columns.

    A stump underfits because of its depth, whatever its pruning.
    """
    if is_search(estimator):
        return []
    params, known = estimator.get_params(), known_params(estimator)
    others = [name for name in known[1:] if not name.endswith("n_estimators")]  # a forest's cannot overfit
    names = known[:1] + [name for name in others if _was_set(estimator, name)]
    names += [
        f"{name}__degree"
        for name, step in params.items()
        if isinstance(step, PolynomialFeatures) and is_count(step.degree)
    ]
    return [find_knob(estimator, name) for name in names]


def ridge_stand_in(estimator: Any) -> Knob | None:
    """For least squares or plain logistic regression, the same model with a ridge penalty."""
    model = last_step(estimator)
    if type(model) not in (LinearRegression, LogisticRegression) or known_params(model):
        return None
    kind = PenalizedRegressor if type(model) is LinearRegression else PenalizedClassifier
    ridge = kind(penalty="ridge", alpha=0.0, alphas=30, fit_intercept=model.fit_intercept)
    return find_knob(_ending_in(ridge, estimator))


def _ending_in(model: Any, estimator: Any) -> Any:
    if not isinstance(estimator, Pipeline):
        return model
    return type(estimator)([*estimator.steps[:-1], ("ridge", _ending_in(model, estimator[-1]))])


def _was_set(estimator: Any, param: str) -> bool:
    params, (owner, _, name) = estimator.get_params(), param.rpartition("__")
    declared = inspect.signature(type(params[owner] if owner else estimator)).parameters.get(name)
    value = params.get(param)
    return isinstance(value, Real) and (declared is None or value != declared.default)


def values_around(knob: Knob, own: Any, given: Any, rows: Rows) -> tuple[list[Any], int]:
    """Values on both sides of the model's `own`, simplest first, and the position of that one."""
    values = _candidates(knob, own, rows) if given is None else knob.ordered(given, rows)
    if own not in values:
        if knob.regularizer.larger_is_simpler is None:
            raise ValueError(f"values must list {knob.label} simplest first, and include its own {own!r}.")
        values = knob.ordered([*values, own], rows)
    position = values.index(own)
    if given is None and knob.regularizer.shortcut is None:
        simpler = spread(position + 1, _REFITS_EACH_WAY + 1)
        freer = [position + step for step in spread(len(values) - position, _REFITS_EACH_WAY + 1)[1:]]
        return [values[k] for k in simpler + freer], len(simpler) - 1
    return values, position


def _candidates(knob: Knob, own: Any, rows: Rows) -> list[Any]:
    regularizer = knob.regularizer
    if regularizer.name == "degree" and not regularizer.grid:
        width = np.shape(rows.X)[1]
        terms = np.cumprod(1 + width / np.arange(1, own + 3))  # of each degree from 1
        return list(range(1, max(own, int(np.sum(terms <= _MOST_POLYNOMIAL_TERMS))) + 1))
    if regularizer.name in ("n_estimators", "max_iter") and regularizer.extend:
        most = max(2 * own, min(10 * own + 100, 300))  # the grid can be far shorter or longer
        return count_grid(1, most, 30)
    return knob.grid(rows)
