"""Splitting rows into training and held-out parts."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from taut.support.checks import require_length
from taut.support.types import Array

_MOST_LEFT_OUT = 3000


class Fold(NamedTuple):
    train: Array
    test: Array


@dataclass(frozen=True)
class Repeated:
    """K-fold cross-validation, shuffled afresh `repeats` times."""

    folds: int = 10
    repeats: int = 5


@dataclass(frozen=True)
class TimeOrdered:
    """For rows in time order: each fold trains on the past and is scored on the stretch that follows."""

    folds: int = 5


@dataclass(frozen=True)
class HoldOut:
    """One split that holds out `fraction` of the rows."""

    fraction: float = 0.2


def shuffled(rank: Array, count: int, seed: int) -> Array:
    """Where a seeded shuffle of `count` items sends the items numbered `rank`.

    A Feistel network needs no table of all rows, so each partition of a large table can place its own.
    """
    side = np.uint64(math.isqrt(max(count - 1, 0)) + 1)
    keys = np.random.SeedSequence([seed, count]).generate_state(6, np.uint64)
    place = np.asarray(rank).astype(np.uint64)
    pending = np.arange(len(place))
    while len(pending):  # the square has more cells than items: walk on until an item's cell is reached
        left, right = np.divmod(place[pending], side)
        for key in keys:
            mixed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
            left, right = right, (left + (mixed >> np.uint64(32))) % side
        place[pending] = left * side + right
        pending = pending[place[pending] >= count]
    return place.astype(np.intp)


def _dealing_order(n_rows: int, strata: Array | None, seed: int) -> Array:
    """Each row's place when the strata are shuffled one by one and laid end to end."""
    if strata is None:
        return shuffled(np.arange(n_rows), n_rows, seed)
    place = np.empty(n_rows, np.intp)
    codes = np.unique(strata, return_inverse=True)[1]
    by_stratum, start = np.argsort(codes, kind="stable"), 0
    for count in np.bincount(codes).tolist():
        place[by_stratum[start : start + count]] = start + shuffled(np.arange(count), count, seed + start)
        start += count
    return place


def _group_folds(groups: Array, strata: Array | None, count: int, seed: int) -> Array:
    codes = np.unique(groups, return_inverse=True)[1]
    classes = np.zeros_like(codes) if strata is None else np.unique(strata, return_inverse=True)[1]
    sizes = np.zeros((codes.max() + 1, classes.max() + 1))
    np.add.at(sizes, (codes, classes), 1)
    return deal_groups(sizes, count, seed)[codes]


def deal_groups(sizes: Array, count: int, seed: int) -> Array:
    """Largest group first, each into the fold that so far has the fewest rows of its strata.

    `sizes` counts the rows of each group and stratum.
    """
    if len(sizes) < count:
        raise ValueError(f"cv needs at least {count} groups, but groups has {len(sizes)}.")
    shares = sizes / sizes.sum(axis=0)
    order = np.lexsort((shuffled(np.arange(len(sizes)), len(sizes), seed), -sizes.sum(axis=1)))
    filled, fold_of = np.zeros((count, sizes.shape[1])), np.empty(len(sizes), np.intp)
    for turn, group in enumerate(order):
        fold_of[group] = turn if turn < count else np.argmin(filled @ shares[group])
        filled[fold_of[group]] += shares[group]
    return fold_of


def _split(held_out: Array) -> Fold:
    return Fold(np.flatnonzero(~held_out), np.flatnonzero(held_out))


def _k_fold(count: int, n_rows: int, strata: Array | None, groups: Array | None, seed: int) -> list[Fold]:
    if not 2 <= count <= n_rows:
        raise ValueError(f"cv must be between 2 and the number of rows (n_samples={n_rows}), not {count}.")
    if groups is None:
        fold_of = _dealing_order(n_rows, strata, seed) % count
    else:
        fold_of = _group_folds(groups, strata, count, seed)
    return [_split(fold_of == fold) for fold in range(count)]


def _hold_out(fraction: float, n_rows: int, strata: Array | None, groups: Array | None, seed: int) -> Fold:
    if not 0 < fraction < 1:
        raise ValueError(f"HoldOut's fraction must lie between 0 and 1, not {fraction}.")
    if groups is None:
        place = _dealing_order(n_rows, strata, seed)
    else:
        labels, codes = np.unique(groups, return_inverse=True)
        place = shuffled(codes, len(labels), seed)
    return _split(holds_out(place, fraction))


