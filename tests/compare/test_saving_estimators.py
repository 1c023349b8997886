import numpy as np
import pytest
import skops.io
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import taut
from taut.storage import scikit

X = np.random.default_rng(0).normal(size=(60, 2))


def test_a_tuned_pipeline_is_saved(tmp_path):
    model = make_pipeline(StandardScaler(), GradientBoostingRegressor())
    tuned = taut.tune(model, X, X[:, 0], values=[2, 4], cv=2).estimator
    taut.save(tuned, tmp_path / "m.taut")
    np.testing.assert_array_equal(taut.load(tmp_path / "m.taut").predict(X), tuned.predict(X))


def test_code_is_neither_saved_nor_loaded(tmp_path):
    model = FunctionTransformer(print)
    with pytest.raises(ValueError, match=r"cannot hold builtins\.print"):
        taut.save(model, tmp_path / "m.taut")
    with pytest.raises(ValueError, match=r"cannot hold builtins\.print"):
        scikit.unpack({"skops": skops.io.dumps(model)})


def test_a_tree_with_a_stray_index_is_refused():
    tree, booster = DecisionTreeRegressor().fit(X, X[:, 1]), HistGradientBoostingRegressor(max_iter=1)
    tree.tree_.children_left[0] = 10**6
    booster.fit(X, X[:, 1]).n_features_in_ = 1
    for damaged in tree, booster:
        with pytest.raises(ValueError, match="damaged"):
            scikit.unpack({"skops": skops.io.dumps(damaged)})


def test_a_pipeline_may_end_in_a_penalized_model(tmp_path):
    curve = taut.tune(make_pipeline(StandardScaler(), "passthrough", taut.PenalizedRegressor()), X, X[:, 0])
    taut.save(curve.estimator, tmp_path / "m.taut")
    np.testing.assert_array_equal(taut.load(tmp_path / "m.taut").predict(X), curve.estimator.predict(X))
    with pytest.raises(ValueError, match=r"Save its \.estimator"):
        taut.save(curve, tmp_path / "m.taut")
