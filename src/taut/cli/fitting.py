"""From a dataset to a chosen linear model, and to an honest measure of its error."""

from dataclasses import replace
from typing import Any

import numpy as np

from taut.cli.dataset import Dataset
from taut.cli.model import Model
from taut.cli.options import Outputs, Source, Validation
from taut.cli.output import publish
from taut.cli.parsing import changed, refuse_unused
from taut.diagnosis import assess_path
from taut.estimators.rules import default_folds
from taut.families import Family, Tweedie
from taut.linear import Solution, cv_path, fit_path
from taut.report.linear import LinearResult
from taut.selection import expected_cost, resolve_metric


def fit_dataset(
    data: Dataset, source: Source, model: Model, validation: Validation, outputs: Outputs
) -> None:
    options = model.options(data.family)
    _check_family(options["family"], data, source, model)
    _check_validation(validation, model)
    if model.is_unpenalized and data.encoding and not (model.no_intercept or model.bounds):
        # With a column for every level, no level's coefficient would be determined.
        data.encoding = replace(data.encoding, reference=True)
    result = _fit(data, model, validation, options | data.arguments() | {"n_jobs": validation.jobs})
    publish(outputs, result.solution, data.metadata | {"costs": result.costs}, result, source.file)


def _fit(data: Dataset, model: Model, validation: Validation, arguments: dict[str, Any]) -> LinearResult:
    """`arguments` are those of `fit_path`, the data among them."""
    strength, rule, assessment = model.strength(), validation.rule, None
    costs = model.costs(list(map(str, np.unique(data.seen)))) if model.cost else None
    metric, cv = _metric(validation.metric, costs), validation.cv(default_folds(data.X, data.groups))
    splitting = {"cv": cv, "groups": data.groups, "metric": metric, "random_state": validation.seed}
    solution = None if strength == "cv" else _without_folds(model, rule, metric, arguments)
    if not model.no_assess:
        alpha = None if solution is None else solution.alpha
        try:
            assessment = assess_path(rule=rule, alpha=alpha, **splitting, **arguments)
        except ValueError as error:  # a fit should not fail only because the rows are too few to split again
            if solution and set(changed(validation)) - {"jobs"}:  # options that nothing else would honour
                raise
            data.notes.append(f"The held-out error could not be measured: {error}")
    curve = assessment.curve if assessment else None
    if solution is None:
        curve = curve or cv_path(**splitting, **arguments)
        solution = curve.solution(rule)
    if model.max_columns is not None and curve and solution.alpha <= curve.values[-1]:
        data.notes.append("The weakest penalty tried was chosen: a larger --max-columns may do better.")
    return LinearResult(
        solution=solution,
        curve=curve,
        assessment=assessment,
        chosen_by=rule if strength == "cv" else strength if isinstance(strength, str) else "user",
        targets=data.targets,
        reason="as asked" if model.family else data.reason,
        notes=[*data.notes, *(solution.schema.notes if solution.schema else ()), *solution.notes],
        roles=data.roles,
        costs=costs,
        y=data.y,
        weights=data.weights,
        strata=data.strata,
    )


def _without_folds(model: Model, rule: str, metric: Any, arguments: dict[str, Any]) -> Solution:
    if not isinstance(strength := model.strength(), str):
        arguments = arguments | {"alphas": [strength]}
        return fit_path(**arguments)[0]
    path = fit_path(**arguments)
    if strength == "budget":
        return path.at(budget=model.budget)
    return path.criterion(strength, metric if strength == "loo" else None).solution(rule)


def _metric(name: str | None, costs: list[list[float]] | None) -> Any:
    if name != "cost":
        return resolve_metric(name or "deviance")
    if costs is None:
        raise ValueError("--metric cost needs --cost.")
    return expected_cost(costs)


def _check_family(family: Family, data: Dataset, source: Source, model: Model) -> None:
    """The engine would refuse most of these too, but could not name the options."""
    if family.couples_rows != source.is_survival:
        raise ValueError("The cox family goes with --time and --event, and no other family does.")
    if source.exposure and not isinstance(family, Tweedie):
        raise ValueError(f"--exposure is for the poisson, gamma and tweedie families, not {family.name}.")
    if data.seen.dtype.kind == "U" and not family.has_classes:
        raise ValueError(
            f"The {family.name} family needs numbers, but {data.reason}, such as {str(data.seen[0])!r}."
        )
    if model.cost and not getattr(family, "has_probabilities", False):
        raise ValueError(f"--cost needs class probabilities, which the {family.name} family does not give.")


def _check_validation(validation: Validation, model: Model) -> None:
    strength = model.strength()
    if strength not in ("cv", "loo") and validation.rule != "best":
        raise ValueError("--rule applies only when --alpha is cv or loo.")
    if strength != "cv" and model.no_assess:
        used = ["jobs", "rule", "metric"] if strength == "loo" else ["jobs"]
        refuse_unused(validation, "for a folder or with --no-assess, unless --alpha is cv", used)
