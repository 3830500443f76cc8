"""Sets of up to 64 lanes, as the bits of an integer. Each function is one instruction or two."""

from typing import Any

from llvmlite import ir
from numba import types

from nearkin.kernels.jit import inline
from nearkin.kernels.lanes import instruction

_on_mask = instruction(lambda _: types.int64(types.int64))


@_on_mask
def first_lane(builder: Any, mask: Any) -> Any:
    """Returns the lowest lane in a mask, which is its count of trailing zero bits."""
    return builder.cttz(mask, ir.IntType(1)(0))


@_on_mask
def without_first(builder: Any, mask: Any) -> Any:
    """Removes the lowest lane from a mask."""
    # Numba's own `mask - 1` is undefined when only lane 63 is set.
    return builder.and_(mask, builder.sub(mask, mask.type(1)))


@_on_mask
def lane_count(builder: Any, mask: Any) -> Any:
    """Counts the lanes in a mask."""
    return builder.ctpop(mask)


@inline
def lanes_below(stop: int) -> int:
    """Returns the mask of the lanes from 0 up to, but without, `stop`."""
    return -1 if stop >= 64 else ~(-1 << stop)
