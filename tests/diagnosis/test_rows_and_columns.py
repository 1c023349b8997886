"""Learning curves, selection stability and collinearity."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import taut


def linear(n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, X[:, :3].sum(axis=1) + rng.normal(size=n)


def test_more_rows_help_only_where_they_are_few():
    few, many = (taut.learning_curve(Ridge(), *linear(n, p)) for n, p in [(250, 100), (3000, 3)])
    assert few.more_rows_help
    assert not many.more_rows_help
    assert many.sizes.tolist() == [150, 300, 600, 1200, 2400]


def test_fewer_rows_are_given_a_stronger_penalty():
    curve = taut.learning_curve(Lasso(), *linear(1000, 40), sizes=[0.05, 1.0])
    assert curve.chosen[0] > 2 * curve.chosen[1]


def test_the_full_size_is_plain_cross_validation():
    X, y = linear(100, 5)
    curve = taut.learning_curve(Ridge(30), X, y, cv=KFold(5), retune=False)
    scores = cross_val_score(Ridge(30), X, y, scoring="neg_mean_squared_error")
    assert curve.mean[-1] == pytest.approx(-scores.mean())


def test_small_samples_keep_a_rare_class():
    X, y = linear(300, 3)
    curve = taut.learning_curve(taut.PenalizedClassifier(alphas=10), X, y > np.sort(y)[-9], cv=3)
    assert np.isfinite(curve.mean).all()


def test_real_variables_are_stable_and_a_category_is_one():
    X, y = linear(300, 8)
    city = np.array(["Oslo", "Rome", "Lima"])[np.arange(300) % 3]
    frame, y = pl.DataFrame(X, list("abcdefgh")).with_columns(city=city), y + 2 * (city == "Oslo")
    y[7] = np.nan
    found = taut.stability(taut.PenalizedRegressor(rule="one_se"), frame, y, n_rounds=20)
    assert sorted(found.stable) == ["a", "b", "c", "city"]
    assert len(found.frequency) == 9
    assert sum(found.frequency.values()) == pytest.approx(found.counts.mean())


def test_twins_split_the_votes():
    X, y = linear(200, 4)
    X[:, 3] = X[:, 0] + 0.01 * X[:, 3]
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier(max_depth=1))
    frequency = taut.stability(model, X, X[:, 0] + y / 10 > 0, n_rounds=40).frequency
    assert frequency["x0"] + frequency["x3"] == 1
    assert min(frequency["x0"], frequency["x3"]) > 0


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_groups_include_a_total_and_its_parts(layout):
    X = linear(300, 10)[0]
    X[:, 4], X[:, 6], X[:, 9] = X[:, :4].sum(axis=1), 1e6 * X[:, 5] + 1e5 * X[:, 6], 0.1
    found = taut.collinearity(layout(X))
    assert found.groups == [["x0", "x1", "x2", "x3", "x4"], ["x5", "x6"]]
    assert found.vif["x4"] == np.inf
    assert found.vif["x7"] < 1.1


def test_vif_equals_the_inverse_correlation_and_weights_repeat_rows():
    X, weights = linear(60, 5)[0].cumsum(axis=1), np.arange(60) % 3
    expected = np.linalg.inv(np.corrcoef(X.repeat(weights, axis=0).T)).diagonal()
    np.testing.assert_allclose(list(taut.collinearity(X, sample_weight=weights).vif.values()), expected)


def test_wide_data_finds_twins_and_nothing_by_chance():
    X = linear(40, 500)[0]
    X[:, 400] = 0.1 * X[:, 400] - X[:, 7]
    assert taut.collinearity(X).groups == [["x7", "x400"]]


def test_the_levels_of_one_category_are_not_a_group():
    levels = np.r_[["a"] * 2, np.tile(["b", "c"], 99)]
    assert taut.collinearity(pl.DataFrame({"kind": levels, "x": linear(200, 3)[1]})).groups == []


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda X, y: taut.learning_curve(Ridge(), X, y, sizes=[10, 900]), "sizes"),
        (lambda X, y: taut.learning_curve(Ridge(), X, y, "alpha", retune=False), "retune"),
        (lambda X, y: taut.stability(Lasso(), X, y, fraction=1), "fraction"),
        (lambda X, y: taut.stability(KNeighborsRegressor(), X, y), "coef_"),
        (lambda X, y: taut.collinearity(X, threshold=90), "threshold"),
        (lambda X, y: taut.collinearity(np.where(X > 2, np.nan, X)), "NaN"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(*linear(50, 3))
