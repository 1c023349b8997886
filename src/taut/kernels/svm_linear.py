"""The linear SVM's loops: dual coordinate descent, and the row-by-row part of an interior-point step."""

import numpy as np

from taut.kernels.compile import kernel
from taut.support.types import Array


@kernel
def descend(
    values: Array,
    columns: Array,
    starts: Array,
    ends: Array,
    target: Array,
    weights: Array,
    dual: Array,
    raw: Array,
    shrink: Array,
    coef: Array,
    centre: Array,
    sizes: Array,
    ridge: float,
    tolerance: float,
    budget: float,
) -> float:
    """Maximize over one dual at a time until the rows' gaps sum to `tolerance`. Return the entries visited.

    The rows are in CSR form, or dense if `columns` is empty. `coef` is `raw`, soft-thresholded by
    `shrink` unless that is empty. The free columns have a ridge about `centre`, which follows them after
    each sweep: the method of multipliers for their equality constraints.
    """
    count, dense = len(dual), len(columns) == 0
    order, step, last = np.empty(count, np.intp), np.empty(count), np.empty(count)
    for i in range(count):
        square = 1e-100
        for k in range(starts[i], ends[i]):
            square += values[k] * values[k]
        order[i], step[i], last[i] = i, ridge / square, 0.0
    seed, spent, far, momentum = 1, 0.0, np.inf, 0.0
    while spent < budget:
        for place in range(count):  # a fixed order of rows converges far more slowly
            seed = (seed * 48271) % 2147483647
            pick = (seed * (place + 1)) >> 31
            order[place], order[pick] = order[pick], order[place]
        gap, gain, worst, kept = 0.0, 0.0, 0.0, 0
        for place in range(count):
            i = order[place]
            first, end, shortfall = starts[i], ends[i], target[i]
            if dense:
                for k in range(end - first):
                    shortfall -= values[first + k] * coef[k]
            else:
                for k in range(first, end):
                    shortfall -= values[k] * coef[columns[k]]
            spent += end - first + 20.0
            moved = min(max(dual[i] + shortfall * step[i] + momentum * last[i], 0.0), weights[i])
            change = last[i] = moved - dual[i]
            if change == 0 and abs(shortfall) > far:
                continue
            order[kept] = i
            kept += 1
            if change == 0:
                continue
            gap += weights[i] * max(shortfall, 0.0) - dual[i] * shortfall
            gain += change * (shortfall - change / (2 * step[i]))
            dual[i], worst, factor = moved, max(worst, abs(shortfall)), change / ridge
            if len(shrink):
                for k in range(first, end):
                    j = k - first if dense else np.uint64(columns[k])
                    raw[j] += factor * values[k]
                    coef[j] = raw[j] - min(max(raw[j], -shrink[j]), shrink[j])
            elif dense:
                for k in range(end - first):
                    coef[k] += factor * values[first + k]
            else:
                for k in range(first, end):
                    coef[columns[k]] += factor * values[k]
        # Momentum gains most where rows nearly depend on each other. It grows until a sweep loses ground.
        count, far, momentum = kept, worst, momentum + (0.6 - momentum) / 8 if gain > 0 else momentum / 2
        for f in range(len(centre)):
            drift = coef[f] - centre[f]
            gap += ridge * abs(drift) * (abs(coef[f]) + 1 / sizes[f])
            centre[f] = coef[f]
            raw[f] = coef[f] = coef[f] + drift
        if gap <= tolerance or count == 0:
            break
    return spent


@kernel
def both_products(
    values: Array,
    columns: Array,
    starts: Array,
    ends: Array,
    coef: Array,
    dual: Array,
    shortfall: Array,
    pull: Array,
) -> None:
    """`shortfall -= matrix @ coef` and `pull += dual @ matrix`, reading the matrix once."""
    for i in range(len(dual)):
        first, end, margin, factor = starts[i], ends[i], 0.0, dual[i]
        if len(columns):
            for k in range(first, end):
                margin += values[k] * coef[columns[k]]
            for k in range(first, end if factor else first):
                pull[columns[k]] += factor * values[k]
        else:
            for k in range(end - first):
                margin += values[first + k] * coef[k]
                pull[k] += factor * values[first + k]
        shortfall[i] -= margin


