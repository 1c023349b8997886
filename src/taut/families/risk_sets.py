"""Who is at risk at each event, and the sums over them that make Cox's partial likelihood."""

import numpy as np

from taut.families.exponential import exp
from taut.kernels.layout import END, TERMS, TIES
from taut.support.types import Array

_MOST_TERMS = 4096  # for one time's integer weights; beyond it Efron's sum is taken by the midpoint rule
_FARTHEST = 250.0  # from its level, for a predictor's exponential and the square of that to be in range
_NONE = np.empty((0, 1))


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
        self.order = order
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
        self.shifted, self.levels = eta, np.zeros((len(eta), 1))  # for all times, or one for each
        if (top - bottom).max() > 2 * _FARTHEST:
            self.levels = sets.running_maxima(np.where(weights == 0, bottom, eta))
            rises = np.diff(self.levels, prepend=self.levels[:, :1])
            self.carried, levels = sets.carried * np.exp(-np.abs(rises)), np.empty_like(eta)
            levels[:, sets.order] = self.levels.repeat(sets.times[:, END] - sets.starts, axis=1)
            self.shifted = np.minimum(eta - levels, 0.0)
        elif max(top.max(), -bottom.min()) > _FARTHEST / 10:
            self.levels = (top + bottom) / 2
            self.shifted = eta - self.levels
        self.risk = exp(self.shifted)
        self.risk *= weights

    def _sums(
        self, risk: Array, direction: Array = _NONE, logs: Array = _NONE[:, 0], out: Array = _NONE
    ) -> Array:
        """Fill `logs` and `out`, and return the first lane's step in hazard at each time."""
        from taut.kernels.cox import LANES, risk_sums

        sets, steps = self.sets, np.empty(2 * LANES * len(self.sets.times))
        for lane, carried in enumerate(self.carried):  # lanes go together unless their scales differ
            own = slice(lane, lane + 1) if len(self.carried) > 1 else slice(None)
            risk_sums(
                sets.order,
                sets.times,
                sets.twin_events,
                carried,
                risk[own],
                direction[own],
                logs[own],
                out[own],
                steps,
            )
        return steps[:: 2 * LANES]

    def _by_row(self, risk: Array, direction: Array = _NONE) -> Array:
        self._sums(risk, direction, out=(out := np.empty_like(risk)))
        return out[:, : self.n_rows] + out[:, self.n_rows :] if self.sets.has_twins else out

    def loss(self) -> Array:
        self._sums(self.risk, logs=(logs := np.empty(len(self.risk))))
        return logs - self.shifted @ self.sets.twin_events - self.sets.least_loss

    def expected_events(self) -> Array:
        """Each row's risk times the hazard that it bore."""
        return self._by_row(self.risk)

    def change_in_expected(self, direction: Array) -> Array:
        """The derivative of `expected_events` along each lane of `direction`."""
        direction = np.tile(direction, 2) if self.sets.has_twins else direction
        return self._by_row(np.broadcast_to(self.risk, direction.shape).copy(), direction)

    def baseline(self) -> Array:
        """Rows of (stratum, event time, log cumulative hazard just after it) for one lane, ascending."""
        sets, steps = self.sets, self._sums(self.risk)
        first, has_event = sets.order[sets.starts], sets.times[:, TERMS] > 0
        logs = np.log(np.where(has_event, steps, 1.0)) - self.levels[0]
        table = np.column_stack([sets.stratum[first], sets.time[first], logs])[has_event]
        table = table[np.lexsort((table[:, 1], table[:, 0]))]
        for stratum in np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1):
            stratum[:, 2] = np.logaddexp.accumulate(stratum[:, 2])
        return table
