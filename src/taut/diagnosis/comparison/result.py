"""What `compare` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from taut.selection import Curve, Metric
from taut.support import style
from taut.support.summary import Summarized, Summary
from taut.tuning.result import described

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(kw_only=True)
class Entry:
    """One kind of model. `error` and `se` come from rows that neither its fit nor its tuning saw."""

    name: str
    params: dict[str, Any]  # chosen on all rows, like `estimator`, `curve` and `train_error`
    train_error: float
    error: float
    se: float
    seconds: float
    estimator: Any
    curve: Curve | None
    behind: float = 0.0  # how much worse than the best model, on the same rows
    margin: float = 0.0  # half the width of a 95% interval for `behind`
    ties: bool = False


@dataclass(repr=False, eq=False, kw_only=True)
class Comparison(Summarized):
    """Every kind of model on the same folds, simplest first."""

    models: dict[str, Entry]
    skipped: dict[str, str]  # with the reason: it does not apply, it failed, or the time ran out
    best: str
    recommended: str
    beats_baseline: bool
    metric: Metric
    task: str
    n_rows: int
    n_folds: int
    notes: list[str]

    @property
    def estimator(self) -> Any:
        """The recommended model, fitted to all rows."""
        return self.models[self.recommended].estimator

    @property
    def verdict(self) -> str:
        if len(self.models) == 1:
            return "No model but the baseline finished, so there is nothing to compare."
        if not self.beats_baseline:
            return "Nothing beats the baseline: no model predicts these rows clearly better than a constant."
        others = [name for name, entry in self.models.items() if entry.ties and name != self.recommended]
        if not others:
            return f"Recommended: {self.recommended}. It clearly beats every other model."
        if self.recommended == self.best:
            return f"Recommended: {self.best}. It scores best. More complex ties: {', '.join(others)}."
        return f"Recommended: {self.recommended}, the simplest model that ties with the best ({self.best})."

    def summary(self) -> Summary:
        folds = f"{self.n_folds} folds" if self.n_folds > 1 else "one hold-out"
        scale = f"{self.metric.name}, {'higher' if self.metric.higher_is_better else 'lower'} is better"
        lines = [
            self.verdict,
            *(f"Skipped {name}: {reason}." for name, reason in self.skipped.items()),
            *self.notes,
            f"{self.task.capitalize()} of {self.n_rows:,} rows, {folds}; {scale}.",
        ]
        rows = [
            (name, e.train_error, e.error, e.se, e.behind, self.standing(name), described(e.params))
            for name, e in self.models.items()
        ]
        return Summary(lines, ("model", "training", "held out", "SE", "behind best", "", "chosen"), rows)

    def standing(self, name: str) -> str:
        if name == self.recommended:
            return "recommended"
        return "best" if name == self.best else "ties" if self.models[name].ties else ""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Held-out and training scores. A bar that reaches the dashed line ties with the best model."""
        ax = style.axes(ax)
        entries = list(self.models.values())
        ax.axvline(self.models[self.best].error, color=style.BLACK, ls="--", lw=1)
        for ties, colour, label in (
            (True, style.BLUE, "held out: ties"),
            (False, style.GREY, "held out: worse"),
        ):
            if chosen := [(e.error, row, e.margin) for row, e in enumerate(entries) if e.ties == ties]:
                errors, rows, margins = zip(*chosen, strict=True)
                ax.errorbar(errors, rows, xerr=margins, fmt="o", color=colour, capsize=3, label=label)
        ax.plot(
            [e.train_error for e in entries], range(len(entries)), "x", color=style.ORANGE, label="training"
        )
        ax.set_yticks(range(len(entries)), list(self.models))
        ax.get_yticklabels()[list(self.models).index(self.recommended)].set_fontweight("bold")
        ax.set(xlabel=style.literal(self.metric.name), ylim=(len(entries) - 0.5, -0.5))
        ax.legend(
            loc="lower center",
            bbox_to_anchor=(0.45, 1),
            ncols=3,
            frameon=False,
            columnspacing=1,
            handletextpad=0.3,
        )
        return ax
