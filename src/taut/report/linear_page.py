"""The page for a penalized linear model."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from taut.linear import PathCurve
from taut.report.held_out import evidence
from taut.report.linear import LinearResult, described
from taut.report.page import figure, render
from taut.report.wording import listed, number, with_se
from taut.support import style

_MOST_COEFFICIENTS, _MOST_COLUMNS = 500, 500
_ROLES = {
    "target": "what is predicted",
    "start": "the row is at risk only after it",
    "weight": "each row's weight",
    "offset": "added to the linear predictor",
    "exposure": "its log is added to the linear predictor",
    "group": "rows that share a value stayed in one fold",
    "strata": "each value has its own baseline hazard",
    "dropped": "left out on request",
}


class Coefficient(NamedTuple):
    name: str
    output: str  # where there are several: the class or target on which it acts most
    value: float
    effect: float  # of one SD
    bar: float  # as a share of the largest effect


def linear_page(result: LinearResult, file: str, command: str) -> str:
    solution, curve, coefficients = result.solution, result.curve, _coefficients(result)
    found = evidence(result)
    target = result.targets[-1] if solution.family.couples_rows else listed(result.targets)
    model = f"{described(solution.family)} {described(solution.penalty)}"
    return render(
        "linear.html",
        title=f"What predicts {target}",
        subtitle=f"{file} · {solution.n_rows:,} rows · {model}",
        command=command,
        notes=result.notes,
        result=result,
        kept=_kept(result),
        strongest=_strongest(result, coefficients),
        error=found.sentence or _against_baseline(result),
        facts=_facts(result),
        tuning=_tuning_figures(result, curve) if curve and len(curve.values) > 1 else None,
        coefficients=coefficients,
        intercepts=list(zip(result.outputs, np.atleast_1d(solution.intercept).tolist(), strict=False)),
        charts=[
            (figure(chart.draw, "Predictions against held-out rows"), chart.caption) for chart in found.charts
        ],
        columns=_columns(result),
        most_columns=_MOST_COLUMNS,
    )


def _coefficients(result: LinearResult) -> list[Coefficient]:
    columns = result.ranked[:_MOST_COEFFICIENTS]
    outputs = np.abs(result.coef[:, columns]).argmax(axis=0)
    values = result.coef[outputs, columns]
    effects = values * result.solution.column_sd[columns]
    bars = effects / (np.abs(effects).max(initial=0) or 1)
    names = result.outputs if len(result.coef) > 1 else [""]
    return [
        Coefficient(result.name(column), names[output], *numbers)
        for column, output, *numbers in zip(columns, outputs, values, effects, bars, strict=True)
    ]


def _kept(result: LinearResult) -> str:
    used, offered = len(result.ranked), result.coef.shape[1]
    if not used:
        return f"The model uses none of the {offered:,} features, so it predicts the same for every row."
    if used == offered:
        return f"The model uses all {offered:,} features." if used > 1 else "The model has one feature."
    return f"The model uses {used:,} of {offered:,} features."


def _strongest(result: LinearResult, coefficients: list[Coefficient]) -> dict[str, list[str]]:
    """The three strongest features, by what more of each goes with."""
    solution, target = result.solution, result.targets[-1]
    groups: dict[str, list[str]] = {}
    for one in coefficients[:3]:
        level = "higher" if one.value > 0 else "lower"
        if solution.family.couples_rows:
            outcome = f"a {level} risk of {target}"
        elif solution.classes is None:
            outcome = f"{level} {one.output or target}"
        else:
            outcome = f"a {level} chance that {target} is “{one.output or solution.classes[1]}”"
        groups.setdefault(outcome, []).append(one.name)
    return groups


def _against_baseline(result: LinearResult) -> str:
    found = result.assessment
    if found is None or not found.baseline:
        return ""
    change = found.error / found.baseline - 1
    return (
        f"On rows that it had not seen, its {result.metric} was {abs(change):.1%} "
        f"{'higher' if change > 0 else 'lower'} than that of a model with no features."
    )


def _facts(result: LinearResult) -> list[tuple[str, Any, str]]:
    solution, facts = result.solution, []
    if found := result.assessment:
        remark = f"by {result.how_assessed}; {number(found.baseline)} with no features"
        facts.append((f"Held-out {result.metric}", with_se(found.error, found.se), remark))
    if result.tuning_score:
        remark = f"{result.splits}; it chose alpha, so it flatters"
        facts.append(("Tuning score", with_se(*result.tuning_score), remark))
    return [
        *facts,
        ("Strength (alpha)", number(solution.alpha), result.how_chosen),
        ("Certificate", f"{solution.kkt:.0e}", "how far the fit is from exact; 0 is exact"),
    ]


def _tuning_figures(result: LinearResult, curve: PathCurve) -> dict[str, Any]:
    alpha = result.solution.alpha

    def mark(ax: Axes) -> None:
        if curve.values[-1] <= alpha <= curve.values[0]:
            ax.axvline(alpha, color=style.GREEN, lw=6, alpha=0.25, zorder=0)

    def scores(ax: Axes) -> None:
        mark(curve.plot(ax, train=result.has_training_score))
        ax.set_ylabel(result.metric)

    output = int(np.abs(result.coef * result.solution.column_sd).sum(axis=1).argmax())
    return {
        "curve": figure(scores, "Held-out and training error along alpha"),
        "path": figure(lambda ax: mark(curve.path.plot(ax, output=output)), "Coefficients along alpha"),
    }


def _columns(result: LinearResult) -> list[tuple[str, str, str]]:
    schema = result.solution.schema
    roles = [(name, role, _ROLES[role]) for name, role in result.roles.items()]
    return [*sorted(roles, key=lambda row: row[1] != "target"), *(schema.describe() if schema else ())]
