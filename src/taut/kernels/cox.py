"""Sums over risk sets, for Cox's partial likelihood.

`order` lists the rows by stratum, then latest first. Each row of `times` describes one distinct time of a
stratum: where its rows end in `order`, and into how many terms its events are split.
 Term r of d leaves the share `(r + 1/2) / d - 1 / (2 * ties)` of the tied events' risk out of
the risk set: Efron's rule when d = ties, and Breslow's when both are 1.
"""

import numpy as np
from numpy import uint64

from taut.kernels.compile import kernel
from taut.kernels.layout import END, TERMS, TIES
from taut.support.types import Array


@kernel
def risk_sums(
    order: Array, times: Array, events: Array, carried: Array, risk: Array, direction: Array,
    with_logs: bool, logs: Array, out: Array,
) -> Array:  # fmt: skip
    """For each lane of `risk` (weight times exp of the predictor), and event weights `events`:

    `logs` gets the events' weighted sum of log risk-set sizes. `out` gets each row's risk times its
    cumulative hazard or, unless `direction` is empty, the derivative of that along it. `carried` turns a risk
    at the time before into one on each time's own scale. A single lane of it or of `risk` serves all.
    Returns the last lane's step in hazard at each time.
    """
    steps = np.zeros((len(times), 4))  # the hazard's step for all rows, and what tied events are spared
    moving = len(direction) > 0
    for lane in range(len(out)):
        own, carry = risk[min(lane, len(risk) - 1)], carried[min(lane, len(carried) - 1)]
        start, total = 0, 0.0
        at_risk = at_risk_change = 0.0
        for t in range(len(times)):
            joined = joined_change = tied = tied_change = weight = 0.0
            for position in range(start, times[t, END]):
                i = order[uint64(position)]
                change, dies = own[i] * direction[lane, i] if moving else 0.0, events[i] > 0
                joined, joined_change = joined + own[i], joined_change + change
                tied, tied_change = tied + dies * own[i], tied_change + dies * change
                weight += events[i]
            at_risk, at_risk_change = carry[t] * at_risk + joined, carry[t] * at_risk_change + joined_change
            start, terms = times[t, END], times[t, TERMS]
            step = spared = step_change = spared_change = 0.0
            gap = 1 / max(terms, 1)
            weight, first_share = weight * gap, (gap - 1 / max(times[t, TIES], 1)) / 2
            for r in range(terms):
                share = first_share + r * gap
                inverse = 1 / (at_risk - share * tied)
                change = -(at_risk_change - share * tied_change) * inverse * inverse
                step, spared = step + inverse, spared + share * inverse
                step_change, spared_change = step_change + change, spared_change + share * change
            for r in range(terms if with_logs else 0):
                total += weight * np.log(at_risk - (first_share + r * gap) * tied)
            steps[t, 0], steps[t, 1] = weight * step, weight * spared
            steps[t, 2], steps[t, 3] = weight * step_change, weight * spared_change
        logs[lane] = total
        cumulative = cumulative_change = 0.0
        for t in range(len(times) - 1, -1, -1):
            cumulative, cumulative_change = cumulative + steps[t, 0], cumulative_change + steps[t, 2]
            for position in range(times[t - 1, END] if t else 0, times[t, END]):
                i = order[uint64(position)]
                dies = events[i] > 0
                hazard = cumulative - dies * steps[t, 1]
                if moving:
                    hazard = hazard * direction[lane, i] + cumulative_change - dies * steps[t, 3]
                out[lane, i] = own[i] * hazard
            cumulative, cumulative_change = carry[t] * cumulative, carry[t] * cumulative_change
    return steps[:, 0]
