"""The first pass: sums over each fold's rows that merge stably. For least squares it is the only one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from taut.designs import Design
from taut.distributed.blocks import Block, Subset
from taut.families import Family
from taut.solver.moments import Moments
from taut.support.types import Array
from taut.tables.cells import Source
from taut.tables.learning import Profile, merge, summarize_cells
from taut.tables.limits import MAX_LEVELS, require_at_most

if TYPE_CHECKING:
    from taut.tables import Schema


class Tally(NamedTuple):
    """Of some rows of positive weight."""

    count: int
    weight: float
    is_whole: bool  # every weight
    mean: Array
    variance: Array
    target: Array  # its mean, for each output
    offset: Array
    classes: Array  # the rows of each
    moments: Moments | None

    @classmethod
    def merge(cls, given: "Sequence[Tally | None]") -> "Tally | None":
        parts = [part for part in given if part is not None]
        if not parts:
            return None
        counts, weights, whole, means, variances, targets, offsets, classes, moments = zip(
            *parts, strict=True
        )
        shares = np.array(weights) / sum(weights)
        mean, target, offset = (_mean(np.array(values), shares) for values in (means, targets, offsets))
        variance = shares @ (np.array(variances) + (np.array(means) - mean) ** 2)
        merged = None if moments[0] is None else Moments.merge(moments)
        return cls(
            sum(counts), sum(weights), all(whole), mean, variance, target, offset, sum(classes), merged
        )

    def recoded(self, recoding: Any) -> "Tally":
        """Of the columns `x @ recoding`."""
        assert self.moments is not None
        moments = self.moments.recoded(recoding)
        return self._replace(mean=moments.x_mean, variance=moments.sd**2, moments=moments)


def _mean(values: Array, shares: Array) -> Array:
    """Exact where all are equal."""
    return values[0] + shares @ (values - values[0])


class Part(NamedTuple):
    """Rows to tally, and for a fold that fills gaps its own way, its number."""

    rows: Subset
    fold: int | None = None


class Findings(NamedTuple):
    nbytes: int
    tallies: dict[Part, Tally | None]
    profiles: dict[
        Subset | None, Profile
    ]  # of a frame: for `None` all of it, and for each cell what folds relearn

    @classmethod
    def merge(cls, parts: "list[Findings]") -> "Findings":
        tallies = {key: Tally.merge([part.tallies[key] for part in parts]) for key in parts[0].tallies}
        profiles = {key: merge(part.profiles[key] for part in parts) for key in parts[0].profiles}
        for (name, kind), summary in profiles.get(None, {}).items():
            if kind == "category":  # before the counts outgrow a worker
                require_at_most(len(summary), MAX_LEVELS, f"Column {name!r} has", "levels", "Drop it.")
        return cls(sum(part.nbytes for part in parts), tallies, profiles)


class Survey(NamedTuple):
    """What to find out about each block."""

    family: Family
    n_classes: int
    with_moments: bool
    parts: list[Part]
    schemas: "dict[int, Schema]"  # of the folds that `parts` name
    profiled: dict[Subset | None, list[Source]]

    def __call__(self, _: int, block: Block | None) -> Findings | None:
        if block is None:
            return None
        tallies, design, fold = {}, block.design, None
        for part in self.parts:
            if part.fold != fold:
                design, fold = block.encoded(self.schemas.get(part.fold)), part.fold
            tallies[part] = self._tally(block, design, block.within(part.rows))
        profiles = {rows: self._profile(block, rows, sources) for rows, sources in self.profiled.items()}
        nbytes = 24 * len(block.rows.y) + (design.nbytes if design else 0)
        return Findings(nbytes * (2 if self.schemas else 1), tallies, profiles)

    def _profile(self, block: Block, rows: Subset | None, sources: list[Source]) -> Profile:
        table, weights = block.table or {}, block.rows.weights
        return summarize_cells(
            {source: table[source] for source in sources}, weights * block.within(rows) if rows else weights
        )

    def _tally(self, block: Block, design: Any, within: Array) -> Tally | None:
        chosen = np.flatnonzero(within & (block.rows.weights > 0))
        if not len(chosen):
            return None
        y, weights, offset, n_outputs = block.rows.take(chosen)
        taken: Design = design if len(chosen) == design.n_rows else design.take_rows(chosen)
        columns, shares = block.measured(taken, weights), weights / weights.sum()
        mean = columns.mean + columns.origin
        target = _mean(np.atleast_2d(self.family.target(y, weights, n_outputs)).T, shares)
        moments = None
        if self.with_moments:
            moments = Moments.of(columns.design, y - target, weights, columns.mean, columns.sd)
            moments = moments._replace(x_mean=mean, y_mean=moments.y_mean + target)
        return Tally(
            len(y), weights.sum(), bool((weights == weights.round()).all()), mean, columns.sd**2, target,
            np.zeros(n_outputs) if offset is None else np.atleast_1d(shares @ offset),
            np.bincount(y if self.n_classes else np.arange(0), minlength=self.n_classes), moments,
        )  # fmt: skip
