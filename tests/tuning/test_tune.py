import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.naive_bayes import CategoricalNB, MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import taut
from taut.tuning import Regularizer, Rows, find_knob, geometric, known_params, scoring

rng = np.random.default_rng(1)
X = rng.normal(size=(90, 3))
y = X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * rng.normal(size=90)
FOLDS = KFold(3, shuffle=True, random_state=0)


def refits(estimator, grid):
    search = GridSearchCV(estimator, grid, scoring="neg_mean_squared_error", cv=FOLDS, refit=False)
    return -search.fit(X, y).cv_results_["mean_test_score"]


class Shrunk(RegressorMixin, BaseEstimator):
    """Predicts the first column over 1 + alpha. It fails at 7, and gives NaN at 5."""

    seen: ClassVar[list] = []

    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def regularizers(self):
        return [Regularizer("alpha", [25.0, 100.0, 50.0], True, extend=geometric(1e-3))]

    def fit(self, X, y, groups=None):
        if self.alpha == 7:
            raise RuntimeError("seven")
        self.seen.append(groups)
        return self

    def predict(self, X):
        return X[:, 0] * (np.nan if self.alpha == 5 else 2 / (1 + self.alpha))


def test_scaling_is_learned_inside_each_fold():
    x, target = np.array([[1], [2], [3], [4], [5], [60.0]]), [1, 3, 2, 5, 4, 6]
    folds = [(np.flatnonzero(np.arange(6) % 3 != k), np.array([k, k + 3])) for k in range(3)]
    curve = taut.tune(make_pipeline(StandardScaler(), Ridge()), x, target, values=[4.0], cv=folds)
    assert curve.mean[0] == pytest.approx(68.705491)


def test_a_step_of_a_pipeline_is_tuned_by_refits():
    model = make_pipeline(StandardScaler(), PolynomialFeatures(), LinearRegression())
    curve = taut.tune(model, X, y, "polynomialfeatures__degree", [3, 1, 2], FOLDS)
    assert curve.values.tolist() == [1, 2, 3]
    np.testing.assert_allclose(curve.mean, refits(model, {curve.param: [1, 2, 3]}))
    assert curve.estimator[1].degree == curve.best
    assert not hasattr(model[0], "mean_")


def test_a_model_inside_a_wrapper_gets_no_shortcut():
    tree = DecisionTreeRegressor(random_state=0)
    model = make_pipeline(StandardScaler(), TransformedTargetRegressor(tree, transformer=StandardScaler()))
    curve = taut.tune(model, X, y, values=[0.1, 0.02], cv=FOLDS)
    assert curve.param == known_params(model)[0] == "transformedtargetregressor__regressor__ccp_alpha"
    np.testing.assert_allclose(curve.mean, refits(model, {curve.param: [0.1, 0.02]}))


def test_two_regularizers_give_a_heat_map():
    grid = {"alpha": [10.0, 1.0, 0.1], "gamma": [0.1, 1.0]}
    surface = taut.tune(KernelRidge(kernel="rbf"), X, y, values=grid, cv=FOLDS)
    expected = refits(KernelRidge(kernel="rbf"), grid).reshape(3, 2)
    np.testing.assert_allclose(surface.table, expected)
    i, j = np.unravel_index(expected.argmin(), expected.shape)
    assert (
        surface.best == (grid["alpha"][i], grid["gamma"][j]) == tuple(surface.params[name] for name in grid)
    )
    np.testing.assert_allclose(surface.plot(Figure().subplots()).images[0].get_array(), expected.T)
    assert "Chosen: alpha=" in repr(surface)


def test_a_shortcut_serves_each_setting_of_an_earlier_step():
    model = make_pipeline(PolynomialFeatures(), KNeighborsRegressor())
    grid = {"kneighborsregressor__n_neighbors": [9, 3], "polynomialfeatures__degree": [1, 2]}
    surface = taut.tune(model, X, y, list(grid), list(grid.values()), FOLDS)
    np.testing.assert_allclose(surface.table.ravel(), refits(model, grid))


def test_an_automatic_grid_is_extended_and_a_given_one_is_not():
    curve = taut.tune(Shrunk(), X, X[:, 0])
    assert curve.values[:3].tolist() == [100, 50, 25]
    assert 0.5 < curve.best < 2
    assert curve.values[-1] < curve.best
    assert len(taut.tune(Shrunk(), X, X[:, 0], values=[100, 50]).values) == 2


