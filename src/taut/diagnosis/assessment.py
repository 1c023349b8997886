"""`assess`: is this model overfitting, and what should be done?"""

import warnings
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from taut.diagnosis.held_out import Scored, Trial, joined, trials, trials_on
from taut.diagnosis.levers import knobs_to_try, ridge_stand_in, values_around
from taut.diagnosis.nested import assess_path
from taut.diagnosis.outliers import despite_outliers
from taut.diagnosis.verdict import RIDGE, Assessment, Lever, judge
from taut.estimators.base import Penalized
from taut.selection import Fold, Metric, Predictions
from taut.support.progress import task
from taut.support.threads import threads
from taut.support.types import Array
from taut.tables.targets import is_missing
from taut.tuning import Knob, Rows, find_knob, fit_on, metric_for, predictions_of, repeatable, spread_work
from taut.tuning.fitting import last_step, those_given
from taut.tuning.regularizer import Predict
from taut.tuning.table_model import with_encoder

_FOLDS = 5
_SCALES = [0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.25, 1.5, 2.0, 3.0]
_SCALING = "scaling the predictions by {} about the baseline"
_INTERCEPT_ONLY = {
    "alpha": 1.0,
    "penalty": "lasso",
    **dict.fromkeys(["l1_ratio", "penalty_factor", "bounds", "encoding"]),
}


