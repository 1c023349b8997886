"""Standard errors and intervals against their dense formulas, and by their coverage."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.stats import t as student

import taut

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 3)) * [1, 10, 0.1] + [0, 50, 1]
ONES = np.c_[np.ones(80), X]
SIGNAL = X @ [0.5, 0.02, -1.0]
Y = SIGNAL + rng.normal(size=80)


def all_errors(solution):
    return np.r_[solution.standard_errors()]


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("noise", [1.0, 1e-9])
def test_least_squares_has_the_textbook_errors_and_intervals(store, noise):
    y = SIGNAL + noise * (Y - SIGNAL)
    fit = taut.fit_path(store(X), y, penalty="none")[0]
    variance = np.sum((y - ONES @ np.linalg.lstsq(ONES, y)[0]) ** 2) / 76
    covariance = variance * np.linalg.inv(ONES.T @ ONES)
    assert fit.noise_precision == pytest.approx(1 / variance, rel=1e-5)
    assert_allclose(all_errors(fit), np.sqrt(covariance.diagonal()), rtol=1e-5)
    assert_allclose(fit.covariance(), covariance[1:, 1:], rtol=1e-5)
    lower, upper = fit.predict_interval(store(X), 0.9)
    half = student(76).ppf(0.95) * np.sqrt(variance + np.diag(ONES @ covariance @ ONES.T))
    assert_allclose([fit.predict(X) - lower, upper - fit.predict(X)], [half, half], rtol=1e-5)
    assert "SE" in repr(fit)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "tweedie"])
def test_a_glm_has_the_inverse_fisher_information(family):
    draws = np.random.default_rng(1)
    w, offset = 0.5 + draws.random(80), draws.random(80)
    y = {"binomial": Y > 0, "gamma": np.exp(Y)}.get(family, draws.poisson(np.exp(SIGNAL)))
    fit = taut.fit_path(X, y, family, "none", sample_weight=w, offset=offset)[0]
    mean, power = fit.predict(X, offset=offset), getattr(fit.family, "power", None)
    information = w * (mean * (1 - mean) if power is None else mean ** (2 - power))
    noise = w @ ((y - mean) ** 2 / mean**power) / 76 if family in ("gamma", "tweedie") else 1.0
    assert_allclose(all_errors(fit), np.sqrt(noise * np.linalg.inv(ONES.T * information @ ONES).diagonal()))


def test_several_outputs():
    two = taut.fit_path(X, Y > 0, "multinomial", "none")[0].standard_errors()
    assert_allclose(
        2 * np.c_[two], [all_errors(taut.fit_path(X, Y > 0, "binomial", "none")[0])] * 2, rtol=1e-6
    )
    targets = np.c_[Y, 100 * Y[::-1]]
    both, apart = (
        taut.fit_path(X, targets, penalty="none")[0],
        taut.fit_path(X, targets[:, 1], penalty="none")[0],
    )
    assert_allclose(both.standard_errors().coef[1], apart.standard_errors().coef)
    assert_allclose(both.predict_interval(X)[0][:, 1], apart.predict_interval(X)[0])


def test_cox_has_the_inverse_of_its_risk_sets_covariances():
    time, event = np.exp(-Y), np.arange(80) % 4 > 0
    fit = taut.fit_path(X, np.c_[time, event], "cox", "none")[0]
    risk = fit.predict(X)
    information = sum(np.cov(X.T, aweights=risk * (time >= moment), ddof=0) for moment in time[event])
    assert_allclose(fit.covariance(), np.linalg.inv(information))


def test_whole_weights_are_repeated_rows():
    w = np.arange(80) % 3
    weighted = taut.fit_path(X, Y, penalty="none", sample_weight=w)[0]
    repeated = taut.fit_path(X.repeat(w, axis=0), Y.repeat(w), penalty="none")[0]
    assert_allclose(all_errors(weighted), all_errors(repeated))
    assert_allclose(weighted.predict_interval(X), repeated.predict_interval(X))


def test_what_the_data_cannot_tell_has_no_standard_error():
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.array(list("abcd"))[np.arange(80) % 4]})
    full = taut.fit_path(frame, Y, penalty="none")[0]
    plain = taut.fit_path(frame, Y, penalty="none", encoding=taut.Encoding(reference=True))[0]
    assert_allclose(all_errors(full), [np.nan, all_errors(plain)[1], *[np.nan] * 4])
    assert_allclose(full.predict_interval(frame), plain.predict_interval(frame))
    assert "reference level" in repr(full)
    assert "reference level" not in repr(plain)


@pytest.mark.parametrize("standardize", [True, False])
def test_ridge_has_the_gaussian_posterior(standardize):
    fit = taut.fit_path(X, Y, penalty="ridge", standardize=standardize).at(0.2)
    inverse = np.linalg.inv(ONES.T @ ONES + 80 * 0.2 * np.diag(np.r_[0, X.var(axis=0) ** standardize]))
    noise = np.sum((Y - fit.predict(X)) ** 2) / (80 - np.trace(ONES @ inverse @ ONES.T))
    assert_allclose(fit.covariance(), noise * inverse[1:, 1:])
    half = student(79).ppf(0.975) * np.sqrt(noise * (1 + np.diag(ONES @ inverse @ ONES.T)))
    assert_allclose(fit.predict_interval(X)[1], fit.predict(X) + half)


@pytest.mark.parametrize(
    ("penalty", "name", "p"), [("ridge", "evidence", 90), ("ridge", "loo", 300), ("lasso", "bic", 300)]
)
def test_intervals_cover_new_rows(penalty, name, p):
    draws, covered = np.random.default_rng(2), []
    for _ in range(12):
        columns = draws.normal(size=(500, p))
        coef = draws.normal(size=p) * (0.15 if penalty == "ridge" else np.arange(p) < 6)
        y = columns @ coef + draws.normal(size=500)
        fit = taut.fit_path(columns[:100], y[:100], penalty=penalty, alphas=20).criterion(name).solution()
        lower, upper = fit.predict_interval(columns[100:], 0.9)
        covered.append((lower < y[100:]) & (y[100:] < upper))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)


def test_a_large_covariance_is_kept_only_on_request():
    wide = np.random.default_rng(3).normal(size=(80, 300))
    path = taut.fit_path(wide, Y, penalty="ridge", alphas=[1.0])
    with pytest.raises(ValueError, match="covariance=True"):
        path[0].covariance()
    assert path.at(1.0, covariance=True).covariance().shape == (300, 300)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"alphas": [0.1]}, "lasso penalty chose"),
        ({"penalty": taut.penalties.RelaxedLasso(0), "alphas": [0.1]}, "relaxed_lasso penalty chose"),
        ({"penalty": "ridge", "alphas": [0.1]}, "biased"),
        ({"penalty": "none", "family": "huber"}, "not a likelihood"),
        ({"penalty": "none", "bounds": (None, 0.1)}, "bound"),
    ],
)
def test_no_naive_standard_errors(model, message):
    fit = taut.fit_path(X, Y, **model)[0]
    assert "SE" not in repr(fit)
    with pytest.raises(ValueError, match=message):
        fit.standard_errors()


def test_a_saturated_fit_has_no_intervals():
    with pytest.raises(ValueError, match="saturated"):
        taut.fit_path(X[:4], Y[:4], penalty="none")[0].predict_interval(X)


def test_an_estimator_keeps_them_through_a_file(tmp_path):
    model = taut.PenalizedRegressor(penalty="none").fit(X, Y)
    taut.save(model, tmp_path / "m.taut")
    loaded = taut.load(tmp_path / "m.taut")
    assert_allclose(loaded.predict_interval(X, 0.8), model.solution_.predict_interval(X, 0.8))
    assert_allclose(all_errors(loaded.solution_), all_errors(model.solution_))
