"""Files that are sound as archives, but whose parts do not fit together."""

import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import skops.io
from damaged_files import SOUND, outcomes, sample_frame
from random_problems import draw_problem
from scipy import sparse
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR

import taut
from taut.storage import scikit
from taut.storage.compiled import check_indices

X, y = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 3


@pytest.mark.parametrize("target", ["tables", "models"])
def test_seeded_damage_is_read_or_refused(target):
    found = list(outcomes(target, 0, 200))
    assert [case for case in found if case[2] not in SOUND] == []
    assert {"used", "refused"} <= {result for _, _, result in found}


@pytest.mark.parametrize("seed", range(20))
def test_the_checks_pass_every_true_solution(seed, tmp_path):
    rows, target, model, options = draw_problem(seed)
    solution = taut.fit_path(rows, target, model["family"], "ridge", alphas=[0.1], **options)[0]
    taut.save(solution, tmp_path / "m")
    np.testing.assert_array_equal(taut.load(tmp_path / "m").coef, solution.coef)


def test_a_solution_whose_parts_disagree_is_refused(tmp_path):
    solution = taut.fit_path(sample_frame()[:, :3], y, alphas=[0.01])[0]
    number, *others = solution.schema.columns
    for change in (
        {"coef": solution.coef[1:]},
        {"intercept": np.zeros(2)},
        {"n_rows": "many"},
        {"classes": np.arange(2)},
        *(
            {"schema": replace(solution.schema, columns=(replace(number, **fault), *others))}
            for fault in ({"degree": 10**9}, {"kind": "text"}, {"low": None}, {"name": "count"})
        ),
    ):
        taut.save(replace(solution, **change), tmp_path / "m")
        with pytest.raises(ValueError, match=r"is damaged .*(wrong type|do not fit)"):
            taut.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("model", "name", "change"),
    [
        (SVC(), "support_vectors_", lambda vectors: vectors[:-1]),
        (SVC(), "_dual_coef_", lambda coef: coef[:1]),
        (SVC(), "_n_support", lambda counts: counts + np.array([99, -99, 0], counts.dtype)),
        (SVC(), "_intercept_", lambda intercept: intercept[:1]),
        (SVC(), "_probA", lambda none: np.zeros(1)),
        (SVR(), "_n_support", lambda counts: np.tile(counts, 2)),
        (KNeighborsClassifier(algorithm="brute"), "_y", lambda codes: codes - 1),
        (KNeighborsClassifier(algorithm="brute"), "_fit_X", lambda rows: rows[:-1]),
        (GradientBoostingClassifier(n_estimators=1), "estimators_", lambda trees: np.tile(trees, 2)),
        (RandomForestClassifier(1), "n_classes_", lambda count: 10**9),
        (GaussianNB(), "theta_", lambda means: means[:1]),
    ],
)
def test_an_estimator_whose_parts_disagree_is_refused(model, name, change):
    state = scikit.pack(model.fit(X, y))
    setattr(model, name, change(getattr(model, name)))
    with pytest.raises(ValueError, match=r"damaged|no longer predicts"):
        scikit.unpack(state | {"skops": skops.io.dumps(model)})


@pytest.mark.parametrize("model", [SVC(), SVR(), KNeighborsClassifier(algorithm="brute")])
def test_a_release_that_renames_private_attributes_still_loads(model, monkeypatch):
    kind, stored = type(model), vars(model.fit(X, y))
    monkeypatch.setattr(kind, "n_support_", getattr(model, "n_support_", None), raising=False)
    model.__dict__ = {f"_new{name}" if name[0] == "_" else name: value for name, value in stored.items()}
    vars(model).pop("probability", None)  # announced for scikit-learn 1.11
    check_indices(model, 10**6)
    vars(model).update(stored, n_features_in_=3)
    with pytest.raises(ValueError, match="damaged"):
        check_indices(model, 10**6)


def test_a_boosters_nodes_may_have_other_names_only_if_the_release_uses_them(monkeypatch):
    model = HistGradientBoostingRegressor(max_iter=1).fit(X, y)
    [[tree]] = model._predictors
    tree.nodes = tree.nodes.view([(f"new_{name}", kind) for name, kind in tree.nodes.dtype.descr])
    with pytest.raises(ValueError, match="damaged"):
        check_indices(model, 10**6)
    monkeypatch.setattr(HistGradientBoostingRegressor, "fit", lambda *_: model)
    check_indices(model, 10**6)


def test_an_archive_inside_the_file_cannot_pass_the_size_limit():
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as inner:
        inner.writestr("schema.json", bytes(10**6))
    with pytest.raises(ValueError, match="unpacks to more"):
        scikit.unpack({"skops": stream.getvalue()})


def test_an_imputer_and_a_sparse_svm_are_saved(tmp_path):
    model = make_pipeline(SimpleImputer(), SVC()).fit(sparse.csr_array(X), y)
    taut.save(model, tmp_path / "m")
    np.testing.assert_array_equal(taut.load(tmp_path / "m").decision_function(X), model.decision_function(X))
    with pytest.raises(ValueError, match="A list is not a model"):
        taut.save([1], tmp_path / "m")
