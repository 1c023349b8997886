"""From a path to a typed table, whatever the format."""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from taut.tables.files import limits
from taut.tables.files.columns import type_columns
from taut.tables.files.delimited import read_delimited
from taut.tables.files.numbers import MISSING
from taut.tables.files.svmlight import SparseTable, is_svmlight, read_svmlight
from taut.tables.files.table import Kinds, Reading, Table, find_column, find_columns, loosely
from taut.tables.frames import suggestion
from taut.tables.limits import require_at_most

_UNSTATED = Reading()
_SUMMARY = re.compile(r"((grand )?totals?|sum|average|mean|summe|gesamt)( ?\(.*\))? ?:?", re.IGNORECASE)
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"%PDF": "a PDF",
    b"ARROW1": "an Arrow file",
    b"\x93NUMPY": "a NumPy file",
}


@contextmanager
def naming(path: str | Path) -> Iterator[None]:
    """Whatever is wrong with a file becomes one line that starts with its name."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{path}: It is damaged or cannot be read: {cause:.200}.") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_table(
    path: str | Path,
    reading: Reading = _UNSTATED,
    *,
    kinds: Kinds | None = None,
    only: bool = False,
    drop: Collection[str] = (),
    keep: Collection[str] = (),
    targets: Collection[str] = (),
    usual: Reading = _UNSTATED,
) -> Table | SparseTable:
    """Read the file at `path`, whose format is told by its content.

    Columns in `kinds` are read as that kind: number, boolean, date, time, category or text. With `only`,
    the result has just those, under those names. `usual` is how an earlier file of this sort was written.
    Columns in `keep` are copied before they are typed. A first row that names the `targets` is a header.
    """
    kinds, data = kinds or {}, Path(path).read_bytes()
    with naming(path):
        data = _unpack(data)
        if is_svmlight(data):
            _refuse_options(reading, "svmlight", *vars(reading))
            return read_svmlight(data)
        texts = [*keep, *(name for name, kind in kinds.items() if kind not in ("number", "boolean"))]
        # A target without a letter may be meant as a position, in a file that has no names.
        expected = kinds if only else [name for name in targets if any(map(str.isalpha, name))]
        names, table = _read_cells(data, reading, usual, texts, expected)
        del data
        _leave_out_summary(table)
        _name_columns(table, names, kinds, only, drop, keep)
        type_columns(table, reading, usual)
        if not only:
            _leave_out_sums(table)
    return table


def typed_parquet(
    frame: pl.DataFrame, reading: Reading, first_row: int = 0, *, kinds: Kinds,
    only: bool = False, drop: Collection[str] = (), keep: Collection[str] = (), usual: Reading = _UNSTATED,
) -> Table:  # fmt: skip
    """`read_table` for a piece of a Parquet file, which starts after `first_row` rows."""
    _refuse_options(reading, "Parquet", "separator", "encoding", "sheet")
    table = Table(frame, reading, first_row + np.arange(1, frame.height + 1), "row")
    _name_columns(table, frame.columns, kinds, only, drop, keep)
    type_columns(table, reading, usual)
    return table


def _unpack(data: bytes) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            unpacked = stream.read(limits.unpacked_limit(len(data)) + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"The gzip data are damaged: {error}.") from None
    limits.check_unpacked(len(unpacked), len(data))
    return unpacked


def _refuse_options(reading: Reading, format_: str, *options: str) -> None:
    for option in options:
        if getattr(reading, option):
            raise ValueError(f"--{option.replace('_', '-')} has no meaning for {format_}.")


def _read_cells(
    data: bytes, reading: Reading, usual: Reading, texts: list[str], expected: Collection[str]
) -> tuple[list[str], Table]:
    for start, what in _FOREIGN.items():
        if data.startswith(start):
            raise ValueError(f"It is {what}. Save it as CSV (gzipped if you like), xlsx or Parquet.")
    if data.startswith(b"PAR1\x15") or data.endswith(b"\0PAR1"):
        _refuse_options(reading, "Parquet", "separator", "encoding", "sheet")
        return _read_parquet(data, reading)
    if data.startswith(b"PK\x03\x04"):
        from taut.tables.files.workbook import read_workbook

        _refuse_options(reading, "a workbook", "separator", "encoding")
        return read_workbook(data, reading, expected)
    _refuse_options(reading, "a text file", "sheet")
    as_text = {loosely(one) for name in texts for one in (name, *name.split(","))}
    return read_delimited(data, reading, usual, as_text, expected)


def count_cells(scan: pl.LazyFrame) -> int:
    return int(scan.select(pl.len()).collect().item()) * len(scan.collect_schema())


def _read_parquet(data: bytes, reading: Reading) -> tuple[list[str], Table]:
    scan = pl.scan_parquet(io.BytesIO(data))
    require_at_most(len(scan.collect_schema()), limits.MAX_COLUMNS, "It has", "columns")
    require_at_most(count_cells(scan), limits.MAX_PARQUET_CELLS, "It has", "cells")
    frame = scan.collect()
    return frame.columns, Table(frame, reading, np.arange(1, frame.height + 1), "row")


def _name_columns(
    table: Table, header: list[str], kinds: Kinds, only: bool, drop: Collection[str],
    keep: Collection[str],
) -> None:  # fmt: skip
    """Keep and name the columns that are wanted."""
    if not table.frame.height:
        raise ValueError("It has no rows below the first, which must hold the column names.")
    columns = [
        (name or f"Unnamed: {at}", column)
        for at, (name, column) in enumerate(zip(header, table.frame, strict=True))
        if name or (column.str.strip_chars().ne("").any() if column.dtype == pl.String else column.count())
    ]
    names = [name for name, _ in columns]
    by_name = dict(columns)
    copied = dict.fromkeys(name for given in keep for name in find_columns(given, names))
    if only:
        table.kinds = dict(kinds)
        kept = {name: name if name in by_name else _needed(name, names, kinds) for name in kinds}
    else:
        table.kinds = {name: kind for given, kind in kinds.items() for name in find_columns(given, names)}
        table.dropped = [name for given in drop for name in find_columns(given, names)]
        unread = {*table.dropped, *copied} - set(table.kinds)
        kept = {name: name for name in names if name not in unread}
    counts = Counter(names)
    if twice := next((name for name in (*kept.values(), *copied) if counts[name] > 1), None):
        raise ValueError(
            f"{counts[twice]} columns are named {twice!r}. Rename them, or give the name to --drop."
        )
    if pattern := next((name for name in (*kept, *copied) if name[0] + name[-1] == "^$"), None):
        raise ValueError(f"Polars takes the name {pattern!r} for a pattern. Rename it, or give it to --drop.")
    table.frame = pl.DataFrame([by_name[name].alias(new) for new, name in kept.items()])
    table.copies = [_as_written(table, by_name[name].alias(name)) for name in copied]


def _as_written(table: Table, column: pl.Series) -> pl.Series:
    if table.unit == "row" and not table.reading.sheet:  # Parquet has types of its own
        return column
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text.replace("", None)


def _needed(name: str, names: list[str], wanted: Collection[str]) -> str:
    others = [other for other in names if other not in wanted]
    try:
        return find_column(name, others)
    except ValueError:
        raise ValueError(f"There is no column {name!r}, which is needed.{suggestion(name, others)}") from None


def _leave_out_summary(table: Table) -> None:
    """Leave out last rows that are labelled as a total or an average, and name nothing else."""
    while table.frame.height > 2:
        last = table.frame.row(-1)
        at, label = next(((at, cell) for at, cell in enumerate(last) if cell not in (None, "")), (0, None))
        if not isinstance(label, str) or not _SUMMARY.fullmatch(label.strip()):
            return
        words = [
            cell for cell in last if isinstance(cell, str) and cell[:1].isalpha() and cell not in MISSING
        ]
        if len(words) > 1 or (table.frame[:, at] == label).sum() > 1:
            return
        _leave_out_last(table, f"which is labelled {label!r}")


def _leave_out_sums(table: Table) -> None:
    """Leave out a last row that holds the sums of the rows above, whatever its label."""
    matches = 0
    for column in table.frame if table.frame.height > 5 else ():
        if column.dtype.is_numeric() and (last := float(column[-1] or 0)):
            above = column[:-1].cast(pl.Float64)
            is_sum = abs(float(above.sum()) - last) <= 1e-6 * abs(last) and (above != 0).sum() > 3
            matches += 1 if is_sum else -1
            if matches < -3:
                return
    if matches > 1:
        _leave_out_last(table, "which holds the sums of the columns")


def _leave_out_last(table: Table, why: str) -> None:
    table.notes.append(f"Skipped {table.place(-1)}, {why}.")
    table.frame, table.lines = table.frame[:-1], table.lines[:-1]
    table.copies = [column[:-1] for column in table.copies]
