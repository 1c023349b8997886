"""Sparing the page faults of fresh memory, which can take longer than the arithmetic done in it."""

from functools import cache

import numpy as np

_KEPT_BYTES = 30 << 20  # just under the most that glibc adapts to


@cache
def keep_freed_blocks() -> None:
    """Free one large block, untouched. glibc then reuses smaller ones instead of returning them each pass."""
    np.empty(_KEPT_BYTES, np.uint8)
