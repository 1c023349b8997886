"""A penalty on the standardized coordinates of one problem."""

from functools import cached_property

import numpy as np

from taut.kernels import penalties as kernels
from taut.kernels.layout import ELASTIC, FACTOR, GROUP_WEIGHT, LOWER, POWER, UNIT, UPPER
from taut.penalties.penalty import Shape
from taut.support.types import Array

_PLAIN_COLUMN = np.array([[1.0], [1.0], [-np.inf], [np.inf], [0.0]])


class ScaledPenalty:
    """`table` has a column for each coordinate, as `taut.kernels.penalties` describes; `group` labels them.

    A factor of 0 leaves a coordinate free and `inf` excludes it; neither may share a group. Methods take
    one alpha and one row of `coef` for each lane.
    """

    def __init__(self, shape: Shape, table: Array, group: Array | None = None) -> None:
        self.shape, self.table, self.group = shape, table, group
        self.numbers = tuple(map(float, shape))
        self.factor, self.unit, self.lower, self.upper = (
            table[FACTOR],
            table[UNIT],
            table[LOWER],
            table[UPPER],
        )
        self.is_piecewise_quadratic = shape.kind == ELASTIC and group is None
        self.is_convex = shape.kind == ELASTIC or (shape.kind == POWER and shape.parameter > 1)
        self.gives_zeros = shape.l1 > 0 or group is not None or not self.is_convex

        # The pull that moves a coefficient off zero grows as this power of alpha.
        self.pull_power = 1 / (2 - shape.parameter) if shape.kind == POWER and not self.is_convex else 1.0

    @classmethod
    def plain(cls, shape: Shape, count: int) -> "ScaledPenalty":
        """With factors and units of 1, no bounds and no groups."""
        return cls(shape, _PLAIN_COLUMN.repeat(count, axis=1))

    def take(self, coordinates: Array) -> "ScaledPenalty":
        """The penalty on some coordinates, which must hold whole groups."""
        group = None if self.group is None else np.unique(self.group[coordinates], return_inverse=True)[1]
        return ScaledPenalty(self.shape, self.table.take(coordinates, axis=1), group)

    def without_penalty(self, allowed: Array) -> "ScaledPenalty":
        """Only the bounds, with the coordinates that are not `allowed` excluded."""
        table = self.table.copy()
        table[FACTOR], table[GROUP_WEIGHT] = np.where(allowed, 0.0, np.inf), 0.0
        return ScaledPenalty(Shape(), table)

    @cached_property
    def has_bounds(self) -> bool:
        return bool(self.lower.max() > -np.inf or self.upper.min() < np.inf)

    @property
    def is_ridge(self) -> bool:
        return self.shape.kind == ELASTIC and self.shape.l2 == 1 and not self.has_bounds

    @cached_property
    def ridge_weights(self) -> Array:
        """The ridge term's second derivative in each coordinate, at an alpha of 1."""
        return self.shape.l2 * self.factor * self.unit**2

    @cached_property
    def blocks(self) -> Array | None:
        if self.group is None:
            return None
        members = np.argsort(self.group, kind="stable")
        labels = self.group[members]
        return np.array([members, labels.searchsorted(labels, "right")], dtype=np.int64)

    def residual(self, alphas: Array, floor: float, coef: Array, gradient: Array) -> tuple[Array, Array]:
        """The objective's least subgradient, and the certificate: its size over the threshold or `floor`."""
        residual, kkt = np.empty(coef.shape), np.empty(len(coef))
        kernels.residuals(self.numbers, self.table, self.blocks, alphas, floor, coef, gradient, residual, kkt)
        return residual, kkt

    def value(self, alphas: Array, coef: Array) -> Array:
        out = np.empty(len(coef))
        kernels.values(self.numbers, self.table, self.blocks, alphas, coef, out)
        return out

    def prox(self, alphas: Array, coef: Array, gradient: Array, curvature: Array) -> Array:
        """The minimum of the penalty plus a quadratic around `coef` with a diagonal `curvature`."""
        from taut.kernels.proximal import proximal_step

        out = np.empty(coef.shape)
        proximal_step(self.numbers, self.table, self.blocks, alphas, curvature, coef, gradient, out)
        return out

    def group_sums(self, values: Array) -> Array:
        """For each coordinate, the sum of `values` over its group, along the last axis."""
        assert self.group is not None
        lanes = np.ascontiguousarray(np.atleast_2d(values), np.float64)
        sums = np.empty_like(lanes)
        kernels.group_sums(self.group, lanes, sums)
        return sums.reshape(values.shape)

    def _derivatives(self, alphas: Array, coef: Array) -> tuple[Array, Array]:
        slopes, bends = np.empty(coef.shape), np.empty(coef.shape)
        kernels.derivatives(self.numbers, self.table, alphas, coef, slopes, bends)
        return slopes, bends

    def tangent(self, alpha: Array, coef: Array) -> "ScaledPenalty":
        """The weighted lasso that touches a concave penalty from above at one lane's `coef`."""
        table = self.table.copy()
        table[FACTOR], table[UNIT] = self._derivatives(alpha, coef)[0][0] / alpha, 1.0
        return ScaledPenalty(Shape(l1=1.0), table)

    def bend(self, alphas: Array, coef: Array) -> tuple[Array, Array | None]:
        """The second derivative away from kinks: diag(first), less outer(second) within each group."""
        diagonal = self._derivatives(alphas, coef)[1]
        if self.group is None:
            return diagonal, None
        metric = (self.factor * self.unit) ** 2
        norm = np.sqrt(self.group_sums(metric * coef**2))
        norm[norm == 0] = np.inf
        strength = alphas[:, None] * self.table[GROUP_WEIGHT] / norm
        return diagonal + strength * metric, np.sqrt(strength) * metric * coef / norm

    def movable(self, coef: Array, residual: Array) -> Array:
        """What a Newton step may move: coordinates off every kink, and those that want to leave one."""
        inside = (self.lower < coef) & (coef < self.upper)
        if not self.gives_zeros:
            return inside | (residual != 0)
        smooth = inside & ((coef != 0) | (self.factor == 0))
        return smooth | (residual != 0) if self.group is None else smooth

    def project(self, start: Array, residual: Array, trial: Array) -> Array:
        """`trial`, stopped at the bounds and at each kink that it crossed on the way from `start`."""
        trial = np.clip(trial, self.lower, self.upper) if self.has_bounds else trial
        if self.shape.l1 > 0 or (self.shape.kind == POWER and self.shape.parameter < 2):
            side = np.where(start == 0, -residual, start)
            trial = np.where((side * trial <= 0) & (self.factor > 0), 0.0, trial)
        if self.group is not None:
            trial = np.where(self.group_sums((self.factor * self.unit) ** 2 * start * trial) < 0, 0.0, trial)
        return trial

    def first_kinks(self, coef: Array, direction: Array) -> list[float]:
        """The steps, up to 1, that just take a first coordinate through zero, and a first group."""
        pairs = [(coef**2, coef * direction)]
        if self.group is not None:
            metric = (self.factor * self.unit) ** 2
            pairs.append((self.group_sums(metric * coef**2), self.group_sums(metric * coef * direction)))
        return [(size / -rate)[rate < 0].min(initial=1.0) * (1 + 1e-12) for size, rate in pairs]

    def pull(self, gradient: Array) -> Array:
        """The size of the gradient where the bounds let a zero coefficient follow it."""
        if not self.has_bounds:
            return np.abs(gradient)
        return np.abs(gradient) * (np.where(gradient < 0, self.upper, self.lower) != 0)

    @cached_property
    def _per_strength(self) -> Array:
        """0 where a coordinate is free or excluded."""
        return 1 / (np.where(self.factor > 0, self.factor, np.inf) * self.unit)

    def entry(self, pull: Array, curvature: float) -> Array:
        """For a penalty that gives zeros, the alpha below which `pull` moves each coordinate off zero.

        It is 0 for free and excluded ones. Under a power below 1, zero is always a local minimum: there
        this is where it stops being the lowest, for a loss with that `curvature`.
        """
        strength = pull * self._per_strength
        if self.shape.kind == POWER:
            q = self.shape.parameter
            jump = 2 * (1 - q) / (2 - q) * pull * self.unit / curvature
            return q * strength / (2 - q) * jump ** (1 - q)
        if self.group is None:
            return strength if self.shape.l1 == 1 else strength / self.shape.l1
        weight = np.where(self.table[GROUP_WEIGHT] > 0, self.table[GROUP_WEIGHT], np.inf)
        alpha = np.sqrt(self.group_sums(strength**2)) / weight
        if self.shape.l1 == 0:
            return alpha
        alpha[...] = 0.0
        for _ in range(50):  # Newton's method on norm(soft threshold) = alpha * weight, which is convex
            excess = np.maximum(strength - alpha * self.shape.l1, 0.0)
            norm = np.sqrt(self.group_sums(excess**2))
            fall = self.shape.l1 * self.group_sums(excess) / np.maximum(norm, 1e-300) + weight
            step = (norm - alpha * self.table[GROUP_WEIGHT]) / fall
            alpha += step
            if (step <= 1e-12 * alpha).all():
                break
        return alpha
