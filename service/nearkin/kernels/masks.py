"""Sets of up to 64 lanes, as the bits of an integer. Each function is one instruction or two."""

from typing import Any

from llvmlite import ir
from numba import types

from nearkin.kernels.jit import inline
from nearkin.kernels.lanes import instruction


@instruction
def first_lane(_: Any, mask: Any) -> Any:
    """Returns the lowest lane in a mask, which is its count of trailing zero bits."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@instruction
def without_first(_: Any, mask: Any) -> Any:
    """Removes the lowest lane from a mask."""

    # Numba's own `mask - 1` is undefined when only lane 63 is set.
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.and_(args[0], builder.sub(args[0], args[0].type(1)))

    return types.int64(types.int64), emit


@instruction
def lane_count(_: Any, mask: Any) -> Any:
    """Counts the lanes in a mask."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@inline
def lanes_below(stop: int) -> int:
    """Returns the mask of the lanes from 0 up to, but without, `stop`."""
    return -1 if stop >= 64 else ~(-1 << stop)
