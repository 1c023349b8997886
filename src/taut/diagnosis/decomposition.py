"""Error split into bias, variance and noise: the arithmetic and the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from taut.selection.curve import place_values
from taut.support import style
from taut.support.summary import Summarized, Summary, spread
from taut.support.types import Array
from taut.tuning.result import shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(repr=False, eq=False, kw_only=True)
class Decomposition(Summarized):
    """`error = bias2 + variance + noise`. Each is a number, or an array with an entry for each of `values`.

    Where the noise is not known, `noise` is `None` and `bias2` includes it. For the 0-1 loss, `bias2` is the
    bias of the most common prediction, and `variance` is `variance_unbiased - variance_biased`: straying from
    that prediction costs on rows where it is right, and helps on the others.
    """

    metric: str
    bias2: Any
    variance: Any
    noise: Any
    error: Any
    bias2_se: Any
    variance_se: Any
    noise_se: Any
    error_se: Any
    variance_unbiased: Any = None
    variance_biased: Any = None
    n_rounds: int | None = None  # `None` for an exact formula
    param: str | None = None
    values: Array | None = None  # simplest first

    @property
    def best(self) -> Any:
        """The value with the least error."""
        if self.values is None:
            raise ValueError(
                "This decomposition is of one model. Give param or values to choose among several."
            )
        return self.values[np.nanargmin(self.error)]

    def _terms(self) -> list[tuple[str, Array, Array]]:
        bias = "bias" if self.metric == "error" else "bias²"
        terms = [
            (f"{bias} + noise" if self.noise is None else bias, self.bias2, self.bias2_se),
            ("variance", self.variance, self.variance_se),
            ("noise", self.noise, self.noise_se),
            ("error", self.error, self.error_se),
        ]
        return [
            (name, np.atleast_1d(term), np.atleast_1d(se)) for name, term, se in terms if term is not None
        ]

    def summary(self) -> Summary:
        terms, at = self._terms(), int(np.nanargmin(self.error))
        (_, bias, _), (_, variance, _) = terms[:2]
        how = "exact" if self.n_rounds is None else f"from {self.n_rounds} training sets"
        where = (
            "" if self.values is None else f"The error is least at {self.param}={shown(self.best)}. There: "
        )
        parts = " + ".join(f"{name} {term[at]:.4g}" for name, term, _ in terms[:-1])
        advice = "Variance is the larger part: more rows or more regularization would lower it."
        if bias[at] >= variance[at]:
            advice = "Bias is the larger part: a more flexible model or better columns would lower it."
            if self.noise is None:
                advice = "Variance is the smaller part. These rows cannot tell how much of the rest is bias."
        lines = [f"{where}{self.metric} {terms[-1][1][at]:.4g} = {parts} ({how}).", advice]
        if self.values is None:
            return Summary(
                lines, ("", "estimate", "SE"), [(name, term[0], se[0]) for name, term, se in terms]
            )
        listed = sorted({*spread(len(self.values), 8), at})
        rows = [(self.values[i], *(term[i] for _, term, _ in terms)) for i in listed]
        return Summary(lines, (str(self.param), *(name for name, *_ in terms)), rows)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The terms against the regularizer, or as bars for one model, each with one standard error."""
        ax, terms = style.axes(ax), self._terms()
        colours = [style.ORANGE, style.GREEN, *[style.GREY] * (self.noise is not None), style.BLUE]
        ax.set_ylabel(self.metric)
        if self.values is None:
            names, heights, ses = zip(*terms, strict=True)
            ax.bar(names, np.ravel(heights), yerr=np.ravel(ses), color=colours, width=0.6)
            ax.grid(False, axis="x")
            return ax
        x = place_values(ax, self.values)
        for (name, term, se), colour in zip(terms, colours, strict=True):
            dashes, marker = (":", "") if name == "noise" else ("-", "." * (len(x) <= 30))
            ax.fill_between(x, term - se, term + se, color=colour, alpha=0.18, lw=0)
            ax.plot(x, term, color=colour, ls=dashes, marker=marker, label=name)
        label = f"best: {style.literal(shown(self.best))}"
        ax.axvline(x[np.nanargmin(self.error)], color=style.BLACK, ls="--", lw=1, label=label)
        top = 3 * max(np.nanmin(self.error), np.nan_to_num(self.error[0]) / 2)
        if np.nanmax(self.error) > top > 0:
            ax.set_ylim(-0.03 * top, top)  # a wild flexible end would flatten the rest
        ax.set_xlabel(f"{style.literal(self.param)} (simpler ← → more flexible)")
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return ax


