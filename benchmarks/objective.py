"""The judge: losses, penalties and the KKT violation in plain NumPy, sharing no code with any solver.

Dense workloads have standardized columns and sparse ones are penalized as they are, so nothing is rescaled.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

TWEEDIE_POWER = 1.5
MCP_GAMMA = 3.0
SCAD_GAMMA = 3.7
GROUP_SIZE = 5
L1_RATIOS = {"lasso": 1.0, "elastic_net": 0.5, "ridge": 0.0}
NON_CONVEX = ("mcp", "scad", "lq")


class Fit(NamedTuple):
    coef: np.ndarray  # (alphas, outputs, columns)
    intercept: np.ndarray  # (alphas, outputs)


def _cox_slope(y, eta):
    """Efron: the l-th of d tied deaths sees a risk set that has lost l/d of each of them."""
    moment = np.unique(y[:, 0], return_inverse=True)[1]
    died, risk = y[:, 1] == 1, np.exp(eta - eta.max())
    moments, when = moment.max() + 1, np.sort(moment[died])
    lost = (np.arange(len(when)) - np.searchsorted(when, when)) / np.bincount(when)[when]
    at_risk = np.cumsum(np.bincount(moment, risk)[::-1])[::-1]
    step = 1 / (at_risk[when] - lost * np.bincount(moment, risk * died)[when])
    hazard = np.cumsum(np.bincount(when, step, moments))[moment]
    return risk * (hazard - died * np.bincount(when, lost * step, moments)[moment]) - died


def loss_slope(family, y, eta):
    """The loss's derivative in the linear predictor, which is (alphas, outputs, rows)."""
    match family:
        case "gaussian":
            return eta - y
        case "binomial":
            return expit(eta) - y
        case "poisson":
            return np.exp(eta) - y
        case "tweedie":
            return np.exp((2 - TWEEDIE_POWER) * eta) - y * np.exp((1 - TWEEDIE_POWER) * eta)
        case "multinomial":
            return softmax(eta, axis=1) - (y == np.unique(y)[:, None])
        case "cox":
            return np.array([[_cox_slope(y, one[0])] for one in eta])
    raise ValueError(f"Unknown family {family!r}.")


def _predictor(X, fit, offset):
    eta = fit.coef.reshape(-1, X.shape[1]) @ X.T
    return (
        eta.reshape(*fit.intercept.shape, -1) + fit.intercept[..., None] + (0 if offset is None else offset)
    )


def gradients(X, y, family, fit, offset):
    """The mean loss's gradient in the coefficients of centred columns, and in the intercept."""
    slope = loss_slope(family, y, _predictor(X, fit, offset)) / len(y)
    of_intercept = slope.sum(axis=2)
    centred = slope - of_intercept[..., None] / len(y)
    return (centred.reshape(-1, len(y)) @ X).reshape(fit.coef.shape), of_intercept


def null_gradient(X, y, family, offset):
    match family:
        case "gaussian" | "cox":
            intercept = [y.mean()]
        case "binomial":
            intercept = [np.log(y.mean() / (1 - y.mean()))]
        case "multinomial":
            intercept = np.log(np.unique(y, return_counts=True)[1])
        case _:
            intercept = [np.log(y.mean() / (1 if offset is None else np.exp(offset).mean()))]
    null = Fit(np.zeros((1, len(intercept), X.shape[1])), np.array([intercept]))
    return gradients(X, y, family, null, offset)[0]


def group_norms(values):
    """Each column's group's norm."""
    return np.linalg.norm(values.reshape(len(values), 1, -1, GROUP_SIZE), axis=3).repeat(GROUP_SIZE, axis=2)


def _distance(penalty, alpha, coef, gradient):
    """From the negative gradient to the penalty's subdifferential, and the threshold to compare that with."""
    size = np.abs(coef)
    if penalty == "group_lasso":
        threshold, norm = alpha * np.sqrt(GROUP_SIZE), group_norms(coef)
        pull = group_norms(gradient + threshold * coef / np.where(norm > 0, norm, 1))
        return np.where(norm > 0, pull, pull - threshold), threshold
    if penalty == "lq":  # zero is always stationary, for the slope there is infinite
        return np.abs(gradient * (size > 0) + alpha * np.sign(coef) / np.sqrt(size + (size == 0))), alpha
    threshold = alpha * L1_RATIOS.get(penalty, 1.0)
    if penalty == "mcp":
        slope = np.maximum(alpha - size / MCP_GAMMA, 0)
    elif penalty == "scad":
        slope = np.clip((SCAD_GAMMA * alpha - size) / (SCAD_GAMMA - 1), 0, alpha)
    else:
        slope = threshold + (alpha - threshold) * size
    pull = np.abs(gradient + slope * np.sign(coef))
    return np.where(size > 0, pull, pull - threshold), threshold


def kkt_violation(work, fit):
    """The largest over all alphas and columns, as a share of the L1 threshold."""
    X = work.X.astype(np.float64, copy=False)
    floor = 1e-4 * np.abs(null_gradient(X, work.y, work.family, work.offset)).max()
    worst = []
    for start in range(0, len(work.alphas), 10):
        block = slice(start, start + 10)
        part, alpha = Fit(fit.coef[block], fit.intercept[block]), work.alphas[block, None, None]
        gradient, of_intercept = gradients(X, work.y, work.family, part, work.offset)
        distance, threshold = _distance(work.penalty, alpha, part.coef, gradient)
        worst.append((np.maximum(distance, np.abs(of_intercept)[..., None]) / threshold.clip(floor)).max())
    return float(np.max(worst))


def mean_objective(work, fit):
    """Of Gaussian loss and a non-convex penalty, over the path: two stationary points may differ in it."""
    alpha, size = work.alphas[:, None, None], np.abs(fit.coef)
    if work.penalty == "lq":
        penalty = alpha * np.sqrt(size) / 0.5
    elif work.penalty == "mcp":
        size = np.minimum(size, MCP_GAMMA * alpha)
        penalty = alpha * size - size**2 / (2 * MCP_GAMMA)
    else:
        size = np.minimum(size, SCAD_GAMMA * alpha)
        penalty = alpha * size - np.maximum(size - alpha, 0) ** 2 / (2 * (SCAD_GAMMA - 1))
    loss = np.mean((_predictor(work.X, fit, None) - work.y) ** 2) / 2
    return float(loss + penalty.sum() / len(alpha))
