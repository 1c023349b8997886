"""The lasso, ridge and their mixtures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.penalties.penalty import Penalty, Shape
from taut.support.checks import require_between
from taut.support.types import Array


@dataclass(frozen=True)
class Lasso(Penalty):
    """|b|: sets coefficients to exactly zero."""

    name = "lasso"
    shape = Shape(l1=1.0)


@dataclass(frozen=True)
class Ridge(Penalty):
    """b**2 / 2: shrinks all coefficients and keeps them all."""

    name = "ridge"
    shape = Shape(l2=1.0)


@dataclass(frozen=True)
class NoPenalty(Penalty):
    """The plain maximum-likelihood fit."""

    name = "none"
    shape = Shape()


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """l1_ratio * |b| + (1 - l1_ratio) * b**2 / 2. Given several ratios, cross-validation chooses one."""

    l1_ratio: Any = 0.5

    name = "elastic_net"

    def __post_init__(self) -> None:
        if np.ndim(self.l1_ratio):
            object.__setattr__(self, "l1_ratio", tuple(np.ravel(self.l1_ratio).tolist()))
        for ratio in np.ravel(self.l1_ratio).tolist() or [()]:
            require_between(ratio, 0, 1, "l1_ratio")

    @property
    def shape(self) -> Shape:
        if isinstance(self.l1_ratio, tuple):
            raise ValueError("A path has one l1_ratio. To choose among several, use cv_path.")
        return Shape(l1=self.l1_ratio, l2=1 - self.l1_ratio)

    def candidates(self) -> Sequence[Penalty]:
        return [ElasticNet(ratio) for ratio in sorted(set(np.ravel(self.l1_ratio).tolist()), reverse=True)]


@dataclass(frozen=True)
class RelaxedLasso(Penalty):
    """`blend` times the lasso, plus `1 - blend` times the unpenalized fit on the columns that it chose.

    Without a blend, cross-validation chooses among 1, 0.75, 0.5, 0.25 and 0, and a lone path uses 0.5.
    """

    blend: float | None = None

    name = "relaxed_lasso"
    shape = Shape(l1=1.0)

    def __post_init__(self) -> None:
        if self.blend is not None:
            require_between(self.blend, 0, 1, "blend")

    def candidates(self) -> Sequence[Penalty]:
        return [self] if self.blend is not None else [RelaxedLasso(k / 4) for k in range(4, -1, -1)]

    @property
    def share(self) -> float:
        """The lasso's, outside cross-validation."""
        return 0.5 if self.blend is None else self.blend

    def threshold(self, estimate: Array, alpha: float = 1.0) -> Array:
        lasso = super().threshold(estimate, alpha)
        return self.share * lasso + (1 - self.share) * np.where(lasso == 0, 0.0, estimate)


@dataclass(frozen=True)
class GroupLasso(Penalty):
    """l1_ratio * sum|b| + (1 - l1_ratio) * sum over groups of sqrt(size) * norm(b): whole groups enter.

    `groups` has a label for each column. For a data frame it defaults to the variable that each encoded
    column came from. An `l1_ratio` above 0 gives the sparse group lasso.
    """

    groups: Any = None
    l1_ratio: float = 0.0

    name = "group_lasso"

    def __post_init__(self) -> None:
        require_between(self.l1_ratio, 0, 1, "l1_ratio")
        if self.groups is not None:
            if np.ndim(np.array(self.groups, dtype=object)) != 1 or any(map(np.ndim, self.groups)):
                raise ValueError("GroupLasso's groups must be one label for each column.")
            object.__setattr__(self, "groups", tuple(np.asarray(self.groups).tolist()))

    @property
    def shape(self) -> Shape:
        return Shape(l1=self.l1_ratio, grouped=1 - self.l1_ratio)
