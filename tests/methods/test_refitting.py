"""Estimators that take more than one solve, against the same steps done by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from sklearn.linear_model import LinearRegression, LogisticRegression

import taut
from taut.families import Cox
from taut.penalties import Garrote, Lq, RelaxedLasso

rng = np.random.default_rng(0)
X = (rng.normal(size=(60, 8)) + 0.6 * rng.normal(size=(60, 1))) * rng.uniform(0.5, 3, 8)
Y = X[:, :3] @ [1.0, -0.7, 0.4] + 2 * rng.normal(size=60)
ALPHAS = [1.0, 0.3, 0.05]


def garrote(X, y, alpha):
    """A function that predicts, by non-negative least squares on the first estimate's terms."""
    (n, p), centre, scale = X.shape, X.mean(axis=0), X.std(axis=0)
    Z, residual = (X - centre) / scale, y - y.mean()
    first = np.linalg.solve(Z.T @ Z + (p + 1) * (p + 1 >= n) * np.eye(p), Z.T @ residual)
    terms = Z * first
    root = np.linalg.cholesky(terms.T @ terms + 1e-10 * np.eye(p))
    factors = nnls(root.T, np.linalg.solve(root, terms.T @ residual - n * alpha))[0]
    return lambda new: y.mean() + (new - centre) / scale @ (factors * first)


@pytest.mark.parametrize("n", [60, 9])
def test_the_garrote_makes_its_first_estimate_in_each_fold(n):
    curve = taut.cv_path(X[:n], Y[:n], cv=3, penalty=Garrote(), alphas=ALPHAS)
    truth = [
        [np.mean((garrote(X[train], Y[train], alpha)(X[test]) - Y[test]) ** 2) for alpha in ALPHAS]
        for train, test in curve.folds
    ]
    assert_allclose(curve.fold_scores, truth, rtol=1e-5)


def relaxed(X, y, alpha, blend, new):
    lasso = taut.fit_path(X, y, alphas=[alpha])[0]
    used = lasso.coef != 0
    return blend * lasso.predict(new) + (1 - blend) * LinearRegression().fit(X[:, used], y).predict(
        new[:, used]
    )


def test_the_relaxed_lasso_is_cross_validated_over_its_blends():
    curve = taut.cv_path(X, Y, cv=3, penalty="relaxed_lasso", alphas=ALPHAS[1:])
    assert [penalty.blend for penalty in curve.candidates] == [1, 0.75, 0.5, 0.25, 0]
    for penalty, one in curve.candidates.items():
        truth = [
            [
                np.mean((relaxed(X[train], Y[train], a, penalty.blend, X[test]) - Y[test]) ** 2)
                for a in one.values
            ]
            for train, test in curve.folds
        ]
        assert_allclose(one.fold_scores, truth, rtol=1e-6)
    assert curve.mean.min() == min(one.mean.min() for one in curve.candidates.values())
    assert_allclose(curve.solution().predict(X), relaxed(X, Y, curve.best, curve.penalty.blend, X))
    assert_allclose(curve.path.at(0.6).predict(X), relaxed(X, Y, 0.6, curve.penalty.blend, X))


def test_the_relaxed_logistic_lasso_refits_its_columns():
    found = taut.fit_path(X, Y > 0, "binomial", RelaxedLasso(0), [0.06])[0]
    used = taut.fit_path(X, Y > 0, "binomial", alphas=[0.06]).coef[0] != 0
    assert 0 < used.sum() < 8
    assert_allclose(
        found.coef[used], LogisticRegression(C=np.inf, tol=1e-12).fit(X[:, used], Y > 0).coef_[0], rtol=1e-5
    )
    assert not found.coef[~used].any()


def test_a_relaxed_logistic_path_goes_on_past_separation():
    wide = rng.normal(size=(30, 60))
    curve = taut.cv_path(
        wide, wide[:, 0] + wide[:, 1] > 0, cv=3, family="binomial", penalty="relaxed_lasso", alphas=15
    )
    assert np.isfinite(curve.mean).all()
    assert curve.solution().coef[:2].any()
    assert abs(curve.solution().coef).max() < 50


def test_lq_leaves_the_local_minimum_at_zero():
    found = taut.fit_path(X, Y, penalty=Lq(0.5), alphas=[0.1])[0]
    penalty = 0.1 * np.sum(abs(found.coef * X.std(axis=0)) ** 0.5) / 0.5
    assert np.mean((Y - found.predict(X)) ** 2) / 2 + penalty < 0.8 * Y.var() / 2


@pytest.mark.parametrize("ties", ["breslow", "efron"])
def test_survival_curves_by_hand(ties):
    x, y = (
        np.array([[1.0], [0], [1], [0], [1], [0]]),
        np.array([[1, 1], [2, 1], [2, 1], [3, 0], [4, 1], [5, 0]]),
    )
    fit = taut.fit_path(x, y, Cox(ties), "ridge", [0.1])[0]
    r = np.exp(fit.coef[0])
    tied = 2 / (2 * r + 3) if ties == "breslow" else 1 / (2 * r + 3) + 1 / (2 * r + 3 - (r + 1) / 2)
    hazard = np.cumsum([0, 1 / (3 * r + 3), tied, 0, 1 / (r + 1)])
    assert_allclose(fit.event_times, [1, 2, 4])
    assert_allclose(fit.survival([[0.0], [1.0]], [0.5, 1, 2, 3.9, 9]), np.exp(-np.outer([1, r], hazard)))


def test_each_stratum_has_its_own_weighted_baseline():
    time, event, strata = np.exp(-Y / 4), np.arange(60) % 5 > 0, np.array(["a", "b"])[np.arange(60) % 2]
    w, offset = 0.5 + rng.random(60), rng.random(60)
    model = taut.PenalizedCox(alpha=0.02).fit(X + 9, np.c_[time, event], w, offset=offset, strata=strata)
    risk = np.exp((X + 9) @ model.coef_ + offset)
    same = strata == strata[:, None]
    steps = w * event / ((same & (time >= time[:, None])) @ (w * risk))
    truth = np.exp(-risk * (same @ (steps * (time <= 1))))
    assert_allclose(model.solution_.survival(X + 9, 1.0, strata, offset)[:, 0], truth)


def test_costs_move_the_threshold_and_score_the_folds():
    sick, costs = Y > 1, [[0, 1], [4, 0]]
    model = taut.PenalizedClassifier(costs=costs, metric="cost", alphas=[0.1, 0.02], cv=3).fit(X, sick)
    chance = model.predict_proba(X)[:, 1]
    assert ((chance > 0.2) & (chance < 0.5)).any()
    assert (model.predict(X) == (chance > 0.2)).all()
    for scores, (train, test) in zip(model.curve_.fold_scores, model.curve_.folds, strict=True):
        said = taut.fit_path(X[train], sick[train], "binomial", alphas=[0.1, 0.02]).predict(X[test]) > 0.2
        assert_allclose(scores, np.where(sick[test, None], 4 * ~said, said).mean(axis=0))
