"""Checks of the numbers that configure a network."""

import math
from numbers import Real
from typing import Any

from taut.support.checks import require_count


def amount(value: Any, name: str, below: float = math.inf) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= float(value) < below:
        allowed = "a finite number from 0" if below == math.inf else f"at least 0 and below {below:g}"
        raise ValueError(f"{name} must be {allowed}, not {value!r}.")
    return float(value)


def count(value: Any, name: str, least: int = 1) -> int:
    require_count(value, least, name)
    return int(value)
