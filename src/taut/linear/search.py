"""Fitting and scoring every fold along a grid, which grows while that helps."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from taut.linear.curve import PathCurve
from taut.linear.data import Validation
from taut.linear.fitter import Fitter
from taut.linear.grid import Grid
from taut.linear.path import Path
from taut.linear.settings import Settings
from taut.penalties import Lasso, Penalty, RelaxedLasso
from taut.selection import Metric, Score
from taut.solver.path import SATURATED
from taut.solver.problem import Fits
from taut.solver.relaxed import blends
from taut.solver.training import Training
from taut.support.types import Array

# Seconds for a fit, by whether its loss is quadratic, below which threads mostly wait for the interpreter.
_BRIEF = {True: 0.002, False: 0.012}
_MOST_EXTENSIONS = 4  # each a decade of alpha
_WORTH_EXTENDING = 1e-3  # relative gain over the last tenth of the grid


class Search:
    """For `candidates` that come from the same fits: one penalty, or the blends of a relaxed lasso."""

    def __init__(
        self, validation: Validation, whole: Training, settings: Settings, candidates: Sequence[Penalty],
        metric: Metric, advance: Callable[[float], None],
    ) -> None:  # fmt: skip
        self.validation, self.candidates, self.metric, self.advance = validation, candidates, metric, advance
        self.shares = [one.share for one in candidates if isinstance(one, RelaxedLasso)]
        self.fitter = Fitter(whole, replace(settings, penalty=Lasso() if self.shares else candidates[0]))
        self.certificates: list[Array] = []  # alphas over their KKT violations
        self.ends: list[Fits | None] = [None] * validation.n_folds  # where each fold goes on from
        # For each candidate, with an entry for each stretch of the grid:
        self.wholes: list[list[Fits]] = [[] for _ in candidates]
        self.scores: list[list[list[Score]]] = [[[] for _ in self.ends] for _ in candidates]

    def curves(self, grid: Grid, path_of: Callable[[Fitter, Fits], Path]) -> list[PathCurve]:
        started = time.perf_counter()
        fits, family = grid.fit(self.fitter, self.advance), self.fitter.training.problem.family
        self.validation.is_brief = time.perf_counter() - started < _BRIEF[family.is_quadratic]
        curves = self._extended(fits, path_of)
        for _ in range(_MOST_EXTENSIONS if grid.is_open else 0):
            if not _still_improving(curves[0]):
                break
            step = curves[0].values[1] / curves[0].values[0]
            decade = step ** np.arange(1, np.ceil(np.log(0.1) / np.log(step)) + 1)
            fits = self.fitter.fit(fits.alphas[-1] * decade, fits)
            curves = self._extended(fits, path_of)
        return curves

    def _extended(self, fits: Fits, path_of: Callable[[Fitter, Fits], Path]) -> list[PathCurve]:
        """The curves, once the folds have followed these further fits to all rows."""
        for stretches, variant in zip(self.wholes, self._variants(self.fitter, fits), strict=True):
            stretches.append(variant)
        self.validation.map(partial(self._run_fold, fits.alphas))
        return [
            self._curve(path_of(self.fitter.relabelled(penalty), Fits.join(wholes)), scores)
            for penalty, wholes, scores in zip(self.candidates, self.wholes, self.scores, strict=True)
        ]

    def _run_fold(self, alphas: Array, fold: int) -> None:
        fitter = Fitter(self.validation.training(fold), self.fitter.settings)
        fits = fitter.fit(alphas, self.ends[fold], advance=self.advance)
        self.ends[fold] = fits.pick(np.array([-1]))
        for scores, variant in zip(self.scores, self._variants(fitter, fits), strict=True):
            scores[fold].append(self.validation.score(fold, fitter.training, variant, self.metric))

    def _variants(self, fitter: Fitter, fits: Fits) -> list[Fits]:
        found = blends(fitter.solver, fits, self.shares) if self.shares else [fits]
        self.certificates.append(np.array([fits.alphas, found[-1].kkt]))
        return found

    def _curve(self, path: Path, scores: list[list[Score]]) -> PathCurve:
        return PathCurve.from_scores(
            [Score.join(stretches) for stretches in scores],
            param="alpha",
            values=path.alphas,
            train=self.validation.score(None, self.fitter.training, path.fits, self.metric).value,
            metric=self.metric,
            path=path,
            folds=self.validation.folds,
        )


def _still_improving(curve: PathCurve) -> bool:
    last = len(curve.values) - 1
    if not last or curve.index() != last:
        return False
    if not curve.path.family.is_quadratic and curve.path.deviance_explained[-1] > SATURATED:
        return False
    gain = abs(curve.mean[last - max(last // 10, 1)] - curve.mean[last])
    return bool(gain > _WORTH_EXTENDING * abs(curve.mean[last]))
