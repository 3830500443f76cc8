"""Four norms that work on whole tiles. Every metric is bounded from below by one of them.

A tile holds rows column by column, one row a lane. Sums are left unfinished: L2 stays squared.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.arrays import Floats, Floats32, Matrix32, aligned
from nearkin.kernels.jit import inline
from nearkin.kernels.lanes import (
    LANES,
    Lanes,
    absolute,
    at_most,
    filled,
    lanes_in,
    load,
    load_rounded,
    maximum,
    minimum,
    multiply_add,
    smallest,
    splat,
    store,
    where_less,
)
from nearkin.kernels.masks import first_lane, without_first

L2, L1, L_INF, L0 = range(4)  # L0 counts the columns that differ
UNBOUNDED = float(np.finfo(np.float32).max)
BLOCK = 32  # columns at a time, so that both tiles stay in the first-level cache


@inline
def accumulate(norm: int, sums: Lanes, diffs: Lanes) -> Lanes:
    """Adds one column's differences to the running norms of all lanes."""
    if norm == L2:
        return multiply_add(diffs, diffs, sums)
    if norm == L1:
        return sums + absolute(diffs)
    if norm == L_INF:
        return maximum(sums, absolute(diffs))
    zero = filled(sums, 0)
    return sums + where_less(zero, absolute(diffs), filled(sums, 1), zero)


@inline
def add_columns(norm: int, sums: Lanes, tile: Any, point: Any) -> Lanes:
    """Adds these columns of a tile to the running norms from one point to each of its rows."""
    for column in range(len(tile)):
        # The loaded operand comes second, where x86 can fold it into the subtraction.
        diffs = splat(point[column]) - load(tile, column * lanes_in(tile))
        sums = accumulate(norm, sums, diffs)
    return sums


def per_norm(loop: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a loop for each norm, its first argument, as a branch inside halves its speed."""
    inlined = inline(loop)

    def choose(norm: int, *args: Any) -> Any:
        opaque = norm * 0  # keeps Numba from typing the loop anew for each literal
        if norm == L2:
            return inlined(L2 + opaque, *args)
        if norm == L1:
            return inlined(L1 + opaque, *args)
        if norm == L_INF:
            return inlined(L_INF + opaque, *args)
        return inlined(L0 + opaque, *args)

    choose.__qualname__ = f"{loop.__qualname__}_per_norm"
    return inline(choose)


@per_norm
def measure(
    norm: int, tile: Matrix32, packet: Matrix32, active: int, bounds: Floats, sums: Matrix32
) -> int:
    """Sets `sums[lane]` to the norms from that lane of `packet` to all rows of `tile`.

    It does so for the lanes in the mask `active`, and returns those that have a sum within their
    bound. The others are given up as soon as that is clear, and their sums are left incomplete.
    """
    for start in range(0, len(tile), BLOCK):
        theirs, mine, lanes = tile[start : start + BLOCK], packet[start : start + BLOCK], active
        while lanes:
            lane, lanes = first_lane(lanes), without_first(lanes)
            partial = load(sums, lane * LANES) if start else splat(np.float32(0))
            partial = add_columns(norm, partial, theirs, mine[:, np.uint64(lane)])
            store(sums, lane * LANES, partial)
            active &= ~((smallest(partial) > bounds[np.uint64(lane)]) << lane)
    return active


@per_norm
def lanes_near_box(
    norm: int, packet: Matrix32, bounds: Floats, low: Floats32, high: Floats32
) -> int:
    """Returns the mask of the lanes of `packet` that are within their bound of a box."""
    sums = splat(np.float32(0))
    for column in range(len(low)):
        values = load(packet, column * LANES)
        closest = minimum(maximum(values, splat(low[column])), splat(high[column]))
        sums = accumulate(norm, sums, values - closest)
    return int(at_most(sums, load_rounded(bounds)))


def tiles_of(points: Any, spare: float = 0.0) -> Any:
    """Lays out points of float32 or float64 as tiles, in their order. Spare lanes hold `spare`."""
    lanes, width = LANES * 4 // points.itemsize, points.shape[1]
    full, rest = divmod(len(points), lanes)
    tiles = aligned(full + bool(rest), width, lanes, dtype=points.dtype)
    tiles[:full] = points[: full * lanes].reshape(full, lanes, width).swapaxes(1, 2)
    tiles[full:] = spare
    tiles[full:, :, :rest] = points[full * lanes :].T
    return tiles
