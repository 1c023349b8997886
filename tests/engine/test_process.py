"""Being a good guest in a process: imports, threads, forks, Ctrl-C and the kernel cache."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

import taut
from taut.support.threads import free_threads, parallel_map, stop_if_cancelled, threads

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 4000))
y = X[:, 0] + rng.normal(size=300) > 0


def last_coef(_=None):
    return taut.fit_path(X, y, "binomial", alphas=8, alpha_min_ratio=0.3).coef[-1]


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_fit_imports_no_heavy_library():
    fit = "import sys, taut; taut.cv_path([[1], [2], [4], [3]], [1, 2, 3, 5], cv=2)"
    heavy = {"sklearn", "polars", "pandas", "matplotlib", "torch", "dask", "rich"}
    assert python(f"{fit}; print({heavy} & set(sys.modules))") == "set()"


def test_fits_from_several_threads_leave_blas_as_it_was():
    expected, before = last_coef(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for coef in pool.map(last_coef, range(8)):
            assert_allclose(coef, expected, atol=1e-9)
    assert threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fit_after_a_fork():
    expected = last_coef()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_allclose(pool.apply_async(last_coef).get(60), expected, atol=1e-9)


def test_a_limit_on_blas_is_a_limit_on_taut():
    with threadpool_limits(1), threads():
        assert free_threads() == 1
    with threads(3):
        assert (free_threads(), parallel_map(lambda _: free_threads(), range(3))) == (3, [1, 1, 1])


def test_ctrl_c_stops_every_thread():
    started, outlasted = threading.Barrier(2), []

    def work(_):
        if started.wait() == 0:
            signal.raise_signal(signal.SIGINT)
        for _ in range(3000):
            stop_if_cancelled()
            time.sleep(0.01)
        outlasted.append(True)

    with pytest.raises(KeyboardInterrupt):
        parallel_map(work, range(2), n_jobs=2)
    assert not outlasted


@pytest.fixture
def kernels(tmp_path):
    """A copy of the package with two more kernel files, one calling the other."""
    shutil.copytree(
        Path(taut.__file__).parent, tmp_path / "taut", ignore=shutil.ignore_patterns("__pycache__")
    )
    header = "from taut.kernels.compile import kernel, subroutine\n"
    (tmp_path / "taut/kernels/inner.py").write_text(header + "@subroutine\ndef inner(): return 1\n")
    outer = "from taut.kernels.inner import inner\n@kernel\ndef outer(): return inner()\n"
    (tmp_path / "taut/kernels/outer.py").write_text(header + outer)
    return tmp_path / "taut/kernels"


CALL = "from taut.kernels.outer import outer; print(outer(), sum(outer.stats.cache_hits.values()))"


def test_the_cache_hits_until_a_callee_changes(kernels):
    path = {"PYTHONPATH": str(kernels.parents[1])}
    assert [python(CALL, **path) for _ in range(2)] == ["1 0", "1 1"]
    (kernels / "inner.py").write_text((kernels / "inner.py").read_text().replace("return 1", "return 22"))
    assert python(CALL, **path) == "22 0"


def test_kernels_run_where_no_cache_can_be_written(kernels):
    blocked = kernels / "__pycache__"
    blocked.write_text("a file where the folder would be")
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert python(CALL, PYTHONPATH=str(kernels.parents[1]), **homes) == "1 0"
