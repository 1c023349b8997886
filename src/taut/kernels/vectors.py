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
def anderson(history: Array, count: int, coef: Array, gradient: Array) -> None:
    """The affine mix of the last iterates whose residual is least.

    `history[t % depth]` holds the coefficients, gradient and residual of iterate t < count.
    """
    depth, m = len(history), len(coef)
    newest, older = history[(count - 1) % depth], min(count, depth) - 1
    basis, mix = np.empty((older, 3 * m)), newest.reshape(3 * m).copy()
    for k in range(older):  # Gram-Schmidt on the residuals; the other two parts follow along
        vector = basis[k]
        copy(history[(count - 2 - k) % depth].reshape(3 * m), vector)
        add_multiple(vector, -1.0, newest.reshape(3 * m))
        before = dot(vector[2 * m :], vector[2 * m :])
        for previous in basis[:k]:
            add_multiple(vector, -dot(previous[2 * m :], vector[2 * m :]), previous)
        after = dot(vector[2 * m :], vector[2 * m :])
        scale = 1 / np.sqrt(after) if after > 1e-10 * before else 0.0
        for j in range(3 * m):
            vector[j] *= scale
        add_multiple(mix, -dot(vector[2 * m :], mix[2 * m :]), vector)
    copy(mix, coef)
    copy(mix[m:], gradient)


@subroutine
def remember(history: Array, count: int, coef: Array, gradient: Array, residual: Array) -> None:
    slot = history[count % len(history)]
    copy(coef, slot[0])
    copy(gradient, slot[1])
    copy(residual, slot[2])


@kernel
def accelerate(
    history: Array, count: int, coef: Array, gradient: Array, residual: Array
) -> tuple[Array, Array]:
    """Record iterate `count` of each lane, and return its Anderson mix of coefficients and gradients."""
    mixed_coef, mixed_gradient = np.empty_like(coef), np.empty_like(coef)
    for lane in range(len(coef)):
        remember(history[lane], count, coef[lane], gradient[lane], residual[lane])
        anderson(history[lane], count + 1, mixed_coef[lane], mixed_gradient[lane])
    return mixed_coef, mixed_gradient
