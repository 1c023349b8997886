"""`learning_curve`: would more rows help?"""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.diagnosis.evidence import DOUBT_OF_GAIN, Evidence, count_units, in_time_order
from taut.diagnosis.held_out import Scored, Trial, joined, trials
from taut.diagnosis.levers import is_search
from taut.selection import Metric, TimeOrdered
from taut.support import style
from taut.support.checks import as_numbers
from taut.support.progress import task
from taut.support.summary import Summarized, Summary
from taut.support.threads import threads
from taut.support.types import Array
from taut.tuning import (
    Rows,
    find_knob,
    fit_on,
    known_params,
    metric_for,
    predictions_of,
    repeatable,
    spread_work,
    tune,
)
from taut.tuning.table_model import with_encoder

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INNER_FOLDS, _FEWEST_ROWS = 3, 10
_WORTH_COLLECTING = 0.02  # the share of the error that the last doubling of the rows removed


@dataclass(repr=False, eq=False, kw_only=True)
class LearningCurve(Summarized):
    """Scores of the model when it is tuned on, and fitted to, each of `sizes` rows."""

    sizes: Array
    mean: Array
    se: Array
    train: Array
    metric: Metric
    param: str | None  # the regularizer that was tuned
    chosen: list[Any] | None  # its middle value over the folds, at each size
    more_rows_help: bool
    reason: str

    def summary(self) -> Summary:
        columns = {"rows": self.sizes.tolist(), "held out": self.mean, "SE": self.se, "training": self.train}
        columns |= {} if self.param is None else {self.param: self.chosen}
        return Summary([self.reason], list(columns), list(zip(*columns.values(), strict=True)))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Held-out score with one standard error, and training score, against the number of rows."""
        ax, x = style.axes(ax), self.sizes
        ax.fill_between(x, self.mean - self.se, self.mean + self.se, color=style.BLUE, alpha=0.18, lw=0)
        ax.plot(x, self.mean, color=style.BLUE, marker="o", label="held out ± 1 SE")
        ax.plot(x, self.train, color=style.ORANGE, marker="o", label="training")
        ax.set(xscale="log", xlabel="training rows", ylabel=style.literal(self.metric.name))
        ax.set_xticks(x, [f"{size:,}" for size in x])
        ax.set_xticks([], minor=True)
        ax.legend(framealpha=0.9, edgecolor="none")
        return ax


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    param: str | None = None,
    values: Any = None,
    cv: Any = 5,
    metric: Any = None,
    *,
    sizes: Any = None,
    retune: bool = True,
    sample_weight: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> LearningCurve:
    """Score the model on growing samples of each fold's training rows, tuning `param` again on each sample.

    `sizes` are counts of rows, or shares of a fold's training rows; by default these halve four times.
    With `retune=False` the estimator is fitted as it is, as it is when no regularizer of it is known.
    """
    estimator = with_encoder(repeatable(estimator, random_state), X)
    rows = Rows.of(estimator, X, y, sample_weight, groups)
    metric = metric_for(estimator, metric)
    asked = param is not None or values is not None
    if asked and not retune:
        raise ValueError("param and values say what to tune, so they cannot go with retune=False.")
    is_known = known_params(estimator) and not is_search(estimator)
    knob = find_knob(estimator, param) if asked or (retune and is_known) else None
    folds = trials(rows, cv, metric, random_state)
    counts = _counts(sizes, min(len(trial.fold.train) for trial in folds), rows)
    job = partial(
        _fit, estimator, knob and knob.param, values, in_time_order([t.fold for t in folds]), random_state
    )
    jobs = [(trial, count) for count in counts[::-1] for trial in folds]
    with threads(n_jobs), task("Fitting each size", len(jobs)) as advance:
        done = spread_work(job, jobs, knob is not None and knob.regularizer.releases_gil, partial(advance, 1))
        by_size = [done[start : start + len(folds)] for start in range(0, len(done), len(folds))][::-1]
        chosen = knob and [knob.ordered([one[1] for one in size], rows)[len(folds) // 2] for size in by_size]
    held_out, train = zip(*(joined(folds, [one[0] for one in size]) for size in by_size), strict=True)
    helps, reason = _outlook(counts, held_out)
    return LearningCurve(
        sizes=counts,
        mean=np.concatenate([one.mean for one in held_out]),
        se=np.concatenate([one.se for one in held_out]),
        train=np.concatenate(train),
        metric=metric,
        param=None if knob is None else knob.label,
        chosen=chosen or None,
        more_rows_help=helps,
        reason=reason,
    )


def _counts(sizes: Any, most: int, rows: Rows) -> Array:
    least = np.bincount(rows.units).max() + 1  # tuning on a sample needs a second row or group
    if sizes is None:
        n_classes = 0 if rows.classes is None else len(rows.classes)
        counts = most // 2 ** np.arange(5)
        counts = counts[counts >= max(least, _FEWEST_ROWS, _INNER_FOLDS * n_classes)]
    else:
        given = np.ravel(as_numbers(sizes, "sizes"))
        counts = np.round(given * most if (given <= 1).all() else given)
        if not ((counts >= least) & (counts <= most)).all():
            raise ValueError(f"sizes must come to between {least} and {most} rows here, not {sizes}.")
    if len(counts := np.unique(counts).astype(int)) < 2:
        raise ValueError(
            f"A learning curve needs two sizes or more, from the {most} rows that a fold trains on."
        )
    return counts


def _sample(rows: Rows, count: int, time_ordered: bool, seed: int) -> Rows:
    """The latest rows; or the first of one shuffle, which keeps groups together and classes in proportion."""
    if time_ordered:
        return rows.take(slice(len(rows) - count, None))
    rng = np.random.default_rng([seed, int(rows.index.sum())])
    order = rng.permutation(len(rows))
    if rows.groups is not None:
        order = np.argsort(order[rows.units], kind="stable")
    elif rows.classes is not None:
        place = np.empty(len(rows))
        for code in np.unique(truth := rows.truth):
            members = order[truth[order] == code]  # its first few come before all others, to fill inner folds
            place[members] = np.maximum(np.arange(len(members)) - _INNER_FOLDS + 1, 0) / len(members)
            place[members[:_INNER_FOLDS]] = np.arange(-_INNER_FOLDS, 0)[: len(members)]
        order = np.argsort(place, kind="stable")
    return rows.take(np.sort(order[:count]))


def _fit(
    estimator: Any, param: Any, values: Any, time_ordered: bool, seed: int, job: tuple[Trial, int]
) -> tuple[Scored, Any]:
    trial, count = job
    train = _sample(trial.train, count, time_ordered, seed)
    if param is None:
        return trial.score(partial(predictions_of, fit_on(estimator, train)), train), None
    folds = min(_INNER_FOLDS, count_units(np.arange(count), train.groups) - time_ordered)
    cv = TimeOrdered(folds) if time_ordered else folds
    curve = tune(
        estimator, train.X, train.y, param, values, cv, trial.metric,
        sample_weight=train.weights, groups=train.groups, random_state=seed,
    )  # fmt: skip
    return trial.score(partial(predictions_of, curve.estimator), train), curve.params[param]


def _outlook(counts: Array, held_out: tuple[Evidence, ...]) -> tuple[bool, str]:
    """What the last doubling of the rows gained is the best guide to the next."""
    half = int(np.argmin(np.abs(np.log(counts[:-1] * 2 / counts[-1]))))
    metric, before, after = held_out[0].metric, held_out[half].mean[0], held_out[-1].mean[0]
    gain = held_out[-1].gain_over(held_out[half])
    left = abs(1 - before) if metric.higher_is_better and 0 <= before <= 1 else abs(before)
    change = f"from {counts[half]:,} to {counts[-1]:,} rows "
    change += f"the held-out {metric.name} went from {before:.4g} to {after:.4g}"
    if not gain.size > _WORTH_COLLECTING * left:
        return False, f"More rows would help little: {change}."
    if gain.doubt < 2 * DOUBT_OF_GAIN:
        return True, f"More rows would help: {change}."
    return False, f"More rows may help, but luck could explain the gain: {change}."
