"""Ridge by exact leave-one-out over 100 alphas, against scikit-learn's `RidgeCV`."""

import argparse
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV
from threadpoolctl import ThreadpoolController

import taut
from benchmarks.timing import burst, print_table, race

SHAPES = [(442, 10), (10_000, 200), (1000, 1000), (300, 5000)]


def row(n: int, p: int, rng: np.random.Generator) -> list[Any]:
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    y, pools = X[:, :10].sum(axis=1) + 3 * rng.normal(size=n), ThreadpoolController()
    alphas = np.geomspace(1e3, 1e-3, 100)

    def ours() -> float:
        curve = taut.fit_path(X, y, penalty="ridge", alphas=alphas, standardize=False).criterion("loo")
        curve.solution()
        return curve.mean.min()

    def theirs(threads: int) -> float:
        with pools.limit(limits=threads):
            return -RidgeCV((n - 1) * alphas).fit(X, y).best_score_

    ours()  # loads the kernels
    calls = {"taut": ours, "one": partial(theirs, 1), "two": partial(theirs, 2)}
    mine, *peers = race({name: partial(burst, call) for name, call in calls.items()}, budget=2.0).values()
    peer = min(peers)
    gap = f"{abs(mine.result / peer.result - 1):.0e}"
    return [f"{n:,} x {p:,}", peer.seconds, mine.seconds, peer.seconds / mine.seconds, gap]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    header = ["Shape", "RidgeCV, s", "taut, s", "Ratio", "Relative gap in the best error"]
    print_table(header, (row(n, p, rng) for n, p in SHAPES))


if __name__ == "__main__":
    main()
