"""Guessing the next solutions of a path from the last ones."""

import math
from typing import NamedTuple

import numpy as np

from taut.solver.problem import embed
from taut.support.types import Array


def extrapolation(known: Array, wanted: Array) -> Array:
    """For each `wanted` alpha, an affine mix of the lanes at the `known` ones that estimates its own.

    It is a parabola in the square root of alpha: a path is linear in alpha for least squares, and in its
    logarithm where classes nearly separate.
    """
    weights, roots, last = np.zeros((len(wanted), len(known))), np.sqrt(known), len(known) - 1
    nodes = {0, len(known) // 2 if last > 3 else 0, last} if known[0] < np.inf else {last}
    at = np.maximum(np.sqrt(wanted), 3 * roots[last] - 2 * roots[0])  # farther would amplify noise
    for node in nodes:
        weights[:, node] = math.prod((at - roots[k]) / (roots[node] - roots[k]) for k in nodes if k != node)
    if wanted[0] >= known[last]:
        is_same = wanted[:, None] == known
        weights = np.where(is_same.any(axis=1, keepdims=True), is_same, weights)
    return weights


class Anchors(NamedTuple):
    """Where each lane's quadratic model is pinned, and its gradient there. One anchor may serve all lanes."""

    coef: Array
    gradient: Array


class Guides(NamedTuple):
    """The latest lanes, solved or nearly so, with their gradients everywhere."""

    alphas: Array
    coordinates: Array
    coef: Array
    gradient: Array

    def followed_by(self, new: "Guides") -> "Guides":
        """The last few of `new`; beside a short block some of these too, to have a slope to follow."""
        if len(new.alphas) > 2:
            return Guides(new.alphas[-16:], new.coordinates, new.coef[-16:], new.gradient[-16:])
        earlier = np.flatnonzero((self.alphas > new.alphas[0]) & (self.alphas < np.inf))[-2:]
        return Guides(
            np.concatenate([self.alphas[earlier], new.alphas]),
            new.coordinates,
            np.concatenate([embed(self.coef[earlier], self.coordinates, new.coordinates), new.coef]),
            np.concatenate([self.gradient[earlier], new.gradient]),
        )

    def anchors(self, alphas: Array | None, coordinates: Array) -> Anchors:
        """Coefficients and gradients, guessed for each of `alphas`; for `None`, the last lane's."""
        coef, gradient = self.coef[-1:], self.gradient[-1:].take(coordinates, axis=1)
        if alphas is not None:
            weights = extrapolation(self.alphas, alphas)
            coef, gradient = weights @ self.coef, weights @ self.gradient.take(coordinates, axis=1)
        return Anchors(embed(coef, self.coordinates, coordinates), gradient)

    def predicted_gradient(self, alpha: float) -> Array:
        """Between changes of the active set, a least-squares gradient is linear in alpha."""
        back = max(len(self.alphas) - 4, 0)
        span = self.alphas[back] - self.alphas[-1]
        if not 0 < span < np.inf:
            return self.gradient[-1]
        return self.gradient[-1] + (self.gradient[-1] - self.gradient[back]) * (
            (self.alphas[-1] - alpha) / span
        )
