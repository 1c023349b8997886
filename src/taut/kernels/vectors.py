"""Small vector operations that the inner solvers share."""

import numpy as np
from numpy import uint64

from taut.kernels.compile import kernel, subroutine
from taut.support.types import Array


@subroutine
def copy(source: Array, target: Array) -> None:
    for j in range(len(target)):
        target[j] = source[j]


@subroutine
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@subroutine
def add_multiple(target: Array, factor: float, source: Array) -> None:
    for j in range(len(target)):
        target[j] += factor * source[j]


@subroutine
def add_product(gram: Array, step: Array, out: Array) -> None:
    """out += gram @ step, reading only the rows where `step` is not zero, four at a time."""
    waiting, a, b, c = 0, uint64(0), uint64(0), uint64(0)
    sa = sb = sc = 0.0
    for index in range(len(step) + 3):
        d = uint64(min(index, len(step) - 1))
        if index < len(step) and step[d] == 0:
            continue
        if index >= len(step) and waiting == 0:
            break
        waiting += 1
        sd = step[d] if index < len(step) else 0.0  # the last four are filled up with zeros
        if waiting == 4:
            for j in range(len(out)):
                out[j] += sa * gram[a, j] + sb * gram[b, j] + sc * gram[c, j] + sd * gram[d, j]
            waiting = 0
        a, b, c, sa, sb, sc = b, c, d, sb, sc, sd


@subroutine
def _overlap(basis: Array, a: int, b: int, start: int) -> float:
    total = 0.0
    for j in range(start, basis.shape[1]):
        total += basis[a, uint64(j)] * basis[b, uint64(j)]
    return total


@subroutine
def anderson(history: Array, count: int, coef: Array, gradient: Array) -> None:
    """The affine mix of the last iterates whose residual is least.

    `history[t % depth]` holds the coefficients, gradient and residual of iterate t < count, end to end.
    """
    depth, m = len(history), len(coef)
    newest, older = (count - 1) % depth, min(count, depth) - 1
    basis = np.empty((older + 1, 3 * m))  # differences from the newest iterate, and last that iterate itself
    for k in range(older + 1):  # Gram-Schmidt on the residuals; the other two parts follow along
        earlier = (count - 2 - k) % depth
        for j in range(3 * m):
            basis[k, j] = history[newest, j] - (history[earlier, j] if k < older else 0.0)
        before = _overlap(basis, k, k, 2 * m)
        for previous in range(k):
            share = _overlap(basis, k, previous, 2 * m)
            for j in range(3 * m):
                basis[k, j] -= share * basis[previous, j]
        after = _overlap(basis, k, k, 2 * m)
        scale = 1 / np.sqrt(after) if after > 1e-10 * before else 0.0
        for j in range(3 * m if k < older else 0):
            basis[k, j] *= scale
    for j in range(m):
        coef[j], gradient[j] = basis[older, j], basis[older, uint64(m + j)]


@subroutine
def remember(history: Array, count: int, coef: Array, gradient: Array, residual: Array) -> None:
    slot, m = count % len(history), len(coef)
    for j in range(m):
        history[slot, j], history[slot, uint64(m + j)] = coef[j], gradient[j]
        history[slot, uint64(2 * m + j)] = residual[j]


@kernel
def accelerate(
    history: Array, count: int, coef: Array, gradient: Array, residual: Array
) -> tuple[Array, Array]:
    """Record iterate `count` of each lane, and return its Anderson mix of coefficients and gradients."""
    mixed_coef, mixed_gradient = np.empty(coef.shape), np.empty(coef.shape)
    for lane in range(len(coef)):
        remember(history[lane], count, coef[lane], gradient[lane], residual[lane])
        anderson(history[lane], count + 1, mixed_coef[lane], mixed_gradient[lane])
    return mixed_coef, mixed_gradient
