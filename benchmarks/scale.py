"""Dask: streaming Parquet in bounded memory, the passes and their traffic, and a race with dask-glm.

python -m benchmarks.scale stream --folder DIR [--gigabytes 8]   # writes the data there if it is absent
python -m benchmarks.scale traffic [--data DIR]
python -m benchmarks.scale peer                                  # needs dask-glm
"""

import argparse
import pickle
import threading
import tracemalloc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from dask.task_spec import DataNode
from distributed import Client, LocalCluster

import taut
from benchmarks.timing import figure, print_table, race

COLUMNS, FILE_ROWS = 100, 100_000


@contextmanager
def two_workers(memory: str) -> Iterator[Client]:
    private = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=memory, **private)
    with cluster, Client(cluster) as client:
        yield client


@contextmanager
def peak_memory(pids: list[int]) -> Iterator[list[float]]:
    """Each process's largest resident size in MB, sampled. A process that dies ends the run."""
    peaks, done, processes = [0.0] * len(pids), threading.Event(), list(map(psutil.Process, pids))

    def sample() -> None:
        while not done.wait(0.02):
            peaks[:] = np.maximum(peaks, [process.memory_info().rss / 1e6 for process in processes])

    (sampler := threading.Thread(target=sample)).start()
    try:
        yield peaks
    finally:
        done.set()
        sampler.join()
    assert all(process.is_running() for process in processes)


