"""Each shortcut against scikit-learn refitted for every value and fold."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn import ensemble, linear_model, naive_bayes, neighbors, svm, tree
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold
from xgboost import XGBClassifier, XGBRegressor

import taut
from taut.tuning import find_knob

rng = np.random.default_rng(0)
N = 150
X = rng.normal(size=(N, 4))
NUMBERS = X[:, 0] - X[:, 1] ** 2 + rng.normal(size=N)
THREE = np.array(["b", "c", "a"])[np.digitize(NUMBERS, [-1.5, 0])]
TWO = (NUMBERS > -1).astype(int)
COUNTS = rng.poisson(np.exp(np.c_[X, X] / 2 - 1)).astype(float)
WEIGHTS = rng.uniform(0.2, 3, N) * (np.arange(N) % 25 > 0)
FOLDS = list(KFold(2, shuffle=True, random_state=0).split(X))

# One column leaves no ties between columns, so trees must agree exactly.
ONE = X[:, :1]
GAINS = [0.3, 0.03, 0.01, 0.003, 0.0]
TREE_VALUES = {
    "ccp_alpha": GAINS,
    "min_impurity_decrease": GAINS,
    "max_depth": [1, 2, 5, None],
    "min_samples_split": [0.5, 20, 7, 2],
    "max_leaf_nodes": [2, 3, 8, 20],
}
ROUNDS = [1, 3, 4, 7]
ALPHAS = [30.0, 1.0, 0.01]
COSTS = [0.01, 1.0, 100.0]
EXACT = {"solver": "newton-cholesky", "tol": 1e-10}
CASES = [
    *((tree.DecisionTreeRegressor(), ONE, NUMBERS, *item) for item in TREE_VALUES.items()),
    *((tree.DecisionTreeClassifier(criterion="entropy"), ONE, THREE, *item) for item in TREE_VALUES.items()),
    (tree.DecisionTreeRegressor(ccp_alpha=0.03), ONE, NUMBERS, "max_depth", [1, 3, 6, None]),
    (tree.DecisionTreeClassifier(class_weight={"a": 3}, max_features=2), X, THREE, "ccp_alpha", GAINS),
    (tree.DecisionTreeRegressor(), np.where(X > 1.5, np.nan, X), np.c_[NUMBERS, TWO], "ccp_alpha", GAINS),
    (ensemble.RandomForestRegressor(3), ONE, NUMBERS, "max_depth", [1, 3, None]),
    (ensemble.RandomForestRegressor(3), ONE, NUMBERS, "min_samples_split", [30, 8, 2]),
    (ensemble.RandomForestClassifier(3), X, THREE, "ccp_alpha", GAINS),
    (ensemble.ExtraTreesClassifier(), X, THREE, "n_estimators", [1, 2, 5]),
    (ensemble.GradientBoostingClassifier(subsample=0.7), X, TWO, "n_estimators", ROUNDS),
    (ensemble.GradientBoostingRegressor(n_iter_no_change=1, tol=0.2), X, NUMBERS, "n_estimators", ROUNDS),
    (ensemble.HistGradientBoostingClassifier(max_bins=8), X, THREE, "max_iter", ROUNDS),
    (ensemble.HistGradientBoostingRegressor(max_bins=8), X, NUMBERS, "max_iter", ROUNDS),
    *((LGBMClassifier(verbose=-1, n_jobs=1), X, y, "n_estimators", ROUNDS) for y in (TWO, THREE)),
    (LGBMRegressor(verbose=-1, n_jobs=1), X, NUMBERS, "n_estimators", ROUNDS),
    (LGBMRegressor(objective="poisson", verbose=-1, n_jobs=1), X, COUNTS[:, 0], "n_estimators", ROUNDS),
    (XGBClassifier(n_jobs=1), X, np.unique(THREE, return_inverse=True)[1], "n_estimators", ROUNDS),
    (XGBClassifier(n_jobs=1, subsample=0.8), X, TWO, "n_estimators", ROUNDS),
    (XGBRegressor(n_jobs=1, objective="count:poisson"), X, COUNTS[:, 0], "n_estimators", ROUNDS),
    (naive_bayes.MultinomialNB(), sparse.csc_matrix(COUNTS), THREE, "alpha", ALPHAS),
    (naive_bayes.MultinomialNB(fit_prior=False), np.abs(X), TWO, "alpha", ALPHAS),
    *((naive_bayes.ComplementNB(norm=norm), COUNTS, THREE, "alpha", ALPHAS) for norm in (False, True)),
    (naive_bayes.BernoulliNB(binarize=0.3), X, THREE, "alpha", ALPHAS),
    (naive_bayes.BernoulliNB(class_prior=[0.2, 0.8]), sparse.csr_array(COUNTS), TWO, "alpha", ALPHAS),
    (naive_bayes.CategoricalNB(min_categories=12), COUNTS, THREE, "alpha", ALPHAS),
    (naive_bayes.GaussianNB(), X * [1, 10, 1, 0.1], THREE, "var_smoothing", [1.0, 1e-3, 1e-9]),
    (neighbors.KNeighborsClassifier(), X, THREE, "n_neighbors", [20, 5, 1]),
    (neighbors.KNeighborsRegressor(weights="distance"), X, NUMBERS, "n_neighbors", [20, 5, 1]),
    (svm.SVR(tol=1e-7), X + 1e4, NUMBERS, "C", [0.1, 1.0, 5.0]),
    (svm.SVR(kernel="poly", tol=1e-7), X, NUMBERS, "C", [0.1, 1.0]),
    (svm.SVR(kernel="linear", epsilon=0.0, tol=1e-8), sparse.csr_array(COUNTS), NUMBERS, "C", [0.03, 1.0]),
    (svm.SVR(tol=1e-8), X, NUMBERS, "epsilon", [50.0, 1.0, 0.1]),
    (svm.SVR(tol=1e-8), X, NUMBERS, "gamma", [0.01, 1.0]),
    (linear_model.LogisticRegression(**EXACT), X, TWO, "C", COSTS),
    (linear_model.LogisticRegression(class_weight="balanced", **EXACT), X, THREE, "C", COSTS),
    (linear_model.LogisticRegression(class_weight={0: 3}, fit_intercept=False, **EXACT), X, TWO, "C", COSTS),
    (linear_model.LogisticRegression(), sparse.csr_array(COUNTS), THREE, "C", COSTS),
    (linear_model.LogisticRegression(), X / 1000, TWO, "C", [1.0, 1e4, 1e8]),  # stops far from the optimum
    (linear_model.PoissonRegressor(**EXACT), X, COUNTS[:, 0], "alpha", ALPHAS),
    (linear_model.GammaRegressor(fit_intercept=False, **EXACT), X, np.exp(NUMBERS / 3), "alpha", ALPHAS),
    (linear_model.TweedieRegressor(power=1.3, **EXACT), X, COUNTS[:, 0], "alpha", ALPHAS),
    (linear_model.RidgeClassifier(), X, TWO, "alpha", ALPHAS),
    (linear_model.RidgeClassifier(class_weight="balanced"), X, THREE, "alpha", ALPHAS),
    (linear_model.Ridge(), X, np.c_[NUMBERS, TWO], "alpha", ALPHAS),
    (linear_model.Lasso(tol=1e-12, positive=True), X, NUMBERS, "alpha", GAINS[:-1]),
    (linear_model.ElasticNet(tol=1e-12, fit_intercept=False), X, NUMBERS, "alpha", GAINS[:-1]),
]


def squared_error(fitted, X, y, weights):
    if isinstance(fitted, linear_model.RidgeClassifier):
        misses = 1.0 * (fitted.predict(X) != y)[:, None]
    elif is_classifier(fitted):
        misses = fitted.predict_proba(X) - (y[:, None] == fitted.classes_)
        misses = misses[:, 1:] if misses.shape[1] == 2 else misses
    else:
        misses = (fitted.predict(X) - y).reshape(len(y), -1)
    return np.average(np.square(misses).sum(axis=1), weights=weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("model", "X", "y", "param", "values"), CASES, ids=[f"{type(c[0]).__name__}-{c[3]}" for c in CASES]
)
def test_curve_equals_refits(model, X, y, param, values, weighted):
    if weighted and param == "n_neighbors":
        with pytest.raises(ValueError, match="sample_weight"):
            taut.tune(model, X, y, sample_weight=WEIGHTS)
        return
    model = clone(model).set_params(**{name: 1 for name in model.get_params() if name == "random_state"})
    assert find_knob(model, param).regularizer.shortcut
    weights = WEIGHTS if weighted else None
    curve = taut.tune(model, X, y, param, values[::-1], FOLDS, sample_weight=weights, n_jobs=1)
    X = X.tocsr() if sparse.issparse(X) else X

    def fit(value, rows):
        options = {"sample_weight": weights[rows]} if weighted else {}
        return clone(model).set_params(**{param: value}).fit(X[rows], y[rows], **options)

    def error(fitted, rows):
        return squared_error(fitted, X[rows], y[rows], weights[rows] if weighted else None)

    scores = np.array([
        [(error(fitted := fit(value, train), test), error(fitted, train)) for value in values]
        for train, test in FOLDS
    ])  # fmt: skip
    approximate = isinstance(model, svm.SVR | XGBClassifier | XGBRegressor | linear_model.ElasticNet)
    approximate |= getattr(model, "solver", "") == EXACT["solver"]  # taut stops at its certificate of 1e-6
    close = {"rtol": 1e-5 if approximate else 1e-9, "atol": 1e-12}
    assert curve.values.tolist() == values
    np.testing.assert_allclose(curve.fold_scores, scores[..., 0], **close)
    np.testing.assert_allclose(curve.train, np.average(scores[..., 1], 0, curve.fold_weights), **close)
    everything = np.arange(N)
    assert error(curve.estimator, everything) == pytest.approx(error(fit(curve.best, everything), everything))


@pytest.mark.parametrize(
    ("model", "X", "y", "param", "values"),
    [
        (linear_model.Lasso(tol=0.5), COUNTS, NUMBERS, "alpha", [0.1, 0.01]),
        (linear_model.Ridge(solver="lsqr", max_iter=1), COUNTS, NUMBERS, "alpha", ALPHAS),
        (linear_model.Ridge(positive=True), X * [1e-3, 1, 1, 1], NUMBERS, "alpha", [1.0, 1e-6]),
        (linear_model.LogisticRegression(), np.random.default_rng(1).normal(size=(N, 99)), TWO, "C", COSTS),
        (linear_model.LogisticRegression(class_weight={"a": 0}), X, THREE, "C", COSTS),
        (svm.SVR(epsilon=0), X, NUMBERS / 3000, "C", [1e-5, 1e-3]),
    ],
)
def test_a_solver_that_stops_short_of_the_optimum_is_refitted(model, X, y, param, values):
    train, test = FOLDS[0]
    curve = taut.tune(model, X, y, param, values, FOLDS[:1], refit=False, n_jobs=1)
    fits = [clone(model).set_params(**{param: value}).fit(X[train], y[train]) for value in values]
    np.testing.assert_allclose(curve.mean, [squared_error(one, X[test], y[test], None) for one in fits], 1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("y", [TWO, THREE])
def test_a_balanced_svc_is_scored_with_the_intercept_that_libsvm_takes(kernel, y):
    model, costs = svm.SVC(kernel=kernel, class_weight="balanced", tol=1e-8), [1e-4, 1e-3, 3e-3, 1.0]
    curve = taut.tune(model, X, y, "C", costs, FOLDS, n_jobs=1)
    for (train, test), scores in zip(FOLDS, curve.fold_scores, strict=True):
        fits = [clone(model).set_params(C=cost).fit(X[train], y[train]) for cost in costs]
        np.testing.assert_allclose(scores, [1 - one.score(X[test], y[test]) for one in fits])


def test_a_forest_that_samples_columns_is_refitted_for_each_depth():
    forest = ensemble.RandomForestClassifier(3, random_state=0)
    curve = taut.tune(forest, X, TWO, "max_depth", [2, 4], FOLDS[:1], n_jobs=1)
    (train, test), *_ = FOLDS
    fitted = forest.set_params(max_depth=2).fit(X[train], TWO[train])
    assert curve.mean[0] == pytest.approx(squared_error(fitted, X[test], TWO[test], None))


@pytest.mark.parametrize(
    ("param", "values"), [("min_samples_leaf", [9, 1]), ("ccp_alpha", [0.1, 0.0]), ("n_estimators", [30, 33])]
)
def test_out_of_bag_scores_are_scikit_learns(param, values):
    forest = ensemble.RandomForestRegressor(30, random_state=0)
    curve = taut.tune(forest, X, NUMBERS, param, values, cv="oob", refit=False, n_jobs=1)
    refits = [clone(forest).set_params(oob_score=True, **{param: v}).fit(X, NUMBERS) for v in values]
    np.testing.assert_allclose(curve.mean, [np.mean((one.oob_prediction_ - NUMBERS) ** 2) for one in refits])
    assert (curve.se > 0).all()


@pytest.mark.parametrize(
    "booster",
    [
        ensemble.GradientBoostingRegressor(max_depth=1, subsample=0.8, random_state=0),
        ensemble.HistGradientBoostingRegressor(max_depth=1, max_bins=16, random_state=0),
        LGBMRegressor(max_depth=1, verbose=-1, n_jobs=1, random_state=0),
    ],
)
def test_each_learning_rate_gets_its_own_rounds(booster):
    y = np.abs(X[:, :2]).sum(axis=1) + 0.2 * NUMBERS
    curve = taut.tune(booster, X, y, "learning_rate", [1.0, 0.3], FOLDS, n_jobs=1)
    rounds = [settings[find_knob(booster).param] for settings in curve.settings]
    assert rounds[0] > max(rounds[1], 20)  # past the first look, so the fit was continued
    for settings, scores in zip(curve.settings, curve.fold_scores.T, strict=True):
        fits = [(clone(booster).set_params(**settings).fit(X[a], y[a]), b) for a, b in FOLDS]
        np.testing.assert_allclose(scores, [squared_error(fitted, X[b], y[b], None) for fitted, b in fits])
    assert curve.params.items() <= curve.estimator.get_params().items()


def test_lightgbm_subsampling_is_switched_on_to_be_tuned():
    booster = LGBMRegressor(learning_rate=0.5, min_child_samples=5, verbose=-1, n_jobs=1)
    curve = taut.tune(booster, X, NUMBERS, "subsample", [0.4, 1.0], FOLDS, n_jobs=1)
    assert curve.mean[0] != curve.mean[1]
    assert curve.estimator.subsample_freq == 1


@pytest.mark.parametrize("rule", ["best", "one_se"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "booster",
    [
        ensemble.GradientBoostingRegressor(learning_rate=0.4, max_depth=2, subsample=0.7),
        ensemble.HistGradientBoostingRegressor(
            learning_rate=0.4, max_bins=16, max_features=0.5, early_stopping=True, n_iter_no_change=3
        ),
    ],
)
def test_a_final_fit_begun_on_a_guess_equals_a_fresh_one(booster, seed, rule):
    curve = taut.tune(booster, X, NUMBERS, values=range(1, 16), cv=3, rule=rule, n_jobs=2, random_state=seed)
    fresh = clone(booster).set_params(random_state=seed, **curve.params).fit(X, NUMBERS)
    assert curve.estimator.get_params() == fresh.get_params()
    np.testing.assert_allclose(curve.estimator.predict(X), fresh.predict(X))


def test_neighbour_counts_beyond_a_fold_are_named():
    with pytest.raises(ValueError, match="n_neighbors is 100 or more"):
        taut.tune(neighbors.KNeighborsRegressor(), X, NUMBERS, values=[100, 120], cv=FOLDS)
