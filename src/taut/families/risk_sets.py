"""Who is at risk at each event, and the sums over them that make Cox's partial likelihood."""

import numpy as np

from taut.kernels.layout import END, TERMS, TIES
from taut.support.types import Array

_MOST_TERMS = 4096  # for one time's integer weights; beyond it Efron's sum is taken by the midpoint rule
_WIDEST_RANGE = 500.0  # of predictors whose exponentials, and their squares, share one scale
_NO_DIRECTION = np.empty((0, 0))


class RiskSets:
    """`y` has columns time and event; then, if any, stratum and start.

    A row that starts late is followed by a twin, censored at that start, whose negative risk takes it out
    of the earlier sets.
    """

    def __init__(self, y: Array, weights: Array, efron: bool) -> None:
        self.time, counted = y[:, 0], y[:, 1] * weights
        self.stratum = y[:, 2] if y.shape[1] > 2 else np.zeros(len(y))
        self.events, self.has_twins = counted / weights.sum(), y.shape[1] > 3
        if self.has_twins:
            self.time, self.stratum = np.append(self.time, y[:, 3]), np.tile(self.stratum, 2)
            counted = np.append(counted, 0 * counted)
        self.twin_events = counted / weights.sum()
        order = np.lexsort((-self.time, self.stratum))
        self.order = order.astype(np.uint64)
        opens = np.r_[True, np.diff(self.stratum[order]) != 0]
        self.starts = np.flatnonzero(opens | np.r_[True, np.diff(self.time[order]) != 0])
        counts = ties = np.add.reduceat((counted > 0)[order].astype(np.int64), self.starts)
        if not efron:
            counts = ties = np.minimum(counts, 1)
        elif (weights == np.round(weights)).all() and weights.max() < 1e12:  # repeats tie with themselves
            ties = np.add.reduceat(counted[order], self.starts).astype(np.int64)
        terms = np.minimum(ties, np.maximum(counts, _MOST_TERMS))
        self.times = np.column_stack([np.r_[self.starts[1:], len(order)], terms, ties])
        self.carried = 1.0 - opens[None, self.starts]  # 0 where a time opens its stratum
        self.least_loss = self._least_loss()

    def _least_loss(self) -> float:
        """The loss when each time's events have all of its risk."""
        terms, ties = self.times[:, TERMS], self.times[:, TIES]
        weight = np.add.reduceat(self.twin_events[self.order], self.starts)
        time = np.repeat(np.arange(len(terms)), terms)
        term = np.arange(len(time)) - (np.cumsum(terms) - terms)[time]
        share = (term + 0.5) / terms[time] - 0.5 / ties[time]
        return float((weight[time] / terms[time]) @ np.log(weight[time] * (1 - share)))

    def running_maxima(self, eta: Array) -> Array:
        """For each lane and time, the largest predictor among the rows that have joined its stratum."""
        peaks = np.maximum.reduceat(eta[:, self.order], self.starts, axis=1)
        for stratum in np.split(peaks, np.flatnonzero(self.carried[0] == 0)[1:], axis=1):
            np.maximum.accumulate(stratum, axis=1, out=stratum)
        return peaks


class Risks:
    """The rows' weighted risks under each lane of `eta`, each over a level that keeps it in range."""

    def __init__(self, sets: RiskSets, eta: Array, weights: Array) -> None:
        self.sets, self.n_rows, self.carried = sets, eta.shape[1], sets.carried
        if sets.has_twins:
            eta, weights = np.tile(eta, 2), np.append(weights, -weights)
        top, bottom = eta.max(axis=1, keepdims=True), eta.min(axis=1, keepdims=True)
        self.levels = (top + bottom) / 2  # for all times, or one for each
        self.shifted = eta - self.levels
        if (top - bottom).max() > _WIDEST_RANGE:
            self.levels = sets.running_maxima(np.where(weights == 0, bottom, eta))
            rises = np.diff(self.levels, prepend=self.levels[:, :1])
            self.carried = sets.carried * np.exp(-np.abs(rises))
            self.shifted[:, sets.order] = self.levels.repeat(sets.times[:, END] - sets.starts, axis=1)
            self.shifted = np.minimum(eta - self.shifted, 0.0)
        self.risk = np.exp(self.shifted) * weights

    def _sums(self, direction: Array = _NO_DIRECTION, logs: bool = False) -> tuple[Array, Array, Array]:
        from taut.kernels.cox import risk_sums

        sets, lanes = self.sets, len(direction) or len(self.risk)
        totals, out = np.empty(lanes), np.empty((lanes, self.risk.shape[1]))
        steps = risk_sums(
            sets.order, sets.times, sets.twin_events, self.carried, self.risk, direction, logs, totals, out
        )
        return totals, out[:, : self.n_rows] + out[:, self.n_rows :] if sets.has_twins else out, steps

    def loss(self) -> Array:
        return self._sums(logs=True)[0] - self.shifted @ self.sets.twin_events - self.sets.least_loss

    def expected_events(self) -> Array:
        """Each row's risk times the hazard that it bore."""
        return self._sums()[1]

    def change_in_expected(self, direction: Array) -> Array:
        """The derivative of `expected_events` along each lane of `direction`."""
        return self._sums(np.tile(direction, 2) if self.sets.has_twins else direction)[1]

    def baseline(self) -> Array:
        """Rows of (stratum, event time, log cumulative hazard just after it) for one lane, ascending."""
        sets, steps = self.sets, self._sums()[2]
        first, has_event = sets.order[sets.starts], sets.times[:, TERMS] > 0
        logs = np.log(np.where(has_event, steps, 1.0)) - self.levels[0]
        table = np.column_stack([sets.stratum[first], sets.time[first], logs])[has_event]
        table = table[np.lexsort((table[:, 1], table[:, 0]))]
        for stratum in np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1):
            stratum[:, 2] = np.logaddexp.accumulate(stratum[:, 2])
        return table
