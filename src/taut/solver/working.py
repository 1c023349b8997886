"""A working set, and the quadratic model on it that neighbouring solves share."""

import numpy as np

from taut.kernels.dense import gather
from taut.penalties.scaled import ScaledPenalty
from taut.solver.problem import Curvature, Evaluation, Problem, Target, locate
from taut.solver.quadratic import Quadratic, quadratic
from taut.solver.strategy import Strategy, choose_strategy
from taut.support.types import Array


class WorkingSet:
    def __init__(self, problem: Problem, target: Target) -> None:
        self.problem, self.target = problem, target
        self.rough = not problem.family.is_quadratic  # single-precision Hessians, until they fail
        self.strategy = Strategy()
        self.model: Quadratic | None = None
        self._curvature: Curvature | None = None

    def focus(self, coordinates: Array, penalty: ScaledPenalty) -> None:
        """Set the coordinates, and the penalty on them."""
        self.coordinates, self.penalty = coordinates, penalty
        self.strategy = choose_strategy(self.problem, coordinates, penalty)

    def evaluate(self, coef: Array) -> Evaluation:
        return self.problem.evaluate(self.coordinates, coef, loss=True)

    def residual(self, alphas: Array, coef: Array, gradient: Array) -> tuple[Array, Array]:
        """Each lane's least subgradient, and its certificate on the working set."""
        return self.penalty.residual(alphas, self.target.floor, coef, gradient)

    def refreshed(self, coef: Array, damping: float = 0.0) -> Quadratic:
        """A new model, with the Hessian at `coef`."""
        self.model = None  # frees the old matrices first
        self._curvature = self.problem.curvature(self.coordinates, coef[None])
        gram = self._curvature.gram(self.coordinates, rough=self.rough)
        if damping or not self.problem.family.is_quadratic:
            gram = gram.copy() if self.problem.family.is_quadratic else gram
            self._damp(gram, np.arange(len(gram)), damping)
        self.model = quadratic(self.coordinates, gram, self.penalty, self.target.floor)
        return self.model

    def extended(self, coef: Array) -> Quadratic:
        """The last model, with the same curvature on these coordinates; if none, a new one at `coef`."""
        old = self.model
        if old is None or self._curvature is None:
            return self.refreshed(coef)
        if old.coordinates is self.coordinates:
            return old
        found, at = locate(self.coordinates, old.coordinates)
        source, new = np.zeros(len(found), np.intp), np.flatnonzero(~found)
        source[found] = at
        gram = np.empty((len(source), len(source)))
        gather(old.gram, source, source, gram)
        if len(new):
            gram[new] = lines = self._curvature.gram(self.coordinates, new, self.rough)
            gram[:, new] = lines.T
            if not self.problem.family.is_quadratic:
                self._damp(gram, new, 0.0)
        self.model = quadratic(self.coordinates, gram, self.penalty, self.target.floor)
        self.model.inherit(old)
        return self.model

    def _damp(self, gram: Array, positions: Array, damping: float) -> None:
        """Keep the Hessian positive where the loss is flat, and where single precision has rounded it."""
        diagonal = gram[positions, positions] * (1 + 2e-6 * self.rough)
        gram[positions, positions] = diagonal + (damping + 1e-14) * self.target.curvature
