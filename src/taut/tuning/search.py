"""`tune`: the curve of any estimator along one regularizer, or two."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import get_tags

from taut.selection import Curve, Fold, Metric, require_rule
from taut.support.threads import threads
from taut.support.types import Array
from taut.tuning.ahead import Ahead
from taut.tuning.catalog import regularizers_of
from taut.tuning.fitting import (
    changed,
    fit_on,
    is_penalized,
    last_step,
    repeatable,
    those_given,
    weight_arguments,
)
from taut.tuning.knob import Knob, Split, find_knob
from taut.tuning.result import Surface, TunedCurve, as_values, described
from taut.tuning.rows import Rows
from taut.tuning.scoring import FoldScorer, metric_for
from taut.tuning.sweep import Cell, Line, best_of, curve_fields, score_lines
from taut.tuning.table_model import ENCODED, with_encoder
from taut.tuning.workers import spread_work

_FOLDS = 5


def tune(
    estimator: Any,
    X: Any,
    y: Any,
    param: str | Sequence[str] | None = None,
    values: Any = None,
    cv: Any = None,
    metric: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    strata: Any = None,
    rule: str | None = None,
    refit: bool = True,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> TunedCurve:
    """Cross-validate `estimator` along a regularizer, and refit it at the value that `rule` chooses.

    `param` defaults to the model's main regularizer, and `values` to a grid from the data that is extended
    while the best value lies at its flexible end. Two names in `param`, with a list or `None` for each in
    `values`, give a `Surface`. A forest also takes `cv="oob"`. Seeds left at `None` become `random_state`.

    `cv` defaults to 5 folds and `rule` to "best", unless a `Penalized*` estimator has its own. `offset` and
    `strata` are for those estimators. A data frame that the model cannot read is encoded inside each fold.
    """
    asked = _asked(estimator, param, values)
    own = vars(last_step(estimator)) if is_penalized(last_step(estimator)) else {}
    cv = next(choice for choice in (cv, own.get("cv"), _FOLDS) if choice is not None)
    require_rule(rule := rule or own.get("rule", "best"))
    extras = those_given(offset=offset, strata=strata)
    if is_penalized(estimator) and list(asked) == ["alpha"]:
        from taut.tuning.penalized import cross_validated

        settings = those_given(cv=cv, metric=metric, rule=rule, n_jobs=n_jobs, random_state=random_state)
        arguments = {"sample_weight": sample_weight, "groups": groups, **extras}
        return cross_validated(estimator, X, y, asked["alpha"], settings, arguments, refit)
    if extras:
        raise ValueError("offset and strata need a Penalized estimator alone, with alpha as the param.")
    estimator = repeatable(estimator, random_state)
    if hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise:
        raise ValueError("tune needs rows of features in X, not a precomputed kernel or distances.")
    plain, estimator = estimator, with_encoder(estimator, X)
    if estimator is not plain:
        asked = _asked(estimator, list(asked), list(asked.values()))
    rows = Rows.of(estimator, X, y, sample_weight, groups)
    weight_arguments(estimator, rows.weights)
    metric = metric_for(estimator, metric)
    with threads(n_jobs):
        curve = _Search(estimator, rows, asked, metric, cv, random_state).run(rule, refit)
    if estimator is not plain:
        curve.remove_prefix(f"{ENCODED}__")
    if curve.failures:
        count = len(curve.failures)
        warnings.warn(f"{curve.failures[0]} ({count} failed in all: see .failures.)", FitFailedWarning, 2)
    return curve


def _asked(estimator: Any, param: Any, values: Any) -> dict[str, Any]:
    """The full name of each parameter to tune, with the user's values for it or `None`."""
    if isinstance(values, Mapping) and param is None:
        param, values = list(values), list(values.values())
    if param is None or isinstance(param, str):
        param, values = [param], [values]
    values = [None] * len(param) if values is None else list(values) if np.iterable(values) else []
    if len(param) not in (1, 2) or len(values) != len(param):
        raise ValueError("param must be one name or two, and values must then hold a list or None for each.")
    asked = {find_knob(estimator, name).param: given for name, given in zip(param, values, strict=True)}
    if len(asked) < len(param):
        raise ValueError(f"param names {param[0]!r} twice.")
    return asked


