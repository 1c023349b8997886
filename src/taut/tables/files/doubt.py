"""Whether 1,234 has a decimal mark and 01/02 the day first: settled by evidence, or else refused."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from taut.tables.files.dates import Dates
from taut.tables.files.numbers import Numbers
from taut.tables.files.table import Reading, Table


def _choice(column: Numbers | Dates) -> str | None:
    """The way of reading that the column itself shows."""
    votes = {way: column.votes(way) for way in column.values}
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _settle(
    table: Table,
    columns: Mapping[str, Numbers | Dates],
    shown: Mapping[str, str | None],
    way: str | None,
    doubt: str,
) -> dict[str, pl.Series]:
    settled = {}
    for name, column in columns.items():
        chosen = shown[name] or way
        if chosen is None and column.ambiguous().any():
            raise ValueError(f"{table.first(table.frame[name], column.ambiguous())} {doubt}")
        settled[name] = values = column.values[chosen or next(iter(column.values))]
        if (odd := column.readable() & values.is_null()).any():
            raise ValueError(
                f"{table.first(table.frame[name], odd)} is not written like the rest of its column."
            )
    return settled


def settle_numbers(
    table: Table, columns: dict[str, Numbers], told: Reading, usual: Reading
) -> dict[str, pl.Series]:
    shown = {name: _choice(column) for name, column in columns.items()}
    marks = {*shown.values(), table.reading.decimal} - {None}
    if len(marks) > 1 and not told.decimal:
        odd, usual_mark = (".", ",") if table.reading.decimal == "," else (",", ".")
        name = next(name for name, mark in shown.items() if mark == odd)
        misfits = columns[name].values[usual_mark].is_null() & columns[name].readable()
        raise ValueError(
            f"{table.first(table.frame[name], misfits)} has the decimal mark {odd!r}, but other columns have "
            f"{usual_mark!r}. Give --decimal or --category."
        )
    habit = usual.decimal if usual.separator == table.reading.separator else None
    mark = told.decimal or next(iter(marks), habit)
    if mark is None and table.reading.separator != ";":  # 1.234 is then plain enough, and 1,234 is not
        shown = {name: None if table.frame[name].str.contains(",").any() else "." for name in columns}
    table.reading = replace(table.reading, decimal=mark)
    if mark == ",":
        table.notes.append("Read numbers with a decimal comma.")
    doubt = (
        "may hold a decimal mark or a thousands mark. Give --decimal . or --decimal , to say which it uses."
    )
    return _settle(table, columns, shown, mark, doubt)


def settle_dates(
    table: Table, columns: dict[str, Dates], told: Reading, usual: Reading
) -> dict[str, pl.Series]:
    shown = {name: told.date_order or _choice(column) for name, column in columns.items()}
    orders = set(shown.values()) - {None}
    order = None if len(orders) > 1 else next(iter(orders), told.date_order or usual.date_order)
    table.reading = replace(table.reading, date_order=order)
    if order and any(column.ambiguous().any() for column in columns.values()):
        table.notes.append(f"Read dates with the {order} first.")
    doubt = "may have the day or the month first. Give --date-order day or --date-order month."
    return _settle(table, columns, shown, order, doubt)
