import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import taut
from taut.tuning import Rows, find_knob, fit_on, predictions_of

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 4))
SIGNAL = X[:, 0] + rng.normal(size=80)
WEIGHTS = rng.uniform(0.5, 2, 80)
FOLDS = [(np.arange(80) % 3 != k, np.arange(80) % 3 == k) for k in range(3)]
ALPHAS = [0.2, 0.05, 0.01]
CASES = [
    (taut.PenalizedRegressor(), "gaussian", SIGNAL),
    (taut.PenalizedRegressor("poisson"), "poisson", rng.poisson(np.exp(SIGNAL / 2))),
    (taut.PenalizedClassifier(), "binomial", np.where(SIGNAL > 0, "yes", "no")),
    (taut.PenalizedClassifier(), "multinomial", np.digitize(SIGNAL, [-1, 1])),
    (taut.PenalizedClassifier("squared_hinge"), "squared_hinge", SIGNAL > 0),
    (taut.PenalizedCox(metric="c_index"), "cox", np.c_[np.exp(-SIGNAL), rng.random(80) < 0.8]),
]


@pytest.mark.parametrize(("model", "family", "y"), CASES, ids=[case[1] for case in CASES])
def test_the_curve_is_that_of_cv_path_alone_or_in_a_pipeline(model, family, y):
    expected = taut.cv_path(
        X, y, FOLDS, None, model.metric, family=family, alphas=ALPHAS, sample_weight=WEIGHTS
    )
    for estimator in model, make_pipeline(FunctionTransformer(), model):
        curve = taut.tune(estimator, X, y, values=ALPHAS[::-1], cv=FOLDS, sample_weight=WEIGHTS)
        np.testing.assert_allclose([curve.mean, curve.se], [expected.mean, expected.se], rtol=1e-4)
        rows = Rows.of(estimator, X, y, WEIGHTS)
        np.testing.assert_allclose(
            predictions_of(fit_on(clone(curve.estimator), rows), rows).responses(),
            find_knob(estimator).path([curve.best], rows)(rows.unseen(X)).responses(),
        )


def test_each_l1_ratio_gets_its_own_alpha():
    curve = taut.tune(taut.PenalizedRegressor(alphas=10), X, SIGNAL, "l1_ratio", [0.1, 1.0], FOLDS)
    for ratio, settings, mean in zip(curve.values, curve.settings, curve.mean, strict=True):
        expected = taut.cv_path(X, SIGNAL, FOLDS, l1_ratio=ratio, alphas=10)
        assert (settings["alpha"], mean) == pytest.approx((expected.best, expected.mean.min()), rel=1e-5)


@pytest.mark.parametrize(("model", "family", "y"), CASES[:4], ids=[case[1] for case in CASES[:4]])
def test_a_frame_is_predicted_as_the_estimator_predicts_it(model, family, y):
    frame = pl.DataFrame({"x": X[:, 0], "level": np.where(X[:, 1] > 0, "a", "b")})
    rows, knob = Rows.of(model, frame, y), find_knob(model)
    fitted = knob.at(0.02).fit(frame, y)
    field, predict = ("mean", "predict") if rows.classes is None else ("probability", "predict_proba")
    for predictions in knob.path([0.1, 0.02], rows)(rows), predictions_of(fitted, rows):
        np.testing.assert_allclose(
            getattr(predictions, field)[-1], getattr(fitted, predict)(frame), atol=1e-5
        )


def test_the_estimators_own_folds_and_rule_are_kept():
    model = taut.PenalizedRegressor(cv=taut.TimeOrdered(3), rule="one_se")
    curve, expected = taut.tune(model, X, SIGNAL), clone(model).fit(X, SIGNAL)
    np.testing.assert_array_equal(curve.mean, expected.curve_.mean)
    assert curve.params == {"alpha": expected.alpha_}
    assert not curve.estimator.idle_options()


def test_offset_and_strata_reach_the_fit():
    rows, y = {"offset": X[:, 1], "strata": np.arange(80) % 2}, CASES[-1][2]
    curve = taut.tune(taut.PenalizedCox(), X, y, values=ALPHAS, cv=FOLDS, **rows)
    np.testing.assert_allclose(
        curve.mean, taut.cv_path(X, y, FOLDS, family="cox", alphas=ALPHAS, **rows).mean
    )
    with pytest.raises(ValueError, match="offset and strata need"):
        taut.tune(taut.PenalizedCox(), X, y, "l1_ratio", **rows)


def test_time_and_event_are_found_by_name_behind_a_pipeline():
    model, y = make_pipeline(FunctionTransformer(), taut.PenalizedCox()), CASES[-1][2]
    named = pl.DataFrame({"event": y[:, 1], "time": y[:, 0]})
    np.testing.assert_array_equal(*(taut.tune(model, X, one, values=ALPHAS).mean for one in (y, named)))


def test_late_starts_are_scored_alike_behind_a_pipeline():
    model, y = CASES[-1][0], np.column_stack([CASES[-1][2][:, 0] * WEIGHTS / 3, CASES[-1][2]])
    faces = model, make_pipeline(FunctionTransformer(), model)
    np.testing.assert_allclose(*(taut.tune(one, X, y, values=ALPHAS, cv=FOLDS).mean for one in faces))
