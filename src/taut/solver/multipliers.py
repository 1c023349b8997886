"""Least squares with groups on wide data, solved for the residuals and one multiplier for each group.

A group's coefficients are its multiplier times its pull: its columns' products with the residuals, over
alpha. In those terms the conditions for a minimum stay smooth as a group enters or leaves. So a block of
alphas can share one Jacobian, whose two factors have a row for each observation and for each group.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from taut.kernels.layout import FACTOR, GROUP_WEIGHT, LOWER, UPPER
from taut.kernels.vectors import accelerate
from taut.penalties.penalty import Shape
from taut.penalties.scaled import ScaledPenalty
from taut.solver.guides import Anchors
from taut.solver.problem import by_column, by_output
from taut.solver.quadratic import Quadratic, quadratic
from taut.solver.rows import RowProblem
from taut.solver.working import WorkingSet
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_MOST_PASSES = 30
_HISTORY = 5


class Multipliers:
    """On weighted rows, with free columns projected out, and columns in the units of their groups' norms.

    Arrays of lanes are (lanes, groups), or (lanes, outputs, rows or columns).
    """

    def __init__(self, working: WorkingSet) -> None:
        rows, penalty = working.problem, working.penalty
        assert isinstance(rows, RowProblem) and penalty.group is not None  # noqa: PT018
        self.goal, self.n_outputs, first = working.target.goal, rows.n_outputs, np.s_[:: rows.n_outputs]
        group, factor, roots = penalty.group[first], penalty.factor[first], np.sqrt(rows.weights)
        self.free, shrunk = np.flatnonzero(factor == 0), np.flatnonzero(factor > 0)
        self.shrunk = shrunk[np.argsort(group[shrunk], kind="stable")]
        self.starts = np.flatnonzero(np.diff(group[self.shrunk], prepend=-1))
        self.sizes, leaders = np.diff(self.starts, append=len(shrunk)), self.shrunk[self.starts]
        self.scale = (factor * penalty.unit[first])[self.shrunk]
        self.weight, self.ridge = (
            penalty.table[GROUP_WEIGHT, first][leaders],
            penalty.shape.l2 / factor[leaders],
        )
        part = rows.part(working.coordinates)
        tile = part.design.tile(slice(0, len(roots)), roots, part.column[first].copy()).T
        self.columns, self.target = (
            tile[self.shrunk] / self.scale[:, None],
            np.atleast_2d(rows.target) * roots,
        )
        fit = np.linalg.pinv(tile[self.free], 1e-13)
        self.free_base, self.free_slope = self.target @ fit, self.columns @ fit
        self.target -= self.free_base @ tile[self.free]
        self.columns -= self.free_slope @ tile[self.free]

    def improved(self, alphas: Array, extrapolated: Array, feasible: Array) -> Array:
        """Solutions for the caller to certify, from two guesses; `feasible` again if the steps diverge."""
        lanes, groups, per_alpha = len(alphas), len(self.starts), 1 / alphas[:, None, None]
        norms = np.sqrt(self._squares(self._inside(feasible)))
        multiplier, coef = norms / (self.weight + self.ridge * norms), self._inside(extrapolated)
        residual = (self.target - _times(coef, self.columns)) * per_alpha
        history, first_miss = np.empty((lanes, _HISTORY, 3 * (groups + residual[0].size))), np.inf
        for count in range(_MOST_PASSES):
            stop_if_cancelled()
            pull = _times(residual, self.columns.T)
            if count == 0:
                inverse, model = self._jacobian(*(lane[lanes // 2] for lane in (alphas, multiplier, pull)))
            of_ridge = self.weight**2 * ((1 - self.ridge * multiplier) ** -2 - 1)
            slope, moved = alphas[:, None] / 2 * (of_ridge - self._squares(pull)), multiplier.copy()
            if count:  # the first pass only brings the residuals in line with the multipliers
                model.minimize(
                    alphas, np.full(lanes, self.goal / 10), Anchors(moved, slope), moved, verify=False
                )
            coef = moved.repeat(self.sizes, axis=1)[:, None] * pull
            error = (self.target - _times(coef, self.columns)) * per_alpha - residual
            miss = model.penalty.residual(alphas, 0.0, multiplier, slope)[1].max()
            miss = max(np.linalg.norm(error.reshape(lanes, -1), axis=1).max() / 2, miss)
            first_miss = first_miss if count else miss
            if not self.goal < miss <= 1e3 * first_miss:
                break
            step = _times(error, inverse).reshape(lanes, -1)
            state = np.hstack([moved, residual.reshape(lanes, -1) + step])
            if count:
                change = (moved - multiplier) * np.sqrt(model.gram.diagonal()) * per_alpha[:, 0]
                state = accelerate(history, count - 1, state, state, np.hstack([change, step]))[0]
            multiplier = np.clip(state[:, :groups], 0.0, model.penalty.upper) * (moved > 0)
            residual = state[:, groups:].reshape(residual.shape)
        return self._outside(coef) if miss <= first_miss else feasible

    def _jacobian(self, alpha: Array, multiplier: Array, pull: Array) -> tuple[Array, Quadratic]:
        """At one lane: what turns an error in the residuals into a step, and the multipliers' model."""
        shares = multiplier.repeat(self.sizes) / alpha
        used, identity = (
            self.columns[shares > 0] * np.sqrt(shares[shares > 0, None]),
            np.eye(len(self.target.T)),
        )
        root = solve_triangular(cholesky(identity + used.T @ used, lower=True), identity, lower=True)
        if self.n_outputs == 1:
            whitened = self._by_group(self.columns * pull.T, axis=0) @ root.T
            gram = whitened @ whitened.T
        else:
            whitened = self.columns @ root.T
            gram = self._by_group(self._by_group(whitened @ whitened.T * (pull.T @ pull), axis=0))
        gram.flat[:: len(gram) + 1] += (
            alpha * self.weight**2 * self.ridge / (1 - self.ridge * multiplier) ** 3
        )
        limits = ScaledPenalty.plain(Shape(l1=1.0), len(gram))
        limits.table[[FACTOR, LOWER, UPPER]] = self.weight**2 / 2, 0 * self.ridge, (1 - 1e-6) / self.ridge
        return root.T @ root, quadratic(np.arange(len(gram)), np.ascontiguousarray(gram), limits, 0.0)

    def _by_group(self, values: Array, axis: int = 1) -> Array:
        return values if len(self.starts) == len(self.shrunk) else np.add.reduceat(values, self.starts, axis)

    def _squares(self, lanes: Array) -> Array:
        return self._by_group(np.einsum("lkj,lkj->lj", lanes, lanes))

    def _inside(self, coef: Array) -> Array:
        vectors = by_output(coef, self.n_outputs).take(self.shrunk, axis=1) * self.scale
        return vectors.reshape(len(coef), self.n_outputs, -1)

    def _outside(self, coef: Array) -> Array:
        vectors = np.empty((len(coef), self.n_outputs, len(self.free) + len(self.shrunk)))
        vectors[..., self.shrunk] = coef / self.scale
        vectors[..., self.free] = self.free_base - coef @ self.free_slope
        return by_column(vectors.reshape(-1, vectors.shape[2]), self.n_outputs)


def _times(lanes: Array, matrix: Array) -> Array:
    """As one product, where NumPy would make one for each lane."""
    return (lanes.reshape(-1, lanes.shape[2]) @ matrix).reshape(*lanes.shape[:2], -1)
