"""Sums over risk sets, for Cox's partial likelihood.

`order` lists the rows by stratum, then latest first. Each row of `times` describes one distinct time of a
stratum: where its rows end in `order`, whether it opens the stratum, and into how many terms its events
are split. Term r of d leaves the share `(r + 1/2) / d - 1 / (2 * ties)` of the tied events' risk out of
the risk set: Efron's rule when d = ties, and Breslow's when both are 1.
"""

import numpy as np

from taut.kernels.compile import kernel
from taut.support.types import Array

END, OPENS, TERMS, TIES = range(4)


@kernel
def risk_sums(
    order: Array, times: Array, events: Array, risk: Array, direction: Array,
    with_logs: bool, logs: Array, hazard: Array, hazard_change: Array,
) -> Array:  # fmt: skip
    """For each lane of `risk` (weight times exp of the predictor), and event weights `events`:

    `logs` gets the events' weighted sum of log risk-set sizes, and `hazard` each row's cumulative hazard.
    Unless `direction` is empty, `hazard_change` gets the derivative of `hazard` along it.
    Returns the last lane's step in hazard at each time.
    """
    steps = np.zeros((len(times), 4))  # the hazard's step for all rows, and what tied events are spared
    moving = len(direction) > 0
    for lane in range(len(risk)):
        start, total = 0, 0.0
        at_risk = at_risk_change = 0.0
        for t in range(len(times)):
            if times[t, OPENS]:
                at_risk = at_risk_change = 0.0
            tied = tied_change = weight = 0.0
            for position in range(start, times[t, END]):
                i = order[np.uint64(position)]
                change = risk[lane, i] * direction[lane, i] if moving else 0.0
                dies = events[i] > 0
                at_risk, at_risk_change = at_risk + risk[lane, i], at_risk_change + change
                tied, tied_change, weight = (
                    tied + dies * risk[lane, i],
                    tied_change + dies * change,
                    weight + events[i],
                )
            start, terms = times[t, END], times[t, TERMS]
            step = spared = step_change = spared_change = 0.0
            for r in range(terms):
                share = (r + 0.5) / terms - 0.5 / times[t, TIES]
                inverse = 1 / (at_risk - share * tied)
                change = -(at_risk_change - share * tied_change) * inverse * inverse
                step, spared = step + inverse, spared + share * inverse
                step_change, spared_change = step_change + change, spared_change + share * change
            weight /= max(terms, 1)
            for r in range(terms if with_logs else 0):
                total += weight * np.log(at_risk - ((r + 0.5) / terms - 0.5 / times[t, TIES]) * tied)
            steps[t, 0], steps[t, 1] = weight * step, weight * spared
            steps[t, 2], steps[t, 3] = weight * step_change, weight * spared_change
        logs[lane] = total
        cumulative = cumulative_change = 0.0
        for t in range(len(times) - 1, -1, -1):
            cumulative, cumulative_change = cumulative + steps[t, 0], cumulative_change + steps[t, 2]
            for position in range(times[t - 1, END] if t else 0, times[t, END]):
                i = order[np.uint64(position)]
                dies = events[i] > 0
                hazard[lane, i] = cumulative - dies * steps[t, 1]
                if moving:
                    hazard_change[lane, i] = cumulative_change - dies * steps[t, 3]
            if times[t, OPENS]:
                cumulative = cumulative_change = 0.0
    return steps[:, 0]
