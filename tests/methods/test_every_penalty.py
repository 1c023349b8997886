"""What holds for every penalty, and the closed forms for orthonormal columns."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import taut
from taut.penalties import (
    MCP,
    PENALTIES,
    SCAD,
    AdaptiveLasso,
    ElasticNet,
    Garrote,
    GroupLasso,
    Lasso,
    Lq,
    NoPenalty,
    RelaxedLasso,
    Ridge,
)

rng = np.random.default_rng(0)
GROUPS = np.array([0, 0, 1, 1, 1, 2])
ESTIMATE = np.array([3.0, -1.7, 0.9, -0.45, 0.2, 0.05])
ORTHONORMAL = np.linalg.qr(np.c_[np.ones(20), rng.normal(size=(20, 6))])[0][:, 1:] * np.sqrt(20)
X = rng.normal(size=(50, 6)) + 0.7 * rng.normal(size=(50, 1))
Y = X @ ESTIMATE + rng.normal(size=50)


def soft(b, alpha):
    return np.sign(b) * np.maximum(abs(b) - alpha, 0)


def by_group(b, alpha):
    norms = np.sqrt(np.bincount(GROUPS, b**2) / np.bincount(GROUPS))[GROUPS]
    return b * np.maximum(1 - alpha / np.maximum(norms, 1e-300), 0)


def scad(b, alpha):
    middle = soft(2.7 * b, 3.7 * alpha) / 1.7
    return np.select([abs(b) <= 2 * alpha, abs(b) <= 3.7 * alpha], [soft(b, alpha), middle], b)


def by_search(q):
    def least(b, alpha):
        tried = b[:, None] * np.linspace(0, 1, 400_001)
        return tried[
            range(len(b)), np.argmin((tried - b[:, None]) ** 2 / 2 + alpha * abs(tried) ** q / q, axis=1)
        ]

    return least


CLOSED_FORMS = {
    Lasso(): soft,
    Lq(1): soft,
    Ridge(): lambda b, alpha: b / (1 + alpha),
    Lq(2): lambda b, alpha: b / (1 + alpha),
    NoPenalty(): lambda b, alpha: b,
    ElasticNet(0.3): lambda b, alpha: soft(b, 0.3 * alpha) / (1 + 0.7 * alpha),
    Garrote(): lambda b, alpha: b * np.maximum(1 - alpha / b**2, 0),
    Garrote(nonnegative=False): lambda b, alpha: b * b**2 / (b**2 + alpha),
    AdaptiveLasso(2): lambda b, alpha: soft(b, alpha / b**2),
    RelaxedLasso(0.25): lambda b, alpha: 0.25 * soft(b, alpha) + 0.75 * b * (abs(b) > alpha),
    MCP(): lambda b, alpha: np.where(abs(b) > 3 * alpha, b, 1.5 * soft(b, alpha)),
    SCAD(): scad,
    GroupLasso(GROUPS): by_group,
    GroupLasso(GROUPS, 0.4): lambda b, alpha: by_group(soft(b, 0.4 * alpha), 0.6 * alpha),
    **{Lq(q): by_search(q) for q in (0.1, 0.5, 1.5, 4)},
}
every_penalty = pytest.mark.parametrize("penalty", CLOSED_FORMS, ids=str)


def grid(penalty):
    return [0.0] if penalty == NoPenalty() else [1.1, 0.5, 0.15, 0.02, 0.001]


def test_no_penalty_is_left_out():
    assert {penalty.name for penalty in CLOSED_FORMS} == set(PENALTIES)


@every_penalty
def test_orthonormal_columns_give_the_closed_form(penalty):
    path = taut.fit_path(ORTHONORMAL, 5 + ORTHONORMAL @ ESTIMATE, penalty=penalty, alphas=grid(penalty))
    truth = np.array([CLOSED_FORMS[penalty](ESTIMATE, alpha) for alpha in path.alphas])
    assert_allclose(path.coef, truth, atol=5e-6)
    assert_allclose(path.coef == 0, truth == 0)
    assert_allclose(path.intercept, 5)
    if not isinstance(penalty, GroupLasso):
        assert_allclose([penalty.threshold(ESTIMATE, alpha) for alpha in path.alphas], truth, atol=5e-6)


@every_penalty
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_units_storage_and_repeated_rows_change_nothing(penalty, family):
    y = Y if family == "gaussian" else (Y > 0) ^ (np.arange(50) % 4 == 0)
    weights, units = np.arange(50) % 3, 10.0 ** np.arange(-9, 9, 3)
    model = {"family": family, "penalty": penalty, "alphas": grid(penalty), "tol": 1e-9}
    plain = taut.fit_path(X.repeat(weights, axis=0), y.repeat(weights), **model)
    other = taut.fit_path(sp.csc_array((X + 3) * units), y, sample_weight=weights, **model)
    assert plain.coef.any()
    assert_allclose(other.coef * units, plain.coef, atol=1e-6)


@every_penalty
def test_factors_and_bounds_are_honoured(penalty):
    factor = [1, 1, np.inf, 1, 1, 0]
    path = taut.fit_path(X, Y, penalty=penalty, alphas=12, penalty_factor=factor, bounds=(0, None))
    assert not path.coef[:, 2].any()
    assert path.coef.min() == 0
    if len(path) > 1:  # the strongest leaves little but the free column's own fit
        assert_allclose(path.coef[0], [0, 0, 0, 0, 0, np.polyfit(X[:, 5], Y, 1)[0]], atol=0.1)


@every_penalty
def test_the_default_grid_runs_from_the_null_model_to_least_squares(penalty):
    curve = taut.cv_path(X, Y, cv=3, penalty=penalty, alphas=12)
    path, least_squares = curve.path, np.linalg.lstsq(np.c_[X, np.ones(50)], Y)[0][:-1]
    assert len(path) == 1 or path.deviance_explained[0] < 0.03
    assert_allclose(path.coef[-1], least_squares, atol=0.15)
    assert curve.mean.min() < 0.25 * Y.var()
    assert_allclose(
        path.at(path.alphas[len(path) // 2] * (1 - 1e-9)).coef, path.coef[len(path) // 2], atol=1e-5
    )
