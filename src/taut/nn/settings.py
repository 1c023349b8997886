"""Checks of the numbers that configure a network."""

import math
from numbers import Integral, Real
from typing import Any


def amount(value: Any, name: str, below: float = math.inf) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= float(value) < below:
        allowed = "a finite number from 0" if below == math.inf else f"at least 0 and below {below:g}"
        raise ValueError(f"{name} must be {allowed}, not {value!r}.")
    return float(value)


def count(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number from {least}, not {value!r}.")
    return int(value)
