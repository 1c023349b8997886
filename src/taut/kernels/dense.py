"""Column summaries and copies of a dense matrix, given C-ordered as `x` or as its transpose."""

import numpy as np
from numpy import uint64

from taut.kernels.compile import kernel
from taut.support.types import Array


@kernel
def shifted_sums(x: Array, transposed: bool, start: int, weights: Array, shift: Array, out: Array) -> None:
    """Add each column's weighted sums of `x - shift` and of its square to the two rows of `out`."""
    if transposed:
        for j in range(len(shift)):
            column, first, second = x[j, start:], 0.0, 0.0
            for i in range(len(weights)):
                deviation = column[i] - shift[j]
                first += weights[i] * deviation
                second += weights[i] * deviation * deviation
            out[0, j], out[1, j] = first, second
        return
    firsts, seconds = out[0], out[1]
    for i in range(len(weights)):
        row, weight = x[start + i], weights[i]
        for j in range(len(shift)):
            deviation = row[j] - shift[j]
            firsts[j] += weight * deviation
            seconds[j] += weight * deviation * deviation


@kernel
def standardized_tile(
    x: Array,
    transposed: bool,
    start: int,
    row_scale: Array,
    columns: Array,
    centre: Array,
    multiplier: Array,
    out: Array,
) -> None:
    """Standardized `columns` of the rows from `start`, times `row_scale`, laid out as `x` is.

    The column past the last is the intercept's. `columns` ascend.
    """
    p, n = len(centre), len(row_scale)
    count = len(columns) - (columns[-1] == p)
    if transposed:
        for k in range(len(columns)):
            j, target = columns[k], out[k]
            if j == p:
                for i in range(n):
                    target[i] = row_scale[i]
                continue
            column, mean, factor = x[j, start:], centre[j], multiplier[j]
            for i in range(n):
                target[i] = (column[i] - mean) * factor * row_scale[i]
        return
    for i in range(n):
        row, target, scale = x[start + i], out[i], row_scale[i]
        if count == p:  # without indirection the loop vectorizes
            for j in range(p):
                target[j] = (row[j] - centre[j]) * multiplier[j] * scale
        else:
            for k in range(count):
                j = uint64(columns[k])
                target[k] = (row[j] - centre[j]) * multiplier[j] * scale
        if count < len(columns):
            target[count] = scale


@kernel
def copy_columns(x: Array, transposed: bool, columns: Array, out: Array, places: Array) -> None:
    """out[places[k]] = column columns[k]."""
    if transposed:
        for k in range(len(columns)):
            column, target = x[columns[k]], out[places[k]]
            for i in range(len(target)):
                target[i] = column[i]
        return
    for start in range(0, len(x), 16):
        for k in range(len(columns)):
            j, place = uint64(columns[k]), uint64(places[k])
            for i in range(start, min(start + 16, len(x))):
                out[place, uint64(i)] = x[uint64(i), j]


@kernel
def column_peaks(block: Array, row_scale: Array) -> Array:
    """The largest magnitude in each column, with each row times its scale."""
    peaks = np.zeros(block.shape[1])
    for i in range(len(block)):
        row, scale = block[i], row_scale[i]
        for j in range(len(row)):
            peaks[j] = max(peaks[j], abs(row[j]) * scale)
    return peaks


@kernel
def gather(matrix: Array, rows: Array, columns: Array, out: Array) -> None:
    for a in range(len(rows)):
        row, target = matrix[rows[a]], out[a]
        for b in range(len(columns)):
            target[b] = row[uint64(columns[b])]


def submatrix(matrix: Array, rows: Array, columns: Array) -> Array:
    """`matrix[np.ix_(rows, columns)]`, several times faster."""
    out = np.empty((len(rows), len(columns)))
    gather(matrix, rows, columns, out)
    return out


@kernel
def _scatter(lines: Array, places: Array, out: Array) -> None:
    for a in range(len(lines)):
        for b in range(len(places)):
            out[a, uint64(places[b])] = lines[a, b]


def scattered(lines: Array, places: Array, width: int) -> Array:
    """Zeros, with the columns of `lines` at `places`: several times faster than NumPy's indexing."""
    out = np.zeros((len(lines), width))
    _scatter(np.ascontiguousarray(lines), places, out)
    return out
