"""What a user can say about a table's columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from taut.support.errors import unknown
from taut.tables.limits import MAX_DEGREE


@dataclass(frozen=True)
class Encoding:
    """How a data frame becomes a matrix. Columns that are not named here are read by their type.

    Attributes:
        drop: Columns to leave out.
        categorical: Columns whose values are levels, even if they look like numbers or ids.
        text: Columns of free text, which become word counts.
        degree: Powers up to this for every numeric column, or a degree for each named one.
        interactions: `True` for the product of every two columns, or a list of pairs.
        calendar: Whether dates also give their month, weekday and hour, as categories.
        reference: Whether each category's first level is a baseline that gets no coefficient.
        min_word_rows: A word is counted if it is in at least this many training rows.
    """

    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    degree: int | Mapping[str, int] = 1
    interactions: bool | Sequence[tuple[str, str]] = False
    calendar: bool = False
    reference: bool = False
    min_word_rows: int = 2

    def __post_init__(self) -> None:
        normal: dict[str, object] = {o: _names(getattr(self, o)) for o in ("drop", "categorical", "text")}
        if isinstance(self.degree, Mapping):
            normal["degree"] = {str(name): degree for name, degree in self.degree.items()}
        if not isinstance(self.interactions, bool):
            pairs = normal["interactions"] = tuple(map(_names, self.interactions))
            if any(len(pair) != 2 or pair[0] == pair[1] for pair in pairs):
                raise ValueError("interactions must be True, False or pairs of two different columns.")
        for degree in self.degree.values() if isinstance(self.degree, Mapping) else [self.degree]:
            if not isinstance(degree, Integral) or not 1 <= degree <= MAX_DEGREE:
                raise ValueError(f"degree must be a whole number from 1 to {MAX_DEGREE}, not {degree!r}.")
        if not isinstance(self.min_word_rows, Integral) or self.min_word_rows < 1:
            raise ValueError(f"min_word_rows must be a whole number from 1, not {self.min_word_rows!r}.")
        vars(self).update(normal)

    def derived_from(self) -> list[str]:
        """The columns that are named for powers or interactions."""
        pairs = () if isinstance(self.interactions, bool) else self.interactions
        return [*(self.degree if isinstance(self.degree, Mapping) else ()), *(n for p in pairs for n in p)]

    def check(self, columns: Collection[str]) -> None:
        """Refuse names that the table lacks, and options that contradict each other."""
        for name in (*self.drop, *self.categorical, *self.text, *self.derived_from()):
            if name not in columns:
                raise unknown("column", name, columns)
        for option, names, others in (
            ("drop", self.drop, {*self.categorical, *self.text, *self.derived_from()}),
            ("text", self.text, {*self.categorical, *self.derived_from()}),
        ):
            if both := sorted(others.intersection(names)):
                raise ValueError(f"Column {both[0]!r} is listed in {option}, so no other option can name it.")


def _names(given: Any) -> tuple[str, ...]:
    several = hasattr(given, "__iter__") and not isinstance(given, str)
    return tuple(map(str, given if several else [given]))
