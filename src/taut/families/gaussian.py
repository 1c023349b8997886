"""Least squares."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.families.family import Family
from taut.support.checks import finite_rows
from taut.support.types import Array


@dataclass(frozen=True)
class Gaussian(Family):
    """Half the squared residual, summed over the columns of `y` if it has several.

    With `grouped`, a column of X enters for all responses or for none.
    """

    grouped: bool = True

    name = "gaussian"
    is_quadratic = True
    is_location = True

    @property
    def groups_outputs(self) -> bool:
        return self.grouped

    def encode(self, y: Any, n_rows: int) -> tuple[Array, None]:
        values = finite_rows(y, n_rows, "y")
        if values.ndim > 2 or values.size == 0:
            raise ValueError(f"y must have one column for each response, but its shape is {values.shape}.")
        return (values[:, 0] if values.shape[1:] == (1,) else values), None

    def count_outputs(self, y: Array, classes: Array | None) -> int:
        return 1 if y.ndim == 1 else y.shape[1]

    def loss(self, y: Array, eta: Array) -> Array:
        halves = np.square(eta - y) / 2
        return halves.sum(axis=1) if eta.ndim == 3 else halves

    def gradient(self, y: Array, eta: Array) -> Array:
        return eta - y

    def curvature(self, y: Array, eta: Array) -> Array:
        return np.ones_like(eta)

    def link(self, mean: Array) -> Array:
        return mean
