"""Sums over risk sets, for Cox's partial likelihood, eight models at a time.

`order` lists the rows by stratum, then latest first. Each row of `times` describes one distinct time of a
stratum: where its rows end in `order`, and into how many terms its events are split. Term r of d leaves the
share `(r + 1/2) / d - 1 / (2 * ties)` of the tied events' risk out of the risk set: Efron's rule when
d = ties, and Breslow's when both are 1. `carried` turns a risk at the time before into one on each time's own
scale. Tables named for a change hold derivatives along a direction, and are used only when `moving`.
"""

import numpy as np
from numpy import uint64

from taut.kernels.compile import ZERO, kernel, subroutine
from taut.kernels.lanes import (
    LANES,
    add_scaled,
    from_lanes,
    lane_table,
    load,
    log,
    prefetch,
    reciprocal,
    store,
    to_lanes,
    zero,
)
from taut.kernels.layout import END, TERMS, TIES
from taut.support.types import Array

_AHEAD = 16  # rows, which lie all over their table


@subroutine
def _hazard_steps(
    order: Array, times: Array, events: Array, carried: Array, risk: Array, direction: Array, moving: bool,
    with_logs: bool, logs: Array, steps: Array, changes: Array,
) -> None:  # fmt: skip
    """Row 2t of `steps` gets the step in hazard at time t, and the next what tied events are spared of it."""
    start, total = 0, zero()
    at_risk = at_risk_change = zero()
    for t in range(len(times)):
        at_risk = add_scaled(zero(), carried[t], at_risk)
        at_risk_change = add_scaled(zero(), carried[t], at_risk_change)
        tied, tied_change, weight = zero(), zero(), 0.0
        for position in range(start, times[t, END]):
            prefetch(risk, order[min(position + _AHEAD, len(order) - 1)] * LANES)
            i = order[uint64(position)]
            own, event = load(risk, i), events[uint64(i)]
            at_risk, tied = add_scaled(at_risk, 1.0, own), add_scaled(tied, event > 0, own)
            weight += event
            if moving:
                change = add_scaled(zero(), own, load(direction, i))
                at_risk_change = add_scaled(at_risk_change, 1.0, change)
                tied_change = add_scaled(tied_change, event > 0, change)
        start, terms = times[t, END], times[t, TERMS]
        step = spared = step_change = spared_change = zero()
        for r in range(terms):
            share, part = (r + 0.5) / terms - 0.5 / times[t, TIES], weight / terms
            size = add_scaled(at_risk, -share, tied)
            inverse = reciprocal(size)
            step, spared = add_scaled(step, part, inverse), add_scaled(spared, part * share, inverse)
            if with_logs:
                total = add_scaled(total, part, log(size))
            if moving:
                fall = add_scaled(zero(), add_scaled(at_risk_change, -share, tied_change), inverse)
                step_change = add_scaled(step_change, fall, add_scaled(zero(), -part, inverse))
                spared_change = add_scaled(spared_change, fall, add_scaled(zero(), -part * share, inverse))
        store(steps, 2 * t, step)
        store(steps, 2 * t + 1, spared)
        if moving:
            store(changes, 2 * t, step_change)
            store(changes, 2 * t + 1, spared_change)
    store(logs, 0, total)


@subroutine
def _times_hazards(
    order: Array, times: Array, events: Array, carried: Array, steps: Array, changes: Array, direction: Array,
    moving: bool, risk: Array,
) -> None:  # fmt: skip
    cumulative = cumulative_change = zero()
    for t in range(len(times) - 1, -1, -1):
        cumulative = add_scaled(cumulative, 1.0, load(steps, 2 * t))
        if moving:
            cumulative_change = add_scaled(cumulative_change, 1.0, load(changes, 2 * t))
        for position in range(times[t - 1, END] if t else 0, times[t, END]):
            prefetch(risk, order[max(position - _AHEAD, 0)] * LANES)
            i = order[uint64(position)]
            less = -1.0 * (events[uint64(i)] > 0)
            hazard = add_scaled(cumulative, less, load(steps, 2 * t + 1))
            if moving:
                change = add_scaled(cumulative_change, less, load(changes, 2 * t + 1))
                hazard = add_scaled(change, hazard, load(direction, i))
            store(risk, i, add_scaled(zero(), hazard, load(risk, i)))
        cumulative = add_scaled(zero(), carried[t], cumulative)
        cumulative_change = add_scaled(zero(), carried[t], cumulative_change)


@kernel
def risk_sums(
    order: Array, times: Array, events: Array, carried: Array, risk: Array, direction: Array, logs: Array,
    out: Array, steps: Array,
) -> None:  # fmt: skip
    """For each lane of `risk` (weight times exp of the predictor), fill whichever results are not empty.

    `logs` gets the sum of log risk-set sizes, weighted by `events`. `out` gets each row's risk times its
    cumulative hazard or, unless `direction` is empty, the derivative of that along it. `steps` is a table
    with two rows for each time, and is left as `_hazard_steps` fills it.
    """
    n, moving, total = len(order), len(direction) > 0, lane_table(1)
    changes = np.empty(len(steps) * moving)
    for lane in range(0, len(risk), LANES):
        risks = to_lanes(risk, lane, n)
        along = to_lanes(direction, lane, n) if moving else risks
        _hazard_steps(
            order, times, events, carried, risks, along, moving, len(logs) > 0, total, steps, changes
        )
        for k in range(min(LANES, len(logs) - lane)):
            logs[lane + k] = total[k]
        if len(out):
            _times_hazards(order, times, events, carried, steps, changes, along, moving, risks)
            from_lanes(risks, lane, ZERO, n, out)
