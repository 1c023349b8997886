"""The shortcuts for SVC and LinearSVC against scikit-learn's own fits."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import taut
from taut.tuning import Rows, find_knob, svm_dual, svm_kernel

X, CODES = make_classification(160, 6, n_informative=4, n_classes=4, n_clusters_per_class=1, random_state=0)
FOUR, TWO = np.array(list("dcba"))[CODES], CODES % 2
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(X))
WIDE = np.hstack([X, np.random.default_rng(1).normal(size=(len(X), 110)) / 4])
SPARSE = sparse.csr_array(X * (np.abs(X) > 1))
TRAIN, TEST = np.arange(120), np.arange(120, 160)
COSTS = [0.002, 0.05, 0.05, 1.0, 8.0]
TIGHT = {"tol": 1e-8}
LIBLINEAR = {"tol": 1e-9, "max_iter": 10**6, "random_state": 0}
CASES = [
    (SVC(**TIGHT), X, TWO, "C", [*COSTS, 1e3, 1e5]),
    (SVC(**TIGHT), X, FOUR, "C", COSTS),
    (SVC(gamma=0.3, break_ties=True, **TIGHT), X + 1e3, FOUR, "C", COSTS),
    # At small C, balanced classes leave a range of optimal intercepts, and rounding decides libsvm's.
    (SVC(gamma="auto", class_weight="balanced", **TIGHT), SPARSE, FOUR, "C", COSTS[3:]),
    (SVC(class_weight={1: 4}, **TIGHT), WIDE, TWO, "C", COSTS),
    (SVC(kernel="poly", coef0=1, **TIGHT), X, FOUR, "C", COSTS),
    (SVC(kernel="poly", degree=2, **TIGHT), SPARSE, TWO, "C", COSTS),
    (SVC(C=3, **TIGHT), WIDE, FOUR, "gamma", [0.001, 0.03, 1.0]),
    (SVC(kernel="poly", coef0=1, **TIGHT), X, TWO, "degree", [1, 2, 4]),
    (SVC(kernel="linear", **TIGHT), X, FOUR, "C", COSTS[:-1]),
    (SVC(kernel="linear", class_weight="balanced", **TIGHT), SPARSE, TWO, "C", COSTS[3:]),
    (LinearSVC(**LIBLINEAR), X, FOUR, "C", COSTS),
    (LinearSVC(loss="hinge", class_weight="balanced", **LIBLINEAR), X, TWO, "C", COSTS),
    (
        LinearSVC(loss="hinge", class_weight={"a": 3}, intercept_scaling=3, **LIBLINEAR),
        SPARSE,
        FOUR,
        "C",
        COSTS,
    ),
    (LinearSVC(penalty="l1", fit_intercept=False, **LIBLINEAR), WIDE[:, :12], TWO, "C", COSTS[1:]),
]


def assert_equals_refits(model, X, y, param, values, weights=None, train=TRAIN):
    rows, knob = Rows.of(model, X, y, weights), find_knob(model, param)
    assert knob.regularizer.shortcut is not None
    predict = knob.path(values, rows.take(train))
    found = predict(rows.take(TEST))
    np.testing.assert_allclose(predict(rows.unseen(X[TEST])).score, found.score, atol=1e-7)
    for k, value in enumerate(values):
        refit = clone(model).set_params(**{param: value})
        refit.fit(X[train], y[train], sample_weight=None if weights is None else weights[train])
        score = (
            found.score[k] if found.score.ndim == 2 else found.score[k][:, np.isin(rows.classes, y[train])]
        )
        np.testing.assert_allclose(score, refit.decision_function(X[TEST]), atol=2e-3)
        clear = np.ptp(np.sort(score)[:, -2:], axis=1) > 1e-4 if score.ndim == 2 else slice(None)  # not ties
        np.testing.assert_array_equal(rows.classes[found.label[k]][clear], refit.predict(X[TEST])[clear])


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(("model", "X", "y", "param", "values"), CASES)
def test_margins_and_labels_equal_refits(model, X, y, param, values, weights):
    assert_equals_refits(model, X, y, param, values, weights)


@pytest.mark.parametrize("matrix", [X, SPARSE], ids=["dense", "sparse"])
def test_a_kernel_too_large_to_store_is_computed_in_blocks(monkeypatch, matrix):
    for module in (svm_kernel, svm_dual):
        monkeypatch.setattr(module, "MOST_STORED_ROWS", 50)
    monkeypatch.setattr(svm_dual, "_MOST_WORKING_ROWS", 48)
    sizes, block = [], svm_kernel.Kernel.block
    monkeypatch.setattr(
        svm_kernel.Kernel, "block", lambda self, rows: sizes.append(len(rows)) or block(self, rows)
    )
    assert_equals_refits(SVC(**TIGHT), matrix, TWO, "C", COSTS, WEIGHTS)
    assert 0 < max(sizes) <= 48


def test_a_class_that_training_lacks_is_never_predicted():
    assert_equals_refits(SVC(**TIGHT), X, FOUR, "C", COSTS, train=TRAIN[FOUR[TRAIN] != "b"])


def test_zero_weights_equal_leaving_rows_out():
    model, kept = SVC(gamma=0.2, **TIGHT), TRAIN[TRAIN % 3 > 0]
    knob, rows = find_knob(model), Rows.of(model, X, FOUR, np.isin(np.arange(len(X)), kept))
    zeroed, left_out = (knob.path(COSTS, rows.take(train))(rows.take(TEST)) for train in (TRAIN, kept))
    np.testing.assert_allclose(zeroed.score, left_out.score, atol=1e-6)


def test_held_out_rows_do_not_reach_the_fit():
    model, changed = SVC(**TIGHT), WIDE.copy()
    changed[TEST] *= 50
    tables = (Rows.of(model, matrix, TWO) for matrix in (WIDE, changed))
    one, other = (find_knob(model).path(COSTS, rows.take(TRAIN))(rows.take(TRAIN)).score for rows in tables)
    np.testing.assert_allclose(one, other, atol=1e-6)


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="sigmoid"), make_pipeline(StandardScaler(), SVC())])
def test_the_curve_equals_a_grid_search(model):
    folds, param = StratifiedKFold(4), find_knob(model).param
    curve = taut.tune(model, X, FOUR, values=[0.1, 1, 10], cv=folds)
    search = GridSearchCV(model, {param: [0.1, 1, 10]}, cv=folds).fit(X, FOUR)
    np.testing.assert_allclose(curve.mean, 1 - search.cv_results_["mean_test_score"])


@pytest.mark.parametrize("model", [SVC(kernel="linear"), SVC(kernel="poly"), SVC()])
def test_the_automatic_grid_follows_the_units(model):
    small, large = (taut.tune(model, X * unit, FOUR, refit=False) for unit in (1e-3, 1e3))
    np.testing.assert_allclose(small.mean, large.mean, atol=0.013)
    assert small.mean.min() < 0.4  # chance is 0.75


def test_a_cost_that_does_not_converge_is_reported_and_not_chosen(monkeypatch):
    monkeypatch.setattr(svm_dual, "_MOST_STEPS", 2000)
    monkeypatch.setattr(svm_dual, "_STEPS_AT_ONCE", 1000)
    with pytest.warns(FitFailedWarning, match="C=1e"):
        curve = taut.tune(SVC(kernel="poly", degree=1), X, TWO, values=[0.1, 1e6])
    assert np.isnan(curve.mean[1])
    assert curve.best == 0.1


@pytest.mark.parametrize(
    ("model", "matrix", "named"),
    [
        (SVC(tol=-1), X, "tol"),
        (SVC(gamma="wide"), X, "gamma"),
        (LinearSVC(loss="hinge", penalty="l1"), X, "penalty"),
        (SVC(), np.where(X > 3, np.nan, X), "NaN"),
    ],
)
def test_bad_input_is_named(model, matrix, named):
    with pytest.raises(ValueError, match=named):
        taut.tune(model, matrix, TWO)
