import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import taut
from taut.diagnosis import assess_path


def linear(seed, n=100, p=60):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X[:, :6].sum(axis=1) + rng.normal(size=n)


def curved(seed, n=400):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 2))
    return X, 2 * np.sin(3 * X[:, 0]) + 2 * X[:, 1] + rng.normal(size=n)


def classes(seed):
    X, y = curved(seed)
    return X, np.where(y > 0, "up", "down")


@pytest.mark.parametrize(
    ("data", "model", "verdict"),
    [
        (linear, taut.PenalizedRegressor(alpha=1.0), "underfitting"),
        (linear, taut.PenalizedRegressor(alpha=1e-4), "overfitting"),
        (linear, taut.PenalizedRegressor(), "about right"),
        (curved, DecisionTreeRegressor(max_depth=1), "underfitting"),
        (curved, DecisionTreeRegressor(), "overfitting"),
        (curved, DecisionTreeRegressor(max_depth=4), "about right"),
        (classes, KNeighborsClassifier(250), "underfitting"),
        (classes, KNeighborsClassifier(1), "overfitting"),
        (classes, KNeighborsClassifier(20), "about right"),
        (linear, LinearRegression(), "overfitting"),
        (linear, taut.PenalizedRegressor(penalty="none"), "overfitting"),
    ],
)
def test_planted_cases_get_their_verdict(data, model, verdict):
    verdicts = [taut.assess(model, *data(seed)).verdict for seed in range(10)]
    assert verdicts.count(verdict) >= 9, verdicts


@pytest.mark.parametrize(
    "model", [taut.PenalizedRegressor(), taut.PenalizedClassifier(alphas=20), Ridge(), LinearRegression()]
)
def test_pure_noise_has_no_signal(model):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 10_000)), rng.normal(size=60)
    found = taut.assess(model, X, y > 0 if hasattr(model, "costs") else y)
    assert found.verdict == "no signal"
    assert found.error > found.baseline - 2 * found.se


def test_one_confident_mistake_does_not_hide_skill():
    side = np.arange(60) % 2
    X = 2.0 * side[:, None] - 1
    X[0] = 4
    found = taut.assess(taut.PenalizedClassifier(alphas=[0.05]), X, side)
    assert found.baseline - found.error < 2.5 * found.se
    assert found.verdict == "about right"


def test_a_large_gap_alone_is_not_overfitting():
    X, y = linear(0, 200, 6)
    booster = GradientBoostingRegressor(n_estimators=80)
    found = taut.assess(booster, X, y, cv=3)
    assert found.train_error < found.error / 5
    assert found.verdict == "about right"


def test_error_and_baseline_equal_plain_cross_validation():
    (X, y), weights = linear(0), np.arange(100) % 3
    folds = list(KFold(4).split(X))
    found = taut.assess(Ridge(), X, y, cv=folds, sample_weight=weights)
    own, null = np.empty((2, 100))
    for train, test in folds:
        own[test] = Ridge().fit(X[train], y[train], weights[train]).predict(X[test])
        null[test] = np.average(y[train], weights=weights[train])
    assert found.error == pytest.approx(np.average((y - own) ** 2, weights=weights))
    assert found.baseline == pytest.approx(np.average((y - null) ** 2, weights=weights))
    np.testing.assert_allclose(found.predictions, own[found.rows])


def test_a_search_is_repeated_inside_each_fold():
    (X, y), search = linear(0, 60, 10), GridSearchCV(Ridge(), {"alpha": [1, 10, 100]}, cv=3)
    scores = cross_validate(search, X, y, cv=KFold(3), scoring="neg_mean_squared_error")
    assert taut.assess(search, X, y, cv=KFold(3)).error == pytest.approx(-scores["test_score"].mean())


def test_the_suggestion_does_better():
    X, y = curved(0)
    model = make_pipeline(PolynomialFeatures(1), LinearRegression())
    before = taut.assess(model, X, y)
    assert before.verdict == "underfitting"
    assert taut.assess(model.set_params(**before.suggestion), X, y).error < 0.8 * before.error


