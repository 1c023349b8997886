"""Bias and variance of ridge and least squares on a fixed design, by formula."""

from typing import Any

import numpy as np

from taut.diagnosis.decomposition import Decomposition
from taut.solver.training import Scaling
from taut.support.checks import as_numbers, finite_rows, require, require_between


def exact_bias_variance(
    X: Any,
    truth: Any,
    noise_sd: float,
    alphas: Any = 0.0,
    *,
    standardize: bool = True,
    fit_intercept: bool = True,
) -> Decomposition:
    """The error of taut's ridge in predicting fresh y at the rows of X. An alpha of 0 is least squares.

    `truth` is the mean of y at each row, or a function that gives it from X. With hat matrix H, bias² is
    `|truth - H truth|² / n` and the variance is `noise_sd² trace(H²) / n`.
    """
    matrix = as_numbers(X.toarray() if hasattr(X, "toarray") else X, "X")
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(f"X must have rows and columns, but its shape is {matrix.shape}.")
    n = len(finite_rows(matrix, len(matrix), "X"))
    mean = finite_rows(truth(X) if callable(truth) else truth, n, "truth").reshape(n, -1)
    require_between(noise_sd, 0, np.finfo(float).max ** 0.5, "noise_sd")
    grid = np.sort(as_numbers(alphas, "alphas"), axis=None)[::-1]
    require((grid >= 0) & (grid < np.inf), grid, "alphas", "finite, and zero or positive")
    scaling = Scaling.of(matrix.mean(axis=0), (matrix - matrix[0]).std(axis=0), fit_intercept)
    columns = (matrix - scaling.centre) * scaling.multiplier
    # Rank is judged on scaled columns, so that their units do not decide it.
    basis, sizes, turn = np.linalg.svd(columns, full_matrices=False)
    rank = np.count_nonzero(sizes > sizes[0] * max(matrix.shape) * np.finfo(float).eps)
    basis, sizes = basis[:, :rank], sizes[:rank]
    if not standardize and rank:
        turn, sizes, _ = np.linalg.svd(
            sizes[:, None] * turn[:rank] / np.where(scaling.multiplier, scaling.multiplier, np.inf),
            full_matrices=False,
        )
        basis = basis @ turn
    mean = mean - fit_intercept * mean.mean(axis=0)
    along, kept = basis.T @ mean, sizes**2 / (sizes**2 + n * grid[:, None])
    bias2 = (np.square(mean - basis @ along).sum() + (1 - kept) ** 2 @ np.square(along).sum(axis=1)) / n
    noise = np.full(len(grid), noise_sd**2 * mean.shape[1])
    variance = noise * (np.square(kept).sum(axis=1) + fit_intercept) / n
    terms: dict[str, Any] = {
        "bias2": bias2,
        "variance": variance,
        "noise": noise,
        "error": bias2 + variance + noise,
    }
    terms |= {f"{name}_se": np.zeros(len(grid)) for name in terms}
    if np.ndim(alphas):
        return Decomposition(metric="mse", param="alpha", values=grid, **terms)
    terms = {name: float(term[0]) for name, term in terms.items()}
    return Decomposition(metric="mse", **terms)
