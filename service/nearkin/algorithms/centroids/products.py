"""The centres nearest to wide rows, by products of 8-bit codes.

That is the quickest way to measure every row against every centre. A code is about 1% of its
length away from its point, so the result only proposes.
"""

from typing import NamedTuple

import numpy as np

from nearkin.algorithms.centroids.layout import lay_out
from nearkin.arrays import Cube32, Floats32, IntMatrix32, Matrix32, aligned
from nearkin.kernels.byte_products import TOGETHER, byte_products
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import (
    LANES,
    Lanes,
    at_most,
    from_int32,
    load,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
    where_less,
)
from nearkin.runtime.threads import map_chunks
from nearkin.search.quantisation import (
    BYTES,
    ERROR,
    SQUARED,
    UNIT,
    code_size,
    encode_rows,
    padded,
)
from nearkin.search.sketch import Sketch


class Codes(NamedTuple):
    """Holds the codes of some points, as tiles."""

    tiles: Cube32
    errors: Floats32  # how far each is from its point


class Nearest(NamedTuple):
    """Lists a few centres for each row, the nearest first."""

    centres: IntMatrix32
    squares: Matrix32  # the squared distances of their codes, rounded down
    error: float  # the most that a centre's code is from the centre


def codes_of(points: Matrix32) -> Codes:
    """Encodes sketched rows."""
    coded = _encode(points)
    errors = coded[:, ERROR].copy()
    return Codes(lay_out(Sketch(coded, errors)).tiles, errors)


def _encode(points: Matrix32) -> Matrix32:
    width = points.shape[1]
    coded = np.empty((len(points), code_size(words := -(-width // 4))), np.float32)

    def encode_chunk(start: int, stop: int) -> None:
        some = points[start:stop]
        if width % LANES:
            some = np.empty((stop - start, padded(width)), np.float32)
            some[:, :width], some[:, width:] = points[start:stop], 0
        encode_rows(some, words, coded[start:stop])

    map_chunks(encode_chunk, len(points), 1 + 2**17 // width)
    return coded


def nearest_centres(
    codes: Codes, centres: Matrix32, count: int, factors: Floats32 | None = None
) -> Nearest:
    """Finds up to `count` centres for each row, by least squared distance times their `factors`."""
    shape, words = (len(codes.errors), min(count, len(centres))), -(-centres.shape[1] // 4)
    coded, weights = _encode(centres), np.ones(len(centres), np.float32)
    error = float(coded[:, ERROR].max())
    found = Nearest(np.empty(shape, np.int32), np.empty(shape, np.float32), error)

    def scan_chunk(start: int, stop: int) -> None:
        dots, best = aligned(TOGETHER, LANES), aligned(shape[1], 2, LANES)
        scales = weights if factors is None else factors
        _scan(codes.tiles, words, coded, scales, start, stop, dots, best, found)

    map_chunks(scan_chunk, len(codes.tiles), 1 + 2**20 // ((len(centres) + 32) * words))
    return found


@kernel
def _scan(
    tiles: Cube32,
    words: int,
    centres: Matrix32,
    factors: Floats32,
    start: int,
    stop: int,
    dots: Matrix32,
    best: Cube32,
    found: Nearest,
) -> None:
    """Fills `found` for these tiles. `best` holds each place's values, and then its centres."""
    (count, size), last = centres.shape, centres.size - centres.shape[1] + BYTES
    for number in range(start, stop):
        tile = tiles[number]
        for place in range(len(best)):
            store(best[place], 0, splat(np.float32(np.inf)))
            store(best[place], LANES, splat(np.float32(0)))
        for first in range(0, count, TOGETHER):
            at = first * size + BYTES
            four = at, min(at + size, last), min(at + 2 * size, last), min(at + 3 * size, last)
            ahead = tile.size + min(first // TOGETHER, 3) * 16 * words  # the next tile
            byte_products(tile[BYTES:], words, centres, four, 1, ahead, dots)
            for centre in range(first, min(first + TOGETHER, count)):
                scaled = from_int32(load(dots[centre - first], 0)) * load(tile[UNIT], 0)
                lengths = load(tile[SQUARED], 0) + splat(centres[centre, SQUARED])
                value = multiply_add(scaled, splat(np.float32(-2) * centres[centre, UNIT]), lengths)
                _insert(best, value * splat(factors[centre]), splat(np.float32(centre)))
        for row in range(number * LANES, min((number + 1) * LANES, len(found.centres))):
            own, lane = np.uint64(row), np.uint64(row % LANES)
            for place in range(len(best)):
                found.centres[own, place] = winner = np.uint32(best[place, 1, lane])
                found.squares[own, place] = best[place, 0, lane] / factors[winner]


@inline
def _insert(best: Cube32, value: Lanes, centre: Lanes) -> None:
    """Inserts a centre into each lane's sorted list, if its value earns it a place."""
    if at_most(value, load(best[-1], 0)):
        for at in range(0, best.size, 2 * LANES):
            held, its_centre = load(best, at), load(best, at + LANES)
            store(best, at, minimum(value, held))
            store(best, at + LANES, where_less(value, held, centre, its_centre))
            value, centre = maximum(value, held), where_less(value, held, its_centre, centre)
