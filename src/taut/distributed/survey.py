"""The first pass: sums over each fold's rows that merge stably. For least squares it is the only one."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from taut.designs import Design, as_design
from taut.distributed.blocks import Block, Raw, Subset, as_fitted
from taut.families import Family
from taut.linear.memory import Columns
from taut.solver.moments import Moments
from taut.support.types import Array
from taut.tables.cells import Source
from taut.tables.learning import Profile, merge, summarize_cells
from taut.tables.limits import MAX_LEVELS, require_at_most

if TYPE_CHECKING:
    from taut.tables import Schema

_LONG_COLUMN = 10_000
_SLICE_CELLS = 1 << 22  # encoding and dealing copy the rows, so they take only this many at a time


class Tally(NamedTuple):
    """Of some rows of positive weight."""

    n_rows: int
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
        totals = sum(counts), sum(weights), all(whole)
        return cls(*totals, mean, variance, target, offset, np.sum(classes, axis=0), merged)

    def recoded(self, recoding: Any) -> "Tally":
        """Of the columns `x @ recoding`."""
        assert self.moments is not None
        moments = self.moments.recoded(recoding)
        return self._replace(mean=moments.x_mean, variance=moments.sd**2, moments=moments)


def _mean(values: Array, shares: Array) -> Array:
    """Exact where all are equal."""
    return values[0] + shares @ (values - values[0])


def _split(design: Design, chosen: list[Array], store: Array) -> Iterable[Design]:
    """Disjoint sets of rows. A frame is dealt out a column at a time, while that column is in the cache."""
    if design.is_sparse or design.matrix.dtype != float or design.n_rows < _LONG_COLUMN or len(chosen) < 3:
        return (design if len(rows) in (0, design.n_rows) else design.take_rows(rows) for rows in chosen)
    matrix, width = design.matrix, design.n_columns
    spaces = np.split(store, np.cumsum([len(rows) * width for rows in chosen]))[:-1]
    pairs = list(zip(chosen, spaces, strict=True))
    if matrix.flags.c_contiguous:
        return (as_design(matrix.take(rows, 0, out.reshape(-1, width), "wrap")) for rows, out in pairs)
    pairs = [(rows, out.reshape(width, -1)) for rows, out in pairs]
    for at, column in enumerate(matrix.T):
        for rows, out in pairs:
            column.take(rows, out=out[at], mode="wrap")
    return (as_design(out.T) for _, out in pairs)


def _moments(columns: Columns, y: Array, weights: Array, store: Array) -> Moments:
    """Of `y`, whose mean is zero. Rows that `_split` put in `store` are centred where they lie."""
    design, _, mean, sd = columns
    if design.is_sparse or not np.may_share_memory(matrix := design.matrix, store):
        return Moments.of(design, y, weights, mean, sd)
    roots = np.sqrt(weights / weights.sum())
    matrix -= mean
    matrix *= roots[:, None]
    y, xx = y.reshape(len(y), -1).T * roots, np.pad(matrix.T @ matrix, (0, 1))
    return Moments(len(roots), weights.sum(), mean, np.zeros(len(y)), xx, y @ matrix, np.vecdot(y, y))


class Part(NamedTuple):
    """Rows to tally, and for a fold that fills gaps its own way, its number."""

    rows: Subset
    fold: int | None = None


class Findings(NamedTuple):
    nbytes: int
    tallies: dict[Part, Tally | None]
    profiles: dict[Subset | None, Profile]  # of a frame: `None` is all of it; a cell has what folds relearn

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
    schema: "Schema | None"
    sources: list[Source]
    schemas: "Mapping[Any, Schema]"  # of the folds that `parts` name
    profiled: dict[Subset | None, list[Source]]

    def of_partition(self, _: int, raw: Raw | None) -> Findings | None:
        if raw is None:
            return None
        try:
            return Findings.merge([self._findings(some) for some in raw.slices(_SLICE_CELLS)])
        except ValueError:
            return self._findings(raw)  # fails again, with the row's number in the partition

    def _findings(self, raw: Raw) -> Findings:
        block = Block.of(raw, self.schema, self.sources)
        tallies, counts = {}, block.rows.weights > 0
        for _, together in groupby(self.parts, lambda part: (part.fold, part.rows.dealing)):
            parts = list(together)
            chosen = [np.flatnonzero(block.within(part.rows) & counts) for part in parts]
            whole = block.encoded(self.schemas.get(parts[0].fold))
            # Dask's workers return freed memory at once, and small arrays take far longer to get it back.
            store = np.empty(0 if whole.is_sparse else whole.entries)
            for part, rows, design in zip(parts, chosen, _split(whole, chosen, store), strict=True):
                tallies[part] = self._tally(block, design, rows, store) if len(rows) else None
        profiles = {rows: self._profile(block, rows, sources) for rows, sources in self.profiled.items()}
        nbytes = 24 * len(block.rows.y) + (block.design.nbytes if block.design else 0)
        return Findings(nbytes * (2 if self.schemas else 1), tallies, profiles)

    def _profile(self, block: Block, rows: Subset | None, sources: list[Source]) -> Profile:
        table, weights = block.table or {}, block.rows.weights
        return summarize_cells(
            {source: table[source] for source in sources}, weights * block.within(rows) if rows else weights
        )

    def _tally(self, block: Block, design: Design, chosen: Array, store: Array) -> Tally:
        y, weights, offset, n_outputs = as_fitted(block.rows.take(chosen), self.family.is_location)
        columns, shares = block.measured(design, weights), weights / weights.sum()
        mean = columns.mean + columns.origin
        target = _mean(np.atleast_2d(self.family.target(y, weights, n_outputs)).T, shares)
        moments = None
        if self.with_moments:
            moments = _moments(columns, y - target, weights, store)
            moments = moments._replace(x_mean=mean, y_mean=moments.y_mean + target)
        return Tally(
            len(y), weights.sum(), bool((weights == weights.round()).all()), mean, columns.sd**2, target,
            np.zeros(n_outputs) if offset is None else np.atleast_1d(shares @ offset),
            np.bincount(y if self.n_classes else np.arange(0), minlength=self.n_classes), moments,
        )  # fmt: skip
