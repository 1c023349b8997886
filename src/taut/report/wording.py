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


def with_se(value: float, se: float) -> str:
    """Both to the second digit of the standard error."""
    if not (math.isfinite(value) and 1e-6 < se < 1e5):
        return f"{value:.3g} ± {se:.2g}"
    places = 1 - math.floor(math.log10(se))
    return " ± ".join(f"{round(part, places):,.{max(places, 0)}f}" for part in (value, se))


def listed(items: Sequence[object]) -> str:
    *rest, last = map(str, items)
    return f"{', '.join(rest)} and {last}" if rest else last
