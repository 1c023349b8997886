import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import ElasticNet, LogisticRegression, PoissonRegressor
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import taut
from taut import PenalizedClassifier, PenalizedCox, PenalizedRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 4))
y = X @ [2, -1, 0, 0] + rng.normal(size=120)
weights, groups = rng.uniform(0.5, 2, 120), np.arange(120) // 15
labels = np.array(["high", "low", "mid"])[np.digitize(y, [-1, 1])]
survival = np.column_stack([rng.exponential(np.exp(-X[:, 0])), rng.random(120) < 0.7])


def test_a_given_alpha_equals_scikit_learn():
    ours = PenalizedRegressor(alpha=0.1, l1_ratio=0.3, standardize=False).fit(X, y, weights)
    theirs = ElasticNet(0.1, l1_ratio=0.3, tol=1e-12).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)
    assert (ours.alpha_, ours.curve_) == (0.1, None)


def test_an_offset_equals_a_weighted_rate():
    counts, offset = np.random.default_rng(1).poisson(weights * np.exp(X[:, 0])), np.log(weights)
    ours = PenalizedRegressor("poisson", "none", 0).fit(X, counts, offset=offset)
    theirs = PoissonRegressor(alpha=0, tol=1e-10, solver="newton-cholesky").fit(X, counts / weights, weights)
    np.testing.assert_allclose(ours.predict(X, offset), weights * theirs.predict(X), rtol=1e-6)
    assert ours.score(X, counts, offset=offset) > 0.5


@pytest.mark.parametrize("target", [labels, y > 0], ids=["multinomial", "binomial"])
def test_the_classifier_equals_scikit_learn(target):
    ours = PenalizedClassifier(penalty="ridge", alpha=0.05, standardize=False).fit(X, target)
    theirs = LogisticRegression(C=1 / (120 * 0.05), tol=1e-10).fit(X, target)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("rule", ["best", "one_se"])
def test_alpha_is_what_cv_path_chooses(rule):
    options = {"cv": 4, "metric": "mae", "alphas": 20, "l1_ratio": [0.5, 1], "random_state": 3}
    model = PenalizedRegressor(rule=rule, **options).fit(X, y, weights, groups=groups)
    curve = taut.cv_path(X, y, sample_weight=weights, groups=groups, **options)
    assert model.alpha_ == getattr(curve, rule)
    np.testing.assert_array_equal(model.coef_, curve.solution(rule).coef)


@pytest.mark.parametrize("name", ["aic", "bic", "gcv", "loo", "evidence"])
def test_alpha_by_a_criterion(name):
    model = PenalizedRegressor(penalty="ridge", alpha=name).fit(X, y)
    assert model.alpha_ == taut.fit_path(X, y, penalty="ridge").criterion(name).best
    np.testing.assert_allclose(model.coef_, [2, -1, 0, 0], atol=0.25)


def test_the_default_folds_suit_few_rows_or_groups():
    assert len(PenalizedRegressor().fit(X, y).curve_.folds) == 10
    assert len(PenalizedRegressor().fit(X[:6], y[:6]).curve_.folds) == 6
    assert len(PenalizedRegressor().fit(X, y, groups=groups).curve_.folds) == 8


def test_costs_move_the_threshold_and_can_choose_alpha():
    model = PenalizedClassifier(costs=[[0, 1], [9, 0]], metric="cost", alphas=10, cv=3).fit(X, y > 0)
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] > 0.1)
    assert model.curve_.metric.name == "cost"


@pytest.mark.parametrize("family", ["hinge", "squared_hinge"])
def test_margins_are_not_probabilities(family):
    model = PenalizedClassifier(family, "ridge", 0.01)
    assert not hasattr(model, "predict_proba")
    assert not hasattr(model.fit(X, y > 0), "predict_proba")
    np.testing.assert_array_equal(model.predict(X), model.decision_function(X) > 0)
    assert model.score(X, y > 0) > 0.8


@pytest.mark.parametrize("shift", [1e-20, -1e-20, 1e-9])
def test_the_class_is_the_most_probable_even_at_a_tie(shift):
    model = PenalizedClassifier(alpha=100, fit_intercept=False).fit(X, y > 0)
    offset = np.full(len(X), shift)
    np.testing.assert_array_equal(model.predict(X, offset), model.predict_proba(X, offset).argmax(axis=1))


def test_cox_scores_by_concordant_pairs_and_gives_survival_curves():
    model = PenalizedCox(alphas=10, cv=3).fit(X, survival)
    risk, (time, event) = model.predict(X), survival.T
    comparable = (time[:, None] < time) & (event[:, None] == 1)
    assert model.score(X, survival) == pytest.approx((risk[:, None] > risk)[comparable].mean())
    hazard = np.cumsum([1 / np.exp(risk[time >= at]).sum() for at in model.event_times_])
    np.testing.assert_allclose(model.survival(X), np.exp(-np.outer(np.exp(risk), hazard)), rtol=1e-9)


def test_cox_in_a_grid_search():
    search = GridSearchCV(PenalizedCox(), {"alpha": [10, 0.05]}, cv=2).fit(X, survival, strata=groups % 2)
    assert search.best_params_ == {"alpha": 0.05}
    assert search.best_estimator_.survival(X[:2], [0, 1], strata=[0, 1])[:, 0].tolist() == [1, 1]


