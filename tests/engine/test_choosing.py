"""Folds, metrics, the curve's rules, and cross-validation against refits."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.model_selection import GroupKFold, KFold

import taut
from taut.selection import Predictions, Score, make_folds, resolve_metric
from taut.selection.folds import shuffled

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 7)) * (rng.random((90, 7)) < 0.7) + 3 * np.eye(90, 7)
y = X[:, 0] - X[:, 1] + rng.normal(size=90)
w = rng.integers(0, 4, 90) + 0.0


def test_scaling_is_learned_inside_each_fold():
    cv = [0, 1, 2, 0, 1, 2]
    curve = taut.cv_path(np.c_[[1, 2, 3, 4, 5, 60]], [1, 3, 2, 5, 4, 6], cv=cv, penalty="ridge", alphas=[1.0])
    assert curve.mean[0] == pytest.approx(68.705491, abs=1e-6)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("cv", [5, taut.Repeated(3, 2), taut.TimeOrdered(3), KFold(4)], ids=str)
@pytest.mark.parametrize(
    ("family", "metric", "score"),
    [
        ("gaussian", "deviance", metrics.mean_squared_error),
        ("gaussian", "mae", metrics.mean_absolute_error),
        ("gaussian", metrics.r2_score, metrics.r2_score),
        ("binomial", "deviance", lambda *a, **k: 2 * metrics.log_loss(*a, **k)),
        ("binomial", "auc", metrics.roc_auc_score),
        ("binomial", metrics.f1_score, lambda y, p, **k: metrics.f1_score(y, p > 0.5, **k)),
        ("binomial", "brier", metrics.brier_score_loss),
        ("binomial", "error", lambda y, p, **k: metrics.zero_one_loss(y, p > 0.5, **k)),
    ],
)
def test_the_curve_equals_refits(store, cv, family, metric, score):
    target, offset = y + 100 if family == "gaussian" else 1 * (y > 0), np.sin(np.arange(90)) / 2
    model = {"family": family, "alphas": [0.2, 0.02], "tol": 1e-9}
    curve = taut.cv_path(store(X), target, cv, metric=metric, sample_weight=w, offset=offset, **model)

    def refit(train, test):
        path = taut.fit_path(X[train], target[train], sample_weight=w[train], offset=offset[train], **model)
        return [
            score(target[test], one, sample_weight=w[test])
            for one in path.predict(X[test], offset=offset[test]).T
        ]

    means, weights = (
        np.array([refit(*fold) for fold in curve.folds]),
        [w[test].sum() for _, test in curve.folds],
    )
    mean = np.average(means, axis=0, weights=weights)
    assert_allclose(curve.mean, mean, rtol=1e-7)
    assert_allclose(
        curve.se**2, np.average((means - mean) ** 2, axis=0, weights=weights) / (len(means) - 1), rtol=1e-6
    )
    assert_allclose(curve.train, refit(np.arange(90), np.arange(90)), rtol=1e-7)


def test_a_column_that_varies_only_in_held_out_rows_is_not_used():
    lone = np.c_[X, np.where(np.arange(90) == 3, 1e6, 0.1)]
    curve = taut.cv_path(lone, y, cv=5, penalty="none")
    k = next(k for k, fold in enumerate(curve.folds) if 3 in fold.test)
    assert_allclose(curve.fold_scores[k], taut.cv_path(X, y, cv=5, penalty="none").fold_scores[k])


@pytest.mark.parametrize("sign", [1, -1])
def test_best_and_one_se(sign):
    mean, se = sign * np.array([5, 3.1, 2.9, 2.8, 3.19]), np.array([0.1, 0.1, 0.1, 0.4, 0.1])
    fields = {"param": "alpha", "values": np.array([8, 4, 2, 1, 0.5]), "train": mean}
    curve = taut.Curve.from_scores([Score(mean, 1.0, se)], metric=taut.Metric("m", sign < 0), **fields)
    assert (curve.best, curve.one_se) == (1, 4)
    curve.mean[3] = np.nan
    assert curve.best == 2


def test_the_order_of_a_given_grid_does_not_matter():
    up, down = (taut.cv_path(X, y, alphas=np.geomspace(0.01, 1, 9)[::step]) for step in (1, -1))
    assert (up.best, up.one_se) == (down.best, down.one_se)
    assert up.one_se > up.best


def test_an_automatic_grid_is_extended_while_that_helps():
    nearly_exact = X @ np.arange(7) + 1e-4 * np.sin(np.arange(90))
    curve = taut.cv_path(X, nearly_exact)
    assert curve.best < 3e-5 * curve.values[0]
    assert_allclose(curve.mean, taut.cv_path(X, nearly_exact, alphas=curve.values).mean, rtol=1e-4)
    assert len(taut.cv_path(X, nearly_exact, alpha_min_ratio=1e-3).values) == 100


def test_pure_noise_gets_no_skill():
    noise = np.random.default_rng(1).normal(size=(80, 2001))
    curve = taut.cv_path(noise[:, 1:], noise[:, 0])
    assert not curve.solution("one_se").coef.any()


def test_several_l1_ratios():
    curve = taut.cv_path(X, y, l1_ratio=[0.1, 0.5, 1.0])
    lows = {ratio: taut.cv_path(X, y, l1_ratio=ratio).mean.min() for ratio in (0.1, 0.5, 1.0)}
    assert curve.l1_ratio == min(lows, key=lows.get)
    assert_allclose(sorted(c.mean.min() for c in curve.candidates.values()), sorted(lows.values()))
    with pytest.raises(ValueError, match="l1_ratio"):
        taut.cv_path(X, y, penalty="ridge", l1_ratio=0.5)


def test_a_class_missing_from_a_training_fold_is_named():
    labels = np.where(np.arange(90) == 0, "rare", np.where(y > 0, "yes", "no"))
    with pytest.raises(ValueError, match=r"fold.*'rare'"):
        taut.cv_path(X, labels, family="multinomial")


def test_one_hold_out_has_a_standard_error():
    curve = taut.cv_path(X, y, cv=taut.HoldOut(1 / 3), alphas=[0.1])
    ((train, test),) = curve.folds
    errors = (taut.fit_path(X[train], y[train], alphas=[0.1]).predict(X[test])[:, 0] - y[test]) ** 2
    assert len(test) == 30
    assert curve.mean[0] == pytest.approx(errors.mean())
    assert curve.se[0] == pytest.approx(errors.std() / np.sqrt(30), rel=0.5)


@pytest.mark.parametrize("count", [1, 2, 7, 100, 1001])
def test_the_shuffle_is_a_permutation_that_can_be_computed_in_pieces(count):
    whole = shuffled(np.arange(count), count, 3)
    assert sorted(whole) == list(range(count))
    assert (shuffled(np.arange(count)[count // 2 :], count, 3) == whole[count // 2 :]).all()


def test_folds_are_shuffled_stratified_and_repeatable():
    strata = np.repeat([0, 1, 2], [70, 20, 10])
    folds = make_folds(10, 100, strata=strata)
    assert all(np.bincount(strata[fold.test]).tolist() == [7, 2, 1] for fold in folds)
    assert (folds[0].test == make_folds(10, 100, strata=strata)[0].test).all()
    assert (folds[0].test != make_folds(10, 100, strata=strata, random_state=1)[0].test).any()


@pytest.mark.parametrize(
    "cv", [4, taut.Repeated(3, 2), taut.HoldOut(), taut.TimeOrdered(3), GroupKFold(3)], ids=str
)
def test_no_group_is_on_both_sides(cv):
    groups = np.repeat(list("abcdefghij"), np.arange(1, 11))
    for train, test in make_folds(cv, len(groups), groups=groups):
        assert not set(groups[train]) & set(groups[test])
        assert not isinstance(cv, taut.TimeOrdered) or train.max() < test.min()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "cv must be between"),
        ({"cv": 91}, "cv must be between"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "row 2"),
        ({"cv": [(range(45), range(45, 90))], "groups": np.arange(90) % 3}, "leak"),
        ({"groups": np.arange(90) % 3}, "at least 10 groups"),
        ({"metric": "auc"}, "needs classes"),
        ({"metric": metrics.get_scorer("r2")}, "not a scorer"),
        ({"metric": "c_index"}, "survival"),
        ({"metric": lambda y, p: 0.0, "sample_weight": w}, "sample_weight"),
    ],
)
def test_bad_cross_validation_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        taut.cv_path(X, y, **options)


def test_concordance_equals_counting_pairs():
    time, event, risk = np.ceil(np.abs(y)), X[:, 2] > -0.5, X[:, 0].round()
    outlives = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    pairs = np.outer(w * event, w) * outlives
    expected = (pairs * (np.sign(risk[:, None] - risk) + 1) / 2).sum() / pairs.sum()
    assert_allclose(resolve_metric("c_index")(np.c_[time, event], Predictions(score=risk[None]), w), expected)
