"""A Cholesky factor that grows and shrinks: R'R, with R upper triangular in the corner of a larger array.

SciPy's Python wrappers would copy that corner and hold the GIL, so kernels call its BLAS directly. They
find it by symbol name, since Numba cannot cache a function that holds an address. To Fortran, the
row-major R is the lower factor.
"""

from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address
from numpy import uint64

from taut.kernels.compile import subroutine
from taut.kernels.lanes import LANES, add_scaled, lane_table, load, store, zero
from taut.support.types import Array


def _routine(module: str, name: str, n_arguments: int) -> Any:
    binding.add_symbol(f"taut_{name}", get_cython_function_address(f"scipy.linalg.cython_{module}", name))
    return types.ExternalFunction(f"taut_{name}", types.void(*[types.intp] * n_arguments))


_trsv, _syrk = _routine("blas", "dtrsv", 8), _routine("blas", "dsyrk", 10)
_potrf = _routine("lapack", "dpotrf", 5)

# Fortran takes every scalar by address. They live in the caller's array, at these byte offsets.
_L, _N, _T, _UNIT, _ONE, _MINUS_ONE, _SIZE, _COUNT, _STRIDE, _INFO = 0, 1, 2, 4, 8, 16, 24, 28, 32, 36
_SCALARS = np.frombuffer(b"LNT " + np.int32(1).tobytes() + np.array([1.0, -1.0, 0, 0]).tobytes(), np.int32)


def new_scalars() -> Array:
    return _SCALARS.copy()


@subroutine
def _describe(scalars: Array, factor: Array, size: int, count: int) -> int:
    scalars[_SIZE // 4], scalars[_COUNT // 4], scalars[_STRIDE // 4] = size, count, len(factor)
    return np.int64(scalars.ctypes.data)  # type: ignore[return-value]


@subroutine
def solve(scalars: Array, factor: Array, size: int, vector: Array) -> None:
    """Overwrite `vector` with the solution of R'R x = vector."""
    s, r, x = (
        _describe(scalars, factor, size, size),
        np.int64(factor.ctypes.data),
        np.int64(vector.ctypes.data),
    )
    _trsv(s + _L, s + _N, s + _N, s + _SIZE, r, s + _STRIDE, x, s + _UNIT)
    _trsv(s + _L, s + _T, s + _N, s + _SIZE, r, s + _STRIDE, x, s + _UNIT)


@subroutine
def _substitute(factor: Array, size: int, table: Array) -> None:
    """Solve R'x = b for each lane of `table`. BLAS would repack R for every few columns."""
    for first in range(0, size, 4):
        last = min(first + 4, size)
        for i in range(first, last):
            x = add_scaled(zero(), 1 / factor[uint64(i), uint64(i)], load(table, i))
            store(table, i, x)
            for j in range(i + 1, last):
                store(table, j, add_scaled(load(table, j), -factor[uint64(i), uint64(j)], x))
        a, b, c, d = uint64(first), uint64(first + 1), uint64(first + 2), uint64(first + 3)
        xa, xb = add_scaled(zero(), -1.0, load(table, a)), add_scaled(zero(), -1.0, load(table, b))
        xc, xd = add_scaled(zero(), -1.0, load(table, c)), add_scaled(zero(), -1.0, load(table, d))
        for column in range(last, size):
            k = uint64(column)
            x = add_scaled(add_scaled(load(table, k), factor[a, k], xa), factor[b, k], xb)
            store(table, k, add_scaled(add_scaled(x, factor[c, k], xc), factor[d, k], xd))


@subroutine
def extend(scalars: Array, factor: Array, gram: Array, order: Array, size: int, count: int) -> bool:
    """Factor `count` more of `gram`'s columns in `order`. False if that is not positive definite.

    Their own diagonal is already in place.
    """
    table, end = lane_table(size), size + count
    for first in range(size, end if size else 0, LANES):
        lanes = min(LANES, end - first)
        for k in range(lanes):
            line = uint64(order[first + k])
            for a in range(size):
                table[uint64(a * LANES + k)] = gram[line, uint64(order[a])]
        _substitute(factor, size, table)
        for a in range(size):
            for k in range(lanes):
                factor[a, uint64(first + k)] = table[uint64(a * LANES + k)]
    for a in range(size, end):
        for b in range(a + 1, end):
            factor[uint64(a), uint64(b)] = gram[uint64(order[uint64(a)]), uint64(order[uint64(b)])]
    s, side = _describe(scalars, factor, size, count), np.int64(factor.ctypes.data) + 8 * size
    corner, stride = side + 8 * size * len(factor), s + _STRIDE
    _syrk(s + _L, s + _N, s + _COUNT, s + _SIZE, s + _MINUS_ONE, side, stride, s + _ONE, corner, stride)
    _potrf(s + _L, s + _COUNT, corner, stride, s + _INFO)
    return scalars[_INFO // 4] == 0


@subroutine
def delete(factor: Array, size: int, position: int, spare: Array) -> None:
    """Remove one row and column of the factored matrix, by Givens rotations."""
    tail = size - position - 1
    if tail == 0:
        return
    for i in range(position + 1):
        row = factor[i, position:]
        for j in range(tail):
            spare[j] = row[j + 1]
        for j in range(tail):
            row[j] = spare[j]
    for i in range(tail):  # `spare` is the deleted row, rotated into each row below as that moves up
        at = position + i
        below, target, rest = factor[at + 1, at + 1 :], factor[at, at:], spare[i:]
        radius = np.sqrt(below[0] ** 2 + rest[0] ** 2)
        cosine, sine = below[0] / radius, rest[0] / radius
        for j in range(tail - i):
            kept, moved = below[j], rest[j]
            target[j], rest[j] = cosine * kept + sine * moved, cosine * moved - sine * kept
