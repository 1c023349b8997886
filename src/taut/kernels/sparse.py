"""Column summaries, copies and Gram matrices of a CSR matrix with sorted indices."""

import numpy as np
from numpy import uint64

from taut.kernels.compile import kernel
from taut.support.types import Array


@kernel
def shifted_sums(
    data: Array, indices: Array, indptr: Array, start: int, weights: Array, shift: Array, out: Array
) -> None:
    """Add each column's weighted sums of `x - shift` and of its square to the two rows of `out`."""
    sums = np.zeros((len(shift), 4))  # with the weight and the number of the stored entries
    total, live = 0.0, 0
    for i in range(len(weights)):
        weight = weights[i]
        total += weight
        live += weight != 0
        for entry in range(indptr[start + i], indptr[start + i + 1]):
            j = indices[uint64(entry)]
            deviation = data[uint64(entry)] - shift[j]
            sums[j, 0] += weight * deviation
            sums[j, 1] += weight * deviation * deviation
            sums[j, 2] += weight
            sums[j, 3] += weight != 0
    for j in range(len(shift)):
        of_zeros = 0.0 if sums[j, 3] == live else max(total - sums[j, 2], 0.0)  # exactly 0 for a full column
        out[0, j] = sums[j, 0] - of_zeros * shift[j]
        out[1, j] = sums[j, 1] + of_zeros * shift[j] ** 2


@kernel
def column_counts(indices: Array, n_columns: int) -> Array:
    counts = np.zeros(n_columns, np.int64)
    for j in indices:
        counts[j] += 1
    return counts


@kernel
def keep_columns(
    data: Array, indices: Array, indptr: Array, place: Array, first: int, last: int, start: int, stop: int,
    new_data: Array, new_indices: Array, new_indptr: Array,
) -> None:  # fmt: skip
    """Fill `start` to `stop` with the entries of rows `first` to `last` whose column has a `place`."""
    kept = uint64(start)
    for i in range(first, last):
        for entry in range(indptr[i], indptr[i + 1]):
            if kept == uint64(stop):
                break
            j = place[indices[uint64(entry)]]
            new_data[kept], new_indices[kept] = data[uint64(entry)], j  # kept or not: no branch to mispredict
            kept += uint64(j >= 0)
        new_indptr[i + 1] = kept


@kernel
def raw_gram(
    data: Array,
    indices: Array,
    indptr: Array,
    start: int,
    weights: Array,
    left: Array,
    right: Array,
    upper: bool,
    out: Array,
) -> None:
    """out[left[a], right[b]] += sum_i weights[i] * x[i, a] * x[i, b], where both places are >= 0.

    Column `len(left) - 1` is the intercept's. With `upper`, only pairs a <= b are visited.
    """
    ones = len(left) - 1
    places, values = np.empty(ones + 2, np.uint32), np.empty(ones + 2)
    for i in range(len(weights)):
        if weights[i] == 0:
            continue
        first, last, count = indptr[start + i], indptr[start + i + 1], uint64(0)
        for entry in range(first, last):
            place = right[indices[uint64(entry)]]
            places[count], values[count] = place, data[uint64(entry)]
            count += uint64(place >= 0)
        places[count], values[count] = right[ones], 1.0
        count += uint64(right[ones] >= 0)
        skipped = uint64(0)
        for entry in range(first, last + 1):
            a = left[indices[uint64(entry)]] if entry < last else left[ones]
            if a < 0:
                continue
            factor = weights[i] * (data[uint64(entry)] if entry < last else 1.0)
            for k in range(skipped, count):
                out[uint64(a), places[k]] += factor * values[k]
            skipped += uint64(upper)


@kernel
def standardize_gram(
    raw: Array,
    left_centre: Array,
    left_multiplier: Array,
    right_centre: Array,
    right_multiplier: Array,
    upper: bool,
) -> None:
    """Turn raw products into those of standardized columns. The last row and column are the intercept's."""
    rows, columns = raw.shape
    sums, total = raw[rows - 1], raw[rows - 1, columns - 1]
    if upper:
        for b in range(columns):
            sums[b] = raw[b, columns - 1]
    for b in range(columns):
        sums[b] -= right_centre[b] * total
    for a in range(rows - 1):
        row, own, centre, multiplier = raw[a], raw[a, columns - 1], left_centre[a], left_multiplier[a]
        for b in range(columns):
            row[b] = (row[b] - own * right_centre[b] - centre * sums[b]) * multiplier * right_multiplier[b]
    for b in range(columns):
        sums[b] *= right_multiplier[b]
    if upper:
        for block in range(0, rows, 32):
            for b in range(min(block + 32, rows)):
                for a in range(max(block, b + 1), min(block + 32, rows)):
                    raw[uint64(a), uint64(b)] = raw[uint64(b), uint64(a)]
