"""Ridge sees its columns only through the rows' inner products, so wide data has a square equivalent."""

from copy import copy

import numpy as np

from taut.designs import as_design
from taut.kernels.penalties import FACTOR
from taut.penalties.penalty import Shape
from taut.penalties.scaled import ScaledPenalty
from taut.solver.path import PathSolver
from taut.solver.problem import Fits, embed
from taut.solver.rows import RowProblem

LARGEST_MATRIX = 2000  # coefficients, where each alpha needs a factorization of its own


def narrowed(solver: PathSolver, fits: Fits) -> tuple[PathSolver, Fits]:
    """The same predictors and penalties on about as many columns as rows; unchanged where that is no gain."""
    wide, penalty, outputs = solver.problem, solver.penalty, solver.problem.n_outputs
    factor, unit = penalty.factor[::outputs], penalty.unit[::outputs]
    is_shrunk, free = (factor > 0) & (factor < np.inf), np.flatnonzero(factor[:-1] == 0)
    if (
        not isinstance(wide, RowProblem)
        or penalty.shape != Shape(l2=1.0)
        or penalty.has_bounds
        or solver.spectrum is not None
        or wide.design.n_rows >= min(is_shrunk.sum(), LARGEST_MATRIX)
    ):
        return solver, fits
    design, everywhere = wide.design, np.arange(wide.n_coordinates)
    values, vectors = np.linalg.eigh(design.row_gram(np.where(is_shrunk, 1 / (factor**0.5 * unit), 0.0)[:-1]))
    kept = values > 1e-14 * values[-1]
    sizes, vectors = np.sqrt(values[kept]), vectors[:, kept]
    columns = [vectors * sizes]
    if len(free):
        columns.append(design.tile(slice(0, design.n_rows), np.ones(design.n_rows), free))
    narrow = copy(wide)
    narrow.release()
    narrow.design = as_design(np.hstack(columns))
    narrow.n_columns = narrow.design.n_columns
    ridge = ScaledPenalty.plain(penalty.shape, narrow.n_coordinates)
    ridge.table[FACTOR, len(sizes) * outputs :] = np.append(factor[free], factor[-1]).repeat(outputs)
    coef = embed(fits.coef, fits.coordinates, everywhere).reshape(len(fits.coef), -1, outputs).swapaxes(1, 2)
    shrunk = design.predict(np.ascontiguousarray(coef * is_shrunk).reshape(-1, len(factor))) @ vectors / sizes
    coef = np.concatenate([shrunk.reshape(len(coef), outputs, -1), coef[..., [*free, -1]]], axis=2)
    twin = PathSolver(narrow, ridge, solver.target.tol)
    coef = coef.swapaxes(1, 2).reshape(len(coef), -1).take(twin.allowed, axis=1)
    return twin, fits._replace(coordinates=twin.allowed, coef=coef)
