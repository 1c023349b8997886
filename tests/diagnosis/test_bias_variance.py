import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import Lasso, Ridge, RidgeCV
from sklearn.tree import DecisionTreeClassifier

import taut
from taut.diagnosis.decomposition import Tally, Targets, decomposed

X = np.random.default_rng(0).normal(size=(30, 4)) * [1, 2, 3, 4] + 1
TERMS = ("bias2", "variance", "noise", "error")


def truth(X):
    return X[:, 0] + np.sin(X[:, 1])


FIXED = taut.Simulation(lambda rng, n: X, truth, 1.5, 30)


class Shrunk(RegressorMixin, BaseEstimator):
    """Least squares through the origin, times `factor`."""

    def __init__(self, factor=1.0):
        self.factor = factor

    def fit(self, X, y):
        self.coef_ = self.factor * np.linalg.solve(X.T @ X, X.T @ y)
        return self

    def predict(self, X):
        return X @ self.coef_


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_formulas_equal_the_hat_matrix(standardize, fit_intercept):
    options = {"alphas": [5, 0.3, 0], "standardize": standardize, "fit_intercept": fit_intercept}
    hats = np.array([taut.fit_path(X, unit, penalty="ridge", **options).predict(X) for unit in np.eye(30)]).T
    exact = taut.exact_bias_variance(X, truth, 1.5, **options)
    np.testing.assert_allclose(exact.bias2, np.mean((hats @ truth(X) - truth(X)) ** 2, axis=1), rtol=1e-6)
    np.testing.assert_allclose(exact.variance, 1.5**2 * np.sum(hats**2, axis=(1, 2)) / 30, rtol=1e-6)


def test_least_squares_counts_only_independent_columns():
    twice = np.column_stack([X * 1e-12, X[:, 0], np.full(30, 0.1)])
    assert taut.exact_bias_variance(twice, truth(X), 2.0).variance == pytest.approx(4 * 5 / 30)


def test_the_simulation_agrees_with_the_formulas():
    alphas = [0.01, 10, 1]
    found = taut.bias_variance(taut.PenalizedRegressor(penalty="ridge"), FIXED, values=alphas)
    exact = taut.exact_bias_variance(X, truth, 1.5, alphas)
    assert found.values.tolist() == exact.values.tolist() == [10, 1, 0.01]
    for term in TERMS:
        gap = np.abs(getattr(found, term) - getattr(exact, term))
        assert (gap <= 3 * getattr(found, f"{term}_se") + 1e-12).all()


@pytest.mark.parametrize("is_fixed", [True, False])
def test_intervals_cover_at_their_rate(is_fixed):
    world = taut.Simulation(
        lambda rng, n: X if is_fixed else rng.normal(size=(n, 4)), lambda X: X[:, 0], 1, 30
    )
    bias2, variance = (np.mean(X[:, 0] ** 2) / 4, 4 / 30 / 4) if is_fixed else (1 / 4, 4 / (30 - 4 - 1) / 4)
    runs = [taut.bias_variance(Shrunk(0.5), world, 40, n_test=150, random_state=seed) for seed in range(200)]
    for term, value in {"bias2": bias2, "variance": variance, "error": bias2 + variance + 1}.items():
        covered = [abs(getattr(run, term) - value) < 1.96 * getattr(run, f"{term}_se") for run in runs]
        assert 0.89 <= np.mean(covered) <= 0.99, term


def test_few_rounds_do_not_pass_variance_off_as_bias():
    world = taut.Simulation(lambda rng, n: X, lambda X: X[:, 0], 1, 30)
    found = [taut.bias_variance(Shrunk(), world, 4, random_state=seed).bias2 for seed in range(200)]
    assert abs(np.mean(found)) < 0.005  # uncorrected, it would be 0.033


def test_the_path_equals_one_fit_for_each_value():
    source = FIXED.draw()
    along = taut.bias_variance(Lasso(tol=1e-12), source, 20, values=[1, 0.1])
    for k, alpha in enumerate(along.values):
        one = taut.bias_variance(Lasso(alpha, tol=1e-12), source, 20)
        assert (one.bias2, one.variance) == pytest.approx((along.bias2[k], along.variance[k]), rel=1e-5)


