"""Finding the table among a file's rows: titles above it, notes below it, headers repeated inside it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from taut.tables.files.limits import MAX_COLUMNS
from taut.tables.files.numbers import MISSING
from taut.tables.files.table import Reading, Table, excerpt, loosely
from taut.tables.limits import require_at_most

_HEAD_ROWS, _HEAD_CELLS = 200, 30_000
_CHUNK_CELLS = 1_000_000  # Python's strings are large, so rows move into Polars a chunk at a time
_STARTS_AS_NUMBER = re.compile(r"[-+$€£(]?[.,]?\d").match
_VALUE = re.compile(
    r"(?P<moment>\d+([-/:])\d+\2\d+([ T].*)?)|(?P<number>[-+$€£]?[.,]?\d[\d.,]*(e[-+]?\d+)?%?)", re.IGNORECASE
).fullmatch


class Row(NamedTuple):
    line: int
    cells: list[str]

    def filled(self) -> set[int]:
        return {at for at, cell in enumerate(self.cells) if cell.strip()}

    def numbers(self) -> set[int]:
        return {at for at, cell in enumerate(self.cells) if _STARTS_AS_NUMBER(cell.strip())}

    def fits(self, width: int) -> bool:
        return len(self.cells) >= width and not "".join(self.cells[width:]).strip()


class Header(NamedTuple):
    line: int
    names: list[str]  # "" where a column has none
    body: list[Row]  # the first rows below it
    notes: list[str]


def head_of(rows: Iterable[Row]) -> list[Row]:
    """Enough of the first rows that are not empty to show how the file is laid out."""
    head, cells = [], 0
    for row in islice((row for row in rows if "".join(row.cells).strip()), _HEAD_ROWS):
        require_at_most(len(row.cells), MAX_COLUMNS, "It has", "columns")
        head.append(row)
        cells += len(row.cells)
        if cells > _HEAD_CELLS and len(head) > 5:
            break
    return head


def _in_most(sets: list[set[int]]) -> set[int]:
    return {at for at, count in Counter(at for one in sets for at in one).items() if 2 * count > len(sets)}


def find_header(head: list[Row], unit: str = "line") -> Header:
    """The header is the first row that names the columns which most of the later rows fill."""
    if not head:
        raise ValueError("It is empty.")
    filled = [row.filled() for row in head]
    used = _in_most(filled[len(head) // 2 :])
    wanted = used - {0} or used  # row names often have no header
    at = next((i for i, cells in enumerate(filled) if wanted <= cells), 0)
    if at and head[at].numbers() and not head[at - 1].numbers() and 2 * len(filled[at - 1]) > len(used):
        at -= 1  # that row is data already, under a header that leaves a name out
    names = [cell.strip() for cell in head[at].cells[: max(filled[at] | used) + 1]]
    notes = [f"Skipped what stands above the header on {unit} {head[at].line}."] if at else []
    line, body = head[at].line, head[at + 1 :]
    if len(body) > 3 and _holds_units(body):
        line, body = body[0].line, body[1:]
        notes.append(f"Skipped {unit} {line}, which holds units or labels and no numbers.")
    return Header(line, names, body, notes)


def _holds_units(body: list[Row]) -> bool:
    if body[0].numbers():
        return False
    numeric = _in_most([row.numbers() for row in body[1:]])
    words = {body[0].cells[at].strip() for at in numeric & body[0].filled()}
    return len(words) > 1 or any(word[0] in "([" for word in words)


def require_names(header: Header, expected: Collection[str], unit: str = "line") -> None:
    """Refuse a header that is a row of data like those below it, unless it has all the `expected` names."""
    if expected and {*map(loosely, expected)} <= {*map(loosely, header.names)}:
        return
    rows = [[cell.strip() for cell in row.cells] for row in header.body[:20] if row.fits(len(header.names))]
    columns = zip(*(row for row in rows if row[: len(header.names)] != header.names), strict=False)
    values, levels = [], 0
    for name, cells in zip(header.names, columns, strict=False):
        shapes = Counter(_shape(cell) for cell in cells if cell not in MISSING)
        if name in MISSING or not shapes:
            continue
        if (shape := max(shapes, key=shapes.__getitem__)) != _shape(name) and shape:
            return
        values += [name] * bool(shape)
        levels += name in cells
    if not _count_off(values) if values else 2 * levels > len(header.names) > 1:
        raise ValueError(
            f"It has no header: {unit} {header.line} holds {excerpt((values or header.names)[0])} and other "
            "data like the rows below. Put a row of column names above it, with a letter in each."
        )


def _shape(cell: str) -> str | None:
    return match.lastgroup if (match := _VALUE(cell)) else None


def _count_off(names: list[str]) -> bool:
    """Whether numbers name columns, as years, positions and wavelengths do."""
    try:
        numbers = np.array([name.replace(",", ".") for name in names], float)
    except ValueError:
        return False
    steps, are_years = np.diff(numbers), all(re.fullmatch(r"(19|20)\d\d", name) for name in names)
    if len(names) > 7 or are_years:
        return bool((steps > 0).all() or (steps < 0).all())
    return len(names) > 1 and numbers[0] in (0, 1) and bool((steps == 1).all())


def _data_rows(rows: Iterable[Row], header: Header, unit: str, notes: list[str]) -> Iterator[Row]:
    width, empty = len(header.names), 0
    waiting: list[Row] = []  # rows that the next full one will show to be data, a title or a footnote
    for row in (row for row in rows if row.line > header.line):
        first = row.cells[0].strip() if row.cells else ""
        if not (first if width == 1 and len(row.cells) < 2 else any(map(str.strip, row.cells[1:]))):
            if first or width == 1:
                waiting.append(row if row.cells else Row(row.line, [""]))
            else:
                empty += 1
        elif first == header.names[0] and [cell.strip() for cell in row.cells[:width]] == header.names:
            notes.append(
                f"Skipped the repeated header on {unit} {row.line}{' and its title' * bool(waiting)}."
            )
            waiting.clear()
        else:
            yield from waiting
            waiting.clear()
            yield row
    for row in waiting if width > 1 else ():
        if len(row.cells) > 1:
            yield row
        else:
            notes.append(f"Skipped {unit} {row.line}, below the table: {excerpt(row.cells[0])}.")
    if empty:
        notes.append(f"Skipped {empty:,} empty row{'s' * (empty > 1)}.")


def collect(rows: Iterable[Row], header: Header, reading: Reading, unit: str = "line") -> Table:
    """The data under `header` as text, in columns named by position."""
    width, notes = len(header.names), list(header.notes)
    schema = {str(at): pl.String for at in range(width)}
    data = _data_rows(rows, header, unit, notes)
    frames, lines = [pl.DataFrame(schema=schema)], []
    while chunk := list(islice(data, _CHUNK_CELLS // width)):
        for row in chunk:
            if len(row.cells) != width and not row.fits(width):
                count = len(row.cells) if len(row.cells) < width else max(row.filled()) + 1
                raise ValueError(
                    f"{unit} {row.line} has {count} field{'s' * (count > 1)}, but the header has {width}."
                )
        columns = zip(*(row.cells for row in chunk), strict=False)
        frames.append(pl.DataFrame(dict(zip(schema, columns, strict=False)), schema=schema))
        lines += [row.line for row in chunk]
    return Table(pl.concat(frames, rechunk=True), reading, np.array(lines, dtype=np.int64), unit, notes)
