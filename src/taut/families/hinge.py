"""The support vector machine's loss."""

from dataclasses import dataclass

import numpy as np

from taut.families.classes import ClassFamily
from taut.support.types import Array


@dataclass(frozen=True)
class Hinge(ClassFamily):
    """max(0, 1 - margin). It has a kink, so it has a solver of its own."""

    name = "hinge"
    has_probabilities = False

    def loss(self, y: Array, eta: Array) -> Array:
        return np.maximum(1 - y * eta, 0.0)
