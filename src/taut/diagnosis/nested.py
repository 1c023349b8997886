"""`assess_path`: nested cross-validation of `cv_path`, on the data as the engine already holds it."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from taut.diagnosis.evidence import Evidence, count_units, cut_into_parts, in_time_order
from taut.diagnosis.outliers import despite_outliers
from taut.diagnosis.verdict import RIDGE, Assessment, Lever, judge
from taut.linear import PathCurve, cv_path
from taut.linear.fitter import Fitter, warn_if_missed
from taut.linear.memory import InMemory
from taut.penalties import Lasso, Penalty
from taut.selection import Curve, Fold, Score, TimeOrdered, make_folds, require_rule
from taut.solver.problem import Fits
from taut.solver.rows import RowProblem
from taut.solver.training import Training
from taut.support.progress import task
from taut.support.threads import parallel_map
from taut.support.types import Array

_INNER_FOLDS = 5
# Held-out rows beyond which more folds would change little: for the error, and for choosing alpha.
_ENOUGH_TO_SCORE, _ENOUGH_TO_TUNE = 10_000, 2_000


def assess_path(
    X: Any,
    y: Any,
    cv: Any = 10,
    groups: Any = None,
    metric: Any = "deviance",
    *,
    rule: str = "best",
    alpha: float | None = None,
    random_state: int = 0,
    **options: Any,
) -> Assessment:
    """Run `cv_path`, which takes `options`, and assess the model that `rule` chooses, or the one at `alpha`.

    In each of the curve's folds, alpha is chosen again from the training rows alone. A large table uses
    only as many folds as hold out 10,000 rows, unless those show no signal. `curve` is `cv_path`'s result.
    """
    require_rule(rule)
    curve = cv_path(X, y, cv, groups, metric, random_state=random_state, **options)
    if curve.folds is None or not isinstance(curve.path.data, InMemory):
        raise ValueError("Nested cross-validation needs the rows in memory. Assess a sample of them.")
    rival = curve
    if len(curve.values) == 1:  # a verdict needs other strengths
        penalty = "ridge" if curve.penalty.name == "none" else curve.penalty
        wider: dict[str, Any] = {"penalty": penalty, "l1_ratio": None, "alphas": 30, "alpha_min_ratio": None}
        rival = cv_path(X, y, cv, groups, metric, random_state=random_state, **options | wider)
    nested = _Nested(curve, rival, curve.path.data, groups, options.get("offset"), rule, alpha, random_state)
    folds = [fold for fold in curve.folds if nested.data.rows.weights[fold.test].any()]
    some = _enough(folds, _ENOUGH_TO_SCORE)
    with curve.path.solving():
        found = nested.assess(some)
        if found.verdict == "no signal" and len(some) < len(folds):  # rare events need every row
            found = nested.assess(folds)
        if found.verdict == "no signal" and curve.path.family.is_location:
            targets = np.asarray(y)[found.rows].astype(float).reshape(found.predictions.shape)
            found = despite_outliers(found, targets, folds, nested.assess)
    tol = curve.path.fitter.settings.tol
    alphas, kkt = np.concatenate(nested.certificates, axis=1)
    warn_if_missed(alphas, kkt, tol, " in nested cross-validation")
    return found


def _enough(folds: Sequence[Fold], rows: int) -> Sequence[Fold]:
    """The last folds, which in time order know most, until they hold out this many rows."""
    return folds[-1 - int(np.searchsorted(np.cumsum([len(fold.test) for fold in folds[::-1]]), rows)) :]


class _Outcome(NamedTuple):
    scores: list[Score]  # on the fold and its parts, of the baseline, the chosen model and the curve's alphas
    predictions: Array


class _Nested:
    def __init__(
        self, curve: PathCurve, rival: PathCurve, data: InMemory, groups: Any, offset: Any, rule: str,
        alpha: float | None, seed: int,
    ) -> None:  # fmt: skip
        self.curve, self.rival, self.rule, self.seed = curve, rival, rule, seed
        self.places = np.arange(data.n_rows) if data.kept is None else np.flatnonzero(data.kept)
        self.data = copy(data)
        self.data.kept = None  # from here on, folds number the rows that have a target
        self.groups = None if groups is None else np.unique(np.asarray(groups, str), return_inverse=True)[1]
        self.groups = None if self.groups is None else self.groups[self.places]
        self.offset = None if offset is None else np.asarray(offset, float)[self.places]
        self.strata = data.fold_strata
        self.alpha = None if alpha is None else curve.path.at(alpha).alpha
        self.certificates: list[Array] = []

    def assess(self, folds: Sequence[Fold]) -> Assessment:
        curve, rival, path = self.curve, self.rival, self.curve.path
        time_ordered = in_time_order(folds)
        with task("Assessing", len(folds)) as advance:

            def run(job: tuple[Fold, list[Array]]) -> _Outcome:
                outcome = self._outer(*job, time_ordered)
                advance(1)
                return outcome

            outcomes = parallel_map(
                run, zip(folds, cut_into_parts(folds, self.strata, self.groups), strict=True)
            )
        evidence = Evidence.of(curve.metric, folds, [outcome.scores for outcome in outcomes])
        alpha = curve.values[curve.index(self.rule)] if self.alpha is None else self.alpha
        position = (np.sum(rival.values > alpha) + np.sum(rival.values >= alpha) - 1) / 2
        remedy = RIDGE if curve.penalty.name == "none" else None
        lever = Lever(
            "alpha", rival.values.tolist(), position, evidence.models(slice(2, None)), rival.train, remedy
        )
        whole = self.data.validation(folds[:1], None, self.seed)
        return judge(
            evidence.models([1]),
            evidence.models([0]),
            [lever],
            stake=self._stake(),
            curve=curve,
            train_error=float(
                whole.score(None, path.fitter.training, path.solve_at(alpha), curve.metric).value[0]
            ),
            tuning_score=float(curve.mean[int(position)]) if self.alpha is None and rival is curve else None,
            rows=self.places[np.concatenate([fold.test for fold in folds])],
            predictions=np.concatenate([outcome.predictions for outcome in outcomes]),
        )

    def _stake(self) -> float | None:
        """Most of Cox's deviance is the size of its risk sets. A gain per event is like an R squared."""
        if not self.data.family.couples_rows or self.curve.metric.name != "deviance":
            return None
        return float(np.average(self.data.rows.y[:, 1], weights=self.data.rows.weights))

    def _fit(self, training: Training, alphas: Array, **changes: Any) -> Fits:
        fits = Fitter(training, replace(self.curve.path.fitter.settings, **changes)).fit(alphas)
        self.certificates.append(np.array([fits.alphas, fits.kkt]))
        return fits

    def _outer(self, fold: Fold, parts: list[Array], time_ordered: bool) -> _Outcome:
        curve, held_out = self.curve, [fold.test, *(fold.test[part] for part in parts)]
        validation = self.data.validation([(fold.train, rows) for rows in held_out], None, self.seed)
        penalty, alpha = self._tuned(fold.train, time_ordered)
        training = validation.training(0)
        nothing = np.full(self.data.n_columns, np.inf)
        baseline = self._fit(training, np.ones(1), penalty=Lasso(), factor=nothing, groups=None, bounds=None)
        path = own = self._fit(training, self.rival.values, penalty=self.rival.penalty)
        if penalty != self.rival.penalty or alpha not in self.rival.values:
            grid = curve.candidates.get(penalty, curve).values
            own = self._fit(training, np.append(grid[grid > alpha], alpha), penalty=penalty)
        chosen = own.pick(np.flatnonzero(own.alphas == alpha)[:1])
        fits = Fits.join([baseline, chosen, path])
        scores = [validation.score(k, training, fits, curve.metric) for k in range(len(held_out))]
        return _Outcome(scores, self._predict(training, chosen, fold.test))

    def _tuned(self, rows: Array, time_ordered: bool) -> tuple[Penalty, float]:
        """The penalty and the alpha that cross-validation chooses from `rows` alone."""
        if self.alpha is not None:
            return self.curve.penalty, self.alpha
        candidates = self.curve.candidates or {self.curve.penalty: self.curve}
        if len(candidates) == len(self.curve.values) == 1:
            return self.curve.penalty, self.curve.values[0]
        every = self._inner_folds(rows, time_ordered)
        folds = _enough(every, _ENOUGH_TO_TUNE)
        validation, metric = self.data.validation(folds, None, self.seed), self.curve.metric
        scores: dict[Penalty, list[Score]] = {penalty: [] for penalty in candidates}
        for k in range(len(folds)):
            training = validation.training(k)
            for penalty, own in candidates.items():
                fits = self._fit(training, own.values, penalty=penalty)
                scores[penalty].append(validation.score(k, training, fits, metric))
        curves = {
            penalty: Curve.from_scores(
                scores[penalty], param="alpha", values=own.values, train=None, metric=metric
            )
            for penalty, own in candidates.items()
        }
        sign = -1 if metric.higher_is_better else 1
        best = min(curves, key=lambda penalty: sign * curves[penalty].mean[curves[penalty].index()])
        se = curves[best].se * np.sqrt(len(folds) / len(every))  # as from all folds
        curve = replace(curves[best], se=se)
        return best, curve.values[curve.index(self.rule)]

    def _inner_folds(self, rows: Array, time_ordered: bool) -> list[Fold]:
        rows = rows[self.data.rows.weights[rows] > 0]
        strata, groups = (None if labels is None else labels[rows] for labels in (self.strata, self.groups))
        count = min(_INNER_FOLDS, count_units(rows, self.groups) - time_ordered)
        if count + time_ordered < 2:
            unit = "rows" if groups is None else "groups"
            raise ValueError(f"There are too few {unit} to choose alpha inside each fold. Give alpha.")
        plan = TimeOrdered(count) if time_ordered else count
        folds = make_folds(plan, len(rows), strata=strata, groups=groups, random_state=self.seed)
        if strata is not None:  # a class cannot be fitted without a row, so its last ones are not held out
            lacking = [np.flatnonzero(~np.isin(strata, strata[fold.train])) for fold in folds]
            folds = [
                Fold(np.union1d(fold.train, rare), np.setdiff1d(fold.test, rare)) if len(rare) else fold
                for fold, rare in zip(folds, lacking, strict=True)
            ]
        return [Fold(rows[fold.train], rows[fold.test]) for fold in folds if len(fold.test)]

    def _predict(self, training: Training, fits: Fits, rows: Array) -> Array:
        trained, (y, _, offset, n_outputs) = training.problem.rows(), self.data.rows.take(rows)
        assert trained is not None
        family = trained.family
        problem = RowProblem(trained.design.take_rows(rows), family, y, np.ones(len(y)), offset, n_outputs)
        eta = problem.predictor(fits.coordinates, fits.coef)
        if family.couples_rows:  # no intercept makes up for the centring
            columns, coef, _ = training.in_user_units(fits)
            eta += coef[0, 0] @ training.scaling.centre[columns]
        mean = np.moveaxis(family.mean(eta)[0], 0, -1)
        if family.is_location:  # the engine took these from y
            mean += training.y_shift + (0 if self.offset is None else self.offset[rows].reshape(mean.shape))
        return mean
