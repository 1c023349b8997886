"""Numbers and lists as a reader likes them."""

import math
from collections.abc import Sequence
from numbers import Integral, Real


def number(value: object, digits: int = 3) -> str:
    """Significant digits, with thousands marks, and an exponent only where it is needed."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return "" if value is None else str(value)
    if isinstance(value, Integral):
        return f"{int(value):,}"
    amount = float(value)
    if math.isnan(amount):
        return "n/a"
    return f"{amount:,.0f}" if 10 ** (digits - 1) <= abs(amount) < 1e13 else f"{amount + 0.0:.{digits}g}"


def listed(items: Sequence[object]) -> str:
    *rest, last = map(str, items)
    return f"{', '.join(rest)} and {last}" if rest else last
