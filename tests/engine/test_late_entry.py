"""Cox models with start and stop times."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taut
from taut.selection import Predictions, resolve_metric

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 4))
stop, event = 1 + np.ceil(4 * rng.exponential(np.exp(-X[:, 0]))), 1.0 * (rng.random(80) < 0.7)
cut, strata = np.ceil(rng.random(80) * (stop - 1)), rng.integers(2, size=80)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cutting_each_history_in_two_changes_nothing(ties):
    pieces = np.r_[np.c_[0 * cut, cut, 0 * event], np.c_[cut, stop, event]]
    options = {"family": taut.families.Cox(ties), "standardize": False, "tol": 1e-9}
    whole = taut.fit_path(X, np.c_[stop, event], alphas=[0.05, 0], strata=strata, **options)
    # Twice the rows halve the mean loss.
    parts = taut.fit_path(np.r_[X, X], pieces, alphas=[0.025, 0], strata=np.tile(strata, 2), **options)
    assert_allclose(parts.coef, whole.coef, atol=1e-8)
    assert_allclose(parts.deviance_explained, whole.deviance_explained)
    assert_allclose(parts[0].survival(X, strata=strata), whole[0].survival(X, strata=strata), atol=1e-8)


def test_late_entry_solves_the_score_equations():
    model = taut.fit_path(X, np.c_[cut, stop, event], taut.families.Cox("breslow"), "none")[0]
    risks = ((cut < stop[:, None]) & (stop[:, None] <= stop)) * np.exp(X @ model.coef)
    assert_allclose(event @ (X - risks @ X / risks.sum(axis=1, keepdims=True)), 0, atol=1e-8)


def test_concordance_compares_only_rows_at_risk_in_one_stratum():
    outlives = (stop[:, None] < stop) | ((stop[:, None] == stop) & (event == 0))
    pairs = event[:, None] * outlives * (cut < stop[:, None]) * (strata[:, None] == strata)
    expected = (pairs * (X[:, :1] > X[:, 0])).sum() / pairs.sum()
    assert_allclose(
        resolve_metric("c_index")(np.c_[stop, event, strata, cut], Predictions(score=X.T[:1])), expected
    )


def test_a_start_must_come_before_its_stop():
    with pytest.raises(ValueError, match=r"start.*row 0"):
        taut.fit_path(X, np.c_[stop, stop, event], "cox")
