"""Excel workbooks."""

import io
import unicodedata
import zipfile
from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from taut.support.errors import unknown
from taut.tables.files.layout import Row, collect, find_header, head_of, require_names
from taut.tables.files.limits import check_unpacked
from taut.tables.files.table import Reading, Table


def read_workbook(data: bytes, reading: Reading, expected: Collection[str]) -> tuple[list[str], Table]:
    """The header's names, and the cells: as numbers in columns that hold nothing else, otherwise as text."""
    try:
        _check_archive(data)
        sheet, notes = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(data)), reading.sheet)
        every = enumerate(sheet.iter_rows(preserve_errors=True) if sheet.height else (), 1)
        cells = {line: row for line, row in every if row.count("") < len(row) or len(row) == 1}
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, OSError) as error:
        raise ValueError(f"It is not a readable xlsx workbook: {error!s:.200}.") from None
    rows = [Row(line, list(map(_text, row))) for line, row in cells.items()]
    header = find_header(head_of(rows), "row")
    require_names(header, expected, "row")
    table = collect(rows, header, replace(reading, sheet=sheet.name), "row")
    body = zip(*(cells[line] for line in table.lines), strict=True)
    numeric = [
        name
        for name, column in zip(table.frame.columns, body, strict=False)
        if all(type(cell) in (float, int, timedelta) or cell == "" for cell in column)
    ]
    table.frame = table.frame.with_columns(pl.col(numeric).cast(pl.Float64, strict=False))
    table.notes[:0] = notes
    return header.names, table


def _check_archive(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unpacked(sum(entry.file_size for entry in archive.infolist()), len(data))
        if "xl/workbook.xml" not in archive.namelist():
            raise ValueError("It is a zip archive but no xlsx workbook. Unpack it, or save it as xlsx.")


def _choose_sheet(book: CalamineWorkbook, name: str | None) -> tuple[Any, list[str]]:
    """The named sheet, or else the first visible one that is large enough to be more than notes."""
    if name is not None:
        if name not in book.sheet_names:
            raise unknown("sheet", name, book.sheet_names)
        return book.get_sheet_by_name(name, load_merged_cells=False), []
    sheets = [
        book.get_sheet_by_name(sheet.name, load_merged_cells=False)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if not sheets:
        raise ValueError("It has no visible sheet.")
    largest = max(sheet.height * sheet.width for sheet in sheets)
    chosen = next(sheet for sheet in sheets if sheet.height * sheet.width >= min(largest, 30))
    others = [repr(sheet.name) for sheet in sheets if sheet is not chosen and sheet.height]
    note = f"Read the sheet {chosen.name!r}, not {', '.join(others)}. --sheet chooses another."
    return chosen, [note] if others else []


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        cell /= timedelta(days=1)  # as the sheet holds it
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.value if isinstance(cell, CellError) else unicodedata.normalize("NFC", str(cell))
