"""taut's peak memory (Linux only) and start-up time, each measured in a new process."""

import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from scipy import sparse

import taut
from benchmarks.peers.exchange import read_workload, write_workload
from benchmarks.timing import race, stopwatch
from benchmarks.workloads import Workload

_FIRST_FIT = """
import numpy as np, taut
X = np.random.default_rng(0).normal(size=(100, 10))
y = X[:, 0] + np.sin(9 * X[:, 1])
taut.fit_path(X, y if {family!r} == "gaussian" else y > 0, family={family!r})
"""


def start_up(family: str) -> tuple[float, float]:
    """Seconds to start Python, import taut and fit a small path: the first time ever, and from then on."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", _FIRST_FIT.format(family=family)]
        run = partial(subprocess.run, command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
        return stopwatch(run).seconds, race({"cached": run})["cached"].seconds


def input_bytes(work: Workload) -> int:
    X = work.X
    return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes


def peak_bytes(work: Workload) -> list[int]:
    """Resident memory beyond the input and the imports, for the path and for 10-fold CV."""
    with tempfile.TemporaryDirectory() as folder:
        write_workload(work, Path(folder))
        command = [sys.executable, "-m", "benchmarks.footprint", folder]
        return [int(subprocess.check_output([*command, call])) for call in ("fit_path", "cv_path")]


def _resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _measure(folder: str, call: str) -> int:
    work, fit = read_workload(Path(folder)), getattr(taut, call)
    sample = slice(None, None, max(len(work.y) // 400, 1))
    small = work.arguments | {"alphas": 10, "alpha_min_ratio": 0.3, "offset": None}
    fit(work.X[:, :40][sample], work.y[sample], **small)  # imports, and loads kernels
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _resident("VmRSS")
    fit(work.X, work.y, **work.arguments)
    return _resident("VmHWM") - before


if __name__ == "__main__":
    print(_measure(*sys.argv[1:]))
