"""The path driver: the null model, the default grid, and a certified solution at each alpha."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from taut.kernels.layout import POWER
from taut.penalties.scaled import ScaledPenalty
from taut.solver.guides import Guides
from taut.solver.infill import filled_in, knots_among
from taut.solver.narrow import Narrowing
from taut.solver.problem import Fits, Problem, Solved, Target, embed
from taut.solver.rows import RowProblem
from taut.solver.spectrum import Spectrum
from taut.solver.unpenalized import fit_unpenalized
from taut.solver.walk import Walk
from taut.support.types import Array

FLOOR = 1e-4  # of the null model's largest gradient: the certificate's least divisor
SATURATED = 0.999  # share of the deviance explained at which an automatic grid may stop
_ROUNDING = 1e-13  # a gradient this small beside the loss's curvature is noise


class PathSolver:
    """Solves one problem under one penalty at any alphas. Calls do not affect each other."""

    def __init__(self, problem: Problem, penalty: ScaledPenalty, tol: float) -> None:
        self.problem, self.penalty = problem, penalty
        self.allowed = np.flatnonzero(penalty.factor < np.inf)
        intercepts = self.allowed[self.allowed >= problem.intercepts[0]]
        coef = problem.first_intercept()[None] if len(intercepts) else np.zeros((1, 0))
        curvature = 1.0
        if not problem.family.is_quadratic:
            curvature = float(problem.curvature(intercepts, coef).diagonal(problem.intercepts).mean())
            curvature = curvature if 1e-200 < curvature < np.inf else 1.0
        # A least-squares target is centred beforehand, so only its own spread can say what is small.
        self._noise = 1e-290 if problem.family.is_location else _ROUNDING * curvature
        is_tiny = problem.n_rows * problem.n_columns <= 1000  # more digits then cost nothing noticeable
        self.target = Target(max(tol / 100, min(tol, 1e-9)) if is_tiny else tol, 1.0, curvature)
        self._set_null(intercepts, coef)
        if len(intercepts) and self.null.kkt[0] > self.target.tol / 10:
            # The floor depends on the intercept, and the intercept's tolerance on the floor.
            for _ in range(2):
                self._set_null(intercepts, self._fit_free(intercepts).coef)
        self.null_loss = float(self.null.loss[0])
        free = np.flatnonzero(penalty.factor == 0)
        if len(intercepts) < len(free):
            self._set_null(free, self._fit_free(free).coef, keep_floor=True)

    def _set_null(self, coordinates: Array, coef: Array, keep_floor: bool = False) -> None:
        """Record the fit in which every penalized coefficient is zero."""
        gradient, loss = self.problem.evaluate(coordinates, coef, everywhere=True, loss=True)
        assert loss is not None
        if not keep_floor:
            largest = float(np.abs(gradient[0, self.allowed]).max(initial=0.0))
            if not np.isfinite(largest):
                raise ValueError(
                    "The loss overflows at the null model. Is the offset on the scale of the link?"
                )
            # With no correlation at all, the gradient is the rounding of a sum of residuals.
            self._noise = max(self._noise, _ROUNDING * np.sqrt(abs(loss[0]) * self.target.curvature))
            self.target = self.target._replace(floor=max(FLOOR * largest, self._noise * 1e5))
        self._null_gradient = gradient
        self.null = self._certified(np.zeros(1), coordinates, coef, gradient.take(coordinates, axis=1), loss)

    def _certified(
        self, alphas: Array, coordinates: Array, coef: Array, gradient: Array, loss: Array
    ) -> Fits:
        kkt = self.penalty.take(coordinates).residual(alphas, self.target.floor, coef, gradient)[1]
        return Fits(alphas, coordinates, coef, kkt, loss)

    def _fit_free(self, coordinates: Array) -> Solved:
        start = embed(self.null.coef, self.null.coordinates, coordinates)[0]
        return fit_unpenalized(self.problem, self.penalty, coordinates, self.target, start)

    @cached_property
    def alpha_max(self) -> float:
        """The least alpha at which every penalized coefficient is zero; infinite if there is none."""
        pull = self.penalty.pull(self._null_gradient[0])
        pull[pull <= self._noise] = 0.0
        if not self.penalty.gives_zeros:
            return np.inf if pull[(self.penalty.factor > 0) & (self.penalty.factor < np.inf)].any() else 0.0
        return float(self.penalty.entry(pull, self.target.curvature).max())

    def grid(self, count: int, ratio: float | None) -> Array:
        """`count` log-spaced alphas from the simplest model down to `ratio` times that alpha."""
        shrunk = np.count_nonzero(self.allowed < self.problem.intercepts[0]) // self.problem.n_outputs
        least = 1e-2 if self.problem.n_rows < shrunk else 1e-4
        top = self.alpha_max or 1.0  # with nothing to fit, any alpha will do
        if top == np.inf:
            top, bottom = self._smooth_range(least)
            least = bottom / top
        return top * (ratio or least) ** (np.arange(count) / max(count - 1, 1))

    def _smooth_range(self, least: float) -> tuple[float, float]:
        """Where a penalty that gives no zeros goes from shrinking almost wholly to hardly at all."""
        shrunk = self.allowed[self.penalty.factor[self.allowed] > 0]
        factor, unit, shape = self.penalty.factor[shrunk], self.penalty.unit[shrunk], self.penalty.shape
        diagonal = self.problem.curvature(self.null.coordinates, self.null.coef).diagonal(shrunk)
        diagonal = np.maximum(diagonal, 1e-12 * self.target.curvature)
        if shape.kind == POWER:
            # Compare the penalty's slope with the gradient, at each column's own estimate.
            pull = np.abs(self._null_gradient[0, shrunk]).max()
            balance = pull / (factor * unit * (unit * pull / diagonal) ** (shape.parameter - 1))
            top = balance.max() * 100 ** min(shape.parameter - 1, 3.0)
            return float(top), float(balance.min() * least / 10)
        # The eigenvalues add up to the diagonal, so the top leaves at most 0.01 degrees of freedom.
        diagonal = diagonal / (factor * unit**2)
        typical = diagonal.min() * max(len(shrunk) / self.problem.n_rows, 1.0)
        return float(100 * diagonal.sum()), float(typical * least / 10)

    @cached_property
    def spectrum(self) -> Spectrum | None:
        return Spectrum(self.problem, self.penalty) if Spectrum.applies(self.problem, self.penalty) else None

    def solve(
        self,
        alphas: Array,
        start: Fits | None = None,
        may_stop: bool = False,
        advance: Callable[[float], None] | None = None,
    ) -> Fits:
        """Solve distinct, falling `alphas`, from the last of `start`. It `may_stop` once saturated."""
        n_null = np.count_nonzero(alphas >= self.alpha_max * (1 - 1e-12))
        middle = alphas[n_null:] if alphas[-1] > 0 else alphas[n_null:-1]
        parts = [self._null_at(alphas[:n_null])] if n_null else []
        try:
            if len(middle):
                parts += self._by_rotation(middle, may_stop) or self._walk(middle, start, may_stop, advance)
            if n_null + len(middle) < len(alphas):
                parts.append(self.unpenalized())
        finally:
            self.problem.release()
        return Fits.join(parts)

    def _null_at(self, alphas: Array) -> Fits:
        null, count = self.null, len(alphas)
        # On the coordinates that the rest of a small path will have, which saves joining them.
        coordinates = self.allowed if len(self.allowed) <= 100 else null.coordinates
        coef = np.zeros((count, len(coordinates)))
        coef[:, coordinates.searchsorted(null.coordinates)] = null.coef
        return Fits(alphas, coordinates, coef, null.kkt.repeat(count), null.loss.repeat(count))

    def unpenalized(self) -> Fits:
        coef, evaluation = self._fit_free(self.allowed)
        assert evaluation is not None and evaluation.loss is not None  # noqa: PT018
        return self._certified(np.zeros(1), self.allowed, coef, evaluation.gradient, evaluation.loss)

    def _by_rotation(self, alphas: Array, may_stop: bool) -> list[Fits]:
        """Ridge solutions from an eigendecomposition; none where that is slow, or too inexact to pass."""
        problem = self.problem
        if self.spectrum is not None:
            coef = self.spectrum.coef(alphas)
        elif Narrowing.repays(problem, self.penalty, len(alphas)):
            narrowing, twin = self._narrow
            fits = twin.solve(alphas, may_stop=may_stop)
            alphas, coef = fits.alphas, narrowing.to_wide(fits, self.allowed)
        else:
            return []
        gradient, loss = problem.evaluate(self.allowed, coef, loss=True)
        assert loss is not None
        fits = self._certified(alphas, self.allowed, coef, gradient, loss)
        return [fits] if fits.kkt.max() <= self.target.tol else []

    @cached_property
    def _narrow(self) -> "tuple[Narrowing, PathSolver]":
        assert isinstance(self.problem, RowProblem)
        narrowing = Narrowing(self.problem, self.penalty)
        twin = PathSolver(narrowing.problem, narrowing.penalty, self.target.tol)
        twin.target = self.target._replace(floor=self.target.floor * narrowing.least_scale)
        return narrowing, twin

    def narrowed(self, fits: Fits) -> "tuple[PathSolver, Fits]":
        """The same fits on about as many columns as rows; unchanged where that is no gain."""
        if self.spectrum is not None or not Narrowing.applies(self.problem, self.penalty):
            return self, fits
        narrowing, twin = self._narrow
        return twin, narrowing.to_narrow(fits, twin.allowed)

    def _guides_from(self, start: Fits | None) -> Guides:
        if start is None or not 0 < start.alphas[-1] < self.alpha_max:
            null = self.null
            return Guides(np.array([self.alpha_max]), null.coordinates, null.coef, self._null_gradient)
        used = (start.coef[-1] != 0) | (self.penalty.factor[start.coordinates] == 0)
        coordinates, coef = start.coordinates[used], start.coef[-1:].compress(used, axis=1)
        gradient = self.problem.evaluate(coordinates, coef, everywhere=True).gradient
        return Guides(start.alphas[-1:], coordinates, coef, gradient)

    def _walk(
        self, alphas: Array, start: Fits | None, may_stop: bool, advance: Callable[[float], None] | None
    ) -> list[Fits]:
        walk = Walk(self.problem, self.penalty, self.allowed, self.target, self._guides_from(start))
        least_loss = (1 - SATURATED) * self.null_loss if may_stop else -np.inf
        is_smooth = walk.working.strategy.matrix_free and not self.penalty.gives_zeros
        knots = knots_among(alphas) if is_smooth else alphas
        parts = walk.through(knots, least_loss, advance)
        return parts if knots is alphas else [filled_in(walk.working, Fits.join(parts), alphas, advance)]
