"""Wide sketches as 16-bit integers, which a processor multiplies twice as fast as float32.

A packed point is still a row of float32 words, so it is gathered and tiled like any other. First
come a few principal coordinates, the *lead*, for the tree to split on. Then come the point's
squared length and its unit, and last its coordinates as whole numbers of that unit, two to a word.

The invariant: packing moves the distance of two points by at most `blur` times the sum of their
lengths. Each point has its own unit, so an outlier blurs no other pair.
"""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats32, Matrix32, Shorts
from nearkin.kernels.jit import inline, kernel, reordered, subroutine
from nearkin.kernels.lanes import (
    LANES,
    add_pair_products,
    from_whole,
    load,
    multiply_add,
    smallest,
    splat,
    store,
)
from nearkin.kernels.masks import first_lane, without_first
from nearkin.kernels.memory import prefetch
from nearkin.search.norms import BLOCK

LEAD = 16
_UNITS = 32_000  # in a point's length, so that neither a coordinate nor a dot product overflows


@dataclass(frozen=True)
class Packer:
    axes: Matrix32  # of the lead, and orthonormal

    @property
    def words(self) -> int:
        return LEAD + 2 + (len(self.axes) + 1) // 2

    @property
    def blur(self) -> float:
        """From whole numbers, from the product with the axes, and from subtracting squares."""
        width = len(self.axes)
        product = math.sqrt(LEAD) * (width + 2) * 2.0**-24
        return 1.1 * (math.sqrt(width) / (2 * _UNITS) + product + 2.0**-11)

    def pack(self, points: Matrix32, packed: Matrix32, slack: Floats32) -> None:
        """Fills in `packed`, and adds to `slack`."""
        packed[:, :LEAD] = points @ self.axes
        _pack(points, self.blur, packed, packed.view(np.int16), slack)


@kernel
def _pack(points: Matrix32, blur: float, words: Matrix32, shorts: Shorts, slack: Floats32) -> None:
    for row in range(len(points)):
        point, wholes = points[row], shorts[row, 2 * (LEAD + 2) :]
        length = math.sqrt(_squared_length(point))
        unit = np.float32(max(length / _UNITS, 1e-30))
        per_unit, total = np.float32(1) / unit, np.int32(0)
        wholes[-1] = 0  # the spare half of a word
        for column in range(len(point)):
            wholes[column] = whole = np.int32(np.rint(point[column] * per_unit))
            total = np.int32(total + whole * whole)
        words[row, LEAD], words[row, LEAD + 1] = total * np.float64(unit) ** 2, unit
        slack[row] += 2 * blur * length


@reordered
@inline
def _squared_length(point: Floats32) -> float:
    total = 0.0
    for column in range(len(point)):
        total += np.float64(point[column]) * point[column]
    return total


@subroutine
def measure_packed(
    tile: Matrix32, packet: Matrix32, asking: int, bounds: Floats32, sums: Matrix32
) -> int:
    """As `norms.measure` under L2, from the squared lengths less twice the dot product."""
    within, first = 0, LEAD + 2
    for start in range(first, len(tile), BLOCK):
        theirs, mine = tile[start : start + BLOCK], packet[start : start + BLOCK]
        lanes, ahead = asking, theirs.size
        while lanes:
            lane, lanes = first_lane(lanes), without_first(lanes)
            prefetch(theirs, ahead)  # the next block
            prefetch(theirs, ahead + 16)
            ahead += 32
            dots = load(sums, lane * LANES) if start > first else splat(np.float32(0))
            for word in range(len(theirs)):
                pair = splat(mine[word, np.uint64(lane)])
                dots = add_pair_products(dots, pair, load(theirs, word * LANES))
            if start + BLOCK < len(tile):
                store(sums, lane * LANES, dots)
                continue
            squared, unit = packet[LEAD, np.uint64(lane)], packet[LEAD + 1, np.uint64(lane)]
            scaled = from_whole(dots) * load(tile, (LEAD + 1) * LANES)
            rest = multiply_add(scaled, splat(np.float32(-2) * unit), load(tile, LEAD * LANES))
            if smallest(rest) + squared <= bounds[np.uint64(lane)]:
                store(sums, lane * LANES, rest + splat(squared))
                within |= 1 << lane
    return within