# An interior point has four rows. `share` is a dual over its weight and `rest` is one less that;
# `loss - slack` is the shortfall. On the central path `share * slack = rest * loss = mu / weight`.


@kernel
def linearize(
    point: Array, shortfall: Array, weights: Array, move: Array, mu: float, curvature: Array, aim: Array
) -> None:
    """Newton's model of each dual: it becomes `aim - curvature * (the rise of its margin)`.

    `move` is the predictor, whose second-order term is corrected for; or zero. It is left holding the
    changes that the two products are to make, for `advance`.
    """
    for k in range(len(weights)):
        share, rest, slack, loss = point[0, k], point[1, k], point[2, k], point[3, k]
        move[1, k] = mu / weights[k] - share * slack - move[0, k] * move[1, k]
        move[2, k] = mu / weights[k] - rest * loss + move[0, k] * move[2, k]
        curvature[k] = weights[k] / (loss / rest + slack / share)
        wanted = shortfall[k] - loss + slack - move[2, k] / rest + move[1, k] / share
        aim[k] = weights[k] * share + curvature[k] * wanted


@kernel
def advance(point: Array, dual: Array, weights: Array, move: Array, commit: bool) -> tuple[float, float]:
    """Fill `move` with the changes of share, slack and loss that go with Newton's `dual`.

    Return the longest step that stays inside, and the weighted sum of the products after it.
    """
    overshoot = np.int64(0)  # a float's bits, since an integer maximum vectorizes
    for k in range(len(weights)):
        share, rest, slack, loss = point[0, k], point[1, k], point[2, k], point[3, k]
        change = dual[k] / weights[k] - share
        move[0, k] = change
        move[1, k] = (move[1, k] - slack * change) / share
        move[2, k] = (move[2, k] + loss * change) / rest
        for ratio in (change / share, -change / rest, move[1, k] / slack, move[2, k] / loss):
            overshoot = np.maximum(overshoot, np.float64(-ratio).view(np.int64))
    step = 0.995 / max(np.int64(overshoot).view(np.float64), 0.995)
    gap = 0.0
    for k in range(len(weights)):
        share, rest = point[0, k] + step * move[0, k], point[1, k] - step * move[0, k]
        slack, loss = point[2, k] + step * move[1, k], point[3, k] + step * move[2, k]
        gap += weights[k] * (share * slack + rest * loss)
        if commit:
            point[0, k], point[1, k], point[2, k], point[3, k] = share, rest, slack, loss
    return step, gap


@kernel
def signed_rows(
    values: Array, columns: Array, starts: Array, ends: Array, signs: Array, places: Array, scale: Array,
    intercept: float, out: Array, out_columns: Array, out_starts: Array,
) -> None:  # fmt: skip
    """Copy CSR rows, times their `signs` and their columns' `scale`, behind an `intercept` unless that is 0.

    Each column goes to its entry of `places`, or is left out if that is negative.
    """
    count = 0
    for i in range(len(signs)):
        if intercept:
            out[count], out_columns[count] = signs[i] * intercept, 0
            count += 1
        for k in range(starts[i], ends[i]):
            if places[columns[k]] >= 0:
                out[count], out_columns[count] = signs[i] * values[k] * scale[columns[k]], places[columns[k]]
                count += 1
        out_starts[i + 1] = count


@kernel
def add_outer_products(
    values: Array, columns: Array, starts: Array, ends: Array, weights: Array, gram: Array
) -> None:
    """Add the weighted Gram matrix of sorted CSR rows to the lower triangle of `gram`."""
    for i in range(len(weights)):
        for a in range(starts[i], ends[i]):
            j, factor = columns[a], weights[i] * values[a]
            for b in range(starts[i], a + np.uint64(1)):
                gram[j, columns[b]] += factor * values[b]
