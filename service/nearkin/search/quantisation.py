"""Wide sketches as 16-bit integers, which a processor multiplies twice as fast as float32.

A quantised point is still a row of float32 words, so it is gathered and tiled like any other:

- a few principal coordinates, the *PCA prefix*, for the tree to split on;
- its unit, the step of the quantisation;
- blocks of coordinates as whole numbers of that unit, two to a word. Each block starts with the
  point's squared length up to the block's end, so a measurement can be given up after any.

The invariant: a measured sum is never above the squared distance of the two points. It is below by
at most `quantisation_error` times the product of their lengths, so one far point does little harm.
"""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Floats32, Matrix, Matrix32, Shorts
from nearkin.kernels.jit import inline, kernel, reordered, subroutine
from nearkin.kernels.lanes import (
    LANES,
    add_pair_products,
    from_int32,
    load,
    multiply_add,
    smallest,
    splat,
    store,
)
from nearkin.kernels.masks import first_lane, without_first
from nearkin.kernels.transfer import prefetch

PCA_PREFIX = 16
_BLOCK = 64  # coordinates
_STRIDE = 1 + _BLOCK // 2  # words
_UNITS = 32_000  # in a point's length, so that neither a coordinate nor a dot product overflows


@dataclass(frozen=True)
class Quantiser:
    """Converts float32 sketches to the quantised layout."""

    axes: Matrix32  # orthonormal, by falling variance
    head: int  # how many of them are split off a point and stored first, to rule it out sooner

    @classmethod
    def of(cls, axes: Matrix) -> "Quantiser":
        """Builds a quantiser for rows with these principal axes."""
        width, known = axes.shape
        head = _BLOCK if known >= _BLOCK and width >= 4 * _BLOCK else 0
        return cls(axes[:, : head or PCA_PREFIX].astype(np.float32), head)

    @property
    def words(self) -> int:
        """Counts the float32 words of one quantised point."""
        coordinates = self.head + len(self.axes)
        return PCA_PREFIX + 1 + -(-coordinates // _BLOCK) + -(-coordinates // 2)

    @property
    def quantisation_error(self) -> float:
        """Bounds how far a measured sum falls short, per product of the two points' lengths."""
        return 4 * self.dot_error / _UNITS**2

    @property
    def dot_error(self) -> int:
        """Bounds what rounding can take from the dot product of two points' integers."""
        error = math.sqrt(self.head + len(self.axes)) / (2 * _UNITS) + self._head_error
        return math.ceil(2.1 * error * _UNITS**2)

    @property
    def _head_error(self) -> float:
        """Bounds the float32 error of splitting off the head, as a share of a point's length."""
        return 1.5 * math.sqrt(self.head) * (self.head + len(self.axes) + 8) * 2.0**-24

    def quantise(self, points: Matrix32, quantised: Matrix32, error_bounds: Floats32) -> None:
        """Fills `quantised`, widens `error_bounds` for the PCA prefix, and overwrites `points`."""
        exact = points.astype(np.float64)
        quantised[:, :PCA_PREFIX] = exact @ self.axes[:, :PCA_PREFIX]
        squares = np.vecdot(exact, exact)
        error_bounds += np.sqrt(squares) * 2.0**-22
        heads = points @ self.axes[:, : self.head]
        if self.head:
            points -= heads @ self.axes.T
        _quantise(heads, points, squares, self._head_error, quantised, quantised.view(np.int16))


@kernel
def _quantise(
    heads: Matrix32, tails: Matrix32, squares: Floats, error: float, words: Matrix32, shorts: Shorts
) -> None:
    for row, squared in enumerate(squares):
        words[row, PCA_PREFIX] = unit = np.float32(max(math.sqrt(squared) / _UNITS, 1e-30))
        shorts[row, -1] = 0  # in case half of the last word is spare
        per_unit, so_far, word = np.float32(1) / unit, -2.1 * error * squared, PCA_PREFIX + 1
        for start in range(-heads.shape[1], tails.shape[1], _BLOCK):
            block = heads[row] if start < 0 else tails[row, start : start + _BLOCK]
            integers = shorts[row, 2 * word + 2 :]
            for column in range(len(block)):
                integers[column] = np.int32(np.rint(block[column] * per_unit))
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
def measure_quantised(
    dot_error: int, tile: Matrix32, packet: Matrix32, active: int, bounds: Floats32, sums: Matrix32
) -> int:
    """Does `norms.measure` under L2, as the squared lengths less twice the dot product.

    A sum can be negative, and the sums of a lane that is given up mean nothing.
    """
    initial = np.int32(dot_error).view(np.float32)
    for start in range(PCA_PREFIX + 1, len(tile), _STRIDE):
        theirs, mine = tile[start : start + _STRIDE], packet[start : start + _STRIDE]
        is_last, lanes, ahead = start + _STRIDE >= len(tile), active, theirs.size
        while lanes:
            lane, lanes = first_lane(lanes), without_first(lanes)
            own = np.uint64(lane)
            prefetch(theirs, ahead)  # the next block
            prefetch(theirs, ahead + 16)
            ahead += 32
            dots = load(sums, lane * LANES) if start > PCA_PREFIX + 1 else splat(initial)
            for word in range(1, len(theirs)):
                dots = add_pair_products(dots, splat(mine[word, own]), load(theirs, word * LANES))
            if not is_last:
                store(sums, lane * LANES, dots)
                if mine[0, own] + theirs[0, 0] < bounds[own]:  # even an unrelated row may be within
                    continue
            scaled = from_int32(dots) * load(tile, PCA_PREFIX * LANES)
            factor = splat(np.float32(-2) * packet[PCA_PREFIX, own])
            rest = multiply_add(scaled, factor, load(theirs, 0))
            is_beyond = smallest(rest) + mine[0, own] > bounds[own]
            active &= ~(is_beyond << lane)
            if is_last and not is_beyond:
                store(sums, lane * LANES, rest + splat(mine[0, own]))
    return active
