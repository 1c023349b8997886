"""Recognizing and slicing data frames without importing their libraries."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from taut.support.errors import unknown

_CLASSES = {"pandas": ["DataFrame"], "polars": ["DataFrame"], "pyarrow": ["Table", "RecordBatch"]}


def library_of(X: Any) -> str | None:
    for library, classes in _CLASSES.items():
        if any(isinstance(X, getattr(sys.modules.get(library), name, ())) for name in classes):
            return library
    return None


def is_frame(X: Any) -> bool:
    """Whether `X` is a pandas, Polars or Arrow table in memory."""
    return library_of(X) is not None


def column_names(frame: Any) -> list[str]:
    return [str(name) for name in (frame.column_names if library_of(frame) == "pyarrow" else frame.columns)]


def suggestion(name: str, names: Iterable[str]) -> str:
    """A sentence to add to an error, if one of `names` is near `name`."""
    return "".join(str(unknown("column", name, names)).partition(" Did you mean")[1:])


def take_rows(frame: Any, index: Any) -> Any:
    """The rows of `frame` at the positions `index`, or where it is true."""
    positions = np.arange(len(frame))[index]
    return frame[positions] if library_of(frame) == "polars" else frame.take(positions)
