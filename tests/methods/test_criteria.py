"""Criteria against brute-force refits, dense textbook formulas and scikit-learn."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.linear_model import LassoLarsIC, RidgeCV

import taut
from taut import families, penalties


def regression(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1)) + 1
    return X, X[:, :3] @ [2.0, -1.5, 1.0] + rng.normal(size=n), rng


def refits(path, X, y, metric="deviance", **options):
    """Every row left out in turn."""
    model = {"family": path.family, "penalty": path.penalty, "alphas": path.alphas, "standardize": False}
    return taut.cv_path(X, y, cv="loo", metric=metric, **model, **options)


@pytest.mark.parametrize("shape", [(30, 5), (15, 15), (14, 160)])
@pytest.mark.parametrize("case", ["plain", "weights", "sparse", "factors", "no intercept"])
def test_leave_one_out_is_exact_for_ridge(shape, case):
    X, y, rng = regression(*shape)
    options = {
        "weights": {
            "sample_weight": np.r_[0, 30, rng.exponential(size=len(y) - 2)],
            "offset": rng.random(len(y)),
        },
        "factors": {"penalty_factor": np.r_[0, np.inf, 0.5 + rng.random(shape[1] - 2)]},
        "no intercept": {"fit_intercept": False},
    }.get(case, {})
    X = sp.csr_array(X * (X > 1)) if case == "sparse" else X
    path = taut.fit_path(X, y, penalty="ridge", alphas=[30, 1, 1e-2, 1e-5], standardize=False, **options)
    found, truth = path.criterion("loo"), refits(path, X, y, **options)
    assert_allclose(found.mean, truth.mean, rtol=1e-7)
    assert_allclose(found.se, truth.se, rtol=1e-7)


def test_leave_one_out_matches_ridge_cv():
    X, y, _ = regression(50, 8)
    path = taut.fit_path(X, y, penalty="ridge", alphas=10)
    peer = RidgeCV(49 * path.alphas, store_cv_results=True).fit(X / X.std(axis=0), y)
    assert_allclose(path.criterion("loo").mean, peer.cv_results_.mean(axis=0))


@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elastic_net", "none"])
def test_a_row_with_a_column_to_itself_is_refitted(penalty):
    X, y, _ = regression(40, 3)
    X, y[0] = np.c_[X, np.arange(40) == 0], y[0] + 15
    alphas = [0.0] if penalty == "none" else [0.01, 0.001, 0.0]
    path = taut.fit_path(X, y, penalty=penalty, alphas=alphas, standardize=False)
    assert_allclose(path.criterion("loo").mean, refits(path, X, y).mean, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "penalty", "error"),
    [
        ("gaussian", "lasso", 0.03),
        ("gaussian", penalties.GroupLasso([0, 0, 1, 1, 2, 2]), 0.03),
        ("several", "ridge", 1e-7),
        ("several", "lasso", 0.03),
        ("binomial", "lasso", 0.03),
        ("binomial", "ridge", 0.03),
        ("multinomial", "elastic_net", 0.03),
        ("poisson", "elastic_net", 0.03),
        ("gamma", "ridge", 0.03),
        (families.Huber(1.0), penalties.Lq(1.5), 0.03),
    ],
)
def test_approximate_leave_one_out_is_near_the_refits(family, penalty, error):
    X, signal, rng = regression(70, 6)
    noisy = signal + 2 * rng.normal(size=70)
    y = {
        "several": np.c_[signal, noisy],
        "binomial": noisy > 1.5,
        "multinomial": np.digitize(noisy, [0, 3]),
        "poisson": rng.poisson(np.exp(signal / 5)),
        "gamma": np.exp(noisy / 5),
    }.get(family, signal)
    options = (
        {"sample_weight": 0.5 + rng.random(70), "offset": rng.random(70) / 3} if family == "poisson" else {}
    )
    family = "gaussian" if family == "several" else family
    path = taut.fit_path(X, y, family, penalty, [0.1, 0.02, 0.004], standardize=False, **options)
    found, truth = path.criterion("loo"), refits(path, X, y, **options)
    assert_allclose(found.mean, truth.mean, rtol=error)
    assert (abs(found.mean - truth.mean) < 0.25 * (truth.mean - truth.train)).all()


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
@pytest.mark.parametrize("name", ["loo", "evidence"])
def test_wide_ridge_is_scored_on_its_square_equivalent(family, name, monkeypatch):
    X, y, rng = regression(24, 130)
    y = {"gaussian": np.c_[y, X[:, 4]], "binomial": y > 1, "multinomial": np.arange(24) % 3}[family]
    options = {
        "penalty_factor": np.r_[np.inf, 0.5 + rng.random(128), 0],
        "sample_weight": 0.5 + rng.random(24),
    }
    path = taut.fit_path(X, y, family, "ridge", [3, 0.3], standardize=False, tol=1e-9, **options)
    with monkeypatch.context() as patch:
        patch.setattr("taut.solver.narrow.LARGEST_MATRIX", 0)
        direct = path.criterion(name).mean
    monkeypatch.setattr("taut.linear.criteria.LARGEST_MATRIX", 100)
    assert_allclose(path.criterion(name).mean, direct, rtol=1e-6)


def test_leave_one_out_takes_a_metric():
    X, y, rng = regression(40, 4)
    offset = 30 * rng.random(40)
    target = y + 100 + offset
    path = taut.fit_path(X, target, penalty="ridge", alphas=3, standardize=False, offset=offset)
    for metric in ("mae", lambda y, predicted: np.mean(abs(predicted / y - 1))):
        found, truth = path.criterion("loo", metric), refits(path, X, target, metric, offset=offset)
        assert_allclose([found.mean, found.train], [truth.mean, truth.train])
    ranked = taut.fit_path(X, y > 1, "binomial", "ridge", [0.01]).criterion("loo", "auc")
    assert 0.8 < ranked.mean[0] < ranked.train[0]


@pytest.mark.parametrize("name", ["aic", "bic"])
def test_aic_and_bic_match_lasso_lars_ic(name):
    X, y, _ = regression(60, 6)
    peer = LassoLarsIC(name).fit(X, y)
    # At a knot the entering column is still zero for both.
    found = taut.fit_path(X, y, alphas=peer.alphas_ * (1 + 1e-9), standardize=False).criterion(name)
    assert_allclose(np.diff(found.mean), np.diff(peer.criterion_), rtol=1e-5)


def test_gcv_and_the_likelihood_criteria_follow_their_formulas():
    X, y, _ = regression(40, 5)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    hat = Z @ np.linalg.solve(Z.T @ Z + 40 * 0.3 * np.eye(5), Z.T) + 1 / 40
    gcv = taut.fit_path(X, y, penalty="ridge", alphas=[0.3]).criterion("gcv")
    assert gcv.mean[0] == pytest.approx(np.mean((y - hat @ y) ** 2) / (1 - np.trace(hat) / 40) ** 2)
    path = taut.fit_path(X, y > 1, "binomial", alphas=[0.05])
    deviance = -2 * np.log(abs((y <= 1) - path.predict(X)[:, 0])).sum()
    assert path.criterion("aic").mean == pytest.approx(deviance + 2 * (path.n_nonzero + 1))
    assert path.criterion("bic").mean == pytest.approx(deviance + np.log(40) * (path.n_nonzero + 1))


@pytest.mark.parametrize(("shape", "responses"), [((30, 4), 1), ((12, 150), 1), ((30, 4), 2)])
def test_the_evidence_is_the_marginal_likelihood(shape, responses):
    X, y, rng = regression(*shape)
    y, n = np.c_[y, y + rng.normal(size=len(y))][:, :responses], len(y)
    path = taut.fit_path(X, y, penalty="ridge", alphas=[3, 0.5, 0.01], standardize=False)
    contrasts = np.linalg.svd(np.ones((1, n)))[2][1:]  # which do not see the intercept
    truth = []
    for alpha in path.alphas:
        shape, z = contrasts @ (np.eye(n) + X @ X.T / (n * alpha)) @ contrasts.T, contrasts @ y
        noise = np.sum(z * np.linalg.solve(shape, z)) / z.size
        truth.append(np.sum(multivariate_normal(cov=noise * shape).logpdf(z.T)))
    assert_allclose(np.diff(path.criterion("evidence").mean), np.diff(truth))


def test_the_logistic_evidence_is_near_its_integral():
    X, y, _ = regression(200, 3)
    x, sign = X[:, :1] - 1, np.sign(y - 1.5)
    path = taut.fit_path(
        x, sign, "binomial", "ridge", [0.3, 0.01, 1e-4], standardize=False, fit_intercept=False
    )
    b = np.linspace(-2, 5, 7001)
    likelihood = np.exp(-np.logaddexp(0, -sign[:, None] * x * b).sum(axis=0))
    priors = [multivariate_normal(0, 1 / (200 * alpha)).pdf(b) for alpha in path.alphas]
    assert_allclose(path.criterion("evidence").mean, np.log(priors @ likelihood * 1e-3), atol=0.02)


@pytest.mark.parametrize("name", ["aic", "bic", "gcv", "evidence"])
def test_whole_weights_are_repeated_rows_and_others_are_relative(name):
    X, y, rng = regression(40, 5)
    w = rng.integers(0, 4, 40)

    def scores(X, y, weights=None):
        return (
            taut.fit_path(X, y, penalty="ridge", alphas=[1, 0.1], sample_weight=weights).criterion(name).mean
        )

    assert_allclose(scores(X, y, w), scores(X.repeat(w, axis=0), y.repeat(w)))
    assert_allclose(scores(X, y, w * 0.37), scores(X, y, w / w.sum()))


@pytest.mark.parametrize("name", ["aic", "bic", "gcv", "loo"])
@pytest.mark.parametrize("seed", range(3))
def test_with_more_columns_than_rows_the_saturated_fit_is_not_chosen(name, seed):
    X, y, _ = regression(2060, 200, seed)
    path = taut.fit_path(X[:60], y[:60], alphas=40, alpha_min_ratio=1e-4)
    errors = np.mean((path.predict(X[60:]) - y[60:, None]) ** 2, axis=0)
    chosen = path.criterion(name).index()
    assert path.n_nonzero[chosen] < 55 <= path.n_nonzero[-1]
    assert errors[chosen] < 1.5 * errors.min()


@pytest.mark.parametrize(
    ("name", "model", "message"),
    [
        ("aic", {"family": "huber"}, "likelihood"),
        ("gcv", {"family": "poisson"}, "Use aic"),
        ("evidence", {}, "ridge"),
        ("evidence", {"penalty": penalties.Garrote(False)}, "ridge"),
        ("evidence", {"penalty": "ridge", "bounds": (0, None)}, "bounds"),
        ("loo", {"penalty": "relaxed_lasso"}, "relaxed_lasso"),
        ("bic", {"penalty": "mcp"}, "search for columns"),
        ("aicc", {}, "Did you mean 'aic'"),
    ],
)
def test_refusals(name, model, message):
    X, y, _ = regression(12, 15)
    with pytest.raises(ValueError, match=message):
        taut.fit_path(X, abs(y), alphas=3, **model).criterion(name)


@pytest.mark.parametrize("name", ["aic", "bic", "gcv", "loo", "evidence"])
def test_estimators_choose_by_a_criterion_and_keep_its_curve(name, tmp_path):
    X, y, _ = regression(40, 5)
    model = taut.PenalizedRegressor(penalty="ridge", alpha=name).fit(X, y)
    curve = taut.fit_path(X, y, penalty="ridge").criterion(name)
    assert model.alpha_ == curve.best == curve.solution().alpha
    assert curve.values[-1] < curve.best < curve.values[0]
    taut.save(model, tmp_path / "m.taut")
    for copy in (taut.load(tmp_path / "m.taut"), pickle.loads(pickle.dumps(model))):
        assert repr(copy.curve_) == repr(curve)
        assert copy.curve_.path is None
