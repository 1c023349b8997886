"""The matrix's layout, and filling it in."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from taut.support.types import Array
from taut.tables.cells import Source
from taut.tables.columns import Column, Entries, Quantity, Text
from taut.tables.limits import MAX_DERIVED_VALUES, require_at_most

GAP = 0  # as a term's power: the indicator of a quantity's gaps

_DENSE_SHARE = 1 / 3  # of non-zeros; above it a sparse matrix saves too little
_SMALL_CELLS, _SMALL_DENSE_SHARE = 2**22, 0.05  # up to 32 MB, the speed of dense products counts for more


class Term(NamedTuple):
    """Adjacent columns of the matrix: one column's encoding, a power of it, or the product of two."""

    columns: tuple[Column, ...]
    power: int
    labels: Sequence[str]

    def entries(self, cells: Mapping[Source, Any]) -> Entries:
        first: Any = self.columns[0]
        if self.power == GAP:
            return Entries(np.isnan(cells[first.source]))
        left = first.entries(cells[first.source])
        if self.power == 1 and len(self.columns) == 1:
            return left
        with np.errstate(over="ignore"):
            product = Entries(left.value**self.power) if self.power > 1 else self._times(left, cells)
        if not np.isfinite(product.value).all():
            raise ValueError(f"{self.labels[0]!r} is too large to compute. Rescale {first.name!r}.")
        return product

    def _times(self, left: Entries, cells: Mapping[Source, Any]) -> Entries:
        second: Any = self.columns[1]
        right = second.entries(cells[second.source])
        place = np.where(
            np.minimum(left.place, right.place) < 0, -1, left.place * len(second.labels) + right.place
        )
        return Entries(left.value * right.value, place)


def terms_of(column: Column) -> Iterator[Term]:
    if labels := column.labels:
        yield Term((column,), 1, labels)
    if isinstance(column, Quantity):
        for power in range(2, column.degree + 1):
            yield Term((column,), power, [f"{column.title}^{power}"])
        if column.gaps:
            yield Term((column,), GAP, [column.gap_label])


def interaction(first: Column, second: Column) -> Term:
    right = second.labels
    return Term((first, second), 1, [f"{a} * {b}" for a in first.labels for b in right])


def placed(terms: Sequence[Term], places: Array) -> list[tuple[Term, Array]]:
    """The terms that are wanted, each with its share of `places`, in which -1 is not wanted."""
    starts = np.cumsum([0, *(len(term.labels) for term in terms)])
    wanted = np.flatnonzero(np.maximum.reduceat(places, starts[:-1]) >= 0)
    return [(terms[i], places[starts[i] : starts[i + 1]]) for i in wanted.tolist()]


def assemble(terms: list[tuple[Term, Array]], cells: Mapping[Source, Any], shape: tuple[int, int]) -> Any:
    """The matrix with each term's columns at their places, and zeros elsewhere."""
    n_rows, width = shape
    derived = sum(term.power > 1 or len(term.columns) > 1 for term, _ in terms)
    require_at_most(n_rows * derived, MAX_DERIVED_VALUES, "Powers and interactions would add", "values")
    others = [(term, places) for term, places in terms if not isinstance(term.columns[0], Text)]
    parts = [
        text.counts(cells[text.source], places, width)
        for term, places in terms
        if isinstance(text := term.columns[0], Text)
    ]
    share = _SMALL_DENSE_SHARE if n_rows * width <= _SMALL_CELLS else _DENSE_SHARE
    if len(others) >= share * width and not parts:
        return _dense(others, cells, shape)
    return reduce(add, [*parts, _sparse(others, cells, shape)] if others or not parts else parts)


def _dense(terms: list[tuple[Term, Array]], cells: Mapping[Source, Any], shape: tuple[int, int]) -> Array:
    matrix = np.zeros((shape[0], shape[1] + 1), order="F")  # place -1 lands in the spare column
    flat, rows = matrix.ravel(order="F"), np.arange(shape[0])
    for term, places in terms:
        value, place = term.entries(cells)
        if isinstance(place, int):
            matrix[:, places[0]] = value
        else:
            flat[(np.append(places, -1) * shape[0])[place] + rows] = value
    return matrix[:, :-1]


def _sparse(
    terms: list[tuple[Term, Array]], cells: Mapping[Source, Any], shape: tuple[int, int]
) -> sparse.csr_array:
    """Each term takes one slot in every row; the slots that hold zero are then squeezed out."""
    index_type = np.int32 if shape[0] * len(terms) < 2**31 else np.int64
    values, columns = np.empty((shape[0], len(terms))), np.empty((shape[0], len(terms)), index_type)
    for slot, (term, places) in enumerate(terms):
        value, place = term.entries(cells)
        column: Array = np.append(places, -1).astype(index_type)[place]
        values[:, slot], columns[:, slot] = value * (column >= 0), np.maximum(column, 0)
    starts = np.arange(shape[0] + 1, dtype=index_type) * len(terms)
    matrix = sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=shape)
    matrix.eliminate_zeros()
    return matrix