class _Search:
    """Lines run along the regularizer that is cheapest to vary, or along the partner of those asked for."""

    def __init__(
        self, estimator: Any, rows: Rows, asked: dict[str, Any], metric: Any, cv: Any, seed: int
    ) -> None:
        self.estimator, self.rows, self.metric = estimator, rows, metric
        self.knobs = {name: find_knob(estimator, name) for name in asked}
        self.automatic = [name for name, given in asked.items() if given is None]
        self.along = _along(list(self.knobs.values()))
        split = Split.before(estimator, [*asked, self.along])
        self.out_of_bag = isinstance(cv, str) and cv == "oob"
        self.folds = _all_rows(split, rows) if self.out_of_bag else rows.weighted_folds(cv, seed)
        self.scorer = FoldScorer(split, rows, metric, len(self.folds) == 1, self.out_of_bag)
        self.axes = {
            name: knob.grid(rows) if asked[name] is None else knob.ordered(asked[name], rows)
            for name, knob in self.knobs.items()
        }
        self.across = [name for name in asked if name != self.along]
        self.lines: dict[tuple[int, ...], Line] = {}

    def _ahead(self, rule: str) -> Ahead | None:
        """Only one line of given values is sure to end with its first pass over the folds."""
        knob = self.knobs.get(self.along)
        if knob is None or not knob.regularizer.fit_ahead or self.across or self.automatic:
            return None
        return Ahead(knob, self.rows, self.metric, rule)

    def run(self, rule: str, refit: bool) -> TunedCurve:
        ahead = self._ahead(rule) if refit else None
        score_lines(self._unscored(), self.scorer, self.folds, ahead)
        while lines := self._extended():
            score_lines(lines, self.scorer, self.folds)
        curve = self._curve(rule)
        if refit:
            fit = ahead.fitted if ahead else lambda _: fit_on(self.estimator, self.rows, **curve.params)
            curve.estimator = spread_work(fit, [curve.params[self.along]])[0]
        return curve

    def _unscored(self) -> list[Line]:
        """Bring the lines up to date with the axes, and return those that have values to score."""
        for place in itertools.product(*(range(len(self.axes[name])) for name in self.across)):
            if place not in self.lines:
                settings = {name: self.axes[name][i] for name, i in zip(self.across, place, strict=True)}
                settings |= {name: value for one in self.knobs.values() for name, value in one.needs.items()}
                knob = self._knob(settings)
                values = self.axes[self.along] if self.along in self.axes else knob.grid(self.rows)
                self.lines[place] = Line(settings, knob, values)
        return [line for line in self.lines.values() if len(line.cells) < len(line.values)]

    def _knob(self, settings: dict[str, Any]) -> Knob:
        knob = find_knob(changed(self.estimator, settings), self.along)
        if self.scorer.split.prefix + knob.regularizer.name != self.along:
            knob = replace(knob, regularizer=replace(knob.regularizer, shortcut=None))
        return knob

    def _extended(self) -> list[Line]:
        if self.along not in self.axes:
            for line in self.lines.values():
                line.values += _beyond(line.knob, line.values, line.cells, self.metric)
        if self.automatic and not self._unscored():
            places, cells = self._cells()
            best = places[best_of(cells, self.metric)]
            for axis, name in enumerate(self.axes):
                if name in self.automatic:
                    through_best = np.flatnonzero(np.delete(places == best, axis, 1).all(axis=1))
                    on_axis = [cells[i] for i in through_best]
                    self.axes[name] += _beyond(self.knobs[name], self.axes[name], on_axis, self.metric)
        return self._unscored()

    def _cells(self) -> tuple[Array, list[Cell]]:
        """Each position on the axes, simplest first, with its cell: the best of its line, for a partner."""
        places = sorted(itertools.product(*(range(len(axis)) for axis in self.axes.values())), key=sum)
        cells = []
        for place in places:
            at = dict(zip(self.axes, place, strict=True))
            line = self.lines[tuple(at[name] for name in self.across)]
            cells.append(line.cells[at[self.along] if self.along in at else best_of(line.cells, self.metric)])
        return np.array(places), cells

    def _curve(self, rule: str) -> TunedCurve:
        places, cells = self._cells()
        if all(cell.failure for cell in cells):
            raise next(cell.failure for cell in cells if cell.failure)
        fields = curve_fields(cells, self.metric)
        failures = [
            f"{described(cell.settings)} failed: {cell.failure or f'its {self.metric.name} is not finite.'}"
            for cell, mean in zip(cells, fields["mean"], strict=True)
            if not np.isfinite(mean)
        ]
        settings = [dict.fromkeys(self.axes) | cell.settings for cell in cells]  # in the user's order
        fields |= {"param": ", ".join(self.axes), "settings": settings, "notes": self.rows.notes}
        if len(self.axes) == 1:
            fields["values"] = as_values(*self.axes.values())
            return TunedCurve(**fields, failures=failures, rule=rule)
        fields["values"] = as_values([tuple(cell.settings[name] for name in self.axes) for cell in cells])
        return Surface(**fields, failures=failures, rule=rule, axes=self.axes, cells=places)


def _along(knobs: list[Knob]) -> str:
    for knob in knobs:
        if partner := knob.regularizer.partner:
            return knob.param.removesuffix(knob.regularizer.name) + partner
    known = [one.name for one in regularizers_of(last_step(knobs[0].estimator)) if one.shortcut]
    ranked = (knob.param for name in known for knob in knobs if knob.regularizer.name == name)
    return next(ranked, knobs[-1].param)


def _beyond(knob: Knob, values: list[Any], cells: list[Cell], metric: Metric) -> list[Any]:
    """More values, if the `cells` of these are still improving at the flexible end."""
    extend, least_gain = knob.regularizer.extend, knob.regularizer.least_gain
    curve, best = Curve(**curve_fields(cells, metric)), best_of(cells, metric)
    before = max(len(values) - knob.regularizer.stretch - 1, 0)
    gain, se = abs(curve.mean[best] - curve.mean[before]), np.nan_to_num(curve.se[best])
    return list(extend(values)) if extend and best > before and gain > least_gain * se else []


def _all_rows(split: Split, rows: Rows) -> list[Fold]:
    if split.steps or rows.groups is not None:
        cause = "groups would leak into"
        if split.steps:
            cause = "Pipeline steps, or a table's encoding, would learn from"
        raise ValueError(f"With cv='oob', {cause} the rows that are scored. Give cv a count of folds.")
    if not {"bootstrap", "oob_score", "max_depth"} <= split.model.get_params().keys():
        raise ValueError(f"cv='oob' needs a random forest or extra trees, not {type(split.model).__name__}.")
    return [Fold(np.arange(len(rows)), np.arange(len(rows)))]
