"""The judge: losses, penalties and the KKT violation in plain NumPy, sharing no code with any solver.

Dense workloads have standardized columns, and sparse ones are penalized as they are.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, softmax

TWEEDIE_POWER = 1.5
HUBER_DELTA = 1.0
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
        case "gaussian" | "responses":
            return eta - y.T
        case "huber":
            return np.clip(eta - y, -HUBER_DELTA, HUBER_DELTA)
        case "squared_hinge":
            return 2 * (1 - 2 * y) * np.maximum(1 - (2 * y - 1) * eta, 0)
        case "gamma":
            return 1 - y * np.exp(-eta)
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


def _predictor(work, fit):
    eta = fit.coef.reshape(-1, work.X.shape[1]) @ work.X.T
    offset = 0 if work.offset is None else work.offset
    return eta.reshape(*fit.intercept.shape, -1) + fit.intercept[..., None] + offset


def _gradients(work, fit):
    """The mean loss's gradient in the coefficients of centred columns, and in the intercept."""
    shares = (1 if work.weights is None else work.weights) / len(work.y)
    slope = loss_slope(work.family, work.y, _predictor(work, fit)) * shares
    of_intercept = slope.sum(axis=2)
    centred = slope - of_intercept[..., None] * shares
    return (centred.reshape(-1, len(work.y)) @ work.X).reshape(fit.coef.shape), of_intercept


def null_gradient(work):
    def slope(intercept):
        eta = np.full((1, 1, len(work.y)), intercept) + (0 if work.offset is None else work.offset)
        return np.average(loss_slope(work.family, work.y, eta)[0, 0], weights=work.weights)

    if work.family == "multinomial":
        intercept = np.log(np.unique(work.y, return_counts=True)[1])
    elif work.family in ("responses", "cox"):
        intercept = np.zeros(work.y.shape[1] if work.family == "responses" else 1)
    else:
        intercept = [brentq(slope, -30, 30)]
    return _gradients(work, Fit(np.zeros((1, len(intercept), work.X.shape[1])), np.array([intercept])))[0]


def is_grouped(work):
    return work.penalty == "group_lasso" or work.family == "responses"


def group_weight(work):
    return np.sqrt(GROUP_SIZE) if work.penalty == "group_lasso" else 1.0


def group_norms(work, values):
    """Each coefficient's group's norm."""
    if work.family == "responses":
        return np.linalg.norm(values, axis=1, keepdims=True)
    return np.linalg.norm(values.reshape(len(values), 1, -1, GROUP_SIZE), axis=3).repeat(GROUP_SIZE, axis=2)


def _distance(work, alpha, coef, gradient):
    """From the negative gradient to the penalty's subdifferential, and the threshold to compare that with."""
    size, penalty = np.abs(coef), work.penalty
    threshold = alpha * L1_RATIOS.get(penalty, 1.0)
    if is_grouped(work):
        gradient = gradient + (alpha - threshold) * coef
        threshold, norm = threshold * group_weight(work), group_norms(work, coef)
        pull = group_norms(work, gradient + threshold * coef / np.where(norm > 0, norm, 1))
        return np.where(norm > 0, pull, pull - threshold), threshold
    if penalty == "lq":  # zero is always stationary, for the slope there is infinite
        return np.abs(gradient * (size > 0) + alpha * np.sign(coef) / np.sqrt(size + (size == 0))), alpha
    if penalty == "mcp":
        slope = np.maximum(alpha - size / MCP_GAMMA, 0)
    elif penalty == "scad":
        slope = np.clip((SCAD_GAMMA * alpha - size) / (SCAD_GAMMA - 1), 0, alpha)
    else:
        slope = threshold + (alpha - threshold) * size
    pull = np.abs(gradient + slope * np.sign(coef))
    return np.where(size > 0, pull, (-gradient if work.nonnegative else pull) - threshold), threshold


def kkt_violation(work, fit):
    """The largest over all alphas and columns, as a share of the L1 threshold."""
    work = replace(work, X=work.X.astype(np.float64, copy=False))
    spread = 1.0
    if not isinstance(work.X, np.ndarray):  # the certificate is in units of each column's SD
        spread = np.sqrt(np.asarray(work.X.power(2).mean(axis=0)) - np.asarray(work.X.mean(axis=0)) ** 2)
        spread[spread == 0] = 1.0
    floor = 1e-4 * np.abs(null_gradient(work) / spread).max()
    worst = []
    for start in range(0, len(work.alphas), 10):
        block = slice(start, start + 10)
        part, alpha = Fit(fit.coef[block], fit.intercept[block]), work.alphas[block, None, None]
        gradient, of_intercept = _gradients(work, part)
        distance, threshold = _distance(work, alpha, part.coef, gradient)
        worst.append(
            max(
                (distance / np.maximum(threshold, floor * spread)).max(),
                (np.abs(of_intercept) / threshold[:, 0].clip(floor)).max(),
            )
        )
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
    loss = np.mean((_predictor(work, fit) - work.y) ** 2) / 2
    return float(loss + penalty.sum() / len(alpha))
