"""From a dataset to a chosen linear model, and to an honest measure of its error."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.cli.dataset import Dataset
from taut.cli.grouping import changed
from taut.cli.model import Model
from taut.cli.options import Outputs, Source, Validation
from taut.cli.output import command_line, publish
from taut.families import Family, Tweedie
from taut.linear import Path, PathCurve, Solution, cv_path, fit_path
from taut.report.linear import HeldOut, LinearResult
from taut.selection import expected_cost

_FOLDS = 10


@dataclass
class _Fit:
    """The calls that one command makes, with all that they share."""

    data: Dataset
    arguments: dict[str, Any]
    splitting: dict[str, Any]

    def path(self, alpha: float | None = None) -> Path:
        return fit_path(self.data.X, self.data.y, **self.at(alpha))

    def curve(self, alpha: float | None = None) -> PathCurve:
        return cv_path(self.data.X, self.data.y, **self.splitting, **self.at(alpha))

    def at(self, alpha: float | None) -> dict[str, Any]:
        return self.arguments | ({} if alpha is None else {"alphas": [alpha], "alpha_min_ratio": None})


def fit_dataset(
    data: Dataset, source: Source, model: Model, validation: Validation, outputs: Outputs
) -> None:
    strength, arguments = model.strength(), model.arguments(data.family)
    family = arguments["family"]
    _check_family(family, data, source, model)
    costs = model.costs(list(map(str, np.unique(data.y)))) if model.cost else None
    arguments |= {"sample_weight": data.weights, "offset": data.offset, "strata": data.strata}
    arguments |= {"encoding": data.encoding, "n_jobs": validation.jobs}
    splitting = {
        "cv": validation.cv(_default_folds(data)),
        "groups": data.groups,
        "random_state": validation.seed,
    }
    splitting["metric"] = _metric(validation.metric, costs)
    if arguments["penalty"].name == "none" and strength == "cv":
        strength = 0.0
    if strength != "cv" and validation.rule != "best":
        raise ValueError("--rule applies only when cross-validation chooses alpha.")
    fit = _Fit(data, arguments, splitting)
    solution, curve = _choose(fit, strength, model, validation)
    result = LinearResult(
        solution=solution,
        curve=curve,
        chosen_by=validation.rule if strength == "cv" else strength if isinstance(strength, str) else "user",
        targets=data.targets,
        reason="as asked" if model.family else data.reason,
        notes=[*data.notes, *(solution.schema.notes if solution.schema else ())],
        roles=data.roles,
        costs=costs,
    )

    def page() -> str:
        from taut.report.linear_page import linear_page

        whole = curve if curve is None or strength == "cv" or solution.penalty.name == "none" else fit.curve()
        result.held_out = curve and _held_out(fit, curve, solution)
        return linear_page(result, whole, source.file.name, command_line())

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
    if data.y.dtype.kind == "U" and not family.has_classes:
        raise ValueError(
            f"The {family.name} family needs numbers, but {data.reason}, such as {str(data.y[0])!r}."
        )
    if model.cost and not getattr(family, "has_probabilities", False):
        raise ValueError(f"--cost needs class probabilities, which the {family.name} family does not give.")


def _default_folds(data: Dataset) -> int:
    units = len(data.y) if data.groups is None else len(np.unique(data.groups))
    return max(min(_FOLDS, units), 2)


def _metric(name: str | None, costs: list[list[float]] | None) -> Any:
    if name != "cost":
        return name or "deviance"
    if costs is None:
        raise ValueError("--metric cost needs --cost.")
    return expected_cost(costs)


def _choose(
    fit: _Fit, strength: float | str, model: Model, validation: Validation
) -> tuple[Solution, PathCurve | None]:
    """The model, and its cross-validated score: along the whole grid if that is what chose it."""
    if strength == "cv":
        curve = fit.curve()
        return curve.solution(validation.rule), curve
    solution = None
    if isinstance(strength, str):
        path = fit.path()
        solution = (
            path.at(budget=model.budget) if strength == "budget" else path.criterion(strength).solution()
        )
        strength = solution.alpha
    try:
        curve = fit.curve(strength)
    except ValueError as error:  # a fit that needs no folds should not fail for want of them
        if changed(validation).keys() - {"jobs"}:
            raise
        fit.data.notes.append(f"The error could not be cross-validated: {error}")
        return solution or fit.path(strength)[0], None
    return solution or curve.solution(), curve


def _held_out(fit: _Fit, curve: PathCurve, solution: Solution) -> HeldOut:
    data, rows, predicted = fit.data, [], []
    weights = np.ones(len(data.y)) if data.weights is None else data.weights
    for train, test in curve.folds[:10]:
        trained = weights * np.bincount(train, minlength=len(weights))
        refit = fit_path(
            data.X, data.y, **fit.at(solution.alpha) | {"sample_weight": trained, "penalty": solution.penalty}
        )[0]
        X = data.X[test] if refit.schema is None else refit.schema.transform(data.X[test], warn=False)
        rows.append(test)
        predicted.append(refit.predict(X, offset=None if data.offset is None else data.offset[test]))
    at = np.concatenate(rows)
    return HeldOut(data.y[at], np.concatenate(predicted), weights[at])
