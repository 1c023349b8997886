"""The objective and the certificate in plain NumPy, from their definitions and not taut's code."""

import numpy as np
from scipy.optimize import linprog
from scipy.special import expit, softmax


def dense(X):
    return np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=float)


def cox_gradient(y, eta, w, efron, strata):
    """One event time at a time. Integer weights stand for repeated rows."""
    time, event = y.T
    gradient = -w * event
    for stratum, moment in set(zip(strata[event * w > 0], time[event * w > 0], strict=True)):
        at_risk = (strata == stratum) & (time >= moment) & (w > 0)
        dead = at_risk & (time == moment) & (event == 1)
        risk = np.where(at_risk, w * np.exp(np.minimum(eta - eta[at_risk].max(), 0)), 0)
        count = 1 if not efron else int(w[dead].sum()) if (w == w.round()).all() else dead.sum()
        for r in range(count):
            left = risk * (1 - dead * r / count)
            gradient = gradient + w[dead].sum() / count * left / left.sum()
    return gradient[:, None]


def weighted_gradient(family, y, eta, w, strata=None):
    """The derivative of the weighted sum of losses in `eta`, which is (rows, outputs)."""
    name = family.name
    if name == "cox":
        return cox_gradient(y, eta[:, 0], w, family.ties == "efron", 0 * w if strata is None else strata)
    eta, y = eta * (w > 0)[:, None], y.reshape(len(y), -1)
    if name == "gaussian":
        slope = eta - y
    elif name == "huber":
        slope = np.clip(eta - y, -family.delta, family.delta)
    elif name == "binomial":
        slope = np.where(y == 1, -expit(-eta), expit(eta))
    elif name == "squared_hinge":
        slope = -2 * (2 * y - 1) * np.maximum(1 - (2 * y - 1) * eta, 0)
    elif name == "multinomial":
        slope = softmax(eta, axis=1) - (y == np.arange(eta.shape[1]))
    else:
        slope = np.exp((2 - family.power) * eta) - y * np.exp((1 - family.power) * eta * (y > 0))
    return slope * w[:, None]


def penalty_slope(penalty, strength, size):
    """The derivative of one coefficient's penalty in its size; at 0, from the right."""
    name = penalty.name
    if name == "mcp":
        return np.maximum(strength - size / penalty.gamma, 0)
    if name == "scad":
        return np.minimum(strength, np.maximum(penalty.gamma * strength - size, 0) / (penalty.gamma - 1))
    if name == "lq":
        return strength * np.maximum(size, 1e-300) ** (penalty.q - 1)
    if name == "group_lasso":
        return strength * penalty.l1_ratio + 0 * size
    return strength * (l1_share(penalty) + (1 - l1_share(penalty)) * size)


def l1_share(penalty):
    if penalty.name == "elastic_net":
        return penalty.l1_ratio
    return float(penalty.name not in ("ridge", "none") and (penalty.name != "lq" or penalty.q == 1))


