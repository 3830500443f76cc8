"""Wide sketches as 16-bit integers, which a processor multiplies twice as fast as float32.

A packed point is still a row of float32 words, so it is gathered and tiled like any other. It has:

- a few principal coordinates, the *guide*, for the tree to split on;
- its unit;
- blocks of coordinates as whole numbers of that unit, two to a word. Each block starts with the
  point's squared length up to the block's end, so a measurement can be given up after any.

The invariant: a measured sum is never above the squared distance of the two points. It is below by
at most `blur` times the product of their lengths, so one far point blurs little.
"""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Floats32, Matrix, Matrix32, Shorts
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
from nearkin.kernels.transfer import prefetch

GUIDE = 16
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
        return cls(axes[:, : head or GUIDE].astype(np.float32), head)

    @property
    def words(self) -> int:
        coordinates = self.head + len(self.axes)
        return GUIDE + 1 + -(-coordinates // _BLOCK) + -(-coordinates // 2)

    @property
    def blur(self) -> float:
        return 4 * self.allowance / _UNITS**2

    @property
    def allowance(self) -> int:
        """The most that rounding can take from a dot product of whole numbers."""
        error = math.sqrt(self.head + len(self.axes)) / (2 * _UNITS) + self._head_error
        return math.ceil(2.1 * error * _UNITS**2)

    @property
    def _head_error(self) -> float:
        """Of taking the head out of a point in float32, as a share of the point's length."""
        return 1.5 * math.sqrt(self.head) * (self.head + len(self.axes) + 8) * 2.0**-24

    def pack(self, points: Matrix32, packed: Matrix32, slack: Floats32) -> None:
        """Fills in `packed`, adds the guide's rounding to `slack`, and uses up `points`."""
        exact = points.astype(np.float64)
        packed[:, :GUIDE], squares = exact @ self.axes[:, :GUIDE], np.vecdot(exact, exact)
        slack += np.sqrt(squares) * 2.0**-22
        heads = points @ self.axes[:, : self.head]
        if self.head:
            points -= heads @ self.axes.T
        _pack(heads, points, squares, self._head_error, packed, packed.view(np.int16))


@kernel
def _pack(
    heads: Matrix32, tails: Matrix32, squares: Floats, error: float, words: Matrix32, shorts: Shorts
) -> None:
    for row, squared in enumerate(squares):
        words[row, GUIDE] = unit = np.float32(max(math.sqrt(squared) / _UNITS, 1e-30))
        shorts[row, -1] = 0  # in case half of the last word is spare
        per_unit, so_far, word = np.float32(1) / unit, -2.1 * error * squared, GUIDE + 1
        for start in range(-heads.shape[1], tails.shape[1], _BLOCK):
            block = heads[row] if start < 0 else tails[row, start : start + _BLOCK]
            wholes = shorts[row, 2 * word + 2 :]
            for column in range(len(block)):
                wholes[column] = np.int32(np.rint(block[column] * per_unit))
            is_last = start + _BLOCK >= tails.shape[1]
            so_far = squared if is_last else so_far + _squared_length(block)
            words[row, word] = so_far * (1 - 2.0**-20)  # for the rounding of a measured sum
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
    allowance: int, tile: Matrix32, packet: Matrix32, asking: int, bounds: Floats32, sums: Matrix32
) -> int:
    """As `norms.measure` under L2, from the squared lengths less twice the dot product.

    A sum can be negative, and the sums of a lane that is given up mean nothing.
    """
    opening = np.int32(allowance).view(np.float32)
    for start in range(GUIDE + 1, len(tile), _STRIDE):
        theirs, mine = tile[start : start + _STRIDE], packet[start : start + _STRIDE]
        is_last, lanes, ahead = start + _STRIDE >= len(tile), asking, theirs.size
        while lanes:
            lane, lanes = first_lane(lanes), without_first(lanes)
            own = np.uint64(lane)
            prefetch(theirs, ahead)  # the next block
            prefetch(theirs, ahead + 16)
            ahead += 32
            dots = load(sums, lane * LANES) if start > GUIDE + 1 else splat(opening)
            for word in range(1, len(theirs)):
                dots = add_pair_products(dots, splat(mine[word, own]), load(theirs, word * LANES))
            if not is_last:
                store(sums, lane * LANES, dots)
                if mine[0, own] + theirs[0, 0] < bounds[own]:  # even an unrelated row may be within
                    continue
            scaled = from_whole(dots) * load(tile, GUIDE * LANES)
            rest = multiply_add(scaled, splat(np.float32(-2) * packet[GUIDE, own]), load(theirs, 0))
            is_beyond = smallest(rest) + mine[0, own] > bounds[own]
            asking &= ~(is_beyond << lane)
            if is_last and not is_beyond:
                store(sums, lane * LANES, rest + splat(mine[0, own]))
    return asking