def test_boosting_goes_on_while_it_helps_and_no_longer():
    booster = GradientBoostingRegressor(max_depth=1, learning_rate=0.3)
    signal, noise = (
        taut.tune(booster, X, t, cv=FOLDS) for t in (np.tanh(X).sum(axis=1), rng.normal(size=90))
    )
    assert noise.values[-1] == 20 < signal.best == signal.estimator.n_estimators_


@pytest.mark.parametrize("metric", ["mse", lambda truth, predicted: np.mean((truth - predicted) ** 2)])
def test_failed_values_are_reported_and_never_chosen(metric):
    with pytest.warns(FitFailedWarning, match="alpha=7 failed: seven"):
        curve = taut.tune(Shrunk(), X, X[:, 0] / 3, values=[9, 7, 5, 0], metric=metric)
    assert np.isnan(curve.mean).tolist() == [False, True, True, False]
    assert (curve.best, len(curve.failures)) == (9, 2)
    with pytest.raises(RuntimeError, match="seven"):
        taut.tune(Shrunk(), X, y, values=[7])


def test_a_value_that_a_shortcut_cannot_take_is_refitted():
    with pytest.warns(FitFailedWarning, match="max_depth"):
        curve = taut.tune(DecisionTreeRegressor(), X, y, "max_depth", [-1, 2, None], FOLDS)
    assert np.isnan(curve.mean).tolist() == [True, False, False]


@pytest.mark.parametrize("rare", ["a", "m", "z"])
@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), MultinomialNB(), LogisticRegression(), RidgeClassifier()]
)
def test_a_class_missing_from_a_training_fold(model, rare):
    labels = np.where(y > 0, "p", "b")
    labels[0] = rare
    values = find_knob(model).grid(Rows.of(model, np.abs(X), labels))[8:10]
    curve = taut.tune(model, np.abs(X), labels, values=values, cv=FOLDS, metric="error")
    fixed = clone(curve.estimator).set_params(**{curve.param: values[1]})
    assert curve.mean[1] == pytest.approx(1 - cross_val_score(fixed, np.abs(X), labels, cv=FOLDS).mean())
    metric = "deviance" if hasattr(model, "predict_proba") else "auc"
    assert np.isfinite(taut.tune(model, np.abs(X), labels, values=values, cv=FOLDS, metric=metric).mean).all()


def test_naive_bayes_answers_for_unseen_words_and_levels():
    texts = pd.Series([f"{'spam' if i % 2 else 'ham'} word{i}" for i in range(20)], index=range(5, 25))
    curve = taut.tune(make_pipeline(CountVectorizer(), MultinomialNB()), texts, np.arange(20) % 2)
    assert curve.estimator.predict(["spam unseen", "ham"]).tolist() == [1, 0]
    levels, labels = np.array([[0], [0], [1], [1], [1], [5]]), np.array([0, 0, 1, 1, 1, 1])
    curve = taut.tune(CategoricalNB(), levels, labels, values=[1.0], cv=2, metric="deviance")
    assert np.isfinite(curve.mean).all()
    joint = np.array([2 / 6 / (2 + 6), 4 / 6 / (4 + 6)])  # prior * alpha / (count + alpha * levels)
    np.testing.assert_allclose(curve.estimator.predict_proba([[9], [-1]]), [joint / joint.sum()] * 2)
    usual = CategoricalNB().fit(levels, labels).predict_proba(levels)
    np.testing.assert_allclose(curve.estimator.predict_proba(levels), usual)


def test_integer_weights_equal_repeated_rows_in_every_step():
    weights, model = rng.integers(1, 4, 90), make_pipeline(StandardScaler(), SVR(gamma=0.5, tol=1e-8))
    copies = np.repeat(np.arange(90), weights)
    folds = list(FOLDS.split(X))
    repeated = [[np.flatnonzero(np.isin(copies, part)) for part in fold] for fold in folds]
    weighted = taut.tune(model, X, y, values=[0.1, 1.0], cv=folds, sample_weight=weights)
    plain = taut.tune(model, X[copies], y[copies], values=[0.1, 1.0], cv=repeated)
    np.testing.assert_allclose([weighted.mean, weighted.se], [plain.mean, plain.se], rtol=1e-4)


