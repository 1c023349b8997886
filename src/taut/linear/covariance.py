"""Estimating a fit's noise level, and the covariance of its coefficients where that has a meaning."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from taut.families import Multinomial, Tweedie
from taut.families.family import Hessian
from taut.linear.likelihood import (
    count_candidates,
    count_parameters,
    dispersion,
    has_free_dispersion,
    sample_of,
    undercounts,
)
from taut.linear.uncertainty import Uncertainty
from taut.penalties import RelaxedLasso, Ridge
from taut.penalties.reweighted import Reweighted
from taut.solver.problem import LARGEST_GRAM, embed
from taut.solver.rows import RowCurvature
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.linear.path import Path

_KEPT_UNASKED = 256  # coefficients, whose covariance takes half a megabyte
_NULL = 1e-13  # relative eigenvalue of an information matrix that rounding can explain
_NO_NOISE = "the noise cannot be estimated: the fit leaves no residuals over, or its rows are not in memory"


def uncertainty_of(path: "Path", asked: bool) -> Uncertainty:
    """Of a path's only solution. A large covariance is computed only if `asked` for."""
    found = Uncertainty(lack=_lack(path))
    if has_free_dispersion(path.family) and (path.family.is_quadratic or not found.lack):
        found = _with_noise(found, path)
    size = path.data.n_columns * path.fitter.training.problem.n_outputs
    is_kept = asked or size <= _KEPT_UNASKED
    if found.lack:
        return found
    if size > LARGEST_GRAM:
        return replace(found, lack=f"there are {size:,} coefficients, and the limit is {LARGEST_GRAM:,}")
    unasked = replace(
        found, lack=f"with {size:,} coefficients it is kept only by path.at(alpha, covariance=True)"
    )
    if not is_kept and path.alphas[0] > 0:
        return unasked
    covariance, errors = _covariance(path, found.dispersion)
    if not is_kept:
        return replace(unasked, standard_errors=errors)
    return replace(
        found,
        added_variance=path.data.fit_intercept / sample_of(path).size,
        standard_errors=None if path.alphas[0] > 0 else errors,
        covariance=covariance,
        centre=path.fitter.training.scaling.centre,
    )


def _lack(path: "Path") -> str:
    family, penalty = path.family, path.penalty
    if not has_free_dispersion(family) and not family.is_likelihood:
        return f"the {family.name} loss is not a likelihood"
    if isinstance(penalty, Reweighted | RelaxedLasso) or (
        path.alphas[0] > 0 and penalty.shape != Ridge().shape
    ):
        return (
            f"the {penalty.name} penalty chose or shrank the coefficients by looking at y, which the usual "
            "formula ignores. taut.stability tells how reliably each column is chosen"
        )
    if path.alphas[0] == np.inf:
        return "a budget of 0 leaves nothing to estimate"
    limits = path.fitter.solver.penalty
    coef = embed(path.fits.coef, path.fits.coordinates, path.fitter.solver.allowed)
    if limits.has_bounds and not limits.take(path.fitter.solver.allowed).movable(coef, 0 * coef).all():
        return "some coefficient is at its bound"
    return ""


def _with_noise(found: Uncertainty, path: "Path") -> Uncertainty:
    problem, size = path.fitter.training.problem, sample_of(path).size
    if undercounts(path) and count_candidates(path) >= problem.n_rows:
        return found
    if (noise := dispersion(path, 0)) is None:
        return replace(found, lack=found.lack or _NO_NOISE)
    used = count_parameters(path)[0] / problem.n_outputs
    # Under a prior, only the free coefficients use up residuals.
    is_prior = path.alphas[0] > 0 and path.penalty.shape == Ridge().shape
    spent = np.count_nonzero(path.fitter.solver.penalty.factor == 0) / problem.n_outputs if is_prior else used
    # Averaged over new rows, the error of the fit brings the variance up to GCV's.
    return replace(found, dispersion=noise, residual_df=size - spent, added_variance=used / (size - used))


def _covariance(path: "Path", noise: Array | None) -> tuple[Array, Array]:
    """Each output's covariance of the slopes, and all standard errors: NaN where the data cannot tell."""
    solver, (problem, scaling, _) = path.fitter.solver, path.fitter.training
    allowed, outputs, width = solver.allowed, problem.n_outputs, problem.n_columns + 1
    column, output = np.divmod(allowed, outputs)
    prior = path.alphas[0] * (solver.penalty.factor * solver.penalty.unit**2)[allowed]
    precision = _information(path) + np.diag(prior)
    # A free column's coefficients sum to zero over the classes, so they do not vary along that shift.
    shifts = 0.0
    if isinstance(path.family, Multinomial):
        shifts = (column == column[:, None]) * (prior == 0) / outputs
    typical = solver.target.curvature
    inverse, null_space = _inverse(precision + typical * shifts)
    inverse = (inverse - shifts / typical) / sample_of(path).weight
    scale = np.append(scaling.multiplier, 1.0)
    to_intercept = np.append(-scaling.centre * scaling.multiplier, 1.0)
    covariance, errors = np.zeros((outputs, width, width)), np.full((outputs, width), np.nan)
    for k in range(outputs):
        own, at = np.flatnonzero(output == k), column[output == k]
        block = inverse[own[:, None], own] * (1.0 if noise is None else noise[k])
        covariance[k, at[:, None], at] = block * scale[at] * scale[at, None]
        is_known = np.linalg.norm(null_space[own], axis=1) < 1e-6
        errors[k, at[is_known]] = (np.sqrt(np.abs(block.diagonal())) * scale[at])[is_known]
        if width - 1 in at:
            line = to_intercept[at]
            is_known = np.linalg.norm(line @ null_space[own]) < 1e-6 * np.linalg.norm(line)
            errors[k, -1] = np.sqrt(abs(line @ block @ line)) if is_known else np.nan
    return np.ascontiguousarray(covariance[:, :-1, :-1]), errors


def _information(path: "Path") -> Array:
    """Fisher's, for one unit of weight. Off the canonical link it is the Hessian's expectation."""
    problem, allowed = path.fitter.training.problem, path.fitter.solver.allowed
    coef = embed(path.fits.coef, path.fits.coordinates, allowed)
    if not len(allowed):
        return np.zeros((0, 0))
    if isinstance(path.family, Tweedie) and path.family.power != 1 and (rows := problem.rows()) is not None:
        expected = np.exp((2 - path.family.power) * rows.predictor(allowed, coef)) * rows.weights
        gram = RowCurvature(rows, Hessian(expected)).gram(allowed)
    else:
        gram = problem.curvature(allowed, coef).gram(allowed)
    problem.release()
    return gram


def _inverse(matrix: Array) -> tuple[Array, Array]:
    """A generalized inverse, and the directions that `matrix` does not see."""
    scale = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(matrix * scale * scale[:, None])
    vectors *= scale[:, None]
    is_seen = values > _NULL * len(values)
    root = vectors[:, is_seen] / np.sqrt(values[is_seen])
    return root @ root.T, np.linalg.qr(vectors[:, ~is_seen])[0]
