"""Partitions as a Dask graph, and passes over them on whichever scheduler the user has set."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import Context
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any
from uuid import uuid4

import dask.local
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.core import get_deps
from dask.task_spec import Alias, DataNode, Task, TaskRef

from taut.support.matrices import is_lazy
from taut.support.threads import free_threads, threads

_FAN_IN = 4  # results that one task merges, and so must hold, unless they are known to be small
_FEW = 16  # partitions, to which a function goes faster in their own tasks than as a task of its own
_HELD_SHARE = 0.25  # of all memory; the rest is for the user's own data, and for the work


def scheduler() -> Any:
    return get_scheduler() or dask.threaded.get


def _compute(graph: dict[Any, Any], keys: list[Any]) -> list[Any]:
    get = scheduler()
    if get is not dask.threaded.get:
        return list(get(graph, keys))
    with threads():
        return list(get(graph, keys, num_workers=dask.config.get("num_workers", None) or free_threads()))


def _call(function: Callable[..., Any], index: int, *pieces: Any) -> Any:
    def run() -> Any:
        with threads(1), np.errstate(all="ignore"):
            return function(index, *pieces)

    try:
        return Context().run(run)  # Dask has the cores: the caller's threads must not follow the task
    except ValueError as error:
        raise ValueError(f"In partition {index}: {error}") from None


def _merge(merge: Callable[[list[Any]], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return merge(present) if len(present) > 1 else next(iter(present), None)


def _splice(spans: list[slice], *pieces: Any) -> Any:
    return np.concatenate([np.asarray(piece)[span] for piece, span in zip(pieces, spans, strict=True)])


def _new_keys(name: str, count: int) -> list[Any]:
    token = uuid4().hex
    return [(f"taut_{name}-{token}", index) for index in range(count)]


@dataclass(frozen=True, eq=False)
class Partitions:
    graph: dict[Any, Any]
    keys: list[Any]  # one for each partition
    lengths: tuple[int, ...] | None = None  # where they are known without a pass

    @classmethod
    def of(cls, collection: Any) -> "Partitions":
        """The row blocks of a Dask array, frame or series."""
        if hasattr(collection, "chunks"):
            collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
            pieces, known = collection.to_delayed().ravel(), not np.isnan(collection.shape[0])
            return cls(dict(pieces[0].dask), [p.key for p in pieces], collection.chunks[0] if known else None)
        # Read only the columns in use, but stop short of the optimizer's joining of narrow partitions.
        pieces = collection.simplify().to_delayed(optimize_graph=False)
        return cls(dict(pieces[0].dask), [piece.key for piece in pieces])

    @classmethod
    def holding(cls, pieces: Sequence[Any]) -> "Partitions":
        keys = _new_keys("data", len(pieces))
        return cls({key: DataNode(key, piece) for key, piece in zip(keys, pieces, strict=True)}, keys)

    def map(self, function: Callable[..., Any], *others: "Partitions") -> "Partitions":
        """`function(index, piece, *the pieces of others)`, lazily. It travels to each worker only once."""
        shared, keys = Partitions.holding([function]), _new_keys("pass", len(self.keys))
        graph = {key: task for source in (shared, self, *others) for key, task in source.graph.items()}
        sent = TaskRef(shared.keys[0]) if len(keys) > _FEW else function
        for index, key in enumerate(keys):
            pieces = (TaskRef(source.keys[index]) for source in (self, *others))
            graph[key] = Task(key, _call, sent, index, *pieces)
        return Partitions(graph, keys)

    def _fused(self) -> dict[Any, Any]:
        """One task for all that only one partition needs. Apart, reads run ahead and fill the workers."""
        (needs, users), graph, outputs = get_deps(self.graph), dict(self.graph), set(self.keys)
        for key in self.keys:
            inside, pending = {key}, list(needs[key])
            while pending:
                node = graph.get(other := pending.pop())
                is_own = other not in outputs and other not in inside and users[other] <= inside
                if is_own and isinstance(node, Task | Alias | DataNode) and not node.block_fusion:
                    inside.add(other)
                    pending += needs[other]
            graph[key] = Task.fuse(*(graph.pop(other) for other in inside), key=key)
        return graph

    def gather(self) -> list[Any]:
        return _compute(self._fused(), self.keys)

    def reduce(self, merge: Callable[[list[Any]], Any], small: bool = False) -> Any:
        """Merge the pieces that are not `None` on the workers, in an order that no failure changes."""
        graph, keys, fan_in = self._fused(), self.keys, _FAN_IN**2 if small else _FAN_IN
        while len(keys) > 1:
            merged = _new_keys("merge", -(-len(keys) // fan_in))
            for at, key in enumerate(merged):
                graph[key] = Task(key, _merge, merge, *map(TaskRef, keys[at * fan_in : (at + 1) * fan_in]))
            keys = merged
        return _compute(graph, keys)[0]

    def together(self, function: Callable[..., Any], chosen: Iterable[int]) -> Any:
        """`function(*pieces)` of a few `chosen` partitions, on one worker."""
        [key] = _new_keys("together", 1)
        task = Task(key, function, *(TaskRef(self.keys[index]) for index in chosen))
        return _compute({**self._fused(), key: task}, [key])[0]

    def held(self, nbytes: int) -> "Partitions":
        """These pieces computed once and kept, if they fit. A cluster remakes those that a worker loses."""
        from distributed import Client
        from distributed.system import MEMORY_LIMIT

        get = scheduler()
        if isinstance(client := getattr(get, "__self__", None), Client):
            workers = client.scheduler_info(n_workers=-1)["workers"].values()
            if nbytes <= _HELD_SHARE * sum(worker["memory_limit"] or MEMORY_LIMIT for worker in workers):
                futures = client.get(self._fused(), self.keys, sync=False)
                return Partitions(dict(zip(self.keys, futures, strict=True)), self.keys)
        elif get in (dask.threaded.get, dask.local.get_sync) and nbytes <= _HELD_SHARE * MEMORY_LIMIT:
            return Partitions.holding(self.gather())
        return self

    def measured(self, rows: "Partitions | None" = None) -> "Partitions":
        """With `lengths`, which are counted on `rows` if that is cheaper to read."""
        if self.lengths is not None:
            return self
        return replace(self, lengths=tuple((rows or self).map(lambda _, piece: piece.shape[0]).gather()))

    def cut(self, lengths: tuple[int, ...]) -> "Partitions":
        """The same rows in pieces of other `lengths`."""
        assert self.lengths is not None
        if lengths == self.lengths:
            return self
        edges, graph, keys = np.cumsum([0, *self.lengths]), dict(self.graph), _new_keys("cut", len(lengths))
        for key, (start, stop) in zip(keys, pairwise(np.cumsum([0, *lengths])), strict=True):
            first = edges[1:-1].searchsorted(start, side="right")
            touched = range(first, max(edges.searchsorted(stop), first + 1))
            spans = [slice(max(start - edges[at], 0), stop - edges[at]) for at in touched]
            graph[key] = Task(key, partial(_splice, spans), *(TaskRef(self.keys[at]) for at in touched))
        return Partitions(graph, keys, lengths)


class Aligned:
    """The partitions of X, and a way to cut what goes with its rows at the same places."""

    def __init__(self, X: Any) -> None:
        self.collection, self.X = X, Partitions.of(X)

    def _lengths(self) -> tuple[int, ...]:
        if self.X.lengths is None:
            index = getattr(self.collection, "index", None)
            self.X = self.X.measured(None if index is None else Partitions.of(index))
        assert self.X.lengths is not None
        return self.X.lengths

    def column(self, values: Any, name: str) -> Partitions:
        """Rows are matched by position, as in memory. `None` or a single value goes to every partition."""
        if is_lazy(values):
            pieces = Partitions.of(values)
            if len(pieces.keys) == len(self.X.keys) and pieces.lengths is None and self.X.lengths is None:
                return pieces  # columns of one table, which each pass checks
            pieces = pieces.measured()
            self._require_length(sum(pieces.lengths or ()), name)
            return pieces.cut(self._lengths())
        array = np.asarray(values)
        if array.ndim == 0:
            return Partitions.holding([values] * len(self.X.keys))
        self._require_length(len(array), name)
        return Partitions.holding(np.split(array, np.cumsum(self._lengths())[:-1]))

    def _require_length(self, length: int, name: str) -> None:
        if length != sum(self._lengths()):
            raise ValueError(f"{name} has {length} rows, but X has {sum(self._lengths())}.")