def rows(n: int, p: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns whose neighbours have a correlation of 0.5, and a linear predictor from 30 of them."""
    rng = np.random.default_rng(seed)
    X = (rng.random((p, n)) - 0.5) * 12**0.5
    for j in range(1, p):
        X[j] = 0.5 * X[j - 1] + 0.75**0.5 * X[j]
    truth = np.random.default_rng(0).normal(size=p) * (np.arange(p) * 30 % p < 30) / 30**0.5
    return X.T, truth @ X


def logistic_rows(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    X, eta = rows(n, p, 1)
    return np.ascontiguousarray(X), 1.0 * (2 * eta + np.random.default_rng(2).logistic(size=n) > 0.5)


def parquet_files(folder: Path, gigabytes: float) -> list[str]:
    folder.mkdir(exist_ok=True)
    files = [folder / f"part-{k}.parquet" for k in range(round(gigabytes * 1e9 / (8 * COLUMNS * FILE_ROWS)))]
    for seed, file in enumerate(files):
        if not file.exists():
            X, eta = rows(FILE_ROWS, COLUMNS, seed)
            frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(COLUMNS)], copy=False)
            frame["y"] = eta + np.random.default_rng([seed, 1]).normal(size=FILE_ROWS)
            frame.to_parquet(file, use_dictionary=False)
    return list(map(str, files))


def read_and_multiply(files: list[str], with_y: bool = False) -> np.ndarray:
    """Dask copies a partition to select columns, so it is quicker `with_y`."""

    def gram(frame: pd.DataFrame) -> np.ndarray:
        X = frame.to_numpy()
        return X.T @ X

    frame = dd.read_parquet(files)
    parts = (frame if with_y else frame.drop(columns="y")).simplify().to_delayed(optimize_graph=False)
    return dask.delayed(sum)(list(map(dask.delayed(gram), parts))).compute()


def cross_validate(files: list[str]) -> taut.Curve:
    frame = dd.read_parquet(files)
    return taut.cv_path(frame.drop(columns="y"), frame["y"], cv=10)


def stream(folder: Path, gigabytes: float, repeats: int) -> None:
    files = parquet_files(folder, gigabytes)
    with two_workers("1GB") as client:
        pids = [psutil.Process().pid, *client.run(lambda: psutil.Process().pid).values()]
        cross_validate(files[:2]), read_and_multiply(files[:2])

        def line(some: list[str]) -> list[object]:
            def watched() -> tuple[taut.Curve, list[float]]:
                with peak_memory(pids) as peaks:
                    return cross_validate(some), peaks

            floors = {str(with_y): partial(read_and_multiply, some, with_y) for with_y in (False, True)}
            timings = race({"taut": watched, **floors}, repeats, budget=60)
            curve, (driver, *workers) = timings["taut"].result
            seconds = (timing.seconds for timing in timings.values())
            return [f"{curve.path.n_rows:,}", *seconds, max(workers), driver, curve.path.kkt.max()]

        header = "Rows", "10-fold CV, s", "Read X, X'X, s", "Read all, Gram, s", "Worker, MB", "Driver, MB"
        print_table((*header, "Certificate"), map(line, (files[: len(files) // 10], files)))


class Meter:
    """A scheduler that notes each pass's request and result, and the memory in use between passes."""

    def __init__(self) -> None:
        self.sent, self.returned, self.driver = [], [], []

    def __call__(self, graph: dict, keys: list, **_: object) -> object:
        self.driver.append(tracemalloc.get_traced_memory()[1])
        results = dask.get(graph, keys)
        shared = [task.value for task in graph.values() if isinstance(task, DataNode)]
        self.sent.append(len(cloudpickle.dumps(list(filter(callable, shared)))))
        self.returned.append(len(pickle.dumps(results)))
        tracemalloc.reset_peak()
        return results


def formulas(family: str, p: int, folds: int, lanes: int = 50, alphas: int = 100) -> list[float]:
    """Bytes sent, returned and held by the driver, as the manual gives them."""
    k = max(folds, 1)
    if family == "gaussian":
        return [0, 8 * k * p**2, 40 * k * p**2]
    return [
        8 * k * (alphas if folds else lanes) * p,
        8 * k * p * max(p, lanes),
        8 * k * (3 * p**2 + 25 * lanes * p),
    ]


def traffic(data: Path | None) -> None:
    def line(family: str, n: int, p: int, folds: int) -> list[object]:
        X, y = (da.from_array(values, (n // 20, *values.shape[1:])) for values in logistic_rows(n, p))
        fit = partial(taut.cv_path, cv=folds) if folds else taut.fit_path
        with dask.config.set(scheduler="sync"):
            fit(X[:999, :3], y[:999], family=family)  # so that imports are not counted
        tracemalloc.start()
        with dask.config.set(scheduler=(meter := Meter())):
            fit(X, y, family=family, alpha_min_ratio=1e-4)
        measured = (
            max(meter.sent),
            max(meter.returned),
            max(*meter.driver, tracemalloc.get_traced_memory()[1]),
        )
        tracemalloc.stop()
        pairs = zip(measured, formulas(family, p, folds), strict=True)
        sizes = [f"{figure(found / 1e6)} ({figure(expected / 1e6)})" for found, expected in pairs]
        return [family, f"{n:,}", p, folds or None, len(meter.sent), *sizes]

    cases = [("gaussian", 20_000, 100, 10), ("gaussian", 20_000, 400, 10), ("binomial", 10_000, 100, 0)]
    cases += [("binomial", 100_000, 100, 0), ("binomial", 20_000, 400, 0), ("binomial", 10_000, 100, 10)]
    header = "Loss", "Rows", "p", "Folds", "Passes", "Sent, MB", "Returned, MB", "Driver, MB"
    print_table(header, (line(*case) for case in cases))
    with two_workers("1GB"):
        X, y = dask.persist(*(da.from_array(v, (20, *v.shape[1:])) for v in logistic_rows(10_000, 10)))
        seconds = race({"": partial(taut.fit_path, X, y)})[""].seconds
    print(f"A pass over 500 tiny partitions takes {figure(1e3 * seconds / 500)} ms for each.")
    if data is not None:
        frame = dd.read_csv(data / "small" / "spambase.csv", assume_missing=True)
        with dask.config.set(scheduler=(meter := Meter())):
            taut.fit_path(frame.drop(columns="spam"), frame["spam"], "binomial")
        print(f"The logistic path of spambase takes {len(meter.sent)} passes.")


def peer(n: int, iterations: int, alpha: float = 0.003) -> None:
    """dask-glm has its defaults, but ADMM would run for minutes, so it is stopped after `iterations`."""
    from dask_glm import algorithms

    X, y = logistic_rows(n, COLUMNS)

    def objective(coef: np.ndarray, penalty: str) -> float:
        size = np.abs(coef).sum() if penalty == "lasso" else coef @ coef / 2
        return float(np.mean(np.logaddexp(0, X @ coef) - y * (X @ coef)) + alpha * size)

    # dask-glm would penalize an intercept, and it sums the loss where taut averages it.
    def ours(penalty: str) -> np.ndarray:
        plain = {"fit_intercept": False, "standardize": False}
        return taut.fit_path(*parts, "binomial", penalty, [alpha], **plain).coef[0]

    def theirs(penalty: str, solver: str) -> np.ndarray:
        options = {"regularizer": "l1" if penalty == "lasso" else "l2"}
        options |= {"max_iter": iterations} if solver == "admm" else {}
        return np.asarray(getattr(algorithms, solver)(*parts, lamduh=alpha * n, normalize=False, **options))

    def lines(penalty: str, *solvers: str) -> Iterator[list[object]]:
        ours(penalty)
        fits = {f"dask-glm {name}": partial(theirs, penalty, name) for name in solvers}
        timings = race({"taut": partial(ours, penalty), **fits}, budget=4)
        for name, (seconds, coef) in timings.items():
            excess = objective(coef, penalty) - objective(timings["taut"].result, penalty)
            yield [penalty, name, seconds, seconds / timings["taut"].seconds, f"{excess:.1e}"]

    with two_workers("4GB"):
        parts = dask.persist(*(da.from_array(values, (n // 8, *values.shape[1:])) for values in (X, y)))
        header = "Penalty", "Solver", "Seconds", "Times taut's", "Objective above taut's"
        print_table(header, chain(lines("lasso", "proximal_grad", "admm"), lines("ridge", "lbfgs")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["stream", "traffic", "peer"])
    parser.add_argument("--folder", type=Path, default=Path("scale-data"))
    parser.add_argument("--gigabytes", type=float, default=8)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--iterations", type=int, default=5)
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    if given.what == "stream":
        stream(given.folder, given.gigabytes, given.repeats)
    else:
        traffic(given.data) if given.what == "traffic" else peer(given.rows, given.iterations)
