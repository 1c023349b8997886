"""Products of a lazily standardized matrix with a block of vectors, eight at a time.

On such thin blocks these run two to three times as fast as BLAS, which first repacks the matrix.
A dense matrix arrives C-ordered, as `x` or, when `transposed`, as its transpose. Column j stands for
`(x[:, j] - centre[j]) * multiplier[j]`, and a last column of ones stands for the intercept.
"""

import numpy as np
from numpy import uint64

from taut.kernels.compile import ZERO, kernel, subroutine
from taut.kernels.lanes import (
    HAS_AVX512,
    LANES,
    add_scaled,
    from_lanes,
    lane_table,
    load,
    prefetch,
    store,
    to_lanes,
    zero,
)
from taut.support.types import Array

_CACHED_ENTRIES = 1 << 21  # a larger matrix comes from memory, so the next lines are fetched ahead
_CACHED_ROWS = 2048  # of a lane table: 128 kB
_SUMS = 8 if HAS_AVX512 else 6  # at once: as many as hide the adder's latency and still fit registers


@subroutine
def _dot_lines(x: Array, first: int, last: int, start: int, stop: int, v: Array, out: Array) -> None:
    """out[i - first] = sum_j x[i, j] * v[j - start]."""
    end, is_far = last - 1, x.size > _CACHED_ENTRIES
    for i in range(first, last, _SUMS):
        i0, i1, i2, i3 = uint64(i), uint64(min(i + 1, end)), uint64(min(i + 2, end)), uint64(min(i + 3, end))
        i4, i5 = uint64(min(i + 4, end)), uint64(min(i + 5, end))
        i6, i7 = uint64(min(i + 6, end)), uint64(min(i + 7, end))
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zero()
        for column in range(start, stop):
            j, b = uint64(column), load(v, column - start)
            if is_far:
                prefetch(x, (i + _SUMS + min(column & 7, _SUMS - 1)) * x.shape[1] + column)
            s0, s1 = add_scaled(s0, x[i0, j], b), add_scaled(s1, x[i1, j], b)
            s2, s3 = add_scaled(s2, x[i2, j], b), add_scaled(s3, x[i3, j], b)
            s4, s5 = add_scaled(s4, x[i4, j], b), add_scaled(s5, x[i5, j], b)
            if _SUMS > 6:
                s6, s7 = add_scaled(s6, x[i6, j], b), add_scaled(s7, x[i7, j], b)
        for k, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
            store(out, i - first + k, total)


@subroutine
def _add_lines(x: Array, first: int, last: int, start: int, stop: int, v: Array, out: Array) -> None:
    """out[j - start] += sum_i x[i, j] * v[i - first]. The padding of `v` must be zero."""
    end, is_far = last - 1, x.size > _CACHED_ENTRIES
    for begin in range(start, stop, _CACHED_ROWS):
        for i in range(first, last, _SUMS):
            i0, i1, i2, i3 = (
                uint64(i),
                uint64(min(i + 1, end)),
                uint64(min(i + 2, end)),
                uint64(min(i + 3, end)),
            )
            i4, i5 = uint64(min(i + 4, end)), uint64(min(i + 5, end))
            i6, i7 = uint64(min(i + 6, end)), uint64(min(i + 7, end))
            k = i - first
            v0, v1, v2, v3 = load(v, k), load(v, k + 1), load(v, k + 2), load(v, k + 3)
            v4, v5, v6, v7 = load(v, k + 4), load(v, k + 5), load(v, k + 6), load(v, k + 7)
            for column in range(begin, min(begin + _CACHED_ROWS, stop)):
                j = uint64(column)
                if is_far:
                    prefetch(x, (i + _SUMS + min(column & 7, _SUMS - 1)) * x.shape[1] + column)
                s = add_scaled(add_scaled(load(out, column - start), x[i0, j], v0), x[i1, j], v1)
                s = add_scaled(add_scaled(s, x[i2, j], v2), x[i3, j], v3)
                s = add_scaled(add_scaled(s, x[i4, j], v4), x[i5, j], v5)
                if _SUMS > 6:
                    s = add_scaled(add_scaled(s, x[i6, j], v6), x[i7, j], v7)
                store(out, column - start, s)


@subroutine
def _unscaled(coef: Array, lane: int, centre: Array, multiplier: Array) -> tuple[Array, Array]:
    """Lanes of coefficients for the raw columns, and the intercepts that go with them."""
    p = len(centre)
    table, base = to_lanes(coef, lane, p + 1), lane_table(1)
    intercept = load(table, p)
    for j in range(p):
        raw = add_scaled(zero(), multiplier[j], load(table, j))
        store(table, j, raw)
        intercept = add_scaled(intercept, -centre[j], raw)
    store(table, p, zero())
    store(base, 0, intercept)
    return table, base


@subroutine
def _finish_predictor(table: Array, base: Array, lane: int, out: Array) -> None:
    for i in range(out.shape[1]):
        store(table, i, add_scaled(load(table, i), 1.0, load(base, 0)))
    from_lanes(table, lane, ZERO, out.shape[1], out)


