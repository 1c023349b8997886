"""One lasso through each interface, beside scikit-learn and beside the work that the interface cannot avoid.

    python -m benchmarks.interfaces [fit] [predict] [command] [--rows 500 20000 200000] [--seed N]

The seed draws the data and moves each shape by up to a tenth.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Lasso, LassoCV, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import taut
from benchmarks.timing import burst, print_table, race
from taut import PenalizedClassifier, PenalizedCox, PenalizedRegressor

ALPHA = 0.02
TAUT = str(Path(sys.executable).with_name("taut"))

PEER_FIT = """
import joblib, pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LassoCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
X = pd.read_csv("data.csv", engine="pyarrow"); y = X.pop("y")
encode = make_column_transformer((OneHotEncoder(sparse_output=False), ["a", "b"]), remainder="passthrough")
model = make_pipeline(encode, StandardScaler(), LassoCV(cv=10, eps=1e-4)).fit(X, y)
joblib.dump(model, "peer.joblib")
"""
PEER_PREDICT = """
import joblib, pandas as pd
X = pd.read_csv("{}", engine="pyarrow")
pd.DataFrame(dict(prediction=joblib.load("peer.joblib").predict(X))).to_csv("peer.csv", index=False)
"""
WRAPPED = "import polars, taut.diagnosis; X = polars.read_csv('data.csv'); taut.{}(X.drop('y'), X['y'])"
FOUR_PLOTS = """
from matplotlib.figure import Figure
for _ in range(4):
    canvas = Figure(layout="constrained"); canvas.subplots().semilogx(range(1, 101)); canvas.savefig("p.svg")
