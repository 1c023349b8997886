"""Giving each column of text its type."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from taut.tables.files.dates import LOOKS_DATED, Dates, from_serials
from taut.tables.files.doubt import settle_dates, settle_numbers
from taut.tables.files.levels import few_levels, merge_spellings
from taut.tables.files.numbers import MISSING, NO_NUMBER, Numbers
from taut.tables.files.table import Reading, Table

_PADDING = " \t\n\0\u00a0\u200b\ufeff"
_FEW_LEVELS = 12
_LOOKS_NUMERIC = r"^(?:[^\p{L}\d]|[A-Z]{1,2}\p{Sc}|EUR|USD|GBP|CHF){0,4}\d"
_BOOLEAN = "^(?i:true|false)$"
_LOOKS_TYPED = f"{_LOOKS_NUMERIC}|{LOOKS_DATED}|{_BOOLEAN}"
_DATE_WORDS = {"date", "datum", "fecha", "datetime", "timestamp"}


def type_columns(table: Table, told: Reading, usual: Reading) -> None:
    """Type each column by its entry in `table.kinds`, or else by what it holds.

    Doubt is settled by what the user has `told`, by the rest of the file, and then by what is `usual`.
    """
    found = {cells.name: _parse(table, cells, table.kinds.get(cells.name)) for cells in table.frame}
    found |= settle_numbers(table, {n: c for n, c in found.items() if isinstance(c, Numbers)}, told, usual)
    found |= settle_dates(table, {n: c for n, c in found.items() if isinstance(c, Dates)}, told, usual)
    table.frame = pl.DataFrame([_finish(table, one, table.kinds.get(name)) for name, one in found.items()])


def _parse(table: Table, cells: pl.Series, kind: str | None) -> Any:
    """The typed column; or `Numbers` or `Dates`, which the rest of the file may have to settle."""
    if cells.dtype != pl.String:
        return cells
    cells, levels = _tidied(cells, [*MISSING, *table.reading.missing])
    if kind in ("category", "text", "duration") or not (kind or cells.count()):
        return cells
    if kind or (cells if levels is None else levels).str.contains(_LOOKS_TYPED).any():
        if kind in (None, "boolean") and cells.str.contains(_BOOLEAN).all():
            return cells.str.to_lowercase() == "true"
        if kind in (None, "date", "time") and (dates := _as_dates(table, cells, kind)):
            return dates
        if kind in (None, "number", "date") and (numbers := _as_numbers(table, cells, kind)):
            return numbers
    return cells if kind or levels is None else merge_spellings(table, cells, levels.to_list())


def _tidied(cells: pl.Series, codes: list[str]) -> tuple[pl.Series, pl.Series | None]:
    """The cells without padding or missing-value codes, and their levels if those are few."""
    levels = few_levels(cells)
    if levels is not None and all(
        one == one.strip(_PADDING) and one not in codes for one in levels.to_list()
    ):
        return cells, levels
    cells = _without(cells.str.strip_chars(_PADDING), codes)
    return cells, None if levels is None else few_levels(cells)


def _without(cells: pl.Series, codes: Sequence[str]) -> pl.Series:
    found = cells.is_in(codes)
    return cells.set(found.fill_null(False), None) if found.any() else cells


def _mostly(cells: pl.Series, holds: pl.Series) -> bool:
    """Whether `holds` is true of most cells, or of most of many distinct values."""
    if 2 * holds.sum() > cells.count():
        return True
    count = cells.filter(holds).n_unique() if holds.any() else 0
    return count > _FEW_LEVELS and 2 * count > cells.n_unique()


def _stray(table: Table, cells: pl.Series, read: pl.Series, what: str) -> ValueError:
    strays = cells.is_not_null() & ~read
    more = f" (nor are {strays.sum() - 1:,} more cells)" if strays.sum() > 1 else ""
    return ValueError(
        f"{table.first(cells, strays)} is not {what}{more}. Correct it, name it with --missing if it marks "
        "a gap, or give the column to --category or --drop."
    )


def _as_dates(table: Table, cells: pl.Series, kind: str | None) -> Dates | None:
    if not kind and not _mostly(cells, cells.str.contains(LOOKS_DATED)):
        return None
    cells = _without(cells, NO_NUMBER)
    dates = Dates.parse(cells)
    read = dates.readable()
    if read.sum() == cells.count():
        return dates
    if kind == "date" and from_serials(cells.str.replace(",", ".")) is not None:
        return None
    if kind or _mostly(cells, read):
        raise _stray(
            table, cells, read, "a time of day" if dates.values["day"].dtype == pl.Time else "a date"
        )
    return None


def _as_numbers(table: Table, written: pl.Series, kind: str | None) -> Numbers | None:
    cells = _without(written, NO_NUMBER)
    if not kind and not _mostly(cells, cells.str.contains(_LOOKS_NUMERIC)):
        return None
    if not kind and cells.str.contains(r"^\d+$").all() and (code := cells.str.contains(r"^0\d|\d{16}")).any():
        _keep_as_codes(table, cells, code, "is written as a code")
        return None
    numbers = Numbers.parse(cells)
    read, unit = _in_one_unit(cells, numbers)
    if read.sum() < cells.count():
        if not kind and not _mostly(cells, numbers.readable()):
            return None
        if not kind and _are_levels(cells, read, numbers):
            _keep_as_codes(table, cells, cells.is_not_null() & ~read, "is no plain number")
            return None
        raise _stray(table, cells, read, "a number like the others" if read.any() else "a number")
    if unit:
        done = "as a share of 1" if unit == "%" and "%" not in cells.name else f"as numbers, without {unit!r}"
        table.notes.append(f"Read {cells.name!r} {done}.")
    if cells.count() < written.count():
        table.notes.append(
            f"{table.first(written, written.is_not_null() & cells.is_null())} is read as a gap."
        )
    return numbers


def _in_one_unit(cells: pl.Series, numbers: Numbers) -> tuple[pl.Series, str]:
    """Which cells are numbers in the commonest unit, and that unit."""
    read, bare = numbers.readable(), (numbers.units == "").fill_null(False)
    if not (unit := str(numbers.units.filter(read & ~bare).mode().min() or "")):
        return read, ""
    is_optional = unit in cells.name or not (unit == "%" or unit.isalpha())  # a currency, or the header's
    alike = read & ((numbers.units == unit).fill_null(False) | (bare & is_optional))
    return alike if 2 * alike.sum() >= cells.count() else read & bare, unit


def _are_levels(cells: pl.Series, read: pl.Series, numbers: Numbers) -> bool:
    """Whether a mix of numbers and other cells is by design, as with 2, 4, 5+ or with ticket numbers."""
    others = cells.filter(~read).drop_nulls()
    if others.len() < 0.05 * cells.count() or cells.filter(read).str.contains(r"[.,]").any():
        return False
    if cells.n_unique() <= _FEW_LEVELS:
        return others.len() > others.n_unique()
    return cells.filter(~numbers.readable()).n_unique() > 2 * _FEW_LEVELS


def _keep_as_codes(table: Table, cells: pl.Series, example: pl.Series, why: str) -> None:
    table.codes.append(cells.name)
    table.notes.append(f"{table.first(cells, example)} {why}, so the column is not read as numbers.")


def _finish(table: Table, column: pl.Series, kind: str | None) -> pl.Series:
    """Apply missing-value codes to a typed column, refuse infinities, and keep whole numbers whole."""
    if column.dtype.is_numeric():
        column = _checked_numbers(table, column)
        if kind == "date" or (column.name not in table.kinds and _names_dates(column.name)):
            column = _serials_as_dates(table, column)
        elif kind == "duration" and table.reading.sheet:  # which holds them as days
            column = (column * 86_400e6).round().cast(pl.Int64).cast(pl.Duration("us"))
    elif column.dtype in (pl.Categorical, pl.Enum) and table.reading.missing:
        column = _without(column.cast(pl.String), table.reading.missing)
    if kind in ("category", "text") and column.dtype.is_numeric():
        return column.cast(pl.String).str.strip_suffix(".0")
    return column


def _names_dates(name: str) -> bool:
    """As `SaleDate` and `day` do, but not the amounts `steps per day` and `sales_to_date`."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    is_amount = not {"to", "per"}.isdisjoint(words[1:-1])
    return words == ["day"] or not (is_amount or _DATE_WORDS.isdisjoint(words))


