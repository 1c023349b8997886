"""What a reader is told, and what it gives back."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from taut.support.errors import unknown
from taut.support.types import Array

Kinds = Mapping[str, str | None]  # by column; `None` leaves the kind to the cells


@dataclass(frozen=True)
class Reading:
    """How a file is written. `None` means that the file itself must show it."""

    separator: str | None = None  # " " stands for any run of spaces and tabs
    decimal: str | None = None  # "." or ","
    date_order: str | None = None  # "day" or "month": which comes first in 01/02/2024
    encoding: str | None = None
    sheet: str | None = None
    missing: Sequence[str] = ()


@dataclass
class Table:
    frame: pl.DataFrame
    reading: Reading  # with what the file showed filled in
    lines: Array  # where each row stands in the file, from 1
    unit: str = "line"
    notes: list[str] = field(default_factory=list)
    kinds: dict[str, str | None] = field(default_factory=dict)  # those asked for, by the file's names
    dropped: list[str] = field(default_factory=list)
    copies: list[pl.Series] = field(default_factory=list)  # columns that were asked for as they stand
    codes: list[str] = field(default_factory=list)  # columns that look like numbers, and were kept as text

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def first(self, column: pl.Series, where: pl.Series) -> str:
        """Name the first cell of `column` for which `where` holds."""
        row = where.arg_true()[0]
        return f"{self.place(row)}, column {excerpt(column.name)}: {excerpt(column[row])}"

    def keep(self, rows: pl.Series) -> None:
        self.frame, self.lines = self.frame.filter(rows), self.lines[rows.to_numpy()]


def excerpt(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:59] + "…")


def loosely(name: str) -> str:
    """A name without the differences that a reader would not see or mind."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def find_column(name: str, names: Sequence[str]) -> str:
    """The entry of `names` that `name` means."""
    if name in names:
        return name
    alike = [other for other in names if loosely(other) == loosely(name)]
    if alike and len(set(alike)) == 1:
        return alike[0]
    raise unknown("column", name, names)


def find_columns(given: str, names: Sequence[str]) -> list[str]:
    """One name, or several with commas between them."""
    whole = "," not in given or loosely(given) in map(loosely, names)
    return [find_column(name, names) for name in ([given] if whole else given.split(","))]
