"""What an adapter says about one setting of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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

    `shortcut(model, name, values, train)` fits all of `values` at once and returns a function from rows to
    their predictions. Without one, the model is refitted for each value.
    """

    name: str
    grid: Sequence[Any] | Callable[[Rows], Sequence[Any]]
    larger_is_simpler: bool | None
    shortcut: Shortcut | None = None
    extend: Callable[[list[Any]], Sequence[Any]] | None = None  # values past the grid's flexible end
    partner: str | None = None  # the regularizer that is chosen afresh for each value of this one
    releases_gil: bool = False  # whether folds gain from threads; if not, long work goes to processes
    amount: Callable[[Any, Rows], float] | None = None  # puts values such as "sqrt" on the number line
    accepts: Callable[[Any], bool] = lambda value: True  # other values are refitted, not sent to the shortcut
    resumes: bool = False  # the shortcut's result has `resume`, a model from which a later call goes on
    least_gain: float = (
        0.0  # the grid is extended while its last stretch gains over this many standard errors
    )
    cut: Callable[[Any, Any], None] | None = (
        None  # turns a model fitted at a more flexible value into this one
    )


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
    return isinstance(value, Integral) and value >= 1


def is_strength(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < np.inf


def is_positive(value: Any) -> bool:
    return is_strength(value) and value > 0