def certificates(path, X, y, *, sample_weight=None, offset=None, penalty_factor=None, bounds=None,
                 standardize=True, fit_intercept=True, strata=None, null_intercept=None):  # fmt: skip
    """The KKT violation of each solution of `path`, from its coefficients alone."""
    X = dense(X).astype(np.longdouble)
    (n, p), family, penalty = X.shape, path.family, path.penalty
    w = np.ones(n) if sample_weight is None else np.asarray(sample_weight, float)
    offset = 0.0 if offset is None else offset.reshape(n, -1)
    factor = np.ones(p) if penalty_factor is None else np.array(penalty_factor, float)
    lower, upper = (np.broadcast_to(limit, p) for limit in bounds or (-np.inf, np.inf))
    constant = np.ptp(X[w > 0], axis=0) == 0
    mean = np.where(constant, X[w > 0][0], w @ X / w.sum())
    sd = np.sqrt(w @ (X - mean) ** 2 / w.sum()).astype(float)
    centre = mean if fit_intercept or family.name == "cox" else 0 * mean
    scale = np.where(constant, np.where(mean == 0, 1, abs(mean)), sd).astype(float)
    Z = ((X - centre) / scale).astype(float)
    factor[constant & standardize & np.isfinite(factor)] = 0
    unit = np.ones(p) if standardize else 1 / scale
    included = np.isfinite(factor)
    factor[~included] = 0
    has_intercept = fit_intercept and family.name != "cox"

    def gradients(eta):
        slopes = weighted_gradient(family, np.asarray(y, float), eta + offset, w, strata) / w.sum()
        return slopes.T @ Z, slopes.sum(axis=0)

    intercepts = path.intercept.reshape(len(path), -1)
    null = np.zeros((n, intercepts.shape[1])) + (0 if null_intercept is None else null_intercept)
    largest = abs(gradients(null)[0][:, included]).max(initial=0)
    floor = 1e-4 * largest if largest > 1e-15 else 1e-8  # where it is zero, the definition has no divisor
    for alpha, coef, intercept in zip(
        path.alphas, path.coef.reshape(len(path), -1, p), intercepts, strict=True
    ):
        assert not coef[:, ~included].any()
        assert ((lower <= coef) & (coef <= upper)).all()
        assert has_intercept or not intercept.any()
        eta = (X - mean * (family.name == "cox")) @ coef.T + intercept  # Cox's loss ignores a shift
        gradient, of_intercept = gradients(eta.astype(float))
        b, share = coef * scale, l1_share(penalty)
        by_output = len(b) > 1 and family.grouped and penalty.name != "group_lasso" and share > 0
        slope = unit * penalty_slope(penalty, alpha * factor, unit * abs(b))
        slope = slope - alpha * factor * unit * share * by_output
        threshold, metric, groups = alpha * share * factor * unit, factor * unit, []
        if by_output:
            groups = [(np.s_[:, [j]], alpha * share) for j in np.flatnonzero(factor)]
        elif penalty.name == "group_lasso":
            for label in set(penalty.groups):
                members = np.flatnonzero(
                    (np.array(penalty.groups) == label) & (factor > 0) & (Z[w > 0].any(axis=0))
                )
                weight = alpha * (1 - penalty.l1_ratio) * np.sqrt(len(members))
                threshold[members] = (weight + alpha * penalty.l1_ratio) * metric[members]
                outputs = (
                    [np.s_[:]] if len(b) == 1 or family.grouped else [np.s_[k : k + 1] for k in range(len(b))]
                )
                groups += [((some, members), weight) for some in outputs if len(members)]
        for at, weight in groups:
            if b[at].any():
                slope[at] += weight * metric[at[1]] ** 2 * abs(b[at]) / np.linalg.norm(metric[at[1]] * b[at])
        near = 1e-14 * abs(coef)
        rising = np.where(coef < upper - near, -gradient - np.where(b >= 0, slope, -slope), 0)
        falling = np.where(coef > lower + near, gradient - np.where(b <= 0, slope, -slope), 0)
        distance = np.maximum(np.maximum(rising, falling), 0) * included
        for at, weight in groups:
            if not b[at].any() and distance[at].any():
                distance[at] *= max(1 - weight / np.linalg.norm(distance[at] / metric[at[1]]), 0)
        divisor = np.maximum(np.where(factor > 0, threshold, alpha * share), floor)
        assert np.isfinite(distance).all()  # `max` would pass over a NaN
        yield max(
            (distance / divisor).max(), has_intercept * abs(of_intercept).max() / max(alpha * share, floor)
        )


def is_separated(
    X, y, family, free, *, sample_weight=None, bounds=None, fit_intercept=True, strata=None, **_
):
    """Whether the `free` columns can lower the loss for ever, by a linear program for such a direction."""
    if family.name not in ("binomial", "multinomial", "poisson", "tweedie", "cox") or not free.any():
        return False
    kept = np.ones(len(y), bool) if sample_weight is None else sample_weight > 0
    Z, y, strata = dense(X)[kept][:, free], y[kept], (0 * kept if strata is None else strata)[kept]
    Z = Z - Z[0] * (fit_intercept or family.name == "cox")
    Z = np.column_stack([Z / np.maximum(abs(Z).max(axis=0), 1e-300), np.full(len(Z), float(fit_intercept))])
    lower, upper = (np.broadcast_to(limit, len(free))[free] for limit in bounds or (-np.inf, np.inf))
    cone = np.column_stack([np.where(np.isinf(limit), limit, 0) for limit in (lower, upper)])
    cone = np.vstack([cone, [-np.inf, np.inf]])
    if bounds is None:  # the same predictors, from columns that the program can tell apart
        left, sizes, _ = np.linalg.svd(Z, full_matrices=False)
        Z, cone = left * (sizes > 1e-12 * sizes[0]), cone[: len(sizes)]
    level = Z[:0]
    if family.name == "binomial":
        gains = Z * (2 * y - 1)[:, None]
    elif family.name == "multinomial":
        classes = np.eye(y.max() + 1)
        gains = np.array(
            [np.kron(z, classes[k] - other) for z, k in zip(Z, y, strict=True) for other in classes]
        )
        cone, level = cone.repeat(len(classes), axis=0), gains[:0]
    elif family.name == "cox":
        dead, other = np.nonzero((y[:, 1:] == 1) & (y[:, 0] >= y[:, :1]) & (strata == strata[:, None]))
        gains = Z[dead] - Z[other]
    else:
        gains, level = -Z[y == 0], Z[y > 0]
    limits = np.repeat([1.0, 0.0], len(gains))
    best = linprog(-gains.sum(axis=0), np.vstack([gains, -gains]), limits, level, np.zeros(len(level)), cone)
    return best.fun < -0.5  # a direction can be lengthened until some row gains 1
