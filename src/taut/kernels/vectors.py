"""Small vector operations that the inner solvers share."""

import numpy as np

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
    waiting, a, b, c = 0, 0, 0, 0
    for d in range(len(step)):
        if step[d] == 0:
            continue
        waiting += 1
        if waiting == 4:
            sa, sb, sc, sd = step[a], step[b], step[c], step[d]
            ra, rb, rc, rd = gram[a], gram[b], gram[c], gram[d]
            for j in range(len(out)):
                out[j] += sa * ra[j] + sb * rb[j] + sc * rc[j] + sd * rd[j]
            waiting = 0
        a, b, c = b, c, d
    for k, row in enumerate((c, b, a)):
        if k < waiting:
            add_multiple(out, step[row], gram[row])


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
    """Record iterate `count` of each lane, and return each lane's Anderson mix of coefficients and gradients."""
    mixed_coef, mixed_gradient = np.empty_like(coef), np.empty_like(coef)
    for lane in range(len(coef)):
        remember(history[lane], count, coef[lane], gradient[lane], residual[lane])
        anderson(history[lane], count + 1, mixed_coef[lane], mixed_gradient[lane])
    return mixed_coef, mixed_gradient