def _serials_as_dates(table: Table, column: pl.Series) -> pl.Series:
    is_parquet = not (table.reading.separator or table.reading.sheet)
    if is_parquet or (dates := from_serials(column)) is None:
        return column
    table.notes.append(
        f"Read {column.name!r} as a spreadsheet's serial dates, unless it is given to --number: "
        f"{column.drop_nulls()[0]} is {dates.drop_nulls()[0]}."
    )
    return dates


def _checked_numbers(table: Table, column: pl.Series) -> pl.Series:
    if table.reading.missing:
        codes = pl.Series(table.reading.missing).str.replace(",", ".").cast(pl.Float64, strict=False)
        coded = column.cast(pl.Float64).is_in(codes.drop_nulls().to_list()).fill_null(False)
        column = column.set(coded, None) if coded.any() else column
    if column.dtype.is_integer():
        return column
    column = column.cast(pl.Float64) if column.dtype.is_decimal() else column
    if not math.isfinite(column.sum()):
        if (infinite := column.is_infinite()).any():
            raise ValueError(
                f"{table.first(column, infinite)} is infinite. Correct it, or give --missing inf."
            )
        column = column.fill_nan(None)
    if any(value % 1 for value in column.head(8).to_list() if value):
        return column
    values = column.drop_nulls().to_numpy()
    is_whole = (values == np.rint(values)).all() and np.abs(values).max(initial=0) < 2**53
    return column.cast(pl.Int64) if is_whole else column
