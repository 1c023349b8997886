"""CSV, TSV and text aligned with spaces."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import chardet
import numpy as np
import polars as pl

from taut.support.types import Array
from taut.tables.files.layout import Header, Row, collect, find_header, head_of, require_names
from taut.tables.files.numbers import MISSING
from taut.tables.files.table import Reading, Table, loosely

_SEPARATORS = "\t;|,"  # a tie goes to the one that cells are least likely to hold
_START = 2**17  # bytes
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32"]
_LEGACY = ["cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949"]  # what spreadsheets save CSV in
_PLAIN_NUMBER = re.compile(r"[-+]?(?!0\d|\d{16})(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?").fullmatch
_COMMA_NUMBER = re.compile(r"[-+]?[\d.]*,[\d,.]+").fullmatch
_SURE_POINT = re.compile(r"[-+]?(0\.\d+|\d*\.(\d\d?|\d{4,}))").fullmatch

csv.field_size_limit(2**31 - 1)


def read_delimited(
    data: bytes, reading: Reading, usual: Reading, as_text: set[str], expected: Collection[str]
) -> tuple[list[str], Table]:
    """The header's names, and the cells. Plain numbers are parsed on the way, except in `as_text`."""
    encoding = reading.encoding or _encoding(data, usual.encoding)
    data = _as_utf8(data, encoding)
    if hint := re.match(rb'"?sep=(.)"?\n', data):  # Excel's
        reading, data = replace(reading, separator=hint[1].decode()), data[hint.end() - 1 :]
    header_under = cache(partial(_header, data))
    separator = reading.separator or _find_separator(data, header_under)
    data, header = _unpadded(data, separator), header_under(separator)
    require_names(header, expected)
    plain, decimal = _plain_columns(header, separator, reading.decimal, usual.decimal)
    plain = {at for at in plain if at < len(header.names) and loosely(header.names[at]) not in as_text}
    found = replace(reading, separator=separator, encoding=encoding, decimal=decimal if plain else None)
    table = _read_regular(data, header, found, plain) or _read_irregular(data, header, found)
    if not reading.encoding and encoding not in _UNICODE:
        table.notes.append(f"Read the text as {encoding}. If letters look wrong, give --encoding.")
    return header.names, table


def _encoding(data: bytes, usual: str | None) -> str:
    among = _UNICODE + ([usual] if usual and usual.lower() not in _UNICODE else _LEGACY)
    telling = _START if data.isascii() else len(data)  # the first accent may come anywhere
    found = chardet.detect(data, max_bytes=telling, include_encodings=among)["encoding"]
    if found is None:
        raise ValueError("It is not CSV, xlsx, Parquet or svmlight. If it is text, give --encoding.")
    return found.lower()


def _as_utf8(data: bytes, encoding: str) -> bytes:
    """With accents composed and one kind of line end. Most large files need no copy for that."""
    if encoding != "ascii":
        try:
            data = unicodedata.normalize("NFC", data.decode(encoding)).removeprefix("\ufeff").encode()
        except (LookupError, UnicodeError) as error:
            raise ValueError(
                f"It cannot be read as {encoding}: {error}. Give the right --encoding."
            ) from None
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _unpadded(data: bytes, separator: str) -> bytes:
    """Without the commas that a spreadsheet adds to each line when it saves semicolon text again."""
    first = data[: data.find(b"\n")]
    padded = separator == ";" and b";" in first and first.endswith(b",")
    return re.sub(rb"(?m)(?<!,),++$", b"", data) if padded else data


def _rows(data: bytes, separator: str, strict: bool = False, quotes: bool = True) -> Iterator[Row]:
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="\n")
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    quote = '"' if quotes else None
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(
            f'line {line} has a quotation mark that is not closed, or not doubled ("").'
        ) from None


def _header(data: bytes, separator: str) -> Header:
    head = head_of(_rows(_unpadded(data, separator), separator))
    if separator != "," and len(head) > 2 and len(head[0].cells) > 1:
        width = len(head[0].cells)  # R's write.table gives its row names no header
        if all(len(row.cells) == width + 1 and row.cells[-1] for row in head[1:]):
            head[0].cells.insert(0, "")
    return find_header(head)


def _find_separator(data: bytes, header_under: Callable[[str], Header]) -> str:
    """The one under which the rows best fit a header. Sniffers look for no header, so titles mislead them."""

    def merit(separator: str) -> tuple[float, int]:
        header = header_under(separator)
        if len(header.names) == 1 or (separator == " " and header.line > 1 and data[:1] not in b"#\n"):
            return -1.0, 0
        fitting = [row.fits(len(header.names)) for row in header.body]
        return sum(fitting) / len(fitting) if fitting else float(not header.body), -header.line

    merits = {one: merit(one) for one in _SEPARATORS if data.find(one.encode(), 0, _START) >= 0}
    best = max(merits, key=merits.__getitem__, default=",")
    share = merits.get(best, (-1.0,))[0]
    if share < 0.9 and merit(" ")[0] >= 0.9:
        return " "
    return best if share >= 0 else ","


