"""Which of Newton's methods solves a block of alphas, and how many alphas a block can hold."""

import math

import numpy as np

from taut.solver.damped import damped_newton
from taut.solver.guides import Anchors
from taut.solver.multipliers import Multipliers
from taut.solver.problem import LARGEST_GRAM, Solved
from taut.solver.together import MOST_PASSES, Block
from taut.solver.truncated import lanes_without_gram, truncated_newton
from taut.solver.working import WorkingSet
from taut.support.types import Array

_FARTHEST = 30.0  # in log alpha


class Newton:
    """Learns from each block how far the next can reach."""

    def __init__(self, working: WorkingSet) -> None:
        self.working = working
        self.reach = 0.11 * working.problem.lanes  # in log alpha
        self.passes = 3  # that the last block took

    @property
    def is_exact(self) -> bool:
        """Whether the quadratic model is the loss itself, wherever it is anchored."""
        return self.working.problem.family.is_quadratic and not self.working.strategy.matrix_free

    def width(self, alphas: Array) -> int:
        """How many of `alphas` to solve together."""
        problem = self.working.problem
        alphas = alphas[: problem.lanes]
        if self.working.strategy.matrix_free:
            return min(len(alphas), lanes_without_gram(self.working))
        if problem.family.is_quadratic:
            return len(alphas)
        return max(int(np.count_nonzero(alphas > alphas[0] * math.exp(-self.reach))), 1)

    def solve(self, alphas: Array, anchors: Anchors, start: Array) -> Solved:
        """Solve at least the first alpha. `start` is a nearby solution; the anchors guess at each lane's."""
        working = self.working
        if working.strategy.matrix_free and (solved := _without_gram(working, alphas, anchors.coef, start)):
            return solved
        if working.problem.family.is_quadratic:
            slack = working.target.tol / (100 if working.penalty.is_piecewise_quadratic else 2)
            coef = start[None].repeat(len(alphas), axis=0)
            working.extended(start).minimize(alphas, np.full(len(alphas), slack), anchors, coef, chained=True)
            return Solved(coef, None)
        if len(alphas) == 1 and working.model is None and working.strategy.trial_passes:
            tried, kkt = truncated_newton(working, alphas, start[None].copy(), working.strategy.trial_passes)
            return tried if kkt[0] <= working.target.tol else damped_newton(working, alphas, tried.coef[0])
        is_near = self.passes < 10 and working.penalty.is_convex
        solved = self._together(alphas, anchors, start) if len(alphas) > 1 or is_near else None
        if len(alphas) == 1:  # or a path once slowed would never speed up again
            self.reach = min(1.2 * self.reach, _FARTHEST)
        return solved or solve_alone(working, alphas[:1], start)

    def _together(self, alphas: Array, anchors: Anchors, start: Array) -> Solved | None:
        working, lanes = self.working, len(alphas)
        if working.strategy.rebuilds and working.model and len(start) > len(working.model.coordinates):
            working.model = None
        is_stale = working.model is not None and self.passes - 3 >= working.strategy.gram_in_passes
        block = Block(working, alphas, start)
        solved = block.solve(anchors, is_stale)
        self.passes = block.passes if solved else MOST_PASSES
        span = math.log(alphas[0] / alphas[-1]) * lanes / (lanes - 1) if lanes > 1 else self.reach
        if block.end < lanes:
            self.reach = span / 2
        elif block.passes <= 6:
            self.reach = min(max(self.reach, 1.5 * span), _FARTHEST)
        return solved


def solve_alone(working: WorkingSet, alpha: Array, start: Array) -> Solved:
    """One alpha, by steps that each lower the objective."""
    if working.strategy.matrix_free and (solved := _without_gram(working, alpha, start[None], start)):
        return solved
    return damped_newton(working, alpha, start)


def _without_gram(working: WorkingSet, alphas: Array, guesses: Array, start: Array) -> Solved | None:
    """`None` if that fails where a Gram matrix can take over."""
    alphas = alphas[: lanes_without_gram(working)]
    guesses = guesses[: len(alphas)] if len(guesses) >= len(alphas) else start + 0 * alphas[:, None]
    feasible = working.penalty.project(start, 0 * start, guesses)
    if working.strategy.by_multipliers:
        feasible = Multipliers(working).improved(alphas, guesses, feasible)
    solved, kkt = truncated_newton(working, alphas, feasible)
    if kkt[0] > working.target.tol and len(start) <= LARGEST_GRAM:
        working.strategy = working.strategy._replace(matrix_free=False)
        return None
    return solved
