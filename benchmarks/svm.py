"""SVM paths against LIBLINEAR, HiGHS and `GridSearchCV(SVC(), n_jobs=2)`, on the same grids.

python -m benchmarks.svm --data DIR [--linear NAME ...] [--lasso NAME ...] [--kernel NAME ...]
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC, LinearSVC

import taut
from benchmarks.timing import print_table, race

LASSO = ["breast_cancer", "spambase", "golub", "sms_spam"]
LINEAR = ["breast_cancer", "spambase", "covtype", "golub", "sms_spam", "20newsgroups", "imdb"]
KERNEL = ["spambase", "spambase-pipeline", "covtype"]


def load(data: Path, name: str) -> tuple[Any, np.ndarray]:
    """Standardized columns, or tf-idf."""
    if name == "breast_cancer":
        X, y = load_breast_cancer(return_X_y=True)
        return scale(X), y
    if name == "spambase":
        table = pl.read_csv(data / "small" / "spambase.csv", infer_schema_length=None)
        return scale(table.drop("spam").to_numpy(order="c")), table["spam"].to_numpy()
    if name in ("covtype", "golub"):
        arrays = np.load(data / {"covtype": "tall/covtype_15k.npz", "golub": "wide/golub.npz"}[name])
        return scale(np.ascontiguousarray(arrays["X"], float)), arrays["y"]
    table = pl.read_csv(data / "text" / f"{name}.csv.gz")
    return TfidfVectorizer(min_df=3).fit_transform(table["text"].fill_null("")), table["label"].to_numpy()


def linear_row(data: Path, name: str, count: int, repeats: int) -> list[Any]:
    X, labels = load(data, name)
    y = np.unique(labels, return_inverse=True)[1] % 2  # odd classes against even ones
    costs = np.geomspace(1e-3, 10, count)
    alphas = 1 / (len(y) * costs)

    def ours() -> Any:
        return taut.fit_path(X, y, family="hinge", penalty="ridge", alphas=alphas, standardize=False)

    def theirs() -> Any:
        return [LinearSVC(C=cost, loss="hinge", random_state=0).fit(X, y) for cost in costs]

    def objectives(coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        margins = (2 * y - 1) * ((X @ coef.T).T + intercept[:, None])
        return np.maximum(1 - margins, 0).mean(axis=1) + alphas * (coef**2).sum(axis=1) / 2

    for penalty in ("lasso", "ridge"):  # loads the kernels
        taut.fit_path(X[::9], y[::9], family="hinge", penalty=penalty, alphas=3, alpha_min_ratio=0.3)
    (seconds, path), (peer_seconds, models) = race({"taut": ours, "peer": theirs}, repeats).values()
    peer = objectives(np.vstack([m.coef_ for m in models]), np.hstack([m.intercept_ for m in models]))
    excess = peer / objectives(path.coef, path.intercept) - 1
    times = [peer_seconds, seconds, peer_seconds / seconds]
    return [name, "{:,} x {:,}".format(*X.shape), *times, f"{path.kkt.max():.0e}", f"{np.median(excess):.0e}"]


def lasso_row(data: Path, name: str, count: int, repeats: int) -> list[Any]:
    X, labels = load(data, name)
    (n, p), y = X.shape, np.unique(labels, return_inverse=True)[1] % 2
    signed = sparse.hstack([X if sparse.issparse(X) else sparse.csr_array(X), np.ones((n, 1))]).T.multiply(
        2.0 * y - 1
    )
    pulls = sparse.hstack([signed, -sparse.eye_array(p + 1, p)], format="csc")

    def ours() -> Any:
        return taut.fit_path(X, y, family="hinge", alphas=count, standardize=False)

    def least(alpha: float) -> float:
        """From the dual linear program, which has an equation for each column."""
        bounds = [(0, 1)] * n + [(-n * alpha, n * alpha)] * p
        return (
            -linprog(np.r_[-np.ones(n), np.zeros(p)], A_eq=pulls, b_eq=np.zeros(p + 1), bounds=bounds).fun / n
        )

    alphas = ours().alphas
    calls = {"taut": ours, "peer": lambda: [least(alpha) for alpha in alphas]}
    (seconds, path), (peer_seconds, optima) = race(calls, repeats).values()
    losses = np.maximum(1 - (2 * y[:, None] - 1) * path.predict(X, "link"), 0).mean(axis=0)
    excess = np.abs((losses + alphas * np.abs(path.coef).sum(axis=1)) / optima - 1).max()
    return [name, f"{n:,} x {p:,}", peer_seconds, seconds, peer_seconds / seconds, f"{excess:.0e}"]


def kernel_row(data: Path, name: str, repeats: int) -> list[Any]:
    X, y = load(data, name.removesuffix("-pipeline"))
    if name == "covtype":
        X, y = X[::3], y[::3]
    model, param = (make_pipeline(StandardScaler(), SVC()), "svc__C") if "pipeline" in name else (SVC(), "C")
    folds, costs = list(KFold(5, shuffle=True, random_state=0).split(y)), np.geomspace(1e-2, 1e3, 20)

    def calls(grid: np.ndarray) -> dict[str, Any]:
        return {
            "taut": lambda: taut.tune(model, X, y, param, grid, folds, n_jobs=2),
            "peer": lambda: GridSearchCV(model, {param: grid}, cv=folds, n_jobs=2).fit(X, y),
        }

    for warm_up in calls(costs[8:9]).values():  # both sides' workers and kernels are then ready
        warm_up()
    (seconds, curve), (peer_seconds, search) = race(calls(costs), repeats).values()
    gap = np.abs(curve.fold_scores.mean(axis=0) - (1 - search.cv_results_["mean_test_score"])).max()
    return [name, "{:,} x {:,}".format(*X.shape), peer_seconds, seconds, peer_seconds / seconds, f"{gap:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--linear", nargs="*", choices=LINEAR, default=LINEAR)
    parser.add_argument("--lasso", nargs="*", choices=LASSO, default=LASSO)
    parser.add_argument("--kernel", nargs="*", choices=KERNEL, default=KERNEL)
    parser.add_argument("--count", type=int, default=20, help="values of C for the linear SVM")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # LIBLINEAR stops at its default iteration limit
    sizes = options.count, options.repeats
    header = ["Data", "Shape", "LIBLINEAR, s", "taut, s", "Ratio", "taut's worst gap", "Median excess"]
    print_table(header, (linear_row(options.data, name, *sizes) for name in options.linear))
    header = ["Data", "Shape", "HiGHS, s", "taut, s", "Ratio", "Largest difference in objective"]
    print_table(header, (lasso_row(options.data, name, *sizes) for name in options.lasso))
    header = ["Data", "Shape", "GridSearchCV, s", "taut, s", "Ratio", "Largest difference in error"]
    print_table(header, (kernel_row(options.data, name, options.repeats) for name in options.kernel))


if __name__ == "__main__":
    main()
