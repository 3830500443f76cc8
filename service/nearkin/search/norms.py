"""Four norms that work on whole tiles. Every metric is bounded from below by one of them.

A tile holds rows column by column, one row a lane. Sums are left unfinished: L2 stays squared.
"""

import math
from typing import Any

import numpy as np

from nearkin.arrays import Floats32, Matrix32
from nearkin.kernels.jit import inline, subroutine
from nearkin.kernels.lanes import (
    LANES,
    Lanes,
    absolute,
    at_most,
    filled,
    load,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
    where_less,
)
from nearkin.kernels.masks import first_lane, without_first

L2, L1, LARGEST_GAP, GAP_COUNT = range(4)
UNBOUNDED = float(np.finfo(np.float32).max)
_BLOCK = 32  # columns at a time, so that both tiles stay in the first-level cache


@inline
def accumulate(norm: int, sums: Lanes, gaps: Lanes) -> Lanes:
    if norm == L2:
        return multiply_add(gaps, gaps, sums)
    if norm == L1:
        return sums + absolute(gaps)
    if norm == LARGEST_GAP:
        return maximum(sums, absolute(gaps))
    zero = filled(sums, 0)
    return sums + where_less(zero, absolute(gaps), filled(sums, 1), zero)


@subroutine
def measure(
    norm: int, tile: Matrix32, packet: Matrix32, asking: int, bounds: Floats32, sums: Matrix32
) -> int:
    """Sets `sums[lane]` to the norms from that lane of `packet` to all of `tile`.

    It does so for the lanes in `asking`, and returns those that have a sum within their bound. The
    others are given up as soon as that is clear, and their sums are left incomplete.
    """
    for start in range(0, len(tile), _BLOCK):
        stop = min(start + _BLOCK, len(tile))
        pending, asking = asking, 0
        while pending:
            lane, pending = first_lane(pending), without_first(pending)
            partial = load(sums, lane * LANES) if start else splat(np.float32(0))
            for column in range(np.uint64(start), np.uint64(stop)):
                gaps = load(tile, np.int64(column) * LANES) - splat(packet[column, lane])
                partial = accumulate(norm, partial, gaps)
            store(sums, lane * LANES, partial)
            asking |= (at_most(partial, splat(bounds[lane])) != 0) << lane
    return asking


@subroutine
def reaching(norm: int, packet: Matrix32, bounds: Floats32, low: Floats32, high: Floats32) -> int:
    """The lanes of `packet` that are within their bound of a box."""
    sums = splat(np.float32(0))
    for column in range(len(low)):
        values = load(packet, column * LANES)
        closest = minimum(maximum(values, splat(low[column])), splat(high[column]))
        sums = accumulate(norm, sums, values - closest)
    return int(at_most(sums, load(bounds, 0)))


def aligned(*shape: int, dtype: type = np.float32) -> Any:
    """An empty array that starts on a cache line; a load across two lines costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    space = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, space, -space.__array_interface__["data"][0] % 64)
