"""Check unpenalized fits against published answers, on data sets that the project does not ship.

Exits with status 1 if any check fails.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import taut
from benchmarks.timing import print_table

Check = tuple[str, str, str, bool]  # its name, what it must reach, what it reached, and whether it passed
NIST = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius", *(f"Wampler{k}" for k in range(1, 6))]


def _least_squares(X: np.ndarray, y: np.ndarray, **options: bool) -> "taut.Solution":
    return taut.fit_path(X, y, alphas=[0.0], **options)[0]


def nist(file: Path) -> Check:
    text = file.read_text()
    certified = {int(k): float(value) for k, value in re.findall(r"^\s+B(\d+)\s+(\S+)", text, re.MULTILINE)}
    table = np.loadtxt(file, skiprows=60)
    y, X = table[:, 0], table[:, 1:]
    if X.shape[1] == 1:
        X = X ** np.arange(1, max(certified) + 1)
    truth, errors = np.array(list(certified.values())), []
    for standardize in (True, False):
        fit = _least_squares(X, y, fit_intercept=0 in certified, standardize=standardize)
        errors.append(np.abs(np.r_[fit.intercept, fit.coef][list(certified)] / truth - 1))
    digits = -np.log10(np.maximum(np.max(errors), 1e-15))
    return f"NIST {file.stem}", "7 correct digits in each coefficient", f"{digits:.1f}", digits >= 7


def prostate(file: Path) -> Check:
    table = pl.read_csv(file, infer_schema_length=None)
    X, y, train = table.drop("lpsa", "train").to_numpy(), table["lpsa"].to_numpy(), table["train"].to_numpy()
    error = np.mean((_least_squares(X[train], y[train]).predict(X[~train]) - y[~train]) ** 2)
    return "Prostate", "test MSE 0.521", f"{error:.5f}", abs(error - 0.521) < 5e-4


def ames(file: Path) -> Check:
    table = pl.read_csv(file, infer_schema_length=None)
    ordinary = ["area", "Lot.Area", "Overall.Qual", "Year.Built", "Full.Bath"]
    X, y = (
        table.select(*ordinary, square=pl.col("Lot.Area") ** 2).to_numpy().astype(float),
        table["price"].to_numpy(),
    )
    truth = np.linalg.lstsq((X - X.mean(axis=0)) / X.std(axis=0), y - y.mean())[0] / X.std(axis=0)
    errors = [
        _least_squares(X * scale, y, standardize=standardize).coef * scale / truth - 1
        for scale in (1, 1 / X.std(axis=0), np.logspace(-9, 9, 6), np.logspace(9, -9, 6))
        for standardize in (True, False)
    ]
    worst = np.abs(errors).max()
    return "Ames", "the same coefficients in any units, to 1e-9", f"{worst:.0e}", worst < 1e-9


def checks(data: Path) -> Iterator[Check]:
    yield from (nist(data / f"nist/{name}.dat") for name in NIST)
    yield prostate(data / "small/prostate.csv")
    yield ames(data / "small/ames.csv")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reference_checks", description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, metavar="DIR", help="the folder of real data sets"
    )
    results = list(checks(parser.parse_args().data))
    rows = ([*cells, "pass" if passed else "FAIL"] for *cells, passed in results)
    print_table(["Check", "Must reach", "Reached", "Result"], rows)
    sys.exit(not all(passed for *_, passed in results))


if __name__ == "__main__":
    main()
