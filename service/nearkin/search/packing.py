"""Wide sketches as 16-bit integers, which a processor multiplies twice as fast as float32.

A packed point is still a row of float32 words, so it is gathered and tiled like any other. It has:

- a few principal coordinates, the *lead*, for the tree to split on;
- its unit;
- blocks of coordinates as whole numbers of that unit, two to a word. Each block starts with the
  point's squared length up to the block's end, so a measurement can be given up after any.

The invariant: packing moves the distance of two points by at most `blur` times the sum of their
lengths. Each point has its own unit, so an outlier blurs no other pair.
"""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats32, Matrix, Matrix32, Shorts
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

LEAD = 16
_BLOCK = 64  # coordinates
_STRIDE = 1 + _BLOCK // 2  # words
_UNITS = 32_000  # in a point's length, so that neither a coordinate nor a dot product overflows


@dataclass(frozen=True)
class Packer:
    axes: Matrix32  # orthonormal, the most telling first
    head: int  # how many of them are taken out of a point and put before it, to tell sooner

    @classmethod
    def of(cls, axes: Matrix) -> "Packer":
        width, known = axes.shape
        head = _BLOCK if known >= _BLOCK and width >= 4 * _BLOCK else 0
        return cls(axes[:, : head or LEAD].astype(np.float32), head)

    @property
    def words(self) -> int:
        coordinates = self.head + len(self.axes)
        return LEAD + 1 + -(-coordinates // _BLOCK) + -(-coordinates // 2)

    @property
    def blur(self) -> float:
        """From whole numbers, from the products with the axes, and from subtracting squares."""
        coordinates = self.head + len(self.axes)
        products = 1.5 * math.sqrt(self.axes.shape[1]) * (coordinates + 8) * 2.0**-24
        return 1.1 * (math.sqrt(coordinates) / (2 * _UNITS) + products + 2.0**-11)

    def pack(self, points: Matrix32, packed: Matrix32, slack: Floats32) -> None:
        """Fills in `packed`, adds to `slack`, and uses up `points`."""
        along = points @ self.axes
        packed[:, :LEAD] = along[:, :LEAD]
        if self.head:
            points -= along @ self.axes.T
        heads = np.ascontiguousarray(along[:, : self.head])
        _pack(heads, points, self.blur, packed, packed.view(np.int16), slack)


@kernel
def _pack(
    heads: Matrix32, points: Matrix32, blur: float, words: Matrix32, shorts: Shorts, slack: Floats32
) -> None:
    for row in range(len(points)):
        length = math.sqrt(_squared_length(heads[row]) + _squared_length(points[row]))
        slack[row] += 2 * blur * length
        words[row, LEAD] = unit = np.float32(max(length / _UNITS, 1e-30))
        shorts[row, -1] = 0  # in case half of the last word is spare
        per_unit, total, word = np.float32(1) / unit, np.int32(0), LEAD + 1
        for start in range(-heads.shape[1], points.shape[1], _BLOCK):
            block = heads[row] if start < 0 else points[row, start : start + _BLOCK]
            wholes = shorts[row, 2 * word + 2 :]
            for column in range(len(block)):
                wholes[column] = whole = np.int32(np.rint(block[column] * per_unit))
                total = np.int32(total + whole * whole)
            words[row, word] = total * np.float64(unit) * unit
            word += _STRIDE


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
    """As `norms.measure` under L2, from the squared lengths less twice the dot product.

    So rounding can make a sum negative, and the sums of a lane that is given up mean nothing.
    """
    for start in range(LEAD + 1, len(tile), _STRIDE):
        theirs, mine = tile[start : start + _STRIDE], packet[start : start + _STRIDE]
        is_last, lanes, ahead = start + _STRIDE >= len(tile), asking, theirs.size
        while lanes:
            lane, lanes = first_lane(lanes), without_first(lanes)
            own = np.uint64(lane)
            prefetch(theirs, ahead)  # the next block
            prefetch(theirs, ahead + 16)
            ahead += 32
            dots = load(sums, lane * LANES) if start > LEAD + 1 else splat(np.float32(0))
            for word in range(1, len(theirs)):
                dots = add_pair_products(dots, splat(mine[word, own]), load(theirs, word * LANES))
            if not is_last:
                store(sums, lane * LANES, dots)
                if mine[0, own] + theirs[0, 0] < bounds[own]:  # even an unrelated row may be within
                    continue
            scaled = from_whole(dots) * load(tile, LEAD * LANES)
            rest = multiply_add(scaled, splat(np.float32(-2) * packet[LEAD, own]), load(theirs, 0))
            is_beyond = smallest(rest) + mine[0, own] > bounds[own]
            asking &= ~(is_beyond << lane)
            if is_last and not is_beyond:
                store(sums, lane * LANES, rest + splat(mine[0, own]))
    return asking
