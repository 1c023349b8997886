"""Parallel loops on threads, with BLAS held at one thread inside them."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Team:
    """The threads of one public call."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.pool: ThreadPoolExecutor | None = None  # started by the first loop that needs it
        self.cancelled = False


_team: ContextVar[_Team | None] = ContextVar("team", default=None)
_in_loop: ContextVar[bool] = ContextVar("in_loop", default=False)


class _SerialBlas:
    """BLAS's thread count is global, so the last of several concurrent calls restores it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.before: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.before = [library.num_threads for library in _blas_libraries()]
                self._set([1] * len(self.before))
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self._set(self.before)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(_blas_libraries(), counts, strict=True):
            library.set_num_threads(count)


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial_blas.reset)


def thread_count(n_jobs: int | None = None) -> int:
    """The threads that `n_jobs` asks for. `None` is every core, or the limit that the user set on BLAS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is None:
        with _serial_blas:
            return min([cores, *_serial_blas.before])
    if n_jobs == 0 or n_jobs != int(n_jobs):
        raise ValueError(f"n_jobs must be a positive count, or -1 for every core, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(cores + 1 + int(n_jobs), 1)


@contextmanager
def threads(n_jobs: int | None = None) -> Iterator[None]:
    """Give the loops inside `n_jobs` threads. Inside another such block, the outer one decides."""
    if _team.get() is not None:
        yield
        return
    with _serial_blas:
        team = _Team(thread_count(n_jobs))
        token = _team.set(team)
        try:
            yield
        finally:
            _team.reset(token)
            if team.pool is not None:
                team.pool.shutdown()


def free_threads() -> int:
    """How many threads a loop started here would get: one, inside another loop."""
    team = _team.get()
    return 1 if team is None or _in_loop.get() else team.size


def stop_if_cancelled() -> None:
    """Long work calls this often, so that Ctrl-C or a failure elsewhere in its loop ends it."""
    team = _team.get()
    if team is not None and team.cancelled:
        raise CancelledError


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None
) -> list[Result]:
    """`[function(item) for item in items]` on several threads. Loops inside `function` run serially."""
    team = _team.get()
    if team is None:
        with threads(n_jobs):
            return parallel_map(function, items)
    work = list(items)
    helpers = min(free_threads(), len(work)) - 1
    if helpers <= 0:
        return [function(item) for item in work]
    results: list[Any] = [None] * len(work)
    queue = iter(list(enumerate(work)))
    failures: list[BaseException] = []

    def drain() -> None:
        _in_loop.set(True)
        try:
            for index, item in queue:
                stop_if_cancelled()
                results[index] = function(item)
        except BaseException as failure:
            failures.append(failure)
            team.cancelled = True

    team.pool = team.pool or ThreadPoolExecutor(team.size - 1)
    running = [team.pool.submit(copy_context().run, drain) for _ in range(helpers)]
    try:
        copy_context().run(drain)
        for future in running:
            future.result()
    except BaseException:
        team.cancelled = True
        raise
    if failures:
        team.cancelled = False
        raise next((f for f in failures if isinstance(f, KeyboardInterrupt)), failures[0])
    return results
