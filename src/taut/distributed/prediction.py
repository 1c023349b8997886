"""Predictions that are computed where the rows are, and only when asked for."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from taut.distributed.partitions import Aligned
from taut.support.types import Array


def lazily(function: Callable[..., Array], X: Any, offset: Any, like: Array) -> Any:
    """A Dask array of `function(rows, offset=)` on each partition. `like` is the result for no rows."""
    aligned = Aligned(X)
    offsets = aligned.column(offset, "offset")
    results = aligned.X.map(partial(_predict, function, like), offsets)
    name, others = f"predict-{results.keys[0][0]}", (0,) * (like.ndim - 1)
    graph = results.graph | {(name, index, *others): key for index, key in enumerate(results.keys)}
    chunks = aligned.X.lengths or (np.nan,) * len(results.keys), *((size,) for size in like.shape[1:])
    return da.Array(graph, name, chunks, meta=like)


def _predict(function: Callable[..., Array], like: Array, _: int, X: Any, offset: Any) -> Array:
    return function(X, offset=offset) if X.shape[0] else like
