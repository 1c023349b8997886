"""Answering the solvers' requests by passes over the blocks. The solvers of all folds share each pass."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

from taut.distributed.blocks import Block
from taut.distributed.partitions import Partitions, scheduler

LARGEST_RESULT = 1 << 28  # bytes of one partition's answers in one pass


class Request(NamedTuple):
    of_block: Callable[[Block], Any]  # something that adds up, or `None` for nothing
    nbytes: int = 0


_through: ContextVar[Callable[[Request], Any] | None] = ContextVar("through", default=None)


def _answer(requests: list[Request], _: int, block: Block | None) -> list[Any] | None:
    return None if block is None else [request.of_block(block) for request in requests]


def _add_up(parts: list[list[Any]]) -> list[Any]:
    present = ([answer for answer in answers if answer is not None] for answers in zip(*parts, strict=True))
    return [reduce(add, answers) if answers else None for answers in present]


class Passes:
    def __init__(self, blocks: Partitions, nbytes: int, repeated: bool) -> None:
        self.blocks, self.nbytes, self.repeated = blocks, nbytes, repeated
        self._held: tuple[Any, Partitions] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": None}

    def _run(self, requests: list[Request]) -> list[Any]:
        if self.repeated and (self._held is None or self._held[0] != scheduler()):  # a client may have closed
            self._held = scheduler(), self.blocks.held(self.nbytes)
        blocks = self.blocks if self._held is None else self._held[1]
        small = sum(request.nbytes for request in requests) < LARGEST_RESULT // 64
        return blocks.map(partial(_answer, requests)).reduce(_add_up, small)

    def ask(self, request: Request) -> Any:
        """The sum over all blocks."""
        through = _through.get()
        return self._run([request])[0] if through is None else through(request)

    def in_step(self, function: Callable[[int], Any], count: int) -> list[Any]:
        """`function` of each fold, in threads that wait for each other whenever they `ask`."""
        barrier = _Barrier(count)
        with ThreadPoolExecutor(count) as pool:
            try:
                running = [pool.submit(copy_context().run, barrier.attend, function, k) for k in range(count)]
                while requests := barrier.next_pass():
                    barrier.reply(dict(zip(requests, self._run(list(requests.values())), strict=True)))
            finally:
                barrier.close()
        if barrier.failures:
            raise barrier.failures[min(barrier.failures)]
        return [future.result() for future in running]


class _Barrier:
    def __init__(self, count: int) -> None:
        self.changed, self.live, self.closed = threading.Condition(), count, False
        self.requests: dict[int, Request] = {}
        self.answers: dict[int, Any] = {}
        self.failures: dict[int, Exception] = {}

    def attend(self, function: Callable[[int], Any], fold: int) -> Any:
        _through.set(partial(self._ask, fold))
        try:
            return function(fold)
        except Exception as failure:
            if not self.closed:
                self.failures[fold] = failure
        finally:
            with self.changed:
                self.live -= 1
                self.changed.notify_all()

    def _ask(self, fold: int, request: Request) -> Any:
        with self.changed:
            self.requests[fold] = request
            self.changed.notify_all()
            self.changed.wait_for(lambda: self.closed or fold in self.answers)
            if self.closed:
                raise CancelledError
            return self.answers.pop(fold)

    def next_pass(self) -> dict[int, Request]:
        """Once every fold is waiting or done, as many requests as a worker has room for."""
        with self.changed:
            self.changed.wait_for(lambda: len(self.requests) == self.live)
            taken: dict[int, Request] = {}
            room = LARGEST_RESULT
            for fold in [] if self.failures else sorted(self.requests):
                room -= self.requests[fold].nbytes
                if room >= 0 or not taken:
                    taken[fold] = self.requests.pop(fold)
            return taken

    def reply(self, answers: dict[int, Any]) -> None:
        with self.changed:
            self.answers.update(answers)
            self.changed.notify_all()

    def close(self) -> None:
        with self.changed:
            self.closed = True
            self.changed.notify_all()