def assess(
    estimator: Any,
    X: Any,
    y: Any,
    param: str | None = None,
    values: Any = None,
    cv: Any = None,
    metric: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    strata: Any = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> Assessment:
    """Score `estimator` on held-out rows, and find out whether more or less regularization would do better.

    All that `fit` does, its own tuning included, is done again inside each fold. By default the verdict rests
    on the model's main regularizer and on any other that you set; `param` and `values` name one instead.
    `cv` defaults to 5 folds. `offset` and `strata` are for taut's own linear estimators.
    """
    estimator = with_encoder(repeatable(estimator, random_state), X)
    if _is_plain_path(estimator) and param is None and values is None:
        per_row = {"sample_weight": sample_weight, "offset": offset, "strata": strata, "groups": groups}
        settings = those_given(cv=cv, metric=metric, n_jobs=n_jobs, random_state=random_state)
        return _assess_penalized(estimator, X, y, per_row | settings)
    if offset is not None or strata is not None:
        raise ValueError("offset and strata need a Penalized estimator alone, with no param or values.")
    rows, metric = Rows.of(estimator, X, y, sample_weight, groups), metric_for(estimator, metric)
    knobs, ridge = knobs_to_try(estimator), ridge_stand_in(estimator)
    if param is not None or values is not None:
        knobs, ridge = [find_knob(estimator, param)], None
    folds = trials(rows, _FOLDS if cv is None else cv, metric, random_state)

    def again(cleaned: list[Fold]) -> Assessment:
        used = rows.take(np.unique(np.concatenate([side for fold in cleaned for side in fold])))
        return _assess(estimator, knobs, ridge, values, used, trials_on(rows, cleaned, metric))

    with threads(n_jobs):
        found = _assess(estimator, knobs, ridge, values, rows, folds)
        y = rows.y[np.concatenate([trial.fold.test for trial in folds])]
        if rows.classes is not None or y.shape != found.predictions.shape:
            return found
        return despite_outliers(found, y, [trial.fold for trial in folds], again)


def _assess(
    estimator: Any, knobs: list[Knob], ridge: Knob | None, values: Any, rows: Rows, folds: list[Trial]
) -> Assessment:
    """The grids are made to suit `rows`."""
    baselines = [_baseline(estimator, trial.train, trial.metric) for trial in folds]
    with task("Assessing", len(folds) * (1 + len(knobs) + bool(ridge))) as advance:
        run = partial(spread_work, done=lambda: advance(1))
        fit_fold = partial(_fit_fold, estimator, not (knobs or ridge))
        fits = run(
            fit_fold, zip(folds, baselines, strict=True), bool(knobs) and knobs[0].regularizer.releases_gil
        )

        def lever(knob: Knob, tried: list[Any], position: int, remedy: str | None = None) -> Lever:
            scored = run(partial(_score_path, knob, tried), folds, knob.regularizer.releases_gil)
            return Lever("alpha" if remedy else knob.label, tried, position, *joined(folds, scored), remedy)

        with warnings.catch_warnings(action="ignore"):  # about settings that the user did not ask for
            levers = [lever(knob, *values_around(knob, _own(knob, fits), values, rows)) for knob in knobs]
            if ridge:
                levers.append(lever(ridge, alphas := ridge.grid(rows), len(alphas), RIDGE))
    if fits[0].scaled is not None:
        scaled = joined(folds, [fit.scaled for fit in fits])
        levers = [Lever("scale", _SCALES, _SCALES.index(1), *scaled, _SCALING)]
    model, train = joined(folds, [fit.model for fit in fits])
    return judge(
        model,
        joined(folds, [fit.baseline for fit in fits])[0],
        levers,
        train_error=float(train[0]),
        rows=np.concatenate([trial.test.places for trial in folds]),
        predictions=np.concatenate([fit.predictions for fit in fits]),
    )


def _is_plain_path(estimator: Any) -> bool:
    """Then the engine can share its work between all the folds."""
    is_own = type(estimator).__module__.startswith("taut.estimators")
    if not is_own or getattr(estimator, "costs", None) is not None:
        return False
    return isinstance(estimator.alpha, Real) or estimator.alpha == "cv"


def _assess_penalized(estimator: Any, X: Any, y: Any, given: dict[str, Any]) -> Assessment:
    options = estimator.get_params(deep=False) | given
    options.pop("costs", None)
    if options["family"] == "auto":
        labels = np.ravel(y)
        options["family"] = "multinomial" if len(set(labels[~is_missing(labels)])) > 2 else "binomial"
    options["cv"] = _FOLDS if options["cv"] is None else options["cv"]
    options["alpha"] = None if options["alpha"] == "cv" else options["alpha"]
    return assess_path(X, y, **options)


class _Fit(NamedTuple):
    model: Scored
    baseline: Scored
    scaled: Any  # a `Scored` along `_SCALES`, for a model that has no other regularizer
    predictions: Array
    chosen_alpha: float | None


def _fit_fold(estimator: Any, scale: bool, job: tuple[Trial, Predict]) -> _Fit:
    trial, baseline = job
    fitted = fit_on(estimator, train := trial.train)
    known: dict[bytes, Predictions] = {}

    def predict(rows: Rows) -> Predictions:
        if (key := rows.index.tobytes()) not in known:
            known[key] = predictions_of(fitted, rows)
        return known[key]

    own = predict(trial.test)
    if not np.isfinite(own.responses()).all():
        raise ValueError("The estimator's predictions for held-out rows are not all finite.")
    scale = scale and own.deviance is None and (own.mean is not None or own.probability is not None)
    return _Fit(
        trial.score(predict, train),
        trial.score(baseline, train),
        trial.score(lambda rows: _scaled(predict(rows), baseline(rows)), train) if scale else None,
        own.responses()[0],
        getattr(last_step(fitted), "alpha_", None),
    )


def _baseline(estimator: Any, train: Rows, metric: Metric) -> Predict:
    """The best prediction that ignores X. It changes the filter of warnings, so threads must not call it."""
    if isinstance(last_step(estimator), Penalized):  # it may be scored by its family's own deviance
        null = fit_on(last_step(estimator), _blank(train), **_INTERCEPT_ONLY)
        return lambda rows: predictions_of(null, _blank(rows))
    if train.classes is not None:
        shares = np.bincount(train.truth, train.weights, len(train.classes))
        return lambda rows: Predictions(probability=_for_each(shares[None] / shares.sum(), rows))
    constants = np.average(train.y, 0, train.weights)[None]
    if metric.name not in ("mse", "deviance"):
        levels = np.quantile(train.y, np.arange(1, 20) / 20, 0, weights=train.weights, method="inverted_cdf")
        constants = np.concatenate([constants, levels])
        with warnings.catch_warnings(action="ignore"):  # such as of a correlation with a constant
            scores = metric(train.y, Predictions(mean=_for_each(constants, train)), train.weights)
        constants = constants[[np.argmin(-scores if metric.higher_is_better else scores)]]
    return lambda rows: Predictions(mean=_for_each(constants, rows))


def _blank(rows: Rows) -> Rows:
    return rows.with_X(np.zeros((len(rows), 1)))


def _for_each(constants: Array, rows: Rows) -> Array:
    return np.repeat(constants[:, None], len(rows), axis=1)


def _scaled(own: Predictions, baseline: Predictions) -> Predictions:
    """Predictions pulled toward the baseline or pushed away: an overfitted model's are too bold."""
    if own.mean is not None:
        return Predictions(mean=baseline.mean + np.multiply.outer(_SCALES, (own.mean - baseline.mean)[0]))
    prior = baseline.probabilities()
    shares = np.maximum(prior + np.multiply.outer(_SCALES, (own.probabilities() - prior)[0]), 0)
    return Predictions(probability=shares / shares.sum(axis=2, keepdims=True))


def _own(knob: Knob, fits: list[_Fit]) -> Any:
    """The value that the model in hand has."""
    if knob.regularizer.name == "alpha" and isinstance(knob.value, str):  # the model chose it
        return float(np.median(np.array([fit.chosen_alpha for fit in fits])))
    if knob.regularizer.name == "n_estimators" and knob.value is None:
        return 100  # XGBoost's default
    return knob.value


def _score_path(knob: Knob, values: list[Any], trial: Trial) -> Scored:
    train = trial.train
    return trial.score(knob.path(values, train), train)
