"""`cv_path`: choosing alpha by cross-validation."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from taut.families import Family
from taut.linear.data import Data, Validation
from taut.linear.fitter import Fitter, fitting, warn_if_missed
from taut.linear.grid import Grid
from taut.linear.inputs import read_data
from taut.linear.path import Path
from taut.linear.settings import Settings
from taut.linear.solution import Solution, notes_of
from taut.penalties import ElasticNet, Lasso, Penalty, RelaxedLasso, resolve_penalty
from taut.selection import Curve, Fold, Metric, Score, resolve_metric
from taut.solver.path import SATURATED
from taut.solver.problem import Fits
from taut.solver.relaxed import blends
from taut.support.progress import task
from taut.support.summary import Summary
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.tables import Encoding

# Seconds for a fit, by whether its loss is quadratic, below which threads mostly wait for the interpreter.
_BRIEF = {True: 0.002, False: 0.012}
_MOST_EXTENSIONS = 4  # each a decade of alpha
_WORTH_EXTENDING = 1e-3  # relative gain over the last tenth of the grid


@dataclass(repr=False, eq=False, kw_only=True)
class PathCurve(Curve):
    """Cross-validated scores along alpha, with the path fitted to all rows. `train` is that path's score."""

    path: Path
    folds: Sequence[Fold] | None
    candidates: "dict[Penalty, PathCurve]" = field(default_factory=dict)  # where several penalties were tried

    @property
    def penalty(self) -> Penalty:
        """Among several, the one with the best score."""
        return self.path.penalty

    @property
    def l1_ratio(self) -> float:
        return self.penalty.shape.l1

    def solution(self, rule: str = "best") -> Solution:
        """The model that `rule`, "best" or "one_se", chooses."""
        return self.path[self.index(rule)]

    def summary(self) -> Summary:
        lines, header, rows = super().summary()
        chosen = (
            [f"The best of {len(self.candidates)} penalties is {self.penalty}."] if self.candidates else []
        )
        return Summary(
            [
                f"{self.path.family.name} {self.penalty.name}. {lines[0]}",
                *chosen,
                *self.path.notes,
                *notes_of(self.path.schema),
            ],
            header,
            rows,
        )


