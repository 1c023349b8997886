"""The figures in docs/diagnosis.md and docs/compare.md: python -m benchmarks.diagnosis PART [--seed N]

bias-variance: along 50 alphas, against a loop of mlxtend's `bias_variance_decomp`. That refits for every
    alpha, so it is timed on `--peer-alphas` evenly spaced ones and scaled to 50.
others: `assess`, `learning_curve`, `stability` and `collinearity`, against scikit-learn or NumPy.
compare: against the time that it spends inside scikit-learn's own fits.
"""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np
from joblib import Parallel, delayed
from sklearn import ensemble, model_selection, svm
from sklearn.base import clone
from sklearn.linear_model import Lasso, LassoCV, Ridge
from sklearn.tree import DecisionTreeRegressor

import taut
from benchmarks.timing import burst, figure, print_table, race, stopwatch

_ALPHAS = 50
_SHAPES = (100, 10), (500, 30), (5000, 100), (150, 1000)


def _data(n: int, p: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    return X, X[:, :5].sum(axis=1) + 2 * rng.standard_normal(n)


def _loop(model, alphas, rounds, train, test) -> list[float]:
    from mlxtend.evaluate import bias_variance_decomp

    fits = (clone(model).set_params(alpha=alpha) for alpha in alphas)
    return [bias_variance_decomp(fit, *train, *test, "mse", rounds, random_seed=0)[2] for fit in fits]


def _rows(rounds: int, peer_alphas: int, seed: int) -> Iterator[list]:
    rng = np.random.default_rng(seed)
    some = ((np.arange(peer_alphas) + 0.5) * _ALPHAS / peer_alphas).astype(int)
    for n, p in _SHAPES:
        # Both train on n rows, and predict as many in a round as a bootstrap leaves out.
        train, test = _data(n, p, rng), _data(round(n / np.e), p, rng)
        for model, alphas in (
            (Ridge(), n * np.geomspace(100, 1e-3, _ALPHAS)),
            (Lasso(), np.geomspace(3, 0.03, _ALPHAS)),
        ):
            ours = partial(taut.bias_variance, model, train, values=alphas, n_test=n)
            ours(n_rounds=4)
            calls = {
                "taut": partial(ours, n_rounds=rounds),
                "mlxtend": partial(_loop, model, alphas[some], rounds, train, test),
            }
            own, peer = race(calls, budget=1.0).values()
            seconds = peer.seconds * _ALPHAS / peer_alphas
            ratio = float(np.median(own.result.variance[some] / np.maximum(peer.result, 1e-300)))
            yield [
                f"{type(model).__name__}, {n:,} x {p:,}",
                own.seconds,
                seconds,
                seconds / own.seconds,
                ratio,
            ]


def _assess_tree(X, y, values, n_jobs):
    tree = DecisionTreeRegressor()
    return model_selection.validation_curve(
        tree, X, y, param_name="ccp_alpha", param_range=values, n_jobs=n_jobs
    )


def _halves(X, y, n_jobs):
    halves = (np.random.default_rng(seed).permutation(len(y))[::2] for seed in range(50))
    return Parallel(n_jobs)(delayed(LassoCV().fit)(X[rows], y[rows]) for rows in halves)


def _pairs(X, y) -> Iterator[tuple]:
    """A name, our call, and the peer's, which takes `n_jobs`."""
    lasso, sizes = taut.PenalizedRegressor(cv=5), 0.5 ** np.arange(5)
    nested = partial(model_selection.cross_validate, LassoCV(), X, y, return_train_score=True)
    yield "assess, lasso", partial(taut.assess, lasso, X, y), nested
    if len(y) < 1000:
        ours = partial(taut.assess, DecisionTreeRegressor(), X, y)
        yield "assess, tree", ours, partial(_assess_tree, X, y, ours().curve.values)
    growing = partial(model_selection.learning_curve, LassoCV(cv=3), X, y, train_sizes=sizes)
    yield "learning_curve", partial(taut.learning_curve, lasso, X, y), growing
    yield "stability", partial(taut.stability, lasso, X, y), partial(_halves, X, y)
    yield "collinearity", partial(taut.collinearity, X), lambda n_jobs: np.linalg.inv(np.corrcoef(X.T))


def _others(seed: int) -> Iterator[list]:
    rng, cells = np.random.default_rng(seed), {}
    for n, p in (400, 12), (5000, 40), (50_000, 40):
        for name, ours, peer in _pairs(*_data(round(n * rng.uniform(0.95, 1.05)), p, rng)):
            if name not in cells:  # loads kernels, and starts both sides' workers
                ours(), peer(n_jobs=2)
            seconds, theirs = burst(ours).seconds, min(burst(partial(peer, n_jobs=k)).seconds for k in (1, 2))
            cells.setdefault(name, []).append(f"{figure(seconds)} s, {theirs / seconds:.1f}x")
    return ([name, *own, *[""] * (3 - len(own))] for name, own in cells.items())


def _compare(seed: int) -> Iterator[list]:
    rng, inside = np.random.default_rng(seed), []

    def timed(fit):
        return lambda self, X, y: (
            inside.append(timing := stopwatch(partial(fit, self, X, y))) or timing.result
        )

    taut.compare(*_data(50, 6, rng), models=["lasso", "SVM"])  # loads the kernels
    for n, p in (400, 12), (3000, 12):
        inside.clear()
        with ExitStack() as stack:
            for kind in ensemble.RandomForestRegressor, ensemble.HistGradientBoostingRegressor, svm.SVR:
                stack.enter_context(patch.object(kind, "fit", timed(kind.fit)))
            seconds = stopwatch(partial(taut.compare, *_data(n, p, rng), n_jobs=1)).seconds
        floor = sum(timing.seconds for timing in inside)
        yield [f"{n:,} x {p}", seconds, floor, seconds / floor]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["bias-variance", "others", "compare"])
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--peer-alphas", type=int, default=5, choices=range(1, _ALPHAS + 1), metavar="COUNT")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.part == "others":
        print_table(["Call", "Small", "Large", "Largest"], _others(options.seed))
    elif options.part == "compare":
        print_table(["Shape", "One thread, s", "In scikit-learn's fits, s", "Ratio"], _compare(options.seed))
    else:
        header = ["Model", "taut, s", "mlxtend, s", "Speed-up", "Variance, taut / mlxtend"]
        print_table(header, _rows(options.rounds, options.peer_alphas, options.seed))


if __name__ == "__main__":
    main()
