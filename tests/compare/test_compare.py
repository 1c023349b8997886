import json
import time

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

import taut
from taut.cli.app import main
from taut.diagnosis.comparison.candidates import CANDIDATES, Candidate, Tuned

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3))
LINE = X[:, 0] + 0.3 * rng.normal(size=120)
STEPS = np.sign(np.abs(X[:, 0]) - 0.7) + 0.1 * rng.normal(size=120)
TABLE = pl.DataFrame({
    "x": [None, *X[1:, 0]],
    "<b>colour</b>": rng.choice(["red", "green", "blue"], 120),
    "kind": np.array(["low", "<i>mid", "high"])[np.digitize(LINE, [-0.5, 0.5])],
})  # fmt: skip


@pytest.mark.parametrize(("y", "winner"), [(LINE, "lasso"), (STEPS, "tree")])
def test_the_simplest_model_that_ties_is_recommended(y, winner):
    result = taut.compare(X, y, models=["lasso", "tree", "naive Bayes"])
    assert (result.recommended, result.beats_baseline) == (winner, True)
    assert result.skipped == {"naive Bayes": "it predicts classes only"}
    assert np.mean((result.estimator.predict(X) - y) ** 2) == pytest.approx(result.models[winner].train_error)


def test_noise_claims_no_skill():
    for seed in range(5):
        result = taut.compare(X, np.random.default_rng(seed).permutation(LINE > 0), models=["ridge", "tree"])
        assert result.recommended == "baseline"
        assert repr(result).startswith("Nothing beats the baseline")


def test_the_error_is_that_of_tuning_inside_each_fold():
    folds, weights = list(KFold(3).split(X)), rng.uniform(0.5, 2, 120)
    result = taut.compare(X, LINE, models=["tree"], cv=folds, sample_weight=weights)
    squares = np.empty(120)
    for train, test in folds:
        tree = DecisionTreeRegressor(min_samples_leaf=3)
        tuned = taut.tune(tree, X[train], LINE[train], sample_weight=weights[train]).estimator
        squares[test] = (tuned.predict(X[test]) - LINE[test]) ** 2
    assert result.models["tree"].error == pytest.approx(np.average(squares, weights=weights))


def test_groups_keep_a_memorizer_from_winning():
    people = np.repeat(np.arange(30), 4)
    leaky, honest = (
        taut.compare(X[people], LINE[30 + people], models=["tree"], groups=groups)
        for groups in (None, people)
    )
    assert leaky.models["tree"].error < honest.models["tree"].error
    assert not honest.beats_baseline


def test_a_failure_or_nan_is_reported_and_never_chosen(monkeypatch):
    class NotANumber(DummyRegressor):
        def predict(self, X):
            return np.full(len(X), np.nan)

    def fails(plan, rows):
        raise ValueError("No luck.")

    monkeypatch.setitem(CANDIDATES, "SVM", Candidate(fails))
    monkeypatch.setitem(CANDIDATES, "forest", Candidate(lambda plan, rows: Tuned(NotANumber(), {}, None)))
    result = taut.compare(X, LINE, models=["svm", "forest", "tree"])
    assert result.recommended == "tree"
    assert result.skipped == {
        "SVM": "it failed (No luck)",
        "forest": "it failed (The held-out mse is not finite)",
    }


def test_the_budget_skips_models_and_says_so():
    result = taut.compare(X, LINE, time_budget=1e-9)
    assert list(result.models) == ["baseline"]
    assert "Skipped forest: the time budget ran out." in repr(result)


def test_a_model_that_is_too_slow_is_tried_only_on_a_sample(monkeypatch):
    sizes, now = [], time.time()

    def slow(plan, rows):
        sizes.append(len(rows))
        return Tuned(None, {}, None)

    monkeypatch.setattr(time, "time", lambda: now + sum(sizes) / 100)
    monkeypatch.setitem(CANDIDATES, "SVM", Candidate(slow))
    result = taut.compare(rng.normal(size=(32_000, 1)), rng.normal(size=32_000), models=["SVM"])
    assert sizes == [500, 2000]
    assert "about 1,440 s" in result.skipped["SVM"]


