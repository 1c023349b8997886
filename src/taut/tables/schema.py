"""All that was learned about a table, which turns new rows into the same matrix columns."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from taut.support.summary import Summarized, Summary
from taut.support.types import Array
from taut.tables.cells import CALENDAR, Source, Table
from taut.tables.columns import Column, Quantity, Text, Unfamiliar, counted
from taut.tables.frames import is_frame, suggestion
from taut.tables.labels import label_of
from taut.tables.limits import MAX_FEATURES, require_at_most
from taut.tables.terms import GAP, Term, assemble, interaction, placed, terms_of

_is_expected = ContextVar("is_expected", default=False)


@contextmanager
def expecting_unfamiliar() -> Iterator[None]:
    """For held-out rows, which often are. Unlike a warnings filter, this affects no other thread."""
    token = _is_expected.set(True)
    try:
        yield
    finally:
        _is_expected.reset(token)


class UnfamiliarDataWarning(UserWarning):
    """Rows to predict hold levels, gaps or values unlike those of training. `findings` counts them."""

    def __init__(self, findings: list[Unfamiliar]) -> None:
        super().__init__(findings)
        self.findings = findings

    def __str__(self) -> str:
        more = f" And {len(self.findings) - 5} more." if len(self.findings) > 5 else ""
        return " ".join(map(str, self.findings[:5])) + more


class ColumnReport(NamedTuple):
    name: str
    kind: str
    treatment: str


@dataclass(frozen=True, repr=False)
class Schema(Summarized):
    names: tuple[str, ...]  # of every column in the training table
    columns: tuple[Column, ...]
    interactions: tuple[tuple[int, int], ...]  # places in `columns`
    left_out: Mapping[str, str]  # the reason for each

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def terms(self) -> list[Term]:
        terms = [term for column in self.columns for term in terms_of(column)]
        widths = [len(column.labels) for column in self.columns] if self.interactions else []
        width = sum(len(term.labels) for term in terms) + sum(
            widths[a] * widths[b] for a, b in self.interactions
        )
        require_at_most(width, MAX_FEATURES, "The encoded table would have", "columns")
        return terms + [interaction(self.columns[a], self.columns[b]) for a, b in self.interactions]

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """One for each matrix column. No two are equal, even if a column is called `city=Oslo`."""
        labels = [label for term in self.terms for label in term.labels]
        taken, seen = set(labels), set()
        for place, label in enumerate(labels if len(taken) < len(labels) else ()):
            if label in seen:
                while labels[place] in taken:
                    labels[place] += "'"
                taken.add(labels[place])
            seen.add(label)
        return tuple(labels)

    def _variable_of_features(self) -> Iterator[tuple[object, str]]:
        for term in self.terms:
            sources = tuple(column.source for column in term.columns)
            if isinstance(term.columns[0], Text):
                yield from (((sources, label), label) for label in term.labels)
            else:
                yield from [(sources, " * ".join(c.title for c in term.columns))] * len(term.labels)

    @cached_property
    def variables(self) -> Array:
        """A number for each matrix column, shared by a category's levels or a quantity's powers and gaps."""
        numbers: dict[object, int] = {}
        return np.array([numbers.setdefault(key, len(numbers)) for key, _ in self._variable_of_features()])

    @property
    def variable_names(self) -> tuple[str, ...]:
        return tuple(dict(self._variable_of_features()).values())

    @cached_property
    def _place_of(self) -> dict[object, int]:
        keys = (([c.source for c in term.columns], term.labels) for term in self.terms)
        return {key: at for at, key in enumerate((*s, label) for s, labels in keys for label in labels)}

    def places_in(self, other: "Schema") -> Array:
        """Where each matrix column is in `other`, a schema that was learned from these rows and more."""
        return np.array([other._place_of.get(key, -1) for key in self._place_of], np.intp)

    def recoding(self, whole: "Schema") -> sparse.csr_array:
        """R such that `whole`'s matrix @ R is this schema's, laid out as `whole`. Not for interactions.

        `whole` was learned from these rows and more. Another fill adds a multiple of the gaps' indicator.
        """
        places = self.places_in(whole)
        entries = [(place, place, 1.0) for place in places]
        fills = {c.source: c.fill for c in whole.columns if isinstance(c, Quantity) and c.gaps}
        for term, (place, *_) in placed(self.terms, places):
            column = term.columns[0]
            if isinstance(column, Quantity) and column.source in fills and term.power != GAP:
                change = column.fill**term.power - fills[column.source] ** term.power
                entries.append((whole._place_of[column.source, column.gap_label], place, change))
        rows, columns, values = np.reshape(entries, (-1, 3)).T
        return sparse.csr_array(
            (values, (rows.astype(int), columns.astype(int))), (len(whole._place_of),) * 2
        )

    @cached_property
    def _all_placed(self) -> list[tuple[Term, Array]]:
        return placed(self.terms, np.arange(len(self.feature_names)))

    def _placed(self, needed: Array | None, into: "Schema | None" = None) -> list[tuple[Term, Array]]:
        if needed is None and into is None:
            return self._all_placed
        places = np.arange(len(self.feature_names)) if into is None else self.places_in(into)
        return placed(self.terms, places if needed is None else np.where(needed, places, -1))

    def required(self, needed: Array | None = None) -> dict[str, str]:
        """The name and kind of each column that the `needed` matrix columns are made from."""
        return {c.name: "date" if c.kind in CALENDAR else c.kind for c in _columns_of(self._placed(needed))}

    def _table(self, X: Any) -> Table:
        """An array stands for the training table's columns, in order."""
        if is_frame(X):
            return Table(X)
        array = np.asarray(X.toarray() if hasattr(X, "toarray") else X)
        if array.shape[1:] != (len(self.names),):
            raise ValueError(
                f"The model was fitted to a data frame of {counted(len(self.names), 'column')}. "
                f"Pass a frame, or an array of those columns and not of shape {array.shape}."
            )
        import polars

        columns = [list(map(label_of, column)) for column in array.T] if array.dtype == object else array.T
        return Table(polars.DataFrame(dict(zip(self.names, columns, strict=True))))

    def _read(self, table: Table, columns: list[Column]) -> dict[Source, Any]:
        if absent := list(dict.fromkeys(c.name for c in columns if c.name not in table.places)):
            hint = suggestion(absent[0], table.places.keys() - self.names)
            raise ValueError(f"The table lacks {_listed(absent)}, which the model needs.{hint}")
        return table.read(column.source for column in columns)

    def transform(
        self, frame: Any, needed: Array | None = None, *, warn: bool = True, into: "Schema | None" = None
    ) -> Any:
        """The matrix of `frame`, with zeros in columns that are not `needed`, and laid out as `into` is."""
        table, terms = self._table(frame), self._placed(needed, into)
        cells = self._read(table, columns := _columns_of(terms))
        if warn and not _is_expected.get() and (findings := _unfamiliar(columns, cells)):
            warnings.warn(UnfamiliarDataWarning(findings), stacklevel=2)
        return assemble(terms, cells, (table.n_rows, len((into or self).feature_names)))

    def unfamiliar(self, frame: Any, needed: Array | None = None) -> list[Unfamiliar]:
        """The unseen levels, far-out values and new gaps of `frame`, counted by column."""
        columns = _columns_of(self._placed(needed))
        return _unfamiliar(columns, self._read(self._table(frame), columns))

    def describe(self) -> list[ColumnReport]:
        """What was done with each column of the training table."""
        kinds = {}
        steps: dict[str, list[str]] = defaultdict(list)
        for column in reversed(self.columns):
            kinds[column.name] = column.kind
            steps[column.name].insert(0, column.treatment())
        for name, count in Counter(
            self.columns[at].name for pair in self.interactions for at in pair
        ).items():
            steps[name].append(f"in {counted(count, 'interaction')}")
        return [
            ColumnReport(name, kinds.get(name, "left out"), self.left_out.get(name) or "; ".join(steps[name]))
            for name in self.names
        ]

    @property
    def notes(self) -> list[str]:
        """Sentences on what a user would not take for granted."""
        done = defaultdict(list)
        for name, reason in self.left_out.items():
            done[f"Left out {{}} ({reason})."].append(name)
        for column in self.columns:
            if isinstance(column, Quantity) and column.gaps and column.degree:
                done["Filled the gaps in {} with the mean, and flagged them."].append(column.name)
            elif isinstance(column, Text):
                done["Counted the words in {}."].append(column.name)
        return [sentence.format(_listed(names)) for sentence, names in done.items()]

    def summary(self) -> Summary:
        line = (
            f"{counted(len(self.names), 'column')} encoded as {counted(len(self.feature_names), 'feature')}"
        )
        shown = self.describe()[:100]
        return Summary([line + "; the first 100:" * (len(self.names) > 100)], ColumnReport._fields, shown)


def _columns_of(terms: list[tuple[Term, Array]]) -> list[Column]:
    return list({column.source: column for term, _ in terms for column in term.columns}.values())


def _unfamiliar(columns: list[Column], cells: Mapping[Source, Any]) -> list[Unfamiliar]:
    return list(
        dict.fromkeys(found for column in columns for found in column.unfamiliar(cells[column.source]))
    )


def _listed(names: list[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return f"column{'s' * (len(names) > 1)} {', '.join(map(repr, names[:most]))}{more}"
