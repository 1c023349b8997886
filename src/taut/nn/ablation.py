"""What each regularizer buys: a network trained with none, with each alone, and with all."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from taut.nn.base import Net
from taut.nn.modules import DROPOUT
from taut.nn.settings import count
from taut.selection import HoldOut, Metric, Predictions, resolve_metric
from taut.support import style
from taut.support.progress import show_progress, task
from taut.support.summary import Summarized, Summary
from taut.support.types import Array
from taut.tuning import Rows, fit_on, predictions_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_OFF = {
    "l1": 0,
    "l2": 0,
    "weight_decay": 0,
    "dropout": 0,
    "input_dropout": 0,
    "augment": False,
    "patience": None,
}
_TITLES = {"augment": "augmentation", "patience": "early stopping"}


class _Run(NamedTuple):
    """What one fitted network said of some rows."""

    truth: Array
    predictions: Predictions
    weights: Array

    @classmethod
    def of(cls, model: Net, rows: Rows) -> Self:
        return cls(rows.truth, predictions_of(model, rows), rows.row_weights)


@dataclass(repr=False, eq=False)
class Ablation(Summarized):
    """`held_out` and `train` are scores with axes (names, seeds)."""

    names: list[str]
    metric: Metric
    _runs: Array  # (held out or training, names, seeds, folds)

    @property
    def held_out(self) -> Array:
        return self._scores(self._runs[0])

    @property
    def train(self) -> Array:
        return self._scores(self._runs[1])

    def _scores(self, runs: Array) -> Array:
        values = np.reshape([self.metric(*run)[0] for run in runs.flat], runs.shape)
        sizes = np.reshape([run.weights.sum() for run in runs.flat], runs.shape)
        return np.average(values, axis=2, weights=sizes)

    def scored_by(self, metric: Any) -> Self:
        """The same networks by another metric, without training again."""
        return replace(self, metric=resolve_metric(metric))

    def summary(self) -> Summary:
        columns = self.held_out.mean(axis=1), self.held_out.std(axis=1, ddof=1), self.train.mean(axis=1)
        line = f"Held-out {self.metric.name} by regularizer, over {self.held_out.shape[1]} seeds"
        rows = list(zip(self.names, *columns, strict=True))
        return Summary([line], ("regularizer", "held out", "SD", "training"), rows)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A dot for each seed, and a bar at their mean."""
        ax = style.axes(ax)
        places = np.arange(len(self.names))
        for scores, label, colour in (
            (self.train, "training", style.ORANGE),
            (self.held_out, "held out", style.BLUE),
        ):
            ax.scatter(
                scores, np.broadcast_to(places[:, None], scores.shape), s=18, c=colour, alpha=0.6, lw=0
            )
            ax.scatter(scores.mean(axis=1), places, s=200, c=colour, marker="|", label=label)
        ax.set_yticks(places, self.names)
        ax.set(xlabel=style.literal(self.metric.name), ylim=(len(places) - 0.5, -0.5))
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, markerscale=0.8)
        return ax


def _variants(net: Net) -> dict[str, dict[str, Any]]:
    on = {name: getattr(net, name) for name in _OFF}
    if net.augment == "auto":
        on["augment"] = net.module == "cnn"
    if net.dropout == "auto" and not isinstance(net.module, str):
        on["dropout"] = "auto" if any(isinstance(one, DROPOUT) for one in net.module.modules()) else 0
    alone = {
        _TITLES.get(name, name.replace("_", " ")): _OFF | {name: value} for name, value in on.items() if value
    }
    if not alone:
        raise ValueError("The network has no regularizer turned on, so there is nothing to compare.")
    return {"none": _OFF, **alone} | ({"all": on} if len(alone) > 1 else {})


def ablate(
    net: Net,
    X: Any,
    y: Any,
    *,
    cv: Any = HoldOut(0.25),  # noqa: B008  (frozen)
    metric: Any = "deviance",
    n_seeds: int = 3,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: int = 0,
) -> Ablation:
    """Compare the regularizers that are on in `net`. All variants get the same folds and the same seeds."""
    if not isinstance(net, Net):
        raise ValueError(f"net must be a NetClassifier or a NetRegressor, not {type(net).__name__}.")
    rows, metric, variants = Rows.of(net, X, y, sample_weight, groups), resolve_metric(metric), _variants(net)
    folds = rows.weighted_folds(cv, random_state)
    runs = np.empty((2, len(variants), count(n_seeds, "n_seeds", least=2), len(folds)), object)
    settings = list(variants.values())
    with show_progress(), task("Ablation", runs[0].size) as advance:
        for variant, seed, fold in np.ndindex(runs[0].shape):
            train, test = map(rows.take, folds[fold])
            model = fit_on(net, train, **settings[variant], random_state=net._seed() + seed)
            fitted = train.take(np.delete(np.arange(len(train)), model.validation_rows_))
            runs[0, variant, seed, fold] = _Run.of(model, test)
            runs[1, variant, seed, fold] = _Run.of(model, fitted)
            advance(1)
    return Ablation(list(variants), metric, runs)
