"""How predictions compare with what happened, on rows that the model had not seen."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from taut.estimators.rules import chosen_classes, class_probabilities
from taut.linear.inputs import read_rows
from taut.report.linear import LinearResult
from taut.report.wording import number
from taut.selection import Predictions, resolve_metric
from taut.support import style
from taut.support.types import Array

_MOST_POINTS, _MOST_BARS, _MOST_TARGETS = 1500, 15, 4
_CALIBRATION = "Rows in groups of rising prediction, ± 2 SE. On the line, predictions are right on average."


class HeldOut(NamedTuple):
    """Rows, and what was predicted for them by models that had not seen them."""

    y: Array  # as the family encodes it
    predicted: Array
    weights: Array


class Chart(NamedTuple):
    draw: Callable[[Axes], None]
    caption: str


class Evidence(NamedTuple):
    sentence: str  # the error in plain words, or nothing where the family has none
    charts: list[Chart]


def evidence(result: LinearResult) -> Evidence:
    family, found = result.solution.family, result.assessment
    if found is None:
        return Evidence("", [])
    y, weights = read_rows(family, len(result.y), result.y, result.weights, None, result.strata)[0][:2]
    counted = weights[found.rows] > 0
    rows = HeldOut(y[found.rows[counted]], found.predictions[counted], weights[found.rows[counted]])
    if family.couples_rows:
        return _survival(rows, result.targets[-2])
    if family.has_classes:
        return _classes(rows, result)
    if rows.y.ndim == 2:
        each = zip(rows.y.T[:_MOST_TARGETS], rows.predicted.T, result.targets, strict=False)
        return Evidence("", [_numbers(HeldOut(y, p, rows.weights), name).charts[0] for y, p, name in each])
    if family.is_location:
        return _numbers(rows, result.targets[0])
    draw = partial(_calibration, rows, f"mean {style.literal(result.targets[0])}")
    return Evidence("", [Chart(draw, _CALIBRATION)])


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
    probability, charts = class_probabilities(result.solution.family, predicted), []
    if predicted.ndim == 2:
        surest = HeldOut(predicted.argmax(axis=1) == y, predicted.max(axis=1), weights)
        charts.append(Chart(partial(_calibration, surest, "share right"), _CALIBRATION))
    elif probability is not None:
        charts.append(Chart(partial(_calibration, rows, f"share of {names[1]}"), _CALIBRATION))
    said = chosen_classes(predicted, probability, result.costs)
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
    return Evidence(sentence, [Chart(partial(_curves_by_risk, rows, style.literal(time)), caption)])


def kaplan_meier(y: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct times, and the share with no event just after each."""
    times, at = np.unique(y[:, 0], return_inverse=True)
    changes = np.bincount(at, weights)
    if y.shape[1] > 3:  # a row is not at risk until after its start
        changes -= np.bincount(times.searchsorted(y[:, 3], "right"), weights, len(times) + 1)[1:]
    at_risk = np.cumsum(changes[::-1])[::-1]
    return times, np.cumprod(1 - np.bincount(at, weights * y[:, 1]) / at_risk)


def _curves_by_risk(rows: HeldOut, time: str, ax: Axes) -> None:
    _frame(ax, time, "share with no event yet")
    thirds = np.array_split(np.argsort(rows.predicted), 3)
    colours = {"low": style.BLUE, "middle": style.GREY, "high": style.RED}
    for third, (risk, colour) in zip(thirds, colours.items(), strict=True):
        times, left = kaplan_meier(rows.y[third], rows.weights[third])
        start = rows.y[:, 3].min() if rows.y.shape[1] > 3 else 0
        ax.step(np.r_[start, times], np.r_[1, left], where="post", color=colour, label=f"{risk} risk")
    ax.legend(frameon=False)
