"""`fit_path`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from taut.families import Family
from taut.linear.fitter import Fitter, fitting, warn_if_missed
from taut.linear.inputs import read_data
from taut.linear.path import Path
from taut.linear.settings import Settings, checked_alphas
from taut.penalties import Penalty, resolve_penalty
from taut.solver.problem import Fits
from taut.support.progress import task
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.tables import Encoding


def fit_path(
    X: Any,
    y: Any,
    family: str | Family = "gaussian",
    penalty: str | Penalty | None = "lasso",
    alphas: Any = 100,
    alpha_min_ratio: float | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    tol: float = 1e-6,
    *,
    strata: Any = None,
    encoding: "Encoding | None" = None,
    n_jobs: int | None = None,
) -> Path:
    """Fit a penalized linear model at each of many strengths, and certify every solution.

    Each minimizes the weighted mean loss plus `alpha * sum(penalty_factor * penalty(coef))`.

    Parameters
    ----------
    X : array, sparse matrix, data frame, or a Dask array or frame
        The path keeps a reference to it for `at`, so do not change it in place meanwhile.
    y : one value for each row; several columns for several responses; time and event for Cox
    family, penalty : a name, or an object from `taut.families` or `taut.penalties`
    alphas : a count, for an automatic grid, or the values
    alpha_min_ratio : where an automatic grid ends, as a share of where it starts
    sample_weight : integer weights equal repeated rows
    offset : added to the linear predictor, such as the log of an exposure
    penalty_factor : for each column, or by name for a frame; 0 leaves a column free and `inf` excludes it
    bounds : (lower, upper) on the coefficients, each a number, a list or `None`; they must allow 0
    standardize : penalize the coefficients of columns scaled to unit SD; results are in your units either way
    fit_intercept : the intercept is never penalized
    tol : the certificate to reach; a solution that misses it warns
    strata : for Cox, a label for each row; each stratum has a baseline hazard of its own
    encoding : how a frame's columns become numbers
    n_jobs : threads; by default every core, or the limit set on BLAS
    """
    penalty = resolve_penalty(penalty)
    grid = checked_alphas(alphas, alpha_min_ratio, penalty)
    with fitting(n_jobs, lambda: data), task("Fitting the path", grid_length(grid)) as advance:
        data = read_data(X, y, family, sample_weight, offset, strata, fit_intercept, encoding)
        settings = Settings.checked(data, penalty, penalty_factor, bounds, standardize, tol)
        data.require_feasible(settings)
        fitter = Fitter(data.training(), settings)
        fits = fit_grid(fitter, grid, alpha_min_ratio, advance)
    warn_if_missed(fits.alphas, fits.kkt, tol)
    return Path(data, fitter, fits, n_jobs)


def grid_length(grid: int | Array) -> int:
    return grid if isinstance(grid, int) else len(grid)


def fit_grid(
    fitter: Fitter, grid: int | Array, alpha_min_ratio: float | None, advance: Callable[[float], None]
) -> Fits:
    """Only a grid that is automatic at both ends may stop early, and least squares never needs to."""
    if not isinstance(grid, int):
        return fitter.fit(grid, advance=advance)
    may_stop = alpha_min_ratio is None and not fitter.training.problem.family.is_quadratic
    return fitter.fit(fitter.solver.grid(grid, alpha_min_ratio), may_stop=may_stop, advance=advance)