def test_wide_sparse_columns_get_models_that_take_them():
    words = sparse.hstack([sparse.random_array((120, 3000), density=0.003, rng=0), (LINE > 0)[:, None]])
    result = taut.compare(words, LINE > 0, models=["naive bayes", "tree", "svm"], cv=taut.HoldOut(0.3))
    assert (result.beats_baseline, result.skipped) == (True, {})
    assert [list(result.models[name].params) for name in ("naive Bayes", "SVM")] == [["alpha"], ["C"]]


@pytest.mark.parametrize(
    "options", [{"cv": taut.TimeOrdered(3)}, {"cv": taut.Repeated(2, 2), "metric": "auc"}, {"rule": "one_se"}]
)
def test_other_plans_and_metrics(options):
    result = taut.compare(X, LINE > 0, models=["naive Bayes", "lasso"], **options)
    assert (result.recommended, result.skipped) == ("lasso", {})
    assert result.models["baseline"].behind > result.models["baseline"].margin > 0


def test_a_frame_loses_rows_without_a_target():
    result = taut.compare(TABLE.drop("kind"), [None, *TABLE["kind"][1:]], models=[])
    assert (result.n_rows, result.task) == (119, "classification")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["forrest"]}, "Did you mean 'forest'"),
        ({"time_budget": 0}, "time_budget"),
        ({"task": "ranking"}, "task"),
        ({"metric": "auc"}, "needs classes"),
        ({"y": np.c_[LINE, LINE]}, "one target"),
        ({"X": X[:5], "y": LINE[:5]}, "at least 10 rows"),
        ({"X": np.where(X > 2, np.nan, X)}, "NaN"),
        ({"encoding": taut.Encoding()}, "encoding"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        taut.compare(**{"X": X, "y": LINE} | options)


def test_every_kind_is_saved_and_predicts_its_most_probable_class(tmp_path):
    result = taut.compare(TABLE.drop("kind"), TABLE["kind"], cv=taut.HoldOut(0.3), n_jobs=1)
    assert list(result.models) == list(CANDIDATES)
    for entry in result.models.values():
        taut.save(entry.estimator, tmp_path / "m.taut")
        loaded = taut.load(tmp_path / "m.taut")
        probability = loaded.predict_proba(TABLE)
        np.testing.assert_array_equal(probability, entry.estimator.predict_proba(TABLE))
        np.testing.assert_array_equal(loaded.predict(TABLE), loaded.classes_[probability.argmax(axis=1)])


def test_the_command_writes_a_page_and_a_model_for_predict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.rename({"kind": "<u>kind"}).write_csv("t.csv")
    compare = ["compare", "t.csv", "--target", "<u>kind", "--model", "tree,naive_bayes"]
    assert main([*compare, "--out", "m.taut", "--report", "r.html", "--json"]) == 0
    record, page = json.loads(capsys.readouterr().out), (tmp_path / "r.html").read_text()
    assert [model["name"] for model in record["models"]] == ["baseline", "naive Bayes", "tree"]
    assert record["verdict"] in page
    assert "<u>" not in page
    assert main(["predict", "m.taut", "t.csv", "--out", "p.csv"]) == 0
    assert (pl.read_csv("p.csv")["prediction"] == TABLE["kind"]).mean() > 0.6
    assert main([*compare, "--offset", "x"]) == 1
    assert "--offset" in capsys.readouterr().err


def test_a_class_of_one_row_does_not_rule_out_linear_models():
    labels = np.where(LINE > 0, "up", "down")
    labels[0] = "odd"
    result = taut.compare(X, labels, models=["ridge"], cv=3)
    assert (result.recommended, result.estimator.classes_.tolist()) == ("ridge", ["down", "odd", "up"])


def test_an_outlying_target_that_hides_the_signal_is_named():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    y = X[:, 0] + rng.normal(size=100) + 1e4 * (np.arange(100) == 17)
    result = taut.compare(X, y, models=["ridge"])
    assert not result.beats_baseline
    assert "check row 17" in result.notes[-1]
