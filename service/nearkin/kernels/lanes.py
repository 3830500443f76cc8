"""A vector of 256 bytes (64 float32, or 32 float64) that compiled code treats as one value.

LLVM spreads it over the registers that the processor has: 4 with AVX-512, 8 with AVX2, 16 with
NEON. `+`, `-`, `*` and `/` work lane by lane. A comparison gives a mask: an integer with a bit a
lane, for the functions in `masks`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 64
LANES64 = 32

Lanes = Any  # exists only in compiled code
_INDEX = ir.IntType(32)
_WORDS = ir.VectorType(_INDEX, LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        scalar = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.vector = ir.VectorType(scalar, 2048 // dtype.bitwidth)
        super().__init__(f"Lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, lanes.vector)


def instruction(typing: Callable[..., Any]) -> Callable[..., Any]:
    """Defines a compiled primitive from a function that returns its signature and LLVM emitter."""
    return intrinsic(typing)  # type: ignore[no-any-return]


def element_address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    """Emits the address of the element at a flat offset into an array."""
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    element = element_address(context, builder, array_type, array, offset)
    return builder.bitcast(element, _LanesType(array_type.dtype).vector.as_pointer())


def _call(builder: Any, name: str, *values: Any, returns: Any = None, **flags: Any) -> Any:
    vector = values[-1].type
    name += f".v{vector.count}{'f32' if vector.count == LANES else 'f64'}"
    signature = ir.FunctionType(returns or vector, [value.type for value in values])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, name), values, **flags
    )


@instruction
def lanes_in(_: Any, array: Any) -> Any:
    """Gives how many of this array's elements fill a vector, as a compile-time constant."""
    return types.int64(array), lambda *_: ir.IntType(64)(_LanesType(array.dtype).vector.count)


@instruction
def load(_: Any, array: Any, offset: Any) -> Any:
    """Reads the vector that starts `offset` elements into an array of any shape."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4)

    return _LanesType(array.dtype)(array, types.int64), emit


@instruction
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Writes a vector `offset` elements into an array of any shape."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=4)

    return types.none(array, types.int64, _LanesType(array.dtype)), emit


@instruction
def splat(_: Any, value: Any) -> Any:
    """Makes a vector with one float32 or float64 in every lane."""
    lanes = _LanesType(value)

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        first = builder.insert_element(lanes.vector(ir.Undefined), args[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, lanes.vector.count)(None))

    return lanes(value), emit


@instruction
def filled(_: Any, like: Any, value: Any) -> Any:
    """Makes a vector with an integer literal in every lane, in the precision of `like`."""
    if not isinstance(value, types.IntegerLiteral):
        return None
    return like(like, value), lambda *_: like.vector([value.literal_value] * like.vector.count)


@instruction
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Computes `a * b + c` in each lane, fused where the processor can."""
    return a(a, a, a), lambda _, builder, __, args: _call(builder, "llvm.fmuladd", *args)


@instruction
def add_pair_products(_: Any, sums: Any, a: Any, b: Any) -> Any:
    """Adds the dot product of each lane's two int16 in `a` and `b` to `sums`, read as int32.

    This is x86's `pmaddwd`.
    """

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        halves, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(x, halves), wide) for x in args[1:]))
        even, odd = (
            builder.shuffle_vector(products, products, _WORDS(list(range(first, 2 * LANES, 2))))
            for first in (0, 1)
        )
        total = builder.add(builder.bitcast(args[0], _WORDS), builder.add(even, odd))
        return builder.bitcast(total, sums.vector)

    return sums(sums, sums, sums), emit


@instruction
def from_int32(_: Any, a: Any) -> Any:
    """Converts lanes whose bits are an int32 to float32."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.sitofp(builder.bitcast(args[0], _WORDS), a.vector)

    return a(a), emit


@instruction
def absolute(_: Any, a: Any) -> Any:
    """Takes the absolute value of each lane."""
    return a(a), lambda _, builder, __, args: _call(builder, "llvm.fabs", *args)


@instruction
def square_root(_: Any, a: Any) -> Any:
    """Takes the square root of each lane."""
    return a(a), lambda _, builder, __, args: _call(builder, "llvm.sqrt", *args)


@instruction
def rough_inverse_root(_: Any, a: Any) -> Any:
    """Approximates 1 / sqrt(a) in float32 to within 3.5%. The result is finite at 0."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        half = builder.lshr(builder.bitcast(args[0], _WORDS), _WORDS([1] * LANES))
        return builder.bitcast(builder.sub(_WORDS([0x5F3759DF] * LANES), half), a.vector)

    return a(a), emit


@instruction
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Selects `then` in the lanes where a < b, and `otherwise` in the rest."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args[:2]), *args[2:])

    return a(a, a, a, a), emit


@instruction
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Takes the smaller of two vectors in each lane."""
    return a(a, a), lambda _, builder, __, ab: builder.select(builder.fcmp_ordered("<", *ab), *ab)


@instruction
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Takes the larger of two vectors in each lane."""
    return a(a, a), lambda _, builder, __, ab: builder.select(builder.fcmp_ordered(">", *ab), *ab)


@instruction
def lesser(_: Any, a: Any, b: Any) -> Any:
    """Takes the smaller of two scalars. `min` may become a masked store, which is slow on AMD."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        signature = ir.FunctionType(args[0].type, [args[0].type] * 2)
        least = builder.module.declare_intrinsic("llvm.minnum", [args[0].type], signature)
        return builder.call(least, args, fastmath=("nnan", "nsz"))

    return a(a, a), emit


@instruction
def at_most(_: Any, a: Any, b: Any) -> Any:
    """Returns the mask of the lanes where a <= b."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *args), ir.IntType(a.vector.count))
        return bits if a.vector.count == LANES else builder.zext(bits, ir.IntType(64))

    return types.int64(a, a), emit


def _fold(name: str, *start: float) -> Callable[..., Any]:
    """Defines a primitive that reduces a vector to a scalar with the named LLVM intrinsic."""

    def typing(_: Any, a: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            scalar = a.vector.element
            values = [*map(scalar, start), *args]
            return _call(builder, name, *values, returns=scalar, fastmath=("reassoc", "nnan"))

        return a.dtype(a), emit

    return instruction(typing)


smallest = _fold("llvm.vector.reduce.fmin")
largest = _fold("llvm.vector.reduce.fmax")
summed = _fold("llvm.vector.reduce.fadd", 0.0)


def _define(function: Callable[..., Any], opcode: str) -> None:
    type_callable(function)(
        lambda _: lambda a, b: a if isinstance(a, _LanesType) and a == b else None
    )
    lower_builtin(function, _LanesType, _LanesType)(
        lambda _, builder, __, args: getattr(builder, opcode)(*args)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