def cv_path(
    X: Any,
    y: Any,
    cv: Any = 10,
    groups: Any = None,
    metric: str | Metric | Callable[..., float] = "deviance",
    *,
    family: str | Family = "gaussian",
    penalty: str | Penalty | None = "lasso",
    l1_ratio: Any = None,
    alphas: Any = 100,
    alpha_min_ratio: float | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    tol: float = 1e-6,
    max_columns: int | None = None,
    strata: Any = None,
    encoding: "Encoding | None" = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> PathCurve:
    """Score a path on held-out rows. Whatever is learned from data is learned again inside each fold.

    An automatic grid is extended while its best score is at the flexible end and still improving.

    Parameters
    ----------
    cv : a count of folds; "loo"; `Repeated`, `TimeOrdered` or `HoldOut`; a splitter; or (train, test) pairs
    groups : a label for each row; no group is on both sides of a split
    metric : "deviance", "mse", "mae", "error", "brier", "auc", "c_index", a `Metric` or `f(y, predicted)`
    l1_ratio : the elastic net's; given several, the result is the curve of the best
    random_state : the seed of the shuffle

    The others are those of `fit_path`.
    """
    penalty, metric = with_l1_ratio(resolve_penalty(penalty), l1_ratio), resolve_metric(metric)
    grid, candidates = Grid.checked(alphas, alpha_min_ratio, max_columns, penalty), penalty.candidates()
    # Blends of the relaxed lasso come from the same fits.
    batches = [candidates] if isinstance(penalty, RelaxedLasso) else [[one] for one in candidates]
    with fitting(n_jobs, lambda: data):
        data = read_data(X, y, family, sample_weight, offset, strata, fit_intercept, encoding)
        settings = Settings.checked(data, penalty, penalty_factor, bounds, standardize, tol)
        data.require_feasible(settings, metric)
        validation = data.validation(cv, groups, random_state)
        with task("Cross-validating", grid.length * (validation.n_folds + 1) * len(batches)) as advance:
            search = _Search(data, validation, settings, metric, n_jobs, advance)
            curves = [curve for batch in batches for curve in search.curves(batch, grid)]
    solved, kkt = np.concatenate(search.certificates, axis=1)
    warn_if_missed(solved, kkt, tol, " over all folds")
    losses = [curve.mean[curve.index()] * (-1 if metric.higher_is_better else 1) for curve in curves]
    best = curves[int(np.argmin(losses))]
    return replace(best, candidates={curve.penalty: curve for curve in curves}) if len(curves) > 1 else best


def with_l1_ratio(penalty: Penalty, l1_ratio: Any) -> Penalty:
    if l1_ratio is None:
        return penalty
    if penalty not in (Lasso(), ElasticNet()):
        raise ValueError(f"l1_ratio sets the elastic net's mix, so it cannot go with {penalty}.")
    return ElasticNet(l1_ratio)


class _Stretch(NamedTuple):
    """One fold's results on part of the grid: a score for each candidate, and where to go on from."""

    scores: list[Score]
    last: Fits


class _Search:
    def __init__(
        self, data: Data, validation: Validation, settings: Settings, metric: Metric, n_jobs: int | None,
        advance: Callable[[float], None],
    ) -> None:  # fmt: skip
        self.data, self.validation, self.settings, self.metric = data, validation, settings, metric
        self.n_jobs, self.advance, self.whole = n_jobs, advance, validation.whole()
        self.certificates: list[Array] = []

    def curves(self, candidates: Sequence[Penalty], grid: Grid) -> list[PathCurve]:
        shares = [one.blend for one in candidates if isinstance(one, RelaxedLasso) and one.blend is not None]
        settings = replace(self.settings, penalty=Lasso() if shares else candidates[0])

        def variants(fitter: Fitter, fits: Fits) -> list[Fits]:
            found = blends(fitter.solver, fits, shares) if shares else [fits]
            self.certificates.append(np.array([fits.alphas, found[-1].kkt]))
            return found

        def run_fold(fold: int) -> _Stretch:
            fitter = Fitter(self.validation.training(fold), settings)
            fits = fitter.fit(
                new.alphas, stretches[-1][fold].last if stretches else None, advance=self.advance
            )
            scores = [
                self.validation.score(fold, fitter.training, one, self.metric)
                for one in variants(fitter, fits)
            ]
            return _Stretch(scores, fits.pick(np.array([-1])))

        fitter = Fitter(self.whole, settings)
        started = time.perf_counter()
        new = grid.fit(fitter, self.advance)
        self.validation.is_brief = time.perf_counter() - started < _BRIEF[self.data.family.is_quadratic]
        stretches: list[list[_Stretch]] = []
        wholes: list[list[Fits]] = []
        while True:
            wholes.append(variants(fitter, new))
            stretches.append(self.validation.map(run_fold))
            curves = [
                self._curve(
                    fitter.relabelled(one),
                    Fits.join([w[k] for w in wholes]),
                    [[f.scores[k] for f in s] for s in stretches],
                )
                for k, one in enumerate(candidates)
            ]
            if not grid.is_open or len(stretches) > _MOST_EXTENSIONS or not _still_improving(curves[0]):
                return curves
            step = curves[0].values[1] / curves[0].values[0]
            count = int(np.ceil(np.log(0.1) / np.log(step)))
            new = fitter.fit(new.alphas[-1] * step ** np.arange(1, count + 1), new)

    def _curve(self, fitter: Fitter, fits: Fits, stretches: list[list[Score]]) -> PathCurve:
        scores = [
            Score(
                np.concatenate([part.value for part in parts]),
                parts[0].weight,
                None if parts[0].se is None else np.concatenate([part.se for part in parts]),
            )
            for parts in zip(*stretches, strict=True)
        ]
        train = self.validation.score(None, self.whole, fits, self.metric).value
        path = Path(self.data, fitter, fits, self.n_jobs)
        return PathCurve.from_scores(
            scores,
            param="alpha",
            values=fits.alphas,
            train=train,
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
