"""Seeded problems that mix losses, penalties, options, storage, scales, duplicates and rank loss.

Run as `python tests/random_problems.py FIRST LAST` for more seeds than the test suite tries.
"""

import sys
import time
import warnings
from collections import Counter

import numpy as np
import scipy.sparse as sp
from oracle import certificates, dense, is_separated

import taut
from taut import families, penalties

STORAGE = [
    np.ascontiguousarray,
    np.asfortranarray,
    sp.csr_array,
    sp.csc_matrix,
    lambda X: X.astype(np.float32),
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw_columns(rng, n, p):
    X = rng.normal(size=(n, p))
    rho = pick(rng, [0, 0, 0.5, 0.9, 0.999])
    X = np.sqrt(1 - rho) * X + np.sqrt(rho) * rng.normal(size=(n, 1))
    if rng.random() < 0.3:
        X *= rng.random((n, p)) < 0.4
    if p > 3 and rng.random() < 0.3:
        X[:, 1] = pick(rng, [X[:, 0], -2 * X[:, 0], X[:, 0] + X[:, 2], np.full(n, 0.1), np.zeros(n)])
    return X


def draw_target(rng, signal):
    n = len(signal)
    noisy = signal + rng.normal(size=signal.shape)
    kind = rng.integers(12)
    if kind < 3:
        return families.Gaussian(), noisy[:, 0] * 10.0 ** rng.integers(-3, 4) + pick(rng, [0, 5])
    if kind == 3:
        return families.Gaussian(grouped=rng.random() < 0.6), noisy
    if kind == 4:
        return families.Huber(pick(rng, [None, 0.3, 2.0])), signal[:, 0] + rng.standard_t(2, n)
    if kind < 8:
        y = (noisy[:, 0] > 0).astype(int)
        y[:2] = 0, 1
        return families.SquaredHinge() if kind == 7 else families.Binomial(), y
    if kind == 8:
        y = noisy.argmax(axis=1)
        y[:3] = 0, 1, 2
        return families.Multinomial(grouped=rng.random() < 0.4), y
    mean = np.exp(signal[:, 0] / 2)
    if kind == 9:
        times = np.ceil(rng.exponential(1 / mean) * pick(rng, [3, 1000]))
        return families.Cox(pick(rng, ["efron", "breslow"])), np.c_[times, np.r_[1, rng.random(n - 1) < 0.7]]
    counts = rng.poisson(mean) + (np.arange(n) == 0)
    amounts = rng.gamma(2.0, mean / 2)
    return pick(
        rng,
        [
            (families.Poisson(), counts),
            (families.Gamma(), amounts),
            (families.Tweedie(1.4), counts * amounts),
        ],
    )


def draw_problem(seed):
    rng = np.random.default_rng(seed)
    n, p = pick(rng, [(6, 3), (30, 1), (40, 8), (60, 20), (25, 40), (30, 150), (200, 12)])
    X = draw_columns(rng, n, p)
    signal = X[:, :3] @ rng.normal(size=(min(p, 3), 3))
    family, y = draw_target(rng, signal / max(signal.std(), 1e-9))
    outputs = 3 if family.name == "multinomial" or (family.name == "gaussian" and y.ndim == 2) else 1
    choices = [penalties.Lasso()] * 3 + [
        penalties.Ridge(),
        penalties.NoPenalty(),
        penalties.ElasticNet(rng.random()),
    ]
    choices += [penalties.GroupLasso(rng.integers(p // 3 + 1, size=p), pick(rng, [0.0, 0.4]))]
    if outputs == 1 or not family.grouped:
        choices += [
            pick(
                rng,
                [penalties.MCP(), penalties.SCAD(), penalties.Lq(0.5), penalties.Lq(1.5), penalties.Lq(3)],
            )
        ]
    penalty = pick(rng, choices)
    options = {"standardize": rng.random() < 0.7, "fit_intercept": rng.random() < 0.8}
    if rng.random() < 0.3:
        X = X + options["fit_intercept"] * rng.normal(size=p) * pick(rng, [1, 100])
    scales = (
        10.0 ** rng.integers(-8, 9, size=p if options["standardize"] else 1)
        if rng.random() < 0.3
        else np.ones(1)
    )
    scales = np.broadcast_to(scales, p)
    X = pick(rng, STORAGE)(X * scales)
    if rng.random() < 0.4:
        options["sample_weight"] = np.r_[
            1, 2, 1, pick(rng, [rng.integers(0, 4, n - 3), rng.exponential(size=n - 3)])
        ]
    if rng.random() < 0.25:
        options["offset"] = rng.normal(size=(n, outputs) if outputs > 1 else n) / 2
    if rng.random() < 0.3:
        options["penalty_factor"] = rng.choice([0.5, 1, 3, np.inf], p, p=[0.3, 0.3, 0.3, 0.1])
        options["penalty_factor"][0] = pick(rng, [0, 1])
    if rng.random() < 0.25:
        is_grouped = penalty.name == "group_lasso" or (outputs > 1 and family.grouped)
        options["bounds"] = (
            (0.0, np.inf) if is_grouped or rng.random() < 0.4 else (-0.2 / scales, 0.4 / scales)
        )
    if family.name == "cox" and rng.random() < 0.4:
        options["strata"] = rng.integers(3, size=n)
    return X, y, {"family": family, "penalty": penalty, "alphas": pick(rng, [4, 15, 40])}, options


def outcome(seed):
    """ "certified", "refused" for a separation that is real, or "warned" of a rounding that is.

    Anything else raises.
    """
    X, y, model, options = draw_problem(seed)
    penalty, free = model["penalty"], free_columns(X, model["penalty"], options)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", taut.ConvergenceWarning)
            path = taut.fit_path(X, y, **model, **options)
    except ValueError as error:
        if "separation" not in str(error) or not is_separated(X, y, model["family"], free, **options):
            raise
        return "refused"
    if caught:
        assert penalty.name == "none", str(caught[0].message)
        assert is_nearly_dependent(dense(X)[:, free]), str(caught[0].message)
        return "warned"
    assert not is_separated(X, y, model["family"], free, **options), "there is no finite fit"
    null = taut.fit_path(X, y, path.family, alphas=[1.0], **options | {"penalty_factor": np.inf}).intercept
    if seed % 5 == 0 and len(y) >= 25 and not free.any():
        with warnings.catch_warnings(action="error", category=taut.ConvergenceWarning):
            curve = taut.cv_path(X, y, cv=3, **model | {"alphas": path.alphas[:10]}, **options)
        # A saturated fit under a log link can overflow on rows that it has not seen.
        assert np.isfinite(curve.mean[curve.path.deviance_explained < 0.5]).all()
        assert max(certificates(curve.path, X, y, null_intercept=null, **options)) <= 1e-6
    worst = max(certificates(path, X, y, null_intercept=null, **options))
    assert worst <= 1e-6, f"the certificate is {worst:.3g}, but {path.kkt.max():.3g} was reported"
    return "certified"


def is_nearly_dependent(X):
    """So nearly that the rounding of its huge coefficients exceeds the tolerance."""
    sizes = np.linalg.svd((X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-300), compute_uv=False)
    return ((sizes > 1e-12 * sizes[0]) & (sizes < 1e-5 * sizes[0])).any()


def free_columns(X, penalty, options):
    factor = options.get("penalty_factor", np.ones(X.shape[1]))
    rows = dense(X)[options.get("sample_weight", np.ones(X.shape[0])) > 0]
    stands_in = options["standardize"] and not options["fit_intercept"]  # a constant, for the intercept
    return (factor < np.inf) & (
        (factor == 0) | (penalty.name == "none") | (stands_in & (np.ptp(rows, 0) == 0))
    )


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
            X, _, model, options = draw_problem(seed)
            given = [name for name, value in options.items() if value is not True]
            print(
                seed, f"{seconds:.1f}s", X.shape, model["family"], repr(model["penalty"])[:14], given, result
            )
    print(dict(counts))