"""

Call = Callable[[], Any]


class Case(NamedTuple):
    name: str
    ours: Call
    peer: Call | None
    floor: Call | None


class Data:
    """Correlated numbers; the same with two text columns; and a sparse matrix with 50 values in a row."""

    def __init__(self, rows: int, rng: np.random.Generator) -> None:
        n, p = (round(size * rng.uniform(0.9, 1.1)) for size in (rows, 20 if rows < 5000 else 60))
        self.X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) / 2
        eta = self.X[:, :10] @ rng.normal(size=10) / 2
        self.y, self.labels = eta + rng.normal(size=n), (eta + rng.logistic(size=n) > 0).astype(int)
        self.survival = np.column_stack([rng.exponential(np.exp(-eta)), rng.random(n) < 0.7])
        levels = {name: rng.choice(list("pqrstuvw"), n) for name in "ab"}
        self.frame = pd.DataFrame(self.X.round(4)).add_prefix("x").assign(**levels)
        self.sparse = sparse.random_array((n, 10_000), density=0.005, format="csr", rng=rng)


def scaled(model: Any, *first: Any) -> Any:
    return make_pipeline(*first, StandardScaler(), model)


def encoded(model: Any) -> Any:
    levels = OneHotEncoder(sparse_output=False), ["a", "b"]
    return scaled(model, make_column_transformer(levels, remainder="passthrough"))


def fits(data: Data) -> Iterator[Case]:
    """The floor of an estimator is the function that it wraps."""
    lasso, searched = Lasso(ALPHA, precompute=True), LassoCV(cv=10, eps=1e-4)
    logistic = LogisticRegression(C=1 / (len(data.y) * ALPHA), l1_ratio=1, solver="liblinear")
    for name, estimator, family, X, y, fixed_peer, cv_peer in [
        ("regressor", PenalizedRegressor, "gaussian", data.X, data.y, scaled(lasso), scaled(searched)),
        ("frame", PenalizedRegressor, "gaussian", data.frame, data.y, encoded(lasso), encoded(searched)),
        ("classifier", PenalizedClassifier, "binomial", data.X, data.labels, scaled(logistic), None),
        ("Cox", PenalizedCox, "cox", data.X, data.survival, None, None),
    ]:
        for alpha, peer, function in [
            (ALPHA, fixed_peer, partial(taut.fit_path, alphas=[ALPHA])),
            ("cv", cv_peer, taut.cv_path),
        ]:
            yield Case(
                f"{name}, alpha {alpha}",
                partial(estimator(alpha=alpha).fit, X, y),
                peer and partial(peer.fit, X, y),
                partial(function, X, y, family=family),
            )


def predictions(data: Data) -> Iterator[Case]:
    """The floor is `X @ coef`; for a frame, on the array of its numbers."""
    few, logistic = slice(2000), LogisticRegression()
    for name, X, y, ours, peer, method in [
        ("predict, dense", data.X, data.y, PenalizedRegressor(alpha=ALPHA), Lasso(ALPHA), "predict"),
        ("predict, sparse", data.sparse, data.y, PenalizedRegressor(alpha=0.1), Lasso(ALPHA), "predict"),
        ("predict, frame", data.frame, data.y, PenalizedRegressor(alpha=ALPHA), encoded(Lasso()), "predict"),
        ("classes", data.X, data.labels, PenalizedClassifier(alpha=ALPHA), logistic, "predict"),
        ("probabilities", data.X, data.labels, PenalizedClassifier(alpha=ALPHA), logistic, "predict_proba"),
    ]:
        models = [getattr(model.fit(X[few], y[few]), method) for model in (ours, peer)]
        numbers = data.X if X is data.frame else X
        for rows, count in [(slice(None), ""), *[(slice(1), ", one row")] * (len(y) < 5000)]:
            product = partial(numbers[rows].dot, np.ones(numbers.shape[1]))
            yield Case(name + count, *(partial(model, X[rows]) for model in models), product)


def commands(data: Data) -> Iterator[Case]:
    """New processes. The floor reads the file with Polars, then makes the call that the command wraps."""
    with tempfile.TemporaryDirectory() as folder:
        process = partial(partial, subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        def case(line: str, *scripts: str | None) -> Case:
            others = (script and process([sys.executable, "-c", script]) for script in scripts)
            return Case(f"`taut {line}`", process([TAUT, *shlex.split(line.replace("fit", fit))]), *others)

        fit, table = "fit data.csv --target y --out m.taut", data.frame.assign(y=data.y)
        table.to_csv(Path(folder, "data.csv"), index=False)
        table[:1].to_csv(Path(folder, "row.csv"), index=False)
        os.sync()  # or the first command to save a file would wait for these too
        if len(table) < 5000:
            yield case("--help", None, "import click")
        yield case("fit --no-assess", PEER_FIT, WRAPPED.format("cv_path"))
        yield case("fit", None, assess := WRAPPED.format("diagnosis.assess_path"))
        yield case("fit --report r.html", None, assess + FOUR_PLOTS)
        for file in ["data.csv", "row.csv"][: 1 + (len(table) < 5000)]:
            read = f"import numpy, polars; polars.read_csv('{file}')"
            yield case(f"predict m.taut {file} --out p.csv", PEER_PREDICT.format(file), read)


def measured(case: Case, data: Data) -> tuple:
    calls = {side: partial(burst, call) for side, call in case._asdict().items() if callable(call)}
    ms = {side: 1000 * timing.seconds for side, timing in race(calls, budget=2).items()}
    ours, peer, floor = map(ms.get, ("ours", "peer", "floor"))
    return case.name, f"{len(data.y):,}", ours, peer, peer and peer / ours, floor, floor and ours / floor


def main() -> None:
    parts = {"fit": fits, "predict": predictions, "command": commands}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 20_000, 200_000])
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(given.seed)
    for case in fits(Data(5000, rng)) if "fit" in given.parts else ():  # loads the kernels
        case.ours()
    sets = [Data(rows, rng) for rows in given.rows]
    for part in given.parts:
        rows = (measured(case, data) for data in sets for case in parts[part](data))
        print_table(["Work", "Rows", "taut, ms", "Peer, ms", "Speed-up", "Floor, ms", "Over floor"], rows)


if __name__ == "__main__":
    main()
