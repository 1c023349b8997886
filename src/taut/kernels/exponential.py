"""Exponentials in vector registers, to within 3 units in the last place.

Without AVX-512, NumPy takes float64 ones singly, and they then cost a loss more than its products with X.
"""

import math

import numpy as np

from taut.kernels.compile import kernel, ordered_formula
from taut.support.types import Array

_LOG2_E = 1 / math.log(2)
_LOG_2_HEAD = math.floor(math.log(2) * 2**32) / 2**32  # short, so that whole multiples of it are exact
_LOG_2_TAIL = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the lowest bits
_LEAST, _MOST = -708.0, 709.0  # beyond these the result is taken as 0 and as infinite
_EXP_SERIES = np.array([1 / math.factorial(k) for k in range(13, 1, -1)])  # highest power first
_ATANH_SERIES = 1 / np.arange(33.0, 1.0, -2.0)


@ordered_formula
def _exp_less(x: float, less: float) -> float:
    """exp(x) - less, for `less` of 0 or 1. It is 2**k * exp(r), with r near enough 0 for a series."""
    rounded = x * _LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r, odd, even = x - k * _LOG_2_HEAD - k * _LOG_2_TAIL, 0.0, 0.0
    for term in range(0, 12, 2):  # two chains of Horner's rule, which run side by side
        odd, even = odd * (r * r) + _EXP_SERIES[term], even * (r * r) + _EXP_SERIES[term + 1]
    power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    value = power * (r + (r * r) * (even + r * odd)) + (power - less)
    return 0.0 - less if x < _LEAST else np.inf if x > _MOST else value


@ordered_formula
def _log_1_plus(u: float) -> float:
    """For u from 0 to 1, as 2 * atanh(u / (2 + u))."""
    s, odd, even = u / (2 + u), 0.0, 0.0
    square = s * s
    for term in range(0, 16, 2):
        odd, even = odd * square**2 + _ATANH_SERIES[term], even * square**2 + _ATANH_SERIES[term + 1]
    return 2 * (s + s * square * (even + square * odd))


@kernel
def _exponentiate(values: Array, less: float, then_log: bool, out: Array) -> None:
    for i in range(len(values)):
        out[i] = _exp_less(values[i], less)
    for i in range(len(values) * then_log):
        out[i] = _log_1_plus(out[i])


def apply(values: Array, less: float = 0.0, then_log: bool = False) -> Array:
    """exp(values) - less. With `then_log`, log(1 + that), for values that are not positive."""
    out = np.empty(values.shape)
    _exponentiate(np.require(values, np.float64, ["C", "W"]).reshape(-1), less, then_log, out.reshape(-1))
    return out
