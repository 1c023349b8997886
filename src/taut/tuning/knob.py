"""One regularizer of an estimator, wherever in a Pipeline or wrapper it sits."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from taut.support.errors import unknown
from taut.tuning.catalog import LARGER_IS_SIMPLER, regularizers_of
from taut.tuning.fitting import changed, refit, require_estimator, weight_arguments
from taut.tuning.regularizer import Predict, Regularizer
from taut.tuning.rows import Rows
from taut.tuning.table_model import ENCODED


@dataclass(frozen=True)
class Head:
    """The fitted steps ahead of a model, and what they made of the training rows."""

    steps: Pipeline | None
    train: Rows

    def __call__(self, rows: Rows) -> Rows:
        return rows if self.steps is None else rows.with_X(self.steps.transform(rows.X))


@dataclass(frozen=True)
class Split:
    """An estimator cut in two: `steps` are the same for every value tried, and `model` is not."""

    steps: list[tuple[str, Any]]
    model: Any
    prefix: str  # what the estimator puts before the names of `model`'s parameters

    @classmethod
    def before(cls, estimator: Any, params: list[str]) -> "Split":
        if type(estimator) is not Pipeline:  # a subclass may resample rows between its steps
            return cls([], estimator, "")
        names = [name for name, _ in estimator.steps]
        first = min(names.index(step) if step in names else 0 for step, *_ in (p.split("__") for p in params))
        prefix = f"{names[-1]}__"
        if not all(param.startswith(prefix) for param in params):
            return cls(estimator.steps[:first], Pipeline(estimator.steps[first:]), "")
        inner = cls.before(estimator[-1], [param.removeprefix(prefix) for param in params])
        return cls(estimator.steps[:-1] + inner.steps, inner.model, prefix + inner.prefix)

    def head(self, train: Rows) -> Head:
        if not self.steps:
            return Head(None, train)
        steps = clone(Pipeline([(f"step{i}", step) for i, (_, step) in enumerate(self.steps)]))
        weights = weight_arguments(steps, train.weights, required=False)
        X = steps.fit_transform(train.X, train.y, **weights)
        return Head(steps, train.with_X(X))


@dataclass(frozen=True)
class Knob:
    """The parameter `param` of `estimator`."""

    estimator: Any
    param: str
    regularizer: Regularizer

    @property
    def value(self) -> Any:
        return self.estimator.get_params().get(self.param)

    @property
    def label(self) -> str:
        """`param`, as the user's own estimator names it."""
        return self.param.removeprefix(f"{ENCODED}__")

    @property
    def needs(self) -> dict[str, Any]:
        owner = self.param.removesuffix(self.regularizer.name)
        return {owner + name: value for name, value in self.regularizer.needs.items()}

    @cached_property
    def _model(self) -> Any:
        """Shortcuts fit copies of it, so one serves every path."""
        return changed(self.split.model, self.regularizer.needs)

    @cached_property
    def split(self) -> Split:
        return Split.before(self.estimator, [self.param])

    def at(self, value: Any) -> Any:
        """An unfitted copy of the estimator with this value."""
        return changed(self.estimator, {self.param: value, **self.needs})

    def grid(self, rows: Rows) -> list[Any]:
        """Values that suit `rows`, simplest first."""
        grid = self.regularizer.grid
        values = grid(self._as_model_sees(rows)) if callable(grid) else grid
        if not len(values):
            raise ValueError(f"No grid is known for {self.param!r}: give values, simplest model first.")
        return self.ordered(values, rows)

    def ordered(self, values: Iterable[Any], rows: Rows) -> list[Any]:
        """`values` simplest first, where the direction is known. `None` is no limit."""
        if isinstance(values, str) or not np.iterable(values) or not len(values := list(values)):
            raise ValueError(f"values must be a list of settings for {self.param!r}, not {values!r}.")
        plain = [value.item() if isinstance(value, np.generic) else value for value in values]
        simpler, amount = self.regularizer.larger_is_simpler, self.regularizer.amount
        amounts = plain
        if amount is not None and {type(value) for value in plain} not in ({int}, {float}):
            seen = self._as_model_sees(rows)
            amounts = [amount(value, seen) for value in plain]
        if simpler is None or not all(size is None or isinstance(size, Real) for size in amounts):
            return plain
        flexibility = [np.inf if size is None else -size if simpler else size for size in amounts]
        return [plain[i] for i in np.argsort(flexibility, kind="stable")]

    def path(self, values: Iterable[Any], train: Rows) -> Predict:
        """Fit all of `values`, simplest first, to `train`. The result takes rows and predicts them."""
        split, values = self.split, list(values)
        shortcut = self.regularizer.shortcut if all(map(self.regularizer.accepts, values)) else None
        head, shortcut = split.head(train), shortcut or refit
        predict = shortcut(self._model, self.param.removeprefix(split.prefix), values, head.train)
        return lambda rows: predict(head(rows))

    def _as_model_sees(self, rows: Rows) -> Rows:
        split = self.split
        return rows.shared(("head", *(id(step) for _, step in split.steps)), lambda: split.head(rows)).train


def _model_inside(estimator: Any) -> tuple[str, Any]:
    """The model at the end of Pipelines and inside wrappers, after the prefix of its parameters."""
    if isinstance(estimator, Pipeline):
        name, inner = estimator.steps[-1]
    else:
        params = {} if regularizers_of(estimator) else estimator.get_params(deep=False)
        name = next((key for key in ("estimator", "regressor") if hasattr(params.get(key), "fit")), "")
        if not name:
            return "", estimator
        inner = params[name]
    prefix, model = _model_inside(inner)
    return f"{name}__{prefix}", model


def known_params(estimator: Any) -> list[str]:
    """The regularizers that have a grid of their own, with the default first."""
    prefix, model = _model_inside(estimator)
    return [prefix + regularizer.name for regularizer in regularizers_of(model)]


def find_knob(estimator: Any, param: str | None = None) -> Knob:
    """`param` may leave out the name of a Pipeline's last step. By default it is the main regularizer."""
    require_estimator(estimator)
    prefix, model = _model_inside(estimator)
    known, params = known_params(estimator), estimator.get_params()
    if param is None and not known:
        raise ValueError(f"No regularizer of {type(model).__name__} is known: give param and values.")
    names = [*known, *params]
    full = known[0] if param is None else param if param in names else f"{prefix}{param}"
    if full not in names:
        raise unknown("param", param, [name.removeprefix(prefix) for name in names])
    owner, _, name = full.rpartition("__")
    described = (one for one in regularizers_of(params[owner] if owner else estimator) if one.name == name)
    regularizer = next(described, Regularizer(name, (), LARGER_IS_SIMPLER.get(name)))
    if Split.before(estimator, [full]).prefix + name != full:  # something stands between it and the output
        regularizer = replace(regularizer, shortcut=None, partner=None, resume=None)
    return Knob(estimator, full, regularizer)
