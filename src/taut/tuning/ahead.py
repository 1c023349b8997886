"""Starting the final fit on a core that the last folds leave idle."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from taut.selection import Curve, Metric, Score
from taut.tuning.fitting import fit_on
from taut.tuning.knob import Knob
from taut.tuning.rows import Rows

_STOPS = 2  # each costs a pass over the trees so far


class Ahead:
    """Fits all rows at the value that the earlier folds favour. A wrong guess costs time, never accuracy."""

    def __init__(self, knob: Knob, rows: Rows, metric: Metric, rule: str) -> None:
        self.knob, self.rows, self.metric, self.rule = knob, rows, metric, rule
        self.resume = None if isinstance(knob.estimator, Pipeline) else knob.regularizer.resume
        self.models: dict[Any, Any] = {}

    def job(self, values: list[Any], scores: list[Score]) -> Callable[[], dict[Any, Any]]:
        """The job whose result belongs in `models`."""
        curve = Curve.from_scores(scores, param="", values=np.array(values), train=None, metric=self.metric)
        if not np.isfinite(curve.mean).all():
            return dict
        guesses = {curve.index(self.rule)}
        if self.resume and curve.index() < len(values) - 1:  # stops on the way, should the guess be too high
            ranked = np.argsort(-curve.mean if self.metric.higher_is_better else curve.mean, kind="stable")
            lower = ranked[ranked < max(guesses)][:_STOPS]
            guesses |= {curve.index("one_se"), *lower.tolist()}
        return partial(self._fit_each, [values[i] for i in sorted(guesses)])

    def _fit_each(self, values: list[Any]) -> dict[Any, Any]:
        for value in values:
            self.models[value] = self.fitted(value)
        return self.models

    def fitted(self, value: Any) -> Any:
        if value in self.models:
            return self.models[value]
        if not self.resume or not (before := [known for known in self.models if known < value]):
            return fit_on(self.knob.estimator, self.rows, **{self.knob.param: value})
        return self.resume(deepcopy(self.models[max(before)]), self.knob.param, value, self.rows)
