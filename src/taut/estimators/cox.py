"""`PenalizedCox`."""

from dataclasses import dataclass
from typing import Any, Self

from taut.estimators.base import Penalized
from taut.families import Family, resolve_family
from taut.linear.inputs import read_rows
from taut.selection import Predictions, resolve_metric
from taut.support.types import Array


@dataclass(repr=False, eq=False)
class PenalizedCox(Penalized):
    """A penalized proportional hazards model that chooses its own alpha unless given one.

    `y` has columns time and event, or start, stop and event.
    For Breslow's ties, pass `family=taut.families.Cox("breslow")`.
    """

    family: str | Family = "cox"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        offset: Any = None,
        strata: Any = None,
    ) -> Self:
        """Each of `strata` has its own baseline hazard. None of `groups` is on both sides of a split."""
        family = resolve_family(self.family)
        if not family.couples_rows:
            raise ValueError(f"PenalizedCox needs the cox family, not family={family.name!r}.")
        rows = {"sample_weight": sample_weight, "offset": offset, "strata": strata}
        return self._fit(X, y, family, self.metric, groups, **rows)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The log relative hazard: higher means a sooner event."""
        rows = self._rows(X)
        return self.solution_.predict(rows, "link", offset)

    def survival(self, X: Any, times: Any = None, strata: Any = None, offset: Any = None) -> Array:
        """The chance that each row outlives each of `times`: by default `event_times_`."""
        rows = self._rows(X)
        return self.solution_.survival(rows, times, strata, offset)

    @property
    def event_times_(self) -> Array:
        return self.solution_.event_times

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, strata: Any = None
    ) -> float:
        """Harrell's C-index. With `strata`, only rows that share a baseline hazard are compared."""
        y, risk, weights, strata = self._scored(X, y, offset, sample_weight=sample_weight, strata=strata)
        rows = read_rows(self.solution_.family, len(risk), y, weights, None, strata)[0]
        return float(resolve_metric("c_index")(rows.y, Predictions(score=risk[None]), rows.weights)[0])
