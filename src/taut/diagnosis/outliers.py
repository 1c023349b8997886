"""A few wild rows can hold most of a squared error, and so hide what a model does for all the others."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from taut.diagnosis.verdict import Assessment
from taut.selection import Fold
from taut.support.types import Array

_LEAST_SHARE = 0.1  # of the squared error
_LEAST_RATIO = 12  # to the median residual: eight SDs of normal noise


def outlying(residuals: Array) -> Array:
    """A mask of the rows that each hold much of the squared error, and lie far beyond the others."""
    sizes = np.abs(residuals.reshape(len(residuals), -1)).max(axis=1)
    typical = np.median(sizes)  # zero if most targets are, as with claims: then the large ones are the point
    return (sizes > _LEAST_RATIO * typical) & (sizes**2 > _LEAST_SHARE * (sizes @ sizes)) & (typical > 0)


def named(places: Array, y: Array) -> str:
    """With their targets, which find them even in a file from which other rows were dropped."""
    rows, first = np.unique(places, return_index=True)
    values = ", ".join("/".join(f"{value:.6g}" for value in np.atleast_1d(y[at])) for at in first)
    numbers = f"{'row' if len(rows) == 1 else 'rows'} {', '.join(map(str, rows))}"
    return f"{numbers} (counted from 0 among the rows passed to the fit; target {values})"


def despite_outliers(
    found: Assessment, y: Array, folds: Sequence[Fold], assess: Callable[[list[Fold]], Assessment]
) -> Assessment:
    """Where outliers are all that causes "no signal", give the verdict on the other rows.

    `y` has the numbers that `found` predicts. The scores remain those of all rows.
    """
    if found.verdict != "no signal":
        return found
    # A wild target spoils its neighbours' predictions too, so look for one before looking for a wild X.
    wild = outlying(y - np.median(y, axis=0))
    if not wild.any() and not (wild := outlying(y - found.predictions)).any():
        return found
    rows = np.concatenate([fold.test for fold in folds])[wild]
    cleaned = [Fold(*(side[~np.isin(side, rows)] for side in fold)) for fold in folds]
    if (clean := assess([fold for fold in cleaned if min(map(len, fold))])).verdict == "no signal":
        return found
    cause = named(found.rows[wild], y[wild])
    # A strength that was chosen with the outliers is not one to keep.
    step = "Then fit again." if clean.verdict == "about right" else clean.next_step
    return replace(
        found,
        verdict=clean.verdict,
        suggestion=clean.suggestion,
        reason=f"That is without the outlying {cause}, with which the model does not clearly beat the "
        f"baseline. {clean.reason}",
        next_step="That holds only without the outliers, which spoil this fit. Correct or drop them, or use "
        f"Huber's loss. {step}",
    )
