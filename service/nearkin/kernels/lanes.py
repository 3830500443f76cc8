"""A vector of 256 bytes (64 float32, or 32 float64) that compiled code treats as one value.

LLVM spreads it over the registers that the processor has: 4 with AVX-512, 8 with AVX2, 16 with
NEON. `+`, `-`, `*` and `/` work lane by lane. A comparison gives a mask: an integer with a bit a
lane, for the functions in `masks`.
"""

import functools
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
        super().__init__(f"Lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, _vector_of(manager[lanes.dtype].get_value_type()))


def instruction(signature: Callable[..., Any]) -> Callable[..., Callable[..., Any]]:
    """Makes a compiled primitive of a function that emits LLVM, given a builder and the operands.

    `signature` takes the Numba types of the operands. An array arrives as Numba's structure, with
    `data` and `shape`.
    """

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, typed: Any, values: Any) -> Any:
            operands = [
                context.make_array(t)(context, builder, v) if isinstance(t, types.Array) else v
                for t, v in zip(typed.args, values, strict=True)
            ]
            return emit(builder, *operands)

        typing = functools.wraps(emit)(lambda _, *operands: (signature(*operands), generate))
        return intrinsic(typing)  # type: ignore[no-any-return]

    return define


def same_types(*operands: Any) -> Any:
    """Gives the signature in which the result and all operands have the first one's type."""
    return operands[0](*[operands[0]] * len(operands))


def _vector_of(scalar: Any) -> Any:
    return ir.VectorType(scalar, LANES if scalar == ir.FloatType() else LANES64)


def _address(builder: Any, array: Any, offset: Any) -> Any:
    element = builder.gep(array.data, [offset])
    return builder.bitcast(element, _vector_of(element.type.pointee).as_pointer())


def _broadcast(builder: Any, value: Any) -> Any:
    vector = _vector_of(value.type)
    first = builder.insert_element(vector(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, vector.count)(None))


def _call(builder: Any, name: str, *values: Any, returns: Any = None, **flags: Any) -> Any:
    vector = values[-1].type
    name += f".v{vector.count}{'f32' if vector.count == LANES else 'f64'}"
    signature = ir.FunctionType(returns or vector, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, values, **flags)


@instruction(lambda array: types.int64(array))
def lanes_in(builder: Any, array: Any) -> Any:
    """Gives how many of this array's elements fill a vector, as a compile-time constant."""
    return ir.IntType(64)(_vector_of(array.data.type.pointee).count)


@instruction(lambda array, _: _LanesType(array.dtype)(array, types.int64))
def load(builder: Any, array: Any, offset: Any) -> Any:
    """Reads the vector that starts `offset` elements into an array of any shape."""
    return builder.load(_address(builder, array, offset), align=4)


@instruction(lambda array: _LanesType(types.float32)(array))
def load_rounded(builder: Any, array: Any) -> Any:
    """Reads the first 64 float64 of an array as one vector of float32."""
    address = builder.bitcast(array.data, ir.VectorType(ir.DoubleType(), LANES).as_pointer())
    return builder.fptrunc(builder.load(address, align=8), _vector_of(ir.FloatType()))


@instruction(lambda array, *_: types.none(array, types.int64, _LanesType(array.dtype)))
def store(builder: Any, array: Any, offset: Any, lanes: Any) -> None:
    """Writes a vector `offset` elements into an array of any shape."""
    builder.store(lanes, _address(builder, array, offset), align=4)


@instruction(lambda value: _LanesType(value)(value))
def splat(builder: Any, value: Any) -> Any:
    """Makes a vector with one float32 or float64 in every lane."""
    return _broadcast(builder, value)


@instruction(lambda like, _: like(like, like.dtype))
def filled(builder: Any, like: Any, value: Any) -> Any:
    """Makes a vector with a number in every lane, in the precision of `like`."""
    return _broadcast(builder, value)


@instruction(same_types)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Computes `a * b + c` in each lane, fused where the processor can."""
    return _call(builder, "llvm.fmuladd", a, b, c)


@instruction(same_types)
def negated(builder: Any, a: Any) -> Any:
    """Changes the sign of each lane."""
    return builder.fneg(a)


@instruction(same_types)
def swap_pairs(builder: Any, a: Any) -> Any:
    """Swaps each even lane of a float32 vector with the next."""
    return builder.shuffle_vector(a, a, _WORDS([lane ^ 1 for lane in range(LANES)]))


@instruction(same_types)
def nearest_whole(builder: Any, a: Any) -> Any:
    """Rounds each lane to the nearest whole number."""
    return _call(builder, "llvm.rint", a)


@instruction(same_types)
def from_int32(builder: Any, a: Any) -> Any:
    """Converts lanes whose bits are an int32 to float32."""
    return builder.sitofp(builder.bitcast(a, _WORDS), a.type)


@instruction(same_types)
def absolute(builder: Any, a: Any) -> Any:
    """Takes the absolute value of each lane."""
    return _call(builder, "llvm.fabs", a)


@instruction(same_types)
def square_root(builder: Any, a: Any) -> Any:
    """Takes the square root of each lane."""
    return _call(builder, "llvm.sqrt", a)


@instruction(same_types)
def rough_inverse_root(builder: Any, a: Any) -> Any:
    """Approximates 1 / sqrt(a) in float32 to within 3.5%. The result is finite at 0."""
    half = builder.lshr(builder.bitcast(a, _WORDS), _WORDS(1))
    return builder.bitcast(builder.sub(_WORDS(0x5F3759DF), half), a.type)


@instruction(same_types)
def where_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Selects `then` in the lanes where a < b, and `otherwise` in the rest."""
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@instruction(same_types)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """Takes the smaller of two vectors in each lane."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@instruction(same_types)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Takes the larger of two vectors in each lane."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@instruction(same_types)
def lesser(builder: Any, a: Any, b: Any) -> Any:
    """Takes the smaller of two scalars. `min` may become a masked store, which is slow on AMD."""
    signature = ir.FunctionType(a.type, [a.type, b.type])
    least = builder.module.declare_intrinsic("llvm.minnum", [a.type], signature)
    return builder.call(least, [a, b], fastmath=("nnan", "nsz"))


@instruction(lambda a, _: types.int64(a, a))
def at_most(builder: Any, a: Any, b: Any) -> Any:
    """Returns the mask of the lanes where a <= b."""
    bits = builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(a.type.count))
    mask = builder.zext(bits, ir.IntType(64))
    # Empty assembly ties the mask to its comparison. LLVM would otherwise carry the 64 answers
    # past a branch, and then, without AVX-512, gather them one by one.
    return builder.asm(ir.FunctionType(mask.type, [mask.type]), "", "=r,0", [mask], False)


def _fold(name: str, *start: float) -> Callable[..., Any]:
    """Defines a primitive that reduces a vector to a scalar with the named LLVM intrinsic."""

    def emit(builder: Any, a: Any) -> Any:
        values = *map(a.type.element, start), a
        return _call(builder, name, *values, returns=a.type.element, fastmath=("reassoc", "nnan"))

    return instruction(lambda a: a.dtype(a))(emit)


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