def test_groups_reach_the_folds_and_a_model_that_takes_them():
    Shrunk.seen.clear()
    taut.tune(Shrunk(), X, y, values=[1], cv=3, groups=np.arange(90) // 30, n_jobs=1)
    assert sorted(len(np.unique(groups)) for groups in Shrunk.seen) == [2, 2, 2, 3]


def test_rule_seed_frames_and_pickling():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = make_pipeline(StandardScaler(), DecisionTreeRegressor(max_features=2))
    with config_context(transform_output="pandas"):
        first, second = (taut.tune(model, frame, y, rule="one_se", n_jobs=jobs) for jobs in (1, 2))
    np.testing.assert_array_equal(first.mean, second.mean)
    assert first.estimator[-1].ccp_alpha == first.one_se > first.best
    assert first.estimator[-1].feature_names_in_.tolist() == list("abc")
    assert pickle.loads(pickle.dumps(first)).params == first.params


def test_scoring_in_blocks_changes_nothing(monkeypatch):
    whole = taut.tune(DecisionTreeClassifier(), X, y > 0, cv=taut.HoldOut(0.4))
    monkeypatch.setattr(scoring, "_CELLS_AT_ONCE", 500)
    blocks = taut.tune(DecisionTreeClassifier(), X, y > 0, cv=taut.HoldOut(0.4))
    np.testing.assert_allclose([blocks.mean, blocks.se, blocks.train], [whole.mean, whole.se, whole.train])


def test_a_quantile_model_is_scored_by_its_own_loss():
    booster = GradientBoostingRegressor(loss="quantile", alpha=0.8)
    assert taut.tune(booster, X, y, values=[1, 2], cv=2).metric.name == "pinball loss"


def test_a_knob_predicts_unseen_rows_along_its_path():
    knob = find_knob(make_pipeline(StandardScaler(), KNeighborsRegressor()))
    rows = Rows.of(knob.estimator, X[:60], y[:60])
    assert (knob.value, knob.grid(rows)[-1]) == (5, 1)
    expected = [knob.at(k).fit(X[:60], y[:60]).predict(X[60:]) for k in (7, 2)]
    np.testing.assert_allclose(knob.path([7, 2], rows)(rows.unseen(X[60:])).mean, expected)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (LinearRegression(), {}, "give param and values"),
        (DecisionTreeRegressor, {}, "instance"),
        (KernelRidge(), {"param": "gamma"}, "give values"),
        (KernelRidge(kernel="precomputed"), {"param": "alpha"}, "precomputed"),
        (DecisionTreeRegressor(), {"param": "max_dept"}, "Did you mean 'max_depth'"),
        (DecisionTreeRegressor(), {"values": []}, "values must be a list"),
        (DecisionTreeRegressor(), {"param": ["max_depth", "ccp_alpha"], "values": [1, 2, 3]}, "for each"),
        (DecisionTreeRegressor(), {"rule": "worst"}, "rule"),
        (DecisionTreeRegressor(), {"metric": "auc"}, "needs classes"),
        (DecisionTreeRegressor(), {"y": y[1:]}, "y has 89 rows"),
        (DecisionTreeRegressor(), {"y": np.r_[np.nan, y[1:]]}, "row 0 is NaN"),
        (DecisionTreeRegressor(), {"sample_weight": -np.ones(90)}, "sample_weight"),
        (DecisionTreeRegressor(), {"cv": "oob"}, "needs a random forest"),
        (RandomForestRegressor(2), {"cv": "oob", "groups": np.arange(90)}, "leak"),
        (RandomForestRegressor(2, bootstrap=False), {"cv": "oob", "values": [9]}, "bootstrap=True"),
        (DecisionTreeClassifier(), {}, "continuous"),
        (DecisionTreeClassifier(), {"y": np.ones(90)}, "two classes"),
        (DecisionTreeClassifier(), {"y": pd.array(["a", None, "b"] * 30)}, "row 1"),
        (MultinomialNB(), {"y": y > 0}, "Negative values"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        taut.tune(model, X, **{"y": y} | options)
