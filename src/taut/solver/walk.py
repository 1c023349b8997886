"""Walking down a path: choose a working set, solve a block of alphas on it, and check all other columns."""

from typing import NamedTuple

import numpy as np

from taut.kernels.dense import column_peaks
from taut.penalties.scaled import ScaledPenalty
from taut.solver.newton import Newton, Solved, Target
from taut.solver.problem import Fits, Problem, embed
from taut.support.types import Array

_ADMIT, _KEEP = 0.94, 0.85  # shares of its threshold that a predicted gradient must reach


class Guides(NamedTuple):
    """The latest lanes, solved or nearly so, with full gradients. The next block extrapolates them."""

    alphas: Array
    coordinates: Array
    coef: Array
    gradient: Array

    def weights(self, alphas: Array) -> Array:
        """For each of `alphas`, the affine mix of guides that estimates its solution."""
        weights = np.zeros((len(alphas), len(self.alphas)))
        if len(self.alphas) == 1 or not self.alphas[-1] > 0:
            weights[:, -1] = 1.0
            return weights
        known, wanted = np.sqrt(self.alphas), np.sqrt(alphas)
        nodes = [0, len(known) // 2, len(known) - 1] if len(known) > 4 else [0, len(known) - 1]
        wanted = np.maximum(wanted, known[-1] - 2 * (known[0] - known[-1]))  # farther would amplify noise
        for node in nodes:
            weights[:, node] = 1.0
            for other in nodes:
                if other != node:
                    weights[:, node] *= (wanted - known[other]) / (known[node] - known[other])
        repeats = alphas[:, None] == self.alphas
        return np.where(repeats.any(axis=1, keepdims=True), repeats, weights)

    def predicted_gradient(self, alpha: float) -> Array:
        """Between changes of the active set, a least-squares gradient is linear in alpha."""
        back = max(len(self.alphas) - 4, 0)
        span = self.alphas[back] - self.alphas[-1]
        if not 0 < span < np.inf:
            return self.gradient[-1]
        return self.gradient[-1] + (self.gradient[-1] - self.gradient[back]) * (
            (self.alphas[-1] - alpha) / span
        )


class Walk:
    """The state of one descent along distinct, falling alphas."""

    def __init__(
        self, problem: Problem, penalty: ScaledPenalty, allowed: Array, target: Target, start: Guides
    ) -> None:
        self.problem, self.penalty, self.target = problem, penalty, target
        self.guides, self.newton = start, Newton(problem, target)
        self.alpha, self.support, self.values = (
            start.alphas[-1],
            start.coordinates,
            start.coef[-1:],
        )  # last solved
        self.allowed = allowed
        self.is_whole = not penalty.gives_zeros or len(self.allowed) <= problem.whole_up_to
        self.coordinates = self.allowed if self.is_whole else start.coordinates
        self.missed = self.allowed[:0]  # violators that the last check found
        self.may_shrink = True
        if self.is_whole:
            self.newton.focus(self.coordinates, penalty.take(self.coordinates))

    def advance(self, alphas: Array) -> Fits:
        """Solve the first few of `alphas`; none, if the working set must grow first."""
        alphas = alphas[: self.problem.lanes]
        if self.newton.reach < np.inf and not self.newton.matrix_free:
            alphas = alphas[: max(np.count_nonzero(alphas > alphas[0] * np.exp(-self.newton.reach)), 1)]
        if not self.is_whole:
            self._choose_working_set(alphas[-1])
        start = embed(self.values, self.support, self.coordinates)[0]
        solved = self.newton.solve(alphas, *self._anchors(alphas), start)
        fits, gradient = self._certify(alphas[: len(solved.coef)], solved)
        if fits.kkt[0] > self.target.tol and self.problem.family.is_quadratic:  # refine, against rounding
            fits, gradient = self._certify(alphas[:1], self.newton.alone(alphas[:1], fits.coef[0]))
        passed = len(fits.alphas) if self.is_whole else self._check_others(fits.alphas, gradient)
        if fits.kkt[1:passed].max(initial=0.0) > self.target.tol:
            passed = 1 + int(np.argmax(fits.kkt[1:passed] > self.target.tol))
        self._remember(Guides(fits.alphas, self.coordinates, fits.coef, gradient))
        self.may_shrink = passed > 0
        if passed:
            self.alpha, self.support, self.values = (
                alphas[passed - 1],
                self.coordinates,
                fits.coef[passed - 1 : passed],
            )
        return fits.pick(slice(passed))

    def _anchors(self, alphas: Array) -> tuple[Array, Array]:
        guides = self.guides
        if self.problem.family.is_quadratic and not self.newton.matrix_free:  # exact wherever it is anchored
            return embed(guides.coef[-1:], guides.coordinates, self.coordinates), guides.gradient[-1:].take(
                self.coordinates, axis=1
            )
        weights = guides.weights(alphas)
        coef = embed(weights @ guides.coef, guides.coordinates, self.coordinates)
        return coef, weights @ guides.gradient.take(self.coordinates, axis=1)

    def _remember(self, new: Guides) -> None:
        """Keep some earlier guides beside a short block, so that there is always a slope to follow."""
        old = self.guides
        if len(new.alphas) < 3 and len(
            earlier := np.flatnonzero((old.alphas > new.alphas[0]) & (old.alphas < np.inf))[-2:]
        ):
            coef = np.concatenate([embed(old.coef[earlier], old.coordinates, new.coordinates), new.coef])
            gradient = np.concatenate([old.gradient[earlier], new.gradient])
            new = Guides(np.concatenate([old.alphas[earlier], new.alphas]), new.coordinates, coef, gradient)
        self.guides = new

    def _choose_working_set(self, alpha: float) -> None:
        """What is in use, and what the gradient's trend says will enter by `alpha`."""
        penalty, guides, current = self.penalty, self.guides, self.coordinates
        entry = penalty.entry(penalty.pull(guides.predicted_gradient(alpha)), self.target.curvature)
        entry[self.missed] = np.maximum(entry[self.missed], alpha)
        chosen = penalty.factor == 0
        chosen[guides.coordinates[guides.coef.any(axis=0)]] = True
        chosen[self.support[self.values[0] != 0]] = True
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
        self.newton.focus(self.coordinates, penalty.take(self.coordinates))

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
        kkt = self.newton.penalty.residual(alphas, self.target.floor, coef, own)[1]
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