@subroutine
def _sum_lanes(table: Array, count: int) -> Array:
    total, sums = zero(), lane_table(1)
    for i in range(count):
        total = add_scaled(total, 1.0, load(table, i))
    store(sums, 0, total)
    return sums


@subroutine
def _finish_correlation(
    table: Array, sums: Array, centre: Array, multiplier: Array, first: int, last: int, lane: int, out: Array
) -> None:
    """Standardize the raw products of columns `first` to `last`, and follow the last with the intercept's."""
    total = load(sums, 0)
    for j in range(last - first):
        centred = add_scaled(load(table, j), -centre[uint64(first + j)], total)
        store(table, j, add_scaled(zero(), multiplier[uint64(first + j)], centred))
    store(table, last - first, total)
    from_lanes(table, lane, first, last + (last == len(centre)), out)


@kernel
def dense_predict(
    x: Array, transposed: bool, centre: Array, multiplier: Array, start: int, coef: Array, out: Array
) -> None:
    p, n = len(centre), out.shape[1]
    for lane in range(0, len(coef), LANES):
        raw, base = _unscaled(coef, lane, centre, multiplier)
        table = lane_table(n)
        if transposed:
            _add_lines(x, ZERO, p, start, start + n, raw, table)
        else:
            _dot_lines(x, start, start + n, ZERO, p, raw, table)
        _finish_predictor(table, base, lane, out)


@kernel
def dense_correlate(
    x: Array, transposed: bool, centre: Array, multiplier: Array, start: int, values: Array, out: Array,
    first: int, last: int,
) -> None:  # fmt: skip
    """Fills only the columns `first` to `last` of `out`, a few at a time so that their sums stay in cache."""
    n, step = values.shape[1], 64 if transposed else _CACHED_ROWS
    packed = [to_lanes(values, lane, n) for lane in range(0, len(values), LANES)]
    sums = [_sum_lanes(lanes, n) for lanes in packed]
    table = lane_table(min(step, last - first))
    for begin in range(first, max(last, 1), step):
        end = min(begin + step, last)
        for k in range(len(packed)):
            if transposed:
                _dot_lines(x, begin, end, start, start + n, packed[k], table)
            else:
                for j in range(end - begin):
                    store(table, j, zero())
                _add_lines(x, start, start + n, begin, end, packed[k], table)
            _finish_correlation(table, sums[k], centre, multiplier, begin, end, k * LANES, out)


@kernel
def sparse_predict(
    data: Array, indices: Array, indptr: Array, centre: Array, multiplier: Array, start: int, coef: Array,
    out: Array,
) -> None:  # fmt: skip
    n, p = out.shape[1], len(centre)
    if len(coef) == 1:  # a table of lanes would push seven idle ones through the cache
        slopes, intercept = np.empty(p), coef[0, p]
        for j in range(p):
            slopes[j] = coef[0, j] * multiplier[j]
            intercept -= centre[j] * slopes[j]
        for i in range(n):
            eta = intercept
            for entry in range(indptr[start + i], indptr[start + i + 1]):
                eta += data[uint64(entry)] * slopes[indices[uint64(entry)]]
            out[0, i] = eta
        return
    for lane in range(0, len(coef), LANES):
        raw, base = _unscaled(coef, lane, centre, multiplier)
        table = lane_table(n)
        for i in range(n):
            first, last = indptr[start + i], indptr[start + i + 1]
            even = odd = zero()  # two sums hide the adder's latency
            for entry in range(first + 1, last, 2):
                a, b = uint64(entry - 1), uint64(entry)
                even = add_scaled(even, data[a], load(raw, indices[a]))
                odd = add_scaled(odd, data[b], load(raw, indices[b]))
            if (last - first) & 1:
                even = add_scaled(even, data[uint64(last - 1)], load(raw, indices[uint64(last - 1)]))
            store(table, i, add_scaled(even, 1.0, odd))
        _finish_predictor(table, base, lane, out)


@kernel
def sparse_correlate(
    data: Array, indices: Array, indptr: Array, centre: Array, multiplier: Array, start: int, values: Array,
    out: Array,
) -> None:  # fmt: skip
    n, p = values.shape[1], len(centre)
    if len(values) == 1:
        sums, whole = np.zeros(p), 0.0
        for i in range(n):
            own = values[0, i]
            whole += own
            for entry in range(indptr[start + i], indptr[start + i + 1]):
                sums[indices[uint64(entry)]] += data[uint64(entry)] * own
        for j in range(p):
            out[0, j] = (sums[j] - centre[j] * whole) * multiplier[j]
        out[0, p] = whole
        return
    for lane in range(0, len(values), LANES):
        packed, table = to_lanes(values, lane, n), lane_table(p)
        for i in range(n):
            value = load(packed, i)
            for entry in range(indptr[start + i], indptr[start + i + 1]):
                j = indices[uint64(entry)]
                store(table, j, add_scaled(load(table, j), data[uint64(entry)], value))
        _finish_correlation(table, _sum_lanes(packed, n), centre, multiplier, ZERO, p, lane, out)
