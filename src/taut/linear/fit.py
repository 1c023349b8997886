"""`fit_path`."""

from typing import TYPE_CHECKING, Any

from taut.families import Family
from taut.linear.fitter import Fitter, fitting, warn_if_missed
from taut.linear.grid import Grid
from taut.linear.inputs import read_data
from taut.linear.path import Path
from taut.linear.settings import Settings
from taut.penalties import Penalty, resolve_penalty
from taut.support.progress import task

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
    max_columns: int | None = None,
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
    y : one value for each row; several columns for several responses; for Cox, time and event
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
    max_columns : end the path before the first solution that uses more columns
    strata : for Cox, a label for each row; each stratum has a baseline hazard of its own
    encoding : how a frame's columns become numbers
    n_jobs : threads; by default every core, or the limit set on BLAS
    """
    penalty = resolve_penalty(penalty)
    grid = Grid.checked(alphas, alpha_min_ratio, max_columns, penalty)
    with fitting(n_jobs, lambda: data), task("Fitting the path", grid.length) as advance:
        data = read_data(X, y, family, sample_weight, offset, strata, fit_intercept, encoding)
        settings = Settings.checked(data, penalty, penalty_factor, bounds, standardize, tol)
        data.require_feasible(settings)
        fitter = Fitter(
            data.training(grid.is_short and penalty.shape.l1 + penalty.shape.grouped > 0), settings
        )
        fits = grid.fit(fitter, advance)
    warn_if_missed(fits.alphas, fits.kkt, tol)
    return Path(data, fitter, fits, n_jobs)
