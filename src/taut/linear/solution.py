"""One fitted linear model."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from taut.families import Family
from taut.linear.prediction import Predictor
from taut.linear.uncertainty import Uncertainty
from taut.penalties import Penalty, Ridge
from taut.support.checks import as_numbers, require_between, require_length
from taut.support.errors import unknown
from taut.support.matrices import is_lazy
from taut.support.summary import Summarized, Summary
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.tables import Schema

_MOST_SHOWN, _MOST_NOTES = 30, 8


def names_of(schema: "Schema | None", n_columns: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(n_columns)) if schema is None else tuple(schema.feature_names)


def notes_of(schema: "Schema | None") -> list[str]:
    """On the columns of a frame that were left out or filled in."""
    notes = [] if schema is None else list(schema.notes)
    more = f"And {len(notes) - _MOST_NOTES} more, in schema.notes."
    return notes if len(notes) <= _MOST_NOTES + 1 else [*notes[:_MOST_NOTES], more]


class StandardErrors(NamedTuple):
    """Shaped like a solution's own. NaN marks what the data cannot tell, or what was not fitted."""

    intercept: Any
    coef: Array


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
    uncertainty: Uncertainty = field(default_factory=lambda: Uncertainty(lack="none was saved"))

    @property
    def feature_names(self) -> tuple[str, ...]:
        return names_of(self.schema, self.coef.shape[-1])

    def predict(self, X: Any, kind: str = "response", offset: Any = None) -> Array:
        """The mean, probability or relative risk of each row; for `kind="link"`, the linear predictor."""
        return self._predictor().predict(X, kind, offset)[:, 0]

    def _predictor(self) -> Predictor:
        width = self.coef.shape[-1]
        coef, intercept = self.coef.reshape(1, -1, width), np.array(self.intercept, ndmin=2)
        return Predictor(slice(None), coef, intercept, width, self.family, self.schema, self.has_offset)

    @property
    def noise_precision(self) -> Any:
        """For least squares, 1 / variance of the noise in each response; `None` if there is no estimate."""
        if not self.family.is_quadratic or self.uncertainty.dispersion is None:
            return None
        with np.errstate(divide="ignore"):
            return self._by_output(1 / self.uncertainty.dispersion)

    def predict_interval(self, X: Any, level: float = 0.95, offset: Any = None) -> tuple[Array, Array]:
        """For least squares, the limits between which each new y falls with chance `level`."""
        require_between(level, 0, np.inf, "level", closed=False)
        if level >= 1:
            raise ValueError(f"level must be below 1, such as 0.95, not {level}.")
        if not self.family.is_quadratic:
            raise ValueError(f"Predictive intervals need the gaussian family, not {self.family.name}.")
        if self.uncertainty.dispersion is None:
            raise ValueError(
                "There are no predictive intervals, since the residuals do not tell the noise: the fit is "
                "saturated, or chose among more columns than rows without shrinking them. Cross-validate."
            )
        if is_lazy(X):
            raise ValueError("Predictive intervals need X in memory. Compute a partition at a time.")
        matrix = self._predictor().encoded(X)
        mean = replace(self, schema=None).predict(matrix, offset=offset)
        half = self.uncertainty.half_width(matrix, level).reshape(mean.shape)
        return mean - half, mean + half

    def standard_errors(self) -> StandardErrors:
        """Of an unpenalized fit, from the inverse of the Fisher information."""
        if (errors := self.uncertainty.standard_errors) is not None:
            return StandardErrors(self._by_output(errors[:, -1]), self._by_output(errors[:, :-1]))
        if self.alpha and self.penalty.shape == Ridge().shape:
            raise ValueError(
                "Ridge is biased, so it has no standard errors. covariance() gives its posterior."
            )
        raise ValueError(f"There are no standard errors, because {self.uncertainty.lack}.")

    def covariance(self) -> Array:
        """Of each output's `coef`: ridge's posterior, or with no penalty the inverse Fisher information."""
        if self.uncertainty.covariance is None:
            raise ValueError(f"There is no covariance, because {self.uncertainty.lack}.")
        return self._by_output(self.uncertainty.covariance)

    def _by_output(self, values: Array) -> Any:
        return values[0] if self.coef.ndim == 1 else values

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
        strength = f"{self.penalty.name} at alpha = {self.alpha:.5g}"
        strength = "with no penalty" if self.penalty.name == "none" else strength
        lines = [
            f"{self.family.name} {strength}: "
            f"{len(used)} of {len(names)} columns, "
            f"{self.deviance_explained:.1%} of the deviance explained, certificate {self.kkt:.1e}",
            *notes_of(self.schema),
            *self.notes,
        ]
        shown = used[
            np.argsort(-np.abs(coef[:, used]).max(axis=0) * self.column_sd[used], kind="stable")[:_MOST_SHOWN]
        ]
        if len(shown) < len(used):
            lines.append(f"The {len(shown)} with the largest effect:")
        outputs = [f"y{k}" for k in range(len(coef))] if self.classes is None else self.classes.tolist()
        return self.table(lines, {j: names[j] for j in shown}, outputs)

    @property
    def notes(self) -> list[str]:
        """On standard errors that are missing."""
        errors = self.uncertainty.standard_errors
        if errors is None or not np.isnan(errors[:, :-1][np.atleast_2d(self.coef) != 0]).any():
            return []
        return [
            "A standard error is missing where other columns can stand in for that one, as they can when a "
            "category has no reference level."
        ]

    def table(self, lines: list[str], shown: dict[int, str], outputs: list[Any]) -> Summary:
        """`lines` above the intercept and the columns `shown`, with standard errors where there are any."""
        numbers = np.column_stack([np.atleast_2d(self.coef), np.atleast_1d(self.intercept)])
        header = ["coefficient"] if len(numbers) == 1 else list(map(str, outputs))
        if (errors := self.uncertainty.standard_errors) is not None:
            numbers = np.stack([numbers, errors], axis=1).reshape(2 * len(numbers), -1)
            header = [title for name in header for title in (name, "SE")]
        shown = {-1: "(intercept)", **shown} if self.family.has_intercept else shown
        return Summary(lines, ("", *header), [(name, *numbers[:, j]) for j, name in shown.items()])
