"""`tune` against `GridSearchCV(n_jobs=2)`: the same grid, folds and metric, with the refit included.

python -m benchmarks.tuning --data DIR [--only WORD ...]
python -m benchmarks.tuning --generated [--only WORD ...] [--seed N]
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn import ensemble, linear_model, naive_bayes, neural_network, svm, tree
from sklearn.base import is_classifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier

import taut
from benchmarks.timing import burst, figure, print_table, race
from taut.tuning import Rows, find_knob, seeded, spread_work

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


def generated_workloads() -> Iterator[tuple[Any, list[tuple[int, int]]]]:
    """Each model with its default regularizer, and the shapes at which a grid search is still bearable."""
    small, large, largest = (400, 12), (5000, 40), (50_000, 40)
    for model in (
        linear_model.Ridge(), linear_model.Lasso(), linear_model.RidgeClassifier(),
        linear_model.LogisticRegression(), linear_model.PoissonRegressor(), svm.LinearSVC(),
        naive_bayes.GaussianNB(), naive_bayes.BernoulliNB(), naive_bayes.CategoricalNB(),
    ):  # fmt: skip
        yield model, [small, large, largest]
    for model in (
        KNeighborsClassifier(),
        linear_model.HuberRegressor(),
        linear_model.SGDClassifier(),
        svm.LinearSVR(),
    ):
        yield model, [small, large]
    yield svm.SVR(), [small, (2000, 20)]
    yield ensemble.RandomForestClassifier(20), [small, (2000, 20)]
    yield neural_network.MLPClassifier(20, max_iter=30), [small, (2000, 20)]


def draw(model: Any, shape: tuple[int, int], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    n, p = (round(size * rng.uniform(0.95, 1.05)) for size in shape)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    y = X[:, :5].sum(axis=1) + np.sin(2 * X[:, 5]) + 2 * rng.normal(size=n)
    if isinstance(model, naive_bayes.CategoricalNB):
        X = np.digitize(X, [-0.5, 0, 0.5])
    if isinstance(model, linear_model.PoissonRegressor):
        return X, rng.poisson(np.exp(y / 5))
    return X, (y > 0).astype(int) if is_classifier(model) else y


def against_the_fastest(model: Any, X: np.ndarray, y: np.ndarray) -> str:
    """The peer is a grid search, or the model's own search if it has one, on one job or two."""
    knob, folds = find_knob(model := seeded(model, 0)), list(KFold(5, shuffle=True, random_state=0).split(y))
    grid = knob.grid(Rows.of(model, X, y))
    metric, scoring = ("error", "accuracy") if is_classifier(model) else ("mse", "neg_mean_squared_error")
    search = partial(GridSearchCV, model, {knob.param: grid}, scoring=scoring)
    if isinstance(model, linear_model.Lasso):
        search = partial(linear_model.LassoCV, alphas=grid)
    if isinstance(model, linear_model.LogisticRegression):
        search = partial(linear_model.LogisticRegressionCV, Cs=grid, scoring=scoring)
    ours = partial(taut.tune, model, X, y, knob.param, grid, folds, metric, n_jobs=2)
    ours(), ours()  # each process loads its kernels
    seconds, peer = burst(ours).seconds, burst(lambda: search(cv=folds, n_jobs=2).fit(X, y)).seconds
    if peer < 0.3:
        peer = min(peer, burst(lambda: search(cv=folds, n_jobs=1).fit(X, y)).seconds)
    return f"{figure(seconds)} s, {peer / seconds:.1f}x"


def generated_rows(words: list[str], seed: int) -> Iterator[list[str]]:
    rng = np.random.default_rng(seed)
    warnings.simplefilter("ignore")  # of iteration limits, on both sides
    spread_work(time.sleep, [1.0] * 5)  # both sides' workers are then ready
    GridSearchCV(linear_model.Ridge(), {"alpha": np.arange(50.0)}, n_jobs=2).fit(np.eye(20), np.arange(20))
    for model, shapes in generated_workloads():
        if any(word in type(model).__name__ for word in words):
            cells = [against_the_fastest(model, *draw(model, shape, rng)) for shape in shapes]
            yield [type(model).__name__, *cells, *[""] * (3 - len(cells))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path)
    source.add_argument("--generated", action="store_true")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of 'data set:estimator'")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.generated:
        print_table(["Estimator", "Small", "Large", "Largest"], generated_rows(options.only, options.seed))
        return
    chosen = [w for w in workloads() if any(word in f"{w[0]}:{type(w[1]).__name__}" for word in options.only)]
    header = ["Data", "Estimator", "Grid", "GridSearchCV, s", "taut, s", "Ratio", "Largest gap in score"]
    print_table(header, (measure(options.data, *workload, options.repeats) for workload in chosen))


if __name__ == "__main__":
    main()
