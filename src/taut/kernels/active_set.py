"""The exact minimum of a quadratic plus an elastic net, within bounds, by an active-set method.

Correlated columns cost nothing extra here. The factor is of the active block with its diagonal raised by
a relative `damping`. A dependent column then gets a long step along the null space, which ends where
another coefficient reaches zero, so rank loss needs no separate case.
"""

import numpy as np
from numpy import uint64

from taut.kernels.cholesky import delete, extend, solve
from taut.kernels.compile import formula, kernel, subroutine
from taut.kernels.layout import FACTOR, GROUP_WEIGHT, L1, L2, LOWER, UNIT, UPPER
from taut.kernels.penalties import divisor, least_subgradient
from taut.kernels.vectors import add_product, copy
from taut.support.types import Array, Numbers

# Entries of `state`. The first SIZE coordinates of `order` are active, and the first KEPT are factored.
SIZE, KEPT, FACTORED_ALPHA, LAST_ALPHA, DAMPING = range(5)
WORK_ROWS = 11
_L1, _L2, _PER_SLACK, _GRADIENT, _RESIDUAL, _SIDE, _STEP, _RIGHT, _DIRECTION, _LIMIT, _SPARE = range(
    WORK_ROWS
)
_MOST_ROUNDS = 400


@subroutine
def _factor_new(
    gram: Array,
    table: Array,
    ridge: float,
    order: Array,
    size: int,
    scalars: Array,
    factor: Array,
    state: Array,
) -> None:
    """Extend the factor to the first `size` coordinates of `order`, damping more until that works."""
    done = int(state[SIZE])
    if size > done:
        state[KEPT] = size
    while size > done and state[DAMPING] < 1e12:
        for a in range(done, size):
            j = order[a]
            own = gram[j, j] + ridge * state[FACTORED_ALPHA] * table[FACTOR, j] * table[UNIT, j] ** 2
            factor[a, a] = own + state[DAMPING] * abs(own) + 1e-300
        if extend(scalars, factor, gram, order, done, size - done):
            break
        state[DAMPING] *= 30
        done = 0
    state[SIZE] = size


@subroutine
def _drop(position: int, order: Array, factor: Array, state: Array, work: Array) -> None:
    kept = int(state[KEPT])
    delete(factor, kept, position, work[_SPARE])
    work[_SIDE, order[position]] = 0.0
    for a in range(position, kept - 1):
        order[a], work[_RIGHT, a] = order[a + 1], work[_RIGHT, a + 1]
    state[SIZE], state[KEPT] = state[SIZE] - 1, kept - 1


@subroutine
def _match_support(table: Array, coef: Array, order: Array, factor: Array, state: Array, work: Array) -> int:
    """List in `order` the coordinates of `coef` that are free to move both ways. Returns their number."""
    side, listed = work[_SIDE], work[_STEP]
    for j in range(len(coef)):
        inside = table[LOWER, j] < coef[j] < table[UPPER, j] and (coef[j] != 0 or work[_L1, j] == 0)
        side[j], listed[j] = (1.0 if coef[j] >= 0 else -1.0) * inside, 0.0
    size = int(state[KEPT])
    while size > 0 and side[order[size - 1]] == 0:  # these stay factored, for the lanes that use them
        size -= 1
    state[SIZE] = size
    for a in range(size - 1, -1, -1):
        listed[order[a]] = 1.0
        if side[order[a]] == 0:
            _drop(a, order, factor, state, work)
    size = int(state[SIZE])
    for j in range(len(coef)):
        if side[j] != 0 and listed[j] == 0:
            order[size] = j
            size += 1
    return size


@formula
def _limit(direction: float, side: float, lower: float, upper: float) -> float:
    """Where a coordinate stops that moves in `direction`: at a bound, or at the kink if it is on a `side`."""
    return 0.0 if side * direction < 0 else upper if direction > 0 else lower


@subroutine
def _descend_face(
    table: Array, coef: Array, order: Array, scalars: Array, factor: Array, state: Array, work: Array
) -> None:
    """Take the Newton step on the active set. Drop what reaches a limit on the way, and go on without it."""
    right, direction, step, limits = work[_RIGHT], work[_DIRECTION], work[_STEP], work[_LIMIT]
    for a in range(int(state[SIZE])):
        right[a] = -work[_RESIDUAL, order[a]]
    copy(coef, step)
    while state[SIZE] > 0:
        size = int(state[SIZE])
        copy(right, direction[:size])
        solve(scalars, factor, size, direction)
        length = 1.0
        for a in range(size):
            j = uint64(order[a])
            limits[a] = _limit(
                direction[a], work[_SIDE, j] * (work[_L1, j] > 0), table[LOWER, j], table[UPPER, j]
            )
            room = limits[a] - coef[j]
            if abs(room) < length * abs(direction[a]):
                length = room / direction[a]
        for a in range(size - 1, -1, -1):
            j, move, limit = uint64(order[a]), length * direction[a], limits[a]
            right[a] *= 1 - length
            if abs(limit - coef[j]) <= abs(move) * (1 + 1e-14) and direction[a] != 0:
                coef[j] = limit
                _drop(a, order, factor, state, work)
            else:
                coef[j] += move
        if length == 1 or state[SIZE] == size:
            break
    for i in range(len(coef)):
        step[i] = coef[i] - step[i]