def test_real_data_keeps_noise_inside_bias_unless_told():
    y = np.random.default_rng(0).normal(size=200)
    source = np.zeros((200, 1)), y
    plain, told = (taut.bias_variance(DummyRegressor(), source, 400, noise_sd=sd) for sd in (None, 0.5))
    assert plain.noise is None
    assert plain.variance == pytest.approx(y.var() / 200, rel=0.2)
    assert plain.bias2 == pytest.approx(y.var(), rel=0.03)
    assert (told.bias2, told.noise, told.error) == pytest.approx((plain.bias2 - 0.25, 0.25, plain.error))
    assert "bias² + noise" in repr(plain)


def test_whole_groups_are_resampled():
    means, groups = np.random.default_rng(0).normal(size=40), np.arange(200) // 5
    found = taut.bias_variance(DummyRegressor(), (np.zeros((200, 1)), means[groups]), 400, groups=groups)
    assert found.variance == pytest.approx(means.var() / 40, rel=0.2)


@pytest.mark.parametrize("model", [RidgeCV(np.geomspace(1e-2, 1e5, 15)), taut.PenalizedRegressor(alphas=20)])
def test_copies_of_a_row_do_not_fool_a_models_own_tuning(model):
    rng = np.random.default_rng(0)
    found = taut.bias_variance(model, (rng.normal(size=(60, 40)), rng.normal(size=60)), 20)
    assert found.variance < 0.15  # with copies on both sides of its splits, RidgeCV has 0.32


def test_zero_one_loss_adds_up():
    rounds, target = np.array([[0, 0, 0, 0, 1], [1, 1, 1, 0, 0]]).T, np.array([[1.0, 0], [1, 0]])
    batches = [Tally.empty(1, target) for _ in rounds]
    for batch, labels in zip(batches, rounds, strict=True):
        batch.add(labels[None], target, slice(None), votes=True)
    found = decomposed(batches, Targets(target, None, np.ones(2), None), votes=True)
    names = "error", "bias2", "variance_unbiased", "variance_biased"
    assert [found[name][0] for name in names] == pytest.approx([0.4, 0.5, 0.1, 0.2])


@pytest.mark.parametrize(("metric", "noise", "error"), [("error", 0.3, 0.42), ("brier", 0.21, 0.42)])
def test_a_guessing_classifier_on_known_probabilities(metric, noise, error):
    world = taut.Simulation(lambda rng, n: rng.random((n, 1)), lambda X: np.full(len(X), 0.3), 0, 200)
    found = taut.bias_variance(DummyClassifier(strategy="stratified"), world, metric=metric, n_test=100)
    assert found.noise == pytest.approx(noise)
    assert found.bias2 == pytest.approx(0, abs=0.002)  # each round has a seed of its own
    assert found.error == pytest.approx(error, abs=0.01)


def test_a_deeper_tree_trades_bias_for_variance():
    columns = np.random.default_rng(0).random((200, 2))
    labels = np.array(["a", "b", "c"])[np.digitize(columns.sum(axis=1), [0.7, 1.3])]
    found = taut.bias_variance(DecisionTreeClassifier(), (columns, labels), 40, "max_depth", [None, 1])
    assert found.bias2[0] > 2 * found.bias2[1]
    assert found.best is None
    np.testing.assert_allclose(found.error, found.bias2 + found.variance_unbiased - found.variance_biased)


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (X, {}, "source"),
        (FIXED, {"n_rounds": 1}, "n_rounds"),
        (FIXED, {"noise_sd": 1}, "real data"),
        (FIXED, {"metric": "error"}, "metric"),
        (FIXED.draw(), {"noise_sd": -1}, "noise_sd"),
        (taut.Simulation(lambda rng, n: X, truth, 1, 20), {}, "draw_x"),
        (taut.Simulation(lambda rng, n: X, lambda X: np.full(30, np.nan), 1, 30), {}, "truth"),
    ],
)
def test_bad_arguments_are_named(source, options, cause):
    with pytest.raises(ValueError, match=cause):
        taut.bias_variance(Ridge(), source, **options)
