"""Rows in memory and the same rows in awkward partitions, and a scheduler that counts its passes."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import taut

SIZES = (3, 0, 350, 1, 246)
N = sum(SIZES)


def target(family, eta, rng):
    if family == "multinomial":
        return np.array(["b", "a", "c"])[
            (eta[:, None] * [1, -1, 0] + rng.gumbel(size=(len(eta), 3))).argmax(1)
        ]
    if family in ("binomial", "squared_hinge"):
        return (eta + rng.logistic(size=len(eta)) > 0.5).astype(int)
    if family in ("poisson", "tweedie"):
        return rng.poisson(np.exp(eta / 2))
    return 50 + eta + rng.standard_t(5, len(eta))


def arrays(family, n=N, p=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.6 * rng.normal(size=(n, 1))
    y = target(family, X[:, :3] @ [1.0, -0.7, 0.4], rng)
    return X * rng.uniform(0.1, 10, p) + rng.normal(size=p), y


def table(family, seed=0):
    """With gaps, an id, a level in one row only, and rows without a target."""
    X, y = arrays(family, p=4, seed=seed)
    rng, frame = np.random.default_rng(seed), pd.DataFrame(X, columns=list("abcd"))
    frame["city"] = rng.choice(["Oslo", "Rome", "Lima", None], N)
    frame["kind"] = rng.choice(["p", "q"], N)
    frame.loc[N - 5, "city"], frame.loc[400, "kind"] = "Bern", "r"
    frame.loc[rng.random(N) < 0.2, "a"] = frame.loc[500, "c"] = np.nan
    frame["id"] = np.arange(N)
    frame["y"] = pd.Series(y).mask(rng.random(N) < 0.03)
    frame["w"], frame["o"] = rng.integers(0, 4, N), 0.2 * rng.normal(size=N)
    return frame


def lazy(values, sizes=SIZES):
    if isinstance(values, np.ndarray):
        return da.from_array(values, chunks=(sizes, *values.shape[1:]))
    edges = np.cumsum([0, *sizes])
    parts = [
        values.iloc[start : start + size].reset_index(drop=True)
        for start, size in zip(edges, sizes, strict=False)
    ]
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=values.iloc[:0])


def roles(frame):
    return {"X": frame.drop(columns=["y", "w", "o"]), "y": frame["y"], "sample_weight": frame["w"]}


def assert_same_curve(given, expected, **options):
    """Both are solved well past the tolerance of the comparison."""
    options = {"cv": 3, "alphas": 8, "alpha_min_ratio": 0.01, "tol": 1e-8} | options
    curve, truth = taut.cv_path(**given, **options), taut.cv_path(**expected, **options)
    assert curve.path.feature_names == truth.path.feature_names
    assert (curve.path.n_rows, curve.path.notes) == (truth.path.n_rows, truth.path.notes)
    for name in ("values", "fold_scores", "fold_weights", "se", "train"):
        assert_allclose(getattr(curve, name), getattr(truth, name), rtol=1e-6, err_msg=name)
    assert_allclose(curve.path.coef, truth.path.coef, rtol=0, atol=1e-6)
    assert_allclose(curve.path.intercept, truth.path.intercept, rtol=1e-7, atol=1e-6)
    return curve, truth


class Reads:
    """Counts how often the first partition is read, and hides from taut that keeping partitions would pay."""

    def __init__(self):
        self.count = 0

    def __call__(self, graph, keys, **_):
        return dask.get(graph, keys)

    def watch(self, X):
        def read(part, block_id=None, partition_info=None):
            self.count += block_id == (0, 0) or (partition_info or {}).get("number") == 0
            return part

        if isinstance(X, da.Array):
            return X.map_blocks(read, meta=np.empty((0, 0)), name=f"read-{id(self)}")
        return X.map_partitions(read, meta=X.dtypes.to_dict())
