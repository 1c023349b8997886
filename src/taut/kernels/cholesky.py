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

from taut.kernels.compile import subroutine
from taut.support.types import Array


def _routine(module: str, name: str, n_arguments: int) -> Any:
    binding.add_symbol(f"taut_{name}", get_cython_function_address(f"scipy.linalg.cython_{module}", name))
    return types.ExternalFunction(f"taut_{name}", types.void(*[types.intp] * n_arguments))


_trsv, _trsm = _routine("blas", "dtrsv", 8), _routine("blas", "dtrsm", 11)
_syrk, _potrf = _routine("blas", "dsyrk", 10), _routine("lapack", "dpotrf", 5)

# Fortran takes every scalar by address. They live in the caller's array, at these byte offsets.
_L, _N, _T, _R, _UNIT, _ONE, _MINUS_ONE, _SIZE, _COUNT, _STRIDE, _INFO = 0, 1, 2, 3, 4, 8, 16, 24, 28, 32, 36
_SCALARS = np.frombuffer(b"LNTR" + np.int32(1).tobytes() + np.array([1.0, -1.0, 0, 0]).tobytes(), np.int32)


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
def extend(scalars: Array, factor: Array, size: int, count: int) -> bool:
    """Factor `count` more columns, whose matrix entries are in place. False if not positive definite."""
    s, r = _describe(scalars, factor, size, count), np.int64(factor.ctypes.data)
    side = r + 8 * size
    corner = side + 8 * size * len(factor)
    if size > 0:
        if count < 4:  # for so few, repacking the factor would cost more than it saves
            for k in range(count):
                _trsv(s + _L, s + _N, s + _N, s + _SIZE, r, s + _STRIDE, side + 8 * k, s + _STRIDE)
        else:
            _trsm(
                s + _R,
                s + _L,
                s + _T,
                s + _N,
                s + _COUNT,
                s + _SIZE,
                s + _ONE,
                r,
                s + _STRIDE,
                side,
                s + _STRIDE,
            )
        _syrk(
            s + _L,
            s + _N,
            s + _COUNT,
            s + _SIZE,
            s + _MINUS_ONE,
            side,
            s + _STRIDE,
            s + _ONE,
            corner,
            s + _STRIDE,
        )
    _potrf(s + _L, s + _COUNT, corner, s + _STRIDE, s + _INFO)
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
