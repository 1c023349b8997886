"""What an adapter says about one setting of a model."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from taut.selection import Predictions
from taut.tuning.rows import Rows

Predict = Callable[[Rows], Predictions]
Shortcut = Callable[[Any, str, list[Any], Rows], Predict]


@dataclass(frozen=True)
class Regularizer:
    """A parameter that trades fit for simplicity.

    Attributes
    ----------
    grid : the values, or a function from rows to values
    shortcut : `shortcut(model, name, values, train)` fits all of `values` at once, and returns a function
        from rows to their predictions. Without one, the model is refitted for each value
    accepts : the values that the shortcut can take; others are refitted
    extend : gives values past the grid's flexible end. It is asked while the last `stretch` values gain
        more than `least_gain` standard errors
    partner : the regularizer that is chosen afresh for each value of this one
    needs : other settings, without which this one would have no effect
    releases_gil : whether folds gain from threads; if not, long work goes to processes
    amount : puts values such as "sqrt" on the number line
    fit_ahead : a refit costs about one fold's path, so an idle core may start it at a guessed value
    resume : `resume(fitted, name, value, rows)` takes a fitted model on to a more flexible value
    """

    name: str
    grid: Sequence[Any] | Callable[[Rows], Sequence[Any]]
    larger_is_simpler: bool | None
    shortcut: Shortcut | None = None
    extend: Callable[[list[Any]], Sequence[Any]] | None = None
    _: KW_ONLY
    accepts: Callable[[Any], bool] = lambda value: True
    stretch: int = 1
    least_gain: float = 1e-3
    partner: str | None = None
    needs: dict[str, Any] = field(default_factory=dict)
    releases_gil: bool = False
    amount: Callable[[Any, Rows], float] | None = None
    fit_ahead: bool = False
    resume: Callable[[Any, str, Any, Rows], Any] | None = None


def geometric(limit: float) -> Callable[[list[Any]], list[float]]:
    """An `extend` that continues a log-spaced grid by a quarter of its length at a time, up to `limit`."""
    return partial(_continued, limit)


def _continued(limit: float, values: list[Any]) -> list[float]:
    ratio = values[-1] / values[-2]
    more = values[-1] * ratio ** np.arange(1, max(len(values) // 4, 2) + 1)
    return more[more <= limit if ratio > 1 else more >= limit].tolist()


def log_grid(first: float, last: float, count: int) -> list[float]:
    return np.geomspace(first, last, count).tolist()


def count_grid(first: int, last: float, count: int) -> list[int]:
    """At most `count` whole numbers, about evenly spaced on a log scale."""
    return np.unique(np.geomspace(first, max(last, first), count).round().astype(int)).tolist()


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def is_strength(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < np.inf


def is_positive(value: Any) -> bool:
    return is_strength(value) and value > 0
