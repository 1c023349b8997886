"""One workload, raced by taut and its peers."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import taut
from benchmarks.objective import NON_CONVEX, Fit, kkt_violation, mean_objective
from benchmarks.peers.exchange import read_fit, write_workload
from benchmarks.peers.process import PeerProcess
from benchmarks.timing import Timing, burst, figure, race, stopwatch
from benchmarks.workloads import Row, Workload

_LONGEST = 150.0  # seconds that any peer may take
_REPEAT_WITHIN = 1.5  # a side is repeated while its runs total less than this many seconds


def peers_of(row: Row, cv: bool) -> list[str]:
    if row.penalty in NON_CONVEX or row.family == "huber":
        return [] if cv else ["skglm"]
    if row.penalty == "group_lasso":
        return [] if cv else ["adelie"]
    if row.family in ("tweedie", "gamma"):
        return [] if cv else ["glum"]
    if row.family == "squared_hinge":
        return [] if cv else ["scikit-learn"]
    is_sparse = row.source == "imdb" or getattr(row.source, "per_row", None)
    is_plain = row.family in ("gaussian", "responses") and not row.weighted and not is_sparse
    is_logistic = row.family in ("binomial", "multinomial") and row.penalty == "ridge"
    is_logistic |= (row.family, row.penalty) == ("binomial", "lasso") and row.single_alpha
    takes_part = {
        "glmnet": True,
        "adelie": not cv and row.family != "multinomial" and not row.nonnegative,  # it always groups classes
        "scikit-learn": is_plain or (is_logistic and not cv),
        "glum": not cv and row.family == "poisson" and not getattr(row.source, "all_pairs", False),
    }
    return [name for name in takes_part if takes_part[name]]


class Finish(NamedTuple):
    seconds: float
    stopped: bool = False  # the clock ran out, so `seconds` is a lower bound
    remark: str = ""

    def __str__(self) -> str:
        return "> " * self.stopped + figure(self.seconds) + (f" ({self.remark})" if self.remark else "")


def _remark(work: Workload, fit: Fit) -> str:
    solved = replace(work, alphas=work.alphas[: len(fit.coef)])
    parts = [f"{kkt_violation(solved, fit):.0e}".replace("e-0", "e-").replace("e+0", "e+")]
    if work.penalty in NON_CONVEX:
        parts.append(f"objective {mean_objective(solved, fit):.6f}")
    if len(fit.coef) < len(work.alphas):
        parts.append(f"only {len(fit.coef)} alphas")
    return ", ".join(parts)


@dataclass
class _Peers:
    """The peers' runs on one workload. One that falls far behind the best so far is stopped, for good."""

    processes: Mapping[str, PeerProcess]
    folder: Path
    cv: bool
    patience: float  # seconds
    best: float = np.inf
    stopped_at: dict[tuple[str, int], float] = field(default_factory=dict)

    def thread_counts(self, name: str) -> tuple[int, ...]:
        return (1,) if name == "skglm" or (name == "glmnet" and not self.cv) else (2, 1)

    def run(self, name: str, threads: int, limit: float | None = None, **control: float) -> Timing:
        # One thread cannot win CV once glmnet's forking is paid for, or where two threads were stopped.
        if self.cv and threads == 1 and self.best > 1 and (name == "glmnet" or (name, 2) in self.stopped_at):
            return Timing(np.inf, None)
        if (name, threads) not in self.stopped_at:
            limit = limit or min(1 + 1.2 * self.best, self.patience)
            file = self.folder / f"{name}-{threads}-{len(control)}"
            job = {"folder": self.folder, "fit": file, "cv": self.cv, "threads": threads, "control": control}
            seconds = self.processes[name].run(limit, **job)
            if seconds is not None:
                self.best = min(self.best, seconds)
                return Timing(seconds, file)
            self.stopped_at[name, threads] = limit
        return Timing(self.stopped_at[name, threads], None)


def _peer_finish(work: Workload, timings: Sequence[Timing]) -> Finish:
    seconds, file = min(timings, key=lambda timing: (timing.result is None, timing.seconds))
    if file is None:
        return Finish(seconds, stopped=True)
    return Finish(seconds, remark=_remark(work, read_fit(work, file)) if file.exists() else "")


class Heat(NamedTuple):
    taut: Finish
    one_thread: float
    active: int
    peers: dict[str, Finish]
    tight_glmnet: Finish | None
    gram: float | None  # seconds for the floor of an exact least-squares fit


def _gram_of(work: Workload) -> Callable[[], Any] | None:
    """The product that an exact fit cannot avoid: X'X where tall, and XX' for a wide ridge."""
    X, is_tall = work.X, work.X.shape[0] > work.X.shape[1]
    if work.family not in ("gaussian", "responses") or not isinstance(X, np.ndarray):
        return None
    return (lambda: X.T @ X) if is_tall else (lambda: X @ X.T) if work.penalty == "ridge" else None


def run_heat(
    work: Workload, processes: Mapping[str, PeerProcess], cv: bool, repeats: int, tight_glmnet: bool = False
) -> Heat:
    """With `tight_glmnet`, also run it at thresh=1e-12, for up to 20 times taut's time."""
    fit = partial(taut.cv_path if cv else taut.fit_path, work.X, work.y, **work.arguments)
    once = partial(taut.fit_path, work.X, work.y, **work.arguments)
    once()  # loads or compiles the kernels
    patience = _LONGEST if cv else min(5 + 20 * stopwatch(once).seconds, _LONGEST)
    calls: dict[Any, Any] = {"taut": partial(burst, fit), "serial": partial(burst, partial(fit, n_jobs=1))}
    if not cv and (gram := _gram_of(work)):
        calls["gram"] = partial(burst, gram)
    with tempfile.TemporaryDirectory() as folder:
        peers, tight = _Peers(processes, Path(folder), cv, patience), None
        if processes:
            write_workload(work, peers.folder)
        calls |= {
            (name, n): partial(peers.run, name, n) for name in processes for n in peers.thread_counts(name)
        }
        timings = race(calls, repeats, _REPEAT_WITHIN)
        finishes = {
            name: _peer_finish(work, [timings[name, n] for n in peers.thread_counts(name)])
            for name in processes
        }
        seconds, result = timings["taut"]
        if tight_glmnet and processes:
            tight = _peer_finish(work, [peers.run("glmnet", 1, 20 * seconds, thresh=1e-12, maxit=1e8)])
    path = result.path if cv else result
    coef = np.asarray(path.coef).reshape(len(path.alphas), -1, work.X.shape[1])
    remark = _remark(work, Fit(coef, np.reshape(path.intercept, coef.shape[:2])))
    serial, gram = timings["serial"].seconds, timings["gram"].seconds if "gram" in timings else None
    return Heat(Finish(seconds, remark=remark), serial, np.count_nonzero(coef[-1]), finishes, tight, gram)
