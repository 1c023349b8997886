"""Cox's proportional hazards."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.families.family import Family, Hessian
from taut.kernels.cox import END, TERMS, TIES, risk_sums
from taut.support.checks import finite_rows, require
from taut.support.errors import unknown
from taut.support.types import Array

_MOST_TERMS = 4096  # for one time's integer weights; beyond it Efron's sum is taken by the midpoint rule


class RiskSets:
    """Who is at risk at each event. `y` has columns time, event and, if there are strata, their codes."""

    def __init__(self, y: Array, weights: Array, efron: bool) -> None:
        self.time = y[:, 0]
        self.stratum = y[:, 2] if y.shape[1] > 2 else np.zeros(len(y))
        self.events = y[:, 1] * weights / weights.sum()
        order = np.lexsort((-self.time, self.stratum))
        self.order = order.astype(np.uint64)
        opens = np.r_[True, np.diff(self.stratum[order]) != 0]
        self.starts = np.flatnonzero(opens | np.r_[True, np.diff(self.time[order]) != 0])
        counts = ties = np.add.reduceat((self.events > 0)[order].astype(np.int64), self.starts)
        if not efron:
            counts = ties = np.minimum(counts, 1)
        elif (
            weights == np.round(weights)
        ).all() and weights.max() < 1e12:  # repeated rows tie with themselves
            ties = np.add.reduceat((y[:, 1] * weights)[order], self.starts).astype(np.int64)
        terms = np.minimum(ties, np.maximum(counts, _MOST_TERMS))
        self.times = np.column_stack([np.r_[self.starts[1:], len(y)], opens[self.starts], terms, ties])
        self.least_loss = self._least_loss()

    def _least_loss(self) -> float:
        """The loss when each time's events have all of its risk."""
        terms, ties = self.times[:, TERMS], self.times[:, TIES]
        weight = np.add.reduceat(self.events[self.order], self.starts)
        time = np.repeat(np.arange(len(terms)), terms)
        share = (np.arange(len(time)) - (np.cumsum(terms) - terms)[time] + 0.5) / terms[time] - 0.5 / ties[
            time
        ]
        return float((weight[time] / terms[time]) @ np.log(weight[time] * (1 - share)))

    def sums(
        self, risk: Array, direction: Array | None = None, logs: bool = False
    ) -> tuple[Array, Array, Array]:
        """The log term of the loss, each row's cumulative hazard, and its derivative along `direction`."""
        direction = np.empty((0, 0)) if direction is None else direction
        totals, hazard, change = np.empty(len(risk)), np.empty_like(risk), np.empty_like(direction)
        risk_sums(self.order, self.times, self.events, risk, direction, logs, totals, hazard, change)
        return totals, hazard, change

    def baseline(self, risk: Array) -> Array:
        """Rows of (stratum, event time, cumulative hazard just after it) for one model, ascending."""
        first = self.order[self.starts].astype(np.intp)
        # A censored row at an event time bears that time's whole hazard, which tied events do not.
        ghosts = np.column_stack([self.time[first], np.zeros(len(first)), self.stratum[first]])
        order = np.insert(self.order, self.times[:, END], len(risk) + np.arange(len(first), dtype=np.uint64))
        times = self.times.copy()
        times[:, END] += 1 + np.arange(len(times))
        events, risks = np.r_[self.events, ghosts[:, 1]], np.r_[risk, ghosts[:, 1]][None]
        hazard, nothing = np.empty_like(risks), np.empty((0, 0))
        risk_sums(order, times, events, risks, nothing, False, np.empty(1), hazard, nothing)
        table = np.column_stack([ghosts[:, 2], ghosts[:, 0], hazard[0, len(risk) :]])[
            self.times[:, TERMS] > 0
        ]
        return table[np.lexsort((table[:, 1], table[:, 0]))]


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
    """The partial likelihood of right-censored times. `y` has columns time and event (1) or censored (0)."""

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
        names = [str(name).lower() for name in getattr(y, "columns", ())]
        fields = getattr(getattr(y, "dtype", None), "names", None)
        if fields:  # scikit-survival's records, which put a boolean event first
            y = np.column_stack([y[field] for field in sorted(fields, key=lambda f: y[f].dtype == bool)])
        values = finite_rows(y, n_rows, "y")
        if values.shape[1:] != (2,):
            raise ValueError(
                f"y needs columns time and event for the cox family, but its shape is {values.shape}."
            )
        values = values[:, ::-1] if names == ["event", "time"] else values
        require(
            (values[:, 1] == 0) | (values[:, 1] == 1), values[:, 1], "y's second column, event,", "0 or 1"
        )
        require(values[:, 0] >= 0, values[:, 0], "y's first column, time,", "zero or positive")
        return values, None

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
