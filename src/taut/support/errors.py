"""Warnings and the wording that errors share."""

import difflib
from collections.abc import Iterable


class ConvergenceWarning(UserWarning):
    """A fit missed its tolerance. The message says why."""


def unknown(what: str, given: object, known: Iterable[str]) -> ValueError:
    """The error for a name that is not among `known`, with the nearest one as a suggestion."""
    names = list(known)
    by_lower = {name.lower(): name for name in names}
    near = difflib.get_close_matches(str(given).lower(), by_lower, n=1)
    if near:
        return ValueError(f"Unknown {what} {given!r}. Did you mean {by_lower[near[0]]!r}?")
    more = ", ..." if len(names) > 20 else ""
    return ValueError(f"Unknown {what} {given!r}. Choose from {', '.join(map(repr, names[:20]))}{more}.")
