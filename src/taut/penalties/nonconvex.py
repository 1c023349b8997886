"""Penalties that can shrink large coefficients less than the lasso does."""

from dataclasses import dataclass

import numpy as np

from taut.kernels import layout as kinds
from taut.penalties.penalty import Penalty, Shape
from taut.support.checks import require_between


@dataclass(frozen=True)
class Lq(Penalty):
    """|b|**q / q. It gives zeros for q <= 1, and is convex for q >= 1."""

    q: float = 0.5

    name = "lq"

    def __post_init__(self) -> None:
        require_between(self.q, 0, np.inf, "q", closed=False)

    @property
    def shape(self) -> Shape:
        if self.q in (1, 2):
            return Shape(l1=2.0 - self.q, l2=self.q - 1.0)
        return Shape(kinds.POWER, parameter=self.q)


@dataclass(frozen=True)
class MCP(Penalty):
    """The minimax concave penalty: its slope falls from alpha at zero to nothing at gamma * alpha."""

    gamma: float = 3.0

    name = "mcp"

    def __post_init__(self) -> None:
        require_between(self.gamma, 1, np.inf, "MCP's gamma", closed=False)

    @property
    def shape(self) -> Shape:
        return Shape(kinds.MCP, l1=1.0, parameter=self.gamma)


@dataclass(frozen=True)
class SCAD(Penalty):
    """The lasso up to alpha; from there its slope falls to nothing at gamma * alpha."""

    gamma: float = 3.7

    name = "scad"

    def __post_init__(self) -> None:
        require_between(self.gamma, 2, np.inf, "SCAD's gamma", closed=False)

    @property
    def shape(self) -> Shape:
        return Shape(kinds.SCAD, l1=1.0, parameter=self.gamma)
