"""Eight float64 values in one vector register, for kernels that serve eight models in one pass over X.

Numba vectorizes only the innermost loop, and cannot keep eight running sums in a register across an
outer one. LLVM maps this type to whatever vector width the processor has.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.extending import models, register_model
from numpy import uint64

from taut.kernels.compile import subroutine
from taut.support.types import Array

intrinsic: Any = extending.intrinsic  # its type hints describe the definition, not the call

LANES = 8
HAS_AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))  # where the lanes fill one register
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="TautLanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


@subroutine
def lane_table(rows: int) -> Array:
    """Zeroed lanes for `rows` and some padding, aligned so that no row straddles a cache line."""
    buffer = np.zeros((rows + LANES + 1) * LANES)
    return buffer[(64 - np.int64(buffer.ctypes.data) % 64) // 8 :]


def _row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [builder.mul(row, row.type(LANES))]), _VECTOR.as_pointer())


@intrinsic
def zero(_: Any) -> Any:
    return _lanes(), lambda *_: ir.Constant(_VECTOR, [0.0] * LANES)


@intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    """A row of a C-ordered float64 table with `LANES` columns."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, arguments), align=8)

    return _lanes(table, row), build


@intrinsic
def store(_: Any, table: Any, row: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row_pointer(context, builder, signature, arguments), align=8)

    return types.void(table, row, value), build


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line `offset` entries into `array`. Past its end this does nothing."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), byte)
        builder.call(function, [address, flag(0), flag(2), flag(1)])  # to read, into the core's own cache

    return types.void(array, offset), build


@intrinsic
def add_scaled(_: Any, total: Any, factor: Any, value: Any) -> Any:
    """`total + factor * value`. The factor is a scalar, or one for each lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index, spread = ir.IntType(32), arguments[1]
        if signature.args[1] != _lanes:
            scalar = context.cast(builder, spread, signature.args[1], types.float64)
            first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), scalar, index(0))
            spread = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(index, LANES), None))
        product = builder.fmul(spread, arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return _lanes(total, factor, value), build


@intrinsic
def reciprocal(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fdiv(ir.Constant(_VECTOR, [1.0] * LANES), arguments[0])

    return _lanes(value), build


@intrinsic
def log(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(builder.module.declare_intrinsic(f"llvm.log.v{LANES}f64", fnty=kind), arguments)

    return _lanes(value), build


@intrinsic
def transpose(
    _: Any, source: Any, source_start: Any, source_step: Any, target: Any, target_start: Any, target_step: Any
) -> Any:
    """Copy a square of `LANES` lines, turned over. Starts and steps are counted in float64s."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def pointers(at: int) -> list[Any]:
            data = context.make_array(signature.args[at])(context, builder, arguments[at]).data
            start, step = (
                context.cast(builder, arguments[k], signature.args[k], types.intp) for k in (at + 1, at + 2)
            )
            offsets = [builder.add(start, builder.mul(step, step.type(line))) for line in range(LANES)]
            return [builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer()) for offset in offsets]

        lines, half = [builder.load(pointer, align=8) for pointer in pointers(0)], LANES // 2
        zips = [[start + k // 2 + k % 2 * LANES for k in range(LANES)] for start in (0, half)]
        masks = [ir.Constant(ir.VectorType(ir.IntType(32), LANES), order) for order in zips]
        for _ in range(3):  # each round interleaves the first four lines with the last four
            lines = [
                builder.shuffle_vector(lines[k], lines[k + half], mask) for k in range(half) for mask in masks
            ]
        for line, pointer in zip(lines, pointers(3), strict=True):
            builder.store(line, pointer, align=8)

    return types.void(source, source_start, source_step, target, target_start, target_step), build


@subroutine
def to_lanes(vectors: Array, lane: int, count: int) -> Array:
    """A table of the first `count` entries of the `vectors` from `lane` on."""
    table, width, lanes = lane_table(count), vectors.shape[1], min(LANES, len(vectors) - lane)
    squares = count - count % LANES if lanes == LANES else 0
    for i in range(0, squares, LANES):
        transpose(vectors, lane * width + i, width, table, i * LANES, LANES)
    for k in range(lanes):
        for i in range(squares, count):
            table[uint64(i * LANES + k)] = vectors[uint64(lane + k), uint64(i)]
    return table


@subroutine
def from_lanes(table: Array, lane: int, start: int, stop: int, out: Array) -> None:
    count, width, lanes = stop - start, out.shape[1], min(LANES, len(out) - lane)
    squares = count - count % LANES if lanes == LANES else 0
    for i in range(0, squares, LANES):
        transpose(table, i * LANES, LANES, out, lane * width + start + i, width)
    for k in range(lanes):
        for i in range(squares, count):
            out[uint64(lane + k), uint64(start + i)] = table[uint64(i * LANES + k)]