def holds_out(place: Array, fraction: float) -> Array:
    """An evenly spread `fraction` of the places 0, 1, ..."""
    return np.ceil((place + 1) * fraction) > np.ceil(place * fraction)


def _time_ordered(count: int, n_rows: int, groups: Array | None) -> list[Fold]:
    period = np.arange(n_rows)
    if groups is not None:
        period = np.concatenate([[0], np.cumsum(groups[1:] != groups[:-1])])
        if period[-1] + 1 != len(np.unique(groups)):
            raise ValueError("With TimeOrdered, the rows of each value of groups must be adjacent.")
    if not 1 <= count <= period[-1]:
        raise ValueError(f"TimeOrdered needs between 1 and {period[-1]} folds here, not {count}.")
    stretch = period * (count + 1) // (period[-1] + 1)
    return [Fold(np.flatnonzero(stretch < k), np.flatnonzero(stretch == k)) for k in range(1, count + 1)]


def _checked(split: Any, number: int, n_rows: int, groups: Array | None) -> Fold:
    try:
        train, test = (np.arange(n_rows)[np.asarray(part)] if len(part) else np.arange(0) for part in split)
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"cv: split {number} is not a (train, test) pair of row numbers: {error}.") from None
    if not len(train) or not len(test):
        raise ValueError(f"cv: split {number} has no {'held-out' if len(train) else 'training'} rows.")
    shared = test[np.isin(test, train)]
    if len(shared):
        raise ValueError(f"cv: split {number} both trains on and holds out row {shared[0]}.")
    if groups is not None and len(both := np.intersect1d(groups[train], groups[test])):
        raise ValueError(f"cv: split {number} has group {both[0]} on both sides, so groups would leak.")
    return Fold(train, test)


def make_folds(
    cv: Any, n_rows: int, *, strata: Array | None = None, groups: Any = None, random_state: int = 0
) -> list[Fold]:
    """The folds that `cv` describes: a count, "loo", a plan, a splitter, splits or each row's fold.

    Each fold gets its share of every value of `strata`, and no value of `groups` is on both sides.
    """
    if not isinstance(random_state, Integral) or random_state < 0:
        raise ValueError(
            f"random_state must be a whole number from 0, so that results repeat, not {random_state!r}."
        )
    if groups is not None:
        groups = np.asarray(groups)
        require_length(groups, n_rows, "groups")
        groups = groups.astype(str) if groups.dtype == object else groups
    if isinstance(cv, str) and cv == "loo":
        cv = n_rows if groups is None else len(np.unique(groups))
        if cv > _MOST_LEFT_OUT:
            raise ValueError(
                f"cv='loo' would refit {cv:,} times; the limit is {_MOST_LEFT_OUT:,}. For a linear model, "
                "fit_path(...).criterion('loo') needs no refits."
            )
    if isinstance(cv, Integral):
        return _k_fold(int(cv), n_rows, strata, groups, random_state)
    if isinstance(cv, Repeated):
        if cv.repeats < 1:
            raise ValueError(f"Repeated needs at least one repeat, not {cv.repeats}.")
        seeds = range(random_state, random_state + cv.repeats)
        return [fold for seed in seeds for fold in _k_fold(cv.folds, n_rows, strata, groups, seed)]
    if isinstance(cv, TimeOrdered):
        return _time_ordered(cv.folds, n_rows, groups)
    if isinstance(cv, HoldOut):
        cv = [_hold_out(cv.fraction, n_rows, strata, groups, random_state)]
    elif hasattr(cv, "get_n_splits"):
        cv = cv.split(np.empty((n_rows, 1)), strata, groups)
    elif isinstance(cv, str) or not np.iterable(cv):
        raise ValueError(
            f"cv must be a count, 'loo', a splitter or a list of (train, test) pairs, not {cv!r}."
        )
    splits = list(cv)
    if splits and np.isscalar(splits[0]):  # a fold's label for each row
        labels = np.asarray(splits)
        require_length(labels, n_rows, "cv")
        splits = [_split(labels == label) for label in np.unique(labels)]
    folds = [_checked(split, number, n_rows, groups) for number, split in enumerate(splits)]
    if not folds:
        raise ValueError("cv holds no splits.")
    return folds
