"""From a dataset to a chosen linear model, and to an honest measure of its error."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from taut.cli.dataset import Dataset
from taut.cli.grouping import changed, refuse_unused
from taut.cli.model import Model
from taut.cli.options import Outputs, Source, Validation
from taut.cli.output import command_line, publish
from taut.diagnosis import Assessment, assess_path
from taut.families import Family, Tweedie
from taut.linear import PathCurve, Solution, cv_path, fit_path
from taut.penalties import RelaxedLasso
from taut.report.linear import LinearResult
from taut.selection import expected_cost, resolve_metric

_FOLDS = 10


def fit_dataset(
    data: Dataset, source: Source, model: Model, validation: Validation, outputs: Outputs
) -> None:
    strength, arguments = model.strength(), model.arguments(data.family)
    family = arguments["family"]
    _check_family(family, data, source, model)
    costs = model.costs(list(map(str, np.unique(_seen(data))))) if model.cost else None
    arguments |= {"sample_weight": data.weights, "offset": data.offset, "strata": data.strata}
    arguments |= {"encoding": data.encoding, "n_jobs": validation.jobs}
    if arguments["penalty"].name == "none" and data.encoding and not (model.no_intercept or model.bounds):
        # With a column for every level, no level's coefficient would be determined.
        arguments["encoding"] = replace(data.encoding, reference=True)
    splitting = {
        "cv": validation.cv(_default_folds(data)),
        "groups": data.groups,
        "random_state": validation.seed,
    }
    splitting["metric"] = _metric(validation.metric, costs)
    if arguments["penalty"].name == "none" and strength == "cv":
        strength = 0.0
    if strength not in ("cv", "loo") and validation.rule != "best":
        raise ValueError("--rule applies only when --alpha is cv or loo.")
    if strength != "cv" and model.no_assess:
        used = ["jobs", "rule", "metric"] if strength == "loo" else ["jobs"]
        refuse_unused(validation, "for a folder or with --no-assess, unless --alpha is cv", used)
    insist = strength != "cv" and bool(changed(validation).keys() - {"jobs"})
    search = _Search(data, arguments, splitting, not model.no_assess, insist)
    solution, curve, assessment = (
        search.cross_validated(validation.rule)
        if strength == "cv"
        else search.fixed(strength, model.budget, validation.rule)
    )
    result = LinearResult(
        solution=solution,
        curve=curve,
        assessment=assessment,
        chosen_by=validation.rule if strength == "cv" else strength if isinstance(strength, str) else "user",
        targets=data.targets,
        reason="as asked" if model.family else data.reason,
        notes=[*data.notes, *(solution.schema.notes if solution.schema else ()), *solution.notes],
        roles=data.roles,
        costs=costs,
    )

    def page() -> str:
        from taut.report.linear_page import linear_page

        return linear_page(result, data.y, data.weights, source.file.name, command_line())

    metadata = data.metadata | {"costs": costs}
    publish(
        outputs,
        model=solution,
        metadata=metadata,
        page=page,
        record=result.record(),
        summary=result.summary(),
    )


def _check_family(family: Family, data: Dataset, source: Source, model: Model) -> None:
    """The engine would refuse most of these too, but could not name the options."""
    if family.couples_rows != (data.family == "cox"):
        raise ValueError("The cox family goes with --time and --event, and no other family does.")
    if source.exposure and not isinstance(family, Tweedie):
        raise ValueError(f"--exposure is for the poisson, gamma and tweedie families, not {family.name}.")
    if _seen(data).dtype.kind == "U" and not family.has_classes:
        raise ValueError(
            f"The {family.name} family needs numbers, but {data.reason}, such as {str(_seen(data)[0])!r}."
        )
    if model.cost and not getattr(family, "has_probabilities", False):
        raise ValueError(f"--cost needs class probabilities, which the {family.name} family does not give.")


def _seen(data: Dataset) -> Any:
    return data.y if data.distinct is None else data.distinct


def _default_folds(data: Dataset) -> int:
    if data.distinct is not None:
        return _FOLDS
    units = len(data.y) if data.groups is None else len(np.unique(data.groups))
    return max(min(_FOLDS, units), 2)


def _metric(name: str | None, costs: list[list[float]] | None) -> Any:
    if name != "cost":
        return resolve_metric(name or "deviance")
    if costs is None:
        raise ValueError("--metric cost needs --cost.")
    return expected_cost(costs)


class _Found(NamedTuple):
    solution: Solution
    curve: PathCurve | None = None
    assessment: Assessment | None = None


@dataclass
class _Search:
    data: Dataset
    arguments: dict[str, Any]  # of `fit_path`
    splitting: dict[str, Any]  # and those that `cv_path` adds
    assess: bool
    insist: bool  # the user gave options that only the assessment can honour

    def cross_validated(self, rule: str) -> _Found:
        assessment = self._assessment(rule=rule)
        curve = (
            assessment.curve
            if assessment
            else cv_path(self.data.X, self.data.y, **self.splitting, **self.arguments)
        )
        return _Found(curve.solution(rule), curve, assessment)

    def fixed(self, strength: float | str, budget: float | None, rule: str) -> _Found:
        X, y, candidates = self.data.X, self.data.y, self.arguments["penalty"].candidates()
        if len(candidates) > 1 and not isinstance(candidates[0], RelaxedLasso):
            raise ValueError("Several values of --l1-ratio need --alpha cv to choose among them.")
        self.arguments["penalty"] = candidates[len(candidates) // 2]  # the middle blend, as in a lone path
        if strength == "budget":
            solution = fit_path(X, y, **self.arguments).at(budget=budget)
        elif isinstance(strength, str):
            metric = self.splitting["metric"] if strength == "loo" else None
            solution = fit_path(X, y, **self.arguments).criterion(strength, metric).solution(rule)
        else:
            single: dict[str, Any] = self.arguments | {"alphas": [strength]}
            solution = fit_path(X, y, **single)[0]
        assessment = self._assessment(alpha=solution.alpha)
        return _Found(solution, assessment.curve if assessment else None, assessment)

    def _assessment(self, **choice: Any) -> Assessment | None:
        """A fit should not fail only because the rows are too few to split once more."""
        if not self.assess:
            return None
        try:
            return assess_path(self.data.X, self.data.y, **choice, **self.splitting, **self.arguments)
        except ValueError as error:
            if self.insist:
                raise
            self.data.notes.append(f"The held-out error could not be measured: {error}")
            return None
