"""Columns of pandas and masked arrays that would convert to wrong numbers."""

import numpy as np
import pandas as pd
import pytest

import taut

X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["a", "b"])


def test_a_series_of_penalty_factors_is_matched_by_name():
    path = taut.fit_path(X, X.a + X.b, penalty_factor=pd.Series({"b": 0, "a": 1}), alphas=[100.0])
    assert (path.coef[0] != 0).tolist() == [False, True]


@pytest.mark.parametrize(
    ("y", "cause"), [(pd.to_timedelta(X.a, unit="D"), "durations"), (np.ma.masked_less(X.a, 0), "masked")]
)
def test_a_target_that_is_not_plain_numbers_is_refused(y, cause):
    with pytest.raises(ValueError, match=cause):
        taut.fit_path(X, y)