def _plain_columns(
    header: Header, separator: str, told: str | None, usual: str | None
) -> tuple[set[int], str | None]:
    """The columns that start as plain numbers, and the decimal mark if those prove it.

    Without that proof, 1.234 is plain only if decimal points are to be expected.
    """
    columns = [set(cells).difference(MISSING) for cells in zip(*(r.cells for r in header.body), strict=False)]
    commas = told == "," or any(_COMMA_NUMBER(cell) for cells in columns for cell in cells if "," in cell)
    if commas:
        points = any("." in cell and _PLAIN_NUMBER(cell) for cells in columns for cell in cells)
        if points or told == "." or separator == ",":
            return set(), None
        columns = [{cell.replace(",", ".") for cell in cells} for cells in columns]
    plain = {at for at, cells in enumerate(columns) if cells and all(map(_PLAIN_NUMBER, cells))}
    if any(_SURE_POINT(cell) for at in plain for cell in columns[at]):
        return plain, "," if commas else "."
    return set() if commas or separator == ";" or usual == "," else plain, None


def _read_regular(data: bytes, header: Header, reading: Reading, plain: set[int]) -> Table | None:
    """Polars' fast reader, where every line can be shown to be one whole row of data."""
    separator, has_quotes = reading.separator or ",", b'"' in data
    if len(header.names) == 1 or not separator.isascii() or separator == " ":
        return None
    if has_quotes and f'{separator} "'.encode() in data:
        return None
    start = 0
    for _ in range(header.line):
        start = data.find(b"\n", start) + 1 or len(data)
    body = np.frombuffer(data, np.uint8, offset=start)
    n_lines = _count("\n", body) + (not data.endswith(b"\n"))
    spare = _count(separator, body) - n_lines * (len(header.names) - 1)
    if spare < 0:  # Polars would fill the short lines with gaps, however many that takes
        return None
    frame = _parse(data, header, reading, plain)
    if frame is None or frame.height != n_lines or spare != (has_quotes and _count_in_text(separator, frame)):
        return None
    if reading.decimal == "," and _count(".", body) != _count_in_text(".", frame):
        frame = _parse(data, header, reading, set())  # Polars would take 1.200 for 1,2
    if frame is None or _has_odd_rows(frame, header):
        return None
    return Table(frame, reading, np.arange(n_lines) + header.line + 1, notes=list(header.notes))


def _parse(data: bytes, header: Header, reading: Reading, plain: set[int]) -> pl.DataFrame | None:
    """The quickest way that works: looking for missing-value codes is slow, and typing text far slower."""
    for numbers, gaps in [(plain, None), (plain, list(MISSING)), (set(), None)] if plain else [(plain, None)]:
        schema = {str(at): pl.Float64 if at in numbers else pl.String for at in range(len(header.names))}
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                data, has_header=False, separator=reading.separator or ",", skip_lines=header.line,
                schema=schema, null_values=gaps, decimal_comma=reading.decimal == ",",
            )  # fmt: skip
    return None


def _count(mark: str, body: Array) -> int:
    """In pieces that stay in the cache, this is several times as fast as `bytes.count`."""
    return sum(int(np.count_nonzero(body[at : at + 2**18] == ord(mark))) for at in range(0, len(body), 2**18))


def _count_in_text(mark: str, frame: pl.DataFrame) -> int:
    texts = (column for column in frame if column.dtype == pl.String)
    return sum(int(text.str.count_matches(mark, literal=True).sum()) for text in texts)


def _has_odd_rows(frame: pl.DataFrame, header: Header) -> bool:
    """Whether a row may be empty, a title or the header again."""
    last = frame[:, -1]
    if last.dtype == pl.String and (last.str.strip_chars() == header.names[-1]).any():
        return True
    blank = None
    for column in sorted(frame.get_columns()[1:], key=lambda one: (one.dtype == pl.String, one.null_count())):
        gaps = column.str.strip_chars().fill_null("") == "" if column.dtype == pl.String else column.is_null()
        if not (blank := gaps if blank is None else blank & gaps).any():
            return False
    return True


def _read_irregular(data: bytes, header: Header, reading: Reading, quotes: bool = True) -> Table:
    try:
        return collect(_rows(data, reading.separator or ",", True, quotes), header, reading)
    except csv.Error as error:
        if reading.separator == "\t":  # often written with no quoting, so that a quotation mark is just text
            return _read_irregular(data, header, reading, quotes=False)
        raise ValueError(str(error)) from None
