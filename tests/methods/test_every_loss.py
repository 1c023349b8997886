"""What the solver relies on, for every loss."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import taut
from taut import families

rng = np.random.default_rng(0)
N = 40
X = rng.normal(size=(N, 4))
SIGNAL = X[:, 0] - X[:, 1] / 2 + rng.normal(size=N)
COUNTS = rng.poisson(np.exp(SIGNAL / 2))
SURVIVAL = np.c_[np.ceil(3 * np.exp(-SIGNAL / 2)), rng.random(N) < 0.8]
WEIGHTS = rng.integers(0, 4, N)


class LogCosh(families.Family):
    """A user's own loss, with only the three required methods."""

    def loss(self, y, eta):
        return np.logaddexp(eta - y, y - eta) - np.log(2)

    def gradient(self, y, eta):
        return np.tanh(eta - y)

    def curvature(self, y, eta):
        return 1 - np.tanh(eta - y) ** 2


# Each loss, a target, and a value outside its domain.
LOSSES = {
    "gaussian": (families.Gaussian(), SIGNAL, np.inf),
    "responses": (families.Gaussian(), np.c_[SIGNAL, COUNTS], np.nan),
    "binomial": (families.Binomial(), 1.0 * (SIGNAL > 0), 2),
    "multinomial": (families.Multinomial(), 1.0 * np.digitize(SIGNAL, [-0.5, 0.5]), np.nan),
    "poisson": (families.Poisson(), COUNTS, -1),
    "gamma": (families.Gamma(), np.exp(SIGNAL), 0),
    "tweedie": (families.Tweedie(), COUNTS * np.exp(SIGNAL / 3), -1),
    "tweedie 1.2": (families.Tweedie(1.2), COUNTS * np.exp(SIGNAL / 3), -1),
    "huber": (families.Huber(), SIGNAL + 9 * (np.arange(N) == 5), np.nan),
    "squared_hinge": (families.SquaredHinge(), 1.0 * (SIGNAL > 0), 2),
    "hinge": (families.Hinge(), 1.0 * (SIGNAL > 0), 2),
    "efron": (families.Cox(), SURVIVAL, -1),
    "breslow": (families.Cox("breslow"), SURVIVAL, 2),
    "own": (LogCosh(), SIGNAL + 5, np.inf),
}
every_loss = pytest.mark.parametrize("name", LOSSES)
every_smooth_loss = pytest.mark.parametrize("name", [name for name in LOSSES if name != "hinge"])


def prepared(name):
    """The family, its target, weights that sum to 1, and the shape of one model's predictor."""
    family, y, _ = LOSSES[name]
    y, classes = family.encode(y, N)
    family, outputs = family.learn(y, 1.0 * WEIGHTS), family.count_outputs(y, classes)
    shape = (outputs, N) if outputs > 1 else (N,)
    return family, family.target(y, 1.0 * WEIGHTS, outputs), WEIGHTS / WEIGHTS.sum(), shape


def test_no_family_is_left_out():
    assert {family.name for family, *_ in LOSSES.values()} > set(families.FAMILIES)


@every_smooth_loss
def test_derivatives_match_differences(name):
    family, target, w, shape = prepared(name)
    eta, direction = np.random.default_rng(1).normal(size=(2, 3, *shape))
    eta.flags.writeable = direction.flags.writeable = False
    ahead, behind = eta + 1e-6 * direction, eta - 1e-6 * direction
    rise = (family.total_loss(target, ahead, w) - family.total_loss(target, behind, w)) / 2e-6
    slope = (family.total_gradient(target, eta, w) * direction).reshape(3, -1).sum(axis=1)
    assert_allclose(slope, rise, atol=1e-8)
    bend = (family.total_gradient(target, ahead, w) - family.total_gradient(target, behind, w)) / 2e-6
    assert_allclose(family.hessian(target, eta, w).times(direction, slice(0, N)), bend, atol=1e-8)
    assert ((bend * direction).reshape(3, -1).sum(axis=1) > 0).all()
    assert (family.total_loss(target, eta, w) > 0).all()


@every_loss
def test_whole_weights_are_repeated_rows_in_dense_and_sparse_columns(name):
    family, y, _ = LOSSES[name]
    model = {"family": family, "penalty": "elastic_net", "alphas": [0.1, 0.01], "tol": 1e-9}
    weighted = taut.fit_path(sp.csr_array(X), y, sample_weight=WEIGHTS, **model)
    repeated = taut.fit_path(X.repeat(WEIGHTS, axis=0), y.repeat(WEIGHTS, axis=0), **model)
    assert weighted.coef[-1].any()
    assert_allclose(weighted.predict(X, "link"), repeated.predict(X, "link"), atol=1e-5)
    assert_allclose(weighted.deviance_explained, repeated.deviance_explained, atol=1e-6)


@every_smooth_loss
def test_the_path_starts_at_the_null_model(name):
    family, target, w, shape = prepared(name)
    offset = np.random.default_rng(2).random(shape) / 2
    options = {"sample_weight": WEIGHTS, "offset": offset.T}
    path = taut.fit_path(X, LOSSES[name][1], family, alphas=2, alpha_min_ratio=0.999, **options)

    def loss(intercept):
        return family.total_loss(target, (offset.T + intercept).T[None].copy(), w)[0]

    least = minimize(loss, np.zeros(np.size(path.intercept[0])), tol=1e-10).fun
    assert loss(path.intercept[0]) == pytest.approx(least, rel=1e-10)
    assert not path.coef[0].any()
    assert path.coef[1].any()
    assert path.deviance_explained[0] == pytest.approx(0, abs=1e-12)


@every_loss
def test_cross_validation_finds_the_signal(name):
    curve = taut.cv_path(X, LOSSES[name][1], cv=4, family=LOSSES[name][0], alphas=8, alpha_min_ratio=0.01)
    assert curve.mean.min() < 0.95 * curve.mean[0]
    assert curve.solution().coef[..., 0].any()


@every_loss
def test_a_target_outside_the_domain_is_refused(name):
    family, y, bad = LOSSES[name]
    y = y.astype(float)
    y[7] = bad
    with pytest.raises(ValueError, match=r"^y.*(row 7|3 classes)"):
        taut.fit_path(X, y, family)
