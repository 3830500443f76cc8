"""Wide sketches as 8-bit integers, which a processor multiplies four times as fast as float32.

A quantised point is still a row of float32 words, so it is gathered and tiled like any other:

- a few principal coordinates, the *PCA prefix*, for the tree to split on, and its error;
- if that pays, a *code* of its leading principal coordinates, the *head*, to rule it out sooner;
- a code of all its coordinates.

A code holds coordinates as whole numbers of a unit, with their squared length and their
*quantisation error*: how far rounding has in fact moved this point.

The invariant: the root of a measured sum is never above the distance of the two points plus the
query's error bound. An error is about 1% of the point's own length, so a far point does no harm.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Cube32, Floats, Floats32, Matrix, Matrix32, aligned
from nearkin.kernels.byte_products import (
    HAS_VNNI,
    PAIR_LIMIT,
    RUN,
    RUN_LIMIT,
    TOGETHER,
    byte_products,
    larger_half_sum,
    run_offset,
    store_bytes,
)
from nearkin.kernels.jit import inline, kernel, subroutine
from nearkin.kernels.lanes import (
    LANES,
    absolute,
    from_int32,
    largest,
    load,
    maximum,
    multiply_add,
    nearest_whole,
    negated,
    smallest,
    splat,
    square_root,
    store,
    summed,
    swap_pairs,
)
from nearkin.kernels.masks import first_lane, without_first
from nearkin.search.norms import tiles_of

PCA_PREFIX = 16
FIRST_CODE = PCA_PREFIX + 1  # where the first code starts
MOST_COLUMNS = 2**16  # so that a dot product fits 32 bits
WIDE = range(96, MOST_COLUMNS)  # the widths at which codes beat float32 tiles, pair for pair
USUAL_ERROR = 0.008 if HAS_VNNI else 0.012  # as a share of a point's length
ERROR, UNIT, SQUARED, BYTES = range(4)  # where these start in a code


class Codes(NamedTuple):
    """Says how many words of bytes each code of a point has. Both are 0 for plain sketches."""

    head: int
    whole: int


class Quantiser(NamedTuple):
    """Converts float32 sketches to the quantised layout.

    It projects the quantised point, on axes that are quantised too, and so in integers.
    """

    codes: Codes
    axes: Cube32  # the codes of the principal axes, as tiles
    gains: Floats32  # their units, shrunk until no distance can grow in the projection

    @classmethod
    def of(cls, axes: Matrix, head: int) -> "Quantiser":
        """Builds a quantiser whose head holds `head` of these axes, a multiple of 64 or 0."""
        width, count = len(axes), max(head, LANES)
        codes = Codes(head // 4, -(-width // 4))
        points = np.zeros((count, padded(width)), np.float32)
        points[: axes.shape[1], :width] = axes.T[:count]
        coded = np.zeros((count, code_size(codes.whole)), np.float32)
        encode_rows(points, codes.whole, coded)
        units = coded[:, UNIT].astype(np.float64)
        rounded = coded[:, BYTES:].view(np.int8)[:, :width] * units[:, None]
        stretch = math.sqrt(max(np.linalg.eigvalsh(rounded @ rounded.T)[-1], 1))
        return cls(codes, tiles_of(coded), (units / stretch * (1 - 2.0**-22)).astype(np.float32))

    @classmethod
    def without_axes(cls, width: int) -> "Quantiser":
        """Builds a quantiser that projects nothing, so that every PCA prefix is 0."""
        codes = Codes(0, -(-width // 4))
        return cls(codes, aligned(0, code_size(codes.whole), LANES), np.zeros(LANES, np.float32))

    @property
    def words(self) -> int:
        """Counts the float32 words of one quantised point."""
        return FIRST_CODE + code_size(self.codes.head) + code_size(self.codes.whole)

    def quantise(self, points: Matrix32, quantised: Matrix32, error_bounds: Floats32) -> None:
        """Fills `quantised` from points that are `padded` with 0, and widens `error_bounds`."""
        scratch = aligned(TOGETHER * (LANES + len(self.gains)), zeros=True)
        dots, heads = scratch[: TOGETHER * LANES], scratch[TOGETHER * LANES :]
        _quantise(self, points, quantised, error_bounds, dots, heads.reshape(TOGETHER, -1))


def padded(width: int) -> int:
    """Rounds a count of columns up to whole vectors."""
    return width + -width % LANES


def code_size(words: int) -> int:
    """Counts the words of a code with this many words of bytes, and so of whole runs."""
    runs = -(-words // RUN)
    return BYTES + runs * RUN + (1 if HAS_VNNI else runs) if words else 0


_code_size = inline(code_size)


@kernel
def _quantise(
    quantiser: Quantiser,
    points: Matrix32,
    quantised: Matrix32,
    error_bounds: Floats32,
    dots: Floats32,
    heads: Matrix32,
) -> None:
    """Encodes each point, projects its code, and encodes that. A head's error includes both."""
    (head, whole), axes, gains = quantiser
    start, last, size = FIRST_CODE + _code_size(head), len(points) - 1, quantised.shape[1]
    for first in range(0, len(points), TOGETHER):
        rows = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        for row in range(first, rows[-1] + 1):
            _encode(points[row], whole, 0.0, quantised[row, start:])
        at = start + BYTES
        starts = rows[0] * size + at, rows[1] * size + at, rows[2] * size + at, rows[3] * size + at
        for tile in range(len(axes)):
            byte_products(axes[tile, BYTES:], whole, quantised, starts, 1, 0, dots)
            for slot in range(TOGETHER):
                units = load(gains, tile * LANES) * splat(quantised[rows[slot], start + UNIT])
                store(heads[slot], tile * LANES, from_int32(load(dots, slot * LANES)) * units)
        for row in range(first, rows[-1] + 1):
            quantised[row, PCA_PREFIX] = error = quantised[row, start + ERROR]
            error_bounds[row] += error
            for column in range(PCA_PREFIX):
                quantised[row, column] = heads[row - first, column]
            if head:
                _encode(heads[row - first], head, np.float64(error), quantised[row, FIRST_CODE:])


