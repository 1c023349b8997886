"""Data frames with text and gaps, through models that read only numbers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import taut
from taut.tables import TableEncoder
from taut.tuning.table_model import with_encoder

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"area": rng.normal(size=60), "city": rng.choice(list("abc"), 60)}, rng.permutation(60))
Y = (FRAME.area + 2 * (FRAME.city == "b")).to_numpy() + rng.normal(0, 0.3, 60)
FRAME.iloc[::7, 0] = np.nan
KEPT = np.arange(60) % 20 >= 4
GAPPY = np.where(KEPT, Y, np.nan)
SPLITS = list(KFold(3).split(Y))


@pytest.mark.parametrize("frame", [FRAME, pl.from_pandas(FRAME), FRAME[["area"]]])
@pytest.mark.parametrize(
    ("model", "param"), [(Ridge(), "alpha"), (make_pipeline(StandardScaler(), Ridge()), "ridge__alpha")]
)
def test_a_raw_table_is_encoded_inside_each_fold(frame, model, param, tmp_path):
    def error(alpha, train, test):
        train = train[KEPT[train]]
        whole = make_pipeline(TableEncoder(dense=True), clone(model).set_params(**{param: alpha}))
        predicted = whole.fit(taut.tables.take_rows(frame, train), Y[train]).predict(frame)
        return np.nanmean((predicted - GAPPY)[test] ** 2)

    curve = taut.tune(model, frame, GAPPY, values=[10.0, 1.0], cv=SPLITS)
    expected = [np.mean([error(alpha, *split) for split in SPLITS]) for alpha in (10, 1)]
    np.testing.assert_allclose(curve.mean, expected)
    assert curve.params == {param: curve.best}
    assert "Dropped 12 of the rows" in str(curve)
    taut.save(curve.estimator, tmp_path / "m.taut")
    np.testing.assert_array_equal(
        taut.load(tmp_path / "m.taut").predict(frame), curve.estimator.predict(frame)
    )


def test_a_model_that_reads_the_table_gets_it_unchanged():
    own_encoding = make_pipeline(make_column_transformer((OneHotEncoder(), ["city"])), Ridge())
    for model, frame in [
        (own_encoding, FRAME),
        (HistGradientBoostingRegressor(), FRAME.astype({"city": "category"})),
        (DecisionTreeRegressor(), FRAME[["area"]]),
        (taut.PenalizedRegressor(), FRAME),
    ]:
        assert with_encoder(model, frame) is model


def test_compare_reads_splits_as_rows_of_the_whole_table():
    found = taut.compare(FRAME, GAPPY, models=[], cv=[(np.arange(20), np.arange(20, 40))])
    assert found.models["baseline"].error == pytest.approx(
        np.nanmean((GAPPY[20:40] - np.nanmean(GAPPY[:20])) ** 2)
    )


@pytest.mark.parametrize("dtype", ["boolean", "Int64", "string", "category", object])
def test_classes_of_any_type_may_have_gaps(dtype):
    labels, tree = pd.Series((Y > 1).astype(int)).astype(dtype).where(KEPT), DecisionTreeClassifier()
    expected = taut.tune(tree, FRAME[KEPT], Y[KEPT] > 1, "max_depth", [1, 2])
    np.testing.assert_allclose(taut.tune(tree, FRAME, labels, "max_depth", [1, 2]).mean, expected.mean)
    model = taut.PenalizedClassifier(alpha=0.01)
    accuracy = model.fit(FRAME[KEPT], Y[KEPT] > 1).score(FRAME[KEPT], Y[KEPT] > 1)
    assert model.fit(FRAME, labels).score(FRAME, labels) == accuracy


def test_categorical_naive_bayes_takes_levels_as_text():
    curve = taut.tune(CategoricalNB(), FRAME[["city"]], Y > 1, values=[1.0])
    expected = CategoricalNB().fit(np.unique(FRAME.city, return_inverse=True)[1][:, None], Y > 1)
    probability = curve.estimator.predict_proba(pd.DataFrame({"city": ["b", "unseen"]}))
    np.testing.assert_allclose(probability[:1], expected.predict_proba([[1]]))
    assert np.isfinite(probability).all()


@pytest.mark.filterwarnings("error")
def test_held_out_rows_are_expected_to_be_unfamiliar():
    frame = FRAME.assign(city=["rare", *FRAME.city[1:]])
    curve = taut.tune(taut.PenalizedRegressor(alpha=0.01), frame, Y, "penalty", ["ridge"])
    with pytest.warns(taut.tables.UnfamiliarDataWarning):
        curve.estimator.predict(frame.assign(city="new"))


@pytest.mark.parametrize("dtype", ["Int64", "category"])
def test_compare_reads_the_task_from_the_targets_type_despite_gaps(dtype):
    labels = pd.Series(np.arange(60) % 3).astype(dtype).where(KEPT)
    assert taut.compare(FRAME, labels, models=[]).task == "classification"


def test_the_diagnoses_take_the_same_raw_table():
    tree = DecisionTreeRegressor(max_depth=2)
    found = taut.assess(tree, FRAME, GAPPY, "max_depth", cv=SPLITS)
    np.testing.assert_array_equal(found.rows, np.flatnonzero(KEPT))
    assert found.error == pytest.approx(np.mean((GAPPY[found.rows] - found.predictions) ** 2))
    assert taut.learning_curve(tree, FRAME, GAPPY, "max_depth", [1, 2], cv=2).param == "max_depth"
    assert taut.bias_variance(tree, (FRAME, GAPPY), 4, param="max_depth", values=[1, 2]).param == "max_depth"
    assert "city=b" in taut.stability(tree, FRAME, GAPPY, n_rounds=4).frequency
