"""The kernels whose code depends on the processor."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_array_max_ulp

from taut.designs import as_design
from taut.kernels.exponential import apply

rng = np.random.default_rng(0)
VALUES = np.r_[rng.uniform(-700, 700, 3000), rng.normal(size=3000), rng.normal(size=1000) * 1e-9]


def test_exponentials_match_the_c_library():
    assert_array_max_ulp(apply(VALUES), np.array([math.exp(x) for x in VALUES]), 3)
    assert_array_max_ulp(apply(VALUES, less=1.0), np.array([math.expm1(x) for x in VALUES]), 3)
    logs = np.array([math.log1p(math.exp(-abs(x))) for x in VALUES])
    assert_array_max_ulp(apply(-abs(VALUES), then_log=True), logs, 4)


def test_exponentials_beyond_the_range_and_of_any_layout():
    extremes = np.array([np.nan, np.inf, -np.inf, 0, 1e300, -1e300, 720, -800])
    assert_array_equal(apply(extremes), [np.nan, np.inf, 0, 1, np.inf, 0, np.inf, 0])
    assert_array_equal(apply(extremes, less=1.0), [np.nan, np.inf, -1, 0, np.inf, -1, np.inf, -1])
    strided = VALUES.reshape(70, 100).T[::2]
    assert_allclose(apply(strided), np.exp(strided), rtol=1e-15)


@pytest.mark.parametrize("order", ["C", "F"])
def test_products_at_every_remainder(order):
    for n, p in zip(range(1, 27), rng.permutation(26) + 1, strict=True):
        X, centre, multiplier = rng.normal(size=(n, p)), rng.normal(size=p), rng.normal(size=p)
        design = as_design(np.asarray(X, order=order)).standardized(centre, multiplier)
        Z = np.c_[(X - centre) * multiplier, np.ones(n)]
        coef, values = rng.normal(size=(9, p + 1)), rng.normal(size=(9, n))
        assert_allclose(design.predict(coef), coef @ Z.T, atol=1e-12)
        assert_allclose(design.correlate(values), values @ Z, atol=1e-12)
