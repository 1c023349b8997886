"""`bias_variance` along 50 alphas, against a loop of mlxtend's `bias_variance_decomp`.

    python -m benchmarks.diagnosis [--rounds 200] [--peer-alphas 5]

mlxtend refits for every alpha, so its loop is timed on `--peer-alphas` evenly spaced ones and scaled to 50.
"""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np
from mlxtend.evaluate import bias_variance_decomp
from sklearn.base import clone
from sklearn.linear_model import Lasso, Ridge

import taut
from benchmarks.timing import print_table, race

_ALPHAS = 50
_SHAPES = (100, 10), (500, 30), (5000, 100), (150, 1000)


def _data(n: int, p: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    return X, X[:, :5].sum(axis=1) + 2 * rng.standard_normal(n)


def _loop(model, alphas, rounds, train, test) -> list[float]:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--peer-alphas", type=int, default=5, choices=range(1, _ALPHAS + 1), metavar="COUNT")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    header = ["Model", "taut, s", "mlxtend, s", "Speed-up", "Variance, taut / mlxtend"]
    print_table(header, _rows(options.rounds, options.peer_alphas, options.seed))


if __name__ == "__main__":
    main()
