"""Seeded hinge problems that mix penalties, options, storage, scales, duplicates and rank loss.

Run as `PYTHONPATH=tests python tests/svm/random_hinge_problems.py FIRST LAST` for more seeds than CI tries.
"""

import sys
import time
import warnings
from collections import Counter

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from random_problems import STORAGE, draw_columns, pick
from scipy.optimize import linprog

import taut


def draw_problem(seed):
    rng = np.random.default_rng(seed)
    n, p = pick(rng, [(6, 3), (30, 1), (40, 8), (60, 20), (25, 40), (30, 150), (200, 12), (150, 60)])
    X = draw_columns(rng, n, p)
    X = pick(rng, [X, X, X, np.round(X), 1.0 * (X > 0.5)])
    signal = X[:, :3] @ rng.normal(size=min(p, 3))
    latent = signal / max(signal.std(), 1e-9) + pick(rng, [0, 0.3, 1, 10]) * rng.normal(size=n)
    y = latent > np.quantile(latent, pick(rng, [0.5, 0.5, 0.7, 0.95]))
    if rng.random() < 0.3:  # copies of rows, with their own class or any
        X[n // 2 :], copied = X[: n - n // 2], y[: n - n // 2]
        y[n // 2 :] = pick(rng, [copied, y[n // 2 :]])
    y[:2] = False, True
    options = {"standardize": rng.random() < 0.6, "fit_intercept": rng.random() < 0.8}
    if rng.random() < 0.3:
        X = X + rng.normal(size=p) * pick(rng, [1, 100])
    if rng.random() < 0.4:
        X = X * 10.0 ** rng.integers(-8, 9, size=p if options["standardize"] or rng.random() < 0.3 else 1)
    if rng.random() < 0.4:
        spreads = [rng.integers(0, 4, n - 2), rng.exponential(size=n - 2), 10 ** rng.uniform(-3, 3, n - 2)]
        options["sample_weight"] = np.r_[1, 2, pick(rng, spreads)]
    if rng.random() < 0.2:
        options["offset"] = rng.normal(size=n) * pick(rng, [0.5, 3])
    if rng.random() < 0.3:
        options["penalty_factor"] = rng.choice([0.5, 1, 3, np.inf], p, p=[0.3, 0.3, 0.3, 0.1])
        options["penalty_factor"][: pick(rng, [1, 1, 3])] = pick(rng, [0, 1])
    l1_ratio = pick(rng, [0.0, 0.0, 0.0, 1.0, 1.0, 1.0, rng.random(), rng.random(), None])
    return pick(rng, STORAGE)(X), y, l1_ratio, pick(rng, [4, 15, 40]), options


class Truth:
    """The problem as the manual states it, and other libraries' solutions of it."""

    def __init__(self, X, y, l1_ratio, options):
        weights = options.get("sample_weight", np.ones(len(y)))
        rows, self.has_intercept = weights > 0, options["fit_intercept"]
        self.X = np.asarray(X.toarray() if sp.issparse(X) else X, float)[rows]
        self.signs, self.shares = 2.0 * y[rows] - 1, weights[rows] / weights.sum()
        self.target = 1 - self.signs * options.get("offset", 0.0 * y)[rows]
        varied = self.X - self.X[0]
        sd = np.sqrt(self.shares @ (varied - self.shares @ varied) ** 2)
        factor = options.get("penalty_factor", np.ones(len(sd)))
        self.used = (factor < np.inf) & ((sd > 0) | (self.X[0] != 0) & (not self.has_intercept))
        self.unit, self.l1_ratio = sd if options["standardize"] else np.ones(len(sd)), l1_ratio or 0.0
        self.factor = np.where(self.used & (self.unit > 0), factor, 0) * (l1_ratio is not None)
        self.centre = self.has_intercept * (self.shares @ self.X)
        self.size = np.where(self.used, np.sqrt(self.shares @ (self.X - self.centre) ** 2), np.inf)

    def objective(self, alpha, coef, intercept):
        loss = self.shares @ np.maximum(self.target - self.signs * (self.X @ coef + intercept), 0)
        sizes = np.abs(coef) * self.unit
        return loss + alpha * self.factor @ (self.l1_ratio * sizes + (1 - self.l1_ratio) * sizes**2 / 2)

    def least(self, alpha):
        """The objective of cvxpy's solution. It works on scaled columns, so that units cannot upset it."""
        strength, stretch = alpha * self.factor, self.unit / self.size
        l1, l2 = strength * self.l1_ratio * stretch, strength * (1 - self.l1_ratio) * stretch**2
        shrink = 1 / np.maximum(1, np.maximum(l1, np.sqrt(l2)))
        scaled, shift = cp.Variable(len(l1)), cp.Variable()
        margins = ((self.X - self.centre) * shrink / self.size) @ scaled + self.has_intercept * shift
        loss = self.shares @ cp.pos(self.target - cp.multiply(self.signs, margins))
        penalty = (l1 * shrink) @ cp.abs(scaled) + (l2 * shrink**2 / 2) @ cp.square(scaled)
        with warnings.catch_warnings(action="ignore"):  # an inexact solution shows in its objective
            cp.Problem(cp.Minimize(loss + penalty)).solve(cp.CLARABEL, tol_gap_abs=1e-14, tol_gap_rel=1e-10)
        coef = scaled.value * shrink / self.size
        return self.objective(alpha, coef, self.has_intercept * shift.value - self.centre @ coef)

    def is_separable(self):
        """Whether the unpenalized columns can put every row beyond the margin."""
        free = ((self.X - self.centre) / self.size)[:, self.factor == 0]
        signed = self.signs[:, None] * np.c_[free, np.full(len(free), self.has_intercept)]
        return linprog(np.zeros(signed.shape[1]), -signed, -self.target, bounds=(None, None)).status == 0


def outcome(seed):
    """ "certified", "refused" (for separation), "warned" or "unchecked". Anything else raises."""
    X, y, l1_ratio, count, options = draw_problem(seed)
    truth = Truth(X, y, l1_ratio, options)
    penalty = "none" if l1_ratio is None else taut.penalties.ElasticNet(l1_ratio)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("error")
            warnings.simplefilter("always", taut.ConvergenceWarning)
            path = taut.fit_path(X, y, "hinge", penalty, count, **options)
    except ValueError as error:
        if "separation" not in str(error) or not truth.is_separable():
            raise
        return "refused"
    if caught:
        return "warned"
    excesses = []
    for solution in (path[k] for k in {0, len(path.alphas) // 2, len(path.alphas) - 1}):
        assert not solution.coef[~truth.used].any()
        own = truth.objective(solution.alpha, solution.coef, solution.intercept)
        excess = own - truth.least(solution.alpha)
        # Columns far from zero have a large intercept, whose last digits move every margin.
        rounding = 4e-16 * (truth.shares @ np.abs(truth.X) @ np.abs(solution.coef) + abs(solution.intercept))
        excesses.append((excess - np.clip(excess, -rounding - 1e-10, rounding + 1e-14)) / max(own, 1e-14))
    assert max(excesses) <= 1e-6, f"the gap is {max(excesses):.3g}, but {path.kkt.max():.3g} was reported"
    return "certified" if min(excesses) >= -1e-6 else "unchecked"  # cvxpy fell short of taut


if __name__ == "__main__":
    counts = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        start = time.process_time()
        try:
            result = outcome(seed)
        except Exception as failure:
            result = f"failed: {failure!r}"
        counts[result.split(":")[0]] += 1
        seconds = time.process_time() - start
        if result not in ("certified", "refused") or seconds > 2:
            X, _, l1_ratio, _, options = draw_problem(seed)
            given = [name for name, value in options.items() if value is not True]
            print(seed, f"{seconds:.1f}s", X.shape, l1_ratio, given, result, flush=True)
    print(dict(counts))
