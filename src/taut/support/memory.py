"""Arrays that are replaced by slightly larger ones many times."""

import math
from typing import Any

import numpy as np

from taut.support.types import Array


def recyclable(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """`np.empty`, from a block of a round size that the allocator can hand out again without page faults."""
    size = math.prod(shape)
    grain = 1 << max(size.bit_length() - 2, 0)
    return np.empty(-(-size // grain) * grain, dtype)[:size].reshape(shape)
