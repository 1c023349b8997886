"""CSV, TSV and text aligned with spaces."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace

import chardet
import numpy as np
import polars as pl

from taut.tables.files.layout import Header, Row, collect, find_header, head_of
from taut.tables.files.numbers import MISSING
from taut.tables.files.table import Reading, Table, loosely

_SEPARATORS = "\t;|,"  # a tie goes to the one that cells are least likely to hold
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32"]
_LEGACY = ["cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949"]  # what spreadsheets save CSV in
_PLAIN_NUMBER = re.compile(r"[-+]?(?!0\d|\d{16})(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?").fullmatch
_COMMA_NUMBER = re.compile(r"[-+]?[\d.]*,[\d,.]+").fullmatch
_SURE_POINT = re.compile(r"[-+]?(0\.\d+|\d*\.(\d\d?|\d{4,}))").fullmatch

csv.field_size_limit(2**31 - 1)


def read_delimited(
    data: bytes, reading: Reading, usual: Reading, as_text: set[str]
) -> tuple[list[str], Table]:
    """The header's names, and the cells. Plain numbers are parsed on the way, except in `as_text`."""
    encoding = reading.encoding or _encoding(data, usual.encoding)
    data = _as_utf8(data, encoding)
    if hint := re.match(rb'"?sep=(.)"?\n', data):  # Excel's
        reading, data = replace(reading, separator=hint[1].decode()), data[hint.end() - 1 :]
    separator = reading.separator or _find_separator(data)
    data = _unpadded(data, separator)
    header = _header(data, separator)
    found = replace(reading, separator=separator, encoding=encoding)
    plain, decimal = _plain_columns(header, found, points=separator != ";" and usual.decimal != ",")
    plain = {at for at in plain if at < len(header.names) and loosely(header.names[at]) not in as_text}
    table = _read_regular(data, header, found, plain) or _read_irregular(data, header, found)
    table.reading = replace(found, decimal=decimal if plain else None)
    if not reading.encoding and encoding not in _UNICODE:
        table.notes.append(f"Read the text as {encoding}. If letters look wrong, give --encoding.")
    return header.names, table


def _encoding(data: bytes, usual: str | None) -> str:
    among = _UNICODE + ([usual] if usual and usual.lower() not in _UNICODE else _LEGACY)
    found = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=among)["encoding"]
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
    head = head_of(_rows(data, separator))
    if separator != "," and len(head) > 2 and len(head[0].cells) > 1:
        width = len(head[0].cells)  # R's write.table gives its row names no header
        if all(len(row.cells) == width + 1 and row.cells[-1] for row in head[1:]):
            head[0].cells.insert(0, "")
    return find_header(head)


def _find_separator(data: bytes) -> str:
    """The one under which the rows best fit a header. Sniffers look for no header, so titles mislead them."""

    def merit(separator: str) -> tuple[float, int]:
        header = _header(_unpadded(data, separator), separator)
        if len(header.names) == 1 or (separator == " " and header.line > 1 and data[:1] not in b"#\n"):
            return -1.0, 0
        fitting = [row.fits(len(header.names)) for row in header.body]
        return sum(fitting) / len(fitting) if fitting else float(not header.body), -header.line

    merits = {separator: merit(separator) for separator in _SEPARATORS if separator.encode() in data}
    best = max(merits, key=merits.__getitem__, default=",")
    share = merits.get(best, (-1.0,))[0]
    if share < 0.9 and merit(" ")[0] >= 0.9:
        return " "
    return best if share >= 0 else ","


def _plain_columns(header: Header, reading: Reading, points: bool) -> tuple[set[int], str | None]:
    """The columns that start as plain numbers, and the decimal mark if those prove it.

    Without that proof, 1.234 is plain only if decimal `points` are to be expected.
    """
    cells = [set(column) for column in zip(*(row.cells for row in header.body), strict=False)]
    if reading.decimal == "," or any(_COMMA_NUMBER(cell) for one in cells for cell in one if "," in cell):
        return set(), None
    values = [one.difference(MISSING) for one in cells]
    plain = {at for at, one in enumerate(values) if one and all(map(_PLAIN_NUMBER, one))}
    if any(_SURE_POINT(cell) for at in plain for cell in values[at]):
        return plain, "."
    return plain if points else set(), None


def _read_regular(data: bytes, header: Header, reading: Reading, plain: set[int]) -> Table | None:
    """Polars' fast reader, where every line can be shown to be one whole row of data."""
    separator = (reading.separator or ",").encode()
    if len(header.names) == 1 or len(separator) > 1 or separator == b" " or separator + b' "' in data:
        return None
    schema = {str(at): pl.Float64 if at in plain else pl.String for at in range(len(header.names))}
    start = 0
    for _ in range(header.line):
        start = data.find(b"\n", start) + 1 or len(data)
    options = {"has_header": False, "separator": reading.separator, "skip_lines": header.line}
    try:
        frame = pl.read_csv(data, schema=schema, null_values=list(MISSING), **options)  # type: ignore[arg-type]
    except pl.exceptions.PolarsError:
        return _read_regular(data, header, reading, set()) if plain else None
    words = [column for column in frame if column.dtype == pl.String]
    quoted = sum(column.str.count_matches(separator.decode(), literal=True).sum() for column in words)
    if (
        frame.height != data.count(b"\n", start) + (not data.endswith(b"\n"))
        or data.count(separator, start) != frame.height * (frame.width - 1) + quoted
        or _has_odd_rows(frame, header)
    ):
        return None
    lines = np.arange(frame.height) + header.line + 1
    return Table(frame, reading, lines, notes=list(header.notes))


def _has_odd_rows(frame: pl.DataFrame, header: Header) -> bool:
    """Whether a row may be empty, a title or the header again."""
    blank = pl.repeat(True, frame.height, eager=True)
    for column in frame.get_columns()[1:]:
        blank &= (
            column.is_null() if column.dtype != pl.String else column.str.strip_chars().fill_null("") == ""
        )
        if not blank.any():
            break
    last = frame[:, -1]
    return blank.any() or (last.dtype == pl.String and (last.str.strip_chars() == header.names[-1]).any())


def _read_irregular(data: bytes, header: Header, reading: Reading, quotes: bool = True) -> Table:
    try:
        return collect(_rows(data, reading.separator or ",", True, quotes), header, reading)
    except csv.Error as error:
        if reading.separator == "\t":  # often written with no quoting, so that a quotation mark is just text
            return _read_irregular(data, header, reading, quotes=False)
        raise ValueError(str(error)) from None
