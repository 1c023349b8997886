"""Paths and CV curves against glmnet's at a tight tolerance. glmnet.R makes the stored values."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import taut

CASES = json.loads(Path(__file__).with_name("glmnet.json").read_text())
INPUTS, TARGETS = ({k: np.array(v) for k, v in CASES.pop(part).items()} for part in ("inputs", "targets"))
del CASES["version"]
CURVES = [(name, metric) for name, case in CASES.items() for metric in case["curves"]]
# Ridge has no first alpha, and glmnet's takes no account of bounds.
WITH_FIRST_ALPHA = [name for name, case in CASES.items() if case["l1_ratio"] and "bounds" not in case["uses"]]


def family_of(case):
    if case["target"] == "cox":
        return taut.families.Cox(ties=case["ties"])
    if case["grouped"]:
        return taut.families.Multinomial(grouped=True)
    return "gaussian" if case["target"] == "mgaussian" else case["target"]


def arguments_of(case):
    given = {name: tuple(INPUTS[name]) if name == "bounds" else INPUTS[name] for name in case["uses"]}
    return given | {
        "y": TARGETS[case["target"]],
        "family": family_of(case),
        "penalty": {0: "ridge", 1: "lasso"}.get(case["l1_ratio"])
        or taut.penalties.ElasticNet(case["l1_ratio"]),
        **{name: case[name] for name in ("alphas", "standardize", "fit_intercept")},
    }


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", CASES)
def test_path(name, layout):
    case = CASES[name]
    path = taut.fit_path(layout(INPUTS["X"]), **arguments_of(case))
    assert_allclose(np.reshape(path.coef, np.shape(case["coef"])), case["coef"], rtol=0, atol=1e-5)
    assert_allclose(
        np.reshape(path.intercept, np.shape(case["intercept"])), case["intercept"], rtol=0, atol=1e-5
    )
    assert_allclose(path.deviance_explained, case["deviance_explained"], rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", WITH_FIRST_ALPHA)
def test_first_alpha(name):
    path = taut.fit_path(INPUTS["X"], **arguments_of(CASES[name]) | {"alphas": 2, "alpha_min_ratio": 0.5})
    assert path.alphas[0] == pytest.approx(CASES[name]["first_alpha"], rel=1e-6)


@pytest.mark.parametrize(("name", "metric"), CURVES)
def test_curve(name, metric):
    fold = INPUTS["fold"]
    splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]
    curve = taut.cv_path(INPUTS["X"], cv=splits, metric=metric, **arguments_of(CASES[name]))
    expected = CASES[name]["curves"][metric]
    assert_allclose(curve.mean, expected["mean"], rtol=1e-5)
    assert_allclose(curve.se, expected["se"], rtol=1e-5, atol=1e-6)
