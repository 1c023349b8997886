"""`taut fit` as a whole process, against scikit-learn on Ames and glum on French motor claims.

    python -m benchmarks.tables --data DIR [ames] [claims] [examples]

Both sides get the same 80% of the rows, the same alphas and the same folds, and are scored on the rest.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.timing import print_table

TAUT = str(Path(sys.executable).with_name("taut"))
CLAIMS = "--target ClaimNb --exposure Exposure --drop IDpol,ClaimAmount"
EXAMPLES = {
    "small/ames.csv": "--target price",
    "small/hitters.csv": "--target Salary",
    "tall/california_housing.parquet": "--target median_house_value",
    "small/datacar.csv": "--target numclaims --exposure exposure --drop clm,claimcst0",
    "small/rossi.csv": "--time week --event arrest",
    "text/sms_spam.csv.gz": "--target label",
}


class Process(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest single process
    output: str


def run(*command: Any) -> Process:
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return Process(time.perf_counter() - start, usage.ru_maxrss / 1000, output)


def median_run(*command: Any, repeats: int = 3) -> Process:
    return sorted(run(*command) for _ in range(repeats))[repeats // 2]


def scikit_learn(train: Path, test: Path, alphas: np.ndarray, folds: list) -> np.ndarray:
    import pandas as pd
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import Lasso
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    rows = pd.read_csv(train).drop(columns=["Order", "PID"])
    encode = make_column_transformer(
        (SimpleImputer(add_indicator=True), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    pipeline = make_pipeline(encode, StandardScaler(), Lasso(precompute=True))
    search = GridSearchCV(
        pipeline, {"lasso__alpha": alphas}, scoring="neg_mean_squared_error", cv=folds, n_jobs=-1
    )
    return search.fit(rows.drop(columns="price"), rows["price"]).predict(pd.read_csv(test))


def glum(train: Path, test: Path, alphas: np.ndarray, folds: list) -> np.ndarray:
    import pandas as pd
    from glum import GeneralizedLinearRegressorCV

    def split(file: Path) -> tuple[Any, Any, Any]:
        rows = pd.read_parquet(file).astype({"VehGas": "category"})
        X = rows.drop(columns=["IDpol", "ClaimAmount", "ClaimNb", "Exposure"])
        return X, rows["ClaimNb"].to_numpy(float), np.log(rows["Exposure"].to_numpy())

    (X, y, offset), (new, _, new_offset) = split(train), split(test)
    model = GeneralizedLinearRegressorCV(
        family="poisson", l1_ratio=1, alphas=alphas, cv=folds, scale_predictors=True
    )
    return model.fit(X, y, offset=offset).predict(new, offset=new_offset)


def run_peer(name: str, train: str, test: str, plan: str) -> None:
    """In a process of its own, which imports nothing of taut."""
    alphas, fold_of = (np.load(plan)[part] for part in ("alphas", "fold_of"))
    folds = [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(fold_of.max() + 1)]
    np.save(
        f"{plan}.npy",
        {"scikit_learn": scikit_learn, "glum": glum}[name](Path(train), Path(test), alphas, folds),
    )


def contest(file: Path, options: str, peer: str, n_folds: int, seed: int, folder: Path) -> list[tuple]:
    import polars as pl
    from sklearn.metrics import mean_poisson_deviance, root_mean_squared_error

    from taut.selection import make_folds

    is_csv = file.suffix == ".csv"
    rows = pl.read_csv(file, infer_schema=False) if is_csv else pl.read_parquet(file)
    held_out = np.random.default_rng(seed).random(rows.height) < 0.2
    train, test = (folder / f"{name}{file.suffix}" for name in ("train", "test"))
    for path, part in (train, rows.filter(~held_out)), (test, rows.filter(held_out)):
        (part.write_csv if is_csv else part.write_parquet)(path)
    truth = rows.filter(held_out)[options.split()[1]].cast(float).to_numpy()
    error = root_mean_squared_error if is_csv else mean_poisson_deviance

    fit = TAUT, "fit", train, *options.split(), "--folds", n_folds, "--json", "--out", folder / "m.taut"
    ours = {"taut fit --no-assess": median_run(*fit, "--no-assess", repeats=3 if is_csv else 1)}
    ours["taut fit"] = median_run(*fit, repeats=3 if is_csv else 1)
    predicted = np.loadtxt(run(TAUT, "predict", folder / "m.taut", test).output.splitlines(), skiprows=1)

    record, plan = json.loads(ours["taut fit"].output), folder / "plan.npz"
    fold_of = np.empty(record["n_rows"], int)
    for k, fold in enumerate(make_folds(n_folds, len(fold_of))):
        fold_of[fold.test] = k
    np.savez(plan, alphas=record["curve"]["alpha"], fold_of=fold_of)
    theirs = run(sys.executable, "-W", "ignore", "-m", "benchmarks.tables", "--peer", peer, train, test, plan)
    results = [(name, process, predicted) for name, process in ours.items()]
    results.append((peer, theirs, np.load(f"{plan}.npy")))
    return [
        (file.stem, name, it.seconds, theirs.seconds / it.seconds, it.megabytes, f"{error(truth, guess):.6g}")
        for name, it, guess in results
    ]


def example(file: Path, options: str, folder: Path) -> tuple:
    model = folder / "m.taut"
    fit = run(TAUT, "fit", file, *options.split(), "--json", "--out", model, "--report", folder / "r.html")
    record, predict = json.loads(fit.output), run(TAUT, "predict", model, file)
    return file.name, record["family"], record["n_rows"], record["n_features"], fit.seconds, predict.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["ames", "claims", "examples"])
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0, help="of the 80/20 split")
    parser.add_argument("--peer", nargs=4, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.peer:
        return run_peer(*given.peer)
    races = {
        "ames": (given.data / "small/ames.csv", "--target price", "scikit_learn"),
        "claims": (given.data / "tall/fremtpl2.parquet", CLAIMS, "glum"),
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name in races.keys() & given.cases:
            rows = contest(*races[name], given.folds, given.seed, Path(scratch))
            print_table(["Data", "Program", "Seconds", "Speed-up", "Peak MB", "Test error"], rows)
        if "examples" in given.cases:
            rows = [example(given.data / file, options, Path(scratch)) for file, options in EXAMPLES.items()]
            print_table(["File", "Family", "Rows", "Features", "Fit and report, s", "Predict, s"], rows)


if __name__ == "__main__":
    main()
