"""What must hold on any input: the certificate, and independence from how the data is written down."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracle import certificates
from random_problems import outcome

import taut
from taut.penalties import MCP, ElasticNet, GroupLasso, Lq

FAMILIES = ["gaussian", "binomial", "poisson", "multinomial", "huber", "cox"]


def draw(family, n, p, density=1.0):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n, p)) + 0.5) * (rng.random((n, p)) < density)
    signal = X[:, :5].sum(axis=1) / 3
    noisy = signal + rng.normal(size=n)
    targets = {
        "binomial": 1 * (noisy > np.median(noisy)),
        "multinomial": np.digitize(noisy, np.quantile(noisy, [0.3, 0.7])),
        "poisson": rng.poisson(np.exp(signal)),
        "cox": np.c_[np.ceil(5 * rng.exponential(np.exp(-signal))), rng.random(n) < 0.8],
    }
    return X, targets.get(family, noisy)


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_random_problems_meet_an_independent_certificate(first):
    outcomes = [outcome(seed) for seed in range(first, first + 50)]
    assert "warned" not in outcomes
    assert outcomes.count("certified") >= 40


@pytest.mark.parametrize("seed", [693, 918, 1542, 1553, 1914, 2554, 8532, 14614, 19218])
def test_separation_within_bounds_or_near_overflow_is_refused(seed):
    assert outcome(seed) == "refused"


@pytest.mark.parametrize("seed", [2395, 3346, 5655, 6030, 9152, 9196, 11924, 29829])
def test_nearly_saturated_or_collinear_fits_are_certified(seed):
    assert outcome(seed) == "certified"


@pytest.mark.parametrize("shape", [(120, 10), (40, 160)])
@pytest.mark.parametrize("family", FAMILIES)
def test_invariances(family, shape):
    X, y = draw(family, *shape, density=0.6)
    rng = np.random.default_rng(1)
    w, rows, columns = rng.integers(0, 4, len(X)), rng.permutation(len(X)), rng.permutation(shape[1])
    units, repeated = 10.0 ** rng.integers(-8, 9, shape[1]), np.arange(len(X)).repeat(w)

    def coef(X, y, w):
        alphas = np.geomspace(0.5, 0.03, 12)
        return taut.fit_path(X, y, family, ElasticNet(0.8), alphas, sample_weight=w, tol=1e-9).coef

    expected = coef(X, y, w)
    assert expected[-1].any()
    assert_allclose(coef(X[rows], y[rows], w[rows]), expected, atol=1e-7)
    assert_allclose(coef(X[:, columns], y, w), expected[..., columns], atol=1e-7)
    assert_allclose(coef((X + 1e5) * units, y, w) * units, expected, atol=1e-7)
    assert_allclose(coef(X[repeated], y[repeated], None), expected, atol=1e-7)
    assert_allclose(coef(sp.csc_array(X), y, w), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("family", "shape", "store"),
    [
        ("gaussian", (6000, 300), np.asfortranarray),
        ("gaussian", (200, 8000), np.ascontiguousarray),
        ("binomial", (12_000, 120), np.ascontiguousarray),
        ("binomial", (200, 8000), np.asfortranarray),
        ("poisson", (12_000, 300), sp.csr_array),
    ],
)
def test_threads_change_only_rounding(family, shape, store):
    X, y = draw(family, *shape, density=0.4)
    one, three = (
        taut.cv_path(store(X), y, cv=3, family=family, alphas=16, alpha_min_ratio=0.2, n_jobs=n)
        for n in (1, 3)
    )
    assert_allclose(one.mean, three.mean, rtol=1e-7)
    assert_allclose(one.path.coef, three.path.coef, atol=1e-6)
    assert max(certificates(three.path, X, y, null_intercept=three.path.intercept[0])) <= 1e-6


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
@pytest.mark.parametrize(
    "penalty", ["lasso", "ridge", GroupLasso(np.arange(150) // 3, 0.3), MCP(), Lq(1.5)], ids=str
)
def test_without_a_gram_matrix(monkeypatch, family, penalty):
    """The route for very large working sets, forced on a small problem."""
    for module in ("strategy", "newton", "spectrum"):
        monkeypatch.setattr(f"taut.solver.{module}.LARGEST_GRAM", 4)
    monkeypatch.setattr("taut.solver.narrow.LARGEST_MATRIX", 0)
    X, y = draw(family, 110, 150, density=0.3)
    null = taut.fit_path(X, y, family, alphas=1).intercept
    path = taut.fit_path(sp.csr_array(X), y, family, penalty, alphas=np.geomspace(0.2, 0.06, 10))
    assert path.coef[-1].any()
    assert max(certificates(path, X, y, null_intercept=null)) <= 1e-6


@pytest.mark.parametrize("shape", [(60, 8), (20, 150)])
def test_degrees_of_freedom_and_deviance_explained(shape):
    X, y = draw("gaussian", *shape)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    for l1_ratio in (0, 0.5, 1):
        path = taut.fit_path(X, y, penalty=ElasticNet(l1_ratio), alphas=[0.3, 0.05])
        for alpha, coef, df in zip(path.alphas, path.coef, path.df, strict=True):
            eigenvalues = np.linalg.svd(Z[:, coef != 0], compute_uv=False) ** 2 / len(X)
            assert df == pytest.approx((eigenvalues / (eigenvalues + alpha * (1 - l1_ratio))).sum())
        assert_allclose(path.deviance_explained, 1 - ((y - path.predict(X).T) ** 2).mean(axis=1) / y.var())


def test_grids():
    X, y = draw("gaussian", 30, 5)
    assert_allclose(np.diff(np.log10(taut.fit_path(X, y).alphas)), np.full(99, -4 / 99))
    assert_allclose(np.diff(np.log10(taut.fit_path(*draw("gaussian", 10, 20)).alphas)), np.full(99, -2 / 99))
    ridge = taut.fit_path(X, y, penalty="ridge")
    assert ridge.df[0] <= 0.01
    assert ridge.df[-1] > 4.99
    assert taut.fit_path(X, y, alphas=[0.1, 0, 9, 0.1]).alphas.tolist() == [9, 0.1, 0.1, 0]
    counts = taut.fit_path(X, y).n_nonzero
    assert (
        taut.cv_path(X, y, max_columns=3).path.n_nonzero.tolist() == counts[: np.argmax(counts > 3)].tolist()
    )
    separable = X[:, 0] > 0.5
    assert len(taut.fit_path(X, separable, "binomial")) < 100
    assert len(taut.fit_path(X, separable, "binomial", alpha_min_ratio=1e-5)) == 100


def test_a_path_pickles_and_stays_sparse():
    X, y = draw("binomial", 40, 300)
    path = taut.fit_path(X, y, "binomial", alphas=10)
    assert_allclose(pickle.loads(pickle.dumps(path)).at(alpha=0.07).coef, path.at(alpha=0.07).coef)
    assert_allclose(path.sparse_coef.toarray(), path.coef)
    assert_allclose(path.predict(sp.csr_array(X), kind="link"), X @ path.coef.T + path.intercept)
