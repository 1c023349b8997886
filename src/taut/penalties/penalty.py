"""What every penalty says about itself."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from taut.kernels.layout import ELASTIC
from taut.support.types import Array


class Shape(NamedTuple):
    """One coefficient's penalty, as `taut.kernels.penalties.scalar` evaluates it."""

    kind: int = ELASTIC
    l1: float = 0.0  # the slope at zero, per unit of alpha
    l2: float = 0.0
    parameter: float = 0.0
    grouped: float = 0.0  # the share of alpha that goes to group norms


class Penalty:
    """A penalty's options. `ScaledPenalty` applies them to the columns of one problem."""

    name: ClassVar[str]

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    def candidates(self) -> Sequence["Penalty"]:
        """The penalties among which cross-validation chooses, simplest first."""
        return [self]

    def value(self, coef: Array, alpha: float = 1.0) -> Array:
        """The penalty on each of `coef`, taken alone."""
        from taut.penalties.scaled import ScaledPenalty

        lanes = np.array(coef, dtype=float).reshape(-1, 1)
        return (
            ScaledPenalty.plain(self.shape, 1)
            .value(np.full(len(lanes), float(alpha)), lanes)
            .reshape(np.shape(coef))
        )

    def threshold(self, estimate: Array, alpha: float = 1.0) -> Array:
        """What the penalty makes of each least-squares `estimate` when columns are orthonormal."""
        from taut.penalties.scaled import ScaledPenalty

        lane = np.array(estimate, dtype=float).reshape(1, -1)
        penalty = ScaledPenalty.plain(self.shape, lane.size)
        return penalty.prox(np.array([float(alpha)]), lane, 0 * lane, np.ones_like(lane)).reshape(
            np.shape(estimate)
        )
