"""A general convex solver must find no lower objective."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracle import certificates

import taut
from taut.penalties import ElasticNet


def objective(
    X, y, family, b, b0, alpha, l1_ratio, sample_weight=None, offset=0, penalty_factor=1, standardize=True
):
    w = np.ones(len(y)) if sample_weight is None else sample_weight
    u = cp.multiply(np.sqrt(np.cov(X.T, aweights=w, ddof=0).diagonal()), b) if standardize else b
    eta = X @ b + b0 + offset
    loss = cp.square(y - eta) / 2 if family == "gaussian" else cp.logistic(eta) - cp.multiply(y, eta)
    each = l1_ratio * cp.abs(u) + (1 - l1_ratio) * cp.square(u) / 2
    return w @ loss / w.sum() + alpha * cp.sum(cp.multiply(penalty_factor, each))


def assert_none_lower(model, X, y, l1_ratio, bounds=None, fit_intercept=True, **options):
    b, b0 = cp.Variable(X.shape[1]), cp.Variable()
    value = objective(X, y, model.family.name, b, b0 * fit_intercept, model.alpha, l1_ratio, **options)
    cp.Problem(cp.Minimize(value), [b >= bounds[0], b <= bounds[1]] if bounds else []).solve(cp.CLARABEL)
    b.value = np.clip(b.value, *bounds) if bounds else b.value
    theirs = value.value
    b.value, b0.value = model.coef, model.intercept
    assert value.value <= theirs + 1e-10
    assert value.value == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize("seed", range(40))
def test_all_options_mixed(seed):
    rng = np.random.default_rng(seed)
    n, p = [(50, 8), (25, 40), (30, 130)][seed % 3]
    X = (
        (rng.normal(size=(n, p)) + rng.normal(size=(n, 1)))
        * (rng.random((n, p)) < 0.7)
        * rng.uniform(0.5, 4, p)
    )
    y, family = X[:, 0] - X[:, 1] + 2 * rng.normal(size=n), ["gaussian", "binomial"][seed % 2]
    y = y if family == "gaussian" else 1.0 * (y > np.median(y))
    options = {
        "sample_weight": rng.integers(0, 4, n) * 0.5,
        "offset": rng.normal(size=n) / 3,
        "penalty_factor": np.r_[1, 1, 0, rng.uniform(0.5, 2, p - 3)],
        "bounds": (-rng.random(p) * (rng.random(p) < 0.7), rng.random(p)),
        "standardize": False,
        "fit_intercept": False,
    }
    options = {name: value for name, value in options.items() if rng.random() < 0.5}
    l1_ratio = rng.choice([0, 0.3, 1, 1])
    path = taut.fit_path(
        sp.csr_array(X) if seed % 4 < 2 else X, y, family, ElasticNet(l1_ratio), alphas=12, **options
    )
    for model in (path[len(path) // 2], path.at(alpha=path.alphas[-2] * 0.9)):
        assert_none_lower(model, X, y, l1_ratio, **options)


def ill_conditioned(kind):
    rng = np.random.default_rng(1)
    X = {
        "correlated": np.sqrt(0.999) * rng.normal(size=(60, 1)) + np.sqrt(0.001) * rng.normal(size=(60, 15)),
        "polynomial": np.linspace(0, 1, 10)[:, None] ** np.arange(1, 10),
        "duplicated": np.tile(rng.normal(size=(40, 4)), 3),
        "saturated": rng.normal(size=(12, 200)),
    }[kind]
    return X, np.sin(6 * X[:, 0]) + 0.3 * rng.normal(size=len(X))


@pytest.mark.parametrize("l1_ratio", [1, 0.9, 0])
@pytest.mark.parametrize("kind", ["correlated", "polynomial", "duplicated", "saturated"])
def test_ill_conditioned_designs(kind, l1_ratio):
    X, y = ill_conditioned(kind)
    path = taut.fit_path(X, y, penalty=ElasticNet(l1_ratio), alphas=np.geomspace(1, 1e-6, 40))
    assert max(certificates(path, X, y, null_intercept=y.mean())) <= 1e-6
    assert_none_lower(path[-1], X, y, l1_ratio)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize(("penalty", "power"), [("lasso", 1), ("ridge", 2)])
def test_a_budget_is_the_constrained_problem(family, penalty, power):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(80, 6)) * np.arange(1, 7)
    y = 1.0 * (X[:, 0] + 0.3 * X[:, 1] + rng.normal(size=80) > 0)
    path = taut.fit_path(X, y, family, penalty, alphas=5, alpha_min_ratio=0.5)
    b, b0 = cp.Variable(6), cp.Variable()
    size = cp.sum(cp.abs(cp.multiply(X.std(axis=0), b)) ** power)
    for budget in (1e-7, 0.05, 1e4):
        model = path.at(budget=budget)
        cp.Problem(cp.Minimize(objective(X, y, family, b, b0, 0, 1)), [size <= budget]).solve(cp.CLARABEL)
        assert_allclose(model.coef, b.value, atol=1e-4)
        assert_allclose(path.at(alpha=model.alpha).coef, model.coef, atol=1e-9)
        assert model.alpha == 0 if budget == 1e4 else model.budget == pytest.approx(budget, rel=1e-5)
    assert not path.at(budget=0).coef.any()
