"""A loss as a likelihood: how many observations and parameters there are, and how large the noise is."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from taut.families import Family, Multinomial, Tweedie
from taut.penalties import RelaxedLasso
from taut.penalties.reweighted import Reweighted
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.linear.path import Path

_CANCELS = 1e-5  # a loss this small beside the null model's has lost digits if it came from moments


class Sample(NamedTuple):
    """Whole weights count as repeated rows. With others, each row of positive weight is one observation."""

    size: float
    weight: float  # what turns the mean loss into a negative log-likelihood at a dispersion of 1


def has_free_dispersion(family: Family) -> bool:
    """Whether the loss becomes a negative log-likelihood only when divided by a noise level."""
    return (family.is_quadratic or isinstance(family, Tweedie)) and not family.is_likelihood


def sample_of(path: "Path") -> Sample:
    total, are_whole = path.data.weight_total
    size = total if are_whole else float(path.fitter.training.problem.n_rows)
    return Sample(size, total if path.family.is_likelihood else size)


def count_parameters(path: "Path") -> Array:
    """Effective ones, with the intercepts."""
    outputs = path.fitter.training.problem.n_outputs
    has_intercept = path.data.fit_intercept and path.family.has_intercept
    return path.df + has_intercept * (outputs - isinstance(path.family, Multinomial))


def count_candidates(path: "Path") -> int:
    """The columns that a fit may use."""
    settings, sd = path.fitter.settings, path.fitter.training.scaling.sd
    return int(np.count_nonzero(sd if settings.factor is None else sd * (settings.factor < np.inf)))


def undercounts(path: "Path") -> bool:
    """Whether `df` leaves out the search for columns. Under the lasso, shrinking makes up for that."""
    return isinstance(path.penalty, Reweighted | RelaxedLasso) or not path.fitter.solver.penalty.is_convex


def dispersion(path: "Path", lane: int) -> Array | None:
    """Pearson's statistic over the residual degrees of freedom, for each output; `None` without the rows."""
    problem, fit, size = (
        path.fitter.training.problem,
        path.fits.pick(slice(lane, lane + 1)),
        sample_of(path).size,
    )
    is_plain = path.family.is_quadratic and problem.n_outputs == 1
    is_precise = is_plain and fit.loss[0] > _CANCELS * path.fitter.solver.null_loss
    if is_precise or (rows := problem.rows()) is None:
        if not is_plain:
            return None
        pearson = 2 * np.maximum(fit.loss, 0.0)
    else:
        mean = path.family.mean(rows.predictor(fit.coordinates, fit.coef)[0])
        variance = mean**path.family.power if isinstance(path.family, Tweedie) else 1.0
        pearson = np.atleast_1d(np.square(rows.target - mean) / variance @ rows.weights)
    left = size - count_parameters(path)[lane] / problem.n_outputs
    return size * pearson / left if left > 1e-9 * size else None
