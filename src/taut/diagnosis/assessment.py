"""`assess`: is this model overfitting, and what should be done?"""

import warnings
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from taut.diagnosis.held_out import Scored, Trial, joined, repeatable, trials
from taut.diagnosis.levers import knobs_to_try, ridge_stand_in, values_around
from taut.diagnosis.nested import assess_path
from taut.diagnosis.verdict import RIDGE, Assessment, Lever, judge
from taut.estimators.base import Penalized
from taut.selection import Metric, Predictions, resolve_metric
from taut.support.progress import task
from taut.support.threads import threads
from taut.support.types import Array
from taut.tuning import Knob, Rows, default_metric, find_knob, fit_on, predictions_of, spread_work
from taut.tuning.fitting import last_step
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
        rows = {"sample_weight": sample_weight, "offset": offset, "strata": strata, "groups": groups}
        settings = {
            name: value
            for name, value in {"cv": cv, "metric": metric, "n_jobs": n_jobs}.items()
            if value is not None
        }
        return _assess_penalized(estimator, X, y, rows | settings | {"random_state": random_state})
    if offset is not None or strata is not None:
        raise ValueError("offset and strata need a Penalized estimator alone, with no param or values.")
    table = Rows.of(estimator, X, y, sample_weight, groups)
    metric = default_metric(estimator) if metric is None else resolve_metric(metric)
    knobs, ridge = knobs_to_try(estimator), ridge_stand_in(estimator)
    if param is not None or values is not None:
        knobs, ridge = [find_knob(estimator, param)], None
    folds = trials(table, _FOLDS if cv is None else cv, metric, random_state)
    with threads(n_jobs), task("Assessing", len(folds) * (1 + len(knobs) + bool(ridge))) as advance:
        run = partial(spread_work, items=folds, done=lambda: advance(1))
        fits = run(
            partial(_fit_fold, estimator, not (knobs or ridge)),
            releases_gil=bool(knobs) and knobs[0].regularizer.releases_gil,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about settings that the user did not ask for
            levers = [_lever(knob, values, fits, folds, run) for knob in knobs]
            if ridge:
                alphas = ridge.grid(table)
                scored = run(partial(_score_path, ridge, alphas), releases_gil=True)
                levers.append(Lever("alpha", alphas, len(alphas), *joined(folds, scored), RIDGE))
    if fits[0].scaled is not None:
        levers = [
            Lever("scale", _SCALES, _SCALES.index(1), *joined(folds, [fit.scaled for fit in fits]), _SCALING)
        ]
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
    if (
        not type(estimator).__module__.startswith("taut.estimators")
        or getattr(estimator, "costs", None) is not None
    ):
        return False
    return isinstance(estimator.alpha, Real) or estimator.alpha == "cv"


def _assess_penalized(estimator: Any, X: Any, y: Any, given: dict[str, Any]) -> Assessment:
    options = estimator.get_params(deep=False) | given
    options.pop("costs", None)
    if options["family"] == "auto":
        labels = {
            label for label in np.ravel(y).tolist() if label is not None and str(label == label) == "True"
        }
        options["family"] = "multinomial" if len(labels) > 2 else "binomial"
    options["cv"] = _FOLDS if options["cv"] is None else options["cv"]
    options["alpha"] = None if options["alpha"] == "cv" else options["alpha"]
    return assess_path(X, y, **options)


class _Fit(NamedTuple):
    model: Scored
    baseline: Scored
    scaled: Any  # a `Scored` along `_SCALES`, for a model that has no other regularizer
    predictions: Array
    chosen_alpha: float | None


def _fit_fold(estimator: Any, scale: bool, trial: Trial) -> _Fit:
    train = trial.train
    fitted, baseline = fit_on(estimator, train), _baseline(estimator, train, trial.metric)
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


def _baseline(estimator: Any, train: Rows, metric: Metric) -> Any:
    """The best prediction that ignores X."""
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


def _lever(knob: Knob, given: Any, fits: list[_Fit], folds: list[Trial], run: Any) -> Lever:
    own = knob.value
    if knob.regularizer.name == "alpha" and isinstance(own, str):  # the model chose it
        own = float(np.median(np.array([fit.chosen_alpha for fit in fits])))
    if own is None and knob.regularizer.name == "n_estimators":
        own = 100  # XGBoost's default
    values, position = values_around(knob, own, given, folds[0].rows)
    scored = run(partial(_score_path, knob, values), releases_gil=knob.regularizer.releases_gil)
    return Lever(knob.label, values, position, *joined(folds, scored))


def _score_path(knob: Knob, values: list[Any], trial: Trial) -> Scored:
    train = trial.train
    return trial.score(knob.path(values, train), train)
