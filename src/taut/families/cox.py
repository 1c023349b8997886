"""Cox's proportional hazards."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.families.family import Family, Hessian
from taut.kernels.cox import TERMS, TIES, risk_sums
from taut.support.checks import finite_rows, require
from taut.support.errors import unknown
from taut.support.types import Array

_MOST_TERMS = 4096  # for one time's integer weights; beyond it Efron's sum is taken by the midpoint rule


class RiskSets:
    """Who is at risk at each event. `y` has columns time and event; then, if any, stratum and start.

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
        self._events = counted / weights.sum()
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
        self.times = np.column_stack([np.r_[self.starts[1:], len(order)], opens[self.starts], terms, ties])
        self.least_loss = self._least_loss()

    def _least_loss(self) -> float:
        """The loss when each time's events have all of its risk."""
        terms, ties = self.times[:, TERMS], self.times[:, TIES]
        weight = np.add.reduceat(self._events[self.order], self.starts)
        time = np.repeat(np.arange(len(terms)), terms)
        term = np.arange(len(time)) - (np.cumsum(terms) - terms)[time]
        share = (term + 0.5) / terms[time] - 0.5 / ties[time]
        return float((weight[time] / terms[time]) @ np.log(weight[time] * (1 - share)))

    def _sums(self, risk: Array, direction: Array | None, logs: bool) -> tuple[Array, Array, Array, Array]:
        if self.has_twins:
            risk, direction = np.hstack([risk, -risk]), None if direction is None else np.tile(direction, 2)
        direction = np.empty((0, 0)) if direction is None else direction
        totals, hazard, change = np.empty(len(risk)), np.empty_like(risk), np.empty_like(direction)
        steps = risk_sums(self.order, self.times, self._events, risk, direction, logs, totals, hazard, change)
        return totals, hazard, change, steps

    def sums(self, risk: Array, direction: Array | None = None, logs: bool = False) -> tuple[Array, ...]:
        """The log term of the loss, the hazard that each row bore, and its derivative along `direction`."""
        totals, *borne, _ = self._sums(risk, direction, logs)
        n = risk.shape[1]
        return totals, *(both[:, :n] - both[:, n:] if self.has_twins else both for both in borne)

    def baseline(self, risk: Array) -> Array:
        """Rows of (stratum, event time, cumulative hazard just after it) for one model, ascending."""
        first, steps = self.order[self.starts], self._sums(risk[None], None, False)[3]
        table = np.column_stack([self.stratum[first], self.time[first], steps])[self.times[:, TERMS] > 0]
        table = table[np.lexsort((table[:, 1], table[:, 0]))]
        for stratum in np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1):
            stratum[:, 2] = stratum[:, 2].cumsum()
        return table


def _relative_risk(eta: Array, weights: Array) -> tuple[Array, Array]:
    """The loss ignores a shift of the predictor, so this one keeps the exponentials in range."""
    shifted = eta - (eta.max(axis=1, keepdims=True) + eta.min(axis=1, keepdims=True)) / 2
    return shifted, np.exp(shifted) * weights


class _CoxHessian(Hessian):
    """A diagonal, less a covariance within risk sets that only `times` includes."""

    def __init__(self, sets: RiskSets, risk: Array) -> None:
        self.sets, self.risk = sets, risk
        super().__init__(risk * sets.sums(risk)[1])

    def times(self, direction: Array, rows: slice) -> Array:
        risk = np.broadcast_to(self.risk, direction.shape).copy()
        return self.diagonal * direction + risk * self.sets.sums(risk, direction)[2]


@dataclass(frozen=True)
class Cox(Family):
    """The partial likelihood of right-censored times. `y` has columns time and event (1 or 0).

    With columns start, stop and event, a row is at risk in (start, stop] only: for late entry, and for
    columns that change over time.
    """

    ties: str = "efron"

    name = "cox"
    is_likelihood = True
    couples_rows = True
    has_intercept = False
    may_diverge = True

    def __post_init__(self) -> None:
        if self.ties not in ("efron", "breslow"):
            raise unknown("ties", self.ties, ("efron", "breslow"))

    def encode(self, y: Any, n_rows: int) -> tuple[Array, None]:
        """Columns time and event; for late starts, then a column for the stratum, and the start."""
        names = [str(name).lower() for name in getattr(y, "column_names", getattr(y, "columns", ()))]
        fields = getattr(getattr(y, "dtype", None), "names", None)
        if fields:  # scikit-survival's records, which put a boolean event first
            y = np.column_stack([y[field] for field in sorted(fields, key=lambda f: y[f].dtype == bool)])
        values = finite_rows(y, n_rows, "y")
        if values.shape[1:] not in ((2,), (3,)):
            raise ValueError(
                "For the cox family, y needs columns time and event, or start, stop and event, "
                f"but its shape is {values.shape}."
            )
        *start, time, event = (values[:, ::-1] if names == ["event", "time"] else values).T
        require((event == 0) | (event == 1), event, "y's last column, event,", "0 or 1")
        require(time >= 0, time, "y's time", "zero or positive")
        if not start:
            return np.column_stack([time, event]), None
        require(start[0] < time, start[0], "y's first column, start,", "before its stop")
        return np.column_stack([time, event, 0 * time, start[0]]), None

    def learn(self, y: Array, weights: Array) -> "Cox":
        if not y[:, 1] @ weights > 0:
            raise ValueError("y has no event among the training rows, so the cox family has nothing to fit.")
        return self

    def target(self, y: Array, weights: Array, n_classes: int) -> RiskSets:
        return RiskSets(y, weights, self.ties == "efron")

    def mean(self, eta: Array) -> Array:
        """The relative risk."""
        return np.exp(eta)

    def total_loss(self, y: RiskSets, eta: Array, weights: Array) -> Array:
        shifted, risk = _relative_risk(eta, weights)
        return y.sums(risk, logs=True)[0] - shifted @ y.events - y.least_loss

    def total_gradient(self, y: RiskSets, eta: Array, weights: Array) -> Array:
        risk = _relative_risk(eta, weights)[1]
        risk *= y.sums(risk)[1]
        risk -= y.events
        return risk

    def hessian(self, y: RiskSets, eta: Array, weights: Array) -> Hessian:
        return _CoxHessian(y, _relative_risk(eta, weights)[1])

    def baseline(self, y: RiskSets, eta: Array, weights: Array) -> Array:
        """Rows of (stratum, event time, log cumulative hazard at a predictor of 0) for one model."""
        shifted, risk = _relative_risk(eta[None], weights)
        table = y.baseline(risk[0])
        table[:, 2] = np.log(table[:, 2]) + shifted[0, 0] - eta[0]
        return table
