"""Cox's proportional hazards."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.families.family import Family, Hessian
from taut.families.risk_sets import Risks, RiskSets
from taut.support.checks import finite_rows, require
from taut.support.errors import unknown
from taut.support.types import Array


class _CoxHessian(Hessian):
    """A diagonal, less a covariance within risk sets that only `times` includes."""

    def __init__(self, risks: Risks) -> None:
        self.risks = risks
        super().__init__(risks.expected_events())

    def times(self, direction: Array, rows: slice) -> Array:
        return self.risks.change_in_expected(direction)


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
        return Risks(y, eta, weights).loss()

    def total_gradient(self, y: RiskSets, eta: Array, weights: Array) -> Array:
        gradient = Risks(y, eta, weights).expected_events()
        gradient -= y.events
        return gradient

    def hessian(self, y: RiskSets, eta: Array, weights: Array) -> Hessian:
        return _CoxHessian(Risks(y, eta, weights))