class Tally(NamedTuple):
    """Sums over the rounds that predicted each test row. A residual is a prediction less the target."""

    rounds: Array  # (rows,)
    residuals: Array  # (models, rows, outputs); for the 0-1 loss, votes
    squares: Array  # (models, rows)

    @classmethod
    def empty(cls, n_models: int, target: Array) -> "Tally":
        return cls(
            np.zeros(len(target)), np.zeros((n_models, *target.shape)), np.zeros((n_models, len(target)))
        )

    def add(self, predicted: Array, target: Array, rows: Array | slice, votes: bool) -> None:
        """One round's predictions for `rows`: codes of classes if they are `votes`."""
        self.rounds[rows] += 1
        if votes:
            failed = np.where(predicted < 0, np.nan, 0)[..., None]
            self.residuals[:, rows] += (predicted[..., None] == np.arange(target.shape[1])) + failed
            return
        residuals = predicted.reshape(len(predicted), -1, target.shape[1]) - target[rows]
        self.residuals[:, rows] += residuals
        self.squares[:, rows] += np.einsum("mrk,mrk->mr", residuals, residuals)


def _squared_terms(tally: Tally, target: Array) -> Array:
    """The square of a mean of R rounds holds variance / R, which this takes out."""
    count, residuals, squares = tally
    bias = (np.einsum("mrk,mrk->mr", residuals, residuals) - squares) / np.maximum(count * (count - 1), 1)
    return np.array([bias, squares / np.maximum(count, 1) - bias])


def _zero_one_terms(tally: Tally, target: Array) -> Array:
    """`target` has each class's probability. For known labels this is Domingos' decomposition."""
    votes = tally.residuals / np.maximum(tally.rounds, 1)[:, None]
    of_main = target[np.arange(len(target)), votes.argmax(axis=2)]
    variance = of_main - np.einsum("mrk,rk->mr", votes, target)
    bias = target.max(axis=1) - of_main + 0 * variance  # NaN for a model that failed
    return np.array([bias, variance, variance * (bias == 0)])


class Targets(NamedTuple):
    """The rows on which the rounds are compared."""

    target: Array  # (rows, outputs)
    noise: Array | None  # for each row: the error that remains when `target` is the truth
    weights: Array
    clusters: Array | None  # what the rows were sampled in; `None` if they are all that matter


def decomposed(batches: Sequence[Tally], test: Targets, votes: bool) -> dict[str, Any]:
    """The terms and their standard errors, from tallies of separate batches of rounds.

    The luck of the rounds comes from leaving out a batch at a time; that of the test rows, from their spread.
    """
    noise = np.zeros(len(test.target)) if test.noise is None else test.noise

    def by_row(tally: Tally) -> tuple[Array, Array]:
        weights = test.weights * (tally.rounds >= 2)
        if not weights.any():
            raise ValueError("No row was held out twice. Raise n_rounds.")
        bias, variance, *unbiased = (_zero_one_terms if votes else _squared_terms)(tally, test.target)
        terms = [bias, variance, np.broadcast_to(noise, bias.shape), bias + variance + noise, *unbiased]
        return np.array(terms), weights / weights.sum()

    total = Tally(*(sum(parts[1:], parts[0]) for parts in zip(*batches, strict=True)))
    terms, shares = by_row(total)
    means = terms @ shares
    rests = (Tally(*(whole - part for whole, part in zip(total, batch, strict=True))) for batch in batches)
    squared_se = np.var([np.matmul(*by_row(rest)) for rest in rests], axis=0) * (len(batches) - 1)
    if not votes and np.ptp(total.rounds) == 0:
        twice = _counted_twice(batches, total, shares)
        squared_se[0] = np.maximum(squared_se[0] - twice, twice)
    if test.clusters is not None:
        squared_se += _sampling_variance((terms - means[..., None]) * shares, test.clusters)
    found = dict(zip(("bias2", "variance", "noise", "error"), means, strict=False))
    found |= {f"{name}_se": se for name, se in zip(found, np.sqrt(squared_se), strict=False)}
    if votes:
        found |= {"variance_unbiased": means[4], "variance_biased": means[4] - means[1]}
    return found


def _counted_twice(batches: Sequence[Tally], total: Tally, shares: Array) -> Array:
    """The second-order part of the variance of bias², which is all of it for an unbiased model."""
    mean, root = total.residuals / total.rounds[0], np.sqrt(shares)[:, None]
    size, parts = len(batches), []
    for model in range(len(mean)):
        gaps = np.array(
            [((one.residuals[model] / one.rounds[0] - mean[model]) * root).ravel() for one in batches]
        )
        gram = gaps @ gaps.T
        parts.append(2 * gram[np.triu_indices(size, 1)].var() / (size * (size - 1)))
    return np.array(parts)


def _sampling_variance(deviations: Array, clusters: Array) -> Array:
    order = np.argsort(clusters, kind="stable")
    starts = np.unique(clusters[order], return_index=True)[1]
    sums = np.add.reduceat(deviations[..., order], starts, axis=-1)
    return np.square(sums).sum(axis=-1) * len(starts) / max(len(starts) - 1, 1)
