"""`cv_path`: choosing alpha by cross-validation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.families import Family
from taut.linear.curve import PathCurve
from taut.linear.fitter import fitting, warn_if_missed
from taut.linear.grid import Grid
from taut.linear.inputs import read_data
from taut.linear.path import Path
from taut.linear.search import Search
from taut.linear.settings import Settings
from taut.penalties import ElasticNet, Lasso, Penalty, RelaxedLasso, resolve_penalty
from taut.selection import Metric, resolve_metric
from taut.support.progress import task

if TYPE_CHECKING:
    from taut.tables import Encoding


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
            whole, curves, certificates = validation.whole(), [], []
            for batch in batches:
                search = Search(validation, whole, settings, batch, metric, advance)
                curves += search.curves(grid, partial(Path, data, n_jobs=n_jobs))
                certificates += search.certificates
    solved, kkt = np.hstack(certificates)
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
