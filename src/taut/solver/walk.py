"""Walking down a path: choose a working set, solve a block of alphas on it, and check all other columns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from taut.kernels.dense import column_peaks
from taut.penalties.scaled import ScaledPenalty
from taut.solver.guides import Guides
from taut.solver.newton import Newton, solve_alone
from taut.solver.problem import Fits, Problem, Solved, Target, embed
from taut.solver.working import WorkingSet
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_ROUGH_TOL = 0.05  # for the stepping stones above the first alpha that is wanted
_ADMIT, _KEEP = 0.94, 0.85  # shares of its threshold that a predicted gradient must reach


class _Point(NamedTuple):
    coordinates: Array
    coef: Array  # one lane


class Walk:
    """The state of one descent along distinct, falling alphas."""

    def __init__(
        self, problem: Problem, penalty: ScaledPenalty, allowed: Array, target: Target, start: Guides
    ) -> None:
        self.problem, self.penalty, self.target = problem, penalty, target
        self.guides, self.working = start, WorkingSet(problem, target)
        self.newton = Newton(self.working)
        self.solved = _Point(start.coordinates, start.coef[-1:])
        self.allowed = allowed
        self.is_whole = not penalty.gives_zeros or len(self.allowed) <= problem.whole_up_to
        self.coordinates = self.allowed if self.is_whole else start.coordinates
        self.missed = self.allowed[:0]  # violators that the last check found
        self.may_shrink = True
        if self.is_whole:
            self.working.focus(self.coordinates, penalty.take(self.coordinates))

    def through(
        self, alphas: Array, least_loss: float, advance: Callable[[float], None] | None
    ) -> list[Fits]:
        """Solve `alphas`, as far as the first whose loss is below `least_loss`."""
        steps, is_convex = alphas, self.penalty.is_convex
        if not is_convex or not self.is_whole:
            steps = _with_stepping_stones(self.guides.alphas[0], alphas, 0.4 if is_convex else 0.1)
        parts: list[Fits] = []
        done, approach = 0, int(np.count_nonzero(steps > alphas[0])) if is_convex else 0
        while done < approach:  # these only find the working set and a start, which takes few digits
            done += len(self._block(steps[done:approach], max(_ROUGH_TOL, self.target.tol)).alphas)
        while done < len(steps):
            fits = self._block(steps[done:], self.target.tol)
            done += len(fits.alphas)
            fits = fits if steps is alphas else fits.pick(np.isin(fits.alphas, alphas))
            if advance is not None:
                advance(len(fits.alphas))
            if (is_full := fits.loss < least_loss).any():
                return [*parts, fits.pick(slice(is_full.argmax() + 1))]
            if len(fits.alphas):
                parts.append(fits)
        return parts

    def _block(self, alphas: Array, tol: float) -> Fits:
        """Solve the first few of `alphas`; none, if the working set must grow first."""
        stop_if_cancelled()
        newton = self.newton
        self.working.target = self.target._replace(tol=tol)
        first = alphas[: newton.width(alphas)]
        if not self.is_whole:
            self._choose_working_set(first[-1])
        anchors = self.guides.anchors(None if newton.is_exact else first, self.coordinates)
        start = embed(self.solved.coef, self.solved.coordinates, self.coordinates)[0]
        if not newton.is_exact and len(first) == 1 and self.guides.alphas[-1] == first[0]:
            start = anchors.coef[0]  # its solution on a working set that proved too small
        solved = newton.solve(first, anchors, start)
        fits, gradient = self._certify(alphas[: len(solved.coef)], solved)
        if fits.kkt[0] > tol and self.problem.family.is_quadratic:  # refine, against rounding
            fits, gradient = self._certify(alphas[:1], solve_alone(self.working, alphas[:1], fits.coef[0]))
        passed = len(fits.alphas) if self.is_whole else self._check_others(fits.alphas, gradient)
        if fits.kkt[1:passed].max(initial=0.0) > tol:
            passed = 1 + int(np.argmax(fits.kkt[1:passed] > tol))
        self.guides = self.guides.followed_by(Guides(fits.alphas, self.coordinates, fits.coef, gradient))
        self.may_shrink = passed > 0
        if passed:
            self.solved = _Point(self.coordinates, fits.coef[passed - 1 : passed])
        return fits.pick(slice(passed))

    def _choose_working_set(self, alpha: float) -> None:
        """What is in use, and what the gradient's trend says will enter by `alpha`."""
        penalty, guides, current = self.penalty, self.guides, self.coordinates
        entry = penalty.entry(penalty.pull(guides.predicted_gradient(alpha)), self.target.curvature)
        entry[self.missed] = np.maximum(entry[self.missed], alpha)
        chosen = penalty.factor == 0
        chosen[guides.coordinates[guides.coef.any(axis=0)]] = True
        chosen[self.solved.coordinates[self.solved.coef[0] != 0]] = True
        in_use = int(np.count_nonzero(chosen))
        chosen[current[entry[current] > (_KEEP * alpha if self.may_shrink else -1.0)]] = True
        candidates = np.flatnonzero((entry > _ADMIT * alpha) & ~chosen)
        most = max(in_use, 64 * self.problem.n_outputs)
        if len(candidates) > most:
            candidates = candidates[np.argpartition(entry[candidates], -most)[-most:]]
        chosen[candidates] = True
        chosen[self.missed[:most]] = True
        if penalty.group is not None:
            chosen = penalty.group_sums(chosen) > 0
        coordinates = np.flatnonzero(chosen)
        self.is_whole = len(coordinates) > 0.7 * len(self.allowed)
        self.coordinates = self.allowed if self.is_whole else coordinates
        self.working.focus(self.coordinates, penalty.take(self.coordinates))

    def _certify(self, alphas: Array, solved: Solved) -> tuple[Fits, Array]:
        """The lanes' certificates on the working set, and their gradients everywhere."""
        (coef, evaluation), size = solved, self.problem.n_coordinates
        gradient, loss = evaluation or (None, None)
        if gradient is not None and self.is_whole:
            gradient = (
                gradient if gradient.shape[1] == size else embed(gradient, self.coordinates, np.arange(size))
            )
        if gradient is None or loss is None or gradient.shape[1] < size:
            gradient, loss = self.problem.evaluate(self.coordinates, coef, everywhere=True, loss=True)
        assert loss is not None
        own = gradient if gradient.shape == coef.shape else gradient.take(self.coordinates, axis=1)
        kkt = self.working.residual(alphas, coef, own)[1]
        return Fits(alphas, self.coordinates, coef, kkt, loss), gradient

    def _check_others(self, alphas: Array, gradient: Array) -> int:
        """How many lanes, from the first, have no violator outside the working set."""
        curvature = self.target.curvature
        suspect = (
            self.penalty.entry(column_peaks(gradient, alphas**-self.penalty.pull_power), curvature) > 1 - 1e-9
        )
        suspect[self.coordinates] = False
        suspects = self.missed = np.flatnonzero(suspect)
        if not len(suspects):
            return len(alphas)
        penalty = self.penalty.take(suspects)
        excess = penalty.entry(penalty.pull(gradient.take(suspects, axis=1)), curvature) / alphas[:, None]
        worst, failed = excess.max(axis=0), excess.max(axis=1) > 1
        self.missed = suspects[np.argsort(-worst)[: np.count_nonzero(worst > 1)]]
        return int(failed.argmax()) if failed.any() else len(alphas)


def _with_stepping_stones(above: float, alphas: Array, widest: float) -> Array:
    """`alphas` with more between them, so that no step in log alpha is longer than `widest`.

    Short steps keep working sets small, and lead a non-convex penalty to a good local minimum.
    """
    logs = np.log(np.concatenate([[max(above, alphas[0])], alphas]))
    counts = np.minimum(np.ceil((logs[:-1] - logs[1:]) / widest), 100).astype(int)
    if counts.max() <= 1:
        return alphas
    stones = [
        np.exp(np.linspace(logs[i], logs[i + 1], counts[i] + 1)[1:-1]) for i in np.flatnonzero(counts > 1)
    ]
    return np.unique(np.concatenate([alphas, *stones]))[::-1].copy()
