"""From held-out scores to a verdict and a next step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from taut.diagnosis.evidence import DOUBT_OF_GAIN, Evidence
from taut.selection import Curve, Metric
from taut.support import style
from taut.support.summary import Summarized, Summary
from taut.support.types import Array
from taut.tuning.result import as_values, shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RIDGE = "a ridge penalty with alpha={}"  # the remedy for a linear model that has none
# Doubt understates the chance of a small gain on noise, since each row also helps to predict the others.
_DOUBT_OF_SIGNAL = 0.0005
# A share of the baseline's error removed, and the doubt allowed.
_LARGE_SIGNAL = ((0.25, 0.005), (0.4, 0.025))
# A gain as a share of the error, or of the lead over the baseline if that is less, and the doubt allowed.
_WORTH_CHANGING = ((0.05, DOUBT_OF_GAIN), (0.2, 0.15))
_ELSEWHERE = "more rows, better columns or another kind of model"


class Lever(NamedTuple):
    """Other `values` of one regularizer, simplest first. The model in hand is at `position` among them."""

    param: str
    values: Sequence[Any]
    position: float
    held_out: Evidence
    train: Array
    remedy: str | None = None  # where `param` belongs to another model: what to call a value, as a template

    def curve(self) -> Curve:
        values, metric = as_values(self.values), self.held_out.metric
        curve = Curve.from_scores(
            self.held_out.fold_scores, param=self.param, values=values, train=self.train, metric=metric
        )
        return replace(curve, se=self.held_out.se)


@dataclass(repr=False, eq=False, kw_only=True)
class Assessment(Summarized):
    """How a model does on rows that played no part in fitting or tuning it, and what to do about it."""

    metric: Metric
    error: float
    se: float
    train_error: float
    baseline: float  # the held-out score of ignoring X
    verdict: str  # "underfitting", "overfitting", "about right" or "no signal"
    reason: str
    next_step: str
    rows: Array  # the positions in X of the rows that were held out
    predictions: Array  # for those rows
    suggestion: dict[str, Any] = field(default_factory=dict)  # for `set_params`
    curve: Any = None  # a `Curve` along the regularizer that the verdict rests on
    tuning_score: float | None = None  # what tuning itself reported, which flatters

    def summary(self) -> Summary:
        rows = [
            ("held out", self.error, f"± {self.se:.2g}"),
            ("training", self.train_error, ""),
            ("baseline", self.baseline, "held out, ignoring X"),
        ]
        if self.tuning_score is not None:
            rows.append(("tuning score", self.tuning_score, "optimistic: it chose the model"))
        lines = [f"{self.verdict.capitalize()}. {self.reason}", self.next_step]
        return Summary(lines, ("", self.metric.name, ""), rows)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Training against held-out score along the regularizer, with this model's and the baseline's."""
        if self.curve is None:
            ax = style.axes(ax)
            ax.axhline(self.train_error, color=style.ORANGE, label="training")
            ax.set(xticks=[], ylabel=style.literal(self.metric.name))
        else:
            ax = self.curve.plot(ax)
        ax.axhline(self.error, color=style.RED, lw=1.2, ls="-.", label="this model, held out")
        ax.axhline(self.baseline, color=style.GREY, lw=1.2, label="baseline")
        ax.set_title(self.verdict.capitalize())
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
        return ax


