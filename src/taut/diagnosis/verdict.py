"""From held-out scores to a verdict and a next step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from taut.diagnosis.evidence import Evidence
from taut.selection import Curve, Metric
from taut.support import style
from taut.support.summary import Summarized, Summary
from taut.support.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHRINKAGE = "scale of the predictions"  # the regularizer that every model has
# Each row helps to predict the others, which doubles the variance of a gain on noise: this is 2.5% or less.
_DOUBT_OF_SIGNAL = 0.003
_DOUBT_OF_GAIN = 0.025
_WORTH_CHANGING = 0.05  # of the error, or of what can be gained over the baseline if that is less


class Lever(NamedTuple):
    """Other `values` of one regularizer, simplest first. The model in hand is at `position` among them."""

    param: str
    values: Sequence[Any]
    position: float
    held_out: Evidence
    train: Array

    def curve(self) -> Curve:
        values, metric = np.fromiter(self.values, object), self.held_out.metric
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


def judge(model: Evidence, baseline: Evidence, levers: Sequence[Lever], **fields: Any) -> Assessment:
    """Would moving a lever lower the held-out error? `fields` are those of `Assessment` that scores lack."""
    metric, error, base = model.metric, float(model.mean[0]), float(baseline.mean[0])
    if np.isnan(error) or np.isnan(base):
        raise ValueError(f"The held-out {metric.name} is not a number in any fold. Try fewer folds.")
    rivals = [lever.held_out.fairly_chosen() for lever in levers]
    skilled = model.gain_over(baseline).doubt < _DOUBT_OF_SIGNAL
    hopeful = [rival.gain_over(baseline).doubt < _DOUBT_OF_SIGNAL / len(rivals) for rival in rivals]
    gains = {
        k: rival.gain_over(model).size
        for k, (lever, rival) in enumerate(zip(levers, rivals, strict=True))
        if lever.held_out.best() != lever.position
        and (_improves(rival, model, base) if skilled else hopeful[k] and rival.gain_over(model).size > 0)
    }
    lever = levers[max(gains, key=gains.__getitem__, default=0)] if levers else None
    if lever and gains:
        words = _change(lever, error)
    else:
        words = (
            _keep(levers, error, base, metric) if skilled or any(hopeful) else _give_up(error, base, metric)
        )
    fields = {"curve": lever.curve() if lever else None, **words, **fields}
    return Assessment(metric=metric, error=error, se=float(model.se[0]), baseline=base, **fields)


def _improves(rival: Evidence, model: Evidence, baseline: float) -> bool:
    gain, reached = rival.gain_over(model), rival.mean[0]
    at_stake = min(abs(reached - baseline), np.inf if model.metric.higher_is_better else abs(reached))
    return gain.doubt < _DOUBT_OF_GAIN and gain.size > _WORTH_CHANGING * at_stake


def _change(lever: Lever, error: float) -> dict[str, Any]:
    best, name = lever.held_out.best(), lever.held_out.metric.name
    value, simpler = lever.values[best], best < lever.position
    setting = f"{lever.param}={value:.3g}" if isinstance(value, float) else f"{lever.param}={value}"
    step = f"Try {setting}, or tune it" + (". More rows would help too." if simpler else ".")
    if lever.param == SHRINKAGE:
        setting = f"scaling the predictions by {value:g} about the baseline"
        step = "Add a penalty and tune it, or get more rows." if simpler else "Weaken the model's penalty."
    return {
        "verdict": "overfitting" if simpler else "underfitting",
        "reason": f"{'More' if simpler else 'Less'} regularization does better: {setting} takes the held-out "
        f"{name} from {error:.4g} to about {lever.held_out.mean[best]:.4g}.",
        "next_step": step,
        "suggestion": {} if lever.param == SHRINKAGE else {lever.param: value},
    }


def _keep(levers: Sequence[Lever], error: float, baseline: float, metric: Metric) -> dict[str, Any]:
    names = " or ".join(lever.param for lever in levers)
    tried = f"no other {names} does clearly better" if levers else "no regularizer of this model is known"
    return {
        "verdict": "about right",
        "reason": f"The held-out {metric.name} is {error:.4g} against the baseline's {baseline:.4g}, and {tried}.",
        "next_step": "Keep this strength. To do better, try more rows, better columns or another kind of model."
        if levers
        else "Give param and values, to see whether another strength does better.",
    }


def _give_up(error: float, baseline: float, metric: Metric) -> dict[str, Any]:
    return {
        "verdict": "no signal",
        "reason": f"The held-out {metric.name} is {error:.4g} against the baseline's {baseline:.4g}, and at no "
        "strength does the model beat the baseline by more than luck could.",
        "next_step": "Do not rely on this model. Try more rows, better columns or another kind of model.",
    }
