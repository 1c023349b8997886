"""Regression that outliers in y cannot drag far."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from taut.families.family import Family
from taut.support.types import Array

_DELTA_IN_SDS = 1.345  # 95% efficiency under Gaussian noise
_SD_PER_MAD = 1.4826


@dataclass(frozen=True)
class Huber(Family):
    """r**2 / 2 for a residual within `delta`, and linear beyond.

    `delta` is in the units of y. By default it is 1.345 robust SDs of the training rows' y.
    """

    delta: float | None = None

    name = "huber"
    is_location = True

    def __post_init__(self) -> None:
        if self.delta is not None and not 0 < self.delta < np.inf:
            raise ValueError(f"Huber's delta must be positive, not {self.delta}.")

    def learn(self, y: Array, weights: Array) -> Self:
        if self.delta is not None:
            return self

        def median(values: Array) -> float:
            return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))

        distances = np.abs(y - median(y))
        return self.for_spread(median(distances) or float(np.average(distances, weights=weights)))

    def for_spread(self, spread: float) -> Self:
        """With the default `delta` for a y whose median distance from its median is `spread`."""
        return replace(self, delta=_DELTA_IN_SDS * _SD_PER_MAD * (spread or 1.0))

    def loss(self, y: Array, eta: Array) -> Array:
        clipped = self.gradient(y, eta)
        return clipped * (eta - y - clipped / 2)

    def gradient(self, y: Array, eta: Array) -> Array:
        assert self.delta is not None
        return np.clip(eta - y, -self.delta, self.delta)

    def curvature(self, y: Array, eta: Array) -> Array:
        assert self.delta is not None
        return (np.abs(eta - y) <= self.delta).astype(float)
