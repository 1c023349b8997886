"""`PenalizedCox`."""

from dataclasses import dataclass
from typing import Any, Self

from taut.estimators.base import Penalized
from taut.families import Family, resolve_family
from taut.selection import Predictions, resolve_metric
from taut.support.checks import row_weights
from taut.support.types import Array


@dataclass(repr=False, eq=False)
class PenalizedCox(Penalized):
    """A penalized proportional hazards model that chooses its own alpha unless given one.

    `y` has columns time and event. For Breslow's ties, pass `family=taut.families.Cox("breslow")`.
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

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Harrell's C-index, over all comparable pairs of rows."""
        risk = self.predict(X, offset)
        outcomes, weights = (
            self.solution_.family.encode(y, len(risk))[0],
            row_weights(sample_weight, len(risk)),
        )
        return float(resolve_metric("c_index")(outcomes, Predictions(score=risk[None]), weights)[0])
