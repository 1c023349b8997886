"""The svmlight (LIBSVM) format: a target, then `index:value` pairs."""

import io
import re
from typing import Any, NamedTuple

from taut.support.types import Array
from taut.tables.files.limits import MAX_SPARSE_COLUMNS
from taut.tables.limits import require_at_most

_START = re.compile(rb"(?:(?:#.*|[-+.\d]*)[ \t]*\r?\n)*+[-+.\deE]+[ \t]+(qid:\d+[ \t]+)?\d+:[-+.\deE]+\s")


class SparseTable(NamedTuple):
    matrix: Any  # CSR; column j holds index j, whether the file counts from 0 or from 1
    target: Array
    groups: Array | None  # the qid fields


def is_svmlight(data: bytes) -> bool:
    return _START.match(data[:65536] + b"\n") is not None


def read_svmlight(data: bytes) -> SparseTable:
    from sklearn.datasets import load_svmlight_file

    try:
        matrix, target, groups = load_svmlight_file(io.BytesIO(data), zero_based=True, query_id=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"It is not valid svmlight, whose lines hold a target and index:value pairs: {error!s:.100}"
        ) from None
    require_at_most(matrix.shape[1], MAX_SPARSE_COLUMNS, "It has", "columns")
    return SparseTable(matrix, target, groups if len(groups) else None)
