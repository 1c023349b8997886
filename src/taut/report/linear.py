"""What `taut fit` found in a table."""

from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np

from taut.diagnosis import Assessment
from taut.linear import PathCurve, Solution
from taut.report import Result
from taut.report.wording import listed, number, with_se
from taut.support.summary import Summary
from taut.support.types import Array

_MOST_PRINTED = 30
_CHOSEN_BY = {
    "best": "the best score in cross-validation",
    "one_se": "the simplest within one SE of the best in cross-validation",
    "user": "as given",
    "budget": "to meet the budget",
    "loo": "by leave-one-out",
    "evidence": "by the evidence",
}


@dataclass(kw_only=True, repr=False)
class LinearResult(Result):
    solution: Solution
    curve: PathCurve | None
    assessment: Assessment | None
    chosen_by: str  # a rule, a criterion, "budget" or "user"
    targets: list[str]
    reason: str  # for the family
    notes: list[str]
    roles: dict[str, str]  # of the columns that are not predictors
    costs: list[list[float]] | None
    y: Array  # of all rows, as are the next two: a page sets held-out predictions against them
    weights: Array | None
    strata: Array | None

    @cached_property
    def coef(self) -> Array:
        return np.atleast_2d(self.solution.coef)

    @cached_property
    def ranked(self) -> Array:
        """The columns in use, by the size of the effect of one SD."""
        used = np.flatnonzero(self.coef.any(axis=0))
        effects = np.abs(self.coef[:, used]).max(axis=0) * self.solution.column_sd[used]
        return used[np.argsort(-effects, kind="stable")]

    @property
    def outputs(self) -> list[str]:
        """A name for each row of `coef`, where there are several."""
        return self.targets if self.solution.classes is None else list(map(str, self.solution.classes))

    def name(self, column: int | np.integer) -> str:
        return f"x{column}" if self.solution.schema is None else self.solution.schema.feature_names[column]

    @property
    def metric(self) -> str:
        name = self.curve.metric.name if self.curve else "deviance"
        is_mse = name == "deviance" and self.solution.family.is_quadratic
        return "MSE" if is_mse else {"c_index": "C-index"}.get(name, name.upper() if len(name) == 3 else name)

    @property
    def tuning_score(self) -> tuple[float, float] | None:
        """The cross-validated score that chose alpha, and its standard error."""
        if self.curve is None or self.chosen_by not in ("best", "one_se"):
            return None
        at = self.curve.index(self.chosen_by)
        return self.curve.mean[at], self.curve.se[at]

    @property
    def how_assessed(self) -> str:
        if self.tuning_score:
            return "nested cross-validation"
        return "cross-validation" + ", with alpha as chosen from all rows" * (self.chosen_by != "user")

    @property
    def has_training_score(self) -> bool:
        """Cox's deviance on training rows is on another scale than on held-out ones."""
        return not (self.solution.family.couples_rows and self.metric == "deviance")

    @property
    def verdict(self) -> str | None:
        """With no other alpha to compare, only a lack of signal can be told."""
        found = self.assessment
        return (
            found.verdict if found and (len(found.curve.values) > 1 or found.verdict == "no signal") else None
        )

    @property
    def how_chosen(self) -> str:
        return _CHOSEN_BY.get(self.chosen_by, f"by {self.chosen_by.upper()}")

    @property
    def splits(self) -> str:
        count = len(self.curve.fold_scores) if self.curve else 0
        return "one hold-out" if count == 1 else f"{count} folds"

    @property
    def scale(self) -> str:
        """What a coefficient adds to."""
        family, classes = self.solution.family, self.solution.classes
        if family.couples_rows:
            return f"the log hazard of {self.targets[-1]}"
        if classes is None:
            return ("" if family.is_location else "the log of the expected ") + listed(self.targets)
        if len(self.coef) > 1:
            return "each class's log odds against the others"
        what = "log odds of" if getattr(family, "has_probabilities", False) else "margin for"
        return f"the {what} {self.targets[0]} = {classes[1]}"

    def summary(self) -> Summary:
        solution, shown = self.solution, self.ranked[:_MOST_PRINTED]
        facts = {
            "Family": f"{described(solution.family)}, {'since ' * (self.reason != 'as asked')}{self.reason}",
            "Penalty": f"{described(solution.penalty)}, alpha = {solution.alpha:.5g} ({self.how_chosen})",
            "Rows": f"{solution.n_rows:,}",
            "Features": f"{len(self.ranked):,} in use, of {self.coef.shape[1]:,}",
        }
        if found := self.assessment:
            baseline = f"{number(found.baseline)} with no features"
            facts["Held out"] = (
                f"{self.metric} {with_se(found.error, found.se)}, against {baseline} ({self.how_assessed})"
            )
        if self.tuning_score:
            facts["Tuning score"] = (
                f"{self.metric} {with_se(*self.tuning_score)} ({self.splits}; it chose alpha, so it flatters)"
            )
        if found and self.verdict:
            facts["Verdict"] = f"{self.verdict}. {found.next_step}"
        gap = "duality gap" if solution.family.name == "hinge" else "KKT violation"
        facts["Certificate"] = f"{solution.kkt:.1e} ({gap})"
        lines = [f"{label:<14}{text}" for label, text in facts.items()]
        lines += ["", *(f"Note: {note}" for note in self.notes)] if self.notes else []
        lines += ["", f"Coefficients, in the columns' own units, add to {self.scale}:"]
        if len(shown) < len(self.ranked):
            lines[-1] = lines[-1][:-1] + f". The {len(shown)} strongest (--json has all):"
        return solution.table(lines, {j: self.name(j) for j in shown}, self.outputs)

    def page(self, file: str, command: str) -> str:
        from taut.report.linear_page import linear_page

        return linear_page(self, file, command)

    def record(self) -> dict[str, Any]:
        solution = self.solution

        def by_output(values: Any) -> Any:
            return values[0] if len(values) == 1 else dict(zip(self.outputs, values, strict=True))

        assessed = ["error", "se", "baseline"] + ["train_error"] * self.has_training_score
        # svmlight may number its columns in the millions, with most of them absent.
        columns = np.sort(self.ranked) if solution.schema is None else np.arange(self.coef.shape[1])
        values, errors = self.coef[:, columns].T.tolist(), solution.uncertainty.standard_errors
        return {
            "family": solution.family.name,
            "family_reason": self.reason,
            "family_options": _options(solution.family),
            "penalty": solution.penalty.name,
            "penalty_options": _options(solution.penalty),
            "targets": self.targets,
            "classes": solution.classes,
            "n_rows": solution.n_rows,
            "n_features": self.coef.shape[1],
            "n_nonzero": len(self.ranked),
            "alpha": solution.alpha,
            "chosen_by": self.chosen_by,
            "metric": self.curve and self.curve.metric.name,
            "tuning_score": self.tuning_score and self.tuning_score[0],
            "tuning_se": self.tuning_score and self.tuning_score[1],
            "held_out": self.assessment and {name: getattr(self.assessment, name) for name in assessed},
            "verdict": self.verdict,
            "kkt": solution.kkt,
            "df": solution.df,
            "deviance_explained": solution.deviance_explained,
            "intercept": by_output(np.atleast_1d(solution.intercept)),
            "coefficients": {self.name(j): by_output(row) for j, row in zip(columns, values, strict=True)},
            "curve": self.curve
            and {"alpha": self.curve.values, "mean": self.curve.mean, "se": self.curve.se},
            "standard_errors": None
            if errors is None
            else {
                "(intercept)": by_output(errors[:, -1]),
                **{self.name(j): by_output(errors[:, j]) for j in columns},
            },
            "notes": self.notes,
        }


def _options(choice: Any) -> dict[str, Any]:
    names = [field.name for field in fields(choice) if field.init] if is_dataclass(choice) else []
    return {name: getattr(choice, name) for name in names if getattr(choice, name) is not None}


def described(choice: Any) -> str:
    """A family or penalty with its numbers and settings."""
    options = [
        f"{name} {number(value)}" for name, value in _options(choice).items() if not isinstance(value, bool)
    ]
    return choice.name.replace("_", " ") + (f" ({', '.join(options)})" if options else "")
