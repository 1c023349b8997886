"""The exponentials of the losses. Predicting uses NumPy's instead, and so never waits for Numba to load."""

from collections.abc import Callable
from functools import cache

import numpy as np

from taut.support.types import Array

_FEWEST = 2000  # values; for fewer, NumPy is done before a kernel is called


@cache
def _kernel() -> Callable[..., Array] | None:
    """None with AVX-512, which NumPy's own exponentials use."""
    from taut.kernels.exponential import apply
    from taut.kernels.lanes import HAS_AVX512

    return None if HAS_AVX512 else apply


def exp(values: Array) -> Array:
    apply = values.size >= _FEWEST and _kernel()
    return apply(values) if apply else np.exp(values)


def expm1(values: Array) -> Array:
    apply = values.size >= _FEWEST and _kernel()
    return apply(values, less=1.0) if apply else np.expm1(values)


def log1p_exp(values: Array) -> Array:
    """For values that are not positive."""
    apply = values.size >= _FEWEST and _kernel()
    return apply(values, then_log=True) if apply else np.log1p(np.exp(values))
