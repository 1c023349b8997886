"""Held-out error along a regularizer, and the two rules that choose from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from taut.selection.metrics import Metric, Score, mean_and_se
from taut.support import style
from taut.support.errors import unknown
from taut.support.summary import Summarized, Summary, spread
from taut.support.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def require_rule(rule: str) -> None:
    if rule not in (rules := ("best", "one_se")):
        raise unknown("rule", rule, rules)


@dataclass(repr=False, eq=False, kw_only=True)
class Curve(Summarized):
    """Scores for each of `values` of the regularizer `param`, simplest model first."""

    param: str
    values: Array
    mean: Array  # the held-out score; NaN where a model failed
    se: Array
    train: Array  # the score on the rows that the model was fitted to
    metric: Metric
    fold_scores: Array  # (folds, values)
    fold_weights: Array

    @classmethod
    def from_scores(cls, scores: Sequence[Score], **fields: Any) -> Self:
        """Join a `Score` per fold. `fields` are `param`, `values`, `train`, `metric` and the like."""
        table, weights = np.array([s.value for s in scores]), np.array([s.weight for s in scores])
        mean, se = mean_and_se(table, weights)
        if len(scores) == 1 and scores[0].se is not None:
            se = scores[0].se
        return cls(mean=mean, se=se, fold_scores=table, fold_weights=weights, **fields)

    def index(self, rule: str = "best") -> int:
        """The position that `rule` chooses. Ties go to the simpler model; a failed one is never chosen."""
        require_rule(rule)
        loss = np.where(
            np.isfinite(self.mean), -self.mean if self.metric.higher_is_better else self.mean, np.inf
        )
        if np.isinf(loss).all():
            raise ValueError(f"No value of {self.param} has a finite held-out {self.metric.name}.")
        least = int(np.argmin(loss))
        # A perfect fit's error is only as exact as the large sums that cancel in it.
        rounding = max(1e-12 * abs(loss[least]), 1e-13 * abs(loss[np.isfinite(loss)][0]))
        allowance = np.nan_to_num(self.se[least]) if rule == "one_se" else 0.0
        return int(np.argmax(loss <= loss[least] + allowance + rounding))

    @property
    def best(self) -> Any:
        """The value with the best held-out score."""
        return self.values[self.index("best")]

    @property
    def one_se(self) -> Any:
        """The simplest value whose score is within one standard error of the best."""
        return self.values[self.index("one_se")]

    def summary(self) -> Summary:
        lines = [f"Held-out {self.metric.name} for {len(self.values)} values of {self.param}"]
        lines[0] += f", {len(self.fold_scores)} folds" if len(self.fold_scores) > 1 else ", one hold-out"
        chosen = {"best": self.index("best"), "one SE": self.index("one_se")}
        rows = []
        for i in sorted({*spread(len(self.values), 8), *chosen.values()}):
            rules = ", ".join(rule for rule, at in chosen.items() if at == i)
            rows.append((self.values[i], self.mean[i], self.se[i], self.train[i], rules))
        return Summary(lines, (self.param, "held out", "SE", "training", ""), rows)

    def plot(self, ax: "Axes | None" = None, *, train: bool = True) -> "Axes":
        """Held-out score with one standard error, and training score. Simpler models are on the left."""
        ax = style.axes(ax)
        x = place_values(ax, self.values)
        ax.fill_between(x, self.mean - self.se, self.mean + self.se, color=style.BLUE, alpha=0.18, lw=0)
        ax.plot(x, self.mean, color=style.BLUE, marker="." if len(x) <= 30 else "", label="held out ± 1 SE")
        if train:
            ax.plot(x, self.train, color=style.ORANGE, label="training")
        for rule, name, dashes in (("best", "best", "--"), ("one_se", "one SE", ":")):
            at = self.index(rule)
            ax.axvline(x[at], color=style.BLACK, ls=dashes, lw=1, label=f"{name}: {_label(self.values[at])}")
        ax.set(xlabel=f"{style.literal(self.param)} (simpler ← → more flexible)")
        ax.set(ylabel=style.literal(self.metric.name))
        ax.legend(framealpha=0.9, edgecolor="none")
        return ax


def _label(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, Real) else style.literal(value)


def place_values(ax: "Axes", values: Array) -> Array:
    """Set up the x axis for `values` and return their positions on it."""
    if not all(isinstance(value, Real) and np.isfinite(float(value)) for value in values):
        shown = spread(len(values))
        ax.set_xticks(shown, [_label(values[i]) for i in shown])
        return np.arange(len(values))
    x = np.asarray(values, dtype=float)
    style.log_x(ax, x)
    ax.xaxis.set_inverted(bool(x[0] > x[-1]))
    return x