@subroutine
def _violations(table: Array, coef: Array, work: Array) -> tuple[float, float]:
    """Update the residuals. Returns the worst on and off the active set, in units of the slack."""
    active = inactive = 0.0
    for j in range(len(coef)):
        smooth, side = work[_GRADIENT, j] + work[_L2, j] * coef[j], work[_SIDE, j]
        if side != 0:
            work[_RESIDUAL, j] = smooth + side * work[_L1, j]
            active = max(active, abs(work[_RESIDUAL, j]) * work[_PER_SLACK, j])
        else:
            work[_RESIDUAL, j] = least_subgradient(
                smooth, coef[j], work[_L1, j], table[LOWER, j], table[UPPER, j]
            )
            inactive = max(inactive, abs(work[_RESIDUAL, j]) * work[_PER_SLACK, j])
    return active, inactive


@subroutine
def _admit(coef: Array, worst: float, order: Array, size: int, work: Array) -> int:
    """List the worst violators after the active set, worst first, so that the likeliest to leave are last."""
    most, level = size + max(size // 3, 8), worst
    while level > 1 and size < most:
        level = max(level / 2, 1.0) if level > worst / 64 else 1.0
        for j in range(len(coef)):
            residual = work[_RESIDUAL, j]
            if work[_SIDE, j] == 0 and abs(residual) * work[_PER_SLACK, j] > level and size < most:
                work[_SIDE, j] = np.sign(coef[j] if coef[j] != 0 else -residual)
                order[size] = j
                size += 1
    return size


@kernel
def minimize(
    gram: Array, shape: Numbers, table: Array, alphas: Array, ridges: Array, floor: float, slack: Array,
    anchor: Array, anchor_gradient: Array, coef: Array, chained: bool, verify: bool,
    order: Array, scalars: Array, factor: Array, state: Array, work: Array,
) -> None:  # fmt: skip
    """Solve each lane, whose quadratic has `anchor_gradient` at `anchor`, to a certificate of `slack`.

    `coef` holds feasible starts and receives the answers. A `chained` lane starts at the one before.
    With a single anchor, all lanes share it. `ridges` are the alphas of the ridge term. A caller that will
    check the answer anyway need not `verify` a full step, which saves a product.
    """
    gradient, step = work[_GRADIENT], work[_STEP]
    # Start at the end whose ridge and support the factor is nearer to.
    last = len(alphas) - 1
    backwards = not chained and abs(state[LAST_ALPHA] - alphas[last]) < abs(state[LAST_ALPHA] - alphas[0])
    for turn in range(len(alphas)):
        lane = last - turn if backwards else turn
        state[LAST_ALPHA] = alphas[lane]
        alpha, ridge, b, own = alphas[lane], ridges[lane], coef[lane], min(lane, len(anchor) - 1)
        if chained and lane > 0:
            copy(coef[lane - 1], b)
        for j in range(len(b)):
            scale = table[FACTOR, j] * table[UNIT, j]
            work[_L1, j], work[_L2, j] = alpha * scale * shape[L1], ridge * scale * table[UNIT, j] * shape[L2]
            work[_PER_SLACK, j] = 1 / (
                slack[lane]
                * divisor(shape, table[FACTOR, j], table[UNIT, j], table[GROUP_WEIGHT, j], alpha, floor)
            )
            step[j] = b[j] - anchor[own, j]
        if own == lane or not chained:
            copy(anchor_gradient[own], gradient)
            add_product(gram, step, gradient)
        # A factor made at a nearby ridge still converges quickly; the larger it is, the longer it is kept.
        if shape[L2] > 0 and abs(ridge - state[FACTORED_ALPHA]) > ridge * min(state[KEPT] / 1500, 0.25):
            state[KEPT], state[FACTORED_ALPHA] = 0, ridge
        size = _match_support(table, b, order, factor, state, work)
        previous, stalls = np.inf, 0
        for _ in range(_MOST_ROUNDS):
            active, inactive = _violations(table, b, work)
            stalls = stalls + 1 if active > 0.9 * previous else 0
            if inactive > 1 and (active <= 1 or inactive > 30 * active or stalls > 2):
                size, previous = _admit(b, inactive, order, size, work), np.inf
            elif active <= 1 or stalls > 6:
                break
            else:
                previous = active
            _factor_new(gram, table, shape[L2], order, size, scalars, factor, state)
            _descend_face(table, b, order, scalars, factor, state, work)
            if not verify and inactive <= 1 and size == state[SIZE]:
                break
            add_product(gram, step, gradient)
            size = int(state[SIZE])
