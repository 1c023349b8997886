"""Each shortcut of the solver, against truth that takes no shortcut."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracle import certificates

import taut
from taut.linear.downdating import DowndatingValidation
from taut.penalties import ElasticNet, GroupLasso, Lq
from taut.solver import infill
from taut.solver.conjugate import PenalizedHessian
from taut.solver.multipliers import Multipliers
from taut.solver.narrow import Narrowing
from taut.solver.path import PathSolver


def spy(monkeypatch, owner, name):
    """The results of each call, so that a test knows that its route was taken."""
    results, function = [], getattr(owner, name)

    def recorded(*arguments):
        results.append(function(*arguments))
        return results[-1]

    monkeypatch.setattr(owner, name, recorded)
    return results


def draw(family, n, p):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.6) * rng.uniform(0.5, 3, p) + rng.normal(
        size=(n, 1)
    )
    noisy = X[:, :3] / 2 + rng.normal(size=(n, 3))
    y = {
        "gaussian": noisy,
        "binomial": 1 * (noisy[:, 0] > 0),
        "multinomial": noisy.argmax(axis=1),
        "poisson": rng.poisson(np.exp(noisy[:, 0] / 3)),
        "cox": np.c_[np.exp(noisy[:, 0]), rng.random(n) < 0.8],
    }[family]
    return X, y, rng.integers(0, 4, n) + 0.0


def worst_certificate(path, X, y, **options):
    null = taut.fit_path(X, y, path.family, alphas=[1.0], **options | {"penalty_factor": np.inf}).intercept
    return max(certificates(path, X, y, null_intercept=null, **options))


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson", "cox"])
def test_wide_ridge_is_solved_on_its_principal_components(monkeypatch, family, store, standardize):
    mapped, walked = spy(monkeypatch, Narrowing, "to_wide"), spy(monkeypatch, PathSolver, "_walk")
    X, y, w = draw(family, 60, 400)
    factor = np.r_[0, np.inf, 3, np.ones(397)]
    options = {"sample_weight": w, "penalty_factor": factor, "standardize": standardize}
    path = taut.fit_path(store(X), y, family, "ridge", np.geomspace(100, 0.05, 20), **options)
    assert (len(mapped), len(walked)) == (1, 1)  # the narrow walk, and no wide one after it
    assert worst_certificate(path, X, y, **options) <= 1e-6


@pytest.mark.parametrize("shape", [(80, 6), (25, 150)])
def test_ridge_with_several_responses_is_ridge_on_each(shape):
    X, Y, w = draw("gaussian", *shape)
    options = {"penalty": "ridge", "alphas": [3, 0.1], "sample_weight": w}
    options["penalty_factor"] = np.r_[0, np.inf, np.ones(shape[1] - 2)]
    path, each = taut.fit_path(X, Y, **options), [taut.fit_path(X, y, **options) for y in Y.T]
    assert worst_certificate(path, X, Y, sample_weight=w, penalty_factor=options["penalty_factor"]) <= 1e-6
    assert_allclose(path.df, sum(one.df for one in each))
    assert_allclose(path.criterion("loo").mean, sum(one.criterion("loo").mean for one in each))


@pytest.mark.parametrize("penalty", ["ridge", Lq(3)], ids=str)
def test_a_smooth_path_is_filled_in_between_knots(monkeypatch, penalty):
    monkeypatch.setattr("taut.solver.strategy.LARGEST_GRAM", 4)
    filled = spy(monkeypatch, infill, "truncated_newton")
    X, y, w = draw("binomial", 200, 30)
    alphas, options = np.geomspace(10, 0.01, 70), {"sample_weight": w, "bounds": (-0.1, np.inf)}
    path = taut.fit_path(X, y, "binomial", penalty, alphas, **options)
    assert filled
    assert np.array_equal(path.alphas, alphas)
    assert worst_certificate(path, X, y, **options) <= 1e-6


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("responses", "penalty"),
    [
        (3, "lasso"),
        (3, ElasticNet(0.3)),
        (1, GroupLasso(np.arange(900) % 150)),
        (3, GroupLasso(np.arange(900) // 3)),
    ],
    ids=["lasso", "elastic net", "scattered groups", "groups of responses"],
)
def test_multipliers_leave_little_for_conjugate_gradients(monkeypatch, store, responses, penalty):
    blocks, solves = spy(monkeypatch, Multipliers, "improved"), spy(monkeypatch, PenalizedHessian, "solve")
    X, Y, w = draw("gaussian", 120, 900)
    options = {"sample_weight": w, "penalty_factor": np.r_[0, np.inf, np.ones(898)], "standardize": False}
    path = taut.fit_path(store(X), Y[:, :responses], penalty=penalty, **options)
    assert len(blocks) > max(len(solves) / 4, 3)  # without them, a block takes about ten solves
    assert worst_certificate(path, X, Y[:, :responses], **options) <= 1e-6


@pytest.mark.parametrize("family", ["binomial", "multinomial", "cox"])
def test_lanes_of_a_wide_elastic_net_share_one_factor(family):
    X, y, _ = draw(family, 50, 400)
    path = taut.fit_path(X, y, family, ElasticNet(0.1), 40)
    assert path.fitter.solver.problem.n_rows < path.n_nonzero[-1]
    assert worst_certificate(path, X, y) <= 1e-6


@pytest.mark.parametrize("alphas", [100, 12])
def test_a_loss_that_is_updated_between_passes_is_the_true_one(alphas):
    X, y, w = draw("binomial", 3000, 20)
    path = taut.fit_path(X, y, "binomial", alphas=alphas, sample_weight=w)
    losses = w @ np.logaddexp(0, (1 - 2 * y)[:, None] * path.predict(X, kind="link"))
    assert_allclose(path.deviance_explained, 1 - losses / losses[0], atol=1e-9)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_downdated_folds_equal_refits(monkeypatch, store):
    moments = spy(monkeypatch, DowndatingValidation, "_moments_of")
    X, Y, w = draw("gaussian", 150, 60)
    X[:, 3], X[7, 4], X[:, 5], w[[0, 7]] = np.eye(150)[0], 1e7, X[:, 5] + 1e6, 1  # rare, wild and far
    model = {"alphas": [0.2, 0.01], "tol": 1e-10}
    curve = taut.cv_path(store(X), Y[:, 0], taut.Repeated(5, 2), sample_weight=w, **model)
    assert sum(one is None for one in moments) == 2  # where the wild row is held out
    for (train, test), scores in zip(curve.folds, curve.fold_scores, strict=True):
        path = taut.fit_path(X[train], Y[train, 0], sample_weight=w[train], **model)
        errors = (path.predict(X[test]) - Y[test, :1]) ** 2
        assert_allclose(scores, np.average(errors, 0, w[test]), rtol=1e-7)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_survives_predictors_far_apart(ties):
    """Thousands apart, where no single scale holds every exponential."""
    X, y, w = draw("cox", 40, 3)
    rank = y[:, 0].argsort().argsort()
    y[:, 0] = rank // 2
    options = {"offset": -1000 * (rank // 10), "sample_weight": w, "strata": np.arange(40) % 2}
    path = taut.fit_path(X, y, taut.families.Cox(ties), alphas=10, **options)
    assert path.coef[-1].any()
    assert worst_certificate(path, X, y, **options) <= 1e-6
    survival = path[-1].survival(X, strata=options["strata"], offset=options["offset"])
    assert ((survival > 0.01) & (survival < 0.99)).any()
    assert (np.diff(survival) <= 0).all()
