"""What is learned about one column, and the matrix columns that it yields."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from taut.support.types import Array
from taut.tables.cells import CALENDAR, Coded, Counts, Source
from taut.tables.labels import level_key

_UNITS = {"date": "days since 1970", "time": "hours since midnight", "duration": "days"}
_FAR = 0.5  # of the training range's width


class Entries(NamedTuple):
    """A block of columns with at most one non-zero in each row."""

    value: Array | float
    place: Array | int = 0  # in the block; -1 for none


class Unfamiliar(NamedTuple):
    """Cells of a kind that training did not have."""

    column: str
    what: str
    rows: int
    example: str = ""

    def __str__(self) -> str:
        example = f", such as {self.example}" if self.example else ""
        return f"Column {self.column!r} has {self.what} in {counted(self.rows, 'row')}{example}."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _places_of(labels: list[str], places: dict[str, int]) -> list[int]:
    return list(map(places.get, labels, repeat(-1)))


@dataclass(frozen=True)
class _Learned:
    name: str
    kind: str
    gaps: int  # training rows without a value

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def source(self) -> Source:
        return Source(self.name, self.kind)

    @property
    def title(self) -> str:
        unit = self.kind if self.kind in CALENDAR else _UNITS.get(self.kind)
        return f"{self.name} ({unit})" if unit else self.name

    def _new_gaps(self, rows: int | np.integer) -> list[Unfamiliar]:
        return [Unfamiliar(self.name, "a gap", int(rows))] if rows and not self.gaps else []


@dataclass(frozen=True)
class Quantity(_Learned):
    fill: float  # the weighted mean
    low: float
    high: float
    degree: int  # 0 where only the gaps vary

    @property
    def labels(self) -> Sequence[str]:
        return [self.title] if self.degree else []

    @property
    def gap_label(self) -> str:
        return f"{self.name} is missing"

    def entries(self, values: Array) -> Entries:
        gaps = np.isnan(values)
        return Entries(np.where(gaps, self.fill, values) if np.count_nonzero(gaps) else values)

    def shown(self, value: float) -> str:
        if self.kind == "date":
            return str(np.datetime64(int(np.floor(value)), "D"))
        return f"{value:.6g}"

    def unfamiliar(self, values: Array) -> list[Unfamiliar]:
        margin = _FAR * (self.high - self.low)
        far = values[(values < self.low - margin) | (values > self.high + margin)]
        found = self._new_gaps(np.count_nonzero(np.isnan(values)))
        if len(far) and self.degree:
            what = (
                f"a value far outside the training range ({self.shown(self.low)} to {self.shown(self.high)})"
            )
            found.append(Unfamiliar(self.name, what, len(far), self.shown(far[0])))
        return found

    def treatment(self) -> str:
        if not self.degree:
            return f"constant but for {counted(self.gaps, 'gap')}, which get an indicator"
        steps = [f"used as {_UNITS.get(self.kind, '0 or 1' if self.kind == 'boolean' else 'a number')}"]
        if self.degree > 1:
            steps.append(f"powers up to {self.degree}")
        if self.gaps:
            steps.append(
                f"{counted(self.gaps, 'gap')} filled with the mean, {self.shown(self.fill)}, and flagged"
            )
        return "; ".join(steps)


@dataclass(frozen=True)
class Category(_Learned):
    levels: tuple[str, ...]  # gaps, if training had any, are one more level after these
    baseline: bool  # whether the first level has no column

    @property
    def labels(self) -> Sequence[str]:
        labels = [f"{self.title}={level}" for level in self.levels[self.baseline :]]
        return [*labels, f"{self.title} is missing"] if self.gaps else labels

    @cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self.levels, count()))

    @cached_property
    def _places_by_key(self) -> dict[object, int]:
        places: dict[object, int] = {}
        for place, key in enumerate(map(level_key, self.levels)):
            places[key] = -1 if key in places else place  # a spelling that fits two levels is neither
        return places

    def _level_of(self, labels: list[str]) -> Array:
        """Each label's place among the levels, or -1; and last, that of a gap."""
        found = _places_of(labels, self._places)
        if -1 in found:  # perhaps respelt, as "01" is by a reader of numbers
            pairs = zip(found, labels, strict=True)
            found = [at if at >= 0 else self._places_by_key.get(level_key(label), -1) for at, label in pairs]
        return np.array([*found, len(self.levels) if self.gaps else -1], np.int32)

    def entries(self, coded: Coded) -> Entries:
        return Entries(1.0, np.maximum(self._level_of(coded.labels) - self.baseline, -1).take(coded.codes))

    def unfamiliar(self, coded: Coded) -> list[Unfamiliar]:
        rows = coded.rows_by_code(None)
        unseen = np.flatnonzero(((self._level_of(coded.labels) < 0) & (rows > 0))[:-1])
        found = self._new_gaps(rows[-1])
        if len(unseen):
            example = repr(coded.labels[unseen[0]][:60])
            found.append(Unfamiliar(self.title, "an unseen level", int(rows[unseen].sum()), example))
        return found

    def treatment(self) -> str:
        steps = [f"{self.kind}: " * (self.kind in CALENDAR) + counted(len(self.levels), "level")]
        steps[0] += f", compared with {self.levels[0]!r}" if self.baseline else ", one indicator each"
        if self.gaps:
            steps.append(f"{counted(self.gaps, 'gap')} as a level of their own")
        return "; ".join(steps)


@dataclass(frozen=True)
class Text(_Learned):
    words: tuple[str, ...]

    @property
    def labels(self) -> Sequence[str]:
        return [f"{self.name}: {word}" for word in self.words]

    @cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self.words, count()))

    def counts(self, found: Counts, places: Array, width: int) -> sparse.csr_array:
        """The counts of these words, in the columns `places` of a matrix."""
        known = np.array(_places_of(found.words, self._places), np.intp)
        return found.matrix(np.where(known < 0, -1, places[known]), width)

    def unfamiliar(self, counts: Counts) -> list[Unfamiliar]:
        return []  # new words are the rule

    def treatment(self) -> str:
        return f"counts of {counted(len(self.words), 'word')}"


Column = Quantity | Category | Text
