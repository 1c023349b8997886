"""One penalty on one set of training rows: the solver, and the estimators that take more than one solve."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from taut.families import Hinge
from taut.kernels.layout import FACTOR, LOWER, UNIT, UPPER
from taut.linear.data import Data
from taut.linear.settings import Settings
from taut.penalties import Penalty, RelaxedLasso
from taut.penalties.penalty import Shape
from taut.penalties.reweighted import Reweighted
from taut.penalties.scaled import ScaledPenalty
from taut.solver.path import PathSolver
from taut.solver.problem import LARGEST_GRAM, Fits
from taut.solver.relaxed import blends
from taut.solver.separation import NoFiniteFit
from taut.solver.training import Training
from taut.support.errors import ConvergenceWarning
from taut.support.memory import keep_freed_blocks
from taut.support.threads import threads
from taut.support.types import Array


class Fitter:
    def __init__(self, training: Training, settings: Settings) -> None:
        self.training, self.settings = training, settings
        problem, penalty = training.problem, settings.scaled_penalty(training)
        self.first_estimate: Array | None = None  # on every coordinate
        self.solver: Any
        if isinstance(problem.family, Hinge):
            from taut.solver.hinge.solver import HingeSolver

            self.solver = HingeSolver(problem, penalty, settings.tol)
            return
        if isinstance(settings.penalty, Reweighted):
            penalty = self._reweighted(penalty, settings.penalty)
        self.solver = PathSolver(problem, penalty, settings.tol)

    def relabelled(self, penalty: Penalty) -> "Fitter":
        """The same solver, for a penalty that differs only in what is done after the solve."""
        twin = copy(self)
        twin.settings = replace(self.settings, penalty=penalty)
        return twin

    def fit(
        self,
        alphas: Array,
        start: Fits | None = None,
        may_stop: bool = False,
        advance: Callable[[float], None] | None = None,
    ) -> Fits:
        """The solutions at falling `alphas`, which may repeat."""
        if (alphas[1:] == alphas[:-1]).any():
            distinct, at = np.unique(-alphas, return_inverse=True)
            return self.fit(-distinct, start, False, advance).pick(at)
        fits: Fits = self.solver.solve(alphas, start, may_stop, advance)
        penalty = self.settings.penalty
        if isinstance(penalty, RelaxedLasso):
            return blends(self.solver, fits, [penalty.share])[0]
        return fits

    def _reweighted(self, penalty: ScaledPenalty, options: Reweighted) -> ScaledPenalty:
        self.first_estimate = first = self._first_estimate(penalty, options.first_alpha)
        size = np.abs(first) if penalty.group is None else np.sqrt(penalty.group_sums(first**2))
        shrunk = (penalty.factor > 0) & (penalty.factor < np.inf)
        usable = shrunk & (size > 1e-13 * size[shrunk].max(initial=0.0))
        table, own = penalty.table.copy(), penalty.table[:, usable]
        options.reweight(own, first[usable], size[usable])
        table[:, usable], table[FACTOR, shrunk & ~usable] = own, np.inf
        return ScaledPenalty(penalty.shape, table, penalty.group)

    def _first_estimate(self, penalty: ScaledPenalty, alpha: float | None) -> Array:
        """Unpenalized if rows outnumber columns and that is finite; else standardized ridge."""
        problem, table = self.training.problem, ScaledPenalty.plain(Shape(), len(penalty.factor)).table
        table[FACTOR] = np.where((penalty.factor > 0) & (penalty.factor < np.inf), 1.0, penalty.factor)
        table[[LOWER, UPPER]], table[UNIT] = penalty.table[[LOWER, UPPER]], 1.0
        solver = PathSolver(problem, ScaledPenalty(Shape(l2=1.0), table), self.settings.tol)
        per_row = len(solver.allowed) / problem.n_outputs / problem.n_rows
        fits = None
        if alpha == 0 or (alpha is None and per_row < 1 and len(solver.allowed) <= LARGEST_GRAM):
            try:
                fits = solver.solve(np.zeros(1))
            except NoFiniteFit:
                if alpha == 0:
                    raise
        # The default is the best ridge for a signal as strong as the noise.
        fits = fits or solver.solve(np.array([alpha or solver.target.curvature * per_row]))
        return fits.everywhere(problem)[0]


@contextmanager
def fitting(n_jobs: int | None, data: Callable[[], Data]) -> Iterator[None]:
    """The setting of every solve: threads, silent overflow in trial steps, and errors in the user's terms."""
    keep_freed_blocks()
    try:
        with threads(n_jobs), np.errstate(all="ignore"):
            yield
    except NoFiniteFit as failure:
        column = data().column_name(failure.column)
        raise NoFiniteFit(
            f"There is no finite fit, because of separation: unpenalized columns, column {column} above all, "
            "predict some rows perfectly. Use a penalty with alpha above 0, or leave that column out.",
            failure.column,
        ) from None


def warn_if_missed(alphas: Array, kkt: Array, tol: float, where: str = "") -> None:
    missed = ~(kkt <= tol)
    if missed.any():
        worst = int(np.argmax(np.nan_to_num(kkt, nan=np.inf)))
        cause = (
            "Rounding stops it: tol is near the arithmetic's precision, or columns are nearly dependent."
            if kkt[worst] < 1e-3
            else "The loss is too flat or too badly scaled there for the solver: try a larger alpha."
        )
        message = (
            f"{missed.sum()} of {len(kkt)} solutions{where} missed tol={tol:g}. "
            f"The worst certificate is {kkt[worst]:.2g}, at alpha={alphas[worst]:.4g}. {cause}"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