def judge(
    model: Evidence, baseline: Evidence, levers: Sequence[Lever], stake: float | None = None, **fields: Any
) -> Assessment:
    """Would moving a lever lower the held-out error? `fields` are those of `Assessment` that scores lack.

    A gain over the baseline is large or small beside `stake`, by default the baseline's error.
    """
    metric, error, base = model.metric, float(model.mean[0]), float(baseline.mean[0])
    if np.isnan(error) or np.isnan(base):
        raise ValueError(f"The held-out {metric.name} is not a number in any fold. Try fewer folds.")
    rivals = [lever.held_out.fairly_chosen() for lever in levers]
    skilled, *hopeful = (_has_skill(one, baseline, stake or abs(base)) for one in (model, *rivals))
    gains = {
        k: rival.gain_over(model).size
        for k, rival in enumerate(rivals)
        if (skilled or hopeful[k]) and _improves(rival, model, base, skilled)
    }
    lever = levers[max(gains, key=gains.__getitem__, default=0)] if levers else None
    scores = f"The held-out {metric.name} is {error:.4g} against the baseline's {base:.4g}"
    if lever and gains:
        words = _steady(lever, scores) if lever.held_out.best() == lever.position else _change(lever, error)
    else:
        words = _keep(levers, scores) if skilled or any(hopeful) else _give_up(scores)
    fields = {"curve": lever.curve() if lever else None, **words, **fields}
    return Assessment(metric=metric, error=error, se=float(model.se[0]), baseline=base, **fields)


def _has_skill(model: Evidence, baseline: Evidence, stake: float) -> bool:
    gain = model.gain_over(baseline)
    if gain.doubt < _DOUBT_OF_SIGNAL or model.metric.higher_is_better:
        return gain.doubt < _DOUBT_OF_SIGNAL
    doubt = min(gain.doubt, model.doubt_of_wins(baseline))  # one confident mistake must not hide a large gain
    return any(gain.size > share * stake and doubt < most for share, most in _LARGE_SIGNAL)


def _improves(rival: Evidence, model: Evidence, baseline: float, skilled: bool) -> bool:
    gain, reached = rival.gain_over(model), rival.mean[0]
    if not skilled and gain.size > abs(reached - baseline) / 2:  # the model misses most of a real signal
        return True
    at_stake = min(abs(reached - baseline), np.inf if model.metric.higher_is_better else abs(reached))
    return any(gain.doubt < doubt and gain.size > share * at_stake for share, doubt in _WORTH_CHANGING)


def _change(lever: Lever, error: float) -> dict[str, Any]:
    best, name = lever.held_out.best(), lever.held_out.metric.name
    value, simpler = lever.values[best], bool(best < lever.position)
    setting = (lever.remedy or f"{lever.param}={{}}").format(shown(value))
    step = f"Try {setting}, or tune it."
    if lever.remedy:
        step = "Add a penalty and tune it." if simpler else "Weaken the model's penalty."
    return {
        "verdict": "overfitting" if simpler else "underfitting",
        "reason": f"{'More' if simpler else 'Less'} regularization does better: {setting} takes the held-out "
        f"{name} from {error:.4g} to about {lever.held_out.mean[best]:.4g}.",
        "next_step": step + " More rows would help too." * simpler,
        "suggestion": {} if lever.remedy else {lever.param: value},
    }


def _steady(lever: Lever, scores: str) -> dict[str, Any]:
    """The model tunes itself, and does worse than the one value that it chose on all rows."""
    return {
        "verdict": "overfitting",
        "reason": f"{scores}: the choice of {lever.param} swings with the rows, and is sometimes poor.",
        "next_step": "Choose by the one-SE rule, look for outlying rows, or get more rows.",
    }


def _keep(levers: Sequence[Lever], scores: str) -> dict[str, Any]:
    names = " or ".join("strength" if lever.remedy else lever.param for lever in levers)
    reason = f"{scores}, and no other {names} does clearly better."
    step = f"Keep this strength. To do better, try {_ELSEWHERE}."
    if not levers:
        reason, step = f"{scores}, but no other strength could be tried.", "Give param and values to try."
    return {"verdict": "about right", "reason": reason, "next_step": step}


def _give_up(scores: str) -> dict[str, Any]:
    return {
        "verdict": "no signal",
        "reason": f"{scores}, and no strength beats the baseline by more than luck could.",
        "next_step": f"Do not rely on this model. Try {_ELSEWHERE}.",
    }
