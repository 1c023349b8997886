"""Learning a schema from summaries of rows. Summaries of parts merge into that of the whole."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import combinations
from operator import add
from typing import Any, NamedTuple

import numpy as np

from taut.support.types import Array
from taut.tables.cells import CALENDAR, QUANTITIES, Coded, Counts, Source, Table
from taut.tables.columns import Category, Column, Quantity, Text
from taut.tables.labels import level_order
from taut.tables.limits import MAX_FEATURES, MAX_LEVELS, require_at_most
from taut.tables.options import Encoding
from taut.tables.planning import Plan
from taut.tables.schema import Schema

_BLOCK_CELLS = 2**13


class Moments(NamedTuple):
    """Of a quantity, over the rows of positive weight."""

    gaps: int
    weight: float
    total: float
    low: float
    high: float
    binary: bool  # all 0 or 1, so that powers add nothing

    def __add__(self, other: Any) -> "Moments":
        sums = self.gaps + other.gaps, self.weight + other.weight, self.total + other.total
        return Moments(
            *sums, min(self.low, other.low), max(self.high, other.high), self.binary and other.binary
        )


# Moments for a quantity; otherwise a Counter of the rows that have each level or word, with None for gaps.
Profile = dict[Source, Any]


def summarize(frame: Any, plan: Plan, weights: Array | None = None) -> Profile:
    table = Table(frame)
    return summarize_cells(table.read(plan.sources), np.ones(table.n_rows) if weights is None else weights)


def merge(profiles: Iterable[Profile]) -> Profile:
    parts = list(profiles)
    return {source: reduce(add, (part[source] for part in parts)) for source in parts[0]}


def summarize_cells(cells: Mapping[Source, Any], weights: Array) -> Profile:
    used = None if weights.all() else weights > 0
    profile: Profile = {s: _tally(cells[s], used, weights) for s in cells if s.kind not in QUANTITIES}
    quantities = [source for source in cells if source.kind in QUANTITIES]
    rows = slice(None) if used is None else used
    weights, step = weights[rows], _BLOCK_CELLS // (len(weights) + 1) + 1
    for start in range(0, len(quantities), step):
        block = quantities[start : start + step]
        values = np.array([cells[s][rows] for s in block]) if step > 1 else cells[block[0]][rows][None]
        profile.update(zip(block, _moments(values, weights), strict=True))
    return profile


def _moments(values: Array, weights: Array) -> Iterable[Moments]:
    """Of each row of `values`."""

    def weighed(terms: Array) -> Array:
        return np.einsum("ij,j->i", terms, weights)  # BLAS would wake its threads for each column

    low, high = np.fmin.reduce(values, 1, initial=np.inf), np.fmax.reduce(values, 1, initial=-np.inf)
    count, weight, total = np.zeros(len(values), int), np.full(len(values), weights.sum()), weighed(values)
    if np.isnan(total).any():
        gaps = np.isnan(values)
        values = np.where(gaps, 0.0, values)
        count, weight, total = np.count_nonzero(gaps, axis=1), weighed(~gaps), weighed(values)
    binary = (low >= 0) & (high <= 1)
    binary[binary] = ((values[binary] == 0) | (values[binary] == 1)).all(axis=1)
    return map(Moments, *(field.tolist() for field in (count, weight, total, low, high, binary)))


def _tally(cells: Coded | Counts, used: Array | None, weights: Array) -> Counter[str | None]:
    labels: list[Any]
    if isinstance(cells, Coded):
        labels, rows = [*cells.labels, None], cells.rows_by_code(used)
    else:  # a row of weight 3 counts as three rows would
        found = cells.matrix(np.arange(len(cells.words)), len(cells.words))
        labels, rows = cells.words, np.maximum(np.floor(weights), weights > 0) @ found.sign()
    return Counter({label: count for label, count in zip(labels, rows.tolist(), strict=True) if count})


def learn_column(source: Source, summary: Any, encoding: Encoding) -> Column | str:
    """The column, or the reason why it is left out."""
    if isinstance(summary, Moments):
        return _quantity(source, summary, encoding)
    if source.kind == "text":
        words = sorted(word for word, rows in summary.items() if rows >= encoding.min_word_rows)
        return Text(*source, 0, tuple(words)) if words else "no word is in enough rows"
    advice = "Drop it, or merge its rare levels."
    require_at_most(len(summary), MAX_LEVELS, f"Column {source.name!r} has", "levels", advice)
    levels = sorted((level for level in summary if level is not None), key=level_order)
    if len(summary) < 2:
        return "constant" if levels else "empty"
    return Category(*source, summary[None], tuple(levels), encoding.reference or len(summary) == 2)


def _quantity(source: Source, moments: Moments, encoding: Encoding) -> Quantity | str:
    gaps, weight, total, low, high, binary = moments
    if low > high:
        return "empty"
    if low == high and not gaps:
        return "constant"
    degree = encoding.degree.get(source.name, 1) if isinstance(encoding.degree, Mapping) else encoding.degree
    if binary or source.kind != "number":
        degree = 1
    return Quantity(*source, gaps, min(max(total / weight, low), high), low, high, int(degree) * (low < high))


def learn(plan: Plan, profile: Profile) -> Schema:
    """The schema of the rows that `profile` summarizes."""
    return schema_of(plan, {s: learn_column(s, profile[s], plan.encoding) for s in plan.sources})


def schema_of(plan: Plan, learned: Mapping[Source, Column | str]) -> Schema:
    columns = tuple(column for column in learned.values() if not isinstance(column, str))
    left_out = {s.name: why for s, why in learned.items() if isinstance(why, str) and s.kind not in CALENDAR}
    return Schema(tuple(plan.names), columns, _pairs(columns, plan.encoding), plan.left_out | left_out)


def _pairs(columns: tuple[Column, ...], encoding: Encoding) -> tuple[tuple[int, int], ...]:
    if not encoding.interactions:
        return ()
    places = {c.name: at for at, c in enumerate(columns) if c.kind not in (*CALENDAR, "text") and c.labels}
    if encoding.interactions is True:
        require_at_most(len(places) * (len(places) - 1) // 2, MAX_FEATURES, "There would be", "interactions")
        return tuple(combinations(places.values(), 2))
    pairs = ((places[a], places[b]) for a, b in encoding.interactions if a in places and b in places)
    return tuple(dict.fromkeys((min(pair), max(pair)) for pair in pairs))
