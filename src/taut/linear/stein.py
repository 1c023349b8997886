"""James and Stein's estimator: several noisy means are better estimated together than one by one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.support.checks import as_numbers, require, require_between
from taut.support.summary import Summarized, Summary, spread
from taut.support.types import Array


@dataclass(frozen=True, repr=False, eq=False)
class Shrinkage(Summarized):
    """The result of `james_stein`. NumPy reads it as its `estimates`."""

    estimates: Array
    means: Array
    se: Array
    target: Any  # what the means were pulled toward
    factor: Any  # the share of its distance from `target` that a mean keeps; one each if `se` is unequal
    spread: float  # the estimated SD of the true means about `target`

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.estimates, dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.estimates)

    def __getitem__(self, index: Any) -> Any:
        return self.estimates[index]

    def summary(self) -> Summary:
        target = "their targets" if np.ndim(self.target) else f"{self.target:.5g}"
        factor = f"factors {np.min(self.factor):.4g} to" if np.ndim(self.factor) else "factor"
        line = f"James-Stein: {len(self)} means shrunk toward {target}, {factor} {np.max(self.factor):.4g}"
        rows = [(i, self.means[i], self.se[i], self.estimates[i]) for i in spread(len(self), 20)]
        return Summary([line], ("", "mean", "SE", "estimate"), rows)


def james_stein(
    means: Any, se: Any = None, *, target: Any = None, trials: Any = None, limit: float | None = None
) -> Shrinkage:
    """Shrink independent `means` toward a common point, by as much as their noise explains their spread.

    With equal `se` this is the positive-part estimator, whose factor is `1 - (d - 3) / sum(z**2)`, or with
    `d - 2` for a given `target`. With unequal `se`, noisier means are shrunk more.

    Parameters
    ----------
    se : the standard error of all means, or of each
    target : a number, or one for each mean; by default the grand mean, weighted by precision
    trials : in place of `se`, for proportions: the variance is `m * (1 - m) / trials` at the pooled rate m
    limit : move no mean by more than this many of its standard errors, which protects an outlying one
    """
    means = np.array(as_numbers(means, "means"))
    if means.ndim != 1:
        raise ValueError(f"means must be a list of numbers, but its shape is {means.shape}.")
    require(np.isfinite(means), means, "means", "finite")
    spent, toward = (3, "the grand mean") if target is None else (2, "a given target")
    if len(means) <= spent:
        raise ValueError(f"Shrinking toward {toward} needs at least {spent + 1} means, not {len(means)}.")
    se = _standard_errors(means, se, trials)
    point = None if target is None else _for_each(target, means, "target")
    if point is not None and trials is not None:
        require((point >= 0) & (point <= 1), point, "target", "from 0 to 1 for proportions")
    unit = se.max()  # so that no square overflows
    variance = np.square(se / unit) if unit else np.ones(len(means))

    def centre(between: float) -> Any:
        return np.average(means, weights=1 / (variance + between)) if point is None else point

    def excess(between: float) -> float:
        return np.sum(np.square((means - centre(between)) / unit) / (variance + between)) - len(means) + spent

    between = 0.0
    if unit and excess(0.0) > 0:
        from scipy.optimize import brentq

        # With equal variances this root gives James and Stein's factor exactly.
        above = 2 * np.sum(np.square((means - centre(0.0)) / unit)) / (len(means) - spent)
        between = brentq(excess, 0.0, above, xtol=1e-15 * variance.min(), maxiter=500)
    moves = variance / (variance + between) * (centre(between) - means) * (unit > 0)
    if limit is not None:
        require_between(limit, 0, np.inf, "limit", closed=False)
        moves = np.clip(moves, -limit * se, limit * se)
    factor = between / (variance + between) if unit else variance
    return Shrinkage(
        means + moves, means, se, _collapsed(centre(between)), _collapsed(factor), float(unit * between**0.5)
    )


def _standard_errors(means: Array, se: Any, trials: Any) -> Array:
    if (se is None) == (trials is None):
        raise ValueError("Give se, or for proportions trials, but not both.")
    name = "trials" if se is None else "se"
    values = _for_each(trials if se is None else se, means, name)
    require(values > 0, values, name, "positive")
    if se is not None:
        return values
    require((means >= 0) & (means <= 1), means, "means", "from 0 to 1 when trials is given")
    pooled = np.average(means, weights=values)
    return np.sqrt(pooled * (1 - pooled) / values)


def _for_each(given: Any, means: Array, name: str) -> Array:
    values = as_numbers(given, name)
    if values.shape not in ((), means.shape):
        raise ValueError(f"{name} has shape {values.shape}, but there are {len(means)} means.")
    values = np.full(means.shape, values)
    require(np.isfinite(values), values, name, "finite")
    return values


def _collapsed(values: Any) -> Any:
    """One number, if they are all the same."""
    return values if np.ptp(values) else float(np.ravel(values)[0])
