"""`stability`: how often each variable is chosen."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.pipeline import Pipeline

from taut import tables
from taut.estimators.base import Penalized
from taut.selection import HoldOut
from taut.support import style
from taut.support.checks import require_count
from taut.support.progress import task
from taut.support.summary import Summarized, Summary
from taut.support.threads import threads
from taut.support.types import Array
from taut.tuning import Rows, fit_on, repeatable, spread_work
from taut.tuning.fitting import last_step
from taut.tuning.table_model import with_encoder

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STABLE = 0.8
_MOST_SHOWN = 25


@dataclass(repr=False, eq=False, kw_only=True)
class Stability(Summarized):
    """`frequency` is the share of subsamples in which each variable was chosen, the most chosen first."""

    frequency: dict[str, float]
    counts: Array  # how many variables each subsample kept

    @property
    def stable(self) -> list[str]:
        """The variables that at least 80% of the subsamples chose."""
        return [name for name, share in self.frequency.items() if share >= _STABLE]

    def _shown(self) -> list[tuple[str, float]]:
        return list(self.frequency.items())[:_MOST_SHOWN]

    def summary(self) -> Summary:
        line = (
            f"Over {len(self.counts)} subsamples the model kept {self.counts.min()} to {self.counts.max()} "
            f"of {len(self.frequency):,} variables; {len(self.stable)} in at least {_STABLE:.0%} of them."
        )
        return Summary([line], ("variable", "chosen"), self._shown())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A bar for each of the variables that were chosen most."""
        ax, (names, shares) = style.axes(ax), zip(*self._shown(), strict=True)
        ax.barh(range(len(names)), shares, color=[style.BLUE if s >= _STABLE else style.GREY for s in shares])
        ax.axvline(_STABLE, color=style.BLACK, ls="--", lw=1)
        ax.set_yticks(range(len(names)), map(style.literal, names), fontsize="small")
        ax.set(xlim=(0, 1), ylim=(len(names) - 0.4, -0.6), xlabel="share of subsamples that chose it")
        ax.grid(False, axis="y")
        return ax


def stability(
    estimator: Any,
    X: Any,
    y: Any,
    n_rounds: int = 50,
    fraction: float = 0.5,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> Stability:
    """Refit to `n_rounds` subsamples, each a `fraction` of the rows or groups, and count what is chosen.

    A variable is chosen if it has a coefficient or an importance that is not zero. A model that tunes itself
    does so again on each subsample. As in `fit_path`, a data frame loses the rows that have no target.
    """
    require_count(n_rounds, 2, "n_rounds")
    require_count(random_state, 0, "random_state")
    if not 0 < fraction < 1:
        raise ValueError(f"fraction must lie between 0 and 1, not {fraction!r}.")
    estimator = with_encoder(repeatable(estimator, random_state), X)
    rows = Rows.of(estimator, X, y, sample_weight, groups)
    job = partial(_choices, estimator, rows, fraction)
    with threads(n_jobs), task("Refitting", n_rounds) as advance:
        seeds = range(random_state * n_rounds, (random_state + 1) * n_rounds)
        rounds = spread_work(job, seeds, isinstance(last_step(estimator), Penalized), partial(advance, 1))
    times = dict.fromkeys((name for names, _ in rounds for name in names), 0)
    for _, chosen in rounds:
        for name in chosen:
            times[name] += 1
    return Stability(
        frequency={name: times[name] / n_rounds for name in sorted(times, key=lambda name: -times[name])},
        counts=np.array([len(chosen) for _, chosen in rounds]),
    )


def _choices(estimator: Any, rows: Rows, fraction: float, seed: int) -> tuple[list[str], set[str]]:
    """The variables that one subsample offers, and those that its model chooses."""
    fitted = fit_on(estimator, rows.take(rows.folds(HoldOut(fraction), random_state=seed)[0].test))
    model = last_step(fitted)
    model = getattr(model, "best_estimator_", model)
    sizes = getattr(model, "coef_" if hasattr(model, "coef_") else "feature_importances_", None)
    if sizes is None:
        raise ValueError(
            f"{type(model).__name__} has no coef_ or feature_importances_ to choose variables by."
        )
    used: Any = np.atleast_2d(sizes.toarray() if hasattr(sizes, "toarray") else sizes).any(axis=0)
    schema = model.solution_.schema if isinstance(model, Penalized) else None
    if schema is not None:
        names = [schema.variable_names[k] for k in schema.variables]
    elif isinstance(fitted, Pipeline) and len(fitted) > 1:
        names = list(map(str, fitted[:-1].get_feature_names_out()))
    elif tables.is_frame(rows.X):
        names = tables.column_names(rows.X)
    else:
        names = [f"x{j}" for j in range(len(used))]
    return names, {names[j] for j in np.flatnonzero(used)}
