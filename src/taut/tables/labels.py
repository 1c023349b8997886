"""Cells as text: how a value is spelt as a level, and how text is read as a quantity."""

import math
import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime, time
from decimal import Decimal
from functools import partial

import numpy as np

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?\s*")
WORD = re.compile(r"\w+")

_CALENDAR_ORDER = {name: place for place, name in enumerate(WEEKDAYS + MONTHS)}
_ASCII_WORDS = bytes(ord(c.lower() if WORD.match(c) else " ") for c in map(chr, range(128))).ljust(256)
_TRUTHS = {"true": 1.0, "false": 0.0}


def label_of(value: object) -> str | None:
    """A value as a level, or `None` for a gap. 1 and 1.0 are one level: a gap turns integers into floats."""
    if isinstance(value, str):
        return str(value) if value.strip() else None
    if isinstance(value, float | np.floating | Decimal):
        if math.isnan(value):
            return None
        if float(value).is_integer():
            return str(int(value))
    return None if value is None else str(value)


def level_key(label: str) -> object:
    """What is left of a level once a file reader has tidied it, or taken it for a number or a truth value."""
    label = unicodedata.normalize("NFKC", label).strip().casefold().rstrip(".")
    return Decimal(label) if NUMBER.fullmatch(label) else _TRUTHS.get(label, label)


def words_in(text: str) -> list[str]:
    """In lower case. For ASCII, a table of bytes finds them several times as fast as the pattern."""
    if text.isascii():
        return text.encode().translate(_ASCII_WORDS).decode().split()
    return WORD.findall(unicodedata.normalize("NFC", text.lower()))


def level_order(label: str) -> tuple[float, float, str]:
    """A sort key: numbers by value, days and months as in the calendar, and then the alphabet."""
    return float(label) if NUMBER.fullmatch(label) else math.inf, _CALENDAR_ORDER.get(label, math.inf), label


def _number(label: str) -> float:
    truth = _TRUTHS.get(label.strip().lower())
    return float(label) if truth is None else truth


def _days(label: str, local: bool = False) -> float:
    label = label.strip()
    if not re.match(r"\d{4}-\d\d", label):
        raise ValueError(label)
    moment = datetime.fromisoformat(label + "-01" if len(label) == 7 else label)
    return (moment.replace(tzinfo=UTC) if local or moment.tzinfo is None else moment).timestamp() / 86400


def _hours(label: str) -> float:
    if ":" not in label:
        raise ValueError(label)
    at = time.fromisoformat(label.strip())
    return at.hour + at.minute / 60 + (at.second + at.microsecond / 1e6) / 3600


def _duration(label: str) -> float:
    raise ValueError(label)  # durations have no common spelling


# Each raises ValueError for text of another kind.
PARSERS: dict[str, Callable[[str], float]] = {
    "number": _number,
    "boolean": _number,
    "date": _days,
    "local date": partial(_days, local=True),
    "time": _hours,
    "duration": _duration,
}


def parses(label: str, kind: str) -> bool:
    try:
        PARSERS[kind](label)
    except ValueError:
        return False
    return True