class Interpolator(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.coef_ = np.linalg.lstsq(X, y)[0]
        return self

    def predict(self, X):
        return X @ self.coef_


def test_a_model_with_no_known_regularizer_gets_a_verdict():
    assert taut.assess(Interpolator(), *linear(0, 150, 100)).verdict == "overfitting"
    assert taut.assess(Interpolator(), *linear(0, 150, 6)).verdict == "about right"


@pytest.mark.parametrize("model", [KNeighborsRegressor(1), taut.PenalizedRegressor()])
def test_groups_stop_copies_from_passing_as_skill(model):
    rng, groups = np.random.default_rng(0), np.arange(200) // 5
    X, y = rng.normal(size=(40, 60))[groups], rng.normal(size=40)[groups]
    assert taut.assess(model, X, y).verdict != "no signal"
    assert taut.assess(model, X, y, groups=groups).verdict == "no signal"


def test_the_baseline_suits_the_metric():
    X, y = linear(0, 101, 6)
    y, split = np.exp(y), [(np.arange(61), np.arange(61, 101))]
    found = taut.assess(Ridge(), X, y, cv=split, metric="mae")
    assert found.baseline == pytest.approx(np.abs(y[61:] - np.median(y[:61])).mean())


def test_held_out_rows_have_no_say_in_alpha():
    (X, y), split = linear(0), [(np.arange(70), np.arange(70, 100))]
    spoilt = np.r_[y[:70], -y[70:]]
    one, other = (assess_path(X, target, split, alphas=np.geomspace(3, 0.01, 30)) for target in (y, spoilt))
    assert one.curve.best != other.curve.best
    np.testing.assert_allclose(one.predictions, other.predictions)


@pytest.mark.parametrize(
    "family", ["gaussian", "huber", "poisson", "binomial", "multinomial", "cox", "squared_hinge"]
)
def test_each_family_predicts_as_a_refit_does(family):
    rng = np.random.default_rng(0)
    X, offset, weights = rng.normal(size=(150, 4)), rng.normal(size=150) / 3, rng.integers(1, 4, 150)
    latent = X[:, 0] - X[:, 1] + rng.normal(size=150) / 2
    y = {
        "poisson": rng.poisson(np.exp(latent)),
        "multinomial": np.digitize(latent, [-1, 1]),
        "cox": np.column_stack([np.exp(-latent), rng.random(150) < 0.8]),
    }.get(family, latent + 50 if family in ("gaussian", "huber") else latent > 0)
    offset = np.outer(offset, [1, 0, -1]) if family == "multinomial" else offset
    options = {"family": family, "alphas": [0.02]}
    found = assess_path(X, y, 3, sample_weight=weights, offset=offset, **options)
    train, test = found.curve.folds[0]
    refit = taut.fit_path(X[train], y[train], sample_weight=weights[train], offset=offset[train], **options)
    ratio = found.predictions[: len(test)] / refit[0].predict(X[test], offset=offset[test])
    np.testing.assert_allclose(ratio, 1, atol=1e-4)
    assert found.error == pytest.approx(found.curve.mean[0], rel=1e-5)
    assert found.error < found.baseline


def test_a_frame_with_gaps_in_y_and_a_rare_class():
    X, y = linear(0, 90, 6)
    labels = np.where(y > 0, "up", "down").astype(object)
    labels[[3, 4]], labels[[0, 50]] = "rare", None
    found = taut.assess(taut.PenalizedClassifier(alphas=10), pl.DataFrame(X), labels)
    assert sorted(found.rows) == [row for row in range(90) if row not in (0, 50)]
    of_truth = found.predictions[labels[found.rows, None] == found.curve.path.classes]
    assert found.error == pytest.approx(-2 * np.log(of_truth).mean())


def test_time_order_and_several_penalties():
    found = assess_path(*linear(0, 120, 10), taut.TimeOrdered(3), l1_ratio=[0.2, 1], alphas=20, rule="one_se")
    assert found.rows.tolist() == list(range(30, 120))
    assert found.tuning_score == found.curve.mean[found.curve.index("one_se")]
    assert found.error < found.baseline / 2


def test_a_large_table_holds_out_only_enough_rows():
    found = assess_path(*linear(0, 50_000, 6))
    assert len(found.rows) == 10_000
    assert found.error == pytest.approx(1, abs=3 * found.se)


def test_a_penalized_model_in_a_pipeline_keeps_its_deviance():
    X, latent = linear(0, 100, 6)
    y, model = (
        np.random.default_rng(0).poisson(np.exp(latent / 3)),
        taut.PenalizedRegressor("poisson", alpha=0.05),
    )
    alone, piped = (taut.assess(one, X, y) for one in (model, make_pipeline(StandardScaler(), model)))
    assert (piped.error, piped.baseline) == pytest.approx((alone.error, alone.baseline), rel=1e-5)


def test_assess_path_does_not_import_scikit_learn():
    code = "import sys; from taut.diagnosis import assess_path; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (Ridge, {}, "instance"),
        (Ridge(), {"offset": np.zeros(100)}, "offset"),
        (Ridge(), {"param": "alpah"}, "alpha"),
        (Ridge(), {"metric": "auc"}, "classes"),
        (KNeighborsRegressor(), {"sample_weight": np.ones(100)}, "sample_weight"),
    ],
)
def test_bad_arguments_are_named(model, options, cause):
    with pytest.raises(ValueError, match=cause):
        taut.assess(model, *linear(0), **options)


@pytest.mark.parametrize("model", [Ridge(), KNeighborsRegressor(10), taut.PenalizedRegressor()])
@pytest.mark.parametrize("place", ["y", "X"])
def test_one_gross_outlier_neither_hides_a_signal_nor_makes_one(model, place):
    X, y = linear(0, 200, 8)
    noise = np.random.default_rng(1).normal(size=200)
    if place == "X":
        X[17, 0] = 1e4
    else:
        y[17] = noise[17] = 1e4
    found = taut.assess(model, X, y)
    assert found.verdict == "about right"
    assert found.error == pytest.approx(np.mean((y[found.rows] - found.predictions) ** 2))
    assert ("row 17" in found.reason) == (found.error > 0.9 * found.baseline)
    assert ("row 17" in found.reason) != ("Keep this strength" in found.next_step)
    assert taut.assess(model, X, noise).verdict == "no signal"
