"""One fitted linear model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.families import Family
from taut.linear.prediction import predict
from taut.penalties import Penalty
from taut.solver.training import Coefficients
from taut.support.checks import as_numbers, require_length
from taut.support.errors import unknown
from taut.support.summary import Summarized, Summary
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.tables import Schema

_MOST_SHOWN = 30


def names_of(schema: "Schema | None", n_columns: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(n_columns)) if schema is None else tuple(schema.feature_names)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Solution(Summarized):
    """The model at one alpha, in the user's units. It holds no rows."""

    alpha: float
    coef: Array  # (columns,), or (outputs, columns)
    intercept: Any  # a number, or one for each output
    kkt: float  # the certificate
    df: float  # effective degrees of freedom, without the intercept
    deviance_explained: float
    budget: float  # the size of the coefficients, as `Path.at(budget=)` measures it
    column_sd: Array  # of the training rows: `coef * column_sd` compares columns
    family: Family
    penalty: Penalty
    n_rows: int
    has_offset: bool = False
    classes: Array | None = None
    schema: "Schema | None" = None
    factors: Array | None = None  # the garrote's: `coef` over the first estimate
    baseline: Array | None = None  # Cox's: rows of (stratum, event time, log cumulative hazard)
    strata: Array | None = None  # the labels of those strata

    @property
    def feature_names(self) -> tuple[str, ...]:
        return names_of(self.schema, self.coef.shape[-1])

    def predict(self, X: Any, kind: str = "response", offset: Any = None) -> Array:
        """The mean, probability or relative risk of each row; for `kind="link"`, the linear predictor."""
        n_columns = self.coef.shape[-1]
        model = Coefficients(
            np.arange(n_columns), self.coef.reshape(1, -1, n_columns), np.reshape(self.intercept, (1, -1))
        )
        return predict(model, n_columns, self.family, self.schema, self.has_offset, X, kind, offset)[:, 0]

    def survival(self, X: Any, times: Any = None, strata: Any = None, offset: Any = None) -> Array:
        """Cox's chance that each row outlives each of `times`: by default `event_times`."""
        times = self.event_times if times is None else np.atleast_1d(as_numbers(times, "times"))
        if self.baseline is None:
            raise ValueError(f"Survival curves need the cox family, not {self.family.name}.")
        if times.ndim != 1 or np.isnan(times).any():
            raise ValueError("times must be a list of numbers.")
        eta = self.predict(X, "link", offset)
        codes, log_hazard = self._stratum_codes(strata, len(eta)), np.empty((len(eta), len(times)))
        for code in np.unique(codes):
            _, steps, levels = self.baseline[self.baseline[:, 0] == code].T
            log_hazard[codes == code] = np.append(-np.inf, levels)[
                np.searchsorted(steps, times, side="right")
            ]
        return np.exp(-np.exp(np.minimum(log_hazard + eta[:, None], 700.0)))

    @property
    def event_times(self) -> Array:
        """Where Cox's survival curves step."""
        return np.zeros(0) if self.baseline is None else np.unique(self.baseline[:, 1])

    def _stratum_codes(self, strata: Any, n_rows: int) -> Array:
        if (strata is None) != (self.strata is None):
            raise ValueError("strata must be given exactly when the model was fitted with them.")
        if self.strata is None:
            return np.zeros(n_rows)
        labels = np.asarray(strata)
        require_length(labels, n_rows, "strata")
        labels = labels.astype(str) if self.strata.dtype.kind == "U" else labels
        if len(unseen := labels[~np.isin(labels, self.strata)]):
            raise unknown("stratum", unseen.tolist()[0], map(str, self.strata))
        return np.searchsorted(self.strata, labels)

    def summary(self) -> Summary:
        coef, names = np.atleast_2d(self.coef), self.feature_names
        used = np.flatnonzero(coef.any(axis=0))
        lines = [
            f"{self.family.name} {self.penalty.name} at alpha = {self.alpha:.5g}: {len(used)} of {len(names)} columns, "
            f"{self.deviance_explained:.1%} of the deviance explained, certificate {self.kkt:.1e}"
        ]
        shown = used[
            np.argsort(-np.abs(coef[:, used]).max(axis=0) * self.column_sd[used], kind="stable")[:_MOST_SHOWN]
        ]
        if len(shown) < len(used):
            lines.append(f"The {len(shown)} with the largest effect:")
        outputs = [f"y{k}" for k in range(len(coef))] if self.classes is None else self.classes.tolist()
        rows = [("(intercept)", *np.atleast_1d(self.intercept))] if self.family.has_intercept else []
        header = ("", *(["coefficient"] if len(coef) == 1 else map(str, outputs)))
        return Summary(lines, header, rows + [(names[j], *coef[:, j]) for j in shown])
