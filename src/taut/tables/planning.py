"""Deciding what each column is. This sees neither the target nor the weights' sizes."""

import re
from collections.abc import Mapping
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from taut.support.types import Array
from taut.tables.cells import CALENDAR, Coded, Source, Table
from taut.tables.labels import NUMBER, WORD, parses
from taut.tables.options import Encoding

PROSE = "free text; list it as text to use its words"

_FEWEST_ROWS = 10  # in a smaller table, distinct values are no sign of anything
_FEW_LEVELS = 12  # up to this many numbers and a word ("1", "2", "3+") are a plausible category
_PROSE_WORDS = 6
_EVIDENT = 0.8  # the share of its distinct cells that shows what a column holds

# Names are matched as lower-case words with single spaces between them.
_ID_NAME = re.compile(
    r"(.* )?(id|[pu]id|[ug]uid)|id [a-z].*|(unnamed \d+|row ?names?|)"
    r"|(user|customer|client|patient|subject|person|passenger|policy|account|record|sample|case|row|invoice)"
    r" ?(id|no|nr|number|key)"
)
_COUNTER_NAME = re.compile(r"order|index|idx|row|no|nr|obs|s no|sr no|serial( no| number)?")
_TIME_WORD = re.compile(r"\b(time|date|day|week|month|quarter|year|period|step)\b")
_LOCAL_DATE = re.compile(r"\s*(\d\d?([-/.])\d\d?\2(\d\d){1,2}|\d{4}[/.]\d\d?[/.]\d\d?)( .*)?")
_WRITTEN_NUMBER = re.compile(NUMBER.pattern + r"|\s*[-+$€£¥]{0,2}\d+([,.]\d{3})*([,.]\d+)? ?[%$€£]?\s*")
_STARTS_AS_VALUE = re.compile(r"[\s+$€£¥.T-]*\d").match
_CODE = re.compile(r"\s*0\d+\s*")


class Plan(NamedTuple):
    encoding: Encoding
    names: list[str]  # of every column in the table
    sources: list[Source]
    left_out: dict[str, str]  # the reason for each


def plan_columns(frame: Any, encoding: Encoding | None = None) -> Plan:
    """How to read each column of a table of which `frame` is a sample."""
    return plan_table(Table(frame), None, encoding)


def plan_table(table: Table, used: Array | None, encoding: Encoding | None) -> Plan:
    encoding = Encoding() if encoding is None else encoding
    if not isinstance(encoding, Encoding):
        raise ValueError(f"encoding must be a taut.Encoding, not {encoding!r}.")
    encoding.check(table.places)
    kinds = (
        table.kinds | dict.fromkeys(encoding.categorical, "category") | dict.fromkeys(encoding.text, "text")
    )
    left_out = dict.fromkeys(encoding.drop, "dropped on request")
    asked_for = {*encoding.categorical, *encoding.text, *encoding.derived_from()}
    sources = []
    for name, kind in kinds.items():
        if name in left_out:
            continue
        if kind == "string":
            kind = _kind_of_strings(name, table.coded(name), used)
        if name not in asked_for and (reason := _reason_to_leave_out(table, Source(name, kind), used)):
            left_out[name] = reason
            continue
        sources.append(Source(name, kind))
        if kind == "date" and encoding.calendar:
            sources += [Source(name, part) for part in CALENDAR]
        if kind != "number" and isinstance(encoding.degree, Mapping) and name in encoding.degree:
            raise ValueError(f"degree names column {name!r}, which holds a {kind} and not a number.")
    return Plan(encoding, list(kinds), sources, left_out)


def _present(coded: Coded, used: Array | None) -> tuple[list[str], Array]:
    """The labels on the used rows, and how many rows have each."""
    rows = coded.rows_by_code(used)[:-1]
    return list(compress(coded.labels, rows.tolist())), rows[rows > 0]


