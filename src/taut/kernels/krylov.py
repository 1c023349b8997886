"""The vector work of conjugate gradients, for a loss's Hessian plus a penalty's.

The penalty's is `diag(added)`, less `outer(inward)` within each group. `group` is empty where there are no
groups. A single lane of those arrays serves all lanes.
"""

import numpy as np
from numpy import uint64

from taut.kernels.compile import kernel, subroutine
from taut.kernels.vectors import add_multiple, dot
from taut.support.types import Array


@subroutine
def _add_group_terms(group: Array, left: Array, right: Array, vector: Array, sign: float, out: Array) -> None:
    """out += sign * left * (the sum of right * vector over each coordinate's group)."""
    sums, total = np.zeros(len(group)), 0.0
    for j in range(len(group)):  # neighbours mostly share a group, so the sum stays in a register
        total += right[j] * vector[j]
        if j + 1 == len(group) or group[j + 1] != group[j]:
            sums[uint64(group[j])] += sign * total
            total = 0.0
    for j in range(len(group)):
        out[j] += left[j] * sums[uint64(group[j])]


@subroutine
def _add_bend(added: Array, inward: Array, group: Array, direction: Array, product: Array) -> None:
    for j in range(len(product)):
        product[j] += added[j] * direction[j]
    _add_group_terms(group, inward, inward, direction, -1.0, product)


@kernel
def add_bends(added: Array, inward: Array, group: Array, directions: Array, products: Array) -> None:
    for lane in range(len(directions)):
        own = min(lane, len(added) - 1)
        _add_bend(added[own], inward[own], group, directions[lane], products[lane])


@kernel
def advance(
    added: Array, inward: Array, group: Array, inverse: Array, radial: Array, gain: Array, goal: Array,
    product: Array, size: Array, solution: Array, residual: Array, direction: Array,
) -> bool:  # fmt: skip
    """Step each lane whose `size` exceeds its `goal`, given the loss's `product` with its `direction`.

    The preconditioner is `diag(inverse)`, plus `outer(gain, radial)` within each group, and `size` is the
    residual's square under it. An infinite size only sets the first direction. True while any lane goes on.
    """
    goes_on = False
    for lane in range(len(size)):
        before, own = size[lane], min(lane, len(added) - 1)
        if not before > goal[lane]:
            continue
        d, q, r = direction[lane], product[lane], residual[lane]
        if before < np.inf:
            _add_bend(added[own], inward[own], group, d, q)
            bend = dot(d, q)
            if not bend > 0:
                size[lane] = 0.0
                continue
            add_multiple(solution[lane], before / bend, d)
            add_multiple(r, -before / bend, q)
        for j in range(len(q)):
            q[j] = r[j] * inverse[own, j]
        _add_group_terms(group, gain[own], radial[own], r, 1.0, q)
        size[lane] = dot(r, q)
        kept = size[lane] / before
        for j in range(len(q)):
            d[j] = q[j] + kept * d[j]
        goes_on |= size[lane] > goal[lane]
    return goes_on
