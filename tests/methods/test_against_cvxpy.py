"""The convex losses and penalties that glmnet lacks, solved again by a general solver."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import taut
from taut.families import Gamma, Gaussian, Huber, SquaredHinge, Tweedie
from taut.penalties import AdaptiveLasso, ElasticNet, Garrote, GroupLasso, Lasso, Lq

rng = np.random.default_rng(0)
N, GROUPS = 40, np.array([2, 0, 0, 1, 2, 1, 1])
X = (rng.normal(size=(N, 7)) + rng.normal(size=(N, 1))) * rng.uniform(0.5, 3, 7) + 1
W, OFFSET = rng.exponential(size=N), rng.random(N) / 2
SD = np.sqrt(np.cov(X.T, aweights=W, ddof=0).diagonal())
Z = (X - W @ X / W.sum()) / SD
Y = Z[:, 0] - Z[:, 1] / 2 + Z[:, 4] / 3 + rng.standard_t(4, N) / 2
SIGNS = np.where(Y + rng.normal(size=N) > 0, 1, -1)
CLAIMS = np.exp(Y) * (rng.random(N) < 0.7)

LOSSES = {
    Gaussian(): (Y, lambda eta: cp.square(Y - eta) / 2),
    Huber(0.5): (Y, lambda eta: cp.huber(Y - eta, 0.5) / 2),
    SquaredHinge(): (SIGNS, lambda eta: cp.square(cp.pos(1 - cp.multiply(SIGNS, eta)))),
    Gamma(): (np.exp(Y), lambda eta: eta + cp.exp(Y - eta)),
    Tweedie(1.3): (
        CLAIMS,
        lambda eta: cp.exp(0.7 * eta) / 0.7 + cp.multiply(CLAIMS / 0.3, cp.exp(-0.3 * eta)),
    ),
}


def group_norms(b):
    return sum(np.sqrt(np.sum(g == GROUPS)) * cp.norm(b[g == GROUPS]) for g in range(3))


def nonnegative_sum(c):
    return cp.sum(c) + cp.transforms.indicator([c >= 0])


# Each is a function of the standardized coefficients and of their unpenalized estimate.
COSTS = {
    Lasso(): lambda b, first: cp.norm1(b),
    ElasticNet(0.3): lambda b, first: 0.3 * cp.norm1(b) + 0.35 * cp.sum_squares(b),
    Lq(1.5): lambda b, first: cp.sum(cp.abs(b) ** 1.5) / 1.5,
    Lq(3): lambda b, first: cp.sum(cp.abs(b) ** 3) / 3,
    GroupLasso(GROUPS): lambda b, first: group_norms(b),
    GroupLasso(GROUPS, 0.4): lambda b, first: 0.4 * cp.norm1(b) + 0.6 * group_norms(b),
    AdaptiveLasso(2): lambda b, first: cp.norm1(b / first**2),
    Garrote(): lambda b, first: nonnegative_sum(b / first),
    Garrote(nonnegative=False): lambda b, first: cp.sum_squares(b / first) / 2,
}


def solve(family, cost=lambda b: 0, limits=lambda b: []):
    """The standardized coefficients."""
    b, intercept = cp.Variable(7), cp.Variable()
    loss = W / W.sum() @ LOSSES[family][1](Z @ b + intercept + OFFSET)
    problem = cp.Problem(cp.Minimize(loss + cost(b)), limits(b))
    problem.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-10)
    return b.value


def fit(family, penalty, alphas):
    return taut.fit_path(X, LOSSES[family][0], family, penalty, alphas, sample_weight=W, offset=OFFSET)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("family", LOSSES, ids=lambda family: family.name)
@pytest.mark.parametrize("penalty", COSTS, ids=str)
def test_the_solutions_agree(family, penalty):
    first = solve(family) if isinstance(penalty, AdaptiveLasso | Garrote) else None
    path = fit(family, penalty, [0.04])
    assert path.coef.any()
    assert_allclose(path.coef[0] * SD, solve(family, lambda b: 0.04 * COSTS[penalty](b, first)), atol=1e-4)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("family", [Gaussian(), Gamma()], ids=lambda family: family.name)
@pytest.mark.parametrize("nonnegative", [True, False])
@pytest.mark.parametrize("budget", [0.4, 2.5, 20])
def test_the_garrotes_meet_their_budgets(family, nonnegative, budget):
    first = solve(family)

    def limits(b):
        c = b / first
        return [c >= 0, cp.sum(c) <= budget] if nonnegative else [cp.sum_squares(c) <= budget]

    found = fit(family, Garrote(nonnegative), 5).at(budget=budget)
    assert_allclose(found.factors, solve(family, limits=limits) / first, atol=1e-3)
    assert_allclose(found.coef * SD, found.factors * first, atol=1e-4)
    assert np.sum(found.factors ** (2 - nonnegative)) == pytest.approx(min(budget, 7))
