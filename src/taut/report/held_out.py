"""How predictions compare with what happened, on rows that the model had not seen."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from taut.report.linear import LinearResult
from taut.report.wording import number
from taut.selection import Predictions, resolve_metric
from taut.selection.metrics import cheapest_class
from taut.support import style
from taut.support.types import Array

_MOST_POINTS = 1500
_MOST_BARS = 15
_CALIBRATION = "Rows in groups of rising prediction, ± 2 SE. On the line, predictions are right on average."


class HeldOut(NamedTuple):
    """Rows, and what was predicted for them by models that had not seen them."""

    y: Array
    predicted: Array
    weights: Array


class Chart(NamedTuple):
    draw: Callable[[Axes], None]
    caption: str


class Evidence(NamedTuple):
    sentence: str  # the error in plain words, or nothing where the family has none
    charts: list[Chart]


def evidence(result: LinearResult, y: Array, weights: Array | None) -> Evidence:
    """`y` and `weights` are those of all rows."""
    family, classes, found = result.solution.family, result.solution.classes, result.assessment
    if found is None:
        return Evidence("", [])
    at = found.rows
    rows = HeldOut(y[at], found.predictions, np.ones(len(at)) if weights is None else weights[at])
    rows = HeldOut(*(part[rows.weights > 0] for part in rows))
    if family.couples_rows:
        return _survival(rows, result.targets[0])
    if classes is not None:
        return _classes(rows._replace(y=np.searchsorted(classes, rows.y)), result)
    if rows.y.ndim == 2:
        each = (HeldOut(y, p, rows.weights) for y, p in zip(rows.y.T[:4], rows.predicted.T, strict=False))
        return Evidence(
            "", [_numbers(one, name).charts[0] for one, name in zip(each, result.targets, strict=False)]
        )
    if family.is_location:
        return _numbers(rows, result.targets[0])
    return Evidence(
        "", [Chart(partial(_calibration, rows, f"mean {style.literal(result.targets[0])}"), _CALIBRATION)]
    )


def _numbers(rows: HeldOut, target: str) -> Evidence:
    y, predicted, weights = rows
    miss, spread = (
        np.average(np.abs(y - guess), weights=weights)
        for guess in (predicted, np.average(y, weights=weights))
    )
    sentence = (
        f"On rows that it had not seen, it missed {target} by {number(miss)} on average. "
        f"Always guessing the mean would miss by {number(spread)}."
    )
    shown = np.random.default_rng(0).permutation(len(y))[:_MOST_POINTS]
    sample = f" A sample of {len(shown):,} rows." * (len(shown) < len(y))
    name = style.literal(target)
    label = f"predicted {name}"
    actual = partial(_scatter, predicted[shown], y[shown], label, f"actual {name}", 1)
    misses = partial(_scatter, predicted[shown], (y - predicted)[shown], label, "actual less predicted", 0)
    captions = (
        f"Points on the line are exactly right.{sample}",
        "If the misses bend, the model lacks a term.",
    )
    return Evidence(sentence, list(map(Chart, (actual, misses), captions)))


def _frame(ax: Axes, xlabel: str, ylabel: str) -> None:
    style.axes(ax).set(xlabel=xlabel, ylabel=ylabel)
    ax.xaxis.set_major_locator(MaxNLocator(5))


def _scatter(x: Array, y: Array, xlabel: str, ylabel: str, slope: int, ax: Axes) -> None:
    _frame(ax, xlabel, ylabel)
    crowded = len(x) > 300
    ax.plot(x, y, "o", color=style.BLUE, ms=3 if crowded else 5, alpha=0.35 if crowded else 0.7, mew=0)
    ax.axline((x[0], slope * x[0]), slope=slope, color=style.BLACK, lw=1, ls="--")


def _groups(predicted: Array) -> list[Array]:
    """Rows of like prediction. Cuts by count and by value keep both crowded and thin parts in view."""
    order = np.argsort(predicted)
    low, high = np.quantile(predicted, [0.01, 0.99])
    by_value = np.searchsorted(predicted[order], np.linspace(low, high, 7)[1:-1])
    cuts, fewest = [0], max(len(order) // 200, 12)
    for cut in np.union1d(by_value, np.arange(1, 6) * len(order) // 6):
        if min(cut - cuts[-1], len(order) - cut) >= fewest:
            cuts.append(cut)
    return np.split(order, cuts[1:])


def _calibration(rows: HeldOut, what: str, ax: Axes) -> None:
    _frame(ax, f"predicted {what}", f"actual {what}")
    points = []
    for group in _groups(rows.predicted):
        shares = rows.weights[group] / rows.weights[group].sum()
        actual = shares @ rows.y[group]
        points.append(
            (shares @ rows.predicted[group], actual, np.linalg.norm(shares * (rows.y[group] - actual)))
        )
    x, y, se = np.transpose(points)
    ax.errorbar(x, y, 2 * se, fmt="o", color=style.BLUE, ms=5, lw=1.2)
    ax.axline((x[0], x[0]), slope=1, color=style.BLACK, lw=1, ls="--")


def _classes(rows: HeldOut, result: LinearResult) -> Evidence:
    y, predicted, weights = rows
    names = [style.literal(name, 20) for name in result.outputs]
    charts = []
    if getattr(result.solution.family, "has_probabilities", False):
        probability = predicted if predicted.ndim == 2 else np.column_stack([1 - predicted, predicted])
        said = probability.argmax(axis=1)
        if predicted.ndim == 1:
            draw = partial(_calibration, rows, f"share of {names[1]}")
        else:
            draw = partial(_calibration, HeldOut(said == y, probability.max(axis=1), weights), "share right")
        charts.append(
            Chart(
                draw,
                _CALIBRATION,
            )
        )
        said = said if result.costs is None else cheapest_class(probability, np.array(result.costs))
    else:
        said = predicted.argmax(axis=1) if predicted.ndim == 2 else (predicted > 0).astype(int)
    totals = np.bincount(y, weights, len(names))
    right = np.bincount(y, weights * (said == y), len(names))
    charts.append(
        Chart(partial(_recall, right, totals, names), "How often the rows of each class were recognized.")
    )
    sentence = (
        f"It named the right class for {right.sum() / totals.sum():.1%} of rows that it had not seen. Always "
        f"saying “{result.outputs[totals.argmax()]}” would be right for {totals.max() / totals.sum():.1%}."
    )
    return Evidence(sentence, charts)


def _recall(right: Array, totals: Array, names: list[str], ax: Axes) -> None:
    shown = np.argsort(-totals, kind="stable")[: min(np.count_nonzero(totals), _MOST_BARS)]
    _frame(ax, "share predicted right", "")
    bars = ax.barh(range(len(shown)), right[shown] / totals[shown], height=0.55, color=style.BLUE)
    ax.bar_label(bars, fmt="{:.1%}", padding=3)
    ax.set_yticks(range(len(shown)), [names[k] for k in shown])
    ax.set(xlim=(0, 1.16), ylim=(len(shown) - 0.3, -0.7), xticks=np.linspace(0, 1, 5))
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.grid(False, axis="y")


def _survival(rows: HeldOut, time: str) -> Evidence:
    ranked = resolve_metric("c_index")(rows.y, Predictions(score=rows.predicted[None]), rows.weights)[0]
    sentence = (
        f"Given two rows that it had not seen, it told which would have the event first {ranked:.0%} of "
        "the time. A coin would manage 50%."
    )
    caption = "Kaplan-Meier curves for thirds of the rows, by predicted risk. Further apart is better."
    return Evidence(sentence, [Chart(partial(_kaplan_meier, rows, style.literal(time)), caption)])


def _kaplan_meier(rows: HeldOut, time: str, ax: Axes) -> None:
    _frame(ax, time, "share with no event yet")
    thirds = np.array_split(np.argsort(rows.predicted), 3)
    for third, risk, colour in zip(
        thirds, ("low", "middle", "high"), (style.BLUE, style.GREY, style.RED), strict=True
    ):
        times, at = np.unique(rows.y[third, 0], return_inverse=True)
        weights = rows.weights[third]
        at_risk = np.cumsum(np.bincount(at, weights)[::-1])[::-1]
        left = np.cumprod(1 - np.bincount(at, weights * rows.y[third, 1]) / at_risk)
        ax.step(np.r_[0, times], np.r_[1, left], where="post", color=colour, label=f"{risk} risk")
    ax.legend(frameon=False)
