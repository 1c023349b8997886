"""`tune` against `GridSearchCV(n_jobs=2)`: the same grid, folds and metric, with the refit included.

python -m benchmarks.tuning --data DIR [--only WORD ...]
"""

import argparse
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn import ensemble, naive_bayes, tree
from sklearn.base import is_classifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier

import taut
from benchmarks.timing import print_table, race
from taut.tuning import seeded

ROUNDS = list(range(10, 201, 10))
SMOOTHING = np.geomspace(10, 1e-3, 30).tolist()


@cache
def load(data: Path, name: str) -> tuple[Any, Any]:
    if name in ("20newsgroups", "imdb"):
        table = pl.read_csv(data / "text" / f"{name}.csv.gz")
        return CountVectorizer().fit_transform(table["text"].fill_null("")), table["label"].to_numpy()
    if name == "spambase":
        table = pl.read_csv(data / "small" / "spambase.csv", infer_schema_length=None)
        return table.drop("spam").to_numpy(order="c"), (table["spam"] == "spam").cast(int).to_numpy()
    table = pl.read_parquet(data / "tall" / "california_housing.parquet").drop_nulls().sample(8000, seed=0)
    y = table["median_house_value"].to_numpy() / 1e5
    return table.drop("median_house_value").select(pl.selectors.numeric()).to_numpy(order="c"), y


def workloads() -> Iterator[tuple[str, Any, str, list[Any]]]:
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    pruning = np.geomspace(0.05, 1e-5, 50).tolist()
    yield "spambase", tree.DecisionTreeClassifier(), "ccp_alpha", pruning
    yield "california", tree.DecisionTreeRegressor(), "ccp_alpha", pruning
    yield "spambase", ensemble.HistGradientBoostingClassifier(), "max_iter", ROUNDS
    yield "california", ensemble.HistGradientBoostingRegressor(), "max_iter", ROUNDS
    yield "spambase", ensemble.GradientBoostingClassifier(), "n_estimators", list(range(5, 101, 5))
    yield "california", ensemble.GradientBoostingRegressor(), "n_estimators", list(range(5, 101, 5))
    yield "spambase", LGBMClassifier(verbose=-1, n_jobs=1), "n_estimators", ROUNDS
    yield "spambase", XGBClassifier(n_jobs=1), "n_estimators", ROUNDS
    yield "20newsgroups", naive_bayes.MultinomialNB(), "alpha", SMOOTHING
    yield "imdb", naive_bayes.MultinomialNB(), "alpha", SMOOTHING
    yield "20newsgroups", naive_bayes.ComplementNB(), "alpha", SMOOTHING
    yield "spambase", KNeighborsClassifier(), "n_neighbors", list(range(59, 0, -2))


def measure(data: Path, name: str, model: Any, param: str, values: list[Any], repeats: int) -> list[Any]:
    X, y = load(data, name)
    model = seeded(model, 0)
    folds = list(KFold(5, shuffle=True, random_state=0).split(y))
    metric, scoring = ("error", "accuracy") if is_classifier(model) else ("mse", "neg_mean_squared_error")

    def calls(grid: list[Any]) -> dict[str, Any]:
        return {
            "taut": lambda: taut.tune(model, X, y, param, grid, folds, metric, n_jobs=2),
            "grid": lambda: GridSearchCV(model, {param: grid}, scoring=scoring, cv=folds, n_jobs=2).fit(X, y),
        }

    calls(values)["taut"](), calls(values[:1])["grid"]()  # both sides' workers and kernels are then ready
    ours, theirs = race(calls(values), repeats).values()
    errors = is_classifier(model) - theirs.result.cv_results_["mean_test_score"]
    gap = np.abs(ours.result.fold_scores.mean(axis=0) - errors).max()
    row = [name, type(model).__name__, f"{len(values)} x {param}", theirs.seconds, ours.seconds]
    return [*row, theirs.seconds / ours.seconds, f"{gap:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of 'data set:estimator'")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    chosen = [w for w in workloads() if any(word in f"{w[0]}:{type(w[1]).__name__}" for word in options.only)]
    header = ["Data", "Estimator", "Grid", "GridSearchCV, s", "taut, s", "Ratio", "Largest gap in score"]
    print_table(header, (measure(options.data, *workload, options.repeats) for workload in chosen))


if __name__ == "__main__":
    main()
