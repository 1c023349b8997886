"""Counts, amounts and claims: variance proportional to a power of the mean, with a log link."""

from dataclasses import dataclass, field

import numpy as np

from taut.families.exponential import exp, expm1
from taut.families.family import Family
from taut.support.checks import require
from taut.support.types import Array

_LEAST_LOG = -700.0  # of a mean. Where y is 0 it can fall without limit, and must not give 0 times infinity.


def _box_cox(log_ratio: Array, power: float) -> Array:
    """(ratio**power - 1) / power, as a new array."""
    return expm1(power * log_ratio) / power if power else log_ratio.copy()


@dataclass(frozen=True)
class Tweedie(Family):
    """Variance proportional to mean**power, for a power from 1 (Poisson) to 2 (gamma)."""

    power: float = 1.5

    name = "tweedie"
    may_diverge = True

    def __post_init__(self) -> None:
        if not 1 <= self.power <= 2:
            raise ValueError(
                f"Tweedie's power must be from 1 to 2, where the loss is convex, not {self.power}."
            )

    def check(self, y: Array) -> None:
        if self.power == 2:
            require(y > 0, y, "y", f"positive for the {self.name} family")
        require(y >= 0, y, "y", f"zero or positive for the {self.name} family")

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def link(self, mean: Array) -> Array:
        if not np.all(mean > 0):
            raise ValueError(f"y is zero in every training row, so the {self.name} family has no finite fit.")
        return np.log(mean)

    def first_intercept(self, y: Array, weights: Array, offset: Array | None) -> Array:
        if offset is None:
            return super().first_intercept(y, weights, offset)
        top = offset[weights > 0].max()  # keeps the exponentials in range
        rising, falling = self._terms(y, np.where(weights > 0, offset - top, 0.0))
        return self.link(np.atleast_1d((falling @ weights) / (rising * weights).sum())) - top

    def _terms(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """mean**(2 - power) and y * mean**(1 - power), whose difference is the gradient."""
        if self.power == 1:
            return exp(eta), y
        eta = np.maximum(eta, _LEAST_LOG)
        falling = exp((1 - self.power) * eta)
        rising = np.ones(1) if self.power == 2 else 1 / falling if self.power == 1.5 else exp(eta) * falling
        falling *= y
        return rising, falling

    def loss(self, y: Array, eta: Array) -> Array:
        # In terms of the log ratio of mean to y, which does not cancel when counts are huge.
        up, down = 2 - self.power, 1 - self.power
        positive = y > 0
        safe = np.where(positive, y, 1.0)
        ratio = np.maximum(eta, _LEAST_LOG) - np.log(safe)
        loss = _box_cox(ratio, up)
        loss -= positive * _box_cox(ratio, down)
        loss *= safe**up
        return loss + ~positive / up if up else loss

    def gradient(self, y: Array, eta: Array) -> Array:
        rising, falling = self._terms(y, eta)
        return rising - falling

    def curvature(self, y: Array, eta: Array) -> Array:
        rising, falling = self._terms(y, eta)
        if self.power == 1:
            return rising
        return (2 - self.power) * rising + (self.power - 1) * falling


@dataclass(frozen=True)
class Poisson(Tweedie):
    """Counts. Give the log of the exposure as the offset."""

    power: float = field(default=1.0, init=False, repr=False)

    name = "poisson"
    is_likelihood = True


@dataclass(frozen=True)
class Gamma(Tweedie):
    """Positive amounts whose SD is proportional to their mean."""

    power: float = field(default=2.0, init=False, repr=False)

    name = "gamma"
    may_diverge = False
