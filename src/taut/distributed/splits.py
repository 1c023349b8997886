"""Folds that each partition works out for its own rows. They equal `make_folds`' on the whole table."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from taut.distributed.blocks import Labels, Subset
from taut.distributed.partitions import Partitions
from taut.families.classes import MOST_CLASSES
from taut.selection import HoldOut, Repeated, TimeOrdered, make_folds
from taut.selection.folds import deal_groups, holds_out, shuffled
from taut.support.checks import require
from taut.support.types import Array
from taut.tables.targets import is_missing

_CACHED_ROWS = 8000
MOST_FOLDS = 200
MOST_GROUPS = 5_000_000
MOST_LISTED_ROWS = 20_000_000  # for splits that are lists of row numbers


class Census(NamedTuple):
    counts: Array  # (partitions, classes), with a single class for a numeric target
    classes: Array | None = None
    dropped: int = 0

    @classmethod
    def take(cls, labels: Partitions, has_classes: bool) -> "Census":
        parts = labels.map(partial(_count, has_classes)).gather()
        present = [values for values, _, _ in parts if len(values)]
        if not present:
            raise ValueError("No row has a value of y.")
        classes = np.unique(np.concatenate(present))
        counts = np.zeros((len(parts), len(classes)), np.int64)
        for line, (values, rows, _) in zip(counts, parts, strict=True):
            line[classes.searchsorted(values.astype(classes.dtype))] = rows
        return cls(counts, classes if has_classes else None, sum(dropped for _, _, dropped in parts))

    def codes(self, y: Array) -> Array:
        return np.zeros(len(y), np.intp) if self.classes is None else self.classes.searchsorted(y)


def _count(has_classes: bool, _: int, labels: Labels) -> tuple[Array, Array, int]:
    y = labels.y if has_classes else np.zeros(len(labels.y), bool)
    if y.ndim != 1:
        raise ValueError(f"y must be one column of classes, but its shape is {y.shape}.")
    if y.dtype.kind in "fO":
        require(np.isfinite(y) if y.dtype.kind == "f" else ~is_missing(y), y, "y", "present")
    values, counts = np.unique_counts(y)
    if len(values) > MOST_CLASSES:
        raise ValueError(f"y has {len(values)} classes; the limit is {MOST_CLASSES}. Is it a quantity?")
    return values, counts, len(labels.kept) - len(y)


def distinct(y: Any) -> Array:
    """The values of a Dask column, if they are few enough to be classes."""
    labels = Partitions.of(y).map(lambda index, piece: Labels.read(True, index, piece, None, None, None))
    return np.asarray(Census.take(labels, True).classes)


class Split(NamedTuple):
    train: Subset
    test: Subset


Dealer = Callable[[int, Labels], Array]  # from a partition to its rows' cells: (dealings, rows)


class Splits(NamedTuple):
    deal: Dealer
    n_dealings: int
    n_cells: int
    folds: list[Split]

    @property
    def whole(self) -> Subset:
        return Subset(0, tuple(range(self.n_cells)))

    @property
    def cells(self) -> list[Subset]:
        return [Subset(dealing, (cell,)) for dealing, cell in np.ndindex(self.n_dealings, self.n_cells)]


def _undivided(_: int, labels: Labels) -> Array:
    return np.zeros((1, len(labels.y)), np.uint8)


NO_SPLITS = Splits(_undivided, 1, 1, [])


def make_splits(cv: Any, census: Census, labels: Partitions, grouped: bool, random_state: int) -> Splits:
    is_rule = isinstance(cv, Integral | Repeated | HoldOut) or (isinstance(cv, TimeOrdered) and not grouped)
    if not is_rule:
        return _listed(cv, census, labels, random_state)
    count: Any = getattr(cv, "folds", 1 if isinstance(cv, HoldOut) else cv)
    repeats = getattr(cv, "repeats", 1)
    _require_few(count * repeats)
    make_folds(cv, min(int(census.counts.sum()), 1000), random_state=random_state)  # for its checks
    if isinstance(cv, TimeOrdered):
        folds = [Split(Subset(0, tuple(range(k))), Subset(0, (k,))) for k in range(1, count + 1)]
        return Splits(partial(_by_time, census.counts.sum(axis=1), count), 1, count + 1, folds)
    seeds, fraction = range(random_state, random_state + repeats), getattr(cv, "fraction", None)
    deal: Dealer = partial(_by_shuffle, census, seeds, count, fraction)
    if grouped:
        names, sizes = labels.map(partial(_group_sizes, census)).reduce(_merge_groups)
        if fraction is None:
            cells = [deal_groups(sizes, count, seed) for seed in seeds]
        else:
            cells = [holds_out(shuffled(np.arange(len(names)), len(names), random_state), fraction)]
        deal = partial(_by_group, names, np.array(cells, np.uint8))
    if fraction is not None:
        return Splits(deal, 1, 2, [Split(Subset(0, (0,)), Subset(0, (1,)))])
    return _k_fold(deal, repeats, count)


def _k_fold(deal: Dealer, repeats: int, count: int) -> Splits:
    folds = [
        Split(Subset(dealing, tuple(k for k in range(count) if k != cell)), Subset(dealing, (cell,)))
        for dealing, cell in np.ndindex(repeats, count)
    ]
    return Splits(deal, repeats, count, folds)


def _require_few(count: int) -> None:
    if count > MOST_FOLDS:
        raise ValueError(
            f"cv has {count:,} folds; on Dask, where all are solved at once, the limit is {MOST_FOLDS}."
        )


def _by_shuffle(
    census: Census, seeds: range, count: int, fraction: float | None, index: int, labels: Labels
) -> Array:
    codes = census.codes(labels.y)
    before, totals = census.counts[:index].sum(axis=0), census.counts.sum(axis=0)
    places = np.empty((len(seeds), len(codes)), np.int64)
    for code in np.flatnonzero(census.counts[index]):
        rows, start = np.flatnonzero(codes == code), int(totals[:code].sum())
        for place, seed in zip(places, seeds, strict=True):
            batches = np.array_split(before[code] + np.arange(len(rows)), len(rows) // _CACHED_ROWS + 1)
            place[rows] = start + np.hstack([shuffled(b, int(totals[code]), seed + start) for b in batches])
    return (places % count if fraction is None else holds_out(places, fraction)).astype(np.uint8)


def _by_time(lengths: Array, count: int, index: int, labels: Labels) -> Array:
    rows = lengths[:index].sum() + np.arange(len(labels.y))
    return (rows[None] * (count + 1) // lengths.sum()).astype(np.uint8)


def _by_group(names: Array, cells: Array, _: int, labels: Labels) -> Array:
    return cells[:, names.searchsorted(labels.groups)]


def _by_row(cells: Array, starts: Array, index: int, _: Labels) -> Array:
    return cells[:, starts[index] : starts[index + 1]].copy()


def _group_sizes(census: Census, _: int, labels: Labels) -> tuple[Array, Array] | None:
    if not len(labels.y):
        return None
    names, codes = np.unique(labels.groups, return_inverse=True)
    sizes = np.zeros((len(names), census.counts.shape[1]))
    np.add.at(sizes, (codes, census.codes(labels.y)), 1)
    return names, sizes


def _merge_groups(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    names = np.unique(np.concatenate([own for own, _ in parts]))
    if len(names) > MOST_GROUPS:
        raise ValueError(f"groups has over {MOST_GROUPS:,} values. Give a hash of them, modulo a million.")
    sizes = np.zeros((len(names), parts[0][1].shape[1]))
    for own, counts in parts:
        sizes[names.searchsorted(own)] += counts
    return names, sizes


def _listed(cv: Any, census: Census, labels: Partitions, random_state: int) -> Splits:
    """A splitter or a list of splits speaks of row numbers, so it is run on the driver."""
    starts = np.cumsum([0, *census.counts.sum(axis=1)])
    if (n_rows := int(starts[-1])) > MOST_LISTED_ROWS:
        raise ValueError(
            f"This cv lists row numbers, which the driver does for at most {MOST_LISTED_ROWS:,} rows. "
            "Use a count of folds, Repeated or HoldOut, or TimeOrdered without groups."
        )
    parts = labels.map(lambda _, own: (own.kept, census.codes(own.y), own.groups)).gather()
    kept, codes, names = zip(*parts, strict=True)
    if census.dropped and np.iterable(cv):  # the user's numbers count the dropped rows too
        mask = np.concatenate(kept)
        place = np.cumsum(mask) - 1
        cv = [[place[rows[mask[rows]]] for rows in fold] for fold in make_folds(cv, len(mask))]
    strata = None if census.classes is None else np.concatenate(codes)
    groups = None if names[0] is None else np.concatenate([part for part in names if len(part)])
    folds = make_folds(cv, n_rows, strata=strata, groups=groups, random_state=random_state)
    _require_few(len(folds))
    cells = np.full((len(folds), n_rows), 2, np.uint8)  # trained on, held out, or neither
    for line, (train, test) in zip(cells, folds, strict=True):
        line[train], line[test] = 0, 1
        if np.count_nonzero(line < 2) < len(train) + len(test):
            raise ValueError("cv repeats a row within a split. On Dask, use sample_weight for that.")
    if (cells < 2).all() and (cells.sum(axis=0) == 1).all():  # one dealing then serves all folds
        return _k_fold(partial(_by_row, cells.argmax(axis=0).astype(np.uint8)[None], starts), 1, len(folds))
    splits = [Split(Subset(dealing, (0,)), Subset(dealing, (1,))) for dealing in range(len(folds))]
    return Splits(partial(_by_row, cells, starts), len(folds), 3, splits)