def _kind_of_strings(name: str, coded: Coded, used: Array | None) -> str:
    """Text may spell dates or numbers, which as levels would predict nothing for a new row."""
    labels, rows = _present(coded, used)
    if not any(map(_STARTS_AS_VALUE, labels)):
        return "category"
    for kind in ("date", "time"):
        if all(parses(label, kind) for label in labels):
            return kind
    if _ID_NAME.fullmatch(_words_of(name)):
        return "category"
    numbers = [label for label in labels if NUMBER.fullmatch(label)]
    measured = any("." in label for label in numbers)
    if not measured and any(map(_CODE.fullmatch, numbers)):  # leading zeros, as in a postcode
        return "category"
    if len(numbers) == len(labels):
        return "number" if measured or _mostly_distinct(rows) else "category"
    if (len(labels) > _FEW_LEVELS or measured) and (fault := _misreading(coded, labels)):
        raise ValueError(f"Column {name!r} holds {fault}, or list the column as categorical.")
    return "category"


def _misreading(coded: Coded, labels: list[str]) -> str | None:
    """What keeps a column that is evidently of numbers or dates from being read as such."""
    sample = _sample(labels)
    if np.mean([bool(_WRITTEN_NUMBER.fullmatch(label)) for label in sample]) >= _EVIDENT:
        stray = next(label for label in labels if not NUMBER.fullmatch(label))
        return f"numbers, but {coded.cell(stray)}. Write it as a plain number, mark it as missing"
    if np.mean([parses(label, "date") for label in sample]) >= _EVIDENT:
        stray = next(label for label in labels if not parses(label, "date"))
        return f"dates, but {coded.cell(stray)}. Correct it, mark it as missing"
    if np.mean([bool(_LOCAL_DATE.fullmatch(label)) for label in sample]) >= _EVIDENT:
        return f"dates as text, such as {labels[0][:60]!r}. Convert them to dates"
    return None


def _sample(labels: list[str]) -> list[str]:
    return labels[:: len(labels) // 200 + 1]


def _words_of(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=^ID)(?=[a-zA-Z][a-z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _mostly_distinct(rows: Array, share: float = 0.95) -> bool:
    return bool(rows.sum() >= _FEWEST_ROWS and np.sum(rows == 1) >= share * rows.sum())


def _reason_to_leave_out(table: Table, source: Source, used: Array | None) -> str | None:
    if source.kind == "number":
        return "an id" if _is_numeric_id(table, source, used) else None
    if source.kind not in ("category", "nested"):
        return None
    labels, rows = _present(table.coded(source.name), used)
    if (
        _mostly_distinct(rows, 0.5)
        and np.mean([len(WORD.findall(s)) for s in _sample(labels)]) >= _PROSE_WORDS
    ):
        return PROSE
    named_id = len(rows) > 1 and rows.max() == 1 and _ID_NAME.fullmatch(_words_of(source.name))
    # A column that is mostly gaps may still predict through being filled in.
    filled = 2 * rows.sum() >= (table.n_rows if used is None else used.sum())
    return "a row name or id" if named_id or (filled and _mostly_distinct(rows)) else None


def _is_numeric_id(table: Table, source: Source, used: Array | None) -> bool:
    """Values cannot tell an id from a time index or a measurement, so the name must say so too."""
    words = _words_of(source.name)
    counter = _COUNTER_NAME.fullmatch(words)
    if not (counter or _ID_NAME.fullmatch(words)) or _TIME_WORD.search(words):
        return False
    if not words and source.name.strip():  # a name of signs only, such as "%"
        return False
    values = table.read([source])[source][slice(None) if used is None else used]
    if len(values) < 2 or not np.all(values == np.floor(values)):
        return False
    coded = values if np.abs(values).max() < 2**53 else table.coded(source.name).codes
    rows = np.unique_counts(coded).counts
    if counter:
        return len(values) >= _FEWEST_ROWS and rows.max() == 1 and np.ptp(values) < 10 * len(values)
    return rows.max() == 1 or _mostly_distinct(rows)
