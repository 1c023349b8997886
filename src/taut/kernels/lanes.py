"""Eight float64 values in one vector register, for kernels that serve eight models in one pass over X.

Numba vectorizes only the innermost loop, and cannot keep eight running sums in a register across an
outer one. LLVM maps this type to whatever vector width the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="TautLanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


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
def add_scaled(_: Any, total: Any, factor: Any, value: Any) -> Any:
    """`total + factor * value` for a scalar factor."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index = ir.IntType(32)
        scalar = context.cast(builder, arguments[1], signature.args[1], types.float64)
        first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), scalar, index(0))
        spread = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(index, LANES), None))
        product = builder.fmul(spread, arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return _lanes(total, factor, value), build
