"""Cross-validating a frame must equal fitting each training part from scratch."""

import numpy as np
import pandas as pd
import pytest

import taut


@pytest.mark.filterwarnings("ignore::taut.tables.UnfamiliarDataWarning")
@pytest.mark.parametrize(("metric", "loss"), [("deviance", np.square), ("mae", np.abs)])
@pytest.mark.parametrize("options", [{}, {"degree": 2, "reference": True}, {"interactions": True}])
@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_cross_validation_equals_refits(penalty, options, metric, loss):
    rng = np.random.default_rng(0)
    x, z, weights = rng.normal(size=60), rng.normal(size=60), rng.uniform(0.5, 2, 60)
    X = pd.DataFrame({
        "x": np.where(rng.random(60) < 0.3, np.nan, x),
        "far": np.where(np.arange(60) == 7, np.nan, z + 300),
        "c": ["a", *rng.choice(["b", "c"], 59)],
    })  # fmt: skip
    y = 10 + x - z + (X.c == "b").to_numpy() + rng.normal(size=60)
    given = {"penalty": penalty, "alphas": [0.5, 0.05], "encoding": taut.Encoding(**options), "tol": 1e-8}
    curve = taut.cv_path(X, y, cv=4, metric=metric, sample_weight=weights, **given)
    for (train, test), found in zip(curve.folds, curve.fold_scores, strict=True):
        path = taut.fit_path(X.iloc[train], y[train], sample_weight=weights[train], **given)
        errors = loss(path.predict(X.iloc[test]) - y[test, None])
        np.testing.assert_allclose(found, np.average(errors, 0, weights[test]), rtol=1e-6)
