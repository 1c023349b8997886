"""Penalties that measure each coefficient against a first estimate of it."""

from dataclasses import dataclass, field

import numpy as np

from taut.kernels.layout import LOWER, UNIT, UPPER
from taut.penalties.penalty import Penalty, Shape
from taut.support.checks import require_between
from taut.support.types import Array


@dataclass(frozen=True)
class Reweighted(Penalty):
    """The first estimate is unpenalized where that is well posed, else ridge; or ridge at `first_alpha`."""

    first_alpha: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.first_alpha is not None:
            require_between(self.first_alpha, 0, np.inf, "first_alpha")

    def reweight(self, table: Array, first: Array, size: Array) -> None:
        """Change a `ScaledPenalty`'s table. `size` is that of `first`, or of its group, and is positive."""
        raise NotImplementedError

    def value(self, coef: Array, alpha: float = 1.0) -> Array:
        raise ValueError(f"The {self.name} penalty has no value without a first estimate.")

    def threshold(self, estimate: Array, alpha: float = 1.0) -> Array:
        from taut.penalties.scaled import ScaledPenalty

        lane = np.array(estimate, dtype=float).reshape(1, -1)
        penalty = ScaledPenalty.plain(self.shape, lane.size)
        self.reweight(penalty.table, lane[0], np.where(lane[0] == 0, 1.0, np.abs(lane[0])))
        return penalty.prox(np.array([float(alpha)]), lane, 0 * lane, np.ones_like(lane)).reshape(
            np.shape(estimate)
        )


@dataclass(frozen=True)
class Garrote(Reweighted):
    """Breiman's garrote: b = c * first estimate, with penalty sum(c) for c >= 0, or else sum(c**2) / 2."""

    nonnegative: bool = True

    name = "garrote"

    @property
    def shape(self) -> Shape:
        return Shape(l1=1.0) if self.nonnegative else Shape(l2=1.0)

    def reweight(self, table: Array, first: Array, size: Array) -> None:
        table[UNIT] = 1 / size
        if self.nonnegative:
            table[LOWER, first > 0] = 0.0
            table[UPPER, first < 0] = 0.0


@dataclass(frozen=True)
class AdaptiveLasso(Reweighted):
    """|b| / |first estimate|**gamma."""

    gamma: float = 1.0

    name = "adaptive_lasso"
    shape = Shape(l1=1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(self.gamma, 0, np.inf, "AdaptiveLasso's gamma", closed=False)

    def reweight(self, table: Array, first: Array, size: Array) -> None:
        table[UNIT] /= (table[UNIT] * size) ** self.gamma