@kernel
def encode_rows(points: Matrix32, words: int, coded: Matrix32) -> None:
    """Writes the code of each point, which is `padded` with 0, into a row of `code_size` words."""
    for row in range(len(points)):
        _encode(points[row], words, 0.0, coded[row])


@subroutine
def _encode(point: Floats32, words: int, error: float, code: Floats32) -> None:
    """Writes the code of a point that is `error` from the truth already."""
    unit = _finest_unit(point)
    per_unit = splat(np.float32(1) / unit)
    squares = misses = totals = splat(np.float32(0))
    for column in range(0, len(point), LANES):
        exact = load(point, column) * per_unit
        whole = nearest_whole(exact)
        store_bytes(code, BYTES + column // 4, whole)
        squares, totals = multiply_add(whole, whole, squares), totals + whole
        misses = multiply_add(exact - whole, exact - whole, misses)
    if HAS_VNNI:
        code[BYTES + words] = np.int32(-128 * np.int64(summed(totals))).view(np.float32)
    else:
        for run in range(len(point) // LANES - 1, -1, -1):  # these overwrite the last's padding
            code[BYTES + words + run] = run_offset(code, BYTES + run * RUN)
    # The small terms cover all float32 rounding: of the point, of its projection and of a sum.
    missed = math.sqrt(summed(misses)) + 2e-4 * math.sqrt(len(point))
    code[ERROR], code[UNIT] = error + unit * missed, unit
    code[SQUARED] = summed(squares) * (1 - 2.0**-18) * unit * unit


@inline
def _finest_unit(point: Floats32) -> np.float32:
    """Finds the least unit in which the rounded point keeps the limits of `byte_products`."""
    sizes, squared = splat(np.float32(0)), np.float32(0)
    for column in range(0, len(point), LANES):
        values = absolute(load(point, column))
        sizes = maximum(sizes, values if HAS_VNNI else values + swap_pairs(values))
        if not HAS_VNNI:
            squared = max(squared, larger_half_sum(values * values))
    # Rounding adds up to 1 to a pair, and up to 2.83 to the length of 32 bytes.
    unit = max(largest(sizes) / (PAIR_LIMIT - 1), math.sqrt(squared) / (RUN_LIMIT - 3))
    return np.float32(max(unit, 1e-17))


@subroutine
def measure_quantised(
    codes: Codes,
    tile: Matrix32,
    packet: Matrix32,
    active: int,
    bounds: Floats,
    sums: Matrix32,
    ahead: int,
) -> int:
    """Does `norms.measure` under L2: on the heads, and for the lanes that are left on the whole.

    `sums` has four more rows, for scratch. It prefetches the tile that is `ahead` words on.
    """
    last, dots, fetched = FIRST_CODE + _code_size(codes.head), sums[LANES:], FIRST_CODE * LANES
    for start in range(FIRST_CODE, last + 1, max(last - FIRST_CODE, 1)):
        words, lanes = codes.whole if start == last else codes.head, active
        theirs, mine = tile[start:], packet[start:]
        while lanes:
            group, later = _next_four(lanes)
            line = ahead + fetched - (start + BYTES) * LANES if fetched < tile.size else 0
            if group[1] == group[0]:
                byte_products(theirs[BYTES:], words, mine[BYTES:], (group[0],), LANES, line, dots)
            else:
                byte_products(theirs[BYTES:], words, mine[BYTES:], group, LANES, line, dots)
            fetched, slot = fetched + 16 * words, 0
            while lanes != later:
                lane, own = first_lane(lanes), np.uint64(first_lane(lanes))
                scaled = from_int32(load(dots, slot * LANES)) * load(theirs, UNIT * LANES)
                factor, squared = np.float32(-2) * mine[UNIT, own], mine[SQUARED, own]
                rest = multiply_add(scaled, splat(factor), load(theirs, SQUARED * LANES))
                # The bound allows for the error of the lane's whole code already.
                error = mine[ERROR, own] - packet[PCA_PREFIX, own]
                reach = load(theirs, ERROR * LANES) + splat(
                    np.sqrt(np.float32(bounds[own])) + error
                )
                if smallest(multiply_add(negated(reach), reach, rest)) + squared > 0:
                    active &= ~(1 << lane)
                elif start == last:
                    zero = splat(np.float32(0))
                    apart = square_root(maximum(rest + splat(squared), zero))
                    least = maximum(apart - load(theirs, ERROR * LANES), zero)
                    store(sums, lane * LANES, least * least)
                lanes, slot = without_first(lanes), slot + 1
    return active


@inline
def farthest_apart(codes: Codes, point: Floats32, query: Floats32, total: float) -> float:
    """Bounds from above the distance of two quantised points whose measured sum is `total`."""
    squared = FIRST_CODE + _code_size(codes.head) + SQUARED
    rounding, error = 2.0**-16 * (point[squared] + query[squared]), np.float64(point[PCA_PREFIX])
    return float(math.sqrt((math.sqrt(total) + error) ** 2 + rounding) + error + query[PCA_PREFIX])


@inline
def _next_four(lanes: int) -> tuple[tuple[int, int, int, int], int]:
    """Takes four lanes out of a mask. If it has fewer, the first of them is repeated."""
    first, second = first_lane(lanes), without_first(lanes)
    third = without_first(second)
    fourth = without_first(third)
    group = (
        first,
        first_lane(second) if second else first,
        first_lane(third) if third else first,
        first_lane(fourth) if fourth else first,
    )
    return group, without_first(fourth)
