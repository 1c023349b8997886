"""Memory-mapped arrays give the fit of the same numbers in memory, and are never copied whole."""

import tracemalloc

import numpy as np
import pytest
from lazy_data import arrays, assert_same_curve
from numpy.testing import assert_allclose

import taut

FAR = np.arange(200) % 2 * 1e8
LAYOUTS = {
    "floats": (lambda X: X, np.s_[:]),
    "integers": (lambda X: X.round().astype(np.int32), np.s_[:]),
    "strided": (lambda X: X.repeat(2, axis=0), np.s_[::2]),
    "far from zero": (lambda X: np.asfortranarray(X + FAR[: X.shape[1]]), np.s_[:]),
    "other byte order": (lambda X: X.astype(">f4"), np.s_[:]),
}


def mapped(X, layout, folder):
    convert, index = LAYOUTS[layout]
    np.save(folder / "X.npy", convert(X))
    return np.load(folder / "X.npy", mmap_mode="r")[index]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("family", "shape", "l1_ratio"),
    [("gaussian", (300, 8), 1), ("binomial", (300, 150), 0.9), ("gaussian", (30, 150), 0)],
)
def test_same_fit(layout, family, shape, l1_ratio, tmp_path, monkeypatch):
    monkeypatch.setattr("taut.designs.mapped._BLOCK_ENTRIES", 1 << 10)
    monkeypatch.setattr("taut.designs.mapped._COPIED_ENTRIES", 1 << 11)
    X, y = arrays(family, *shape)
    X = mapped(X, layout, tmp_path)
    options = {"family": family, "l1_ratio": l1_ratio, "alpha_min_ratio": 0.1, "tol": 1e-7}
    assert_same_curve({"X": X, "y": y}, {"X": np.array(X, float), "y": y}, **options)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_no_whole_copy(layout, family, tmp_path):
    X, y = arrays(family, 40_000, 200)
    X, options = mapped(X, layout, tmp_path), {"family": family, "alphas": 2, "alpha_min_ratio": 0.7}
    taut.cv_path(X[:500], y[:500], 5, **options)  # loads what a fit needs
    tracemalloc.start()
    path = taut.cv_path(X, y, 5, n_jobs=1, **options).path
    predicted = path[1].predict(X, "link")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * X.nbytes
    assert_allclose(predicted[:9], X[:9] @ path.coef[1] + path.intercept[1], atol=1e-6)
