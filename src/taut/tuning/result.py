"""What `tune` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.selection import Curve
from taut.support import style
from taut.support.summary import Summary, spread
from taut.support.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def as_values(values: Sequence[Any]) -> Array:
    """To scikit-learn 1 and 1.0 can be different settings, so mixed values keep their types."""
    if len(set(map(type, values))) == 1 and isinstance(values[0], Real):
        return np.array(values)
    return np.fromiter(values, object, len(values))


def shown(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(shown, value))})"
    return f"{value:.3g}" if isinstance(value, float) else style.printable(value)


def described(params: dict[str, Any]) -> str:
    return ", ".join(f"{name}={shown(value)}" for name, value in params.items())


def _unprefixed(params: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in params.items()}


@dataclass(repr=False, eq=False, kw_only=True)
class TunedCurve(Curve):
    """A curve, and the estimator refitted to all rows at the value that `rule` chose."""

    settings: list[dict[str, Any]]  # for each value, all the parameters that were set: a booster's rounds too
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on rows and columns that were left out
    rule: str = "best"
    estimator: Any = None

    @property
    def params(self) -> dict[str, Any]:
        """The chosen settings, for `set_params`."""
        return self.settings[self.index(self.rule)]

    def remove_prefix(self, prefix: str) -> None:
        """Name the parameters as the user knows them, without the step of a Pipeline that they never saw."""
        self.param = self.param.replace(prefix, "")
        self.settings = [_unprefixed(one, prefix) for one in self.settings]

    def summary(self) -> Summary:
        lines, header, rows = super().summary()
        rows = [(shown(row[0]) if isinstance(row[0], tuple) else row[0], *row[1:]) for row in rows]
        return Summary(
            [*lines, f"Chosen: {described(self.params)}", *self.failures, *self.notes], header, rows
        )


@dataclass(repr=False, eq=False, kw_only=True)
class Surface(TunedCurve):
    """Scores for two regularizers. `values` are pairs, ordered by their total steps from the simplest."""

    axes: dict[str, list[Any]]
    cells: Array  # for each pair, its position on the two axes

    def remove_prefix(self, prefix: str) -> None:
        super().remove_prefix(prefix)
        self.axes = _unprefixed(self.axes, prefix)

    @property
    def table(self) -> Array:
        """`mean`, with a row for each value of the first regularizer and a column for each of the second."""
        table = np.full([len(values) for values in self.axes.values()], np.nan)
        table[tuple(self.cells.T)] = self.mean
        return table

    def plot(self, ax: "Axes | None" = None, *, train: bool = False) -> "Axes":
        """A heat map of the held-out score, or with `train` of the training score. Darker is better."""
        ax = style.axes(ax)
        ax.grid(False)
        table, higher = self.table, self.metric.higher_is_better
        if train:
            table[tuple(self.cells.T)] = self.train
        # The worst cells would otherwise take the whole colour scale from the ones that matter.
        low, high = np.nanquantile(table, (0.25, 1) if higher else (0, 0.75))
        colours = "Blues" if higher else "Blues_r"
        image = ax.imshow(table.T, cmap=colours, vmin=low, vmax=high, origin="lower", aspect="auto")
        label = f"{'training' if train else 'held-out'} {style.literal(self.metric.name)}"
        ax.figure.colorbar(image, ax=ax, label=label, extend="min" if higher else "max")
        for axis, (name, values) in zip((ax.xaxis, ax.yaxis), self.axes.items(), strict=True):
            ticks = spread(len(values), 7)
            axis.set_ticks(ticks, [style.literal(shown(values[i]), 10) for i in ticks])
            axis.set_label_text(f"{style.literal(name)} (simpler ← → more flexible)")
        ax.tick_params(axis="x", labelrotation=30)
        for rule, name, marker in (("one_se", "one SE", "o"), ("best", "best", "*")):
            at = self.index(rule)
            label = f"{name}: {style.literal(shown(self.values[at]))}"
            ax.plot(*self.cells[at], marker, color=style.ORANGE, mec="white", ms=12, label=label)
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        return ax
