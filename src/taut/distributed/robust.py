"""Exact weighted medians over partitions, for the centre and the scale of a robust loss."""

from functools import partial

import numpy as np

from taut.distributed.blocks import Block, Subset, as_fitted
from taut.distributed.passes import Passes, Request
from taut.support.types import Array

_DIGIT = 13  # bits of the median that one pass settles
_SIGN = 1 << 63


def _values(rows: Subset, centre: float | None, block: Block) -> tuple[Array, Array]:
    y, weights = as_fitted(block.rows, True).y, block.rows.weights * block.within(rows)
    return y + 0.0 if centre is None else np.abs(y - centre), weights


def _histogram(rows: Subset, centre: float | None, prefix: int, shift: int, block: Block) -> Array:
    values, weights = _values(rows, centre, block)
    bits = values.view(np.uint64)
    keys = np.where(values < 0, ~bits, bits | _SIGN) >> shift  # whole numbers in the order of the values
    match = keys >> _DIGIT == prefix
    return np.bincount((keys[match] % (1 << _DIGIT)).astype(np.intp), weights[match], 1 << _DIGIT)


def median(passes: Passes, rows: Subset, centre: float | None = None) -> float:
    """The weighted lower median of y, or of its distances from `centre`."""
    key, wanted = 0, None
    for shift in range(4 * _DIGIT, -1, -_DIGIT):
        weights = passes.ask(Request(partial(_histogram, rows, centre, key, shift)))
        below = np.cumsum([0.0, *weights])
        wanted = below[-1] / 2 if wanted is None else min(wanted, below[-1])
        digit = int(below[1:].searchsorted(wanted))
        key, wanted = key << _DIGIT | digit, wanted - below[digit]
    return float(np.uint64(key ^ _SIGN if key & _SIGN else key ^ (2 * _SIGN - 1)).view(np.float64))


def spread(passes: Passes, rows: Subset, centre: float, weight: float) -> float:
    """The median distance of y from `centre`; or if that is zero, the mean distance."""
    return median(passes, rows, centre) or float(
        passes.ask(Request(lambda block: np.dot(*_values(rows, centre, block)))) / weight
    )
