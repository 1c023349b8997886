"""Parallel work that may hold Python's lock.

Worker processes take about a second to start, longer than many searches. So the calling thread begins at
once, and a worker takes a share of what is left when it is ready.
"""

import itertools
import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar

from joblib.externals.loky import ProcessPoolExecutor
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

from taut.support.threads import free_threads, parallel_map, stop_if_cancelled, threads

Item = TypeVar("Item")
Result = TypeVar("Result")

_START_AFTER_SECONDS = 0.15
_KEEP_IDLE_SECONDS = 300
_POLL_SECONDS = 0.02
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

    def work(self, _: int) -> None:
        if threading.get_ident() != self.caller:
            return self.delegate((os.getpid(), next(self.lanes)))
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
                _workers[key] = ProcessPoolExecutor(1, timeout=_KEEP_IDLE_SECONDS, env=_ONE_THREAD)
            ready = _workers[key].submit(_warm_up)
            while self.waiting and not _finished(ready):
                pass
            while (at := self.take()) is not None:
                future = _workers[key].submit(_with_warnings, self.function, self.items[at])
                while not _finished(future):
                    pass
                self.results[at], caught = future.result()
                self.warnings += caught
                self.done()
        except Exception:
            # Whatever the cause, such as a model that cannot be pickled, the caller can do the work itself.
            if at is not None:
                self.waiting.append(at)
            if worker := _workers.pop(key, None):
                worker.shutdown(wait=False, kill_workers=True)


def _finished(future: Any) -> bool:
    stop_if_cancelled()
    return bool(wait([future], _POLL_SECONDS).done)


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
        run = partial(_configured, function, get_config(), free_threads() // lanes)
        if releases_gil or lanes == 1:
            return parallel_map(lambda item: (run(item), done())[0], work)  # type: ignore[func-returns-value]
        shared = _Shared(run, work, done)
        parallel_map(shared.work, range(lanes))
        shared.work(0)  # what a worker handed back
    for message in shared.warnings:
        warnings.warn(message, stacklevel=2)
    return shared.results