def test_metadata_reaches_fit_and_predict():
    with sklearn.config_context(enable_metadata_routing=True):
        model = PenalizedRegressor(alphas=5).set_fit_request(groups=True, offset=True, sample_weight=True)
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(scaler, model.set_predict_request(offset=True))
        given = {"groups": groups, "offset": X[:, 3], "sample_weight": weights}
        direct = clone(model).fit(X, y, **given).predict(X, X[:, 3])
        np.testing.assert_allclose(pipeline.fit(X, y, **given).predict(X, offset=X[:, 3]), direct)
        scorer = get_scorer("r2")
        result = cross_validate(
            model, X, y, cv=GroupKFold(2), params={"groups": groups}, scoring=scorer, return_estimator=True
        )
    assert [len(one.curve_.folds) for one in result["estimator"]] == [4, 4]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_raw_table_with_gaps_in_the_target(frame):
    table = frame({"id": range(120), "x": X[:, 0], "kind": np.where(X[:, 1] > 0, "up", "down")})
    target = frame({"y": [None, *np.where(y > 0, "yes", "no").tolist()[1:]]})["y"]
    model = PenalizedClassifier(alphas=10, cv=3).fit(table, target)
    assert model.solution_.family.name == "binomial"
    assert model.solution_.feature_names == ("x", "kind=up")
    assert model.feature_names_in_.tolist() == ["id", "x", "kind"]
    assert len(model.notes_) == 2
    assert model.predict(frame({"kind": ["down"], "x": [2.0]})).tolist() == ["yes"]
    np.testing.assert_array_equal(model.predict(table.to_numpy()), model.predict(table))


def test_a_pickle_holds_no_rows():
    sizes = []
    for copies in (1, 50):
        model = PenalizedRegressor(alphas=5, alpha_min_ratio=0.1).fit(
            np.tile(X, (copies, 1)), np.tile(y, copies)
        )
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] - sizes[0] < 50
    assert pickle.loads(pickle.dumps(model)).curve_.best == model.curve_.path.alphas[-1]


def test_a_masked_cell_is_not_read_as_a_number():
    with pytest.raises(ValueError, match="finite"):
        PenalizedRegressor(alpha=1).fit(np.ma.masked_greater(X, 2), y)


@pytest.mark.parametrize(
    ("model", "target", "given", "message"),
    [
        (PenalizedRegressor("binomial"), y > 0, {}, "PenalizedClassifier"),
        (PenalizedRegressor("cox"), survival, {}, "PenalizedCox"),
        (PenalizedClassifier("poisson"), y > 0, {}, "does not model classes"),
        (PenalizedCox("gaussian"), survival, {}, "needs the cox family"),
        (PenalizedClassifier(), y, {}, "continuous"),
        (PenalizedClassifier("hinge"), labels, {}, "3 classes"),
        (PenalizedClassifier("hinge", costs=np.eye(2)), y > 0, {}, "costs needs probabilities"),
        (PenalizedClassifier(costs=np.eye(2)), labels, {}, "costs must be 3 x 3"),
        (PenalizedClassifier(metric="cost"), labels, {}, "needs the matrix costs"),
        (PenalizedRegressor(alpha="bicc"), y, {}, "Did you mean 'bic'"),
        (PenalizedRegressor(alpha=-1), y, {}, "alpha"),
        (PenalizedRegressor(alpha=[1, 2]), y, {}, "A grid goes in alphas"),
        (PenalizedRegressor(alpha="bic", rule="one_se"), y, {}, "needs standard errors"),
        (PenalizedRegressor(alpha="bic", metric="mae"), y, {}, "metric"),
        (PenalizedRegressor(alpha="loo"), y, {"groups": groups}, "groups"),
        (PenalizedRegressor(rule="1se"), y, {}, "rule"),
    ],
)
def test_bad_input_is_named(model, target, given, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, target, **given)


@pytest.mark.parametrize(("alpha", "idle"), [(0.1, "rule, cv, metric"), ("loo", "cv")])
def test_options_that_alpha_has_no_use_for_are_named(alpha, idle):
    with pytest.warns(UserWarning, match=f"no effect: {idle}\\."):
        PenalizedRegressor(alpha=alpha, rule="one_se", cv=3, metric="mae").fit(X, y)


@pytest.mark.parametrize(("kind", "target"), [(PenalizedRegressor, y), (PenalizedCox, survival)])
def test_score_drops_the_rows_that_fit_drops(kind, target):
    frame, gappy = pd.DataFrame(X), target.copy()
    gappy[:10] = np.nan
    model = kind(alpha=0.1).fit(frame, gappy)
    assert model.score(frame, gappy, weights) == model.score(frame[10:], target[10:], weights[10:])


def test_the_c_index_compares_rows_within_their_stratum():
    model = PenalizedCox(alpha=0.01).fit(X, survival, strata=labels)
    (time, event), risk = survival.T, model.predict(X)
    pairs = (event[:, None] == 1) & (time[:, None] < time) & (labels[:, None] == labels)
    assert model.score(X, survival, strata=labels) == pytest.approx((risk[:, None] > risk)[pairs].mean())


def test_max_columns_limits_the_choice_of_alpha():
    model = PenalizedRegressor(max_columns=1)
    for fitted in model.fit(X, y), taut.tune(make_pipeline(StandardScaler(), model), X, y).estimator[-1]:
        assert np.flatnonzero(fitted.coef_).tolist() == [0]


def test_a_labelled_table_of_costs_goes_by_its_labels(tmp_path):
    target, order = np.where(y > 0, "yes", "no"), ["yes", "no"]
    model = PenalizedClassifier(alpha=0.1, costs=pd.DataFrame([[0, 9], [1, 0]], order, order)).fit(X, target)
    taut.save(model, tmp_path / "m.taut")
    for one in model, taut.load(tmp_path / "m.taut"):
        np.testing.assert_array_equal(one.predict(X) == "yes", model.predict_proba(X)[:, 1] > 0.1)
    with pytest.raises(ValueError, match="not the classes of y"):
        model.fit(X, np.where(y > 0, "yes", "never"))
