"""Parallel work that may hold Python's lock.

Worker processes take about a second to start, longer than many searches. So the calling thread begins at
once, and a worker takes a share of what is left when it is ready.
"""

import itertools
import os
import signal
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib import import_module
from multiprocessing import resource_tracker
from typing import Any, TypeVar

from joblib.externals.loky import ProcessPoolExecutor
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

from taut.support.threads import free_threads, parallel_map, stop_if_cancelled, threads
from taut.tuning.interrupts import finished, interruptibly

Item = TypeVar("Item")
Result = TypeVar("Result")

_BRIEF_SECONDS = 0.005  # a quicker item is mostly Python, which a second thread only slows
_START_AFTER_SECONDS = 0.15
_KEEP_IDLE_SECONDS = 300
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "BLIS")}

_workers: dict[tuple[int, int], ProcessPoolExecutor] = {}  # by process, since a forked child cannot use them


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _configured(function: Callable[[Item], Result], config: dict[str, Any], cores: int, item: Item) -> Result:
    """Each thread has its own scikit-learn settings and OpenMP limit."""
    with config_context(**config), _openmp().limit(limits=cores):
        return function(item)


def _with_warnings(function: Callable[[Item], Result], item: Item) -> tuple[Result, list[Any]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        return function(item), [one.message for one in caught]


def _warm_up() -> None:
    import_module("sklearn.ensemble")
    import_module("taut.tuning.search")
    _openmp()


class _Shared:
    """Items that the calling thread and the workers take in turn."""

    def __init__(self, function: Callable[[Any], Any], items: list[Any], done: Callable[[], None]) -> None:
        self.function, self.items, self.done = function, items, done
        self.waiting = deque(range(len(items)))
        self.results: list[Any] = [None] * len(items)
        self.warnings: list[Any] = []
        self.all_taken = threading.Event()
        self.caller = threading.get_ident()
        self.lanes = itertools.count()

    def take(self) -> int | None:
        try:
            return self.waiting.popleft()
        except IndexError:
            self.all_taken.set()
            return None

    def work_or_delegate(self, lane: int) -> None:
        if threading.get_ident() == self.caller:
            self.work(lane)
        else:
            self.delegate((os.getpid(), next(self.lanes)))

    def work(self, _: int) -> None:
        left = None
        while threading.get_ident() != self.caller and left != (left := len(self.waiting)) and left:
            self.all_taken.wait(_BRIEF_SECONDS)  # for as long as the caller gets through an item meanwhile
        if self.waiting:
            interruptibly(self._work_through)
        self.all_taken.set()

    def _work_through(self) -> None:
        while (at := self.take()) is not None:
            stop_if_cancelled()
            self.results[at] = self.function(self.items[at])
            self.done()

    def delegate(self, key: tuple[int, int]) -> None:
        at = None
        try:
            if key not in _workers:
                if self.all_taken.wait(_START_AFTER_SECONDS) or not self.waiting:
                    return
                _workers[key] = _new_worker()
            ready = _started(_workers[key])
            while self.waiting and not finished(ready):
                pass
            while (at := self.take()) is not None:
                future = _workers[key].submit(_with_warnings, self.function, self.items[at])
                while not finished(future):
                    pass
                self.results[at], caught = future.result()
                self.warnings += caught
                self.done()
        except Exception:
            # Whatever the cause, such as a model that cannot be pickled, the caller can do the work itself.
            if at is not None:
                self.waiting.append(at)
            _dismiss(key)


def _new_worker() -> ProcessPoolExecutor:
    """A terminal sends Ctrl-C to workers too, but it is for the caller to end them."""
    deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    return ProcessPoolExecutor(1, timeout=_KEEP_IDLE_SECONDS, env=_ONE_THREAD, **deaf)


def _started(worker: ProcessPoolExecutor) -> Any:
    """A new process inherits this thread's mask, which keeps it deaf until its initializer has run."""
    if os.name != "posix":
        return worker.submit(_warm_up)
    resource_tracker.ensure_running()  # loky would start it, and that clears the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return worker.submit(_warm_up)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _dismiss(key: tuple[int, int]) -> None:
    if worker := _workers.pop(key, None):
        worker.shutdown(wait=False, kill_workers=True)


def spread_work(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    releases_gil: bool = False,
    done: Callable[[], None] = lambda: None,
) -> list[Result]:
    """`[function(item) for item in items]` on every core allowed. `done` is called after each item."""
    work = list(items)
    with threads():
        lanes = max(min(free_threads(), len(work)), 1)
        shared = _Shared(partial(_configured, function, get_config(), free_threads() // lanes), work, done)
        try:
            parallel_map(shared.work if releases_gil else shared.work_or_delegate, range(lanes))
            shared.work(0)  # what a worker handed back
        except KeyboardInterrupt:
            for key in [key for key in _workers if key[0] == os.getpid()]:
                _dismiss(key)
            raise
    for message in shared.warnings:
        warnings.warn(message, stacklevel=2)
    return shared.results
