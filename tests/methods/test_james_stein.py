import numpy as np
import pytest
from numpy.testing import assert_allclose

import taut

# Efron and Morris's 18 batters: hits in their first 45 at-bats of 1970, and their averages afterwards.
EARLY = np.array([18, 17, 16, 15, 14, 14, 13, 12, 11, 11, 10, 10, 10, 10, 10, 9, 8, 7]) / 45
LATER = np.array([346, 298, 276, 222, 273, 270, 263, 210, 269, 230, 264, 256, 303, 264, 226, 285, 316, 200])


def test_baseball():
    m = EARLY.mean()
    for shrunk in (taut.james_stein(EARLY, np.sqrt(m * (1 - m) / 45)), taut.james_stein(EARLY, trials=45)):
        assert shrunk.factor == pytest.approx(0.2117, abs=5e-5)
        assert np.sum((EARLY - LATER / 1000) ** 2) == pytest.approx(0.0753, abs=5e-5)
        assert np.sum((shrunk - LATER / 1000) ** 2) == pytest.approx(0.0213, abs=5e-5)
    assert "factor 0.2117" in repr(shrunk)


@pytest.mark.parametrize("unit", [1.0, 1e-170, 1e170])
def test_equal_errors_give_the_textbook_formulas(unit):
    x = np.array([3.0, -1.0, 4.0, 1.0, -5.0])
    gaps = x - x.mean()
    assert_allclose(
        taut.james_stein(x * unit, 2 * unit).estimates / unit, x.mean() + (1 - 2 * 4 / (gaps @ gaps)) * gaps
    )
    shrunk = taut.james_stein(x * unit, 2 * unit, target=0)
    assert_allclose(shrunk.estimates / unit, (1 - 3 * 4 / (x @ x)) * x)


def test_the_factor_is_never_negative():
    assert_allclose(taut.james_stein([0.1, -0.1, 0.2, 0.0], 5.0), 0.05)
    assert_allclose(taut.james_stein([1, 2, 3], 9.0, target=[1.5, 2, 2]), [1.5, 2, 2])
    assert_allclose(taut.james_stein([0, 0, 0, 0], trials=10), 0.0)


def test_noisier_means_shrink_more_and_the_total_error_falls():
    rng, se = np.random.default_rng(0), np.geomspace(0.3, 3, 12)
    truth = rng.normal(size=(200, 12))
    means = truth + se * rng.normal(size=truth.shape)
    shrunk = [taut.james_stein(row, se) for row in means]
    assert all((np.diff(one.factor) < 0).all() for one in shrunk if one.spread)
    assert np.sum((np.array(shrunk) - truth) ** 2) < 0.4 * np.sum((means - truth) ** 2)


def test_a_limit_protects_an_outlying_mean():
    free, limited = (taut.james_stein(EARLY, trials=45, limit=limit) for limit in (None, 1))
    assert limited[0] == pytest.approx(EARLY[0] - limited.se[0])
    assert free[0] < limited[0]
    assert_allclose(limited[4:-2], free[4:-2])


@pytest.mark.parametrize(
    ("means", "options", "message"),
    [
        ([1, 2, 3], {"se": 1}, "at least 4 means"),
        ([1, 2], {"se": 1, "target": 0}, "at least 3 means"),
        ([1, 2, 3, np.nan], {"se": 1}, "means must be finite"),
        ([1, 2, 3, 4], {"se": [1, 1, 0, 1]}, "se must be positive, but row 2"),
        ([1, 2, 3, 4], {"se": [1, 1]}, "there are 4 means"),
        ([1, 2, 3, 4], {"trials": 9}, "from 0 to 1"),
        ([1, 2, 3, 4], {}, "Give se"),
        ([1, 2, 3, 4], {"se": 1, "limit": -1}, "limit"),
    ],
)
def test_refusals(means, options, message):
    with pytest.raises(ValueError, match=message):
        taut.james_stein(means, **options)
